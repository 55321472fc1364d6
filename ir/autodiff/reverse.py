"""Reverse mode: one sweep from the results back to the parameters, with symbolic zeros."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from zymase.ir import Flags, Function, Instruction, Value, Values, ops, types_of
from zymase.ir.analysis.activity import decomposed, dependents
from zymase.ir.analysis.effects import without_effects
from zymase.ir.autodiff.packing import Form, forms, pack, packed_types, unpack
from zymase.ir.autodiff.residuals import plan_residuals
from zymase.ir.batching import batched
from zymase.ir.builder import Builder, current_builder, inline
from zymase.ir.ops.base import Tangents
from zymase.ir.ops.context import Transforms
from zymase.ir.ops.tangent import Tangent


class Augmented(NamedTuple):
    """What to run in place of a branch or a loop, so that it records what its adjoint reads."""

    run: Callable[[Values], Values]
    """From the operands to the results, followed by the records."""
    records: Values
    """The placeholders under which the adjoint reads the records."""


class Pullback:
    """A function split into a forward part and a backward part, which may run far apart."""

    def __init__(self, function: Function, wanted: Flags, seeds: Sequence[Form]) -> None:
        self._function = function = decomposed(function, wanted)
        self._seeds = seeds
        with Builder() as builder, TRANSFORMS.provided():
            packed = builder.parameters(packed_types(function.result_types, seeds))
            gradients, augmented = _sweep(function, wanted, unpack(packed, seeds))
            self.layout = forms(gradients)
            self._backward, needed = builder.close(
                pack(gradients, function.parameter_types, self.layout)
            )
        self._primal = _recording(function, augmented, needed)
        self._needed = self._primal.results[len(function.results) :]
        self.stored = list(self._needed)
        self._recomputed: list[Instruction] = []

    def economize(self, free: Flags) -> None:
        """Store less and recompute more. The backward part will be given the `free` parameters."""
        at_hand = [x for x, flag in zip(self._primal.parameters, free, strict=True) if flag]
        self.stored, self._recomputed = plan_residuals(self._primal, self._needed, at_hand)

    def keep_only_results(self) -> None:
        """Store no parameter: the backward part will be given them all."""
        parameters = set(self._primal.parameters)
        self.stored = [x for x in self.stored if x not in parameters]

    def forward(self, arguments: Values, quietly: bool = False) -> list[Value]:
        """The results, followed by the stored values."""
        results = self._primal.results[: len(self._function.results)]
        function = self._primal.returning([*results, *self.stored])
        return inline(without_effects(function) if quietly else function, arguments)

    def backward(
        self, arguments: Sequence[Value | None], stored: Values, cotangents: Tangents
    ) -> list[Tangent | None]:
        pairs = zip([*self._primal.parameters, *self.stored], [*arguments, *stored], strict=True)
        at_hand = {x: value for x, value in pairs if value is not None}
        needed = inline(Function(at_hand, self._recomputed, self._needed), at_hand.values())
        seeds = pack(cotangents, self._function.result_types, self._seeds)
        return unpack(inline(self._backward, [*seeds, *needed]), self.layout)


def pull_back(
    function: Function, arguments: Values, wanted: Flags, cotangents: Tangents
) -> tuple[list[Value], Tangents]:
    """Emit `function`, and the cotangents of its `wanted` parameters."""
    pullback = Pullback(function, wanted, forms(cotangents))
    values, count = pullback.forward(arguments), len(function.results)
    return values[:count], pullback.backward(arguments, values[count:], cotangents)


TRANSFORMS = Transforms(pull_back, batched)


@functools.singledispatch
def adjoint(
    op: ops.Op, operands: Values, results: Values, wanted: Flags, cotangents: Tangents
) -> tuple[Tangents, Augmented | None]:
    """Emit the cotangents of the `wanted` operands. Each op with regions registers its own way.

    For a branch or a loop, `cotangents` are those of the results, followed by what the invariants
    have accumulated so far.
    """
    assert isinstance(op, ops.Primitive), f"{op.name} has no reverse derivative"
    return op.reverse(cotangents, wanted, operands, results), None


def _sweep(
    function: Function, wanted: Flags, seeds: Tangents
) -> tuple[Tangents, dict[Value, Augmented]]:
    """Emit the adjoint. It reads the values of `function` itself, which the builder captures."""
    builder = current_builder()
    varied = dependents(function, wanted, smooth=True)
    pending: dict[Value, Tangent] = {}
    augmented: dict[Value, Augmented] = {}

    def accumulate(values: Values, cotangents: Tangents) -> None:
        for value, cotangent in zip(values, cotangents, strict=True):
            if cotangent is not None and not cotangent.is_zero and value in varied:
                pending[value] = pending[value] + cotangent if value in pending else cotangent

    # All calls of one function ask for the same gradients, and so share one adjoint.
    asked = {
        (op, n)
        for op, operands, _, _ in function.instructions
        if isinstance(op, ops.Call)
        for n, x in enumerate(operands)
        if x in varied
    }
    accumulate(function.results, seeds)
    for op, operands, results, location in reversed(function.instructions):
        cotangents = [pending.pop(result, None) for result in results]
        if not any(cotangents):
            continue
        builder.location = location
        flags = [operand in varied for operand in operands]
        if isinstance(op, ops.Call):
            flags = [(op, n) in asked for n in range(len(operands))]
        elif isinstance(op, ops.If | ops.Loop):
            # The region adds to what its invariants have so far, which keeps updates in place.
            first = op.state.stop if isinstance(op, ops.Loop) else 1
            cotangents += [pending.pop(operand, None) for operand in operands[first:]]
        gradients, replacement = adjoint(op, operands, results, flags, cotangents)
        if replacement is not None:
            augmented[results[0]] = replacement
        accumulate(operands, gradients)
    return [pending.get(parameter) for parameter in function.parameters], augmented


def _recording(function: Function, augmented: dict[Value, Augmented], needed: Values) -> Function:
    """The forward pass: `function` with its regions taping, and with `needed` after its results."""
    instructions = [
        each._replace(results=(*each.results, *augmented[each.results[0]].records))
        if each.results and each.results[0] in augmented
        else each
        for each in function.instructions
    ]

    def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
        replacement = augmented.get(instruction.results[0]) if instruction.results else None
        return replacement.run(operands) if replacement else None

    outline = Function(function.parameters, instructions, [*function.results, *needed])
    with Builder() as builder:
        parameters = builder.parameters(types_of(function.parameters))
        return builder.finish(inline(outline, parameters, visit), function.name)
