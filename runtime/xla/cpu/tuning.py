"""The options with which XLA runs a program fastest on a CPU."""

from __future__ import annotations

import functools
from typing import Any

import jax
import numpy as np

from zymase.ir import Function, Instruction, ops
from zymase.runtime.devices import wholly_on

_SEPARATE_PRODUCTS = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}
_LARGE_PRODUCT = 1 << 20
_FUSED_SUM = 4096
"""XLA keeps a sum of fewer elements to itself."""


def compiler_options(function: Function, device: Any) -> dict[str, str]:
    """XLA may hand a whole chain of products and sums to a library as one fusion.

    That is quick for a plain sum over a vector or a matrix. But the library allocates large
    intermediates anew at every call, and is slow on the broadcasts and short sums of a derivative.
    """
    suffers = any(map(_is_better_alone, function.walk()))
    return _SEPARATE_PRODUCTS if suffers and _is_known(device) else {}


def _is_better_alone(instruction: Instruction) -> bool:
    op, operands, results, _ = instruction
    if isinstance(op, ops.DotGeneral):
        return results[0].type.nbytes >= _LARGE_PRODUCT
    return isinstance(op, ops.ReduceSum) and operands[0].ndim > 2 and operands[0].size >= _FUSED_SUM


@functools.cache
def _is_known(device: Any) -> bool:
    """The option is experimental, so a version of XLA may lack it."""
    x = jax.ShapeDtypeStruct((), np.float32, sharding=wholly_on(device))
    try:
        jax.jit(lambda x: x).lower(x).compile(dict(_SEPARATE_PRODUCTS))
    except jax.errors.JaxRuntimeError:
        return False
    return True
