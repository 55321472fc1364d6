"""Calls from traced code into NumPy, SciPy and the standard library."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import itertools
import logging
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir.core import Binding
from zymase.ir.errors import TraceError
from zymase.tracer.arrays import conversion, dispatch, opaque
from zymase.tracer.library import python_functions
from zymase.tracer.library.random import generators as randomness
from zymase.tracer.objects import tree
from zymase.tracer.objects.places import MUTABLE_COLLECTIONS, Whole, attribute_place
from zymase.tracer.private.numpy import GLOBAL_RANDOM_STATE
from zymase.tracer.python import calls
from zymase.tracer.python.control.iterators import is_iterator
from zymase.tracer.python.hooks import access, scopes, text
from zymase.tracer.rewrite.rewriting import rewritten
from zymase.tracer.state.trace import current_region
from zymase.tracer.state.watching import CHANGING_MODULES, RANDOM_SOURCES, watch_everything
from zymase.tracer.user_code import is_library, user_location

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


def _module_of(function: Any) -> str:
    if type(function) is types.FunctionType:  # A wrapper may have taken another's `__module__`.
        return str(function.__globals__["__name__"])
    owner = getattr(function, "__self__", None)
    if owner is not None and not isinstance(owner, types.ModuleType):
        return (owner if isinstance(owner, type) else type(owner)).__module__
    return getattr(function, "__module__", None) or type(function).__module__


def resolve(function: Any) -> Any:
    if (
        type(function) in (type, types.BuiltinFunctionType)
        and function in python_functions.STAND_INS
    ):
        return python_functions.STAND_INS[function]
    module, name = _module_of(function), getattr(function, "__name__", "")
    owner = getattr(function, "__self__", None)
    if module.startswith("zymase"):
        return function
    if issubclass(type(owner), RANDOM_SOURCES) or (name == "rvs" and module.startswith("scipy")):
        return functools.partial(randomness.draw, owner, name)
    if function is np.random.seed:
        return functools.partial(randomness.draw, GLOBAL_RANDOM_STATE, "seed")
    if any(function is each for each in randomness.CONSTRUCTORS):
        return functools.partial(randomness.new_generator, function)
    if function is contextlib.suppress:
        return scopes.suppressing
    if function is warnings.warn:
        return _warn
    if (module == logging.__name__ and name in _LOG_LEVELS) or (
        name == "write" and owner in (sys.stdout, sys.stderr)
    ):
        return functools.partial(text.at_run_time, function)
    if type(owner) is str and name == "format":
        return functools.partial(text.deferred, function)
    if type(owner) is str and name == "join":
        return lambda parts, /: text.deferred(function, list(access.iterated(parts)))
    if isinstance(owner, MUTABLE_COLLECTIONS) and name in _MUTATORS:
        return functools.partial(_mutate, owner, name)
    _note_effects(function, module, name)
    if module.startswith("matplotlib"):
        return functools.partial(_plot, function)
    if module.partition(".")[0] in ("numpy", "scipy", "pandas"):
        return functools.partial(_call_numerical, function)
    return functools.partial(_call_native, function)


def _note_effects(function: Any, module: str, name: str) -> None:
    """A call that reads or changes the world is made again each time, by tracing again."""
    region, package = current_region(), module.partition(".")[0]
    touches_files = name in _INPUT_OUTPUT and package in ("builtins", "numpy")
    changes = package in CHANGING_MODULES and name != "sleep"
    if touches_files or changes or package in _INPUT_OUTPUT_MODULES:
        region.trace.guards.never(f"the call of {dispatch.name_of(function)}")
    elif package in _PURE_MODULES or package not in sys.stdlib_module_names:
        return
    region.will_act(f"the call of {dispatch.name_of(function)}")


def _warn(message: Any, category: Any = UserWarning, stacklevel: int = 1) -> None:
    file, line = user_location() or ("<compiled function>", 0)
    text.at_run_time(warnings.warn_explicit, message, category or UserWarning, file, line)


def _mutate(owner: Any, name: str, /, *arguments: Any, **options: Any) -> Any:
    if type(owner) is list and name in ("append", "extend") and len(arguments) == 1:
        for item in list(arguments[0]) if name == "extend" else arguments:
            current_region().append(owner, item)
        return None
    current_region().will_write(Whole(owner))
    return access.load(getattr(owner, name)(*arguments, **options))


def _call_native(function: Any, /, *arguments: Any, **options: Any) -> Any:
    """Python's own functions take traced values as they take any object."""
    region, name = current_region(), getattr(function, "__name__", "")
    if hasattr(function, "cache_info") and hasattr(function, "__wrapped__"):
        return _call_memoized(function, arguments, options)
    if name in ("__setattr__", "__delattr__"):
        owner, key, *_ = (
            (function.__self__, *arguments) if hasattr(function, "__self__") else arguments
        )
        region.will_write(attribute_place(owner, key), owner)
    elif name in _MUTATORS and arguments and isinstance(arguments[0], MUTABLE_COLLECTIONS):
        region.will_write(Whole(arguments[0]))
    elif _module_of(function) in ("copy", "dataclasses"):
        tree.flatten(arguments)  # Walking an object guards it.
    elif function not in (isinstance, issubclass, id, callable):
        theirs = [x for x in arguments if not is_library(type(x).__module__)]
        watch_everything(region.trace.guards, getattr(function, "__wrapped__", None), *theirs)
    if any(function is each for each in _TAKING_FUNCTIONS):
        arguments, options = opaque.mapped(_hooked, (arguments, options))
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
    return access.load(returned)


def _call_memoized(function: Any, arguments: Any, options: Any) -> Any:
    """What it remembers must not be traced."""
    arguments, options = opaque.known((arguments, options), "an argument of a memoised function")
    with opaque.untraced():
        remembered = function(*arguments, **options)
    return access.load(remembered)


def _hooked(x: Any) -> Any:
    return functools.partial(calls.call, x) if callable(x) else x


def _plot(function: Any, /, *arguments: Any, **options: Any) -> Any:
    if conversion.binding((arguments, options)) == Binding.RUN_TIME:
        advice = "Return the arrays, and plot them outside the compiled function"
        raise dispatch.unsupported(dispatch.name_of(function), advice)
    return _call_numerical(function, *arguments, **options)


def _call_numerical(function: Any, /, *arguments: Any, **options: Any) -> Any:
    arguments, options = opaque.mapped(access.load, (arguments, options))
    called, method = function, getattr(type(function), "__call__", None)  # noqa: B004
    if type(method) is types.FunctionType:
        function, arguments = method, (function, *arguments)
    elif type(function) is types.MethodType:
        function, arguments = function.__func__, (function.__self__, *arguments)
    registered = dispatch.lookup(function) is not None
    if registered and (
        conversion.holds_traced((arguments, options)) or function in dispatch.CONSTRUCTORS
    ):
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
            dispatch.name_of(called),
            "Compute it outside the compiled function, or run it through zymase.callback",
        ) from error


def _call_with_contents(function: Any, /, *arguments: Any, **options: Any) -> Any:
    returned = opaque.call_with_contents(function, arguments, options)
    return access.made(returned) if is_iterator(returned) else returned
