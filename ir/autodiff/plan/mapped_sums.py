"""A weighted sum of derivatives that were mapped over directions is taken as the sweep goes."""

from __future__ import annotations

from zymase.ir import Function, Instruction, Value, ops
from zymase.ir.analysis.uses import Uses
from zymase.ir.autodiff.plan.functionals import Functionals
from zymase.ir.autodiff.plan.reads import Replacements, replaced
from zymase.ir.autodiff.wide.directions import Directions
from zymase.ir.autodiff.wide.sweeps import Derivatives
from zymase.ir.builder import Environment


def _directions(instruction: Instruction) -> list[bool] | None:
    """The operands that differ along the batch, if they only seed a forward derivative."""
    op, operands, results, _ = instruction
    if not isinstance(op, ops.Batch) or len(op.batch_shape) != 1 or op.has_effects:
        return None
    if len(results) != 1 or results[0].shape != op.batch_shape or results[0].dtype.kind != "f":
        return None
    if not isinstance(inner := op.callee.results[0].op, ops.ForwardDiff):
        return None
    takes = [(source := ops.as_broadcast(x)) is None or 0 in source[1] for x in operands]
    seeds = inner.split_operands(op.callee.results[0].operands)[1]
    mapped = (x for x, flag in zip(op.callee.parameters, takes, strict=True) if flag)
    return takes if set(mapped) <= set(seeds) else None


def sum_mapped_derivatives(function: Function, derivatives: Derivatives) -> Function:
    if not any(map(_directions, function.instructions)):
        return function
    functionals = Functionals(Uses(function))

    def replace(instruction: Instruction, operands: list[Value]) -> Replacements | None:
        takes = _directions(instruction)
        if not takes or 1 not in (found := functionals.of(instruction.results)):
            return None
        if (functional := found[1]()).ends[0] is instruction.results[0]:
            return None
        functional.claim()
        sweep = derivatives.sweep_of(instruction.op.regions[0], takes, [True])
        given = [x if flag else ops.row(x, 0) for x, flag in zip(operands, takes, strict=True)]

        def later(new: Environment, offset: Value) -> Value:
            weights = functional.weights(new.read(functional.others))
            (total,) = Directions(weights.size, True, weights).run(
                sweep.function, takes, [True], given
            )
            return ops.LooseAdd()(offset, ops.reshape(total, offset.shape))

        return {functional.ends[0]: later}

    return replaced(function, replace)
