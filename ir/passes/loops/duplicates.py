"""Merging loop state, and results of branches, that are always equal.

Each derivative doubles a loop's state. Along one direction most of the copies are equal, so this
keeps the state linear in the order of the derivative.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from zymase.ir import Value, Values, ops
from zymase.ir.builder import current_builder, inline
from zymase.ir.passes.driver import Rewriter, RuleSet

rules = RuleSet()


def _leaders(keys: Iterable[Hashable]) -> list[int]:
    """For each key, the position of the first that equals it."""
    first: dict[Hashable, int] = {}
    return [first.setdefault(key, n) for n, key in enumerate(keys)]


@rules(ops.If)
def share_equal_results(op: ops.If, *operands: Value) -> Values | None:
    leaders = _leaders(zip(op.on_true.results, op.on_false.results, strict=True))
    kept = sorted(set(leaders))
    if len(kept) == len(leaders):
        return None
    arms = (arm.returning(arm.results[n] for n in kept) for arm in op.regions)
    results = dict(zip(kept, op.with_regions(*arms).emit(*operands), strict=True))
    return [results[n] for n in leaders]


@rules(ops.Loop)
def share_equal_state(op: ops.Loop, *operands: Value) -> Values | None:
    """Find equal state optimistically: assume that what starts equal stays so, then refine."""
    start, stop, builder = op.state.start, op.state.stop, current_builder()
    assert isinstance(builder, Rewriter)
    leaders, assumed = _leaders(operands[op.state]), None
    while leaders != assumed:
        if len(set(leaders)) == len(leaders):
            return None
        with Rewriter(builder.rules) as trial:
            now = trial.parameters(op.body.parameter_types)
            after = inline(op.body, [*now[:start], *(now[start + n] for n in leaders), *now[stop:]])
        assumed, leaders = leaders, _leaders(zip(leaders, after, strict=True))
    kept = sorted(set(leaders))

    def spread(state: Values) -> list[Value]:
        found = dict(zip(kept, state, strict=True))
        return [found[n] for n in leaders]

    def arguments(now: Values) -> list[Value]:
        return [*now[:start], *spread(now[start:]), *operands[stop:]]

    def step(*now: Value) -> list[Value]:
        after = inline(op.body, arguments(now))
        return [after[n] for n in kept]

    state = [operands[start + n] for n in kept]
    if isinstance(op, ops.While):
        test = op.test
        return spread(
            ops.while_loop(lambda *now: inline(test, arguments(now)), step, state, op.policy)
        )
    return spread(ops.loop_like(op, operands, step, state))
