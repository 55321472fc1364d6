"""Checkpointing schedules for reversing a loop, which trade memory for recomputation."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from zymase.ir import COUNTER, TensorType, Value, Values, ops
from zymase.ir.autodiff.loop_adjoint import LoopAdjoint, has_room
from zymase.ir.constants import constant, index_constant, zeros
from zymase.ir.remarks import in_bytes, remark

TAPE_BUDGET = 256 * 2**20
"""The bytes that one loop may store for its reverse sweep, unless the user sets a policy."""
OPEN_ENDED_PERIOD = 64
OPEN_ENDED_SLOTS = 16
"""The segment length and the checkpoints of a loop whose trip count has no known bound."""

_SPARE_TAPE = 2**20
"""Where there is room, a segment is as long as this many bytes allow."""
_START = index_constant(0)


@dataclass
class Taped:
    """No checkpoints: the forward loop stores all that each trip's adjoint reads."""

    loop: LoopAdjoint
    bound: int

    @property
    def record_types(self) -> list[TensorType]:
        return self.loop.tape_types(self.bound)

    def forward(self, count: Value, state: Values, invariants: Values) -> Values:
        return self.loop.tape(_START, count, state, invariants, self.bound, quietly=False)


@dataclass
class _Segmented:
    """Cuts the trips into segments of `period`, and tapes one segment at a time."""

    loop: LoopAdjoint
    period: int
    slots: int

    def segments(self, count: Value) -> Value:
        return (ops.maximum(count, 0) + (self.period - 1)) / self.period

    def span(self, segment: Value, count: Value) -> tuple[Value, Value]:
        first = segment * self.period
        if count.constant is not None and count.constant % self.period == 0 or self.period == 1:
            return first, index_constant(self.period)
        return first, ops.minimum(count - first, self.period)

    def unwind(
        self, segment: Value, count: Value, taped: Values, invariants: Values, seeds: Values
    ) -> list[Value]:
        first, length = self.span(segment, count)
        found = self.loop.unwind(first, length, taped, invariants, seeds, self.period)
        return found[len(self.loop.logged) :]

    @property
    def slot_types(self) -> list[TensorType]:
        return [type.stacked(self.slots) for type in self.loop.body.result_types]

    def blank_slots(self) -> list[Value]:
        return [ops.Blank(type)() for type in self.slot_types]


def _store(slots: Values, position: Value, state: Values) -> list[Value]:
    return [ops.with_row(slot, position, x) for slot, x in zip(slots, state, strict=True)]


def _load(slots: Values, position: Value) -> list[Value]:
    return [ops.row(slot, position) for slot in slots]


class EverySegment(_Segmented):
    """Checkpoints the state at the start of each segment, so each trip is run twice."""

    @property
    def record_types(self) -> list[TensorType]:
        return self.slot_types

    def forward(self, count: Value, state: Values, invariants: Values) -> Values:
        size = len(state)

        def step(segment: Value, *now: Value) -> list[Value]:
            first, length = self.span(segment, count)
            after = self.loop.advance(first, length, now[:size], invariants, self.period, False)
            return [*after, *_store(now[size:], segment, now[:size])]

        start = [*state, *self.blank_slots()]
        return ops.for_loop(self.segments(count), step, start, self.slots)

    def backward(
        self, count: Value, state: Values, invariants: Values, records: Values, seeds: Values
    ) -> Values:
        total = self.segments(count)

        def step(done: Value, *carried: Value) -> list[Value]:
            segment = total - 1 - done
            span, start = self.span(segment, count), _load(records, segment)
            taped = self.loop.tape(*span, start, invariants, self.period, quietly=True)
            return self.unwind(segment, count, taped, invariants, carried)

        return ops.for_loop(total, step, seeds, self.slots)


