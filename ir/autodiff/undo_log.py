"""Undo logs: a loop tapes the windows that each trip overwrites, and not the whole array.

Its adjoint starts from the final array and restores it trip by trip, so that what the trips read
need not be taped. The adjoint of an inner loop that writes the array restores its part.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

from zymase.ir import Function, Instruction, Value, Values, ops
from zymase.ir.analysis.updates import updated_operand


def versions(body: Function, position: int) -> list[Value]:
    """An array of a loop's state after each update, the latest first. Empty if it has no log."""
    y, found = body.results[position], []
    while isinstance(y.op, ops.DynamicUpdateSlice) or (
        isinstance(y.op, ops.For) and versions(y.op.body, y.index)
    ):
        found.append(y)
        y = _before(y)
    return found if y is body.parameters[1 + position] else []


def window_bytes(body: Function, position: int) -> int:
    """What one trip logs, apart from its inner loops."""
    updates = (y for y in versions(body, position) if not isinstance(y.op, ops.For))
    return sum(y.operands[1].type.nbytes for y in updates)


def _before(y: Value) -> Value:
    x = updated_operand(y)
    assert x is not None
    return x


class UndoLog:
    """For some arrays of the state of a loop, whose body is `function`."""

    def __init__(self, body: Function, positions: Sequence[int]) -> None:
        chains = [versions(body, n) for n in positions]
        self._updates = {y for chain in chains for y in chain}
        self.finals = [body.results[n] for n in positions]
        self._initials = [body.parameters[1 + n] for n in positions]
        self._old: dict[Value, Value] = {}
        """The window that each update overwrites."""
        self.function = body
        if positions:
            instructions = [new for each in body.instructions for new in self._logged(each)]
            self.function = Function(body.parameters, instructions, body.results, body.name)
        self._late: list[Value] = []
        """The updates after an array's last inner loop, which can be undone before all else."""
        for chain in chains:
            self._late += itertools.takewhile(self._old.__contains__, chain)
        self._restored: dict[Value, Value] = {}

    def _logged(self, instruction: Instruction) -> Iterator[Instruction]:
        op, operands, results, location = instruction
        if isinstance(op, ops.DynamicUpdateSlice) and results[0] in self._updates:
            x, update, *starts = operands
            read = ops.DynamicSlice(update.shape)
            old = self._old[results[0]] = Value(update.type, op=read, operands=(x, *starts))
            yield Instruction(read, old.operands, (old,), location)
        yield instruction

    # Before the sweep

    @property
    def entries(self) -> list[Value]:
        """What it takes to undo the late updates."""
        return [x for y in self._late for x in (self._old[y], *y.operands[2:])]

    @property
    def versions_at_hand(self) -> list[Value]:
        return [*self.finals, *map(_before, self._late)]

    def undo_late_updates(self, finals: Values, entries: Values) -> list[Value]:
        """Gives the `versions_at_hand`."""
        found, rest = dict(zip(self.finals, finals, strict=True)), iter(entries)
        for y in self._late:
            found[_before(y)] = ops.DynamicUpdateSlice()(
                found[y], *itertools.islice(rest, 1 + y.ndim)
            )
        return [found[y] for y in self.versions_at_hand]

    # During the sweep

    def current(self, values: Values) -> list[Value]:
        """`values`, with what the sweep has restored in place of the arrays themselves."""
        return [self._restored.get(x, x) for x in values]

    def logged_results(self, instruction: Instruction) -> list[int]:
        """The arrays that the adjoint of this inner loop is to restore."""
        return [n for n, y in enumerate(instruction.results) if y in self._updates]

    def undo(self, instruction: Instruction) -> None:
        for y in instruction.results:
            if y in self._old and y in self._restored:
                self._restored[_before(y)] = ops.DynamicUpdateSlice()(
                    self._restored[y], self._old[y], *y.operands[2:]
                )

    def note(self, instruction: Instruction, restored: Mapping[int, Value]) -> None:
        self._restored |= {_before(instruction.results[n]): x for n, x in restored.items()}

    @property
    def initials(self) -> list[Value]:
        return self.current(self._initials)
