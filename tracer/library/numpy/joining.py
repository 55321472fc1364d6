"""Putting arrays together, and taking them apart."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from zymase.ir import DType, ops, other_axes
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.constants import supported
from zymase.tracer.arrays.conversion import asarray, integer, stacked, value_of
from zymase.tracer.arrays.dispatch import deliver, implements
from zymase.tracer.arrays.ufuncs import result_type
from zymase.tracer.library.numpy.operands import along, as_array, known, laid_out_like


def _joined_dtype(parts: list[TracedArray], dtype: Any, casting: Any) -> DType:
    if not parts:
        raise ValueError("need at least one array to concatenate")
    target = result_type(*parts) if dtype is None else supported(dtype)
    for each in {part.dtype for part in parts if dtype is not None}:
        if not np.can_cast(each, target, casting):
            raise TypeError(f"Cannot cast array data from {each!r} to {target!r}")
    return target


def _listed(arrays: Any) -> list[Any]:
    if not hasattr(arrays, "__getitem__"):
        raise TypeError('arrays to join must be passed as a "sequence" type such as list or tuple')
    return [asarray(x) for x in arrays]


@implements(np.concatenate)
def concatenate(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Any:
    parts = _listed(arrays)
    target = _joined_dtype(parts, dtype if out is None else out.dtype, casting)
    parts = [x.ravel() for x in parts] if axis is None else parts
    if any(not part.ndim for part in parts):
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    place = normalize_axis_index(0 if axis is None else integer(axis), parts[0].ndim)
    if len({(x.ndim, *(x.shape[n] for n in other_axes(x.ndim, [place]))) for x in parts}) > 1:
        raise ValueError(
            "all the input array dimensions except for the concatenation axis must match exactly, "
            f"but the shapes are {', '.join(str(part.shape) for part in parts)}"
        )
    joined = ops.concatenate([value_of(x, target) for x in parts], place)
    return deliver(laid_out_like(joined, *parts), out)


@implements(np.stack)
def stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Any:
    parts = [as_array(x) for x in _listed(arrays)]
    target = _joined_dtype(parts, dtype if out is None else out.dtype, casting)
    if len({part.shape for part in parts}) > 1:
        raise ValueError("all input arrays must have the same shape")
    place = normalize_axis_index(integer(axis), parts[0].ndim + 1)
    if any(x.layout for x in parts):
        return concatenate(
            [np.expand_dims(x, place) for x in parts], place, out, dtype=dtype, casting=casting
        )
    joined = (
        ops.stack([value_of(x, target) for x in parts], place) if place else stacked(parts, target)
    )
    return deliver(TracedArray(joined), out)


def _at_least(*paddings: tuple[Any, ...]) -> Callable[..., Any]:
    """`paddings[n]` is the index that adds the missing axes to an array that has `n`."""

    def at_least(*arys: Any) -> Any:
        views = [x[paddings[x.ndim]] if x.ndim < len(paddings) else x for x in map(as_array, arys)]
        return views[0] if len(views) == 1 else tuple(views)

    return at_least


atleast_1d = implements(np.atleast_1d)(_at_least((None,)))
atleast_2d = implements(np.atleast_2d)(_at_least((None, None), (None,)))
atleast_3d = implements(np.atleast_3d)(_at_least((None,) * 3, (None, ..., None), (..., None)))
_as_column = _at_least((None, None), (..., None))


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> Any:
    return concatenate([atleast_2d(x) for x in _listed(tup)], dtype=dtype, casting=casting)


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> Any:
    parts = [atleast_1d(x) for x in _listed(tup)]
    return concatenate(parts, int(not parts or parts[0].ndim > 1), dtype=dtype, casting=casting)


implements(np.dstack)(lambda tup: concatenate([atleast_3d(x) for x in _listed(tup)], 2))
implements(np.column_stack)(lambda tup: concatenate([_as_column(x) for x in _listed(tup)], 1))


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate([as_array(arr), as_array(values)], axis)


def _depth_and_rank(blocks: Any) -> tuple[int, int]:
    if type(blocks) is tuple:
        raise TypeError("Only lists can be used to arrange blocks, not tuples")
    if type(blocks) is not list:
        return 0, as_array(blocks).ndim
    measures = [_depth_and_rank(x) for x in blocks]
    if len({depth for depth, _ in measures}) != 1:
        raise ValueError("List depths are mismatched, or a list of blocks is empty")
    return measures[0][0] + 1, max(rank for _, rank in measures)


@implements(np.block)
def block(arrays: Any) -> Any:
    depth, rank = _depth_and_rank(arrays)

    def assembled(blocks: Any, level: int) -> Any:
        if level:
            return concatenate([assembled(x, level - 1) for x in blocks], -level)
        x = as_array(blocks).copy("K")
        return x.reshape((1,) * (max(depth, rank) - x.ndim) + x.shape)

    return assembled(arrays, depth)


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Any]:
    x, cuts = as_array(ary), known(indices_or_sections, "a place to split at")
    length, axis = x.shape[integer(axis)], integer(axis) % x.ndim
    if not np.iterable(cuts):
        if int(cuts) <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, extra = divmod(length, int(cuts))
        cuts = [n * each + min(n, extra) for n in range(1, int(cuts))]
    return [along(x, axis, slice(a, b)) for a, b in zip([0, *cuts], [*cuts, length], strict=True)]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Any]:
    cuts = known(indices_or_sections, "a place to split at")
    if not np.iterable(cuts) and as_array(ary).shape[integer(axis)] % cuts:
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, cuts, axis)


def _splitter(axis: int, least_ndim: int) -> Callable[..., list[Any]]:
    def split_along(ary: Any, indices_or_sections: Any) -> list[Any]:
        if (ndim := as_array(ary).ndim) < least_ndim:
            raise ValueError(f"this split only works on arrays of {least_ndim} or more dimensions")
        return split(ary, indices_or_sections, min(axis, ndim - 1))

    return split_along


implements(np.vsplit)(_splitter(0, 2))
implements(np.hsplit)(_splitter(1, 1))
implements(np.dsplit)(_splitter(2, 3))
implements(np.unstack)(lambda x, /, *, axis=0: tuple(np.moveaxis(as_array(x), axis, 0)))
