"""Which parts of a program become kernels, and which stay with XLA."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from zymase.ir import Function, Instruction, TensorType, ops
from zymase.ir.ops import factorizations, fourier, special, spectra
from zymase.ir.types import BFLOAT16

_RUN_OF_OPS = 8
"""From this many ops on, a kernel is quicker to compile and to run than XLA's code for them."""
_DISPATCH = 200
"""The cycles that XLA takes to start an op."""

_START, _CALL, _COPY = 40_000, 60_000, 0.4
"""The cycles to start an XLA program, to call NumPy from a kernel, and to copy a byte."""
_MANY_TRIPS = 100
_XLA_IS_QUICKER = (
    fourier.FFT,
    factorizations.QR,
    spectra.Eig,
    spectra.Eigh,
    spectra.Eigvals,
    spectra.SVD,
    spectra.SingularValues,
    special.Polygamma,
    special.BesselI,
)
"""XLA has routines for these. A kernel would have to call Python."""


def is_supported(type: TensorType) -> bool:
    return type.dtype not in (BFLOAT16, np.float16)


def _is_unsupported(instruction: Instruction) -> bool:
    op, operands, results, _ = instruction
    if not all(is_supported(x.type) for x in (*operands, *results)):
        return True
    return any(_anywhere(region, _is_unsupported) for region in op.regions)


def _anywhere(function: Function, holds: Callable[[Instruction], bool]) -> bool:
    if holds not in function.memo:
        function.memo[holds] = any(map(holds, function.instructions))
    return bool(function.memo[holds])


def stays_with_xla(instruction: Instruction) -> bool:
    """A loop does if each trip runs an op that does. What is under a branch may be rare."""
    op = instruction.op
    if isinstance(op, _XLA_IS_QUICKER) or _is_unsupported(instruction):
        return True
    return not isinstance(op, ops.If) and any(_anywhere(x, stays_with_xla) for x in op.regions)


def is_one_kernel(function: Function, if_possible: bool = False) -> bool:
    """It is unless its calls to Python would cost more than XLA's start and aligned copies."""
    types = [*function.parameter_types, *function.result_types]
    if not all(map(is_supported, types)) or _anywhere(function, _is_unsupported):
        return False
    copies = _COPY * sum(x.nbytes for x in types)
    return if_possible or _lost_in_python(function) <= _START + copies


def _lost_in_python(function: Function) -> float:
    """The cycles that a kernel would take more than XLA, for the ops that XLA is quicker at."""
    total = 0.0
    for op, operands, _, _ in filter(stays_with_xla, function.instructions):
        if op.regions:
            trips = getattr(op, "bound", None) or (_MANY_TRIPS if isinstance(op, ops.Loop) else 1)
            total += trips * sum(map(_lost_in_python, op.regions))
        elif isinstance(op, fourier.FFT):
            total += _CALL + 4 * operands[0].size
        elif isinstance(op, ops.Elementwise):
            total += _CALL * (1 + operands[0].size)
        else:
            total += _CALL * (1 + math.prod(operands[0].shape[:-2]))
    return total


def is_worth_a_kernel(instructions: Sequence[Instruction]) -> bool:
    return len(instructions) >= _RUN_OF_OPS or any(each.op.regions for each in instructions)


def xla_work(function: Function) -> int:
    """A rough bound on the cycles that XLA takes for the ops of a loop's body."""
    sizes = (sum(x.size for x in each.operands) for each in function.walk())
    return sum(_DISPATCH + 8 * size for size in sizes)
