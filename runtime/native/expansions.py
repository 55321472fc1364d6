"""Ops rewritten as simpler ones, so that small cases are compiled in line."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from zymase.ir import Function, Instruction, Op, Value, Values, ops, types_of
from zymase.ir.builder import replay_nested
from zymase.ir.ops import determinant, factorizations, foreign_rule, matrices, sorting, spectra
from zymase.ir.ops.convolution import Convolution, Sweep
from zymase.ir.ops.extrema import as_first_extremum
from zymase.ir.ops.solve import LinearSolve
from zymase.ir.passes.dead_code import remove_dead_code
from zymase.runtime.native.compression import Compress, as_positions, as_selected

_SMALL_MATRIX = 48
"""Larger matrices go to LAPACK."""
_SMALL_SOLVE = 1 << 17
_SHORT_SORT = 32


@functools.singledispatch
def _expand(op: Op, *operands: Value) -> Values | None:
    return None


def expand(function: Function) -> Function:
    kinds = tuple(kind for kind in _expand.registry if kind is not object)

    def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
        return _emit(instruction.op, *operands) if isinstance(instruction.op, kinds) else None

    new = replay_nested(function, lambda region: any(map(region.contains, kinds)), visit)
    return remove_dead_code(new) if new.contains(Compress) else new


def is_small_algebra(op: Op, operands: Values) -> bool:
    """Whether this op works on a stack of matrices, each of which is small enough to do in line."""
    kinds = ops.LU | LinearSolve | factorizations.Cholesky | factorizations.LUFactors
    if not isinstance(op, kinds | determinant.Det | determinant.SignedLogDet):
        return False
    n = operands[0].shape[-1]
    return n <= _SMALL_MATRIX and n * n * max(operands[-1].shape[-2:]) <= _SMALL_SOLVE


def _emit(op: Op, *operands: Value) -> Values:
    types = op.result_types(*types_of(operands))
    if not any(y.size for y in types):
        return [*map(ops.zeros, types)]
    return _expand(op, *operands) or op.emit(*operands)


def _for_each_matrix(work: Callable[..., Values], op: Op, *operands: Value) -> Values:
    stack, types = operands[0].shape[:-2], op.result_types(*(x.type for x in operands))
    if not stack:
        return work(*operands)
    count = int(np.prod(stack))
    inputs = [ops.reshape(x, (count, *x.shape[len(stack) :])) for x in operands]

    def step(n: Value, *state: Value) -> Values:
        found = work(*(ops.row(x, n) for x in inputs))
        return [ops.with_row(whole, n, y) for whole, y in zip(state, found, strict=True)]

    blank = [ops.zeros(y.with_shape((count, *y.shape[len(stack) :]))) for y in types]
    results = ops.for_loop(ops.index_constant(count), step, blank)
    return [ops.reshape(y, type.shape) for y, type in zip(results, types, strict=True)]


def _column(a: Value, k: Value) -> Value:
    return ops.row(ops.matrix_transpose(a), k)


def _with_column(a: Value, k: Value, column: Value) -> Value:
    return ops.DynamicUpdateSlice()(
        a, ops.reshape(column, (column.size, 1)), ops.index_constant(0), k
    )


def _after(x: Value, k: Value, axis: int = 0) -> Value:
    return ops.iota(x.shape, axis) > ops.broadcast_to(k, x.shape)


def _less_outer(a: Value, column: Value, row: Value) -> Value:
    return ops.LooseSubtract()(a, matrices.per_row(column, a) * matrices.per_column(row, a))


def _scaled(x: Value, divisor: Value) -> Value:
    return x / ops.broadcast_to(divisor, x.shape)


@_expand.register
def _select(op: ops.Select, *operands: Value) -> Values | None:
    """Python's `min` and `max` are one instruction. What is left unset may as well be set."""
    if isinstance(operands[1].op, Compress) and isinstance(operands[2].op, ops.Blank):
        return operands[1:2]
    if (choice := as_first_extremum(op(*operands))) is None:
        return None
    beats, a, b = choice
    return [op(beats(b, a), b, a)]


@_expand.register
def _scatter(op: ops.ScatterSet, *operands: Value) -> Values | None:
    return None if op.batch_axes else as_positions(*operands)


@_expand.register
def _gather(op: ops.Gather, *operands: Value) -> Values | None:
    return None if op.batch_axes else as_selected(*operands)