class BinomialSegments(_Segmented):
    """Reverses any number of segments with a fixed stack of slots, placed as in Griewank's revolve.

    With `s` slots, `comb(s + r, s)` segments take at most `r` repeats of each.
    """

    @property
    def record_types(self) -> list[TensorType]:
        return []

    def forward(self, count: Value, state: Values, invariants: Values) -> Values:
        return self.loop.advance(_START, count, state, invariants, quietly=False)

    def backward(
        self, count: Value, state: Values, invariants: Values, records: Values, seeds: Values
    ) -> Values:
        """`records`, if there are any, are the final state and the tapes of the last segment."""
        total, size = self.segments(count), len(state)
        final, tapes = records[:size], records[size:]

        def advance(segment: Value, segments: Value, now: Values) -> list[Value]:
            return self.loop.advance(segment * self.period, segments * self.period, now, invariants)

        def step(done: Value, top: Value, marks: Value, *rest: Value) -> list[Value]:
            target, kept, seeds = (
                total - 1 - done,
                rest[size:][: len(tapes)],
                rest[size:][len(tapes) :],
            )
            is_due = done > 0 if records else constant(True)
            goal = ops.select(is_due, target, 0)

            def can_push(top: Value, marks: Value, *_: Value) -> list[Value]:
                return [(ops.row(marks, top) < goal) & (top < self.slots - 1)]

            def push(top: Value, marks: Value, *stack: Value) -> list[Value]:
                mark = ops.row(marks, top)
                stride = _binomial_stride(goal + 1 - mark, self.slots - top)
                reached = advance(mark, stride, _load(stack, top))
                return [top + 1, *_store([marks, *stack], top + 1, [mark + stride, *reached])]

            top, marks, *stack = ops.while_loop(can_push, push, [top, marks, *rest[:size]])
            mark, (first, length) = ops.row(marks, top), self.span(target, count)
            start = advance(mark, goal - mark, _load(stack, top))
            if records:
                start = [ops.select(is_due, *pair) for pair in zip(start, final, strict=True)]
                length = ops.select(is_due, length, 0)
            taped = self.loop.tape(first, length, [*start, *kept], invariants, self.period, True)
            carried = self.unwind(target, count, taped, invariants, seeds)
            top = ops.select(mark.eq(target), top - 1, top)
            return [top, marks, *stack, *taped[size:][: len(tapes)], *carried]

        stack = _store(self.blank_slots(), _START, state)
        start = [_START, zeros(COUNTER.stacked(self.slots)), *stack, *tapes]
        return ops.for_loop(total, step, [*start, *seeds])[len(start) :]


def _binomial_stride(length: Value, slots: Value) -> Value:
    """How far to go before the next checkpoint, with `slots` counting the one at the start."""
    todo, room = ops.convert(length, np.float64), ops.convert(slots, np.float64)
    repeats, reach = ops.while_loop(
        lambda repeats, reach: [reach < todo],
        lambda repeats, reach: [repeats + 1, reach * (room + repeats + 1) / (repeats + 1)],
        [constant(0.0), constant(1.0)],
    )
    beyond = ops.convert(ops.RoundEven()(reach * room / (room + repeats)), length.dtype)
    return ops.minimum(ops.maximum(length - beyond, 1), length - 1)


def growing_tape(loop: LoopAdjoint) -> BinomialSegments:
    """For a `while` loop in a kernel, where the part of a tape that is not written takes no memory.

    The first run of the loop writes the tape, and starts again at its beginning when it is full.
    So only a loop that outgrows it has trips run again.
    """
    trips = max(TAPE_BUDGET // 2 // max(loop.trip_bytes, 8), 1)
    period, each = 1 << trips.bit_length() - 1, in_bytes(loop.trip_bytes)
    remark("tape", f"tape that grows by {each} a trip. Past {period:,} trips, some are run again")
    return BinomialSegments(loop, period, min(_most_slots(loop), OPEN_ENDED_SLOTS))


def _most_slots(loop: LoopAdjoint) -> int:
    return max(TAPE_BUDGET // 2 // max(loop.state_bytes, 1), 2)


def choose_schedule(
    loop: LoopAdjoint, bound: int | None, policy: ops.Policy
) -> Taped | EverySegment | BinomialSegments:
    """Without a `bound`, the schedule needs no records from the forward sweep."""
    chosen = _schedule(loop, bound, policy)
    each = f"{in_bytes(loop.trip_bytes)} a trip"
    if isinstance(chosen, Taped):
        remark("tape", f"tape of {in_bytes(chosen.bound * loop.trip_bytes)}, at {each}")
    else:
        size = chosen.period * loop.trip_bytes + chosen.slots * loop.state_bytes
        text = f"tape and checkpoints of up to {in_bytes(size)}, at {each}: trips are run again"
        remark("tape", text, "`zymase.checkpointing` trades memory for time")
    return chosen


def _schedule(
    loop: LoopAdjoint, bound: int | None, policy: ops.Policy
) -> Taped | EverySegment | BinomialSegments:
    trip_bytes, state_bytes = max(loop.trip_bytes, 1), max(loop.state_bytes, 1)
    slots = _most_slots(loop)
    period = max(TAPE_BUDGET // 2 // trip_bytes, 1)
    if isinstance(policy, ops.Binomial):
        return BinomialSegments(loop, 1, policy.slots)
    if bound is None:
        longest = max(OPEN_ENDED_PERIOD, _SPARE_TAPE // max(trip_bytes, 8) * has_room.get())
        period = policy.period if policy else min(period, longest)
        return BinomialSegments(loop, period, min(slots, OPEN_ENDED_SLOTS))
    if policy is None and bound * loop.trip_bytes <= TAPE_BUDGET or bound <= 1:
        return Taped(loop, bound)
    balanced = math.isqrt(bound * state_bytes // trip_bytes) + 1
    period = min(policy.period if policy else min(period, balanced), bound)
    segments = -(-bound // period)
    if policy is not None or segments <= slots:
        return EverySegment(loop, period, segments)
    return BinomialSegments(loop, period, slots)
