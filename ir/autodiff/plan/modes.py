"""Replacing reverse mode by forward mode where one direction gives all that is read.

That holds if one element of a gradient is read, or one in each of some independent rows. A mode
that the user named is kept.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from dataclasses import fields

import numpy as np

from zymase.ir import BOOL, Function, Instruction, Shape, Value, Values, ops, other_axes
from zymase.ir.analysis.accesses import origin
from zymase.ir.analysis.activity import dependents
from zymase.ir.analysis.rows import row_axes, summed_rows
from zymase.ir.analysis.uses import Uses
from zymase.ir.autodiff.plan.reads import replaced, selected
from zymase.ir.builder import build, inline
from zymase.ir.ops import Activity, Slot
from zymase.ir.passes.dead_code import remove_dead_code


def has_own_rules(function: Function) -> bool:
    """Whether there are custom rules, which may differ between the modes or lack one."""
    return any(_holds_rules(each.op) for each in function.walk())


def _holds_rules(op: ops.Op) -> bool:
    if isinstance(op, ops.ControlFlow | ops.EnzymeOp) or not op.differentiable:
        return False
    return bool(op.regions) or any(callable(getattr(op, each.name)) for each in fields(op))


def can_go_forward(op: ops.Op) -> bool:
    """Whether `op` is a reverse derivative that forward mode may stand in for."""
    if not isinstance(op, ops.AutoDiff) or not op.any_mode:
        return False
    seeded, derived = op.shadowed()
    shadows = [seeded[n] for n, is_shadow in op.operand_slots if is_shadow]
    shadows += [derived[n] for n, is_shadow in op.result_slots if is_shadow]
    return all(x.dtype.kind == "f" for x in shadows) and not has_own_rules(op.callee)


def mixes_at_once(function: Function, position: int, by_rows: bool = False) -> bool:
    """Whether a parameter, or each row, goes whole into dense products, only shifted and scaled.

    Otherwise the zeros of a one-hot direction could meet the infinite derivative of another
    element, and give NaN where reverse mode has a number.
    """
    return _unmixed(function, position, by_rows) is not None


def _unmixed(function: Function, position: int, by_rows: bool) -> set[Value] | None:
    """The values on the way from the parameter to the products, if it mixes at once."""
    flags = [n == position for n in range(len(function.parameters))]
    varied, unmixed = dependents(function, flags, smooth=True), {function.parameters[position]}
    for op, operands, results, _ in function.instructions:
        if unmixed.isdisjoint(operands) or varied.isdisjoint(results):
            continue
        side, *others = [n for n, x in enumerate(operands) if x in varied]
        if others:
            return None
        if _scales_or_shifts(op, side, operands, results):
            unmixed.update(results)
        elif isinstance(op, ops.Derivative) and not op.operand_slots[side].is_shadow:
            inner = _unmixed(op.callee, op.operand_slots[side].position, by_rows)
            if inner is None or not inner.isdisjoint(op.callee.results):
                return None
        elif not _mixes(op, side, operands[side], by_rows):
            return None
    return unmixed


def _scales_or_shifts(op: ops.Op, side: int, operands: Values, results: Values) -> bool:
    """Whether `op` is affine in one operand and drops none of it, as `where` and `real` may."""
    if not isinstance(op, ops.Elementwise):
        return isinstance(op, ops.Permutation)
    keeps_all = all(x.dtype.kind in ("f", results[0].dtype.kind) for x in operands)
    return keeps_all and bool(op.linear_operands([n == side for n in range(len(operands))]))


def _mixes(op: ops.Op, side: int, x: Value, by_rows: bool) -> bool:
    return isinstance(op, ops.DotGeneral) and x.ndim - len(op.contracting[side]) <= by_rows


def along(op: ops.AutoDiff, operands: Values, position: int, direction: Value) -> dict[Slot, Value]:
    """The results of `op`, with the gradient at `position` contracted with `direction`."""
    primals, seeds = op.split_operands(operands)
    seeded = [slot.position for slot in op.operand_slots if slot.is_shadow]
    choices = ((Activity.CONST_NO_NEED, Activity.CONST), (Activity.DUP_NO_NEED, Activity.DUP))
    results = ops.ForwardDiff(
        op.callee,
        _only(position, len(primals)),
        tuple(choices[n in seeded][each.keeps_primal] for n, each in enumerate(op.ret_activity)),
        strong_zero=op.strong_zero,
    ).apply(primals, [direction])
    lead = int(op.width > 1)
    total = ops.zeros(direction.type.with_shape([op.width] * lead))
    for n, seed in zip(seeded, seeds, strict=True):
        dy = ops.broadcast_to(results.pop(Slot(n, True)), seed.shape)
        # The seeds of a Jacobian are rows of the identity, whose zeros must not meet infinities.
        weighted = ops.select(seed.ne(0), seed * dy, 0) if lead else seed * dy
        total = ops.LooseAdd()(
            total, ops.convert(ops.reduce_sum(weighted, range(lead, seed.ndim)), total.dtype)
        )
    return {**results, Slot(position, True): total}


def choose_modes(function: Function) -> Function:
    if not function.contains(ops.AutoDiff) or not any(
        isinstance(each.op, ops.AutoDiff) and each.op.any_mode for each in function.walk()
    ):
        return function
    uses = Uses(function)
    return remove_dead_code(replaced(function, functools.partial(_chosen, uses)))


def _chosen(
    uses: Uses, instruction: Instruction, operands: list[Value]
) -> Mapping[Value, Value] | None:
    if not instruction.op.regions:
        return None
    op = instruction.op.map_regions(choose_modes)
    if isinstance(op, ops.AutoDiff) and op.width == 1 and can_go_forward(op):
        results = dict(zip(op.result_slots, instruction.results, strict=True))
        read = [slot for slot, y in results.items() if slot.is_shadow and uses.is_used(y)]
        if len(read) == 1:
            parts = selected(uses, results[read[0]])
            if found := _forward(op, operands, read[0], parts):
                return {y: found[slot] for slot, y in results.items() if slot in found}
    return dict(zip(instruction.results, op.emit(*operands), strict=True))


def _forward(
    op: ops.AutoDiff, operands: Values, gradient: Slot, parts: Values
) -> dict[Slot, Value] | None:
    """The results of `op` from one direction. Of the gradient, only the `parts` are right."""
    position = gradient.position
    type = op.callee.parameter_types[position]
    if (place := _common_place(type.shape, parts)) is None:
        return None
    across = other_axes(type.ndim, place)
    by_rows = _with_row_sums(op, position, across[0]) if across else None
    if across and by_rows is None:
        return None
    is_whole = type.size == math.prod(type.shape[axis] for axis in across)
    if not is_whole and not mixes_at_once(op.callee, position, bool(across)):
        return None
    hot = ops.full(type.with_dtype(BOOL), True)
    for axis, index in place.items():
        hot &= ops.iota(type.shape, axis).eq(index)
    direction = ops.convert(hot, type.dtype)
    if by_rows is None:
        results = along(op, operands, position, direction)
    else:
        primals, (seed,) = op.split_operands(operands)
        results = by_rows.apply(primals, [direction])
        slopes = results.pop(Slot(len(op.ret_activity), True))
        results[gradient] = ops.convert(slopes * ops.broadcast_to(seed, slopes.shape), type.dtype)
    return {**results, gradient: ops.broadcast(results[gradient], type.shape, across)}


def _common_place(shape: Shape, parts: Values) -> dict[int, int] | None:
    """The index that the `parts` of a tensor all have, by axis, if only one axis is left out."""
    largest, longest = max((x.size for x in parts), default=0), max(shape, default=1)
    if not 0 < largest <= longest:
        return None
    if longest == math.prod(shape) and largest > 1:  # A long vector is not gone through.
        return {axis: 0 for axis, n in enumerate(shape) if n == 1}
    lines = np.unravel_index(np.concatenate([origin(x)[1] for x in parts]), shape) if shape else ()
    place = {axis: int(line[0]) for axis, line in enumerate(lines) if not np.ptp(line)}
    return place if len(place) >= len(shape) - 1 else None


def _with_row_sums(op: ops.AutoDiff, position: int, axis: int) -> ops.ForwardDiff | None:
    """For a sum over the rows of an argument: a forward op whose last result is each row's term."""
    callee, rows = op.callee, row_axes(op.callee, {position: axis})
    seeded = [callee.results[n] for n, is_shadow in op.operand_slots if is_shadow]
    if len(seeded) != 1 or (found := summed_rows(seeded[0], rows)) is None:
        return None
    terms, kept = found

    def body(*arguments: Value) -> list[Value]:
        *results, last = inline(callee.returning([*callee.results, terms]), arguments)
        return [*results, ops.reduce_sum(last, other_axes(last.ndim, [kept]))]

    returns = (
        Activity.CONST if x.keeps_primal else Activity.CONST_NO_NEED for x in op.ret_activity
    )
    return ops.ForwardDiff(
        build(body, callee.parameter_types, callee.name),
        _only(position, len(op.activity)),
        (*returns, Activity.DUP_NO_NEED),
        strong_zero=op.strong_zero,
    )


def _only(position: int, count: int) -> tuple[Activity, ...]:
    return tuple(Activity.DUP if n == position else Activity.CONST for n in range(count))
