"""Values that have been computed as the user wrote them, with derivatives in a form that cannot
overflow, or is shorter. They exist only while derivatives are taken.

With `b = c + a * exp(u)`, all derivatives of `1 / b` and `log(b)` are polynomials in `1 / b` and
`exp(u) / b`. Both stay in range where `exp(u)` and the powers of `b` do not.
"""

from __future__ import annotations

from typing import Any

from zymase.ir import Operand, TensorType, Value, ops
from zymase.ir.ops.families import Elementwise


class Known(Elementwise):
    """Its value is its first operand. Its derivatives are in the others."""

    trivial = True

    def infer(self, *types: TensorType) -> TensorType:
        self.require(len(set(types)) == 1 and len(types) >= self.arity, "operand types differ")
        return types[0]

    def evaluate(self, *arrays: Any, **_: Any) -> Any:
        return arrays[0]


class KnownExp(Known):
    """`(y, t)` for `y = exp(t)`."""

    name = "zymase.known_exp"

    def partial(self, index: int, y: Value, *_: Value) -> Operand | None:
        return y if index else None


class KnownLog(Known):
    """`(y, c, 1 / b, *terms)` for `y = log(b)`. Each term is `a, u, exp(u) / b`."""

    name = "zymase.known_log"

    def partial(self, index: int, y: Value, *operands: Value) -> Operand | None:
        if index == 1:
            return KnownExp()(operands[2], -y)
        if index < 3 or index % 3 == 2:
            return None
        a, u, share = operands[index - index % 3 :][:3]
        if len(operands) == 6:  # `y - u` has the same form, and its slope does not cancel.
            rest = KnownLog()(y - u, a, share, operands[1], -u, operands[2])
        else:
            rest = y - u
        share = KnownExp()(share, -rest)
        return share if index % 3 == 0 else share if a.splat == 1 else a * share


class KnownLogCosh(Known):
    """`(y, u)` for `y = log(cosh(u))`."""

    name = "zymase.known_log_cosh"

    def partial(self, index: int, y: Value, _: Value, u: Value) -> Operand | None:
        return ops.Tanh()(u) if index else None


class KnownTanhSlope(Known):
    """`(y, u, tanh(u))` for `y = 1 - tanh(u) ** 2`."""

    name = "zymase.known_tanh_slope"

    def partial(self, index: int, y: Value, *operands: Value) -> Operand | None:
        return y * (operands[2] * -2) if index == 1 else None


def tanh_slope(u: Value, tanh: Value) -> Value:
    """Far out, `1 - tanh ** 2` would lose every digit."""
    size, t = (ops.IgnoreDerivatives()(x) for x in (ops.Abs()(u), tanh))
    e = ops.Exp()(size * -2)
    far = e * (4 + e * (e * 12 - 8))
    is_far = size > (5 if u.dtype.itemsize == 8 else 2.5)
    return KnownTanhSlope()(ops.select(is_far, far, 1 - t * t), u, tanh)


class KnownQuotient(Known):
    """`(y, a, log(b), 1 / b)` for `y = a / b`."""

    name = "zymase.known_quotient"

    def partial(self, index: int, y: Value, *operands: Value) -> Operand | None:
        return KnownExp()(operands[3], -operands[2]) if index == 1 else -y if index == 2 else None


class KnownChoice(Known):
    """`(y, a, b, share)` for the `y` that is `a` or `b`. The one that is not chosen is zero."""

    name = "zymase.known_choice"

    def partial(self, index: int, y: Value, *operands: Value) -> Operand | None:
        return operands[3] if index in (1, 2) else None
