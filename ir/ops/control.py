"""Calls, branches and loops. These hold structure only; the transforms know what to do with it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from zymase.ir import COUNTER, PREDICATE, Array, Function, Op, TensorType, Value, Values, types_of
from zymase.ir.builder import Closure, closure, inline, share_captures
from zymase.ir.interpret import interpret


def _require_count(name: str, count: object) -> None:
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
        raise ValueError(f"{name} must be a positive integer, not {count!r}")


@dataclass(frozen=True)
class Periodic:
    """Keep a loop's state every `period` steps, and redo the steps between when reversing."""

    period: int

    def __post_init__(self) -> None:
        _require_count("period", self.period)


@dataclass(frozen=True)
class Binomial:
    """Keep at most `slots` copies of a loop's state, placed so that few steps are redone."""

    slots: int

    def __post_init__(self) -> None:
        _require_count("slots", self.slots)


Policy: TypeAlias = Periodic | Binomial | None


class RegionOp(Op):
    """An op whose `Function` fields are its regions or its callee."""

    cheap = False

    @functools.cached_property
    def _region_names(self) -> tuple[str, ...]:
        return tuple(f.name for f in fields(self) if isinstance(getattr(self, f.name), Function))

    @property
    def regions(self) -> tuple[Function, ...]:
        return tuple(getattr(self, name) for name in self._region_names)

    def with_regions(self, *regions: Function) -> Self:
        changes: dict[str, Any] = dict(zip(self._region_names, regions, strict=True))
        return replace(self, **changes)

    def _anywhere(self, holds: Callable[[Op], bool]) -> bool:
        return any(holds(each.op) for region in self.regions for each in region.instructions)

    @functools.cached_property
    def has_effects(self) -> bool:
        return self._anywhere(lambda op: op.has_effects)

    @functools.cached_property
    def is_ordered(self) -> bool:
        return self._anywhere(lambda op: op.is_ordered)

    @functools.cached_property
    def evaluable(self) -> bool:
        return not self._anywhere(lambda op: op.is_ordered or not op.evaluable)

    def fold(self, arrays: Sequence[Array], types: Sequence[TensorType]) -> None:
        """Never: a region may run long."""

    def require_signature(
        self, region: Function, takes: Iterable[TensorType], gives: Iterable[TensorType]
    ) -> None:
        self.require(region.parameter_types == tuple(takes), f"operands do not fit @{region.name}")
        self.require(region.result_types == tuple(gives), f"@{region.name} returns other types")


class ControlFlow(RegionOp):
    """An op that only runs its regions. A pass that uses this interface need not know which op.

    Every region takes the operands from `first_argument` on. The results are those of the last of
    the `bodies` to run, or the initial `state` if none does.
    """

    first_argument: ClassVar[int] = 0
    steering: ClassVar[int] = 0
    """How many leading operands decide which regions run, or how often."""

    @property
    def bodies(self) -> tuple[Function, ...]:
        return self.regions

    @property
    def tests(self) -> tuple[Function, ...]:
        """The regions, after the `bodies`, whose one result decides whether to go on."""
        return self.regions[len(self.bodies) :]

    @property
    def state(self) -> slice:
        """The parameters of the regions that a body's results are fed back into."""
        return slice(0, 0)


class Call(ControlFlow):
    name = "func.call"
    callee: Function

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        self.require_signature(self.callee, types, self.callee.result_types)
        return self.callee.result_types

    def run(self, *arrays: Array) -> Sequence[Any]:
        return interpret(self.callee, arrays)


class SharedCall(Call):
    """A call that is not inlined, so that its callee is transformed and compiled only once."""


class If(ControlFlow):
    """Takes `(condition, *arguments)`, and passes the arguments to one of the two regions."""

    name = "stablehlo.if"
    first_argument = steering = 1
    on_true: Function
    on_false: Function

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        self.require(types[:1] == (PREDICATE,), "the condition must be a boolean scalar")
        for region in self.regions:
            self.require_signature(region, types[1:], self.on_true.result_types)
        return self.on_true.result_types

    def run(self, *arrays: Array) -> Sequence[Any]:
        return interpret(self.on_true if arrays[0] else self.on_false, arrays[1:])


class Loop(ControlFlow):
    """`body` maps the state, followed by the loop's invariants, to the next state."""

    name = "stablehlo.while"
    body: Function
    policy: Policy = field(default=None, kw_only=True)

    @property
    def state_size(self) -> int:
        return len(self.body.results)

    @property
    def bodies(self) -> tuple[Function, ...]:
        return (self.body,)

    @property
    def state(self) -> slice:
        return slice(self.steering, self.steering + self.state_size)


class For(Loop):
    """Takes `(count, *state, *invariants)`. The body gets the trip's number in place of `count`."""

    steering = 1
    bound: int | None = None
    """A number that `count` is known not to exceed."""

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        self.require(types[:1] == (COUNTER,), "the count must be an i64 scalar")
        self.require_signature(self.body, types, types[1 : 1 + self.state_size])
        return self.body.result_types

    def run(self, *arrays: Array) -> Sequence[Any]:
        state, invariants = list(arrays[1 : 1 + self.state_size]), arrays[1 + self.state_size :]
        for trip in range(int(arrays[0])):
            state = interpret(self.body, [np.asarray(trip), *state, *invariants])
        return state


class While(Loop):
    """Takes `(*state, *invariants)`, as `test` and `body` do."""

    test: Function

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        self.require_signature(self.test, types, [PREDICATE])
        self.require_signature(self.body, types, types[: self.state_size])
        return self.body.result_types

    def run(self, *arrays: Array) -> Sequence[Any]:
        state, invariants = list(arrays[: self.state_size]), arrays[self.state_size :]
        while interpret(self.test, [*state, *invariants])[0]:
            state = interpret(self.body, [*state, *invariants])
        return state


Body: TypeAlias = Callable[..., Iterable[Value]]


def _recorded(body: Body | Closure, types: Iterable[TensorType] = ()) -> Closure:
    return body if isinstance(body, Closure) else closure(body, types)


def branch(condition: Value, on_true: Body | Closure, on_false: Body | Closure) -> list[Value]:
    regions, captured = share_captures(_recorded(on_true), _recorded(on_false))
    return list(If(*regions).emit(condition, *captured))


def for_loop(
    count: Value,
    body: Body | Closure,
    state: Values,
    bound: int | None = None,
    policy: Policy = None,
) -> list[Value]:
    """`body(trip, *state)` gives the next state."""
    function, captured = _recorded(body, [COUNTER, *types_of(state)])
    if count.constant is not None:
        bound = max(int(count.constant), 0)
    return list(For(function, bound, policy=policy).emit(count, *state, *captured))


def while_loop(
    test: Body | Closure, body: Body | Closure, state: Values, policy: Policy = None
) -> list[Value]:
    """`test(*state)` gives a list of one predicate, and `body(*state)` the next state."""
    types = types_of(state)
    (step, goes_on), captured = share_captures(_recorded(body, types), _recorded(test, types))
    return list(While(step, goes_on, policy=policy).emit(*state, *captured))


def loop_like(op: Loop, operands: Values, body: Body | Closure, state: Values) -> list[Value]:
    """A loop that makes the same trips as `op`, with more state after the original."""
    if isinstance(op, For):
        return for_loop(operands[0], body, state, op.bound, op.policy)
    assert isinstance(op, While)

    def test(*now: Value) -> list[Value]:
        return inline(op.test, [*now[: op.state_size], *operands[op.state_size :]])

    return while_loop(test, body, state, op.policy)
