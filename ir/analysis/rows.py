"""Row independence: finding the values whose row `i` depends only on row `i` of an argument.

A network applied to a batch of points has it, so one seed differentiates all the points at once.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

from zymase.ir import Function, Instruction, Value, Values, ops
from zymase.ir.analysis.accesses import mapped_axes

Rows: TypeAlias = dict[Value, int | None]
"""For each value that depends on the rows: the axis along which each element depends on its own
row only, or None if it mixes them."""


def row_axes(function: Function, given: Mapping[int, int | None]) -> Rows:
    """The row axis of each value, `given` those of some parameters by position."""
    key = (row_axes, *given.items())
    if key not in function.memo:
        rows: Rows = {function.parameters[n]: axis for n, axis in given.items()}
        for instruction in function.instructions:
            own = {n: rows[x] for n, x in enumerate(instruction.operands) if x in rows}
            if own:
                rows.update(_through(instruction, own))
        function.memo[key] = rows
    found: Rows = function.memo[key]
    return found


def summed_rows(y: Value, rows: Rows) -> tuple[Value, int] | None:
    """If `y` is the sum of all of a value that has rows: that value and its axis."""
    if y.ndim or not isinstance(y.op, ops.ReduceSum) or (axis := rows.get(y.operands[0])) is None:
        return None
    return y.operands[0], axis


def _through(instruction: Instruction, own: Mapping[int, int | None]) -> Rows:
    op, _, results, _ = instruction
    mixed: Rows = dict.fromkeys(results)
    if None in own.values():
        return mixed
    if isinstance(op, ops.SingleOp):
        ways = ((axis, mapped_axes(results[0], axis)) for axis in range(results[0].ndim))
        fitting = (axis for axis, cuts in ways if cuts and all(cuts[n] == own[n] for n in own))
        return {results[0]: next(fitting, None)}
    if isinstance(op, ops.Batch) and set(own.values()) == {0}:
        return dict.fromkeys(results, 0)
    if isinstance(op, ops.Derivative) and op.width == 1:
        return _through_derivative(op, results, own) or mixed
    return mixed


def _through_derivative(
    op: ops.Derivative, results: Values, own: Mapping[int, int | None]
) -> Rows | None:
    """Row axes of a derivative op's results. A tangent keeps its primal's, as does the gradient of
    a sum over rows.
    """
    slots, given = op.operand_slots, dict[int, int | None]()
    is_reverse = isinstance(op, ops.AutoDiff)
    for n, axis in own.items():
        if (is_reverse and slots[n].is_shadow) or given.setdefault(slots[n].position, axis) != axis:
            return None
    rows, outputs = row_axes(op.callee, given), op.callee.results
    sums = all(summed_rows(outputs[n], rows) for n, is_shadow in slots if is_shadow and is_reverse)
    return {
        y: (given.get(n) if sums else None) if is_shadow and is_reverse else rows.get(outputs[n])
        for (n, is_shadow), y in zip(op.result_slots, results, strict=True)
    }
