"""The sparsity pattern of a function: which parameter elements each result element may depend on.

The function is run on tensors of set numbers. The answer errs only towards more dependence:
each result of an op without a rule here depends on everything that the op reads.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from zymase.ir import (
    INDEX,
    Array,
    Flags,
    Function,
    Instruction,
    Shape,
    Value,
    Values,
    compact,
    inverse,
    ops,
    other_axes,
)
from zymase.ir.analysis.accesses import index_map, shared_axes
from zymase.ir.analysis.contents import Computed, contents
from zymase.ir.analysis.sparsity.sets import ColumnSets, OverBudget, Pattern
from zymase.ir.analysis.uses import last_uses, used_parameters
from zymase.ir.index_maps import Indices
from zymase.ir.ops.convolution import Convolution

WORK_PER_OP = 3000
"""Work is counted in elements, and visiting an op costs as much as this many."""
_LARGEST_KNOWN = 1 << 25
"""No larger tensor is computed to learn its zeros or its indices."""
_LONGEST_FOLLOWED = 500_000
"""A loop that runs more instructions than this is taken to make any number of trips."""
_MOST_ROUNDS = 64
"""A loop of unknown length whose pattern still grows after this many trips is taken as dense."""

Known = Sequence[Array | None]


def pattern_of(
    function: Function,
    varied: Flags,
    known: Known | None = None,
    budget: float = math.inf,
    most: float = math.inf,
) -> Pattern:
    """A row for each element of the results, and a column for each of the `varied` parameters.

    `known` has the contents of parameters that have any. Raises `OverBudget` past a `budget` of
    work, or if there would be more than `most` entries.
    """
    sets = ColumnSets(sum(x.size for x in compress(function.parameters, varied)), budget)
    arguments, first = [], 1
    for x, flag in zip(function.parameters, varied, strict=True):
        own = np.arange(first, first + x.size).reshape(x.shape) if flag else _empty(x.shape)
        arguments.append(own)
        first += x.size * flag
    frame = _Frame(sets, function, arguments, known or [None] * len(arguments))
    rows = np.concatenate([np.zeros(0, INDEX), *(each.ravel() for each in frame.results)])
    if sets.sizes(rows).sum() > most:
        raise OverBudget
    return Pattern(*sets.members(rows), (len(rows), sets.columns))


def _is_plain(op: ops.Op) -> bool:
    return op.evaluable and not op.regions and not op.has_effects


def _empty(shape: Shape) -> Array:
    return np.broadcast_to(np.int64(0), shape)


class _Frame:
    """One run of one function."""

    def __init__(
        self, sets: ColumnSets, function: Function, arguments: Sequence[Array], known: Known
    ) -> None:
        self.sets = sets
        pairs = zip(function.parameters, arguments, strict=True)
        self._found = {x: each for x, each in pairs if compact(each).any()}
        given = zip(function.parameters, known, strict=True)
        self._contents = Computed((x, data) for x, data in given if data is not None)
        self._knowable = set(self._contents)
        last = last_uses([*(each.operands for each in function.instructions), function.results])
        for n, instruction in enumerate(function.instructions):
            op, operands, results, _ = instruction
            sets.spend(WORK_PER_OP)
            if results and any(x in self._found for x in operands):
                self._found.update(zip(results, self._through(instruction), strict=True))
            elif _is_plain(op) and all(map(self._is_knowable, operands)):
                self._knowable.update(y for y in results if y.size <= _LARGEST_KNOWN)
            for x in operands:
                if last[x] == n:
                    self._found.pop(x, None)
        self.results = [self.of(y) for y in function.results]

    def of(self, value: Value) -> Array:
        return self._found[value] if value in self._found else _empty(value.shape)

    def _is_knowable(self, value: Value) -> bool:
        return value.constant is not None or value in self._knowable

    def known(self, value: Value) -> Array | None:
        if value.constant is not None or value not in self._knowable:
            return value.constant
        return contents(value, known=self._contents)

    def _through(self, instruction: Instruction) -> Sequence[Array]:
        op, operands, results, _ = instruction
        found: Sequence[Array] | None
        if isinstance(op, ops.Loop):
            found = self._loop(op, operands)
        elif isinstance(op, ops.ControlFlow):
            found = self._branch(op, operands)
        else:
            single = _rule(op, self, results[0], *operands)
            found = None if single is None else [single]
        if found is None:
            found = [self.sets.overall(map(self.of, operands))] * len(results)
        return [np.broadcast_to(each, y.shape) for each, y in zip(found, results, strict=True)]

    def _branch(self, op: ops.ControlFlow, operands: Values) -> Sequence[Array] | None:
        """For an op that runs one of its regions once."""
        if any(x in self._found for x in operands[: op.steering]):
            return None
        rest, arms = operands[op.first_argument :], op.bodies
        arguments, known = list(map(self.of, rest)), list(map(self.known, rest))
        if isinstance(op, ops.If) and (taken := self.known(operands[0])) is not None:
            arms = (op.on_true if taken else op.on_false,)
        each_arm = (_Frame(self.sets, arm, arguments, known).results for arm in arms)
        return [functools.reduce(self.sets.union, each) for each in zip(*each_arm, strict=True)]

    def _loop(self, op: ops.Loop, operands: Values) -> Sequence[Array] | None:
        arguments, known = list(map(self.of, operands)), list(map(self.known, operands))
        count = known[0] if isinstance(op, ops.For) else None
        if count is not None and int(count) * len(op.body.instructions) <= _LONGEST_FOLLOWED:
            counts_trips = used_parameters(op.body)[0]
            for trip in range(int(count)):
                known[0] = np.asarray(trip, INDEX)
                frame = _Frame(self.sets, op.body, arguments, known)
                learnt = [None if y.type.inexact else frame.known(y) for y in op.body.results]
                old: list[Any] = [*arguments[op.state], *known[op.state]]
                new: list[Any] = [*frame.results, *learnt]
                if not counts_trips and all(map(np.array_equal, old, new)):
                    break
                arguments[op.state], known[op.state] = frame.results, learnt
            return arguments[op.state]
        known[: op.state.stop] = [None] * op.state.stop
        for _ in range(_MOST_ROUNDS):
            before = arguments[op.state]
            after = _Frame(self.sets, op.body, arguments, known).results
            arguments[op.state] = joined = list(map(self.sets.union, before, after))
            sizes = (map(self.sets.sizes, each) for each in (before, joined))
            if all(map(np.array_equal, *sizes)):
                steers = arguments
                if isinstance(op, ops.While):
                    steers = _Frame(self.sets, op.test, arguments, known).results
                return None if steers[0].any() else joined
        return None


@functools.singledispatch
def _rule(op: ops.Op, frame: _Frame, y: Value, *operands: Value) -> Array | None:
    """The sets of the one result `y`, or None if nothing better is known than everything."""
    return _by_index_map(frame, y)


def _by_index_map(frame: _Frame, y: Value) -> Array | None:
    """The axes that an operand shares with `y` stay apart, and the others are joined."""
    if isinstance(y.op, ops.Elementwise):  # The commonest case needs no reshaping.
        return functools.reduce(frame.sets.union, map(frame.of, y.operands))
    if (found := index_map(y)) is None:
        return None
    terms = (_spread(frame, x, y, indices) for x, indices in zip(y.operands, found, strict=True))
    return functools.reduce(frame.sets.union, terms)


def _spread(frame: _Frame, x: Value, y: Value, indices: Indices) -> Array:
    shared = shared_axes(indices, x.shape, y.shape)
    others = other_axes(x.ndim, shared)
    return _placed(frame.sets.along(frame.of(x), others).squeeze(others), [*shared.values()], y)


def _placed(sets: Array, places: Sequence[int], y: Value) -> Array:
    """Broadcast `sets` to the shape of `y`, with its axes at `places`."""
    sets = np.expand_dims(sets.transpose(inverse(places)), other_axes(y.ndim, places))
    return np.broadcast_to(sets, y.shape)


def _chosen(condition: Array, a: Array, b: Array) -> Array:
    return np.where(compact(condition), compact(a), compact(b))


@_rule.register
def _multiply(op: ops.Multiply, frame: _Frame, y: Value, a: Value, b: Value) -> Array | None:
    for x, other in ((a, b), (b, a)):
        if (factor := frame.known(other)) is not None and not compact(factor).all():
            return _chosen(factor, frame.of(x), _empty(y.shape))
    return _by_index_map(frame, y)


@_rule.register
def _select(op: ops.Select, frame: _Frame, y: Value, *operands: Value) -> Array | None:
    if (condition := frame.known(operands[0])) is None:
        return _by_index_map(frame, y)
    return _chosen(condition, frame.of(operands[1]), frame.of(operands[2]))


@_rule.register(ops.Copy)
@_rule.register(ops.ScatterAdd)
def _moved(op: ops.Movement, frame: _Frame, y: Value, *operands: Value) -> Array | None:
    """With known indices, the op itself moves the set numbers."""
    count = op.data_operands or len(operands)
    data = list(map(frame.of, operands[:count]))
    indices = [each for each in map(frame.known, operands[count:]) if each is not None]
    if count + len(indices) < len(operands):
        return _by_index_map(frame, y)
    frame.sets.spend(0 if isinstance(op, ops.View) else y.size / 16)
    if not isinstance(op, ops.ScatterAdd):
        return np.asarray(op.evaluate(*data, *indices))
    places = np.arange(y.size).reshape(y.shape)
    inside = ((indices[0] >= 0) & (indices[0] < op.extents(y.shape, indices[0].shape))).all(-1)
    targets = ops.Gather(op.batch_axes).evaluate(places, indices[0])[inside].ravel()
    added = frame.sets.grouped(targets, data[1][inside].ravel(), y.size)
    return frame.sets.union(data[0], added.reshape(y.shape))


@_rule.register
def _running(op: ops.CumulativeSum, frame: _Frame, y: Value, x: Value) -> Array:
    sets = np.array(frame.of(x))
    line = np.moveaxis(sets, op.axis, 0)[:: -1 if op.backwards else 1]
    for doubling in range(max(len(line) - 1, 0).bit_length()):
        line[2**doubling :] = frame.sets.union(line[2**doubling :], line[: -(2**doubling)])
    return sets


@_rule.register
def _solve(op: ops.LinearSolve, frame: _Frame, y: Value, *operands: Value) -> Array | None:
    *system, b = operands
    if y.shape != b.shape or any(compact(frame.of(x)).any() for x in system):
        return None
    return frame.sets.along(frame.of(b), [b.ndim - 2])


@_rule.register
def _convolution(op: Convolution, frame: _Frame, y: Value, x: Value, kernel: Value) -> Array:
    """The features mix, and so do the positions within reach, one axis after the other."""
    sets = frame.sets.along(frame.of(x), [x.ndim - 1])
    for axis, (sweep, window) in enumerate(zip(op.sweeps, kernel.shape, strict=False), 1):
        frame.sets.spend(sets.size * window)
        at = np.add.outer(
            np.arange(y.shape[axis]) * sweep.stride, np.arange(window) * sweep.kernel_dilation
        )
        source, between = np.divmod(at - sweep.low, sweep.input_dilation)
        inside = (between == 0) & (source >= 0) & (source < x.shape[axis])
        seen = np.moveaxis(sets, axis, -1).take(source, -1, mode="clip") * inside
        sets = np.moveaxis(frame.sets.along(seen, [sets.ndim])[..., 0], -1, axis)
    return frame.sets.union(
        sets, np.broadcast_to(frame.sets.overall([frame.of(kernel)]), sets.shape)
    )


@_rule.register
def _product(op: ops.DotGeneral, frame: _Frame, y: Value, *operands: Value) -> Array:
    *labels, result = op.labels(*(x.ndim for x in operands))
    terms = []
    for side, indices in enumerate(op.index_map(y.shape, *(x.shape for x in operands))):
        sets, factor = frame.of(operands[side]), frame.known(operands[1 - side])
        if factor is not None and compact(sets).any() and not compact(factor).all():
            joined, has = _through_matrix(op, frame.sets, side, sets, factor, labels)
            terms.append(_placed(joined, [result.index(label) for label in has], y))
        else:
            terms.append(_spread(frame, operands[side], y, indices))
    return frame.sets.union(*terms)


def _through_matrix(
    op: ops.DotGeneral,
    table: ColumnSets,
    side: int,
    sets: Array,
    factor: Array,
    labels: Sequence[Sequence[int]],
) -> tuple[Array, list[int]]:
    """The product with a known factor that has zeros, and the labels of its axes."""

    def stacked(x: Array, at: int) -> tuple[Array, tuple[int, ...]]:
        """With three axes: batch, contracted and free."""
        parts = [op.batching[at], op.contracting[at]]
        parts.append(other_axes(x.ndim, (*parts[0], *parts[1])))
        lengths = [math.prod(x.shape[axis] for axis in part) for part in parts]
        return x.transpose([axis for part in parts for axis in part]).reshape(lengths), parts[2]

    (own, own_free), (matrix, free) = stacked(sets, side), stacked(factor, 1 - side)
    batch, inner, outer = np.nonzero(matrix)
    width = own.shape[2]
    table.spend(len(batch) * width)
    groups = (batch * matrix.shape[2] + outer)[:, None] * width + np.arange(width)
    count = len(matrix) * matrix.shape[2] * width
    joined = table.grouped(groups.ravel(), own[batch, inner].ravel(), count)
    shared = (*op.batching[1 - side], *free)
    shape = [*(factor.shape[axis] for axis in shared), *(sets.shape[axis] for axis in own_free)]
    has = [*(labels[1 - side][axis] for axis in shared), *(labels[side][axis] for axis in own_free)]
    return joined.reshape(shape), has
