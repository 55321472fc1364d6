"""Which parts of a program become kernels, and which stay with XLA."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from zymase.ir import Function, Instruction, TensorType, ops
from zymase.ir.ops import factorizations, fourier, special, spectra
from zymase.ir.types import BFLOAT16

_RUN_OF_OPS = 8
"""From this many ops on, a kernel is quicker to compile and to run than XLA's code for them."""
_DISPATCH = 200
"""The cycles that XLA takes to start an op."""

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
    types = [*function.parameter_types, *function.result_types]
    return all(map(is_supported, types)) and not _anywhere(
        function, _is_unsupported if if_possible else stays_with_xla
    )


def is_worth_a_kernel(instructions: Sequence[Instruction]) -> bool:
    return len(instructions) >= _RUN_OF_OPS or any(each.op.regions for each in instructions)


def xla_work(function: Function) -> int:
    """A rough bound on the cycles that XLA takes for the ops of a loop's body."""
    sizes = (sum(x.size for x in each.operands) for each in function.walk())
    return sum(_DISPATCH + 8 * size for size in sizes)
