"""Ops on rectangular windows of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from zymase.ir import COUNTER, Array, Flags, Operand, Shape, TensorType, Value, Values, ops
from zymase.ir.constants import full, index_constant, zeros
from zymase.ir.index_maps import Index, IndexMap, Opaque, aligned
from zymase.ir.ops.base import ALL, all_batched
from zymase.ir.ops.families import Copy, Extract, Update, View
from zymase.ir.syntax import Signature, int_list


class Slice(View, Extract):
    name = "stablehlo.slice"
    starts: tuple[int, ...]
    limits: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def ranges(self) -> tuple[range, ...]:
        return tuple(map(range, self.starts, self.limits, self.strides))

    def infer(self, x: TensorType) -> TensorType:
        self.require(len(self.starts) == len(self.limits) == len(self.strides) == x.ndim, "rank")
        bounds = zip(self.starts, self.limits, self.strides, x.shape, strict=True)
        self.require(all(0 <= a <= b <= n and s > 0 for a, b, s, n in bounds), "out of bounds")
        return x.with_shape(map(len, self.ranges))

    def index_map(self, y: Shape, *operands: Shape) -> IndexMap:
        spans = enumerate(self.ranges)
        return (tuple(Index(a, r.step if len(r) > 1 else 1, r.start) for a, r in spans),)

    def resized(self, axis: int, shape: Shape) -> Self:
        limits = (*self.limits[:axis], shape[axis], *self.limits[axis + 1 :])
        return replace(self, limits=limits)

    def evaluate(self, x: Array) -> Any:
        return x[tuple(map(slice, self.starts, self.limits, self.strides))]

    def adjoint(self, index: int, cotangent: Value, x: Value) -> Value:
        return embed(cotangent, self.ranges, x.shape)

    def batch(self, x: Value) -> Value:
        return slice_ranges(x, (range(x.shape[0]), *self.ranges))

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        parts = [f"{r.start}:{r.stop}" + (f":{r.step}" if r.step > 1 else "") for r in self.ranges]
        return f"{self.name} {operands[0]} [{', '.join(parts)}] : {signature}"


class Pad(Copy):
    """Surrounds and interleaves the first operand with the second, a scalar. No amount is < 0."""

    name = "stablehlo.pad"
    linear = (ALL,)
    trivial = True
    data_operands = 2
    low: tuple[int, ...]
    high: tuple[int, ...]
    interior: tuple[int, ...]

    def ranges(self, shape: Shape) -> tuple[range, ...]:
        """Where the elements of an operand of this shape land."""
        return tuple(
            range(low, low + n + max(n - 1, 0) * gap, gap + 1)
            for low, gap, n in zip(self.low, self.interior, shape, strict=True)
        )

    def infer(self, x: TensorType, fill: TensorType) -> TensorType:
        self.require(fill == x.with_shape(()), "the padding value must be a scalar of x's dtype")
        self.require(len(self.low) == len(self.high) == len(self.interior) == x.ndim, "rank")
        self.require(min((0, *self.low, *self.high, *self.interior)) == 0, "negative padding")
        return x.with_shape(
            r.stop + n for r, n in zip(self.ranges(x.shape), self.high, strict=True)
        )

    def index_map(self, y: Shape, *operands: Shape) -> IndexMap:
        return tuple(
            Opaque((a,)) if r.step > 1 and len(r) > 1 else Index(a, 1, -r.start)
            for a, r in enumerate(self.ranges(operands[0]))
        ), ()

    def evaluate(self, x: Array, fill: Array) -> Any:
        y = np.full(self.infer(TensorType(x.shape, x.dtype), TensorType((), x.dtype)).shape, fill)
        y[tuple(slice(r.start, r.stop, r.step) for r in self.ranges(x.shape))] = x
        return y

    def _border(self, shape: Shape) -> Value:
        return self(full(TensorType(shape, np.dtype(bool)), False), ops.constant(True))

    def adjoint(self, index: int, cotangent: Value, x: Value, fill: Value) -> Value:
        if index:
            return ops.reduce_sum(ops.select(self._border(x.shape), cotangent, 0))
        return slice_ranges(cotangent, self.ranges(x.shape))

    def vectorize(self, size: int, batched: Flags, operands: Values) -> Values:
        x, fill = all_batched(size, batched, operands)
        wide = Pad((0, *self.low), (0, *self.high), (0, *self.interior))
        if not batched[1]:
            return (wide(x, operands[1]),)
        y = wide(x, zeros(x.type.with_shape(())))
        return (ops.select(self._border(x.shape[1:]), ops.broadcast(fill, y.shape, [0]), y),)

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        return (
            f"{self.name} {', '.join(operands)}, low = {int_list(self.low)}, "
            f"high = {int_list(self.high)}, interior = {int_list(self.interior)} : {signature}"
        )


class _Window(Copy):
    """Takes one scalar start for each axis. Starts are clamped so that the window fits."""

    def check(self, x: TensorType, sizes: Shape, starts: Sequence[TensorType]) -> None:
        self.require(len(sizes) == len(starts) == x.ndim, "needs a size and a start for each axis")
        self.require(all(start == COUNTER for start in starts), "starts must be i64 scalars")
        self.require(all(0 <= k <= n for k, n in zip(sizes, x.shape, strict=True)), "too large")

    @staticmethod
    def indices(shape: Shape, sizes: Shape, first_start: int) -> tuple[Index, ...]:
        """A window that spans an axis can only start at zero there."""
        whole = (n == k for n, k in zip(shape, sizes, strict=True))
        return tuple(Index(a, start=None if w else first_start + a) for a, w in enumerate(whole))

    @staticmethod
    def key(shape: Shape, sizes: Shape, starts: Sequence[Array]) -> tuple[slice, ...]:
        firsts = [min(max(int(s), 0), n - k) for s, n, k in zip(starts, shape, sizes, strict=True)]
        return tuple(slice(first, first + k) for first, k in zip(firsts, sizes, strict=True))

    @staticmethod
    def points(size: int, shape: Shape, sizes: Shape, starts: Values) -> Value:
        """Gather indices for `size` windows, over the axes up to the last that is not whole."""
        depth = max((axis + 1 for axis, k in enumerate(sizes) if k != shape[axis]), default=0)
        grid = (size, *sizes[:depth])
        columns = []
        for axis in range(depth):
            first = ops.minimum(ops.maximum(starts[axis], 0), shape[axis] - sizes[axis])
            columns.append(ops.broadcast(first, grid, [0]) + ops.iota(grid, axis + 1))
        return ops.stack(columns, len(grid)) if columns else zeros(COUNTER.with_shape((size, 0)))


class DynamicSlice(_Window, Extract):
    name = "stablehlo.dynamic_slice"
    trivial = True
    sizes: Shape

    def infer(self, x: TensorType, *starts: TensorType) -> TensorType:
        self.check(x, self.sizes, starts)
        return x.with_shape(self.sizes)

    def index_map(self, y: Shape, *operands: Shape) -> IndexMap:
        return (self.indices(operands[0], y, 1), *[()] * len(y))

    def resized(self, axis: int, shape: Shape) -> Self:
        return replace(self, sizes=shape)

    def evaluate(self, x: Array, *starts: Array) -> Any:
        return x[self.key(x.shape, self.sizes, starts)]

    def adjoint(self, index: int, cotangent: Value, x: Value, *starts: Value) -> Value:
        return DynamicUpdateSlice()(zeros(cotangent.type.with_shape(x.shape)), cotangent, *starts)

    def vectorize(self, size: int, batched: Flags, operands: Values) -> Values:
        x, *starts = operands
        if not any(batched[1:]):
            return (DynamicSlice((size, *self.sizes))(x, index_constant(0), *starts),)
        shape = x.shape[1:] if batched[0] else x.shape
        points = self.points(size, shape, self.sizes, all_batched(size, batched[1:], starts))
        return (ops.Gather(int(batched[0]))(x, points),)

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        return f"{self.name} {', '.join(operands)}, sizes = {int_list(self.sizes)} : {signature}"


class DynamicUpdateSlice(_Window, Update):
    name = "stablehlo.dynamic_update_slice"
    takes_bfloat16 = True

    def infer(self, x: TensorType, update: TensorType, *starts: TensorType) -> TensorType:
        self.require(x.dtype == update.dtype, "dtypes differ")
        self.check(x, update.shape, starts)
        return x

    def index_map(self, y: Shape, *operands: Shape) -> IndexMap:
        return (aligned(len(y)), self.indices(y, operands[1], 2), *[()] * len(y))

    def evaluate(self, x: Array, update: Array, *starts: Array) -> Any:
        y = x.copy()
        y[self.key(x.shape, update.shape, starts)] = update
        return y

    def adjoint(self, index: int, cotangent: Value, x: Value, update: Value, *at: Value) -> Value:
        if index:
            return DynamicSlice(update.shape)(cotangent, *at)
        return self(cotangent, zeros(cotangent.type.with_shape(update.shape)), *at)

    def vectorize(self, size: int, batched: Flags, operands: Values) -> Values:
        x, update = all_batched(size, batched[:2], operands[:2])
        if not any(batched[2:]):
            return (self(x, update, index_constant(0), *operands[2:]),)
        starts = all_batched(size, batched[2:], operands[2:])
        points = self.points(size, x.shape[1:], update.shape[1:], starts)
        return (ops.ScatterSet(1)(x, update, points),)

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        return f"{self.name} {', '.join(operands)} : {signature}"


def _tight(r: range) -> range:
    """The same ascending positions, written in one way."""
    return range(r.start, r[-1] + 1, r.step if len(r) > 1 else 1) if r else range(0)


def slice_ranges(x: Value, ranges: Sequence[range]) -> Value:
    if all(len(r) == n for r, n in zip(ranges, x.shape, strict=True)):
        return x
    starts, limits, strides = zip(
        *((r.start, r.stop, r.step) for r in map(_tight, ranges)), strict=True
    )
    return Slice(starts, limits, strides)(x)


def slice_axis(x: Value, axis: int, start: int, stop: int, step: int = 1) -> Value:
    ranges = [range(n) for n in x.shape]
    ranges[axis] = range(start, stop, step)
    return slice_ranges(x, ranges)


def row(x: Value, position: int | Value) -> Value:
    """`x[position]`."""
    if isinstance(position, int):
        return ops.reshape(slice_axis(x, 0, position, position + 1), x.shape[1:])
    starts = [index_constant(0)] * (x.ndim - 1)
    return ops.reshape(DynamicSlice((1, *x.shape[1:]))(x, position, *starts), x.shape[1:])


def with_row(x: Value, position: Value, update: Value) -> Value:
    """`x` after `x[position] = update`."""
    starts = [index_constant(0)] * update.ndim
    return DynamicUpdateSlice()(x, ops.reshape(update, (1, *update.shape)), position, *starts)


def embed(x: Value, ranges: Sequence[range], shape: Shape, fill: Operand = 0) -> Value:
    """A tensor of `shape` that holds `x` at the ascending `ranges`, and `fill` elsewhere."""
    if x.shape == shape:
        return x
    spans = [_tight(r) for r in ranges]
    low, gaps = tuple(r.start for r in spans), tuple(r.step - 1 for r in spans)
    high = tuple(n - r.stop for r, n in zip(spans, shape, strict=True))
    scalar = fill if isinstance(fill, Value) else full(x.type.with_shape(()), fill)
    return Pad(low, high, gaps)(x, scalar)


def pad_axis(x: Value, axis: int, low: int, high: int, fill: Operand = 0) -> Value:
    ranges, shape = [range(n) for n in x.shape], list(x.shape)
    ranges[axis] = range(low, low + shape[axis])
    shape[axis] += low + high
    return embed(x, ranges, tuple(shape), fill)


def update_ranges(x: Value, ranges: Sequence[range], update: Value) -> Value:
    """`x` with `update` written at the ascending `ranges`."""
    if update.shape == x.shape:
        return update
    if not update.size:
        return x
    spans = [_tight(r) for r in ranges]
    if any(r.step > 1 for r in spans):
        window = slice_ranges(x, [range(r.start, r.stop) for r in spans])
        inner = [range(0, r.stop - r.start, r.step) for r in spans]
        written = embed(full(update.type.with_dtype(bool), True), inner, window.shape)
        update = ops.select(written, embed(update, inner, window.shape), window)
    return DynamicUpdateSlice()(x, update, *(index_constant(r.start) for r in spans))
