"""Folding any ufunc along an axis: as a tree if it is associative, and else as a loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from zymase.ir import Value, ops
from zymase.tracer.arrays.ufuncs import KERNELS

Row: TypeAlias = list[Value]
"""Tensors of one shape that are combined together, such as values and their flags."""
Combine: TypeAlias = Callable[[Row, Row], Row]

ASSOCIATIVE = frozenset(
    [np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin, np.hypot, np.gcd]
    + [np.logaddexp, np.logaddexp2, np.bitwise_and, np.bitwise_or, np.bitwise_xor]
    + [np.logical_and, np.logical_or, np.logical_xor]
)


def joiner(ufunc: np.ufunc) -> Callable[[Value, Value], Value]:
    """`ufunc` on two values of the dtype that it returns."""

    def join(a: Value, b: Value) -> Value:
        joined = KERNELS[ufunc](a, b)
        assert isinstance(joined, Value)
        return ops.convert(joined, a.dtype)

    return join


def _part(row: Row, axis: int, key: slice) -> Row:
    chosen = range(row[0].shape[axis])[key]
    return [ops.slice_axis(x, axis, chosen.start, chosen.stop, chosen.step) for x in row]


def _chained(first: Row, second: Row, axis: int) -> Row:
    if not second[0].shape[axis]:
        return first
    return [ops.concatenate(pair, axis) for pair in zip(first, second, strict=True)]


def fold(ufunc: np.ufunc, combine: Combine, row: Row, axis: int) -> Row:
    """All of an axis that is not empty, combined. The order is free if `ufunc` is associative."""
    if ufunc not in ASSOCIATIVE:
        rows = [ops.move_axis(x, axis, 0) for x in row]
        return ops.for_loop(
            ops.index_constant(rows[0].shape[0] - 1),
            lambda trip, *state: combine(list(state), [ops.row(x, trip + 1) for x in rows]),
            [ops.row(x, 0) for x in rows],
        )
    while half := row[0].shape[axis] // 2:
        pairs = combine(_part(row, axis, slice(half)), _part(row, axis, slice(half, 2 * half)))
        row = _chained(pairs, _part(row, axis, slice(2 * half, None)), axis)
    return [ops.reshape(x, (*x.shape[:axis], *x.shape[axis + 1 :])) for x in row]


def scan(ufunc: np.ufunc, combine: Combine, row: Row, axis: int) -> Row:
    """Each prefix of the axis, combined."""
    if row[0].shape[axis] < 2:
        return row
    if ufunc in ASSOCIATIVE:
        return _tree_scan(combine, row, axis)
    rows = [ops.move_axis(x, axis, 0) for x in row]

    def step(trip: Value, *state: Value) -> Row:
        latest = combine(list(state[: len(rows)]), [ops.row(x, trip + 1) for x in rows])
        written = zip(state[len(rows) :], latest, strict=True)
        return [*latest, *(ops.with_row(x, trip + 1, new) for x, new in written)]

    count = ops.index_constant(rows[0].shape[0] - 1)
    final = ops.for_loop(count, step, [*(ops.row(x, 0) for x in rows), *rows])
    return [ops.move_axis(x, 0, axis) for x in final[len(rows) :]]


def _tree_scan(combine: Combine, row: Row, axis: int) -> Row:
    """Scan the pairs of neighbours, which gives every second prefix, and fill in the others."""
    length = row[0].shape[axis]
    if length < 2:
        return row
    pairs = combine(_part(row, axis, slice(0, -1, 2)), _part(row, axis, slice(1, None, 2)))
    odd = _tree_scan(combine, pairs, axis)
    even = _part(row, axis, slice(1))
    if length > 2:
        before = _part(odd, axis, slice((length - 1) // 2))
        even = _chained(even, combine(before, _part(row, axis, slice(2, None, 2))), axis)
    woven = []
    for a, b in zip(_part(even, axis, slice(length // 2)), odd, strict=True):
        shape = (*a.shape[:axis], 2 * a.shape[axis], *a.shape[axis + 1 :])
        woven.append(ops.reshape(ops.stack([a, b], axis + 1), shape))
    return _chained(woven, _part(even, axis, slice(length // 2, None)), axis)
