"""Of a product, a reduction or an elementwise result, only the part that is read is computed.

The elements of that part come from the same arithmetic as before.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from zymase.ir import ops
from zymase.ir.analysis.axes import reshape_groups
from zymase.ir.analysis.parts import Axis, Part, cut, hull, lengths_of, renumbered, whole
from zymase.ir.builder import replay
from zymase.ir.core import Function, Instruction, Value
from zymase.ir.passes.dead_code import remove_dead_code
from zymase.ir.types import Shape, inverse, other_axes


def _before_reshape(source: Shape, shape: Shape, part: Part) -> Part | None:
    fresh = iter(range(len(part), 2 * len(part) + 2 * len(source)))
    axes = [Axis(next(fresh), range(n)) for n in source]
    labels = [label for label, _ in part]
    for old, new in reshape_groups(source, shape):
        label, span = part[new[0]]
        if len(old) == len(new) == 1:
            axes[old[0]] = part[new[0]]
        elif all(len(part[n].span) == shape[n] and labels.count(labels[n]) == 1 for n in new):
            continue
        elif len(old) == 2 and len(new) == 1:
            starts, steps = (divmod(n, source[old[1]]) for n in (span.start, span.step))
            if starts[1] + (len(span) - 1) * steps[1] >= source[old[1]]:
                return None
            for axis, start, step in zip(old, starts, steps, strict=True):
                moving = range(start, start + (len(span) - 1) * step + 1, step or 1)
                axes[axis] = Axis(label if step else axes[axis].label, moving)
        else:
            return None
    return tuple(axes)


def _sources(instruction: Instruction, part: Part) -> Sequence[Part] | None:
    """The parts of the operands that this part of the result comes from."""
    op, operands, (y, *_), _ = instruction
    match op:
        case ops.Elementwise():
            return [part] * len(operands)
        case ops.Slice():
            pairs = zip(op.ranges, part, strict=True)
            return [tuple(Axis(n, a[b.start : b.stop : b.step]) for a, (n, b) in pairs)]
        case ops.Transpose():
            return [tuple(part[axis] for axis in inverse(op.permutation))]
        case ops.BroadcastInDim():
            return [tuple(part[axis] for axis in op.axes)]
        case ops.Reshape():
            source = _before_reshape(operands[0].shape, y.shape, part)
            return None if source is None else [source]
        case ops.Reduce():
            kept = dict(zip(other_axes(operands[0].ndim, op.axes), part, strict=True))
            return [tuple(kept.get(n, x) for n, x in enumerate(whole(operands[0].shape, y.ndim)))]
        case ops.DotGeneral():
            *sides, result = op.labels(*(x.ndim for x in operands))
            kept = dict(zip(result, part, strict=True))
            return [
                tuple(
                    kept.get(n, Axis(y.ndim + n, range(k)))
                    for n, k in zip(side, x.shape, strict=True)
                )
                for side, x in zip(sides, operands, strict=True)
            ]
    return None


def _computed(op: ops.Op, part: Part, sources: Sequence[Part], operands: list[Value]) -> Value:
    lengths, labels = lengths_of(part), [list(lengths_of(source)) for source in sources]
    if isinstance(op, ops.Elementwise):
        return op(*operands)
    if isinstance(op, ops.Reshape):
        return ops.reshape(operands[0], lengths.values())
    if isinstance(op, ops.DotGeneral):
        return ops.contract(operands[0], labels[0], operands[1], labels[1], list(lengths))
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
            if is_small or _halves(instruction):
                sources = _sources(instruction, needed[y])
            if sources is not None:
                plans[y] = sources
                saves |= not isinstance(op, ops.View | ops.Reshape)
        for x, source in zip(operands, sources or [whole(x.shape) for x in operands], strict=True):
            part = renumbered(source)
            needed[x] = hull(needed.get(x, part), part)
    inner = [region for each in function.instructions for region in each.op.regions]
    narrowed = {region: compute_needed_parts(region) for region in inner}
    if not saves and all(new == old for old, new in narrowed.items()):
        return function

    def visit(instruction: Instruction, operands: list[Value]) -> Sequence[Value] | None:
        op, old, results, _ = instruction
        sources = plans.get(results[0]) if results else None
        if op.regions:
            op = op.with_regions(*map(narrowed.__getitem__, op.regions))
        held = [needed[x] if x in plans else whole(x.shape) for x in old]
        parts = list(map(cut, operands, held, sources or [whole(x.shape) for x in old]))
        if sources is None:
            return op.emit(*parts)
        return [_computed(op, needed[results[0]], sources, parts)]

    return remove_dead_code(replay(function, visit))
