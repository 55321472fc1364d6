"""The axes along which an op treats each layer of its operands on its own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from zymase.ir import ops
from zymase.ir.core import Value
from zymase.ir.types import Shape, other_axes

OperandAxes: TypeAlias = tuple[int | None, ...]
"""Where one axis stands in each operand. None for an operand that all layers read whole."""


def reshape_groups(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """The runs of axes that a reshape turns into each other. Axes of length one are left out."""
    groups: list[tuple[list[int], list[int]]] = []
    before, after = ([axis for axis, n in enumerate(shape) if n != 1] for shape in (old, new))
    while before and after:
        left, right = [before.pop(0)], [after.pop(0)]
        while (a := math.prod(old[n] for n in left)) != (b := math.prod(new[n] for n in right)):
            (left if a < b else right).append((before if a < b else after).pop(0))
        groups.append((left, right))
    return groups


def mapped_axes(y: Value, axis: int) -> OperandAxes | None:
    """Those that this axis of `y` comes from, if each layer of `y` needs only the same of them."""
    match y:
        case Value(ops.Elementwise() | ops.Iota(), operands):
            return (axis,) * len(operands)
        case Value(ops.Transpose(order)):
            return (order[axis],)
        case Value(ops.BroadcastInDim(_, axes)):
            return (axes.index(axis) if axis in axes else None,)
        case Value(ops.Reshape(), [x]) if x.size:
            groups = reshape_groups(x.shape, y.shape)
            return next(((old[0],) for old, new in groups if len(old) == 1 and new == [axis]), None)
        case Value(ops.Slice() | ops.Pad(), [x, *fill]) if x.shape[axis] == y.shape[axis]:
            return (axis, *[None] * len(fill))
        case Value(ops.Concatenate(joined) | ops.CumulativeSum(joined), xs) if joined != axis:
            return (axis,) * len(xs)
        case Value(ops.Reverse(axes)) if axis not in axes:
            return (axis,)
        case Value(ops.Gather(batch), [x, points]):
            if axis < points.ndim - 1:
                return (axis if axis < batch else None, axis)
            return (axis + x.ndim - y.ndim, None)
        case Value(ops.Reduce(axes), [x]):
            return (other_axes(x.ndim, axes)[axis],)
        case Value(ops.DotGeneral() as dot, [a, b]):
            *sides, result = dot.labels(a.ndim, b.ndim)
            return tuple(x.index(result[axis]) if result[axis] in x else None for x in sides)
    return None


def folded_axes(y: Value) -> list[OperandAxes]:
    """The axes that the op of `y` sums over, or reduces in another way."""
    match y.op:
        case ops.Reduce(axes):
            return [(axis,) for axis in axes]
        case ops.DotGeneral(contracting):
            return list(zip(*contracting, strict=True))
    return []


def with_length(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def on_layers(y: Value, axis: int, first: Value, count: int, operands: Sequence[Value]) -> Value:
    """`count` layers of `y` from `first` on, given the same along its operands' `mapped_axes`."""
    op, shape = y.op, with_length(y.shape, axis, count)
    assert isinstance(op, ops.SingleOp)
    if isinstance(op, ops.Iota):
        places = replace(op, type=y.type.with_shape(shape))()
        offset = ops.broadcast_to(ops.convert(first, y.dtype), shape)
        return places + offset if op.axis == axis else places
    if isinstance(op, ops.Reshape):
        return ops.reshape(operands[0], shape)
    if isinstance(op, ops.BroadcastInDim):
        return replace(op, shape=shape)(*operands)
    if isinstance(op, ops.Slice):
        return ops.slice_ranges(
            operands[0], [*op.ranges[:axis], range(count), *op.ranges[axis + 1 :]]
        )
    return op(*operands)
