"""`implicit`: the derivative of a solution, from the equation that it solves."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, TypeVar, cast

from zymase.ir import TensorType, Value, ops, types_of
from zymase.ir.builder import inline
from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.callees.parts import Definition, current_depth, record
from zymase.tracer.derivatives.linearization import bad_activity
from zymase.tracer.equations.functions import arrays, values
from zymase.tracer.equations.roots import roots
from zymase.tracer.extending import operands
from zymase.tracer.jit.compiled import name_of, require_callable
from zymase.tracer.objects import tree
from zymase.tracer.objects.wrappers import Wrapper, recorded
from zymase.tracer.python import calls
from zymase.tracer.user_code import located, signature_of

F = TypeVar("F", bound=Callable[..., Any])


def _unknowns(type: TensorType) -> int:
    return type.size * (2 if type.dtype.kind == "c" else 1)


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


def _solve(
    residual: Any, solver: Any, tolerance: float | None, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    skipped = int(_is_method(solver))
    if len(args) <= skipped:
        raise bad_activity(f"{name_of(solver)} must be given its guess by position")
    guess, *params = args[skipped:]
    owner = args[:skipped] if _is_method(residual) else ()
    named = _keywords_for(residual, solver, 1 + len(params), kwargs)
    params, named = conversion.snapshot((params, named))
    starts = [(x, x.value) for x in tree.flatten(guess)[1] if isinstance(x, TracedArray)]
    returned = calls.call(solver, *args, **kwargs)
    solution = operands.taken_apart(returned)
    if is_only_in_place := not operands.floats(solution):
        solution = operands.taken_apart(guess)
    found = [ops.IgnoreDerivatives()(x) for x in operands.floats(solution)]
    types, name = types_of(found), name_of(residual)
    if not (unknowns := sum(map(_unknowns, types))):
        return returned

    def errors_at(*point: Value) -> list[Value]:
        at = operands.whole(operands.with_floats(solution, point))
        errors = calls.call(residual, *owner, at, *params, **named)
        return operands.floats(operands.taken_apart(errors))

    equation = record(name, current_depth()._replace(in_rule=True), found, errors_at)
    if (equations := sum(map(_unknowns, equation.function.result_types))) != unknowns:
        raise bad_activity(
            f"{name_of(solver)} returns {unknowns} real unknowns, but {name} gives {equations} "
            "equations. Return one residual for each element of the solution"
        )
    function, captured = equation
    following = roots(
        arrays(found), lambda *xs: arrays(inline(function, [*values(xs), *captured])), tolerance
    )
    root = operands.with_floats(solution, values(following))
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


@recorded
def implicit(residual: Callable[..., Any], tolerance: float | None = 1e-3) -> Callable[[F], F]:
    """Differentiate `solver(guess, *params)` through `residual(solution, *params) == 0`.

    The solver itself is never differentiated. It returns the solution, or else leaves it in
    `guess`. Its keyword arguments and defaults go to `residual` too, if that takes their names.
    A derivative warns if a Newton step would move the solution `x` by more than
    `tolerance * max(1, abs(x))`. None turns that off.
    """
    require_callable(residual, "implicit")
    if tolerance is not None and not (isinstance(tolerance, Real) and tolerance > 0):
        raise located(ValueError(f"tolerance must be a positive number or None, not {tolerance!r}"))

    def decorate(solver: F) -> F:
        require_callable(solver, "implicit(residual)")
        definition = Definition(residual=residual, solver=solver)

        @functools.wraps(solver, updated=())
        def solve(*args: Any, **kwargs: Any) -> Any:
            function = definition.get("solver")
            if not current_depth().order:
                return calls.call(function, *args, **kwargs)
            return _solve(definition.get("residual"), function, tolerance, args, kwargs)

        made = Wrapper(solve)
        made.steps += [("implicit", (residual,), (("tolerance", tolerance),))]
        made.steps += [("__call__", (solver,), ())]
        return cast(F, made)

    return decorate
