"""The registry of NumPy functions, and how a call finds its implementation."""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from zymase.ir.core import Binding
from zymase.ir.errors import TraceError
from zymase.tracer.arrays import conversion, opaque
from zymase.tracer.private.numpy import NO_VALUE
from zymase.tracer.state.trace import active_region
from zymase.tracer.user_code import located

F = TypeVar("F", bound=Callable[..., Any])

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""By the function that each stands in for. A ufunc's method is under, say, `np.ufunc.reduce`."""
METHODS: dict[str, Callable[..., Any]] = {}
PROPERTIES: dict[str, Callable[[Any], Any]] = {}
CONSTRUCTORS: set[Any] = set()
"""The functions that are traced even when no argument is, so that their results stay compact."""
DEFERRED: dict[str, str] = {}
"""By a library's module: our stand-ins for it, which are imported once the user has imported it."""
OVERRIDES: dict[type, Callable[[Any, tuple[Any, ...], Mapping[str, Any]], Any]] = {}
"""By argument type: a handler that sees a call first, and may return `NotImplemented`."""


class Unsupported(TraceError):
    """This use of a function cannot be traced. With known arguments, NumPy runs it instead."""


def unsupported(what: str, instead: str = "") -> Unsupported:
    advice = instead or "Compute it outside the compiled function, or from supported functions"
    return located(Unsupported(f"{what} is not supported on traced values. {advice}"))


def implements(*functions: Any, method: str = "", constructor: bool = False) -> Callable[[F], F]:
    """Register a stand-in for `functions`, and for the ndarray method with the same arguments.

    It gets the arguments as the user passed them. A keyword that it lacks is an error.
    """

    def register(implementation: F) -> F:
        for function in functions:
            FUNCTIONS[function] = implementation
        if constructor:
            CONSTRUCTORS.update(functions)
        if method:
            stand_for = functions[0] if functions else getattr(np.ndarray, method)
            FUNCTIONS[stand_for] = implementation
            METHODS[method] = stand_for
        return implementation

    return register


def provides(name: str) -> Callable[[F], F]:
    """Register an attribute of arrays."""

    def register(getter: F) -> F:
        PROPERTIES[name] = getter
        return getter

    return register


def attribute(array: Any, name: str) -> Any:
    if name in PROPERTIES:
        return PROPERTIES[name](array)
    if name in METHODS:
        return functools.partial(_call_method, METHODS[name], array)
    if name.startswith("_") or not hasattr(array.__class__, name):
        raise AttributeError(f"{array.__class__.__name__!r} object has no attribute {name!r}")
    member = getattr(array.__class__, name)
    if callable(member):
        return functools.partial(_call_method, member, array)
    return call(member.__get__, (array,), {})


def _call_method(function: Any, /, *arguments: Any, **options: Any) -> Any:
    return call(function, arguments, options)


def name_of(function: Any) -> str:
    """As the user would spell it: without private modules."""
    owner = getattr(function, "__self__", None) or getattr(function, "__objclass__", None)
    name = getattr(function, "__name__", type(function).__name__)
    if prefix := getattr(owner, "__name__", None):
        return f"{prefix}.{name}"
    module = (getattr(function, "__module__", None) or "").partition("._")[0]
    return f"{module}.{getattr(function, '__qualname__', name)}".lstrip(".")


def unbound(function: Any) -> tuple[Any, tuple[Any, ...]]:
    """The key of `function` in the registry, and the arguments that are bound to it."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return getattr(np.ufunc, function.__name__), (owner,)
    return function, ()


def load_deferred() -> None:
    for theirs, ours in list(DEFERRED.items()):
        if theirs in sys.modules:
            importlib.import_module(ours)
            DEFERRED.pop(theirs, None)


def lookup(function: Any) -> Callable[..., Any] | None:
    load_deferred()
    try:
        return FUNCTIONS.get(unbound(function)[0])
    except TypeError:  # A callable object need not be hashable.
        return None


def call(function: Any, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> Any:
    if active_region.get() is None:
        return opaque.call_outside_trace(function, arguments, options)
    given = {key: x for key, x in options.items() if x is not NO_VALUE and key != "like"}
    for kind in {type(x) for x in conversion.traced_within((arguments, given))} & OVERRIDES.keys():
        if (handled := OVERRIDES[kind](function, arguments, given)) is not NotImplemented:
            return handled
    try:
        return _call_registered(function, arguments, given)
    except Unsupported:
        if conversion.binding((arguments, given)) == Binding.RUN_TIME:
            raise
    return opaque.call_with_contents(function, arguments, given)


def _call_registered(function: Any, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> Any:
    implementation = lookup(function)
    if implementation is None:
        raise unsupported(name_of(function))
    arguments = (*unbound(function)[1], *arguments)
    try:
        return implementation(*arguments, **options)
    except TypeError:
        try:
            inspect.signature(implementation).bind(*arguments, **options)
        except TypeError as mismatch:
            raise unsupported(f"this call of {name_of(function)} ({mismatch})") from None
        raise


def deliver(result: Any, out: Any) -> Any:
    """Honour an `out=` argument."""
    if out is None:
        return result
    target = conversion.writable(out[0] if isinstance(out, tuple) else out)
    produced = conversion.asarray(result)
    if target.shape != produced.shape:
        raise ValueError(f"output array has shape {target.shape}, but needs {produced.shape}")
    target.write(conversion.value_of(produced, target.dtype))
    return target
