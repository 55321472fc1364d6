"""Expanding Jacobians: wide derivatives whose seeds are rows of the identity.

Only the entries that are read and may be nonzero are computed, with as few directions as a
colouring of the sparsity pattern allows.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from zymase.ir import Array, Function, Instruction, Value, Values, ops
from zymase.ir.analysis.accesses import origin
from zymase.ir.analysis.parts import placed
from zymase.ir.analysis.sparsity.colouring import UNSEEDED, compress
from zymase.ir.analysis.sparsity.dependence import WORK_PER_OP, pattern_of
from zymase.ir.analysis.sparsity.sets import OverBudget, Pattern
from zymase.ir.analysis.uses import Uses
from zymase.ir.autodiff.plan.functionals import Functionals
from zymase.ir.autodiff.plan.laplacians import second_derivatives
from zymase.ir.autodiff.plan.reads import Replacements, Selection, replaced, selected
from zymase.ir.autodiff.wide.seeds import LARGEST_LISTED, seeded_columns
from zymase.ir.autodiff.wide.sweeps import Derivatives, Sweep

_FEWEST_COMPRESSED = 12
_DENSEST_COMPRESSED = 0.5
_ANALYSIS_BUDGET = 3e7
_COST_OF_A_MOVE = 16
"""Putting a compressed entry in its place costs as much as computing this many elements."""


def expand_jacobians(function: Function, derivatives: Derivatives) -> Function:
    """Expand the Jacobians among the function's own instructions, and leave its other ops."""
    found = {each.results: seeded_columns(each) for each in function.instructions if each.results}
    if all(columns is None for columns in found.values()):
        return function
    uses = Uses(function)
    functionals = Functionals(uses)

    def replace(instruction: Instruction, operands: list[Value]) -> Replacements | None:
        if (columns := found.get(instruction.results)) is None:
            return None
        return _Jacobian(instruction, operands, columns, uses, derivatives).emit(functionals)

    return replaced(function, replace)


class _Placed(NamedTuple):
    """The entries of the Jacobian that a value holds, at its flat `positions`."""

    value: Value
    shadow: int
    positions: Array
    rows: Array
    columns: Array


class _Jacobian:
    """Plans and emits one Jacobian. Rows number the elements of the results, and columns the seeded
    ones.
    """

    def __init__(
        self,
        instruction: Instruction,
        operands: Values,
        columns: Array,
        uses: Uses,
        derivatives: Derivatives,
    ) -> None:
        assert isinstance(instruction.op, ops.Derivative)
        self._op = op = instruction.op
        self._primals, seeds = op.split_operands(operands)
        self._column_count = sum(seed.size for seed in seeds) // op.width
        self._columns, self._uses, self._derivatives = columns, uses, derivatives
        self._results = instruction.results
        self._gives = [slot.is_shadow for slot in op.result_slots]
        self._shadows = list(itertools.compress(self._results, self._gives))
        self._starts = np.cumsum([0, *(y.size // op.width for y in self._shadows)])
        self._parts = [(n, x) for n, y in enumerate(self._shadows) for x in selected(uses, y)]
        self._read_size = sum(x.size for _, x in self._parts)

    def emit(self, functionals: Functionals) -> Replacements:
        is_partial = self._read_size < sum(y.size for y in self._shadows)
        selections = self._selections if is_partial else None
        used = self._columns
        if selections is not None:
            used = np.unique(np.concatenate([used[:0], *(each.columns for each in selections)]))
        if len(used) >= _FEWEST_COMPRESSED and (found := self._compressed(len(used), is_partial)):
            return found
        pairs = zip(self._results, self._gives, strict=True)
        if not any(self._uses.is_used(y) for y, flag in pairs if not flag):
            given = self._op, self._primals, functionals, self._derivatives
            if self._op.callee.contains(ops.Derivative) and self._selections:
                if planned := second_derivatives(self._selections, *given):
                    return planned
        colours = np.full(self._column_count, UNSEEDED)
        if selections is None or len(used) == len(self._columns):
            colours[self._columns] = np.arange(len(used))
            return dict(zip(self._results, self._sweep.run(self._primals, colours), strict=True))
        colours[used] = np.arange(len(used))
        return self._placed([self._entries(each) for each in selections], colours)

    @property
    def _sweep(self) -> Sweep:
        return self._derivatives.sweep(self._op)

    @functools.cached_property
    def _selections(self) -> list[Selection] | None:
        if self._read_size > LARGEST_LISTED:
            return None
        selections = []
        for n, x in self._parts:
            directions, elements = np.divmod(origin(x)[1], max(self._size(n), 1))
            selections.append(Selection(x, n, self._columns[directions], elements))
        return selections

    def _size(self, shadow: int) -> int:
        return int(self._starts[shadow + 1] - self._starts[shadow])

    def _entries(self, selection: Selection, pattern: Pattern | None = None) -> _Placed:
        value, shadow, columns, elements = selection
        rows, positions = elements + self._starts[shadow], np.arange(value.size)
        if pattern is not None:
            (positions,) = np.nonzero(pattern.find(rows, columns) >= 0)
        return _Placed(value, shadow, positions, rows[positions], columns[positions])

    def _all_entries(self, shadow: int, pattern: Pattern) -> _Placed:
        directions = np.full(self._column_count, UNSEEDED)
        directions[self._columns] = np.arange(len(self._columns))
        start, size = self._starts[shadow], self._size(shadow)
        inside = (pattern.rows >= start) & (pattern.rows < start + size)
        rows, columns, _ = pattern.where(inside & (directions[pattern.columns] != UNSEEDED))
        positions = directions[columns] * size + rows - start
        order = np.argsort(positions)
        return _Placed(self._shadows[shadow], shadow, positions[order], rows[order], columns[order])

    def _compressed(self, directions: int, is_partial: bool) -> Mapping[Value, Value] | None:
        sweep = self._sweep
        budget = _ANALYSIS_BUDGET + WORK_PER_OP * len(sweep.function.instructions)
        most = min(LARGEST_LISTED, self._starts[-1] * self._column_count * _DENSEST_COMPRESSED)
        try:
            pattern = pattern_of(sweep.derivatives, sweep.takes, budget=budget, most=most)
        except OverBudget:
            return None
        if not is_partial and 2 * np.bincount(pattern.rows, minlength=1).max() > self._column_count:
            return None
        if self._selections is None:
            entries = [self._all_entries(n, pattern) for n in range(len(self._shadows))]
        else:
            entries = [self._entries(each, pattern) for each in self._selections]
        if not entries:
            return None
        rows = np.concatenate([each.rows for each in entries])
        plan = compress(pattern, rows, np.concatenate([x.columns for x in entries]))
        saved = (directions - plan.width) * sweep.work
        if 2 * plan.width > directions or saved < _COST_OF_A_MOVE * len(rows):
            return None
        return self._placed(entries, plan.colours)

    def _placed(self, entries: Sequence[_Placed], colours: Array) -> Mapping[Value, Value]:
        results = self._sweep.run(self._primals, colours)
        shadows = list(itertools.compress(results, self._gives))
        triples = zip(self._results, results, self._gives, strict=True)
        found = {old: new for old, new, flag in triples if not flag}
        for value, shadow, positions, rows, columns in entries:
            places = colours[columns] * self._size(shadow) + rows - self._starts[shadow]
            found[value] = placed(shadows[shadow], places, positions, value.shape)
        return found
