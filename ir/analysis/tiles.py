"""The part of a tensor that one trip of a loop touches, and those of many trips at once."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from zymase.ir import Instruction, Shape, Value, Values, ops
from zymase.ir.analysis.integers import Affine, Integers
from zymase.ir.analysis.uses import Uses
from zymase.ir.builder import Environment
from zymase.ir.constants import index_constant


class Line(NamedTuple):
    """A start that is `base + stride * trip`, where `base` is affine in the loop's invariants."""

    base: Affine
    stride: int = 0
    wraps: bool = False
    """Whether it is taken modulo the axis's length, as an index that may be negative is."""


@dataclass(frozen=True)
class Tile:
    """A window whose starts are lines in the trip number, or invariants of the loop's body."""

    starts: tuple[Line | Value, ...]
    sizes: Shape

    @property
    def moving_axes(self) -> list[int]:
        return [
            n for n, start in enumerate(self.starts) if isinstance(start, Line) and start.stride
        ]

    @property
    def motion(self) -> tuple[int, Line]:
        """The one axis along which the tile moves, and how."""
        (axis,) = self.moving_axes
        line = self.starts[axis]
        assert isinstance(line, Line)
        return axis, line

    @property
    def is_disjoint(self) -> bool:
        """Whether no two trips touch the same element."""
        pairs = zip(self.starts, self.sizes, strict=True)
        return any(isinstance(x, Line) and abs(x.stride) >= size for x, size in pairs)

    @property
    def slides(self) -> bool:
        """Whether the tiles of consecutive trips lie along one axis, in a block."""
        wraps = any(isinstance(start, Line) and start.wraps for start in self.starts)
        return len(self.moving_axes) == 1 and not wraps

    @property
    def is_strided(self) -> bool:
        """Whether those tiles make up a strided slice: they abut, or have a size of one."""
        return self.slides and self.sizes[self.motion[0]] in (1, abs(self.motion[1].stride))

    def at(self, outer: Environment, trip: Value) -> list[Value]:
        """The starts. `outer` has what stands for the body's invariants."""
        return [
            outer[start]
            if isinstance(start, Value)
            else trip * start.stride + start.base.emit(outer)
            for start in self.starts
        ]

    def _block(self, outer: Environment, first: Value, count: int) -> tuple[list[Value], Shape]:
        axis, line = self.motion
        sizes = list(self.sizes)
        sizes[axis] += abs(line.stride) * (count - 1)
        return self.at(outer, first if line.stride > 0 else first + (count - 1)), tuple(sizes)

    def _long_sizes(self) -> tuple[list[int], list[int]]:
        """The sizes above one: before the moving axis, and from it on."""
        axis = self.motion[0]
        return [n for n in self.sizes[:axis] if n > 1], [n for n in self.sizes[axis:] if n > 1]

    def points(self, x: Value, outer: Environment, first: Value, count: int) -> Value:
        """The tiles of `count` trips from `first` on, as the points of a gather or a scatter."""
        depth = 1 + max(n for n, size in enumerate(self.sizes) if size != x.shape[n])
        grid, columns = (count, *self.sizes[:depth]), []
        for axis, start in enumerate(self.at(outer, first)[:depth]):
            line, length = self.starts[axis], x.shape[axis]
            if isinstance(line, Value):
                start = ops.minimum(ops.maximum(start, 0), length - self.sizes[axis])
                line = Line(Affine(0))
            elif line.wraps:  # Now less than one turn is left, in either direction.
                start = ops.Remainder()(start, index_constant(length))
                start = ops.select(start < 0, start + length, start)
            at = ops.broadcast_to(start, grid) + ops.iota(grid, 0) * line.stride
            if line.wraps:
                at = ops.select(at < 0, at + length, ops.select(at < length, at, at - length))
            columns.append(at + ops.iota(grid, axis + 1))
        return ops.stack(columns, len(grid))

    def read(self, x: Value, outer: Environment, first: Value, count: int) -> Value:
        """The tiles of `count` trips from `first` on, along a new leading axis."""
        if not self.slides:
            return ops.Gather()(x, self.points(x, outer, first, count))
        (axis, line), (starts, sizes) = self.motion, self._block(outer, first, count)
        block, size, step = ops.DynamicSlice(sizes)(x, *starts), self.sizes[axis], abs(line.stride)
        if size != step:
            reach = step * (count - 1) + 1
            shifts = [ops.slice_axis(block, axis, n, n + reach, step) for n in range(size)]
            block = ops.stack(shifts, axis + 1)
        before, after = self._long_sizes()
        tiles = ops.move_axis(ops.reshape(block, (*before, count, *after)), len(before), 0)
        tiles = ops.reshape(tiles, (count, *self.sizes))
        return tiles if line.stride > 0 else ops.Reverse((0,))(tiles)

    def write(self, x: Value, tiles: Value, outer: Environment, first: Value) -> Value:
        """The inverse of `read`, for disjoint tiles."""
        count = tiles.shape[0]
        if not self.is_strided:
            return ops.ScatterSet()(x, tiles, self.points(x, outer, first, count))
        (axis, line), (starts, sizes) = self.motion, self._block(outer, first, count)
        before, after = self._long_sizes()
        tiles = ops.reshape(tiles, (count, *before, *after))
        tiles = tiles if line.stride > 0 else ops.Reverse((0,))(tiles)
        tiles = ops.move_axis(tiles, 0, len(before))
        block = ops.reshape(tiles, (*sizes[:axis], count * self.sizes[axis], *sizes[axis + 1 :]))
        if block.shape != sizes:
            ranges = [
                range(0, n, abs(line.stride) if a == axis else 1) for a, n in enumerate(sizes)
            ]
            block = ops.update_ranges(ops.DynamicSlice(sizes)(x, *starts), ranges, block)
        return ops.DynamicUpdateSlice()(x, block, *starts)


