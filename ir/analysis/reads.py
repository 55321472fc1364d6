"""Which elements of a value the program goes on to read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from zymase.ir import ops
from zymase.ir.builder import replay
from zymase.ir.core import Binding, Function, Instruction, Value
from zymase.ir.interpret import contents
from zymase.ir.types import INDEX, Array

Replacer = Callable[[Instruction, list[Value]], Mapping[Value, Value] | None]


def _selects(y: Value) -> bool:
    """Whether `y` holds elements of its first operand, from places that are known."""
    if isinstance(y.op, ops.Gather):
        return y.operands[1].binding == Binding.CONSTANT
    return isinstance(y.op, ops.Reshape | ops.Transpose | ops.Slice | ops.Reverse)


class Selection(NamedTuple):
    """A value that is read of a Jacobian, and for each of its elements which entry that is."""

    value: Value
    shadow: int
    """Which of the op's shadow results it comes from."""
    columns: Array
    elements: Array


class Reads:
    def __init__(self, function: Function) -> None:
        self._returned = set(function.results)
        self._readers: defaultdict[Value, list[Instruction]] = defaultdict(list)
        for instruction in function.instructions:
            for operand in instruction.operands:
                self._readers[operand].append(instruction)

    def is_read(self, value: Value) -> bool:
        return value in self._returned or bool(self._readers[value])

    def only_reader(self, value: Value) -> Instruction | None:
        readers = self._readers[value]
        return readers[0] if len(readers) == 1 and value not in self._returned else None

    def selections(self, value: Value) -> list[Value]:
        """The parts of `value` that are computed with or returned. Nothing else of it matters."""
        found, pending = [], [value]
        while pending:
            top = pending.pop()
            readers = self._readers[top]
            is_passed_on = all(each.results and _selects(each.results[0]) for each in readers)
            if is_passed_on and top not in self._returned:
                pending += [reader.results[0] for reader in readers]
            else:
                found.append(top)
        return found


def origin(value: Value, positions: Array | None = None) -> tuple[Value, Array]:
    """What `value` is selected from, and where its elements at flat `positions` stand in that."""
    positions = np.arange(value.size) if positions is None else positions
    while _selects(value):
        source = value.operands[0]
        if not isinstance(value.op, ops.Reshape) and positions.size:
            at = np.unravel_index(positions, value.shape) if value.ndim else ()
            flat = np.ravel_multi_index(tuple(_coordinates(value, at)), source.shape)
            positions = np.broadcast_to(flat, positions.shape)
        value = source
    return value, positions


def _coordinates(y: Value, at: Sequence[Array]) -> list[Array]:
    """Where in its first operand the elements of `y` at these coordinates come from."""
    op, (x, *indices) = y.op, y.operands
    if isinstance(op, ops.Slice):
        return [span.start + span.step * line for span, line in zip(op.ranges, at, strict=True)]
    assert isinstance(op, ops.SingleOp)
    points = [contents(index) for index in indices]
    grids = (ops.Iota(x.type.with_dtype(INDEX), axis).evaluate() for axis in range(x.ndim))
    return [op.evaluate(grid, *points)[tuple(at)] for grid in grids]


def replaced(function: Function, replace: Replacer) -> Function:
    """Replay `function`. For an instruction, `replace` may give new values for what is read of it.

    Those are keyed by its results or by later values made from them, and must cover every read.
    """
    pending: dict[Value, Value] = {}

    def visit(instruction: Instruction, operands: list[Value]) -> Sequence[Value] | None:
        results = instruction.results
        if not (results and results[0] in pending):
            if (found := replace(instruction, operands)) is None:
                return None
            pending.update(found)
        return [pending[y] if y in pending else ops.zeros(y.type) for y in results]

    return replay(function, visit)
