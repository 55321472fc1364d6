"""Orthogonal and spectral decompositions, least squares, norms and the exponential."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from zymase.ir import ops
from zymase.ir.ops.exponential import matrix_exponential
from zymase.ir.ops.matrices import hermitian_from, hermitian_transpose
from zymase.tracer.arrays.array import Kind, TracedArray, result
from zymase.tracer.arrays.conversion import asarray, integers, value_of
from zymase.tracer.arrays.dispatch import implements, unsupported
from zymase.tracer.library.numpy import decompositions, norms
from zymase.tracer.library.numpy.linalg import square, with_one_stack
from zymase.tracer.library.scipy.linalg.systems import as_square, taken


@implements(scipy.linalg.qr)
def qr(a: Any, overwrite_a: Any = False, *, mode: str = "full", check_finite: Any = True) -> Any:
    if mode not in ("full", "economic", "r"):
        raise unsupported(f"qr's mode {mode!r}", "Use 'full', 'economic' or 'r'")
    x = TracedArray(taken(a, check_finite=check_finite)[0])
    q, r = decompositions.qr(x, "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


@implements(scipy.linalg.svd)
def svd(
    a: Any,
    full_matrices: Any = True,
    compute_uv: Any = True,
    overwrite_a: Any = False,
    check_finite: Any = True,
) -> Any:
    x = TracedArray(taken(a, check_finite=check_finite)[0])
    parts = decompositions.svd(x, full_matrices, compute_uv)
    return tuple(parts) if compute_uv else parts


@implements(scipy.linalg.svdvals)
def svdvals(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    return svd(a, compute_uv=False, check_finite=check_finite)


@implements(scipy.linalg.eigh)
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: Any = True,
    eigvals_only: Any = False,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    subset_by_index: Any = None,
    type: int = 1,
) -> Any:
    """The vectors have NumPy's signs. SciPy's depend on which of LAPACK's drivers it picks."""
    given = taken(*([a] if b is None else [a, b]), check_finite=check_finite)
    x, *metric = (hermitian_from(m, bool(lower)) for m in with_one_stack(*map(as_square, given)))
    if metric:
        if metric[0].shape != x.shape:
            raise ValueError(f"wrong b dimensions {metric[0].shape}, should be {x.shape}")
        factor = decompositions.checked_cholesky(metric[0], lower=True)
        if type == 1:
            x = ops.TriangularSolve()(factor, x)
            x = ops.TriangularSolve(left_side=False, transpose_a="ADJOINT")(factor, x)
        else:
            x = ops.matmul(hermitian_transpose(factor), ops.matmul(x, factor))
    n = x.shape[-1]
    first, last = (0, n - 1) if subset_by_index is None else integers(subset_by_index)
    if subset_by_index is not None and not 0 <= first <= last < n:
        raise ValueError(f"Requested eigenvalue indices are not valid. Valid range is [0, {n - 1}]")
    if eigvals_only:
        return decompositions.eigvalsh(TracedArray(x))[..., first : last + 1]
    w, v = decompositions.eigh(TracedArray(x))
    if metric and type == 3:
        v = TracedArray(ops.matmul(factor, v.value))
    elif metric:
        v = TracedArray(ops.TriangularSolve(transpose_a="ADJOINT")(factor, v.value))
    return w[..., first : last + 1], v[..., first : last + 1]


@implements(scipy.linalg.eigvalsh)
def eigvalsh(
    a: Any,
    b: Any = None,
    *,
    lower: Any = True,
    check_finite: Any = True,
    subset_by_index: Any = None,
) -> Any:
    options = {"check_finite": check_finite, "subset_by_index": subset_by_index}
    return eigh(a, b, lower=lower, eigvals_only=True, **options)


@implements(scipy.linalg.eig)
def eig(a: Any, *, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    return tuple(decompositions.eig(TracedArray(as_square(*taken(a, check_finite=check_finite)))))


@implements(scipy.linalg.eigvals)
def eigvals(a: Any, *, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    matrix = TracedArray(as_square(*taken(a, check_finite=check_finite)))
    return decompositions.complex_eigenvalues(matrix)


@implements(scipy.linalg.pinv)
def pinv(
    a: Any,
    *,
    atol: Any = None,
    rtol: Any = None,
    return_rank: Any = False,
    check_finite: Any = True,
) -> Any:
    (x,) = taken(a, check_finite=check_finite)
    if x.ndim < 2:
        raise ValueError("expected a matrix")
    relative = decompositions.default_tolerance(x) if rtol is None else rtol
    p, rank = decompositions.pseudo_inverse(x, relative, 0 if atol is None else atol)
    return (TracedArray(p), result(rank)) if return_rank else TracedArray(p)


@implements(scipy.linalg.lstsq)
def lstsq(
    a: Any,
    b: Any,
    cond: Any = None,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Any:
    matrix, right = taken(a, b, check_finite=check_finite)
    if matrix.ndim > 2 or right.ndim > 2:
        raise unsupported("lstsq on stacks of matrices", "Use `vmap`")
    cutoff = float(np.finfo(matrix.dtype).eps) if cond is None else cond
    x, residuals, rank, s = decompositions.least_squares(matrix, TracedArray(right), cutoff)
    residuals = residuals.reshape(right.shape[1:]) if residuals.size else residuals
    if np.lib.NumpyVersion(scipy.__version__) < "1.18.0":
        residuals = residuals[()]
    return x, residuals, TracedArray(rank, Kind.WEAK), s


@implements(scipy.linalg.norm)
def norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: Any = False, check_finite: Any = True
) -> Any:
    taken(a, check_finite=check_finite)
    x, size = asarray(a), norms.norm(a, ord, axis, keepdims)
    whole = x.size and x.dtype.char in "fdFD" and axis is None and not keepdims
    if whole and (x.ndim, ord) in [(1, None), (1, 2), (2, 1), (2, np.inf)]:
        return TracedArray(value_of(size, float), Kind.WEAK)  # BLAS and LAPACK give Python floats.
    return size


@implements(scipy.linalg.expm)
def expm(A: Any) -> TracedArray:
    x = taken(A, check_finite=False, like=scipy.linalg.expm)[0]
    x = ops.reshape(x, (1, 1)) if x.size == 1 and x.ndim < 2 else x
    return TracedArray(matrix_exponential(square(TracedArray(x))))
