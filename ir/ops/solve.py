"""Linear solves. A solve takes the matrix as well as its factors, and is differentiated in the
matrix.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zymase.ir import INDEX, Array, Flags, TensorType, Value, Values, ops, other_axes
from zymase.ir.ops.base import LAST, Primitive, SingleOp, Tangents
from zymase.ir.ops.matrices import hermitian_transpose, in_triangle, mixed, require_square
from zymase.ir.ops.tangent import Tangent, total
from zymase.ir.syntax import Signature


class LU(Primitive):
    """Gives `(factors, order)` with `a[order] == lower @ upper`, both packed in `factors`."""

    name = "zymase.lu"
    differentiable = False
    cheap = False

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        (a,) = types
        require_square(self, a)
        return a, TensorType(a.shape[:-1], INDEX)

    def run(self, *arrays: Array) -> Sequence[Any]:
        factors = arrays[0].copy()
        orders = np.broadcast_to(np.arange(factors.shape[-1]), factors.shape[:-1]).copy()
        for at in np.ndindex(factors.shape[:-2]):
            a, order = factors[at], orders[at]
            for k in range(len(a)):
                pivot = k + int(np.argmax(abs(a[k:, k].real) + abs(a[k:, k].imag)))
                a[[k, pivot]], order[[k, pivot]] = a[[pivot, k]], order[[pivot, k]]
                a[k + 1 :, k] /= a[k, k] or 1
                a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
        return factors, orders

    def vectorize(self, size: int, batched: Flags, operands: Values) -> Values:
        return self.emit(*operands)


class LinearSolve(SingleOp):
    """Solves `m @ x == b` or `x @ m == b`, where `m` is made of elements of the first operand.

    `b` is the last operand.
    """

    linear = (LAST,)
    cheap = False

    @property
    def from_left(self) -> bool:
        return True

    def oriented(self, a: Value) -> Value:
        """`a` transposed and conjugated as `m` is. This is its own adjoint."""
        raise NotImplementedError

    def part_read(self, da: Tangent) -> Tangent:
        return da

    def solve_adjoint(self, *operands: Value) -> Value:
        """The solution with the conjugate transpose of `m` in its place."""
        raise NotImplementedError

    def _product(self, x: Value) -> ops.DotGeneral:
        stack = tuple(range(x.ndim - 2))
        return ops.DotGeneral(((x.ndim - 1,), (x.ndim - 2,)), (stack, stack))

    def _solved(self, x: Value, b: Tangent) -> Tangent:
        return mixed(x, b, other_axes(x.ndim, [x.ndim - 1 - self.from_left]))

    def jvp(self, tangents: Tangents, x: Value, *operands: Value) -> Tangent | None:
        da, *_, db = tangents
        if da is not None:
            dm, way = self.part_read(da).moved(self.oriented), 1 if self.from_left else -1
            da = self._product(x).jvp([-dm, None][::way], x, *(operands[0], x)[::way])
        residual = total([da, db])
        return residual and self._solved(self(*operands[:-1], residual.value), residual)

    def vjp(self, index: int, cotangent: Tangent, x: Value, *operands: Value) -> Tangent | None:
        db = self._solved(self.solve_adjoint(*operands[:-1], cotangent.value), cotangent)
        if index:
            return db if index == len(operands) - 1 else None
        factors = (operands[0], x) if self.from_left else (x, operands[0])
        dm = self._product(x).vjp(int(not self.from_left), -db, x, *factors)
        return self.part_read(dm.moved(self.oriented))

    def vectorize(self, size: int, batched: Flags, operands: Values) -> Values:
        *system, b = operands
        if any(batched[:-1]):
            return (self(*ops.all_batched(size, batched, operands)),)
        place = -2 if self.from_left else -3  # One system: the batch is more right-hand sides.
        b = ops.move_axis(b, 0, place)
        merged = (*b.shape[:place], size * b.shape[place + 1], *b.shape[b.ndim + place + 2 :])
        x = self(*system, ops.reshape(b, merged))
        return (ops.move_axis(ops.reshape(x, b.shape), place, 0),)


class LUSolve(LinearSolve):
    """Takes `(a, factors, order, b)` and solves `a @ x == b`, or the same with `a`'s adjoint."""

    name = "zymase.lu_solve"
    adjoint: bool = False

    def infer(self, a: TensorType, lu: TensorType, order: TensorType, b: TensorType) -> TensorType:
        self.require((lu, order) == LU().result_types(a), "the factors do not fit the matrix")
        self.require(b.shape[:-1] == a.shape[:-1] and b.dtype == a.dtype, "b does not fit")
        return b

    def evaluate(self, a: Array, factors: Array, order: Array, b: Array) -> Any:
        transpose = "ADJOINT" if self.adjoint else "NO_TRANSPOSE"
        lower = TriangularSolve(lower=True, unit_diagonal=True, transpose_a=transpose).evaluate
        upper = TriangularSolve(lower=False, transpose_a=transpose).evaluate
        if self.adjoint:
            x = lower(factors, upper(factors, b))
            return np.take_along_axis(x, np.argsort(order)[..., None], -2)
        return upper(factors, lower(factors, np.take_along_axis(b, order[..., None], -2)))

    def oriented(self, a: Value) -> Value:
        return hermitian_transpose(a) if self.adjoint else a

    def solve_adjoint(self, *operands: Value) -> Value:
        return LUSolve(not self.adjoint)(*operands)


