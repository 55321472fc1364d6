"""Products of a traced array with a SciPy sparse matrix that is known while tracing."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from zymase.ir import Array, ops
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.conversion import asarray
from zymase.tracer.arrays.registry import Group, Use, register
from zymase.tracer.state.trace import Region, current_trace
from zymase.tracer.state.watching import watch_everything


def _is_sparse(x: Any) -> bool:
    return type(x).__module__.startswith("scipy.sparse") and sys.modules["scipy.sparse"].issparse(x)


@register(Use.OPERAND, Group("scipy", "matmul"), Group("scipy", "mul"))
def _product(name: str, a: Any, b: Any) -> Any:
    """For the older matrix classes, `*` is a matrix product too."""
    given = a if _is_sparse(a) else b
    is_product = name == "matmul" or type(given).__name__.endswith("matrix")
    if not (_is_sparse(given) and is_product and a.ndim and b.ndim):
        return NotImplemented
    watch_everything(current_trace().guards, given)
    matrix, x = (a, asarray(b)) if given is a else (b.T, asarray(a).T)
    if matrix.ndim != 2 or x.ndim not in (1, 2) or len(x) != matrix.shape[1]:
        raise ValueError(f"matmul: a mismatch in the core dimension of {a.shape} and {b.shape}")
    with Region.suspended():
        entries = matrix.tocsr().tocoo()
    product = entries_times(entries.row, entries.col, entries.data, matrix.shape[0], x)
    return product if given is a else product.T


def entries_times(rows: Array, columns: Array, data: Any, height: int, x: Any) -> TracedArray:
    """The matrix that has `data` at these rows and columns, times a vector or a matrix."""
    terms = (x[columns].T * data).T.value
    blank = ops.zeros(terms.type.with_shape((height, *x.shape[1:])))
    return TracedArray(ops.ScatterAdd()(blank, terms, ops.constant(rows[:, None], np.int64)))
