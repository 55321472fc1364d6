"""Calls made by traced code: what to run in place of each kind of callable."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import itertools
import types
import warnings
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np

from zymase.ir import TraceError
from zymase.tracer.arrays import conversion, host, registry
from zymase.tracer.objects.places import UNSET, Attribute, Remembered
from zymase.tracer.objects.tree import mapped
from zymase.tracer.objects.wrappers import Wrapper
from zymase.tracer.private import cpython
from zymase.tracer.python import sharing, text
from zymase.tracer.python.hooks.scopes import suppressing
from zymase.tracer.python.values import made
from zymase.tracer.rewrite.rewriting import rewritten
from zymase.tracer.rewrite.syntax import HOOKS
from zymase.tracer.state.exposure import exposed, is_inert, touching
from zymase.tracer.state.lessons import LAST_RESORT, UNCATCHABLE, here, suspect
from zymase.tracer.state.trace import (
    Region,
    active_region,
    current_region,
    current_trace,
    within_compile,
)
from zymase.tracer.state.watching import watch_function
from zymase.tracer.user_code import calling_frame, is_installed, is_library

_NO_SOURCE = (
    "The source of {} was not found, so its Python was not captured. Define it in a file or a "
    "notebook cell. Or use zymase.cond and zymase.while_loop for control flow, np.zeros_like(x, "
    "shape=...) for buffers, np.stack for np.array, np.take for indexing, and np.sin for math.sin"
)
_GENERATOR_MANAGER = contextlib.contextmanager(iter).__code__
_WITH_ERRSTATE = np.errstate()(iter).__code__
_SINGLE_DISPATCH = cast(Any, functools.singledispatch(len)).__code__


def call(function: Any, /, *arguments: Any, **options: Any) -> Any:
    return resolve(function)(*arguments, **options)


def resolve(function: Any) -> Any:
    """What rewritten code calls in place of `function`: its rewritten form, or a stand-in."""
    region, kind = active_region.get(), type(function)
    if region is None or conversion.is_traced(function):
        return function
    if kind is types.FunctionType and not is_library(function.__globals__.get("__name__")):
        watch_function(region.trace.guards, function)
        if (hooked := rewritten(function)) is None:
            return functools.partial(_call_without_source, region, function)
        is_generator = function.__code__.co_flags & inspect.CO_GENERATOR
        if is_generator:
            return functools.partial(_start, hooked)
        if is_installed(function.__globals__.get("__name__")) and _is_called_by_user():
            return functools.partial(_call_package, function, sharing.caller(function, hooked))
        return sharing.caller(function, hooked)
    if kind is types.FunctionType and hasattr(function, "__wrapped__"):
        if function.__code__ is _GENERATOR_MANAGER:
            return contextlib.contextmanager(resolve(vars(function)["__wrapped__"]))
        if function.__code__ is _WITH_ERRSTATE:
            return resolve(vars(function)["__wrapped__"])
        if function.__code__ is _SINGLE_DISPATCH:
            return functools.partial(_dispatch, vars(function)["dispatch"])
    if kind is Wrapper:
        return resolve(function.__call__)
    if kind is functools.partial:
        return functools.partial(resolve(function.func), *function.args, **function.keywords)
    if kind is types.MethodType and not is_library(getattr(function, "__module__", None)):
        return functools.partial(resolve(function.__func__), function.__self__)
    if isinstance(function, type) and not is_library(function.__module__):
        is_python = not issubclass(function, BaseException) and not cpython.is_native(function)
        if is_python and kind.__call__ is type.__call__:
            return functools.partial(construct, region, function)
    if method := user_method(function, "__call__"):
        return method
    stand_in = registry.replacement(function)
    if region.trace.has_labels and not _only_shows(function, stand_in):
        return functools.partial(_with_plain_text, stand_in)
    return stand_in


def _is_called_by_user() -> bool:
    frame = calling_frame()
    return HOOKS in frame.f_code.co_freevars and not is_installed(frame.f_globals.get("__name__"))


def _call_package(function: Any, traced: Any, /, *arguments: Any, **options: Any) -> Any:
    """The user cannot mend a package. So if no way is left to trace it, it runs on the host."""
    site, lessons = here(LAST_RESORT), current_trace().lessons
    if lessons.blamed[site]:
        return host.call(function, arguments, options, reason=lessons.reasons.get(site))
    try:
        return traced(*arguments, **options)
    except TraceError as error:
        raise suspect(error, site if host.is_possible() else None)  # noqa: B904


def _only_shows(function: Any, stand_in: Any) -> bool:
    """Whether a call takes text that is not yet decided."""
    shows = getattr(stand_in, "func", stand_in) in (text.at_run_time, text.deferred)
    is_error = isinstance(function, type) and issubclass(function, BaseException)
    is_append = type(getattr(function, "__self__", None)) is list and function.__name__ == "append"
    return shows or is_error or is_append or function is warnings.warn


def _with_plain_text(function: Any, /, *arguments: Any, **options: Any) -> Any:
    return function(*mapped(text.plain, arguments), **mapped(text.plain, options))


def _dispatch(choose: Callable[[type], Any], x: Any, /, *arguments: Any, **options: Any) -> Any:
    current_trace().guards.watch(place := Remembered(choose, ((x.__class__,), ())))
    return call(place.get(), x, *arguments, **options)


def _start(generator_function: Any, /, *arguments: Any, **options: Any) -> Any:
    return made(generator_function(*arguments, **options))


def _call_without_source(region: Region, function: Any, /, *arguments: Any, **options: Any) -> Any:
    trace = region.trace
    if not cpython.is_dataclass_method(function):
        region.will_run_unseen(function.__name__)
    advice, trace.advice = trace.advice, _NO_SOURCE.format(function.__name__)
    try:
        with exposed(function, arguments, options):
            return _with_plain_text(_leading_to_hooks(function), *arguments, **options)
    finally:
        trace.advice = advice


class _Resolved:
    """A callable that is written in Python, as code without source sees it."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        return call(self._function, *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)


