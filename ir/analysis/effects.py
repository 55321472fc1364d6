"""Stripping checks and output from a function, so that a derivative can run it a second time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from zymase.ir import Function, Instruction, Op, Value, Values, ops
from zymase.ir.builder import replay_nested
from zymase.ir.ops.host import Callback


def without_effects(function: Function, keep: Callable[[Op], bool] = lambda _: False) -> Function:
    def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
        op = instruction.op
        if isinstance(op, ops.Effect):
            return None if keep(op) else ()
        if isinstance(op, Callback) and not op.gives:
            return [ops.zeros(y.type) for y in instruction.results]
        if isinstance(op, Callback) and op.again:
            return replace(op, function=op.again).emit(*operands)
        return None if op.has_effects else op.emit(*operands)

    return replay_nested(function, lambda region: region.has_effects, visit)
