"""Compressed storage for wide tangents.

Under one-hot seeds, each element of a tangent is often nonzero for only a few of the n directions.
Storing just those makes the Jacobian of `tanh(x)` cost O(n), not O(n²).

A layer is a tensor of values and a table of the direction that each belongs to, both shaped like
the primal. A pair of particles needs six layers, however many particles there are.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from zymase.ir import INDEX, Array, TensorType, Value, compact, ops, other_axes

Layers: TypeAlias = dict[Value, Value]
"""From each table to the values. Direction `d` stands as `d + 1`. A value at a zero is ignored."""

_MOST_LAYERS = 12
_SHARE_OF_WIDTH = 0.5
"""With more layers than either of these allows, an axis of directions is the quicker form."""
_COST_OF_A_SCATTER = 8
"""Scattering an element takes as long as computing it in this many directions."""
_PACE_OF_A_PRODUCT = 4
"""A matrix product does a direction this many times sooner."""


class Found(NamedTuple):
    layers: Layers | None = None
    dense: Value | None = None
    """The tangent with an axis of directions, if the layers are a quicker way to it."""


def seed_layers(type: TensorType, colours: Array) -> Layers:
    """Direction `k` has a one at each element of colour `k`."""
    core = colours[tuple(slice(None if _differs(colours, n) else 1) for n in range(type.ndim))]
    return {ops.constant(np.broadcast_to(core + 1, type.shape), INDEX): ops.full(type, 1)}


def total(layers: Layers) -> Value:
    """The sum over all directions."""
    return _sum(ops.select(table.ne(0), x, 0) for table, x in layers.items())


def _sum(terms: Iterable[Value]) -> Value:
    return functools.reduce(operator.add, terms)


def _merged(pairs: Iterable[tuple[Value, Value]]) -> Layers:
    layers: Layers = {}
    for table, x in pairs:
        layers[table] = layers[table] + x if table in layers else x
    return layers


def _differs(data: Array, axis: int) -> bool:
    return bool(np.diff(compact(data), axis=axis).any())


def _varying_axes(table: Value) -> set[int]:
    if table.constant is not None:
        return {axis for axis in range(table.ndim) if _differs(table.constant, axis)}
    source = ops.as_broadcast(table)
    return set(range(table.ndim) if source is None else source[1])


def _at(x: Value, axes: Sequence[int], place: Sequence[int] | None = None) -> Value:
    """`x` at one place along `axes`, by default the first."""
    chosen = dict(zip(axes, place or [0] * len(axes), strict=True))
    spans = [
        range(chosen[n], chosen[n] + 1) if n in chosen else range(k) for n, k in enumerate(x.shape)
    ]
    return ops.reshape(ops.slice_ranges(x, spans), (x.shape[n] for n in other_axes(x.ndim, axes)))


def _may_meet(a: Value, b: Value) -> bool:
    if a.constant is None or b.constant is None:
        return True
    return bool((compact(a.constant) == compact(b.constant)).any())


@dataclass(frozen=True)
class LayerRules:
    """How each kind of op acts on layers, for a derivative of `width` directions."""

    width: int

    def through(
        self, op: ops.SingleOp, operands: Sequence[Value | Layers], type: TensorType
    ) -> Found:
        """The result of `op`. The operands that are the same in all directions come as values."""
        varied = [isinstance(x, dict) for x in operands]
        match op, operands:
            case ops.Multiply(), [dict() as a, dict() as b]:
                return Found(_product(a, b))
        linear = op.linear_operands(varied)
        plain = (x for n in linear if isinstance(x := operands[n], Value))
        if not (linear and type.size and type.inexact) or any(x.splat != 0 for x in plain):
            return Found()
        match op, operands:
            case ops.Elementwise(), _:
                return Found(self._if_few(_combined(op, operands)))
            case ops.ReduceSum(axes), [dict() as a]:
                return self._summed(a.items(), axes, type)
            case ops.DotGeneral() as dot, [dict() as a, Value() as factor]:
                return self._contracted(dot, 0, a, factor, type)
            case ops.DotGeneral() as dot, [Value() as factor, dict() as b]:
                return self._contracted(dot, 1, b, factor, type)
        return Found(_moved(op, operands, len(linear)) if isinstance(op, ops.Copy) else None)

    def _are_few(self, count: int) -> bool:
        return count <= max(min(_MOST_LAYERS, self.width * _SHARE_OF_WIDTH), 1)

    def _if_few(self, layers: Layers) -> Layers | None:
        return layers if self._are_few(len(layers)) else None

    def _dense(self, layers: Layers, type: TensorType) -> Value:
        wide = type.stacked(self.width)
        numbers = ops.iota(wide.shape) + 1
        terms = (
            ops.select(numbers.eq(ops.repeated(table, self.width)), ops.repeated(x, self.width), 0)
            for table, x in layers.items()
        )
        return _sum(terms) if layers else ops.zeros(wide)

    def _contracted(
        self, op: ops.DotGeneral, side: int, layers: Layers, factor: Value, type: TensorType
    ) -> Found:
        """The product of layers with a factor. It is expanded into terms only where a table varies
        along the sum.
        """
        ndims = [next(iter(layers)).ndim, factor.ndim]
        *sides, result = op.labels(*(ndims[::-1] if side else ndims))
        own, summed = sides[side], op.contracting[side]
        pairs = []
        for table, x in layers.items():
            if _varying_axes(table).isdisjoint(summed):
                kept = [result.index(label) for label in own if label in result]
                table = ops.broadcast(_at(table, summed), type.shape, kept)
                pairs.append((table, op(factor, x) if side else op(x, factor)))
            else:
                labels = [*(own[axis] for axis in sorted(summed)), *result]
                terms = ops.contract(x, own, factor, sides[1 - side], labels)
                pairs.append((ops.broadcast(table, terms.shape, map(labels.index, own)), terms))
        return self._summed(pairs, range(len(summed)), type, _PACE_OF_A_PRODUCT)

    def _summed(
        self,
        pairs: Iterable[tuple[Value, Value]],
        axes: Sequence[int],
        type: TensorType,
        pace: int = 1,
    ) -> Found:
        """The sum along `axes` of those layers that do not have the shape of the result yet."""
        stays, mixed = [], []
        for table, x in pairs:
            if x.ndim == type.ndim:
                stays.append((table, x))
            elif across := sorted(_varying_axes(table).intersection(axes)):
                alike = sorted(set(axes).difference(across))
                left = other_axes(x.ndim, alike)
                table, x = _at(table, alike), ops.reduce_sum(x, alike)
                mixed.append((table, x, [left.index(axis) for axis in across]))
            else:
                stays.append((_at(table, axes), ops.reduce_sum(x, axes)))
        counts = (math.prod(x.shape[axis] for axis in across) for _, x, across in mixed)
        if self._are_few(len(stays) + sum(counts)):
            for table, x, across in mixed:
                places = itertools.product(*(range(x.shape[axis]) for axis in across))
                stays += [(_at(table, across, at), _at(x, across, at)) for at in places]
            layers = _merged(stays)
            return Found(layers, self._dense(layers, type))
        dense = self._dense(_merged(stays), type)
        for table, x, across in mixed:
            if (rows := self._rows(table, x, across)) is not None:
                dense += rows
            elif len(mixed) * _COST_OF_A_SCATTER * pace <= self.width:
                dense = _scattered(dense, table, x, across)
            else:
                return Found()
        return Found(dense=dense)

    def _rows(self, table: Value, x: Value, across: Sequence[int]) -> Value | None:
        """The sum along `across` as a gather, if each direction has exactly one term in it."""
        rest, varying = other_axes(x.ndim, across), ops.as_broadcast(table)
        core = varying[0] if varying and list(varying[1]) == list(across) else _at(table, rest)
        if core.constant is None or not _varying_axes(table).issubset(across):
            return None
        numbers = core.constant.ravel()
        order = np.argsort(numbers, kind="stable")[np.count_nonzero(numbers == 0) :]
        if not np.array_equal(numbers[order], np.arange(self.width) + 1):
            return None
        rows = ops.transpose(x, [*across, *rest])
        rows = ops.reshape(rows, (len(numbers), *rows.shape[len(across) :]))
        is_in_order = np.array_equal(order, np.arange(len(numbers)))
        return rows if is_in_order else ops.take(rows, ops.constant(order))

    def added_at(
        self, op: ops.ScatterAdd, dense: Value, updates: Layers, points: Value
    ) -> Value | None:
        """Scatter-add layered updates into a dense tangent. None if that would be slower than dense
        updates.
        """
        if op.batch_axes or len(updates) * _COST_OF_A_SCATTER > self.width:
            return None
        grid = points.ndim - 1
        for table, values in updates.items():
            shape = values.shape
            given = ops.broadcast(points, (*shape, points.shape[-1]), [*range(grid), len(shape)])
            rest = [ops.iota((*shape, 1), axis) for axis in range(grid, len(shape))]
            places = [ops.reshape(table - 1, (*shape, 1)), given, *rest]
            dense = op(dense, values, ops.concatenate(places, len(shape)))
        return dense


def _scattered(dense: Value, table: Value, x: Value, across: Sequence[int]) -> Value:
    """`dense` plus the sum of a layer along `across`. Trailing axes go as rows, where they can."""
    kept, varying = other_axes(x.ndim, across), _varying_axes(table)
    depth = max((n + 1 for n, axis in enumerate(kept) if axis in varying), default=0)
    table, x = (ops.transpose(each, [*across, *kept]) for each in (table, x))
    grid = len(across) + depth
    table = _at(table, range(grid, x.ndim))
    places = [table - 1, *(ops.iota(table.shape, axis) for axis in range(len(across), grid))]
    return ops.ScatterAdd()(dense, x, ops.stack(places, grid))


def _combined(op: ops.SingleOp, operands: Sequence[Value | Layers]) -> Layers:
    def part(x: Value | Layers, table: Value) -> Value:
        if isinstance(x, Value):
            return x
        return x[table] if table in x else ops.zeros(next(iter(x.values())).type)

    tables = dict.fromkeys(table for x in operands if isinstance(x, dict) for table in x)
    return {table: op(*(part(x, table) for x in operands)) for table in tables}


def _product(a: Layers, b: Layers) -> Layers:
    """Multiply two tangents direction by direction. Two tables may name the same direction."""

    def matching(table: Value, like: Value) -> Value:
        met = (
            ops.select(table.eq(other), y, 0)
            for other, y in b.items()
            if other is not table and _may_meet(table, other)
        )
        return _sum([b.get(table, ops.zeros(like.type)), *met])

    return {table: x * matching(table, x) for table, x in a.items()}


def _moved(op: ops.SingleOp, operands: Sequence[Value | Layers], count: int) -> Layers:
    """Apply a copying op. Its `count` data operands never overlap, so their layers can share a
    result layer.
    """
    data = [list(x.items()) if isinstance(x, dict) else [] for x in operands[:count]]
    types = [x.type if isinstance(x, Value) else next(iter(x.values())).type for x in operands]
    blanks = [(ops.zeros(x.with_dtype(INDEX)), ops.zeros(x)) for x in types[:count]]
    indices = [x for x in operands[count:] if isinstance(x, Value)]
    pairs = []
    for row in itertools.zip_longest(*data):
        filled = [layer or blank for layer, blank in zip(row, blanks, strict=True)]
        tables, values = zip(*filled, strict=True)
        pairs.append((op(*tables, *indices), op(*values, *indices)))
    return _merged(pairs)
