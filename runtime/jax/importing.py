"""A jax function as a function of our IR, by way of its StableHLO.

Lowering loses `stop_gradient`, custom derivative rules and some special functions. Each is wrapped
in a `stablehlo.composite` beforehand, so that it can be found again.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core

from zymase.ir import Function, TensorType, Value, Values, ops, pipeline, real_dtype
from zymase.ir.ops.foreign_rule import ForeignRule
from zymase.ir.passes.dead_code import remove_dead_code
from zymase.runtime import private
from zymase.runtime.mlir.node import Node
from zymase.runtime.mlir.reader import read_main

_RULED = "zymase.jax_rule"
_HAVE_RULES = frozenset(
    {"custom_jvp_call", "custom_vjp_call", "custom_linear_solve", "random_gamma", "abs"}
    | {"bessel_i0e", "igamma", "igammac", "regularized_incomplete_beta", "cumlogsumexp"}
)
"""The primitives whose derivative is not everywhere that of the computation they lower to."""
_SPECIAL = "asin acos atan asinh acosh atanh sinh cosh erf erfc erf_inv lgamma digamma bessel_i1e"
_OURS = {name: f"chlo.{name}" for name in _SPECIAL.split()}
_OURS["stop_gradient"] = ops.IgnoreDerivatives.name
"""The primitives that we have an op for, but that jax may lower to an approximation."""


flatten_pytree, unflatten_pytree = jax.tree.flatten, jax.tree.unflatten


def import_call(
    fn: Callable[..., Any], inputs: Sequence[tuple[TensorType, bool]], name: str
) -> tuple[Function, Callable[[Sequence[Any]], Any]]:
    """`fn` on inputs of these types, flagged if weak, and what packs its results as `fn` does.

    Code that is given single precision runs with jax's default of 32 bits, which it may rely on.
    """
    widths = {
        8 * real_dtype(x.dtype).itemsize for x, is_weak in inputs if x.inexact and not is_weak
    }
    x64 = bool(private.x64.value) or not widths or 64 in widths
    with jax.enable_x64(x64):
        examples = [
            jax.ShapeDtypeStruct(x.shape, jax.dtypes.canonicalize_dtype(x.dtype), weak_type=is_weak)
            for x, is_weak in inputs
        ]
    function, shapes = import_function(fn, examples, name, x64)
    return function, functools.partial(jax.tree.unflatten, jax.tree.structure(shapes))


def import_function(
    fn: Callable[..., Any], examples: Sequence[Any], name: str, x64: bool, is_inner: bool = False
) -> tuple[Function, Any]:
    """Lower `fn` with jax and read it in. Also return the shapes of its results, as a pytree."""
    marker = _Marker(name, x64)
    with jax.enable_x64(x64), private.embedding_constants():
        jaxpr, shapes = jax.make_jaxpr(fn, return_shape=True)(*examples)
        marked = jax.jit(core.jaxpr_as_fun(marker.marked(jaxpr)), keep_unused=True)
        text = marked.trace(*examples).lower(lowering_platforms=("cpu",)).as_text()
    function = read_main(text, f"<StableHLO of {name}>", {_RULED: marker.read}, is_inner)
    return remove_dead_code(function), shapes


def _is_inexact(x: Any) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.inexact))


def _examples(variables: Sequence[Any]) -> list[Any]:
    return [
        jax.ShapeDtypeStruct(x.aval.shape, x.aval.dtype, weak_type=x.aval.weak_type)
        for x in variables
    ]


def _alone(equation: Any) -> Callable[..., Any]:
    """The equation as a function of its operands."""

    def call(*operands: Any) -> Any:
        results = equation.primitive.bind(
            *operands, **equation.primitive.get_bind_params(equation.params)
        )
        return results if equation.primitive.multiple_results else [results]

    return call


class _Marker:
    def __init__(self, name: str, x64: bool) -> None:
        self._name, self._x64 = name, x64
        self._rules: list[_Rule] = []
        self._done: dict[int, Any] = {}

    def marked(self, x: Any) -> Any:
        """For a jaxpr or an equation's parameter. What needs no mark stays the same object."""
        if isinstance(x, tuple):
            parts = [self.marked(part) for part in x]
            same = all(new is old for new, old in zip(parts, x, strict=True))
            return x if same else getattr(type(x), "_make", tuple)(parts)
        if isinstance(x, core.Jaxpr):
            if id(x) not in self._done:
                equations = [self._equation(each) for each in x.eqns]
                same = all(new is old for new, old in zip(equations, x.eqns, strict=True))
                self._done[id(x)] = x if same else x.replace(eqns=equations)
            return self._done[id(x)]
        if isinstance(x, core.ClosedJaxpr) and (inner := self.marked(x.jaxpr)) is not x.jaxpr:
            return x.replace(jaxpr=inner)
        return x

    def _equation(self, equation: Any) -> Any:
        name, call = equation.primitive.name, _alone(equation)
        if name in _OURS and _is_inexact(equation.outvars[0].aval):
            composite = lax.composite(call, _OURS[name])
        elif name in _HAVE_RULES and any(_is_inexact(y.aval) for y in equation.outvars):
            number = len(self._rules)
            self._rules.append(_Rule(equation, self._name, self._x64))
            wrapped = lax.composite(lambda *xs, number: call(*xs), _RULED)
            composite = functools.partial(wrapped, number=number)
        else:
            params = {key: self.marked(value) for key, value in equation.params.items()}
            same = all(params[key] is value for key, value in equation.params.items())
            return equation if same else equation.replace(params=params)
        (model,) = jax.make_jaxpr(composite)(*_examples(equation.invars)).eqns
        return equation.replace(primitive=model.primitive, params=model.params)

    def read(self, node: Node, *operands: Value) -> Values:
        still = [ops.IgnoreDerivatives()(x) if x.type.inexact else x for x in operands]
        results = ops.Call(node.callee("decomposition")).emit(*still)
        rule = self._rules[node["composite_attributes"]["number"]]
        rule.result_types = [y.type for y in results]
        return ForeignRule(len(results), rule).emit(*results, *operands)


