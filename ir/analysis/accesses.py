"""Which elements of its operands an op reads, worked out from its index map.

The questions differ in how finely they look: whole axes (`shared_axes`, `mapped_axes`), strided
windows and diagonals (`source_parts`), or single elements (`origin`).
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from zymase.ir import INDEX, Array, Binding, Shape, Value, ops
from zymase.ir.analysis.contents import contents
from zymase.ir.analysis.parts import Axis, Part
from zymase.ir.index_maps import Index, IndexMap, Indices, Opaque, reshape_groups

OperandAxes: TypeAlias = tuple[int | None, ...]
"""Where one axis stands in each operand. None for an operand that does not have it."""


def index_map(y: Value) -> IndexMap | None:
    """The index map of the op that makes `y`, if it has one."""
    return None if y.op is None else y.op.index_map(y.shape, *[x.shape for x in y.operands])


def shared_axes(indices: Indices, x: Shape, y: Shape) -> dict[int, int]:
    """Maps each axis of an operand that is read in step with an axis of the result to that axis."""
    return {
        n: index.axis
        for n, index in enumerate(indices)
        if isinstance(index, Index)
        and index == Index(index.axis)
        and y[index.axis : index.axis + 1] == x[n : n + 1]
    }


def mapped_axes(y: Value, axis: int) -> OperandAxes | None:
    """If slice `i` of `y` along `axis` needs only slice `i` of each operand, their axes.

    The op can then be run on a block of slices. An update never counts, since it could no longer
    be done in place.
    """
    found = None if isinstance(y.op, ops.Update) else index_map(y)
    if found is None:
        return None
    axes: list[int | None] = []
    for x, indices in zip(y.operands, found, strict=True):
        axes.append(None)
        for n, index in enumerate(indices):
            if axis in index.axes if isinstance(index, Opaque) else axis == index.axis:
                if index != Index(axis) or x.shape[n] != y.shape[axis]:
                    return None
                axes[-1] = n
    return tuple(axes)


def folded_axes(y: Value) -> list[OperandAxes]:
    """The axes that the op of `y` sums over, or reduces in another way."""
    found, folded = index_map(y) or (), list[OperandAxes]()
    while found and (index := Index(y.ndim + len(folded))) in found[0]:
        folded.append(tuple(indices.index(index) for indices in found))
    return folded


def source_parts(y: Value, part: Part) -> list[Part] | None:
    """The part of each operand that `part` of `y` is computed from, if those are parts too."""
    if isinstance(y.op, ops.Reshape):
        source = _before_reshape(y.operands[0].shape, y.shape, part)
        return None if source is None else [source]
    if not (found := index_map(y)) or isinstance(y.op, ops.Update):
        return None
    sources = []
    for x, indices in zip(y.operands, found, strict=True):
        axes = []
        for index, length in zip(indices, x.shape, strict=True):
            if isinstance(index, Opaque) or index.start is not None or index.stride < 0:
                return None
            label, span = part[index.axis] if index.axis < y.ndim else (index.axis, range(length))
            first, last = (index.offset + index.stride * n for n in (span[0], span[-1]))
            if first < 0 or last >= length:
                return None
            axes.append(Axis(label, range(first, last + 1, index.stride * span.step)))
        sources.append(tuple(axes))
    return sources


def _before_reshape(source: Shape, shape: Shape, part: Part) -> Part | None:
    """A reshape is affine in flat positions. A strided run of those may be a diagonal."""
    fresh = iter(range(len(part), 2 * len(part) + 2 * len(source)))
    axes = [Axis(next(fresh), range(n)) for n in source]
    labels = [label for label, _ in part]
    for old, new in reshape_groups(source, shape):
        label, span = part[new[0]]
        if len(old) == len(new) == 1:
            axes[old[0]] = part[new[0]]
        elif all(len(part[n].span) == shape[n] and labels.count(labels[n]) == 1 for n in new):
            continue
        elif len(old) == 2 and len(new) == 1:
            starts, steps = (divmod(n, source[old[1]]) for n in (span.start, span.step))
            if starts[1] + (len(span) - 1) * steps[1] >= source[old[1]]:
                return None
            for axis, start, step in zip(old, starts, steps, strict=True):
                moving = range(start, start + (len(span) - 1) * step + 1, step or 1)
                axes[axis] = Axis(label if step else axes[axis].label, moving)
        else:
            return None
    return tuple(axes)


def is_static_read(y: Value) -> bool:
    """Whether `y` holds elements of its first operand, from places known at compile time."""
    return isinstance(y.op, ops.Read) and all(x.binding == Binding.CONSTANT for x in y.operands[1:])


def origin(value: Value, positions: Array | None = None) -> tuple[Value, Array]:
    """Follow static reads back: their source, and where `value`'s flat `positions` lie in it."""
    positions = np.arange(value.size) if positions is None else positions
    while is_static_read(value):
        source = value.operands[0]
        if not isinstance(value.op, ops.Reshape) and positions.size:
            at = np.unravel_index(positions, value.shape) if value.ndim else ()
            flat = np.ravel_multi_index(tuple(_coordinates(value, at)), source.shape)
            positions = np.broadcast_to(flat, positions.shape)
        value = source
    return value, positions


def _coordinates(y: Value, at: tuple[Array, ...]) -> list[Array]:
    """Where in its first operand the elements of `y` at these coordinates come from."""
    op, (x, *others), found = y.op, y.operands, index_map(y)
    assert isinstance(op, ops.Read) and found
    known = [contents(other) for other in others]
    return [
        index.offset + index.stride * at[index.axis]
        if isinstance(index, Index) and index.start is None
        else op.evaluate(ops.Iota(x.type.with_dtype(INDEX), axis).evaluate(), *known)[at]
        for axis, index in enumerate(found[0])
    ]
