"""Turning a function that calls itself into a loop with a stack.

The function is cut into segments at its calls. One trip of the loop runs one segment. What a later
segment needs is kept in the stack's row for the current depth.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from zymase.ir import (
    COUNTER,
    INDEX,
    Function,
    Instruction,
    Op,
    TensorType,
    Value,
    Values,
    ops,
    types_of,
)
from zymase.ir.builder import Closure, Environment, build, inline
from zymase.ir.passes.dead_code import remove_dead_code


class Recur(Op):
    """A call of the function that it stands in. It takes that function's leading parameters."""

    name = "zymase.recur"
    gives: tuple[TensorType, ...]

    @property
    def has_effects(self) -> bool:
        return True

    @property
    def is_ordered(self) -> bool:
        return True

    @property
    def evaluable(self) -> bool:
        return False

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        return self.gives


def _recurs(instruction: Instruction) -> bool:
    return isinstance(instruction.op, Recur) or any(
        x.contains(Recur) for x in instruction.op.regions
    )


def _run(instructions: Sequence[Instruction], values: Environment, wanted: Values) -> list[Value]:
    defined = {y for each in instructions for y in each.results}
    used = (*(x for each in instructions for x in each.operands), *wanted)
    free = [x for x in dict.fromkeys(used) if x not in defined and x.constant is None]
    return inline(Function(free, instructions, wanted), values.read(free))


def _flattened(function: Function, arguments: Values, is_taken: Value) -> list[Value]:
    """Emit `function` with its calls outside all branches. Each call first takes its condition."""
    values = Environment(zip(function.parameters, arguments, strict=True))
    for recurs, group in itertools.groupby(function.instructions, _recurs):
        run = list(group)
        if not recurs:
            made = [y for each in run for y in each.results]
            blanks = functools.partial(map, ops.zeros, types_of(made))
            taken = functools.partial(_run, run, values, made)
            values.bind(made, taken() if is_taken.splat else ops.branch(is_taken, taken, blanks))
            continue
        for op, operands, results, _ in run:
            given = values.read(operands)
            if isinstance(op, Recur):
                values.bind(results, op.emit(is_taken, *given))
                continue
            op.require(isinstance(op, ops.If), "a function may call itself only in branches")
            first = _flattened(op.regions[0], given[1:], is_taken & given[0])
            second = _flattened(op.regions[1], given[1:], is_taken & ~given[0])
            values.bind(results, ops.branch(given[0], first.copy, second.copy))
    return values.read(function.results)


class _Segment(NamedTuple):
    given: Values
    """The function's arguments, or the results of the call before it."""
    instructions: list[Instruction]
    passed: Values
    """The operands of the call after it, or the function's results."""


def _segments(function: Function, count: int) -> list[_Segment]:
    found, given, run = [], function.parameters[:count], list[Instruction]()
    for each in function.instructions:
        if isinstance(each.op, Recur):
            found.append(_Segment(given, run, each.operands))
            given, run = each.results, []
        else:
            run.append(each)
    return [*found, _Segment(given, run, function.results)]


class _Machine:
    """Its state is the depth, the next segment, the segment to return to at each depth, the latest
    arguments, the latest results, and a stack for each value that outlives its segment.
    """

    def __init__(self, function: Function, count: int, fixed: Values) -> None:
        self.segments = _segments(function, count)
        self._fixed = dict(zip(function.parameters[count:], fixed, strict=True))
        self._homes: dict[Value, int] = {}
        kept: dict[Value, None] = {}
        for n, (given, run, passed) in enumerate(self.segments):
            self._homes |= dict.fromkeys([*given, *(y for x in run for y in x.results)], n)
            used = (*(x for each in run for x in each.operands), *passed)
            kept |= dict.fromkeys(x for x in used if self._homes.get(x, n) < n)
        self.kept = list(kept)
        self.results = slice(3 + count, 3 + count + len(function.results))

    def step(self, first: int, state: Values) -> list[Value]:
        """Run the segment that is due, which is `first` or a later one."""
        this = functools.partial(self._segment, first, state)
        if first == len(self.segments) - 1:
            return this()
        return ops.branch(state[1].eq(first), this, lambda: self.step(first + 1, state))

    def _segment(self, n: int, state: Values) -> list[Value]:
        depth, _, returns = state[:3]
        arguments, results = state[3 : self.results.start], state[self.results]
        stacks = dict(zip(self.kept, state[self.results.stop :], strict=True))
        given, run, passed = self.segments[n]
        values = Environment(self._fixed)
        values.update((x, ops.row(stacks[x], depth)) for x in stacks if self._homes[x] < n)
        values.bind(given, results if n else arguments)
        own = [x for x in stacks if self._homes[x] == n]
        found = _run(run, values, [*own, *passed])
        for x, value in zip(own, found, strict=False):
            stacks[x] = ops.with_row(stacks[x], depth, value)
        if n == len(self.segments) - 1:
            due = ops.row(returns, ops.maximum(depth - 1, 0))
            return [depth - 1, due, returns, *arguments, *found[len(own) :], *stacks.values()]
        calls, *arguments = found[len(own) :]
        after = ops.index_constant(n + 1)
        counters = depth + ops.convert(calls, INDEX), ops.select(calls, 0, after)
        returns = ops.with_row(returns, depth, after)
        return [*counters, returns, *arguments, *results, *stacks.values()]


def unwound(body: Closure, arguments: Values, room: int) -> tuple[Value, Values]:
    """Call a function that has `Recur` ops. Gives whether `room` levels did, and the results."""
    flat = build(
        lambda *xs: _flattened(body.function, xs, ops.constant(True)), body.function.parameter_types
    )
    machine = _Machine(remove_dead_code(flat), len(arguments), body.captured)
    blanks = [*flat.result_types, *(x.type.stacked(room) for x in machine.kept)]
    start = [*map(ops.zeros, (COUNTER, COUNTER, COUNTER.stacked(room))), *arguments]
    final = ops.while_loop(
        lambda depth, *_: [(depth >= 0) & (depth < room)],
        lambda *state: machine.step(0, state),
        [*start, *map(ops.zeros, blanks)],
    )
    return final[0] < 0, final[machine.results]
