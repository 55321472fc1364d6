"""Dead code elimination, which also drops unused results of branches, loop state and invariants."""

from __future__ import annotations

from itertools import compress, zip_longest
from typing import NamedTuple

from zymase.ir import Flags, Function, Instruction, ops
from zymase.ir.analysis.uses import used_parameters
from zymase.ir.builder import replay


class _Narrowed(NamedTuple):
    op: ops.Op
    operands: Flags
    results: Flags


def remove_dead_code(function: Function) -> Function:
    """Drop what no result or effect depends on. The signature stays as it is."""
    live = set(function.results)
    kept: list[Instruction] = []
    reshaped = False
    for instruction in reversed(function.instructions):
        op, operands, results, location = instruction
        if not op.has_effects and live.isdisjoint(results):
            continue
        if isinstance(op, ops.ControlFlow) and not isinstance(op, ops.SharedCall):
            new = _narrow(op, [result in live for result in results])
            if new is not None:
                operands = tuple(compress(operands, new.operands))
                results = tuple(compress(results, new.results))
                instruction, reshaped = Instruction(new.op, operands, results, location), True
        live.update(operands)
        kept.append(instruction)
    if not reshaped and len(kept) == len(function.instructions):
        return function
    trimmed = Function(function.parameters, reversed(kept), function.results, function.name)
    return replay(trimmed) if reshaped else trimmed  # Values must name their new ops.


def _restricted(region: Function, results: Flags) -> Function:
    key = (_restricted, tuple(results))
    if key not in region.memo:
        wanted = region if all(results) else region.returning(compress(region.results, results))
        trimmed = remove_dead_code(wanted)
        region.memo[key] = None if trimmed is region else trimmed
    return region.memo[key] or region


def _taking(region: Function, parameters: Flags) -> Function:
    key = (_taking, tuple(parameters))
    if key not in region.memo:
        region.memo[key] = region.taking(compress(region.parameters, parameters))
    narrow: Function = region.memo[key]
    return narrow


def _narrow(op: ops.ControlFlow, results: list[bool]) -> _Narrowed | None:
    """`op` without the results and operands that are not needed. None if all are."""
    tests = [_restricted(test, [True]) for test in op.tests]
    while True:
        regions = [*(_restricted(body, results) for body in op.bodies), *tests]
        parameters = used_parameters(*regions)
        needed = [a or b for a, b in zip_longest(results, parameters[op.state], fillvalue=False)]
        if needed == results:
            break
        results = needed
    if op.state.stop:
        parameters[: op.state.stop] = [*[True] * op.state.start, *results]
    if all(parameters) and all(new is old for new, old in zip(regions, op.regions, strict=True)):
        return None
    narrow = op.with_regions(*(_taking(region, parameters) for region in regions))
    return _Narrowed(narrow, [*[True] * op.first_argument, *parameters], results)
