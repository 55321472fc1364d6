"""Elementwise functions that are not ufuncs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from zymase.ir.ops.special import BesselI
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.arrays.constants import is_weak
from zymase.tracer.arrays.conversion import asarray, integer, value_of
from zymase.tracer.arrays.dispatch import deliver, implements, unsupported
from zymase.tracer.arrays.ufuncs import operand, result_type
from zymase.tracer.library.numpy.operands import as_array, as_inexact, exact_quotient

_SINC_SERIES = [(-1) ** n / math.factorial(2 * n + 1) for n in range(13)]


@implements(method="clip")
def clip_method(a: Any, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
    x = as_array(a)
    if x.dtype.kind in "iu":  # A Python integer beyond the dtype is no limit.
        info = np.iinfo(x.dtype)
        min = None if type(min) is int and min <= info.min else min
        max = None if type(max) is int and max >= info.max else max
    if max is None:
        return (
            np.positive(x, out, **options)
            if min is None
            else np.maximum(x, min, out=out, **options)
        )
    if min is not None:
        x = np.maximum(x.astype(result_type(x, min, max), copy=False), min)
    return np.minimum(x, max, out=out, **options)


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, **options: Any) -> Any:
    return clip_method(a, options.pop("min", a_min), options.pop("max", a_max), out, **options)


@implements(np.round, np.around, method="round")
def round_(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    x, places = as_array(a), integer(decimals, "a number of decimals")
    scale = 10.0 ** abs(places)
    if x.dtype.kind == "c":
        rounded = x.copy("K")
        rounded.real, rounded.imag = round_(x.real, places), round_(x.imag, places)
        return deliver(rounded if x.ndim else rounded[()], out)
    if x.dtype.kind in "iu" and places >= 0:
        return np.positive(x, out=out)
    if places > 0:
        return deliver(exact_quotient(np.rint(x * scale), scale), out)
    if not places:
        return np.rint(x, out=out)
    return deliver((np.rint(exact_quotient(x, scale)) * scale).astype(x.dtype), out)


@implements(np.fix)
def fix(x: Any, out: Any = None) -> Any:
    return np.trunc(as_array(x), out=out)


@implements(np.sinc)
def sinc(x: Any) -> Any:
    """A series near zero, where the derivatives of the quotient lose all their digits."""
    angle = np.pi * as_inexact(x)
    near = abs(angle) < 1
    square, series = angle * angle, 0.0
    for coefficient in reversed(_SINC_SERIES):
        series = series * square + coefficient
    return np.where(near, series, np.sin(angle) / angle)[()]


@implements(np.i0)
def i0(x: Any) -> TracedArray:
    if (array := as_inexact(x)).dtype.kind == "c":
        raise TypeError("i0 not supported for complex values")
    return TracedArray(BesselI(0)(array.value))


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    x = as_array(z)
    radians = np.arctan2(x.imag if x.dtype.kind == "c" else 0, x.real)
    return radians * (180 / np.pi) if deg else radians


@implements(np.nan_to_num)
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    array = as_array(x).copy("K") if copy else as_array(x)
    if array.type.inexact:
        info = np.finfo(array.dtype)
        for part in (array.real, array.imag) if array.dtype.kind == "c" else (array,):
            above, below = part == np.inf, part == -np.inf
            np.copyto(part, nan, where=np.isnan(part))
            np.copyto(part, info.max if posinf is None else posinf, where=above)
            np.copyto(part, info.min if neginf is None else neginf, where=below)
    return array if array.ndim else array[()]


def _is_infinity(sign: int) -> Any:
    def is_infinity(x: Any, out: Any = None) -> Any:
        if (array := as_array(x)).dtype.kind == "c":
            raise TypeError(f"This operation is not supported for {array.dtype} values")
        return np.equal(array, sign * np.inf, out=out)

    return is_infinity


implements(np.isposinf)(_is_infinity(1))
implements(np.isneginf)(_is_infinity(-1))
implements(np.iscomplex)(lambda x: as_array(x).imag != 0)
implements(np.isreal)(lambda x: asarray(x).imag == 0)


@implements(np.real_if_close)
def real_if_close(a: Any, tol: Any = 100) -> Any:
    if (x := as_array(a)).dtype.kind == "c":
        raise unsupported("real_if_close, whose dtype depends on the data,", "Use `.real`")
    return x


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    x, y = asarray(a), asarray(b)
    if not y.type.inexact:
        y = TracedArray(value_of(y, np.float64), y.kind)
    close = (abs(x - y) <= operand(atol) + operand(rtol) * abs(y)) & np.isfinite(y) | (x == y)
    return close | np.isnan(x) & np.isnan(y) if equal_nan else close


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return _everywhere(isclose(a, b, rtol, atol, equal_nan))


def _everywhere(holds: Any) -> TracedArray:
    return TracedArray(np.all(holds).value, Kind.WEAK)  # type: ignore[attr-defined]


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    x, y = as_array(a1), as_array(a2)
    if x.shape != y.shape:
        return False
    return _everywhere((x == y) | np.isnan(x) & np.isnan(y) if equal_nan else x == y)


@implements(np.array_equiv)
def array_equiv(a1: Any, a2: Any) -> Any:
    x, y = as_array(a1), as_array(a2)
    fits = all(1 in (n, m) or n == m for n, m in zip(x.shape[::-1], y.shape[::-1], strict=False))
    return fits and _everywhere(x == y)


@implements(method="conj")
@implements(method="conjugate")
def conjugate(x: TracedArray) -> Any:
    if x.dtype.kind != "c":
        return x
    flipped: Any = np.conjugate(x)
    return TracedArray(flipped.value, Kind.WEAK) if is_weak(x) else flipped
