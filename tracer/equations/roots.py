"""The derivatives of a root, by the implicit function theorem."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir.builder import share_captures
from zymase.ir.ops.custom import Root
from zymase.tracer.arrays.array import result
from zymase.tracer.arrays.conversion import asarray
from zymase.tracer.equations.functions import (
    Body,
    applied,
    closed,
    constant,
    packed,
    unpacked,
    zeros,
)
from zymase.tracer.equations.rules import like, warn_where
from zymase.tracer.equations.structure import structure_of
from zymase.tracer.state.trace import current_trace
from zymase.tracer.user_code import user_location

UNCONVERGED = 1e-2
"""The `tolerance` for the answer of one of SciPy's solvers."""


def follows(x: Any, residual: Body, solve: Body, tolerance: float | None = None) -> Any:
    """`x`, which changes so that `residual(x)` stays zero. `solve(x, r)` solves with its Jacobian.

    A derivative warns if a Newton step would move `x` by more than `tolerance * max(1, abs(x))`.
    """
    start, location = constant(x), user_location()
    equation = closed(residual, start)
    step = closed(lambda z, r: -solve(z, r), start, zeros(*equation.function.result_types[0]))

    def checked(z: Any) -> Any:
        r = applied(equation, z)
        move = abs(constant(applied(step, z, r)))
        is_far = np.isfinite(move) & (move > tolerance * np.maximum(1, abs(constant(z))))
        message = (
            "the solver's answer does not solve its equation, so this derivative may be wrong. "
            "Tighten the solver's tolerance. If the answer is on a bound, the residual must say so"
        )
        warn_where(is_far.any(), message, location)
        return r

    is_checked = tolerance is not None and not current_trace().occasion.is_portable
    regions = closed(lambda z: z, start), closed(checked, start) if is_checked else equation, step
    functions, captured = share_captures(*regions)
    return like(x, result(Root(1, *functions).emit(start.value, *captured)[0]))


def roots(xs: Sequence[Any], residual: Body, tolerance: float | None = None) -> list[Any]:
    """The same for several arrays. `residual(*xs)` gives a list, with as many real numbers."""
    types, start = [asarray(x).type for x in xs], packed(xs)
    flat = closed(lambda z: packed(residual(*unpacked(z, types)), start.dtype), start)
    structure = structure_of(flat)

    def equation(z: Any) -> Any:
        return applied(flat, z)

    found = follows(start, equation, lambda z, r: structure.at(equation, z)(0, 1)(r), tolerance)
    return list(map(like, xs, unpacked(found, types)))


def root(x: Any, residual: Body, tolerance: float | None = None) -> Any:
    return roots([x], lambda z: [residual(z)], tolerance)[0]
