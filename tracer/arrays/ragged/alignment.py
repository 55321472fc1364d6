"""Bringing the elements of several arrays into the same lanes, with NumPy's rules on lengths."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from zymase.ir import ops
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.ragged.array import RaggedArray
from zymase.tracer.arrays.ragged.extents import (
    Extent,
    Extents,
    Run,
    at_most,
    moved,
    same_length,
    whole,
)
from zymase.tracer.state.checks import check


class Mismatch(NamedTuple):
    """What to raise when two lengths do not go together. The message has a field for each."""

    error: type[Exception]
    message: str


BROADCAST = Mismatch(ValueError, "operands could not be broadcast together with lengths {} and {}")
ASSIGNMENT = Mismatch(ValueError, "could not broadcast input array from length {} into length {}")


def conformed(
    x: RaggedArray,
    axis: int,
    extent: Extent | None,
    size: int,
    mismatch: Mismatch,
    stretch: bool = False,
) -> RaggedArray:
    """`x` with one axis in the given `size` lanes. With `stretch`, a length of one broadcasts."""
    if x.extents[axis] is None and stretch and x.padded.shape[axis] == 1:
        return x
    source, target = x.extent(axis), extent or whole(size)
    if same_length(source, target):
        stretch = False
    else:
        stretch = stretch and not at_most(2, source.length)
        fits = source.length.eq(target.length)
        fits = fits | source.length.eq(1) if stretch else fits
        check(fits, *mismatch, source.length, target.length)
    value = moved(x.value, axis, source, target, stretch)
    padded = x.padded if value is x.value else TracedArray(value)
    return RaggedArray(padded, (*x.extents[:axis], extent, *x.extents[axis + 1 :]))


def fitted(
    x: RaggedArray, extents: Extents, shape: Sequence[int], mismatch: Mismatch, stretch: bool = True
) -> TracedArray:
    """`x` in a form that broadcasts to the lanes of an array with these extents."""
    for axis, place in zip(reversed(range(x.ndim)), reversed(range(len(shape))), strict=False):
        if x.extents[axis] or extents[place] or not stretch:
            x = conformed(x, axis, extents[place], shape[place], mismatch, stretch)
    return x.padded


def aligned(
    arrays: Sequence[RaggedArray], mismatch: Mismatch = BROADCAST
) -> tuple[list[Any], Extents]:
    """The padded arrays, ready to broadcast with each other, and the extents of the result."""
    extents: list[Extent | None] = []
    shape = []
    for axis in range(-max(x.ndim for x in arrays), 0):
        present = [x for x in arrays if x.ndim >= -axis]
        fixed = {x.padded.shape[axis] for x in present if x.extents[axis] is None} - {1}
        variable = [extent for x in present if (extent := x.extents[axis])]
        extent = None if fixed or not variable else _common(variable)
        extents.append(extent)
        shape.append(extent.size if extent else max(fixed, default=1))
    return [fitted(x, tuple(extents), shape, mismatch) for x in arrays], tuple(extents)


def _common(extents: Sequence[Extent]) -> Extent:
    first = extents[0]
    if all(same_length(first, other) for other in extents):
        return min(extents, key=lambda extent: extent.size)
    length = first.length
    for other in extents[1:]:
        length = ops.select(length.eq(1), other.length, length)
    runs = [extent for extent in extents if isinstance(extent, Run)]
    return Run(
        max(extent.size for extent in extents),
        length,
        usual=max((run.usual for run in runs if run.usual is not None), default=None),
        sparse=any(run.sparse for run in runs),
    )
