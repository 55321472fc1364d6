"""Sorting with any comparator. The order is found first, and the operands are gathered by it."""

from __future__ import annotations

from zymase.ir import INDEX, Value, Values, ops
from zymase.ir.analysis.activity import dependents
from zymase.ir.builder import Closure
from zymase.runtime.mlir.importers import bodies
from zymase.runtime.mlir.importers.elementwise import total_order
from zymase.runtime.mlir.node import Node, imports


def _order(key: Value, descending: bool) -> Value:
    return ops.ArgSort()((-key if key.type.inexact else ~key) if descending else key)


def _order_by_key(comparator: Closure, xs: Values) -> Value | None:
    """For a comparator of the form `key(a) < key(b)` or `key(a) > key(b)`."""
    function = comparator.function
    test = function.results[0]
    if not isinstance(test.op, ops.Compare) or test.op.direction not in ("LT", "GT"):
        return None
    for side, operand in enumerate(test.operands):
        others = [n % 2 != side and n < 2 * len(xs) for n in range(len(function.parameters))]
        if operand in dependents(function, others, smooth=False):
            return None
    keys = comparator._replace(function=function.returning(test.operands))
    left, right = bodies.apply(keys, *(x for x in xs for _ in range(2)))
    return _order(left, test.op.direction == "GT") if left is right else None


def _order_by_network(comparator: Closure, xs: Values) -> Value:
    """A bitonic network whose comparisons all point one way, so that it serves any length."""
    shape, last = xs[0].shape, xs[0].ndim - 1
    masks = [
        mask
        for stage in range(1, (shape[-1] - 1).bit_length() + 1)
        for mask in (2**stage - 1, *(2**n for n in reversed(range(stage - 1))))
    ]

    def precedes(a: Values, b: Values) -> Value:
        return bodies.apply(comparator, *(x for pair in zip(a, b, strict=True) for x in pair))[0]

    def exchange(trip: Value, own: Value) -> list[Value]:
        place = ops.iota(shape, last)
        partner = place ^ ops.broadcast_to(ops.row(ops.constant(masks, INDEX), trip), shape)
        other = ops.take(own, partner, last)
        a, b = ([ops.take(x, order, last) for x in xs] for order in (own, other))
        before, after = precedes(a, b), precedes(b, a)
        first = ops.select(before.eq(after), own < other, before)
        return [ops.select(first.eq(place < partner) | (partner >= shape[-1]), own, other)]

    return ops.for_loop(ops.index_constant(len(masks)), exchange, [ops.iota(shape, last)])[0]


@imports("stablehlo.sort")
def _sort(node: Node, *operands: Value) -> Values:
    axis, comparator = node.get("dimension", -1), node.region()
    if not operands[0].size or operands[0].shape[axis] == 1:
        return operands
    xs = [ops.move_axis(x, axis, -1) for x in operands]
    order = _order_by_key(comparator, xs)
    if order is None:
        order = _order_by_network(comparator, xs)
    return [ops.move_axis(ops.take(x, order, x.ndim - 1), -1, axis) for x in xs]


@imports("chlo.top_k")
def _top_k(node: Node, x: Value) -> Values:
    order = ops.slice_axis(_order(total_order(x), True), x.ndim - 1, 0, node.type.shape[-1])
    return ops.take(x, order, x.ndim - 1), ops.convert(order, node.types[1].dtype)
