"""Scatters that combine their updates by maximum or minimum."""

from __future__ import annotations

from typing import Any

import numpy as np

from zymase.ir import Array, Value, ops
from zymase.ir.ops.base import Tangents
from zymase.ir.ops.indexing import Gather, Scatter, ScatterAdd
from zymase.ir.ops.tangent import Tangent, moved_together


class ScatterExtremum(Scatter):
    """Unlike other scatters it is not linear. Tied elements share the derivative equally."""

    linear = ()

    def _shares(self, y: Value, x: Value, updates: Value, points: Value) -> list[Value]:
        gather = Gather(self.batch_axes)
        pairs = ((x, y), (updates, gather(y, points)))
        kept, taken = (ops.convert(own.eq(best) | own.ne(own), y.dtype) for own, best in pairs)
        ties = ScatterAdd(self.batch_axes)(kept, taken, points)
        return [kept / ties, taken / gather(ties, points)]

    def jvp(self, tangents: Tangents, y: Value, *operands: Any, **_: Any) -> Tangent:
        shares = self._shares(y, *operands)
        scaled = [t and t * share for t, share in zip(tangents, shares, strict=False)]
        add = ScatterAdd(self.batch_axes)
        return moved_together(lambda *data: add(*data, operands[2]), scaled, shares)

    def vjp(self, index: int, cotangent: Tangent, y: Value, *operands: Any, **_: Any) -> Tangent:
        if index:
            cotangent = cotangent.moved(lambda t: self.read_back(t, operands[2]))
        return cotangent * self._shares(y, *operands)[index]


class ScatterMax(ScatterExtremum):
    combiner = "stablehlo.maximum"

    def combine(self, y: Array, key: tuple[Array, ...], updates: Array) -> None:
        np.maximum.at(y, key, updates)


class ScatterMin(ScatterExtremum):
    combiner = "stablehlo.minimum"

    def combine(self, y: Array, key: tuple[Array, ...], updates: Array) -> None:
        np.minimum.at(y, key, updates)


def as_first_extremum(y: Value) -> tuple[ops.Compare, Value, Value] | None:
    """If `y` is Python's `min(a, b)` or `max(a, b)`: the test that `b` beats `a`, and the two.

    They are traced as an extremum that skips a NaN in `b`.
    """
    match y:
        case Value(ops.Select(), [Value(ops.Compare("NE"), [b, same]), a, Value(best, pair)]):
            if isinstance(best, ops.Minimum | ops.Maximum) and b is same and pair == (a, b):
                return ops.Compare("LT" if isinstance(best, ops.Minimum) else "GT"), a, b
    return None
