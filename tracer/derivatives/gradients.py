"""Derivatives of width one: `grad`, `jvp`, `vjp` and `hvp`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from zymase.ir import TensorType, Value, ops
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.arrays.conversion import is_traced, value_of
from zymase.tracer.callees.callee import call_callee
from zymase.tracer.derivatives.linearization import (
    Arrays,
    Linearization,
    Signature,
    bad_activity,
    differentiable,
    per_argument,
    shadow_leaves,
)
from zymase.tracer.jit.compiled import call_compiled, require_callable, transformed
from zymase.tracer.objects import tree
from zymase.tracer.objects.wrappers import recorded

Argnums: TypeAlias = int | tuple[int, ...]


def checked_argnums(argnums: int | Sequence[int]) -> Argnums:
    numbers = tuple(argnums) if isinstance(argnums, tuple | list | range) else (argnums,)
    if not numbers or any(type(n) is not int for n in numbers):
        raise bad_activity(f"argnums must be an int or a tuple of them, not {argnums!r}")
    return argnums if isinstance(argnums, int) else tuple(argnums)


def positions(argnums: Argnums, count: int) -> list[int]:
    numbers = [argnums] if isinstance(argnums, int) else list(argnums)
    if any(not -count <= n < count for n in numbers):
        raise bad_activity(f"argnums is {argnums}, but the call has {count} positional arguments")
    if len({n % count for n in numbers}) < len(numbers):
        raise bad_activity(f"argnums is {argnums}, which names an argument twice")
    return [n % count for n in numbers]


class Selected(Linearization):
    """`f(*args, **kwargs)` in the arguments of `argnums`. Its results are all that `f` returns."""

    def __init__(
        self,
        f: Any,
        argnums: Argnums,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        split: Callable[[Any], Sequence[Any]] = lambda returned: [returned],
        keeps_lengths: bool = False,
    ) -> None:
        numbers = positions(argnums, len(args))
        self.parts: list[Arrays] = []
        """What `split` made of the returned value."""
        self._is_single = isinstance(argnums, int)

        def body(copies: list[Any]) -> list[Value]:
            chosen = dict(zip(numbers, copies, strict=True))
            returned = call_callee(f, *(chosen.get(n, x) for n, x in enumerate(args)), **kwargs)
            self.parts = [Arrays.of(part) for part in split(returned)]
            return [leaf.value for part in self.parts for leaf in part.leaves]

        given = [differentiable(args[n], f"argument {n}", keeps_lengths) for n in numbers]
        super().__init__(f, given, body)

    def like_argnums(self, trees: Sequence[Any]) -> Any:
        return trees[0] if self._is_single else tuple(trees)


def as_float(y: Any) -> Any:
    """A function may well return a plain 0."""
    return float(y) if not is_traced(y) and isinstance(y, int) else y


def _scalar_and_aux(has_aux: bool, returned: Any) -> list[Any]:
    if has_aux and not (isinstance(returned, tuple | list) and len(returned) == 2):
        raise bad_activity("with has_aux=True the function must return a pair (value, aux)")
    y, aux = returned if has_aux else (returned, None)
    arrays = Arrays.of(as_float(y))
    if arrays.structure != 0:
        hint = " To return more beside it, pass has_aux=True" * isinstance(y, tuple)
        raise bad_activity(f"a gradient needs a real scalar, not {type(y).__name__}.{hint}")
    if arrays.leaves[0].shape or arrays.leaves[0].dtype.kind != "f":
        raise bad_activity(
            f"a gradient needs a real scalar, but the function returns {arrays.leaves[0].dtype} "
            f"of shape {arrays.leaves[0].shape}. Reduce it to a float, or use jacobian"
        )
    return [arrays.leaves[0], aux]


def _grad(
    f: Any, argnums: Argnums, has_aux: bool, with_value: bool, /, *args: Any, **kwargs: Any
) -> Any:
    call = Selected(f, argnums, args, kwargs, functools.partial(_scalar_and_aux, has_aux), True)
    others = range(1, len(call.result_types))
    seed = {0: ops.full(call.result_types[0], 1)}
    kept, derived = call.apply(
        False, seed, call.active, [*[0] * with_value, *others], any_mode=True
    )
    gradient = call.like_argnums(per_argument(call.arguments, derived))
    aux = call.parts[1].rebuilt([kept[n] for n in others])
    if not with_value:
        return (gradient, aux) if has_aux else gradient
    value = call.parts[0].rebuilt([kept[0]])
    return ((value, aux) if has_aux else value), gradient


@recorded
def grad(f: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False) -> Any:
    """The gradient of a real scalar function, shaped like the argument.

    With `has_aux`, `f` returns `(value, aux)` and the result is `(gradient, aux)`.
    """
    return transformed(_grad, f, checked_argnums(argnums), bool(has_aux), False)


@recorded
def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Any:
    """Like `grad`, but gives `(value, gradient)`, or `((value, aux), gradient)`."""
    return transformed(_grad, f, checked_argnums(argnums), bool(has_aux), True)


def _in_all(f: Any, primals: Sequence[Any]) -> tuple[Linearization, Arrays]:
    """`f(*primals)`, in every argument that holds floats."""
    returned: list[Arrays] = []

    def body(copies: list[Any]) -> list[Value]:
        returned.append(Arrays.of(as_float(call_callee(f, *copies))))
        return [leaf.value for leaf in returned[0].leaves]

    differentiable(primals[0] if len(primals) == 1 else tuple(primals), "the input")
    return Linearization(f, [Arrays.of(x) for x in primals], body), returned[0]


def _jvp(f: Any, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    call, y = _in_all(f, primals)
    given = [
        leaf
        for n, (primal, tangent) in enumerate(zip(call.arguments, tangents, strict=True))
        for leaf in shadow_leaves(primal, tangent, f"tangent {n}")
    ]
    seeds = {n: value_of(given[n], call.inputs[n].dtype) for n in call.active}
    everything = range(len(y.leaves))
    wanted = [n for n in everything if y.leaves[n].type.inexact]
    kept, derived = call.apply(True, seeds, wanted, everything)
    dy = y.derivative([derived.get(n) for n in everything])
    return y.rebuilt([kept[n] for n in everything]), dy


def jvp(f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`(y, dy)`: `f(*primals)`, and its derivative along `tangents`."""
    require_callable(f, "jvp")
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise bad_activity("primals and tangents must be tuples, as in jvp(f, (x,), (v,))")
    if len(primals) != len(tangents):
        raise bad_activity(f"there are {len(primals)} primals, but {len(tangents)} tangents")
    pair: tuple[Any, Any] = call_compiled(jvp, f, _jvp, f, primals, tangents)
    return pair


