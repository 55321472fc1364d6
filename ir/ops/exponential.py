"""The matrix exponential, in terms of other ops."""

from __future__ import annotations

import math

import numpy as np

from zymase.ir import Value, ops
from zymase.ir.ops.matrices import identity_like, over_matrix, per_matrix, per_row

_PADE = [math.comb(13, k) / math.perm(26, k) for k in range(14)]
_REACH = 4.25
"""Up to this size of matrix, the approximant and its derivative are exact in double precision."""


def matrix_exponential(a: Value) -> Value:
    """Halves `a` until the Padé approximant of degree 13 holds, and squares the result back."""
    halvings = _halvings(ops.IgnoreDerivatives()(a))
    scale = ops.Power()(ops.full(halvings.type, 0.5), halvings)
    x = a * per_matrix(ops.convert(scale, a.dtype), a)
    x2 = ops.matmul(x, x)
    x4 = ops.matmul(x2, x2)
    x6 = ops.matmul(x4, x2)

    def in_squares(c: list[float]) -> Value:
        high = ops.matmul(x6, c[4] * x2 + c[5] * x4 + c[6] * x6)
        return high + c[3] * x6 + c[2] * x4 + c[1] * x2 + c[0] * identity_like(x)

    even, odd = in_squares(_PADE[::2]), ops.matmul(x, in_squares(_PADE[1::2]))
    counts = ops.convert(halvings, np.int64)

    def squared(trip: Value, y: Value) -> list[Value]:
        due = ops.broadcast_to(trip, counts.shape) < counts
        return [ops.select(per_matrix(due, y), ops.matmul(y, y), y)]

    trips = ops.maximum(ops.reduce(ops.ReduceMax, counts), 0)
    return ops.for_loop(trips, squared, [ops.solve(even - odd, even + odd)])[0]


def _halvings(a: Value) -> Value:
    """From the growth of the powers of `abs(a)`. Its norm would overrate a triangular matrix."""
    size = ops.Abs()(a)
    largest = over_matrix(ops.ReduceMax, size)
    size /= per_matrix(largest, size)
    sums, growth = ops.full(size.type.with_shape(size.shape[:-1]), 1), {}
    for power in range(1, 9):
        sums = ops.reduce_sum(size * per_row(sums, size), [a.ndim - 2])
        growth[power] = ops.Log()(ops.reduce(ops.ReduceMax, sums, [a.ndim - 2])) / power
    excess = ops.maximum(growth[6], growth[8]) + ops.Log()(largest / _REACH)
    needed = ops.Ceil()(excess / math.log(2))
    return ops.select(ops.is_finite(needed) & (needed > 0), needed, 0)
