"""Hoisting derivative ops out of loops whose trips differ only in their seeds."""

from __future__ import annotations

from dataclasses import replace

from zymase.ir import Function, Instruction, Value, Values, ops
from zymase.ir.analysis.activity import dependents
from zymase.ir.autodiff.wide.sweeps import MEMORY_BUDGET
from zymase.ir.batching import vectorize
from zymase.ir.builder import inline, replay
from zymase.ir.passes.dead_code import remove_dead_code


def hoist_derivatives(function: Function) -> Function:
    """Replace each such op by one wide op before the loop, of which each trip reads its row."""
    loops = (each.op for each in function.walk() if isinstance(each.op, ops.For))
    if not function.contains(ops.Derivative) or not any(
        isinstance(x.op, ops.Derivative) for op in loops for x in op.body.instructions
    ):
        return function

    def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
        if not instruction.op.regions:
            return None
        op = instruction.op.map_regions(hoist_derivatives)
        if isinstance(op, ops.For) and operands[0].constant is not None:
            count = int(operands[0].constant)
            if count > 1 and (calls := _independent_calls(op, count)):
                return _hoisted(op, count, calls, operands)
        return op.emit(*operands)

    return replay(function, visit)


def _independent_calls(loop: ops.For, count: int) -> dict[tuple[Value, ...], Function]:
    """For the results of each op that can be hoisted, the function that computes its operands."""
    body = loop.body
    if loop.is_ordered:
        return {}
    per_trip = dependents(body, [n == 0 for n in range(len(body.parameters))], smooth=False)
    early = {body.parameters[0], *body.parameters[loop.state.stop :]}
    prelude: list[Instruction] = []
    calls = {}
    for instruction in body.instructions:
        op, operands, results, _ = instruction
        if not all(x in early or x.constant is not None for x in operands):
            continue
        if isinstance(op, ops.Derivative) and results:
            nbytes = sum(y.type.nbytes for each in op.callee.walk() for y in each.results)
            shares_primals = per_trip.isdisjoint(op.split_operands(operands)[0])
            if shares_primals and count * op.width * nbytes <= MEMORY_BUDGET:
                calls[results] = remove_dead_code(Function(body.parameters, prelude, operands))
        elif not op.regions and not op.has_effects:
            prelude.append(instruction)
            early.update(results)
    return calls


def _hoisted(
    loop: ops.For, count: int, calls: dict[tuple[Value, ...], Function], operands: Values
) -> list[Value]:
    arguments = [ops.iota([count]), *operands[1:]]
    batched = [n == 0 for n in range(len(arguments))]
    wide = {}
    for op, _, results, _ in loop.body.instructions:
        if results in calls:
            assert isinstance(op, ops.Derivative)
            shadows = [slot.is_shadow for slot in op.operand_slots]
            primals, seeds = op.split_operands(
                vectorize(calls[results], count, batched, arguments, shadows)
            )
            width, lead = count * op.width, 1 + (op.width > 1)
            seeds = [ops.reshape(x, (width, *x.shape[lead:])) for x in seeds]
            wide[results] = replace(op, width=width).apply(primals, seeds)

    def step(trip: Value, *state: Value) -> list[Value]:
        def visit(instruction: Instruction, _: list[Value]) -> Values | None:
            if instruction.results not in wide:
                return None
            pairs = zip(wide[instruction.results].items(), instruction.results, strict=True)
            return [
                ops.row(ops.reshape(x, (count, *y.shape)), trip) if slot.is_shadow else x
                for (slot, x), y in pairs
            ]

        return inline(loop.body, [trip, *state, *operands[loop.state.stop :]], visit)

    return ops.loop_like(loop, operands, step, operands[loop.state])
