"""What a traced value is on this call's arguments, found by running the ops that lead to it.

In a loop that is the value on the first trip, and under `vmap` that of the first entry. Checks and
calls into Python are run in their order, so a routine is called only if plain Python would call it.
"""

from __future__ import annotations

import collections
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zymase.ir import Array, Binding, Instruction, Op, TraceError, Value, ops
from zymase.ir.analysis.contents import Computed, contents, needs
from zymase.ir.analysis.effects import without_effects
from zymase.ir.ops.host import Callback, claim
from zymase.ir.passes.recursion import Recur
from zymase.tracer.state.guesses import Missed
from zymase.tracer.state.lessons import Doomed, Retrace, suspect
from zymase.tracer.state.log import Cursors
from zymase.tracer.state.trace import REPEATED, Region, Trace, current_region
from zymase.tracer.user_code import refusal

_MOST_INTERPRETED = 2000
"""A loop that runs more ops than this is compiled."""


class Origin(NamedTuple):
    varies: bool = False
    """Whether the value may differ between the trips of a loop, or the entries of a batch."""
    is_data: bool = False
    """Whether it depends, even on the first trip, on more than constants."""
    is_known: bool = True
    """Whether a rehearsal can compute it."""


@dataclass
class _Progress:
    """How far the effects of an open region have been run."""

    cursors: Cursors
    position: int = 0


def _is_quick(op: Op, arrays: Sequence[Array]) -> bool:
    """Whether the interpreter can run the op, and in less time than compiling would take."""
    inner = [each.op for region in op.regions for each in region.walk()]
    if any(isinstance(x, ops.Loop | ops.EnzymeOp | ops.Call | Callback) for x in inner):
        return False
    if isinstance(op, ops.For):
        return int(arrays[0]) * len(inner) <= _MOST_INTERPRETED
    return isinstance(op, Callback) or not isinstance(op, ops.While | ops.EnzymeOp)


def _is_felt(op: Op) -> bool:
    """Whether running the op can fail, or bear on a later value."""
    if op.regions:
        return op.has_effects and any(x.contains(ops.Check | Callback) for x in op.regions)
    return isinstance(op, ops.Check | Callback)


def _calls_python(op: Op) -> bool:
    return isinstance(op, Callback) or any(x.contains(Callback) for x in op.regions)


class Rehearsal:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._known = Computed()
        self._results: dict[object, Sequence[Array]] = {}
        self._answers: dict[Value, Array] = {}
        """The results of calls into Python."""
        self._origins: dict[Value, Origin] = {}
        self._progress: dict[Region, _Progress] = {}

    def origin(self, value: Value) -> Origin:
        stack, origins = [value], self._origins
        while stack:
            top = stack[-1]
            example = None if top.op else getattr(top.builder, "examples", {}).get(top)
            sources = (example.source,) if example else needs(top)
            if missing := [x for x in sources if x not in origins]:
                stack += missing
                continue
            found = [origins[x] for x in sources]
            is_input = self._trace.inputs.is_parameter(top)
            origins[stack.pop()] = Origin(
                any(x.varies for x in found) or bool(example and top.builder.purpose in REPEATED),  # type: ignore[union-attr]
                any(x.is_data for x in found)
                or (top.binding == Binding.RUN_TIME and (is_input or isinstance(top.op, Callback))),
                all(x.is_known for x in found)
                and not isinstance(top.op, Recur)
                and bool(sources or top.op or is_input or top.binding == Binding.CONSTANT),
            )
        return origins[value]

    def can_reach(self, region: Region) -> bool:
        """Whether it can be told if this call gets there."""
        if self._trace.occasion.evaluator is None:
            return False
        entries = [each.entry for each in region.lineage()]
        return all(
            each is not None and all(self.origin(x.source).is_known for x in each)
            for each in entries
        )

    def catch_up(self) -> Region | None:
        """Run the effects so far. Gives the outermost open region that the call does not enter."""
        cursors: Cursors = collections.Counter()
        for region in reversed([*current_region().lineage()]):
            if region not in self._progress:
                if not all(x.pick(self.value(x.source)) for x in region.entry or ()):
                    return region
                self._progress[region] = _Progress(cursors.copy())
            progress = self._progress[region]
            while progress.position < len(region.instructions):
                if _is_felt((instruction := region.instructions[progress.position]).op):
                    self._perform(instruction, progress.cursors)
                progress.position += 1
            cursors = progress.cursors
        return None

    def cursors(self) -> Cursors:
        """A copy of where the log stands, after `catch_up` has got all the way."""
        return self._progress[current_region()].cursors.copy()

    def _perform(self, instruction: Instruction, cursors: Cursors) -> None:
        op, operands, results, _ = instruction
        if not all(self.origin(x).is_known for x in operands):
            raise _cannot_tell()
        arrays = self._run(op, operands, list(map(self.value, operands)), cursors)
        if _calls_python(op):
            self._answers.update(zip(results, arrays, strict=True))

    def _run(
        self, op: Op, operands: Sequence[Value], arrays: Sequence[Array], cursors: Cursors
    ) -> Sequence[Array]:
        trace, key = self._trace, (op, *operands)
        if key in self._results:
            return self._results[key]
        assert trace.occasion.evaluator is not None
        try:
            with trace.channel.using(trace.occasion.log, cursors), Region.suspended():
                if _is_quick(op, arrays):
                    with np.errstate(all="ignore"):
                        results = op.run(*arrays)
                else:
                    results = trace.occasion.evaluator(op, arrays)
                if isinstance(op, Callback) and (ticket := np.max(results[-1])):
                    raise claim(int(ticket))
        except Missed as missed:
            missed.learn()
            trace.occasion.reported[missed.guess.key] = missed.seen
            raise Retrace(_cannot_tell()) from None
        except TraceError:
            raise
        except Exception as error:
            raise Doomed(error) from None
        if not _calls_python(op):
            self._results[key] = results
        return results

    def value(self, value: Value) -> Array:
        """To be asked after `catch_up`, of a value whose origin is known."""
        return contents(value, self._parameter, self._known, self._compute)

    def _parameter(self, value: Value) -> Array:
        if self._trace.inputs.is_parameter(value):
            return self._trace.inputs.contents(value)
        assert isinstance(value.builder, Region)
        source, pick = value.builder.examples[value]
        return np.asarray(pick(self.value(source)), value.dtype)

    def _compute(self, value: Value, arrays: Sequence[Array]) -> Array:
        op = value.op
        assert op is not None
        if value in self._answers:
            return self._answers[value]
        if _calls_python(op):  # It is on a path that this call does not take.
            raise _cannot_tell()
        if not op.regions:
            return op.run(*arrays)[value.index]  # type: ignore[no-any-return]
        if (op, *value.operands) not in self._results:
            op = op.map_regions(without_effects)
        return self._run(op, value.operands, arrays, collections.Counter())[value.index]


def _cannot_tell() -> Exception:
    sites = (each.site for each in current_region().lineage())
    problem = "what happens here depends on values that cannot be had while tracing. "
    return suspect(refusal(problem + current_region().trace.advice), *sites)


def rehearsal() -> Rehearsal:
    trace = current_region().trace
    trace.rehearsal = found = trace.rehearsal or Rehearsal(trace)
    return found
