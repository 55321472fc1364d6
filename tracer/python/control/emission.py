"""Emitting a traced loop, and the policy by which it will be reversed."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

from zymase.ir import COUNTER, Binding, Function, Value, Values, ops, types_of
from zymase.ir.analysis.activity import dependent_results
from zymase.ir.analysis.effects import without_effects
from zymase.ir.analysis.induction import state_ranges
from zymase.ir.analysis.integers import Integers, origin
from zymase.ir.analysis.uses import used_parameters
from zymase.ir.builder import Closure, build, closure, inline
from zymase.ir.passes.dead_code import remove_dead_code
from zymase.tracer.arrays.conversion import known_value
from zymase.tracer.state.bounds import bounds
from zymase.tracer.state.trace import current_region
from zymase.tracer.user_code import located, refusal

Step = Callable[..., list[Value]]

_USEFUL_BOUND = 2**24
_MOST_COUNTED = 2**20

current_policy: ContextVar[ops.Policy] = ContextVar("checkpointing", default=None)


@contextlib.contextmanager
def checkpointing(policy: ops.Periodic | ops.Binomial) -> Iterator[None]:
    """Set how the loops that are traced inside the `with` block are reversed."""
    if not isinstance(policy, ops.Periodic | ops.Binomial):
        raise located(TypeError(f"the policy must be Periodic(n) or Binomial(n), not {policy!r}"))
    token = current_policy.set(policy)
    try:
        yield
    finally:
        current_policy.reset(token)


class Rows(NamedTuple):
    """In which row of a stack each trip puts its value. Those that keep none share the last."""

    table: Value
    height: int


@dataclass
class TracedLoop:
    """`body` maps `(trip, *state)` to the next state, and to values to collect from each trip.

    The loop runs while the trip is below `count`, and while the state at position `flag` is true.
    """

    body: Closure
    state: Values
    count: Value | None
    flag: int | None

    def emit(self, rows: Sequence[Rows | None]) -> list[Value]:
        """The final state, then the collected values, stacked.

        `rows` may say for each of those in which row each trip's goes. By default it has its own.
        The results that follow from constants, such as counters, can be had while tracing.
        """
        results = self._emit(rows, *self._operands)
        are_fixed = all(x is None or x.table.constant is not None for x in rows)
        if are_fixed and any(x.binding != Binding.CONSTANT for x in self._operands):
            early = self._ahead(functools.partial(self._emit, rows), Binding.CONSTANT)
            for result, source in zip(results, early, strict=True):
                if source is not None:
                    result.binding, current_region().sources[result] = source.binding, source
        return results

    def collected_ahead(self, values: Values) -> list[Value]:
        """What these values of the body are on each trip."""
        function, size = self.body.function, len(self.state)
        body = self.body._replace(function=function.returning([*function.results[:size], *values]))
        emit = functools.partial(replace(self, body=body)._emit, [None] * len(values))
        return self._beforehand(lambda *given: emit(*given)[size:])

    def trips_ahead(self) -> int:
        """How many trips the loop makes."""

        def counted(*given: Value) -> list[Value]:
            if self.flag is None:
                return [given[-1]]
            most = ops.index_constant(_MOST_COUNTED)
            limit = most if self.count is None else ops.Minimum()(given[-1], most)
            return self._while(limit, given)[:1]

        trips = int(known_value(self._beforehand(counted)[0], "the number of a loop's trips"))
        if trips >= _MOST_COUNTED:
            raise refusal(
                f"a loop appends to a list on {_MOST_COUNTED:,} trips or more. Fill an array"
            )
        return max(trips, 0)

    def may_outgrow(self, checks: Collection[ops.Op]) -> bool:
        """Whether one of these checks on Python's integers may fail, and unrolling could avoid it.

        Products of the counter of an enclosing rolled loop are for that loop to judge.
        """
        scalars = [x for x in self._operands if x.type == COUNTER]
        is_inner = any(x.binding == Binding.RUN_TIME and origin(x).op is None for x in scalars)

        def fails(function: Function, integers: Integers) -> bool:
            for op, operands, _, _ in function.instructions:
                if op in checks:
                    is_bounded = len(operands) > 1 and (
                        is_inner or integers.bounds(operands[1])[1] < 2**63 - 1
                    )
                    if not is_bounded:
                        return True
                elif op.regions:
                    inner = integers.inside(op, operands)
                    if isinstance(op, ops.Loop):
                        for x, limits in state_ranges(op, operands, integers, inner).items():
                            inner.narrow(x, limits)
                    if any(fails(region, inner) for region in op.regions):
                        return True
            return False

        return fails(closure(lambda: self._while(None, self._operands)).function, Integers())

    def _beforehand(self, emit: Step) -> list[Value]:
        """The results of `emit(*operands)`. If they depend on data, the loop is run twice."""
        found = [x for x in self._ahead(emit, Binding.ON_DEMAND) if x is not None]
        function = remove_dead_code(without_effects(build(emit, types_of(self._operands))))
        if len(found) == len(function.results):
            return found
        if function.has_effects:
            raise refusal("a call into Python decides how often a loop appends to a list")
        return inline(function, self._operands)

    def _ahead(self, emit: Step, latest: Binding) -> list[Value | None]:
        """The results of `emit(*operands)` that need no operand which binds after `latest`.

        They belong to no function: they serve only to be evaluated.
        """
        function = build(emit, types_of(self._operands))
        late = [x.binding > latest for x in self._operands]
        early = [not flag for flag in dependent_results(function, late, smooth=False)]
        part = without_effects(function.returning(compress(function.results, early)))
        call = ops.Call(remove_dead_code(part))
        needs = zip(self._operands, used_parameters(call.callee), late, strict=True)
        given = tuple(x if used and not flag else ops.zeros(x.type) for x, used, flag in needs)
        binding = max((x.binding for x in given), default=Binding.CONSTANT)
        values = (Value(y, None, binding, call, given, n) for n, y in enumerate(part.result_types))
        return [next(values) if flag and call.evaluable else None for flag in early]

    @property
    def _operands(self) -> list[Value]:
        return [*self.state, *self.body.captured, *([] if self.count is None else [self.count])]

    def _step(self, rows: Sequence[Rows | None], given: Values) -> Step:
        size = len(self.state)
        captured = given[size : size + len(self.body.captured)]

        def step(trip: Value, *now: Value) -> list[Value]:
            after = inline(self.body.function, [trip, *now[:size], *captured])
            places = (trip if x is None else ops.row(x.table, trip) for x in rows)
            return [*after[:size], *map(ops.with_row, now[size:], places, after[size:])]

        return step

    def _while(self, limit: Value | None, given: Values) -> list[Value]:
        """The number of trips made, then the final state."""
        flag, step = self.flag, self._step([], given)
        assert flag is not None
        return ops.while_loop(
            lambda trip, *now: [now[flag] if limit is None else now[flag] & (trip < limit)],
            lambda trip, *now: [trip + 1, *step(trip, *now)],
            [ops.index_constant(0), *given[: len(self.state)]],
            current_policy.get(),
        )

    def _emit(self, rows: Sequence[Rows | None], *given: Value) -> list[Value]:
        size, count = len(self.state), self.count
        limit = count if count is None or count.constant is not None else given[-1]
        if self.flag is not None:
            return self._while(limit, given)[1:]
        assert count is not None and limit is not None
        bound = max(bounds(count)[1], 0)
        stacks = [
            ops.zeros(type.stacked(bound if table is None else table.height))
            for type, table in zip(self.body.function.result_types[size:], rows, strict=True)
        ]
        step, useful = self._step(rows, given), bound if bound <= _USEFUL_BOUND else None
        return ops.for_loop(limit, step, [*given[:size], *stacks], useful, current_policy.get())
