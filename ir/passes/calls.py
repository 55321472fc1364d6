"""Choosing the calls that stay calls.

Inlining lets every rule see across a call, and is the default. But compile time grows with the
inlined size, so a big function that one region calls many times is kept as one function.
"""

from __future__ import annotations

from collections import Counter

from zymase.ir import Function, Instruction, Value, Values, ops
from zymase.ir.builder import inline, replay, replay_nested

BIG_FUNCTION = 100
"""The fewest instructions in a callee that is shared."""
MANY_CALLS = 4
WORTH_SHARING = 1500
"""The fewest instructions that sharing a callee must save."""
_WORK_PER_ELEMENT = 8
"""A shared call copies its operands and results, so it must compute this much more than that."""


def _is_worth_sharing(call: ops.Call, count: int) -> bool:
    if count < MANY_CALLS or call.is_ordered:  # Reverse mode runs the callee again.
        return False
    body = list(call.callee.walk())
    copied = sum(x.size for x in (*call.callee.parameters, *call.callee.results))
    work = sum(x.size for each in body for x in each.operands)
    is_big = len(body) >= BIG_FUNCTION and (count - 1) * len(body) >= WORTH_SHARING
    return is_big and work >= _WORK_PER_ELEMENT * copied


def share_calls(function: Function) -> Function:
    """Turn the calls that are worth keeping into `SharedCall`s of one callee.

    Calls under a wide derivative are left to be inlined: it saves more by following each seed's
    zeros through the callee.
    """
    if not function.contains(ops.Call):
        return function
    counts = Counter(each.op for each in function.instructions if isinstance(each.op, ops.Call))
    calls: dict[ops.Op, ops.Op] = {
        op: (ops.SharedCall if _is_worth_sharing(op, count) else ops.Call)(share_calls(op.callee))
        for op, count in counts.items()
    }

    def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
        op = instruction.op
        if not op.regions or (isinstance(op, ops.Derivative) and op.width > 1):
            return None
        return (calls.get(op) or op.map_regions(share_calls)).emit(*operands)

    return replay(function, visit)


def inline_calls(function: Function) -> Function:
    def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
        op = instruction.op
        return inline(inline_calls(op.callee), operands) if isinstance(op, ops.Call) else None

    return replay_nested(function, lambda region: region.contains(ops.Call), visit)
