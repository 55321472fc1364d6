"""Tracking aliases where they depend on the path taken, as after `y = a if test else b`."""

from __future__ import annotations

import functools
import operator
from typing import Any, NamedTuple

from zymase.ir import Value, ops
from zymase.tracer.arrays.array import Alias, Kind, Storage, Tests, TracedArray


class Source(NamedTuple):
    array: TracedArray
    """A view of the memory that its storage has of its own."""
    condition: Value | None
    """Where the array is this one. None if the two merely may share memory."""


def is_array(x: Any) -> bool:
    return isinstance(x, TracedArray) and x.kind is Kind.ARRAY


def storages(x: Any) -> set[Storage]:
    """All that `x` may share memory with."""
    return (
        {x.storage, *(each.array.storage for each in x.storage.aliases)} if is_array(x) else set()
    )


def sources(x: Any) -> list[Source]:
    """The arrays that `x` may be, its own memory first. Exactly one of the conditions holds."""
    return [Source(array, tests and tests.together()) for array, tests in _sources(x)]


def _sources(x: Any) -> list[tuple[TracedArray, Tests | None]]:
    if not is_array(x):
        return []
    others = []
    for tests, older, *_ in x.storage.aliases:
        if x.steps and tests is not None:
            steps, older = (*older.steps, *x.steps), older.viewed(None, x.type, x.layout)
            older.steps = steps
        others.append((older, tests))
    is_own = x.storage.is_own if others else None
    return [(x, Tests(ops.constant(True) if is_own is None else is_own)), *others]


def both(a: Value | None, b: Value | None) -> Value | None:
    if a is None or b is None:
        return None
    return b if a.splat else a if b.splat else a & b


def link(new: TracedArray, older: TracedArray, condition: Value | None) -> None:
    """Record that `new`, which has just been made, is `older` where `condition` holds."""
    if condition is not None and condition.splat is not None and not condition.splat:
        return
    storage, is_plain = new.storage, condition is not None and older.type == new.type
    known = {(x.array.storage, x.array.steps): x for x in storage.aliases}
    for array, inner in _sources(older):
        tests = None
        if condition is not None and inner is not None and array.type == new.type:
            tests = Tests(condition, inner)
        if earlier := known.pop((array.storage, array.steps), None):
            is_plain = is_plain and (tests is None) == (earlier.tests is None)
            tests = tests and earlier.tests and Tests(tests.together() | earlier.tests.together())
        known[array.storage, array.steps] = Alias(tests, array, array.storage.held, storage.held)
    was_own = storage.is_own if storage.aliases else None
    storage.aliases = tuple(known.values())
    if is_plain and condition is not None:
        storage.is_own = ~condition if was_own is None else was_own & ~condition
    else:
        conditions = [x.tests.together() for x in storage.aliases if x.tests]
        storage.is_own = ~functools.reduce(operator.or_, conditions, ops.constant(False))
