"""Linear systems, the factorisations that solve them, and how SciPy takes matrices."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
from numpy.linalg import LinAlgError

from zymase.ir import DType, Value, ops
from zymase.ir.ops.determinant import Det
from zymase.ir.ops.factorizations import LUFactors
from zymase.ir.ops.matrices import (
    hermitian_from,
    identity_like,
    in_triangle,
    main_diagonal,
    per_matrix,
    per_row,
    triangle,
)
from zymase.tracer.arrays.array import TracedArray, result
from zymase.tracer.arrays.conversion import asarray, contents, value_of
from zymase.tracer.arrays.dispatch import implements, unsupported
from zymase.tracer.library.numpy import decompositions
from zymase.tracer.library.numpy.linalg import checked_solve, solved
from zymase.tracer.state.checks import check

_TRANSPOSES = {
    **dict.fromkeys((0, "N"), "NO_TRANSPOSE"),
    **dict.fromkeys((1, "T"), "TRANSPOSE"),
    **dict.fromkeys((2, "C"), "ADJOINT"),
}


@functools.cache
def _result_dtype(function: Any, *dtypes: DType) -> DType:
    """SciPy's choice differs between its functions, and between its versions."""
    dtype: DType = function(*(np.eye(2, dtype=each) for each in dtypes)).dtype
    return dtype


def taken(*operands: Any, check_finite: Any, like: Any = None) -> list[Value]:
    """The operands in the dtype that the function `like` computes in, or else LAPACK."""
    arrays = [asarray(x) for x in operands]
    dtypes = [x.dtype for x in arrays]
    dtype = _result_dtype(like, *dtypes) if like else np.result_type(*dtypes, np.float32)
    if check_finite:
        for x in arrays:
            check(ops.is_finite(x.value), ValueError, "array must not contain infs or NaNs")
    return [value_of(x, dtype) for x in arrays]


def as_square(a: Value) -> Value:
    a = ops.reshape(a, (1, 1)) if a.size == 1 and a.ndim < 2 else a
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"expected square matrix, not shape {a.shape}")
    return a


def _transpose(trans: Any) -> str:
    name = _TRANSPOSES.get(contents(trans, "a choice of transposition"))
    if name is None:
        raise ValueError(f"trans must be 0, 1 or 2, not {trans!r}")
    return name


def _cholesky_solve(factor: Value, b: Value, lower: bool) -> Value:
    for transpose in ("NO_TRANSPOSE", "ADJOINT")[:: 1 if lower else -1]:
        b = ops.TriangularSolve(lower=lower, transpose_a=transpose)(factor, b)
    return b


def _solver(structure: str | None, lower: bool) -> Callable[[Value, Value], Value]:
    """It reads only the elements that a matrix of this structure needs."""

    def solver(a: Value, b: Value) -> Value:
        match structure:
            case "pos" | "positive definite":
                return _cholesky_solve(decompositions.checked_cholesky(a, lower), b, lower)
            case "sym" | "symmetric":
                a = ops.select(in_triangle(a, lower), a, ops.matrix_transpose(a))
            case "her" | "hermitian":
                a = hermitian_from(a, lower)
            case "upper triangular" | "lower triangular":
                a = triangle(a, structure == "lower triangular")
            case "diagonal" | "tridiagonal":
                depth = ops.Abs()(ops.iota(a.shape, a.ndim - 2) - ops.iota(a.shape, a.ndim - 1))
                a = ops.select(depth <= int(structure == "tridiagonal"), a, 0)
            case _ if structure not in (None, "gen", "general", "banded"):
                raise ValueError(f"{structure} is not a recognized matrix structure")
        return checked_solve(a, b)

    return solver


@implements(scipy.linalg.solve)
def solve(
    a: Any,
    b: Any,
    lower: Any = False,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    assume_a: str | None = None,
    transposed: Any = False,
) -> TracedArray:
    matrix, right = taken(a, b, check_finite=check_finite, like=scipy.linalg.solve)
    matrix, right = as_square(matrix), ops.reshape(right, right.shape or (1,))
    if transposed and (matrix.dtype.kind == "c" or assume_a not in (None, "gen", "general")):
        raise unsupported("`transposed` for a complex or structured matrix", "Pass its transpose")
    matrix = ops.matrix_transpose(matrix) if transposed else matrix
    return solved(_solver(assume_a, bool(lower)), matrix, TracedArray(right))


@implements(scipy.linalg.inv)
def inv(
    a: Any,
    overwrite_a: Any = False,
    check_finite: Any = True,
    *,
    assume_a: str | None = None,
    lower: Any = False,
) -> TracedArray:
    x = as_square(*taken(a, check_finite=check_finite, like=scipy.linalg.inv))
    return TracedArray(_solver(assume_a, bool(lower))(x, identity_like(x)))


