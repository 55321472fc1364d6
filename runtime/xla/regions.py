"""The traversal that the rewrites for XLA share."""

from __future__ import annotations

from collections.abc import Callable, Collection

from zymase.ir import Function, Instruction, Value, Values, ops
from zymase.ir.builder import Visitor, replay


def revised(
    function: Function, find: Callable[[Function, bool], Collection[Value]], replace: Visitor
) -> Function:
    """Replace chosen instructions in `function` and all its regions, innermost first.

    `find(region, is_in_loop)` gives the first result of each instruction that `replace` is to see.
    A region in which nothing is found is not rebuilt, and a shared callee is revised only once.
    """
    done: dict[tuple[int, bool], Function] = {}

    def revise(region: Function, is_in_loop: bool) -> Function:
        if (key := (id(region), is_in_loop)) in done:
            return done[key]
        changed: dict[int, ops.Op] = {}
        for op, *_ in region.instructions:
            if op.regions:
                inner = [revise(x, is_in_loop or isinstance(op, ops.Loop)) for x in op.regions]
                if any(new is not old for new, old in zip(inner, op.regions, strict=True)):
                    changed[id(op)] = op.with_regions(*inner)
        wanted = find(region, is_in_loop)

        def visit(instruction: Instruction, operands: list[Value]) -> Values:
            op, results = changed.get(id(instruction.op), instruction.op), instruction.results
            is_wanted = results and results[0] in wanted
            found = replace(instruction._replace(op=op), operands) if is_wanted else None
            return op.emit(*operands) if found is None else found

        done[key] = replay(region, visit) if changed or wanted else region
        return done[key]

    return revise(function, False)
