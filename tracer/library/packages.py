"""Calls from traced code into NumPy, SciPy and the standard library."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import itertools
import operator
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any

from zymase.ir import Binding, TraceError
from zymase.tracer.arrays import conversion, dispatch, opaque, registry
from zymase.tracer.arrays.registry import EVERYTHING, Group, Use, package_of, register
from zymase.tracer.objects import tree
from zymase.tracer.objects.places import MUTABLE_COLLECTIONS, Whole, attribute_place
from zymase.tracer.objects.tree import mapped
from zymase.tracer.python import calls
from zymase.tracer.python.calls import iterated
from zymase.tracer.python.control.iterators import is_iterator
from zymase.tracer.python.hooks import scopes, text
from zymase.tracer.python.values import load, made
from zymase.tracer.rewrite.rewriting import rewritten
from zymase.tracer.state.trace import current_region
from zymase.tracer.state.watching import CHANGING_MODULES, watch_everything
from zymase.tracer.user_code import is_library, public_name, user_location

_MUTATORS = frozenset(
    "append appendleft extend extendleft insert pop popleft popitem remove clear sort reverse "
    "rotate update setdefault add discard move_to_end __setitem__ __delitem__ setitem delitem "
    "difference_update intersection_update insort_left insort_right".split()
)
_MAKERS = (*MUTABLE_COLLECTIONS, dataclasses.replace, types.SimpleNamespace)
_TAKING_FUNCTIONS = (map, filter, functools.reduce, itertools.starmap, itertools.accumulate)
_PURE_MODULES = frozenset(
    "builtins math cmath operator _operator itertools functools _functools collections copy "
    "dataclasses typing types re string fractions decimal numbers enum contextlib abc inspect "
    "statistics bisect _bisect textwrap json".split()
)
_INPUT_OUTPUT_MODULES = frozenset(
    "_io io posix nt os pathlib shutil subprocess socket matplotlib IPython tqdm".split()
)
_INPUT_OUTPUT = frozenset("open input load loadtxt genfromtxt fromfile save savez savetxt".split())
_LOG_LEVELS = frozenset("debug info warning error critical log".split())


_always = functools.partial(register, Use.ALWAYS)
_always(contextlib.suppress)(scopes.suppressing)
_always(Group("zymase"))(operator.call)
_always(*(Group("logging", level) for level in _LOG_LEVELS))(text.at_run_time)
_always(Group(str, "format"))(text.deferred)
_always(Group(str, "join"))(lambda join, parts, /: text.deferred(join, list(iterated(parts))))


def _note_effects(function: Any) -> None:
    """A call that reads or changes the world is made again each time, by tracing again."""
    region, package = current_region(), package_of(function)
    name = getattr(function, "__name__", "")
    touches_files = name in _INPUT_OUTPUT and package in ("builtins", "numpy")
    changes = package in CHANGING_MODULES and name != "sleep"
    if touches_files or changes or package in _INPUT_OUTPUT_MODULES:
        region.trace.guards.never(f"the call of {public_name(function)}")
    elif package in _PURE_MODULES or package not in sys.stdlib_module_names:
        return
    region.will_act(f"the call of {public_name(function)}")


@_always(warnings.warn)
def _warn(message: Any, category: Any = UserWarning, stacklevel: int = 1) -> None:
    file, line = user_location() or ("<compiled function>", 0)
    text.at_run_time(warnings.warn_explicit, message, category or UserWarning, file, line)


@_always(*(Group(cls, name) for cls in MUTABLE_COLLECTIONS for name in _MUTATORS))
def _mutate(method: Any, /, *arguments: Any, **options: Any) -> Any:
    owner, name = method.__self__, method.__name__
    if type(owner) is list and name in ("append", "extend") and len(arguments) == 1:
        for item in list(arguments[0]) if name == "extend" else arguments:
            current_region().append(owner, item)
        return None
    current_region().will_write(Whole(owner))
    return load(method(*arguments, **options))


@_always(EVERYTHING)
def _call_native(function: Any, /, *arguments: Any, **options: Any) -> Any:
    """Python's own functions take traced values as they take any object."""
    region, name = current_region(), getattr(function, "__name__", "")
    if name == "write" and getattr(function, "__self__", None) in (sys.stdout, sys.stderr):
        return text.at_run_time(function, *arguments, **options)
    _note_effects(function)
    if hasattr(function, "cache_info") and hasattr(function, "__wrapped__"):
        return _call_memoized(function, arguments, options)
    if name in ("__setattr__", "__delattr__"):
        owner, key, *_ = (
            (function.__self__, *arguments) if hasattr(function, "__self__") else arguments
        )
        region.will_write(attribute_place(owner, key), owner)
    elif name in _MUTATORS and arguments and isinstance(arguments[0], MUTABLE_COLLECTIONS):
        region.will_write(Whole(arguments[0]))
    elif package_of(function) in ("copy", "dataclasses"):
        tree.flatten(arguments)  # Walking an object guards it.
    elif function not in (isinstance, issubclass, id, callable):
        theirs = [x for x in arguments if not is_library(type(x).__module__)]
        watch_everything(region.trace.guards, getattr(function, "__wrapped__", None), *theirs)
    if any(function is each for each in _TAKING_FUNCTIONS):
        arguments, options = mapped(_hooked, (arguments, options))
    returned = function(*arguments, **options)
    if function is copy.deepcopy:
        flat = tree.Flat()
        flat.add(returned)
        for node in flat.nodes:
            region.made(node)
    elif name == "copy" or any(function is each for each in _MAKERS):
        region.made(returned)
    elif is_iterator(returned) and (function is iter or isinstance(function, type)):
        if not any(returned is x for x in arguments):
            region.made(returned)
    return load(returned)


