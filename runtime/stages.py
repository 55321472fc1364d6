"""Timing the stages of compilation, showing them to the profiler, and reporting slow ones."""

from __future__ import annotations

import collections
import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

import jax

from zymase.ir import Function
from zymase.ir.builder import Builder
from zymase.ir.source_lines import at_line

PATIENCE = 3.0
"""After this many seconds a stage says on standard error that it is at work, and again each time
that it has taken twice as long."""
SEE_EXPLAIN = "`zymase.explain(fn, *args)` shows what becomes of each line"


class CompileTimes(NamedTuple):
    """Seconds that a function has spent in each stage, over all its compilations."""

    tracing: float = 0.0
    passes: float = 0.0
    xla: float = 0.0


class Stopwatch:
    def __init__(self, name: str) -> None:
        self._name = name
        self.times = CompileTimes()

    @contextlib.contextmanager
    def stage(self, stage: str, activity: str, whole: Function | None = None) -> Iterator[None]:
        """`whole` is what another compiler is given, which does not tell where it is."""
        done = threading.Event()
        threading.Thread(target=self._report, args=(activity, whole, done), daemon=True).start()
        start = time.perf_counter()
        try:
            with jax.profiler.TraceAnnotation(f"zymase.{stage}"):
                yield
        finally:
            done.set()
            spent = getattr(self.times, stage) + time.perf_counter() - start
            self.times = self.times._replace(**{stage: spent})

    def _report(self, activity: str, whole: Function | None, done: threading.Event) -> None:
        waited = 0.0
        while not done.wait(pause := waited or PATIENCE):
            location, message = Builder.latest[0], f"zymase: compiling {self._name}: {activity}"
            if whole is not None:
                lines = collections.Counter(x.location for x in whole.walk())
                (location, most), *_ = lines.most_common(1) or [(None, 0)]
                message += f". Of {lines.total():,} ops, {most:,} come from this line"
            message = at_line(message, location) + f"\n  {SEE_EXPLAIN}" * (not waited)
            print(message, file=sys.stderr, flush=True)
            waited += pause or 1
