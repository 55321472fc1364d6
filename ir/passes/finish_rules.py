"""Cleaning up after the last derivative: dropping custom rules, and adding the checks of callbacks.

A derivative may rerun code without its checks, so those of callbacks cannot be added earlier.
"""

from __future__ import annotations

from zymase.ir import Function, Instruction, Value, Values
from zymase.ir.builder import inline, replay_nested
from zymase.ir.ops.custom import Custom
from zymase.ir.ops.host import Callback, claim, raise_unless_zero
from zymase.ir.ops.known import Known


def finish_rules(function: Function) -> Function:
    return replay_nested(function, lambda each: each.contains(Custom | Callback | Known), _visit)


def _visit(instruction: Instruction, operands: list[Value]) -> Values | None:
    op = instruction.op
    if isinstance(op, Known):
        return operands[:1]
    if isinstance(op, Custom):
        return inline(finish_rules(op.primal), operands)
    if isinstance(op, Callback):
        results = op.emit(*operands)
        raise_unless_zero(results[-1], claim)
        return results
    return None
