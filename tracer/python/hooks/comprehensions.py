"""Comprehensions, whose clauses are loops and branches like any other."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

from zymase.tracer.objects.places import Variable
from zymase.tracer.python import calls
from zymase.tracer.python.control.branches import branch, negation, truth
from zymase.tracer.python.control.jumps import NO_JUMP, Jump, jump
from zymase.tracer.python.control.loops import for_
from zymase.tracer.python.hooks import operations
from zymase.tracer.python.values import load, made
from zymase.tracer.state.trace import current_region, within_compile

Step = Callable[[Any], Jump | None]
Clauses = Callable[[Step], Jump | None]
"""Runs a comprehension, and hands each element to the function that it is given."""


def each(iterable: Any, step: Step) -> Any:
    return for_(iterable, step, lambda: None, lambda: None)


def listed(clauses: Clauses) -> list[Any]:
    items: list[Any] = made([])
    clauses(lambda element: calls.call(load(items).append, element))
    return items


def _quantified(decisive: bool, clauses: Clauses) -> Any:
    """`any` or `all`, as a loop that is left at the first element whose truth is `decisive`."""

    def step(element: Any) -> Jump | None:
        decides = truth(element) if decisive else negation(element)
        return branch(decides, lambda: jump("return", None), lambda: None, lambda: None)

    is_decided = truth((clauses(step) or NO_JUMP).code)
    return is_decided if decisive else negation(is_decided)


def consumed(consumer: Any, clauses: Clauses) -> Any:
    """`consumer(...)` of a generator expression."""
    if consumer is any or consumer is all:
        return _quantified(consumer is any, clauses)
    if not (within_compile() and consumer is sum):
        return calls.call(consumer, listed(clauses))
    total = Variable(made(types.CellType(0)), "sum(...)")

    def add(element: Any) -> None:
        current_region().assign(total, operations.binary("add", load(total.get()), element))

    clauses(add)
    return load(total.get())
