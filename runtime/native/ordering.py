"""The order in which a kernel runs a function's instructions."""

from __future__ import annotations

from zymase.ir import Function, Instruction, ops
from zymase.ir.analysis.uses import Uses

_DEEPEST = 6
_MOST_DELAYED = 32


def reads_first(function: Function) -> list[Instruction]:
    """Delay each update until the old array has been read, so that it can be made in place.

    An adjoint reads an element and clears it in the other order. If the update is needed first,
    the reads are brought forward.
    """
    uses, instructions = Uses(function), function.instructions
    makers = {y: n for n, each in enumerate(instructions) for y in each.results}
    order: dict[int, None] = {}
    delayed: set[int] = set()

    def missing(n: int) -> list[int]:
        return [
            makers[x] for x in instructions[n].operands if x in makers and makers[x] not in order
        ]

    def rivals(n: int) -> list[int]:
        op, operands, _, _ = instructions[n]
        is_update = isinstance(op, ops.Update) and operands[0].constant is None
        return (
            [m for m in uses.positions(operands[0]) if m != n and m not in order]
            if is_update
            else []
        )

    def can_hasten(n: int, depth: int = _DEEPEST) -> bool:
        op = instructions[n].op
        is_plain = op.cheap and not op.has_effects and not isinstance(op, ops.Update)
        return bool(depth) and is_plain and all(can_hasten(m, depth - 1) for m in missing(n))

    def emit(first: int) -> None:
        stack = [first]
        while stack:
            if stack[-1] in order:
                stack.pop()
            elif needed := missing(stack[-1]) or [*filter(can_hasten, rivals(stack[-1]))]:
                stack += reversed(needed)
            else:
                order[stack.pop()] = None

    for n, each in enumerate(instructions):
        if (
            isinstance(each.op, ops.Update)
            and len(delayed) < _MOST_DELAYED
            and (rivals(n) or missing(n))
        ):
            delayed.add(n)
            continue
        emit(n)
        for m in sorted(delayed):
            if m in order or not (rivals(m) or missing(m)):
                emit(m)
                delayed.remove(m)
    for n in sorted(delayed):
        emit(n)
    return [instructions[n] for n in order]
