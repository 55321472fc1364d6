"""Following an array through the ops that change part of it."""

from __future__ import annotations

from zymase.ir import Value, ops


def updated_operand(y: Value) -> Value | None:
    """The operand that `y` is a changed version of, if it is one."""
    match y.op:
        case ops.DynamicUpdateSlice() | ops.Scatter():
            return y.operands[0]
        case ops.Loop() as loop:
            return y.operands[loop.state][y.index]
        case ops.If() as branch:
            number = common_original(branch, y.index)
            return None if number is None else y.operands[1 + number]
    return None


def original(y: Value) -> Value:
    """The first version of `y` in its function."""
    while (earlier := updated_operand(y)) is not None:
        y = earlier
    return y


def common_original(branch: ops.If, result: int) -> int | None:
    """The number of the parameter that this result is a version of in both arms."""
    first, second = (original(arm.results[result]) for arm in branch.regions)
    pairs = zip(branch.on_true.parameters, branch.on_false.parameters, strict=True)
    return next((n for n, (a, b) in enumerate(pairs) if a is first and b is second), None)
