"""One call of a library's solver: its value from the host, with the user's functions compiled."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

from zymase.ir import Binding, Function, Shape, TraceError, Value, ops
from zymase.ir.builder import Closure
from zymase.tracer.arrays import conversion, dispatch, host, opaque
from zymase.tracer.arrays.array import Composite, Kind, TracedArray, as_kind
from zymase.tracer.arrays.lending import hides_traced
from zymase.tracer.arrays.registry import Use, register
from zymase.tracer.callees.callee import call_callee, parameter_like
from zymase.tracer.callees.parts import Part, current_depth
from zymase.tracer.equations.functions import Body, applied, quietly
from zymase.tracer.equations.rules import compiled
from zymase.tracer.objects import tree
from zymase.tracer.objects.containers import Walked
from zymase.tracer.state.lessons import Site, here, suspect
from zymase.tracer.state.speculation import is_blamed
from zymase.tracer.state.trace import Purpose, current_trace
from zymase.tracer.user_code import public_name, refusal, signature_of

F = TypeVar("F", bound=Callable[..., Any])


def numbers(x: Any) -> Any:
    """What a solver makes of what the user's function returns."""
    return x if issubclass(type(x), Composite) and hasattr(x, "format") else conversion.asarray(x)


def first_of(x: Any) -> Any:
    """For a function that returns its slopes after its value."""
    return tuple(map(numbers, x))


class _Program:
    """All of a traced function but the values that it captures."""

    def __init__(
        self, function: Function, count: int, structure: tree.Structure, kinds: Sequence[Kind]
    ) -> None:
        self.function, self.count, self.structure, self.kinds = function, count, structure, kinds
        self.attributes: dict[str, Any] = {}

    def bound(self, captured: Sequence[Any]) -> Callable[..., Any]:
        run, count, kinds = compiled(self.function), self.count, self.kinds
        if type(self.structure) is int and kinds[0] is Kind.ARRAY:
            return lambda *xs, **_: run(*xs[:count], *captured)[0]
        if type(self.structure) is int:
            return lambda *xs, **_: run(*xs[:count], *captured)[0][()]
        return lambda *xs, **_: tree.rebuild(
            self.structure, [*map(as_kind, run(*xs[:count], *captured), kinds)]
        )


class _Compiled(Walked):
    """What the solver gets in place of the user's function. It ignores the solver's `args`."""

    def __init__(self, program: _Program, captured: Sequence[Any]) -> None:
        self.program, self.captured = program, captured

    def made(self) -> Callable[..., Any]:
        run = self.program.bound(self.captured)
        vars(run).update({k: run if x is ... else x for k, x in self.program.attributes.items()})
        return run


def _solve(function: Any, arguments: Any, options: Any) -> Any:
    def ready(x: Any) -> Any:
        if type(x).__name__ == "Bounds":  # SciPy broadcasts its fields in place.
            return copy.copy(x)
        return x.made() if type(x) is _Compiled else x

    return function(*tree.mapped(ready, arguments), **tree.mapped(ready, options))


class UserFunction:
    """A function that a solver calls, traced once. Calling this puts its first result in line.

    `examples` are arguments with which the solver calls it first, or might.
    """

    def __init__(
        self,
        function: Any,
        examples: Sequence[Any],
        finish: Body,
        site: Site,
        /,
        *arguments: Any,
        **options: Any,
    ) -> None:
        depth, models = current_depth(), list(map(conversion.asarray, examples))
        # A rule may take one derivative of its own, such as the gradient of an objective.
        depth = depth._replace(order=depth.order + bool(depth.order), in_rule=True)
        starts = [x.value for x in models]
        try:
            with Part(depth, Purpose.MAPPED, site) as region:
                given = map(functools.partial(parameter_like, region), models, starts)
                flat = tree.Flat()
                structure = flat.add(finish(call_callee(function, *given, *arguments, **options)))
                if flat.atoms:
                    raise refusal("this function must return numbers to its solver")
                leaves = list(map(conversion.asarray, flat.leaves))
                results = [x.value for x in leaves]
                self.is_pure = not region.undo()
                self.whole = region.close(results, "callback")
        except TraceError as error:
            raise suspect(error, site)  # noqa: B904
        traced, self.captured = self.whole
        self.quiet = Closure(quietly(traced.returning(traced.results[:1])), self.captured)
        self._program = _Program(traced, len(models), structure, [x.kind for x in leaves])
        self._original = function

    def __call__(self, *xs: Any) -> Any:
        return applied(self.quiet, *xs)

    def on_host(self, **attributes: Any) -> Any:
        """A function with side effects runs as it is, so that they happen on each call.

        An attribute of `...` is the function itself.
        """
        self._program.attributes.update(attributes)
        captured = tuple(TracedArray(x) for x in self.captured)
        return _Compiled(self._program, captured) if self.is_pure else self._original


