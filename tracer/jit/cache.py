"""The traces of one function: finding the one for a call, or making it."""

from __future__ import annotations

import collections
import contextlib
import functools
import threading
import warnings
import weakref
from collections.abc import Hashable
from typing import Any, NamedTuple

from zymase.ir import TraceError
from zymase.ir.source_lines import at_line
from zymase.runtime.process import AFTER_FORK
from zymase.runtime.stages import SEE_EXPLAIN, CompileTimes, Stopwatch
from zymase.tracer.jit.generalizing import GeneralCall, Generalizer, NotGeneral
from zymase.tracer.jit.invocation import DEFAULTS, Invocation, Options, evaluator
from zymase.tracer.jit.recompiles import Call, Reason, name_subject
from zymase.tracer.jit.shortcuts import Shortcut, make_shortcut, no_shortcut
from zymase.tracer.jit.variants import Search, Variants
from zymase.tracer.objects import tree
from zymase.tracer.objects.places import Place
from zymase.tracer.objects.tree import signature
from zymase.tracer.program.program import Program, flatten_call, trace_call
from zymase.tracer.python import calls
from zymase.tracer.state.guards import Unguardable
from zymase.tracer.state.guesses import Missed, Occasion
from zymase.tracer.state.log import Log
from zymase.tracer.state.trace import active_region
from zymase.tracer.user_code import located, user_stack_level

MAX_SIGNATURES = 64
MAX_TRACES = 64
"""How many signatures a function remembers, and how many traces one call may take."""
WARN_AFTER = 8
"""This many recompiles for one cause give a warning."""


class CacheInfo(NamedTuple):
    hits: int
    misses: int
    reasons: tuple[str, ...]
    """Why each miss compiled, for the latest 1,000."""