@_expand.register
def _lu(op: ops.LU, a: Value) -> Values | None:
    n = a.shape[-1]

    def eliminate(k: Value, a: Value, order: Value) -> Values:
        column, places = _column(a, k), ops.iota((n,))
        size = ops.Abs()(ops.real(column))
        size = size + ops.Abs()(ops.imag(column)) if a.dtype.kind == "c" else size
        size = ops.select(_after(size, k - 1), size, -np.inf)
        is_largest = size.eq(ops.broadcast_to(ops.reduce(ops.ReduceMax, size), (n,))) | size.ne(
            size
        )
        p = ops.reduce(ops.ReduceMin, ops.select(is_largest, places, n - 1))
        a, order = (
            ops.with_row(ops.with_row(x, k, ops.row(x, p)), p, ops.row(x, k)) for x in (a, order)
        )
        row, column = ops.row(a, k), _column(a, k)
        pivot = ops.row(row, k)
        column = ops.select(
            _after(column, k), _scaled(column, ops.select(pivot.eq(0), 1, pivot)), column
        )
        a = _with_column(a, k, column)
        return [ops.select(_after(a, k) & _after(a, k, 1), _less_outer(a, column, row), a), order]

    def factorize(a: Value) -> Values:
        return ops.for_loop(ops.index_constant(n - 1), eliminate, [a, ops.iota((n,))])

    return _for_each_matrix(factorize, op, a) if n <= _SMALL_MATRIX else None


@_expand.register
def _triangular_solve(op: ops.TriangularSolve, a: Value, b: Value) -> Values | None:
    n, is_flipped = a.shape[-1], (op.transpose_a != "NO_TRANSPOSE") == op.left_side
    columns = b.shape[-2 + op.left_side]
    if columns > 4 and n * n * columns > _SMALL_SOLVE and n > 8:
        return None

    def solve(a: Value, b: Value) -> Values:
        a = ops.conj(a) if op.transpose_a == "ADJOINT" else a
        a, b = (
            ops.matrix_transpose(a) if is_flipped else a,
            b if op.left_side else ops.matrix_transpose(b),
        )
        downwards = op.lower != is_flipped

        def before(x: Value, k: Value) -> Value:
            return ~_after(x, k - 1) if downwards else _after(x, k)

        def step(trip: Value, x: Value) -> Values:
            """Reads the matrix along its rows in memory."""
            k = trip if downwards else n - 1 - trip
            row, weights = ops.row(x, k), _column(a, k) if is_flipped else ops.row(a, k)
            if not is_flipped:
                known = (ops.select(before(each, k), each, 0) for each in (weights, x))
                row = ops.LooseSubtract()(row, ops.DotGeneral(((0,), (0,)))(*known))
            row = row if op.unit_diagonal else _scaled(row, ops.row(weights, k))
            x = ops.with_row(x, k, row)
            if is_flipped:
                later = _after(x, k) if downwards else ~_after(x, k - 1)
                x = ops.select(later, _less_outer(x, weights, row), x)
            return [x]

        (x,) = ops.for_loop(ops.index_constant(n), step, [b])
        return [x if op.left_side else ops.matrix_transpose(x)]

    return _for_each_matrix(solve, op, a, b)


@_expand.register
def _lu_solve(op: ops.LUSolve, a: Value, factors: Value, order: Value, b: Value) -> Values:
    transpose, batch = "ADJOINT" if op.adjoint else "NO_TRANSPOSE", a.ndim - 2
    steps = [
        ops.TriangularSolve(True, lower, lower, transpose) for lower in (not op.adjoint, op.adjoint)
    ]
    x = b if op.adjoint else ops.take(b, order, batch)
    for step in steps:
        (x,) = _emit(step, factors, x)
    return [
        ops.ScatterSet(batch)(ops.zeros(x.type), x, ops.reshape(order, (*order.shape, 1)))
        if op.adjoint
        else x
    ]


@_expand.register
def _cholesky(op: factorizations.Cholesky, a: Value) -> Values | None:
    n = a.shape[-1]

    def step(k: Value, a: Value, is_definite: Value) -> Values:
        """On the upper triangle, whose rows lie in order."""
        row = ops.row(a, k)
        pivot = ops.real(ops.row(row, k))
        root = ops.convert(ops.Sqrt()(pivot), a.dtype)
        row = ops.select(
            _after(row, k),
            _scaled(row, root),
            ops.select(_after(row, k - 1), ops.broadcast_to(root, (n,)), 0),
        )
        a = ops.with_row(a, k, row)
        due = _after(a, k) & matrices.in_triangle(a, lower=False)
        return [ops.select(due, _less_outer(a, ops.conj(row), row), a), is_definite & (pivot > 0)]

    def factorize(a: Value) -> Values:
        start = [ops.matrix_transpose(a) if op.lower else a, ops.constant(True)]
        a, is_definite = ops.for_loop(ops.index_constant(n), step, start)
        return [ops.select(is_definite, ops.matrix_transpose(a) if op.lower else a, np.nan)]

    return _for_each_matrix(factorize, op, a) if n <= _SMALL_MATRIX else None


