"""Applying StableHLO's scalar regions, such as a reduction's body, to whole tensors."""

from __future__ import annotations

from zymase.ir import Instruction, Value, Values, ops
from zymase.ir.builder import Closure, inline
from zymase.ir.passes.dead_code import remove_dead_code


def apply(body: Closure, *operands: Value) -> list[Value]:
    """`body` at each position of the operands, which have one shape."""
    function, shape = body.function, operands[0].shape

    def spread(values: Values) -> list[Value]:
        return [ops.broadcast_to(x, shape) for x in values]

    def visit(instruction: Instruction, inputs: list[Value]) -> Values:
        return instruction.op.emit(*spread(inputs))

    pointwise = all(isinstance(each.op, ops.Elementwise) for each in function.instructions)
    if pointwise and not any(x.ndim for x in body.captured):
        return spread(inline(function, [*operands, *body.captured], visit))
    shared = [ops.broadcast_to(x, (*shape, *x.shape)) for x in body.captured]
    return list(ops.Batch(function, shape).emit(*operands, *shared))


def binary_op(body: Closure) -> ops.Op | None:
    """The op, if all that `body` does is to join its two parameters, in either order."""
    function = remove_dead_code(body.function)
    match function.instructions:
        case [Instruction(op, operands, results)] if results == function.results:
            if len(function.parameters) == 2 and set(operands) == set(function.parameters):
                return op
    return None
