"""Loop tiling: work that is independent along an axis runs in blocks, to bound its temporaries."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from zymase.ir import Function, Instruction, Value, Values, ops
from zymase.ir.analysis.accesses import OperandAxes, folded_axes, mapped_axes
from zymase.ir.analysis.blocks import (
    block_starts,
    block_width,
    compute_block,
    over_blocks,
    read_block,
)
from zymase.ir.analysis.liveness import peak_bytes
from zymase.ir.builder import Environment, build, current_builder, inline, replay
from zymase.ir.passes.dead_code import remove_dead_code
from zymase.runtime.tiling.temporaries import temporaries

LARGEST_WHOLE = 30 << 20
BLOCK_BYTES = 16 << 20
"""Temporaries that take more than the first are cut down to the second. The C library keeps up to
32 MiB for the next call. More is paged in afresh, which can take as long as the arithmetic."""
_MOST_ATTEMPTS = 8

_Layers = tuple[Value, int | None]
"""A value and the axis along which it is cut, or None for a block's share of a sum."""


def in_blocks(function: Function) -> Function:
    if sum(y.type.nbytes for each in function.walk() for y in each.results) <= LARGEST_WHOLE:
        return function

    inner = functools.cache(in_blocks)  # A callee may have many sites.
    function = replay(function, lambda each, xs: each.op.map_regions(inner).emit(*xs))
    tried: set[Value] = set()
    for _ in range(_MOST_ATTEMPTS):
        stored = temporaries(function)
        untried = [y for y in stored if y not in tried]
        if peak_bytes(function, set(untried)) <= LARGEST_WHOLE:
            break
        seed = max(untried, key=lambda y: y.type.nbytes)
        axes = [axis for axis in range(seed.ndim) if mapped_axes(seed, axis) is not None]
        stages = [_Stage(function, set(stored), seed, axis) for axis in axes]
        best = max(stages, key=lambda stage: stage.saving, default=None)
        if best is not None and best.saving:
            function = remove_dead_code(build(best.emit, function.parameter_types, function.name))
        else:
            tried.update([seed], *(stage.following for stage in stages))
    return function


