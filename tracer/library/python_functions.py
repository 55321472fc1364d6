"""Python's built-in functions and `math`, on traced values."""

from __future__ import annotations

import cmath
import functools
import importlib
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from zymase.ir import Binding, ops
from zymase.tracer.arrays import conversion, dispatch, registry
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.arrays.constants import is_weak
from zymase.tracer.arrays.conversion import asarray, holds_traced, is_traced
from zymase.tracer.arrays.registry import Use, register
from zymase.tracer.python import calls
from zymase.tracer.python.calls import iterated, user_method
from zymase.tracer.python.control import branches, forms
from zymase.tracer.python.hooks import access, operations, text
from zymase.tracer.python.values import load, made
from zymase.tracer.state.checks import check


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
    return TracedArray(ops.convert(value, dtype), Kind.WEAK)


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
    rounded = asarray(x).round(ndigits or 0)
    return number(rounded, int) if ndigits is None else TracedArray(rounded.value, x.kind)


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
            check(y.eq(y) | given_nan, ValueError, "math domain error")
            problem = "domain" if overflow is ValueError else "range"
            check(ops.is_finite(y) | ~finite, overflow, f"math {problem} error")
        return TracedArray(outcome.value, Kind.WEAK)

    _when_traced(getattr(math if dtype is float else cmath, name))(implementation)


for _name in "sin cos tan tanh atan asinh atan2 cbrt fabs copysign degrees radians".split():
    _elementary(_name, getattr(np, _name), None)
for _name in ("isnan", "isinf", "isfinite"):
    _elementary(_name, getattr(np, _name), None)
for _name in "sqrt log2 log10 log1p asin acos acosh atanh fmod".split():
    _elementary(_name, getattr(np, _name), ValueError)
for _name in "exp exp2 expm1 sinh cosh pow".split():
    _elementary(_name, getattr(np, _name), OverflowError)
for _name in "exp log sqrt sin cos tan sinh cosh tanh".split():
    _elementary(_name, getattr(np, _name), None, complex)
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


def _items(iterable: Iterable[Any]) -> list[Any]:
    return [load(item) for item in iterated(iterable)]


def _are_alike(items: list[Any]) -> bool:
    """Whether there are many, all floats of one type, so that one reduction can take them."""
    if len(items) <= 32 or not all(isinstance(x, TracedArray) for x in items):
        return False
    return items[0].type.inexact and len({(x.type, x.kind) for x in items}) == 1


def _like(model: TracedArray, x: TracedArray) -> TracedArray:
    return TracedArray(x.value, model.kind)


def _sum(iterable: Any, /, start: Any = 0) -> Any:
    if is_traced(iterable) and iterable.ndim and iterable.dtype.kind in "fc":
        return start + iterable.sum(0)
    items = _items(iterable)
    if all(isinstance(x, int | float) and not is_traced(x) for x in items):
        return sum(items, start)
    if _are_alike(items):
        return start + _like(items[0], asarray(items).sum(0))
    return functools.reduce(functools.partial(operations.binary, "add"), items, start)


def _fsum(iterable: Any) -> Any:
    items = _items(iterable)
    return number(sum(items), float) if holds_traced(items) else math.fsum(items)


def _extreme(builtin: Any, ufunc: np.ufunc, /, *arguments: Any, **options: Any) -> Any:
    """Python keeps the earlier of two values that it cannot order, so only a first NaN stays."""
    key, whole = options.get("key"), arguments[0]
    if len(arguments) == 1 and is_traced(whole) and whole.ndim == 1 and not options:
        return ufunc.reduce(np.where(np.isnan(whole), whole[0], whole))
    items = _items(whole if len(arguments) == 1 else arguments)
    if not options and _are_alike(items) and not items[0].ndim:
        return _like(items[0], _extreme(builtin, ufunc, asarray(items)))
    ranks = items if key is None else [calls.call(key, item) for item in items]
    if conversion.binding(ranks) == Binding.CONSTANT:
        found = builtin(range(len(items)), key=ranks.__getitem__, default=None)
        return builtin(items, **options) if found is None else items[found]
    best, best_rank = items[0], ranks[0]
    for item, rank in zip(items[1:], ranks[1:], strict=True):
        if key is not None or any(np.ndim(x) for x in (best, item)):
            better = rank > best_rank if builtin is max else rank < best_rank
            kept, new = (best, best_rank), (item, rank)
            best, best_rank = branches.choose(better, lambda: new, lambda: kept)  # noqa: B023
            continue
        joined = dispatch.call(ufunc, (best, item), {})
        if joined.type.inexact and (is_traced(item) or item != item):
            joined = dispatch.call(np.where, (item != item, best, joined), {})
        best = TracedArray(
            joined.value, Kind.WEAK if is_weak(best) and is_weak(item) else Kind.SCALAR
        )
    return best


def _quantifier(decisive: bool, iterable: Any, /) -> Any:
    """`any` and `all`. Only a known value cuts the iteration short."""
    if is_traced(iterable) and iterable.ndim == 1:
        return branches.truth(iterable.any() if decisive else iterable.all())
    outcome: Any = not decisive
    for item in iterated(iterable):
        holds = branches.truth(load(item))
        if holds is decisive:
            return decisive
        if is_traced(holds):
            outcome = outcome | holds if decisive else outcome & holds
    return outcome


def _sorted(iterable: Any, /, **options: Any) -> Any:
    items = _items(iterable)
    if (
        "key" in options
        or conversion.binding(items) == Binding.CONSTANT
        or any(map(np.ndim, items))
    ):
        key = options.pop("key", None)
        hooked = key and functools.partial(calls.call, key)
        return made(sorted(items, key=hooked, **options))
    return made(list(np.sort(asarray(items))[:: -1 if options.get("reverse") else 1]))


def _len(x: Any, /) -> Any:
    if is_traced(x) and x.ndim:
        return x.shape[0]
    method = user_method(x, "__len__")
    return method() if method else len(x)


def _abs(x: Any, /) -> Any:
    method = user_method(x, "__abs__")
    return method() if method else abs(x)


def _getattr(owner: Any, name: Any, /, *default: Any) -> Any:
    if default and type(kept := getattr(owner, "__dict__", {}).get(name)) is forms.Undefined:
        raise kept.refusal()
    if default and is_traced(owner) and not hasattr(owner.__class__, name):
        return default[0]  # A traced number has the attributes of an array too.
    try:
        return access.Attributes(owner)[str(name)]
    except AttributeError:
        if not default:
            raise
        return default[0]


def _type(*arguments: Any, **options: Any) -> Any:
    traced = len(arguments) == 1 and is_traced(arguments[0])
    return arguments[0].__class__ if traced else type(*arguments, **options)


_ABSENT = object()

registry.STAND_INS[Use.ALWAYS].update(
    {
        sum: _sum,
        math.fsum: _fsum,
        max: functools.partial(_extreme, max, np.maximum),
        min: functools.partial(_extreme, min, np.minimum),
        any: functools.partial(_quantifier, True),
        all: functools.partial(_quantifier, False),
        sorted: _sorted,
        len: _len,
        abs: _abs,
        type: _type,
        getattr: _getattr,
        hasattr: lambda owner, name: _getattr(owner, name, _ABSENT) is not _ABSENT,
        setattr: lambda owner, name, value: access.Attributes(owner).__setitem__(str(name), value),
        delattr: lambda owner, name: access.Attributes(owner).__delitem__(str(name)),
        str: functools.partial(text.deferred, str),
        format: functools.partial(text.deferred, format),
        print: functools.partial(text.at_run_time, print),
    }
)
