"""Reverse mode: one sweep from the results back to the parameters, with symbolic zeros."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from zymase.ir import Flags, Function, Instruction, Value, Values, ops, types_of
from zymase.ir.analysis.activity import decomposed, dependents
from zymase.ir.analysis.effects import without_effects
from zymase.ir.autodiff.packing import Form, forms, pack, packed_types, unpack
from zymase.ir.autodiff.residuals import plan_residuals
from zymase.ir.autodiff.undo_log import UndoLog
from zymase.ir.batching import vectorize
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
    restored: Mapping[int, Value] = {}
    """The initial value of each array of a loop's state that its adjoint has restored."""


class Pullback:
    """A function split into a forward part and a backward part, which may run far apart."""

    def __init__(
        self,
        function: Function,
        wanted: Flags,
        seeds: Sequence[Form],
        undone: Sequence[int] = (),
        is_outermost: bool = False,
    ) -> None:
        """For a loop's body, `undone` are the arrays of the state that have an undo log.

        `is_outermost` says that the function is no region, whose records another would store.
        """
        self._log = log = UndoLog(decomposed(function, wanted), undone)
        self._function = function = log.function
        self._seeds = seeds
        with Builder() as builder, TRANSFORMS.provided():
            packed = builder.parameters(packed_types(function.result_types, seeds))
            gradients, augmented = _sweep(log, wanted, unpack(packed, seeds), is_outermost)
            self.layout = forms(gradients)
            self._backward, needed = builder.close(
                [*log.initials, *pack(gradients, function.parameter_types, self.layout)]
            )
        groups = log.entries, log.versions_at_hand, needed
        self._primal = _recording(function, augmented, [x for group in groups for x in group])
        rest = iter(self._primal.results[len(function.results) :])
        self._entries, self._versions, self._needed = ([*islice(rest, len(x))] for x in groups)
        self.stored = list(self._needed)
        self._recomputed: list[list[Instruction]] = [[], []]

    def economize(self, free: Flags) -> None:
        """Store less and recompute more. The backward part will be given the `free` parameters."""
        at_hand = [x for x, flag in zip(self._primal.parameters, free, strict=True) if flag]
        logged, first = plan_residuals(self._primal, self._entries, at_hand)
        at_hand += [*logged, *self._versions]
        stored, second = plan_residuals(self._primal, self._needed, at_hand)
        self.stored, self._recomputed = [*logged, *stored], [first, second]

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
        return self.undoing(arguments, stored, cotangents, [])[1]

    def undoing(
        self,
        arguments: Sequence[Value | None],
        stored: Values,
        cotangents: Tangents,
        finals: Values,
    ) -> tuple[list[Value], list[Tangent | None]]:
        """The backward part, which also turns the final logged arrays into the initial ones."""
        pairs = zip([*self._primal.parameters, *self.stored], [*arguments, *stored], strict=True)
        at_hand = {x: value for x, value in pairs if value is not None}
        entries = inline(Function(at_hand, self._recomputed[0], self._entries), at_hand.values())
        at_hand.update(
            zip(self._versions, self._log.undo_late_updates(finals, entries), strict=True)
        )
        needed = inline(Function(at_hand, self._recomputed[1], self._needed), at_hand.values())
        seeds = pack(cotangents, self._function.result_types, self._seeds)
        found = inline(self._backward, [*seeds, *needed])
        return found[: len(finals)], unpack(found[len(finals) :], self.layout)


def pull_back(
    function: Function,
    arguments: Values,
    wanted: Flags,
    cotangents: Tangents,
    is_outermost: bool = False,
) -> tuple[list[Value], Tangents]:
    """Emit `function`, and the cotangents of its `wanted` parameters."""
    pullback = Pullback(function, wanted, forms(cotangents), is_outermost=is_outermost)
    values, count = pullback.forward(arguments), len(function.results)
    return values[:count], pullback.backward(arguments, values[count:], cotangents)


TRANSFORMS = Transforms(pull_back, vectorize)


@functools.singledispatch
def adjoint(
    op: ops.Op, operands: Values, results: Values, wanted: Flags, cotangents: Tangents
) -> tuple[Tangents, Augmented | None]:
    """Emit the cotangents of the `wanted` operands. Each op with regions registers its own way.

    For a branch or a loop, `cotangents` are those of the results, followed by what the invariants
    have accumulated so far. A counted loop is also told which arrays of its state to restore, and
    a `while` loop whether it is in no other region.
    """
    assert isinstance(op, ops.Primitive), f"{op.name} has no reverse derivative"
    return op.reverse(cotangents, wanted, operands, results), None


def _sweep(
    log: UndoLog, wanted: Flags, seeds: Tangents, is_outermost: bool
) -> tuple[Tangents, dict[Value, Augmented]]:
    """Emit the adjoint. It reads the values of the function itself, which the builder captures."""
    builder, function = current_builder(), log.function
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
    for instruction in reversed(function.instructions):
        op, operands, results, location = instruction
        log.undo(instruction)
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
        more: list[object] = [is_outermost] if isinstance(op, ops.While) else []
        more += [log.logged_results(instruction)] if isinstance(op, ops.For) else []
        gradients, replacement = adjoint(
            op, log.current(operands), log.current(results), flags, cotangents, *more
        )
        if replacement is not None:
            log.note(instruction, replacement.restored)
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
