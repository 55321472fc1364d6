"""Eigenvalues, singular values and their vectors. A decomposition that fails gives NaN.

Equal values share their derivative, as ties in a maximum do. The vector of a value that repeats,
to within rounding, has no derivative, and gets NaN.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any, Self

import numpy as np

from zymase.ir import Array, TensorType, Value, Values, ops, real_dtype
from zymase.ir.ops.matrices import (
    MatrixFunction,
    hermitian_from,
    hermitian_transpose,
    identity_like,
    main_diagonal,
    on_diagonal,
    per_column,
    per_matrix,
    per_row,
    real_part,
    require_matrices,
    require_square,
    submatrix,
)

_ROUNDING = 32
"""Values that differ by fewer units in the last place of the largest one count as repeated."""


def resolution(values: Value, like: Value, closeness: float = 0) -> Value:
    """For each pair of values, the gap that may be rounding, plus this share of their size."""
    sizes = ops.Abs()(values)
    largest = ops.reduce(ops.ReduceMax, sizes, [values.ndim - 1])
    noise = per_matrix(largest * float(_ROUNDING * np.finfo(values.dtype).eps), like)
    return (
        noise + per_row(sizes * closeness, like) + per_column(sizes * closeness, like)
        if closeness
        else noise
    )


def _inverse_gap(gap: Value, values: Value, closeness: float = 0) -> Value:
    """`1 / gap`, or NaN where the gap is too small to tell."""
    is_clear = ops.Abs()(gap) > resolution(values, gap, closeness)
    return ops.select(is_clear, ops.full(gap.type, 1), np.nan) / gap


def _over_gaps(change: Value, values: Value, order: int, squared: bool = False) -> Value:
    """`change[i, j] / (values[j] - values[i])` off the diagonal, and zero on it."""
    column, row = per_column(values, change), per_row(values, change)
    closeness = float(np.finfo(values.dtype).eps) ** (0.5 if order == 1 else 0.27) if order else 0
    weights = _inverse_gap(column - row, values, closeness)
    weights = weights / (column + row) if squared else weights
    return change * ops.convert(ops.select(on_diagonal(change), 0, weights), change.dtype)


def _shared(change: Value, values: Value) -> Value:
    """The diagonal of `change`, averaged over equal values."""
    tied = per_column(values, change).eq(per_row(values, change)) | on_diagonal(change)
    total = ops.reduce_sum(
        ops.select(tied, per_column(main_diagonal(change), change), 0), [values.ndim]
    )
    return total / ops.reduce_sum(ops.convert(tied, change.dtype), [values.ndim])


def _column_sums(a: Value) -> Value:
    return ops.reduce_sum(a, [a.ndim - 2])


def _phase_drift(v: Value, dv: Value, anchors: Value) -> Value:
    """`i` times the rate at which the phase of each column's anchor turns.

    LAPACK keeps one element of each complex vector real. Where that element is nearly zero the
    phase is arbitrary, and is left alone.
    """
    anchor, moved = (_column_sums(ops.select(anchors, x, 0)) for x in (v, dv))
    usable = ops.Abs()(anchor) > float(np.finfo(v.dtype).eps) ** 0.5
    rate = ops.select(usable, moved / anchor, 0)
    return rate - real_part(rate)


def _in_row(v: Value, row: int) -> Value:
    return ops.iota(v.shape, v.ndim - 2).eq(row)


def _sandwich(left: Value, middle: Value, right: Value) -> Value:
    return ops.matmul(hermitian_transpose(left), ops.matmul(middle, right))


class Decomposition(MatrixFunction):
    order: int = field(default=0, kw_only=True, metadata={"printed": False})
    """If not zero, values also count as repeated where this many derivatives would lose half their
    digits.
    """

    def wary(self, order: int) -> Self:
        return replace(self, order=order)


class Eigh(Decomposition):
    """Reads one triangle, and gives `(values, vectors)`, with the values ascending."""

    name = "zymase.eigh"
    lower: bool = True

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        (a,) = types
        require_square(self, a)
        return TensorType(a.shape[:-1], real_dtype(a.dtype)), a

    def evaluate(self, a: Array) -> Sequence[Any]:
        return np.linalg.eigh(a, "L" if self.lower else "U")

    def differential(self, da: Value, a: Value, w: Value, v: Value) -> Values:
        change = _sandwich(v, hermitian_from(da, self.lower), v)
        dv = ops.matmul(v, _over_gaps(change, w, self.order))
        if a.dtype.kind == "c":
            anchors = _in_row(v, 0 if self.lower else a.shape[-1] - 1)
            dv -= v * per_column(_phase_drift(v, dv, anchors), v)
        return _shared(ops.real(change), w), dv


class Eig(Decomposition):
    """Gives complex `(values, vectors)`. A vector has length one and its largest element real."""

    name = "zymase.eig"

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        (a,) = types
        require_square(self, a)
        vectors = a.with_dtype(np.result_type(a.dtype, np.complex64))
        return vectors.with_shape(a.shape[:-1]), vectors

    def evaluate(self, a: Array) -> Sequence[Any]:
        return np.linalg.eig(a)

    def differential(self, da: Value, a: Value, w: Value, v: Value) -> Values:
        inverse = ops.solve(v, identity_like(v))
        # A defective matrix has parallel vectors, and its repeated values have no derivative.
        sensitivity = ops.reduce(ops.ReduceMax, ops.Abs()(inverse), [v.ndim - 1])
        simple = sensitivity < float(np.finfo(v.dtype).eps) ** -0.5 / _ROUNDING
        inverse *= per_row(ops.select(simple, ops.full(w.type, 1), np.nan), v)
        change = ops.matmul(inverse, ops.matmul(ops.convert(da, v.dtype), v))
        dv = ops.matmul(v, _over_gaps(change, w, self.order))
        realness = ops.select(ops.imag(v).eq(0), ops.Abs()(v), 0)
        anchors = realness.eq(per_column(ops.reduce(ops.ReduceMax, realness, [v.ndim - 2]), v))
        anchors &= ops.CumulativeSum(v.ndim - 2)(ops.convert(anchors, np.int32)).eq(1)
        drift = real_part(_column_sums(ops.conj(v) * dv)) + _phase_drift(v, dv, anchors)
        return _shared(change, w), dv - v * per_column(drift, v)


class SVD(Decomposition):
    """Gives `(u, s, vh)`, with `s` descending."""

    name = "zymase.svd"
    full_matrices: bool = False

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        (a,) = types
        require_matrices(self, a)
        *stack, m, n = a.shape
        k = min(m, n)
        return (
            a.with_shape((*stack, m, m if self.full_matrices else k)),
            TensorType((*stack, k), real_dtype(a.dtype)),
            a.with_shape((*stack, n if self.full_matrices else k, n)),
        )

    def evaluate(self, a: Array) -> Sequence[Any]:
        if not np.isfinite(a).all():  # LAPACK may never return.
            raise np.linalg.LinAlgError
        return np.linalg.svd(a, self.full_matrices)

    def differential(self, da: Value, a: Value, u: Value, s: Value, vh: Value) -> Values:
        v = hermitian_transpose(vh)
        if a.shape[-2] >= a.shape[-1]:
            du, ds, dv = _tall_svd_change(da, u, s, v, self.order)
        else:
            dv, ds, du = _tall_svd_change(hermitian_transpose(da), v, s, u, self.order)
        return du, ds, hermitian_transpose(dv)


def _tall_svd_change(da: Value, whole: Value, s: Value, v: Value, order: int) -> Values:
    m, n = da.shape[-2:]
    u = submatrix(whole, columns=slice(n))
    pushed = ops.matmul(da, v)
    change = ops.matmul(hermitian_transpose(u), pushed)
    sizes, inverse_sizes = (ops.convert(x, da.dtype) for x in (s, _inverse_gap(s, s)))
    left, right = change * per_column(sizes, change), change * per_row(sizes, change)
    du = ops.matmul(u, _over_gaps(left + hermitian_transpose(left), s, order, squared=True))
    dv = ops.matmul(v, _over_gaps(right + hermitian_transpose(right), s, order, squared=True))
    if m > n:
        du += (pushed - ops.matmul(u, change)) * per_column(inverse_sizes, u)
    if da.dtype.kind == "c":
        drift, diagonal = _phase_drift(v, dv, _in_row(v, 0)), main_diagonal(change)
        du += u * per_column((diagonal - real_part(diagonal)) * inverse_sizes - drift, u)
        dv -= v * per_column(drift, v)
    if whole.shape != u.shape:
        # Only a single real column that completes `u` is determined by the matrix.
        rest = submatrix(whole, columns=slice(n, None))
        factor = -1 if m == n + 1 and da.dtype.kind == "f" else np.nan
        turned = ops.matmul(u, ops.matmul(hermitian_transpose(du), rest)) * factor
        du = ops.concatenate([du, turned], u.ndim - 1)
    return du, _shared(ops.real(change), s), dv


class ValuesOnly(MatrixFunction):
    """Saves computing the vectors, unless it is differentiated."""

    def with_vectors(self) -> tuple[Decomposition, int]:
        """The whole decomposition, and which of its results the values are."""
        raise NotImplementedError

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        whole, index = self.with_vectors()
        return (whole.result_types(*types)[index],)

    def evaluate(self, a: Array) -> Sequence[Any]:
        whole, index = self.with_vectors()
        return (whole.evaluate(a)[index],)

    def decompose(self, *operands: Value) -> Values:
        whole, index = self.with_vectors()
        return (whole.emit(*operands)[index],)


class Eigvalsh(ValuesOnly):
    name = "zymase.eigvalsh"
    lower: bool = True

    def with_vectors(self) -> tuple[Decomposition, int]:
        return Eigh(self.lower), 0


class Eigvals(ValuesOnly):
    name = "zymase.eigvals"

    def with_vectors(self) -> tuple[Decomposition, int]:
        return Eig(), 0


class SingularValues(ValuesOnly):
    name = "zymase.singular_values"

    def with_vectors(self) -> tuple[Decomposition, int]:
        return SVD(), 1


class PseudoInverse(MatrixFunction):
    """Takes `(a, p)` and gives `p`, which is the pseudo-inverse of `a`, as a function of `a`.

    The derivative is that at constant rank. It exists where singular values repeat.
    """

    name = "zymase.pseudo_inverse"

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        a, p = types
        require_matrices(self, a)
        self.require(p == a.with_shape((*a.shape[:-2], *a.shape[:-3:-1])), "p does not fit")
        return (p,)

    def evaluate(self, a: Array, p: Array) -> Sequence[Any]:
        return (p,)

    def differential(self, da: Value, a: Value, given: Value, p: Value) -> Values:
        times, dah, ph = ops.matmul, hermitian_transpose(da), hermitian_transpose(p)
        if a.shape[-2] < a.shape[-1]:  # Keep the square products small.
            (dph,) = self.differential(dah, hermitian_transpose(a), given, ph)
            return (hermitian_transpose(dph),)
        outside_range = dah - times(times(dah, a), p)
        tilt = times(dah, ph)
        inside_kernel = tilt - times(times(p, a), tilt)
        return (times(times(p, ph), outside_range) + times(inside_kernel - times(p, da), p),)
