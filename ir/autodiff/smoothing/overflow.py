"""Quotients by sums of exponentials, and logarithms of those, as the ops of `ops/known.py`."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from zymase.ir import Value, ops
from zymase.ir.autodiff.smoothing.context import Context, held
from zymase.ir.ops.known import KnownExp, KnownLog, KnownLogCosh, KnownQuotient

_DEPTH = 3


def _terms(x: Value, sign: int = 1, depth: int = _DEPTH) -> Iterator[tuple[int, Value]]:
    if depth and isinstance(x.op, ops.Add | ops.Subtract):
        yield from _terms(x.operands[0], sign, depth - 1)
        yield from _terms(x.operands[1], sign if isinstance(x.op, ops.Add) else -sign, depth - 1)
    else:
        yield sign, x


def _exponential(context: Context, x: Value) -> tuple[Value, Value] | None:
    """The coefficient and the exponential, if `x` is such a product."""
    if isinstance(x.op, ops.Exp | ops.Expm1):
        return (ops.full(x.type, 1), x) if x in context.varied else None
    pairs = [x.operands, x.operands[::-1]] if isinstance(x.op, ops.Multiply) else []
    return next(
        ((a, e) for a, e in pairs if isinstance(e.op, ops.Exp) and e in context.varied), None
    )


def _log_of_sum(context: Context, x: Value, value: Value, plus: int = 0) -> Value | None:
    """`value`, with the derivatives of `log(x + plus)`."""
    terms = [(sign, term, _exponential(context, term)) for sign, term in _terms(x)]
    if not any(found for *_, found in terms):
        return None
    whole = held(context.new[x])
    inverse, rest, parts = 1 / (whole + plus if plus else whole), ops.full(x.type, plus), []
    is_alone = sum(bool(found) for *_, found in terms) == 1
    for sign, term, found in terms:
        if found is None:
            rest += context.new[term] * sign
            continue
        a, e = context.new[found[0]] * sign, held(context.new[found[1]])
        rest = rest - a if isinstance(found[1].op, ops.Expm1) else rest
        limit = 1 / held(a) if is_alone else np.nan
        share = (e + 1 if isinstance(found[1].op, ops.Expm1) else e) * inverse
        parts += [a, context.new[found[1].operands[0]], ops.select(e.eq(np.inf), limit, share)]
    return KnownLog()(value, rest, inverse, *parts)


def _log_of(context: Context, x: Value, depth: int = _DEPTH) -> Value | None:
    """Something that has the derivatives of `log(x)`. Its value is never read."""
    if x not in context.varied:
        return ops.zeros(x.type) if x.constant is not None else None
    if isinstance(x.op, ops.Cosh):
        return KnownLogCosh()(ops.zeros(x.type), context.new[x.operands[0]])
    if isinstance(x.op, ops.Multiply) and depth:
        a, b = (_log_of(context, each, depth - 1) for each in x.operands)
        return None if a is None or b is None else a + b
    return _log_of_sum(context, x, ops.zeros(x.type))


def in_range(context: Context, y: Value) -> Value | None:
    """For a quotient or a logarithm."""
    if y.dtype.kind != "f" or y.operands[-1] not in context.varied:
        return None
    assert isinstance(y.op, ops.SingleOp)
    given = context.new.read(y.operands)
    if not isinstance(y.op, ops.Divide):
        return _log_of_sum(
            context, y.operands[0], y.op(held(given[0])), isinstance(y.op, ops.Log1p)
        )
    if (log := _log_of(context, y.operands[1])) is None:
        return None
    if (
        isinstance(log.op, KnownLog)
        and isinstance(given[0].op, ops.Exp)
        and log.operands[4::3] == given[0].operands
    ):
        share = log.op.partial(3, log, *log.operands)  # The quotient rule would cancel.
        assert isinstance(share, Value)
        return KnownExp()(y.op(*map(held, given)), share.operands[1])
    return KnownQuotient()(y.op(*map(held, given)), given[0], log, 1 / held(given[1]))
