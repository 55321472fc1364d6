"""Appending to a list in a rolled loop. The items are stacked, and become rows after the loop."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from zymase.ir import INDEX, Array, Binding, Value, Values, ops
from zymase.tracer.arrays import conversion, views
from zymase.tracer.arrays.array import Storage, TracedArray
from zymase.tracer.arrays.constants import is_weak
from zymase.tracer.objects import tree
from zymase.tracer.python.control import aliases
from zymase.tracer.python.control.emission import Rows, TracedLoop
from zymase.tracer.python.control.forms import Joiner, Undefined
from zymase.tracer.python.control.identities import Identities
from zymase.tracer.rewrite.syntax import is_rewritten
from zymase.tracer.state.lessons import Site
from zymase.tracer.user_code import refusal


class Appended:
    """One item that the body appends. Made at the end of the body."""

    def __init__(
        self, item: Any, joiner: Joiner, identities: Identities, written: Collection[Storage]
    ) -> None:
        sometimes = type(item) is Undefined and not item.problem
        flat = tree.Flat(is_opaque=joiner.is_outer)
        self._structure = flat.add(item.value if sometimes else item)
        if any(map(is_rewritten, flat.atoms)):
            raise refusal("the loop appends a function that it defines. Append its data instead")
        self._leaves = [(leaf, joiner.is_outer(leaf)) for leaf in flat.leaves]
        varying = [conversion.asarray(leaf) for leaf, fixed in self._leaves if not fixed]
        for leaf in varying:
            if any(x in written or x in identities.mutated for x in aliases.storages(leaf)):
                raise refusal(
                    "the loop appends an array that it changes in place. Append a `.copy()`"
                )
        self.arrays = [leaf for leaf in varying if aliases.is_array(leaf)]
        self.older = {
            id(leaf): [x for x, _ in aliases.sources(leaf) if joiner.is_outer(x.storage.whole())]
            + identities.recurring(leaf)
            for leaf in self.arrays
        }
        """By each array's identity, what its rows may share memory with."""
        self.group: dict[int, list[TracedArray]] = {}
        """Likewise, the stacks of appended arrays that share memory, as they are made."""
        self.values = [leaf.value for leaf in varying]
        self.is_plain_python = all(map(is_weak, varying))
        self.condition: Value = item.holds.value if sometimes else ops.constant(True)
        """Whether this trip appends the item."""

    def items(
        self,
        trips: Array,
        stacks: Iterator[Value],
        ends: Mapping[tuple[int, int], TracedArray],
        site: Site,
    ) -> dict[int, Any]:
        """By trip, for the `trips` that are true. The stacks have a row for each of those."""
        numbers, columns = np.flatnonzero(trips).tolist(), []
        for leaf, fixed in self._leaves:
            rows = [leaf] * len(trips) if fixed else self._rows(next(stacks), leaf, site)
            for end, row in ((0, 0), (-1, len(numbers) - 1)):
                rows[row] = ends.get((id(leaf), end), rows[row]) if trips[end] else rows[row]
            columns.append(rows)
        return {
            trip: tree.rebuild(self._structure, [rows[row] for rows in columns])
            for row, trip in enumerate(numbers)
        }

    def _rows(self, stack: Value, leaf: Any, site: Site) -> list[TracedArray]:
        """The rows are copies, so a write that could show the difference is refused."""
        base, group = TracedArray(stack), self.group.get(id(leaf), [])
        for other in (*self.older.get(id(leaf), ()), *group):
            aliases.link(base, TracedArray(stack) if other is None else other.storage.whole(), None)
        base.storage.site = site
        group.append(base)
        return _rows(base, conversion.asarray(leaf))


def mark_shared(items: Sequence[Appended]) -> None:
    """Find the appended arrays that share memory."""
    groups: dict[Storage, list[TracedArray]] = {}
    for item in items:
        for leaf in item.arrays:
            earlier = [groups[x] for x in aliases.storages(leaf) if x in groups]
            item.group[id(leaf)] = group = earlier[0] if earlier else []
            groups.update(dict.fromkeys(aliases.storages(leaf), group))


class Placement(NamedTuple):
    """Where the values of one `append` go."""

    trips: Array
    """In the order of all appends to the list, a flag for each step at which this takes place."""
    rows: Rows | None = None


def placements(loop: TracedLoop, conditions: Values, lists: Sequence[int]) -> list[Placement]:
    """For each append of the body, from its condition and the identity of its list."""
    assert loop.count is not None and loop.count.constant is not None
    varying = [x for x in conditions if x.constant is None]
    masks = dict(zip(varying, loop.collected_ahead(varying) if varying else [], strict=True))
    found = []
    for condition, owner in zip(conditions, lists, strict=True):
        mask = masks.get(condition)
        if mask is None:
            trips = np.full(int(loop.count.constant), condition.splat)
        elif mask.binding != Binding.RUN_TIME or lists.count(owner) > 1:
            trips = conversion.known_value(mask, "the trips that append")
        else:  # Only their number need be known.
            ones = ops.convert(mask, INDEX)
            count = int(conversion.known_value(ops.reduce_sum(ones), "the length of a list"))
            table = ops.select(mask, ops.CumulativeSum(0)(ones) - 1, count)
            found.append(Placement(np.pad(np.ones(count, bool), 1), Rows(table, count + 1)))
            continue
        table = ops.constant(np.where(trips, np.cumsum(trips) - 1, trips.sum()))
        found.append(Placement(trips, None if trips.all() else Rows(table, int(trips.sum()) + 1)))
    return found


def _rows(base: TracedArray, model: TracedArray) -> list[TracedArray]:
    base.writeable, rest = model.writeable, [views.Span(0, n) for n in model.shape]
    base.storage.has_one_order = model.storage.has_one_order and not model.layout
    drop_axis = views.Reshaped(model.shape)
    rows = []
    for position in range(len(base)):
        row = base.viewed(None, model.type, None)
        row.steps, row.kind = (
            (views.Window((views.Span(position, 1), *rest)), drop_axis),
            model.kind,
        )
        rows.append(row)
    return rows
