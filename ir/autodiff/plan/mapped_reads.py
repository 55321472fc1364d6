"""Moving slices and sums of a `vmap`'s results into the mapped function.

The planning passes then see them next to the derivative op, so that a `trace` outside `vmap` still
gives a Laplacian.
"""

from __future__ import annotations

from collections.abc import Mapping

from zymase.ir import Binding, Function, Instruction, Value, ops
from zymase.ir.analysis.accesses import OperandAxes, mapped_axes
from zymase.ir.analysis.blocks import compute_block
from zymase.ir.analysis.contents import contents
from zymase.ir.autodiff.plan.reads import replaced
from zymase.ir.builder import build, inline
from zymase.ir.passes.dead_code import remove_dead_code


def _maps_a_derivative(op: ops.Op) -> bool:
    return isinstance(op, ops.Batch) and op.callee.contains(ops.Derivative)


def _picks_or_sums(op: ops.Op) -> bool:
    """Whether `op` is linear in all its data, and gives no more than it is given."""
    is_sum = isinstance(op, ops.ReduceSum) or isinstance(op, ops.Binary) and op.linear == (ops.ALL,)
    return is_sum or isinstance(op, ops.Read)


def sink_mapped_reads(function: Function) -> Function:
    if not function.contains(ops.Batch) or not function.contains(ops.Derivative):
        return function

    def replace(instruction: Instruction, operands: list[Value]) -> Mapping[Value, Value] | None:
        op = instruction.op
        if not op.regions:
            return None
        if isinstance(op, ops.Batch) and len(op.batch_shape) == 1 and _maps_a_derivative(op):
            axes, read = _followed(function, instruction)
            if sum(y.size for y in read) < sum(y.size for y in instruction.results):
                callee = sink_mapped_reads(_extended(op.callee, instruction, axes, read))
                results = ops.Batch(callee, op.batch_shape).emit(*operands)
                return {y: ops.move_axis(x, 0, axes[y]) for y, x in zip(read, results, strict=True)}
        results = op.map_regions(sink_mapped_reads).emit(*operands)
        return dict(zip(instruction.results, results, strict=True))

    return remove_dead_code(replaced(function, replace))


def _followed(function: Function, batch: Instruction) -> tuple[dict[Value, int], list[Value]]:
    """The batch axis of each value that can be made entry by entry, and those that are read."""
    axes = dict.fromkeys(batch.results, 0)
    read: dict[Value, None] = {}

    def fits(y: Value, cuts: OperandAxes | None) -> bool:
        return cuts is not None and all(
            axes.get(x, -1) == cut if cut is not None else x.binding == Binding.CONSTANT
            for x, cut in zip(y.operands, cuts, strict=True)
        )

    for op, operands, results, _ in function.instructions:
        if axes.keys().isdisjoint(operands):
            continue
        y = results[0] if _picks_or_sums(op) else None
        found = [] if y is None else [n for n in range(y.ndim) if fits(y, mapped_axes(y, n))]
        if y is not None and found:
            axes[y] = found[0]
        else:
            read.update({x: None for x in operands if x in axes})
    read.update({y: None for y in function.results if y in axes})
    return axes, list(read)


def _extended(
    callee: Function, batch: Instruction, axes: Mapping[Value, int], read: list[Value]
) -> Function:
    """`callee`, extended to compute its batch entry of each value in `read`."""

    def body(*arguments: Value) -> list[Value]:
        pairs = zip(batch.results, inline(callee, arguments), strict=True)
        made = {y: ops.reshape(x, (1, *x.shape)) for y, x in pairs}
        for y, axis in axes.items():
            if y not in made:
                parts = [made[x] if x in made else ops.constant(contents(x)) for x in y.operands]
                made[y] = compute_block(y, axis, ops.index_constant(0), 1, parts)
        entries = (ops.move_axis(made[y], axes[y], 0) for y in read)
        return [ops.reshape(x, x.shape[1:]) for x in entries]

    return remove_dead_code(build(body, callee.parameter_types, callee.name))
