"""Narrowing products, reductions and elementwise ops to the part of their result that is read.

The arithmetic for each element of that part is unchanged.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from zymase.ir import Function, Instruction, Value, Values, ops
from zymase.ir.analysis.accesses import source_parts
from zymase.ir.analysis.parts import Part, cut, hull, lengths_of, renumbered, whole
from zymase.ir.builder import replay
from zymase.ir.passes.dead_code import remove_dead_code

_COMPUTED_IN_PARTS = ops.Elementwise | ops.View | ops.DotGeneral | ops.Reduce | ops.OrderedSum


def _computed(op: ops.Op, part: Part, sources: Sequence[Part], operands: list[Value]) -> Value:
    lengths, labels = lengths_of(part), [list(lengths_of(source)) for source in sources]
    if isinstance(op, ops.Elementwise):
        return op(*operands)
    if isinstance(op, ops.Reshape):
        return ops.reshape(operands[0], lengths.values())
    if isinstance(op, ops.DotGeneral):
        return ops.contract(operands[0], labels[0], operands[1], labels[1], list(lengths))
    if isinstance(op, ops.OrderedSum):
        order = sorted(range(len(labels[1])), key=lambda n: labels[1][n] in lengths)
        return op(operands[0], ops.transpose(operands[1], order))
    x = operands[0]
    if isinstance(op, ops.Reduce):
        x = ops.reduce(
            type(op), x, (n for n, label in enumerate(labels[0]) if label not in lengths)
        )
    places = [list(lengths).index(label) for label in labels[0] if label in lengths]
    return ops.broadcast(x, lengths.values(), places)


def _halves(instruction: Instruction) -> bool:
    op, operands, results, _ = instruction
    return isinstance(op, ops.Slice) and 2 * results[0].size <= operands[0].size


def compute_needed_parts(function: Function) -> Function:
    if not any(map(_halves, function.walk())):
        return function
    needed = {y: whole(y.shape) for y in function.results}
    plans: dict[Value, Sequence[Part]] = {}
    saves = False
    for instruction in reversed(function.instructions):
        op, operands, results, _ = instruction
        sources = None
        if results and results[0] in needed and all(x.size for x in (*operands, *results)):
            y = results[0]
            is_small = 2 * math.prod(lengths_of(needed[y]).values()) <= y.size
            if (is_small or _halves(instruction)) and isinstance(op, _COMPUTED_IN_PARTS):
                sources = source_parts(y, needed[y])
            if sources is not None:
                plans[y] = sources
                saves |= not isinstance(op, ops.View)
        for x, source in zip(operands, sources or [whole(x.shape) for x in operands], strict=True):
            part = renumbered(source)
            needed[x] = hull(needed.get(x, part), part)
    inner = [region for each in function.instructions for region in each.op.regions]
    narrowed = {region: compute_needed_parts(region) for region in dict.fromkeys(inner)}
    if not saves and all(new == old for old, new in narrowed.items()):
        return function

    def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
        op, old, results, _ = instruction
        sources = plans.get(results[0]) if results else None
        if op.regions:
            op = op.map_regions(narrowed.__getitem__)
        held = [needed[x] if x in plans else whole(x.shape) for x in old]
        parts = list(map(cut, operands, held, sources or [whole(x.shape) for x in old]))
        if sources is None:
            return op.emit(*parts)
        return [_computed(op, needed[results[0]], sources, parts)]

    return remove_dead_code(replay(function, visit))
