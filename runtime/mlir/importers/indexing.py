"""Dynamic slices, and StableHLO's general gather and scatter in terms of our narrow ones."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from jax.extend.mlir.dialects import stablehlo

from zymase.ir import INDEX, Shape, Value, Values, inverse, ops, other_axes
from zymase.ir.builder import Closure
from zymase.runtime.mlir.importers import bodies
from zymase.runtime.mlir.importers.own import op_classes
from zymase.runtime.mlir.importers.shapes import sizes_in
from zymase.runtime.mlir.node import Node, imports


def as_index(x: Value) -> Value:
    if x.dtype == np.uint64:
        x = ops.minimum(x, np.iinfo(INDEX).max)
    return ops.convert(x, INDEX)


@imports("stablehlo.dynamic_slice")
def _dynamic_slice(node: Node, x: Value, *starts: Value) -> Value:
    return ops.DynamicSlice(node["slice_sizes"])(x, *map(as_index, starts))


@imports("stablehlo.dynamic_update_slice")
def _dynamic_update_slice(node: Node, x: Value, update: Value, *starts: Value) -> Value:
    return ops.DynamicUpdateSlice()(x, update, *map(as_index, starts))


class _Numbers(NamedTuple):
    """The dimension numbers that gather and scatter share, under one set of names."""

    window: list[int]
    """The axes of the gathered tensor, or of the updates, that run within a window."""
    collapsed: list[int]
    batch: list[int]
    index_batch: list[int]
    indexed: list[int]
    vector_axis: int


class _Access:
    """An access to windows of `sizes`, rearranged for `ops.Gather` and `ops.Scatter`.

    Where a window is longer than one along an indexed axis, each of its elements is a point.
    """

    def __init__(self, numbers: _Numbers, shape: Shape, sizes: Shape, indices: Value) -> None:
        self._numbers, self._shape, self._sizes = numbers, shape, sizes
        self.batch_axes = len(numbers.batch)
        indices, vector = as_index(indices), numbers.vector_axis
        if vector == indices.ndim:
            indices = ops.reshape(indices, (*indices.shape, 1))
        grid = other_axes(indices.ndim, [vector])
        order = [*numbers.index_batch, *other_axes(indices.ndim, [*numbers.index_batch, vector])]
        self._starts = ops.transpose(indices, [*order, vector])
        self._rest = other_axes(len(shape), [*numbers.batch, *numbers.indexed])
        self.order = [*numbers.batch, *numbers.indexed, *self._rest]
        """The axes of the operand, as our ops want them."""
        spans = other_axes(len(shape), [*numbers.batch, *numbers.collapsed])
        self._spanned = [axis for axis in numbers.indexed if axis in spans]
        places = other_axes(len(grid) + len(spans), numbers.window)
        self.layout = [
            *(places[grid.index(axis)] for axis in order),
            *(numbers.window[spans.index(a)] for a in [*self._spanned, *self._rest] if a in spans),
        ]
        """The same for the axes of the gathered tensor, or of the updates."""

    @property
    def reach(self) -> list[range]:
        """Along axes that are not indexed, windows start at zero."""
        return [range((self._sizes if a in self._rest else self._shape)[a]) for a in self.order]

    def picked_shape(self, points: Value) -> Shape:
        return (*points.shape[:-1], *(self._sizes[axis] for axis in self._rest))

    def points(self, clamp: bool) -> Value:
        """A window that does not fit is moved until it does, or is else left out entirely."""
        starts, indexed = self._starts, self._numbers.indexed
        grid = (*starts.shape[:-1], *(self._sizes[axis] for axis in self._spanned))
        if all(self._sizes[axis] == 1 for axis in indexed):
            return ops.reshape(starts, (*grid, len(indexed)))
        room = [self._shape[axis] - self._sizes[axis] for axis in indexed]
        last = ops.broadcast_to(ops.constant(room, INDEX), starts.shape)
        if clamp:
            starts = ops.minimum(ops.maximum(starts, 0), last)
        else:
            starts = ops.select((starts >= 0) & (starts <= last), starts, -max(self._sizes))
        columns, outer = [], range(starts.ndim - 1)
        for n, axis in enumerate(indexed):
            first = ops.reshape(ops.slice_axis(starts, len(outer), n, n + 1), starts.shape[:-1])
            columns.append(ops.broadcast(first, grid, outer))
            if axis in self._spanned:
                columns[-1] += ops.iota(grid, len(outer) + self._spanned.index(axis))
        return ops.stack(columns, len(grid))


@imports("stablehlo.gather", "stablehlo.dynamic_gather")
def _gather(node: Node, x: Value, indices: Value, *lengths: Value) -> Value:
    given = stablehlo.GatherDimensionNumbers(node["dimension_numbers"])
    numbers = _Numbers(
        given.offset_dims,
        given.collapsed_slice_dims,
        given.operand_batching_dims,
        given.start_indices_batching_dims,
        given.start_index_map,
        given.index_vector_dim,
    )
    if not node.type.size or not x.size:
        return ops.zeros(node.type)
    sizes = tuple(max(n, 1) for n in (sizes_in(*lengths) if lengths else node["slice_sizes"]))
    access = _Access(numbers, x.shape, sizes, indices)
    x = ops.slice_ranges(ops.transpose(x, access.order), access.reach)
    picked = ops.Gather(access.batch_axes)(x, access.points(clamp=True))
    picked = ops.reshape(picked, [node.type.shape[axis] for axis in access.layout])
    return ops.transpose(picked, inverse(access.layout))


@imports("stablehlo.scatter")
def _scatter(node: Node, *operands: Value) -> Values:
    given = stablehlo.ScatterDimensionNumbers(node["scatter_dimension_numbers"])
    numbers = _Numbers(
        given.update_window_dims,
        given.inserted_window_dims,
        given.input_batching_dims,
        given.scatter_indices_batching_dims,
        given.scattered_dims_to_operand_dims,
        given.index_vector_dim,
    )
    count = len(operands) // 2
    indices, updates = operands[count], operands[count + 1 :]
    inputs = [ops.convert(x, y.dtype) for x, y in zip(operands, node.types, strict=False)]
    if not inputs[0].size or not updates[0].size:
        return inputs
    shape, lengths = inputs[0].shape, (updates[0].shape[axis] for axis in numbers.window)
    single = [*numbers.collapsed, *numbers.batch]
    sizes = tuple(1 if axis in single else next(lengths) for axis in range(len(shape)))
    access = _Access(numbers, shape, sizes, indices)
    points = access.points(clamp=False)
    whole = [ops.transpose(x, access.order) for x in inputs]
    written = scattered(
        node.region(),
        [ops.slice_ranges(x, access.reach) for x in whole],
        [
            ops.reshape(
                ops.transpose(ops.convert(u, x.dtype), access.layout), access.picked_shape(points)
            )
            for u, x in zip(updates, inputs, strict=True)
        ],
        points,
        access.batch_axes,
        node.get("unique_indices", False),
    )
    return [
        ops.transpose(ops.update_ranges(x, access.reach, y), inverse(access.order))
        for x, y in zip(whole, written, strict=True)
    ]


def scattered(
    body: Closure,
    inputs: Values,
    updates: Values,
    points: Value,
    batch_axes: int = 0,
    unique: bool = False,
) -> Values:
    """The inputs after `body(*old, *updates)` has been written at each point in turn."""
    joins, function = bodies.binary_op(body), body.function
    if isinstance(joins, ops.Subtract) and function.results[0].operands == function.parameters:
        joins, updates = ops.Add(), [-updates[0]]
    for cls in op_classes() if joins else ():
        if issubclass(cls, ops.Scatter) and joins and getattr(cls, "combiner", None) == joins.name:
            return [cls(batch_axes)(inputs[0], updates[0], points)]
    if function.results != function.parameters[len(inputs) : 2 * len(inputs)]:
        if not unique:
            return _one_by_one(body, inputs, updates, _with_batch_columns(points, batch_axes))
        updates = bodies.apply(body, *(ops.Gather(batch_axes)(x, points) for x in inputs), *updates)
    elif not unique:
        points, batch_axes = _with_batch_columns(points, batch_axes), 0
        if not points.shape[-1]:
            return _one_by_one(body, inputs, updates, points)
        extents = ops.constant(inputs[0].shape[: points.shape[-1]], INDEX)
        inside = (points >= 0) & (points < ops.broadcast_to(extents, points.shape))
        every = ops.ReduceAnd((points.ndim - 1,))
        points = ops.select(every.spread(every(inside), points.shape), points, -1)
        points = ops.last_writes(inputs[0].shape, points)
    return [ops.ScatterSet(batch_axes)(x, u, points) for x, u in zip(inputs, updates, strict=True)]


def _with_batch_columns(points: Value, batch_axes: int) -> Value:
    columns = [ops.iota((*points.shape[:-1], 1), axis) for axis in range(batch_axes)]
    return ops.concatenate([*columns, points], points.ndim - 1)


def _one_by_one(body: Closure, inputs: Values, updates: Values, points: Value) -> Values:
    count, grid = math.prod(points.shape[:-1]), points.ndim - 1
    points = ops.reshape(points, (count, points.shape[-1]))
    rows = [ops.reshape(u, (count, *u.shape[grid:])) for u in updates]

    def step(trip: Value, *now: Value) -> list[Value]:
        at = ops.row(points, trip)
        old = [ops.Gather()(x, at) for x in now]
        new = bodies.apply(body, *old, *(ops.row(u, trip) for u in rows))
        return [ops.ScatterSet()(x, u, at) for x, u in zip(now, new, strict=True)]

    return ops.for_loop(ops.index_constant(count), step, inputs)
