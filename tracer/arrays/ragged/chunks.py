"""Processing a short run-time slice of a long array in time proportional to the slice.

The trace holds full-length ops. They are emitted again for one chunk of lanes, inside a loop over
the chunks that the slice touches, and the originals become dead code.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

from zymase.ir import Value, Values, ops
from zymase.ir.builder import current_builder
from zymase.tracer.arrays.ragged.extents import ZERO, Extent, Extents, Run, live_lanes, without
from zymase.tracer.state.checks import check

_WORTH_CHUNKS = 128
_WIDE_CHUNK = 16
"""For matrices. Vectors go one element at a time, which needs no mask and wastes no work."""
_LOOK_BACK = 64


class Chunk:
    """`width` neighbouring lanes, of which `live` are to be worked on."""

    def __init__(self, run: Run, number: Value, width: int, home: object) -> None:
        self._width, self._home = width, home
        self._pieces: dict[tuple[Value, int], Value] = {}
        if width == 1:
            self._start = run.lanes(number)
            self._lanes, self._live = ops.reshape(self._start, [1]), ops.constant([True])
            return
        begin = run.first + number * width
        self._start = ops.minimum(begin, run.size - width)
        self._lanes = ops.iota([width]) + ops.repeated(self._start, width)
        self._live = run.covers(self._lanes) & (self._lanes >= ops.repeated(begin, width))

    def live(self, like: Value, axis: int) -> Value:
        return ops.broadcast(self._live, like.shape, [axis])

    def _starts(self, x: Value, axis: int) -> list[Value]:
        return [self._start if n == axis else ZERO for n in range(x.ndim)]

    def of(self, x: Value, axis: int, depth: int = _LOOK_BACK) -> Value:
        """This chunk of `x`."""
        if (x, axis) not in self._pieces:
            shape = (*x.shape[:axis], self._width, *x.shape[axis + 1 :])
            piece = self._remade(x, axis, shape, depth - 1) if depth else None
            if piece is None:
                piece = ops.DynamicSlice(shape)(x, *self._starts(x, axis))
            self._pieces[x, axis] = piece
        return self._pieces[x, axis]

    def _remade(self, x: Value, axis: int, shape: tuple[int, ...], depth: int) -> Value | None:
        if x.splat is not None:
            return ops.full(x.type.with_shape(shape), x.splat)
        if x.builder is not self._home:
            return None
        match x:
            case Value(ops.Elementwise() as op, operands):
                return op(*(self.of(operand, axis, depth) for operand in operands))
            case Value(ops.Iota(_, along)) if along == axis:
                return ops.broadcast(ops.convert(self._lanes, x.dtype), shape, [axis])
            case Value(ops.BroadcastInDim(_, axes), [source]):
                part = self.of(source, axes.index(axis), depth) if axis in axes else source
                return ops.broadcast(part, shape, axes)
            case Value(ops.Transpose(order), [source]):
                return ops.transpose(self.of(source, order[axis], depth), order)
            case Value(ops.Reshape(), [source]):
                before = math.prod(x.shape[:axis])
                for n, length in enumerate(source.shape):
                    if length == x.shape[axis] and math.prod(source.shape[:n]) == before:
                        return ops.reshape(self.of(source, n, depth), shape)
            case Value(ops.Concatenate(along), parts) if along != axis:
                return ops.concatenate([self.of(part, axis, depth) for part in parts], along)
            case Value(ops.Gather(0) as gather, [source, points]) if axis < points.ndim - 1:
                return gather(source, self.of(points, axis, depth))
            case Value(ops.Reduce(axes) as reduce, [source]):
                kept = [n for n in range(source.ndim) if n not in axes]
                return reduce(self.of(source, kept[axis], depth))
        return None

    def written(self, target: Value, old: Value, new: Value, axis: int) -> Value:
        """`target` with the live lanes of `new`. They are still as they were in `old`."""
        before = self._pieces[old, axis] = self.of(target, axis)
        piece = ops.select(self.live(before, axis), self.of(new, axis), before)
        return ops.DynamicUpdateSlice()(target, piece, *self._starts(target, axis))


Step: TypeAlias = Callable[..., Values]


def sparse_axis(extents: Extents) -> int | None:
    """An axis that is better worked through in chunks."""
    for axis, extent in enumerate(extents):
        if isinstance(extent, Run) and extent.sparse and extent.size >= _WORTH_CHUNKS:
            return axis
    return None


def over_chunks(run: Extent | None, ndim: int, step: Step, state: Values) -> list[Value]:
    """`step(chunk, *state)` gives the next state, from tensors of up to `ndim` axes."""
    assert isinstance(run, Run)
    home, width = current_builder(), 1 if ndim == 1 or run.step.constant is None else _WIDE_CHUNK
    count = run.length
    if width > 1:
        count = (ops.minimum(run.end, run.size) - run.first + (width - 1)) / width
    return ops.for_loop(
        count,
        lambda number, *now: step(Chunk(run, number, width, home), *now),
        state,
        -(-run.size // width),
    )


def check_live(
    holds: Value, extents: Extents, error: type[Exception], message: str, *details: Value
) -> None:
    """`checks.check`, for the live lanes only."""
    axis = sparse_axis(extents)
    if axis is None:
        check(holds | ~live_lanes(extents, holds.shape), error, message, *details)
        return
    holds |= ~live_lanes(without(extents, axis), holds.shape)

    def step(chunk: Chunk) -> list[Value]:
        piece, *parts = (chunk.of(x, axis) for x in (holds, *details))
        check(piece | ~chunk.live(piece, axis), error, message, *parts)
        return []

    over_chunks(extents[axis], holds.ndim, step, [])
