"""Guarding what a function could read, for code that runs without hooks."""

from __future__ import annotations

import functools
import random
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zymase.tracer.objects.containers import holdings
from zymase.tracer.objects.places import Attribute, Entry, Place, attribute_place, variables_of
from zymase.tracer.private.cpython import global_names, nested_codes
from zymase.tracer.private.scipy import GENERATOR_ATTRIBUTE
from zymase.tracer.rewrite.syntax import HOOKS, is_rewritten
from zymase.tracer.state.guards import Guards
from zymase.tracer.user_code import is_library

RANDOM_SOURCES = (np.random.Generator, np.random.RandomState, random.Random)
CHANGING_MODULES = frozenset({"time", "datetime", "random", "secrets", "uuid", "numpy.random"})
_COLLECTIONS = (list, tuple, dict)
_SPECIAL_METHODS = [
    f"__{name}__"
    for name in "call init post_init getitem iter len contains bool float index array".split()
]


def watch_function(guards: Guards, function: types.FunctionType) -> list[Place]:
    """Guard its globals and, if it was there before the call, its code, defaults and cells."""
    places: list[Place] = [Entry(function.__globals__, n) for n in global_names(function.__code__)]
    if guards.is_outside(function) or not is_rewritten(function):
        places += [Attribute(function, "__code__"), Attribute(function, "__defaults__")]
        places += [Attribute(function, "__kwdefaults__")] * bool(
            function.__code__.co_kwonlyargcount
        )
        places += [cell for cell in variables_of(function) if cell.key != HOOKS]
    for place in places:
        guards.watch(place)
    return places


def watch_everything(guards: Guards, *roots: Any) -> None:
    """For code that runs without hooks: guard all that it could reach by the names that it uses."""
    reached, names = watch_reachable(guards, roots, is_library)
    for x in reached:
        if _keeps_changing(x, names) and guards.is_outside(x):
            guards.never("a source of random numbers or of time, used by code without source")


def watch_reachable(
    guards: Guards, roots: Sequence[Any], is_fixed: Callable[[str | None], bool]
) -> tuple[list[Any], set[str]]:
    """Guard all that `roots` can reach by name. Return the objects and the names. Fixed modules are
    skipped.
    """
    names = set(_SPECIAL_METHODS)
    while True:
        count, reached, pending = len(names), {}, list(roots)
        for x in pending:  # Grows as more is reached.
            if id(x) not in reached and type(x) not in (int, float, str):
                reached[id(x)] = x
                pending += _reachable(guards, x, names, is_fixed)
        if count == len(names):  # Else a function that was found uses more names.
            return list(reached.values()), names


def _reachable(
    guards: Guards, x: Any, names: set[str], is_fixed: Callable[[str | None], bool]
) -> list[Any]:
    kind = type(x)
    if issubclass(kind, np.ndarray):
        guards.pin(x)
        return []
    if kind is types.FunctionType:
        if is_fixed(x.__globals__.get("__name__")):
            return [item for item, _ in holdings(x)]
        names.update(name for code in nested_codes(x.__code__) for name in code.co_names)
        return [place.get() for place in watch_function(guards, x)]
    if kind in (types.MethodType, functools.partial, property) or issubclass(kind, _COLLECTIONS):
        return [item for item, _ in holdings(x)]
    if issubclass(kind, type | types.ModuleType):
        if is_fixed(str(x.__module__) if isinstance(x, type) else x.__name__):
            return []
        if isinstance(x, type) and any(is_fixed(base.__module__) for base in x.__mro__[1:-1]):
            # The base class may call any method, as a Flax module does `setup`.
            names.update(name for name, member in vars(x).items() if callable(member))
        places: list[Place] = [Attribute(x, name) for name in names if hasattr(x, name)]
    elif guards.is_outside(x) and isinstance(getattr(x, "__dict__", None), dict):
        # Only `rvs` draws from the generator that a SciPy distribution holds.
        used = [n for n in vars(x) if n != GENERATOR_ATTRIBUTE or "rvs" in names]
        places = [attribute_place(x, n) for n in used if n in names or is_fixed(kind.__module__)]
    else:
        return [kind]
    for place in places:
        guards.watch(place)
    return [kind, *(place.get() for place in places)]


def _keeps_changing(x: Any, names: set[str]) -> bool:
    if type(x) is types.ModuleType:
        drawing = {"numpy": "random", "scipy": "rvs", "scipy.stats": "rvs"}.get(x.__name__)
        return x.__name__ in CHANGING_MODULES or drawing in names
    owner = x.__self__ if type(x) in (types.MethodType, types.BuiltinFunctionType) else x
    return issubclass(type(owner), RANDOM_SOURCES)
