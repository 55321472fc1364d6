"""Rules that fold transposes and broadcasts into tensor products."""

from __future__ import annotations

import numpy as np

from zymase.ir import Value, inverse, ops, other_axes
from zymase.ir.passes.driver import RuleSet

rules = RuleSet()


@rules(ops.DotGeneral)
def product_of(op: ops.DotGeneral, a: Value, b: Value) -> Value | None:
    left, right, result = op.labels(a.ndim, b.ndim)
    type = op.infer(a.type, b.type)
    if not a.size or not b.size:
        return ops.zeros(type)

    def spread(x: Value, labels: list[int]) -> Value:
        kept = [axis for axis, label in enumerate(labels) if label in result]
        x = ops.reshape(x, (x.shape[axis] for axis in kept))
        return ops.broadcast(x, type.shape, (result.index(labels[axis]) for axis in kept))

    if all(a.shape[axis] == 1 for axis in op.contracting[0]):
        return spread(a, left) * spread(b, right)
    factors = [(a, left), (b, right)]
    for side, (x, labels) in enumerate(factors):
        if isinstance(x.op, ops.Transpose):
            factors[side] = x.operands[0], [labels[axis] for axis in inverse(x.op.permutation)]
        elif (repeated := ops.as_broadcast(x)) is not None:
            source, filled = repeated
            kept = sorted({*filled, *op.contracting[side]})
            if len(kept) == x.ndim:
                continue
            source = ops.broadcast(source, (x.shape[n] for n in kept), map(kept.index, filled))
            factors[side] = source, [labels[axis] for axis in kept]
        else:
            continue
        present = [label for label in result if label in (*factors[0][1], *factors[1][1])]
        product = ops.contract(*factors[0], *factors[1], present)
        return ops.broadcast(product, type.shape, map(result.index, present))
    return None


@rules(ops.DotGeneral)
def share_spared_factor(op: ops.DotGeneral, *factors: Value) -> Value | None:
    """Under `vmap`, mask the other factor and not the shared weights, which would be copied per
    entry.

    The weights that are not finite are zeroed, and an entry that uses one of those gets NaN.
    """
    *sides, result = op.labels(*(x.ndim for x in factors))
    for x, labels, other, theirs in zip(factors, sides, factors[::-1], sides[::-1], strict=True):
        masks = []
        while isinstance(x.op, ops.Spare) and x.operands[2].splat == 0:
            if (mask := ops.as_broadcast(x.operands[0])) is None:
                break
            masks.append((mask[0], [labels[axis] for axis in mask[1]]))
            x = x.operands[1]
        if not masks or (shared := ops.as_broadcast(x)) is None:
            continue
        weights, own = shared[0], [labels[axis] for axis in shared[1]]
        if not set(labels) <= set(own) | (set(theirs) & set(result)):
            continue
        before = [(mask, on) for mask, on in masks if not set(on) <= set(result)]
        if any(not set(on) <= set(theirs) for _, on in before):
            continue
        if before:
            other, weights = _without_infinities(other, theirs, weights, own)
        product = ops.contract(_masked(other, theirs, before), theirs, weights, own, result)
        return _masked(product, result, [each for each in masks if set(each[1]) <= set(result)])
    return None


def _masked(x: Value, labels: list[int], masks: list[tuple[Value, list[int]]]) -> Value:
    for mask, on in masks:
        x = ops.select(ops.broadcast(mask, x.shape, map(labels.index, on)), x, 0)
    return x


def _without_infinities(
    x: Value, labels: list[int], weights: Value, own: list[int]
) -> tuple[Value, Value]:
    """The weights that are not finite become zero, and the elements of `x` that meet them NaN."""
    finite, met = ops.is_finite(weights), [label for label in own if label in labels]
    sound = ops.reduce(ops.ReduceAnd, finite, other_axes(len(own), map(own.index, met)))
    factor = ops.select(sound, ops.full(sound.type.with_dtype(x.dtype), 1), np.nan)
    return x * ops.broadcast(factor, x.shape, map(labels.index, met)), ops.select(
        finite, weights, 0
    )


@rules(ops.Transpose)
def transposed_product(outer: ops.Transpose, x: Value) -> Value | None:
    """`(a @ b).T` is a product with the factors swapped."""
    match x:
        case Value(ops.DotGeneral(contracting, batching) as dot, [a, b]):
            left, right, result = dot.labels(a.ndim, b.ndim)
            batch = result[: len(batching[0])]
            free = [label for label in (*right, *left) if label in result and label not in batch]
            if [result[axis] for axis in outer.permutation] == batch + free:
                return ops.DotGeneral(contracting[::-1], batching[::-1])(b, a)
    return None


@rules(ops.ReduceSum)
def sum_of_outer_product(op: ops.ReduceSum, x: Value) -> Value | None:
    """Turn a sum of broadcast products into a matrix product, which skips the large temporary."""
    if not isinstance(x.op, ops.Multiply) or x.dtype not in ("float32", "float64"):
        return None
    first, second = map(ops.as_broadcast, x.operands)
    if first is None or second is None:
        return None
    left, right = set(first[1]), set(second[1])
    if len(left | right) < x.ndim or not set(op.axes) <= left & right:
        return None
    return ops.contract(*first, *second, other_axes(x.ndim, op.axes))
