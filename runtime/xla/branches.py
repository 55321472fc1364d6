"""Arranging the branches in a loop so that XLA updates arrays in place across them.

XLA copies an array that the second arm of a branch writes to. So the arms are swapped if only the
second one writes, and the branch is split in two if both do.
"""

from __future__ import annotations

from zymase.ir import Function, Instruction, Value, Values, ops, pipeline
from zymase.ir.analysis.updates import common_original
from zymase.ir.builder import inline
from zymase.runtime.xla.regions import revised

_SMALL = 16
"""An array with no more elements is as cheap to copy."""


def _updated(op: ops.If) -> dict[int, int]:
    """For each result that both arms make by updating the same parameter, that parameter."""
    roots = {n: common_original(op, n) for n in range(len(op.on_true.results))}
    return {n: root for n, root in roots.items() if root is not None}


def _writes(arm: Function, roots: dict[int, int]) -> bool:
    return any(arm.results[n].op and arm.results[n].size > _SMALL for n in roots)


def _copying_branches(function: Function, is_in_loop: bool) -> set[Value]:
    found = set()
    for op, _, results, _ in function.instructions if is_in_loop else ():
        if isinstance(op, ops.If) and _writes(op.on_false, roots := _updated(op)):
            if len(set(roots.values())) == len(roots):
                found.add(results[0])
    return found


def _rearranged(instruction: Instruction, given: list[Value]) -> Values:
    op, (condition, *operands) = instruction.op, given
    assert isinstance(op, ops.If)
    if not _writes(op.on_true, roots := _updated(op)):
        return ops.If(op.on_false, op.on_true).emit(~condition, *operands)
    types = enumerate(op.on_true.result_types)
    unchanged = [operands[roots[n]] if n in roots else ops.zeros(type) for n, type in types]
    first = ops.branch(condition, lambda: inline(op.on_true, operands), lambda: unchanged)
    left = {root: first[n] for n, root in roots.items()}
    arguments = [left.get(n, x) for n, x in enumerate(operands)]
    return ops.branch(~condition, lambda: inline(op.on_false, arguments), lambda: first)


def write_in_first_arms(function: Function) -> Function:
    """Simplifies what it has changed, since half of a branch may be short enough to predicate."""
    rearranged = revised(function, _copying_branches, _rearranged)
    return function if rearranged is function else pipeline.simplify(rearranged)
