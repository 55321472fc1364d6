"""Multiplying by some columns of a matrix, as in `q[:, :j] @ c`, without making a masked copy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jax import lax
from jax import numpy as jnp

from zymase.ir import Instruction, Value, ops
from zymase.runtime.xla.primitives.basic import lower

_WORTH_A_BRANCH = 4096
"""The elements of the smallest matrix whose copy costs more than the test."""


def masked_product(instruction: Instruction, read: Callable[[Value], Any]) -> Any | None:
    """The product of a vector and a matrix that is zeroed along the summed axis, or None.

    Zeroing the vector instead gives the same unless a zero meets an infinity or a NaN, which shows
    in the result. Only then is the matrix masked.
    """
    op, operands, _, _ = instruction
    if not isinstance(op, ops.DotGeneral) or sorted(x.ndim for x in operands) != [1, 2]:
        return None
    side = int(operands[1].ndim == 2)
    match operands[side]:
        case Value(ops.Select(), [Value(ops.BroadcastInDim(_, axes), [mask]), matrix, fill]):
            is_large = matrix.size >= _WORTH_A_BRANCH and matrix.dtype.kind == "f"
            if not (is_large and fill.splat == 0 and axes and axes == op.contracting[side]):
                return None
        case _:
            return None
    live, whole, vector = read(mask), read(matrix), read(operands[1 - side])

    def product(x: Any, v: Any) -> Any:
        return lower(op, v, x) if side else lower(op, x, v)

    def exact() -> Any:
        kept = lax.broadcast_in_dim(live, whole.shape, axes)
        return product(lax.select(kept, whole, lax.full_like(whole, 0)), vector)

    def hopeful() -> Any:
        quick = product(whole, lax.select(live, vector, vector - vector))
        return lax.cond(jnp.isfinite(quick).all(), lambda: quick, exact)

    return lax.platform_dependent(cpu=hopeful, default=exact)
