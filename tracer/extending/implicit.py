"""`implicit`: the derivative of a solution, from the equation that it solves."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from zymase.ir import DType, Function, TensorType, Value, Values, ops, real_dtype, types_of
from zymase.ir.analysis.sparsity.dependence import pattern_of
from zymase.ir.analysis.sparsity.sets import OverBudget
from zymase.ir.builder import Closure, build, closure, inline, share_captures
from zymase.ir.ops import Activity
from zymase.ir.ops.custom import Root
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.callees.parts import Definition, current_depth, record
from zymase.tracer.derivatives.linearization import bad_activity
from zymase.tracer.extending import operands
from zymase.tracer.jit.compiled import name_of, require_callable
from zymase.tracer.objects import tree
from zymase.tracer.objects.tree import mapped
from zymase.tracer.python import calls
from zymase.tracer.user_code import signature_of

F = TypeVar("F", bound=Callable[..., Any])
_ANALYSIS_BUDGET = 3e7


def _unknowns(type: TensorType) -> int:
    return type.size * (2 if type.dtype.kind == "c" else 1)


def _joined(values: Values, dtype: DType) -> Value:
    """As one real vector."""
    pairs = ((ops.real(x), ops.imag(x)) if x.dtype.kind == "c" else (x,) for x in values)
    parts = itertools.chain.from_iterable(pairs)
    return ops.concatenate([ops.convert(ops.reshape(x, [x.size]), dtype) for x in parts])


def _split(vector: Value, types: Sequence[TensorType]) -> list[Value]:
    values, start = [], 0
    for type in types:
        parts = []
        for _ in range(2 if type.dtype.kind == "c" else 1):
            part = ops.reshape(ops.slice_axis(vector, 0, start, start + type.size), type.shape)
            parts.append(ops.convert(part, real_dtype(type.dtype)))
            start += type.size
        values.append(ops.Complex()(*parts) if len(parts) == 2 else parts[0])
    return values


def _is_elementwise(residual: Function) -> bool:
    """Whether each equation has only its own unknown, the first parameter's element."""
    varied = [n == 0 for n in range(len(residual.parameters))]
    try:
        pattern = pattern_of(residual, varied, budget=_ANALYSIS_BUDGET)
    except OverBudget:
        return False
    return np.array_equal(pattern.rows, pattern.columns)


def _newton_step(residual: Closure, types: Sequence[TensorType]) -> Closure:
    """From a solution and a residual `r` to `-solve(J, r)`. Reverse mode suits most rules."""
    function, captured = residual
    size = sum(map(_unknowns, types))
    dtype = np.result_type(np.float32, *(real_dtype(x.dtype) for x in types))
    flat = build(
        lambda z, *rest: [_joined(inline(function, [*_split(z, types), *rest]), dtype)],
        [TensorType((size,), dtype), *types_of(captured)],
        function.name,
    )
    activity = (Activity.ACTIVE, *[Activity.CONST] * len(captured))
    width = 1 if size == 1 or _is_elementwise(flat) else size
    rows = ops.AutoDiff(flat, activity, (Activity.ACTIVE_NO_NEED,), width)

    def step(*values: Value) -> list[Value]:
        z, r = _joined(values[: len(types)], dtype), _joined(values[len(types) :], dtype)
        if width == 1:
            return _split(-r / rows.emit(z, *captured, ops.full(z.type, 1))[0], types)
        identity = ops.convert(ops.iota((size, size), 0).eq(ops.iota((size, size), 1)), dtype)
        (jacobian,) = rows.emit(z, *captured, identity)
        return _split(ops.reshape(ops.solve(jacobian, ops.reshape(-r, (size, 1))), [size]), types)

    return closure(step, [*types, *function.result_types])


def _snapshot(x: Any) -> Any:
    return TracedArray(x.value, x.kind, x.layout) if isinstance(x, TracedArray) else x


def _parameters(function: Any) -> list[inspect.Parameter]:
    try:
        return list(signature_of(function).parameters.values())
    except ValueError:  # It is built in.
        return []


