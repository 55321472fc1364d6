"""Each source line's share of a program's run time.

Kernels are sampled, and XLA's ops are timed by jax's profiler. Lines that are fused into one loop
share its time by a guess at their work.
"""

from __future__ import annotations

import collections
import contextlib
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax

from zymase.ir import Location
from zymase.runtime.executable import Executable
from zymase.runtime.marks import Blame, Marks, marking
from zymase.runtime.native.marking import sampling

_SECONDS, _MOST_XLA_RUNS = 0.3, 200
_MARK = re.compile(r"zymase_mark_(\d+)")
_NOT_WORK = re.compile(r' (while|conditional|call)\(|custom_call_target="zymase_')


class Profile(NamedTuple):
    shares: dict[Location, float]
    seconds: float
    """For one run."""


def profile(
    make: Callable[[], Executable], arguments: Sequence[Any], is_repeatable: bool
) -> Profile:
    """`make` must give a new executable, since the marks slow it."""
    token = marking.set(marks := Marks())
    try:
        executable = make()
        executable.compile()
        text = "" if executable.is_direct else executable.optimized_hlo()
    finally:
        marking.reset(token)
    if is_repeatable:
        executable(arguments)
    events: dict[str, float] = collections.defaultdict(float)
    most = 1 if not is_repeatable else _MOST_XLA_RUNS if text else 10**9
    with _timing_xla(events) if text else contextlib.nullcontext(), sampling(marks) as counts:
        runs, start = 0, time.perf_counter()
        while runs < most and (not runs or time.perf_counter() < start + _SECONDS):
            executable(arguments)
            runs += 1
        seconds = time.perf_counter() - start
    spent = [(x, n * seconds / counts.sum()) for x, n in zip(marks.blames, counts, strict=True)]
    spent += [(blame, events[name]) for name, blame in _ops_of(text, marks)]
    times: dict[Location, float] = collections.defaultdict(float)
    for blame, amount in spent:
        for location, work in blame.items() if amount else ():
            times[location] += float(amount) * work / blame.total()
    total = sum(times.values())
    return Profile({location: x / total for location, x in times.items()}, seconds / runs)


@contextlib.contextmanager
def _timing_xla(seconds: dict[str, float]) -> Iterator[None]:
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            yield
        for file in Path(folder).rglob("*.xplane.pb"):
            planes = jax.profiler.ProfileData.from_file(str(file)).planes
            for event in (x for plane in planes for line in plane.lines for x in line.events):
                if name := dict(event.stats).get("hlo_op"):
                    seconds[name] += event.duration_ns / 1e9


def _ops_of(hlo: str, marks: Marks) -> Iterator[tuple[str, Blame]]:
    """A computation comes before the fusion that calls it."""
    computations: dict[str, Blame] = {}
    current = Blame()
    for line in hlo.splitlines():
        if found := re.match(r"(?:ENTRY )?%(\S+) .*\{$", line):
            current = computations[found[1]] = Blame()
        elif (found := re.match(r"\s+(?:ROOT )?%(\S+) = ", line)) and not _NOT_WORK.search(line):
            numbers, callee = _MARK.findall(line), re.search(r"calls=%([\w.-]+)", line)
            blame = callee and computations.get(callee[1])
            blame = blame or marks.blames[int(numbers[-1]) if numbers else 0]
            current.update(blame)
            yield found[1], blame
