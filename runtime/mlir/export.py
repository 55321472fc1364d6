"""StableHLO that runs without zymase.

An op that StableHLO lacks becomes a `stablehlo.composite`. Other tools run its decomposition,
which is jax's lowering of the op, and we read the op itself back.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.mlir import deserialize_portable_artifact, ir, serialize_portable_artifact
from jax.extend.mlir.dialects import stablehlo

from zymase.ir import ops
from zymase.ir.builder import Builder, inline
from zymase.ir.core import Function, Instruction, Value
from zymase.ir.errors import IRError
from zymase.ir.ops.foreign_rule import ForeignRule
from zymase.ir.pipeline import simplify
from zymase.ir.printer import print_functions
from zymase.ir.types import TensorType
from zymase.runtime.mlir.source import new_context
from zymase.runtime.xla.primitives.basic import lower

_PLATFORMS = ("stablehlo", "tpu", "cpu")
"""For a platform that it does not know, jax uses its rules for all platforms. Where it has none,
those for the TPU call expansions that XLA has everywhere. Those for the CPU call LAPACK."""


def portable_text(functions: Mapping[str, Function]) -> str:
    """For functions without enzyme ops."""
    pure = {name: _self_contained(function) for name, function in functions.items()}
    return print_functions(pure, decompose=_decomposition)


def _self_contained(function: Function) -> Function:
    """StableHLO cannot raise. Once a check has failed, loops stop and every result is spoilt."""
    if not any(x.op.has_effects or isinstance(x.op, ForeignRule) for x in function.walk()):
        return function
    with Builder() as builder:
        parameters = builder.parameters(function.parameter_types)
        *results, sound = _checked(function, parameters, ops.constant(True))
        spoilt = [ops.select(sound, y, _spoilt(y.type)) for y in results]
        return simplify(builder.finish(spoilt, function.name))


def _spoilt(type: TensorType) -> Value:
    if type.dtype.kind in "iu":
        info = np.iinfo(type.dtype)
        return ops.full(type, info.min or info.max)
    return ops.full(type, np.nan if type.inexact else False)


def _checked(function: Function, arguments: Sequence[Value], sound: Value) -> list[Value]:
    """The results, followed by whether every check so far has held."""

    def visit(instruction: Instruction, operands: list[Value]) -> Sequence[Value] | None:
        nonlocal sound
        op = instruction.op
        if isinstance(op, ForeignRule):
            return operands[: op.count]
        if isinstance(op, ops.Check):
            sound &= ops.reduce(ops.ReduceAnd, operands[0])
            return ()
        if isinstance(op, ops.Call | ops.If | ops.Loop):
            *results, sound = _checked_regions(op, operands, sound)
            return results
        if op.has_effects:
            place = f"{instruction.location}: " if instruction.location else ""
            raise IRError(
                f"{place}this calls back into Python, as `print` and `callback` do, "
                "which StableHLO cannot. Remove the call, or return the values"
            )
        return None

    results = inline(function, arguments, visit)
    return [*results, sound]


def _checked_regions(
    op: ops.Call | ops.If | ops.Loop, operands: Sequence[Value], sound: Value
) -> list[Value]:
    if isinstance(op, ops.Call):
        return _checked(op.callee, operands, sound)
    if isinstance(op, ops.If):
        arms = (functools.partial(_checked, arm, operands[1:], sound) for arm in op.regions)
        return ops.branch(operands[0], *arms)
    state, invariants = [*operands[op.state], sound], operands[op.state.stop :]
    if isinstance(op, ops.For):

        def trip(*now: Value) -> list[Value]:
            return _checked(op.body, [*now[:-1], *invariants], now[-1])

        count = (
            operands[0] if operands[0].constant is not None else ops.select(sound, operands[0], 0)
        )
        return ops.loop_like(op, [count], trip, state)
    assert isinstance(op, ops.While)

    def tested(*now: Value) -> list[Value]:
        holds, still = _checked(op.test, [*now[:-1], *invariants], now[-1])
        return [*now[:-1], still, holds & still]

    def step(*now: Value) -> list[Value]:
        return tested(*_checked(op.body, [*now[:-2], *invariants], now[-2]))

    return ops.while_loop(lambda *now: [now[-1]], step, tested(*state), op.policy)[:-1]


def _lowered(op: ops.Op, types: Sequence[TensorType]) -> str:
    with jax.enable_x64(True):
        program = jax.jit(lambda *xs: lower(op, *xs), keep_unused=True)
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