def _hvp(f: Any, x: Any, v: Any) -> Any:
    return _jvp(functools.partial(_grad, f, 0, False, False), (x,), (v,))[1]


def hvp(f: Callable[..., Any], x: Any, v: Any) -> Any:
    """The Hessian of `f` at `x`, times `v`."""
    require_callable(f, "hvp")
    return call_compiled(hvp, f, _hvp, f, x, v)


Outline: TypeAlias = tuple[tree.Structure, tuple[tuple[TensorType, Kind], ...]]


def _outline(arrays: Arrays) -> Outline:
    return arrays.structure, tuple((leaf.type, leaf.kind) for leaf in arrays.leaves)


def _blank(outline: Outline) -> Arrays:
    return Arrays(outline[0], [TracedArray(ops.zeros(type), kind) for type, kind in outline[1]])


@dataclass(frozen=True)
class _Recorded:
    """What a pullback needs besides the values of its operands."""

    signature: Signature
    arguments: tuple[Outline, ...]
    returned: Outline


def _pull_back(recorded: _Recorded, operands: Sequence[Any], cotangent: Any) -> tuple[Any, ...]:
    y, arguments = _blank(recorded.returned), [_blank(each) for each in recorded.arguments]
    given = shadow_leaves(y, cotangent, "the cotangent")
    seeds = {n: value_of(given[n], x.dtype) for n, x in enumerate(y.leaves) if x.type.inexact}
    inputs = [leaf for argument in arguments for leaf in argument.leaves]
    wanted = [n for n, x in enumerate(inputs) if x.type.inexact]
    _, derived = recorded.signature.apply(False, [value_of(x) for x in operands], seeds, wanted)
    return tuple(per_argument(arguments, derived))


def _pullback(recorded: _Recorded, operands: Sequence[Any], cotangent: Any) -> Any:
    return call_compiled(recorded, _pull_back, _pull_back, recorded, operands, cotangent)


def _vjp(f: Any, *primals: Any) -> tuple[Any, Any]:
    call, y = _in_all(f, primals)
    outlines = tuple(map(_outline, call.arguments))
    recorded = _Recorded(call.signature.quiet(), outlines, _outline(y))
    operands = tuple(TracedArray(value) for value in call.operands)
    return y.rebuilt(call.run()), functools.partial(_pullback, recorded, operands)


def vjp(f: Callable[..., Any], *primals: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`(y, pullback)`, where `pullback(dy)` gives a tuple with a cotangent for each primal."""
    require_callable(f, "vjp")
    pair: tuple[Any, Any] = call_compiled(vjp, f, _vjp, f, *primals)
    return pair
