"""Sums, products, extremes and means over axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from zymase.ir import DType, Shape, Value, ops, other_axes
from zymase.tracer.arrays import layout
from zymase.tracer.arrays.array import TracedArray, result
from zymase.tracer.arrays.constants import supported
from zymase.tracer.arrays.conversion import asarray, cast, integers, value_of
from zymase.tracer.arrays.dispatch import deliver, implements, unsupported
from zymase.tracer.arrays.ufuncs import KERNELS, as_mask
from zymase.tracer.library.numpy import scans
from zymase.tracer.library.numpy.operands import exact_quotient

REDUCERS: dict[np.ufunc, type[ops.Reduce]] = {
    np.add: ops.ReduceSum,
    np.multiply: ops.ReduceProd,
    np.maximum: ops.ReduceMax,
    np.minimum: ops.ReduceMin,
    np.logical_and: ops.ReduceAnd,
    np.logical_or: ops.ReduceOr,
    np.bitwise_and: ops.ReduceAnd,
    np.bitwise_or: ops.ReduceOr,
}


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    axes = integers(axis, "an axis")
    return () if not ndim and axes in ((0,), (-1,)) else normalize_axis_tuple(axes, ndim)


def folding_dtype(ufunc: np.ufunc, x: TracedArray, dtype: Any, out: Any) -> DType:
    """The dtype in which a method of `ufunc` combines the elements of `x`."""
    if dtype is None and out is not None and out is not ...:
        dtype = np.result_type(x.dtype, (out[0] if isinstance(out, tuple) else out).dtype)
    if ufunc not in KERNELS:
        raise unsupported(f"a method of {ufunc.__name__}")
    return supported(ufunc.reduce(np.zeros(1, x.dtype), dtype=dtype).dtype)


@implements(np.ufunc.reduce)
def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    x, op = asarray(array), REDUCERS.get(ufunc)
    dtype, axes = folding_dtype(ufunc, x, dtype, out), axes_of(axis, x.ndim)
    may_be_empty = where is not True or not all(x.shape[n] for n in axes)
    if ufunc.identity is None and initial is None and may_be_empty:
        raise ValueError(
            f"zero-size array or `where` in reduction operation {ufunc.__name__}, "
            "which has no identity: give `initial`"
        )
    value = cast(x.value, np.dtype(dtype))
    mask = None if where is True else value_of(as_mask(where), bool, x.shape)
    if op is None or dtype.kind not in op.combiner.kinds:
        start = ufunc.identity if initial is None else initial
        value = _by_kernel(ufunc, value, axes, start, mask)
    else:
        if mask is not None:
            value = ops.select(mask, value, ops.identity_of(op.combiner, dtype))
        if dtype == np.float16:  # NumPy accumulates these in single precision.
            value = ops.convert(value, np.float32)
        value = ops.convert(ops.reduce(op, value, axes), dtype)
        if initial is not None:
            value = op.combiner(value, value_of(initial, dtype, value.shape))
    if keepdims:
        value = ops.reshape(value, kept_shape(x.shape, axes))
    strides = None
    if value.ndim > 1 and x.layout:
        kept = [n for axis, n in enumerate(x.layout) if keepdims or axis not in axes]
        strides = layout.packed(value.shape, layout.axis_order(tuple(kept)))
    return (
        TracedArray(value, strides=strides) if out is ... else deliver(result(value, strides), out)
    )


def kept_shape(shape: Shape, axes: tuple[int, ...]) -> Shape:
    return tuple(1 if axis in axes else length for axis, length in enumerate(shape))


def merged_last(x: Value, axes: tuple[int, ...]) -> Value:
    """`x` with `axes` merged into one last axis."""
    rest = other_axes(x.ndim, axes)
    shape = (*(x.shape[n] for n in rest), math.prod(x.shape[n] for n in axes))
    return ops.reshape(ops.transpose(x, (*rest, *sorted(axes))), shape)


def _by_kernel(
    ufunc: np.ufunc, x: Value, axes: tuple[int, ...], start: Any, mask: Value | None
) -> Value:
    if len(axes) > 1 and ufunc not in scans.ASSOCIATIVE:
        raise ValueError(
            f"reduction operation '{ufunc.__name__}' is not reorderable, "
            "so at most one axis may be specified"
        )
    x, last, join = merged_last(x, axes), x.ndim - len(axes), scans.joiner(ufunc)
    if start is not None:
        first = value_of(TracedArray(value_of(start)), x.dtype, (*x.shape[:-1], 1))
        x = ops.concatenate([first, x], last)
    if mask is None:
        return scans.fold(ufunc, lambda a, b: [join(*a, *b)], [x], last)[0]

    def join_present(left: scans.Row, right: scans.Row) -> scans.Row:
        (a, has_a), (b, has_b) = left, right
        return [ops.select(has_b, ops.select(has_a, join(a, b), b), a), has_a | has_b]

    present = ops.pad_axis(merged_last(mask, axes), last, 1, 0, True)
    return scans.fold(ufunc, join_present, [x, present], last)[0]


@implements(np.sum, method="sum")
def sum_(a: Any, axis: Any = None, *arguments: Any, **options: Any) -> Any:
    return reduce(np.add, a, axis, *arguments, **options)


@implements(np.prod, method="prod")
def prod(a: Any, axis: Any = None, *arguments: Any, **options: Any) -> Any:
    return reduce(np.multiply, a, axis, *arguments, **options)


@implements(np.max, np.amax, method="max")
def max_(a: Any, axis: Any = None, *arguments: Any, **options: Any) -> Any:
    return reduce(np.maximum, a, axis, None, *arguments, **options)


@implements(np.min, np.amin, method="min")
def min_(a: Any, axis: Any = None, *arguments: Any, **options: Any) -> Any:
    return reduce(np.minimum, a, axis, None, *arguments, **options)


@implements(np.all, method="all")
def all_(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    return reduce(np.logical_and, a, axis, bool, out, keepdims, where=where)


@implements(np.any, method="any")
def any_(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    return reduce(np.logical_or, a, axis, bool, out, keepdims, where=where)


def count_along(x: TracedArray, axis: Any, keepdims: bool, where: Any) -> Any:
    """How many elements go into each result of a reduction."""
    if where is True:
        return math.prod(x.shape[n] for n in axes_of(axis, x.ndim))
    return sum_(TracedArray(value_of(where, bool, x.shape)), axis, keepdims=keepdims)


@implements(np.mean, method="mean")
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    x = asarray(a)
    target = np.dtype(dtype if dtype is not None else x.dtype if x.type.inexact else np.float64)
    wide = np.float32 if target == np.float16 else target
    total = sum_(x, axis, wide, keepdims=keepdims, where=where)
    count = count_along(x, axis, keepdims, where)
    quotient = total / count if x.type.inexact else exact_quotient(total, count)
    return deliver(quotient.astype(target), out)


@implements(np.trace, method="trace")
def trace(
    a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None
) -> Any:
    return sum_(asarray(a).diagonal(offset, axis1, axis2), -1, dtype, out)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return np.subtract(max_(a, axis, None, keepdims), min_(a, axis, None, keepdims), out=out)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return sum_(TracedArray(value_of(a, bool)), axis, keepdims=keepdims)