@implements(scipy.linalg.det)
def det(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> TracedArray:
    return result(Det()(as_square(*taken(a, check_finite=check_finite, like=scipy.linalg.det))))


@implements(scipy.linalg.solve_triangular)
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> TracedArray:
    matrix, right = taken(a, b, check_finite=check_finite)
    if not unit_diagonal and right.size:
        check(main_diagonal(as_square(matrix)).ne(0), LinAlgError, "singular matrix")
    op = ops.TriangularSolve(True, bool(lower), bool(unit_diagonal), _transpose(trans))
    return solved(op, as_square(matrix), TracedArray(right))


@implements(scipy.linalg.cholesky)
def cholesky(
    a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True
) -> TracedArray:
    x = as_square(*taken(a, check_finite=check_finite))
    return TracedArray(decompositions.checked_cholesky(x, bool(lower)))


@implements(scipy.linalg.cho_factor)
def cho_factor(
    a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True
) -> tuple[TracedArray, bool]:
    """SciPy leaves the other triangle unspecified. Here it is zero."""
    return cholesky(a, lower, check_finite=check_finite), bool(lower)


@implements(scipy.linalg.cho_solve)
def cho_solve(
    c_and_lower: Any, b: Any, overwrite_b: Any = False, check_finite: Any = True
) -> TracedArray:
    c, lower = c_and_lower
    factor, right = taken(c, b, check_finite=check_finite)
    flag = asarray(lower)
    if flag.value.splat is not None:
        solver = functools.partial(_cholesky_solve, lower=bool(flag.value.splat))
        return solved(solver, as_square(factor), TracedArray(right))
    # Some versions of SciPy give the flag as an array, which is then a run-time input.
    flipped = ops.conj(ops.matrix_transpose(as_square(factor)))
    factor = ops.select(per_matrix(value_of(flag, bool), factor), factor, flipped)
    return solved(functools.partial(_cholesky_solve, lower=True), factor, TracedArray(right))


def _row_exchanges(given: Value, from_order: bool) -> tuple[Value, Value]:
    """LAPACK's list of rows to exchange in turn, and the order that results. One is `given`."""
    last, n = given.ndim - 1, given.shape[-1]
    position = ops.iota(given.shape, last)

    def pick(x: Value, where: Value) -> Value:
        return per_matrix(ops.reduce_sum(ops.select(where, x, 0), [last]), x)

    def exchange(trip: Value, swaps: Value, order: Value) -> list[Value]:
        here = position.eq(ops.broadcast_to(trip, given.shape))
        there = (order if from_order else position).eq(pick(given, here))
        order = ops.select(here, pick(order, there), ops.select(there, pick(order, here), order))
        return [ops.select(here, pick(position, there), swaps), order]

    swaps, order = ops.for_loop(ops.index_constant(n), exchange, [position, position])
    return swaps, order


def _lu(a: Any, check_finite: Any) -> tuple[Value, Value]:
    (x,) = taken(a, check_finite=check_finite)
    if x.ndim >= 2 and x.shape[-1] != x.shape[-2]:
        raise unsupported("the LU factorisation of a matrix that is not square")
    factors, order = ops.LU().emit(as_square(x))
    return LUFactors().emit(as_square(x), factors, order)[0], order


@implements(scipy.linalg.lu_factor)
def lu_factor(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    factors, order = _lu(a, check_finite)
    swaps = _row_exchanges(order, from_order=True)[0]
    return TracedArray(factors), TracedArray(ops.convert(swaps, np.int32))


@implements(scipy.linalg.lu)
def lu(a: Any, permute_l: Any = False, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    factors, order = _lu(a, check_finite)
    lower = triangle(factors, lower=True, strict=True) + identity_like(factors)
    upper = TracedArray(triangle(factors, lower=False))
    if permute_l:
        return TracedArray(ops.take(lower, ops.ArgSort()(order), order.ndim - 1)), upper
    p = ops.matrix_transpose(per_row(order, factors).eq(ops.iota(factors.shape, order.ndim)))
    return TracedArray(ops.convert(p, ops.real(factors).dtype)), TracedArray(lower), upper


@implements(scipy.linalg.lu_solve)
def lu_solve(
    lu_and_piv: Any, b: Any, trans: Any = 0, overwrite_b: Any = False, check_finite: Any = True
) -> TracedArray:
    packed, swaps = lu_and_piv
    taken(b, check_finite=check_finite)
    matrix, right = taken(packed, b, check_finite=False)
    transpose = _transpose(trans)
    order = _row_exchanges(value_of(swaps, np.int64), from_order=False)[1]
    lower = ops.TriangularSolve(lower=True, unit_diagonal=True, transpose_a=transpose)
    upper = ops.TriangularSolve(lower=False, transpose_a=transpose)

    def solver(factors: Value, x: Value) -> Value:
        rows, stack = ops.broadcast_to(order, factors.shape[:-1]), factors.ndim - 2
        if transpose == "NO_TRANSPOSE":
            return upper(factors, lower(factors, ops.take(x, rows, stack)))
        return ops.take(lower(factors, upper(factors, x)), ops.ArgSort()(rows), stack)

    return solved(solver, as_square(matrix), TracedArray(right))
