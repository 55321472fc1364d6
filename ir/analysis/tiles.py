"""The part of a tensor that one trip of a loop touches, and those of many trips at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from zymase.ir import ops
from zymase.ir.builder import Environment
from zymase.ir.constants import index_constant
from zymase.ir.core import Function, Instruction, Value
from zymase.ir.types import Shape

_LOOK_BACK = 16


class Line(NamedTuple):
    """A start that is `offset + stride * trip`."""

    offset: int
    stride: int


def _line(x: Value, trip: Value | None, depth: int = _LOOK_BACK) -> Line | None:
    if x is trip or x.constant is not None:
        return Line(0, 1) if x.constant is None else Line(int(x.constant), 0)
    if not depth or not isinstance(x.op, ops.Add | ops.Subtract | ops.Multiply | ops.Negate):
        return None
    lines = [_line(operand, trip, depth - 1) for operand in x.operands]
    match x.op, lines:
        case ops.Negate(), [Line(a, b)]:
            return Line(-a, -b)
        case ops.Add(), [Line(a, b), Line(c, d)]:
            return Line(a + c, b + d)
        case ops.Subtract(), [Line(a, b), Line(c, d)]:
            return Line(a - c, b - d)
        case ops.Multiply(), [Line(a, b), Line(c, d)] if not (b and d):
            return Line(a * c, a * d + b * c)
    return None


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

    def at(self, outer: Environment, trip: Value) -> list[Value]:
        """The starts. `outer` has what stands for the body's invariants."""
        return [
            outer[start] if isinstance(start, Value) else trip * start.stride + start.offset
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

    def read(self, x: Value, outer: Environment, first: Value, count: int) -> Value:
        """The tiles of `count` trips from `first` on, along a new leading axis."""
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
        """The inverse of `read`, for tiles that abut or that have a size of one."""
        count = tiles.shape[0]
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
    """How the body of a loop reads and writes windows. `trips` bounds the number of trips."""

    def __init__(self, loop: ops.Loop, trips: int | None) -> None:
        self.body: Function = loop.body
        self._trip = self.body.parameters[0] if isinstance(loop, ops.For) and trips else None
        self._last = (trips or 1) - 1
        self.invariants = set(self.body.parameters[loop.state.stop :])
        self.readers: dict[Value, list[Instruction]] = {}
        for instruction in self.body.instructions:
            for operand in dict.fromkeys(instruction.operands):
                self.readers.setdefault(operand, []).append(instruction)

    def tile(self, instruction: Instruction) -> Tile | None:
        """The window of its first operand that a slice or an update touches."""
        op, operands, results, _ = instruction
        if isinstance(op, ops.Slice) and set(op.strides) == {1}:
            return Tile(tuple(Line(start, 0) for start in op.starts), results[0].shape)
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
            line = _line(start, self._trip)
            ends = line and (line.offset, line.offset + line.stride * self._last)
            if line and ends and min(ends) >= 0 and max(ends) <= length - size:  # Never clamped.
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
            for reader in self.readers.get(version, []):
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


def _hull(tiles: Sequence[Tile]) -> Tile | None:
    starts, sizes = list(tiles[0].starts), list(tiles[0].sizes)
    for tile in tiles[1:]:
        for axis, (start, size) in enumerate(zip(tile.starts, tile.sizes, strict=True)):
            so_far = starts[axis]
            if (
                isinstance(start, Line)
                and isinstance(so_far, Line)
                and start.stride == so_far.stride
            ):
                low = min(start.offset, so_far.offset)
                sizes[axis] = max(start.offset + size, so_far.offset + sizes[axis]) - low
                starts[axis] = Line(low, start.stride)
            elif start is not so_far or size != sizes[axis]:
                return None
    return Tile(tuple(starts), tuple(sizes))


def _offsets(tile: Tile, hull: Tile) -> Shape:
    pairs = zip(tile.starts, hull.starts, strict=True)
    return tuple(
        a.offset - b.offset if isinstance(a, Line) and isinstance(b, Line) else 0 for a, b in pairs
    )


def access_within(instruction: Instruction, operands: Sequence[Value], offsets: Shape) -> Value:
    """The same access, made on the tile that its first operand now is."""
    starts = map(index_constant, offsets)
    if isinstance(instruction.op, ops.DynamicUpdateSlice):
        return instruction.op(*operands[:2], *starts)
    return ops.DynamicSlice(instruction.results[0].shape)(operands[0], *starts)
