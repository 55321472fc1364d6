"""The one table that says what a call of a library function becomes in traced code."""

from __future__ import annotations

import enum
import functools
import importlib
import sys
import types
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from zymase.tracer.objects import containers

F = TypeVar("F", bound=Callable[..., Any])


class Use(enum.Enum):
    """The calls that a stand-in serves. Each is tried before the ones below it."""

    LOOP_HEAD = "in the head of a `for`. It gives what to loop over, or None to pass"
    ALWAYS = "any call by rewritten code"
    OPERAND = "an operator between a traced value and an object of a package. It may pass"
    OBJECTS = "a call that takes or makes an array of objects. It may pass with `NotImplemented`"
    RAGGED = "a call with an array of run-time length. It may pass with `NotImplemented`"
    SIZED = "a call that makes an array of run-time length. It may pass likewise"
    ANY_LENGTH = "a call with an array of run-time length that nothing above takes. It may pass"
    RECURSIVE = "a call of a function whose depth of recursion depends on data"
    CONSTRUCTOR = "a call with no traced argument, whose result is more compact when traced"
    TRACED = "a call with a traced argument"
    UNTAUGHT = "a call with a run-time argument that no stand-in takes"


class Group(NamedTuple):
    """The methods of a class or the functions of a package: all, or those with one name."""

    owner: type | str
    name: str | None = None


EVERYTHING = Group("")

STAND_INS: dict[Use, dict[object, Callable[..., Any]]] = {use: {} for use in Use}
"""By function or `Group`. A method of ufuncs is under its unbound form, as in `np.ufunc.reduce`."""
DEFERRED: dict[str, str] = {}
"""By a library's module: our stand-ins for it, which are imported once the user has imported it."""


def register(use: Use, *keys: object) -> Callable[[F], F]:
    """The stand-in for a `Group` gets the function as its first argument."""

    def add(stand_in: F) -> F:
        STAND_INS[use].update(dict.fromkeys(keys, stand_in))
        return stand_in

    return add


def load_deferred() -> None:
    while due := [name for name in DEFERRED if name in sys.modules]:
        for theirs in due:
            importlib.import_module(DEFERRED.get(theirs, __name__))
            DEFERRED.pop(theirs, None)


containers.LATE_ADDITIONS.append(load_deferred)


def package_of(function: Any) -> str:
    """The top-level package that defines a function, or the class of the object it is bound to."""
    owner = getattr(function, "__self__", None)
    if type(function) is types.FunctionType:  # A wrapper may have taken another's `__module__`.
        module = function.__globals__["__name__"]
    elif owner is not None and not isinstance(owner, types.ModuleType):
        module = (owner if isinstance(owner, type) else type(owner)).__module__
    else:
        module = getattr(function, "__module__", None) or type(function).__module__
    return str(module).partition(".")[0]


def unbound(function: Any) -> tuple[Any, tuple[Any, ...]]:
    """The key of `function` in the table, and the arguments that are bound to it."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return getattr(np.ufunc, function.__name__), (owner,)
    return function, ()


def lookup(use: Use, function: Any) -> Callable[..., Any] | None:
    """The stand-in that is registered for the function itself."""
    load_deferred()
    try:
        return STAND_INS[use].get(unbound(function)[0])
    except TypeError:  # A callable object need not be hashable.
        return None


def replacement(function: Any) -> Callable[..., Any]:
    """What rewritten code calls: the function's own stand-in, or that of its narrowest group."""
    if stand_in := lookup(Use.ALWAYS, function):
        return stand_in
    owner, name = getattr(function, "__self__", None), str(getattr(function, "__name__", ""))
    table = STAND_INS[Use.ALWAYS]
    for home in (*type(owner).__mro__[:-1], package_of(function)):
        if stand_in := table.get((home, name)) or table.get((home, None)):
            return functools.partial(stand_in, function)
    return functools.partial(table[EVERYTHING], function)
