"""How Python runs an op for a kernel. By default, it is as the interpreter does."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import Array, Op, ops, other_axes
from zymase.ir.ops import sorting, spectra


@functools.singledispatch
def run(op: Op, operands: Sequence[Array], results: Sequence[Array]) -> None:
    for result, data in zip(results, op.run(*operands), strict=True):
        result[...] = data


@run.register
def _product(op: ops.DotGeneral, operands: Sequence[Array], results: Sequence[Array]) -> None:
    stacks = []
    for x, batch, summed in zip(operands, op.batching, op.contracting, strict=True):
        free = other_axes(x.ndim, batch + summed)
        sizes = [math.prod(x.shape[n] for n in axes) for axes in (batch, free, summed)]
        stack = x.transpose(*batch, *free, *summed).reshape(sizes)
        is_blas_layout = stack.itemsize in stack.strides[1:] and min(stack.strides[1:]) > 0
        stacks.append(stack if is_blas_layout else stack.copy())
    a, b = stacks
    np.matmul(a, b.mT, out=results[0].reshape(*a.shape[:2], -1))


@functools.cache
def _lapack(name: str, dtype: Any) -> Any:
    import scipy.linalg  # It takes long to load.

    return scipy.linalg.get_lapack_funcs(name, dtype=dtype)


@run.register
def _lu(op: ops.LU, operands: Sequence[Array], results: Sequence[Array]) -> None:
    (a,), (factors, orders) = operands, results
    factorize, exchange = _lapack("getrf", a.dtype), _lapack("laswp", float)
    rows = np.arange(a.shape[-1], dtype=float)[:, None]
    for at in itertools.product(*map(range, a.shape[:-2])):
        factors[at], pivots, _ = factorize(a[at])
        orders[at] = exchange(rows, pivots)[:, 0]


@run.register
def _triangular(
    op: ops.TriangularSolve, operands: Sequence[Array], results: Sequence[Array]
) -> None:
    """BLAS takes columns, so it is given the transposed problem."""
    import scipy.linalg

    (a, b), (x,) = operands, results
    solve = scipy.linalg.get_blas_funcs("trsm", (a,))
    transpose = ("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT").index(op.transpose_a)
    x[...] = b
    for at in np.ndindex(a.shape[:-2]):
        solve(1, a[at].T, x[at].T, op.left_side, not op.lower, transpose, op.unit_diagonal, True)


@run.register
def _argsort(op: ops.ArgSort, operands: Sequence[Array], results: Sequence[Array]) -> None:
    """The unstable sort is several times quicker, and will do if there are no ties."""
    (x,), (order,) = operands, results
    order[...] = np.argsort(x)
    ranked = np.take_along_axis(x, order, -1)
    if not (ranked[..., :-1] < ranked[..., 1:]).all():
        order[...] = op.evaluate(x)


@run.register
def _eigenvalues(op: spectra.Eigvalsh, operands: Sequence[Array], results: Sequence[Array]) -> None:
    """XLA would compute the vectors too."""
    try:
        results[0][...] = np.linalg.eigvalsh(operands[0], "L" if op.lower else "U")
    except np.linalg.LinAlgError:
        results[0][...] = op.run(*operands)[0]


@run.register
def _sort(op: sorting.Sort, operands: Sequence[Array], results: Sequence[Array]) -> None:
    results[0][...] = operands[0]
    results[0].sort()
