"""StableHLO that runs without zymase.

An op that StableHLO lacks becomes a `stablehlo.composite`. Other tools run its decomposition,
which is jax's lowering of the op, and we read the op itself back.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.mlir import deserialize_portable_artifact, ir, serialize_portable_artifact
from jax.extend.mlir.dialects import stablehlo

from zymase.ir import Function, IRError, TensorType, Value, Values, ops
from zymase.ir.builder import build
from zymase.ir.ops.foreign_rule import ForeignRule
from zymase.ir.passes.driver import RuleSet, rewrite
from zymase.ir.passes.status import Status, thread_status
from zymase.ir.pipeline import simplify
from zymase.ir.printer import print_functions
from zymase.runtime import private
from zymase.runtime.mlir.source import new_context
from zymase.runtime.xla.backend import XLA

_PLATFORMS = ("stablehlo", "tpu", "cpu")
"""For a platform that it does not know, jax uses its rules for all platforms. Where it has none,
those for the TPU call expansions that XLA has everywhere. Those for the CPU call LAPACK."""
_BACKEND = XLA(optimize=False)
"""XLA is the likeliest consumer, so exported text has the workarounds that keep values right."""

_rules = RuleSet()


@_rules(ForeignRule)
def _drop_rule(op: ForeignRule, *operands: Value) -> Values:
    return operands[: op.count]


def portable_text(functions: Mapping[str, Function]) -> str:
    """The module that holds these functions, which must have no enzyme ops."""
    pure = {name: _BACKEND.prepare(_self_contained(each)) for name, each in functions.items()}
    return print_functions(pure, decompose=_decomposition)


def _self_contained(function: Function) -> Function:
    """Remove what needs Python. Once a check has failed, every result is spoilt."""
    for op, _, _, location in function.walk():
        if op.needs_python:
            place = f"{location}: " if location else ""
            raise IRError(
                f"{place}this calls back into Python, as `print`, `callback` and most of SciPy do, "
                "which StableHLO cannot. Remove the call, or return the values"
            )
    if not any(x.op.has_effects or isinstance(x.op, ForeignRule) for x in function.walk()):
        return function

    def spoil(results: list[Value], status: Status) -> list[Value]:
        return [ops.select(status[0].eq(0), y, _spoilt(y.type)) for y in results]

    return simplify(thread_status(rewrite(function, _rules), spoil, keep_counts=True)[0])


def _spoilt(type: TensorType) -> Value:
    if type.dtype.kind in "iu":
        info = np.iinfo(type.dtype)
        return ops.full(type, info.min or info.max)
    return ops.full(type, np.nan if type.inexact else False)


def _lowered(op: ops.Op, types: Sequence[TensorType]) -> str:
    run = _BACKEND.lower(build(op.emit, types)).run
    with jax.enable_x64(True), private.embedding_constants():
        program = jax.jit(run, keep_unused=True)
        traced = program.trace(*(jax.ShapeDtypeStruct(*type) for type in types))
        for platform in _PLATFORMS[:-1]:
            try:
                return str(traced.lower(lowering_platforms=(platform,)).as_text())
            except NotImplementedError:
                continue
        return str(traced.lower(lowering_platforms=_PLATFORMS[-1:]).as_text())


def _decomposition(op: ops.Op, types: Sequence[TensorType], symbol: str) -> str:
    """Private functions, of which `symbol` computes `op`. Serialising expands the CHLO ops."""
    artifact = serialize_portable_artifact(_lowered(op, types), stablehlo.get_current_version())
    module: Any = deserialize_portable_artifact(artifact, new_context())
    functions = [view.operation for view in module.body.operations]
    with module.context:
        for function in functions:
            old = function.attributes["sym_name"].value
            new = symbol if old == "main" else f"{symbol}.{re.sub(r'[^0-9A-Za-z_]', '_', old)}"
            ir.SymbolTable.replace_all_symbol_uses(old, new, module.operation)
            ir.SymbolTable.set_symbol_name(function, new)
            ir.SymbolTable.set_visibility(function, "private")
            if "res_attrs" in function.attributes:
                del function.attributes["res_attrs"]
    return "\n".join(each.get_asm(use_local_scope=True).strip() for each in functions)
