"""`np.linalg`'s decompositions, and the least-squares solutions that rest on them."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from zymase.ir import Value, ops, real_dtype
from zymase.ir.ops import spectra
from zymase.ir.ops.factorizations import QR, Cholesky
from zymase.ir.ops.matrices import (
    hermitian_from,
    hermitian_transpose,
    main_diagonal,
    over_matrix,
    per_column,
    per_matrix,
    triangle,
)
from zymase.tracer.arrays import views
from zymase.tracer.arrays.array import Kind, TracedArray, result
from zymase.tracer.arrays.conversion import asarray, holds_traced, integer, value_of
from zymase.tracer.arrays.dispatch import implements, unsupported
from zymase.tracer.library.numpy.linalg import matrices, square, working_dtype
from zymase.tracer.state.checks import check
from zymase.tracer.user_code import user_stack_level

_ONE = np.ones((1, 1))
_QRResult: Any = type(np.linalg.qr(_ONE))
_EigResult: Any = type(np.linalg.eig(_ONE))
_EighResult: Any = type(np.linalg.eigh(_ONE))
_SVDResult: Any = type(np.linalg.svd(_ONE))
_UNSET: Any = object()


def checked_cholesky(a: Value, lower: bool) -> Value:
    """As in LAPACK, NaN and infinity spread without an error."""
    factor = Cholesky(lower)(a)
    finite = [
        ops.reduce(ops.ReduceAnd, ops.is_finite(main_diagonal(factor)), [a.ndim - 2]),
        over_matrix(ops.ReduceAnd, ops.is_finite(triangle(a, lower))),
    ]
    check(finite[0] | ~finite[1], LinAlgError, "Matrix is not positive definite")
    return factor


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: Any = False) -> TracedArray:
    return TracedArray(checked_cholesky(square(a), lower=not upper))


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if mode in ("raw", "full", "f", "economic", "e"):
        raise unsupported(f"qr's mode {mode!r}", "Use 'reduced', 'complete' or 'r'")
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"Unrecognized mode '{mode}'")
    q, r = map(TracedArray, QR(mode == "complete").emit(matrices(a)))
    return r if mode == "r" else _QRResult(q, r)


def _is_lower(name: str) -> bool:
    if name.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    return name.upper() == "L"


def _converged(w: Value) -> TracedArray:
    if w.shape[-1] > 2:  # LAPACK has a closed form for the smaller ones.
        check(w.eq(w), LinAlgError, "Eigenvalues did not converge")
    return TracedArray(w)


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    w, v = spectra.Eigh(_is_lower(UPLO)).emit(square(a))
    return _EighResult(_converged(w), TracedArray(v))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> TracedArray:
    return _converged(spectra.Eigvalsh(_is_lower(UPLO))(square(a)))


def _finite(a: Value) -> Value:
    check(ops.is_finite(a), LinAlgError, "Array must not contain infs or NaNs")
    return a


def _general(a: Any) -> Value:
    """A matrix whose eigenvalues will be complex, as they always are from NumPy 2.5 on."""
    x = _finite(square(a))
    if x.dtype.kind == "f" and np.linalg.eigvals(np.eye(1)).dtype.kind == "f":
        warnings.warn(
            "compiled `eig` and `eigvals` always give complex arrays, where this NumPy "
            "gives real ones if all eigenvalues are real. Take `.real`, or use `eigh` if the "
            "matrix is symmetric. Passing a complex matrix silences this",
            RuntimeWarning,
            stacklevel=user_stack_level(),
        )
    return x


@implements(np.linalg.eig)
def eig(a: Any) -> Any:
    return _EigResult(*map(TracedArray, spectra.Eig().emit(_general(a))))


@implements(np.linalg.eigvals)
def eigvals(a: Any) -> TracedArray:
    return TracedArray(spectra.Eigvals()(_general(a)))


def complex_eigenvalues(a: Any) -> TracedArray:
    return TracedArray(spectra.Eigvals()(_finite(square(a))))


def _checked_sizes(s: Value) -> Value:
    check(s.eq(s), LinAlgError, "SVD did not converge")
    return s


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False) -> Any:
    if hermitian:
        return _hermitian_svd(a) if compute_uv else np.sort(abs(eigvalsh(a)))[..., ::-1]
    if not compute_uv:
        return svdvals(a)
    u, s, vh = spectra.SVD(bool(full_matrices)).emit(matrices(a))
    return _SVDResult(*map(TracedArray, (u, _checked_sizes(s), vh)))


def _hermitian_svd(a: Any) -> Any:
    w, u = eigh(a)
    order = np.argsort(abs(w))[..., ::-1]
    w, u = np.take_along_axis(w, order, -1), np.take_along_axis(u, order[..., None, :], -1)
    v = np.where(w[..., None, :] < 0, -u, u)
    return _SVDResult(u, abs(w), TracedArray(hermitian_transpose(value_of(v))))


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> TracedArray:
    return TracedArray(_checked_sizes(spectra.SingularValues()(matrices(x))))


def default_tolerance(a: Value) -> float:
    """Singular values this far below the largest are rounding errors."""
    return max(a.shape[-2:]) * float(np.finfo(a.dtype).eps)


def _significant(s: Value, relative: Any, absolute: Any = 0) -> Value:
    largest = ops.maximum(ops.reduce(ops.ReduceMax, s, [s.ndim - 1]), 0)
    scale, floor = (value_of(x, s.dtype, largest.shape) for x in (relative, absolute))
    return s > per_matrix(floor + scale * largest, s)


def _count(flags: Value) -> Value:
    return ops.reduce_sum(ops.convert(flags, np.intp), [flags.ndim - 1])


def pseudo_inverse(a: Value, relative: Any, absolute: Any = 0) -> tuple[Value, Value]:
    """The inverse on the singular values above the cutoff, and how many those are."""

    def inverted(x: Value) -> tuple[Value, Value, Value]:
        u, s, vh = spectra.SVD().emit(x)
        kept = _significant(s, relative, absolute)
        weights = per_column(ops.convert(ops.select(kept, 1 / s, 0), a.dtype), u)
        return hermitian_transpose(ops.matmul(u * weights, vh)), s, kept

    fixed, s, kept = inverted(ops.IgnoreDerivatives()(a))
    _checked_sizes(s)
    (p,) = spectra.PseudoInverse().emit(a, fixed)
    noise = 8 * default_tolerance(a)
    if (
        holds_traced([relative, absolute])
        or np.any(np.greater(relative, noise))
        or np.any(absolute)
    ):
        # Cutting off more than noise is not the pseudo-inverse of `a`, and has another derivative.
        truncated = _count(_significant(s, noise) & ~kept) > 0
        p = ops.select(per_matrix(truncated, p), inverted(a)[0], p)
    return p, _count(kept)


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: Any = False, *, rtol: Any = _UNSET) -> TracedArray:
    x = hermitian_from(square(a), lower=True) if hermitian else matrices(a)
    if rcond is not None and rtol is not _UNSET:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    if rcond is None:
        rcond = 1e-15 if rtol is _UNSET else default_tolerance(x) if rtol is None else rtol
    return TracedArray(pseudo_inverse(x, rcond)[0])


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, hermitian: Any = False, *, rtol: Any = None) -> Any:
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    x = asarray(A)
    if x.ndim < 2:
        return TracedArray(value_of(np.any(x != 0), np.intp), Kind.WEAK)
    s = svd(x, compute_uv=False, hermitian=hermitian).value
    relative = default_tolerance(matrices(x)) if rtol is None else rtol
    return result(_count(_significant(s, relative) if tol is None else _significant(s, 0, tol)))


@dataclass(frozen=True)
class _IfFullRank(views.Step):
    """Below full rank the residuals of `lstsq` are empty, which is an error if they are read."""

    full_rank: Value

    def read(self, base: Value) -> Value:
        check(
            self.full_rank,
            LinAlgError,
            "the matrix given to lstsq lacks full rank, so its residuals would be an empty array, "
            "and compiled code has fixed shapes. Take only `lstsq(a, b)[0]`, "
            "and compute them from `b - a @ x` if you need them",
        )
        return base

    def write(self, base: Value, new: Value) -> Value:
        return new

    @property
    def operands(self) -> list[Value]:
        return [self.full_rank]


def least_squares(a: Value, b: Any, cutoff: Any) -> tuple[Any, Any, Value, TracedArray]:
    """The solution, the squared residual of each column, the rank and the singular values."""
    right = TracedArray(value_of(b, a.dtype))
    if a.ndim != 2 or right.ndim not in (1, 2) or len(right) != a.shape[0]:
        raise LinAlgError(f"Incompatible dimensions: {a.shape} and {right.shape}")
    p, rank = pseudo_inverse(a, cutoff)
    matrix, inverse = TracedArray(a), TracedArray(p)
    x = inverse @ right
    x = x + inverse @ (right - matrix @ x)  # Regains what multiplying by an inverse loses.
    error = abs(right - matrix @ x)
    residuals = np.sum(error * error, 0).reshape(right.shape[1:] or 1)
    if a.shape[0] > a.shape[1]:
        residuals = TracedArray(residuals.value)
        residuals.steps = (_IfFullRank(rank.eq(a.shape[1])),)
    else:
        residuals = asarray(np.empty(0, real_dtype(a.dtype))).copy()
    return x, residuals, rank, TracedArray(spectra.SingularValues()(a))


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    x = matrices(a, working_dtype(a, b))
    cutoff = default_tolerance(x) if rcond is None else rcond
    if rcond is not None:  # LAPACK takes a cutoff outside (0, 1) for the precision of the machine.
        cutoff = np.where((asarray(rcond) > 0) & (rcond < 1), rcond, np.finfo(x.dtype).epsneg)
    solution, residuals, rank, s = least_squares(x, b, cutoff)
    return solution, residuals, result(ops.convert(rank, np.int32)), s


@implements(np.polyfit)
def polyfit(
    x: Any, y: Any, deg: Any, rcond: Any = None, full: Any = False, w: Any = None, cov: Any = False
) -> Any:
    points, values, count = asarray(x) + 0.0, asarray(y) + 0.0, integer(deg, "a degree") + 1
    if count < 1:
        raise ValueError("expected deg >= 0")
    if points.ndim != 1 or not points.size or values.ndim not in (1, 2):
        raise TypeError("expected a non-empty vector for x, and a 1D or 2D array for y")
    weights = None if w is None else asarray(w) + 0.0
    if len(values) != len(points) or (weights is not None and weights.shape != points.shape):
        raise TypeError("expected x, y and w to have same length")
    rcond = len(points) * np.finfo(points.dtype).eps if rcond is None else rcond
    design: Any = np.vander(points, count)
    if weights is not None:
        design, values = design * weights[:, None], (values.T * weights).T
    scale = np.sqrt(np.sum(design * design, 0))
    design = design / scale
    system = matrices(design, working_dtype(design, values))
    cutoff = float(rcond) if type(rcond) in (np.float32, np.float64) else rcond
    scaled, residuals, rank, s = least_squares(system, values, cutoff)
    coefficients = (scaled.T / scale).T
    if full:
        return coefficients, residuals, result(ops.convert(rank, np.int32)), s, rcond
    if not cov:
        return coefficients
    spread = np.linalg.inv(design.T @ design) / np.outer(scale, scale)
    if cov != "unscaled" and len(points) <= count:
        raise ValueError("the number of data points must exceed order to scale the covariance")
    variance = 1 if cov == "unscaled" else residuals / (len(points) - count)
    return coefficients, (spread if values.ndim == 1 else spread[:, :, None]) * variance
