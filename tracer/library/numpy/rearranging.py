"""Flipping, rolling, repeating, deleting and inserting."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from zymase.ir import INDEX, Array, Binding, Value, ops
from zymase.tracer.arrays import indexing
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.conversion import (
    binding,
    contents,
    integer,
    integers,
    is_traced,
    value_of,
)
from zymase.tracer.arrays.dispatch import implements
from zymase.tracer.library.numpy.operands import (
    along,
    as_array,
    counting,
    in_order_of,
    known,
    require,
    standing,
    with_axis,
)
from zymase.tracer.library.numpy.shapes import strides_for

_MOST_RUNS = 8
"""Known positions that fall into more evenly spaced runs than this are gathered."""


def picked(x: Any, axis: int, positions: Array) -> Any:
    """A copy of `x` at known positions along `axis`, from slices if a few will do."""
    runs: list[Value] = []
    start = 0
    while start < len(positions) and len(runs) < _MOST_RUNS:
        steps = np.diff(positions[start:])
        count = 1 + int(np.argmin(np.append(steps == steps[:1], False)))
        first, step = int(positions[start]), int(steps[0]) if count > 1 else 1
        run = along(x, axis, slice(first, None, step or 1))
        run = along(run, axis, slice(count if step else 1))
        runs.append(value_of(run, None, (*x.shape[:axis], count, *x.shape[axis + 1 :])))
        start += count
    if start < len(positions) or not runs:
        return TracedArray(along(x, axis, positions).value)
    return TracedArray(ops.concatenate(runs, axis))


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    x = as_array(m)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(integers(axis), x.ndim)
    return x[tuple(slice(None, None, -1 if n in axes else 1) for n in range(x.ndim))]


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


@implements(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    x = as_array(m)[...]
    first, second = normalize_axis_tuple(integers(axes), x.ndim)
    for _ in range(integer(k, "a number of turns") % 4):
        x = flip(x, second).swapaxes(first, second)
    return x


def _rolled(x: Value, axis: int, shift: Any) -> Value:
    length = x.shape[axis]
    if not x.size:
        return x
    if binding(shift) == Binding.CONSTANT:
        cut = -int(contents(shift, "a shift")) % length
        parts = [ops.slice_axis(x, axis, cut, length), ops.slice_axis(x, axis, 0, cut)]
        return ops.concatenate(parts, axis) if cut else x
    starts = [ops.index_constant(0)] * x.ndim
    starts[axis] = (-as_array(shift).astype(INDEX) % length).value
    return ops.DynamicSlice(x.shape)(ops.concatenate([x, x], axis), *starts)


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    x = as_array(a)
    if axis is None:
        return roll(x.ravel(), shift, 0).reshape(x.shape)
    axes = normalize_axis_tuple(integers(axis), x.ndim, allow_duplicate=True)
    if np.ndim(as_array(shift)) > 1:
        raise ValueError("'shift' and 'axis' should be scalars or 1D sequences")
    shifts, value = list(shift) if np.iterable(shift) else [shift], x.value
    for n, each in np.broadcast(np.arange(len(shifts)), axes):
        value = _rolled(value, int(each), shifts[n])
    return TracedArray(value, strides=strides_for("K", x, x.shape))


@implements(np.tile)
def tile(A: Any, reps: Any) -> Any:
    x, counts = as_array(A), integers(reps)
    if min(counts, default=0) < 0:
        raise ValueError("negative dimensions are not allowed")
    ndim = max(x.ndim, len(counts))
    counts, shape = ((1,) * (ndim - len(each)) + each for each in (counts, x.shape))
    pairs = list(zip(counts, shape, strict=True))
    spread = [length for pair in pairs for length in pair]
    value = ops.broadcast(ops.reshape(x.value, shape), spread, range(1, 2 * ndim, 2))
    return TracedArray(ops.reshape(value, map(math.prod, pairs)))


@implements(np.repeat, method="repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    (x, axis), counts = with_axis(a, axis), known(repeats, "a number of repeats")
    if np.size(counts) != 1:
        return picked(x, axis, np.repeat(np.arange(x.shape[axis]), counts))
    count, shape = len(np.repeat(False, counts)), list(x.shape)
    spread = [*shape[: axis + 1], count, *shape[axis + 1 :]]
    shape[axis] *= count
    return TracedArray(
        ops.reshape(value_of(np.expand_dims(x, axis + 1), None, tuple(spread)), shape)
    )


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Any:
    x, shape = as_array(a).ravel(), integers(new_shape)
    if min(shape, default=0) < 0:
        raise ValueError("all elements of `new_shape` must be non-negative")
    if not x.size:
        return np.zeros_like(x, shape=shape)
    size = math.prod(shape)
    return tile(x, -(-size // x.size))[:size].reshape(shape)


def _is_one_run_time_place(obj: Any) -> bool:
    return (
        is_traced(obj)
        and binding(obj) == Binding.RUN_TIME
        and obj.size == 1
        and obj.dtype.kind in "iu"
    )


def _known_places(obj: Any) -> Any:
    if isinstance(obj, slice):
        return slice(*known((obj.start, obj.stop, obj.step), "a slice"))
    return known(obj, "a set of places")


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    x, axis = with_axis(arr, axis)
    return in_order_of(x, _without(x, axis, obj))


def _without(x: Any, axis: int, obj: Any) -> Any:
    length = x.shape[axis]
    if not _is_one_run_time_place(obj):
        return picked(x, axis, np.delete(np.arange(length), _known_places(obj)))
    place = TracedArray(indexing.position(as_array(obj).reshape(()), length, axis))
    before = standing(counting(max(length - 1, 0)) < place, axis, x.ndim)
    return np.where(before, along(x, axis, slice(-1)), along(x, axis, slice(1, None)))


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    x, axis = with_axis(arr, axis)
    return in_order_of(x, _with_inserted(x, axis, obj, values))


def _with_inserted(x: Any, axis: int, obj: Any, values: Any) -> Any:
    length, new = x.shape[axis], TracedArray(value_of(values, x.dtype))
    at_run_time = _is_one_run_time_place(obj)
    places = as_array(obj) if at_run_time else _known_places(obj)
    count = 1 if at_run_time else len(np.insert(np.zeros(length), places, 0)) - length
    if count == 1:  # All of the values go in at the one place.
        new = new[(None,) * (x.ndim - new.ndim) + (...,)]
        if not isinstance(places, slice) and not np.ndim(places):
            new = np.moveaxis(new, 0, axis)
        count = new.shape[axis]
    slab = indexing.assigned(new, x.dtype, (*x.shape[:axis], count, *x.shape[axis + 1 :]))
    both = TracedArray(ops.concatenate([x.value, slab], axis))
    if not at_run_time:
        return picked(both, axis, np.insert(np.arange(length), places, length + np.arange(count)))
    place, n = places.reshape(()).astype(INDEX), counting(length + count)
    message = f"index {{}} is out of bounds for axis {axis} with size {length}"
    require(abs(place) <= length, IndexError, message, place)
    place = np.where(place < 0, place + length, place)
    sources = np.where(n < place, n, np.where(n < place + count, n - place + length, n - count))
    return along(both, axis, sources.clip(0, length + count - 1))
