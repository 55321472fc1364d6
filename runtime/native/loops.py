"""Emitting the loops of a nest, on one thread or on several."""

from __future__ import annotations

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from zymase.ir import BOOL, INDEX, TensorType, ops
from zymase.runtime.native.code import Register, Word, word
from zymase.runtime.native.expressions import (
    Expr,
    Load,
    NonNegative,
    apply,
    constant,
    length_of,
    load,
    new_axis,
    non_negative,
    select,
    stride_along,
    terms_of,
    truth,
)
from zymase.runtime.native.instructions import (
    compare,
    instruction,
    literal,
    shuffle,
    splat,
    suffix_of,
    type_of,
    width_of,
)
from zymase.runtime.native.lanes import WIDEST_SHUFFLE, Lanes
from zymase.runtime.native.nests import (
    Nest,
    Store,
    moved,
    necessary_conditions,
    rewritten,
    roots,
    simplified,
    split,
    writing,
)
from zymase.runtime.native.rewriting import assuming, substitute, walk
from zymase.runtime.native.schedule import Loop, Schedule, add_accumulators, schedule
from zymase.runtime.native.subroutines import run_as_call
from zymase.runtime.native.support.writer import FUEL, THREADS
from zymase.runtime.native.tensors import indices
from zymase.runtime.native.unit import WORTH_A_JOB, Access, Unit

Step: TypeAlias = tuple[Lanes, Sequence[Store]]

_CACHED_BYTES = 1 << 18
_ROWS_AT_ONCE = 8
"""A sum down the columns of a large matrix reads this many rows side by side."""
_MOST_PARTIAL_SUMS = 64
_UNROLLED_STEPS = 8


def run_nest(unit: Unit, nest: Nest) -> None:
    unit.note_loads(walk(roots(nest.stores)))
    unit.draft.accesses += [Access(x.buffer, x.at) for x in nest.stores]
    for part in split(nest):
        if not run_as_call(unit, part, _run):
            _run(unit, part)


def _run(unit: Unit, nest: Nest) -> None:
    nest = simplified(nest)
    if not nest.stores:
        return
    plan = schedule(nest)
    found = necessary_conditions(nest.stores) if plan.loops else []
    conditions = [x for x in found if plan.bound_by(x)]
    if any(x.axes.isdisjoint(nest.reduced) for x in conditions):
        nest = _accumulating(unit, nest)
    if conditions:
        nest = nest._replace(stores=rewritten(nest.stores, lambda xs: assuming(xs, conditions)))
    add_accumulators(plan, nest)
    if not unit.should_share(plan.work):
        _Emitter(unit, nest, plan).emit()
    elif loop := _shared_loop(nest, plan):
        _share(unit, nest, plan, loop)
    elif plan.reduced and not nest.serial:
        _share_sum(unit, nest, plan)
    else:
        _Emitter(unit, nest, plan).emit()
    unit.charge(plan.work)


def _accumulating(unit: Unit, nest: Nest) -> Nest:
    """Store where each reduction starts, and go on from there."""
    starts = [writing(x.buffer, x.at, x.start, x.guard) for x in nest.stores if x.combine]
    _run(unit, Nest(starts, nest.kept))
    return nest._replace(stores=[x._replace(start=x.old) if x.combine else x for x in nest.stores])


