"""A `Program`: one trace of a function, with its guards, its inputs and its outcome."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import TraceError, ops
from zymase.tracer import library as _registered  # noqa: F401
from zymase.tracer.arrays import conversion, opaque
from zymase.tracer.arrays.constants import supported
from zymase.tracer.arrays.inputs import Inputs
from zymase.tracer.arrays.overlap import Overlap, find_overlaps
from zymase.tracer.objects import tree
from zymase.tracer.objects.containers import Snapshot
from zymase.tracer.objects.places import Element, Place, Whole
from zymase.tracer.private.cpython import with_stack_room
from zymase.tracer.program.changing import changing_places, standing_in
from zymase.tracer.program.outcome import Outcome
from zymase.tracer.python import calls, sharing
from zymase.tracer.python import runtime as _hooks  # noqa: F401
from zymase.tracer.python.control.emission import current_policy
from zymase.tracer.state.draws import make_draws, sources_of
from zymase.tracer.state.guards import Guards, same
from zymase.tracer.state.trace import Purpose, Region, Trace, leak
from zymase.tracer.user_code import located, raised_at


def flatten_call(
    target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tree.Structure, tree.Flat]:
    flat = tree.Flat()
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
) -> Program:
    """Trace a call. If that is refused, try again with conditions specialised and guarded.

    `changing` lists the places that an earlier trace of the function changed.
    """
    trace = Trace()
    try:
        program = Program(trace, structure, flat, name, overlaps, changing)
        if program.helpers and not trace.has_acted:
            trace = Trace()
            trace.helpers = program.helpers
            program = Program(trace, structure, flat, name, overlaps, changing)
        return program
    except Exception as error:
        may_help = changing or (trace.could_specialize and isinstance(error, TraceError))
        if trace.has_acted or not may_help:
            raise
    return Program(Trace(specializes=True), structure, flat, name, overlaps, ())


def _note_unwalked(guards: Guards, flat: tree.Flat) -> None:
    """The atoms and keys among the arguments are the caller's own objects, and not copies."""
    for position, atom in enumerate(flat.atoms):
        if isinstance(atom, np.ndarray) and atom.dtype.kind == "O":
            supported(atom.dtype)
        guards.note(atom, Element(flat.atoms, position))
    for node in flat.nodes:
        for key in node if isinstance(node, dict | set) else ():
            guards.note(key, Whole(node))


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
                target, arguments, keywords = tree.rebuild(structure, inputs.arrays, nodes)
                inputs.copies = {id(old): new for old, new in zip(flat.nodes, nodes, strict=True)}
                before = list(map(Snapshot, nodes))
                stand_ins.enter_context(standing_in(trace, changing))
                _note_unwalked(trace.guards, flat)
                returned = calls.call(target, *arguments, **dict(keywords))
                changes = root.undo()
                self.changing = [] if trace.has_acted else changing_places(trace, changes)
                """Where the function keeps state outside its arguments."""
                self.outcome = Outcome(returned, inputs, before, changes)
                self.function, self._drawn = root.close(self.outcome.values, name)
                if any(value.builder is not None for value in self._drawn):
                    raise leak()
                self._draws, self.generators = root.draws, sources_of(root.draws)
                self.helpers = sharing.for_second_trace(trace.helpers)
        except RecursionError as error:
            problem = (
                "the recursion does not end while tracing. If data decide its depth, use a loop"
            )
            raise located(TraceError(problem), raised_at(error)) from None
        finally:
            trace.close()
        self.guards = trace.guards
        if self.function.contains(ops.Loop):
            policy = current_policy.get()
            self.guards.require(lambda: current_policy.get() == policy, "the checkpointing policy")
        self._also_reached = self._reached(flat.nodes)
        self._overlaps = overlaps
        self._passed = len(flat.leaves)
        self._pinned = list(inputs.pinned.items())
        self.captured = inputs.captured
        self._fetchers = [captured.fetch for captured in inputs.captured]
        self._written = [
            n for n in self.outcome.written if not 0 <= n - self._passed < len(overlaps)
        ]

    @property
    def is_plain(self) -> bool:
        """Whether it writes to nothing, and has only its guards to check."""
        return not (self.outcome.writes or self._pinned or self._draws or self._also_reached)

    def _reached(self, nodes: list[Any]) -> list[tuple[int, int]]:
        """The objects among the arguments that the function also reaches through a global or a
        closure.
        """
        return [(n, id(node)) for n, node in enumerate(nodes) if self.guards.is_outside(node)]

    def changed_number(self, leaves: Sequence[Any]) -> int | None:
        """A leaf whose value the trace was specialised on, and that has another now."""
        for number, value in self._pinned:
            if not same(leaves[number], value):
                return number
        return None

    def inputs(self, leaves: list[Any]) -> list[Any]:
        if not (self._fetchers or self._overlaps or self._draws):
            return leaves
        spans = [overlap.span(leaves) for overlap in self._overlaps]
        drawn = make_draws(self._draws, self._drawn) if self._draws else []
        return [*leaves, *spans, *[fetch() for fetch in self._fetchers], *drawn]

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
        if self._pinned and self.changed_number(leaves) is not None:
            return False
        return not self._written or self.overlaps(leaves) == self._overlaps
