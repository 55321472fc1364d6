"""The functions that call one of the user's."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from zymase.ir import Shape
from zymase.tracer.arrays import views
from zymase.tracer.arrays.conversion import integer, integers, is_traced
from zymase.tracer.arrays.dispatch import implements
from zymase.tracer.library.numpy.creation import zeros
from zymase.tracer.library.numpy.operands import as_array, fresh, laid_out_like
from zymase.tracer.library.numpy.ranges import indices
from zymase.tracer.python import calls
from zymase.tracer.rewrite.rewriting import rewritten


def _store(buffers: list[Any], number: Any, results: Sequence[Any]) -> None:
    for buffer, result in zip(buffers, results, strict=True):
        buffer[number] = result


def _fill(buffers: list[Any], results_of: Callable[[Any], Sequence[Any]], start: int) -> None:
    for number in range(start, len(buffers[0])):
        _store(buffers, number, results_of(number))


def _tabulated(
    results_of: Callable[[Any], Sequence[Any]], count: int, dtypes: Sequence[Any] | None = None
) -> list[Any]:
    """`results_of(n)` for each `n`, stacked. The loop is captured, and rolled, like the user's."""
    first = [as_array(y) for y in results_of(0)]
    dtypes = dtypes or [y.dtype for y in first]
    buffers = [zeros((count, *y.shape), dtype) for y, dtype in zip(first, dtypes, strict=True)]
    _store(buffers, 0, first)
    (rewritten(cast(FunctionType, _fill)) or _fill)(buffers, results_of, 1)
    return buffers


def _listed(x: Any, core: int) -> Any:
    """A view with all axes but the last `core` made one, whatever the layout."""
    shape = (math.prod(x.shape[: x.ndim - core]), *x.shape[x.ndim - core :])
    strides = (0, *x.element_strides[x.ndim - core :]) if x.layout else None
    return x.viewed(views.Reshaped(shape), x.type.with_shape(shape), strides)


@implements(np.apply_along_axis, constructor=True)
def apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    x = as_array(arr)
    axis = normalize_axis_index(integer(axis), x.ndim)
    outer, rows = x.shape[:axis] + x.shape[axis + 1 :], _listed(np.moveaxis(x, axis, -1), 1)
    if not len(rows):
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    (table,) = _tabulated(lambda n: [calls.call(func1d, rows[n], *args, **kwargs)], len(rows))
    new = np.arange(table.ndim - 1)
    return np.moveaxis(table.reshape(outer + table.shape[1:]), [*new + len(outer)], [*new + axis])


@implements(np.apply_over_axes, constructor=True)
def apply_over_axes(func: Any, a: Any, axes: Any) -> Any:
    x = as_array(a)
    for axis in integers(axes):
        axis = normalize_axis_index(axis, x.ndim)
        y = as_array(calls.call(func, x, axis))
        if y.ndim not in (x.ndim, x.ndim - 1):
            raise ValueError("function is not returning an array of the correct shape")
        x = y if y.ndim == x.ndim else np.expand_dims(y, axis)
    return x


@implements(np.fromfunction, constructor=True)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return calls.call(function, *indices(shape, dtype), **kwargs)


@implements(np.piecewise, constructor=True)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    points, conditions = as_array(x), as_array(condlist).astype(bool)
    if conditions.ndim == points.ndim:
        conditions = conditions[None]
    if len(funclist) not in (len(conditions), len(conditions) + 1):
        raise ValueError(
            f"with {len(conditions)} conditions, as many functions or one more are expected"
        )
    flat, y = points.ravel(), np.zeros_like(points, shape=points.size)
    for condition, piece in zip([*conditions, ~conditions.any(0)], funclist, strict=False):
        mask = condition.reshape(flat.shape)
        is_function = not is_traced(piece) and callable(piece)
        y[mask] = calls.call(piece, flat[mask], *args, **kw) if is_function else piece
    return y.reshape(points.shape)


def _core_dimensions(side: str) -> list[list[str]]:
    return [re.findall(r"\w+", group) for group in re.findall(r"\((.*?)\)", side)]


def _loop_shape(arrays: list[Any], cores: list[list[str]]) -> Shape:
    if len(arrays) != len(cores):
        raise TypeError(f"wrong number of arguments: expected {len(cores)}, got {len(arrays)}")
    lengths: dict[str, int] = {}
    for x, core in zip(arrays, cores, strict=True):
        named = zip(core[::-1], x.shape[::-1], strict=False)
        if x.ndim < len(core) or any(lengths.setdefault(name, n) != n for name, n in named):
            raise ValueError(f"an argument of shape {x.shape} does not fit core dimensions {core}")
    return np.broadcast_shapes(
        *(x.shape[: x.ndim - len(c)] for x, c in zip(arrays, cores, strict=True))
    )


@implements(np.vectorize.__call__, constructor=True)
def vectorized(self: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not callable(self.pyfunc):  # It is a decorator that has yet to get its function.
        return self(*args, **kwargs)
    given: dict[Any, Any] = dict([*enumerate(args), *kwargs.items()])
    keys = [key for key in given if key not in self.excluded]
    if not keys:
        return calls.call(self.pyfunc, *args, **kwargs)
    arrays, signature = [as_array(given[key]) for key in keys], self.signature
    cores = _core_dimensions(signature.partition("->")[0]) if signature else [[]] * len(keys)
    shape = _loop_shape(arrays, cores)
    columns = [
        _listed(fresh(np.broadcast_to(x, shape + x.shape[x.ndim - len(core) :])), len(core))
        for x, core in zip(arrays, cores, strict=True)
    ]

    def results_of(number: Any, as_python: bool = not signature) -> Sequence[Any]:
        items = [column[number].item() if as_python else column[number] for column in columns]
        now = given | dict(zip(keys, items, strict=True))
        y = calls.call(self.pyfunc, *(now.pop(n) for n in range(len(args))), **now)
        return y if isinstance(y, tuple) else (y,)

    dtypes = self.otypes
    if math.prod(shape):
        if dtypes is None and not signature:  # NumPy makes a trial call with NumPy scalars.
            dtypes = [as_array(y).dtype for y in results_of(0, as_python=False)]
        tables = _tabulated(results_of, math.prod(shape), dtypes)
        results = [table.reshape(shape + table.shape[1:]) for table in tables]
        results = results if signature else [laid_out_like(y.value, *arrays) for y in results]
    else:
        empty = self(*(np.zeros(x.shape, x.dtype) for x in arrays))
        results = [fresh(y) for y in (empty if isinstance(empty, tuple) else [empty])]
    return results[0] if len(results) == 1 else tuple(results)
