"""Elementwise arithmetic and rounding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import Array, Op, Operand, TensorType, Value, ops, real_dtype
from zymase.ir.constants import full
from zymase.ir.ops.base import ALL, FIRST, SECOND, Tangents
from zymase.ir.ops.families import Binary, Unary
from zymase.ir.ops.tangent import Tangent
from zymase.ir.syntax import Signature


class Add(Binary):
    """On booleans this is "or"."""

    name = "stablehlo.add"
    linear = (ALL,)
    trivial = commutative = True
    kinds = "biufc"
    numpy = np.add

    def partial(self, index: int, y: Value, a: Value, b: Value) -> Operand:
        return 1


class Subtract(Binary):
    name = "stablehlo.subtract"
    linear = (ALL,)
    trivial = True
    kinds = "iufc"
    numpy = np.subtract

    def partial(self, index: int, y: Value, a: Value, b: Value) -> Operand:
        return -1 if index else 1


class Loose(Binary):
    """A sum or a difference that need not have NumPy's bits.

    It may be regrouped with its like, be fused with a product, and lose the sign of a zero.
    Derivatives are made of these, and `fast_math` turns the user's own into them.
    """


class LooseAdd(Add, Loose):
    pass


class LooseSubtract(Subtract, Loose):
    pass


def may_regroup(op: Op | None, type: TensorType) -> bool:
    """Whether this addition or subtraction may be done in another order."""
    return isinstance(op, Loose) or not type.inexact


def loosened(op: Op) -> Op:
    return LooseAdd() if op == Add() else LooseSubtract() if op == Subtract() else op


class Multiply(Binary):
    """On booleans this is "and"."""

    name = "stablehlo.multiply"
    linear = (FIRST, SECOND)
    trivial = commutative = True
    kinds = "biufc"
    numpy = np.multiply

    def partial(self, index: int, y: Value, a: Value, b: Value) -> Operand:
        return a if index else b


class Divide(Binary):
    """Integers are rounded towards zero."""

    name = "stablehlo.divide"
    linear = (FIRST,)
    kinds = "iufc"

    def evaluate(self, a: Array, b: Array) -> Any:
        if a.dtype.kind in "fc":
            return a / b
        return np.where(b == 0, ~np.zeros_like(a), (a - np.fmod(a, b)) // b)

    def partial(self, index: int, y: Value, a: Value, b: Value) -> Operand:
        return -(y * (1 / b)) if index else 1 / b  # All orders share the one reciprocal.


class ExactDivide(Divide):
    """A division that must be correctly rounded.

    A back end may compute a plain `Divide` as a product with the reciprocal, which rounds twice.
    """

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        return super().syntax(operands, signature).replace(" : ", " {zymase.exact} : ", 1)


class Remainder(Binary):
    """The result has the sign of the dividend."""

    name = "stablehlo.remainder"
    kinds = "iuf"

    def evaluate(self, a: Array, b: Array) -> Any:
        return np.fmod(a, b) if a.dtype.kind == "f" else np.where(b == 0, a, np.fmod(a, b))

    def partial(self, index: int, y: Value, a: Value, b: Value) -> Operand:
        return RoundEven()((y - a) / b) if index else 1


class Power(Binary):
    name = "stablehlo.power"
    numpy = np.power

    def partial(self, index: int, y: Value, base: Value, exponent: Value) -> Operand:
        if index:
            return y * ops.Log()(ops.select(base.eq(0), 1, base))
        # A zero exponent makes the result flat, also where `base ** -1` is infinite.
        flat = exponent.eq(0) if exponent.constant is not None else exponent.eq(0) & base.eq(0)
        return exponent * self(base, ops.select(flat, 0, exponent - 1))


class _Extremum(Binary):
    """NaN wins, and `-0.0` is below `0.0`. Equal operands share the derivative."""

    kinds = "biuf"
    trivial = commutative = True

    def evaluate(self, a: Array, b: Array) -> Any:
        y = type(self).numpy(a, b)
        is_tie = (a == b) & (a.dtype.kind == "f")
        return np.where(is_tie, np.where(np.signbit(a) == isinstance(self, Maximum), b, a), y)

    def partial(self, index: int, y: Value, a: Value, b: Value) -> Operand:
        own, other = (b, a) if index else (a, b)
        share = ops.select(other.eq(y), full(y.type, 0.5), 1)
        return ops.select(own.eq(y) | own.ne(own), share, 0)


class Maximum(_Extremum):
    name = "stablehlo.maximum"
    numpy = np.maximum


class Minimum(_Extremum):
    name = "stablehlo.minimum"
    numpy = np.minimum


class Negate(Unary):
    name = "stablehlo.negate"
    linear = (ALL,)
    trivial = True
    kinds = "iufc"
    numpy = np.negative

    def derivative(self, x: Value, y: Value) -> Operand:
        return -1


class Abs(Unary):
    """The derivative at zero is zero."""

    name = "stablehlo.abs"
    trivial = True
    kinds = "ifc"
    numpy = np.abs

    def infer(self, *types: TensorType) -> TensorType:
        x = super().infer(*types)
        return x.with_dtype(real_dtype(x.dtype))

    def _direction(self, x: Value, y: Value) -> Value:
        if x.dtype.kind != "c":
            return Sign()(x)
        size = ops.select(y.eq(0), 1, y)
        return ops.Complex()(ops.real(x) / size, ops.imag(x) / size)

    def jvp(self, tangents: Tangents, y: Value, x: Value) -> Tangent:
        assert tangents[0] is not None
        return (tangents[0] * ops.conj(self._direction(x, y))).each(ops.real)

    def vjp(self, index: int, cotangent: Tangent, y: Value, x: Value) -> Tangent:
        return cotangent.each(lambda t: ops.convert(t, x.dtype)) * self._direction(x, y)


class _Step(Unary):
    """Constant between its jumps."""

    kinds = "f"
    differentiable = False


class Sign(_Step):
    name = "stablehlo.sign"
    kinds = "if"

    def evaluate(self, x: Array) -> Any:
        return np.where(x == 0, x, np.sign(x))


class Floor(_Step):
    name = "stablehlo.floor"
    numpy = np.floor


class Ceil(_Step):
    name = "stablehlo.ceil"
    numpy = np.ceil


class RoundEven(_Step):
    name = "stablehlo.round_nearest_even"
    numpy = np.rint


class NextAfter(Binary):
    name = "chlo.next_after"
    kinds = "f"
    numpy = np.nextafter

    def partial(self, index: int, y: Value, a: Value, b: Value) -> Operand | None:
        return None if index else 1


def maximum(a: Value, b: Operand) -> Value:
    return Maximum()(a, b if isinstance(b, Value) else full(a.type, b))


def minimum(a: Value, b: Operand) -> Value:
    return Minimum()(a, b if isinstance(b, Value) else full(a.type, b))


def integer_power(x: Value, exponent: int) -> Value:
    """`x ** exponent` by repeated squaring."""
    if exponent < 0:
        if x.dtype.kind == "f":  # The derivative of a quotient of the power would overflow sooner.
            return integer_power(1 / x, -exponent)
        return 1 / integer_power(x, -exponent)
    if exponent < 2:
        return x if exponent else full(x.type, 1)
    root = integer_power(x, exponent // 2)
    return root * root * x if exponent % 2 else root * root
