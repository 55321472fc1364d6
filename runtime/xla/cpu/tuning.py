"""The form of a program, and the options, with which XLA runs it fastest on a CPU."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from zymase.ir import Function, Instruction, ops
from zymase.ir.passes.driver import rewrite
from zymase.runtime.devices import wholly_on
from zymase.runtime.xla.cpu import products
from zymase.runtime.xla.cpu.blocks import in_blocks
from zymase.runtime.xla.cpu.trigonometry import vectorise_waves

_SEPARATE_PRODUCTS = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}
_LARGE_PRODUCT = 1 << 20
_FUSED_SUM = 4096
"""XLA keeps a sum of fewer elements to itself."""


def passes() -> list[Callable[[Function], Function]]:
    if jax.device_count("cpu") > 1:  # Blocks and merged axes would undo a sharding.
        return [vectorise_waves]
    return [in_blocks, functools.partial(rewrite, rules=products.rules), vectorise_waves]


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
