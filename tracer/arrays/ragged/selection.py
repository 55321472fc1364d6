"""`x[key]` where the array, the key or the result has an axis of variable length."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from zymase.ir import INDEX, Binding, Value, ops
from zymase.tracer.arrays import conversion, indexing, views
from zymase.tracer.arrays.array import Composite, Kind, TracedArray
from zymase.tracer.arrays.constants import is_weak
from zymase.tracer.arrays.ragged import chunks
from zymase.tracer.arrays.ragged.alignment import ASSIGNMENT, Mismatch, aligned, fitted
from zymase.tracer.arrays.ragged.array import RaggedArray, handles, lifted, ragged
from zymase.tracer.arrays.ragged.capacity import compacted
from zymase.tracer.arrays.ragged.extents import (
    Extent,
    Extents,
    Masked,
    at_most,
    live_lanes,
    only,
    same_lanes,
    same_length,
    without,
)
from zymase.tracer.arrays.ragged.slices import sliced
from zymase.tracer.state.bounds import bounds, declare

_INDICES = Mismatch(
    IndexError, "shape mismatch: indexing arrays could not be broadcast with lengths {} and {}"
)
_MASK = Mismatch(
    IndexError, "boolean index did not match indexed array: its length is {}, and the axis has {}"
)


class Picked(NamedTuple):
    """A selection from the padded array, and which of its lanes are live."""

    selection: indexing.Selection
    extents: Extents
    is_copy: bool

    def write(self, new: Value, scatter: ops.Scatter | None = None) -> None:
        """`scatter` must add."""
        selection, extents = self.selection, self.extents
        if selection.points is None:
            target = RaggedArray(selection.view, extents)
            target.write(target.value + new if scatter else new)
            return
        points, place = selection.points, selection.place
        grid = range(place, place + points.ndim - 1)
        rest = only(extents, tuple(n for n in range(len(extents)) if n not in grid))
        if any(rest):
            new = ops.select(live_lanes(rest, new.shape), new, 0 if scatter else selection.read())
        of_points = (*extents[grid.start : grid.stop], None)
        axis = chunks.sparse_axis(of_points)
        dropped = of_points if axis is None else without(of_points, axis)
        points = ops.select(live_lanes(dropped, points.shape), points, -1)
        if axis is None:
            selection._replace(points=points).write(new, scatter)
            return

        def step(chunk: chunks.Chunk, now: Value) -> list[Value]:
            piece, target = chunk.of(points, axis), TracedArray(now)
            piece = ops.select(chunk.live(piece, axis), piece, -1)
            part = selection._replace(view=target, points=piece)
            part.write(chunk.of(new, place + axis), scatter)
            return [target.value]

        selection.view.write(
            *chunks.over_chunks(of_points[axis], new.ndim, step, [selection.view.value])
        )

    def assigned(self, new: Any) -> Value:
        shape = self.selection.shape
        if not is_weak(new):
            source = lifted(new)
            if any(source.extents[: max(source.ndim - len(shape), 0)]):
                source = lifted(source.with_static_shape())
            if not conversion.is_traced(new) and isinstance(new, list | tuple):
                source = lifted(TracedArray(conversion.value_of(new, self.selection.view.dtype)))
            new = fitted(source, self.extents, shape, ASSIGNMENT)
        return indexing.assigned(new, self.selection.view.dtype, shape)


def _entry(item: Any) -> Any:
    if type(item) in conversion.ARRAY_LIKES:
        item = conversion.ARRAY_LIKES[type(item)](item)
    if issubclass(type(item), Composite):
        item = conversion.asarray(item)
    if not isinstance(item, RaggedArray):
        return indexing.entry_for(item)
    if item.dtype.kind not in "biu":
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    return item


def _is_array(entry: Any) -> bool:
    return conversion.is_traced(entry) and (entry.ndim > 0 or indexing.is_mask(entry))


def _with_slices(x: RaggedArray, entries: Sequence[Any]) -> RaggedArray:
    """The view that the slices among `entries` make."""
    spans, extents, axis = [views.Span(0, n) for n in x.padded.shape], list(x.extents), 0
    for entry in entries:
        if type(entry) is slice and any(
            v is not None for v in (entry.start, entry.stop, entry.step)
        ):
            span = None
            if extents[axis] is None:
                with contextlib.suppress(indexing.VariableShape):
                    span = indexing.span_for(entry, spans[axis].size)
            spans[axis], extents[axis] = (span, None) if span else sliced(x.extent(axis), entry)
        axis += indexing.axes_taken(entry)
    return RaggedArray(indexing.windowed(x.padded, spans), tuple(extents))


def _under_mask(x: RaggedArray, axis: int, mask: Any) -> RaggedArray:
    """A view with one axis in place of those that `mask` covers, live where it is true."""
    stop, shape = axis + mask.ndim, x.padded.shape
    covered = x.extents[axis:stop]
    chosen = fitted(lifted(mask), covered, shape[axis:stop], _MASK, stretch=False).value
    if any(covered):
        chosen &= live_lanes(covered, chosen.shape)
    merged = (*shape[:axis], math.prod(chosen.shape), *shape[stop:])
    view = x.padded
    if merged != shape:
        view = view.viewed(views.Reshaped(merged), view.type.with_shape(merged), None)
    extent = Masked.of(ops.reshape(chosen, [chosen.size])) if chosen.size else None
    return RaggedArray(view, (*x.extents[:axis], extent, *x.extents[stop:]))


def _live_positions(extent: Extent) -> RaggedArray:
    live = extent.live()
    if live.binding == Binding.CONSTANT:
        return lifted(np.flatnonzero(conversion.known_value(live, "a mask")))
    return RaggedArray(TracedArray(ops.iota([extent.size])), (extent,))


def _lanes_at(entry: Any, extent: Extent, axis: int) -> RaggedArray:
    """The lanes that hold the elements with these numbers, which are checked."""
    index = lifted(entry)
    ranks = ops.convert(index.value, INDEX)
    length = ops.broadcast_to(extent.length, ranks.shape)
    low, high = bounds(ranks) if ranks.size else (0, -1)
    below = at_most(high + 1, extent.length) or (not ranks.ndim and at_most(ranks + 1, length))
    if not below or not at_most(-low, extent.length):
        message = f"index {{}} is out of bounds for axis {axis} with size {{}}"
        fits = (ranks >= -length) & (ranks < length)
        chunks.check_live(fits, index.extents, IndexError, message, ranks, length)
    if low < 0:
        ranks = ops.select(ranks < 0, ranks + length, ranks)
    lanes = ops.minimum(ops.maximum(extent.lanes(ranks), 0), max(extent.size - 1, 0))
    kind = Kind.ARRAY if index.padded.kind is Kind.ARRAY else Kind.SCALAR
    return RaggedArray(TracedArray(lanes, kind), index.extents)


def pick(array: Any, key: Any) -> Picked:
    x = lifted(array)
    items = key if isinstance(key, tuple) else (key,)
    entries = indexing.spelled_out([_entry(item) for item in items], x.ndim)
    x = _with_slices(x, entries)
    picking = [n for n, e in enumerate(entries) if type(e) is int or conversion.is_traced(e)]
    arrays = [n for n in picking if _is_array(entries[n])]
    # A mask that leaves its axis where it is needs no gather: it only makes lanes dead.
    stays = len(arrays) == 1 and picking[-1] - picking[0] < len(picking)
    rest: list[Extent | None] = []
    indices: dict[int, RaggedArray] = {}
    axis = 0
    for number, entry in enumerate(entries):
        if entry is None or entry is ...:
            rest += [None] * (entry is None)
            continue
        if indexing.is_mask(entry):
            x = _under_mask(x, axis, entry)
            if stays and entry.binding() != Binding.CONSTANT:
                entry = slice(None)
            else:
                indices[number] = _live_positions(x.extent(axis))
        elif type(entry) is not slice and (x.extents[axis] or isinstance(entry, RaggedArray)):
            indices[number] = _lanes_at(entry, x.extent(axis), axis)
        elif number in arrays:
            indices[number] = lifted(entry)
        if type(entry) is slice:
            entries[number] = slice(None)
            rest.append(x.extents[axis])
        axis += 1
    grid: Extents = ()
    if indices:
        padded, grid = aligned(list(indices.values()), _INDICES)
        for number, lanes in zip(indices, padded, strict=True):
            entries[number] = lanes
    selection = indexing.select(x.padded, tuple(entries))
    place = selection.place
    return Picked(selection, (*rest[:place], *grid, *rest[place:]), bool(arrays))


def get_item(x: Any, key: Any) -> Any:
    selection, extents, is_copy = pick(x, key)
    if selection.points is None and not selection.is_element and not is_copy:
        return ragged(selection.view, extents)
    found = ragged(selection.read(), extents)
    if type(found) is RaggedArray and (smaller := compacted(found)) is not found:
        return ragged(smaller.value, smaller.extents)
    return found


def set_item(x: Any, key: Any, new: Any) -> None:
    picked = pick(x, key)
    if not _is_itself(picked, new):
        picked.write(picked.assigned(new))


def _is_itself(picked: Picked, new: Any) -> bool:
    """`x[a:b] += 1` ends by assigning the view to itself."""
    view = picked.selection.view
    if not isinstance(new, RaggedArray) or picked.selection.points is not None:
        return False
    if new.padded.storage is not view.storage or new.padded.steps != view.steps:
        return False
    return bool(view.writeable) and all(
        a is b or (a and b and same_lanes(a, b) and same_length(a, b))
        for a, b in zip(new.extents, picked.extents, strict=True)
    )


@handles(np.ufunc.at, sequences=True)
def add_at(method: Any, x: Any, key: Any, amounts: Any) -> Any:
    target = x if isinstance(x, RaggedArray) else conversion.writable(x)
    if not is_weak(amounts):
        amounts = lifted(amounts)
    example = amounts.dtype if hasattr(amounts, "dtype") else amounts
    exact = np.can_cast(np.result_type(target.dtype, example), target.dtype, "same_kind")
    if method.__self__ not in (np.add, np.subtract) or not exact:
        return NotImplemented
    picked = pick(target, key)
    new = picked.assigned(amounts)
    picked.write(new if method.__self__ is np.add else -new, ops.ScatterAdd())
    return None


def nonzero(a: Any) -> tuple[Any, ...]:
    x = lifted(a)
    if not x.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed.")
    mask = ragged(x.padded if x.dtype == bool else x.padded != 0, x.extents)
    places = lifted(ragged(ops.reshape(ops.iota([x.padded.size]), x.padded.shape), x.extents)[mask])
    found, rest = list[Any](), places.value
    for size, extent in zip(x.padded.shape[::-1], x.extents[::-1], strict=True):
        lanes = rest
        if len(found) < x.ndim - 1:
            rest = lanes / max(size, 1)
            lanes -= rest * size
        declare(lanes, 0, max(size - 1, 0))
        found.append(ragged(extent.ranks(lanes) if extent else lanes, places.extents))
    return tuple(found[::-1])
