"""Basic rules for regions: inlining, constant conditions, and loop-invariant code motion."""

from __future__ import annotations

import functools
from dataclasses import replace
from itertools import compress

from zymase.ir import Binding, Flags, Function, Instruction, Value, Values, ops
from zymase.ir.builder import inline, replay
from zymase.ir.constants import index_constant
from zymase.ir.passes.driver import RuleSet

rules = RuleSet()

Results = Values | None


@rules(ops.Call)
def inline_call(op: ops.Call, *operands: Value) -> Results:
    return None if isinstance(op, ops.SharedCall) else inline(op.callee, operands)


@rules(ops.If)
def decided_branch(op: ops.If, condition: Value, *operands: Value) -> Results:
    if condition.constant is None:
        return None
    return inline(op.on_true if condition.constant else op.on_false, operands)


@rules(ops.For)
def short_loop(op: ops.For, count: Value, *operands: Value) -> Results:
    if count.constant is None or count.constant > 1:
        return None
    if count.constant < 1:
        return operands[: op.state_size]
    return inline(op.body, [index_constant(0), *operands])


def _costs_nothing(op: ops.Op | None) -> bool:
    """Whether an op is best repeated inside a region, where it fuses and rules can match it."""
    return isinstance(op, ops.BroadcastInDim | ops.Iota | ops.Blank)


def _brought_in(value: Value) -> Value:
    """An outer value, for use in the region that is being built."""
    if value.op is not None and _costs_nothing(value.op):
        return value.op.emit(*value.operands)[0]
    return value


def _has_plain_invariants(invariants: Values) -> bool:
    opaque = {x for x in invariants if x.constant is None and not _costs_nothing(x.op)}
    return len(opaque) == len(invariants)


@rules(ops.If)
def show_operands_to_arms(op: ops.If, condition: Value, *operands: Value) -> Results:
    if _has_plain_invariants(operands):
        return None

    def arm(region: Function) -> list[Value]:
        return inline(region, map(_brought_in, operands))

    return ops.branch(condition, *(functools.partial(arm, region) for region in op.regions))


def _rebuilt(op: ops.Loop, operands: Values, body: Function, varies: Flags) -> list[Value]:
    """The loop with `body`, whose parameters match `operands`, and only the state that varies."""
    start, stop = op.state.start, op.state.stop

    def arguments(now: Values) -> list[Value]:
        carried = iter(now[start:])
        pairs = zip(varies, operands[op.state], strict=True)
        state = [next(carried) if flag else _brought_in(x) for flag, x in pairs]
        return [*now[:start], *state, *map(_brought_in, operands[stop:])]

    def step(*now: Value) -> list[Value]:
        return list(compress(inline(body, arguments(now)), varies))

    state = list(compress(operands[op.state], varies))
    if isinstance(op, ops.While):
        test, taken = op.test, len(op.test.parameters)
        final = ops.while_loop(
            lambda *now: inline(test, arguments(now)[:taken]), step, state, op.policy
        )
    else:
        final = ops.loop_like(op, operands, step, state)
    results = iter(final)
    return [
        next(results) if flag else x for flag, x in zip(varies, operands[op.state], strict=True)
    ]


@rules(ops.Loop)
def drop_constant_state(op: ops.Loop, *operands: Value) -> Results:
    """Turn unchanging state into invariants, and move constant or broadcast invariants into the
    body.
    """
    triples = zip(operands[op.state], op.body.parameters[op.state], op.body.results, strict=True)
    varies = [after is not before and after is not first for first, before, after in triples]
    if all(varies) and _has_plain_invariants(operands[op.state.stop :]):
        return None
    return _rebuilt(op, operands, op.body, varies)


def _at_first_failure(holds: Value, *details: Value) -> list[Value]:
    """The operands of the scalar check that fails in the same way."""
    flat = [ops.reshape(x, [holds.size]) for x in (holds, *details)]
    first = ops.reduce(ops.ReduceMin, ops.select(flat[0], holds.size - 1, ops.iota([holds.size])))
    return [ops.row(x, first) for x in flat]


@rules(ops.Loop)
def condense_invariant_checks(op: ops.Loop, *operands: Value) -> Results:
    """Reduce a check on an invariant array to a scalar one, so that the search for a failure is
    hoisted.
    """
    fixed = set(op.body.parameters[op.state.stop :])

    def is_repeated(instruction: Instruction) -> bool:
        if not isinstance(instruction.op, ops.Check):
            return False
        return instruction.operands[0] in fixed and instruction.operands[0].size > 1

    def visit(instruction: Instruction, given: list[Value]) -> Results:
        return instruction.op.emit(*_at_first_failure(*given)) if is_repeated(instruction) else None

    if not any(map(is_repeated, op.body.instructions)):
        return None
    return replace(op, body=replay(op.body, visit)).emit(*operands)


def _known_seeds(body: Function) -> set[Value]:
    """What the constant seeds of derivative ops are made from, which must stay in view."""
    found: set[Value] = set()
    for op, operands, results, _ in reversed(body.instructions):
        if isinstance(op, ops.Derivative):
            found.update(x for x in op.split_operands(operands)[1] if x.binding == Binding.CONSTANT)
        elif not found.isdisjoint(results):
            found.update(operands)
    return found


@rules(ops.Loop)
def hoist_invariants(op: ops.Loop, *operands: Value) -> Results:
    body, stop = op.body, op.state.stop
    surely_runs = isinstance(op, ops.For) and operands[0].constant is not None
    fixed = set(body.parameters[stop:])
    seeds = _known_seeds(body)
    outside, inside, hoisted = [], [], list[Value]()
    for instruction in body.instructions:
        kind = instruction.op
        movable = not kind.has_effects and (surely_runs or not kind.regions)
        movable = movable and all(
            x in fixed or x.constant is not None for x in instruction.operands
        )
        if movable:
            fixed.update(instruction.results)
            outside.append(instruction)
        if not movable or _costs_nothing(kind) or not seeds.isdisjoint(instruction.results):
            inside.append(instruction)
        else:
            hoisted += instruction.results
    if not hoisted:
        return None
    values = inline(Function(body.parameters[stop:], outside, hoisted), operands[stop:])
    leaner = Function([*body.parameters, *hoisted], inside, body.results)
    return _rebuilt(op, [*operands, *values], leaner, [True] * op.state_size)
