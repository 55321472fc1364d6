"""The traces of one function: finding the one for a call, or making it."""

from __future__ import annotations

import collections
import threading
import warnings
from collections.abc import Hashable
from typing import Any, NamedTuple

from zymase.ir.source_lines import at_line
from zymase.runtime.stages import CompileTimes, Stopwatch
from zymase.tracer.jit.invocation import DEFAULTS, Invocation, Options
from zymase.tracer.jit.recompiles import Call, Reason
from zymase.tracer.jit.shortcuts import Shortcut, make_shortcut, no_shortcut
from zymase.tracer.objects import tree
from zymase.tracer.objects.places import Place
from zymase.tracer.objects.tree import signature
from zymase.tracer.program.program import Program, flatten_call, trace_call
from zymase.tracer.python import calls
from zymase.tracer.state.guards import Unguardable
from zymase.tracer.state.trace import active_region
from zymase.tracer.user_code import user_stack_level

MAX_SIGNATURES = 64
MAX_VARIANTS = 32
"""How many signatures a function remembers, and how many traces of each."""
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

    def __init__(self, name: str, options: Options = DEFAULTS, warns: bool = True) -> None:
        self._name, self.options, self._warns = name, options, warns
        self._lock = threading.RLock()
        self.clear()

    def clear(self) -> None:
        with self._lock:
            self.shortcut: Shortcut = no_shortcut
            """For calls like the latest one that hit. Whoever takes it counts the hit."""
            self._traces: dict[Hashable, list[Invocation]] = {}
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

    def call(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if active_region.get() is not None:
            return calls.call(target, *args, **kwargs)
        structure, flat = flatten_call(target, args, kwargs)
        key = (structure, *map(signature, flat.leaves))
        found = self._find(key, flat)
        if found is None:
            with self._lock:
                found = self._find(key, flat) or self._trace(key, structure, flat, target)
        elif found.has_run:
            found.shortcut = found.shortcut or make_shortcut(found, structure, flat.leaves)
            self.shortcut = found.shortcut
        return found.run(flat.leaves, flat.nodes)

    def _find(self, key: Hashable, flat: tree.Flat) -> Invocation | None:
        for each in self._traces.get(key, ()):
            if each.program.serves(flat.leaves, flat.nodes):
                self.hits += 1
                return each
        return None

    def _trace(
        self, key: Hashable, structure: tree.Structure, flat: tree.Flat, target: Any
    ) -> Invocation:
        variants = self._traces.get(key, [])
        call = Call(structure, flat.leaves, target)
        reason = _why_not(variants[0].program, flat, call) if variants else call.since(self._latest)
        with self._watch.stage("tracing", "tracing it. Loops that cannot be rolled take long"):
            program = trace_call(structure, flat, self._name, (), self._changing)
            if overlaps := program.overlaps(flat.leaves):
                program = trace_call(structure, flat, self._name, overlaps, self._changing)
        invocation = Invocation(program, flat.leaves, self.options, self._watch)
        self._traces.pop(key, None)
        self._traces[key] = [invocation, *variants[: MAX_VARIANTS - 1]]
        if len(self._traces) > MAX_SIGNATURES:
            del self._traces[next(iter(self._traces))]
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
                f"outside it and pass in the result: {reason.text}"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=user_stack_level())
        if self._warns and self._causes[reason.subject] >= WARN_AFTER:
            self._warns = False
            warnings.warn(
                f"{self._name} has been compiled {self._misses} times, because of "
                f"{reason.subject}. This time, {reason.text}. Pass what changes from call to call "
                "as an array of one shape, a float or a NumPy scalar such as np.int64(n)",
                RuntimeWarning,
                stacklevel=user_stack_level(),
            )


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
