"""Changes of dtype, and the parts of complex numbers.

The gradient of a real function of `z` is `d/dRe + i d/dIm`, so a cotangent is pulled back by the
adjoint under the real inner product: the conjugate transpose.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from zymase.ir import Array, DType, TensorType, Value, ops, real_dtype
from zymase.ir.constants import zeros
from zymase.ir.ops.base import ALL, Tangents
from zymase.ir.ops.families import Binary, Unary
from zymase.ir.ops.tangent import Tangent, total
from zymase.ir.syntax import Signature
from zymase.ir.types import ELEMENT_NAMES


class _RealLinear(Unary):
    """Linear over the reals, and so its own derivative."""

    linear = (ALL,)

    def adjoint(self, cotangent: Value, x: TensorType) -> Value:
        return convert(cotangent, x.dtype)

    def jvp(self, tangents: Tangents, y: Value, x: Value) -> Tangent:
        assert tangents[0] is not None
        return tangents[0].each(self)

    def vjp(self, index: int, cotangent: Tangent, y: Value, x: Value) -> Tangent:
        return cotangent.each(lambda t: self.adjoint(t, x.type))


class Convert(_RealLinear):
    """A float saturates at the ends of an integer type, and NaN becomes zero."""

    name = "stablehlo.convert"
    takes_bfloat16 = True
    trivial = True
    dtype: DType

    def infer(self, x: TensorType) -> TensorType:
        self.require(self.dtype in ELEMENT_NAMES, f"there are no tensors of {self.dtype}")
        self.require(x.dtype.kind != "c" or self.dtype.kind == "c", "take the real part first")
        return TensorType(x.shape, self.dtype)

    def evaluate(self, x: Array) -> Any:
        if x.dtype.kind in "biuc" or self.dtype.kind not in "iu":
            return x.astype(self.dtype)
        info, wide = np.iinfo(self.dtype), x.astype(np.float64)
        inside = np.where((wide > info.min) & (wide < info.max), wide, 0).astype(self.dtype)
        low, high = self.dtype.type(info.min), self.dtype.type(info.max)
        return np.where(wide <= info.min, low, np.where(wide >= info.max, high, inside))


class Bitcast(Unary):
    """The same bits as another dtype of the same width."""

    name = "stablehlo.bitcast_convert"
    takes_bfloat16 = True
    differentiable = False
    dtype: DType

    def infer(self, x: TensorType) -> TensorType:
        self.require({x.dtype.kind, self.dtype.kind} <= set("iufV"), "takes integers and floats")
        self.require(x.dtype.itemsize == self.dtype.itemsize, "the widths differ")
        return TensorType(x.shape, self.dtype)

    def evaluate(self, x: Array) -> Any:
        return x.view(self.dtype)


class _Part(_RealLinear):
    kinds = "c"

    def infer(self, *types: TensorType) -> TensorType:
        x = super().infer(*types)
        return x.with_dtype(real_dtype(x.dtype))


class Real(_Part):
    name = "stablehlo.real"
    numpy = staticmethod(np.real)


class Imag(_Part):
    name = "stablehlo.imag"
    numpy = staticmethod(np.imag)

    def adjoint(self, cotangent: Value, x: TensorType) -> Value:
        return _imaginary(cotangent)


class Conj(_RealLinear):
    name = "chlo.conj"
    kinds = "c"
    numpy = np.conjugate

    def adjoint(self, cotangent: Value, x: TensorType) -> Value:
        return self(cotangent)


class Complex(Binary):
    name = "stablehlo.complex"
    linear = (ALL,)
    kinds = "f"

    def infer(self, *types: TensorType) -> TensorType:
        x = super().infer(*types)
        self.require(x.dtype.itemsize >= 4, "there is no complex type of this width")
        return x.with_dtype(f"c{2 * x.dtype.itemsize}")

    def evaluate(self, a: Array, b: Array) -> Any:
        z = np.empty(np.broadcast_shapes(a.shape, b.shape), f"c{2 * a.itemsize}")
        z.real, z.imag = a, b
        return z

    def jvp(self, tangents: Tangents, y: Value, *_: Value) -> Tangent | None:
        a, b = tangents
        return total([a and a.each(Convert(y.dtype)), b and b.each(_imaginary)])

    def vjp(self, index: int, cotangent: Tangent, y: Value, *_: Value) -> Tangent:
        return cotangent.each(imag if index else real)

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        return f"{self.name} {', '.join(operands)} : {signature.results[0]}"


def _imaginary(x: Value) -> Value:
    return Complex()(zeros(x.type), x)


def convert(x: Value, dtype: DTypeLike) -> Value:
    """`x.astype(dtype)`."""
    target = np.dtype(dtype)
    if x.dtype == target:
        return x
    if target.kind == "b":
        return x.ne(0)
    return convert(real(x), target) if x.dtype.kind == "c" != target.kind else Convert(target)(x)


def real(x: Value) -> Value:
    return Real()(x) if x.dtype.kind == "c" else x


def imag(x: Value) -> Value:
    return Imag()(x) if x.dtype.kind == "c" else zeros(x.type)


def conj(x: Value) -> Value:
    return Conj()(x) if x.dtype.kind == "c" else x


def frozen(x: Value) -> Value:
    """`x` by way of its bits, so that it is a constant to any derivative, also once exported."""
    return Bitcast(x.dtype)(Bitcast(np.dtype(f"i{x.dtype.itemsize}"))(x))


def corrected(value: Value, exact: Value) -> Value:
    """`exact`, which differs from `value` by rounding only, with the derivatives of `value`."""
    return value - frozen(ops.select(ops.is_finite(value), value - exact, 0))


def is_correction(x: Value) -> bool:
    """Whether it is the rounding error that `corrected` subtracts."""
    match x:
        case Value(Bitcast(), [Value(Bitcast(), [Value(ops.Select(), [_, _, zero])])]):
            return bool(zero.splat == 0)
    return False
