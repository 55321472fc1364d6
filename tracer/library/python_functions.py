"""Python's built-in functions on collections and objects, for traced values."""

from __future__ import annotations

import functools
import math
import types
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from zymase.ir import Binding, TraceError, ops
from zymase.tracer.arrays import conversion, dispatch, host, registry
from zymase.tracer.arrays.array import Composite, Kind, TracedArray
from zymase.tracer.arrays.constants import is_weak
from zymase.tracer.arrays.conversion import asarray, is_traced
from zymase.tracer.arrays.registry import Use
from zymase.tracer.library import exact
from zymase.tracer.library.python_numbers import number
from zymase.tracer.objects import tree
from zymase.tracer.objects.containers import is_transparent
from zymase.tracer.python import calls, text
from zymase.tracer.python.calls import iterated
from zymase.tracer.python.control import branches, forms
from zymase.tracer.python.control.iterators import is_iterator, next_unless_left
from zymase.tracer.python.hooks import access, operations
from zymase.tracer.python.hooks.scopes import catching
from zymase.tracer.python.values import load, made
from zymase.tracer.state.checks import check
from zymase.tracer.state.exposure import touching
from zymase.tracer.user_code import is_library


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
    is_vector = isinstance(iterable, TracedArray) and iterable.ndim == 1
    items = iterable if is_vector else _items(iterable)
    if conversion.binding(items) == Binding.CONSTANT or not len(items):
        return math.fsum(conversion.contents(items, "a term") if len(items) else ())
    terms = conversion.value_of(items if is_vector else [number(x, float) for x in items], float)
    total = exact.rounded_sum(terms)
    overflows = ops.reduce(ops.ReduceAnd, ops.is_finite(terms)) & ~ops.is_finite(total)
    above, below = (ops.reduce(ops.ReduceOr, terms.eq(end)) for end in (math.inf, -math.inf))
    check(~overflows, OverflowError, "intermediate overflow in fsum")
    check(~(above & below), ValueError, "-inf + inf in fsum")
    return TracedArray(total, Kind.WEAK)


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
        with touching(*tree.nested_in(ranks)):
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
    """`any` and `all`. After a traced item, taking the next one must have no effect."""
    if is_traced(iterable) and iterable.ndim == 1:
        return branches.truth(iterable.any() if decisive else iterable.all())
    outcome: Any = not decisive
    items = iter(iterated(iterable))
    is_lazy = is_iterator(items) and not isinstance(iterable, Collection)
    while True:
        step = next_unless_left if is_lazy and is_traced(outcome) else next
        if (item := step(items, _ABSENT)) is _ABSENT:
            break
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
        with touching(*(() if key else tree.nested_in(items))):
            return made(sorted(items, key=hooked, **options))
    numbers = asarray(items).value
    check(numbers.eq(numbers), TraceError, "where `sorted` puts NaN is not compiled. Use `np.sort`")
    return made(list(np.sort(asarray(items))[:: -1 if options.get("reverse") else 1]))


def _len(x: Any, /) -> Any:
    if is_traced(x) and x.ndim:
        return x.shape[0]
    if type(x) is host.HostObject:
        return host.call(len, (x,), {})
    return (
        len(x)
        if is_transparent(type(x)) and is_library(type(x).__module__)
        else calls.special(len, "__len__", x)
    )


def _getattr(owner: Any, name: Any, /, *default: Any) -> Any:
    if default and type(kept := getattr(owner, "__dict__", {}).get(name)) is forms.Undefined:
        raise kept.refusal()
    if (
        default
        and is_traced(owner)
        and not hasattr(owner.__class__, name)
        and not issubclass(type(owner), Composite)
    ):
        return default[0]  # A traced number has the attributes of an array too.
    try:
        with catching(lambda: (AttributeError,) * len(default)):
            return access.Attributes(owner)[str(name)]
    except AttributeError:
        if not default:
            raise
        return default[0]


def _type(*arguments: Any, **options: Any) -> Any:
    traced = len(arguments) == 1 and type(arguments[0]).__module__.startswith("zymase.tracer")
    return arguments[0].__class__ if traced else type(*arguments, **options)


def _isinstance(x: Any, classes: Any, /) -> bool:
    """An abstract class would also ask the stand-in's own type, which is iterable."""
    if is_traced(x) and type(classes) is not tuple and not isinstance(classes, types.UnionType):
        return type(x) is classes or issubclass(x.__class__, classes)
    if is_traced(x):
        return any(_isinstance(x, each) for each in getattr(classes, "__args__", classes))
    return isinstance(x, classes)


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
        abs: functools.partial(calls.special, abs, "__abs__"),
        type: _type,
        isinstance: _isinstance,
        np.iterable: lambda y: bool(y.ndim) if is_traced(y) else np.iterable(y),
        getattr: _getattr,
        hasattr: lambda owner, name: _getattr(owner, name, _ABSENT) is not _ABSENT,
        setattr: lambda owner, name, value: access.Attributes(owner).__setitem__(str(name), value),
        delattr: lambda owner, name: access.Attributes(owner).__delitem__(str(name)),
        str: functools.partial(text.deferred, str),
        repr: functools.partial(text.deferred, repr),
        format: functools.partial(text.deferred, format),
        print: functools.partial(text.at_run_time, print),
    }
)
