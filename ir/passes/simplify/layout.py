"""Rules that cancel broadcasts, transposes and reshapes, or move arithmetic in front of them."""

from __future__ import annotations

import math
from dataclasses import replace

from zymase.ir import Value, inverse, ops, other_axes
from zymase.ir.index_maps import reshape_groups
from zymase.ir.passes.driver import RuleSet

rules = RuleSet()


@rules(ops.Transpose)
def transpose_of(outer: ops.Transpose, x: Value) -> Value | None:
    order = outer.permutation
    match x:
        case Value(ops.Transpose(inner), [source]):
            return ops.transpose(source, (inner[axis] for axis in order))
        case Value(ops.BroadcastInDim(_, axes), [source]):
            return ops.broadcast(source, outer.infer(x.type).shape, map(order.index, axes))
        case Value(ops.Iota(_, axis)):
            return ops.Iota(outer.infer(x.type), order.index(axis))()
    long_axes = [axis for axis in order if x.shape[axis] != 1]
    return ops.reshape(x, outer.infer(x.type).shape) if long_axes == sorted(long_axes) else None


@rules(ops.BroadcastInDim)
def broadcast_of(outer: ops.BroadcastInDim, x: Value) -> Value | None:
    match x:
        case Value(ops.BroadcastInDim(_, axes), [source]):
            return ops.broadcast(source, outer.shape, (outer.axes[axis] for axis in axes))
        case Value(ops.Iota(_, axis)):
            return ops.Iota(outer.infer(x.type), outer.axes[axis])()
    long_axes = [axis for axis, n in enumerate(x.shape) if n != 1]
    if len(long_axes) < x.ndim:
        squeezed = ops.reshape(x, (x.shape[axis] for axis in long_axes))
        return ops.broadcast(squeezed, outer.shape, (outer.axes[axis] for axis in long_axes))
    return None


@rules(ops.Reshape)
def reshape_of(outer: ops.Reshape, x: Value) -> Value | None:
    match x:
        case Value(ops.Reshape(), [source]):
            return ops.reshape(source, outer.shape)
        case Value(ops.BroadcastInDim(_, axes), [source]):
            kept: list[int] = []
            for old, new in reshape_groups(x.shape, outer.shape):
                filled = [axis in axes for axis in old]
                if any(filled) and not all(filled):
                    return None
                kept += new if any(filled) else []
            source = ops.reshape(source, (outer.shape[axis] for axis in kept))
            return ops.broadcast(source, outer.shape, kept)
    return None


@rules(ops.Reverse)
def reverse_of(outer: ops.Reverse, x: Value) -> Value | None:
    source, axes = x, {axis for axis in outer.axes if x.shape[axis] > 1}
    if isinstance(x.op, ops.Reverse):
        source, axes = x.operands[0], axes ^ set(x.op.axes)
    elif axes and len(axes) == len(outer.axes):
        return None
    return ops.Reverse(tuple(sorted(axes)))(source) if axes else source


@rules(ops.Elementwise)
def compute_before_broadcast(op: ops.Elementwise, *operands: Value) -> Value | None:
    sources = []
    for operand in operands:
        if (source := ops.as_broadcast(operand)) is None:
            return None
        sources.append(source)
    shape = operands[0].shape
    axes = sorted({axis for _, filled in sources for axis in filled})
    if len(axes) == len(shape):
        return None
    small = [shape[axis] for axis in axes]
    inner = op(*(ops.broadcast(x, small, map(axes.index, filled)) for x, filled in sources))
    return ops.broadcast(inner, shape, axes)


@rules(ops.Elementwise)
def compute_before_transpose(op: ops.Elementwise, *operands: Value) -> Value | None:
    shuffle = next((x.op for x in operands if isinstance(x.op, ops.Transpose)), None)
    if shuffle is None:
        return None
    for x in operands:
        source = None if x.op == shuffle else ops.as_broadcast(x)
        if x.op != shuffle and (source is None or source[0].ndim > 1):
            return None
    return shuffle(op(*(ops.transpose(x, inverse(shuffle.permutation)) for x in operands)))


@rules(ops.Elementwise)
def compute_before_reshape(op: ops.Elementwise, *operands: Value) -> Value | None:
    shape = next((x.operands[0].shape for x in operands if isinstance(x.op, ops.Reshape)), None)
    if shape is None or len(shape) >= operands[0].ndim:
        return None
    for x in operands:
        if x.splat is None and not (isinstance(x.op, ops.Reshape) and x.operands[0].shape == shape):
            return None
    return ops.reshape(op(*(ops.reshape(x, shape) for x in operands)), operands[0].shape)


@rules(ops.Reduce)
def reduce_of(op: ops.Reduce, x: Value) -> Value | None:
    result = op.infer(x.type)
    if not x.size:
        return ops.full(result, ops.identity_of(op.combiner, x.dtype))
    if x.size == result.size:
        return ops.reshape(x, result.shape)
    kept = other_axes(x.ndim, op.axes)
    match x:
        case Value(ops.Transpose(order), [source]):
            reduced = ops.reduce(type(op), source, (order[axis] for axis in op.axes))
            return ops.transpose(reduced, inverse(inverse(order[axis] for axis in kept)))
        case Value(ops.Reduce(inner), [source]) if type(x.op) is type(op) is ops.ReduceSum:
            left = other_axes(source.ndim, inner)
            return replace(op, axes=tuple(sorted([*inner, *(left[n] for n in op.axes)])))(source)
    if (repeated := ops.as_broadcast(x)) is None or isinstance(op, ops.ReduceProd):
        return None
    source, filled = repeated
    reduced = ops.reduce(type(op), source, (n for n, axis in enumerate(filled) if axis in op.axes))
    if isinstance(op, ops.ReduceSum) and x.dtype.kind != "b":
        copies = math.prod(x.shape[axis] for axis in op.axes if axis not in filled)
        if x.dtype == "float16" and copies > 2048:
            return None
        reduced *= copies
    return ops.broadcast(reduced, result.shape, (kept.index(n) for n in filled if n in kept))


@rules(ops.Iota)
def iota_of_one(op: ops.Iota) -> Value | None:
    return ops.zeros(op.type) if op.type.shape[op.axis] == 1 else None


@rules(ops.Gather)
def gather_of_uniform(op: ops.Gather, x: Value, points: Value) -> Value | None:
    return None if x.splat is None else ops.full(op.infer(x.type, points.type), x.splat)


@rules(ops.ReduceSum)
def sum_of_padding(op: ops.ReduceSum, x: Value) -> Value | None:
    match x:
        case Value(ops.Pad() as pad, [content, fill]) if fill.splat == 0:
            kept, spans = other_axes(x.ndim, op.axes), pad.ranges(content.shape)
            return ops.embed(op(content), [spans[axis] for axis in kept], op.infer(x.type).shape)
    return None
