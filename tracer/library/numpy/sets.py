"""Distinct elements and set operations: a sort, and then a mask, so the length is variable."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import Binding
from zymase.tracer.arrays.conversion import binding
from zymase.tracer.arrays.dispatch import implements, unsupported
from zymase.tracer.library.numpy.operands import as_array


def _vectors(*arrays: Any) -> list[Any]:
    """Known contents are left to NumPy, whose results have a fixed length."""
    if binding(arrays) != Binding.RUN_TIME:
        raise unsupported("a set of known elements")
    return [as_array(x).ravel() for x in arrays]


def _firsts(ordered: Any, equal_nan: bool = True) -> Any:
    """Where a run of equal elements starts."""
    before, after = ordered[:-1], ordered[1:]
    differs = (before != after) & ~np.isnan(before) if equal_nan else before != after
    return np.append(True, differs)[: len(ordered)]


@implements(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    (x,) = _vectors(ar)
    ordered, order = np.sort(x), x.argsort()
    firsts = _firsts(ordered, equal_nan)
    groups, found = (firsts.cumsum() - 1).clip(0, len(x) - 1), [ordered[firsts]]
    if return_index:
        found.append(order[firsts])
    if return_inverse:
        found.append(groups[order.argsort()].reshape(np.shape(ar)))
    if return_counts:
        found.append(np.bincount(groups, minlength=len(x))[groups][firsts])
    return found[0] if len(found) == 1 else tuple(found)


def _named(function: Callable[..., Any]) -> None:
    record = type(function(np.zeros(1)))
    wanted = [name in record._fields for name in ("indices", "inverse_indices", "counts")]
    implements(function)(lambda x: record(*unique(x, *wanted, equal_nan=False)))


_named(np.unique_all)
_named(np.unique_counts)
_named(np.unique_inverse)
implements(np.unique_values)(lambda x: unique(x, equal_nan=False))
implements(np.union1d)(lambda ar1, ar2: unique(np.concatenate(_vectors(ar1, ar2))))


def _members(keep: Callable[[Any, Any], Any], ar1: Any, ar2: Any) -> Any:
    """The distinct elements of either array that `keep(in_first, in_second)` holds for."""
    x, y = _vectors(ar1, ar2)
    ordered = np.sort(np.concatenate([x, y]))
    is_nan = np.isnan(ordered)  # The NaNs of each array count as one, which equals no other.
    rank, (has_x, has_y) = is_nan.cumsum() * is_nan, (np.isnan(each).any() for each in (x, y))
    in_x = np.isin(ordered, x) | (rank == 1) & has_x
    in_y = np.isin(ordered, y) | (rank == 1 + has_x) & has_y
    return ordered[_firsts(ordered, equal_nan=False) & keep(in_x, in_y)]


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    return _members(np.logical_and, ar1, ar2)


@implements(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    return _members(np.logical_xor, ar1, ar2)


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    x, y = _vectors(ar1, ar2)
    if assume_unique:
        return x[np.isin(x, y, invert=True)]
    ordered = np.sort(x)
    return ordered[_firsts(ordered) & np.isin(ordered, y, invert=True)]
