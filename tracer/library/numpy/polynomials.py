"""Convolution, and polynomials as vectors of coefficients with the highest power first."""

from __future__ import annotations

from typing import Any

import numpy as np

from zymase.ir import Binding, Value, ops
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.conversion import contents, integer, value_of
from zymase.tracer.arrays.dispatch import implements, unsupported
from zymase.tracer.library.numpy.operands import (
    as_array,
    as_inexact,
    counting,
    fresh,
    require_static_shape,
)

_UNROLLED_TAPS = 32
"""A longer filter is applied in a loop."""


def _vector(x: Any) -> Any:
    if type(x) is np.poly1d:
        raise unsupported("np.poly1d", "Pass its `.coeffs`")
    if (vector := np.atleast_1d(as_array(x))).ndim != 1:
        raise ValueError("object too deep for desired array")
    return vector


def _convolved(signal: Value, taps: Value, start: int, stop: int) -> Value:
    """A stretch of the full convolution. No padding is multiplied, so infinities stay local."""
    (n,), (m,) = signal.shape, taps.shape

    def scaled(x: Value, tap: int | Value) -> Value:
        return x * ops.broadcast_to(ops.row(taps, tap), x.shape)

    def add_tap(tap: Value, total: Value) -> list[Value]:
        window = ops.DynamicSlice((n,))(total, tap)
        return [ops.DynamicUpdateSlice()(total, window + scaled(signal, tap), tap)]

    if m > _UNROLLED_TAPS:
        empty = ops.zeros(signal.type.with_shape([n + m - 1]))
        (full,) = ops.for_loop(ops.index_constant(m), add_tap, [empty])
        return ops.slice_axis(full, 0, start, stop)
    total = ops.zeros(signal.type.with_shape([stop - start]))
    for tap in range(m):
        low, high = max(start, tap), min(stop, tap + n)
        term = scaled(ops.slice_axis(signal, 0, low - tap, high - tap), tap)
        total += ops.pad_axis(term, 0, low - start, stop - high)
    return total


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    long, short = sorted([_vector(a), _vector(v)], key=len, reverse=True)
    n, m, dtype = len(long), len(short), np.result_type(long, short)
    if not m:
        raise ValueError("the operands of a convolution cannot be empty")
    kept = len(np.convolve(np.ones(3), np.ones(3), mode))  # NumPy reads the mode.
    start, length = {5: (0, n + m - 1), 3: ((m - 1) // 2, n), 1: (m - 1, n - m + 1)}[kept]
    wide = np.float32 if dtype == np.float16 else dtype
    found = _convolved(value_of(long, wide), value_of(short, wide), start, start + length)
    return TracedArray(ops.convert(found, dtype))


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    x, y = _vector(a), _vector(v).conj()
    if len(x) >= len(y):
        return convolve(x, y[::-1], mode)
    return fresh(convolve(x[::-1], y, mode)[::-1])


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    if type(x) is np.poly1d:
        raise unsupported("composing polynomials", "Use np.convolve on their `.coeffs`")
    at = as_array(x)
    y = np.zeros_like(at)
    for coefficient in as_array(p.coeffs if type(p) is np.poly1d else p):
        y = y * at + coefficient
    return y


@implements(np.vander)
def vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    points = as_array(x)
    if points.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    powers = [np.ones_like(points, np.promote_types(points.dtype, int))]
    count = len(points) if N is None else integer(N)
    for _ in range(count - 1):
        powers.append(powers[-1] * points)
    return np.stack(powers if increasing else powers[::-1], 1)[:, :count]


def _aligned(a1: Any, a2: Any) -> list[Any]:
    both = [_vector(a1), _vector(a2)]
    return [np.pad(p, (max(map(len, both)) - len(p), 0)) for p in both]


implements(np.polyadd)(lambda a1, a2: np.add(*_aligned(a1, a2)))
implements(np.polysub)(lambda a1, a2: np.subtract(*_aligned(a1, a2)))


def _trimmed(p: Any, is_zero: Any, name: str) -> Any:
    """NumPy drops the leading zeros, which can be done only where they are known."""
    if p.binding() == Binding.RUN_TIME:
        if len(p) > 1:
            require_static_shape(~is_zero[0], f"{name} would drop a leading zero. Use np.convolve")
        return p
    return p[int(np.argmin(np.append(contents(is_zero[:-1], "coefficients"), False))) :]


@implements(np.trim_zeros)
def trim_zeros(filt: Any, trim: str = "fb") -> Any:
    """For `np.poly1d`, chiefly. At run time it can only make sure that there is nothing to trim."""
    x = as_array(filt)
    if x.ndim != 1 or x.binding() != Binding.RUN_TIME or isinstance(filt, list | tuple):
        raise unsupported("trim_zeros of anything but a vector")
    np.trim_zeros(np.ones(1), trim)  # type: ignore[arg-type]
    for end in trim.lower():
        require_static_shape((x[:1] if end == "f" else x[-1:]) != 0, "trim_zeros would drop a zero")
    return x[:]


@implements(np.polymul)
def polymul(a1: Any, a2: Any) -> Any:
    return convolve(*(_trimmed(p, p == 0, "polymul") for p in (_vector(a1), _vector(a2))))


@implements(np.polydiv)
def polydiv(u: Any, v: Any) -> tuple[Any, Any]:
    dividend, divisor = as_inexact(_vector(u)), as_inexact(_vector(v))
    rest = dividend.astype(np.result_type(dividend, divisor))
    steps = max(len(rest) - len(divisor) + 1, 0)
    quotient = np.zeros_like(rest, shape=max(steps, 1))
    for k in range(steps):
        quotient[k] = rest[k] / divisor[0]
        rest[k : k + len(divisor)] -= quotient[k] * divisor
    rest = rest[min(steps, len(rest) - 1) :]
    return quotient, _trimmed(rest, abs(rest) <= 1e-8, "the remainder of polydiv")


def _order(m: Any) -> int:
    if (order := int(contents(m, "an order"))) < 0:
        raise ValueError("The order of a derivative or an integral must not be negative")
    return order


@implements(np.polyder)
def polyder(p: Any, m: Any = 1) -> Any:
    y = _vector(p)
    for _ in range(_order(m)):
        y = y[:-1] * counting(len(y))[:0:-1]
    return y


@implements(np.polyint)
def polyint(p: Any, m: Any = 1, k: Any = None) -> Any:
    y, order, constants = _vector(p), _order(m), _vector(0.0 if k is None else k)
    if 1 != len(constants) < order:
        raise ValueError("k must be a scalar or a rank-1 array of length 1 or >m.")
    for n in range(order):
        y = np.append(y / (len(y) - counting(len(y))), constants[n % len(constants)])
    return y


@implements(np.poly)
def poly(seq_of_zeros: Any) -> Any:
    roots = np.atleast_1d(as_inexact(seq_of_zeros))
    if roots.ndim != 1 or roots.dtype.kind == "c":
        raise unsupported(
            "np.poly of a matrix or of complex roots, whose dtype depends on the data,",
            "Multiply the factors with np.convolve",
        )
    product = fresh(np.ones(1, np.promote_types(roots.dtype, np.float32)))
    for root in roots:
        product = np.pad(product, (0, 1)) - root * np.pad(product, (1, 0))
    return product if len(roots) else 1.0
