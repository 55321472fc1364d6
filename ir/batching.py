"""Batching: a function mapped over a leading axis that only some of its arguments have."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

from zymase.ir import Flags, Function, Instruction, Value, Values, ops
from zymase.ir.analysis.activity import dependent_results, dependents, region_sources
from zymase.ir.builder import Closure, build, closure, inline, share_captures
from zymase.ir.ops.custom import Custom, CustomJvp, CustomVjp, Root
from zymase.ir.ops.host import Callback


def vectorize(
    function: Function, size: int, batched: Flags, arguments: Values, wanted: Flags
) -> list[Value]:
    """Emit the mapped function. The `wanted` results get the axis, and must be all that need it."""
    return _Batch(size).call(function, batched, arguments, wanted)


@dataclass(frozen=True)
class _Batch:
    size: int
    lanes: Value | None = None
    """Which entries of the batch really get here, inside a branch or loop on which they differ."""

    def within(self, condition: Value) -> _Batch:
        return replace(self, lanes=condition if self.lanes is None else self.lanes & condition)

    def widen(self, values: Values, have: Flags, want: Flags) -> list[Value]:
        wide = [has or not wanted for has, wanted in zip(have, want, strict=True)]
        return ops.all_batched(self.size, wide, values)

    def call(
        self, function: Function, batched: Flags, arguments: Values, wanted: Flags
    ) -> list[Value]:
        mapped = dependents(function, batched, smooth=False)

        def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
            op, flags = instruction.op, [operand in mapped for operand in instruction.operands]
            if self.lanes is not None and isinstance(op, ops.Effect):
                op.in_lanes(self.lanes, ops.all_batched(self.size, flags, operands))
                return ()
            if self.lanes is not None and isinstance(op, Callback):
                return op.in_lanes(self.lanes, flags, operands)
            if not any(flags) and (self.lanes is None or not op.regions):
                return None
            if isinstance(op, ops.If):
                return self.branch(op, flags, operands, [y in mapped for y in instruction.results])
            if isinstance(op, ops.Call):
                return self.callee(op, flags, operands, [y in mapped for y in instruction.results])
            if isinstance(op, ops.Loop):
                return self.loop(op, flags, operands)
            if isinstance(op, Custom):
                return self.custom(op, flags, operands)
            return op.vectorize(self.size, flags, operands)

        results = inline(function, arguments, visit)
        return self.widen(results, [result in mapped for result in function.results], wanted)

    def callee(self, op: ops.Call, flags: Flags, operands: Values, wanted: Flags) -> Values:
        old = op.callee
        if self.lanes is not None:
            return self.call(old, flags, operands, wanted)
        if (key := (_Batch, self.size, *flags)) not in old.memo:
            types = [x.type for x in operands]
            old.memo[key] = build(lambda *xs: self.call(old, flags, xs, wanted), types, old.name)
        return op.with_regions(old.memo[key]).emit(*operands)

    def branch(self, op: ops.If, flags: Flags, operands: Values, wanted: Flags) -> list[Value]:
        condition, rest = operands[0], (flags[1:], operands[1:], wanted)
        if not flags[0]:
            arms = (functools.partial(self.call, arm, *rest) for arm in op.regions)
            return ops.branch(condition, *arms)
        on_true = self.within(condition).call(op.on_true, *rest)
        return _choose(condition, on_true, self.within(~condition).call(op.on_false, *rest))

    def loop(self, op: ops.Loop, flags: Flags, operands: Values) -> list[Value]:
        inner = region_sources(op, flags, smooth=False)
        ragged = (
            dependent_results(op.test, inner, False)[0] if isinstance(op, ops.While) else flags[0]
        )
        if ragged:  # Entries leave the loop at different trips, and then keep their state.
            inner[: op.state.stop] = [False] * op.state.start + [True] * op.state_size
        carried, invariants = inner[op.state], operands[op.state.stop :]
        state = self.widen(operands[op.state], flags[op.state], carried)

        def step(*now: Value) -> list[Value]:
            return self.call(op.body, inner, [*now, *invariants], carried)

        def partial_step(running: Value, *now: Value) -> list[Value]:
            after = self.within(running).call(op.body, inner, [*now, *invariants], carried)
            return _choose(running, after, now[op.state.start :])

        if isinstance(op, ops.For):
            count = operands[0]
            if not ragged:
                return ops.for_loop(count, step, state, op.bound, op.policy)
            if self.lanes is not None:
                count = ops.select(self.lanes, count, 0)
            return ops.for_loop(
                ops.reduce(ops.ReduceMax, count),
                lambda n, *now: partial_step(ops.repeated(n, self.size) < count, n, *now),
                state,
                op.bound,
                op.policy,
            )
        assert isinstance(op, ops.While)

        def goes_on(batch: _Batch, now: Values) -> Value:
            (holds,) = batch.call(op.test, inner, [*now, *invariants], [ragged])
            if batch.lanes is None:
                return holds
            return holds & (batch.lanes if ragged else ops.reduce(ops.ReduceOr, batch.lanes))

        if not ragged:
            return ops.while_loop(lambda *now: [goes_on(self, now)], step, state, op.policy)

        def step_and_test(running: Value, *now: Value) -> list[Value]:
            after = partial_step(running, *now)
            return [goes_on(self.within(running), after), *after]

        return ops.while_loop(
            lambda running, *_: [ops.reduce(ops.ReduceOr, running)],
            step_and_test,
            [goes_on(self, state), *state],
            op.policy,
        )[1:]

    def custom(self, op: Custom, flags: Flags, operands: Values) -> Values:
        """Batch the function and each of its rules, so that the rules still apply afterwards."""
        size, lanes = self.size, self.lanes
        count, wide = op.count, any(flags)
        own, arguments = flags[:count], operands[:count]
        outputs = [wide] * len(op.primal.results)

        def mapped(
            region: Function, takes: Flags, gives: Flags, finish: ops.Body = lambda *ys: ys
        ) -> Closure:
            pairs = zip(region.parameter_types, takes, strict=False)
            every, captured = [*takes, *flags[count:]], operands[count:]
            return closure(
                lambda *xs: finish(*self.call(region, every, [*xs, *captured], gives)),
                [x.stacked(size) if flag else x for x, flag in pairs],
            )

        def in_lanes(x: Value, is_batched: bool, otherwise: Value) -> Value:
            if lanes is None:
                return x
            live, axes = (lanes, [0]) if is_batched else (ops.reduce(ops.ReduceOr, lanes), [])
            return ops.select(ops.broadcast(live, x.shape, axes), x, otherwise)

        def gathered(*gradients: Value) -> list[Value]:
            return [
                x if flag == wide else ops.reduce_sum(in_lanes(x, True, ops.zeros(x.type)), [0])
                for x, flag in zip(gradients, own, strict=True)
            ]

        rules = []
        if isinstance(op, Root):
            arguments = ops.all_batched(size, own, arguments) if wide else arguments
            own, errors = outputs, [wide] * len(op.residual.results)
            rules = [mapped(op.residual, own, errors), mapped(op.step, [*own, *errors], own)]
        elif isinstance(op, CustomJvp):
            rules = [mapped(op.jvp, [*own, *own], outputs * 2)]
        elif isinstance(op, CustomVjp):
            # An inactive lane must contribute nothing to the gradient.
            stopped = map(ops.IgnoreDerivatives(), arguments)
            arguments = list(map(in_lanes, arguments, own, stopped))
            saved = dependent_results(op.fwd, flags, smooth=False)[len(outputs) :]
            rules = [
                mapped(op.fwd, own, [*outputs, *saved]),
                mapped(op.bwd, [*saved, *outputs], [wide] * count, gathered),
            ]
        regions, captured = share_captures(mapped(op.primal, own, outputs), *rules)
        for new, old in zip(regions, op.regions, strict=True):
            new.name = old.name
        return op.with_regions(*regions).emit(*arguments, *captured)


def _choose(condition: Value, first: Values, second: Values) -> list[Value]:
    pairs = zip(first, second, strict=True)
    return [ops.select(ops.broadcast(condition, a.shape, [0]), a, b) for a, b in pairs]
