"""Python's conversions between numbers, `round`, `pow`, `math` and `cmath`, on traced values."""

from __future__ import annotations

import cmath
import functools
import importlib
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import INDEX, Binding, TraceError, ops
from zymase.tracer.arrays import conversion, dispatch, doubts, registry
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.arrays.constants import is_weak
from zymase.tracer.arrays.conversion import asarray
from zymase.tracer.arrays.registry import Use, register
from zymase.tracer.library import exact
from zymase.tracer.python.calls import user_method
from zymase.tracer.python.control import branches
from zymase.tracer.python.hooks import operations
from zymase.tracer.state.checks import check
from zymase.tracer.state.exposure import touching

_RARE = ("sin", "cos", "tan")
"""The functions that fail only at an infinity."""


def _when_traced(*functions: Any) -> Callable[[Callable[..., Any]], None]:
    """Register for calls with traced arguments. Constants are left to the function itself."""

    def add(implementation: Callable[..., Any]) -> None:
        for function in functions:
            register(Use.ALWAYS, function)(
                functools.partial(_call_scalar, function, implementation)
            )

    return add


def _call_scalar(function: Any, implementation: Any, /, *arguments: Any, **options: Any) -> Any:
    if function in (int, float, complex, round) and arguments:
        if method := user_method(arguments[0], f"__{function.__name__}__"):
            return method(*arguments[1:], **options)
    if conversion.binding((arguments, options)) != Binding.CONSTANT:
        return implementation(*arguments, **options)
    with touching(*arguments):
        return function(*conversion.contents(arguments, "a number"), **options)


def number(x: Any, dtype: type) -> TracedArray:
    """`float(x)` and its kin."""
    source = asarray(x)
    if source.ndim:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    if source.dtype.kind == "c" and dtype in (int, float) and is_weak(x):
        raise TypeError(f"can't convert complex to {dtype.__name__}")
    value = source.value
    if dtype is int and source.type.inexact:
        check(value.eq(value), ValueError, "cannot convert float NaN to integer")
        size = ops.Abs()(ops.convert(value, float))
        check(size < 2.0**63, OverflowError, "cannot convert {} to a 64-bit integer", size)
    if dtype is int and value.dtype == np.uint64:
        conversion.check_fits(value, INDEX)
    convert = functools.partial(ops.convert, dtype=dtype)
    return TracedArray(doubts.converted(source, convert(value), convert), Kind.WEAK)


_when_traced(float)(lambda x: number(x, float))
_when_traced(int, math.trunc)(lambda x: number(x, int))
_when_traced(math.floor)(lambda x: number(np.floor(x), int))
_when_traced(math.ceil)(lambda x: number(np.ceil(x), int))
_when_traced(operator.index)(lambda x: number(x, int) if x.dtype.kind in "iu" else x.__index__())
register(Use.ALWAYS, bool)(lambda x=False: branches.truth(x))


@_when_traced(complex)
def _complex(real: Any = 0, imag: Any = 0) -> Any:
    if "c" in (asarray(real).dtype.kind, asarray(imag).dtype.kind):
        return number(real, complex) + 1j * number(imag, complex)
    return TracedArray(
        ops.Complex()(number(real, float).value, number(imag, float).value), Kind.WEAK
    )


@_when_traced(round)
def _round(x: Any, ndigits: Any = None) -> Any:
    if is_weak(x) and ndigits is not None:
        digits, value = conversion.integer(ndigits, "a number of digits"), asarray(x).value
        if value.dtype.kind == "c" or not -18 <= digits <= 22:
            return round(conversion.contents(x, "a number to round to so many digits"), digits)
        if value.dtype.kind == "f":
            return TracedArray(exact.round_decimal(ops.frozen(value), digits), Kind.WEAK)
        whole, rest = divmod(x + 0, unit := 10 ** max(-digits, 0))
        return (whole + (2 * rest + whole % 2 > unit)) * unit
    rounded = asarray(x).round(ndigits or 0)
    return number(rounded, int) if ndigits is None else TracedArray(rounded.value, x.kind)


