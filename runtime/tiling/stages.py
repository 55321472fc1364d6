"""Finding the ops that can run together on one block of an axis, and emitting them for a block."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TypeAlias

from zymase.ir import Function, Instruction, Value, Values, ops
from zymase.ir.analysis.accesses import OperandAxes, folded_axes, mapped_axes
from zymase.ir.analysis.blocks import (
    block_starts,
    compute_block,
    over_blocks,
    read_block,
    with_length,
)
from zymase.ir.analysis.liveness import peak_bytes
from zymase.ir.builder import Environment, build, current_builder, inline
from zymase.ir.passes.dead_code import remove_dead_code

_Layers = tuple[Value, int | None]
"""A value and the axis along which it is cut, or None for a block's share of a sum."""
Ways: TypeAlias = list[tuple[int | None, OperandAxes]]


def usual_ways(y: Value) -> Ways:
    """Each axis of `y` with the axes that it comes from, and then those that `y` sums over."""
    mapped = ((axis, mapped_axes(y, axis)) for axis in range(y.ndim))
    folded = ((None, axes) for axes in folded_axes(y) if y.dtype != "float16")
    return [*((axis, cuts) for axis, cuts in mapped if cuts is not None), *folded]


class Stage:
    """The ops that can run together in one loop over blocks of the `seeds`, each along its axis."""

    def __init__(
        self,
        function: Function,
        stored: set[Value],
        seeds: Mapping[Value, int],
        ways: Callable[[Value], Ways] = usual_ways,
    ) -> None:
        self._function, self._ways = function, ways
        self.length = next(y.shape[axis] for y, axis in seeds.items())
        self._inside: defaultdict[Value, dict[int | None, OperandAxes]] = defaultdict(dict)
        """For each value and each axis along which the loop makes it, how its operands are cut."""
        self.following: dict[Value, int | None] = {}
        """The seed, and what the loop makes from it."""
        self._early: list[Instruction] = []
        self._late: list[Instruction] = []
        self._follow(seeds)
        self.exported = self._find_exports()
        shared = self._absorb_producers()
        self.within = {
            y for y in stored if self._inside.get(y) and self.following.get(y, 0) is not None
        }
        self.peak = peak_bytes(function, self.within)
        """The bytes of the temporaries, which shrink with the block."""
        self.fixed = sum(x.type.nbytes for x in shared)
        """Those of what all blocks read, and of the sums."""
        self.fixed += sum(y.type.nbytes for y, cut in self.exported if cut is None)
        self.copied = sum(y.type.nbytes for y, cut in self.exported if cut is not None)
        """Those of the other results."""

    def _follow(self, seeds: Mapping[Value, int]) -> None:
        after: set[Value] = set()
        in_turn = False  # Effects, and loops that a failed check must stop, keep their order.
        for instruction in self._function.instructions:
            op, operands, results, _ = instruction
            has_turn = op.has_effects or bool(op.regions)
            if self._adds_shares(instruction):
                self.following[results[0]] = None
                self._inside[results[0]][None] = (None,) * len(operands)
            elif not after.isdisjoint(operands) or (has_turn and in_turn):
                self._late.append(instruction)
            elif not any(x in self.following for x in operands) and seeds.keys().isdisjoint(
                results
            ):
                self._early.append(instruction)
                continue
            elif has_turn or not self._join(results, seeds.get(results[0])):
                self._late.append(instruction)
            after.update(y for y in results if self.following.get(y) is None)
            in_turn |= has_turn

    def _adds_shares(self, instruction: Instruction) -> bool:
        """Whether it can be applied to each block's share of some sums, and not to their totals."""
        op, operands, _, _ = instruction
        return isinstance(op, ops.Loose | ops.Negate | ops.Transpose | ops.Reshape) and all(
            self.following.get(x, 0) is None and isinstance(combiner(x), ops.Add) for x in operands
        )

    def _join(self, results: Values, wanted: int | None) -> bool:
        """Take an op into the loop in the first way that fits how its operands are cut."""
        for axis, cuts in self._ways(results[0]):
            pairs = zip(results[0].operands, cuts, strict=True)
            if wanted in (None, axis) and all(
                self.following.get(x, cut) == cut for x, cut in pairs
            ):
                for y in results:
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
                ways = self._ways(y) if wanted[y] else []
                found = {
                    axis: cuts for axis, cuts in ways if axis is not None and axis in wanted[y]
                }
                is_absorbed = y not in held and len(found) == len(wanted[y]) > 0
                is_free = isinstance(op, ops.View | ops.Iota)
                if is_free or (is_absorbed := is_absorbed and len(found) == 1):
                    self._inside[y].update(found.items())
                    want(y)
            if not is_absorbed:
                held.update(operands)
        return {x for x, cuts in wanted.items() if None in cuts and x not in self.following}

    def rebuilt(self, loop: Callable[[Environment], Values]) -> Function:
        """`loop` emits the `exported` values, given those that are made before it."""
        function, outer = self._function, Environment()

        def body(*arguments: Value) -> list[Value]:
            outer.bind(function.parameters, arguments)
            made = [y for each in self._early for y in each.results]
            outer.bind(made, inline(Function(function.parameters, self._early, made), arguments))
            outer.bind([y for y, _ in self.exported], loop(outer))
            return inline(Function(outer, self._late, function.results), outer.values())

        return remove_dead_code(build(body, function.parameter_types, function.name))

    def over_blocks(self, outer: Environment, start: Value, count: int, width: int) -> Values:
        """The `exported` values for `count` items from `start` on, a block at a time."""
        if count <= width:
            return self._block(outer, start, count)

        def step(first: Value, size: int, state: Values) -> list[Value]:
            triples = zip(
                self.exported, state, self._block(outer, start + first, size), strict=True
            )
            return [
                combiner(y)(so_far, part)
                if axis is None
                else ops.DynamicUpdateSlice()(so_far, part, *block_starts(y, axis, first))
                for (y, axis), so_far, part in triples
            ]

        state = [
            ops.full(y.type, ops.identity_of(combiner(y), y.dtype))
            if axis is None
            else ops.Blank(y.type.with_shape(with_length(y.shape, axis, count)))()
            for y, axis in self.exported
        ]
        return over_blocks(count, width, step, state)

    def _block(self, outer: Environment, first: Value, count: int) -> list[Value]:
        made: dict[_Layers, Value] = {}

        def read(x: Value, axis: int | None) -> Value:
            if (x, axis) in made:
                return made[x, axis]
            return outer[x] if axis is None else read_block(outer[x], axis, first, count)

        for op, operands, results, location in self._function.instructions:
            current_builder().location = location
            for y in results:
                for axis, cuts in self._inside.get(y, {}).items():
                    parts = list(map(read, operands, cuts))
                    made[y, axis] = (
                        compute_block(y, axis, first, count, parts)
                        if axis is not None and isinstance(op, ops.SingleOp)
                        else op.emit(*parts)[y.index]
                    )
        return [made[each] for each in self.exported]


def combiner(y: Value) -> ops.Binary:
    """What joins the blocks' shares of `y`."""
    return y.op.combiner if isinstance(y.op, ops.Reduce) else ops.Add()
