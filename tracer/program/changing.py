"""Handling counters and logs that a function changes outside its arguments on every call.

A trace that is guarded on their values serves one call. So the next trace puts a stand-in in each
such place: an input for a number, and an append-only list for a list.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from zymase.tracer.arrays.inputs import current_inputs
from zymase.tracer.objects.places import Entry, Order, Place, Variable, Whole
from zymase.tracer.python.control.growing import AppendOnlyList
from zymase.tracer.state.trace import Change, Trace


def changing_places(trace: Trace, changes: Iterable[Change]) -> list[Place]:
    """The places that were assigned to, and those that hold a list that was appended to."""
    found = (
        trace.guards.holders.get(id(each.place.owner)) if each.is_append else each.place
        for each in changes
    )
    return list({x.identity: x for x in found if x and not isinstance(x, Whole | Order)}.values())


@contextlib.contextmanager
def standing_in(trace: Trace, places: Sequence[Place]) -> Iterator[None]:
    with contextlib.ExitStack() as restore:
        for place in places:
            value = place.get()
            if type(value) in (int, float, complex) or isinstance(value, np.number):
                stand_in: object = current_inputs().follow_number(place)
            elif _is_log(trace, place):
                stand_in = AppendOnlyList(value)
                trace.guards.watch_identity(place)
            else:
                continue
            restore.callback(place.set, value)
            place.set(trace.guards.exempt(place, stand_in))
        yield


def _is_log(trace: Trace, place: Place) -> bool:
    is_list = type(value := place.get()) is list and id(value) not in current_inputs().copies
    return is_list and isinstance(place, Entry | Variable)
