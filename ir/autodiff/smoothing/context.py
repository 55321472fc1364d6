"""What the rewrites know of the function that is being replayed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable

from zymase.ir import Flags, Function, Value, ops
from zymase.ir.analysis.activity import dependents
from zymase.ir.analysis.uses import Uses
from zymase.ir.builder import Environment


class Context:
    """`order` bounds how many derivatives will be taken."""

    def __init__(self, function: Function, flags: Flags, order: int) -> None:
        self.function, self.order = function, order
        self.varied = dependents(function, flags, smooth=True)
        self.new = Environment()
        """The values that have been replayed."""
        self.planned: dict[Value, Callable[[], Value]] = {}
        """What is to replace later values."""

    @functools.cached_property
    def uses(self) -> Uses:
        return Uses(self.function)

    @functools.cached_property
    def _positions(self) -> dict[Value, int]:
        return {y: n for n, each in enumerate(self.function.instructions) for y in each.results}

    def in_order(self, values: Iterable[Value]) -> list[Value]:
        return sorted(values, key=self._positions.__getitem__)

    def behind(self, x: Value, passes: Callable[[Value], bool], most: int) -> list[Value]:
        """`x` and the nearest varied values that it is made from, through those that `passes`."""
        found, pending = dict[Value, None](), [x]
        for y in pending:
            if len(found) < most and y not in found and y in self.varied and y.op and passes(y):
                found[y] = None
                pending += y.operands
        return self.in_order(found)

    def again(self, chain: Iterable[Value], changed: dict[Value, Value]) -> Value:
        """Emit the values of `chain` once more, with the `changed` operands. Gives the last."""
        for y in chain:
            assert y.op is not None
            if y not in changed:
                operands = (changed[x] if x in changed else self.new[x] for x in y.operands)
                changed[y] = y.op.emit(*operands)[y.index]
        return changed[y]


def held(x: Value) -> Value:
    return x if x.constant is not None else ops.IgnoreDerivatives()(x)
