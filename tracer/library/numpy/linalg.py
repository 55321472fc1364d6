"""`np.linalg`: solving, inverting and multiplying, and how its functions take matrices."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from zymase.ir import DType, Value, ops
from zymase.ir.ops.determinant import Det, SignedLogDet
from zymase.ir.ops.matrices import identity_like, main_diagonal
from zymase.tracer.arrays.array import TracedArray, result
from zymase.tracer.arrays.conversion import asarray, integer, integers, value_of
from zymase.tracer.arrays.dispatch import call, implements
from zymase.tracer.arrays.ufuncs import common_shape
from zymase.tracer.private.numpy import SOLVE_MATRIX, SOLVE_VECTOR
from zymase.tracer.state.checks import check

_SlogdetResult: Any = type(np.linalg.slogdet([[1.0]]))


def working_dtype(*operands: Any) -> DType:
    arrays = [asarray(x) for x in operands]
    if any(x.dtype == np.float16 for x in arrays):
        raise TypeError("array type float16 is unsupported in linalg")
    return np.result_type(*(x.dtype if x.type.inexact else float for x in arrays))


def matrices(a: Any, dtype: DType | None = None) -> Value:
    x = asarray(a)
    if x.ndim < 2:
        raise LinAlgError(
            f"{x.ndim}-dimensional array given. Array must be at least two-dimensional"
        )
    return value_of(x, dtype or working_dtype(x))


def square(a: Any, dtype: DType | None = None) -> Value:
    x = matrices(a, dtype)
    if x.shape[-1] != x.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    return x


def with_one_stack(*operands: Value) -> list[Value]:
    """The matrices, with their leading axes broadcast together."""
    stack = common_shape(*(x.shape[:-2] for x in operands))
    return [ops.broadcast_to(x, (*stack, *x.shape[-2:])) for x in operands]


def solved(solver: Any, a: Value, b: Any) -> TracedArray:
    """`solver(a, columns)` for right-hand sides `b`, which are one vector or stacked matrices."""
    right = value_of(b, a.dtype)
    columns = ops.reshape(right, (right.size, 1)) if right.ndim == 1 else right
    if columns.ndim < 2 or columns.shape[-2] != a.shape[-2]:
        raise ValueError(f"solve: a mismatch in the core dimension of {a.shape} and {right.shape}")
    if a.ndim == 2 < columns.ndim:  # One factorisation serves the whole stack.
        columns = ops.move_axis(columns, -2, 0)
        x = solver(a, ops.reshape(columns, (columns.shape[0], math.prod(columns.shape[1:]))))
        return TracedArray(ops.move_axis(ops.reshape(x, (x.shape[0], *columns.shape[1:])), 0, -2))
    x = solver(*with_one_stack(a, columns))
    return TracedArray(ops.reshape(x, x.shape[:-1]) if right.ndim == 1 else x)


def checked_solve(a: Value, b: Value) -> Value:
    factors, order = ops.LU().emit(a)
    check(main_diagonal(factors).ne(0), LinAlgError, "Singular matrix")
    return ops.LUSolve()(a, factors, order, b)


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> TracedArray:
    return solved(checked_solve, square(a, working_dtype(a, b)), b)


@implements(np.linalg.inv)
def inv(a: Any) -> TracedArray:
    x = square(a)
    return TracedArray(checked_solve(x, identity_like(x)))


@implements(np.linalg.det)
def det(a: Any) -> TracedArray:
    return result(Det()(square(a)))


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    x = square(a)
    return _SlogdetResult(*map(result, SignedLogDet().emit(x, *ops.LU().emit(x))))


@implements(np.linalg.tensorsolve)
def tensorsolve(a: Any, b: Any, axes: Any = None) -> Any:
    x, right = asarray(a), asarray(b)
    if axes is not None:
        last = integers(axes, "axes")
        x = x.transpose([*(axis for axis in range(x.ndim) if axis not in last), *last])
    shape = x.shape[right.ndim - x.ndim :]
    n = math.prod(shape)
    if x.size != n * n:
        raise LinAlgError("tensorsolve needs prod(a.shape[b.ndim:]) == prod(a.shape[:b.ndim])")
    return solve(x.reshape(n, n), right.ravel()).reshape(shape)


@implements(np.linalg.tensorinv)
def tensorinv(a: Any, ind: Any = 2) -> Any:
    x, split = asarray(a), integer(ind)
    if split <= 0:
        raise ValueError("Invalid ind argument.")
    inverse = inv(x.reshape(math.prod(x.shape[split:]), -1))
    return inverse.reshape(x.shape[split:] + x.shape[:split])


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    x, exponent = asarray(a), integer(n, "the exponent of matrix_power")
    value = square(x, x.dtype)
    if exponent == 0:
        return TracedArray(identity_like(value))
    x, exponent = inv(x) if exponent < 0 else x, abs(exponent)
    if exponent == 1:
        return x
    root = matrix_power(x, exponent // 2)
    return root @ root @ x if exponent % 2 else root @ root


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Any], *, out: Any = None) -> Any:
    factors: list[Any] = [asarray(x) for x in arrays]
    if len(factors) < 2:
        raise ValueError("Expecting at least two arrays.")
    first, *inner, last = factors
    if inner and ({x.ndim for x in inner} != {2} or not {first.ndim, last.ndim} <= {1, 2}):
        raise LinAlgError("multi_dot takes matrices, and vectors only at its two ends")
    sizes = [math.prod(first.shape[:-1]), *(len(x) for x in factors[1:] if x.ndim)]
    sizes.append(math.prod(last.shape[1:]))

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """The cost of multiplying these factors, and where to split them."""
        costs = [
            (
                cheapest(start, k)[0]
                + cheapest(k, stop)[0]
                + sizes[start] * sizes[k] * sizes[stop],
                k,
            )
            for k in range(start + 1, stop)
        ]
        return min(costs, default=(0, start))

    def product(start: int, stop: int, out: Any = None) -> Any:
        if stop == start + 1:
            return factors[start]
        split = cheapest(start, stop)[1] if inner else 1
        return np.dot(product(start, split), product(split, stop), out=out)

    return product(0, len(factors), out)


@implements(np.linalg.outer)
def outer(x1: Any, x2: Any, /) -> Any:
    a, b = asarray(x1), asarray(x2)
    if (a.ndim, b.ndim) != (1, 1):
        raise ValueError(f"Input arrays must be one-dimensional, not {a.ndim} and {b.ndim}")
    return a[:, None] * b


@implements(np.linalg.cross)
def cross(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    a, b, along = asarray(x1), asarray(x2), integer(axis)
    if (a.shape[along], b.shape[along]) != (3, 3):
        raise ValueError("Both input arrays must be (arrays of) 3-dimensional vectors")
    return np.cross(a, b, axis=along)


@implements(np.linalg.tensordot)
def tensordot(x1: Any, x2: Any, /, *, axes: Any = 2) -> Any:
    return np.tensordot(asarray(x1), asarray(x2), axes)


@implements(np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    return call(np.vecdot, (x1, x2), {"axis": axis})


@implements(np.linalg.trace)
def trace(x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Any:
    return np.trace(asarray(x), offset, -2, -1, dtype)


@implements(np.linalg.diagonal)
def diagonal(x: Any, /, *, offset: Any = 0) -> Any:
    return np.diagonal(asarray(x), offset, -2, -1)


implements(SOLVE_MATRIX)(lambda a, b, signature=None: np.linalg.solve(a, b))
implements(SOLVE_VECTOR)(lambda a, b, signature=None: np.linalg.solve(a, b[..., None])[..., 0])
