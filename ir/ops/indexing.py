"""Gather and scatter, in the one form that NumPy's integer-array indexing needs.

    x        batch + indexed + rest
    points   batch + grid + (len(indexed),)      of i64
    updates  batch + grid + rest

`batch` is the number of leading axes that `x` and `points` share.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from zymase.ir import INDEX, Array, Flags, Shape, TensorType, Value, Values, ops
from zymase.ir.constants import constant, zeros
from zymase.ir.index_maps import IndexMap, Opaque, aligned
from zymase.ir.ops.families import Copy, Extract, Movement, Update
from zymase.ir.syntax import Signature, int_list


class _Indexed(Movement):
    cheap = False
    batch_axes: int = 0

    def picked(self, x: TensorType, points: TensorType) -> TensorType:
        b = self.batch_axes
        self.require(points.dtype == INDEX and points.ndim > b, "points must be i64 vectors")
        self.require(x.shape[:b] == points.shape[:b], "batch axes differ")
        self.require(b + points.shape[-1] <= x.ndim, "too many indices")
        return x.with_shape((*points.shape[:-1], *x.shape[b + points.shape[-1] :]))

    def extents(self, x: Shape, points: Shape) -> Array:
        return np.array(x[self.batch_axes : self.batch_axes + points[-1]], INDEX)

    def key(self, points: Array) -> tuple[Array, ...]:
        """A NumPy index for `x[None]`, which serves even if no axis is indexed."""
        grid = np.indices(points.shape[:-1])[: self.batch_axes]
        return (np.zeros(points.shape[:-1], INDEX), *grid, *np.moveaxis(points, -1, 0))

    def numbers(self, names: Sequence[str], x: TensorType, points: TensorType) -> str:
        """StableHLO's dimension numbers, which gather and scatter spell with different names."""
        b, depth, grid = self.batch_axes, points.shape[-1], points.ndim - 1
        window, indexed = range(grid, grid + x.ndim - b - depth), range(b, b + depth)
        lists = zip(names, [window, indexed, range(b), range(b), indexed], strict=True)
        fields = [f"{name} = {int_list(axes)}" for name, axes in lists if axes]
        return ", ".join([*fields, f"index_vector_dim = {grid}"])


class Gather(_Indexed, Extract):
    """Points outside `x` are clamped."""

    name = "stablehlo.gather"

    def infer(self, x: TensorType, points: TensorType) -> TensorType:
        return self.picked(x, points)

    def index_map(self, y: Shape, *operands: Shape) -> IndexMap:
        *grid, depth = operands[1]
        x = (*aligned(self.batch_axes), *[Opaque()] * depth, *aligned(len(y), len(grid)))
        return x, (*aligned(len(grid)), Opaque())

    def evaluate(self, x: Array, points: Array) -> Any:
        return x[None][self.key(np.clip(points, 0, self.extents(x.shape, points.shape) - 1))]

    def adjoint(self, index: int, cotangent: Value, x: Value, points: Value) -> Value:
        last = ops.broadcast_to(constant(self.extents(x.shape, points.shape) - 1), points.shape)
        clamped = ops.minimum(ops.maximum(points, 0), last)
        empty = zeros(cotangent.type.with_shape(x.shape))
        return ScatterAdd(self.batch_axes)(empty, cotangent, clamped)

    def vectorize(self, size: int, batched: Flags, operands: Values) -> Values:
        x, points = operands
        b = self.batch_axes
        if all(batched):
            return (Gather(b + 1)(x, points),)
        if batched[1]:
            return (ops.move_axis(self(x, ops.move_axis(points, 0, b)), b, 0),)
        picked = self(ops.move_axis(x, 0, b + points.shape[-1]), points)
        return (ops.move_axis(picked, points.ndim - 1, 0),)

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        x, points = signature.operands
        names = ["offset_dims", "collapsed_slice_dims", "operand_batching_dims"]
        numbers = self.numbers(
            [*names, "start_indices_batching_dims", "start_index_map"], x, points
        )
        lead = self.batch_axes + points.shape[-1]
        sizes = ", ".join(map(str, [*(min(n, 1) for n in x.shape[:lead]), *x.shape[lead:]]))
        return (
            f'"{self.name}"({", ".join(operands)}) <{{dimension_numbers = #stablehlo.gather<'
            f"{numbers}>, slice_sizes = array<i64{': ' * bool(sizes)}{sizes}>}}> : {signature}"
        )


