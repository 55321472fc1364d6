"""The kernels of the elementwise ufuncs."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from zymase.ir import Value, ops
from zymase.tracer.arrays.conversion import cast
from zymase.tracer.arrays.ufuncs import kernel
from zymase.tracer.state.bounds import bounds, declare
from zymase.tracer.state.checks import check

for _ufunc, _op in {
    np.add: ops.Add,
    np.subtract: ops.Subtract,
    np.multiply: ops.Multiply,
    np.divide: ops.Divide,
    np.negative: ops.Negate,
    np.sqrt: ops.Sqrt,
    np.cbrt: ops.Cbrt,
    np.exp: ops.Exp,
    np.expm1: ops.Expm1,
    np.log: ops.Log,
    np.log1p: ops.Log1p,
    np.sin: ops.Sin,
    np.cos: ops.Cos,
    np.tan: ops.Tan,
    np.sinh: ops.Sinh,
    np.cosh: ops.Cosh,
    np.tanh: ops.Tanh,
    np.arcsin: ops.Asin,
    np.arccos: ops.Acos,
    np.arctan: ops.Atan,
    np.arcsinh: ops.Asinh,
    np.arccosh: ops.Acosh,
    np.arctanh: ops.Atanh,
    np.arctan2: ops.Atan2,
    np.nextafter: ops.NextAfter,
    np.bitwise_and: ops.And,
    np.bitwise_or: ops.Or,
    np.bitwise_xor: ops.Xor,
    np.invert: ops.Not,
    np.left_shift: ops.ShiftLeft,
}.items():
    kernel(_ufunc)(_op())

kernel(np.positive)(lambda x: x)
kernel(np.conjugate)(ops.conj)
kernel(np.square)(lambda x: x * x)
kernel(np.isfinite)(ops.is_finite)
kernel(np.isnan)(lambda x: x.ne(x))
kernel(np.logical_and)(lambda a, b: a.ne(0) & b.ne(0) if a.dtype != bool else a & b)
kernel(np.logical_or)(lambda a, b: a.ne(0) | b.ne(0) if a.dtype != bool else a | b)
kernel(np.logical_xor)(lambda a, b: a.ne(0) ^ b.ne(0))
kernel(np.logical_not)(lambda x: ~ops.convert(x, bool))


def _rounding(op: ops.Unary) -> Callable[[Value], Value]:
    return lambda x: by_parts(op, x) if x.type.inexact else x


kernel(np.floor)(_rounding(ops.Floor()))
kernel(np.ceil)(_rounding(ops.Ceil()))
kernel(np.rint)(_rounding(ops.RoundEven()))


def by_parts(function: Callable[[Value], Value], z: Value) -> Value:
    """`function` of the real and the imaginary part apart, so that infinities stay in theirs."""
    if z.dtype.kind == "c":
        return ops.Complex()(function(ops.real(z)), function(ops.imag(z)))
    return function(z)


@kernel(np.reciprocal)
def reciprocal(x: Value) -> Value:
    if not x.type.inexact:
        return cast(1 / ops.convert(x, float), x.dtype)
    if x.dtype.kind != "c":
        return 1 / x
    a, b = ops.real(x), ops.imag(x)
    is_wide = ops.Abs()(b) <= ops.Abs()(a)
    large, small = ops.select(is_wide, a, b), ops.select(is_wide, b, a)
    ratio = small / large
    top = ops.Complex()(ops.select(is_wide, 1, ratio), -ops.select(is_wide, ratio, 1))
    return by_parts(lambda part: part / (large + small * ratio), top)


@kernel(np.exp2)
def exp2(x: Value) -> Value:
    if x.dtype.kind == "c":
        return ops.Exp()(by_parts(lambda part: part * math.log(2), x))
    return ops.Power()(ops.full(x.type, 2), x)


@kernel(np.trunc)
def trunc(x: Value) -> Value:
    return ops.select(x < 0, ops.Ceil()(x), ops.Floor()(x)) if x.type.inexact else x


@kernel(np.absolute, np.fabs)
def absolute(x: Value) -> Value:
    return x if x.dtype.kind in "bu" else ops.Abs()(x)


@kernel(np.sign)
def sign(x: Value) -> Value:
    if x.dtype.kind == "c":
        a, b = ops.real(x), ops.imag(x)
        unit = by_parts(lambda part: part / ops.select(x.eq(0), 1, ops.Abs()(x)), x)
        axis = by_parts(lambda part: ops.select(isinf(part), ops.Sign()(part), 0), x)
        axis = ops.select(isinf(a) & isinf(b), complex(np.nan, np.nan), axis)
        return ops.select(x.eq(0), 0, ops.select(isinf(x), axis, unit))
    return x.ne(0) if x.dtype.kind == "u" else ops.Sign()(x) + 0  # The sign of `-0.0` is `0.0`.


def with_zero_signed(x: Value, is_negative: Value) -> Value:
    """`x`, whose zeros get this sign. Unlike a select, this keeps the derivative there."""
    return ops.select(is_negative, -(0 - x), x + 0)


@kernel(np.isinf)
def isinf(x: Value) -> Value:
    if x.dtype.kind == "c":
        return isinf(ops.real(x)) | isinf(ops.imag(x))
    return ~ops.is_finite(x) & x.eq(x)


@kernel(np.right_shift)
def right_shift(a: Value, b: Value) -> Value:
    return (ops.ShiftRightLogical if a.dtype.kind == "u" else ops.ShiftRightArithmetic)()(a, b)


def compare(direction: str, a: Value, b: Value) -> Value:
    """Complex numbers are ordered by their real parts first."""
    if a.dtype != b.dtype:  # NumPy compares int64 with uint64 exactly.
        negative = [ops.convert(x < 0, np.int8) for x in (b, a)]
        unsigned = compare(direction, *(ops.convert(x, np.uint64) for x in (a, b)))
        return ops.select((a < 0) | (b < 0), compare(direction, *negative), unsigned)
    if a.dtype.kind != "c" or direction in ("EQ", "NE"):
        return ops.Compare(direction)(a, b)
    by_real, by_imag = (ops.Compare(direction)(part(a), part(b)) for part in (ops.real, ops.imag))
    return ops.select(ops.real(a).eq(ops.real(b)), by_imag, by_real & a.eq(a) & b.eq(b))


kernel(np.equal)(lambda a, b: compare("EQ", a, b))
kernel(np.not_equal)(lambda a, b: compare("NE", a, b))
kernel(np.less)(lambda a, b: compare("LT", a, b))
kernel(np.less_equal)(lambda a, b: compare("LE", a, b))
kernel(np.greater)(lambda a, b: compare("GT", a, b))
kernel(np.greater_equal)(lambda a, b: compare("GE", a, b))


@kernel(np.maximum)
def maximum(a: Value, b: Value) -> Value:
    if a.dtype.kind == "c":
        return ops.select(compare("GE", a, b) | a.ne(a), a, b)
    return ops.maximum(a, b)


@kernel(np.minimum)
def minimum(a: Value, b: Value) -> Value:
    if a.dtype.kind == "c":
        return ops.select(compare("LE", a, b) | a.ne(a), a, b)
    return ops.minimum(a, b)


def _skipping_nan(extremum: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    return lambda a, b: ops.select(b.ne(b), a, ops.select(a.ne(a), b, extremum(a, b)))


kernel(np.fmax)(_skipping_nan(maximum))
kernel(np.fmin)(_skipping_nan(minimum))


@kernel(np.heaviside)
def heaviside(x: Value, at_zero: Value) -> Value:
    return ops.select(x > 0, 1, ops.select(x < 0, 0, ops.select(x.eq(x), at_zero, np.nan)))


@kernel(np.power, np.float_power)
def power(base: Value, exponent: Value) -> Value:
    if base.dtype.kind == "f" and exponent.splat in (2, -1, 0.5):  # NumPy rounds these correctly.
        return (
            ops.Sqrt()(base)
            if exponent.splat == 0.5
            else ops.integer_power(base, int(exponent.splat))
        )
    if base.type.inexact:
        return ops.Power()(base, exponent)
    low, high = bounds(exponent)
    if low < 0:
        check(exponent >= 0, ValueError, "Integers to negative integer powers are not allowed.")
    if exponent.splat is not None:
        return ops.integer_power(base, int(exponent.splat))
    product = ops.full(base.type, 1)
    for bit in range(max(high, 0).bit_length()):
        product = ops.select((exponent & (1 << bit)).ne(0), product * base, product)
        base *= base
    return product


@kernel(np.divmod)
def floor_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    if a.dtype == np.float16:  # NumPy rounds only at the end.
        return floor_divmod(ops.convert(a, np.float32), ops.convert(b, np.float32))
    rest = ops.Remainder()(a, b)
    if not a.type.inexact and bounds(a)[0] >= 0 and bounds(b)[0] > 0:
        return a / b, rest
    wraps = rest.ne(0) & (rest < 0).ne(b < 0)
    remainder = ops.select(wraps, rest + b, rest)
    if a.type.inexact:
        near = (a - rest) / b - ops.convert(wraps, a.dtype)
        whole = ops.Floor()(near)
        quotient = ops.select(near - whole > 0.5, whole + 1, whole)
        quotient = ops.select(near.eq(0), ops.Sign()(a / b) * 0, quotient)
        return ops.select(b.eq(0), ops.Floor()(a / b), quotient), with_zero_signed(remainder, b < 0)
    quotient = ops.select(b.eq(0), 0, a / b - ops.convert(wraps, a.dtype))
    remainder = ops.select(b.eq(0), 0, remainder)
    low, high = bounds(b)
    return quotient, declare(remainder, 0, high - 1) if low > 0 else remainder


kernel(np.floor_divide)(lambda a, b: floor_divmod(a, b)[0])
kernel(np.remainder)(lambda a, b: floor_divmod(a, b)[1])


@kernel(np.fmod)
def fmod(a: Value, b: Value) -> Value:
    rest = ops.Remainder()(a, b)
    return rest if a.type.inexact else ops.select(b.eq(0), 0, rest)


@kernel(np.gcd)
def gcd(a: Value, b: Value) -> Value:
    def step(a: Value, b: Value) -> list[Value]:
        return [ops.select(b.eq(0), a, b), fmod(a, b)]

    found, _ = ops.while_loop(lambda _, b: [ops.reduce(ops.ReduceOr, b.ne(0))], step, [a, b])
    return absolute(found)


@kernel(np.lcm)
def lcm(a: Value, b: Value) -> Value:
    return ops.select(a.eq(0), 0, absolute(a) / gcd(a, b) * absolute(b))


kernel(np.bitwise_count)(lambda x: ops.PopulationCount()(absolute(x)))
