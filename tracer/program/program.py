"""A `Program`: one trace of a function, with its guards, its inputs and its outcome."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from zymase.ir import TraceError, ops
from zymase.tracer import library as _registered  # noqa: F401
from zymase.tracer.arrays import conversion, opaque
from zymase.tracer.arrays.inputs import Inputs
from zymase.tracer.arrays.overlap import Overlap, find_overlaps
from zymase.tracer.objects import tree
from zymase.tracer.objects.containers import Snapshot
from zymase.tracer.objects.generators import GENERATORS, Family, family_of, is_generator, stream_of
from zymase.tracer.objects.places import Element, Place, Whole
from zymase.tracer.private.cpython import with_stack_room
from zymase.tracer.program.changing import changing_places, standing_in
from zymase.tracer.program.outcome import Outcome
from zymase.tracer.python import calls, sharing
from zymase.tracer.python import runtime as _hooks  # noqa: F401
from zymase.tracer.python.control.emission import current_policy
from zymase.tracer.state.guards import Guards, same
from zymase.tracer.state.guesses import Occasion, guesses_in
from zymase.tracer.state.lessons import Detour, Doomed, Retrace, suspect, suspects_of
from zymase.tracer.state.trace import Purpose, Region, Trace, leak
from zymase.tracer.user_code import located, raised_at


class _Arguments(tree.Flat):
    """A walk in which random generators are leaves too."""

    __slots__ = ()

    def add(self, x: Any) -> tree.Structure:
        if type(x) in GENERATORS and id(x) not in self.seen and is_generator(x):
            self.seen[id(x)] = len(self.leaves)
            self.leaves.append(x)
        return super().add(x)


def flatten_call(
    target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tree.Structure, tree.Flat]:
    flat = _Arguments()
    structure = flat.add((target, args, tuple(kwargs.items())))
    for number, leaf in enumerate(flat.leaves):
        if type(leaf) is not np.ndarray and conversion.is_traced(leaf):
            flat.leaves[number] = opaque.settled(leaf)
    return structure, flat


@with_stack_room
def trace_call(
    structure: tree.Structure,
    flat: tree.Flat,
    name: str,
    overlaps: tuple[Overlap, ...] = (),
    changing: Sequence[Place] = (),
    occasion: Occasion | None = None,
) -> Program:
    """Trace a call, and again with more caution for as long as a refusal has something to blame.

    `changing` lists the places that an earlier trace of the function changed.
    """
    occasion, helpers = occasion or Occasion(), None
    while True:
        trace = Trace(occasion)
        trace.helpers = helpers or {}
        try:
            program = Program(trace, structure, flat, name, overlaps, changing)
        except (Exception, Detour) as error:
            if trace.can_restart and changing and not isinstance(error, Detour):
                changing = ()
            elif not (trace.can_restart and _has_learnt(trace, error)):
                final = error.error if isinstance(error, Detour) else error
                raise final from final.__cause__
            continue
        if helpers or not program.helpers or trace.has_acted:
            return program
        helpers = program.helpers


def _has_learnt(trace: Trace, error: BaseException) -> bool:
    if isinstance(error, Retrace | Doomed):
        return isinstance(error, Retrace)
    if isinstance(error, TraceError | Detour):
        cause = error.error if isinstance(error, Detour) else None
        suspects = [*suspects_of(cause), *suspects_of(error)]
        return trace.lessons.blame(suspects, str(cause or error))
    # A handler might have run before this error, and led elsewhere.
    return any([trace.lessons.blame([site]) for site in dict.fromkeys(trace.hopes)])  # noqa: C419


def _note_unwalked(guards: Guards, flat: tree.Flat) -> None:
    """The atoms and keys among the arguments are the caller's own objects, and not copies."""
    for position, atom in enumerate(flat.atoms):
        guards.note(atom, Element(flat.atoms, position))
    for node in flat.nodes:
        for key in node if isinstance(node, dict | set) else ():
            guards.note(key, Whole(node))


def _families(sources: Iterable[Any]) -> list[tuple[Family, int]]:
    """The kind of each generator, and the first that shares its stream."""
    first: dict[int, int] = {}
    return [(family_of(x), first.setdefault(stream_of(x), n)) for n, x in enumerate(sources)]


