"""An inner loop writes its tape straight into the outer loop's, and so only its true length."""

from __future__ import annotations

from zymase.ir import Function, Instruction, Value, Values, ops
from zymase.ir.analysis.uses import Uses
from zymase.ir.builder import Environment, build, inline, replay
from zymase.ir.passes.dead_code import remove_dead_code


def _writes(body: Function, position: int) -> set[Value]:
    """The updates of a tape. Empty unless the body does nothing else with it."""
    uses, tape, found = Uses(body), body.parameters[1 + position], set()
    while tape is not body.results[position]:
        reader = uses.only_reader(tape)
        if (
            reader is None
            or reader.op != ops.DynamicUpdateSlice()
            or reader.operands[0] is not tape
        ):
            return set()
        found.add(tape := reader.results[0])
    return found if not uses.positions(tape) and body.results.count(tape) == 1 else set()


def _nested_tapes(function: Function) -> dict[Value, Instruction]:
    """Tapes that a loop fills from blank, each with the update that copies it into a larger one."""
    uses, given, found = Uses(function), set(function.parameters), {}
    for each in function.instructions:
        if each.op == ops.DynamicUpdateSlice():
            outer, slab, *starts = each.operands
            y = slab.operands[0] if isinstance(slab.op, ops.Reshape) else slab
            if (
                isinstance(y.op, ops.For)
                and isinstance(y.operands[1 + y.index].op, ops.Blank)
                and all(uses.only_reader(x) for x in (outer, slab, y))
                and all(x in given or x.constant is not None for x in (outer, *starts))
                and slab.shape[-y.ndim :] == outer.shape[-y.ndim :] == y.shape
                and _writes(y.op.body, y.index)
            ):
                found[y] = each
    return found


def _writing_through(op: ops.For, operands: Values, targets: dict[int, list[Value]]) -> Values:
    """`targets` has, for some of the state, the larger tape followed by where to write in it."""
    places = {y: target[1:] for n, target in targets.items() for y in _writes(op.body, n)}

    def visit(instruction: Instruction, given: list[Value]) -> Values | None:
        if not instruction.results or (lead := places.get(instruction.results[0])) is None:
            return None
        tape, entry, *starts = given
        entry = entry.operands[0] if isinstance(entry.op, ops.Reshape) else entry
        shape = (*[1] * len(lead), *given[1].shape)
        return instruction.op.emit(tape, ops.reshape(entry, shape), *lead, *starts)

    state = [targets[n][0] if n in targets else x for n, x in enumerate(operands[op.state])]
    return ops.loop_like(
        op, operands, lambda *now: inline(op.body, [*now, *operands[op.state.stop :]], visit), state
    )


def share_tapes(function: Function) -> Function:
    if not function.contains(ops.Blank):
        return function
    nested, values = _nested_tapes(function), Environment()
    copies = {each.results[0]: y for y, each in nested.items()}
    slabs = {each.operands[1] for each in nested.values()}

    def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
        op, _, results, _ = instruction
        if results and results[0] in copies:
            return operands[1:2]
        if results and results[0] in slabs and isinstance(op, ops.Reshape):
            return operands
        targets = {}
        for y in filter(nested.__contains__, results):
            outer, _, *starts = nested[y].operands
            targets[y.index] = values.read([outer, *starts[: outer.ndim - y.ndim]])
        return (
            _writing_through(op, operands, targets) if targets and isinstance(op, ops.For) else None
        )

    def body(*arguments: Value) -> Values:
        values.bind(function.parameters, arguments)
        return inline(function, arguments, visit)

    shared = (
        remove_dead_code(build(body, function.parameter_types, function.name))
        if nested
        else function
    )
    return replay(shared, lambda each, xs: each.op.map_regions(share_tapes).emit(*xs))
