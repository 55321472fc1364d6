"""Describing a sub-tensor as a strided window, a diagonal or both.

A part is extracted with slices and reshapes. Rewrites can see through those, unlike a gather.
"""

from __future__ import annotations

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from zymase.ir import INDEX, Array, Shape, Value, ops, other_axes


class Axis(NamedTuple):
    label: int
    """Axes with one label advance together, along a diagonal."""
    span: range


Part: TypeAlias = tuple[Axis, ...]
"""As a tensor, a part has one axis for each label, in the order in which they first appear."""


def whole(shape: Shape, first: int = 0) -> Part:
    return tuple(Axis(first + axis, range(n)) for axis, n in enumerate(shape))


def lengths_of(part: Part) -> dict[int, int]:
    return {label: len(span) for label, span in part}


def renumbered(part: Part) -> Part:
    labels = list(lengths_of(part))
    return tuple(Axis(labels.index(label), span) for label, span in part)


def hull(first: Part, second: Part) -> Part:
    """The smallest part that contains both."""
    if first == second:
        return first
    spans = [
        a if a == b else range(min(a[0], b[0]), max(a[-1], b[-1]) + 1)
        for (_, a), (_, b) in zip(first, second, strict=True)
    ]
    return tuple(map(Axis, range(len(spans)), spans))


def cut(x: Value, held: Part, wanted: Part) -> Value:
    """The `wanted` part of a tensor, given the part of it that is `held` in `x`."""
    if renumbered(wanted) == held:
        return x
    spans = [
        range(a.index(b[0]), a.index(b[-1]) + 1, max(b.step // a.step, 1))
        for (_, a), (_, b) in zip(held, wanted, strict=True)
    ]
    x, labels = ops.slice_ranges(x, spans), [label for label, _ in wanted]
    for label, n in lengths_of(wanted).items():
        tied = [axis for axis, each in enumerate(labels) if each == label]
        if len(tied) > 1:
            rest = other_axes(x.ndim, tied)
            x = ops.transpose(x, [*rest, *tied])
            x = ops.reshape(x, (*x.shape[: len(rest)], n ** len(tied)))
            x = ops.slice_axis(x, len(rest), 0, x.shape[-1], sum(n**k for k in range(len(tied))))
            labels = [*(labels[axis] for axis in rest), label]
    return ops.transpose(x, map(labels.index, lengths_of(wanted)))


def _as_part(shape: Shape, positions: Array) -> tuple[Part, list[int]] | None:
    """The part that has the flat `positions`, and its labels from the slowest to the fastest."""
    axes = []
    labels: dict[tuple[int, int], int] = {}
    for axis, line in enumerate(np.unravel_index(positions, shape) if shape else ()):
        period = int(np.argmax(line != line[0]))
        span = range(line[0], line.max() + 1, line[period] - line[0] or 1)
        counts = np.arange(len(line)) // max(period, 1) % max(len(span), 1)
        if span.step < 0 or not np.array_equal(line, span.start + span.step * counts):
            return None
        label = labels.setdefault((period, len(span)), axis) if period else axis
        axes.append(Axis(label, span))
    lengths, size = lengths_of(tuple(axes)), 1
    for period, length in sorted(labels):
        if period != size:
            return None
        size *= length
    slowest = [label for _, label in sorted(labels.items(), reverse=True)]
    order = [*slowest, *(label for label in lengths if label not in slowest)]
    return (tuple(axes), order) if size == len(positions) else None


def picked(x: Value, positions: Array) -> Value:
    """Emit `x.ravel()[positions]`, as slices if the positions form a part and else as a gather."""
    if not positions.size:
        return ops.zeros(x.type.with_shape(positions.shape))
    if (found := _as_part(x.shape, positions.ravel())) is None:
        return ops.take(ops.reshape(x, [x.size]), ops.constant(positions, INDEX))
    part, order = found
    x = ops.transpose(cut(x, whole(x.shape), part), map(list(lengths_of(part)).index, order))
    return ops.reshape(x, positions.shape)


def placed(x: Value, sources: Array, positions: Array, shape: Shape) -> Value:
    """Zeros of `shape`, with `x.ravel()[sources]` at the ascending flat `positions`."""
    size = math.prod(shape)
    if not len(positions):
        return ops.zeros(x.type.with_shape(shape))
    if len(positions) == size:
        return picked(x, sources.reshape(shape))
    found = _as_part(shape, positions)
    if found is None or any(len(span) < n for (_, span), n in zip(found[0], shape, strict=True)):
        blank, points = ops.zeros(x.type.with_shape([size])), ops.constant(positions[:, None])
        return ops.reshape(ops.ScatterSet()(blank, picked(x, sources), points), shape)
    part, order = found
    entries = picked(x, sources.reshape([shape[axis] for axis in order]))
    y = ops.broadcast(entries, shape, order)
    for axis, (label, _) in enumerate(part):
        if label != axis:
            y = ops.select(ops.iota(shape, axis).eq(ops.iota(shape, label)), y, 0)
    return y
