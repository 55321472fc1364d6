"""A count of the operations on numbers that a function does."""

from __future__ import annotations

import math

from zymase.ir import Function, ops


def arithmetic(function: Function) -> int:
    """A loop without a bound counts as one trip, and a branch as both arms."""
    total = 0
    for op, operands, results, _ in function.instructions:
        if isinstance(op, ops.DotGeneral):
            total += (
                2 * results[0].size * math.prod(operands[0].shape[n] for n in op.contracting[0])
            )
        elif op.regions:
            trips = op.bound or 1 if isinstance(op, ops.For) else 1
            total += trips * sum(map(arithmetic, op.regions))
        elif isinstance(op, ops.Elementwise | ops.ReduceSum):
            total += operands[0].size
    return total
