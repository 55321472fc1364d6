"""A function of our IR as a jax primitive. jax's transformations of it are our enzyme ops."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive

from zymase.ir import Function, TensorType, Value, Values, ZymaseError, ops, pipeline
from zymase.ir.builder import build, inline
from zymase.ir.ops import Activity
from zymase.runtime import private
from zymase.runtime.executable import executable_for
from zymase.runtime.private import ad, batching, mlir
from zymase.runtime.xla.backend import XLA

Flags = tuple[bool, ...]
Origin = tuple[Function, Flags] | None
"""Of a function that gives tangents: what it is the derivative of, and in which parameters."""

_call = Primitive("zymase")
_call.multiple_results = True


def call(function: Function, arguments: Sequence[Any]) -> list[Any]:
    """Arguments and results have 64 bits only if jax's configuration allows it."""
    function = _in_jax_dtypes(function, bool(private.x64.value))
    pairs = zip(arguments, function.parameters, strict=True)
    return _bind(function, [jnp.asarray(x, parameter.dtype) for x, parameter in pairs])


def _bind(function: Function, arguments: Sequence[Any], origin: Origin = None) -> list[Any]:
    return list(_call.bind(*arguments, function=function, origin=origin))


@functools.lru_cache(maxsize=256)
def _in_jax_dtypes(function: Function, x64: bool) -> Function:
    def body(*xs: Value) -> list[Value]:
        pairs = zip(xs, function.parameters, strict=True)
        results = inline(function, [ops.convert(x, parameter.dtype) for x, parameter in pairs])
        return [ops.convert(y, jax.dtypes.canonicalize_dtype(y.dtype)) for y in results]

    types = (x.with_dtype(jax.dtypes.canonicalize_dtype(x.dtype)) for x in function.parameter_types)
    return function if x64 else build(body, types, function.name)


def _shapes(*_: Any, function: Function, origin: Origin) -> list[Any]:
    return [private.ShapedArray(*type) for type in function.result_types]


def _run(*arguments: Any, function: Function, origin: Origin) -> list[Any]:
    return [jnp.asarray(y) for y in executable_for(function, True, None)(arguments)]


def _lower(context: Any, *arguments: Any, function: Function, origin: Origin) -> Any:
    built = XLA().build(pipeline.OPTIMIZED(function))

    def report(status: Any) -> None:
        raise built.failures.exception(np.asarray(status).view(np.float64).ravel())

    def program(*inputs: Any) -> Any:
        results = built.lowered.run(*built.lowered.constants, *inputs)
        if not built.failures:
            return results
        status = results.pop()
        words = lax.bitcast_convert_type(status, np.uint32)  # jax may narrow what a callback gets.
        like = jax.ShapeDtypeStruct((), bool)
        failed = lax.cond(
            status[0] != 0, lambda: jax.pure_callback(report, like, words), lambda: False
        )
        return [lax.select(failed, jnp.zeros_like(y), y) for y in results]

    if any(each.op.is_ordered for each in function.instructions):
        raise ZymaseError(
            f"{function.name} calls back into Python, as `print` and `callback` do, which it "
            "cannot under jax.jit. Remove the call, or return the values"
        )
    with jax.enable_x64(True):
        return mlir.lower_fun(program, multiple_results=True)(context, *arguments)


@functools.lru_cache(maxsize=256)
def _derivative(function: Function, active: Flags, forward: bool) -> Function:
    """From the arguments and the seeds to the derivatives. Only inexact results have any."""
    cls, takes, gives = ops.AutoDiff, Activity.ACTIVE, Activity.ACTIVE_NO_NEED
    if forward:
        cls, takes, gives = ops.ForwardDiff, Activity.DUP, Activity.DUP_NO_NEED  # type: ignore[assignment]
    op = cls(
        function,
        tuple(takes if flag else Activity.CONST for flag in active),
        tuple(gives if y.inexact else Activity.CONST_NO_NEED for y in function.result_types),
    )
    seeds = [op.shadowed()[0][slot.position] for slot in op.operand_slots if slot.is_shadow]
    count = len(active)

    def body(*xs: Value) -> list[Value]:
        if forward:
            return list(op.apply(xs[:count], xs[count:]).values())
        # jax pulls back by the transpose, and we by the conjugate transpose.
        return [ops.conj(y) for y in op.apply(xs[:count], [*map(ops.conj, xs[count:])]).values()]

    return build(body, [*function.parameter_types, *seeds], f"d_{function.name}")


def _push(primals: Any, tangents: Any, *, function: Function, origin: Origin) -> Any:
    pairs = zip(tangents, function.parameter_types, strict=True)
    active = tuple(x.inexact and type(t) is not ad.Zero for t, x in pairs)
    seeds = [t for t, flag in zip(tangents, active, strict=True) if flag]
    results = _bind(function, primals, origin)
    derivative = _derivative(function, active, True)
    pushed = iter(_bind(derivative, [*primals, *seeds], (function, active)) if seeds else ())
    return results, [
        next(pushed) if seeds and type.inexact else ad.Zero(jax.typeof(y).to_tangent_aval())
        for y, type in zip(results, function.result_types, strict=True)
    ]


def _transpose(cotangents: Any, *arguments: Any, function: Function, origin: Origin) -> Any:
    """A linear function's transpose is its pullback at zero, or else that of its origin."""
    linear = tuple(map(ad.is_undefined_primal, arguments))
    pairs = zip(cotangents, function.result_types, strict=True)
    seeds = [ad.instantiate_zeros(cotangent) for cotangent, y in pairs if y.inexact]
    if origin is not None and linear == (False,) * len(origin[1]) + (True,) * sum(origin[1]):
        derivative, primals = _derivative(*origin, False), list(arguments[: len(origin[1])])
    else:
        derivative = _derivative(function, linear, False)
        triples = zip(arguments, linear, function.parameter_types, strict=True)
        primals = [jnp.zeros(*type) if flag else x for x, flag, type in triples]
    pulled = iter(_bind(derivative, [*primals, *seeds]))
    return [next(pulled) if flag else None for flag in linear]


@functools.lru_cache(maxsize=256)
def _batched(function: Function, size: int, mapped: Flags) -> Function:
    def body(*xs: Value) -> Values:
        return ops.Batch(function, (size,)).emit(*ops.all_batched(size, mapped, xs))

    pairs = zip(function.parameter_types, mapped, strict=True)
    types: list[TensorType] = [x.stacked(size) if flag else x for x, flag in pairs]
    return build(body, types, function.name)


def _batch(_: Any, arguments: Any, axes: Any, *, function: Function, origin: Origin) -> Any:
    mapped = tuple(axis is not None for axis in axes)
    if not any(mapped):
        return _bind(function, arguments, origin), [None] * len(function.results)
    moved = [
        x if a is None else jnp.moveaxis(x, a, 0) for x, a in zip(arguments, axes, strict=True)
    ]
    results = _bind(_batched(function, len(moved[mapped.index(True)]), mapped), moved)
    return results, [0] * len(results)


_call.def_abstract_eval(_shapes)
_call.def_impl(_run)
mlir.register_lowering(_call, _lower)
ad.primitive_jvps[_call] = _push
ad.primitive_transposes[_call] = _transpose
batching.fancy_primitive_batchers[_call] = _batch
