"""Turning sibling derivative calls into one wider call."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from zymase.ir import Function, Instruction, Value, ops
from zymase.ir.builder import Builder, Environment
from zymase.ir.ops import Activity

_WITH_PRIMAL = {
    Activity.ACTIVE_NO_NEED: Activity.ACTIVE,
    Activity.DUP_NO_NEED: Activity.DUP,
    Activity.CONST_NO_NEED: Activity.CONST,
}


def merge_derivatives(function: Function) -> Function:
    """Merge derivative ops that share a callee, primals and activities, and whose seeds are
    independent.

    No op moves past an ordered effect.
    """
    if not function.contains(ops.Derivative):
        return function
    values = Environment()
    with Builder() as builder:
        values.bind(function.parameters, builder.parameters(function.parameter_types))
        for stretch in _between_effects(function.instructions):
            for group in _schedule(stretch):
                builder.location = group[0].location
                op = group[0].op
                op = op.map_regions(merge_derivatives)
                if len(group) > 1:
                    assert isinstance(op, ops.Derivative)
                    _emit_merged(op.callee, group, values)
                else:
                    values.bind(group[0].results, op.emit(*values.read(group[0].operands)))
        return builder.finish(values.read(function.results), function.name)


def _between_effects(instructions: Sequence[Instruction]) -> Iterator[Sequence[Instruction]]:
    start = 0
    for position, instruction in enumerate(instructions):
        if instruction.op.is_ordered:
            yield instructions[start:position]
            yield [instruction]
            start = position + 1
    yield instructions[start:]


def _family(instruction: Instruction) -> Hashable | None:
    op = instruction.op
    if not isinstance(op, ops.Derivative):
        return None
    activities = tuple(_WITH_PRIMAL.get(each, each) for each in (*op.activity, *op.ret_activity))
    primals, _ = op.split_operands(instruction.operands)
    return type(op), op.callee, activities, op.strong_zero, *primals


def _schedule(instructions: Sequence[Instruction]) -> Iterator[list[Instruction]]:
    """Groups of instructions in a valid order. Derivative ops wait for their siblings."""
    producer = {y: n for n, each in enumerate(instructions) for y in each.results}
    families = [_family(each) for each in instructions]
    unscheduled: defaultdict[Hashable, int] = defaultdict(int)
    readers: list[list[int]] = [[] for _ in instructions]
    waits = []
    for n, instruction in enumerate(instructions):
        needs = {producer[x] for x in instruction.operands if x in producer}
        for need in needs:
            readers[need].append(n)
        waits.append(len(needs))
        unscheduled[families[n]] += 1
    ready = [n for n, count in enumerate(waits) if not count]
    held: dict[Hashable, list[int]] = {}
    while ready or held:
        if ready:
            group = [heapq.heappop(ready)]
            family = families[group[0]]
            if family is not None:
                held.setdefault(family, []).extend(group)
                if len(held[family]) < unscheduled[family]:
                    continue
        else:
            family = next(iter(held))
        if family is not None:
            group = sorted(held.pop(family))
            unscheduled[family] -= len(group)
        yield [instructions[n] for n in group]
        for reader in (reader for n in group for reader in readers[n]):
            waits[reader] -= 1
            if not waits[reader]:
                heapq.heappush(ready, reader)


def _emit_merged(callee: Function, group: list[Instruction], values: Environment) -> None:
    siblings = [each.op for each in group if isinstance(each.op, ops.Derivative)]
    rows: list[list[Value]] = []
    for op, instruction in zip(siblings, group, strict=True):
        primals, shadows = op.split_operands(values.read(instruction.operands))
        rows.append([x if op.width > 1 else ops.reshape(x, (1, *x.shape)) for x in shadows])
    returns = zip(*(op.ret_activity for op in siblings), strict=True)
    merged = replace(
        siblings[0],
        callee=callee,
        ret_activity=tuple(max(each, key=lambda a: a.keeps_primal) for each in returns),
        width=sum(op.width for op in siblings),
    )
    results = merged.apply(primals, [ops.concatenate(parts) for parts in zip(*rows, strict=True)])
    start = 0
    for op, instruction in zip(siblings, group, strict=True):
        for slot, old in zip(op.result_slots, instruction.results, strict=True):
            value = results[slot]
            if slot.is_shadow:
                value = ops.reshape(ops.slice_axis(value, 0, start, start + op.width), old.shape)
            values[old] = value
        start += op.width
