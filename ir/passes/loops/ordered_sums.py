"""Vectorising a loop that adds up floats, without changing the order of its additions.

The terms of all trips are computed at once, and an `OrderedSum` then adds them one by one.
"""

from __future__ import annotations

from zymase.ir import Instruction, Value, Values, ops
from zymase.ir.passes.driver import RuleSet

rules = RuleSet()


class Terms:
    """What one trip adds to the state `before`, collected as the loop's body is replayed."""

    def __init__(self, before: Value) -> None:
        self._shape = before.shape
        self._added: dict[Value, list[Value]] = {before: []}
        """For each value that carries the sum, stacks of the terms that it has taken in."""

    def visit(self, instruction: Instruction, operands: Values) -> None:
        op, old, results, _ = instruction
        flags = [x in self._added for x in old]
        if not any(flags):
            return
        so_far = self._added[old[flags.index(True)]]
        if isinstance(op, ops.Select):
            so_far = self._chosen(operands[0], so_far, self._added[old[2]])
        elif not isinstance(op, ops.Reshape):
            term = operands[flags[0]]
            count = term.shape[0] if isinstance(op, ops.OrderedSum) else 1
            term = -term if isinstance(op, ops.Subtract) else term
            so_far = [*so_far, ops.reshape(term, (count, *self._shape))]
        self._added[results[0]] = so_far

    def _chosen(self, condition: Value, first: list[Value], second: list[Value]) -> list[Value]:
        """The terms of the arm that is not taken become `-0.0`, which changes no sum."""
        shared = 0
        while shared < min(len(first), len(second)) and first[shared] is second[shared]:
            shared += 1
        taken, terms = ops.reshape(condition, self._shape), first[:shared]
        for holds, arm in ((taken, first), (~taken, second)):
            terms += [
                ops.select(ops.repeated(holds, x.shape[0]), x, -ops.zeros(x.type))
                for x in arm[shared:]
            ]
        return terms

    def of(self, after: Value) -> Value:
        return ops.concatenate(self._added[after])


def added_in_order(start: Value, lanes: Value) -> Value:
    """`lanes` has the stacked terms of each trip."""
    trips, each, *_ = lanes.shape
    return ops.OrderedSum()(start, ops.reshape(lanes, (trips * each, *start.shape)))


@rules(ops.OrderedSum)
def sum_of_derivatives(op: ops.OrderedSum, start: Value, terms: Value) -> Value | None:
    """Entries of a derivative have no promised bits, and their plain sum can be planned."""
    source = terms
    while isinstance(source.op, ops.Read | ops.View):
        source = source.operands[0]
    if isinstance(source.op, ops.Derivative) and source.op.result_slots[source.index].is_shadow:
        return ops.LooseAdd()(start, ops.reduce_sum(terms, (0,)))
    return None
