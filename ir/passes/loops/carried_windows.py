"""Shrinking loop state to the one window that every trip touches, as in `c[i, j] += a[k]`."""

from __future__ import annotations

import math

from zymase.ir import Instruction, Shape, Value, Values, ops
from zymase.ir.analysis.integers import Integers
from zymase.ir.analysis.tiles import Accesses, Tile, access_within
from zymase.ir.builder import Environment, inline
from zymase.ir.constants import index_constant
from zymase.ir.passes.driver import RuleSet

rules = RuleSet()


@rules(ops.For)
def carry_only_the_window(op: ops.For, count: Value, *operands: Value) -> Values | None:
    body, accesses = op.body, Accesses(op, Integers())
    tiles: dict[int, Tile] = {}
    places: dict[Value, Shape] = {}
    for n, (before, after) in enumerate(zip(body.parameters[op.state], body.results, strict=True)):
        found = accesses.confined(before, after)
        if found and 2 * math.prod(found[0].sizes) <= before.size:
            tiles[n] = found[0]
            places.update(found[1])
    if not tiles:
        return None
    state, invariants = list(operands[: op.state_size]), operands[op.state_size :]
    outer = Environment()
    outer.bind(body.parameters[op.state.stop :], invariants)
    starts = {n: tile.at(outer, index_constant(0)) for n, tile in tiles.items()}
    for n, tile in tiles.items():
        state[n] = ops.DynamicSlice(tile.sizes)(state[n], *starts[n])

    def visit(instruction: Instruction, given: list[Value]) -> Values | None:
        offsets = places.get(instruction.results[0]) if instruction.results else None
        return None if offsets is None else [access_within(instruction, given, offsets)]

    final = ops.loop_like(op, [count], lambda *now: inline(body, [*now, *invariants], visit), state)
    for n in tiles:
        final[n] = ops.DynamicUpdateSlice()(operands[n], final[n], *starts[n])
    return final
