"""`exp`, `log`, `sin` and their kin as expressions, so that they work on vectors of any width.

Each reduces its argument to a short interval and evaluates a polynomial there. The polynomials are
Taylor series, shortened by Chebyshev economisation. Errors stay within four units in the last
place, or eight for `erfc`, and a scalar gets the same bits as a lane of a vector.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from zymase.ir import DType, ops
from zymase.ir.ops import special
from zymase.runtime.native.expressions import Expr, Operand, apply, select
from zymase.runtime.native.ufuncs import routine

_HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487472296")
_LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680009")


@functools.cache
def _economised(series: tuple[float, ...], low: float, high: float, error: float) -> list[float]:
    terms = np.array(series)
    while True:
        wave = Chebyshev.basis(len(terms) - 1, [low, high]).convert(kind=Polynomial).coef
        if abs(terms[-1] / wave[-1]) > error:
            return list(terms)
        terms = (terms - terms[-1] / wave[-1] * wave)[:-1]


def _fused(a: Expr, b: Operand, c: Operand) -> Expr:
    return apply(ops.LooseAdd(), a * b, a.like(c))


def _polynomial(x: Expr, series: Sequence[float], low: float, high: float, slack: float) -> Expr:
    """Within `slack` times the machine epsilon. Estrin's scheme keeps the latency short."""
    error = slack * float(np.finfo(x.dtype).eps)
    terms = [x.like(term) for term in _economised(tuple(series), low, high, error)]
    while len(terms) > 1:
        pairs = zip(terms[1::2], terms[::2], strict=False)
        terms = [*(_fused(x, a, b) for a, b in pairs), *terms[len(terms) // 2 * 2 :]]
        x = x * x
    return terms[0]


def _pieces(number: Fraction, dtype: DType, spare: int, count: int) -> list[float]:
    """Floats that add up to `number`. All but the last leave `spare` bits unused."""
    pieces = []
    for _ in range(count - 1):
        unit = Fraction(2) ** (math.frexp(number)[1] - (np.finfo(dtype).nmant + 1 - spare))
        pieces.append(round(number / unit) * unit)
        number -= pieces[-1]
    return [*map(float, pieces), float(number)]


def _bits(x: Expr) -> Expr:
    return apply(ops.Bitcast(np.dtype(f"u{x.dtype.itemsize}")), x)


def _float(bits: Expr) -> Expr:
    return apply(ops.Bitcast(np.dtype(f"f{bits.dtype.itemsize}")), bits)


def _shifted(bits: Expr, left: int) -> Expr:
    op = ops.ShiftLeft() if left > 0 else ops.ShiftRightLogical()
    return apply(op, bits, bits.like(abs(left)))


def _rounder(x: Expr) -> Expr:
    """Adding this to a small number rounds it, and leaves the integer in the low bits."""
    return x.like(1.5 * 2.0 ** np.finfo(x.dtype).nmant)


def _reduced(x: Expr, period: Fraction, spare: int, count: int) -> tuple[Expr, Expr]:
    """`(k, r)` with `x = k * period + r`. The integer `k` is unsigned, and wraps around."""
    shifted = _fused(x, float(1 / period), _rounder(x))
    for piece in _pieces(period, x.dtype, spare, count):
        x = _fused(shifted - _rounder(x), -piece, x)
    return _bits(shifted) - _bits(_rounder(x)), x


def _within(x: Expr, low: float, high: float) -> Expr:
    """NaN stays."""
    x = select(x < low, low, x)
    return select(x > high, high, x)


def _exponential_parts(x: Expr) -> tuple[Expr, Expr]:
    """`(k, q)` with `exp(x) = 2**k * (1 + q)`."""
    k, r = _reduced(x, _LN2, 11, 2)
    series = [1 / math.factorial(n) for n in range(2, 16)]
    return k, _fused(r * r, _polynomial(r, series, -0.347, 0.347, 1), r)


def _power_of_two(biased: Expr) -> Expr:
    return _float(_shifted(biased, np.finfo(f"f{biased.dtype.itemsize}").nmant))


def exp(x: Expr) -> Expr:
    info = np.finfo(x.dtype)
    low, high = (info.minexp - info.nmant - 2) * float(_LN2), (info.maxexp + 1) * float(_LN2)
    k, q = _exponential_parts(_within(x, low, high))
    twice = k + 2 * (info.maxexp - 1)  # Two factors reach the subnormal numbers and infinity.
    half = _shifted(twice, -1)
    return _fused(q, _power_of_two(half), _power_of_two(half)) * _power_of_two(twice - half)


def moderate_exp(x: Expr) -> tuple[Expr, Expr]:
    """Whether `exp(x)` is far from its limits, and if so its very bits, with less latency."""
    info, (k, q) = np.finfo(x.dtype), _exponential_parts(x)
    scale = _power_of_two(k + (info.maxexp - 1))
    return abs(x) < (-info.minexp - 2) * float(_LN2), _fused(q, scale, scale)


def _half_expm1(x: Expr) -> Expr:
    k, q = _exponential_parts(x)
    scale = _power_of_two(k + (np.finfo(x.dtype).maxexp - 2))
    return _fused(q, scale, scale - 0.5)


def _unless_tiny(x: Expr, y: Expr) -> Expr:
    """For a function that is `x` near zero: keeps signed zeros and subnormal numbers."""
    return select(abs(x) < float(np.finfo(x.dtype).eps) / 4, x, y)


def expm1(x: Expr) -> Expr:
    high = (np.finfo(x.dtype).maxexp + 0.25) * float(_LN2)
    return _unless_tiny(x, _half_expm1(_within(x, -40, high)) * 2)


def tanh(x: Expr) -> Expr:
    size = abs(x)
    half = _half_expm1(select(size > 20, 20, size) * 2)
    return _unless_tiny(x, _float(_bits(half / (half + 1)) | (_bits(x) ^ _bits(size))))


def log(x: Expr) -> Expr:
    info, root = np.finfo(x.dtype), _bits(x.like(math.sqrt(0.5)))
    is_tiny = x < float(info.tiny)
    bits = _bits(select(is_tiny, x * 2.0**info.nmant, x)) + (_bits(x.like(1)) - root)
    biased = _float(_shifted(bits, -info.nmant) + _bits(_rounder(x))) - _rounder(x)
    k = biased - select(is_tiny, x.like(info.maxexp - 1 + info.nmant), info.maxexp - 1)
    f = _float((bits & (2**info.nmant - 1)) + root) - 1
    s = f / (f + 2)  # log(1 + f) = 2 atanh(s), and 2 s = f - s f.
    series = [2 / (2 * n + 3) for n in range(12)]
    tail = _fused(s * s, _polynomial(s * s, series, 0, 0.0295, 8), -f)
    high, low = _pieces(_LN2, x.dtype, 11, 2)
    y = _fused(k, high, _fused(s, tail, k * low) + f)
    special = select(x.eq(0), -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), y, special)


def log1p(x: Expr) -> Expr:
    u = x + 1
    lost = select((u > 0) & (u < math.inf), (x - (u - 1)) / u, 0)
    return _unless_tiny(x, log(u) + lost)


def _wave(x: Expr, quarters: int, ufunc: np.ufunc) -> Expr:
    """`sin(x + quarters * pi / 2)`. Huge arguments are left to NumPy."""
    spare = 20 if x.dtype.itemsize == 8 else 11
    k, r = _reduced(x, _HALF_PI, spare, 4)
    k, z = k + quarters, r * r
    odd, even = ([(-1) ** n / math.factorial(2 * n + p) for n in range(1, 11)] for p in (1, 0))
    sine = _fused(r * z, _polynomial(z, odd, 0, 0.618, 0.2), r)
    cosine = _fused(z, _fused(z, _polynomial(z, even[1:], 0, 0.618, 0.2), -0.5), 1)
    sign = _shifted(k & 2, 8 * x.dtype.itemsize - 2)
    y = _float(_bits(select((k & 1).eq(0), sine, cosine)) ^ sign)
    is_huge = abs(x) > 2.0**spare
    return select(is_huge, routine(ufunc, (x,), only=is_huge)[0], y)


@functools.cache
def _scaled_erfc(degree: int) -> list[float]:
    """`(1 + 2 x) exp(x²) erfc(x)`, which is nearly flat, as a polynomial in `(x - 3) / (x + 3)`."""
    import scipy.special  # It takes long to load.

    t = -0.1 + 0.91 * np.cos(np.linspace(0, np.pi, 2000))
    x = 3 * (1 + t) / (1 - t)
    flat = (1 + 2 * x) * scipy.special.erfcx(x)
    fit = Chebyshev.fit(t, flat, degree)
    fit += Chebyshev.fit(t, flat - fit(t), degree)
    return list(fit.convert(kind=Polynomial).coef)


def erfc(x: Expr) -> Expr:
    size = select(abs(x) > 28, 28, abs(x))
    high = _float(_shifted(_shifted(_bits(size), -(cut := np.finfo(x.dtype).nmant // 2 + 1)), cut))
    flat = _polynomial(
        (size - 3) / (size + 3), _scaled_erfc(23 if x.dtype.itemsize == 8 else 11), -1, 1, 0
    )
    rest = (high - size) * (high + size)  # The square of `high` is exact.
    correction = _polynomial(
        rest, [1 / math.factorial(n) for n in range(4 if x.dtype.itemsize == 8 else 7)], -1, 1, 0
    )
    y = flat * correction / _fused(size, 2, 1) * exp(-(high * high))
    return select(x < 0, x.like(2) - y, select(x.eq(0), 1, y))


def erf(x: Expr) -> Expr:
    series = [
        2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(20)
    ]
    far = x.like(1) - erfc(abs(x))
    return select(abs(x) < 1, x * _polynomial(x * x, series, 0, 1, 0.1), select(x < 0, -far, far))


FUNCTIONS: dict[type, Callable[[Expr], Expr]] = {
    ops.Exp: exp,
    ops.Expm1: expm1,
    ops.Tanh: tanh,
    special.Erf: erf,
    special.Erfc: erfc,
    ops.Log: log,
    ops.Log1p: log1p,
    ops.Sin: lambda x: _unless_tiny(x, _wave(x, 0, np.sin)),
    ops.Cos: lambda x: _wave(x, 1, np.cos),
}
