"""Tracking aliases where they depend on the path taken, as after `y = a if test else b`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

from zymase.ir import Value, ops
from zymase.tracer.arrays.array import Alias, Kind, Storage, TracedArray


class Source(NamedTuple):
    array: TracedArray
    """A view of the memory that its storage has of its own."""
    condition: Value | None
    """Where the array is this one. None if the two merely may share memory."""


def is_array(x: Any) -> bool:
    return isinstance(x, TracedArray) and x.kind is Kind.ARRAY


def whole(x: TracedArray) -> TracedArray:
    """All of the storage that `x` is a view of."""
    base = TracedArray(x.storage.held)
    base.storage = x.storage
    return base


def storages(x: Any) -> set[Storage]:
    """All that `x` may share memory with."""
    return (
        {x.storage, *(each.array.storage for each in x.storage.aliases)} if is_array(x) else set()
    )


def sources(x: Any) -> list[Source]:
    """The arrays that `x` may be, its own memory first. Exactly one of the conditions holds."""
    if not is_array(x):
        return []
    others = []
    for condition, older, *_ in x.storage.aliases:
        if x.steps and condition is not None:
            steps, older = (*older.steps, *x.steps), older.viewed(None, x.type, x.layout)
            older.steps = steps
        others.append(Source(older, condition))
    return [Source(x, ~_any(each.condition for each in others)), *others]


def _any(conditions: Iterable[Value | None]) -> Value:
    known = [each for each in conditions if each is not None]
    return functools.reduce(operator.or_, known) if known else ops.constant(False)


def both(a: Value | None, b: Value | None) -> Value | None:
    if a is None or b is None:
        return None
    return b if a.splat else a if b.splat else a & b


def link(new: TracedArray, older: TracedArray, condition: Value | None) -> None:
    """Record that `new`, which has just been made, is `older` where `condition` holds."""
    if condition is not None and condition.splat is not None and not condition.splat:
        return
    storage = new.storage
    for array, inner in sources(older):
        holds = both(condition, inner) if array.type == new.type else None
        kept = []
        for each in storage.aliases:
            if each.array.storage is array.storage and each.array.steps == array.steps:
                holds = None if holds is None or each.condition is None else holds | each.condition
            else:
                kept.append(each)
        storage.aliases = (*kept, Alias(holds, array, array.storage.held, storage.held))