class TriangularSolve(LinearSolve):
    """Takes `(a, b)`, and reads one triangle of `a`."""

    name = "stablehlo.triangular_solve"
    left_side: bool = True
    lower: bool = True
    unit_diagonal: bool = False
    transpose_a: str = "NO_TRANSPOSE"
    """Or "TRANSPOSE", or "ADJOINT"."""

    @property
    def from_left(self) -> bool:
        return self.left_side

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        require_square(self, a)
        self.require(self.transpose_a in ("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"), "bad transpose")
        fits = b.ndim == a.ndim and b.shape[:-2] == a.shape[:-2] and b.dtype == a.dtype
        self.require(fits and b.shape[-1 - self.left_side] == a.shape[-1], "b does not fit")
        return b

    def evaluate(self, a: Array, b: Array) -> Any:
        flipped = (self.transpose_a != "NO_TRANSPOSE") == self.left_side
        a = a.conj() if self.transpose_a == "ADJOINT" else a
        a, x = a.mT if flipped else a, np.array(b if self.left_side else b.mT)
        n, downwards = a.shape[-1], self.lower != flipped
        for k in range(n) if downwards else reversed(range(n)):
            row, known = slice(k, k + 1), slice(k) if downwards else slice(k + 1, n)
            x[..., row, :] -= a[..., row, known] @ x[..., known, :]
            if not self.unit_diagonal:
                x[..., row, :] /= a[..., row, row]
        return x if self.left_side else x.mT

    def oriented(self, a: Value) -> Value:
        if self.transpose_a == "NO_TRANSPOSE":
            return a
        return hermitian_transpose(a) if self.transpose_a == "ADJOINT" else ops.matrix_transpose(a)

    def part_read(self, da: Tangent) -> Tangent:
        return da.where(in_triangle(da.raw, self.lower, self.unit_diagonal))

    def solve_adjoint(self, *operands: Value) -> Value:
        a, b = operands
        if self.transpose_a == "NO_TRANSPOSE":
            return replace(self, transpose_a="ADJOINT")(a, b)
        plain = replace(self, transpose_a="NO_TRANSPOSE")
        return plain(a, b) if self.transpose_a == "ADJOINT" else ops.conj(plain(a, ops.conj(b)))

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        flags = ", ".join(
            f"{name} = {str(getattr(self, name)).lower()}"
            for name in ("left_side", "lower", "unit_diagonal")
        )
        attributes = f"{flags}, transpose_a = #stablehlo<transpose {self.transpose_a}>"
        return f'"{self.name}"({", ".join(operands)}) <{{{attributes}}}> : {signature}'


def solve(a: Value, b: Value, adjoint: bool = False) -> Value:
    """Infinite or NaN where `a` is singular."""
    return LUSolve(adjoint)(a, *LU().emit(a), b)
