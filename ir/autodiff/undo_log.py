"""Undo logs: a loop tapes the windows that each trip overwrites, and not the whole array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from zymase.ir import Function, Shape, TensorType, Value, Values, ops
from zymase.ir.builder import inline


class UndoLog(NamedTuple):
    """For one array of the state, which each trip changes only by writing windows."""

    position: int
    sizes: Sequence[Shape]
    starts: Function
    """From the body's arguments to the starts of all the windows."""

    @staticmethod
    def of(body: Function, position: int) -> UndoLog | None:
        y, updates = body.results[position], []
        while isinstance(y.op, ops.DynamicUpdateSlice):
            updates.append(y)
            y = y.operands[0]
        if y is not body.parameters[1 + position] or not updates:
            return None
        starts = [start for update in updates for start in update.operands[2:]]
        needed, instructions = set(starts), []
        for instruction in reversed(body.instructions):
            if not needed.isdisjoint(instruction.results):
                if instruction.op.regions or instruction.op.has_effects:
                    return None
                needed.update(instruction.operands)
                instructions.append(instruction)
        sizes = [update.operands[1].shape for update in updates]
        return UndoLog(position, sizes, Function(body.parameters, instructions[::-1], starts))

    @property
    def entry_types(self) -> list[TensorType]:
        array = self.starts.parameter_types[1 + self.position]
        varying = [start.type for start in self.starts.results if start.constant is None]
        return [*map(array.with_shape, self.sizes), *varying]

    def _by_window(self, starts: Values) -> list[Values]:
        ndim = len(self.sizes[0])
        return [starts[n * ndim : (n + 1) * ndim] for n in range(len(self.sizes))]

    def entry(self, arguments: Values) -> list[Value]:
        """What to store for the trip that has these arguments."""
        x, starts = arguments[1 + self.position], inline(self.starts, arguments)
        windows = zip(self.sizes, self._by_window(starts), strict=True)
        pairs = zip(starts, self.starts.results, strict=True)
        varying = [start for start, model in pairs if model.constant is None]
        return [*(ops.DynamicSlice(sizes)(x, *at) for sizes, at in windows), *varying]

    def undone(self, x: Value, entry: Values) -> Value:
        """The array before the trip, from the array after it."""
        varying = iter(entry[len(self.sizes) :])
        starts = [next(varying) if s.constant is None else s for s in self.starts.results]
        for old, at in zip(entry, self._by_window(starts), strict=False):
            x = ops.DynamicUpdateSlice()(x, old, *at)
        return x
