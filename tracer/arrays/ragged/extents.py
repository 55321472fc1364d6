"""Which lanes of an axis hold its elements. Elements always lie in the order of their lanes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeAlias

from zymase.ir import INDEX, Value, ops, other_axes
from zymase.ir.analysis.integers import origin
from zymase.ir.constants import index_constant
from zymase.tracer.state.bounds import affine, declare, excess

ZERO, ONE = index_constant(0), index_constant(1)
_WORTH_GAPS = 1024


def plus(a: Value, b: Value, sign: int = 1) -> Value:
    """`a + sign * b` for scalars, which is a constant if the variable parts cancel."""
    form = affine(a) + affine(b) * sign
    if not form.terms:
        return index_constant(form.offset)
    return a if b is ZERO else a + b if sign > 0 else a - b


def times(a: Value, step: Value) -> Value:
    return a if step is ONE else a * ops.broadcast_to(step, a.shape)


def at_most(a: Value | int, b: Value | int) -> bool:
    """Whether `a <= b` can be proved."""
    return excess(a, b) <= 0


def equal(a: Value | int, b: Value | int) -> bool:
    gap = affine(a) - affine(b)
    return not gap.terms and not gap.offset


def smaller(a: Value, b: Value) -> Value:
    return a if at_most(a, b) else b if at_most(b, a) else ops.minimum(a, b)


def larger(a: Value, b: Value) -> Value:
    return a if at_most(b, a) else b if at_most(a, b) else ops.maximum(a, b)


@dataclass(frozen=True)
class Run:
    """Of `size` lanes, `length` are live. They begin at `first`, and are `step` apart."""

    size: int
    length: Value
    first: Value = ZERO
    step: Value = ONE
    usual: int | None = None
    """The length of a window that only an end of its array could cut short."""
    sparse: bool = False
    """Whether the step or both limits come from data, so that most lanes are probably dead."""

    @property
    def operands(self) -> list[Value]:
        return [self.length, self.first, self.step]

    @property
    def end(self) -> Value:
        return plus(self.first, times(self.length, self.step))

    def covers(self, lanes: Value) -> Value:
        first, end, step = (
            ops.broadcast_to(x, lanes.shape) for x in (self.first, self.end, self.step)
        )
        live = lanes >= first
        if not at_most(self.size, self.end):
            live = lanes < end if self.first is ZERO else live & (lanes < end)
        return live if self.step is ONE else live & ops.Remainder()(lanes - first, step).eq(0)

    def live(self) -> Value:
        return self.covers(ops.iota([self.size]))

    def ranks(self, lanes: Value) -> Value:
        """The number of the element in each of these lanes."""
        offset = lanes if self.first is ZERO else lanes - ops.broadcast_to(self.first, lanes.shape)
        return offset if self.step is ONE else offset / ops.broadcast_to(self.step, lanes.shape)

    def lanes(self, ranks: Value) -> Value:
        """The lane of each of these elements."""
        return times(ranks, self.step) + ops.broadcast_to(self.first, ranks.shape)

    def mirrored(self) -> Run:
        last = plus(self.end, self.step, -1)
        return replace(self, first=plus(index_constant(self.size - 1), last, -1))

    def part(self, ranks: Run) -> Run:
        first = plus(times(ranks.first, self.step), self.first)
        step = times(ranks.step, self.step)
        return replace(ranks, first=first, step=step, sparse=self.sparse or ranks.sparse)


@dataclass(frozen=True)
class Masked:
    """The live lanes are those where a vector of booleans is true."""

    mask: Value
    length: Value

    @staticmethod
    def of(mask: Value) -> Masked:
        return Masked(mask, declare(ops.reduce_sum(ops.convert(mask, INDEX)), 0, mask.size))

    @property
    def size(self) -> int:
        return self.mask.size

    @property
    def operands(self) -> list[Value]:
        return [self.mask]

    def live(self) -> Value:
        return self.mask

    def ranks(self, lanes: Value) -> Value:
        counts = ops.CumulativeSum(0)(ops.convert(self.mask, INDEX)) - 1
        return counts if lanes is ops.iota([self.size]) else ops.take(counts, lanes)

    def lanes(self, ranks: Value, is_open: bool = False) -> Value:
        """If `is_open`, a rank past the last element may get any number."""
        every = ops.iota([self.size])
        places = ops.reshape(ops.select(self.mask, self.ranks(every), -1), (self.size, 1))
        if ranks is ops.iota([ranks.size]):
            start = ops.Blank(ranks.type)() if is_open else ops.zeros(ranks.type)
            return ops.ScatterSet()(start, every, places)
        return ops.take(self.lanes(every, self.size >= _WORTH_GAPS), ranks)

    def mirrored(self) -> Masked:
        return replace(self, mask=ops.Reverse((0,))(self.mask))

    def part(self, ranks: Run) -> Masked:
        return Masked(self.mask & ranks.covers(self.ranks(ops.iota([self.size]))), ranks.length)


Extent: TypeAlias = Run | Masked
Extents: TypeAlias = tuple[Extent | None, ...]
"""One entry for each axis. None is an axis whose lanes are all live."""


def whole(size: int) -> Run:
    return Run(size, index_constant(size))


def same_length(a: Extent, b: Extent) -> bool:
    if isinstance(a, Masked) and isinstance(b, Masked) and origin(a.mask) is origin(b.mask):
        return True
    return equal(a.length, b.length)


def same_lanes(a: Extent, b: Extent) -> bool:
    """Whether the elements that both have lie in the same lanes."""
    if isinstance(a, Run) and isinstance(b, Run):
        return equal(a.first, b.first) and equal(a.step, b.step)
    return isinstance(a, Masked) and isinstance(b, Masked) and origin(a.mask) is origin(b.mask)


def moved(x: Value, axis: int, source: Extent, target: Extent, stretch: bool = False) -> Value:
    """`x` with its elements in the lanes of `target`. With `stretch`, a lone one is repeated."""
    if not source.size or (same_lanes(source, target) and not stretch):
        x = ops.slice_axis(x, axis, 0, min(source.size, target.size))
        return ops.pad_axis(x, axis, 0, target.size - x.shape[axis])
    if isinstance(source, Run) and same_lanes(source, target):
        first = ops.take(ops.move_axis(x, axis, 0), source.first)
        x = moved(x, axis, source, target)
        return ops.select(
            source.length.eq(1), ops.broadcast(first, x.shape, other_axes(x.ndim, [axis])), x
        )
    if isinstance(source, Run) and isinstance(target, Run) and not stretch:
        is_dense = not (source.sparse or target.sparse) and source.size <= 4 * target.size
        if is_dense and equal(source.step, target.step):
            starts = [ZERO] * x.ndim
            starts[axis] = source.first - target.first + target.size
            shape = (*x.shape[:axis], target.size, *x.shape[axis + 1 :])
            return ops.DynamicSlice(shape)(ops.pad_axis(x, axis, target.size, target.size), *starts)
    ranks = target.ranks(ops.iota([target.size]))
    if isinstance(source, Run) and isinstance(target, Masked) and not stretch:
        if 4 * source.size <= target.size and same_lanes(source, whole(source.size)):
            x, lanes = ops.move_axis(x, axis, 0), target.lanes(ops.iota([source.size]))
            points = ops.reshape(ops.select(source.live(), lanes, -1), (source.size, 1))
            empty = ops.zeros(x.type.with_shape((target.size, *x.shape[1:])))
            return ops.move_axis(ops.ScatterSet()(empty, x, points), 0, axis)
    if isinstance(source, Masked) and isinstance(target, Run) and not stretch:
        if target.size >= source.size >= _WORTH_GAPS:
            x = ops.move_axis(x, axis, 0)
            if isinstance(source.mask.op, ops.And):  # The second is where the array was live.
                x = _with_gaps(x, source.mask.operands[1])
            x = _with_gaps(ops.take(x, source.lanes(ranks, True)), target.live())
            return ops.move_axis(x, 0, axis)
    if stretch:
        ranks = ops.select(source.length.eq(1), 0, ranks)
    return ops.move_axis(ops.take(ops.move_axis(x, axis, 0), source.lanes(ranks)), 0, axis)


def _with_gaps(x: Value, live: Value) -> Value:
    """`x`, whose dead rows a kernel need not compute or store."""
    return ops.select(ops.broadcast(live, x.shape, [0]), x, ops.Blank(x.type)())


def live_lanes(extents: Extents, shape: tuple[int, ...]) -> Value:
    """True where every axis is live."""
    masks = [ops.broadcast(e.live(), shape, [axis]) for axis, e in enumerate(extents) if e]
    live = masks.pop() if masks else ops.broadcast_to(ops.constant(True), shape)
    for mask in masks:
        live &= mask
    return live


def only(extents: Extents, axes: tuple[int, ...] | range) -> Extents:
    return tuple(extent if axis in axes else None for axis, extent in enumerate(extents))


def without(extents: Extents, axis: int) -> Extents:
    return (*extents[:axis], None, *extents[axis + 1 :])


def capacity_for(length: int) -> int:
    """Room for this many elements and a few more. Four sizes lie between two powers of two."""
    wanted = max(length + length // 8, 8)
    unit = 1 << (wanted.bit_length() - 3)
    return -(-wanted // unit) * unit