def _has_source(x: Any) -> bool:
    function = (
        x if type(x) is types.FunctionType else inspect.getattr_static(type(x), "__call__", None)
    )
    return type(function) is types.FunctionType and not (
        is_library(function.__module__) or isinstance(x, type)
    )


def _leading_to_hooks(function: types.FunctionType) -> types.FunctionType:
    """A copy whose global functions are traced. Decorators often generate such a wrapper."""
    code, namespace = function.__code__, function.__globals__
    names = cpython.global_names(code)
    found = {name: x for name in names if _has_source(x := namespace.get(name))}
    if (
        not found
        or cpython.assigns_globals(code)
        or not {"globals", "eval", "exec"}.isdisjoint(names)
    ):
        return function
    namespace = namespace | {name: _Resolved(x) for name, x in found.items()}
    new = types.FunctionType(code, namespace, None, function.__defaults__, function.__closure__)
    new.__kwdefaults__ = function.__kwdefaults__
    return new


def construct(region: Region, cls: Any, /, *arguments: Any, **options: Any) -> Any:
    new: Any = cls.__new__
    if new is object.__new__:
        instance = object.__new__(cls)
    else:
        instance = (new if issubclass(cls, tuple | dict | list) else resolve(new))(
            cls, *arguments, **options
        )
    if type(instance) is host.HostObject:  # `__new__` is compiled code.
        host.call(cls.__init__, (instance, *arguments), options)
        return instance
    if not isinstance(instance, cls):
        return instance
    region.made(instance)
    initializer = class_member(region, instance.__class__, "__init__")
    if cpython.is_dataclass_method(initializer):
        _initialize_dataclass(instance, initializer, arguments, options)
    elif type(initializer) in (types.FunctionType, Wrapper):
        resolve(initializer)(instance, *arguments, **options)
    elif new is object.__new__ or initializer is not object.__init__:
        call(initializer, instance, *arguments, **options)
    return instance


