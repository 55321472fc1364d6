"""Calls, batches, branches and loops."""

from __future__ import annotations

import math
from typing import Any

from zymase.ir import IRError, Value, Values, ops
from zymase.ir.builder import Closure, inline, share_captures
from zymase.runtime.mlir.importers.counting import counted
from zymase.runtime.mlir.importers.own import can_read, importer_of
from zymase.runtime.mlir.node import Node, imports


@imports("func.call")
def _call(node: Node, *operands: Value) -> Values:
    return ops.Call(node.callee("callee")).emit(*operands)


@imports("stablehlo.composite")
def _composite(node: Node, *operands: Value) -> Any:
    """One that we know keeps its own derivative, rather than that of an approximation."""
    name = node["name"]
    name = f"@{name}" if name.startswith("zymase.") else name
    if not name.startswith(("@", "chlo.", ops.IgnoreDerivatives.name)) or not can_read(name):
        return ops.Call(node.callee("decomposition")).emit(*operands)
    has_attributes = "composite_attributes" in node
    node.name, node.attributes = (
        name,
        node.attributes["composite_attributes"] if has_attributes else {},
    )
    return importer_of(name)(node, *operands)


@imports(ops.Batch.name)
def _batch(node: Node, *operands: Value) -> Values:
    shape = node["batch_shape"]
    if not isinstance(shape, tuple) or not all(type(n) is int and n >= 0 for n in shape):
        raise IRError("batch_shape must be a list of lengths, as in [2, 3]")
    return ops.Batch(node.callee("fn"), shape).emit(*operands)


@imports("stablehlo.if")
def _if(node: Node, condition: Value) -> Values:
    return ops.branch(condition, node.region(0), node.region(1))


@imports("stablehlo.case")
def _case(node: Node, index: Value) -> Values:
    """Import `case` as a binary search of `If`s. An index out of range picks the last arm."""
    arms = [node.region(n) for n in range(len(node.operation.regions))]

    def among(first: int, stop: int) -> list[Value]:
        if stop - first == 1:
            return inline(*arms[first])
        middle = (first + stop) // 2
        below = (index >= 0) & (index < middle)
        return ops.branch(below, lambda: among(first, middle), lambda: among(middle, stop))

    return among(0, len(arms))


def _policy(node: Node, trips: int | None) -> ops.Policy:
    """Enzyme's `checkpoint_period` is a segment's length, or with the binomial scheme its slots."""
    if "zymase.period" in node:
        return ops.Periodic(node["zymase.period"])
    if "zymase.slots" in node:
        return ops.Binomial(node["zymase.slots"])
    for prefix in ("enzyme", "enzymexla"):
        if node.get(f"{prefix}.enable_checkpointing", False) is not False:
            count = node.get(f"{prefix}.checkpoint_period") or max(math.isqrt(trips or 4096), 1)
            is_binomial = node.get(f"{prefix}.binomial_checkpointing", False) is not False
            return (ops.Binomial if is_binomial else ops.Periodic)(count)
    return None


@imports("stablehlo.while")
def _while(node: Node, *state: Value) -> Values:
    (body, test), captured = share_captures(node.region(1), node.region(0))
    loop = ops.While(body, test, policy=_policy(node, None))
    if "zymase.uncounted" not in node and (
        results := counted(node, loop, state, captured, _policy)
    ):
        return results
    return ops.while_loop(Closure(test, captured), Closure(body, captured), state, loop.policy)
