"""The order in which a kernel runs a function's instructions."""

from __future__ import annotations

from collections import Counter

from zymase.ir import Function, Instruction, Value, ops


def reads_first(function: Function) -> list[Instruction]:
    """Delay each update until the old array has been read, so that it can be made in place.

    An adjoint reads an element and clears it in the other order.
    """
    unread = Counter(x for each in function.instructions for x in set(each.operands))
    delayed: dict[Value, Instruction] = {}
    waiting: dict[Value, Value] = {}
    """The delayed update of each array."""
    order: list[Instruction] = []

    def emit(first: Instruction) -> None:
        stack = [first]
        while stack:
            if needed := [x for x in stack[-1].operands if x in delayed]:
                stack.append(delayed.pop(needed[0]))
            else:
                order.append(stack.pop())
                unread.subtract(set(order[-1].operands))

    for each in function.instructions:
        x = each.operands[0] if isinstance(each.op, ops.Update) else None
        if x is not None and x.constant is None and (unread[x] > 1 or x in delayed):
            delayed[each.results[0]], waiting[x] = each, each.results[0]
            continue
        emit(each)
        for x in each.operands:
            while unread[x] == 1 and x in waiting and waiting[x] in delayed:
                x = waiting[x]
                emit(delayed.pop(x))
    while delayed:
        emit(delayed.pop(next(iter(delayed))))
    return order
