"""`outer`, `accumulate`, `reduceat` and `at` of every ufunc, and the cumulative functions."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from zymase.ir import INDEX, Binding, DType, Value, ops
from zymase.ir.ops.extrema import ScatterMax, ScatterMin
from zymase.tracer.arrays import indexing
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.conversion import cast, contents, integer, value_of, writable
from zymase.tracer.arrays.dispatch import deliver, implements, unsupported
from zymase.tracer.arrays.ufuncs import KERNELS, loop_dtypes
from zymase.tracer.library.numpy import scans
from zymase.tracer.library.numpy.operands import (
    along,
    as_array,
    counting,
    fresh,
    laid_out_like,
    require,
    require_static_shape,
    standing,
    with_axis,
)
from zymase.tracer.library.numpy.reductions import folding_dtype

_SCATTERS: dict[np.ufunc, ops.Scatter] = {
    np.add: ops.ScatterAdd(),
    np.subtract: ops.ScatterAdd(),
    np.maximum: ScatterMax(),
    np.minimum: ScatterMin(),
}


@implements(np.ufunc.outer)
def outer(ufunc: np.ufunc, a: Any, b: Any, /, **options: Any) -> Any:
    if ufunc.nin != 2 or ufunc.signature:
        raise ValueError("outer product only supported for binary elementwise functions")
    x, y = as_array(a), as_array(b)
    return ufunc(x.reshape(x.shape + (1,) * y.ndim), y, **options)


def _with_one_axis(array: Any, axis: Any) -> tuple[Any, int]:
    x = as_array(array)
    if not x.ndim:
        raise TypeError("cannot accumulate on a scalar")
    if axis is None and x.ndim > 1:
        raise ValueError("accumulate does not allow multiple axes")
    return with_axis(x, axis)


@implements(np.ufunc.accumulate)
def accumulate(
    ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    x, axis = _with_one_axis(array, axis)
    value, join = value_of(x, folding_dtype(ufunc, x, dtype, out)), scans.joiner(ufunc)
    if value.size and ufunc in (np.add, np.logical_or):
        value = ops.CumulativeSum(axis)(value)
    elif value.size:
        (value,) = scans.scan(ufunc, lambda a, b: [join(*a, *b)], [value], axis)
    return deliver(laid_out_like(value, x), out)


@implements(np.cumsum, method="cumsum")
def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return accumulate(np.add, *with_axis(a, axis), dtype, out)


@implements(np.cumprod, method="cumprod")
def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return accumulate(np.multiply, *with_axis(a, axis), dtype, out)


def _cumulative(ufunc: np.ufunc) -> Any:
    def cumulative(
        x: Any,
        /,
        *,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        include_initial: bool = False,
    ) -> Any:
        array, axis = _with_one_axis(np.atleast_1d(as_array(x)), axis)
        value = accumulate(ufunc, array, axis, folding_dtype(ufunc, array, dtype, out)).value
        value = ops.pad_axis(value, axis, int(include_initial), 0, ufunc.identity)
        return deliver(laid_out_like(value, array), out)

    return cumulative


implements(np.cumulative_sum)(_cumulative(np.add))
implements(np.cumulative_prod)(_cumulative(np.multiply))


@implements(np.ufunc.reduceat)
def reduceat(
    ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    x, starts = as_array(array), as_array(indices)
    axis = normalize_axis_index(integer(axis), x.ndim)
    x, length = x.astype(folding_dtype(ufunc, x, dtype, out)), x.shape[axis]
    if starts.ndim != 1:
        raise ValueError("the indices of reduceat must be one-dimensional")
    if not starts.size:
        return deliver(along(x, axis, slice(0)), out)
    starts = starts.astype(INDEX, casting="safe")
    message = f"index {{}} out-of-bounds in {ufunc.__name__}.reduceat [0, {length})"
    require((starts >= 0) & (starts < length), IndexError, message, starts)
    if starts.binding() == Binding.RUN_TIME:
        problem = "the run-time indices of reduceat decrease, so its segments may overlap"
        require_static_shape(starts[1:] >= starts[:-1], problem)
    elif (np.diff(given := contents(starts, "indices")) < 0).any():
        stops = np.maximum([*given[1:], length], given + 1)
        x = along(x, axis, np.concatenate(list(map(np.arange, given, stops))))
        starts, length = as_array(np.cumsum(stops - given) - (stops - given)), x.shape[axis]
    is_first = np.zeros_like(counting(length), bool)
    is_first[starts] = True
    join = scans.joiner(ufunc)

    def join_within_segment(left: scans.Row, right: scans.Row) -> scans.Row:
        (a, a_restarts), (b, b_restarts) = left, right
        return [ops.select(b_restarts, b, join(a, b)), a_restarts | b_restarts]

    flags = value_of(standing(is_first, axis, x.ndim), bool, x.shape)
    running = scans.scan(ufunc, join_within_segment, [x.value, flags], axis)[0]
    lasts = np.maximum(np.append(starts[1:], length) - 1, starts)
    return deliver(fresh(along(TracedArray(running), axis, lasts)), out)


@implements(np.ufunc.at)
def at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None, /) -> None:
    if ufunc.nout != 1 or ufunc.signature or ufunc.nin != 1 + (b is not None):
        raise ValueError(f"{ufunc.__name__}.at does not take these operands")
    if ufunc not in KERNELS:
        raise unsupported(f"{ufunc.__name__}.at")
    target, others = writable(a), [] if b is None else [as_array(b)]
    try:
        selection = indexing.select(target, indices)
    except indexing.VariableShape:
        target[indices] = ufunc(target[indices], *others)  # Masks and slices repeat no element.
        return
    dtypes = loop_dtypes(ufunc, [target, *others], [None])
    updates = [value_of(x, dtypes[1], selection.shape) for x in others]
    if selection.points is None:
        selection.write(_applied(ufunc, dtypes[0], selection.read(), updates))
    elif ufunc in _SCATTERS and _joins_in_its_own_dtype(ufunc, dtypes[0], target.dtype):
        update = cast(updates[0], target.dtype)
        selection.write(-update if ufunc is np.subtract else update, _SCATTERS[ufunc])
    else:
        places = counting(target.size).reshape(target.shape)[indices]
        target.write(_one_by_one(ufunc, dtypes[0], target.value, places.value, updates))


def _joins_in_its_own_dtype(ufunc: np.ufunc, loop: DType, own: DType) -> bool:
    """Whether casting the updates first changes no more than the rounding."""
    if ufunc in (np.add, np.subtract):
        return loop.kind == own.kind or {loop.kind, own.kind} == {"i", "u"}
    return own.kind != "c" and (loop == own or loop.kind == own.kind == "f")


def _applied(ufunc: np.ufunc, dtype: DType, old: Value, updates: list[Value]) -> Value:
    new = KERNELS[ufunc](ops.convert(old, dtype), *updates)
    assert isinstance(new, Value)
    return cast(new, old.dtype)


def _one_by_one(
    ufunc: np.ufunc, dtype: Any, x: Value, places: Value, updates: list[Value]
) -> Value:
    if not places.size:
        return x
    flat, places, *updates = (ops.reshape(each, [each.size]) for each in (x, places, *updates))

    def step(trip: Value, flat: Value) -> list[Value]:
        place, own = ops.row(places, trip), [ops.row(each, trip) for each in updates]
        return [ops.with_row(flat, place, _applied(ufunc, dtype, ops.row(flat, place), own))]

    return ops.reshape(ops.for_loop(ops.index_constant(places.size), step, [flat])[0], x.shape)
