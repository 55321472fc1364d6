"""Diagonals and triangles of matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from zymase.ir import TensorType, ops
from zymase.tracer.arrays import views
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.conversion import asarray, integer, value_of, writable
from zymase.tracer.arrays.dispatch import implements
from zymase.tracer.library.numpy import shapes
from zymase.tracer.library.numpy.operands import as_array, counting, stand_in
from zymase.tracer.library.numpy.ranges import as_arrays


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> TracedArray:
    x, offset = asarray(v), integer(k, "the offset of a diagonal")
    if x.ndim == 2:
        return shapes.diagonal(x, offset)
    if x.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    square = TensorType((len(x), len(x)), x.dtype)
    value = views.Diagonal().write(ops.zeros(square), x.value)
    above, below = max(offset, 0), max(-offset, 0)
    return TracedArray(ops.pad_axis(ops.pad_axis(value, 0, below, above), 1, above, below))


implements(np.diagflat)(lambda v, k=0: diag(as_array(v).ravel(), k))


@implements(np.tri, constructor=True)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    rows, columns = (counting(max(integer(n), 0)) for n in (N, N if M is None else M))
    return (rows[:, None] + k >= columns).astype(dtype)


def _lower(x: Any, k: Any) -> Any:
    """A vector is taken as each row of a square matrix."""
    if not x.ndim:
        raise TypeError("the triangle of an array without axes is not defined")
    return tri(x.shape[-2:][0], x.shape[-1], k, bool)


@implements(np.tril)
def tril(m: Any, k: Any = 0) -> Any:
    x = as_array(m)
    return np.where(_lower(x, k), x, x.dtype.type(0))


@implements(np.triu)
def triu(m: Any, k: Any = 0) -> Any:
    x = as_array(m)
    return np.where(_lower(x, k - 1), x.dtype.type(0), x)


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    x = writable(a)
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise ValueError("array must be a matrix, or have more dimensions, all of equal length")
    if x.ndim > 2 or (wrap and x.shape[0] > x.shape[1]):
        x.flat[:: sum(x.shape[1] ** n for n in range(x.ndim))] = val
    elif (values := TracedArray(value_of(val, x.dtype))).size:
        diagonal = shapes.diagonal(x)
        diagonal.writeable = x.writeable
        diagonal[...] = np.resize(values, diagonal.shape)


def _of_shape(function: Any) -> None:
    implements(function)(lambda arr, k=0: as_arrays(function(stand_in(arr), integer(k))))


_of_shape(np.tril_indices_from)
_of_shape(np.triu_indices_from)
implements(np.diag_indices_from)(lambda arr: as_arrays(np.diag_indices_from(stand_in(arr))))
