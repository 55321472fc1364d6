"""Helpers for ops on stacks of matrices, whose last two axes are the matrix."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zymase.ir import Array, Flags, Op, TensorType, Value, Values, ops, other_axes
from zymase.ir.builder import closure
from zymase.ir.ops.base import Primitive, Tangents
from zymase.ir.ops.context import transforms
from zymase.ir.ops.tangent import Tangent, strong_zero


def require_matrices(op: Op, a: TensorType) -> None:
    op.require(a.ndim >= 2, "takes matrices")
    op.require(a.inexact and a.dtype != np.float16, "takes single or double precision")


def require_square(op: Op, a: TensorType) -> None:
    require_matrices(op, a)
    op.require(a.shape[-1] == a.shape[-2], "takes square matrices")


def hermitian_transpose(a: Value) -> Value:
    return ops.conj(ops.matrix_transpose(a))


def _below_diagonal(a: Value) -> Value:
    """How far below the diagonal each element stands."""
    return ops.iota(a.shape, a.ndim - 2) - ops.iota(a.shape, a.ndim - 1)


def on_diagonal(a: Value) -> Value:
    return _below_diagonal(a).eq(0)


def in_triangle(a: Value, lower: bool, strict: bool = False) -> Value:
    depth = _below_diagonal(a)
    return depth >= int(strict) if lower else depth <= -int(strict)


def triangle(a: Value, lower: bool, strict: bool = False) -> Value:
    return ops.select(in_triangle(a, lower, strict), a, 0)


def identity_like(a: Value) -> Value:
    return ops.convert(on_diagonal(a), a.dtype)


def main_diagonal(a: Value) -> Value:
    rows, columns = a.shape[-2:]
    flat = ops.reshape(a, (*a.shape[:-2], rows * columns))
    stop = min(flat.shape[-1], columns * columns)
    return ops.slice_axis(flat, flat.ndim - 1, 0, stop, columns + 1)


def hermitian_from(a: Value, lower: bool) -> Value:
    """The Hermitian matrix that one triangle of `a` stands for."""
    whole = ops.select(in_triangle(a, lower), a, hermitian_transpose(a))
    return ops.select(on_diagonal(a), real_part(a), whole) if a.dtype.kind == "c" else whole


def real_part(a: Value) -> Value:
    """The real part of `a`, in the dtype of `a`."""
    return ops.convert(ops.real(a), a.dtype)


def submatrix(a: Value, rows: slice = slice(None), columns: slice = slice(None)) -> Value:
    *stack, all_rows, all_columns = map(range, a.shape)
    return ops.slice_ranges(a, [*stack, all_rows[rows], all_columns[columns]])


def per_row(numbers: Value, a: Value) -> Value:
    """One number for each row of `a`, in the shape of `a`."""
    return ops.broadcast(numbers, a.shape, range(a.ndim - 1))


def per_column(numbers: Value, a: Value) -> Value:
    return ops.broadcast(numbers, a.shape, other_axes(a.ndim, [a.ndim - 2]))


def per_matrix(numbers: Value, a: Value) -> Value:
    return ops.broadcast(numbers, a.shape, range(numbers.ndim))


def over_matrix(reduction: type[ops.Reduce], a: Value) -> Value:
    return ops.reduce(reduction, a, [a.ndim - 2, a.ndim - 1])


def mixed(raw: Value, source: Tangent, kept: Sequence[int]) -> Tangent:
    """`raw` as a tangent. It is linear in `source`, and mixes all but the `kept` axes of it."""

    def reached(flags: Value) -> Value:
        return ops.broadcast(ops.reduce_sum(flags, other_axes(flags.ndim, kept)), raw.shape, kept)

    if strong_zero.get():
        raw = ops.select(reached(source.value.ne(0)) | ops.is_finite(raw), raw, 0)
    return Tangent.masked(raw, None if source.live is None else reached(source.live), cleared=False)


class MatrixFunction(Primitive):
    """A function of each matrix in its first operand. Any other operands are constant to it.

    A subclass gives its differential. The reverse rule is the transpose of that.
    """

    cheap = False

    def __call__(self, *operands: Value) -> Value:
        """For an op that has one result."""
        (result,) = self.emit(*operands)
        return result

    def differential(self, *arguments: Any, **_: Any) -> Values:
        """`(da, *operands, *results)` to the tangents of the results."""
        raise NotImplementedError

    def evaluate(self, *arguments: Any, **_: Any) -> Sequence[Any]:
        """The results for one matrix. Where this raises `LinAlgError`, they are NaN."""
        raise NotImplementedError

    def run(self, *arrays: Array) -> Sequence[Any]:
        types = self.result_types(*(TensorType(x.shape, x.dtype) for x in arrays))
        results = [np.full(y.shape, np.nan, y.dtype) for y in types]
        for at in np.ndindex(arrays[0].shape[:-2]):
            try:
                parts = self.evaluate(*(x[at] for x in arrays))
            except np.linalg.LinAlgError:
                continue
            for result, part in zip(results, parts, strict=True):
                result[at] = part
        return results

    def forward(self, tangents: Tangents, operands: Values, results: Values) -> Tangents:
        da = tangents[0]
        if da is None or not da.type.size:
            return [None] * len(results)
        changes = self.differential(da.value, *operands, *results)
        return [mixed(change, da, range(da.type.ndim - 2)) for change in changes]

    def reverse(
        self, cotangents: Tangents, wanted: Flags, operands: Values, results: Values
    ) -> Tangents:
        pulled = None
        if wanted[0] and operands[0].size:
            pulled = _transposed(
                lambda da: self.differential(da, *operands, *results), operands[0].type, cotangents
            )
        return [pulled, *[None] * (len(operands) - 1)]

    def vectorize(self, size: int, batched: Flags, operands: Values) -> Values:
        return self.emit(*ops.all_batched(size, batched, operands))


def _transposed(
    linear: Callable[[Value], Values], type: TensorType, cotangents: Tangents
) -> Tangent | None:
    """Apply the transpose of a linear function, whose argument has this type."""
    function, captured = closure(linear, [type])
    wanted = [True, *[False] * len(captured)]
    arguments = [ops.zeros(type), *captured]
    pulled = transforms.get().pull_back(function, arguments, wanted, cotangents)[1][0]
    return pulled and Tangent.masked(pulled.raw, pulled.live, pulled.cleared)