@_when_traced(pow)
def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return operations.binary("pow", base, exp)
    if not all(isinstance(x, int) for x in (base, exp, mod)):
        raise TypeError("pow() 3rd argument not allowed unless all arguments are integers")
    a, n, m = (number(x, int).value for x in (base, exp, mod))
    check(m.ne(0), ValueError, "pow() 3rd argument cannot be 0")
    check(n >= 0, TraceError, "a modular inverse is not compiled. Compute it outside the function")
    size: Any = abs(TracedArray(m, Kind.WEAK))
    start: Any = TracedArray(a, Kind.WEAK) % size
    return TracedArray(exact.modular_power(start.value, n, size.value), Kind.WEAK) % mod


def _elementary(
    name: str, ufunc: Any, overflow: type[Exception] | None, dtype: type = float
) -> None:
    """`ufunc` may be a name in `scipy.special`.

    `overflow` is raised for an infinite result. None marks a function that is total.
    """

    def implementation(*arguments: Any) -> Any:
        numbers = [number(x, dtype) for x in arguments]
        function = ufunc
        if isinstance(ufunc, str):
            function = getattr(importlib.import_module("scipy.special"), ufunc)
        outcome = asarray(dispatch.call(function, tuple(numbers), {}))
        if overflow is not None:
            y, xs = outcome.value, [x.value for x in numbers]
            given_nan = functools.reduce(operator.or_, (x.ne(x) for x in xs))
            finite = functools.reduce(operator.and_, map(ops.is_finite, xs))
            check(
                y.eq(y) | given_nan | (~finite & (dtype is complex)),
                ValueError,
                "math domain error",
            )
            if name in ("pow", "gamma"):
                check(xs[0].ne(0) | ops.is_finite(y) | ~finite, ValueError, "math domain error")
            problem = "domain" if overflow is ValueError else "range"
            if name not in _RARE or dtype is complex:
                check(ops.is_finite(y) | ~finite, overflow, f"math {problem} error")
        return TracedArray(outcome.value, Kind.WEAK)

    _when_traced(getattr(math if dtype is float else cmath, name))(implementation)


for _name in "tanh atan asinh atan2 cbrt fabs copysign degrees radians".split():
    _elementary(_name, getattr(np, _name), None)
for _name in ("isnan", "isinf", "isfinite"):
    _elementary(_name, getattr(np, _name), None)
for _name in (*_RARE, *"sqrt log2 log10 log1p asin acos acosh atanh fmod".split()):
    _elementary(_name, getattr(np, _name), ValueError)
for _name in "exp exp2 expm1 sinh cosh pow".split():
    _elementary(_name, getattr(np, _name), OverflowError)
for _name in "exp log sqrt sin cos tan sinh cosh tanh".split():
    _elementary(_name, getattr(np, _name), ValueError if _name == "log" else OverflowError, complex)
_elementary("erf", "erf", None)
_elementary("erfc", "erfc", None)
_elementary("gamma", "gamma", OverflowError)
_elementary("lgamma", "gammaln", ValueError)
_elementary("log", np.log, ValueError)
_natural_log = registry.replacement(math.log)


@_when_traced(math.log)
def _log(x: Any, base: Any = None) -> Any:
    return _natural_log(x) if base is None else _natural_log(x) / _natural_log(base)


@_when_traced(math.hypot)
def _hypot(*coordinates: Any) -> Any:
    sides: list[Any] = [number(x, float) for x in coordinates]
    return abs(number(functools.reduce(np.hypot, sides), float))


@_when_traced(math.dist)
def _dist(p: Any, q: Any) -> Any:
    return number(np.linalg.norm(asarray(p) - asarray(q)), float)


@_when_traced(math.isclose)
def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    allowed = np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    return number((a == b) | ((abs(a - b) <= allowed) & np.isfinite(a - b)), bool)


_when_traced(math.gcd)(lambda *xs: number(functools.reduce(np.gcd, xs), int))
_when_traced(cmath.phase)(lambda z: number(np.angle(z), float))
