"""Computing the diagonal of a Hessian, or a weighted sum of its entries, without the rest of it.

Each diagonal entry is a second forward derivative along one axis. For the trace, the sum over the
axes is taken as the sweep goes. This is the forward Laplacian: it carries the value, the Jacobian
and the Laplacian.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from zymase.ir import Array, Function, Instruction, Value, Values, ops, other_axes
from zymase.ir.analysis.accesses import origin
from zymase.ir.analysis.parts import picked
from zymase.ir.analysis.sparsity.colouring import UNSEEDED
from zymase.ir.analysis.uses import Uses
from zymase.ir.autodiff.plan.functionals import functional_of
from zymase.ir.autodiff.plan.modes import along, can_go_forward, mixes_at_once
from zymase.ir.autodiff.plan.reads import Replacements, Selection
from zymase.ir.autodiff.wide.seeds import LARGEST_LISTED, seeded_columns
from zymase.ir.autodiff.wide.sweeps import Derivatives, Sweep
from zymase.ir.builder import Environment, build, inline
from zymase.ir.ops import Activity, Slot
from zymase.ir.passes.dead_code import remove_dead_code
from zymase.ir.remarks import remark


def _inner_derivative(op: ops.Derivative, source: Value) -> tuple[Instruction, Value] | None:
    """The instruction of the callee that gives `source`, and the one parameter that is seeded."""
    seeded = [slot.position for slot in op.operand_slots if slot.is_shadow]
    if not isinstance(op, ops.ForwardDiff) or len(seeded) != 1:
        return None
    inner = next((each for each in op.callee.instructions if source in each.results), None)
    if inner is None or any(x.op.has_effects and x is not inner for x in op.callee.instructions):
        return None
    return inner, op.callee.parameters[seeded[0]]


def _outputs(op: ops.Derivative) -> list[Value]:
    return [op.callee.results[slot.position] for slot in op.result_slots if slot.is_shadow]


def _may_go_forward(inner: Instruction, source: Value, is_whole: bool) -> bool:
    """A whole trace is not finite anyway if any one element is singular."""
    if not isinstance(inner.op, ops.AutoDiff) or is_whole:
        return True
    return mixes_at_once(inner.op.callee, inner.op.result_slots[source.index].position)


def _second_sweep(
    op: ops.Derivative, inner: Instruction, source: Value, x: Value, derivatives: Derivatives
) -> Sweep:
    """From the primals and a direction to the second derivative along it."""
    first = _first_derivative(op.callee, inner, source, x)
    second = ops.ForwardDiff(
        first, (*op.activity, Activity.CONST), (Activity.DUP_NO_NEED,), 1, op.strong_zero
    )
    types = [*op.callee.parameter_types, x.type]
    twice = build(lambda *xs: second.apply(xs, xs[-1:]).values(), types, op.callee.name)
    return derivatives.sweep_of(twice, [*[False] * (len(types) - 1), True], [True])


def _colours(size: int, used: Array) -> Array:
    colours = np.full(size, UNSEEDED)
    colours[used] = np.arange(len(used))
    return colours


def weighted_hessian(
    hessian: Value,
    columns: Array,
    op: ops.Derivative,
    primals: Values,
    uses: Uses,
    derivatives: Derivatives,
) -> Replacements | None:
    """If all that is read of a scalar function's Hessian is one weighted sum of its entries."""
    size, (output,) = len(columns), _outputs(op)
    if output.size != size or size < 2 or size**2 > LARGEST_LISTED or hessian.dtype.kind != "f":
        return None
    source, positions = origin(output)
    if not (found := _inner_derivative(op, source)) or found[1].type.size != size:
        return None
    inner, x = found
    entries = _entries(inner, source, size, positions)
    if entries is None or source.size != size or x.dtype != hessian.dtype:
        return None
    if not (np.array_equal(entries[0], columns) and (functional := functional_of(hessian, uses))):
        return None
    if not (typical := functional.typical_weights()):
        return None
    weights, is_constant = typical[0].reshape(size, size), typical[1]
    used = np.flatnonzero(weights.any(0) | weights.any(1))
    is_diagonal = np.count_nonzero(weights) == np.count_nonzero(diagonal := weights.diagonal())
    is_uniform = is_diagonal and is_constant and len(set(diagonal[used])) == 1
    if not is_diagonal and 2 * weights.any(1).sum() <= len(used):
        return None  # A few rows of it are found sooner by reverse mode.
    if len(used) < 2 or not _may_go_forward(inner, source, len(used) == size):
        return None
    sweep = _second_sweep(op, inner, source, x, derivatives)
    if not (is_uniform or sweep.can_weigh(len(used), is_diagonal)):
        return None
    what = "the trace" if is_uniform else "a weighted sum"
    remark("plan", f"derivative by forward mode, for only {what} of the Hessian")
    colours, shape = _colours(size, columns[used]), functional.end.shape
    if is_uniform:
        total = sweep.run(primals, colours, True)[0] * float(diagonal[used[0]])
        return {functional.end: lambda _: ops.reshape(total, shape)}

    def later(new: Environment) -> Value:
        places = used * size + used if is_diagonal else used[:, None] * size + used
        given = picked(functional.weights(new.read(functional.others)), places)
        given = given if is_diagonal else (given + ops.transpose(given, [1, 0])) * 0.5
        return ops.reshape(sweep.run(primals, colours, True, given)[0], shape)

    return None if op.callee.contains(ops.Notify) else {functional.end: later}


