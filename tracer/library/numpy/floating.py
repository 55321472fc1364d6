"""The kernels of the ufuncs that depend on how floats are stored, or that guard their range."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from zymase.ir import INDEX, DType, Value, ops
from zymase.tracer.arrays.ufuncs import Kernel, kernel
from zymase.tracer.library.numpy.elementwise import by_parts, exp2, isinf, trunc, with_zero_signed


def _widened(function: Kernel) -> Kernel:
    """Half precision is computed in single precision, as NumPy does."""

    @functools.wraps(function)
    def wide(*values: Value) -> Value | tuple[Value, ...]:
        return function(*(ops.convert(x, "f4") if x.dtype == np.float16 else x for x in values))

    return wide


def _bits(x: Value) -> Value:
    return ops.Bitcast(np.dtype(f"i{x.dtype.itemsize}"))(x)


def _power_of_two(exponent: Value, dtype: DType) -> Value:
    """For the exponents of normal numbers."""
    info = np.finfo(dtype)
    biased = ops.convert(exponent, f"i{dtype.itemsize}") + (info.maxexp - 1)
    return ops.Bitcast(dtype)(biased * (1 << info.nmant))


@kernel(np.signbit)
def signbit(x: Value) -> Value:
    return _bits(x) < 0


@kernel(np.copysign)
def copysign(a: Value, b: Value) -> Value:
    return ops.select(signbit(a) ^ signbit(b), -a, a)


@kernel(np.spacing)
def spacing(x: Value) -> Value:
    away = ops.full(x.type, np.inf)
    if x.dtype != np.float16:  # NumPy steps upwards from a negative half.
        away = ops.select(x < 0, -away, away)
    return ops.select(ops.is_finite(x), ops.NextAfter()(x, away) - x, np.nan)


def _scaled(x: Value, exponent: Value) -> Value:
    """In three steps, because `2 ** exponent` alone may be out of range."""
    reach = -np.finfo(x.dtype).minexp
    rest = ops.convert(exponent, INDEX)
    for _ in range(3):
        step = ops.minimum(ops.maximum(rest, -reach), reach)
        x, rest = x * _power_of_two(step, x.dtype), rest - step
    return x


kernel(np.ldexp)(_widened(_scaled))


@kernel(np.frexp)
@_widened
def frexp(x: Value) -> tuple[Value, Value]:
    info = np.finfo(x.dtype)
    exponent = _bits(ops.Abs()(x)) / (1 << info.nmant) + info.minexp
    exponent = ops.select(ops.is_finite(x) & x.ne(0), exponent, 0)
    return _scaled(x, -exponent), exponent


@kernel(np.modf)
def modf(x: Value) -> tuple[Value, Value]:
    return with_zero_signed(ops.select(isinf(x), 0, x - trunc(x)), signbit(x)), trunc(x)


def _logarithm(base: int, is_power: Callable[[Value, Value], Value]) -> Kernel:
    """Exact at the powers of the base, where code takes the floor or the ceiling of it."""

    def logarithm(x: Value) -> Value:
        y = by_parts(lambda part: part * (1 / math.log(base)), ops.Log()(x))
        if x.dtype.kind == "c":
            return y
        nearest = ops.RoundEven()(y)
        return ops.corrected(y, ops.select(is_power(x, nearest), nearest, y))

    return _widened(logarithm)


def _is_power_of_two(x: Value, exponent: Value) -> Value:
    return (_bits(x) & ((1 << np.finfo(x.dtype).nmant) - 1)).eq(0)


def _is_power_of_ten(x: Value, exponent: Value) -> Value:
    reach = int(math.log10(np.finfo(x.dtype).max))
    powers = ops.constant([float(f"1e{n}") for n in range(-reach, reach + 1)], x.dtype)
    place = ops.minimum(ops.maximum(ops.convert(exponent, INDEX), -reach), reach) + reach
    return x.eq(ops.take(powers, place))


kernel(np.log2)(_logarithm(2, _is_power_of_two))
kernel(np.log10)(_logarithm(10, _is_power_of_ten))
kernel(np.deg2rad, np.radians)(_widened(lambda x: x * (math.pi / 180)))
kernel(np.rad2deg, np.degrees)(_widened(lambda x: x * (180 / math.pi)))


@kernel(np.hypot)
@_widened
def hypot(a: Value, b: Value) -> Value:
    """An infinite side wins even over NaN."""
    return ops.Abs()(
        ops.Complex()(ops.select(isinf(b), 0, a), ops.select(isinf(a) & ~isinf(b), 0, b))
    )


def _log_of_sum(power: Callable[[Value], Value], log_of_base: float) -> Kernel:
    """Each branch is the whole function, so every derivative is right where `a == b` too."""

    def log_of_sum(a: Value, b: Value) -> Value:
        large, small = ops.select(a > b, a, b), ops.select(a > b, b, a)
        gap = ops.select(a.eq(b) & ~ops.is_finite(a), 0, small - large)
        return large + ops.Log1p()(power(gap)) / log_of_base

    return _widened(log_of_sum)


kernel(np.logaddexp)(_log_of_sum(ops.Exp(), 1))
kernel(np.logaddexp2)(_log_of_sum(exp2, math.log(2)))
