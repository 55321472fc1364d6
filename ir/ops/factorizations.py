"""Cholesky, LU and QR. A factorisation that fails gives NaN."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import Array, TensorType, Value, Values, ops
from zymase.ir.ops.matrices import (
    MatrixFunction,
    hermitian_from,
    hermitian_transpose,
    identity_like,
    on_diagonal,
    real_part,
    require_matrices,
    require_square,
    submatrix,
    triangle,
)
from zymase.ir.syntax import Signature


class Cholesky(MatrixFunction):
    """Reads one triangle, and gives the factor in that triangle and zeros in the other."""

    name = "stablehlo.cholesky"
    lower: bool = True

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        (a,) = types
        require_square(self, a)
        return (a,)

    def evaluate(self, a: Array) -> Sequence[Any]:
        return (np.linalg.cholesky(a, upper=not self.lower),)

    def differential(self, da: Value, a: Value, factor: Value) -> Values:
        change = hermitian_from(da, self.lower)
        for left_side in (True, False):
            transpose = "NO_TRANSPOSE" if left_side == self.lower else "ADJOINT"
            change = ops.TriangularSolve(left_side, self.lower, False, transpose)(factor, change)
        half = ops.select(on_diagonal(a), 0.5 * change, triangle(change, self.lower))
        return (ops.matmul(factor, half) if self.lower else ops.matmul(half, factor),)

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        lower = str(self.lower).lower()
        return f"{self.name} {operands[0]}, lower = {lower} : {signature.results[0]}"


class LUFactors(MatrixFunction):
    """Takes `(a, factors, order)`, as `LUSolve` does, and gives `factors` as a function of `a`."""

    name = "zymase.lu_factors"

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        a, *lu = types
        self.require(tuple(lu) == ops.LU().result_types(a), "the factors do not fit the matrix")
        return (a,)

    def evaluate(self, a: Array, factors: Array, order: Array) -> Sequence[Any]:
        return (factors,)

    def differential(
        self, da: Value, a: Value, given: Value, order: Value, factors: Value
    ) -> Values:
        change = ops.TriangularSolve(unit_diagonal=True)(factors, ops.take(da, order, a.ndim - 2))
        change = ops.TriangularSolve(left_side=False, lower=False)(factors, change)
        below, above = triangle(change, True, strict=True), triangle(change, False)
        below += ops.matmul(triangle(factors, True, strict=True), below)
        return (below + ops.matmul(above, triangle(factors, False)),)


class QR(MatrixFunction):
    """Gives `(q, r)` by Householder reflections, with LAPACK's signs."""

    name = "zymase.qr"
    full_matrices: bool = False

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        (a,) = types
        require_matrices(self, a)
        *stack, m, n = a.shape
        k = m if self.full_matrices else min(m, n)
        return a.with_shape((*stack, m, k)), a.with_shape((*stack, k, n))

    def evaluate(self, a: Array) -> Sequence[Any]:
        return np.linalg.qr(a, "complete" if self.full_matrices else "reduced")

    def differential(self, da: Value, a: Value, q: Value, r: Value) -> Values:
        m, n = a.shape[-2:]
        lead = slice(min(m, n))
        q, r = submatrix(q, columns=lead), submatrix(r, lead)
        divide = ops.TriangularSolve(left_side=False, lower=False)
        quotient = divide(submatrix(r, columns=lead), submatrix(da, columns=lead))
        inner = ops.matmul(hermitian_transpose(q), quotient)
        below = triangle(inner, lower=True, strict=True)
        turn = below - hermitian_transpose(below)
        if a.dtype.kind == "c":  # The diagonal of `r` stays real.
            turn = ops.select(on_diagonal(inner), inner - real_part(inner), turn)
        dq = ops.matmul(q, turn - inner) + quotient if m > n else ops.matmul(q, turn)
        dr = triangle(ops.matmul(hermitian_transpose(q), da) - ops.matmul(turn, r), lower=False)
        if not self.full_matrices or m <= n:
            return dq, dr
        whole = ops.concatenate([dq, _complement_change(q, dq)], a.ndim - 1)
        return whole, ops.pad_axis(dr, a.ndim - 2, 0, m - n)


def _complement_change(q: Value, dq: Value) -> Value:
    """The tangent of the columns that complete `q`.

    A product of `n` reflections differs from the identity by a matrix of rank `n`. So its other
    columns differ by `offset @ z`, where `offset` is the difference in the first `n`.
    """
    top, bottom = slice(q.shape[-1]), slice(q.shape[-1], None)
    offset = q - identity_like(q)
    square = submatrix(offset, top)
    z = ops.solve(square, hermitian_transpose(submatrix(q, bottom)), adjoint=True)
    moved = hermitian_transpose(submatrix(dq, bottom))
    moved -= ops.matmul(hermitian_transpose(submatrix(dq, top)), z)
    return ops.matmul(dq, z) + ops.matmul(offset, ops.solve(square, moved, adjoint=True))
