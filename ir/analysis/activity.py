"""Activity analysis: which values depend on given parameters, and which carry a derivative."""

from __future__ import annotations

from zymase.ir import Flags, Function, Instruction, Value, ops
from zymase.ir.builder import replay


def dependents(function: Function, sources: Flags, smooth: bool) -> set[Value]:
    """The values that depend on the flagged parameters; if `smooth`, differentiably."""
    key = (dependents, tuple(sources), smooth)
    if key not in function.memo:
        found = {x for x, flag in zip(function.parameters, sources, strict=True) if flag}
        for op, operands, results, _ in function.instructions:
            flags = [operand in found for operand in operands]
            if any(flags) and (op.differentiable or not smooth):
                reached = _through_regions(op, flags, smooth) or [True] * len(results)
                pairs = zip(results, reached, strict=True)
                found.update(y for y, flag in pairs if flag and (y.type.inexact or not smooth))
        function.memo[key] = found
    values: set[Value] = function.memo[key]
    return values


def dependent_results(function: Function, sources: Flags, smooth: bool) -> list[bool]:
    found = dependents(function, sources, smooth)
    return [result in found for result in function.results]


def region_sources(op: ops.ControlFlow, operands: Flags, smooth: bool) -> list[bool]:
    """Which parameters of the regions depend on the flagged operands, on any trip of a loop."""
    flags = list(operands[op.first_argument :])
    while before := flags[op.state]:
        state = _any_of(before, *(dependent_results(x, flags, smooth) for x in op.bodies))
        if state == before:
            break
        flags[op.state] = state
    return flags


def _any_of(*rows: Flags) -> list[bool]:
    return [any(column) for column in zip(*rows, strict=True)]


def _through_regions(op: ops.Op, flags: Flags, smooth: bool) -> Flags | None:
    """Which results depend on the flagged operands. None means all."""
    if not isinstance(op, ops.ControlFlow) or any(flags[: op.steering]):
        return None
    inner = region_sources(op, flags, smooth)
    if any(dependent_results(test, inner, smooth)[0] for test in op.tests):
        return None
    return inner[op.state] or _any_of(*(dependent_results(x, inner, smooth) for x in op.bodies))


def active_values(function: Function, parameters: Flags, results: Flags) -> set[Value]:
    """The values on a differentiable path from a flagged parameter to a flagged result."""
    varied = dependents(function, parameters, smooth=True)
    active = {y for y, flag in zip(function.results, results, strict=True) if flag and y in varied}
    for instruction in reversed(function.instructions):
        if not active.isdisjoint(instruction.results):
            active.update(x for x in instruction.operands if x in varied)
    return active


def decomposed(function: Function, parameters: Flags) -> Function:
    """`function` with the varied ops that are differentiated through simpler ones replaced."""
    varied = dependents(function, parameters, smooth=True)

    def is_composite(instruction: Instruction) -> bool:
        overrides = type(instruction.op).decompose is not ops.Op.decompose
        return overrides and not varied.isdisjoint(instruction.results)

    if not any(map(is_composite, function.instructions)):
        return function
    simpler = replay(function, lambda i, xs: i.op.decompose(*xs) if is_composite(i) else None)
    return decomposed(simpler, parameters)
