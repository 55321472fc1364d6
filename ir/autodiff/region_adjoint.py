"""Reverse mode through a branch or a loop."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from zymase.ir import COUNTER, Flags, Function, Value, Values, ops, types_of
from zymase.ir.analysis.activity import region_sources
from zymase.ir.analysis.effects import without_effects
from zymase.ir.autodiff.checkpoints import BinomialSegments, Taped, choose_schedule, growing_tape
from zymase.ir.autodiff.loop_adjoint import LoopAdjoint, has_room
from zymase.ir.autodiff.packing import Form, forms, join, pack, unpack
from zymase.ir.autodiff.reverse import Augmented, Pullback, adjoint, pull_back
from zymase.ir.builder import build, inline
from zymase.ir.constants import index_constant, zeros
from zymase.ir.ops.base import Tangents
from zymase.ir.ops.tangent import strong_zero


@adjoint.register(ops.Call)
def _call(
    op: ops.Call, operands: Values, results: Values, wanted: Flags, cotangents: Tangents
) -> tuple[Tangents, None]:
    """The adjoint runs the callee again, so nothing but the operands is kept in between."""
    callee, given, count = op.callee, forms(cotangents), len(operands)
    inputs = [*operands, *pack(cotangents, callee.result_types, given)]
    if (key := (adjoint, *wanted, *given, strong_zero.get(), has_room.get())) not in callee.memo:
        made: list[Form] = []

        def body(*xs: Value) -> list[Value]:
            seeds = unpack(xs[count:], given)
            _, gradients = pull_back(without_effects(callee), xs[:count], wanted, seeds)
            made.extend(forms(gradients))
            return pack(gradients, callee.parameter_types, made)

        callee.memo[key] = build(body, types_of(inputs), f"vjp_{callee.name}"), made
    derivative, layout = callee.memo[key]
    return unpack(op.with_regions(derivative).emit(*inputs), layout), None


@adjoint.register(ops.If)
def _branch(
    op: ops.If, operands: Values, results: Values, wanted: Flags, cotangents: Tangents
) -> tuple[Tangents, Augmented]:
    def split(arm: Function) -> Pullback:
        extended = arm.returning([*arm.results, *arm.parameters])
        pullback = Pullback(extended, wanted[1:], forms(cotangents))
        pullback.economize([False] * len(arm.parameters))
        pullback.keep_only_results()
        return pullback

    arms = split(op.on_true), split(op.on_false)
    records = [[Value(value.type) for value in arm.stored] for arm in arms]
    layout = join(arms[0].layout, arms[1].layout)
    count = len(op.on_true.results)

    def run(inputs: Values) -> Values:
        def forward(side: int) -> list[Value]:
            values = arms[side].forward(inputs[1:])
            own = values[count + len(inputs) - 1 :]
            blank = [zeros(record.type) for record in records[1 - side]]
            return [*values[:count], *(blank + own if side else own + blank)]

        return ops.branch(inputs[0], *(functools.partial(forward, side) for side in (0, 1)))

    def backward(side: int) -> list[Value]:
        gradients = arms[side].backward(operands[1:], records[side], cotangents)
        return pack(gradients, types_of(operands[1:]), layout)

    packed = ops.branch(operands[0], *(functools.partial(backward, side) for side in (0, 1)))
    return [None, *unpack(packed, layout)], Augmented(run, [*records[0], *records[1]])


@adjoint.register(ops.For)
def _counted(
    op: ops.For,
    operands: Values,
    results: Values,
    wanted: Flags,
    cotangents: Tangents,
    undone: Sequence[int],
) -> tuple[Tangents, Augmented]:
    loop = LoopAdjoint(
        op.body, region_sources(op, wanted, smooth=True), cotangents, op.bound, undone
    )
    schedule = choose_schedule(loop, op.bound, op.policy)
    records = [Value(type) for type in schedule.record_types]
    stop = op.state.stop

    def run(inputs: Values) -> Values:
        return schedule.forward(inputs[0], inputs[op.state], inputs[stop:])

    count, invariants = operands[0], operands[stop:]
    if isinstance(schedule, Taped):
        first = index_constant(0)
        packed = loop.unwind(
            first, count, [*results, *records], invariants, loop.seeds, schedule.bound
        )
        restored = {n: packed.pop(0) for n in loop.logged}
    else:
        packed = list(schedule.backward(count, operands[op.state], invariants, records, loop.seeds))
        restored = {}
    asked = {n: x for n, x in restored.items() if n in undone}
    return [None, *unpack(packed, loop.layout)], Augmented(run, records, asked)


@adjoint.register(ops.While)
def _uncounted(
    op: ops.While,
    operands: Values,
    results: Values,
    wanted: Flags,
    cotangents: Tangents,
    is_outermost: bool,
) -> tuple[Tangents, Augmented]:
    """Count the trips, and then reverse as many."""
    size, count = op.state_size, Value(COUNTER)
    body = op.body.taking([Value(COUNTER), *op.body.parameters])
    loop = LoopAdjoint(body, [False, *region_sources(op, wanted, smooth=True)], cotangents, None)
    grows = is_outermost and has_room.get() and op.policy is None
    schedule = growing_tape(loop) if grows else choose_schedule(loop, None, op.policy)
    assert isinstance(schedule, BinomialSegments)
    tapes = [*map(Value, loop.tape_types(schedule.period))] if grows else []

    def run(inputs: Values) -> Values:
        def step(*state: Value) -> list[Value]:
            *now, trip = state
            if not grows:
                return [*inline(op.body, [*now, *inputs[size:]]), trip + 1]
            row = trip & (schedule.period - 1)
            return [*loop.taping(trip, row, now, inputs[size:], quietly=False), trip + 1]

        blank = [ops.Blank(x.type)() for x in tapes]
        return ops.loop_like(op, inputs, step, [*inputs[:size], *blank, index_constant(0)])

    records = [*results, *tapes] if grows else []
    packed = schedule.backward(count, operands[:size], operands[size:], records, loop.seeds)
    return unpack(packed, loop.layout), Augmented(run, [*tapes, count])