class Scatter(_Indexed, Update):
    """Takes `(x, updates, points)`. Points outside `x` are dropped."""

    name = "stablehlo.scatter"
    combiner: ClassVar[str | None]
    """The name of the op that joins an old element with its update."""

    def combine(self, y: Array, key: tuple[Array, ...], updates: Array) -> None:
        raise NotImplementedError

    def infer(self, x: TensorType, updates: TensorType, points: TensorType) -> TensorType:
        self.require(updates == self.picked(x, points), "the updates do not fit the points")
        return x

    def index_map(self, y: Shape, *operands: Shape) -> IndexMap:
        b, (*grid, depth) = self.batch_axes, operands[2]
        anywhere = Opaque(tuple(range(b, b + depth)))
        lead = (*aligned(b), *[anywhere] * (len(grid) - b))
        return aligned(len(y)), (*lead, *aligned(len(y), b + depth)), (*lead, anywhere)

    def evaluate(self, x: Array, updates: Array, points: Array) -> Any:
        inside = ((points >= 0) & (points < self.extents(x.shape, points.shape))).all(-1)
        y = x[None].copy()
        self.combine(y, tuple(part[inside] for part in self.key(points)), updates[inside])
        return y[0]

    def read_back(self, y: Value, points: Value) -> Value:
        """The elements of `y` that the updates went to, and zero for those dropped."""
        extents = ops.broadcast_to(constant(self.extents(y.shape, points.shape)), points.shape)
        inside = ops.ReduceAnd((points.ndim - 1,))((points >= 0) & (points < extents))
        picked = Gather(self.batch_axes)(y, points)
        return ops.select(ops.broadcast(inside, picked.shape, range(inside.ndim)), picked, 0)

    def vectorize(self, size: int, batched: Flags, operands: Values) -> Values:
        x, updates = ops.all_batched(size, batched[:2], operands[:2])
        points = operands[2]
        if batched[2]:
            return (type(self)(self.batch_axes + 1)(x, updates, points),)
        place = self.batch_axes + points.shape[-1]
        y = self(ops.move_axis(x, 0, place), ops.move_axis(updates, 0, points.ndim - 1), points)
        return (ops.move_axis(y, place, 0),)

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        x, updates, points = signature.operands
        names = ["update_window_dims", "inserted_window_dims", "input_batching_dims"]
        names += ["scatter_indices_batching_dims", "scatter_dims_to_operand_dims"]
        numbers = self.numbers(names, x, points)
        return (
            f'"{self.name}"({operands[0]}, {operands[2]}, {operands[1]}) '
            f"<{{scatter_dimension_numbers = #stablehlo.scatter<{numbers}>}}> "
            f"{combiner_region(self.combiner, x)} : {Signature((x, points, updates), (x,))}"
        )


class ScatterSet(Scatter, Copy):
    """The points inside `x` must differ from each other."""

    combiner = None

    def combine(self, y: Array, key: tuple[Array, ...], updates: Array) -> None:
        y[key] = updates

    def adjoint(self, index: int, cotangent: Value, x: Value, updates: Value, at: Value) -> Value:
        if index:
            return self.read_back(cotangent, at)
        return self(cotangent, zeros(cotangent.type.with_shape(updates.shape)), at)


class ScatterAdd(Scatter):
    combiner = "stablehlo.add"

    def combine(self, y: Array, key: tuple[Array, ...], updates: Array) -> None:
        np.add.at(y, key, updates)

    def adjoint(self, index: int, cotangent: Value, x: Value, updates: Value, at: Value) -> Value:
        return self.read_back(cotangent, at) if index else cotangent


def combiner_region(name: str | None, x: TensorType) -> str:
    """The MLIR region that applies a binary op to two elements of `x`, or keeps the second."""
    scalar = x.with_shape(())
    step = f"  %joined = {name} %old, %new : {scalar}\n" if name else ""
    return (
        f"({{\n^bb0(%old: {scalar}, %new: {scalar}):\n{step}"
        f"  stablehlo.return {'%joined' if name else '%new'} : {scalar}\n}})"
    )


def last_writes(shape: Shape, points: Value) -> Value:
    """`points` into the leading axes of `shape`, less those that a later point repeats.

    The overwritten ones are moved out of bounds, which makes them fit for `ScatterSet`.
    """
    depth, grid = points.shape[-1], points.shape[:-1]
    if int(np.prod(grid)) <= 1:
        return points
    strides = np.cumprod([1, *shape[:depth][::-1]])[-2::-1]
    flat = ops.reduce_sum(points * ops.broadcast_to(constant(strides), points.shape), [len(grid)])
    flat = ops.reshape(flat, [flat.size])
    order = ops.ArgSort()(flat)
    ranked = take(flat, order)
    final = ops.slice_axis(ranked, 0, 0, flat.size - 1).ne(ops.slice_axis(ranked, 0, 1, flat.size))
    final = ops.pad_axis(final, 0, 0, 1, True)
    wins = ScatterSet()(zeros(final.type), final, ops.reshape(order, [flat.size, 1]))
    wins = ops.broadcast(ops.reshape(wins, grid), points.shape, range(len(grid)))
    return ops.select(wins, points, -1)


def take(x: Value, positions: Value, batch_axes: int = 0) -> Value:
    """Index the axis of `x` that follows the batch axes with `positions`."""
    return Gather(batch_axes)(x, ops.reshape(positions, (*positions.shape, 1)))
