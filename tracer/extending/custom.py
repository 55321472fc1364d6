"""`custom_jvp` and `custom_vjp`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, Protocol, TypeVar, cast, overload

import numpy as np

from zymase.ir import TensorType, Value, Values, ops, types_of
from zymase.ir.builder import Closure, share_captures
from zymase.ir.ops.custom import CustomJvp, CustomVjp
from zymase.tracer.arrays import conversion
from zymase.tracer.callees.parts import Definition, current_depth, for_rules, record
from zymase.tracer.derivatives.activities import ignore_derivatives
from zymase.tracer.derivatives.linearization import Arrays, bad_activity
from zymase.tracer.extending import operands
from zymase.tracer.jit.compiled import name_of, require_callable
from zymase.tracer.objects import tree
from zymase.tracer.objects.tree import mapped
from zymase.tracer.objects.wrappers import Wrapper, recorded
from zymase.tracer.python import calls
from zymase.tracer.user_code import is_library, located, refusal, signature_of

P = ParamSpec("P")
R_co = TypeVar("R_co", covariant=True)
F = TypeVar("F", bound=Callable[..., Any])


class WithJvp(Protocol[P, R_co]):
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    def __get__(self, instance: object, owner: type | None = None) -> Any: ...

    def defjvp(self, jvp: F) -> F: ...

    def defjvps(self, *jvps: Callable[..., Any] | None) -> None: ...


class WithVjp(Protocol[P, R_co]):
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    def __get__(self, instance: object, owner: type | None = None) -> Any: ...

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None: ...


def _by_position(
    fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Sequence[Any], dict[str, Any]]:
    """Rules get all that can go by position that way, defaults included."""
    if is_library(getattr(fn, "__module__", None) or type(fn).__module__):
        return args, kwargs
    bound = signature_of(fn).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.args, {name: x for name, x in bound.kwargs.items() if name in kwargs}


def _pair(returned: Any, rule: Any, parts: str) -> Sequence[Any]:
    if type(returned) not in (tuple, list) or len(returned) != 2:
        raise _misfit(bad_activity(f"{name_of(rule)} must return a pair: {parts}"), rule)
    return cast(Sequence[Any], returned)


def _misfit(error: Exception, rule: Any) -> Exception:
    if (code := getattr(rule, "__code__", None)) is not None:
        error.add_note(f"  the rule is at {code.co_filename}:{code.co_firstlineno}")
    return error


class _Call:
    """One call, under a derivative, of a function that has a rule."""

    def __init__(
        self, fn: Any, nondiff: Sequence[int], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self.name, self.depth = name_of(fn), current_depth()
        given, self.keywords = _by_position(fn, args, kwargs)
        if any(n >= len(given) for n in nondiff):
            problem = f"nondiff_argnums is {nondiff}, but {self.name} got {len(given)} arguments"
            raise bad_activity(problem)
        self._fixed = {n: mapped(_held_constant, given[n]) for n in nondiff}
        self.fixed = list(self._fixed.values())
        self.positions = [n for n in range(len(given)) if n not in nondiff]
        self.arguments = operands.taken_apart(tuple(given[n] for n in self.positions))
        self.values = operands.floats(self.arguments)
        self.types = types_of(self.values)
        self.primal = record(self.name, self.depth, self.values, functools.partial(self._run, fn))
        self.result_types = self.primal.function.result_types

    def _run(self, fn: Any, *values: Value) -> list[Value]:
        copies = operands.with_floats(self.arguments, values)
        free = operands.whole(copies)
        structure, leaves = tree.flatten(free)
        self.results = operands.taken_apart(calls.call(fn, *self.merged(free), **self.keywords))
        after, held = tree.flatten(free)
        same = after == structure and all(a is b for a, b in zip(leaves, held, strict=True))
        if not same or operands.floats(copies) != list(values):
            raise refusal(
                f"{self.name} changes an argument, which its derivative rule cannot account for. "
                "Work on a copy, and return that"
            )
        return [leaf.value for leaf in self.results.leaves]

    def merged(self, free: Sequence[Any]) -> list[Any]:
        placed = self._fixed | dict(zip(self.positions, free, strict=True))
        return [placed[n] for n in range(len(placed))]

    def primals(self, values: Values) -> Any:
        return operands.whole(operands.with_floats(self.arguments, for_rules(values, self.depth)))

    def emit(self, make: Callable[..., Any], *rules: Closure) -> Any:
        regions, captured = share_captures(self.primal, *rules)
        results = make(len(self.types), *regions).emit(*self.values, *captured)
        return self.results.rebuilt(results)


def _ones(types: Sequence[TensorType]) -> list[Value]:
    return [ops.full(x, 1) for x in types]


def _held_constant(x: Any) -> Any:
    return ignore_derivatives(x) if conversion.is_traced(x) else x


def _with_jvp(call: _Call, jvp: Any) -> Any:
    count, name = len(call.types), name_of(jvp)

    def rule(*values: Value) -> list[Value]:
        tangents = operands.shadow(call.arguments, operands.spread(call.arguments, values[count:]))
        primals = call.primals(values[:count])
        returned = calls.call(jvp, *call.fixed, primals, tangents, **call.keywords)
        y, dy = _pair(returned, jvp, "the result and its tangent")
        return [
            *operands.primal_values(call.results, y, f"the result from {name}"),
            *operands.shadow_values(call.results, dy, f"the tangent from {name}"),
        ]

    return call.emit(
        CustomJvp, record(name, call.depth.of_rules, call.values + _ones(call.types), rule)
    )


def _with_vjp(call: _Call, fwd: Any, bwd: Any) -> Any:
    size = len(call.result_types)
    saved: list[Arrays] = []
    known: list[Value | None] = []

    def before(*values: Value) -> list[Value]:
        returned = calls.call(fwd, *call.merged(call.primals(values)), **call.keywords)
        y, residuals = _pair(returned, fwd, "the result and the residuals")
        saved.append(operands.taken_apart(residuals, to_keep=True))
        held = [leaf.value for leaf in saved[0].leaves]
        known.extend(None if x.constant is None else x for x in held)
        results = operands.primal_values(call.results, y, f"the result from {name_of(fwd)}")
        return [*results, *(x for x in held if x.constant is None)]

    def after(*values: Value) -> list[Value]:
        rest = iter(values)
        residuals = saved[0].rebuilt([next(rest) if x is None else x for x in known])
        cotangent = operands.shadow(call.results, list(rest))
        returned = calls.call(bwd, *call.fixed, residuals, cotangent, **call.keywords)
        return _gradients(call, bwd, returned)

    first = record(name_of(fwd), call.depth.of_rules, call.values, before)
    takes = first.function.result_types[size:] + call.result_types
    transposable = call.depth.order > 1 or call.depth.in_rule
    depth = call.depth.of_transposed_rules if transposable else call.depth.of_rules
    make = functools.partial(CustomVjp, transposable=transposable)
    return call.emit(make, first, record(name_of(bwd), depth, _ones(takes), after))


def _gradients(call: _Call, bwd: Any, returned: Any) -> list[Value]:
    count, name = len(call.positions), name_of(bwd)
    if type(returned) not in (tuple, list) or len(returned) != count:
        raise _misfit(
            bad_activity(
                f"{name} must return a tuple with an entry for each of the {count} differentiable "
                f"arguments of {call.name}"
            ),
            bwd,
        )
    values = []
    parts = tree.parts_of(call.arguments.structure)
    for n, part, given in zip(call.positions, parts, returned, strict=True):
        own = Arrays(part, call.arguments.leaves)
        values += operands.shadow_values(own, given, f"the gradient of argument {n} from {name}")
    return [value for value in values if value.type.inexact]


def _customized(
    fn: Any,
    nondiff_argnums: Sequence[int],
    definition: Definition,
    method: str,
    trace: Callable[..., Any],
) -> Any:
    nondiff = tuple(sorted(set(nondiff_argnums)))

    @functools.wraps(fn, updated=())
    def customized(*args: Any, **kwargs: Any) -> Any:
        if not current_depth().order:
            return calls.call(definition.get("function"), *args, **kwargs)
        if not (rules := definition.get("rules")):
            raise bad_activity(f"{name_of(fn)} has no derivative rule yet. Call its `{method}`")
        return trace(_Call(definition.get("function"), nondiff, args, kwargs), *rules)

    return Wrapper(customized)


def _checked_argnums(argnums: Any) -> tuple[int, ...]:
    found = tuple(argnums) if isinstance(argnums, tuple | list | range) else (argnums,)
    if not all(type(n) is int and n >= 0 for n in found):
        raise located(TypeError(f"nondiff_argnums must be positions of arguments, not {argnums!r}"))
    return found


def _define(made: Wrapper, definition: Definition, method: str, *rules: Any) -> None:
    for rule in rules:
        require_callable(rule, method)
    made.steps[1:] = [(method, rules, ())]
    vars(definition)["rules"] = rules


@overload
def custom_jvp(fn: Callable[P, R_co], nondiff_argnums: Sequence[int] = ()) -> WithJvp[P, R_co]: ...
@overload
def custom_jvp(
    *, nondiff_argnums: Sequence[int] = ()
) -> Callable[[Callable[P, R_co]], WithJvp[P, R_co]]: ...
@recorded
def custom_jvp(fn: Any = ..., nondiff_argnums: Sequence[int] = ()) -> Any:
    """`fn` with a derivative of the user's, which serves both modes and every order.

    `.defjvp(rule)` takes `rule(*nondiff, primals, tangents)`, which returns the result and its
    tangent. `.defjvps(*rules)` takes a `rule(tangent, result, *primals)`, or None, per argument.
    """
    nondiff = _checked_argnums(nondiff_argnums)
    if fn is ...:
        return functools.partial(custom_jvp, nondiff_argnums=nondiff)
    require_callable(fn, "custom_jvp")
    definition = Definition(function=fn, rules=())
    customized = _customized(fn, nondiff, definition, "defjvp", _with_jvp)

    def defjvp(jvp: F) -> F:
        _define(customized, definition, "defjvp", jvp)
        return jvp

    def defjvps(*rules: Any) -> None:
        if nondiff:
            raise located(TypeError("defjvps does not go with nondiff_argnums. Use defjvp"))
        defjvp(functools.partial(_summed_jvps, customized, rules))
        customized.steps[1:] = [("defjvps", rules, ())]

    customized.defjvp, customized.defjvps = defjvp, defjvps
    return customized


def _summed_jvps(fn: Any, rules: Sequence[Any], primals: Any, tangents: Any) -> tuple[Any, Any]:
    if len(rules) != len(primals):
        problem = f"defjvps got {len(rules)} rules, but {name_of(fn)} {len(primals)} arguments"
        raise bad_activity(problem)
    y = fn(*primals)
    model, label = operands.taken_apart(y), f"a tangent of {name_of(fn)}"
    terms = []
    for rule, tangent in zip(rules, tangents, strict=True):
        if rule is not None:
            term = calls.call(rule, tangent, y, *primals)
            if conversion.is_traced(term) and conversion.is_traced(y):
                term = np.broadcast_to(term, y.shape)
            terms.append(operands.shadow_values(model, term, label))
    sums = [sum(rest, first) for first, *rest in zip(*terms, strict=True)]
    return y, model.rebuilt(sums) if terms else None


@overload
def custom_vjp(fn: Callable[P, R_co], nondiff_argnums: Sequence[int] = ()) -> WithVjp[P, R_co]: ...
@overload
def custom_vjp(
    *, nondiff_argnums: Sequence[int] = ()
) -> Callable[[Callable[P, R_co]], WithVjp[P, R_co]]: ...
@recorded
def custom_vjp(fn: Any = ..., nondiff_argnums: Sequence[int] = ()) -> Any:
    """`fn` with a reverse derivative of the user's.

    In `.defvjp(fwd, bwd)`, `fwd` takes the arguments of `fn` and returns the result and residuals.
    `bwd(*nondiff, residuals, cotangent)` returns a tuple with a gradient for each other argument.
    """
    nondiff = _checked_argnums(nondiff_argnums)
    if fn is ...:
        return functools.partial(custom_vjp, nondiff_argnums=nondiff)
    require_callable(fn, "custom_vjp")
    definition = Definition(function=fn, rules=())
    customized = _customized(fn, nondiff, definition, "defvjp", _with_vjp)

    def defvjp(fwd: Any, bwd: Any) -> None:
        _define(customized, definition, "defvjp", fwd, bwd)

    customized.defvjp = defvjp
    return customized
