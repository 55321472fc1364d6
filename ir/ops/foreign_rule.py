"""Results that are differentiated by a rule that came with an imported function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from zymase.ir import Array, Flags, Function, TensorType, Values, ops
from zymase.ir.builder import inline
from zymase.ir.ops.base import Primitive, Tangents
from zymase.ir.ops.context import transforms
from zymase.ir.ops.tangent import Tangent, value_of


class ForeignRule(Primitive):
    """Takes `(*results, *arguments)` and gives the `count` results, as functions of the arguments.

    `rule(pushes, active)` is a function from the arguments and the active ones' tangents to the
    tangents of the inexact results or, unless `pushes`, the other way for cotangents. It has no
    calls or enzyme ops, and is made on demand, since it may use this op again.
    """

    name = "zymase.foreign_rule"
    count: int
    rule: Callable[[bool, tuple[bool, ...]], Function]
    batch_axes: int = 0

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        self.require(0 < self.count <= len(types), "has too few operands")
        return types[: self.count]

    def run(self, *arrays: Array) -> Sequence[Any]:
        return arrays[: self.count]

    def _derive(
        self, pushes: bool, active: tuple[bool, ...], seeds: Tangents, operands: Values
    ) -> list[Tangent | None]:
        results, arguments = operands[: self.count], operands[self.count :]
        inexact = tuple(y.type.inexact for y in results)
        seeded, derived = (active, inexact) if pushes else (inexact, active)
        triples = zip(seeds, arguments if pushes else results, seeded, strict=True)
        inputs = [*arguments, *(value_of(seed, x.type) for seed, x, flag in triples if flag)]
        function = self.rule(pushes, active)
        for size in reversed(results[0].shape[: self.batch_axes]):
            function = transforms.get().batched(function, size)
        changes = iter(inline(function, inputs))
        return [Tangent(next(changes)) if flag else None for flag in derived]

    def forward(self, tangents: Tangents, operands: Values, results: Values) -> Tangents:
        active = tuple(tangent is not None for tangent in tangents[self.count :])
        return self._derive(True, active, tangents[self.count :], operands)

    def reverse(
        self, cotangents: Tangents, wanted: Flags, operands: Values, results: Values
    ) -> Tangents:
        active = tuple(wanted[self.count :])
        return [*[None] * self.count, *self._derive(False, active, cotangents, operands)]

    def vectorize(self, size: int, batched: Flags, operands: Values) -> Values:
        wider = replace(self, batch_axes=self.batch_axes + 1)
        return wider.emit(*ops.all_batched(size, batched, operands))
