"""Following which array each variable of a loop stands for, as in `u, v = v, u`.

The body is traced on placeholders, one for each carried array. Beside its contents, the loop
carries a tag for each: the number of the array from before the loop that it is, or a negative
number of its own for an array that a trip made. What the body wrote to the placeholders then goes
back to the older arrays after the loop. Tags that nothing needs are dead code.

If the body writes to an array that it also reaches under another name, placeholders with memory of
their own would hide the write. The body is then traced again, with each placeholder an alias of
whatever has the same tag. That costs a selection for each read and write.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from zymase.ir import COUNTER, TensorType, Value, Values, ops
from zymase.tracer.arrays.array import Storage, TracedArray
from zymase.tracer.python.control import aliases
from zymase.tracer.python.control.forms import Joiner

NEW = -1


class Identities:
    """The alias analysis of one pass over a body. The sequences have one slot for each carried
    tensor.

    `assumed` is the analysis of an earlier pass, if that was used to link this pass's placeholders.
    """

    def __init__(
        self,
        joiner: Joiner,
        entries: Sequence[Any],
        placeholders: Sequence[TracedArray],
        parameters: Values,
        exits: Sequence[Any],
        assumed: Identities | None,
    ) -> None:
        self._slots = slots = [n for n, x in enumerate(placeholders) if aliases.is_array(x)]
        self._entries, self._placeholders, self._exits = entries, placeholders, exits
        self._slot_of = {placeholders[n].storage: n for n in slots}
        self._left = {n: placeholders[n].storage.held for n in slots}
        self._written = {n for n in slots if self._left[n] is not parameters[n]}
        self._sources = {
            n: [self._classed(joiner, x) for x in aliases.sources(exits[n])] for n in slots
        }
        self._older = {
            n: [
                x
                for x, _ in self._sources[n]
                if x.storage not in self._slot_of and joiner.is_outer(x)
            ]
            for n in slots
        }
        found = [x for n in slots for x in (entries[n], *self._older[n]) if aliases.is_array(x)]
        earlier = assumed._origins if assumed else []
        self._origins: list[TracedArray] = list({id(x): x for x in (*earlier, *found)}.values())
        self._assumed = assumed
        self._possible = {
            n: {self._tag_of(x) for m in self._upstream([n]) for x in (entries[m], *self._older[m])}
            - {NEW}
            for n in slots
        }
        read = {n for n in slots if placeholders[n].storage.reads}
        read |= {m for n in slots for m in self._feeders(n)}  # Passing it on reads it too.
        self._used = self._upstream(read | self._written)
        self._kept = (
            [] if assumed else sorted({k for n in self._written for k in self._possible[n]})
        )
        before_write = self._upstream(self._written)
        self._group = [n for n in slots if self._upstream([n]) & before_write]
        """The slots that an array may pass through, before or after the body writes to it."""
        self.mutated = {x for n in before_write for x in aliases.storages(exits[n])}
        self.mutated |= {placeholders[n].storage for n in self._group}
        """The storages of the body that this trip or a later one may write to."""

    def _classed(self, joiner: Joiner, source: aliases.Source) -> aliases.Source:
        """Treat a view that cannot be named after the loop as possibly any part of its storage."""
        x = source.array
        if x.steps and (x.storage in self._slot_of or not joiner.is_outer(x)):
            return aliases.Source(x.storage.whole(), None)
        return source

    def _tag_of(self, x: Any) -> int:
        return next((k for k, origin in enumerate(self._origins) if origin is x), NEW)

    def _feeders(self, slot: int) -> list[int]:
        memory = (x.storage for x, _ in self._sources[slot])
        return [self._slot_of[each] for each in memory if each in self._slot_of]

    def _upstream(self, slots: Collection[int]) -> set[int]:
        found = list(slots)
        for slot in found:  # Grows as feeders are found.
            found += [each for each in self._feeders(slot) if each not in found]
        return set(found)

    def _sharing(self) -> set[tuple[int, int]]:
        """The pairs of slots that may hold the same memory after some trip."""
        memory = {n: aliases.storages(self._exits[n]) for n in self._slots}
        pairs = list(itertools.permutations(self._slots, 2))
        found = {(n, m) for n, m in pairs if memory[n] & memory[m]}
        while more := {
            (n, m)
            for n, m in pairs
            if (n, m) not in found
            and not found.isdisjoint(itertools.product(self._feeders(n), self._feeders(m)))
        }:
            found |= more
        return found

    def _is_vague(self, slot: int) -> bool:
        return any(holds is None for m in self._upstream([slot]) for _, holds in self._sources[m])

    def is_sound(self, written: Collection[Storage], read: Collection[Storage]) -> bool:
        """Whether separate placeholders were safe: no read missed a write under another name."""
        used, sharing = self._used, self._sharing()
        if (assumed := self._assumed) is not None:
            foreseen = all(self._possible[n] <= assumed._possible[n] for n in used)
            foreseen = foreseen and used <= assumed._used and sharing <= assumed._sharing()
            return foreseen and self.can_link
        before_write = self._upstream(self._written)
        for n in used:
            outer = {x for k in self._possible[n] for x in aliases.storages(self._origins[k])}
            clash = not outer.isdisjoint(written)
            if n in before_write:
                own = aliases.storages(self._entries[n])
                clash |= (
                    bool(self._older[n]) or not outer.isdisjoint(read) or self._has_older_view(n)
                )
                for m in used:
                    others = [*self._older[m], *[self._entries[m]] * (m != n)]
                    clash |= (n, m) in sharing or any(own & aliases.storages(x) for x in others)
            if clash:
                return False
        return True

    @property
    def can_link(self) -> bool:
        """Whether the tags tell all there is to know about what shares memory."""
        arrays = list(filter(aliases.is_array, self._entries))
        entries = {id(x) for a in arrays for x in (a, *(each.array for each in a.storage.aliases))}
        older = (x for n in self._used for x in self._older[n])
        has_views = any(x.steps and id(x) not in entries for x in older)
        return not has_views and not any(map(self._is_vague, self._used))

    def link(self, placeholders: Sequence[TracedArray], state: Values) -> None:
        """Make each placeholder an alias of the older array or the placeholder that it is."""
        tags = {n: tag for n, tag in zip(self._slots, state, strict=True) if n in self._used}
        sharing = self._sharing()
        for n, tag in tags.items():
            for k in self._possible[n]:
                aliases.link(placeholders[n], self._origins[k], tag.eq(k))
            for m in (m for m in tags if m < n and (n, m) in sharing):
                aliases.link(placeholders[n], placeholders[m], tag.eq(tags[m]) & (tag < NEW))

    def _has_older_view(self, slot: int) -> bool:
        return any(holds is None and x.storage in self._slot_of for x, holds in self._sources[slot])

    # The extra state: a tag for each slot, then the contents of each origin that may change.

    @property
    def state_types(self) -> list[TensorType]:
        return [*[COUNTER] * len(self._slots), *(self._origins[k].type for k in self._kept)]

    def first_state(self) -> list[Value]:
        tags = [ops.index_constant(self._tag_of(self._entries[n])) for n in self._slots]
        return [*tags, *(self._origins[k].value for k in self._kept)]

    def next_state(self, trip: Value, state: Values) -> list[Value]:
        tags = dict(zip(self._slots, state, strict=False))
        made = list(dict.fromkeys(x.storage for n in self._slots for x, _ in self._sources[n]))
        after = []
        for n in self._slots:
            tag = ops.index_constant(NEW)
            for x, condition in self._sources[n]:
                if condition is None:
                    continue
                if x.storage in self._slot_of:
                    own = tags[self._slot_of[x.storage]]
                elif self._tag_of(x) != NEW:
                    own = ops.index_constant(self._tag_of(x))
                else:
                    own = NEW - 1 - made.index(x.storage) - trip * len(made)
                tag = own if condition.splat else ops.select(condition, own, tag)
            after.append(tag)
        still_bound = {id(self._exits[n]) for n in self._used}
        dropped = {
            n: self._left[n] for n in self._group if id(self._placeholders[n]) not in still_bound
        }
        return [*after, *self._gathered(state[len(tags) :], tags, dropped)]

    def _gathered(
        self, kept: Values, tags: Mapping[int, Value], contents: Mapping[int, Value]
    ) -> list[Value]:
        """The kept origins, each replaced by the contents of a slot that is it."""
        values = []
        for k, value in zip(self._kept, kept, strict=True):
            for n, held in contents.items():
                if n in self._used and k in self._possible[n] and held.shape == value.shape:
                    tag, new = tags[n], ops.convert(held, value.dtype)
                    if tag.constant is None:
                        value = ops.select(tag.eq(k), new, value)
                    elif tag.constant == k:
                        value = new
            values.append(value)
        return values

    def _static_tags(self, trips: int) -> dict[int, Value]:
        """The final tags of the slots whose bindings do not depend on data."""
        steps: dict[int, tuple[bool, int]] = {}  # Whether it is a slot, and the slot or the tag.
        for n in self._slots:
            if len(self._sources[n]) == 1 and self._sources[n][0].condition is not None:
                x = self._sources[n][0].array
                slot = self._slot_of.get(x.storage)
                steps[n] = (False, self._tag_of(x)) if slot is None else (True, slot)
        tags = {n: (False, self._tag_of(self._entries[n])) for n in self._slots}

        def after(earlier: dict[int, tuple[bool, int]]) -> dict[int, tuple[bool, int]]:
            found = {n: earlier.get(x[1]) if x[0] else x for n, x in steps.items()}
            return {n: x for n, x in found.items() if x is not None}

        while trips > 0:
            tags = after(tags) if trips % 2 else tags
            steps, trips = after(steps), trips // 2
        return {n: ops.index_constant(tag) for n, (_, tag) in tags.items()}

    def resolve(
        self, finals: list[TracedArray], state: Values, trips: int | None, surely_ran: bool
    ) -> None:
        """Write back to the older arrays, and make each of `finals` the array that it is."""
        carried = dict(zip(self._slots, state, strict=False))
        tags = carried | ({} if trips is None else self._static_tags(trips))
        contents = {n: finals[n].value for n in self._group}
        gathered = self._gathered(state[len(tags) :], tags, contents)
        for k, value in zip(self._kept, gathered, strict=True):
            self._origins[k].write(value)
        sharing, done = self._sharing(), list[int]()
        for n in sorted(self._slots, key=lambda n: not aliases.is_array(self._entries[n])):
            tag = tags[n]
            twin = next((m for m in done if self._exits[m] is self._exits[n]), None)
            if tag.constant is not None and tag.constant != NEW:
                finals[n] = self._origins[int(tag.constant)]
            elif surely_ran and twin is not None and aliases.is_array(self._exits[n]):
                finals[n] = finals[twin]
            else:
                views = [
                    x for m in self._upstream([n]) for x, holds in self._sources[m] if holds is None
                ]
                viewed = {k for x in views for k in self._behind(x)}
                for k in self._possible[n]:
                    aliases.link(finals[n], self._origins[k], None if k in viewed else tag.eq(k))
                for m in (m for m in done if (n, m) in sharing):
                    vague = self._is_vague(n) or self._is_vague(m)
                    aliases.link(finals[n], finals[m], None if vague else carried[n].eq(carried[m]))
            done.append(n)

    def _behind(self, x: TracedArray) -> set[int]:
        slot = self._slot_of.get(x.storage)
        return {self._tag_of(x)} if slot is None else self._possible[slot]

    def recurring(self, x: TracedArray) -> list[None]:
        """`[None]` if `x` may be the same array on two trips, or a view of a carried one."""
        slots = [self._slot_of[each] for each in aliases.storages(x) if each in self._slot_of]
        is_passed_on = any(self._feeders(n) or self._older[n] for n in slots)
        is_carried = any(x.storage in aliases.storages(self._exits[n]) for n in self._slots)
        is_view = bool(x.steps or x.storage.aliases) and (bool(slots) or is_carried)
        return [None] * (is_passed_on or is_view)

    def ends(self, finals: Sequence[TracedArray]) -> dict[tuple[int, int], TracedArray]:
        """What arrays of the body are in the first trip (0) and in the last (-1), by identity."""
        known = {(id(self._exits[n]), -1): finals[n] for n in self._slots}
        entries = [n for n in self._slots if aliases.is_array(self._entries[n])]
        return known | {(id(self._placeholders[n]), 0): self._entries[n] for n in entries}