def _initialize_dataclass(
    instance: Any, initializer: Callable[..., None], arguments: Any, options: Any
) -> None:
    """The generated `__init__` fills a stand-in, so that `__post_init__` can be rewritten."""
    finish = user_method(instance, "__post_init__")
    if finish is None:
        initializer(instance, *arguments, **options)
        return
    extras: list[Any] = []
    stand_in = types.SimpleNamespace(__post_init__=lambda *given: extras.extend(given))
    initializer(stand_in, *arguments, **options)
    for field in dataclasses.fields(instance):
        if (value := vars(stand_in).get(field.name, UNSET)) is not UNSET:
            object.__setattr__(instance, field.name, value)
    finish(*extras)


def class_member(region: Region, cls: type | tuple[type, ...], name: str) -> Any:
    """What `cls` has under `name`, undisturbed by descriptors. The user's classes are guarded."""
    for each in cls if type(cls) is tuple else cast(type, cls).__mro__:
        if not is_library(each.__module__):
            region.trace.guards.watch(Attribute(each, name))
        if name in vars(each):
            return vars(each)[name]
    return UNSET


def user_method(x: Any, name: str) -> Callable[..., Any] | None:
    """The special method of `x`, if the user wrote it."""
    if is_library(type(x).__module__) or (region := active_region.get()) is None:
        return None
    method = class_member(region, type(x), name)
    if type(method) is property and method.fget:
        return lambda *arguments, **options: call(call(method.fget, x), *arguments, **options)
    return (
        functools.partial(resolve(method), x)
        if type(method) in (types.FunctionType, Wrapper)
        else None
    )


def special(function: Callable[..., Any], name: str, x: Any, /, *arguments: Any) -> Any:
    """`function(x, *arguments)`, which Python does by the special method `name` of `x`."""
    if method := user_method(x, name):
        return method(*arguments)
    with touching(x):
        return function(x, *arguments)


def iterated(x: Any) -> Any:
    """What to iterate over in place of `x`."""
    if method := user_method(x, "__iter__"):
        x = method()
    if is_inert(x) or active_region.get() is None:
        return x
    if user_method(x, "__next__"):
        return _stepping(lambda _: special(next, "__next__", x), StopIteration)
    if not hasattr(x, "__iter__") and (item := user_method(x, "__getitem__")):
        return _stepping(item, IndexError)
    with touching(x):
        return x


def _stepping(item: Callable[[int], Any], end: type[Exception]) -> Iterator[Any]:
    for position in itertools.count():
        found = UNSET
        with suppressing(end):
            found = item(position)
        if found is UNSET:
            return
        yield found


def unpacked(mapping: Any) -> Any:
    """What `**mapping` takes."""
    with touching(mapping):
        return mapping


class _Manager:
    """A context manager that cannot swallow a refusal, or an error that is raised at run time."""

    def __init__(self, manager: Any) -> None:
        self._manager, self._trace = manager, current_trace()
        leave = class_member(current_region(), type(manager), "__exit__")
        is_theirs = type(leave) is types.FunctionType and not is_library(leave.__module__)
        self._may_swallow = is_theirs and not cpython.returns_only_false(leave.__code__)

    def __enter__(self) -> Any:
        entered = special(type(self._manager).__enter__, "__enter__", self._manager)
        self._trace.may_swallow += self._may_swallow
        return entered

    def __exit__(self, *error: object) -> Any:
        self._trace.may_swallow -= self._may_swallow
        swallows = special(type(self._manager).__exit__, "__exit__", self._manager, *error)
        return not isinstance(error[1], UNCATCHABLE) and swallows


def entered(manager: Any) -> Any:
    """What a `with` statement takes in place of `manager`."""
    is_manager = hasattr(type(manager), "__enter__") and hasattr(type(manager), "__exit__")
    return _Manager(manager) if is_manager and within_compile() else manager
