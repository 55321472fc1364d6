"""The error function, the gamma function, Bessel functions and their kin."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from zymase.ir import Array, Operand, Value, ops
from zymase.ir.ops import special_values
from zymase.ir.ops.families import Binary, Unary
from zymase.ir.ops.special_values import elementwise
from zymase.ir.syntax import Signature

_ERF_SLOPE = 2 / math.sqrt(math.pi)


class _RealFunction(Unary):
    kinds = "f"


class Erf(_RealFunction):
    name = "chlo.erf"
    numpy = elementwise(math.erf)

    def derivative(self, x: Value, y: Value) -> Operand:
        return _ERF_SLOPE * ops.Exp()(-(x * x))


class Erfc(_RealFunction):
    name = "chlo.erfc"
    numpy = elementwise(math.erfc)

    def derivative(self, x: Value, y: Value) -> Operand:
        return -_ERF_SLOPE * ops.Exp()(-(x * x))


class ErfInv(_RealFunction):
    name = "chlo.erf_inv"
    numpy = elementwise(special_values.erfinv)

    def derivative(self, x: Value, y: Value) -> Operand:
        return (1 / _ERF_SLOPE) * ops.Exp()(y * y)


class Ndtri(_RealFunction):
    """The quantile of the standard normal distribution. `ErfInv` would lose its lower tail."""

    name = "zymase.ndtri"
    numpy = elementwise(special_values.ndtri)

    def derivative(self, x: Value, y: Value) -> Operand:
        return math.sqrt(2 * math.pi) * ops.Exp()(0.5 * y * y)


class Lgamma(_RealFunction):
    name = "chlo.lgamma"
    numpy = elementwise(special_values.lgamma)

    def derivative(self, x: Value, y: Value) -> Operand:
        return Digamma()(x)


class Digamma(_RealFunction):
    """NaN at all its poles."""

    name = "chlo.digamma"
    numpy = elementwise(lambda x: special_values.polygamma(0, x) if x else math.nan)

    def derivative(self, x: Value, y: Value) -> Operand:
        return Polygamma()(ops.full(x.type, 1), x)


class Polygamma(Binary):
    """Takes `(n, x)`. The order `n` is a whole number, held as a float."""

    name = "chlo.polygamma"
    kinds = "f"
    numpy = elementwise(special_values.polygamma)

    def partial(self, index: int, y: Value, n: Value, x: Value) -> Operand | None:
        return self(n + 1, x) if index else None


class _IncompleteGamma(Binary):
    """Takes `(a, x)`, with `a` positive. Both functions are regularised, and add up to one."""

    kinds = "f"
    sign: ClassVar[int]

    def partial(self, index: int, y: Value, a: Value, x: Value) -> Operand:
        self.require(index, "there is no derivative in the shape parameter `a`, only in `x`")
        density = ops.Exp()((a - 1) * ops.Log()(x) - x - Lgamma()(a))
        near_zero = ops.Power()(x, a - 1) * ops.Exp()(-x - Lgamma()(a))
        return self.sign * ops.select((x >= 0) & (x < 0.01), near_zero, density)


class Igamma(_IncompleteGamma):
    name = "zymase.igamma"
    sign = 1
    numpy = elementwise(lambda a, x: special_values.incomplete_gamma(a, x)[0])


class Igammac(_IncompleteGamma):
    name = "zymase.igammac"
    sign = -1
    numpy = elementwise(lambda a, x: special_values.incomplete_gamma(a, x)[1])


class BesselI(_RealFunction):
    """The modified Bessel function of the first kind; if `scaled`, times `exp(-abs(x))`.

    The derivative is written in the neighbouring orders, so that it has no pole at zero.
    """

    name = "zymase.bessel_i"
    order: int
    scaled: bool = False

    def evaluate(self, x: Array) -> Any:
        y = elementwise(functools.partial(special_values.scaled_bessel_i, self.order))(x)
        return y if self.scaled else y * np.exp(abs(x) / 2) * np.exp(abs(x) / 2)

    def derivative(self, x: Value, y: Value) -> Operand:
        slope = BesselI(self.order + 1, self.scaled)(x)
        if self.order:
            slope = 0.5 * (slope + BesselI(self.order - 1, self.scaled)(x))
        return slope - ops.Sign()(x) * y if self.scaled else slope

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        if (self.order, self.scaled) != (1, True):
            return super().syntax(operands, signature)
        return f"chlo.bessel_i1e {operands[0]} : {signature.operands[0]} -> {signature.results[0]}"