class _Rule:
    """The derivative that one equation defines for itself, in the form `ForeignRule` asks for."""

    def __init__(self, equation: Any, name: str, x64: bool) -> None:
        self._equation, self._name, self._x64 = equation, name, x64
        self._made: dict[object, Function] = {}
        self.result_types: Sequence[TensorType] = ()

    def __str__(self) -> str:
        return str(self._equation.primitive.name)

    def __call__(self, pushes: bool, active: tuple[bool, ...]) -> Function:
        if (pushes, active) not in self._made:
            arguments, results = _examples(self._equation.invars), _examples(self._equation.outvars)
            seeded = (
                itertools.compress(arguments, active) if pushes else filter(_is_inexact, results)
            )
            seeds = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in seeded]
            derive = functools.partial(self._derive, pushes, active)
            function, _ = import_function(derive, [*arguments, *seeds], self._name, self._x64, True)
            function = pipeline.simplify(function)
            is_plain = not function.contains(ops.Batch)
            function = function if is_plain else pipeline.MINIMAL(function)
            unread = (Value(y) for y in self.result_types)
            self._made[pushes, active] = function.taking([*unread, *function.parameters])
        return self._made[pushes, active]

    def _derive(self, pushes: bool, active: tuple[bool, ...], *operands: Any) -> Any:
        """Differentiate in the active arguments only, since a rule may not cover the others."""
        arguments, seeds = operands[: len(active)], operands[len(active) :]
        varied = tuple(itertools.compress(arguments, active))

        def smooth(*values: Any) -> tuple[Any, ...]:
            given, pairs = iter(values), zip(arguments, active, strict=True)
            results = _alone(self._equation)(*(next(given) if flag else x for x, flag in pairs))
            return tuple(filter(_is_inexact, results))

        if pushes and str(self) != "custom_vjp_call":
            return jax.jvp(smooth, varied, seeds)[1]
        results, pullback = jax.vjp(smooth, *varied)
        if pushes:
            return jax.vjp(pullback, jax.tree.map(jnp.zeros_like, results))[1](seeds)[0]
        # jax pulls back by the transpose, and we by the conjugate transpose.
        return [jnp.conj(x) for x in pullback(tuple(map(jnp.conj, seeds)))]
