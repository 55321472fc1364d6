"""The building blocks of a loop's adjoint: run a range of trips, tape them, and reverse them."""

from __future__ import annotations

from itertools import islice

from zymase.ir import Flags, Function, TensorType, Value, Values, ops
from zymase.ir.analysis.effects import without_effects
from zymase.ir.autodiff.packing import forms, join, pack, unpack
from zymase.ir.autodiff.reverse import Pullback
from zymase.ir.autodiff.undo_log import UndoLog
from zymase.ir.builder import inline
from zymase.ir.constants import zeros
from zymase.ir.ops.base import Tangents

_WORTH_A_LOG = 256
"""The bytes of the largest array that is rather taped whole."""


class LoopAdjoint:
    """For a body that takes `(trip, *state, *invariants)`.

    The reverse loop carries cotangents for the state and, as running sums, for the invariants.
    """

    def __init__(self, body: Function, sources: Flags, cotangents: Tangents) -> None:
        self.body = body
        self._size = len(body.results)
        self._types = body.parameter_types[1:]
        extended = body.returning([*body.results, *body.parameters[1 + self._size :]])
        self.layout = forms(cotangents)
        while True:
            self._pullback = Pullback(extended, sources, self.layout)
            settled = join(self.layout, self._pullback.layout[1:])
            if settled == self.layout:
                break
            self.layout = settled
        self._logs: list[UndoLog] = []
        self._plan_tapes()
        self.seeds = pack(cotangents, self._types, self.layout)

    def _economize(self) -> None:
        undone = {1 + log.position for log in self._logs}
        numbers = range(len(self.body.parameters))
        self._pullback.economize([not 0 < n <= self._size or n in undone for n in numbers])

    def _plan_tapes(self) -> None:
        """An array is taped by what each trip overwrites, where that takes much less room."""
        self._economize()
        for position, y in enumerate(self.body.results):
            before = self.trip_bytes
            if y.type.nbytes > _WORTH_A_LOG and 2 * before > y.type.nbytes:
                if (log := UndoLog.of(self.body, position)) is None:
                    continue
                self._logs.append(log)
                self._economize()
                if before - self.trip_bytes < y.type.nbytes // 2:
                    self._logs.pop()
                    self._economize()

    @property
    def _entry_types(self) -> list[TensorType]:
        logged = (type for log in self._logs for type in log.entry_types)
        return [*logged, *(value.type for value in self._pullback.stored)]

    @property
    def state_bytes(self) -> int:
        return sum(type.nbytes for type in self.body.result_types)

    @property
    def trip_bytes(self) -> int:
        """What the tapes take for one trip."""
        return sum(type.nbytes for type in self._entry_types)

    def tape_types(self, length: int) -> list[TensorType]:
        """The tapes, followed by the final values of the arrays that have an undo log."""
        tapes = [type.stacked(max(length, 1)) for type in self._entry_types]
        return [*tapes, *(self.body.result_types[log.position] for log in self._logs)]

    def advance(
        self,
        first: Value,
        count: Value,
        state: Values,
        invariants: Values,
        bound: int | None = None,
        quietly: bool = True,
    ) -> list[Value]:
        body = without_effects(self.body) if quietly else self.body
        return ops.for_loop(
            count, lambda n, *now: inline(body, [first + n, *now, *invariants]), state, bound
        )

    def tape(
        self,
        first: Value,
        count: Value,
        state: Values,
        invariants: Values,
        bound: int,
        quietly: bool,
    ) -> list[Value]:
        """The final state, followed by the tapes."""
        size = self._size

        def step(n: Value, *now: Value) -> list[Value]:
            arguments = [first + n, *now[:size], *invariants]
            logged = [value for log in self._logs for value in log.entry(arguments)]
            values = self._pullback.forward(arguments, quietly)
            pairs = zip(now[size:], [*logged, *values[size + len(invariants) :]], strict=True)
            return [*values[:size], *(ops.with_row(tape, n, entry) for tape, entry in pairs)]

        blank = map(zeros, self.tape_types(bound)[: len(self._entry_types)])
        final = ops.for_loop(count, step, [*state, *blank], bound)
        return [*final, *(final[log.position] for log in self._logs)]

    def unwind(
        self,
        first: Value,
        count: Value,
        tapes: Values,
        invariants: Values,
        seeds: Values,
        bound: int,
    ) -> list[Value]:
        last, entries, undone = count - 1, len(self._entry_types), len(self._logs)

        def step(done: Value, *carried: Value) -> list[Value]:
            n = last - done
            entry = (ops.row(tape, n) for tape in tapes[:entries])
            state = {
                log.position: log.undone(x, list(islice(entry, len(log.entry_types))))
                for log, x in zip(self._logs, carried, strict=False)
            }
            gradients = self._pullback.backward(
                [first + n, *map(state.get, range(self._size)), *invariants],
                list(entry),
                unpack(carried[undone:], self.layout),
            )
            return [*state.values(), *pack(gradients[1:], self._types, self.layout)]

        return ops.for_loop(count, step, [*tapes[entries:], *seeds], bound)[undone:]
