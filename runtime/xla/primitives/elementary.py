"""Elementary functions whose XLA forms lose digits, a zero's sign, or a side of a branch cut.

The complex ones follow Annex G of C99, as NumPy does. Most take XLA's value in one quadrant, and
get their signs from the function's symmetries.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import lax

from zymase.ir import ops
from zymase.runtime.xla.primitives.basic import lower

Parts: TypeAlias = tuple[Any, Any]
Formula: TypeAlias = Callable[[Any, Any], Parts]


def _parts(z: Any) -> Parts:
    return lax.real(z), lax.imag(z)


def _exp_times(x: Any, *factors: Any) -> list[Any]:
    """`exp(x)` times each factor, finite wherever that product is."""
    is_large = x > np.log(np.finfo(x.dtype).max) - 1
    e = lax.exp(jnp.where(is_large, x / 2, x))
    return [e * factor * jnp.where(is_large, e, 1) for factor in factors]


def _real_cosh(x: Any) -> Any:
    (half,) = _exp_times(abs(x), 0.5)
    return half + 0.25 / half


def _real_sinh(x: Any) -> Any:
    (half,), t = _exp_times(abs(x), 0.5), lax.expm1(abs(x))
    return jnp.copysign(jnp.where(abs(x) < 1, 0.5 * (t + t / (t + 1)), half - 0.25 / half), x)


def _real_log1p(x: Any) -> Any:
    """XLA's own is a series that is used too far from zero."""
    return jnp.where(abs(x) < 0.25, lax.log1p(x), lax.log(1 + x))


def _real_atanh(x: Any) -> Any:
    return jnp.copysign(0.5 * _real_log1p(2 * abs(x) / (1 - abs(x))), x)


def _size(z: Any) -> Any:
    return jnp.where(jnp.isinf(z), np.inf, lax.abs(z))


def _sqrt(x: Any, y: Any) -> Parts:
    real, imag = _parts(lax.sqrt(lax.complex(x, abs(y))))
    real = jnp.where(jnp.isinf(y) | (x == np.inf), np.inf, real)
    return real, jnp.copysign(jnp.where(jnp.isinf(y) | (x == -np.inf), np.inf, imag), y)


def _exp(x: Any, y: Any) -> Parts:
    real, imag = _exp_times(x, lax.cos(y), lax.sin(y))
    is_lost = jnp.isinf(x) & ~jnp.isfinite(y)
    imag = jnp.where(is_lost & (x < 0), jnp.copysign(0, y), imag)
    return jnp.where(is_lost, lax.exp(x), real), jnp.where(y == 0, y, imag)


def _expm1(x: Any, y: Any) -> Parts:
    return lax.expm1(x) * lax.cos(y) - 2 * lax.sin(y / 2) ** 2, lax.exp(x) * lax.sin(y)


def _log(x: Any, y: Any) -> Parts:
    large, small = lax.max(abs(x), abs(y)), lax.min(abs(x), abs(y))
    ratio = jnp.where(small == large, 1, small / large)
    real = lax.log(large) + 0.5 * _real_log1p(ratio * ratio)
    return jnp.where(jnp.isinf(x) | jnp.isinf(y), np.inf, real), lax.atan2(y, x)


def _log1p(x: Any, y: Any) -> Parts:
    real, imag = _log(x + 1, y)
    is_small = (abs(x) < 0.25) & (abs(y) < 0.5)
    return jnp.where(is_small, 0.5 * _real_log1p(x * (2 + x) + y * y), real), imag


def _hyperbolic(x: Any, a: Any, b: Any) -> Parts:
    """`sinh(x) * a` and `cosh(x) * b`."""
    far_a, far_b = _exp_times(abs(x), jnp.copysign(0.5, x) * a, 0.5 * b)
    is_far = abs(x) > 40
    return jnp.where(is_far, far_a, _real_sinh(x) * a), jnp.where(is_far, far_b, _real_cosh(x) * b)


def _sinh(x: Any, y: Any) -> Parts:
    real, imag = _hyperbolic(x, lax.cos(y), lax.sin(y))
    is_kept = ~jnp.isfinite(y) & ((x == 0) | jnp.isinf(x))
    return jnp.where(is_kept, x, real), jnp.where(y == 0, y, imag)


def _cosh(x: Any, y: Any) -> Parts:
    imag, real = _hyperbolic(x, lax.sin(y), lax.cos(y))
    is_zero = (y == 0) | ((x == 0) & ~jnp.isfinite(y))
    imag = jnp.where(is_zero, jnp.copysign(0, x) * jnp.copysign(1, y), imag)
    return jnp.where(jnp.isinf(x) & ~jnp.isfinite(y), np.inf, real), imag


def _tanh(x: Any, y: Any) -> Parts:
    t, s, is_far = lax.tan(y), _real_sinh(x), abs(x) > 20
    scale = 1 + (1 + t * t) * s * s
    real = jnp.where(is_far, jnp.sign(x) + 0 * t, (1 + t * t) * s * _real_cosh(x) / scale)
    imag = jnp.where(is_far, 4 * lax.sin(y) * lax.cos(y) * lax.exp(-2 * abs(x)), t / scale)
    imag = jnp.where(jnp.isinf(x) & ~jnp.isfinite(y), jnp.copysign(0, y), imag)
    return jnp.where(jnp.isinf(x) | (x == 0), jnp.sign(x), real), jnp.where(y == 0, y, imag)