def _is_odd(order: Value) -> Value:
    shape, lead = (*order.shape, order.shape[-1]), range(order.ndim - 1)
    early, late = (
        ops.broadcast(order, shape, [*lead, axis]) for axis in (order.ndim - 1, order.ndim)
    )
    inverted = (early > late) & matrices.in_triangle(early, lower=False)
    return (matrices.over_matrix(ops.ReduceSum, ops.convert(inverted, int)) & 1).ne(0)


@_expand.register
def _slogdet(op: determinant.SignedLogDet, a: Value, factors: Value, order: Value) -> Values:
    pivots, last = matrices.main_diagonal(factors), [a.ndim - 2]
    sizes = ops.Abs()(pivots)
    signs = pivots / ops.convert(sizes, a.dtype) if a.dtype.kind == "c" else ops.Sign()(pivots)
    sign, is_singular = (
        ops.reduce(ops.ReduceProd, signs, last),
        ops.reduce(ops.ReduceOr, pivots.eq(0), last),
    )
    sign, size = ops.select(_is_odd(order), -sign, sign), ops.reduce_sum(ops.Log()(sizes), last)
    return [ops.select(is_singular, 0, sign), ops.select(is_singular, -np.inf, size)]


@_expand.register
def _det(op: determinant.Det, a: Value) -> Values:
    """Through the logarithm, as in NumPy, where a partial product could overflow."""
    factors, order = _emit(ops.LU(), a)
    if a.shape[-1] <= 3:
        product = ops.reduce(ops.ReduceProd, matrices.main_diagonal(factors), [a.ndim - 2])
        return [ops.select(_is_odd(order), -product, product)]
    sign, size = _emit(determinant.SignedLogDet(), a, factors, order)
    return [sign * ops.convert(ops.Exp()(size), a.dtype)]


@_expand.register
def _adjugate(op: determinant.Adjugate, a: Value) -> Values:
    """From one factorisation, `det * inv` is accurate however ill-conditioned the matrix is."""
    (det,), lu = _emit(determinant.Det(), a), _emit(ops.LU(), a)
    (inverse,) = _emit(ops.LUSolve(), a, *lu, matrices.identity_like(a))
    usual = matrices.per_matrix(det, a) * inverse
    holds = ops.reduce(ops.ReduceAnd, ops.is_finite(usual) & matrices.per_matrix(det.ne(0), a))
    return ops.branch(holds, lambda: [usual], lambda: op.emit(a))


@_expand.register(factorizations.LUFactors)
@_expand.register(spectra.PseudoInverse)
def _given(op: Op, a: Value, result: Value, *_: Value) -> Values:
    return [result]


@_expand.register
def _foreign(op: foreign_rule.ForeignRule, *operands: Value) -> Values:
    return operands[: op.count]


@_expand.register(ops.ArgSort)
@_expand.register(sorting.Sort)
def _sort(op: Op, x: Value) -> Values | None:
    """An element's place is the number of elements that come before it."""
    if x.shape[-1] > _SHORT_SORT:
        return None
    shape, lead = (*x.shape, x.shape[-1]), range(x.ndim - 1)
    own, other = (ops.broadcast(x, shape, [*lead, axis]) for axis in (x.ndim - 1, x.ndim))
    is_earlier = matrices.in_triangle(own, lower=True, strict=True)
    is_before = ops.select(
        is_earlier, (other <= own) | own.ne(own), ~(other >= own) & other.eq(other)
    )
    places = ops.reduce_sum(ops.convert(is_before, int), [x.ndim])
    moved = ops.iota(x.shape, x.ndim - 1) if isinstance(op, ops.ArgSort) else x
    return [
        ops.ScatterSet(x.ndim - 1)(ops.zeros(moved.type), moved, ops.reshape(places, (*x.shape, 1)))
    ]


@_expand.register
def _convolution(op: Convolution, x: Value, kernel: Value) -> Values:
    """The padding and dilation of the input become ops of their own."""
    sweeps = [Sweep(), *op.sweeps, Sweep()]
    low, high, gaps = zip(
        *((max(s.low, 0), max(s.high, 0), s.input_dilation - 1) for s in sweeps), strict=True
    )
    if any(low + high + gaps):
        x = ops.Pad(low, high, gaps)(x, ops.zeros(x.type.with_shape(())))
    x = ops.slice_ranges(
        x, [range(max(-s.low, 0), n + min(s.high, 0)) for s, n in zip(sweeps, x.shape, strict=True)]
    )
    plain = tuple(Sweep(s.stride, kernel_dilation=s.kernel_dilation) for s in op.sweeps)
    return [replace(op, sweeps=plain)(x, kernel)]
