"""Which parts of a program become kernels, and which stay with XLA."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from zymase.ir import Function, Instruction, TensorType
from zymase.ir.ops import special
from zymase.ir.types import BFLOAT16

_RUN_OF_OPS = 8
"""From this many ops on, a kernel is quicker to compile and to run than XLA's code for them."""


def is_supported(type: TensorType) -> bool:
    return type.dtype not in (BFLOAT16, np.float16)


def _has_support(instruction: Instruction) -> bool:
    op, operands, results, _ = instruction
    return all(is_supported(x.type) for x in (*operands, *results)) and all(
        map(_is_whole, op.regions)
    )


def _is_whole(function: Function) -> bool:
    if _is_whole not in function.memo:
        function.memo[_is_whole] = all(map(_has_support, function.instructions))
    return bool(function.memo[_is_whole])


def stays_with_xla(instruction: Instruction) -> bool:
    return not _has_support(instruction) or isinstance(
        instruction.op, special.Polygamma | special.BesselI
    )


def is_worth_a_kernel(instructions: Sequence[Instruction]) -> bool:
    return len(instructions) >= _RUN_OF_OPS or any(each.op.regions for each in instructions)
