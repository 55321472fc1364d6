"""Smooth functions of a decomposition whose eigenvalues or singular values are repeated or close.

Single vectors have no derivative there, though `(v * f(w)) @ v.T` has. However such a function is
spelt, its derivative is smooth in the matrix. So it is taken at matrices whose close values have
been moved apart, to both sides, and interpolated. That is done only where the usual rules give NaN,
and is kept only where the samples lie on a smooth curve.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from zymase.ir import COUNTER, Function, Instruction, TensorType, Value, Values, ops
from zymase.ir.analysis.effects import without_effects
from zymase.ir.builder import build, inline, replay, replay_nested
from zymase.ir.ops import spectra
from zymase.ir.ops.matrices import (
    hermitian_transpose,
    identity_like,
    per_column,
    per_row,
    submatrix,
)

_STEP = TensorType((2,), np.dtype(float))
"""How far to move the values: in units of their own size, and in absolute terms."""
_SCALES = np.array([[1.0, 0], [0, 1], [1 / 32, 0], [0, 0]])
_SAMPLES = np.array([1.0, -1, 2, -2])
_WEIGHTS = np.array([[4, 4, -1, -1], [-2, 2, 1, -1]]) / [[6], [1]]
"""For the value at zero, and for the third difference."""
_DECOMPOSITIONS = spectra.Decomposition | spectra.ValuesOnly


def depth_of(function: Function) -> int:
    """How deeply derivative ops are nested."""
    if not function.contains(ops.Derivative):
        return 0
    inner = ((x.op, depth_of(region)) for x in function.instructions for region in x.op.regions)
    return max(depth + isinstance(op, ops.Derivative) for op, depth in inner)


def _whole(op: ops.Op) -> tuple[spectra.Decomposition, int | None]:
    return op.with_vectors() if isinstance(op, spectra.ValuesOnly) else (op, None)  # type: ignore[return-value]


def _wary(function: Function, order: int) -> Function:
    """With NaN wherever the usual rules would lose half the digits."""

    def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
        if not isinstance(instruction.op, _DECOMPOSITIONS):
            return None
        op, index = _whole(instruction.op)
        results = op.wary(order).emit(*operands)
        return results if index is None else [results[index]]

    return replay_nested(function, lambda region: region.contains(_DECOMPOSITIONS), visit)


def _moved_apart(op: spectra.Decomposition, a: Value, step: Value, order: int) -> Value:
    results = op.emit(ops.IgnoreDerivatives()(a))
    left, values, right = results if len(results) == 3 else (results[1], results[0], None)
    count, eps = values.shape[-1], float(np.finfo(values.dtype).eps)
    pairs = ops.zeros(values.type.with_shape((*values.shape, count)))
    gaps = per_row(values, pairs) - per_column(values, pairs)
    is_close = ops.Abs()(gaps) <= spectra.resolution(values, pairs, eps ** (1 / 4))
    ranks = ops.Sign()(ops.iota(pairs.shape, values.ndim - 1) - ops.iota(pairs.shape, values.ndim))
    sizes = ops.Abs()(values)
    rank, members = (
        ops.convert(ops.reduce_sum(ops.select(is_close, x, 0), [values.ndim]), sizes.dtype)
        for x in (ranks, ops.full(ranks.type, 1))
    )
    largest = ops.broadcast(
        ops.reduce(ops.ReduceMax, sizes, [values.ndim - 1]), values.shape, range(values.ndim - 1)
    )
    own, unit = (
        ops.broadcast_to(ops.convert(ops.row(step, n), sizes.dtype), values.shape) for n in range(2)
    )
    if right is not None:  # Singular values that were moved to both sides of zero would still tie.
        rank = ops.select(sizes <= largest * eps**0.5, rank + members, rank)
    scale = own * ops.select(sizes > largest * eps**0.5, sizes, largest) + unit
    shifts = ops.convert(
        scale * rank / ops.Sqrt()(members) * (eps ** (0.2 if order == 1 else 0.17) / 2), left.dtype
    )
    if right is None:
        right = (
            ops.solve(left, identity_like(left))
            if isinstance(op, spectra.Eig)
            else hermitian_transpose(left)
        )
    left, right = submatrix(left, columns=slice(count)), submatrix(right, rows=slice(count))
    return a + ops.convert(ops.matmul(left * per_column(shifts, left), right), a.dtype)


def _stepping(op: ops.Op, operands: Values, step: Value, order: int) -> Values:
    """Emit `op`, with `step` passed down to each decomposition in it."""
    if isinstance(op, _DECOMPOSITIONS):
        return op.emit(_moved_apart(_whole(op)[0], operands[0], step, order))
    if not any(x.contains(_DECOMPOSITIONS) for x in op.regions):
        return op.emit(*operands)

    def extended(region: Function) -> Function:
        def body(*xs: Value) -> Values:
            return inline(
                region, xs[:-1], lambda each, given: _stepping(each.op, given, xs[-1], order)
            )

        return build(body, [*region.parameter_types, _STEP], region.name)

    new = op.map_regions(extended)
    if isinstance(op, ops.Derivative) and isinstance(new, ops.Derivative):
        primals, shadows = op.split_operands(operands)
        return list(
            replace(new, activity=(*op.activity, ops.Activity.CONST))
            .apply([*primals, step], shadows)
            .values()
        )
    lead = op.batch_shape if isinstance(op, ops.Batch) else ()
    return new.emit(*operands, ops.broadcast(step, (*lead, 2), [len(lead)]))


def _interpolated(op: ops.Derivative, operands: Values) -> list[Value]:
    order = 1 + depth_of(op.callee)
    results = list(op.with_regions(_wary(op.callee, order)).emit(*operands))
    derived = [
        n
        for n, (slot, y) in enumerate(zip(op.result_slots, results, strict=True))
        if y.type.inexact and y.size and (slot.is_shadow or order > 1)
    ]
    quiet, count = op.with_regions(without_effects(op.callee)), len(derived)
    is_spoilt = ops.constant(False)
    for n in derived:
        is_spoilt |= ops.reduce(ops.ReduceOr, results[n].ne(results[n]))

    def at_scale(scale: Value, *state: Value) -> list[Value]:
        def sample(k: Value, *sums: Value) -> list[Value]:
            step = ops.row(ops.constant(_SCALES), scale) * ops.repeated(
                ops.row(ops.constant(_SAMPLES), k), 2
            )
            found = _stepping(quiet, operands, step, order)
            weights = [ops.row(ops.constant(row), k) for row in _WEIGHTS]
            terms = [
                found[n] * ops.broadcast_to(ops.convert(w, found[n].dtype), found[n].shape)
                for w in weights
                for n in derived
            ]
            sizes = [
                ops.maximum(x, ops.Abs()(found[n]))
                for x, n in zip(sums[2 * count :], derived, strict=True)
            ]
            return [*(x + y for x, y in zip(sums, terms, strict=False)), *sizes]

        blanks = [ops.zeros(results[n].type) for n in derived]
        sums = ops.for_loop(
            ops.index_constant(4), sample, [*blanks, *blanks, *map(ops.real, blanks)]
        )
        best, errors = [], []
        for n in range(count):
            value, bend, size = sums[n::count]
            largest = ops.reduce(ops.ReduceMax, ops.select(ops.is_finite(size), size, 0))
            error = ops.Abs()(bend) / (
                size
                + ops.broadcast_to(largest * 0.01 + float(np.finfo(size.dtype).tiny), size.shape)
            )
            # The last scale moves nothing, and is used where no other was smooth.
            error = ops.select(
                scale.eq(len(_SCALES) - 1), float(np.finfo(size.dtype).eps) ** 0.25, error
            )
            is_better = error < state[count + n]
            best.append(ops.select(is_better, value, state[n]))
            errors.append(ops.select(is_better, error, state[count + n]))
        return [*best, *errors]

    spoilt = [results[n] for n in derived]
    errors = [ops.select(y.ne(y), ops.full(ops.real(y).type, np.inf), 0) for y in spoilt]
    trips = ops.convert(is_spoilt, COUNTER.dtype) * len(_SCALES)
    for n, y in zip(
        derived, ops.for_loop(trips, at_scale, [*spoilt, *errors], len(_SCALES)), strict=False
    ):
        results[n] = y
    return results


def with_close_values(function: Function) -> Function:
    """Treat each outermost derivative that holds a decomposition."""
    if not (function.contains(_DECOMPOSITIONS) and function.contains(ops.Derivative)):
        return function

    def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
        op = instruction.op
        if isinstance(op, ops.Derivative):
            is_plain = depth_of(op.callee) == 0 and not op.callee.contains(spectra.Decomposition)
            return (
                None
                if is_plain or not op.callee.contains(_DECOMPOSITIONS)
                else _interpolated(op, operands)
            )
        return op.map_regions(with_close_values).emit(*operands)

    return replay(function, visit)
