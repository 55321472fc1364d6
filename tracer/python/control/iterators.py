"""Iterators, which cannot be put back as they were when a branch or a trip is undone."""

from __future__ import annotations

import io
import itertools
from collections.abc import Iterator
from typing import Any

from zymase.tracer.state.lessons import here, suspect
from zymase.tracer.state.trace import CONTROL, Purpose, Region, current_region
from zymase.tracer.user_code import refusal


def is_iterator(x: Any) -> bool:
    """A file that is written to does not count."""
    return hasattr(type(x), "__next__") and not (
        isinstance(x, io.IOBase) and (x.closed or x.writable())
    )


def will_advance(region: Region, iterator: Iterator[Any]) -> None:
    """An older iterator may be used in one traced branch, and is of no use after it."""
    trace = region.trace
    if trace.guards.is_outside(iterator):
        region.will_act("advancing an iterator that is older than the call")
        trace.guards.never("an iterator that the function advances")
    newer = itertools.takewhile(lambda each: not each.owns(iterator), region.lineage())
    control = [each for each in newer if each.purpose in CONTROL]
    _, user, site = trace.advanced.get(id(iterator), (iterator, region, None))
    is_spent = not any(each is user for each in region.lineage())
    if is_spent or any(each.purpose is not Purpose.BRANCH for each in control):
        raise suspect(_uncertain(), site)
    if control:
        trace.advanced[id(iterator)] = iterator, control[0], control[-1].site


def next_unless_left(iterator: Iterator[Any], default: Any) -> Any:
    """The next item for a loop that may have been left by now, which then must not notice."""
    region = current_region()
    trace = region.trace
    before = trace.write_count
    item = default if trace.guards.is_outside(iterator) else next(iterator, default)
    if trace.guards.is_outside(iterator) or before != trace.write_count:
        raise suspect(_uncertain(), here("branch"))
    trace.advanced[id(iterator)] = iterator, None, here("branch")
    return item


def _uncertain() -> Exception:
    return refusal(
        "how far this iterator advances depends on a traced branch or loop. "
        "Make a list of its items first, or loop over a range"
    )