class _Stage:
    """The ops that can run together in one loop over blocks of `seed` along `axis`."""

    def __init__(self, function: Function, stored: set[Value], seed: Value, axis: int) -> None:
        self._function, self._length = function, seed.shape[axis]
        self._inside: defaultdict[Value, dict[int | None, OperandAxes]] = defaultdict(dict)
        """For each value and each axis along which the loop makes it, how its operands are cut."""
        self.following: dict[Value, int | None] = {}
        """The seed, and what the loop makes from it."""
        self._early: list[Instruction] = []
        self._late: list[Instruction] = []
        self._follow(seed, axis)
        self._exported = self._find_exports()
        shared = self._absorb_producers()

        within = {y for y in stored if self._inside.get(y) and self.following.get(y, 0) is not None}
        peak = peak_bytes(function, within)
        # Each block reads what all share and adds to the sums, which must not outweigh its work.
        fixed = sum(x.type.nbytes for x in shared)
        fixed += sum(y.type.nbytes for y, cut in self._exported if cut is None)
        widest = max(self._length * max(BLOCK_BYTES, 2 * fixed) // max(peak, 1), 1)
        self._width = block_width(self._length, min(widest, self._length))
        copied = sum(y.type.nbytes for y, cut in self._exported if cut is not None)
        pays = peak > LARGEST_WHOLE and 2 * self._width <= self._length and 2 * copied <= peak
        self.saving = (peak - copied) * pays

    def _follow(self, seed: Value, axis: int) -> None:
        after: set[Value] = set()
        in_turn = False  # Effects, and loops that a failed check must stop, keep their order.
        for instruction in self._function.instructions:
            op, operands, results, _ = instruction
            has_turn = op.has_effects or bool(op.regions)
            if seed in results:
                self._join(seed, [(axis, mapped_axes(seed, axis))])
            elif not after.isdisjoint(operands) or (has_turn and in_turn):
                self._late.append(instruction)
            elif not any(x in self.following for x in operands):
                self._early.append(instruction)
                continue
            elif not isinstance(op, ops.SingleOp) or not self._join(results[0], _ways(results[0])):
                self._late.append(instruction)
            after.update(y for y in results if self.following.get(y) is None)
            in_turn |= has_turn

    def _join(self, y: Value, ways: Sequence[tuple[int | None, OperandAxes | None]]) -> bool:
        """Take `y` into the loop in the first way that fits how its operands are cut."""
        for axis, cuts in ways:
            pairs = zip(y.operands, cuts or (), strict=False)
            if cuts is not None and all(self.following.get(x, cut) == cut for x, cut in pairs):
                self.following[y], self._inside[y][axis] = axis, cuts
                return True
        return False

    def _find_exports(self) -> list[_Layers]:
        """Find the values that the loop must return. Views are cheaper to redo after it."""
        needed = {*self._function.results, *(x for each in self._late for x in each.operands)}
        exported, views = [], []
        for instruction in reversed(self._function.instructions):
            for y in needed.intersection(instruction.results) & self.following.keys():
                if isinstance(y.op, ops.View):
                    views.append(instruction)
                    needed.update(y.operands)
                else:
                    exported.append((y, self.following[y]))
        self._late[:0] = reversed(views)
        return exported

    def _absorb_producers(self) -> set[Value]:
        """Take in what only the loop reads. Returns the values that each block reads whole."""
        held = {*self._function.results, *(x for each in self._late for x in each.operands)}
        wanted: defaultdict[Value, set[int | None]] = defaultdict(set)

        def want(y: Value) -> None:
            for cuts in self._inside[y].values():
                for x, cut in zip(y.operands, cuts, strict=True):
                    wanted[x].add(cut)

        for y in self.following:
            want(y)
        for op, operands, results, _ in reversed(self._early):
            is_absorbed = False
            if isinstance(op, ops.SingleOp):
                (y,) = results
                ways = {axis: mapped_axes(y, axis) for axis in wanted[y] if axis is not None}
                found = {axis: cuts for axis, cuts in ways.items() if cuts is not None}
                is_absorbed = y not in held and len(found) == len(wanted[y]) > 0
                is_free = isinstance(op, ops.View | ops.Iota)
                if is_free or (is_absorbed := is_absorbed and len(found) == 1):
                    self._inside[y].update(found.items())
                    want(y)
            if not is_absorbed:
                held.update(operands)
        return {x for x, cuts in wanted.items() if None in cuts}

    def emit(self, *arguments: Value) -> list[Value]:
        function, outer = self._function, Environment()
        outer.bind(function.parameters, arguments)
        made = [y for each in self._early for y in each.results]
        outer.bind(made, inline(Function(function.parameters, self._early, made), arguments))
        state: Values = [
            ops.full(y.type, 0 if cut is not None else ops.identity_of(_combiner(y), y.dtype))
            for y, cut in self._exported
        ]
        state = over_blocks(self._length, self._width, partial(self._block, outer), state)
        outer.bind([y for y, _ in self._exported], state)
        return inline(Function(outer, self._late, function.results), outer.values())

    def _block(self, outer: Environment, first: Value, count: int, state: Values) -> list[Value]:
        made: dict[_Layers, Value] = {}

        def read(x: Value, axis: int | None) -> Value:
            if axis is None:
                return outer[x]
            return made[x, axis] if (x, axis) in made else read_block(outer[x], axis, first, count)

        for op, operands, results, location in self._function.instructions:
            current_builder().location = location
            for y in results:
                for axis, cuts in self._inside.get(y, {}).items():
                    parts = list(map(read, operands, cuts))
                    made[y, axis] = (
                        op.emit(*parts)[0]
                        if axis is None
                        else compute_block(y, axis, first, count, parts)
                    )
        return [
            _combiner(y)(so_far, made[y, axis])
            if axis is None
            else ops.DynamicUpdateSlice()(so_far, made[y, axis], *block_starts(y, axis, first))
            for (y, axis), so_far in zip(self._exported, state, strict=True)
        ]


def _ways(y: Value) -> list[tuple[int | None, OperandAxes | None]]:
    """Each axis of `y` with the axes that it comes from, and then those that `y` sums over."""
    mapped = [(axis, mapped_axes(y, axis)) for axis in range(y.ndim)]
    return [*mapped, *((None, axes) for axes in folded_axes(y) if y.dtype != "float16")]


def _combiner(y: Value) -> ops.Binary:
    return y.op.combiner if isinstance(y.op, ops.Reduce) else ops.Add()
