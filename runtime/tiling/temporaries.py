"""A guess at which values a back end will keep in memory, once it has fused what it can."""

from __future__ import annotations

from zymase.ir import Function, Value, ops
from zymase.ir.analysis.uses import Uses


def temporaries(function: Function) -> list[Value]:
    """The values that will be in memory, in order, other than parameters and results."""
    uses = Uses(function)
    stored: set[Value] = set()
    for op, operands, results, _ in function.instructions:
        if op.trivial:  # It is computed where it is read, however often that is.
            continue
        is_pointwise = isinstance(op, ops.Elementwise) and not isinstance(op, ops.Sin | ops.Cos)
        if not is_pointwise or len(uses.positions(results[0])) > 1:
            stored.update(results)
        if not isinstance(op, ops.Elementwise | ops.Reduce):
            stored.update(operands)
    stored -= set(function.results)
    return [y for each in function.instructions for y in each.results if y in stored]
