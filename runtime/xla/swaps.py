"""Unrolling loops that swap buffers, as in `old, new = new, old`.

XLA gives each part of a loop's state one buffer, so a swap costs a copy on every trip. Unrolled
until every buffer is back in its place, the loop needs none.
"""

from __future__ import annotations

import math

from zymase.ir import Function, Instruction, Value, Values, ops
from zymase.ir.analysis.updates import original
from zymase.ir.builder import inline
from zymase.runtime.xla.in_place import is_large
from zymase.runtime.xla.regions import revised

_LONGEST_PERIOD = 3
_LONGEST_REPEATED = 400
"""The most instructions in a body that is worth compiling several times over."""


def _period(loop: ops.For) -> int:
    """The number of trips after which all large buffers are back in place, or 1 if too many."""
    numbers = {x: n for n, x in enumerate(loop.body.parameters[loop.state])}
    sources = [numbers.get(original(y)) for y in loop.body.results]
    lengths = set()
    for start, y in enumerate(loop.body.results):
        length, at = 1, sources[start]
        while at is not None and at != start and length <= _LONGEST_PERIOD:
            length, at = length + 1, sources[at]
        if at == start and is_large(y):
            lengths.add(length)
    trips = math.lcm(*lengths)
    pays = 1 < trips <= _LONGEST_PERIOD and sum(1 for _ in loop.body.walk()) <= _LONGEST_REPEATED
    return trips if pays else 1


def _swapping_loops(function: Function, is_in_loop: bool) -> set[Value]:
    steps = function.instructions
    return {ys[0] for op, _, ys, _ in steps if isinstance(op, ops.For) and _period(op) > 1}


def _unrolled(instruction: Instruction, operands: list[Value]) -> Values:
    """A loop over whole periods, and then one over the trips that are left."""
    op = instruction.op
    assert isinstance(op, ops.For)
    period, count, invariants = _period(op), ops.maximum(operands[0], 0), operands[op.state.stop :]

    def trips(first: Value, number: int, state: Values) -> Values:
        for n in range(number):
            state = inline(op.body, [first + n if n else first, *state, *invariants])
        return state

    done = (periods := count / period) * period
    state = ops.for_loop(
        periods, lambda n, *now: trips(n * period, period, now), operands[op.state], op.bound
    )
    return ops.for_loop(count - done, lambda n, *now: trips(done + n, 1, now), state, period - 1)


def unroll_swaps(function: Function) -> Function:
    return revised(function, _swapping_loops, _unrolled)
