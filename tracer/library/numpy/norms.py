"""Norms of vectors and matrices, and condition numbers."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.linalg import LinAlgError

from zymase.ir import ops
from zymase.ir.ops.matrices import identity_like
from zymase.tracer.arrays.array import TracedArray, result
from zymase.tracer.arrays.conversion import contents, integers
from zymase.tracer.arrays.dispatch import implements
from zymase.tracer.library.numpy.decompositions import svdvals
from zymase.tracer.library.numpy.linalg import square
from zymase.tracer.library.numpy.operands import as_inexact

Axes = tuple[int, ...]


def _extreme(sizes: Any, order: float, axes: Axes) -> Any:
    if order < 0:
        return np.min(sizes, axes)
    return np.max(sizes, axes) if sizes.size else np.sum(sizes, axes)


def _of_vectors(x: TracedArray, order: Any, axes: Axes) -> Any:
    if isinstance(order, str):
        raise ValueError(f"Invalid norm order '{order}' for vectors")
    if order in (None, 2):
        # In this form the passes can undo the root when the norm is squared.
        parts = [x.real, x.imag] if x.dtype.kind == "c" else [x]
        squares = [part * part for part in parts]
        return np.sqrt(np.sum(sum(squares[1:], squares[0]), axes))
    if order == 0:
        return np.sum((x != 0).astype(x.real.dtype), axes)
    if abs(order) == np.inf:
        return _extreme(abs(x), order, axes)
    if order == 1:
        return np.sum(abs(x), axes)
    return np.sum(abs(x) ** float(order), axes) ** (1 / float(order))


def _of_matrices(x: Any, order: Any, axes: Axes) -> Any:
    if order in (None, "fro", "f"):
        return _of_vectors(x, None, axes)
    x = np.moveaxis(x, axes, (-2, -1))
    if order == "nuc":
        return np.sum(svdvals(x), -1)
    if order in (2, -2):
        return _extreme(svdvals(x), order, (-1,))
    if order in (1, -1, np.inf, -np.inf):
        return _extreme(np.sum(abs(x), -2 if abs(order) == 1 else -1), order, (-1,))
    raise ValueError("Invalid norm order for matrices.")


def _norm(of: Any, x: TracedArray, order: Any, axes: Axes, keepdims: Any) -> Any:
    size = of(x, contents(order, "the order of a norm"), axes)
    if not keepdims:
        return size
    return result(ops.reshape(size.value, (1 if k in axes else n for k, n in enumerate(x.shape))))


def _axes(x: TracedArray, axis: Any) -> Axes:
    return normalize_axis_tuple(tuple(range(x.ndim)) if axis is None else integers(axis), x.ndim)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    array = as_inexact(x)
    axes = _axes(array, axis)
    if len(axes) == 1 or (ord is None and axis is None):
        return _norm(_of_vectors, array, ord, axes, keepdims)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    return _norm(_of_matrices, array, ord, axes, keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    array = as_inexact(x)
    return _norm(_of_vectors, array, ord, _axes(array, axis), keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    a, order = as_inexact(x), contents(p, "the order of a norm")
    if a.ndim >= 2 and 0 in a.shape[-2:]:
        raise LinAlgError("cond is not defined on empty arrays")
    if order in (None, 2, -2):
        s = svdvals(a)
        ratio = s[..., -1] / s[..., 0] if order == -2 else s[..., 0] / s[..., -1]
    else:
        matrix = square(a)
        inverse = TracedArray(ops.solve(matrix, identity_like(matrix)))
        ratio = matrix_norm(a, ord=order) * matrix_norm(inverse, ord=order)
        ratio = np.where(np.all(np.isfinite(inverse), (-2, -1)), ratio, np.nan)
    singular = np.isnan(ratio) & ~np.any(np.isnan(a), (-2, -1))
    return np.where(singular, np.inf, ratio)[()]
