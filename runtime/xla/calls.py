"""Giving each shared callee a single call site, since XLA compiles a copy for every site.

The stretch of a function that holds the calls becomes a loop. It is cut into steps: the calls, and
the code between them. Steps that differ only in their operands are one routine, and each trip
branches to the routine of its step. Values pass between steps through the rows of one pool for
each type, and a constant table says which rows each step reads and writes.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from zymase.ir import INDEX, Function, Instruction, TensorType, Value, Values, ops
from zymase.ir.builder import Builder, Environment, build, inline, replay


class _Step(NamedTuple):
    routine: Function
    operands: Values
    results: Values


def with_single_call_sites(function: Function) -> Function:
    if not function.contains(ops.SharedCall):
        return function
    if with_single_call_sites not in function.memo:
        inner = [
            x._replace(op=x.op.map_regions(with_single_call_sites)) for x in function.instructions
        ]
        flat = Function(function.parameters, inner, function.results, function.name)
        counts = Counter(x.op for x in inner if isinstance(x.op, ops.SharedCall))
        is_repeated = max(counts.values(), default=0) > 1
        function.memo[with_single_call_sites] = _looped(flat) if is_repeated else replay(flat)
    done: Function = function.memo[with_single_call_sites]
    return done


def _must_stay(op: ops.Op) -> bool:
    return isinstance(op, ops.SharedCall) or op.has_effects or op.is_ordered


def _linked(
    instructions: Iterable[Instruction], is_backward: bool
) -> tuple[list[Instruction], list[Instruction]]:
    """Those that depend on a call, or going backward that a call depends on; and the others."""
    reached, linked, free = set[Value](), [], []
    for each in instructions:
        inputs, outputs = (each.operands, each.results)[:: -1 if is_backward else 1]
        if _must_stay(each.op) or not reached.isdisjoint(inputs):
            reached.update(outputs)
            linked.append(each)
        else:
            free.append(each)
    return linked, free


def _steps(instructions: Sequence[Instruction], read_later: Iterable[Value]) -> list[_Step]:
    runs: list[list[Instruction]] = []
    for each in instructions:
        if not runs or any(isinstance(x.op, ops.SharedCall) for x in (each, runs[-1][0])):
            runs.append([])
        runs[-1].append(each)
    steps, live = [], set(read_later)
    for run in reversed(runs):
        is_call = isinstance(run[0].op, ops.SharedCall)
        steps.append(_step(run, [y for each in run for y in each.results if is_call or y in live]))
        live.update(steps[-1].operands)
    return steps[::-1]


def _step(run: Sequence[Instruction], results: Values) -> _Step:
    """Each use of an outer value or a constant is a parameter, so that like steps are equal."""
    operands, inner = [], dict[Value, Value]()
    with Builder() as builder:
        for op, given, old, _ in run:
            operands += [x for x in given if x not in inner]
            inputs = [inner[x] if x in inner else builder.parameter(x.type) for x in given]
            inner.update(zip(old, op.emit(*inputs), strict=True))
        return _Step(builder.finish(inner[y] for y in results), operands, results)


class _Machine:
    """The pools and the table for a sequence of steps. Row 0 of each pool takes unused results."""

    def __init__(self, steps: Sequence[_Step], read_later: Collection[Value]) -> None:
        made = {y for step in steps for y in step.results}
        self.routines: dict[Function, list[Value | None]] = {}
        """For each parameter, the value that all steps pass, or None if it comes from a pool."""
        for routine, operands, _ in steps:
            pairs = zip(operands, self.routines.get(routine, operands), strict=True)
            self.routines[routine] = [x if x is y and x not in made else None for x, y in pairs]
        pooled = [
            [x for x, fixed in zip(xs, self.routines[routine], strict=True) if fixed is None]
            for routine, xs, _ in steps
        ]
        most = functools.reduce(operator.or_, (Counter(x.result_types) for x in self.routines))
        self.slots = list(most.elements())
        """The types that every trip writes, whichever routine it runs."""
        self.rows: dict[Value, int] = {}
        self.heights = Counter(set(self.slots) | {x.type for xs in pooled for x in xs})
        self._free: defaultdict[TensorType, list[int]] = defaultdict(list)
        self.given = list(dict.fromkeys(x for xs in pooled for x in xs if x not in made))
        for x in self.given:
            self._allocate(x)
        last = {x: n for n, xs in enumerate([*pooled, read_later]) for x in xs}
        numbers = {routine: n for n, routine in enumerate(self.routines)}
        self.table = np.zeros((len(steps), 1 + len(self.slots) + max(map(len, pooled))), INDEX)
        for n, (step, read) in enumerate(zip(steps, pooled, strict=True)):
            for x in dict.fromkeys(x for x in read if last[x] == n):
                self._free[x.type].append(self.rows[x])
            written = [self._allocate(y) if y in last else 0 for y in self._slotted(step.results)]
            entry = [numbers[step.routine], *written, *map(self.rows.__getitem__, read)]
            self.table[n, : len(entry)] = entry

    def _allocate(self, x: Value) -> int:
        if not self._free[x.type]:
            self._free[x.type].append(self.heights[x.type])
            self.heights[x.type] += 1
        return self.rows.setdefault(x, self._free[x.type].pop())

    def _slotted(self, results: Values) -> list[Value]:
        """The results in the order of `slots`, with placeholders in the slots left over."""
        by_type = {type: iter([y for y in results if y.type == type]) for type in self.slots}
        return [next(by_type[type], Value(type)) for type in self.slots]

    def run(self, outer: Environment) -> dict[TensorType, Value]:
        """Emit the loop, and return the pools as it leaves them."""

        def first(type: TensorType, height: int) -> Value:
            rows = [ops.zeros(type), *(outer[x] for x in self.given if x.type == type)]
            return ops.concatenate([ops.stack(rows), ops.zeros(type.stacked(height - len(rows)))])

        def trip(number: Value, *state: Value) -> list[Value]:
            pools = dict(zip(self.heights, state, strict=True))
            entry = ops.row(ops.constant(self.table), number)
            results = self._branch(list(self.routines), 0, entry, pools, outer)
            for n, y in enumerate(results, 1):
                pools[y.type] = ops.with_row(pools[y.type], ops.row(entry, n), y)
            return list(pools.values())

        state = list(itertools.starmap(first, self.heights.items()))
        final = ops.for_loop(ops.index_constant(len(self.table)), trip, state)
        return dict(zip(self.heights, final, strict=True))

    def _branch(
        self,
        routines: Sequence[Function],
        first: int,
        entry: Value,
        pools: Mapping[TensorType, Value],
        outer: Environment,
    ) -> list[Value]:
        """A binary search for the routine that `entry` names, among those numbered from `first`."""
        if half := len(routines) // 2:
            return ops.branch(
                ops.row(entry, 0) < first + half,
                lambda: self._branch(routines[:half], first, entry, pools, outer),
                lambda: self._branch(routines[half:], first + half, entry, pools, outer),
            )
        (routine,), columns = routines, itertools.count(1 + len(self.slots))
        arguments = [
            ops.row(pools[type], ops.row(entry, next(columns))) if x is None else outer[x]
            for x, type in zip(self.routines[routine], routine.parameter_types, strict=True)
        ]
        results = inline(routine, arguments)
        return [y if y in results else ops.zeros(y.type) for y in self._slotted(results)]


def _looped(function: Function) -> Function:
    rest, before = _linked(function.instructions, is_backward=False)
    inside, after = (part[::-1] for part in _linked(reversed(rest), is_backward=True))
    read_later = dict.fromkeys([*(x for each in after for x in each.operands), *function.results])
    steps = _steps(inside, read_later)
    machine = _Machine(steps, read_later)

    def body(*arguments: Value) -> list[Value]:
        values = Environment(zip(function.parameters, arguments, strict=True))
        for op, operands, results, _ in before:
            values.bind(results, op.emit(*values.read(operands)))
        pools = machine.run(values)
        for y in (y for step in steps for y in step.results if y in read_later):
            values[y] = ops.row(pools[y.type], machine.rows[y])
        for op, operands, results, _ in after:
            values.bind(results, op.emit(*values.read(operands)))
        return values.read(function.results)

    return build(body, function.parameter_types, function.name)
