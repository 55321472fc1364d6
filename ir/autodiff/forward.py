"""Forward mode: each active instruction is followed by its tangent."""

from __future__ import annotations

import functools

from zymase.ir import Flags, Function, Instruction, Value, Values, ops, types_of
from zymase.ir.analysis.activity import active_values, decomposed
from zymase.ir.autodiff.packing import Form, forms, join, pack, packed_types, unpack
from zymase.ir.autodiff.reverse import TRANSFORMS
from zymase.ir.builder import Closure, build, closure, inline
from zymase.ir.ops.base import Tangents
from zymase.ir.ops.tangent import Tangent, strong_zero

Dual = tuple[Values, Tangents]


def push_forward(
    function: Function, primals: Values, tangents: Tangents, wanted: Flags | None = None
) -> Dual:
    """Emit `function` and the tangents of its `wanted` results."""
    seeded = [tangent is not None for tangent in tangents]
    function = decomposed(function, seeded)
    active = active_values(function, seeded, wanted or [True] * len(function.results))
    known: dict[Value, Tangent | None] = dict(zip(function.parameters, tangents, strict=True))

    def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
        op, given = instruction.op, [known.get(operand) for operand in instruction.operands]
        if active.isdisjoint(instruction.results) or not any(given):
            return None
        results, derived = dual(op, operands, given)
        for old, tangent in zip(instruction.results, derived, strict=True):
            if tangent is not None and not tangent.is_zero and old in active:
                known[old] = tangent
        return results

    with TRANSFORMS.provided():
        results = inline(function, primals, visit)
    return results, [known.get(result) for result in function.results]


@functools.singledispatch
def dual(op: ops.Op, operands: Values, tangents: Tangents) -> Dual:
    """Emit `op` and the tangents of its results. Each op with regions registers its own way."""
    assert isinstance(op, ops.Primitive), f"{op.name} has no forward derivative"
    results = op.emit(*operands)
    return results, op.forward(tangents, operands, results)


def _packed(function: Function, pair: Dual, layout: list[Form]) -> list[Value]:
    """Results and tangents as a region returns them. Widens `layout` in place to hold them."""
    results, tangents = pair
    layout[:] = join(layout or forms(tangents), forms(tangents))
    return [*results, *pack(tangents, function.result_types, layout)]


@dual.register(ops.If)
def _branch(op: ops.If, operands: Values, tangents: Tangents) -> Dual:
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


@dual.register(ops.Call)
def _call(op: ops.Call, operands: Values, tangents: Tangents) -> Dual:
    callee, given, count = op.callee, forms(tangents), len(operands)
    inputs = [*operands, *pack(tangents, callee.parameter_types, given)]
    if (key := (dual, *given, strong_zero.get())) not in callee.memo:
        made: list[Form] = []

        def body(*xs: Value) -> list[Value]:
            return _packed(
                callee, push_forward(callee, xs[:count], unpack(xs[count:], given)), made
            )

        callee.memo[key] = build(body, types_of(inputs), f"jvp_{callee.name}"), made
    derivative, layout = callee.memo[key]
    results = op.with_regions(derivative).emit(*inputs)
    return results[: len(layout)], unpack(results[len(layout) :], layout)


@dual.register(ops.Loop)
def _loop(op: ops.Loop, operands: Values, tangents: Tangents) -> Dual:
    start, stop = op.state.start, op.state.stop
    layout = forms(tangents[op.state])

    def step(*arguments: Value) -> list[Value]:
        carried = unpack(arguments[stop:], layout)
        pair = push_forward(
            op.body,
            [*arguments[:stop], *operands[stop:]],
            [*[None] * start, *carried, *tangents[stop:]],
        )
        return _packed(op.body, pair, layout)

    body: Closure | None = None
    assumed = None
    while body is None or assumed != layout:
        assumed = list(layout)
        shadows = packed_types(op.body.result_types, layout)
        body = closure(step, [*types_of(operands[:stop]), *shadows])
    state = [*operands[op.state], *pack(tangents[op.state], op.body.result_types, layout)]
    results = ops.loop_like(op, operands, body, state)
    return results[: op.state_size], unpack(results[op.state_size :], layout)