class Program:
    """The trace of one call, whose `structure` and `flat` come from `flatten_call`."""

    def __init__(
        self,
        trace: Trace,
        structure: tree.Structure,
        flat: tree.Flat,
        name: str,
        overlaps: tuple[Overlap, ...],
        changing: Sequence[Place],
    ) -> None:
        try:
            with contextlib.ExitStack() as stand_ins, Region(Purpose.FUNCTION, trace) as root:
                trace.inputs = inputs = Inputs(root, flat.leaves, overlaps)
                nodes: list[Any] = []
                given = [inputs.generators.get(n, x) for n, x in enumerate(inputs.arrays)]
                target, arguments, keywords = tree.rebuild(structure, given, nodes)
                inputs.copies = {id(old): new for old, new in zip(flat.nodes, nodes, strict=True)}
                before = list(map(Snapshot, nodes))
                stand_ins.enter_context(standing_in(trace, changing))
                _note_unwalked(trace.guards, flat)
                returned = calls.call(target, *arguments, **dict(keywords))
                changes = root.undo()
                self.changing = [] if trace.has_acted else changing_places(trace, changes)
                """Where the function keeps state outside its arguments."""
                self.counts = any(each.has_new_integers() for each in before)
                """Whether it changes an integer in one of its arguments."""
                self.outcome = Outcome(returned, inputs, before, changes)
                self.function, leaked = root.close(self.outcome.values, name)
                if leaked:
                    raise leak()
                self.helpers = sharing.for_second_trace(trace.helpers)
        except RecursionError as error:
            problem = (
                "the recursion does not end while tracing. If data decide its depth, use a loop"
            )
            refused = located(TraceError(problem), raised_at(error))
            raise suspect(refused, *suspects_of(error)) from None
        finally:
            trace.close()
        self.guards, self.channel = trace.guards, trace.channel
        self.guesses, self.can_repeat = guesses_in(self.function), trace.can_restart
        if self.function.contains(ops.Loop):
            policy = current_policy.get()
            self.guards.require(lambda: current_policy.get() == policy, "the checkpointing policy")
        self._also_reached = self._reached(flat.nodes)
        self._overlaps = overlaps
        self._passed = len(flat.leaves)
        self.pinned = list(inputs.pinned.items())
        self.captured = inputs.captured
        self.generators = list(inputs.generators)
        self._families = _families(inputs.generators.values())
        self._fetchers = [captured.fetch for captured in inputs.captured]
        self._written = [
            n for n in self.outcome.written if not 0 <= n - self._passed < len(overlaps)
        ]

    @property
    def is_plain(self) -> bool:
        """Whether it writes to nothing, and has only its guards to check."""
        return not (self.outcome.writes or self.pinned or self._also_reached or self.generators)

    def _reached(self, nodes: list[Any]) -> list[tuple[int, int]]:
        """The objects among the arguments that the function also reaches through a global or a
        closure.
        """
        return [(n, id(node)) for n, node in enumerate(nodes) if self.guards.is_outside(node)]

    def changed_number(self, leaves: Sequence[Any]) -> int | None:
        """A leaf whose value the trace was specialised on, and that has another now."""
        for number, value in self.pinned:
            if not same(leaves[number], value):
                return number
        return None

    def inputs(self, leaves: list[Any]) -> list[Any]:
        if not (self._fetchers or self._overlaps):
            return leaves
        spans = [overlap.span(leaves) for overlap in self._overlaps]
        return [*leaves, *spans, *[fetch() for fetch in self._fetchers]]

    def arrays(self, leaves: list[Any]) -> list[Any]:
        """The caller's own inputs, by their numbers."""
        return [*leaves, *[None] * len(self._overlaps), *[fetch() for fetch in self._fetchers]]

    def overlaps(self, leaves: list[Any]) -> tuple[Overlap, ...]:
        """How the arrays that the program writes to overlap others, in this call."""
        arrays = self.arrays(leaves)
        written = [n for n in self._written if isinstance(arrays[n], np.ndarray)]
        return find_overlaps(arrays, written, self._passed)

    def serves(self, leaves: list[Any], nodes: list[Any]) -> bool:
        if self.guards.broken() is not None or (
            nodes and self._reached(nodes) != self._also_reached
        ):
            return False
        if self.pinned and self.changed_number(leaves) is not None:
            return False
        if self.generators:
            if _families(map(self.arrays(leaves).__getitem__, self.generators)) != self._families:
                return False
        return not self._written or self.overlaps(leaves) == self._overlaps
