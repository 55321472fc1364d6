"""Hooks for `global`, `nonlocal`, `import` and `try`."""

from __future__ import annotations

import contextlib
import importlib
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from zymase.tracer.objects.places import Entry, variables_of
from zymase.tracer.state.lessons import UNCATCHABLE
from zymase.tracer.state.trace import Trace, active_region
from zymase.tracer.state.watching import watch_everything
from zymase.tracer.user_code import is_library


def will_assign(namespace: dict[str, Any], name: str) -> None:
    if region := active_region.get():
        region.trace.guards.note_namespace(namespace)
        region.will_write(Entry(namespace, name))


def will_import(namespace: dict[str, Any], source: str, *names: str) -> None:
    if region := active_region.get():
        module = importlib.import_module(source, namespace.get("__package__"))
        for name in () if is_library(module.__name__) else names:
            region.trace.guards.watch(Entry(vars(module), name))


def evaluated(source: Any, namespace: dict[str, Any]) -> Any:
    """Guard the globals that the argument of `eval` or `exec` names."""
    if region := active_region.get():
        code = (
            compile(source.strip(), "<text>", "exec") if isinstance(source, str | bytes) else source
        )
        watch_everything(region.trace.guards, types.FunctionType(code, namespace))
    return source


def will_rebind(names: Callable[[], Any]) -> None:
    if region := active_region.get():
        for variable in variables_of(names):
            region.will_write(variable)


def own_cells(names: Callable[[], Any]) -> None:
    if region := active_region.get():
        for variable in variables_of(names):
            region.made(variable.owner)


@contextlib.contextmanager
def catching(caught: Callable[[], Any]) -> Iterator[None]:
    region = active_region.get()
    handled = region.trace.handled if region else []
    handled.append(caught)
    try:
        yield
    finally:
        handled.pop()


@contextlib.contextmanager
def finalizing(jumps: bool) -> Iterator[None]:
    """Around a `try` with a `finally`. If that `jumps`, it drops the exception that is pending."""
    trace = region.trace if (region := active_region.get()) else Trace()
    trace.finalizers += 1
    trace.may_swallow += jumps
    try:
        yield
    finally:
        trace.finalizers -= 1
        trace.may_swallow -= jumps


def unless_refused() -> None:
    """At the start of such a `finally`, which must not drop a refusal."""
    if isinstance(error := sys.exception(), UNCATCHABLE):
        raise error


@contextlib.contextmanager
def suppressing(*errors: type[BaseException]) -> Iterator[None]:
    try:
        with catching(lambda: errors):
            yield
    except UNCATCHABLE:
        raise
    except errors:
        pass
