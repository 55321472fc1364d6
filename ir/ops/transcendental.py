"""Roots, exponentials, logarithms, and the circular and hyperbolic functions."""

from __future__ import annotations

from typing import Any

import numpy as np

from zymase.ir import Array, Operand, Value, ops
from zymase.ir.ops.families import Binary, Unary
from zymase.ir.ops.known import tanh_slope


class Sqrt(Unary):
    name = "stablehlo.sqrt"
    numpy = np.sqrt

    def derivative(self, x: Value, y: Value) -> Operand:
        return 0.5 / y


class Cbrt(Unary):
    name = "stablehlo.cbrt"
    kinds = "f"
    numpy = np.cbrt

    def derivative(self, x: Value, y: Value) -> Operand:
        return (1 / 3) / (y * y)


class Exp(Unary):
    name = "stablehlo.exponential"
    numpy = np.exp

    def derivative(self, x: Value, y: Value) -> Operand:
        return y


class Expm1(Unary):
    name = "stablehlo.exponential_minus_one"
    numpy = np.expm1

    def derivative(self, x: Value, y: Value) -> Operand:
        return Exp()(x)  # `y + 1` would lose every digit for very negative `x`.


class Log(Unary):
    name = "stablehlo.log"
    numpy = np.log

    def derivative(self, x: Value, y: Value) -> Operand:
        return 1 / x


class Log1p(Unary):
    name = "stablehlo.log_plus_one"
    numpy = np.log1p

    def derivative(self, x: Value, y: Value) -> Operand:
        return 1 / (x + 1)


class Logistic(Unary):
    name = "stablehlo.logistic"
    kinds = "f"

    def evaluate(self, x: Array) -> Any:
        return 1 / (1 + np.exp(-x))

    def derivative(self, x: Value, y: Value) -> Operand:
        return y * self(-x)  # `1 - y` would lose every digit for large `x`.


class Sin(Unary):
    name = "stablehlo.sine"
    numpy = np.sin

    def derivative(self, x: Value, y: Value) -> Operand:
        return Cos()(x)


class Cos(Unary):
    name = "stablehlo.cosine"
    numpy = np.cos

    def derivative(self, x: Value, y: Value) -> Operand:
        return -Sin()(x)


class Tan(Unary):
    name = "stablehlo.tan"
    numpy = np.tan

    def derivative(self, x: Value, y: Value) -> Operand:
        return 1 + y * y


class Sinh(Unary):
    name = "chlo.sinh"
    numpy = np.sinh

    def derivative(self, x: Value, y: Value) -> Operand:
        return Cosh()(x)


class Cosh(Unary):
    name = "chlo.cosh"
    numpy = np.cosh

    def derivative(self, x: Value, y: Value) -> Operand:
        return Sinh()(x)


class Tanh(Unary):
    name = "stablehlo.tanh"
    numpy = np.tanh

    def derivative(self, x: Value, y: Value) -> Operand:
        return 1 - y * y if x.dtype.kind == "c" else tanh_slope(x, y)


class Asin(Unary):
    name = "chlo.asin"
    numpy = np.arcsin

    def derivative(self, x: Value, y: Value) -> Operand:
        return 1 / _cosine_of_arc(x)


class Acos(Unary):
    name = "chlo.acos"
    numpy = np.arccos

    def derivative(self, x: Value, y: Value) -> Operand:
        return -1 / _cosine_of_arc(x)


class Atan(Unary):
    name = "chlo.atan"
    numpy = np.arctan

    def derivative(self, x: Value, y: Value) -> Operand:
        return 1 / (1 + x * x)


class Asinh(Unary):
    name = "chlo.asinh"
    numpy = np.arcsinh

    def derivative(self, x: Value, y: Value) -> Operand:
        if x.dtype.kind == "c":
            return 1 / _cosine_of_arc(ops.Complex()(-ops.imag(x), ops.real(x)))
        scale = _inverse_size(x, ops.full(x.type, 1))
        return scale / Sqrt()(scale * scale + (x * scale) * (x * scale))


class Acosh(Unary):
    name = "chlo.acosh"
    numpy = np.arccosh

    def derivative(self, x: Value, y: Value) -> Operand:
        return 1 / (Sqrt()(_shifted(x, -1)) * Sqrt()(_shifted(x, 1)))


class Atanh(Unary):
    name = "chlo.atanh"
    numpy = np.arctanh

    def derivative(self, x: Value, y: Value) -> Operand:
        return 1 / ((1 - x) * (1 + x))


class Atan2(Binary):
    name = "stablehlo.atan2"
    kinds = "f"
    numpy = np.arctan2

    def partial(self, index: int, y: Value, a: Value, b: Value) -> Operand:
        scale = _inverse_size(a, b)
        a, b = a * scale, b * scale
        return (-a if index else b) * (scale / (a * a + b * b))


def _inverse_size(a: Value, b: Value) -> Value:
    """A constant factor that keeps the squares of `a` and `b` in range."""
    largest = ops.maximum(ops.Abs()(a), ops.Abs()(b))
    return ops.frozen(1 / ops.minimum(largest, float(np.finfo(a.dtype).max) / 8))


def _shifted(x: Value, by: float) -> Value:
    """`x + by`, on the same side of the real axis."""
    return x + (complex(by, -0.0) if x.dtype.kind == "c" else by)


def _cosine_of_arc(x: Value) -> Value:
    """`sqrt(1 - x²)`. Two roots keep a complex `x` on its side of the branch cuts."""
    if x.dtype.kind == "c":
        return Sqrt()(_shifted(-x, 1)) * Sqrt()(_shifted(x, 1))
    return Sqrt()((1 - x) * (1 + x))
