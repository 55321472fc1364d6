"""Hermitian banded and tridiagonal matrices. SciPy computes the values on the host."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg as sl

from zymase.tracer.equations.eigenpairs import Entries, eigenpairs
from zymase.tracer.equations.functions import table, taken
from zymase.tracer.equations.linear import SparseSystem
from zymase.tracer.equations.roots import root
from zymase.tracer.equations.solving import Solving, solver
from zymase.tracer.library.numpy.operands import as_inexact


def _triangle(bands: Any, lower: Any) -> Entries:
    """The one that is stored."""
    band, columns = np.indices(bands.shape).reshape(2, -1)
    rows = columns + band - (0 if lower else len(bands) - 1)
    kept = np.flatnonzero((rows >= 0) & (rows < bands.shape[1]))
    return Entries(rows[kept], columns[kept], taken(bands.ravel(), kept))


def _hermitian(bands: Any, lower: Any) -> Entries:
    half = _triangle(as_inexact(bands), lower)
    rows, columns, data = half.rows, half.columns, half.data
    halved = data * table(np.where(rows == columns, 0.5, 1))
    return Entries(
        np.r_[rows, columns], np.r_[columns, rows], np.concatenate([halved, halved.conj()])
    )


def _solved(a: Entries, b: Any, adjoint: bool = False, x: Any = None) -> Any:
    return SparseSystem(a.rows, a.columns, len(b), permc_spec="NATURAL").solve(
        a.data.astype(b.dtype), b, adjoint, x
    )


def _is_plain(call: Solving, bands: Any, b: Any = 0) -> bool:
    """Whether a derivative may be needed, and there is one matrix and not a stack."""
    return bool(call.order) and np.ndim(as_inexact(bands)) == 2 and np.ndim(as_inexact(b)) <= 2


@solver(sl.solveh_banded)
def _solveh_banded(call: Solving) -> Any:
    x = call.run()
    if not _is_plain(call, call["ab"], call["b"]):
        return x
    return _solved(
        _hermitian(call["ab"], call["lower"]), as_inexact(call["b"]).astype(x.dtype), x=x
    )


@solver(sl.cho_solve_banded)
def _cho_solve_banded(call: Solving) -> Any:
    x, (bands, lower) = call.run(), call["cb_and_lower"]
    if not _is_plain(call, bands, call["b"]):
        return x
    factor = _triangle(as_inexact(bands), lower)
    half = _solved(factor, as_inexact(call["b"]).astype(x.dtype), not lower)
    return _solved(factor, half, bool(lower), x)


@solver(sl.cholesky_banded)
def _cholesky_banded(call: Solving) -> Any:
    """The corner of the storage that is not used is copied from the argument."""
    found, bands = call.run(), as_inexact(call["ab"])
    if not _is_plain(call, bands) or bands.dtype.kind == "c":
        return found
    count, size = bands.shape

    def moved(x: Any, k: int) -> Any:
        return np.pad(x, (count, count))[count - k : count - k + size]

    def residual(stored: Any) -> Any:
        lower = [stored[k] if call["lower"] else moved(stored[-1 - k], -k) for k in range(count)]
        products = [
            sum(moved(lower[j] * lower[j + k], j) for j in range(count - k)) for k in range(count)
        ]
        whole = np.stack(
            products if call["lower"] else [moved(x, k) for k, x in enumerate(products)][::-1]
        )
        reach = np.arange(size) + np.arange(count)[:, None]
        is_used = reach < size if call["lower"] else reach >= count - 1
        return np.where(table(is_used), whole, stored) - bands

    return root(found, residual)


@solver(sl.eig_banded, sl.eigvals_banded, sl.eigh_tridiagonal, sl.eigvalsh_tridiagonal)
def _eigenpairs(call: Solving) -> Any:
    found = call.run("the eigenvalues, and real eigenvectors")
    if call["a_band"] is not None:
        bands, lower, with_vectors = call["a_band"], call["lower"], sl.eig_banded
    elif np.ndim(as_inexact(call["d"])) == 1:
        bands, lower, with_vectors = (
            np.stack([as_inexact(call["d"]), np.append(as_inexact(call["e"]), 0)]),
            True,
            sl.eigh_tridiagonal,
        )
    else:
        return found
    if not _is_plain(call, bands):
        return found
    if isinstance(found, tuple):
        return eigenpairs(found[0], found[1], _hermitian(bands, lower))
    given = [call["a_band"], lower] if with_vectors is sl.eig_banded else [call["d"], call["e"]]
    both = Solving(with_vectors, given, {name: call[name] for name in ("select", "select_range")})
    return eigenpairs(found, both.run()[1], _hermitian(bands, lower))[0]
