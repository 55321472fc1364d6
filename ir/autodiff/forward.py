"""Forward mode: each active instruction is followed by its tangent."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from zymase.ir import ops
from zymase.ir.analysis.activity import active_values, decomposed
from zymase.ir.autodiff import custom_rules
from zymase.ir.autodiff.packing import Form, forms, join, pack, packed_types, unpack
from zymase.ir.builder import Closure, closure, inline
from zymase.ir.core import Function, Instruction, Value, types_of
from zymase.ir.ops.base import Tangents
from zymase.ir.ops.custom import Custom
from zymase.ir.ops.tangent import Tangent

Dual = tuple[Sequence[Value], Tangents]


def push_forward(
    function: Function,
    primals: Sequence[Value],
    tangents: Tangents,
    wanted: Sequence[bool] | None = None,
) -> Dual:
    """Emit `function` and the tangents of its `wanted` results."""
    seeded = [tangent is not None for tangent in tangents]
    function = decomposed(function, seeded)
    active = active_values(function, seeded, wanted or [True] * len(function.results))
    known: dict[Value, Tangent | None] = dict(zip(function.parameters, tangents, strict=True))

    def visit(instruction: Instruction, operands: list[Value]) -> Sequence[Value] | None:
        op, given = instruction.op, [known.get(operand) for operand in instruction.operands]
        if active.isdisjoint(instruction.results) or not any(given):
            return None
        if isinstance(op, ops.If):
            results, derived = _branch(op, operands, given)
        elif isinstance(op, ops.Loop):
            results, derived = _loop(op, operands, given)
        elif isinstance(op, Custom):
            results, derived = custom_rules.push_forward(op, operands, given)
        else:
            results = op.emit(*operands)
            derived = op.forward(given, operands, results)
        for old, tangent in zip(instruction.results, derived, strict=True):
            if tangent is not None and not tangent.is_zero and old in active:
                known[old] = tangent
        return results

    results = inline(function, primals, visit)
    return results, [known.get(result) for result in function.results]


def _packed(function: Function, dual: Dual, layout: list[Form]) -> list[Value]:
    """Results and tangents as a region returns them. Widens `layout` in place to hold them."""
    results, tangents = dual
    layout[:] = join(layout or forms(tangents), forms(tangents))
    return [*results, *pack(tangents, function.result_types, layout)]


def _branch(op: ops.If, operands: Sequence[Value], tangents: Tangents) -> Dual:
    layout: list[Form] = []

    def arm(region: Function) -> list[Value]:
        return _packed(region, push_forward(region, operands[1:], tangents[1:]), layout)

    on_true = closure(functools.partial(arm, op.on_true))
    first = list(layout)
    on_false = closure(functools.partial(arm, op.on_false))
    if layout != first:
        on_true = closure(functools.partial(arm, op.on_true))
    results = ops.branch(operands[0], on_true, on_false)
    return results[: len(layout)], unpack(results[len(layout) :], layout)


def _loop(op: ops.Loop, operands: Sequence[Value], tangents: Tangents) -> Dual:
    start, stop = op.state.start, op.state.stop
    layout = forms(tangents[op.state])

    def step(*arguments: Value) -> list[Value]:
        carried = unpack(arguments[stop:], layout)
        dual = push_forward(
            op.body,
            [*arguments[:stop], *operands[stop:]],
            [*[None] * start, *carried, *tangents[stop:]],
        )
        return _packed(op.body, dual, layout)

    body: Closure | None = None
    assumed = None
    while body is None or assumed != layout:
        assumed = list(layout)
        shadows = packed_types(op.body.result_types, layout)
        body = closure(step, [*types_of(operands[:stop]), *shadows])
    state = [*operands[op.state], *pack(tangents[op.state], op.body.result_types, layout)]
    results = ops.loop_like(op, operands, body, state)
    return results[: op.state_size], unpack(results[op.state_size :], layout)
