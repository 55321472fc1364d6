"""The special functions that NumPy lacks, in double precision, for evaluating ops."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import Array

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
"""The Bernoulli numbers of even index, from two."""
_SHIFT = 24
"""From here on, the asymptotic series are exact to rounding."""


def elementwise(function: Callable[..., float]) -> Callable[..., Any]:
    """A function of Python floats, for arrays."""
    mapped = np.vectorize(function, [np.float64])

    def on_arrays(*arrays: Array) -> Any:
        return mapped(*(np.asarray(x, np.float64) for x in arrays)).astype(arrays[-1].dtype)

    return on_arrays


def lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def ndtri(p: float) -> float:
    if 0 < p < 1:
        return statistics.NormalDist().inv_cdf(p)
    return math.copysign(math.inf, p - 0.5) if p in (0, 1) else math.nan


def erfinv(y: float) -> float:
    x = math.copysign(ndtri((1 - abs(y)) / 2) / math.sqrt(2), y)
    if abs(y) < 0.5:  # Newton's method restores the digits that `1 - y` lost.
        x -= (math.erf(x) - y) * math.exp(x * x) * math.sqrt(math.pi) / 2
    return x


def polygamma(order: float, x: float) -> float:
    if order < 0 or not float(order).is_integer() or not x > -math.inf:
        return math.nan
    n, sign = int(order), 1 if order % 2 else -1
    if x <= 0 and x == int(x):
        return math.nan if n == 0 and x else sign * math.inf
    if x < 0:
        part = x % 1
        return polygamma(n, part) + sign * (polygamma(n, 1 - part) - polygamma(n, 1 - x))
    steps = np.float64(x) + np.arange(_SHIFT + n + 1)
    far, weight = steps[-1], np.prod(np.arange(1.0, n + 1))
    total = np.sum(steps[:-1] ** -(n + 1)) + far ** -(n + 1) / 2
    total += far**-n / n if n else -np.log(far)
    for k, number in enumerate(_BERNOULLI, 1):
        total += number * math.comb(2 * k + n - 1, n) / (2 * k) * far ** -(2 * k + n)
    return float(sign * weight * total)


def incomplete_gamma(a: float, x: float) -> tuple[float, float]:
    """The regularised lower and upper functions, by a series or a continued fraction."""
    if not (0 < a < math.inf and x >= 0):
        return math.nan, math.nan
    if x in (0, math.inf):
        return float(x > 0), float(x == 0)
    front, count = math.exp(a * math.log(x) - x - lgamma(a)), int(100 + 10 * math.sqrt(a))
    if x < a + 1:
        lower = front / a * float(1 + np.cumprod(x / (a + np.arange(1, count))).sum())
        return lower, 1 - lower
    tail = 0.0
    for k in range(count, 0, -1):
        tail = k * (a - k) / (x + 2 * k + 1 - a + tail)
    upper = front / (x + 1 - a + tail)
    return 1 - upper, upper


def scaled_bessel_i(order: int, x: float) -> float:
    """`exp(-abs(x))` times the modified Bessel function of the first kind."""
    size, sign = abs(x), math.copysign(1, x) ** order
    if size < _SHIFT + order * order:
        term, steps = (size / 2) ** order / math.factorial(order), np.arange(1, int(size) + 20)
        terms = np.cumprod(size * size / (4 * steps * (steps + order)))
        return float(sign * term * (1 + terms.sum()) * math.exp(-size))
    steps = np.arange(1, _SHIFT)
    terms = np.cumprod(((2 * steps - 1) ** 2 - 4 * order * order) / (8 * steps * size))
    return float(sign * (1 + terms.sum()) / math.sqrt(2 * math.pi * size))
