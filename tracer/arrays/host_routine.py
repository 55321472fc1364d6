"""One call on the host, as the running program makes it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from zymase.ir import Array, TraceError
from zymase.tracer.arrays import lending
from zymase.tracer.arrays.array import Kind, as_kind
from zymase.tracer.arrays.outlines import Form, Outline, Part, Results, Room, part_of
from zymase.tracer.objects import tree
from zymase.tracer.objects.generators import (
    Family,
    set_words,
    words_of,
)
from zymase.tracer.state import speculation
from zymase.tracer.state.lessons import Site, here
from zymase.tracer.state.log import Channel
from zymase.tracer.state.trace import (
    current_trace,
)
from zymase.tracer.user_code import located, user_location


class Lent(NamedTuple):
    """How to make one leaf of a call from the operands."""

    kind: Kind
    order: str = "C"
    ragged: tuple[int, ...] = ()
    """The axes whose lengths follow it."""
    family: Family | None = None
    """If it is the state of a generator."""
    is_global: Any = None


class HostRoutine:
    """One call in the program. It holds nothing of the trace."""

    def __init__(
        self,
        name: str,
        structure: tree.Structure,
        lent: list[Lent],
        shared: lending.Shared,
        types: object,
        box: Callable[[Channel, Any], Any],
    ) -> None:
        trace = current_trace()
        self._name, self._structure, self.lent, self._shared = name, structure, lent, shared
        self._channel, self._location = trace.channel, user_location()
        self._box = functools.partial(box, trace.channel)
        self.site = results_site(name)
        self._boxes_more = bool(speculation.is_blamed(self.site))
        self._catches = bool(trace.handled or trace.may_swallow)
        key = self.site, self._boxes_more, self._catches, types
        self.met: list[Outline] = trace.lessons.outlines.setdefault(key, [])
        self.takes_lengths = any(x.ragged for x in lent)
        self.reason = ""
        self.room: Room | None = None
        self.handles: list[int] = []
        """The leaves that stand for objects which the call may change."""

    def _leaves(self, data: Sequence[Array]) -> list[Any]:
        rest, leaves = iter(data), []
        for kind, order, axes, family, _ in self.lent:
            x = next(rest)
            for axis in axes:
                x = x[(slice(None),) * axis + (slice(int(next(rest))),)]
            if family:
                leaves.append(family.make(x))
            else:
                leaves.append(np.array(x, order=order) if kind is Kind.ARRAY else as_kind(x, kind))  # type: ignore[call-overload]
        return leaves

    def _perform(self, data: Sequence[Array]) -> tuple[Any, list[Any], dict[int, Array]]:
        """What it returns, the leaves that it was given, and the new contents of some."""
        leaves, nodes = self._leaves(data), list[Any]()
        before = [
            words_of(x) if how.family else x.copy() if type(x) is np.ndarray else x
            for x, how in zip(leaves, self.lent, strict=True)
        ]
        function, arguments, options, *_ = tree.rebuild(self._structure, leaves, nodes)
        held, contents = lending.held_by(self._structure, nodes), self._shared.contents()
        pairs = [
            (how.is_global, x) for x, how in zip(leaves, self.lent, strict=True) if how.is_global
        ]
        _swap_states(pairs)
        try:
            with np.errstate(all="ignore"):
                returned = function(*arguments, **options)
        except Exception as error:
            if not self._catches:
                raise located(error, self._location)  # noqa: B904
            returned = _Raised(error)
        finally:
            _swap_states(pairs)
        after = lending.held_by(self._structure, nodes)
        if (
            len(held) != len(after)
            or not all(map(operator.is_, held, after))
            or self._shared.contents() != contents
        ):
            problem = (
                f"{self._name} runs on the host, and has changed a variable or an object of which "
                "it has only a copy. Return the new value, or keep it in a global"
            ) + self.reason
            raise located(TraceError(problem), self._location)
        changed = {}
        for n, (x, old, how) in enumerate(zip(leaves, before, self.lent, strict=True)):
            new = words_of(x) if how.family else x
            if how.family or (type(x) is np.ndarray and new.tobytes() != old.tobytes()):
                changed[n] = new
            if type(x) is np.ndarray:  # The routine may keep it, but a later write would be lost.
                x.flags.writeable = False
        return returned, leaves, changed

    def outcome(self, data: Sequence[Array], again: bool = False) -> tuple[Outline, list[Any], Any]:
        """The outline, its parts, and the exception that a handler is to get."""
        logged = self._channel.recall if again else self._channel.call
        returned, leaves, changed = logged(self.site, data, lambda: self._perform(data))
        error = returned.error if type(returned) is _Raised else None
        flat = Results(leaves, self._box, self._boxes_more)
        structure = flat.add(None if error else returned)
        new = flat.leaves[len(leaves) :]
        # What was written once counts as written, even on a call that leaves it as it is.
        written = sorted(
            {*changed, *self.handles, *(self.met[-1].form.written if self.met else ())}
        )
        parts = [
            *(part_of(x, leaves) for x in new),
            *(Part(changed.get(n, leaves[n]).dtype, Kind.ARRAY) for n in written),
        ]
        new += [changed.get(n, leaves[n]) for n in written]
        form = Form(structure, tuple(parts), tuple(written), type(error) if error else None)
        return Outline(form, tuple(map(np.shape, new))), new, error

    def number(self, outline: Outline) -> int:
        if outline not in self.met:
            self.met.append(outline)
        return self.met.index(outline) + 1

    def __call__(self, *data: Array, again: bool = False) -> list[Any]:
        """The parts, and then zero. If they do not fit, zeros and then the outline's number."""
        outline, parts, _ = self.outcome(data, again)
        if self.room and self.room.holds(outline):
            return [*self.room.filled(parts), 0]
        return [*[0] * len(self.room.types if self.room else ()), self.number(outline)]


class _Raised(NamedTuple):
    error: Exception


def _swap_states(pairs: Sequence[tuple[Any, Any]]) -> None:
    for a, b in pairs:
        first, second = words_of(a), words_of(b)
        set_words(a, second)
        set_words(b, first)


def results_site(name: str) -> Site:
    return here(f"the results of {name}")