def _is_method(function: Any) -> bool:
    return [x.name for x in _parameters(function)[:1]] == ["self"]


def _keywords_for(residual: Any, solver: Any, count: int, given: dict[str, Any]) -> dict[str, Any]:
    """Those of the solver's keywords and defaults that `residual` takes, past `count` positions."""

    def by_name(function: Any) -> list[inspect.Parameter]:
        numbered = enumerate(_parameters(function), -_is_method(function))
        return [x for n, x in numbered if n >= count or x.kind >= x.KEYWORD_ONLY]

    takes = by_name(residual)
    names, takes_all = {x.name for x in takes}, any(x.kind is x.VAR_KEYWORD for x in takes)
    defaults = {x.name: x.default for x in by_name(solver) if x.default is not x.empty}
    named = {name: x for name, x in (defaults | given).items() if name in names}
    return named | given if takes_all else named


def _solve(residual: Any, solver: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    skipped = int(_is_method(solver))
    if len(args) <= skipped:
        raise bad_activity(f"{name_of(solver)} must be given its guess by position")
    guess, *params = args[skipped:]
    owner = args[:skipped] if _is_method(residual) else ()
    named = _keywords_for(residual, solver, 1 + len(params), kwargs)
    params, named = mapped(_snapshot, (params, named))
    starts = [(x, x.value) for x in tree.flatten(guess)[1] if isinstance(x, TracedArray)]
    returned = calls.call(solver, *args, **kwargs)
    solution = operands.taken_apart(returned)
    if is_only_in_place := not operands.floats(solution):
        solution = operands.taken_apart(guess)
    found = [ops.IgnoreDerivatives()(x) for x in operands.floats(solution)]
    types, name = types_of(found), name_of(residual)
    if not (unknowns := sum(map(_unknowns, types))):
        return returned

    def errors_at(*values: Value) -> list[Value]:
        at = operands.whole(operands.with_floats(solution, values))
        errors = calls.call(residual, *owner, at, *params, **named)
        return operands.floats(operands.taken_apart(errors))

    equation = record(name, current_depth()._replace(in_rule=True), found, errors_at)
    if (equations := sum(map(_unknowns, equation.function.result_types))) != unknowns:
        raise bad_activity(
            f"{name_of(solver)} returns {unknowns} real unknowns, but {name} gives {equations} "
            "equations. Return one residual for each element of the solution"
        )
    identity = closure(lambda *xs: xs, types)
    regions, captured = share_captures(identity, equation, _newton_step(equation, types))
    root = operands.with_floats(solution, Root(len(found), *regions).emit(*found, *captured))
    written = {id(x) for x, start in starts if x.value is not start}
    if is_only_in_place and not (written and all(x.kind is Kind.ARRAY for x in solution.leaves)):
        raise bad_activity(
            f"{name_of(solver)} neither returns a solution nor leaves it in the arrays of its "
            "guess. Return the solution"
        )
    for n, (old, new) in enumerate(zip(solution.leaves, root.leaves, strict=True)):
        if old.kind is Kind.ARRAY and (is_only_in_place or id(old) in written):
            old.write(new.value)
            root.leaves[n] = old
    return returned if is_only_in_place else operands.whole(root)


def implicit(residual: Callable[..., Any]) -> Callable[[F], F]:
    """Differentiate `solver(guess, *params)` through `residual(solution, *params) == 0`.

    The solver itself is never differentiated. It returns the solution, or else leaves it in
    `guess`. Its keyword arguments and defaults go to `residual` too, if that takes their names.
    """
    require_callable(residual, "implicit")

    def decorate(solver: F) -> F:
        require_callable(solver, "implicit(residual)")
        definition = Definition(residual=residual, solver=solver)

        @functools.wraps(solver, updated=())
        def solve(*args: Any, **kwargs: Any) -> Any:
            function = definition.get("solver")
            if not current_depth().order:
                return calls.call(function, *args, **kwargs)
            return _solve(definition.get("residual"), function, args, kwargs)

        return cast(F, solve)

    return decorate
