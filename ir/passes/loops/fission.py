"""Loop fission: products that do not take part in a recurrence become one matrix product.

A recurrent net applies its input weights to all steps before the loop, and its adjoint sums the
outer products for its weights after the loop.
"""

from __future__ import annotations

from zymase.ir import Function, Instruction, Value, Values, ops
from zymase.ir.analysis.activity import dependents
from zymase.ir.analysis.effects import without_effects
from zymase.ir.analysis.uses import Uses
from zymase.ir.batching import vectorize
from zymase.ir.builder import inline
from zymase.ir.passes.dead_code import remove_dead_code
from zymase.ir.passes.driver import RuleSet
from zymase.ir.passes.loops.parallel import widest_batch

rules = RuleSet()

_FEWEST_TRIPS = 16
_SHORTEST_SIDE = 8
_MOST_STACKED = 2**20
"""The elements that one product's operands or results may take up for all trips."""


def _trips(op: ops.For, count: Value) -> int:
    return int(count.constant) if count.constant is not None and op.policy is None else 0


def _replacing(body: Function, arguments: Values, old: Value, new: Value | None) -> list[Value]:
    """Inline `body` with `new` for `old`. With None, the sum that reads `old` leaves it out."""

    def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
        if new is None and old in instruction.operands:
            return [operands[1 - instruction.operands.index(old)]]
        return [new] if new is not None and old in instruction.results else None

    return inline(body, arguments, visit)


def _independent_product(op: ops.For, trips: int) -> tuple[Value, Function] | None:
    """A product of a fixed matrix that does not depend on the state, and what computes it."""
    body, numbers = op.body, range(len(op.body.parameters))
    carried = dependents(body, [0 < n <= op.state_size for n in numbers], smooth=False)
    moving = dependents(body, [n == 0 for n in numbers], smooth=False)
    for each, factors, results, _ in body.instructions:
        if isinstance(each, ops.DotGeneral) and (y := results[0]) not in carried:
            fixed = [x for x in factors if x not in moving]
            if len(fixed) == 1 and _SHORTEST_SIDE <= y.size <= _MOST_STACKED // trips:
                needed = remove_dead_code(without_effects(body.returning([y])))
                is_plain = not needed.has_effects and not needed.contains(ops.RegionOp)
                if is_plain and fixed[0].size >= _SHORTEST_SIDE * y.size:
                    return y, needed
    return None


@rules(ops.For)
def hoist_products(op: ops.For, count: Value, *operands: Value) -> Values | None:
    trips, size = _trips(op, count), op.state_size
    if trips < _FEWEST_TRIPS or size == 0 or not op.body.contains(ops.DotGeneral):
        return None
    if (found := _independent_product(op, trips)) is None:
        return None
    y, needed = found
    mapped = [True, *[False] * len(operands)]
    if widest_batch(needed, mapped) < trips:
        return None
    (stack,) = vectorize(needed, trips, mapped, [ops.iota([trips]), *operands], [True])

    def step(n: Value, *now: Value) -> Values:
        return _replacing(op.body, [n, *now, *operands[size:]], y, ops.row(stack, n))

    return ops.for_loop(count, step, operands[:size])


def _outer_term(uses: Uses, total: Value, result: Value) -> tuple[Value, Value, Value] | None:
    """In a running sum that nothing else reads: an outer product, and its factors."""
    found = None
    while total is not result:
        reader = uses.only_reader(total)
        if reader is None or reader.op != ops.LooseAdd():
            return None
        term = reader.operands[1 - reader.operands.index(total)]
        (total,) = reader.results
        if term.op == ops.Multiply() and uses.only_reader(term):
            sides = {
                x.op.axes: x.operands[0]
                for x in term.operands
                if isinstance(x.op, ops.BroadcastInDim)
            }
            if sides.keys() == {(0,), (1,)}:
                found = term, sides[0,], sides[1,]
    return None if uses.positions(result) else found


@rules(ops.For)
def sink_outer_products(op: ops.For, count: Value, *operands: Value) -> Values | None:
    body, trips, size = op.body, _trips(op, count), op.state_size
    for n, y in enumerate(body.results if trips >= _FEWEST_TRIPS else ()):
        is_worth = y.ndim == 2 and min(y.shape) >= 2 * _SHORTEST_SIDE and body.results.count(y) == 1
        if is_worth and trips * sum(y.shape) <= _MOST_STACKED:
            if found := _outer_term(Uses(body), body.parameters[1 + n], y):
                break
    else:
        return None
    term, *factors = found
    extended = body.returning([*body.results, *factors])

    def step(trip: Value, *now: Value) -> Values:
        after = _replacing(extended, [trip, *now[:size], *operands[size:]], term, None)
        return [*after[:size], *map(ops.with_row, now[size:], [trip] * 2, after[size:])]

    blank = [ops.Blank(x.type.stacked(trips))() for x in factors]
    *state, left, right = ops.for_loop(count, step, [*operands[:size], *blank])
    state[n] = ops.LooseAdd()(state[n], ops.DotGeneral(((0,), (0,)))(left, right))
    return state
