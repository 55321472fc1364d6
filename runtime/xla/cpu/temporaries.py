"""A guess at which values XLA will keep in memory, once it has fused what it can."""

from __future__ import annotations

from collections import Counter

from zymase.ir import ops
from zymase.ir.core import Function, Value

_CHEAP = (
    *(ops.Add, ops.Subtract, ops.Multiply, ops.Negate, ops.Abs, ops.Maximum, ops.Minimum),
    *(ops.Compare, ops.Select, ops.Convert, ops.And, ops.Or, ops.Not, ops.Iota),
    *(ops.View, ops.Reshape, ops.Pad, ops.Concatenate, ops.DynamicSlice),
)
"""These are computed where they are read, however often that is."""


def temporaries(function: Function) -> list[Value]:
    """The values that will be in memory, in order, other than parameters and results."""
    readers = Counter(x for each in function.instructions for x in set(each.operands))
    stored: set[Value] = set()
    for op, operands, results, _ in function.instructions:
        if isinstance(op, _CHEAP):
            continue
        is_pointwise = isinstance(op, ops.Elementwise) and not isinstance(op, ops.Sin | ops.Cos)
        if not is_pointwise or readers[results[0]] > 1:
            stored.update(results)
        if not isinstance(op, ops.Elementwise | ops.Reduce):
            stored.update(operands)
    stored -= set(function.results)
    return [y for each in function.instructions for y in each.results if y in stored]
