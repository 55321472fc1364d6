"""Functions, branches and loops."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

from zymase.ir import (
    INDEX,
    Function,
    Shape,
    TensorType,
    Value,
    Values,
    ops,
    real_dtype,
)
from zymase.ir.analysis.induction import most_trips, state_ranges
from zymase.ir.analysis.integers import MOST_TRIPS, Integers, Range
from zymase.ir.analysis.uses import last_uses, selecting_masks
from zymase.runtime.native import draws, reductions  # noqa: F401
from zymase.runtime.native.code import Register, Word
from zymase.runtime.native.expressions import Expr, Known, affine, node, terms_of
from zymase.runtime.native.frame import Frame
from zymase.runtime.native.instructions import type_of
from zymase.runtime.native.lowering import Tensors, lower
from zymase.runtime.native.marking import Marker, write_mark
from zymase.runtime.native.memory import Buffer
from zymase.runtime.native.ordering import reads_first
from zymase.runtime.native.support.writer import FUEL, THREADS
from zymase.runtime.native.tensors import FEW, Tensor, filled, from_elements, in_memory, width_of
from zymase.runtime.native.unit import WORTH_A_JOB, Access, Draft, Unit

_LIKELY_TRIPS = 24
"""A guess for a loop whose count is known only at run time."""


def run_region(frame: Frame, function: Function, arguments: Tensors) -> None:
    """Emit `function`. Its results are left in `frame`."""
    instructions, frame.masks = reads_first(function), selecting_masks(function)
    last = last_uses([*(each.operands for each in instructions), function.results])

    def define(values: Values, tensors: Tensors) -> None:
        live = [(y, tensor) for y, tensor in zip(values, tensors, strict=True) if y in last]
        for y, tensor in live:
            frame.bind(y, tensor)
        for y, _ in live:
            frame.tidy(y)
            frame.mark()
        frame.sweep()

    marker = Marker(frame)
    define(function.parameters, arguments)
    for n, (op, operands, results, _) in enumerate(instructions):
        marker.before(instructions[n])
        frame.dying = dict.fromkeys(x for x in operands if last[x] == n and x.constant is None)
        if op.has_effects or any(y.size for y in results):
            tensors = lower(op, frame, operands, results)
        else:
            tensors = [filled(y.type) for y in results]
        for x in frame.dying:
            frame.drop(x)
        frame.dying = ()
        define(results, tensors)
        if frame.unit.unpolled > 2 * FUEL:
            frame.unit.poll()
        frame.mark()
    marker.reading(function.results, {})


def define(
    draft: Draft,
    function: Function,
    name: str,
    strides: Sequence[Shape | None] = (),
    in_place: Mapping[int, int] | None = None,
    public: bool = False,
) -> Unit:
    """Emit a function that takes a table: its arguments, its results and its scratch memory.

    `in_place` maps a result to the argument whose memory it is given. `strides` are those of the
    arguments, in real numbers, with None for one that lies in order.
    """
    unit, count = Unit(draft, ["ptr"]), len(function.parameters)
    code, in_place = unit.code, in_place or {}
    with code.at_start():
        table, entries = unit.parameters[0], count + len(function.results)
        scratch, *pointers = (
            code.load("ptr", code.at(table, n)) for n in (entries, *range(entries))
        )
    buffers = [
        unit.memory.given(x.type.nbytes, at)
        for x, at in zip(function.parameters, pointers, strict=False)
    ]
    frame = Frame(unit, Integers(), [buffers[n] for n in in_place.values()])
    triples = zip(buffers, function.parameter_types, strides or [None] * count, strict=True)
    run_region(frame, function, [in_memory(*each) for each in triples])
    numbers = [n for n, y in enumerate(function.results) if y.size]
    results = [function.results[n] for n in numbers]
    held = frame.own(
        results,
        results,
        preferred=[buffers[in_place[n]] if n in in_place else None for n in numbers],
    )
    frame.owned.difference_update(held)
    frame.close()
    unit.memory.deliver(held, [pointers[in_place.get(n, count + n)] for n in numbers])
    if public:
        write_mark(code)
    unit.finish(name, scratch, public)
    return unit


@lower.register
def _call(op: ops.Call, frame: Frame, operands: Values, results: Values) -> Tensors:
    unit, callees = frame.unit, frame.unit.draft.callees
    if op.callee not in callees:
        name = f"callee{unit.draft.module.number()}"
        callees[op.callee] = name, define(unit.draft, op.callee, name)
    name, callee = callees[op.callee]
    frame.store([x for x in dict.fromkeys(operands) if frame[x].cost > 1 and x.size > FEW])
    takes = [frame.in_order(x) if x.size else frame.new(0) for x in operands]
    gives = [frame.new(size) for size in [*(y.type.nbytes for y in results), callee.scratch_bytes]]
    unit.call(
        Register("ptr", f"@{name}"), unit.code.table([*map(unit.memory.pointer, takes + gives)])
    )
    unit.draft.accesses += [Access(buffer, None) for buffer in takes]
    unit.draft.accesses += [Access(None, None)] * op.is_ordered
    unit.work, unit.unpolled = unit.work + callee.work, unit.unpolled + callee.unpolled
    return [in_memory(buffer, y.type) for buffer, y in zip(gives, results, strict=False)]


class _Carried:
    """Where arrays are kept from one region to the next: small ones in variables."""

    def __init__(self, unit: Unit, types: Iterable[TensorType]) -> None:
        self._types = list(types)
        self.slots = {
            n: [unit.code.room(type_of(real_dtype(x.dtype))) for _ in range(x.size * width_of(x))]
            for n, x in enumerate(self._types)
            if x.size <= FEW
        }
        self.buffers: list[Buffer] = []

    def save(self, frame: Frame, values: Values, spent: Iterable[Value]) -> None:
        """The buffers leave `frame`. The first call chooses them."""
        unit = frame.unit
        parts = [part for n in self.slots for each in frame[values[n]].elements() for part in each]
        slots = [slot for each in self.slots.values() for slot in each]
        for x, slot in zip(unit.lanes().all(parts), slots, strict=True):
            unit.code.store(x, slot)
        large = [x for n, x in enumerate(values) if n not in self.slots]
        held = frame.own(large, spent, preferred=self.buffers)
        frame.owned.difference_update(held)
        if self.buffers:
            frame.sweep()
            unit.memory.move(held, self.buffers)
        else:
            self.buffers = held

    def load(self, unit: Unit, ranges: Sequence[Range | None] = ()) -> list[Tensor]:
        tensors, buffers = [], iter(self.buffers)
        for n, x in enumerate(self._types):
            if n not in self.slots:
                tensors.append(in_memory(next(buffers), x))
                continue
            dtype, width = real_dtype(x.dtype), width_of(x)
            parts = [
                node(
                    Known(unit.code.load(type_of(dtype), at).name, ranges[n] if ranges else None),
                    (),
                    dtype,
                )
                for at in self.slots[n]
            ]
            tensors.append(
                from_elements(x, [tuple(parts[k : k + width]) for k in range(0, len(parts), width)])
            )
        return tensors

    def run(self, frame: Frame, region: Function, arguments: Tensors) -> None:
        """Emit a region in a frame of its own, and keep its results."""
        run_region(frame, region, arguments)
        self.save(frame, region.results, region.results)
        frame.close()


@lower.register
def _branch(op: ops.If, frame: Frame, operands: Values, results: Values) -> Tensors:
    unit, (condition, *given) = frame.unit, operands
    for x in given:
        frame.readable(x)
        frame.could_own(x, frame.dying)
    arguments, lent = [frame[x] for x in given], frame.lend()
    integers, carried = frame.integers.inside(op, operands), _Carried(unit, op.on_true.result_types)
    with unit.code.when(unit.lanes().first(frame.scalar(condition))) as otherwise:
        carried.run(Frame(unit, integers.copy(), lent), op.on_true, arguments)
        otherwise()
        for buffer in carried.buffers:
            if buffer not in lent:
                unit.memory.release(buffer)
        for buffer in lent:
            unit.memory.claim(buffer)
        carried.run(Frame(unit, integers.copy(), lent), op.on_false, arguments)
    frame.adopt(carried.buffers)
    return carried.load(unit)


@lower.register
def _loop(op: ops.Loop, frame: Frame, operands: Values, results: Values) -> Tensors:
    unit, fixed = frame.unit, operands[op.state.stop :]
    count = frame.scalar(operands[0]) if isinstance(op, ops.For) else None
    frame.store([x for x in dict.fromkeys(fixed) if frame[x].cost > 1 and x.size > FEW])
    state = _Carried(unit, op.body.result_types)
    state.save(frame, operands[op.state], [x for x in frame.dying if x not in fixed])
    invariants, integers = [frame[x] for x in fixed], frame.integers.inside(op, operands)

    ranges = state_ranges(op, operands, frame.integers, integers)

    def trip(unit: Unit, *counter: Expr) -> None:
        now = state.load(unit, [*map(ranges.get, op.body.parameters[op.state])])
        inner = Frame(unit, integers.copy(), state.buffers)
        for x, limits in ranges.items():
            inner.integers.narrow(x, limits)
        state.run(inner, op.body, [*(Tensor((), (x,)) for x in counter), *now, *invariants])

    if isinstance(op, ops.While):
        limit = most_trips(op, ranges, integers)
        with unit.code.repeat() as proceed, unit.trip(min(_LIKELY_TRIPS, limit), limit):
            test = Frame(unit, integers.copy())
            run_region(test, op.test, [*state.load(unit), *invariants])
            proceed(unit.lanes().first(test.scalar(op.test.results[0])))
            trip(unit)
    else:
        assert isinstance(op, ops.For) and count is not None
        most = min(op.bound or MOST_TRIPS, count.limits[1], frame.integers.bounds(operands[0])[1])
        if most > 0:
            _counted(unit, count, most, state, trip)
    frame.adopt(state.buffers)
    return state.load(unit)


def _counted(
    unit: Unit, count: Expr, most: int, state: _Carried, trip: Callable[[Unit, Expr], None]
) -> None:
    """The loop is written for one thread, and again for several if its trips prove independent."""
    likely = most if count.value is not None else min(most / 2, _LIKELY_TRIPS)

    def trips(unit: Unit, first: Word, stop: Word) -> Expr:
        with unit.code.count(first, stop) as register, unit.trip(likely, most):
            trip(unit, counter := node(Known(register.name, (0, most - 1)), (), INDEX))
        return counter

    code, draft, total = unit.code, unit.draft, unit.lanes().first(count)
    marks, before = (len(code.lines), len(draft.accesses), len(unit.memory.disturbed)), unit.work
    counter = trips(unit, 0, total)
    work, accesses = unit.work - before, draft.accesses[marks[1] :]
    if state.slots or likely < 4 or not unit.should_share(work / 4):
        return
    if (
        set(state.buffers).intersection(unit.memory.disturbed[marks[2] :])
        or (None, None) in accesses
    ):
        return
    if all(_are_apart([x.at for x in accesses if x.buffer is b], counter) for b in state.buffers):
        del code.lines[marks[0] :]
        unit.cuts = [x for x in unit.cuts if x.start < marks[0]]
        least = math.ceil(WORTH_A_JOB / 2 / (work / likely))
        chunks = code.least(code.binary("sdiv", total, least), 16 * THREADS)
        chunks = code.greatest(chunks, 1)
        with unit.shared(chunks) as (inner, chunk):
            span = inner.code.binary(
                "add", inner.code.binary("sdiv", inner.code.binary("sub", total, 1), chunks), 1
            )
            first = inner.code.binary("mul", chunk, span)
            trips(inner, first, inner.code.least(inner.code.binary("add", first, span), total))


def _are_apart(indices: Sequence[Expr | None], counter: Expr) -> bool:
    """Whether the elements that one trip touches at these indices are touched by no other."""
    ends, factors, strides, bases = list[int](), list[int](), set(), set()
    for index in indices:
        if index is None:
            return False
        offset, terms = terms_of(index)
        strides.add(terms.pop(counter, 0))
        varying = {
            x: n for x, n in terms.items() if x.axes or x.buffers or x.serial > counter.serial
        }
        bases.add(affine(0, [(x, n) for x, n in terms.items() if x not in varying]))
        ends += affine(offset, varying.items()).limits
        factors += [*varying.values(), offset - terms_of(indices[0] or index)[0]]
    if len(strides) != 1 or len(bases) != 1 or 0 in strides:
        return not indices
    stride = abs(strides.pop())
    return max(ends) - min(ends) < stride or stride * counter.limits[1] < math.gcd(*factors)
