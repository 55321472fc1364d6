"""Running a function again without doing again what it does."""

from __future__ import annotations

from collections.abc import Sequence

from zymase.ir import ops
from zymase.ir.builder import replay
from zymase.ir.core import Function, Instruction, Value
from zymase.ir.ops.host import Callback


def without_effects(function: Function) -> Function:
    def visit(instruction: Instruction, operands: list[Value]) -> Sequence[Value] | None:
        op = instruction.op
        if isinstance(op, ops.Effect):
            return ()
        if isinstance(op, Callback) and not op.gives:
            return [ops.zeros(y.type) for y in instruction.results]
        if op.has_effects:
            return op.with_regions(*map(without_effects, op.regions)).emit(*operands)
        return None

    return replay(function, visit) if function.has_effects else function