def _shared_loop(nest: Nest, plan: Schedule) -> Loop | None:
    """The loop whose steps the threads share. None if it is better to share out a sum."""
    free = [x for x in plan.kept if x.axis not in nest.serial and length_of(x.axis) >= 2 * x.step]
    for loop in free:
        if length_of(loop.axis) >= 8 * loop.step and (loop.width == 1 or not plan.reduced):
            return loop
    if plan.reduced and not nest.serial and _partial_sums(plan) > 1:
        return None
    return max(free, key=lambda x: length_of(x.axis) // x.step, default=None)


def _share(unit: Unit, nest: Nest, plan: Schedule, loop: Loop) -> None:
    length = length_of(loop.axis)
    count = max(min(2 * plan.work // WORTH_A_JOB, 8 * THREADS), plan.work // FUEL)
    step = loop.step * (-(-16 // loop.step) if loop.width > 1 else 1)
    span = max(math.ceil(length / count / step), 1) * step
    with unit.shared(-(-length // span)) as (inner, chunk):
        first = inner.code.binary("mul", chunk, span)
        _Emitter(inner, nest, plan, (loop, first, inner.code.binary("add", first, span))).emit()
        if plan.work > FUEL:
            inner.charge(plan.work * span / length)
            inner.poll()


def _partial_sums(plan: Schedule) -> int:
    length = length_of(plan.reduced[0].axis)
    steps = length // plan.reduced[0].step // (1 if len(plan.reduced) > 1 else 16)
    return int(min(steps, 2 * plan.work // WORTH_A_JOB, _MOST_PARTIAL_SUMS))


def _share_sum(unit: Unit, nest: Nest, plan: Schedule) -> None:
    """Each chunk has a sum of its own. The sizes alone decide the chunks, and so the bits."""
    loop = plan.reduced[0]
    length, count = length_of(loop.axis), max(_partial_sums(plan), 1)
    span = math.ceil(length / count / loop.step) * loop.step
    chunk, stores, totals = new_axis(-(-length // span)), [], []
    for x in nest.stores:
        if x.combine:
            type = TensorType(tuple(map(length_of, [chunk, *nest.kept])), x.value.dtype)
            buffer, (index,) = unit.memory.new(type.nbytes), indices(type, [chunk, *nest.kept])
            totals.append(x._replace(value=load(buffer, type.dtype, index)))
            start = constant(ops.identity_of(x.combine, type.dtype), type.dtype)
            x = Store(buffer, index, x.value, truth(True), start, x.combine)
        stores.append(x)
    position = loop.axis - chunk * span
    loop.conditions += [non_negative(position), non_negative(-position + (span - 1))]
    partial = Nest(stores, [chunk, *nest.kept], nest.reduced)
    if any(x.conditions for x in plan.kept):
        partial = _accumulating(unit, partial)
    plan.kept.insert(0, Loop(chunk))
    _share(unit, partial, plan, plan.kept[0])
    _run(unit, Nest(totals, nest.kept, [chunk]))
    for x in stores:
        if x.combine:
            unit.memory.release(x.buffer)


class _Emitter:
    def __init__(
        self, unit: Unit, nest: Nest, plan: Schedule, part: tuple[Loop, Word, Word] | None = None
    ) -> None:
        """`part` limits one loop to a range that starts at a multiple of its step."""
        self._unit, self._code, self._nest, self._plan, self._part = (
            unit,
            unit.code,
            nest,
            plan,
            part,
        )
        self._may_redo = self._is_idempotent(nest.stores)

    @staticmethod
    def _is_idempotent(stores: Sequence[Store]) -> bool:
        written = {x.buffer for x in stores}
        return all(written.isdisjoint(x.buffers) for x in roots(stores))

    def emit(self) -> None:
        self._outer(self._plan.kept, self._unit.lanes(), self._nest.stores)

    def _outer(self, loops: Sequence[Loop], lanes: Lanes, stores: Sequence[Store]) -> None:
        if len(loops) == 1 and self._walks_far(loops[0], stores):
            self._in_bands(loops[0], lanes, stores)
        elif loops:
            for step in self._steps(loops[0], lanes, stores, self._may_redo):
                self._outer(loops[1:], *step)
        elif self._plan.reduced:
            self._reduce(self._plan.reduced, lanes, stores)
        else:
            self._map(lanes, stores)

    def _map(self, lanes: Lanes, stores: Sequence[Store]) -> None:
        self._write(lanes, stores, lanes.all([x.value for x in stores]))

    # Reductions

    def _walks_far(self, columns: Loop, stores: Sequence[Store]) -> bool:
        """Whether a sum down one strip of columns at a time would defeat the cache."""
        if columns.width == 1 or len(self._plan.reduced) != 1:
            return False
        rows = self._plan.reduced[0].axis
        loads = [x for x in walk(roots(stores)) if type(x.op) is Load and columns.axis in x.axes]
        reach = max(
            (abs(stride_along(x.args[0], rows) or 0) * x.dtype.itemsize for x in loads), default=0
        )
        is_wide = length_of(columns.axis) >= 8 * columns.step
        return (
            is_wide and length_of(rows) > _ROWS_AT_ONCE and reach * length_of(rows) > _CACHED_BYTES
        )

    def _in_bands(self, columns: Loop, lanes: Lanes, stores: Sequence[Store]) -> None:
        starts = [writing(x.buffer, x.at, x.start, x.guard) for x in stores if x.combine]
        if starts := [x for x in starts if x.has_effect]:
            for step in self._steps(columns, lanes, starts, False):
                self._map(*step)
        stores = [x._replace(start=x.old) if x.combine else x for x in stores]
        (rows,) = self._plan.reduced
        band = new_axis(length_of(rows.axis))
        conditions = substitute(rows.conditions, {rows.axis: band})
        position = rows.axis - band
        within = [non_negative(position), non_negative(-position + (_ROWS_AT_ONCE - 1))]
        inner = [Loop(rows.axis, conditions=[*rows.conditions, *within])]
        with self._code.count(*self._range(band, conditions, lanes), _ROWS_AT_ONCE, True) as first:
            for step in self._steps(columns, lanes.at(band, first), stores, False):
                self._reduce(inner, *step)

    def _reduce(self, loops: Sequence[Loop], lanes: Lanes, stores: Sequence[Store]) -> None:
        """Each reduction has an accumulator for each width of step."""
        code, sums, last = self._code, [x for x in stores if x.combine], loops[-1]
        widths = (
            []
            if last.width == 1 or last.axis in self._nest.serial
            else {last.tail, last.step} - {1}
        )
        totals = [{lanes.width: code.variable(y)} for y in lanes.all([x.start for x in sums])]
        for x, slots in zip(sums, totals, strict=True):
            slots |= {width: code.variable(_identity(x, width)) for width in widths}
        self._inner(loops, lanes, stores, totals)
        results = []
        for x, slots in zip(sums, totals, strict=True):
            held = {n: code.load(type_of(x.value.dtype, n), slot) for n, slot in slots.items()}
            y = held.pop(max(held))
            while (half := width_of(y) // 2) >= lanes.width:
                y = self._combine(
                    x, *(shuffle(code, y, None, range(n, n + half)) for n in (0, half))
                )
                y = self._combine(x, y, held[half]) if half in held else y
            results.append(y)
        self._write(lanes, sums, results)

    def _combine(self, store: Store, a: Register, b: Register) -> Register:
        op, dtype = store.combine, store.value.dtype
        if dtype == BOOL:
            op = ops.And() if ops.identity_of(op, dtype) else ops.Or()  # type: ignore[arg-type]
        return instruction(self._code, op, dtype, a, b)

    def _inner(
        self,
        loops: Sequence[Loop],
        lanes: Lanes,
        stores: Sequence[Store],
        totals: list[dict[int, Register]],
    ) -> None:
        if loops:
            for step in self._steps(loops[0], lanes, stores, False):
                self._inner(loops[1:], *step, totals)
            return
        code, values = self._code, lanes.all([x.value for x in stores])
        pairs = list(zip(stores, values, strict=True))
        for (x, y), slots in zip([pair for pair in pairs if pair[0].combine], totals, strict=True):
            if lanes.mask and lanes.along in self._nest.reduced:
                y = code.select(lanes.mask, y, _identity(x, lanes.width))
            slot = slots.get(lanes.width) or slots[1]
            old = code.load(y.type if lanes.width in slots else type_of(x.value.dtype), slot)
            if old.type == y.type:
                code.store(self._combine(x, old, y), slot)
            else:  # One lane after the other.
                name = f"vector.reduce.fadd.{suffix_of(x.value.dtype, lanes.width)}"
                code.store(code.intrinsic(old.type, name, old, y), slot)
        plain = [pair for pair in pairs if not pair[0].combine]
        self._write(lanes, [x for x, _ in plain], [y for _, y in plain])

    # Steps

    def _range(self, along: Expr, conditions: Sequence[Expr], lanes: Lanes) -> tuple[Word, Word]:
        start, stop = constant(0), constant(length_of(along))
        for condition in conditions:
            if along not in condition.axes:
                stop = select(condition, stop, 0)
            elif stride_along(gap := condition.args[0], along) == 1:
                start = apply(ops.Maximum(), start, along - gap)
            else:
                stop = apply(ops.Minimum(), stop, gap + along + 1)
        first, last = (
            lanes.fresh().first(x) if x.value is None else int(x.value) for x in (start, stop)
        )
        return first, last

    def _steps(
        self, loop: Loop, lanes: Lanes, stores: Sequence[Store], may_redo: bool
    ) -> Iterator[Step]:
        """Emit a loop, and yield for each version of its body.

        Steps are unmasked where they can be, and there they assume that no padding is read. If
        the length is not a multiple of the step, the last may go over some positions again.
        """
        code, along, step, length = self._code, loop.axis, loop.step, length_of(loop.axis)
        start, stop = whole = self._range(along, loop.conditions, lanes)
        if self._part and self._part[0] is loop:
            start, stop = code.greatest(start, self._part[1]), code.least(stop, self._part[2])
        usual = _usual(stores, along, {*lanes.positions, along}) if loop.width > 1 else []
        quick = rewritten(stores, lambda xs: assuming(xs, usual)) if usual else stores
        if loop.copies > 1:
            quick = [x for n in range(loop.copies) for x in moved(stores, along, along + n)]
        width = step // loop.copies
        is_even = whole == (0, length) and (not length % step or may_redo and length > step)
        if step == 1 or is_even and not usual:
            is_short = whole == (0, length) and length <= _UNROLLED_STEPS * step
            if is_short or not length % step:
                with code.count(start, stop, step, is_final=not is_short) as at:
                    at = word(code.least(at, length - step)) if length % step else at
                    yield lanes.at(along, at, width), quick
                return
            first, end = code.variable(start), code.least(stop, length - step + 1)
            with code.repeat(is_final=True) as proceed:
                begin = code.load("i64", first)
                with code.count(begin, end, step, is_final=True) as at:
                    yield lanes.at(along, at, width), quick
                proceed(
                    code.binary(
                        "and",
                        code.compare("ne", begin, length - step),
                        code.compare("eq", stop, length),
                    )
                )
                code.store(length - step, first)
            return
        low, high = self._range(along, usual, lanes)
        high, counter = code.least(high, stop), code.variable(start)

        def unmasked() -> Iterator[Step]:
            with code.repeat(is_final=True) if redoes else contextlib.nullcontext() as again:
                begin = code.load("i64", counter)
                with code.repeat(is_final=True) as proceed:
                    at = code.load("i64", counter)
                    proceed(code.compare("sle", at, last))
                    yield lanes.at(along, at, width), quick
                    code.store(code.binary("add nsw", at, step), counter)
                if again:
                    reached = code.load("i64", counter)
                    again(code.compare("slt", reached, high))
                    again(code.compare("slt", begin, reached))
                    code.store(last, counter)

        last, redoes = code.binary("sub", high, step), may_redo and loop.tail < step
        has_head = low != 0 and length >= step
        if not has_head and length >= step:
            yield from unmasked()
        with code.repeat(is_final=True) as proceed:
            if has_head:
                with code.when(code.compare("sge", code.load("i64", counter), low)):
                    yield from unmasked()
            at, mask = code.load("i64", counter), None
            proceed(code.compare("slt", at, stop))
            if loop.tail > 1:
                left = splat(code, code.binary("sub", stop, at), loop.tail)
                mask = compare(code, "LT", INDEX, literal(range(loop.tail), INDEX, loop.tail), left)
            yield lanes.at(along, at, loop.tail, mask), stores
            code.store(code.binary("add nsw", at, loop.tail), counter)

    def _write(self, lanes: Lanes, stores: Sequence[Store], values: Sequence[Register]) -> None:
        """Stores that fill each other's gaps are made as one."""
        rows: defaultdict[object, dict[int, tuple[Store, Register]]] = defaultdict(dict)
        for x, y in zip(stores, values, strict=True):
            lanes.prepare_store(x.at, x.guard)
            offset = terms_of(x.at)[0]
            rows[x.buffer, x.guard, x.at - offset][offset] = x, y
        for row in rows.values():
            while row:
                x, first = row[min(row)][0], min(row)
                stride = abs(stride_along(x.at, lanes.along) or 1) if lanes.along else 1
                is_full = stride <= 3 * WIDEST_SHUFFLE and all(
                    first + n in row for n in range(stride)
                )
                parts = [row.pop(first + n)[1] for n in range(stride if is_full else 1)]
                lanes.store(x.buffer, x.value.dtype, x.at, x.guard, *parts)


def _identity(store: Store, width: int) -> Register:
    assert store.combine is not None
    number = ops.identity_of(store.combine, store.value.dtype)
    is_float_sum = isinstance(store.combine, ops.Add) and store.value.dtype.kind == "f"
    return literal(-number if is_float_sum else number, store.value.dtype, width)


def _usual(stores: Sequence[Store], along: Expr, known: set[Expr]) -> list[Expr]:
    """The tests that guard loads, each as it mostly comes out, if they hold on a range of steps."""
    guards = [x.args[1] for x in walk(roots(stores)) if type(x.op) is Load]
    found = []
    for x in walk(guards, lambda x: isinstance(x.op, ops.And)):
        if type(x.op) is NonNegative and x.axes <= known and not x.buffers:
            if stride_along(x.args[0], along) in (-1, 0, 1):
                is_shifted = any(not term.axes for term in terms_of(x.args[0])[1])
                found.append(x if is_shifted or sum(x.args[0].limits) >= -1 else ~x)
    return found
