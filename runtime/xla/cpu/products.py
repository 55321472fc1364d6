"""Tensor products in the form in which XLA's matrix libraries take them without a copy."""

from __future__ import annotations

import math

import numpy as np

from zymase.ir import Value, ops
from zymase.ir.passes.driver import RuleSet

rules = RuleSet()

_NARROW = 96
"""With more columns, the copy is a small part of the product, and allows a faster kernel."""


def _as_matrix(x: Value, summed: tuple[int, ...]) -> tuple[Value, int] | None:
    """`x` with one free and one summed axis, and which that is, if no element has to move."""
    count = math.prod(x.shape[axis] for axis in summed)
    if summed == tuple(range(x.ndim - len(summed), x.ndim)):
        return ops.reshape(x, (x.size // count, count)), 1
    if summed == tuple(range(len(summed))):
        return ops.reshape(x, (count, x.size // count)), 0
    return None


@rules(ops.DotGeneral)
def flatten_factors(op: ops.DotGeneral, a: Value, b: Value) -> Value | None:
    """XLA multiplies matrices in any orientation, but transposes a tensor with more axes.

    The gradient of a weight under both points and directions is such a product.
    """
    left, right = op.contracting
    is_vector = len(left) in (a.ndim, b.ndim)
    if op.batching[0] or max(a.ndim, b.ndim) < 3 or is_vector or not a.size or not b.size:
        return None
    first, second = _as_matrix(a, left), _as_matrix(b, right)
    if first is None or second is None:
        return None
    (x, i), (y, j) = first, second
    if i == 0 and y.shape[1 - j] > _NARROW:
        return None
    shape, split = op.infer(a.type, b.type).shape, a.ndim - len(left)
    if i == j == 1 and y.size > x.size:  # The second factor is packed, so it should be the smaller.
        swapped = ops.reshape(ops.DotGeneral(((1,), (1,)))(y, x), (*shape[split:], *shape[:split]))
        return ops.transpose(swapped, np.roll(range(len(shape)), split).tolist())
    return ops.reshape(ops.DotGeneral(((i,), (j,)))(x, y), shape)


@rules(ops.DotGeneral)
def fuse_batched_vectors(op: ops.DotGeneral, a: Value, b: Value) -> Value | None:
    """XLA transposes a factor whose batch axes do not lead, which takes longer than a product
    with vectors does. As a sum of products it needs no copy. A batch of inner products is quicker
    that way wherever its axes are.
    """
    *sides, result = op.labels(a.ndim, b.ndim)
    labels = max(sides, key=len)
    side = sides.index(labels)
    leads = op.batching[side] == tuple(range(len(op.batching[side])))
    is_inner = bool(result) and len(result) == len(op.batching[side])
    if (leads and not is_inner) or not set(result) <= set(labels) or a.dtype not in ("f4", "f8"):
        return None
    shape = (a, b)[side].shape
    left, right = (
        ops.broadcast(x, shape, map(labels.index, own))
        for x, own in zip((a, b), sides, strict=True)
    )
    total = ops.reduce_sum(left * right, (n for n, x in enumerate(labels) if x not in result))
    return ops.transpose(total, map([x for x in labels if x in result].index, result))
