"""Computing the diagonal of a Hessian, or a weighted sum of its entries, without the rest of it.

Each diagonal entry is a second forward derivative along one axis. For the trace, the sum over the
axes is taken as the sweep goes. This is the forward Laplacian: it carries the value, the Jacobian
and the Laplacian.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from zymase.ir import Array, Function, Instruction, Value, Values, ops
from zymase.ir.analysis.accesses import origin
from zymase.ir.analysis.parts import picked, placed
from zymase.ir.analysis.sparsity.colouring import UNSEEDED
from zymase.ir.autodiff.plan.functionals import Functional, Functionals
from zymase.ir.autodiff.plan.modes import along, can_go_forward, mixes_at_once
from zymase.ir.autodiff.plan.reads import Replacements, Selection
from zymase.ir.autodiff.wide.seeds import LARGEST_LISTED, seeded_columns
from zymase.ir.autodiff.wide.sweeps import Derivatives, Sweep
from zymase.ir.builder import build, inline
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


class _Read(NamedTuple):
    """For each element that is read of a Hessian: its two inputs, and the output that it is of."""

    inner: Instruction
    source: Value
    x: Value
    firsts: Array
    seconds: Array
    components: Array


def _as_hessian(selections: Sequence[Selection], op: ops.Derivative) -> _Read | None:
    if not isinstance(op, ops.ForwardDiff):
        return None
    origins = [origin(_outputs(op)[each.shadow], each.elements) for each in selections]
    source = origins[0][0]
    if not (found := _inner_derivative(op, source)) or any(y is not source for y, _ in origins):
        return None
    inner, x = found
    entries = _entries(inner, source, x.size, np.concatenate([at for _, at in origins]))
    seconds = np.concatenate([each.columns for each in selections])
    return entries and _Read(inner, source, x, entries[0], seconds, entries[1])


def second_derivatives(
    selections: Sequence[Selection],
    op: ops.Derivative,
    primals: Values,
    functionals: Functionals,
    derivatives: Derivatives,
) -> Replacements | None:
    """New values for what is read of `op`, if that is a weighted sum or a diagonal of a Hessian."""
    if not (read := _as_hessian(selections, op)):
        return None
    sweep = functools.cache(lambda: _second_sweep(op, read.inner, read.source, read.x, derivatives))
    found, count = (
        functionals.of([each.value for each in selections]),
        len(np.unique(read.components)),
    )
    if (
        count in found
        and count < len(read.components)
        and read.x.dtype == selections[0].value.dtype
    ):
        if planned := _weighted(found[count](), read, op, primals, sweep):
            return planned
    if not np.array_equal(read.firsts, read.seconds) or not _may_go_forward(
        read.inner, read.source, False
    ):
        return None
    remark("plan", "derivative by forward mode, for only the diagonal of the Hessian")
    colours = _colours(read.x.size, np.unique(read.seconds))
    (result,) = sweep().run(primals, colours)
    places = colours[read.seconds] * sweep().function.results[0].size + read.components
    parts = np.split(places, np.cumsum([each.value.size for each in selections])[:-1])
    return {
        each.value: picked(result, own.reshape(each.value.shape))
        for each, own in zip(selections, parts, strict=True)
    }


def _weighted(
    functional: Functional,
    read: _Read,
    op: ops.Derivative,
    primals: Values,
    sweep: Callable[[], Sweep],
) -> Replacements | None:
    """If the Hessian of each output is read through the same weighted sum of its entries."""
    size = read.x.size
    pairs, numbers = np.unique(read.firsts * size + read.seconds, return_inverse=True)
    if read.x.dtype.kind != "f" or not (
        product := functional.as_product(numbers, read.components, 1)
    ):
        return None
    (entries,) = np.nonzero(weights := product.typical[0])
    rows, columns = np.divmod(pairs[entries], size)
    used, is_diagonal = np.union1d(rows, columns), np.array_equal(rows, columns)
    is_uniform = is_diagonal and product.is_constant and not np.ptp(weights[entries])
    if not is_diagonal and 2 * len(np.unique(columns)) <= len(used):
        return None  # A few rows of it are found sooner by reverse mode.
    if len(used) < 2 or not _may_go_forward(read.inner, read.source, len(used) == size):
        return None
    if not is_uniform and not (
        sweep().can_weigh(len(used), is_diagonal) and len(used) ** 2 <= LARGEST_LISTED
    ):
        return None
    if not product.is_constant and op.callee.contains(ops.Notify):
        return None
    what = "the trace" if is_uniform else "a weighted sum"
    remark("plan", f"derivative by forward mode, for only {what} of the Hessian")
    colours = _colours(size, used)

    def multiply(given: Value) -> Value:
        if is_uniform:
            return sweep().run(primals, colours, True)[0] * float(weights[entries[0]])
        if is_diagonal:
            return sweep().run(primals, colours, True, picked(given, entries))[0]
        given = placed(
            given, entries, colours[rows] * len(used) + colours[columns], (len(used),) * 2
        )
        return sweep().run(primals, colours, True, (given + ops.matrix_transpose(given)) * 0.5)[0]

    return product.replacements(multiply)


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
