"""Which instructions read each value."""

from __future__ import annotations

from collections.abc import Iterable

from zymase.ir import Function, Instruction, Value, Values, ops

_MOST_MASKS = 6


class Uses:
    """The readers of the values of one function. An op with regions counts as one reader."""

    def __init__(self, function: Function) -> None:
        self.instructions = function.instructions
        self.returned = set(function.results)
        self._positions: dict[Value, list[int]] = {}
        for n, instruction in enumerate(function.instructions):
            for x in instruction.operands:
                self._positions.setdefault(x, []).append(n)

    def positions(self, value: Value) -> list[int]:
        """The numbers of the instructions that read `value`, ascending and without repeats."""
        return list(dict.fromkeys(self._positions.get(value, ())))

    def readers(self, value: Value) -> list[Instruction]:
        return [self.instructions[n] for n in self.positions(value)]

    def is_used(self, value: Value) -> bool:
        """Whether `value` is read or returned."""
        return value in self._positions or value in self.returned

    def only_reader(self, value: Value) -> Instruction | None:
        """The instruction that reads `value`, if that is its one use, as one operand."""
        found = self._positions.get(value, [])
        is_single = len(found) == 1 and value not in self.returned
        return self.instructions[found[0]] if is_single else None


def last_uses(steps: Iterable[Values]) -> dict[Value, int]:
    """The number of the last step that reads each value, given what each step reads."""
    return {x: n for n, operands in enumerate(steps) for x in operands}


def used_parameters(*regions: Function) -> list[bool]:
    """For regions that take the same arguments, whether any of them reads or returns each."""
    flags = []
    for region in regions:
        used = last_uses([*(each.operands for each in region.instructions), region.results])
        flags.append([parameter in used for parameter in region.parameters])
    return [any(column) for column in zip(*flags, strict=True)]


def selecting_masks(function: Function) -> dict[Value, Values]:
    """For each value, the masks outside which nothing uses it."""
    masks: dict[Value, Values] = dict.fromkeys(function.results, ())
    for op, operands, results, _ in reversed(function.instructions):
        inherited = masks.get(results[0], ()) if isinstance(op, ops.Elementwise) else ()
        for n, x in enumerate(operands):
            found = inherited
            if isinstance(op, ops.Select) and n == 1:
                found = [*_conjuncts(operands[0]), *inherited][:_MOST_MASKS]
            elif isinstance(op, ops.And) and n == 0 and x.dtype == bool:
                found = [*_conjuncts(operands[1]), *inherited][:_MOST_MASKS]
            masks[x] = [each for each in masks[x] if each in found] if x in masks else found
    return masks


def _conjuncts(mask: Value) -> Values:
    return [mask, *mask.operands] if isinstance(mask.op, ops.And) else [mask]
