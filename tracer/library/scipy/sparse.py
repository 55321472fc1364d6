"""Products of a traced array with a SciPy sparse matrix that is known while tracing."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from zymase.ir import ops
from zymase.ir.types import Array
from zymase.tracer.arrays import opaque
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.conversion import asarray


def is_sparse(x: Any) -> bool:
    return type(x).__module__.startswith("scipy.sparse") and sys.modules["scipy.sparse"].issparse(x)


def sparse_matmul(a: Any, b: Any) -> Any:
    """One of the two is sparse."""
    matrix, x = (a, asarray(b)) if is_sparse(a) else (b.T, asarray(a).T)
    if matrix.ndim != 2 or x.ndim not in (1, 2) or len(x) != matrix.shape[1]:
        raise ValueError(f"matmul: a mismatch in the core dimension of {a.shape} and {b.shape}")
    with opaque.untraced():
        entries = matrix.tocsr().tocoo()
    product = entries_times(entries.row, entries.col, entries.data, matrix.shape[0], x)
    return product if is_sparse(a) else product.T


def entries_times(rows: Array, columns: Array, data: Any, height: int, x: Any) -> TracedArray:
    """The matrix that has `data` at these rows and columns, times a vector or a matrix."""
    terms = (x[columns].T * data).T.value
    blank = ops.zeros(terms.type.with_shape((height, *x.shape[1:])))
    return TracedArray(ops.ScatterAdd()(blank, terms, ops.constant(rows[:, None], np.int64)))
