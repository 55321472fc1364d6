"""The building blocks of a loop's adjoint: run a range of trips, tape them, and reverse them."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar

from zymase.ir import Flags, Function, TensorType, Value, Values, ops
from zymase.ir.analysis.effects import without_effects
from zymase.ir.autodiff.packing import forms, join, pack, unpack
from zymase.ir.autodiff.reverse import Pullback
from zymase.ir.autodiff.undo_log import versions, window_bytes
from zymase.ir.builder import inline
from zymase.ir.ops.base import Tangents
from zymase.ir.ops.tangent import strong_zero

has_room: ContextVar[bool] = ContextVar("has_room", default=False)
"""Whether a tape costs only what is written to it. That is so if the derivative is to run in a
kernel, and is neither batched nor differentiated."""
_WORTH_A_LOG = 256
"""The bytes of the largest array that is rather taped whole."""


class LoopAdjoint:
    """For a body that takes `(trip, *state, *invariants)`.

    The reverse loop carries cotangents for the state and, as running sums, for the invariants.
    """

    def __init__(
        self,
        body: Function,
        sources: Flags,
        cotangents: Tangents,
        bound: int | None,
        undone: Sequence[int] = (),
    ) -> None:
        """The arrays in `undone` get an undo log, and others do where that saves room."""
        self.body = body
        self._size = len(body.results)
        self._types = body.parameter_types[1:]
        self._sources = tuple(sources)
        self.layout = forms(cotangents)
        while (settled := join(self.layout, self._split(undone).layout[1:])) != self.layout:
            self.layout = settled
        self.logged, self._pullback = list(undone), self._split(undone)
        for position in range(self._size):
            if position not in undone and versions(body, position):
                self._try_log(position, bound or 1)
        self.seeds = pack(cotangents, self._types, self.layout)

    def _split(self, logged: Sequence[int]) -> Pullback:
        """An outer loop asks again each time that it changes its own plan."""
        body, size = self.body, self._size
        key = (
            LoopAdjoint,
            self._sources,
            tuple(self.layout),
            tuple(logged),
            strong_zero.get(),
            has_room.get(),
        )
        if key not in body.memo:
            extended = body.returning([*body.results, *body.parameters[1 + size :]])
            body.memo[key] = pullback = Pullback(extended, self._sources, self.layout, logged)
            pullback.economize([not 0 < n <= size for n in range(len(body.parameters))])
        found: Pullback = body.memo[key]
        return found

    def _try_log(self, position: int, trips: int) -> None:
        whole, before = self.body.results[position].type.nbytes, self.trip_bytes
        if whole <= _WORTH_A_LOG or 2 * before * trips <= whole:
            return
        if 2 * window_bytes(self.body, position) < before:
            trial = self._split([*self.logged, position])
            saved = before - sum(x.type.nbytes for x in trial.stored)
            if 2 * saved >= whole or (4 * saved >= before and saved * trips >= whole):
                self.logged, self._pullback = [*self.logged, position], trial

    @property
    def _entry_types(self) -> list[TensorType]:
        return [value.type for value in self._pullback.stored]

    @property
    def state_bytes(self) -> int:
        return sum(type.nbytes for type in self.body.result_types)

    @property
    def trip_bytes(self) -> int:
        """What the tapes take for one trip."""
        return sum(type.nbytes for type in self._entry_types)

    def tape_types(self, length: int) -> list[TensorType]:
        return [type.stacked(max(length, 1)) for type in self._entry_types]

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

    def blank_tapes(self, length: int) -> list[Value]:
        return [ops.Blank(type)() for type in self.tape_types(length)]

    def taping(
        self, trip: Value, row: Value, now: Values, invariants: Values, quietly: bool
    ) -> list[Value]:
        """One trip, from the state and the tapes to the next ones."""
        size = self._size
        values = self._pullback.forward([trip, *now[:size], *invariants], quietly)
        pairs = zip(now[size:], values[size + len(invariants) :], strict=True)
        return [*values[:size], *(ops.with_row(tape, row, entry) for tape, entry in pairs)]

    def tape(
        self,
        first: Value,
        count: Value,
        start: Values,
        invariants: Values,
        bound: int,
        quietly: bool,
    ) -> list[Value]:
        """The final state, followed by the tapes. They are blank, unless `start` has them."""
        start = [*start, *self.blank_tapes(bound)[len(start) - self._size :]]
        return ops.for_loop(
            count, lambda n, *now: self.taping(first + n, n, now, invariants, quietly), start, bound
        )

    def unwind(
        self,
        first: Value,
        count: Value,
        taped: Values,
        invariants: Values,
        seeds: Values,
        bound: int,
    ) -> list[Value]:
        """From what `tape` gives to the logged arrays as they were at first, and the cotangents."""
        last, undone = count - 1, len(self.logged)

        def step(done: Value, *carried: Value) -> list[Value]:
            n = last - done
            restored, gradients = self._pullback.undoing(
                [first + n, *[None] * self._size, *invariants],
                [ops.row(tape, n) for tape in taped[self._size :]],
                unpack(carried[undone:], self.layout),
                carried[:undone],
            )
            return [*restored, *pack(gradients[1:], self._types, self.layout)]

        return ops.for_loop(count, step, [*(taped[n] for n in self.logged), *seeds], bound)
