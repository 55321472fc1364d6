"""Sums, products and checks, as loop nests."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence

import numpy as np

from zymase.ir import BOOL, COUNTER, TensorType, Value, Values, ops, other_axes
from zymase.ir.ops.convolution import Convolution
from zymase.runtime.native import host
from zymase.runtime.native.elements import compute
from zymase.runtime.native.expressions import (
    Expr,
    Load,
    NonNegative,
    constant,
    convert,
    length_of,
    truth,
)
from zymase.runtime.native.frame import LIGHT, Frame
from zymase.runtime.native.loops import run_nest
from zymase.runtime.native.lowering import Tensors, lower, mapped, source_for
from zymase.runtime.native.nests import Nest, Store, writing
from zymase.runtime.native.rewriting import substitute, walk
from zymase.runtime.native.tensors import (
    FEW,
    SEVERAL,
    Tensor,
    axes_of,
    filled,
    in_memory,
    indices,
    long_axes,
    reshaped,
)


def _reduction(
    frame: Frame,
    y: TensorType,
    terms: Tensor,
    summed: Sequence[int],
    combine: ops.Binary,
    start: Tensor | None = None,
    wanted: Tensor | None = None,
) -> Tensor:
    """Combine `terms` along the axes in `summed`: in order if there is a `start`.

    Where `wanted` is false, the result may be left unset.
    """
    axes, own = axes_of(terms.shape), axes_of(y.shape)
    kept = [axes[n] for n in other_axes(len(axes), summed)]
    lengths = [terms.shape[n] for n in summed]
    first = start or filled(y, ops.identity_of(combine, y.dtype))
    count, nodes = math.prod(lengths), len(walk(terms.parts))
    if count <= FEW and nodes <= 100 or count <= SEVERAL and terms.is_scalars:
        total = first.parts
        for at in np.ndindex(*lengths):
            changes = dict(
                zip([*kept, *(axes[n] for n in summed)], [*own, *map(constant, at)], strict=True)
            )
            term = substitute(terms.parts, {x: new for x, new in changes.items() if x.axes})
            total = compute(combine, total, tuple(term))
        return Tensor(y.shape, total)
    if not count:
        return first
    buffer, reduced = frame.new(y.nbytes), [axes[n] for n in summed if axes[n].axes]
    triples = zip(indices(y, kept), terms.parts, first.at(kept), strict=True)
    guard = truth(True) if wanted is None else wanted.at(kept)[0]
    stores = [Store(buffer, index, x, guard, begin, combine) for index, x, begin in triples]
    serial = frozenset(reduced if start and y.dtype.kind in "fc" else ())
    frame.run(Nest(stores, [x for x in kept if x.axes], reduced, serial), long_axes(terms.shape))
    return in_memory(buffer, y)


@lower.register
def _reduce(op: ops.Reduce, frame: Frame, operands: Values, results: Values) -> Tensors:
    (x,), (y,) = operands, results
    if host.takes(op, operands):
        return host.call(op, frame, operands, results)
    terms = source_for(frame, x, y) if x.size <= FEW * y.size else frame[x]
    combine = ops.LooseAdd() if isinstance(op, ops.ReduceSum) else op.combiner
    return [_reduction(frame, y.type, terms, op.axes, combine, None, frame.wanted(y))]


@lower.register
def _ordered_sum(op: ops.OrderedSum, frame: Frame, operands: Values, results: Values) -> Tensors:
    start, terms = operands
    return [_reduction(frame, start.type, frame[terms], [0], ops.Add(), frame[start])]


def _prepare_factor(frame: Frame, x: Value, uses: int) -> None:
    """Store a factor whose elements are each used often, unless it has a mask to skip work by."""
    nodes = walk(frame[x].parts)
    is_padded = any(type(each.op) is Load and not each.args[1].value for each in nodes)
    is_masked = any(type(each.op) is NonNegative for each in nodes) and not is_padded
    frame.readable(x, None if uses == 1 else LIGHT if uses <= FEW or is_masked else 1)


@lower.register
def _dot(op: ops.DotGeneral, frame: Frame, operands: Values, results: Values) -> Tensors:
    (a, b), (y,) = operands, results
    if host.takes(op, operands) and frame.unit.may_share:
        return host.call(op, frame, operands, results)
    shape = (*y.shape, *(a.shape[n] for n in op.contracting[0]))
    if not (size := math.prod(shape)):
        return [filled(y.type)]
    is_scalars = size <= FEW * SEVERAL and frame[a].is_scalars and frame[b].is_scalars
    for x in () if is_scalars else operands:
        _prepare_factor(frame, x, size // x.size)
    axes = axes_of(shape)
    factors = [frame[x].at(mapped(op, operands, y, axes, n)) for n, x in enumerate(operands)]
    terms = Tensor(shape, compute(ops.Multiply(), *factors))
    return [
        _reduction(
            frame, y.type, terms, range(y.ndim, len(shape)), ops.LooseAdd(), None, frame.wanted(y)
        )
    ]


@lower.register
def _convolve(op: Convolution, frame: Frame, operands: Values, results: Values) -> Tensors:
    """The input is already padded and dilated."""
    (x, kernel), (y,) = operands, results
    frame.readable(x, 1)
    weights, signal = frame.readable(kernel, 1), frame[x]
    inputs, outputs = kernel.shape[-2], kernel.shape[-1] // op.groups
    grouped = y.type.with_shape((*y.shape[:-1], op.groups, outputs))
    shape = (*grouped.shape, *kernel.shape[:-1])
    batch, *space, group, output = axes_of(shape)[: grouped.ndim]
    *window, feature = axes_of(shape)[grouped.ndim :]
    at = [
        i * s.stride + k * s.kernel_dilation
        for i, k, s in zip(space, window, op.sweeps, strict=True)
    ]
    factors = (
        signal.at([batch, *at, group * inputs + feature]),
        weights.at([*window, feature, group * outputs + output]),
    )
    terms = Tensor(shape, compute(ops.Multiply(), *factors))
    total = _reduction(frame, grouped, terms, range(grouped.ndim, len(shape)), ops.LooseAdd())
    held = Value(grouped)
    frame.bind(held, total)
    result = reshaped(total, y.shape) or in_memory(frame.in_order(held), y.type)
    frame.drop(held)
    return [result]


@lower.register
def _running_sum(op: ops.CumulativeSum, frame: Frame, operands: Values, results: Values) -> Tensors:
    (x,), length = operands, operands[0].shape[op.axis]
    source, buffer = frame.readable(x, 2 * LIGHT), frame.new(x.type.nbytes)
    way, origin = (-1, length - 1) if op.backwards else (1, 0)
    for count, skipped in ((1, 0), (length - 1, 1))[: min(length, 2)]:
        shape = (*x.shape[: op.axis], count, *x.shape[op.axis + 1 :])
        at, before = axes_of(shape), axes_of(shape)
        along = at[op.axis]
        at[op.axis] = (along + skipped) * way + origin
        before[op.axis], total = at[op.axis] - way, source.at(at)
        if skipped:
            total = compute(ops.Add(), in_memory(buffer, x.type).at(before), total)
        stores = [writing(buffer, *pair) for pair in zip(indices(x.type, at), total, strict=True)]
        run_nest(frame.unit, Nest(stores, long_axes(shape), serial=frozenset([along])))
    return [in_memory(buffer, x.type)]


def _is_plain_index(frame: Frame, operands: Values) -> list[Expr]:
    """For a check that `-n <= i < n`: a quicker test, after which `i` needs no wrapping either."""
    match operands:
        case Value(
            ops.And(), [Value(ops.Compare("GE"), [a, low]), Value(ops.Compare("LT"), [b, high])]
        ), i:
            is_known = low.splat is not None and high.splat is not None
            if a is b is i and i.type == COUNTER and is_known and low.splat <= 0 <= high.splat:
                return [convert(frame.scalar(i), np.dtype(np.uint64)) < high.splat]
    return []


@lower.register
def _check(op: ops.Check, frame: Frame, operands: Values, results: Values) -> Tensors:
    """A whole array is tested with vectors. Only then is the first failure looked for."""
    unit, holds = frame.unit, operands[0]
    if not holds.size:
        return []
    failures = unit.draft.failures
    number = failures.setdefault((op, tuple(x.dtype for x in operands[1:])), len(failures) + 1)
    scalar = TensorType((), BOOL)
    (passes,) = unit.settle(
        _reduction(frame, scalar, frame[holds], range(holds.ndim), ops.And()).parts
    )
    if not passes.value:
        with contextlib.ExitStack() as loops:
            for test in (*_is_plain_index(frame, operands), passes):
                loops.enter_context(unit.code.when(unit.lanes().first(~test), likely=False))
            lanes = unit.lanes()
            for along in long_axes(holds.shape):
                lanes = lanes.at(
                    along, loops.enter_context(unit.code.count(0, length_of(along), is_final=True))
                )
            if holds.size > 1:
                loops.enter_context(unit.code.when(lanes.all([~frame.scalar(holds)])[0]))
            unit.fail(number, [frame.scalar(x) for x in operands[1:]], lanes)
    frame.integers.assume(holds)
    return []
