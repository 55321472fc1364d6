"""Zeros and infinities that do not move, and so have no derivative to pass on.

The diagonal of a distance matrix is zero wherever the points are, and so is a dose of zero over any
scale. The slope of a root there is infinite, and would turn the zero tangent into NaN.
"""

from __future__ import annotations

import numpy as np

from zymase.ir import Array, Value, ops
from zymase.ir.analysis.contents import contents_if_constant
from zymase.ir.autodiff.smoothing.context import Context, held

_ARITHMETIC = ops.Negate | ops.Add | ops.Subtract | ops.Multiply | ops.Divide | ops.Convert
_KEEPS_ZEROS = (
    _ARITHMETIC
    | ops.Copy
    | ops.ReduceSum
    | ops.Abs
    | ops.Sqrt
    | ops.Exp
    | ops.Complex
    | ops.Real
    | ops.Imag
)
_LONGEST, _LARGEST = 24, 1 << 24


def _generic(x: Value, number: int) -> Array:
    if x.type.inexact:
        return np.random.default_rng(number).uniform(0.5, 1.5, x.shape).astype(x.dtype)
    return ((np.arange(x.size) + number) % 3).reshape(x.shape).astype(x.dtype)


def _is_data(context: Context, x: Value) -> bool:
    """Whether it is an array of floats that does not vary."""
    is_array = (source := ops.as_broadcast(x)) is None or source[0].size > 1
    return x not in context.varied and x.type.inexact and is_array


def _may_vanish(context: Context, y: Value) -> bool:
    if isinstance(y.op, ops.Subtract) and context.varied.issuperset(y.operands):
        return True
    return isinstance(y.op, ops.Binary) and any(
        x not in context.varied and x.splat is None for x in y.operands
    )


def _passes(y: Value) -> bool:
    is_square = isinstance(y.op, ops.DotGeneral) and y.operands[0] is y.operands[1]
    return is_square or isinstance(y.op, _KEEPS_ZEROS)


@np.errstate(all="ignore")
def fixed_zeros(context: Context, x: Value) -> Value | None:
    """Where `x` is zero for generic values of all that varies. None if that is nowhere."""
    chain = context.behind(x, _passes, _LONGEST)
    leaves = dict.fromkeys(each for y in chain for each in y.operands if each not in chain)
    if (
        not any(_may_vanish(context, y) for y in chain)
        or max(y.size for y in [*chain, *leaves]) > _LARGEST
    ):
        return None
    known = {y: found for y in leaves if (found := contents_if_constant(y)) is not None}
    given = {y: known[y] if y in known else _generic(y, n) for n, y in enumerate(leaves)}
    data = [y for y in leaves if y not in known and _is_data(context, y)]

    def zeros_with(fill: float | None) -> Array:
        found = given | {y: np.full(y.shape, fill, y.dtype) for y in data if fill is not None}
        for y in chain:
            assert y.op is not None
            found[y] = np.asarray(y.op.run(*map(found.get, y.operands))[0], y.dtype)  # type: ignore[arg-type]
        return np.asarray(found[x] == 0)

    fills = [0, -np.inf][: 1 + any(isinstance(y.op, ops.Exp) for y in chain)] if data else []
    if not (always := zeros_with(None)).any() and not any(zeros_with(fill).any() for fill in fills):
        return None
    if not data and all(y.type.inexact or y in known for y in leaves):
        return ops.constant(always) & context.new[x].eq(0)
    probes = {y: ops.constant(given[y]) for y in leaves if y in context.varied}
    return context.again(chain, probes).eq(0) & context.new[x].eq(0)


def fixed_infinities(context: Context, x: Value) -> Value | None:
    """Where `x` is an infinity of the data's, such as the outer edge of a bin, scaled."""

    def is_affine(y: Value) -> bool:
        return (
            isinstance(y.op, _ARITHMETIC)
            and len(set(y.operands)) == len(y.operands)
            and y.dtype.kind == "f"
        )

    def may_be_infinite(y: Value) -> bool:
        if y.constant is not None:
            return bool(np.isinf(y.constant if y.splat is None else y.splat).any())
        return y not in context.varied and y.dtype.kind == "f"

    chain = context.behind(x, is_affine, 6)
    inner = [x, *(each for y in chain for each in y.operands)]
    if any(isinstance(y.op, ops.Exp) and y in context.varied for y in inner):
        return ops.Abs()(context.new[x]).eq(np.inf)  # It has overflowed, and stays so nearby.
    scalings = (y for y in chain if isinstance(y.op, ops.Multiply | ops.Divide))
    if not any(y.operands[1] in context.varied or y.operands[1].splat is None for y in scalings):
        return None
    sources = dict.fromkeys(each for y in chain for each in y.operands if may_be_infinite(each))
    found = None
    for source in sources:
        flags = ops.Abs()(context.new[source]).eq(np.inf)
        found = flags if found is None else found | flags
    return found if found is None else found & ~ops.is_finite(context.new[x])


def held_where(flags: Value, x: Value) -> Value:
    return ops.select(flags, held(x), x)
