"""What the program goes on to read of a derivative, and replacing just those values.

`np.diag(hessian(f)(x))` reads n of the n² entries. The planning passes find such reads here, and
compute the values that are read in a cheaper way.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

from zymase.ir import Array, Function, Instruction, Value, Values, ops
from zymase.ir.analysis.accesses import is_static_read
from zymase.ir.analysis.uses import Uses
from zymase.ir.builder import Builder, Environment, inline

Later: TypeAlias = Callable[[Environment, Value], Value]
"""Emits a value, from the new ones that there are by then and what it is for a zero derivative."""
Replacements: TypeAlias = Mapping[Value, Value | Later]
Replacer = Callable[[Instruction, list[Value]], Replacements | None]


class Selection(NamedTuple):
    """A value read from a Jacobian, with the column and output element of each of its entries."""

    value: Value
    shadow: int
    """Which of the op's shadow results it comes from."""
    columns: Array
    elements: Array


def selected(uses: Uses, value: Value) -> list[Value]:
    """Follow static reads of `value` forward, to the values that are computed with or returned."""
    found, pending = [], [value]
    while pending:
        top = pending.pop()
        readers = uses.readers(top)
        is_passed_on = all(each.results and is_static_read(each.results[0]) for each in readers)
        if is_passed_on and top not in uses.returned:
            pending += [reader.results[0] for reader in readers]
        else:
            found.append(top)
    return found


def replaced(function: Function, replace: Replacer) -> Function:
    """Replay `function`. For an instruction, `replace` may give new values for what is read of it.

    Those are keyed by its results or by later values made from them, and must cover every read.
    """
    pending: dict[Value, Value] = {}
    waiting: dict[Value, list[Later]] = {}
    new = Environment()

    def results_of(instruction: Instruction, operands: list[Value]) -> Values:
        op, _, results, _ = instruction
        if results and results[0] in waiting:
            return [
                functools.reduce(
                    lambda y, later: later(new, y), waiting[results[0]], *op.emit(*operands)
                )
            ]
        if not (results and results[0] in pending):
            if (found := replace(instruction, operands)) is None:
                return op.emit(*operands)
            for y, x in found.items():
                if isinstance(x, Value):
                    pending[y] = x
                else:
                    waiting.setdefault(y, []).append(x)
        return [pending[y] if y in pending else ops.zeros(y.type) for y in results]

    def visit(instruction: Instruction, operands: list[Value]) -> Values:
        new.bind(instruction.results, results := results_of(instruction, operands))
        return results

    with Builder() as builder:
        new.bind(function.parameters, given := builder.parameters(function.parameter_types))
        return builder.finish(inline(function, given, visit), function.name)
