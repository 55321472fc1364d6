"""Which ops are known to be linear in some of their operands, and which are known not to be."""

from __future__ import annotations

from collections.abc import Iterator

from zymase.ir import Flags, Function, Instruction, ops
from zymase.ir.analysis.activity import dependents, region_sources
from zymase.ir.ops.custom import no_derivative


def _is_curved(op: ops.Op, varied: Flags) -> bool:
    """Whether `op` is known not to be linear. Of ops that run other code, nothing is known."""
    if isinstance(op, ops.Compare):
        return op.direction not in ("EQ", "NE")
    return isinstance(op, ops.SingleOp) and not op.linear_operands(varied)


def _touched(function: Function, parameters: Flags) -> Iterator[tuple[Instruction, Flags]]:
    """The instructions that the flagged parameters reach, and by which operands."""
    varied = dependents(function, parameters, smooth=True)
    for instruction in function.instructions:
        op, flags = instruction.op, [x in varied for x in instruction.operands]
        if isinstance(op, ops.ControlFlow):
            for body in op.bodies:
                yield from _touched(body, region_sources(op, flags, smooth=True))
        elif any(flags) and (isinstance(op, ops.Compare) or varied & set(instruction.results)):
            yield instruction, flags


def require_linear(function: Function, parameters: Flags, problem: str) -> None:
    """Raise at the first op that is known not to be linear in the flagged parameters.

    A rule is transposed by differentiating it at zero, which is right only if it is linear.
    """
    for (op, _, _, location), flags in _touched(function, parameters):
        if _is_curved(op, flags):
            raise no_derivative(f"{problem}, and {op.name.partition('.')[2]} is not", location)


def is_plainly_linear(function: Function, parameters: Flags) -> bool:
    """Whether the function is linear in the flagged parameters, and can safely be run twice."""
    return not any(each.op.is_ordered for each in function.walk()) and not any(
        each.op.regions or _is_curved(each.op, flags)
        for each, flags in _touched(function, parameters)
    )
