"""Results whose derivatives come from a rule that is made on demand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, TypeAlias

from zymase.ir import Array, Flags, Function, TensorType, Value, Values, ops
from zymase.ir.builder import build, inline
from zymase.ir.ops.base import Primitive, Tangents
from zymase.ir.ops.context import transforms
from zymase.ir.ops.tangent import Tangent, value_of

Rule: TypeAlias = Callable[[bool, tuple[bool, ...]], Function]


class ForeignRule(Primitive):
    """Takes `(*results, *arguments)` and gives the `count` results, as functions of the arguments.

    `rule(pushes, active)` is a function from those operands and the active arguments' tangents to
    the tangents of the inexact results or, unless `pushes`, the other way for cotangents. It has no
    calls or enzyme ops, and is made on demand, since it may use this op again.
    """

    name = "zymase.foreign_rule"
    count: int
    rule: Rule

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        self.require(0 < self.count <= len(types), "has too few operands")
        return types[: self.count]

    def run(self, *arrays: Array) -> Sequence[Any]:
        return arrays[: self.count]

    def _derive(
        self, pushes: bool, active: Flags, seeds: Tangents, arguments: Values, results: Values
    ) -> list[Tangent | None]:
        inexact = [y.type.inexact for y in results]
        seeded, derived = (active, inexact) if pushes else (inexact, active)
        if not any(active):
            return [None] * len(derived)
        pairs = compress(zip(seeds, arguments if pushes else results, strict=True), seeded)
        inputs = [*results, *arguments, *(value_of(seed, x.type) for seed, x in pairs)]
        changes = iter(inline(self.rule(pushes, tuple(active)), inputs))
        found = [next(changes) if flag else None for flag in derived]
        return [None if x is None or x.splat == 0 else Tangent(x) for x in found]

    def forward(self, tangents: Tangents, operands: Values, results: Values) -> Tangents:
        seeds = tangents[self.count :]
        return self._derive(True, list(map(bool, seeds)), seeds, operands[self.count :], results)

    def reverse(
        self, cotangents: Tangents, wanted: Flags, operands: Values, results: Values
    ) -> Tangents:
        active, arguments = wanted[self.count :], operands[self.count :]
        return [*[None] * self.count, *self._derive(False, active, cotangents, arguments, results)]

    def vectorize(self, size: int, batched: Flags, operands: Values) -> Values:
        count = self.count
        results = ops.all_batched(size, batched[:count], operands[:count])
        rule = _Batched(self, size, tuple(batched[count:]))
        return ForeignRule(count, rule).emit(*results, *operands[count:])


@dataclass(frozen=True)
class _Batched:
    """The rule for results that have a batch axis, as do the `batched` arguments."""

    op: ForeignRule
    size: int
    batched: tuple[bool, ...]

    def __call__(self, pushes: bool, active: tuple[bool, ...]) -> Function:
        inner, own = self.op.rule(pushes, active), list(compress(self.batched, active))
        takes = [*[True] * self.op.count, *self.batched]
        takes += own if pushes else [True] * (len(inner.parameters) - len(takes))
        gives = [True] * len(inner.results)

        def body(*xs: Value) -> list[Value]:
            found = transforms.get().vectorize(inner, self.size, takes, xs, gives)
            pairs = zip(found, gives if pushes else own, strict=True)
            return [x if flag else ops.reduce_sum(x, [0]) for x, flag in pairs]

        pairs = zip(inner.parameter_types, takes, strict=True)
        return build(body, [x.stacked(self.size) if flag else x for x, flag in pairs])
