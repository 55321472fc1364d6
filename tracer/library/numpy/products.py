"""Products of vectors, matrices and tensors."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from zymase.ir import DType, Value, ops
from zymase.tracer.arrays.array import TracedArray, result
from zymase.tracer.arrays.conversion import asarray, contents, integer, integers
from zymase.tracer.arrays.dispatch import deliver, implements
from zymase.tracer.arrays.ufuncs import common_shape
from zymase.tracer.library.numpy.operands import as_array


def contract(
    a: Value, left: ops.Labels, b: Value, right: ops.Labels, labels: ops.Labels, dtype: DType
) -> Value:
    """`ops.contract` in `dtype`, which may be boolean."""
    working = np.int32 if dtype.kind == "b" else dtype
    a, b = (ops.convert(ops.convert(x, dtype), working) for x in (a, b))
    return ops.convert(ops.contract(a, left, b, right, labels), dtype)


def deliver_cast(value: Value, out: Any, casting: Any = "same_kind") -> Any:
    """`dispatch.deliver`, for a function that does not cast freely."""
    target = out[0] if isinstance(out, tuple) else out
    if target is not None and not np.can_cast(value.dtype, target.dtype, casting):
        raise TypeError(f"Cannot cast output from {value.dtype!r} to {target.dtype!r}")
    return deliver(result(value), target)


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any, out: Any = None, *, dtype: Any = None) -> Any:
    a, b = asarray(x1), asarray(x2)
    if not a.ndim or not b.ndim:
        raise ValueError("matmul: an input operand does not have enough dimensions")
    if a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(
            f"matmul: a mismatch in the core dimension of shapes {a.shape} and {b.shape}"
        )
    batch = common_shape(a.shape[:-2], b.shape[:-2])

    def labelled(x: TracedArray, core: list[str]) -> tuple[Value, list[Any]]:
        """Without the batch axes that are merely broadcast."""
        places = range(len(batch) - x.ndim + len(core), len(batch))
        kept = [place for place, n in zip(places, x.shape, strict=False) if n == batch[place]]
        shape = (*(batch[place] for place in kept), *x.shape[-len(core) :])
        return ops.reshape(x.value, shape), [*kept, *core]

    rows, columns = ["row"][: a.ndim - 1], ["column"][: b.ndim - 1]
    value = contract(
        *labelled(a, [*rows, "inner"]),
        *labelled(b, ["inner", *columns]),
        [*range(len(batch)), *rows, *columns],
        np.matmul.resolve_dtypes((a.dtype, b.dtype, None))[2] if dtype is None else np.dtype(dtype),
    )
    return deliver_cast(value, out)


@implements(np.vecdot)
def vecdot(
    x1: Any,
    x2: Any,
    /,
    out: Any = None,
    *,
    axis: Any = -1,
    keepdims: bool = False,
    dtype: Any = None,
) -> Any:
    a, b = (np.moveaxis(as_array(x), axis, -1) for x in (x1, x2))
    found = matmul(a.conj()[..., None, :], b[..., None], dtype=dtype)[..., 0, 0]
    return deliver_cast(asarray(np.expand_dims(found, axis) if keepdims else found).value, out)


def _matrix(x: Any) -> Any:
    if as_array(x).ndim < 2:
        raise ValueError("an input operand does not have enough dimensions")
    return x


def matvec(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None) -> Any:
    column = as_array(x2)[..., None]
    return deliver_cast(matmul(_matrix(x1), _matrix(column), dtype=dtype)[..., 0].value, out)


def vecmat(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None) -> Any:
    row = _matrix(as_array(x1)[..., None]).mT.conj()
    return deliver_cast(matmul(row, _matrix(x2), dtype=dtype)[..., 0, :].value, out)


if hasattr(np, "matvec"):  # From NumPy 2.2.
    implements(np.matvec)(matvec)
    implements(np.vecmat)(vecmat)


@implements(np.dot, method="dot")
def dot(a: Any, b: Any, out: Any = None) -> Any:
    x, y = asarray(a), asarray(b)
    if not x.ndim or not y.ndim:
        return deliver(TracedArray(x.value) * TracedArray(y.value), out)
    left, right = list(range(x.ndim)), list(range(x.ndim, x.ndim + y.ndim))
    axis = -min(y.ndim, 2)
    if x.shape[-1] != y.shape[axis]:
        raise ValueError(f"shapes {x.shape} and {y.shape} not aligned")
    right[axis] = left[-1]
    labels = [label for label in left + right if label != left[-1]]
    dtype = np.result_type(x.dtype, y.dtype)
    if out is not None and out.dtype != dtype:
        raise ValueError("output array is not acceptable (must have the right datatype)")
    return deliver(result(contract(x.value, left, y.value, right, labels, dtype)), out)


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return np.multiply(asarray(a).ravel()[:, None], asarray(b).ravel(), out=out)


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    x, y, pairs = as_array(a), as_array(b), contents(axes, "axes")
    if not np.iterable(pairs):
        pairs = range(-integer(pairs), 0), range(integer(pairs))
    mine, theirs = (integers(each) for each in pairs)
    if [x.shape[n] for n in mine] != [y.shape[n] for n in theirs]:
        raise ValueError("shape-mismatch for sum")
    mine, theirs = normalize_axis_tuple(mine, x.ndim), normalize_axis_tuple(theirs, y.ndim)
    left = list(range(x.ndim))
    right = [mine[theirs.index(n)] if n in theirs else x.ndim + n for n in range(y.ndim)]
    labels = [label for label in left + right if label not in mine]
    return TracedArray(contract(x.value, left, y.value, right, labels, np.result_type(x, y)))


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    x, y = as_array(a), as_array(b)
    return result(tensordot(x, y, (-1, -1)).value) if x.ndim and y.ndim else x * y


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    return dot(as_array(a).ravel().conj(), as_array(b).ravel())


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    x, y = as_array(a), as_array(b)
    if not x.ndim or not y.ndim:
        return x * y
    ndim = max(x.ndim, y.ndim)
    x, y = (each[(None,) * (ndim - each.ndim)] for each in (x, y))
    blocks = x[(slice(None), None) * ndim] * y[(None, slice(None)) * ndim]
    return blocks.reshape([n * m for n, m in zip(x.shape, y.shape, strict=True)])


@implements(np.cross)
def cross(
    a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = (list(np.moveaxis(as_array(x), n, 0)) for x, n in ((a, axisa), (b, axisb)))
    np.cross(np.zeros(len(u)), np.zeros(len(v)))  # Whether two components will do is up to NumPy.

    def component(i: int, j: int) -> Any:
        if max(i, j) < min(len(u), len(v)):
            return u[i] * v[j] - u[j] * v[i]
        return u[i] * v[j] if i < len(u) and j < len(v) else -(u[j] * v[i])

    if len(u) == len(v) == 2:
        return as_array(component(0, 1))
    return np.stack([component(1, 2), component(2, 0), component(0, 1)], axisc)
