"""Ranges for the integers in a loop's state, proved by induction over its trips."""

from __future__ import annotations

import math
from collections.abc import Mapping

from zymase.ir import INDEX, Value, Values, ops
from zymase.ir.analysis.integers import Integers, Range

_FAR = 2**62
_SMALL_STEP = 32
"""A counter that moves by no more than this cannot get further than `_FAR` in any real run."""
_THRESHOLDS = (0, -_FAR, -(2**63)), (_FAR, 2**63 - 1)


def state_ranges(
    op: ops.Loop, operands: Values, outer: Integers, inner: Integers
) -> dict[Value, Range]:
    """What holds of the body's parameters whenever it runs. `inner` is the body's analysis.

    The ranges of the initial values are widened until a trip keeps them, and then narrowed once.
    """
    body, flags = op.body, _flag_positions(op)
    state, initial = body.parameters[op.state], operands[op.state]
    numbers = [n for n, x in enumerate(state) if x.dtype == INDEX and not x.ndim]
    if not numbers:
        return {}
    entering = outer.copy()
    for n in flags:
        entering.assume(initial[n])
    first = {n: entering.bounds(initial[n]) for n in numbers}

    def after_trip(ranges: dict[int, Range]) -> dict[int, Range]:
        integers = inner.copy()
        for n, limits in ranges.items():
            integers.narrow(state[n], limits)
        for n in flags:
            integers.assume(body.results[n])
        found = {}
        for n, (low, high) in first.items():
            least, most = integers.bounds(body.results[n])
            rise, fall = (integers.excess(*(body.results[n], state[n])[::way]) for way in (1, -1))
            most = min(
                most,
                high if rise <= 0 else _FAR if rise <= _SMALL_STEP and high < _FAR // 2 else most,
            )
            least = max(
                least,
                low if fall <= 0 else -_FAR if fall <= _SMALL_STEP and low > -_FAR // 2 else least,
            )
            found[n] = min(low, least), max(high, most)
        return found

    ranges = first
    while True:
        found = after_trip(ranges)
        wider = {n: _widened(ranges[n], found[n]) for n in numbers}
        if wider == ranges:
            return {state[n]: found[n] for n in numbers}
        ranges = wider


def most_trips(op: ops.While, ranges: Mapping[Value, Range], inner: Integers) -> float:
    """A bound from a counter that each trip moves one way, within the `ranges` of the state."""
    integers, found = inner.copy(), math.inf
    for x, limits in ranges.items():
        integers.narrow(x, limits)
    for x, y in zip(op.body.parameters, op.body.results, strict=False):
        if x in ranges and (step := -min(integers.excess(x, y), integers.excess(y, x))) > 0:
            found = min(found, (ranges[x][1] - ranges[x][0]) // step + 1)
    return found


def _flag_positions(op: ops.Loop) -> list[int]:
    """The part of the state that is the loop's condition, as it is in a traced `while`."""
    if not isinstance(op, ops.While):
        return []
    return [n for n, x in enumerate(op.test.parameters[op.state]) if x is op.test.results[0]]


def _widened(old: Range, new: Range) -> Range:
    low = old[0] if new[0] >= old[0] else next(x for x in _THRESHOLDS[0] if x <= new[0])
    high = old[1] if new[1] <= old[1] else next(x for x in _THRESHOLDS[1] if x >= new[1])
    return low, high
