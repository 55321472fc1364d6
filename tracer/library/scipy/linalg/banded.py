"""Banded systems, by Gaussian elimination with partial pivoting, in time linear in their size."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import scipy.linalg
from numpy.linalg import LinAlgError

from zymase.ir import Value, ops
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.conversion import integers, value_of
from zymase.tracer.arrays.dispatch import implements
from zymase.tracer.library.numpy.linalg import solved
from zymase.tracer.library.numpy.operands import counting
from zymase.tracer.library.scipy.linalg.systems import taken
from zymase.tracer.state.checks import check


def _rows(bands: Value, below: int, above: int) -> Value:
    """Row `i` of the matrix, from column `i - below` to column `i + above`."""
    padded = TracedArray(ops.pad_axis(bands, bands.ndim - 1, below, above))
    row, place = counting(bands.shape[-1])[:, None], counting(bands.shape[-2])
    return value_of(padded[..., below + above - place, row + place])


def _eliminated(rows: Value, b: Value, below: int) -> Value:
    """The rows of the triangular factor from the diagonal on, each with its right-hand sides.

    Each trip takes in a row and gives out the best pivot, so `below` rows are always waiting. The
    first to wait are rows of the identity, for unknowns that stand before the real ones.
    """
    width = rows.shape[1]
    system = ops.pad_axis(ops.concatenate([rows, b], 1), 0, 0, below)
    count, length = system.shape

    def step(trip: Value, waiting: Value, done: Value) -> list[Value]:
        new = ops.row(system, trip)
        candidates = ops.concatenate([waiting, ops.repeated(new, 1)])
        best = value_of(abs(TracedArray(candidates)[:, 0]).argmax())
        pivot = ops.row(candidates, best)
        others = ops.slice_axis(ops.with_row(candidates, best, new), 0, 0, below)
        ratios = ops.slice_axis(others, 1, 0, 1) / ops.broadcast_to(ops.row(pivot, 0), (below, 1))
        others -= ops.broadcast_to(ratios, others.shape) * ops.repeated(pivot, below)
        band = ops.pad_axis(ops.slice_axis(others, 1, 1, width), 1, 0, 1)
        waiting = ops.concatenate([band, ops.slice_axis(others, 1, width, length)], 1)
        return [waiting, ops.with_row(done, trip, pivot)]

    state = [ops.constant(np.eye(below, length), b.dtype), ops.zeros(system.type)]
    return ops.slice_axis(ops.for_loop(ops.index_constant(count), step, state)[1], 0, below, count)


def _substituted(factor: Value, b: Value) -> Value:
    """The solution of an upper triangular system whose rows are given from the diagonal on."""
    (n, width), columns = factor.shape, b.shape[1]

    def step(trip: Value, later: Value, x: Value) -> list[Value]:
        row = ops.row(factor, n - 1 - trip)
        terms = ops.broadcast(ops.slice_axis(row, 0, 1, width), later.shape, [0]) * later
        rest = ops.row(b, n - 1 - trip) - ops.reduce_sum(terms, [0])
        found = rest / ops.repeated(ops.row(row, 0), columns)
        later = ops.slice_axis(ops.concatenate([ops.repeated(found, 1), later]), 0, 0, width - 1)
        return [later, ops.with_row(x, n - 1 - trip, found)]

    state = [ops.zeros(b.type.with_shape((width - 1, columns))), ops.zeros(b.type)]
    return ops.for_loop(ops.index_constant(n), step, state)[1]


def _solve(below: int, rows: Value, b: Value) -> Value:
    if not b.size:
        return b
    if b.ndim > 2:

        def step(trip: Value, x: Value) -> list[Value]:
            return [ops.with_row(x, trip, _solve(below, ops.row(rows, trip), ops.row(b, trip)))]

        return ops.for_loop(ops.index_constant(b.shape[0]), step, [ops.zeros(b.type)])[0]
    system, width = _eliminated(rows, b, below), rows.shape[1]
    check(ops.slice_axis(system, 1, 0, 1).ne(0), LinAlgError, "singular matrix")
    factor = ops.slice_axis(system, 1, 0, width)
    return _substituted(factor, ops.slice_axis(system, 1, width, system.shape[1]))


@implements(scipy.linalg.solve_banded)
def solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> TracedArray:
    below, above = integers(l_and_u, "the number of diagonals")
    bands, right = taken(ab, b, check_finite=check_finite)
    if bands.ndim < 2 or bands.shape[-2] != below + above + 1:
        raise ValueError("invalid values for the number of lower and upper diagonals")
    return solved(functools.partial(_solve, below), _rows(bands, below, above), TracedArray(right))
