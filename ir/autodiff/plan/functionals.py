"""Finding the one linear function of a tensor that a program reads, however that is spelt."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from zymase.ir import Array, Function, Instruction, Value, Values, ops
from zymase.ir.analysis.contents import contents_if_constant
from zymase.ir.analysis.uses import Uses
from zymase.ir.autodiff.reverse import pull_back
from zymase.ir.builder import build
from zymase.ir.interpret import interpret
from zymase.ir.ops.tangent import Tangent, value_of

_MOST_OPS, _LARGEST = 2000, 1 << 22


class Functional(NamedTuple):
    """`end` is one number, which is affine in the tensor. Nothing else depends on that."""

    end: Value
    function: Function
    """From the tensor and the `others` to `end`."""
    others: Values

    def weights(self, others: Values) -> Value:
        """Emit what each element of the tensor is multiplied by."""
        type, wanted = self.function.parameter_types[0], [True, *[False] * len(others)]
        seed = Tangent(ops.full(self.end.type, 1))
        return value_of(
            pull_back(self.function, [ops.zeros(type), *others], wanted, [seed])[1][0], type
        )

    def typical_weights(self) -> tuple[Array, bool] | None:
        """For generic values of the others, and whether they are the same for any."""
        known = list(map(contents_if_constant, self.others))
        if any(
            data is None and not x.type.inexact for x, data in zip(self.others, known, strict=True)
        ):
            return None
        weigh = build(lambda *xs: [self.weights(xs)], self.function.parameter_types[1:])
        random = np.random.default_rng(0)

        def sample() -> Array:
            given = (
                random.uniform(1, 2, x.shape).astype(x.dtype) if data is None else data
                for x, data in zip(self.others, known, strict=True)
            )
            return np.asarray(interpret(weigh, list(given))[0])

        return (first := sample()), np.array_equal(first, sample())


def functional_of(tensor: Value, uses: Uses) -> Functional | None:
    cone, live = {tensor: None}, {tensor: len(uses.positions(tensor))}
    pending = set(uses.positions(tensor))
    steps: list[Instruction] = []
    while pending and len(steps) < _MOST_OPS and uses.returned.isdisjoint(live):
        pending.remove(position := min(pending))
        steps.append(step := uses.instructions[position])
        op, operands, results, _ = step
        if not op.linear_operands([x in cone for x in operands]) or len(results) != 1:
            return None
        if (y := results[0]).dtype != tensor.dtype or y.size > _LARGEST or not op.evaluable:
            return None
        for x in cone.keys() & operands:
            live[x] -= 1
        live = {x: count for x, count in live.items() if count}
        if not live and y.size == 1:
            cone[y] = None
            read = (x for each in steps for x in each.operands if x.constant is None)
            others = [x for x in dict.fromkeys(read) if x not in cone]
            return Functional(y, Function([tensor, *others], steps, [y]), others)
        cone[y], live[y] = None, len(uses.positions(y))
        pending.update(uses.positions(y))
    return None