class Cache:
    """The traces by signature. The callable is walked like an argument, so objects of a class share
    them.
    """

    def __init__(self, name: str, options: Options = DEFAULTS, is_eager: bool = False) -> None:
        """One that `is_eager` neither warns nor speculates, since NumPy can do what it refuses."""
        self._name, self.options, self._warns = name, options, not is_eager
        self._evaluator = None if is_eager else evaluator(options)
        self._lock = threading.RLock()
        self.clear()
        _CACHES.add(self)

    def clear(self) -> None:
        with self._lock:
            self.shortcut: Shortcut = no_shortcut
            """For calls like the latest one that hit. Whoever takes it counts the hit."""
            self._traces: dict[Hashable, Variants] = {}
            self._generalizer = Generalizer()
            self.hits = self._misses = 0
            self._reasons: collections.deque[str] = collections.deque(maxlen=1000)
            self._causes: collections.Counter[str] = collections.Counter()
            self._latest: Call | None = None
            self._changing: list[Place] = []
            self._watch = Stopwatch(self._name)

    def info(self) -> CacheInfo:
        with self._lock:
            return CacheInfo(self.hits, self._misses, tuple(self._reasons))

    def times(self) -> CompileTimes:
        return self._watch.times

    def call(
        self,
        target: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        missed: Missed | NotGeneral | None = None,
    ) -> Any:
        """`missed` is how the shortcut has failed, if it has."""
        if active_region.get() is not None:
            return calls.call(target, *args, **kwargs)
        structure, flat = flatten_call(target, args, kwargs)
        key, log = (structure, *map(signature, flat.leaves)), missed and missed.log or Log()
        if isinstance(missed, NotGeneral):
            return self._run(key, structure, flat, target, log, None)
        if self._evaluator and key not in self._traces:
            with self._lock:
                general = self._generalizer.general(structure, flat)
            if general:
                general.family.calls += 1
                with contextlib.suppress(NotGeneral):
                    return self._run(
                        general.key(), general.structure, general.flat, target, log, missed, general
                    )
                missed = None
        try:
            return self._run(key, structure, flat, target, log, missed)
        except TraceError as error:
            name_subject(error, structure, flat.leaves, target)
            raise

    def _run(
        self,
        key: Hashable,
        structure: tree.Structure,
        flat: tree.Flat,
        target: Any,
        log: Log,
        missed: Missed | None,
        general: GeneralCall | None = None,
    ) -> Any:
        variants, search = self._traces.get(key) or Variants(), Search()
        occasion = Occasion(self._evaluator, variants.lessons, log)
        for each in variants.traces if missed else ():
            if missed and missed.guess in each.program.guesses:
                self._note(variants, search, each, missed)
        for _ in range(MAX_TRACES + len(variants.traces)):
            found, is_new = self._find(variants, search, flat), False
            if found is None:
                with self._lock:
                    variants = self._traces.setdefault(key, variants)
                    is_new = (found := self._find(variants, search, flat)) is None
                    found = found or self._trace(
                        key, structure, flat, target, search, occasion, general
                    )
            elif found.has_run and not (general and general.shapes):
                found.shortcut = found.shortcut or make_shortcut(found, structure, flat.leaves)
                self.shortcut = found.shortcut
            self.hits += not is_new
            try:
                returned = found.run(flat.leaves, flat.nodes, occasion.log)
            except Missed as error:
                self.hits -= not is_new
                self._note(variants, search, found, missed := error)
                if is_new:
                    occasion.reported[error.guess.key] = error.seen
                    if not found.program.can_repeat:
                        break
            else:
                variants.prefer(found)
                return returned
        problem = (
            "the structure of the program depends on this value, and the function cannot be traced "
            "again for it. Move input and output out of the function, or keep shapes fixed here"
        )
        raise located(TraceError(problem), missed.guess.location if missed else None)

    def _note(self, variants: Variants, search: Search, failed: Invocation, missed: Missed) -> None:
        with self._lock:
            missed.learn()
            search.note(failed, missed)
            if missed.guess.outdates:
                variants.drop(failed)

    def _find(self, variants: Variants, search: Search, flat: tree.Flat) -> Invocation | None:
        for each in search.candidates(variants):
            if each.program.serves(flat.leaves, flat.nodes):
                return each
        return None

    def _trace(
        self,
        key: Hashable,
        structure: tree.Structure,
        flat: tree.Flat,
        target: Any,
        search: Search,
        occasion: Occasion,
        general: GeneralCall | None,
    ) -> Invocation:
        self._traces[key] = variants = self._traces.pop(key)
        if len(self._traces) > MAX_SIGNATURES:
            del self._traces[next(iter(self._traces))]
        call = Call(structure, flat.leaves, target)
        if search.latest:
            place = str(at_line("", search.latest.guess.location))
            reason = Reason(
                place, f"data that decide its structure have a new outcome{place}", is_outcome=True
            )
        elif variants.traces:
            reason = _why_not(variants.traces[0].program, flat, call)
        else:
            reason = call.since(self._latest)
        trace = functools.partial(trace_call, structure, flat, self._name, occasion=occasion)
        with self._watch.stage("tracing", "tracing it"):
            if general:
                general.family.retraces += bool(search.latest and general.shapes)
                program = general.traced(self._name, self._changing, occasion)
            else:
                program = trace((), self._changing)
                if overlaps := program.overlaps(flat.leaves):
                    program = trace(overlaps, self._changing)
                if program.counts:
                    self._generalizer.family(structure, flat.leaves)[0].counts = True
        invocation = Invocation(program, flat.leaves, self.options, self._watch, general)
        variants.prefer(invocation)
        self._latest, self._changing = call, program.changing
        self._count(reason)
        return invocation

    def _count(self, reason: Reason) -> None:
        self._misses += 1
        self._reasons.append(reason.text)
        self._causes[reason.subject] += 1
        if self._warns and reason.is_permanent:
            self._warns = False
            message = (
                f"{self._name} is traced on every call, which is slow. To avoid that, do this part "
                f"outside it and pass in the result: {reason.text}\n{SEE_EXPLAIN}"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=user_stack_level())
        if self._warns and self._causes[reason.subject] >= WARN_AFTER:
            self._warns = False
            why = (
                f"because of {reason.subject}. This time, {reason.text}. Pass what changes from "
                "call to call as an array of one shape, a float or a NumPy scalar such as "
                "np.int64(n)"
            )
            if reason.is_outcome:
                why = (
                    "since the shapes or the path at this line keep changing with the data. Use "
                    f"arrays of a fixed shape there, with `np.where` or a mask{reason.subject}"
                )
            message = f"{self._name} has been compiled {self._misses} times, {why}\n{SEE_EXPLAIN}"
            warnings.warn(message, RuntimeWarning, stacklevel=user_stack_level())


_CACHES: weakref.WeakSet[Cache] = weakref.WeakSet()


def _forget_all() -> None:
    for cache in list(_CACHES):
        cache._lock = threading.RLock()
        cache.clear()


AFTER_FORK.append(_forget_all)


def _why_not(program: Program, flat: tree.Flat, call: Call) -> Reason:
    if (changed := program.guards.broken()) is not None:
        if isinstance(changed, Unguardable):
            text = at_line(f"{changed.why} calls for a new trace each time", changed.location)
            return Reason(changed.why, str(text), is_permanent=True)
        if isinstance(changed, str):
            return Reason(changed, f"{changed} calls for a new trace")
        return Reason(f"`{changed}`", f"`{changed}` has changed")
    if (number := program.changed_number(flat.leaves)) is not None:
        subject = f"argument `{call.leaf_names[number]}`"
        return Reason(subject, f"{subject} is {flat.leaves[number]!r}, and tracing needs its value")
    return Reason("shared arguments", "the arguments overlap or are shared in another way")