class Accesses:
    """How the body of a loop reads and writes windows.

    Without a number of `trips`, only windows that stay in one place are found. `integers` is the
    analysis of the body.
    """

    def __init__(self, loop: ops.Loop, integers: Integers, trips: int = 0) -> None:
        self.body, self.uses = loop.body, Uses(loop.body)
        self.invariants = set(self.body.parameters[loop.state.stop :])
        self._trip = self.body.parameters[0] if trips else None
        self._known, self._integers, self._trips = integers, integers.copy(), trips

    @functools.cached_property
    def _checked(self) -> Integers:
        """What is known on a trip that passes its checks."""
        integers = self._known.copy()
        for op, operands, _, _ in self.body.instructions:
            if isinstance(op, ops.Check):
                integers.assume(operands[0])
        return integers

    def _line(self, start: Value, size: int, length: int) -> Line | None:
        """None unless the start is affine, and the window is known to fit without clamping."""
        low, high = self._integers.bounds(start)
        form, wraps = self._integers.affine(start), False
        if low < 0 or high > length - size or not self._is_affine(form):
            if size > 1 or not self._trips:
                return None
            low, high = self._checked.bounds(start)
            form, wraps = self._integers.affine(self._checked.unwrapped(start, length)), True
        stride = form.terms.get(self._trip, 0) if self._trip is not None else 0
        if low < 0 or high > length - size or not self._is_affine(form):
            return None
        if abs(stride) * (self._trips - 1) >= length or (wraps and not stride):
            return None
        base = {x: n for x, n in form.terms.items() if x is not self._trip}
        return Line(Affine(form.offset, base), stride, wraps)

    def _is_affine(self, form: Affine) -> bool:
        return all(x is self._trip or x in self.invariants for x in form.terms)

    def tile(self, instruction: Instruction) -> Tile | None:
        """The window of its first operand that a slice or an update touches."""
        op, operands, results, _ = instruction
        if isinstance(op, ops.Slice) and set(op.strides) == {1}:
            return Tile(tuple(Line(Affine(start)) for start in op.starts), results[0].shape)
        if isinstance(op, ops.DynamicSlice):
            given, sizes = operands[1:], op.sizes
        elif isinstance(op, ops.DynamicUpdateSlice) and operands[1] is not operands[0]:
            given, sizes = operands[2:], operands[1].shape
        else:
            return None
        if 0 in sizes:
            return None
        starts: list[Line | Value] = []
        for start, size, length in zip(given, sizes, operands[0].shape, strict=True):
            if line := self._line(start, size, length):
                starts.append(line)
            elif start in self.invariants:
                starts.append(start)
            else:
                return None
        return Tile(tuple(starts), sizes)

    def confined(self, before: Value, after: Value) -> tuple[Tile, dict[Value, Shape]] | None:
        """For state that is touched only within one tile: that, and where in it each access is."""
        tiles: dict[Value, Tile] = {}
        version = before
        while True:
            updates: list[Value] = []
            for reader in self.uses.readers(version):
                tile = self.tile(reader)
                if tile is None or reader.operands[0] is not version:
                    return None
                tiles[reader.results[0]] = tile
                updates += reader.results * isinstance(reader.op, ops.DynamicUpdateSlice)
            returned = self.body.results.count(version)
            if version is after and not updates and returned == 1:
                break
            if len(updates) != 1 or returned:
                return None
            version = updates[0]
        hull = _hull(list(tiles.values())) if tiles else None
        if hull is None:
            return None
        return hull, {y: _offsets(tile, hull) for y, tile in tiles.items()}


def _gap(a: Line | Value, b: Line | Value) -> int | None:
    """By how much one start is ahead of another, if that is constant."""
    if isinstance(a, Value) or isinstance(b, Value) or a.wraps or b.wraps:
        return 0 if a == b else None
    difference = a.base - b.base
    return None if a.stride != b.stride or difference.terms else difference.offset


def _hull(tiles: Sequence[Tile]) -> Tile | None:
    starts, sizes = list(tiles[0].starts), list(tiles[0].sizes)
    for tile in tiles[1:]:
        for axis, (start, size) in enumerate(zip(tile.starts, tile.sizes, strict=True)):
            so_far = starts[axis]
            if (gap := _gap(start, so_far)) is None or (
                isinstance(start, Value) and size != sizes[axis]
            ):
                return None
            starts[axis] = start if gap < 0 else so_far
            sizes[axis] = max(gap + size, sizes[axis]) - min(gap, 0)
    return Tile(tuple(starts), tuple(sizes))


def _offsets(tile: Tile, hull: Tile) -> Shape:
    return tuple(_gap(a, b) or 0 for a, b in zip(tile.starts, hull.starts, strict=True))


def access_within(instruction: Instruction, operands: Values, offsets: Shape) -> Value:
    """The same access, made on the tile that its first operand now is."""
    starts = map(index_constant, offsets)
    if isinstance(instruction.op, ops.DynamicUpdateSlice):
        return instruction.op(*operands[:2], *starts)
    return ops.DynamicSlice(instruction.results[0].shape)(operands[0], *starts)