def _turned(formula: Formula) -> Formula:
    """`f(iz) / i`, for an odd `f` that commutes with conjugation."""
    return lambda x, y: formula(y, x)[::-1]


def _with_nans(x: Any, y: Any, real: Any, imag: Any, on_axis: Any) -> Parts:
    """The arcsine or the arccosine, with its special values where a part is NaN."""
    is_nan = jnp.isnan(x) | jnp.isnan(y)
    imag = jnp.where(is_nan, jnp.where(jnp.isinf(x) | jnp.isinf(y), np.inf, np.nan), imag)
    return jnp.where(x == 0, on_axis, jnp.where(is_nan, np.nan, real)), imag


def _asin(x: Any, y: Any) -> Parts:
    real, imag = _with_nans(x, y, *_parts(lax.asin(lax.complex(abs(x), abs(y)))), 0)
    return jnp.copysign(real, x), jnp.copysign(imag, y)


def _acos(x: Any, y: Any) -> Parts:
    real, imag = _with_nans(x, y, *_parts(lax.acos(lax.complex(x, abs(y)))), np.pi / 2)
    return real, jnp.copysign(imag, -y)


def _acosh(x: Any, y: Any) -> Parts:
    real, imag = _acos(x, y)
    return abs(imag), jnp.copysign(real, y)


def _atanh(x: Any, y: Any) -> Parts:
    real, imag = _parts(lax.atanh(lax.complex(abs(x), abs(y))))
    is_nan = jnp.isnan(x) | jnp.isnan(y)
    real = jnp.where((x == 0) | jnp.isinf(x) | jnp.isinf(y), 0, jnp.where(is_nan, np.nan, real))
    imag = jnp.where(jnp.isinf(y), np.pi / 2, jnp.where(is_nan, np.nan, imag))
    return jnp.copysign(real, x), jnp.copysign(imag, y)


def _divide(a: Any, b: Any, c: Any, d: Any) -> Parts:
    """`(a + bi) / (c + di)` by Smith's method, without C's recovery of infinities."""
    is_wide = abs(c) >= abs(d)
    large, small = jnp.where(is_wide, c, d), jnp.where(is_wide, d, c)
    ratio = small / large
    scale = 1 / (large + small * ratio)
    real = jnp.where(is_wide, a + b * ratio, a * ratio + b) * scale
    imag = jnp.where(is_wide, b - a * ratio, b * ratio - a) * scale
    is_zero = (c == 0) & (d == 0)
    return jnp.where(is_zero, a / abs(c), real), jnp.where(is_zero, b / abs(c), imag)


def _power(a: Any, b: Any, c: Any, d: Any) -> Parts:
    """A whole exponent below 100 is taken by repeated squaring."""
    square = base = lax.complex(a, b)
    is_whole = (d == 0) & (abs(c) < 100) & (c == lax.floor(c))
    count, product = jnp.where(is_whole, abs(c), 0).astype(np.int32), jnp.ones_like(base)
    for bit in (1 << n for n in range(7)):
        first = (count & (bit - 1) == 0) & (c > 0) & (c < 4)
        product = jnp.where(count & bit != 0, jnp.where(first, square, product * square), product)
        square *= square
    whole = jnp.where(c < 0, lax.complex(*_divide(1, abs(d), *_parts(product))), product)
    exponent = lax.complex(c, d) * lax.complex(*_log(a, b))
    y = jnp.where(is_whole, whole, lax.complex(*_exp(*_parts(exponent))))
    at_zero = jnp.where(c > 0, 0, complex(np.nan, np.nan))
    return _parts(jnp.where((base == 0) & ((c != 0) | (d != 0)), at_zero, y))


_REAL: dict[type[ops.Op], Callable[[Any], Any]] = {
    ops.Sinh: _real_sinh,
    ops.Cosh: _real_cosh,
    ops.Log1p: _real_log1p,
    ops.Atanh: _real_atanh,
}
_COMPLEX: dict[type[ops.Op], Callable[..., Parts]] = {
    ops.Divide: _divide,
    ops.ExactDivide: _divide,
    ops.Power: _power,
    ops.Sqrt: _sqrt,
    ops.Exp: _exp,
    ops.Expm1: _expm1,
    ops.Log: _log,
    ops.Log1p: _log1p,
    ops.Sinh: _sinh,
    ops.Cosh: _cosh,
    ops.Tanh: _tanh,
    ops.Sin: _turned(_sinh),
    ops.Cos: lambda x, y: _cosh(-y, x),
    ops.Tan: _turned(_tanh),
    ops.Asin: _asin,
    ops.Acos: _acos,
    ops.Atan: _turned(_atanh),
    ops.Asinh: _turned(_asin),
    ops.Acosh: _acosh,
    ops.Atanh: _atanh,
}


def _elementary(op: ops.Op, *operands: Any) -> Any:
    if operands[0].dtype.kind == "c":
        return lax.complex(*_COMPLEX[type(op)](*(x for z in operands for x in _parts(z))))
    if type(op) in _REAL and (x := operands[0]).dtype.itemsize > 2:
        return _REAL[type(op)](x)
    return lower.dispatch(ops.Op)(op, *operands)


for _op in _COMPLEX:
    lower.register(_op, _elementary)


@lower.register
def _abs(op: ops.Abs, x: Any) -> Any:
    return _size(x) if x.dtype.kind == "c" else lax.abs(x)
