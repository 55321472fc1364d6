"""Going on with a traced value as a constant, where it decides the structure of the program.

The value is taken from this call's arguments, and a guard tests it on each run. If it differs from
trip to trip, the region around it is traced once for each outcome instead, and the paths are joined
at its end. Only integers and booleans are decided. Those are constant nearby, so derivatives stay
exact.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from zymase.ir import INDEX, Array, Binding, TraceError, Value, ops
from zymase.ir.analysis.contents import contents
from zymase.ir.ops.host import Raise
from zymase.ir.remarks import remark
from zymase.tracer.state.bounds import bounds
from zymase.tracer.state.guesses import Guess, Key
from zymase.tracer.state.lessons import Detour, Retrace, Site, Unreached, here, suspect
from zymase.tracer.state.rehearsal import rehearsal
from zymase.tracer.state.trace import CONTROL, REPEATED, current_region, current_trace
from zymase.tracer.user_code import refusal, user_location

_FEW_OUTCOMES = 6
"""A value that varies in a loop gets a path for each outcome, if it has no more than this."""
_REPORTED_BITS = 52
_SPREAD = 0x9E3779B97F4A7C15 - 2**64


class Fork(Detour):
    """The path that is being explored splits on `condition`."""

    def __init__(self, error: BaseException, condition: Value) -> None:
        super().__init__(error)
        self.condition = condition


def next_key(site: Site) -> Key:
    counts = current_trace().guessed
    counts[site] += 1
    return site, counts[site]


def guard(
    holds: Value,
    seen: Value,
    key: Key,
    expected: int | None = None,
    learn: Callable[[int], object] | None = None,
    outdates: bool = False,
) -> None:
    """End the run unless `holds` is true everywhere, and report the integer `seen`."""
    is_always = not any(each.purpose in CONTROL for each in current_region().lineage())
    guess = Guess(key, expected, user_location(), is_always, learn, outdates)
    if expected is not None:
        advice = "If it changes often, keep shapes and types the same whatever the data are"
        remark("guard", "the trace is specialised on what the data decide here", advice)
    detail = ops.broadcast_to(ops.convert(seen, INDEX), holds.shape)
    Raise(Exception, "", guess).emit(holds, detail)


def hope(holds: Value, suspects: Iterable[Site | None]) -> bool:
    """Guard that `holds`, and blame a suspect if it does not. False if none is left to blame."""
    trace = current_trace()
    blamed = trace.lessons.blamed
    if (site := trace.lessons.first_open(filter(None, suspects))) is None:
        return False
    level = blamed[site] + 1
    trace.hopes.append(site)

    def learn(_: int) -> None:
        blamed[site] = max(blamed[site], level)

    guard(holds, ops.index_constant(0), next_key(site), learn=learn)
    return True


def enclosing(purposes: Sequence[object] = (*CONTROL, *REPEATED)) -> list[Site | None]:
    """The sites of the open regions with these purposes, innermost first."""
    return [each.site for each in current_region().lineage() if each.purpose in purposes]


def is_blamed(site: Site) -> int:
    return current_trace().lessons.blamed[site]


def _digest(value: Value) -> Value:
    """One number that a guard can report for an array."""
    numbers = ops.convert(ops.reshape(value, [value.size]), INDEX)
    if value.size == 1:
        return ops.reshape(numbers, ())
    weights = (ops.iota([value.size]) + 1) * _SPREAD
    total: Value = ops.reduce_sum(numbers * (weights * weights + weights + 1))
    return total & ((1 << _REPORTED_BITS) - 1)


def decided(value: Value, purpose: str, among: Sequence[int] = (), forks: bool = False) -> Array:
    """The contents of an integer or boolean value, on the path that tracing goes on with.

    `purpose` completes "needed as ..." in the refusal. A scalar is known to be `among` those, if
    any are given. With `forks`, a loop stays rolled even if unrolling would make the value
    constant.
    """
    region, trace, site = current_region(), current_trace(), here("value")
    if value.binding == Binding.CONSTANT or not value.size:
        return contents(value, known=trace.known) if value.size else np.empty(*value.type)
    for each in region.lineage():
        if value in each.decided:
            return each.decided[value]
    problem = refusal(
        f"a traced value is needed as {purpose}, but it is known only at run time. {trace.advice}"
    )
    origin = rehearsal().origin(value)
    if value.type.inexact or not (origin.is_known and rehearsal().can_reach(region)):
        if value.binding == Binding.ON_DEMAND:
            return contents(value, trace.inputs.specialize, trace.known)
        raise problem if origin.is_data and value.type.inexact else suspect(problem, *enclosing())
    if not origin.varies:
        data = _guessed(value, site, problem)
    elif value.size > 1 or (region.can_unroll and not (origin.is_data or forks or is_blamed(site))):
        raise suspect(problem, site if value.size == 1 else None, *enclosing(REPEATED))
    else:
        number = _forked(_digest(value), site, among, suspect(problem, *enclosing(REPEATED)))
        data = np.full(value.shape, number, value.dtype)
    region.decided[value] = data
    return data


def _guessed(value: Value, site: Site, problem: Exception) -> Array:
    key, seen, reported = next_key(site), _digest(value), current_trace().occasion.reported
    skipped = rehearsal().catch_up()
    if key in reported and value.size == 1:
        data = np.full(value.shape, reported[key], value.dtype)
    elif skipped and not any(rehearsal().origin(x.source).varies for x in skipped.entry or ()):
        guard(ops.constant(False), seen, key)
        raise suspect(Unreached(problem), skipped.site)
    else:
        data = rehearsal().value(value)
    expected = ops.constant(data)
    holds = ops.reduce(ops.ReduceAnd, value.eq(expected))
    guard(holds, seen, key, int(contents(_digest(expected))))
    return data


def _forked(number: Value, site: Site, among: Sequence[int], problem: Exception) -> int:
    low, high = bounds(number)
    every = among or (range(low, high + 1) if high - low < _FEW_OUTCOMES else ())
    met = current_trace().lessons.outcomes.setdefault(site, [])
    if not (every or met):
        rehearsal().catch_up()
        met.append(int(rehearsal().value(number)))
    if not every and len(met) > _FEW_OUTCOMES:
        raise problem
    *others, last = every or met
    for outcome in others:
        if _takes(number.eq(outcome), problem):
            return outcome
    if not every:

        def learn(seen: int) -> None:
            met.extend({seen}.difference(met))

        guard(number.eq(last), number, next_key(site), learn=learn, outdates=True)
    return last


def _takes(condition: Value, problem: Exception) -> bool:
    """Whether `condition` holds on the path that is being traced."""
    region = current_region()
    if region.script:
        return region.script.pop(0)
    if region.script is not None:
        raise Fork(problem, condition)
    if region.site is None or region.site in (explored := region.trace.lessons.explored):
        raise problem
    explored.add(region.site)
    raise Retrace(problem)


def decided_integer(value: Value, purpose: str, among: Sequence[int] = ()) -> int:
    return int(decided(value, purpose, among, forks=True).item())


def holds(condition: Value) -> bool:
    """The outcome of a traced condition."""
    return bool(decided(condition, "a condition", forks=True).item())


def require(condition: Value, problem: str, *suspects: Site | None) -> None:
    """Go on only where `condition` holds. Elsewhere a suspect is blamed, or the call is refused."""
    if condition.splat or hope(condition, suspects):
        return
    message = str(refusal(problem)).replace("{", "{{").replace("}", "}}")
    ops.Check(TraceError, message).emit(condition)


def peeked(value: Value) -> Any:
    """What `value` is on this call, or None. There is no guard, so only speed may depend on it."""
    if rehearsal().origin(value).is_known and rehearsal().can_reach(current_region()):
        return None if rehearsal().catch_up() else rehearsal().value(value)
    return None