def second_derivatives(
    selections: Sequence[Selection],
    op: ops.Derivative,
    primals: Values,
    uses: Uses,
    derivatives: Derivatives,
) -> Replacements | None:
    """New values for the `selections` of `op`, if they are all unmixed second derivatives."""
    if not isinstance(op, ops.ForwardDiff):
        return None
    origins = [origin(_outputs(op)[each.shadow], each.elements) for each in selections]
    source = origins[0][0]
    if not (found := _inner_derivative(op, source)) or any(y is not source for y, _ in origins):
        return None
    inner, x = found
    components = []
    for selection, (_, positions) in zip(selections, origins, strict=True):
        entries = _entries(inner, source, x.size, positions)
        if entries is None or not np.array_equal(entries[0], selection.columns):
            return None
        components.append(entries[1])

    used = np.unique(np.concatenate([each.columns for each in selections]))
    colours = _colours(x.size, used)
    pairs = list(zip(selections, components, strict=True))
    traces = [trace for pair in pairs if (trace := _as_trace(*pair, used, uses))]
    if len(traces) < len(pairs):
        traces = _as_terms(pairs, used, uses)
    summed = bool(traces)
    if not _may_go_forward(inner, source, summed and len(used) == x.size):
        return None
    what = "the trace" if summed else "the diagonal"
    remark("plan", f"derivative by forward mode, for only {what} of the Hessian")
    sweep = _second_sweep(op, inner, source, x, derivatives)
    (result,) = sweep.run(primals, colours, summed)
    if summed:
        return {value: picked(result, places) for value, places in traces}
    size = sweep.function.results[0].size
    return {
        each.value: picked(result, (colours[each.columns] * size + own).reshape(each.value.shape))
        for each, own in pairs
    }


def _entries(
    inner: Instruction, source: Value, size: int, positions: Array
) -> tuple[Array, Array] | None:
    """If `source` is a Jacobian in an input of `size`: the input and output of these elements."""
    op = inner.op
    if not isinstance(op, ops.Derivative) or not op.result_slots[source.index].is_shadow:
        return None
    if can_go_forward(op) and source.size == op.width * size:
        return positions % size, positions // size
    if not isinstance(op, ops.ForwardDiff) or (columns := seeded_columns(inner)) is None:
        return None
    if [seed.size for seed in op.split_operands(inner.operands)[1]] != [op.width * size]:
        return None
    directions, outputs = np.divmod(positions, source.size // op.width)
    return columns[directions], outputs


def _first_derivative(callee: Function, inner: Instruction, source: Value, x: Value) -> Function:
    """From the callee's parameters and a direction, to the Jacobian `source` along it."""
    op = inner.op
    assert isinstance(op, ops.Derivative)
    before = callee.instructions[: callee.instructions.index(inner)]
    prelude = remove_dead_code(Function(callee.parameters, before, inner.operands))
    slot: Slot = op.result_slots[source.index]

    def body(*arguments: Value) -> list[Value]:
        operands = inline(prelude, arguments[:-1])
        primals, seeds = op.split_operands(operands)
        is_reverse = isinstance(op, ops.AutoDiff)
        shape = primals[slot.position].shape if is_reverse else seeds[0].shape[1:]
        dtype = source.dtype if is_reverse else seeds[0].dtype
        direction = ops.convert(ops.reshape(arguments[-1], shape), dtype)
        if isinstance(op, ops.AutoDiff):
            return [along(op, operands, slot.position, direction)[slot]]
        return [replace(op, width=1).apply(primals, [direction])[slot]]

    return build(body, [*callee.parameter_types, x.type], callee.name)


def _as_trace(
    selection: Selection, components: Array, used: Array, uses: Uses
) -> tuple[Value, Array] | None:
    """The sum of `selection` over the `used` directions, and each element's component."""
    value, reader = selection.value, uses.only_reader(selection.value)
    if reader is None or not isinstance(reader.op, ops.ReduceSum):
        return None
    (total,), axes = reader.results, reader.op.axes
    if value.size != total.size * len(used):
        return None
    columns, components = (
        each.reshape(value.shape)
        .transpose(*other_axes(value.ndim, axes), *axes)
        .reshape(-1, len(used))
        for each in (selection.columns, components)
    )
    if (np.sort(columns) != used).any() or (components != components[:, :1]).any():
        return None
    return total, components[:, 0].reshape(total.shape)


def _as_terms(
    pairs: Sequence[tuple[Selection, Array]], used: Array, uses: Uses
) -> list[tuple[Value, Array]]:
    """Like `_as_trace`, for a sum that is written out with one term for each direction.

    The first term is replaced by the whole sum, and the others by zero.
    """
    (first, components), ends = pairs[0], set()
    if sorted(int(each.columns.max(initial=-1)) for each, _ in pairs) != used.tolist():
        return []
    for each, own in pairs:
        if (
            each.value.shape != first.value.shape
            or np.ptp(each.columns)
            or (own != components).any()
        ):
            return []
        ends.add(_sum_of(each.value, uses))
    return [(first.value, components.reshape(first.value.shape))] if len(ends) == 1 else []


def _sum_of(term: Value, uses: Uses) -> tuple[Value, bool]:
    """The last sum that `term` goes into and nowhere else, and whether it is subtracted there."""
    is_subtracted = False
    while (reader := uses.only_reader(term)) and isinstance(reader.op, ops.Add | ops.Subtract):
        is_subtracted ^= isinstance(reader.op, ops.Subtract) and term is reader.operands[1]
        (term,) = reader.results
    return term, is_subtracted
