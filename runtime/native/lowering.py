"""`lower`, and its cases for elementwise ops and for those that move data."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from zymase.ir import Op, Shape, TensorType, Value, Values, ops
from zymase.ir.index_maps import Index, Indices
from zymase.ir.ops import extrema
from zymase.runtime.native import host
from zymase.runtime.native.elements import compute
from zymase.runtime.native.expressions import (
    Element,
    Expr,
    Unset,
    all_of,
    clamp,
    constant,
    load,
    node,
    select,
)
from zymase.runtime.native.frame import LIGHT, Frame, is_in_the_way
from zymase.runtime.native.loops import run_nest
from zymase.runtime.native.memory import SMALL
from zymase.runtime.native.nests import Nest, writing
from zymase.runtime.native.tensors import (
    FEW,
    SEVERAL,
    Tensor,
    axes_of,
    filled,
    from_elements,
    in_memory,
    indices,
    long_axes,
    reshaped,
)

Tensors: TypeAlias = Sequence[Tensor]

_COMBINERS: dict[type, ops.Binary] = {
    ops.ScatterAdd: ops.Add(),
    extrema.ScatterMax: ops.Maximum(),
    extrema.ScatterMin: ops.Minimum(),
}


@functools.singledispatch
def lower(op: Op, frame: Frame, operands: Values, results: Values) -> Tensors:
    """Emit an op whose results are not all empty."""
    return host.call(op, frame, operands, results)


def _positions(along: Indices, axes: Sequence[Expr]) -> list[Expr]:
    """An operand's position, from an op's index map. Run-time starts are left out."""
    assert all(type(index) is Index for index in along)
    return [axes[x.axis] * x.stride + x.offset for x in along if type(x) is Index]


def mapped(op: Op, operands: Values, y: Value, axes: Sequence[Expr], number: int = 0) -> list[Expr]:
    index_map = op.index_map(y.shape, *(x.shape for x in operands))
    assert index_map is not None
    return _positions(index_map[number], axes)


def _chosen(condition: Expr, a: Element, b: Element) -> Element:
    return tuple(select(condition, x, y) for x, y in zip(a, b, strict=True))


@lower.register
def _elementwise(op: ops.Elementwise, frame: Frame, operands: Values, results: Values) -> Tensors:
    if host.takes(op, operands):
        return host.call(op, frame, operands, results)
    return [Tensor(results[0].shape, compute(op, *(frame[x].parts for x in operands)))]


@lower.register
def _iota(op: ops.Iota, frame: Frame, operands: Values, results: Values) -> Tensors:
    position = axes_of(op.type.shape)[op.axis]
    return [Tensor(op.type.shape, compute(ops.Convert(op.type.dtype), (position,)))]


@lower.register
def _blank(op: ops.Blank, frame: Frame, operands: Values, results: Values) -> Tensors:
    """A small one may end up in registers, where LLVM takes an unset value for a fault."""
    zeros = filled(op.type)
    unset = tuple(node(Unset(), (), x.dtype) for x in zeros.parts)
    return [zeros if op.type.nbytes <= SMALL else Tensor(op.type.shape, unset)]


# Reads


def source_for(frame: Frame, x: Value, y: Value) -> Tensor:
    """`x`, for an op that reads its elements at most once each to make `y`."""
    return frame[x] if y.size <= SEVERAL and frame[x].is_scalars else frame.readable(x)


@lower.register
def _view(op: ops.View, frame: Frame, operands: Values, results: Values) -> Tensors:
    (x,), (y,) = operands, results
    if y.size > x.size:
        source = (
            frame.readable(x, LIGHT) if y.size > FEW * x.size and y.size > SEVERAL else frame[x]
        )
    else:
        source = source_for(frame, x, y)
    return [Tensor(y.shape, source.at(mapped(op, operands, y, axes_of(y.shape))))]


@lower.register
def _reshape(op: ops.Reshape, frame: Frame, operands: Values, results: Values) -> Tensors:
    (x,), (y,) = operands, results
    source = frame[x] if long_axes(x.shape) == long_axes(y.shape) else source_for(frame, x, y)
    return [reshaped(source, y.shape) or in_memory(frame.in_order(x), y.type)]


def _starts(frame: Frame, starts: Values, shape: Shape, sizes: Shape) -> list[Expr]:
    found = []
    for start, length, size in zip(starts, shape, sizes, strict=True):
        low, high = frame.integers.bounds(start)
        x = frame.scalar(start)
        found.append(x if low >= 0 and high <= length - size > 0 else clamp(x, 0, length - size))
    return found


@lower.register
def _window(op: ops.DynamicSlice, frame: Frame, operands: Values, results: Values) -> Tensors:
    x, *starts = operands
    pairs = zip(axes_of(op.sizes), _starts(frame, starts, x.shape, op.sizes), strict=True)
    return [Tensor(op.sizes, frame.readable(x).at([a + b for a, b in pairs]))]


def _point(frame: Frame, points: Value, axes: Sequence[Expr]) -> list[Expr]:
    grid, source = axes[: points.ndim - 1], frame[points]
    return [source.at([*grid, constant(n)])[0] for n in range(points.shape[-1])]


@lower.register
def _gather(op: ops.Gather, frame: Frame, operands: Values, results: Values) -> Tensors:
    (x, points), (y,) = operands, results
    if not x.size:
        return [filled(y.type)]
    frame.readable(points, LIGHT if y.size > points.size else None)
    source, axes, b = frame.readable(x, LIGHT), axes_of(y.shape), op.batch_axes
    point = [
        clamp(at, 0, n - 1) for at, n in zip(_point(frame, points, axes), x.shape[b:], strict=False)
    ]
    return [Tensor(y.shape, source.at([*axes[:b], *point, *axes[points.ndim - 1 :]]))]


# Arrays that are made of pieces


def _overlaid(base: Tensor, piece: Tensor, starts: Sequence[Expr]) -> Tensor:
    """`base` with `piece` in the window at `starts`, as an expression."""
    positions = [x - start for x, start in zip(axes_of(base.shape), starts, strict=True)]
    inside = [(x >= 0) & (x < n) for x, n in zip(positions, piece.shape, strict=True)]
    return Tensor(
        base.shape,
        _chosen(all_of(inside), piece.at(positions, dict(enumerate(inside))), base.parts),
    )


def _write(
    frame: Frame,
    buffer: object,
    type: TensorType,
    piece: Tensor,
    starts: Iterable[Expr],
    steps: Iterable[int],
) -> None:
    axes = axes_of(piece.shape)
    at = indices(
        type, [x * step + start for x, start, step in zip(axes, starts, steps, strict=False)]
    )
    stores = [writing(buffer, index, part) for index, part in zip(at, piece.parts, strict=True)]  # type: ignore[arg-type]
    frame.run(Nest(stores, long_axes(piece.shape)), long_axes(piece.shape))


_EVERY = itertools.repeat(1)


@lower.register
def _update(op: ops.DynamicUpdateSlice, frame: Frame, operands: Values, results: Values) -> Tensors:
    x, update, *given = operands
    if update.size in (0, x.size):
        return [frame[update if update.size else x]]
    starts = _starts(frame, given, x.shape, update.shape)
    if frame[x].is_scalars:
        return [_overlaid(frame[x], frame[update], starts)]
    at = indices(x.type, [a + b for a, b in zip(axes_of(update.shape), starts, strict=True)])
    readers = {*frame.dying, *frame.readers_apart(x, at)}
    buffer = frame.could_own(x, readers)
    is_blocked = buffer is not None and is_in_the_way(frame[update], buffer, at)
    is_large = (2 if frame[x].cost else FEW) * update.size >= x.size
    if is_large and (buffer is None or is_blocked):
        frame.readable(update)
        return [_overlaid(frame.readable(x), frame[update], starts)]
    if is_blocked and update.size > FEW:
        frame.store([update])
    (buffer,) = frame.own([x], {x}.intersection(frame.dying), readers)
    _write(frame, buffer, x.type, frame[update], starts, _EVERY)
    return [in_memory(buffer, x.type)]


@lower.register
def _pad(op: ops.Pad, frame: Frame, operands: Values, results: Values) -> Tensors:
    (x, fill), (y,) = operands, results
    base, starts = Tensor(y.shape, frame[fill].parts), [*map(constant, op.low)]
    if not x.size:
        return [base]
    if y.size <= SEVERAL and frame[x].is_scalars:
        numbers = op.evaluate(np.arange(1, x.size + 1).reshape(x.shape), np.array(0))
        elements = [base.parts, *frame[x].elements()]
        return [from_elements(y.type, [elements[n] for n in numbers.flat])]
    if all(len(r) == 1 or r.step == 1 for r in op.ranges(x.shape)):
        return [_overlaid(base, frame.readable(x), starts)]
    buffer = frame.new(y.type.nbytes)
    _write(frame, buffer, y.type, base, [constant(0)] * y.ndim, _EVERY)
    _write(frame, buffer, y.type, frame[x], starts, [gap + 1 for gap in op.interior])
    return [in_memory(buffer, y.type)]


@lower.register
def _concatenate(op: ops.Concatenate, frame: Frame, operands: Values, results: Values) -> Tensors:
    pieces, (y,) = [x for x in operands if x.size], results
    if y.size <= SEVERAL and all(frame[x].is_scalars for x in pieces):
        elements = [each for x in pieces for each in frame[x].elements()]
        numbers = iter(range(y.size))
        order = op.evaluate(*(np.fromiter(numbers, int, x.size).reshape(x.shape) for x in pieces))
        return [from_elements(y.type, [elements[n] for n in order.flat])]
    ends = itertools.accumulate((x.shape[op.axis] for x in pieces), initial=0)
    places = [[constant(end * (n == op.axis)) for n in range(y.ndim)] for end in ends]
    if len(pieces) <= FEW and (
        y.shape[op.axis] <= FEW or 4 * max(x.size for x in pieces) >= 3 * y.size
    ):
        for x in pieces:
            frame.readable(x)
        whole = filled(y.type)
        for x, starts in zip(pieces, places, strict=False):
            whole = _overlaid(whole, frame[x], starts)
        return [whole]
    buffer = frame.new(y.type.nbytes)
    for x, starts in zip(pieces, places, strict=False):
        _write(frame, buffer, y.type, frame[x], starts, _EVERY)
    return [in_memory(buffer, y.type)]


@lower.register
def _scatter(op: ops.Scatter, frame: Frame, operands: Values, results: Values) -> Tensors:
    x, updates, points = operands
    if not updates.size:
        return [frame[x]]
    frame.readable(updates, 2 * LIGHT)
    (buffer,) = frame.own([x], {x}.intersection(frame.dying) - {updates, points})
    axes, b, grid = axes_of(updates.shape), op.batch_axes, points.ndim - 1
    point = _point(frame, points, axes)
    inside = all_of((at >= 0) & (at < n) for at, n in zip(point, x.shape[b:], strict=False))
    at, new = indices(x.type, [*axes[:b], *point, *axes[grid:]]), frame[updates].parts
    if type(op) in _COMBINERS:
        old = tuple(
            load(buffer, part.dtype, index, inside) for index, part in zip(at, new, strict=True)
        )
        new = compute(_COMBINERS[type(op)], old, new)
    stores = [writing(buffer, index, part, inside) for index, part in zip(at, new, strict=True)]
    run_nest(frame.unit, Nest(stores, long_axes(updates.shape), serial=frozenset(axes[:grid])))
    return [in_memory(buffer, x.type)]
