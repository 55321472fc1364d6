"""Matrices built from blocks, or from a row and a column."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from zymase.ir import ops
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.conversion import asarray, value_of
from zymase.tracer.arrays.dispatch import implements, unsupported
from zymase.tracer.library.numpy.linalg import with_one_stack


@implements(scipy.linalg.block_diag)
def block_diag(*arrs: Any) -> TracedArray:
    given = [asarray(x) for x in arrs]
    dtype = np.result_type(*(x.dtype for x in given))
    values = [ops.reshape(value_of(x, dtype), (1, 1, *x.shape)[min(x.ndim, 2) :]) for x in given]
    blocks = with_one_stack(*values)
    last, width, start, rows = blocks[0].ndim - 1, sum(x.shape[-1] for x in blocks), 0, []
    for block in blocks:
        rows.append(ops.pad_axis(block, last, start, width - start - block.shape[-1]))
        start += block.shape[-1]
    return TracedArray(ops.concatenate(rows, last - 1))


def _sliding(line: Any, rows: int, columns: int, direction: int) -> Any:
    """The matrix whose columns are windows of `line`, each one step on from the one before."""
    row, column = (TracedArray(ops.iota((rows, columns), axis)) for axis in (0, 1))
    return line[row + (column if direction > 0 else columns - 1 - column)]


def _vector(x: Any) -> Any:
    if asarray(x).ndim > 1:
        raise unsupported("a stack of structured matrices", "Use `vmap`")
    return asarray(x).ravel()


@implements(scipy.linalg.toeplitz)
def toeplitz(c: Any, r: Any = None) -> Any:
    column = _vector(c)
    row = column.conjugate() if r is None else _vector(r)
    return _sliding(np.concatenate([row[:0:-1], column]), len(column), len(row), -1)


@implements(scipy.linalg.hankel)
def hankel(c: Any, r: Any = None) -> Any:
    column = _vector(c)
    row = np.zeros_like(column) if r is None else _vector(r)
    return _sliding(np.concatenate([column, row[1:]]), len(column), len(row), 1)


@implements(scipy.linalg.circulant)
def circulant(c: Any) -> Any:
    column = _vector(c)
    return _sliding(np.concatenate([column[1:], column]), len(column), len(column), -1)
