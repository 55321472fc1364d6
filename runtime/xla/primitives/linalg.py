"""Factorisations and solves."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from zymase.ir import INDEX, ops
from zymase.ir.ops import determinant, factorizations, spectra
from zymase.runtime.xla.primitives.basic import lower

_UNROLLED = 3
"""Up to this size, calling LAPACK for each matrix of a stack costs more than the arithmetic."""


@lower.register
def _lu(op: ops.LU, a: Any) -> Any:
    factors, _, order = lax.linalg.lu(a)
    return factors, lax.convert_element_type(order, INDEX)


@lower.register
def _lu_solve(op: ops.LUSolve, a: Any, factors: Any, order: Any, b: Any) -> Any:
    solve = functools.partial(
        lax.linalg.triangular_solve,
        factors,
        left_side=True,
        transpose_a=op.adjoint,
        conjugate_a=op.adjoint,
    )
    lower_solve = functools.partial(solve, lower=True, unit_diagonal=True)
    points, batch = jnp.expand_dims(order, -1), a.ndim - 2
    if op.adjoint:
        return lower(ops.ScatterSet(batch), b, lower_solve(solve(b, lower=False)), points)
    return solve(lower_solve(lower(ops.Gather(batch), b, points)), lower=False)


@lower.register
def _triangular_solve(op: ops.TriangularSolve, a: Any, b: Any) -> Any:
    return lax.linalg.triangular_solve(
        a,
        b,
        left_side=op.left_side,
        lower=op.lower,
        transpose_a=op.transpose_a != "NO_TRANSPOSE",
        conjugate_a=op.transpose_a == "ADJOINT",
        unit_diagonal=op.unit_diagonal,
    )


@lower.register
def _cholesky(op: factorizations.Cholesky, a: Any) -> Any:
    factor = lax.linalg.cholesky(a if op.lower else a.mT, symmetrize_input=False)
    return (factor if op.lower else factor.mT,)


@lower.register
def _lu_factors(op: factorizations.LUFactors, a: Any, factors: Any, order: Any) -> Any:
    return (factors,)


@lower.register
def _qr(op: factorizations.QR, a: Any) -> Any:
    return lax.linalg.qr(a, full_matrices=op.full_matrices)


@lower.register
def _eigh(op: spectra.Eigh, a: Any) -> Any:
    return lax.linalg.eigh(a, lower=op.lower, symmetrize_input=False)[::-1]


@lower.register
def _eigvalsh(op: spectra.Eigvalsh, a: Any) -> Any:
    return _eigh(spectra.Eigh(op.lower), a)[:1]


@lower.register(spectra.Eig)
@lower.register(spectra.Eigvals)
def _eig(op: ops.Op, a: Any) -> Any:
    return lax.linalg.eig(
        a, compute_left_eigenvectors=False, compute_right_eigenvectors=isinstance(op, spectra.Eig)
    )


def _without_infinities(a: Any) -> Any:
    """LAPACK's SVD gives up on NaN, but may never return from an infinity."""
    return jnp.where(jnp.isfinite(a), a, np.nan)


@lower.register
def _svd(op: spectra.SVD, a: Any) -> Any:
    return lax.linalg.svd(_without_infinities(a), full_matrices=op.full_matrices)


@lower.register
def _singular_values(op: spectra.SingularValues, a: Any) -> Any:
    return (lax.linalg.svd(_without_infinities(a), full_matrices=False, compute_uv=False),)


@lower.register
def _pseudo_inverse(op: spectra.PseudoInverse, a: Any, p: Any) -> Any:
    return (p,)


@lower.register
def _slogdet(op: determinant.SignedLogDet, a: Any, factors: Any, order: Any) -> Any:
    pivots = jnp.diagonal(factors, axis1=-2, axis2=-1)
    swaps = jnp.triu(order[..., :, None] > order[..., None, :]).sum((-2, -1))
    sign = jnp.sign(pivots).prod(-1) * (1 - 2 * (swaps % 2)).astype(a.dtype)
    singular = (pivots == 0).any(-1)
    size = jnp.log(abs(pivots)).sum(-1)
    return jnp.where(singular, 0, sign), jnp.where(singular, -np.inf, size)


@lower.register
def _det(op: determinant.Det, a: Any) -> Any:
    """Through the logarithm, as in NumPy, so that no partial product overflows."""
    if 0 < a.shape[-1] <= _UNROLLED:
        return (_small_det(a),)
    sign, size = _slogdet(determinant.SignedLogDet(), a, *_lu(ops.LU(), a))
    return (sign * jnp.exp(size).astype(a.dtype),)


def _small_det(a: Any) -> Any:
    """Elimination with partial pivoting, one element of the matrix at a time."""
    n, det = a.shape[-1], jnp.ones(a.shape[:-2], a.dtype)
    rows = [[a[..., i, j] for j in range(n)] for i in range(n)]
    while rows:
        top, *rows = rows
        for i, row in enumerate(rows):
            larger = abs(row[0]) > abs(top[0])
            rows[i] = [jnp.where(larger, -x, y) for x, y in zip(top, row, strict=True)]
            top = [jnp.where(larger, y, x) for x, y in zip(top, row, strict=True)]
        det, pivot = det * top[0], jnp.where(top[0] == 0, 1, top[0])
        rows = [[row[j] - row[0] / pivot * top[j] for j in range(1, len(row))] for row in rows]
    return det


@lower.register
def _adjugate(op: determinant.Adjugate, a: Any) -> Any:
    """From one factorisation, `det * inv` is accurate however ill-conditioned the matrix is."""
    diagonal = jnp.eye(a.shape[-1], dtype=bool)
    identity = jnp.broadcast_to(diagonal, a.shape).astype(a.dtype)
    det = _det(determinant.Det(), a)[0][..., None, None]
    factors, order = _lu(ops.LU(), a)
    usual = det * _lu_solve(ops.LUSolve(), a, factors, order, identity)
    holds = (jnp.isfinite(usual) & (det != 0)).all((-2, -1), keepdims=True)

    def where_singular() -> Any:
        u, s, vh = _svd(spectra.SVD(), a)
        others = jnp.where(diagonal, 1, s[..., None]).prod(-2, keepdims=True).astype(a.dtype)
        turn = _det(determinant.Det(), u @ vh)[0][..., None, None]
        return jnp.where(holds, usual, turn * (u * others @ vh).conj().mT)

    with jax.default_matmul_precision("highest"):
        return (lax.cond(holds.all(), lambda: usual, where_singular),)
