"""Keeping XLA from turning a division into a multiplication where the rounding would show.

XLA multiplies by the reciprocal of a divisor that is constant or broadcast, and `49 * (1 / 49)` is
just below one. That matters to an `ExactDivide`, and to a quotient that is then rounded to a whole
number. Such a divisor is made to depend on the dividend, which hides it from XLA's simplifier.
"""

from __future__ import annotations

from zymase.ir import Function, Instruction, Value, Values, ops
from zymase.runtime.xla.regions import revised


def _rounds(op: ops.Op) -> bool:
    if isinstance(op, ops.Convert):
        return op.dtype.kind in "iu"
    return isinstance(op, ops.Floor | ops.Ceil | ops.RoundEven)


def _may_be_uniform(x: Value) -> bool:
    """XLA may find that a parameter is a constant, once it has inlined the region."""
    return x.op is None or isinstance(x.op, ops.BroadcastInDim)


def _sensitive_divisions(function: Function) -> set[Value]:
    found = set()
    for op, operands, results, _ in function.instructions:
        if isinstance(op, ops.ExactDivide):
            found.add(results[0])
        elif _rounds(op) and (x := operands[0]).dtype.kind == "f":
            while isinstance(x.op, ops.View):
                x = x.operands[0]
            if isinstance(x.op, ops.Divide) and _may_be_uniform(x.operands[1]):
                found.add(x)
    return found


def _guarded(instruction: Instruction, operands: list[Value]) -> Values:
    a, b = operands
    return [a / ops.select(a.ne(a), a, b)]


def keep_quotients_exact(function: Function) -> Function:
    return revised(function, lambda region, _: _sensitive_divisions(region), _guarded)
