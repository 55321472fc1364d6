"""Holding an array of run-time length in room that follows the data met, and not the worst case.

A guard tests that the elements fit. When they do not, the next trace has more room.
"""

from __future__ import annotations

import contextlib
import math

from zymase.ir import Binding, TraceError, Value
from zymase.ir.remarks import remark
from zymase.tracer.arrays.ragged.array import RaggedArray
from zymase.tracer.arrays.ragged.extents import Extent, Masked, at_most, capacity_for
from zymase.tracer.state import speculation
from zymase.tracer.state.lessons import Site, here
from zymase.tracer.state.rehearsal import rehearsal
from zymase.tracer.state.trace import current_region, current_trace

_WORTH_COMPACTING = 1024
_SPARSE = 8
"""A selection from this many lanes is compacted if it keeps at most one in so many."""


def require_room(length: Value, capacity: int, site: Site, growth: int) -> None:
    """If `length` is more than `capacity`, `site` gets `growth` times as much."""
    if not at_most(length, capacity):
        text = f"an array is carried at a capacity of {capacity:,}. A longer one traces again"
        remark("capacity", text)
        capacities = current_trace().lessons.capacities

        def learn(seen: int) -> None:
            capacities[site] = max(capacities.get(site, 0), capacity_for(growth * seen))

        key = speculation.next_key(site)
        speculation.guard(length <= capacity, length, key, learn=learn, outdates=True)


def compacted(x: RaggedArray) -> RaggedArray:
    """A new selection, in few lanes if its mask keeps few."""
    sizes = [_room_for(extent) for extent in x.extents]
    return x.packed(sizes) if any(sizes) else x


def _room_for(extent: Extent | None) -> int | None:
    if not isinstance(extent, Masked) or extent.size < _WORTH_COMPACTING:
        return None
    site, length, capacities = here("selection"), extent.length, current_trace().lessons.capacities
    if length.binding != Binding.RUN_TIME or not rehearsal().can_reach(current_region()):
        return None
    if site not in capacities and rehearsal().origin(length).is_known:
        with contextlib.suppress(TraceError):  # It is on a path that this call does not take.
            rehearsal().catch_up()
            count = int(rehearsal().value(length))
            capacities[site] = capacity_for(count + 3 * math.isqrt(count) + 8)
    if (capacity := capacities.get(site, extent.size)) * _SPARSE > extent.size:
        return None
    require_room(length, capacity, site, 1)
    return capacity
