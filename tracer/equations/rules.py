"""A value from a library, with derivatives from a rule that is written in NumPy.

A rule is traced only when a derivative reaches it, and may use its own function. So it serves every
order, and costs nothing where none is taken.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from zymase.ir import Function, Location, TensorType, ops
from zymase.ir.ops.foreign_rule import ForeignRule
from zymase.ir.ops.host import claim, raise_unless_zero
from zymase.ir.ops.routine import Routine
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.conversion import asarray, value_of
from zymase.tracer.arrays.ragged.array import RaggedArray, lifted, ragged
from zymase.tracer.equations.functions import Body, arrays, aside, constant, pull, values, zeros
from zymase.tracer.state.trace import Region

COMPILER: list[Callable[[Function], Callable[..., Sequence[Any]]]] = []
"""What makes a function callable on the host. `jit` puts it here."""


def compiled(function: Function) -> Callable[..., Sequence[Any]]:
    with Region.suspended():
        return COMPILER[0](function)


def routine(
    function: Callable[..., Sequence[Any]],
    gives: Sequence[TensorType],
    *xs: Any,
    raises: bool = False,
) -> list[Any]:
    """A pure call on the host. Unless it `raises`, an exception makes its results NaN."""
    *results, ticket = Routine(function, tuple(gives)).emit(*values(xs))
    if raises:
        raise_unless_zero(ticket, claim)
    return arrays(results)


def like(model: Any, value: Any) -> Any:
    """`value`, as the kind of array or number that `model` is."""
    if isinstance(model, RaggedArray):
        return ragged(like(model.padded, value), model.extents)
    old = asarray(model)
    new = ops.reshape(value_of(value, old.dtype), old.shape)
    return TracedArray(new, old.kind, old.layout)


def ruled(y: Any, xs: Sequence[Any], forward: Body, backward: Body | None = None) -> Any:
    """`y`, as a function of `xs`. The rules must not close over traced values.

    `forward(y, xs, tangents)` gets None for a zero tangent. `backward(y, xs, cotangent, active)`
    gives an entry for each argument, and by default is the transpose of `forward`.
    """
    operands = values([constant(lifted(y).padded), *xs])
    types = [x.type for x in operands]
    count = len(types)

    def spread(active: Sequence[bool], given: Sequence[Any]) -> list[Any]:
        rest = iter(given)
        return [next(rest) if flag else None for flag in active]

    @functools.cache
    def rule(pushes: bool, active: tuple[bool, ...]) -> Function:
        varied = list(compress(types[1:], active))

        def fitted(found: Sequence[Any], models: Sequence[TensorType]) -> list[Any]:
            pairs = zip(found, models, strict=True)
            return arrays([value_of(0 if x is None else x, t.dtype, t.shape) for x, t in pairs])

        def body(*given: Any) -> list[Any]:
            (y, *xs), seeds = given[:count], given[count:]

            def linear(*tangents: Any) -> list[Any]:
                return fitted([forward(y, xs, spread(active, tangents))], types[:1])

            if pushes:
                return linear(*seeds)
            if backward is None:
                return pull(linear, [zeros(*x) for x in varied], seeds[0])
            return fitted(list(compress(backward(y, xs, seeds[0], active), active)), varied)

        return aside(body, [*types, *(varied if pushes else types[:1])])

    return like(y, arrays(ForeignRule(1, rule).emit(*operands))[0])


def with_derivatives_of(y: Any, model: Any) -> Any:
    """`y`, which a library computed, with the derivatives of our own formula for it."""
    own = lifted(y).padded
    if not own.type.inexact:
        return y
    model = np.real(model) if own.dtype.kind == "f" else model
    return ruled(y, [like(own, model)], lambda y, xs, dxs: dxs[0], lambda y, xs, g, _: [g])


def warn_where(condition: Any, message: str, location: Location | None) -> None:
    file, line = location or ("<compiled function>", 0)
    notice = functools.partial(warnings.warn_explicit, message, RuntimeWarning, file, line)
    ops.Notify(notice).emit(value_of(condition))
