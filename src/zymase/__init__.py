"""Compile ordinary NumPy code to XLA, with nested derivatives as compiler ops."""

# ruff: noqa: E402
from pathlib import Path as _Path

if not _Path(__file__).with_name("ir").is_dir():  # In a checkout, the parts are at the top level.
    __path__.append(str(_Path(__file__).parents[2]))

from zymase.ir.errors import ActivityError, IRError, TraceError, ZymaseError
from zymase.ir.ops import Binomial, Periodic
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.device import ConcreteArray
from zymase.tracer.derivatives.activities import (
    Active,
    BatchDuplicated,
    BatchDuplicatedNoNeed,
    Const,
    Duplicated,
    DuplicatedNoNeed,
    Forward,
    ForwardWithPrimal,
    Reverse,
    ReverseWithPrimal,
    StackedBatchDuplicated,
    StackedBatchDuplicatedNoNeed,
    ignore_derivatives,
    make_zero,
    onehot,
    set_strong_zero,
)
from zymase.tracer.derivatives.autodiff import autodiff
from zymase.tracer.derivatives.checking import check_derivatives
from zymase.tracer.derivatives.gradients import grad, hvp, jvp, value_and_grad, vjp
from zymase.tracer.derivatives.jacobians import hessian, jacobian, laplacian
from zymase.tracer.derivatives.mapping import vmap
from zymase.tracer.derivatives.sparse import sparse_hessian, sparse_jacobian
from zymase.tracer.extending.callback import callback
from zymase.tracer.extending.custom import custom_jvp, custom_vjp
from zymase.tracer.extending.implicit import implicit
from zymase.tracer.inspect.explanation import explain
from zymase.tracer.inspect.inspection import Module, code_hlo, code_xla
from zymase.tracer.inspect.magic import load_ipython_extension as load_ipython_extension
from zymase.tracer.inspect.report import Report
from zymase.tracer.interop.foreign import from_jax, from_stablehlo, to_jax, to_stablehlo
from zymase.tracer.jit.compiled import compile
from zymase.tracer.jit.concrete import to_device, to_numpy
from zymase.tracer.python.control.combinators import cond, while_loop
from zymase.tracer.python.control.emission import checkpointing
from zymase.tracer.state.trace import within_autodiff, within_compile

__all__ = [
    "Active",
    "ActivityError",
    "BatchDuplicated",
    "BatchDuplicatedNoNeed",
    "Binomial",
    "ConcreteArray",
    "Const",
    "Duplicated",
    "DuplicatedNoNeed",
    "Forward",
    "ForwardWithPrimal",
    "IRError",
    "Module",
    "Periodic",
    "Report",
    "Reverse",
    "ReverseWithPrimal",
    "StackedBatchDuplicated",
    "StackedBatchDuplicatedNoNeed",
    "TraceError",
    "TracedArray",
    "ZymaseError",
    "autodiff",
    "callback",
    "check_derivatives",
    "checkpointing",
    "code_hlo",
    "code_xla",
    "compile",
    "cond",
    "custom_jvp",
    "custom_vjp",
    "explain",
    "from_jax",
    "from_stablehlo",
    "grad",
    "hessian",
    "hvp",
    "ignore_derivatives",
    "implicit",
    "jacobian",
    "jvp",
    "laplacian",
    "make_zero",
    "onehot",
    "set_strong_zero",
    "sparse_hessian",
    "sparse_jacobian",
    "to_device",
    "to_jax",
    "to_numpy",
    "to_stablehlo",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
    "within_autodiff",
    "within_compile",
]
