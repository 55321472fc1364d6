"""Which ops are known to be linear in some of their operands, and which are known not to be."""

from __future__ import annotations

from collections.abc import Iterator

from zymase.ir import ops
from zymase.ir.analysis.activity import Flags, dependents, loop_sources
from zymase.ir.core import Function, Instruction
from zymase.ir.ops.convolution import Convolution
from zymase.ir.ops.custom import no_derivative
from zymase.ir.ops.fourier import FFT

_LINEAR = (ops.Add, ops.Subtract, ops.Negate, ops.Select, ops.ReduceSum)
_CASTS = (ops.Convert, ops.Real, ops.Imag, ops.Conj, ops.Complex)


def linear_operands(op: ops.Op, varied: Flags) -> range:
    """The operands that `op` is linear in together, if the `varied` ones are among them."""
    first = varied.index(True)
    linear = range(0)
    if isinstance(op, ops.Movement) and type(op).jvp is ops.Movement.jvp:  # Its own derivative.
        linear = range(op.data_operands or len(varied))
    elif isinstance(
        op, ops.Add | ops.Subtract | ops.Negate | ops.Real | ops.Imag | ops.Conj | ops.Complex
    ):
        linear = range(len(varied))
    elif isinstance(op, ops.Multiply | ops.DotGeneral | Convolution | FFT):
        linear = range(first, first + 1)
    elif isinstance(op, ops.Select):
        linear = range(1, 3)
    elif isinstance(op, ops.LinearSolve):
        linear = range(len(varied) - 1, len(varied))
    return linear if all(n in linear for n, flag in enumerate(varied) if flag) else range(0)


def _is_curved(op: ops.Op, varied: Flags) -> bool:
    if isinstance(op, ops.Multiply | ops.DotGeneral):
        return all(varied)
    if isinstance(op, ops.Compare):
        return op.direction not in ("EQ", "NE")
    if isinstance(op, ops.Divide):
        return varied[1]
    if isinstance(op, ops.LinearSolve):
        return varied[0]
    return isinstance(op, ops.Elementwise | ops.Reduce) and not isinstance(op, _LINEAR + _CASTS)


def _touched(function: Function, parameters: Flags) -> Iterator[tuple[Instruction, Flags]]:
    """The instructions that the flagged parameters reach, and by which operands."""
    varied = dependents(function, parameters, smooth=True)
    for instruction in function.instructions:
        op, flags = instruction.op, [x in varied for x in instruction.operands]
        if isinstance(op, ops.If):
            for arm in op.regions:
                yield from _touched(arm, flags[1:])
        elif isinstance(op, ops.Loop):
            yield from _touched(op.body, loop_sources(op, flags, smooth=True))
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
    """Whether it is, by ops that have rules of their own, and can be run again unnoticed."""
    return not any(each.op.is_ordered for each in function.walk()) and not any(
        each.op.regions or _is_curved(each.op, flags)
        for each, flags in _touched(function, parameters)
    )
