"""If-conversion: inside a loop, a branch with short arms becomes both arms and a select.

A write in an arm selects between the new and the old window, so arrays are still updated in place.
"""

from __future__ import annotations

from zymase.ir import Function, Instruction, Value, Values, ops
from zymase.ir.builder import inline, replay
from zymase.ir.passes.driver import RuleSet

rules = RuleSet()

_SMALL = 16
"""The most elements of a tensor that is computed or chosen whether it is needed or not."""
_SHORT = 64
"""The most instructions in one arm."""


def _root(arm: Function, y: Value) -> tuple[int | None, list[Value]]:
    """Which parameter `y` is an update of, and the updates."""
    updates = []
    while isinstance(y.op, ops.DynamicUpdateSlice):
        updates.append(y)
        y = y.operands[0]
    return next((n for n, x in enumerate(arm.parameters) if x is y), None), updates


def _written(op: ops.If) -> tuple[dict[int, int], set[Value]] | None:
    """By result, the operand that both arms update, and the updates. None if the arms are long."""
    roots: dict[int, int] = {}
    updates: set[Value] = set()
    for n, (a, b) in enumerate(zip(op.on_true.results, op.on_false.results, strict=True)):
        (root, first), (other, second) = _root(op.on_true, a), _root(op.on_false, b)
        shared = not updates.isdisjoint([*first, *second])
        if root is not None and root == other and root not in roots.values() and not shared:
            roots[n] = root
            updates.update(first, second)
        elif a.size > _SMALL:
            return None
    for arm in op.regions:
        if len(arm.instructions) > _SHORT:
            return None
        for kind, operands, results, _ in arm.instructions:
            acts = kind.has_effects and not isinstance(kind, ops.Check)
            if acts or kind.regions or not kind.evaluable:
                return None
            is_window = isinstance(kind, ops.Extract)
            touched = (
                operands[1:] if updates.intersection(results) else (*operands[is_window:], *results)
            )
            if any(x.size > _SMALL for x in touched):
                return None
    return roots, updates


def _predicated(op: ops.If, condition: Value, operands: Values) -> list[Value] | None:
    if (written := _written(op)) is None:
        return None
    roots, updates = written

    def run(arm: Function, taken: Value, targets: dict[Value, Value]) -> list[Value]:
        def visit(instruction: Instruction, given: list[Value]) -> Values | None:
            if isinstance(instruction.op, ops.Check):
                holds = given[0] | ops.broadcast_to(~taken, given[0].shape)
                return instruction.op.emit(holds, *given[1:])
            if not updates.intersection(instruction.results):
                return None
            x, new, *starts = given
            x = targets.get(instruction.operands[0], x)
            old = ops.DynamicSlice(new.shape)(x, *starts)
            match targets.get(instruction.operands[0]):
                case Value(ops.DynamicUpdateSlice(), [base, other, *at]) if at == starts:
                    x, old = (base, other) if other.shape == new.shape else (x, old)
            return instruction.op.emit(x, ops.select(taken, new, old), *starts)

        results = inline(arm, operands, visit)
        return [
            targets.get(y, new) if n in roots else new
            for n, (y, new) in enumerate(zip(arm.results, results, strict=True))
        ]

    # The second arm writes to what the first left, which is unchanged when the second counts.
    first = run(op.on_true, condition, {})
    left = {op.on_false.parameters[root]: first[n] for n, root in roots.items()}
    second = run(op.on_false, ~condition, left)
    pairs = enumerate(zip(first, second, strict=True))
    return [b if n in roots else ops.select(condition, a, b) for n, (a, b) in pairs]


def with_cheaper_branches(function: Function) -> Function:
    changed = False

    def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
        nonlocal changed
        if not isinstance(old := instruction.op, ops.If):
            return None
        op = old.with_regions(*map(with_cheaper_branches, old.regions))
        results = _predicated(op, operands[0], operands[1:])
        changed |= results is not None or op != old
        return op.emit(*operands) if results is None else results

    if not function.contains(ops.If):
        return function
    flatter = replay(function, visit)
    return flatter if changed else function


@rules(ops.Loop)
def predicate_branches(op: ops.Loop, *operands: Value) -> Values | None:
    regions = [with_cheaper_branches(region) for region in op.regions]
    if all(new is old for new, old in zip(regions, op.regions, strict=True)):
        return None
    return op.with_regions(*regions).emit(*operands)
