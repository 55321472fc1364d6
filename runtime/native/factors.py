"""Transposing a small factor once, so that a product reads along its rows."""

from __future__ import annotations

from collections.abc import Sequence

from zymase.ir import Array, Function, Instruction, TensorType, Value, Values, ops
from zymase.ir.builder import replay_nested
from zymase.runtime.native import host
from zymase.runtime.native.frame import Frame
from zymase.runtime.native.lowering import Tensors, lower
from zymase.runtime.native.tensors import in_memory

_MANY_ROWS, _FEWEST_COLUMNS = 64, 4


class _InOrder(ops.Op):
    """Its operand, in memory of its own."""

    name = "zymase.in_order"

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        return types

    def fold(self, arrays: Sequence[Array], types: Sequence[TensorType]) -> None:
        """Never."""


@lower.register
def _in_order(op: _InOrder, frame: Frame, operands: Values, results: Values) -> Tensors:
    return [in_memory(frame.in_order(operands[0]), operands[0].type)]


def _gains(instruction: Instruction) -> bool:
    op, operands, _, _ = instruction
    if not isinstance(op, ops.DotGeneral) or op.contracting[1] != (1,) or op.batching[1]:
        return False
    rows, _, columns = host.product_sizes(op, *operands)
    is_reused = (
        operands[1].ndim == 2 and rows >= max(_MANY_ROWS, columns) and columns >= _FEWEST_COLUMNS
    )
    return is_reused and not host.takes(op, operands)


def with_rows_in_order(function: Function) -> Function:
    def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
        if not _gains(instruction):
            return None
        assert isinstance(op := instruction.op, ops.DotGeneral)
        (rows,) = _InOrder().emit(ops.matrix_transpose(operands[1]))
        return ops.DotGeneral((op.contracting[0], (0,))).emit(operands[0], rows)

    return replay_nested(
        function,
        lambda region: region.contains(ops.DotGeneral) and any(map(_gains, region.walk())),
        visit,
    )
