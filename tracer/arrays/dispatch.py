"""Calls of NumPy functions and array methods on traced values."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from zymase.ir import Binding, TraceError
from zymase.tracer.arrays import conversion, doubts, opaque, registry
from zymase.tracer.arrays.array import Composite, TracedArray
from zymase.tracer.arrays.registry import Use
from zymase.tracer.objects import tree
from zymase.tracer.private.numpy import NO_VALUE
from zymase.tracer.state.trace import active_region, current_trace
from zymase.tracer.user_code import located, public_name, signature_of

F = TypeVar("F", bound=Callable[..., Any])

METHODS: dict[str, Callable[..., Any]] = {}
PROPERTIES: dict[str, Callable[[Any], Any]] = {}


class Unsupported(TraceError):
    """This use of a function cannot be traced. With known arguments, NumPy runs it instead."""


def unsupported(what: str, instead: str = "") -> Unsupported:
    advice = instead or "Run it by `zymase.callback(fn, result_like, *arguments)`"
    return located(Unsupported(f"{what} is not supported on traced values. {advice}"))


def implements(*functions: Any, method: str = "", constructor: bool = False) -> Callable[[F], F]:
    """Register a stand-in for `functions`, and for the ndarray method with the same arguments.

    It gets the arguments as the user passed them. A keyword that it lacks is an error.
    """

    def register(implementation: F) -> F:
        keys = functions or (getattr(np.ndarray, method),)
        registry.register(Use.TRACED, *keys)(implementation)
        registry.register(Use.CONSTRUCTOR, *keys * constructor)(implementation)
        if method:
            METHODS[method] = keys[0]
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
    if name in ("ctypes", "data"):
        raise unsupported(f"`.{name}`", "Pass the array itself to the routine")
    if callable(member):
        return functools.partial(_call_method, member, array)
    return call(member.__get__, (array,), {})


def _call_method(function: Any, /, *arguments: Any, **options: Any) -> Any:
    return call(function, arguments, options)


def call(function: Any, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> Any:
    if active_region.get() is None:
        return opaque.call_outside_trace(function, arguments, options)
    given = {key: x for key, x in options.items() if x is not NO_VALUE and key != "like"}
    if (handled := _on_other_kinds(function, arguments, given)) is not NotImplemented:
        return handled
    handler, is_elementwise = None, isinstance(function, np.ufunc) and function.signature is None
    if current_trace().doubts and not is_elementwise:
        doubts.require_certain(conversion.traced_within((arguments, given)))
    is_ragged = any(
        type(x) is not TracedArray for x in conversion.traced_within((arguments, given))
    )
    if is_ragged:
        handler = registry.lookup(Use.RAGGED, np.ufunc if is_elementwise else function)
    if handler := handler or (registry.lookup(Use.SIZED, function) if arguments else None):
        if (handled := handler(function, *arguments, **given)) is not NotImplemented:
            return handled
    if is_ragged:
        general = registry.STAND_INS[Use.ANY_LENGTH][registry.EVERYTHING]
        if (handled := general(function, arguments, given)) is not NotImplemented:
            return handled
    try:
        return _call_registered(function, arguments, given)
    except Unsupported:
        if conversion.binding((arguments, given)) == Binding.RUN_TIME:
            if current_trace().occasion.evaluator is None:
                raise
            return untaught(function, arguments, given)
    return opaque.call_with_contents(function, arguments, given)


def untaught(function: Any, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> Any:
    """Trace the library's own source, or else call it on the host."""
    return registry.STAND_INS[Use.UNTAUGHT][registry.EVERYTHING](function, arguments, options)


def _on_other_kinds(function: Any, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> Any:
    given = (*arguments, *options.values())
    if current_trace().has_composites:
        for x in tree.instances(given, Composite):
            return x.dispatch(function, arguments, options)
    if any(map(_names_objects, given)):
        return registry.STAND_INS[Use.OBJECTS][registry.EVERYTHING](function, arguments, options)
    return NotImplemented


def _names_objects(x: Any) -> bool:
    if type(x) in (list, tuple):
        return bool(x) and tree.is_objects(x[0])
    return x is object or tree.is_objects(x) or type(x) is np.dtypes.ObjectDType


def _call_registered(function: Any, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> Any:
    implementation = registry.lookup(Use.TRACED, function)
    if implementation is None:
        raise unsupported(public_name(function))
    arguments = (*registry.unbound(function)[1], *arguments)
    try:
        return implementation(*arguments, **options)
    except TypeError:
        try:
            signature_of(implementation).bind(*arguments, **options)
        except TypeError as mismatch:
            raise unsupported(f"this call of {public_name(function)} ({mismatch})") from None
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
