"""The interface between the IR and the compiler that runs it.

`ir/` and `tracer/` produce functions that are right on any machine. A back end takes such a
function, with its enzyme ops expanded, through three steps: `prepare`, `lower` and `options`.
Between the first two, checks become data flow, so no back end has to raise an exception.

A back end can extend another: `Native` replaces loops with ops of its own in `prepare`, and leaves
the rest of the function to `XLA`.
"""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

from zymase.ir import Function, ops
from zymase.ir.passes.status import Failures, thread_status


class Lowered(NamedTuple):
    run: Callable[..., list[Any]]
    """Maps `(*constants, *arguments)` to the results. jax can trace it."""
    constants: list[Any]
    """The constants that are too large to embed in the code. The caller passes them to `run`."""


class Build(NamedTuple):
    """Everything that it takes to compile a function and to interpret what it returns."""

    function: Function
    """What was lowered. If there are `failures`, its last result is the status."""
    lowered: Lowered
    options: dict[str, object]
    failures: Failures
    notifies: bool
    """Whether the caller must wait for effects that no result depends on, such as printing."""
    wait: Callable[[list[Any]], None] | None


class Backend(abc.ABC):
    name: str
    """What to call the compiler in a progress message."""

    @abc.abstractmethod
    def prepare(self, function: Function) -> Function:
        """Rewrite the IR to work around this compiler's faults and to suit its optimiser."""

    @abc.abstractmethod
    def lower(self, function: Function) -> Lowered:
        """Translate a prepared function that has no checks left."""

    @abc.abstractmethod
    def options(self, function: Function) -> dict[str, object]:
        """The compiler options that suit a prepared function."""

    @abc.abstractmethod
    def explain(self, function: Function, error: Exception) -> Exception:
        """Our error for a function that the compiler has rejected with `error`."""

    def waiter(self) -> Callable[[list[Any]], None] | None:
        """What must be called on the results of each run, if anything."""
        return None

    def build(self, function: Function) -> Build:
        """Take a function without enzyme ops through all the steps."""
        function, failures = thread_status(self.prepare(function))
        notifies = function.contains(ops.Notify)
        lowered, options = self.lower(function), self.options(function)
        return Build(function, lowered, options, failures, notifies, self.waiter())
