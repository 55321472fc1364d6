"""Determinants, with derivatives that hold at singular matrices too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import Array, TensorType, Value, Values, ops, real_dtype
from zymase.ir.ops.matrices import (
    MatrixFunction,
    identity_like,
    over_matrix,
    per_column,
    per_matrix,
    per_row,
    real_part,
    require_square,
    submatrix,
)
from zymase.ir.ops.spectra import SVD

_CLOSED_FORM = 3
"""The largest size at which cofactors are written out as polynomials."""


class SignedLogDet(MatrixFunction):
    """Takes `(a, factors, order)`, as `LUSolve` does, and gives `(sign, log(abs(det)))`."""

    name = "zymase.slogdet"

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        a, *lu = types
        self.require(tuple(lu) == ops.LU().result_types(a), "the factors do not fit the matrix")
        return a.with_shape(a.shape[:-2]), TensorType(a.shape[:-2], real_dtype(a.dtype))

    def evaluate(self, a: Array, factors: Array, order: Array) -> Sequence[Any]:
        return np.linalg.slogdet(a)

    def differential(
        self, da: Value, a: Value, factors: Value, order: Value, sign: Value, size: Value
    ) -> Values:
        inverse = ops.LUSolve()(a, factors, order, identity_like(a))
        trace = over_matrix(ops.ReduceSum, ops.matrix_transpose(inverse) * da)
        turn = sign * (trace - real_part(trace)) if a.dtype.kind == "c" else ops.zeros(sign.type)
        return turn, ops.real(trace)


class Det(MatrixFunction):
    name = "zymase.det"

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        (a,) = types
        require_square(self, a)
        return (a.with_shape(a.shape[:-2]),)

    def evaluate(self, a: Array) -> Sequence[Any]:
        return (np.linalg.det(a),)

    def differential(self, da: Value, a: Value, det: Value) -> Values:
        small = a.shape[-1] <= _CLOSED_FORM
        adjugate = _small_adjugate(a) if small else Adjugate()(a)
        return (over_matrix(ops.ReduceSum, ops.matrix_transpose(adjugate) * da),)


class Adjugate(MatrixFunction):
    """`det(a) * inv(a)`, and its limit at singular matrices."""

    name = "zymase.adjugate"

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        (a,) = types
        require_square(self, a)
        self.require(a.shape[-1] > _CLOSED_FORM, "takes larger matrices")
        return (a,)

    def evaluate(self, a: Array) -> Sequence[Any]:
        u, s, vh = SVD().evaluate(a)
        others = np.where(np.eye(len(s), dtype=bool), 1, s).prod(-1)
        return (np.linalg.det(u @ vh) * (u * others @ vh).conj().T,)

    def decompose(self, *operands: Value) -> Values:
        return (_smooth_adjugate(*operands),)


def _smooth_adjugate(a: Value) -> Value:
    """The adjugate, without dividing by the smallest pivots.

    Complete pivoting moves those into a last block, whose adjugate is a polynomial. So all
    derivatives hold where the rank falls short by no more than the size of that block.
    """
    times, fixed = ops.matmul, ops.IgnoreDerivatives()(a)
    rows, columns, degenerate = _complete_pivoting(fixed)
    b = times(rows, times(a, columns))
    lead, rest = slice(-_CLOSED_FORM), slice(-_CLOSED_FORM, None)
    corner, beside, below = (submatrix(b, *at) for at in [(lead, lead), (lead, rest), (rest, lead)])
    corner = ops.select(per_matrix(degenerate, corner), identity_like(corner), corner)
    inverse = ops.solve(corner, identity_like(corner))
    x, y = ops.solve(corner, beside), times(below, inverse)
    schur = submatrix(b, rest, rest) - times(below, x)
    small = _small_adjugate(schur)
    small_det = over_matrix(ops.ReduceSum, submatrix(times(schur, small), slice(1), slice(1)))
    one, last = identity_like(schur), a.ndim - 1
    left, right = ops.concatenate([-x, one], last - 1), ops.concatenate([-y, one], last)
    scaled = inverse * per_matrix(small_det, inverse)
    block = ops.embed(scaled, [range(n) for n in scaled.shape], a.shape)
    whole = times(columns, times(block + times(left, times(small, right)), rows))
    sign, size = SignedLogDet().emit(corner, *ops.LU().emit(corner))
    factor = Det()(times(columns, rows)) * sign * ops.convert(ops.Exp()(size), a.dtype)
    # At lower ranks the adjugate and its first two derivatives vanish, and the next is NaN.
    step = over_matrix(ops.ReduceSum, ops.real(a - fixed))
    vanishing = ops.convert(ops.Power()(step, ops.full(step.type, _CLOSED_FORM - 0.5)), a.dtype)
    return ops.select(
        per_matrix(degenerate, a), per_matrix(vanishing, a), whole * per_matrix(factor, a)
    )


def _small_adjugate(a: Value) -> Value:
    n, axes = a.shape[-1], (a.ndim - 2, a.ndim - 1)
    if n == 1:
        return ops.full(a.type, 1)
    if n == 2:
        signs = ops.broadcast_to(ops.constant([[1, -1], [-1, 1]], a.dtype), a.shape)
        return ops.matrix_transpose(ops.Reverse(axes)(a)) * signs

    def rolled(*shifts: int) -> Value:
        x = a
        for axis, by in zip(axes, shifts, strict=True):
            x = ops.concatenate([ops.slice_axis(x, axis, *at) for at in [(by, n), (0, by)]], axis)
        return x

    return ops.matrix_transpose(rolled(1, 1) * rolled(2, 2) - rolled(1, 2) * rolled(2, 1))


def _complete_pivoting(a: Value) -> tuple[Value, Value, Value]:
    """The permutation matrices for the left and the right of `a` that put large pivots first.

    The third result says where a pivot before the last block is zero.
    """
    n, last = a.shape[-1], a.ndim - 1
    row_number, column_number = ops.iota(a.shape, last - 1), ops.iota(a.shape, last)
    position = row_number * n + column_number

    def eliminate(
        trip: Value, rest: Value, rows: Value, columns: Value, degenerate: Value
    ) -> list[Value]:
        free = per_row(rows >= n, a) & per_column(columns >= n, a)
        size = ops.select(free, ops.Abs()(rest), -1)
        largest = size.eq(per_matrix(over_matrix(ops.ReduceMax, size), a)) | size.ne(size)
        first = over_matrix(ops.ReduceMin, ops.select(largest, position, n * n))
        chosen = position.eq(per_matrix(first, a))
        in_row, in_column = ops.reduce_sum(chosen, [last]), ops.reduce_sum(chosen, [last - 1])
        row = ops.reduce_sum(ops.select(per_row(in_row, a), rest, 0), [last - 1])
        column = ops.reduce_sum(ops.select(per_column(in_column, a), rest, 0), [last])
        pivot = ops.reduce_sum(ops.select(in_column, row, 0), [last - 1])
        column /= per_matrix(ops.select(pivot.eq(0), 1, pivot), column)
        turn = ops.broadcast_to(trip, rows.shape)
        early = ops.broadcast_to(trip < n - _CLOSED_FORM, pivot.shape)
        return [
            rest - per_row(column, a) * per_column(row, a),
            ops.select(in_row, turn, rows),
            ops.select(in_column, turn, columns),
            degenerate | (early & pivot.eq(0)),
        ]

    unplaced = ops.constant(np.full(a.shape[:-1], n))
    start = [a, unplaced, unplaced, ops.constant(np.zeros(a.shape[:-2], bool))]
    _, rows, columns, degenerate = ops.for_loop(ops.index_constant(n), eliminate, start)
    left, right = per_column(rows, a).eq(row_number), per_row(columns, a).eq(column_number)
    return ops.convert(left, a.dtype), ops.convert(right, a.dtype), degenerate
