"""Recognising a `while` that counts. Its reverse sweep can then use tapes of a known length."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from zymase.ir import COUNTER, INDEX, Function, IRError, Value, Values, ops
from zymase.ir.analysis.activity import dependents
from zymase.ir.analysis.integers import Integers
from zymase.ir.builder import closure, inline
from zymase.ir.passes.dead_code import remove_dead_code
from zymase.runtime.mlir.node import Node

_MIRRORED = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE"}


class _Counter(NamedTuple):
    position: int
    step: int
    limit: Value
    """A value of the loop's test, which is the same on every trip."""
    inclusive: bool


def _step(before: Value, after: Value) -> int:
    """Zero unless `after` is `before` plus a constant."""
    form = Integers().affine(after)
    is_small = abs(form.offset) <= np.iinfo(before.dtype).max
    return form.offset if form.terms == {before: 1} and is_small else 0


def _find_counter(loop: ops.While) -> _Counter | None:
    body, test, holds = loop.body, loop.test, loop.test.results[0]
    if test.has_effects or not isinstance(holds.op, ops.Compare):
        return None
    changes = [a is not b for a, b in zip(body.results, body.parameters, strict=False)]
    varying = dependents(test, changes + [False] * (len(body.parameters) - len(changes)), False)
    direction, (a, b) = holds.op.direction, holds.operands
    for counter, limit, relation in ((a, b, direction), (b, a, _MIRRORED.get(direction))):
        if (
            relation not in _MIRRORED
            or counter.dtype.kind not in "iu"
            or counter.dtype == np.uint64
        ):
            return None
        if counter in test.parameters[loop.state] and limit not in varying:
            position = test.parameters.index(counter)
            step = _step(body.parameters[position], body.results[position])
            if step and (step > 0) == (relation in ("LT", "LE")):
                return _Counter(position, step, limit, relation in ("LE", "GE"))
    return None


def _may_wrap(counter: _Counter, limit: Value) -> bool:
    if abs(counter.step) == 1 and not counter.inclusive:
        return False
    info = np.iinfo(limit.dtype)
    return limit.splat is None or not info.min <= int(limit.splat) + counter.step <= info.max


def counted(
    node: Node,
    loop: ops.While,
    state: Values,
    captured: Values,
    policy: Callable[[Node, int | None], ops.Policy],
) -> list[Value] | None:
    """The results of `loop`, computed by an `ops.For`. None if it does not count."""
    counter = _find_counter(loop)
    if counter is None:
        return None
    (limit,) = inline(remove_dead_code(loop.test.returning([counter.limit])), [*state, *captured])
    if _may_wrap(counter, limit):
        return None
    position, start, stride = counter.position, state[counter.position], abs(counter.step)
    first, last = ops.convert(start, INDEX), ops.convert(limit, INDEX)
    count = first - last if counter.step < 0 else last if first.splat == 0 else last - first
    if first.constant is not None and last.constant is not None:
        end = int(last.constant) + counter.inclusive * (counter.step // stride)
        trips = max(-((int(first.constant) - end) // counter.step), 0)
        if trips > np.iinfo(INDEX).max:
            return None
        count = ops.index_constant(trips)
    elif start.dtype == INDEX and first.splat != 0 and (stride > 1 or counter.inclusive):
        return None  # The distance may not fit in 64 bits, although the trips do.
    elif start.dtype == INDEX and first.splat != 0:
        count = ops.select(last < first if counter.step < 0 else first < last, count, 0)
    elif stride > 1 or counter.inclusive:
        count = (count + (stride - 1 + counter.inclusive)) / stride

    def value_after(trips: Value) -> Value:
        distance = trips if counter.step == 1 else trips * counter.step
        return ops.convert(distance if first.splat == 0 else first + distance, start.dtype)

    def step(trip: Value, *now: Value) -> list[Value]:
        return inline(body, [*now[:position], value_after(trip), *now[position:], *captured])

    body = _without_result(loop.body, position)
    carried = [*state[:position], *state[position + 1 :]]
    function, invariants = closure(step, [COUNTER, *body.result_types])
    op = ops.For(function, bound := _bound(node, count), policy=policy(node, bound))
    results = list(op.emit(count, *carried, *invariants))
    results.insert(
        position, value_after(ops.maximum(count, 0)) if node.is_used(position) else start
    )
    return results


def _without_result(body: Function, position: int) -> Function:
    """Also drops the op that computes the result, if nothing else reads it."""
    dropped, results = (
        body.results[position],
        body.results[:position] + body.results[position + 1 :],
    )
    is_read = dropped in results or any(dropped in each.operands for each in body.instructions)
    kept = [each for each in body.instructions if is_read or dropped not in each.results]
    return Function(body.parameters, kept, results)


def _bound(node: Node, count: Value) -> int | None:
    stated = node.get("zymase.bound")
    if stated is not None and (type(stated) is not int or stated < 0):
        raise IRError(f"zymase.bound must be a number of trips, not {stated!r}")
    return stated if count.constant is None else max(int(count.constant), stated or 0)