def _call_memoized(function: Any, arguments: Any, options: Any) -> Any:
    """Call a cached function untraced, so that its cache never holds a traced value."""
    arguments, options = opaque.known((arguments, options), "an argument of a memoised function")
    with opaque.untraced():
        remembered = function(*arguments, **options)
    return load(remembered)


def _hooked(x: Any) -> Any:
    return functools.partial(calls.call, x) if callable(x) else x


@_always(Group("matplotlib"))
def _plot(function: Any, /, *arguments: Any, **options: Any) -> Any:
    if conversion.binding((arguments, options)) == Binding.RUN_TIME:
        advice = "Return the arrays, and plot them outside the compiled function"
        raise dispatch.unsupported(public_name(function), advice)
    return _call_numerical(function, *arguments, **options)


@_always(Group("numpy"), Group("scipy"), Group("pandas"))
def _call_numerical(function: Any, /, *arguments: Any, **options: Any) -> Any:
    _note_effects(function)
    arguments, options = mapped(load, (arguments, options))
    called, method = function, getattr(type(function), "__call__", None)  # noqa: B004
    if type(method) is types.FunctionType:
        function, arguments = method, (function, *arguments)
    elif type(function) is types.MethodType:
        function, arguments = function.__func__, (function.__self__, *arguments)
    is_traced = conversion.holds_traced((arguments, options))
    if registry.lookup(Use.TRACED if is_traced else Use.CONSTRUCTOR, function):
        return dispatch.call(function, arguments, options)
    region = current_region()
    plain: Callable[..., Any] | None = None
    if conversion.binding((arguments, options)) != Binding.RUN_TIME:
        watch_everything(region.trace.guards, arguments, options)
        plain = functools.partial(_call_with_contents, function)
    elif type(function) is types.FunctionType:
        plain = rewritten(function)
    elif isinstance(function, type) and type(vars(function).get("__init__")) is types.FunctionType:
        plain = functools.partial(calls.construct, region, function)
    if plain is None:
        return dispatch.call(function, arguments, options)
    try:
        return plain(*arguments, **options)
    except TraceError as error:  # What went wrong inside the library is of no use to its caller.
        raise dispatch.unsupported(
            public_name(called),
            "Compute it outside the compiled function, or run it through zymase.callback",
        ) from error


def _call_with_contents(function: Any, /, *arguments: Any, **options: Any) -> Any:
    returned = opaque.call_with_contents(function, arguments, options)
    return made(returned) if is_iterator(returned) else returned
