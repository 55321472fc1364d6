"""Turning a sum over a few stacked tensors into additions, so that the stack is never built.

A vectorised loop over short windows leaves such sums, of shifted slices.
"""

from __future__ import annotations

import functools

from zymase.ir import Value, ops
from zymase.ir.analysis.accesses import is_static_read, mapped_axes
from zymase.ir.analysis.blocks import compute_block
from zymase.ir.passes.driver import RuleSet

rules = RuleSet()

MOST_LAYERS = 8
_LEAST_SIZE = 256
"""Below this, more ops cost more than the stack."""
_LOOK_BACK = 10


def _sources(x: Value, axis: int) -> list[tuple[Value, int]]:
    """The operands with their layers' axis, if `x` only rearranges or combines those layers."""
    is_light = isinstance(x.op, ops.Elementwise) or is_static_read(x)
    axes = mapped_axes(x, axis) if is_light else None
    return [(y, n) for y, n in zip(x.operands, axes or (), strict=False) if n is not None]


def _is_stacked(x: Value, axis: int) -> bool:
    if x.size < _LEAST_SIZE or not 1 < x.shape[axis] <= MOST_LAYERS:
        return False
    level = {(x, axis)}
    for _ in range(_LOOK_BACK):
        if any(y.op == ops.Concatenate(n) and len(y.operands) == y.shape[n] for y, n in level):
            return True
        level = {source for y, n in level for source in _sources(y, n)}
    return False


def _layer(x: Value, axis: int, number: int) -> Value:
    @functools.cache
    def cut(y: Value, axis: int, depth: int) -> Value:
        if not depth or not (sources := _sources(y, axis)):
            return ops.slice_axis(y, axis, number, number + 1)
        parts = [cut(*source, depth - 1) for source in sources]
        return compute_block(y, axis, ops.index_constant(number), 1, parts)

    return cut(x, axis, _LOOK_BACK)


@rules(ops.ReduceSum)
def add_layers(op: ops.ReduceSum, x: Value) -> Value | None:
    axis = next((axis for axis in op.axes if _is_stacked(x, axis)), None)
    if axis is None or x.dtype == "float16":
        return None
    layers = [_layer(x, axis, number) for number in range(x.shape[axis])]
    total: Value = functools.reduce(ops.LooseAdd() if x.type.inexact else ops.Add(), layers)
    return op(total)


@rules(ops.DotGeneral)
def weigh_layers(op: ops.DotGeneral, a: Value, b: Value) -> Value | None:
    for (x, weights), axes in zip(((a, b), (b, a)), op.contracting, strict=True):
        if weights.ndim == len(axes) == 1 and _is_stacked(x, axes[0]):
            return ops.reduce_sum(x * ops.broadcast(weights, x.shape, axes), axes)
    return None
