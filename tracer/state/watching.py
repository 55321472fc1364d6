"""Guarding what a function could read, for code that runs without hooks."""

from __future__ import annotations

import enum
import types
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from zymase.tracer.objects.containers import Walked, holdings, is_transparent
from zymase.tracer.objects.contents import is_fixed, is_opaque
from zymase.tracer.objects.generators import GENERATORS
from zymase.tracer.objects.places import (
    Attribute,
    Element,
    Entry,
    Place,
    attribute_place,
    variables_of,
)
from zymase.tracer.objects.wrappers import Wrapper
from zymase.tracer.private import cpython
from zymase.tracer.private.cpython import global_names, nested_codes
from zymase.tracer.private.scipy import GENERATOR_ATTRIBUTE
from zymase.tracer.rewrite.syntax import HOOKS, is_rewritten
from zymase.tracer.state.guards import Guards
from zymase.tracer.user_code import is_installed

CHANGING_MODULES = frozenset({"time", "datetime", "random", "secrets", "uuid", "numpy.random"})
_CONSTRUCTORS = frozenset({"__init__", "__post_init__", "__new__"})
_PASSIVE = ("builtins", "abc", "typing")
"""Their classes, as bases, neither call methods nor read attributes."""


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


class Reach:
    """All that code without hooks can get to from `roots`. What is from outside is guarded.

    Of the user's objects, that is their special methods and the attributes that reached code names,
    or all attributes if the walk is `thorough`. Of a library's objects it is everything. The code
    and the classes of installed packages are not followed.
    """

    def __init__(
        self,
        guards: Guards,
        roots: Sequence[Any],
        thorough: bool = False,
    ) -> None:
        self._guards, self._thorough, self._roots = guards, thorough, roots
        self.names = {"__call__"} if any(map(callable, roots)) else set()
        count = -1
        while count != len(self.names):  # A function that was found may use more names.
            count, pending = len(self.names), list(roots)
            self.objects: dict[int, Any] = {}
            self.places: list[Place] = []
            self.instances: list[Any] = []
            """The objects that have attributes."""
            self.opaque: list[Any] = []
            self._classes: set[tuple[type, bool]] = set()
            for x in pending:  # Grows as more is reached.
                if type(x) not in (int, float, str) and id(x) not in self.objects:
                    self.objects[id(x)] = x
                    pending += self._beyond(x)

    def _watched(self, places: Iterable[Place], guarded: bool = True) -> list[Any]:
        self.places += (places := list(places))
        for place in places if guarded else ():
            self._guards.watch(place)
        return [place.get() for place in places]

    def _beyond(self, x: Any) -> list[Any]:
        kind = type(x)
        if kind is types.FunctionType:
            return self._in_function(x)
        if kind is Wrapper:
            return [x.__wrapped__]
        if issubclass(kind, type):
            return self._in_class(x, may_construct=True)
        if issubclass(kind, types.ModuleType):
            names = () if is_installed(x.__name__) else self.names & vars(x).keys()
            if self._thorough and any(x is root for root in self._roots):
                self._watched(Entry(vars(x), name) for name in vars(x) if name[0] != "_")
            return self._watched(Entry(vars(x), name) for name in names)
        if issubclass(kind, enum.Enum) and not is_installed(kind.__module__):
            self._guards.note(x, Element((x,), 0))
            return [*self._in_class(kind), *self._in_attributes(x)]
        if issubclass(kind, weakref.ref) and not any(x is root for root in self._roots):
            return [weakref.ref.__call__(x)]
        if is_fixed(x) or issubclass(kind, GENERATORS) or _is_ours(x, self._guards):
            return self._in_class(kind)
        held = [item for item, _ in holdings(x)]
        if issubclass(kind, np.ndarray):
            self._guards.pin(x)
            for item in np.asarray(x).flat if x.dtype == object else ():
                held.append(item)
                if self._guards.is_outside(x):
                    self._guards.note(item, Element((item,), 0))
        elif is_opaque(kind) and not is_transparent(kind):
            if not hasattr(kind, "__next__"):  # An iterator is dealt with where it is loaded.
                self.opaque.append(x)
                self._guards.watch_contents(x)
            return self._in_class(kind)
        return [*self._in_class(kind), *held, *self._in_attributes(x)]

    def _in_function(self, function: types.FunctionType) -> list[Any]:
        if is_installed(function.__globals__.get("__name__")):
            return [item for item, _ in holdings(function)]
        for code in nested_codes(function.__code__):  # `getattr` and the hooks take strings.
            self.names.update(code.co_names, (x for x in code.co_consts if type(x) is str))
        places = watch_function(self._guards, function)
        if is_rewritten(function) and not self._guards.is_outside(function):
            places += [cell for cell in variables_of(function) if cell.key != HOOKS]
            places += [Attribute(function, "__defaults__"), Attribute(function, "__kwdefaults__")]
        return self._watched(places, guarded=False)

    def _in_class(self, cls: type, may_construct: bool = False) -> list[Any]:
        own = [base for base in cls.__mro__ if not is_installed(base.__module__)]
        if not own or (cls, may_construct) in self._classes:
            return []
        self._classes.add((cls, may_construct))
        if any(x not in own and x.__module__ not in _PASSIVE for x in cls.__mro__):
            # The library's base class may call any method, as a Flax module does `setup`.
            self.names.update(
                name
                for name, member in vars(cls).items()
                if callable(member) and name not in _CONSTRUCTORS
            )
        skipped = {"__call__", *(() if may_construct else _CONSTRUCTORS)}
        return self._watched(
            Attribute(base, name)
            for base in own
            for name, member in list(vars(base).items())
            if name in self.names
            or (name.startswith("__") and callable(member) and name not in skipped)
            or (self._thorough and not (name.startswith("_") or callable(member)))
        )

    def _in_attributes(self, x: Any) -> list[Any]:
        kind, is_outside = type(x), self._guards.is_outside(x)
        names = cpython.slot_names(kind)
        takes_all = self._thorough or any(
            is_installed(c.__module__) and c.__module__ not in _PASSIVE for c in kind.__mro__
        )
        if cpython.has_dict(kind):
            self.instances.append(x)
            names += vars(x)
            if is_outside and self._thorough and not is_installed(kind.__module__):
                self._guards.watch_names(x)
        # Only `rvs` draws from the generator that a SciPy distribution holds.
        names = [n for n in names if n in self.names or (takes_all and n != GENERATOR_ATTRIBUTE)]
        names += [GENERATOR_ATTRIBUTE] * ("rvs" in self.names and hasattr(x, GENERATOR_ATTRIBUTE))
        return self._watched((attribute_place(x, name) for name in names), is_outside)


def _is_ours(x: Any, guards: Guards) -> bool:
    """Whether `x` is a traced value or a stand-in, which keeps track of its own uses."""
    is_own = type(x).__module__.startswith("zymase.") and not issubclass(type(x), Walked)
    return is_own and not (guards.is_outside(x) and cpython.has_dict(type(x)))


def watch_everything(guards: Guards, *roots: Any, thorough: bool = False) -> Reach:
    """Guard all that code without hooks could read, if it is given `roots`."""
    reach = Reach(guards, roots, thorough)
    for x in reach.objects.values():
        if _keeps_changing(x, reach.names) and guards.is_outside(x):
            guards.never("a source of random numbers or of time, used by code that is not traced")
    return reach


def _keeps_changing(x: Any, names: set[str]) -> bool:
    if type(x) is types.ModuleType:
        drawing = {"numpy": "random", "scipy": "rvs", "scipy.stats": "rvs"}.get(x.__name__)
        return x.__name__ in CHANGING_MODULES or drawing in names
    return type(x) is types.BuiltinFunctionType and x.__module__ in CHANGING_MODULES
