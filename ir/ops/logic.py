"""Comparisons, selection and operations on bits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import BOOL, Array, Operand, TensorType, Value, ops
from zymase.ir.constants import full
from zymase.ir.ops.base import Tangents
from zymase.ir.ops.families import Binary, Elementwise, Unary
from zymase.ir.ops.tangent import Tangent
from zymase.ir.syntax import Signature

_COMPARISONS: dict[str, np.ufunc] = {
    "EQ": np.equal,
    "NE": np.not_equal,
    "LT": np.less,
    "LE": np.less_equal,
    "GT": np.greater,
    "GE": np.greater_equal,
}


class Compare(Binary):
    name = "stablehlo.compare"
    trivial = True
    kinds = "biufc"
    differentiable = False
    direction: str

    def infer(self, *types: TensorType) -> TensorType:
        x = super().infer(*types)
        self.require(self.direction in _COMPARISONS, "unknown direction")
        self.require(x.dtype.kind != "c" or self.direction in ("EQ", "NE"), "cannot order complex")
        return x.with_dtype(BOOL)

    def evaluate(self, a: Array, b: Array) -> Any:
        return _COMPARISONS[self.direction](a, b)

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        return f"{self.name} {self.direction}, {', '.join(operands)} : {signature}"


class IsFinite(Unary):
    name = "stablehlo.is_finite"
    kinds = "f"
    differentiable = False
    numpy = np.isfinite

    def infer(self, *types: TensorType) -> TensorType:
        return super().infer(*types).with_dtype(BOOL)


class Select(Elementwise):
    name = "stablehlo.select"
    takes_bfloat16 = True
    linear = (slice(1, 3),)
    trivial = True
    arity = 3
    numpy = staticmethod(np.where)

    def infer(self, condition: TensorType, a: TensorType, b: TensorType) -> TensorType:
        self.require(a == b and condition == a.with_dtype(BOOL), "operand types differ")
        return a

    def jvp(self, tangents: Tangents, y: Value, condition: Value, *_: Value) -> Tangent | None:
        _unused, a, b = tangents
        if a is None or b is None:
            return a.where(condition) if a else b.where(~condition) if b else None
        live = a.live if a.live is b.live else self(condition, a.mask, b.mask)
        return Tangent.masked(self(condition, a.raw, b.raw), live, a.cleared and b.cleared)

    def vjp(self, index: int, cotangent: Tangent, y: Value, condition: Value, *_: Value) -> Tangent:
        return cotangent.where(condition if index == 1 else ~condition)


class Spare(Select):
    """Zeroes the elements of a factor that meet only dead cotangents, in case they are not finite.

    It is a select, but not one that the user wrote, so a product may get round it in other ways.
    """


class _Bitwise(Binary):
    kinds = "biu"
    differentiable = False


class And(_Bitwise):
    name = "stablehlo.and"
    trivial = commutative = True
    numpy = np.bitwise_and


class Or(_Bitwise):
    name = "stablehlo.or"
    trivial = commutative = True
    numpy = np.bitwise_or


class Xor(_Bitwise):
    name = "stablehlo.xor"
    trivial = commutative = True
    numpy = np.bitwise_xor


class ShiftLeft(_Bitwise):
    name = "stablehlo.shift_left"
    kinds = "iu"
    numpy = np.left_shift


class ShiftRightArithmetic(_Bitwise):
    name = "stablehlo.shift_right_arithmetic"
    kinds = "i"
    numpy = np.right_shift


class ShiftRightLogical(_Bitwise):
    name = "stablehlo.shift_right_logical"
    kinds = "u"
    numpy = np.right_shift


class Not(Unary):
    name = "stablehlo.not"
    trivial = True
    kinds = "biu"
    differentiable = False
    numpy = np.invert


class PopulationCount(Unary):
    name = "stablehlo.popcnt"
    kinds = "iu"
    differentiable = False

    def evaluate(self, x: Array) -> Any:
        return np.bitwise_count(x.astype(f"u{x.itemsize}"))


def select(condition: Value, a: Operand, b: Operand) -> Value:
    """One of `a` and `b` may be a number, and `condition` may be a scalar."""
    like = a if isinstance(a, Value) else b
    assert isinstance(like, Value)
    a, b = (x if isinstance(x, Value) else full(like.type, x) for x in (a, b))
    return Select()(ops.broadcast_to(condition, like.shape), a, b)


def is_finite(x: Value) -> Value:
    if x.dtype.kind == "c":
        return IsFinite()(ops.real(x)) & IsFinite()(ops.imag(x))
    return IsFinite()(x) if x.dtype.kind == "f" else full(x.type.with_dtype(BOOL), True)
