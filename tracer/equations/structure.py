"""Solving with the Jacobian of a vector function, in the way that its sparsity allows."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from zymase.ir import Array, Binding, Value, ops, pipeline
from zymase.ir.analysis.contents import contents
from zymase.ir.analysis.sparsity.colouring import compress
from zymase.ir.analysis.sparsity.dependence import pattern_of
from zymase.ir.analysis.sparsity.sets import OverBudget, Pattern
from zymase.ir.builder import Closure
from zymase.ir.ops.custom import lacks_forward_mode
from zymase.tracer.arrays.array import result
from zymase.tracer.arrays.conversion import known_value
from zymase.tracer.arrays.inputs import current_inputs
from zymase.tracer.equations.functions import (
    Body,
    applied,
    arrays,
    closed,
    constant,
    jacobian,
    pull,
    push,
    summed_into,
    sweeps,
    table,
    taken,
    zeros,
)
from zymase.tracer.equations.linear import SparseSystem, iterative_solution

Inverse: TypeAlias = Callable[[Any, Any], Body]
"""From `(shift, scale)` to what solves with `shift * I + scale * J`, for vectors too."""

_ALWAYS_DENSE, _MOST_DENSE = 150, 3000
_ANALYSIS_BUDGET = 3e7
_MOST_PER_ROW = 200
_WORTH_SPECIALISING = 0.25
"""A captured array of floats shapes the pattern if this share of it is zero."""


def _peeked(parameter: Value) -> Array:
    """The present contents of a captured array, without depending on them."""
    inputs = current_inputs()
    captured = dict(zip(reversed(inputs.parameters), reversed(inputs.captured), strict=False))
    return np.asarray(captured[parameter].fetch())


def structural(x: Value) -> Array | None:
    """The contents of an operand, if they can be had and may bear on a pattern."""
    if x.binding == Binding.RUN_TIME:
        return None
    if x.binding == Binding.ON_DEMAND and x.type.inexact:
        try:
            nought = x.size - np.count_nonzero(contents(x, _peeked))
        except KeyError:  # It depends on a float among the arguments.
            return None
        if x.size < 2 or nought < _WORTH_SPECIALISING * x.size:
            return None
    return known_value(x, "a sparsity pattern")


def _held(x: Any, frozen: bool) -> Any:
    return constant(x) if frozen else x


class Dense:
    def at(self, f: Body, x: Any, frozen: bool = False) -> Inverse:
        """If `frozen`, the Jacobian is a constant to derivatives."""
        matrix = _held(jacobian(f, x), frozen)

        def inverse(shift: Any, scale: Any) -> Body:
            a = matrix * scale
            a = (a + table(np.eye(len(a), dtype=a.dtype)) if shift else a).value
            factors = ops.LU().emit(a)
            return lambda b: result(
                ops.LUSolve()(a, *factors, b.reshape(len(b), -1).value)
            ).reshape(b.shape)

        return inverse


class Diagonal(Dense):
    def at(self, f: Body, x: Any, frozen: bool = False) -> Inverse:
        slopes = _held(pull(f, [x], zeros(x.shape, x.dtype) + 1)[0], frozen)
        return lambda shift, scale: lambda b: (b.T / (shift + scale * slopes)).T


class Sparse(Dense):
    """One sweep for each colour gives the entries, and SuperLU factorises them."""

    def __init__(self, pattern: Pattern, forward: bool) -> None:
        rows, columns, (size, _) = pattern
        self._forward = forward
        self.plan = (
            compress(pattern, rows, columns)
            if forward
            else compress(pattern.transposed(), columns, rows)
        )
        keys = np.concatenate([columns * size + rows, np.arange(size) * (size + 1)])
        places, where = np.unique(keys, return_inverse=True)
        self._where, self._identity = where[: len(rows)], places % (size + 1) == 0
        self._system = SparseSystem(places % size, places // size, size)

    def at(self, f: Body, x: Any, frozen: bool = False) -> Inverse:
        seeds = (table(self.plan.colours) == table(np.arange(self.plan.width)[:, None])).astype(
            x.dtype
        )
        entries = taken(sweeps(f, x, seeds, self._forward).ravel(), self.plan.places)
        data = summed_into(len(self._identity), self._where, _held(entries, frozen))
        return lambda shift, scale: functools.partial(
            self._system.solve, table(self._identity.astype(x.dtype) * shift) + scale * data
        )


class MatrixFree(Dense):
    def at(self, f: Body, x: Any, frozen: bool = False) -> Inverse:
        function, captured = closed(f, x)

        def times(v: Any, shift: Any, scale: Any, x: Any, *rest: Any) -> Any:
            return shift * v + scale * push(lambda z: applied(function, z, *rest), [x], [v])

        def solve(factors: Any, b: Any) -> Any:
            if b.ndim > 1:
                return np.stack([solve(factors, column) for column in b.T], 1)
            return iterative_solution(
                times, b, [*factors, *(_held(each, frozen) for each in (x, *arrays(captured)))]
            )

        return lambda *factors: functools.partial(solve, [zeros((), x.dtype) + n for n in factors])


def structure_of(f: Closure) -> Dense:
    """For a function of a real vector, which is its first parameter. What is returned holds no
    traced value.
    """
    function, captured = f
    size, own = function.parameters[0].size, len(function.parameters) - len(captured)
    if size == 1:
        return Diagonal()
    known: list[Array | None] = [None] * len(function.parameters)
    if size > _ALWAYS_DENSE:
        function, known[own:] = pipeline.expanded(function), map(structural, captured)
    varied = [n == 0 for n in range(len(known))]
    try:
        budget = _ANALYSIS_BUDGET + 100 * _MOST_PER_ROW * size
        pattern = pattern_of(
            function, varied, known, budget, min(_MOST_PER_ROW, size / 8 + 1) * size
        )
        if np.array_equal(pattern.rows, pattern.columns):
            return Diagonal()
        longest = max(np.bincount(each).max() for each in pattern[:2])
        if size > _ALWAYS_DENSE and longest <= max(_MOST_PER_ROW, 1e7 / size):
            return Sparse(pattern, not lacks_forward_mode(function))
    except OverBudget:
        pass
    return Dense() if size <= _MOST_DENSE or lacks_forward_mode(function) else MatrixFree()