class Solving:
    """The arguments of the call by name, with their defaults. A stand-in may replace them."""

    def __init__(self, function: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> None:
        self.function, self.name, self._site = function, public_name(function), here("callback")
        self._signature = signature_of(function)
        self._bound = self._signature.bind(*arguments, **options)
        self._original = tuple(arguments), options
        kinds = {x.kind: name for name, x in self._signature.parameters.items()}
        rest = kinds.get(inspect.Parameter.VAR_KEYWORD)
        self.extra: dict[str, Any] = self._bound.arguments.setdefault(rest, {}) if rest else {}
        self._functions: list[UserFunction] = []
        self.order = current_depth().order
        """How many derivatives may be taken. Without any, no rule is needed."""

    def __getitem__(self, name: str) -> Any:
        return self.get(name)

    def get(self, name: str, default: Any = None) -> Any:
        if name not in self._signature.parameters:
            return self.extra.get(name, default)
        return self._bound.arguments.get(name, self._signature.parameters[name].default)

    def __setitem__(self, name: str, x: Any) -> None:
        (self._bound.arguments if name in self._signature.parameters else self.extra)[name] = x

    @property
    def arguments(self) -> tuple[Any, ...]:
        """What the solver passes on to the user's functions."""
        given = self["args"]
        return () if given is None else given if isinstance(given, tuple) else (given,)

    def traced(
        self,
        function: Any,
        *examples: Any,
        finish: Body = numbers,
        args: Any = None,
        keywords: Any = None,
    ) -> UserFunction:
        passed = self.arguments if args is None else args
        self._functions.append(
            UserFunction(function, examples, finish, self._site, *passed, **keywords or {})
        )
        return self._functions[-1]

    def compiled(
        self, name: str, *examples: Any, as_it_is: bool = False, real: bool = False, **options: Any
    ) -> Any:
        """Trace the function that has this name, and have the solver call that. None if there is
        none.

        With `real`, a function that makes complex numbers of real ones is also called `as_it_is`,
        since the solver would hand those back to it.
        """
        if not callable(self[name]):
            return None
        function = self.traced(self[name], *examples, **options)
        traced = function.whole.function
        if (
            real
            and traced.result_types[0].dtype.kind == "c" != traced.parameter_types[0].dtype.kind
        ):
            return self.traced(self[name], *(x + 0j for x in examples), **options)
        self[name] = self[name] if as_it_is else function.on_host()
        return function

    @property
    def is_untraceable(self) -> bool:
        return bool(is_blamed(self._site))

    def plainly(self) -> Any:
        """The call as it was made, without a derivative."""
        if not host.is_possible():
            return dispatch.untaught(self.function, *self._original)
        reason = current_trace().lessons.reasons.get(self._site)
        return host.call(self.function, *self._original, reason=reason)

    def run(self, ruled: str = "", varying: Collection[str] = ()) -> Any:
        """What SciPy returns. `ruled` names the parts that the stand-in will give derivatives.

        The fields that are `varying` have a last axis whose length changes from call to call.
        """

        def larger(path: str, shape: Shape) -> Shape:
            is_varying = shape and path.strip("[']") in varying
            return (*shape[:-1], 2 * shape[-1] + 32) if is_varying else shape

        trace = current_trace()
        if trace.occasion.is_portable or not host.is_possible():
            with trace.only_tracing():
                return dispatch.untaught(self.function, *self._original)
        given = self.function, self._bound.args, self._bound.kwargs
        flat = tree.Flat()
        flat.add(given[1:])
        is_closed = all(x.is_pure and not x.whole.function.has_effects for x in self._functions)
        if is_closed and conversion.binding(flat.leaves) == Binding.CONSTANT:
            is_live = host.holds_objects(flat.atoms) or hides_traced(*flat.atoms)
            if not any(map(callable, flat.atoms)) and not is_live:
                return opaque.call_with_contents(_solve, given, {})
        problem = (
            f"of what {self.name} returns, only {ruled} can be differentiated" if ruled else ""
        )
        return host.call(_solve, given, {}, self.name, problem=problem, larger=larger)


def solver(*functions: Any) -> Callable[[F], F]:
    """Register `stand_in(call)` for these. They may have traced values in closures alone."""

    def serve(stand_in: Any, function: Any, /, *arguments: Any, **options: Any) -> Any:
        call = Solving(function, arguments, options)
        return call.plainly() if call.is_untraceable else stand_in(call)

    def add(stand_in: F) -> F:
        for function in functions:
            register(Use.ALWAYS, function)(functools.partial(serve, stand_in, function))
        return stand_in

    return add


def number(x: Any, dtype: Any = float) -> Any:
    """`x` as the Python number that a solver makes of it."""
    value: Value = conversion.value_of(x, dtype)
    return TracedArray(ops.reshape(value, ()), Kind.WEAK)


def vector(x: Any, dtype: Any = float) -> Any:
    value = conversion.value_of(x, dtype)
    return TracedArray(ops.reshape(value, [value.size]))
