"""`lower`, and its cases for elementwise ops, data movement, reductions and products."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from zymase.ir import INDEX, IRError, ops


def _boolean_aware(numeric: Callable[..., Any], boolean: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *rest, **named: (boolean if x.dtype == bool else numeric)(x, *rest, **named)


def _remainder(a: Any, b: Any) -> Any:
    """XLA can trap on an integer remainder when it finds that the divisor is zero."""
    if a.dtype.kind not in "iu":
        return lax.rem(a, b)
    return lax.select(b == 0, a, lax.rem(a, lax.select(b == 0, lax.full_like(b, 1), b)))


_add = _boolean_aware(lax.add, lax.bitwise_or)

ELEMENTWISE: dict[type[ops.Op], Callable[..., Any]] = {
    ops.Add: _add,
    ops.LooseAdd: _add,
    ops.Subtract: lax.sub,
    ops.LooseSubtract: lax.sub,
    ops.Multiply: _boolean_aware(lax.mul, lax.bitwise_and),
    ops.Divide: lax.div,
    ops.ExactDivide: lax.div,
    ops.Remainder: _remainder,
    ops.Power: lax.pow,
    ops.Maximum: lax.max,
    ops.Minimum: lax.min,
    ops.Negate: lax.neg,
    ops.Abs: lax.abs,
    ops.Sign: lax.sign,
    ops.Floor: lax.floor,
    ops.Ceil: lax.ceil,
    ops.RoundEven: functools.partial(lax.round, rounding_method=lax.RoundingMethod.TO_NEAREST_EVEN),
    ops.NextAfter: lax.nextafter,
    ops.Sqrt: lax.sqrt,
    ops.Cbrt: lax.cbrt,
    ops.Exp: lax.exp,
    ops.Expm1: lax.expm1,
    ops.Log: lax.log,
    ops.Log1p: lax.log1p,
    ops.Logistic: lax.logistic,
    ops.Sin: lax.sin,
    ops.Cos: lax.cos,
    ops.Tan: lax.tan,
    ops.Sinh: lax.sinh,
    ops.Cosh: lax.cosh,
    ops.Tanh: lax.tanh,
    ops.Asin: lax.asin,
    ops.Acos: lax.acos,
    ops.Atan: lax.atan,
    ops.Asinh: lax.asinh,
    ops.Acosh: lax.acosh,
    ops.Atanh: lax.atanh,
    ops.Atan2: lax.atan2,
    ops.IsFinite: lax.is_finite,
    ops.Select: lax.select,
    ops.Spare: lax.select,
    ops.And: lax.bitwise_and,
    ops.Or: lax.bitwise_or,
    ops.Xor: lax.bitwise_xor,
    ops.Not: lax.bitwise_not,
    ops.ShiftLeft: lax.shift_left,
    ops.ShiftRightArithmetic: lax.shift_right_arithmetic,
    ops.ShiftRightLogical: lax.shift_right_logical,
    ops.PopulationCount: lax.population_count,
    ops.Real: lax.real,
    ops.Imag: lax.imag,
    ops.Conj: lax.conj,
    ops.Complex: lax.complex,
}

_REDUCTIONS: dict[type[ops.Op], Callable[..., Any]] = {
    ops.ReduceSum: _boolean_aware(lax.reduce_sum, lax.reduce_or),
    ops.ReduceProd: _boolean_aware(lax.reduce_prod, lax.reduce_and),
    ops.ReduceMax: lax.reduce_max,
    ops.ReduceMin: lax.reduce_min,
    ops.ReduceAnd: lax.reduce_and,
    ops.ReduceOr: lax.reduce_or,
}


@functools.singledispatch
def lower(op: ops.Op, *operands: Any) -> Any:
    """The result of `op` on jax values, or a tuple if it has several."""
    if type(op) not in ELEMENTWISE:
        raise IRError(f"{op.name} cannot be executed")
    return ELEMENTWISE[type(op)](*operands)


@lower.register
def _compare(op: ops.Compare, a: Any, b: Any) -> Any:
    return getattr(lax, op.direction.lower())(a, b)


@lower.register
def _convert(op: ops.Convert, x: Any) -> Any:
    if x.dtype == np.float64 and op.dtype == np.float16:
        x = _rounded_to_odd(x)
    return lax.convert_element_type(x, op.dtype)


def _rounded_to_odd(x: Any) -> Any:
    """A float32 that rounds to a half as `x` does. XLA goes by the nearest, and so rounds twice."""
    near = lax.convert_element_type(x, np.float32)
    bits, back = lax.bitcast_convert_type(near, np.int32), lax.convert_element_type(near, x.dtype)
    truncated = bits - (lax.abs(back) > lax.abs(x)).astype(np.int32)
    return lax.bitcast_convert_type(lax.select(back == x, bits, truncated | 1), np.float32)


@lower.register
def _bitcast(op: ops.Bitcast, x: Any) -> Any:
    return lax.bitcast_convert_type(x, op.dtype)


@lower.register
def _blank(op: ops.Blank) -> Any:
    return lax.full(op.type.shape, 0, op.type.dtype)


@lower.register
def _iota(op: ops.Iota) -> Any:
    return lax.broadcasted_iota(op.type.dtype, op.type.shape, op.axis)


@lower.register
def _broadcast(op: ops.BroadcastInDim, x: Any) -> Any:
    return lax.broadcast_in_dim(x, op.shape, op.axes)


@lower.register
def _reshape(op: ops.Reshape, x: Any) -> Any:
    return lax.reshape(x, op.shape)


@lower.register
def _transpose(op: ops.Transpose, x: Any) -> Any:
    return lax.transpose(x, op.permutation)


@lower.register
def _reverse(op: ops.Reverse, x: Any) -> Any:
    return lax.rev(x, op.axes)


@lower.register
def _concatenate(op: ops.Concatenate, *parts: Any) -> Any:
    return lax.concatenate(parts, op.axis)


@lower.register
def _slice(op: ops.Slice, x: Any) -> Any:
    return lax.slice(x, op.starts, op.limits, op.strides)


@lower.register
def _pad(op: ops.Pad, x: Any, fill: Any) -> Any:
    return lax.pad(x, fill, list(zip(op.low, op.high, op.interior, strict=True)))


def _not_negative(starts: Sequence[Any]) -> list[Any]:
    """XLA clamps a start, but jax refuses a negative one that it knows."""
    return [x if isinstance(x, jax.Array) else np.maximum(x, 0) for x in starts]


@lower.register
def _dynamic_slice(op: ops.DynamicSlice, x: Any, *starts: Any) -> Any:
    return lax.dynamic_slice(x, _not_negative(starts), op.sizes, allow_negative_indices=False)


@lower.register
def _dynamic_update(op: ops.DynamicUpdateSlice, x: Any, update: Any, *starts: Any) -> Any:
    return lax.dynamic_update_slice(x, update, _not_negative(starts), allow_negative_indices=False)


def _dimension_numbers(batch: int, x: Any, points: Any) -> tuple[tuple[int, ...], ...]:
    """In the order that the dimension numbers of gather and of scatter share."""
    depth, grid = points.shape[-1], points.ndim - 1
    indexed, leading = tuple(range(batch, batch + depth)), tuple(range(batch))
    return tuple(range(grid, grid + x.ndim - batch - depth)), indexed, indexed, leading, leading


@lower.register
def _gather(op: ops.Gather, x: Any, points: Any) -> Any:
    lead = op.batch_axes + points.shape[-1]
    if not x.size:
        return lax.full((*points.shape[:-1], *x.shape[lead:]), 0, x.dtype)
    numbers = lax.GatherDimensionNumbers(*_dimension_numbers(op.batch_axes, x, points))
    return lax.gather(x, points, numbers, (1,) * lead + x.shape[lead:], mode="promise_in_bounds")


def scatter_with(combine: Callable[..., Any], op: ops.Scatter, *operands: Any, **hints: Any) -> Any:
    x, updates, points = operands
    if not x.size or not updates.size:
        return x
    numbers = lax.ScatterDimensionNumbers(*_dimension_numbers(op.batch_axes, x, points))
    return combine(x, points, updates, numbers, mode="drop", **hints)


@lower.register
def _scatter_set(op: ops.ScatterSet, *operands: Any) -> Any:
    return scatter_with(lax.scatter, op, *operands)


@lower.register
def _scatter_add(op: ops.ScatterAdd, *operands: Any) -> Any:
    return scatter_with(_boolean_aware(lax.scatter_add, lax.scatter_max), op, *operands)


@lower.register
def _reduce(op: ops.Reduce, x: Any) -> Any:
    if not x.size:
        shape = [n for axis, n in enumerate(x.shape) if axis not in op.axes]
        return lax.full(shape, ops.identity_of(op.combiner, x.dtype), x.dtype)
    return _REDUCTIONS[type(op)](x, op.axes)


@lower.register
def _cumulative_sum(op: ops.CumulativeSum, x: Any) -> Any:
    if x.dtype == bool:
        counts = lax.cummax(lax.convert_element_type(x, np.int8), op.axis, op.backwards)
        return lax.convert_element_type(counts, bool)
    return lax.cumsum(x, op.axis, op.backwards)


@lower.register
def _argsort(op: ops.ArgSort, x: Any) -> Any:
    positions = lax.broadcasted_iota(INDEX, x.shape, x.ndim - 1)
    return lax.sort((x, positions), num_keys=1, is_stable=True)[1]


@lower.register
def _dot(op: ops.DotGeneral, a: Any, b: Any) -> Any:
    return lax.dot_general(a, b, (op.contracting, op.batching), precision=lax.Precision.HIGHEST)
