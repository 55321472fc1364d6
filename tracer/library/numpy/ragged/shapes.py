"""Rearranging and joining arrays of variable length."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from zymase.ir import ops
from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.ragged.alignment import Mismatch, conformed
from zymase.tracer.arrays.ragged.array import RaggedArray, handles, lifted, ragged
from zymase.tracer.arrays.ragged.extents import (
    ONE,
    ZERO,
    Masked,
    Run,
    live_lanes,
    moved,
    plus,
    same_lanes,
    same_length,
)

_JOINING = Mismatch(
    ValueError,
    "all the input array dimensions except for the concatenation axis must match exactly, "
    "but there are lengths {} and {}",
)

handles(np.shape)(lambda _, a: a.shape if isinstance(a, RaggedArray) else NotImplemented)
handles(np.ndim)(lambda _, a: a.ndim if isinstance(a, RaggedArray) else NotImplemented)
handles(np.size)(lambda _, a: a.size if isinstance(a, RaggedArray) else NotImplemented)


@handles(np.transpose)
def transpose(_: Any, a: Any, axes: Any = None) -> Any:
    x = lifted(a)
    order = range(x.ndim)[::-1] if axes is None else conversion.integers(axes)
    return ragged(x.padded.transpose(tuple(order)), tuple(x.extents[n] for n in order))


@handles(np.ndarray.transpose)
def transpose_method(function: Any, a: Any, *axes: Any) -> Any:
    return transpose(function, a, axes[0] if len(axes) == 1 else axes or None)


@handles(np.flip)
def flip(_: Any, m: Any, axis: Any = None) -> Any:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if n in axes else None) for n in range(m.ndim))]


handles(np.flipud)(lambda _, m: m[::-1])
handles(np.fliplr)(lambda _, m: m[:, ::-1])


@handles(np.expand_dims)
def expand_dims(_: Any, a: Any, axis: Any) -> Any:
    return a[(*[slice(None)] * normalize_axis_index(axis, a.ndim + 1), None)]


@handles(np.ravel)
def ravel(_: Any, a: Any) -> Any:
    """Flatten a ragged array, in the cases where it is certain whether NumPy would make a view."""
    x = lifted(a)
    if not any(x.extents):
        return np.ravel(x.padded)
    extent = x.extents[0]
    if any(x.extents[1:]) or (isinstance(extent, Run) and extent.step is not ONE):
        return flatten(_, x) if x.ndim == 1 else NotImplemented
    if x.padded.layout:
        return flatten(_, x)
    return x if x.ndim == 1 else _flat(x, x.padded.ravel())


def _flat(x: RaggedArray, padded: TracedArray) -> Any:
    live = ops.reshape(live_lanes(x.extents, x.padded.shape), padded.shape)
    return ragged(padded, (Masked.of(live),))


@handles(np.ndarray.flatten)
def flatten(_: Any, a: Any) -> Any:
    padded = TracedArray(ops.reshape(a.value, [a.padded.size]))
    return ragged(padded, a.extents) if a.ndim == 1 else _flat(a, padded)


@handles(np.reshape, np.ndarray.reshape)
def reshape(function: Any, a: Any, *shape: Any) -> Any:
    """A vector to a row, a column or itself, and an array to a vector."""
    lengths = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape
    if not isinstance(a, RaggedArray) or conversion.holds_traced(lengths):
        return NotImplemented
    if sorted(lengths) != [-1, *[1] * (len(lengths) - 1)]:
        return NotImplemented
    if a.ndim > 1 and (a.padded.layout or (a := ravel(function, a)) is NotImplemented):
        return NotImplemented
    return a[tuple(None if n == 1 else slice(None) for n in lengths)]


@handles(np.concatenate, sequences=True)
def concatenate(_: Any, arrays: Any, axis: Any = 0) -> Any:
    if axis is None:
        arrays, axis = (
            [flatten(_, x) if any(x.extents) else x.padded.ravel() for x in map(lifted, arrays)],
            0,
        )
    parts = [lifted(x) for x in arrays]
    if len({x.ndim for x in parts}) > 1:
        raise ValueError("all the input arrays must have same number of dimensions")
    along = normalize_axis_index(conversion.integer(axis), parts[0].ndim)
    for n in range(parts[0].ndim):
        if n != along:
            model = next((x for x in parts if x.extents[n] is None), parts[0])
            extent, size = model.extents[n], model.padded.shape[n]
            parts = [conformed(x, n, extent, size, _JOINING) for x in parts]
    ends = [ZERO]
    for x in parts:
        ends.append(plus(ends[-1], x.extent(along).length))
    known = ends[-1].constant
    size = sum(x.padded.shape[along] for x in parts) if known is None else int(known)
    dtype = np.result_type(*(x.dtype for x in parts))
    shape = (*parts[0].padded.shape[:along], size, *parts[0].padded.shape[along + 1 :])
    joined = conversion.value_of(0, dtype, shape)
    for x, first in zip(parts, ends, strict=False):
        place = Run(size, x.extent(along).length, first)
        placed = moved(ops.convert(x.value, dtype), along, x.extent(along), place)
        joined = ops.select(ops.broadcast(place.live(), shape, [along]), placed, joined)
    extent = Run(size, ends[-1]) if known is None else None
    return ragged(joined, (*parts[0].extents[:along], extent, *parts[0].extents[along + 1 :]))


handles(np.append)(lambda _, arr, values, axis=None: concatenate(_, (arr, values), axis))


def _at_least(x: Any, ndim: int) -> Any:
    return lifted(x)[(None,) * (ndim - np.ndim(x))] if np.ndim(x) < ndim else x


handles(np.atleast_1d)(lambda _, x: x)
handles(np.atleast_2d)(lambda _, x: _at_least(x, 2))


@handles(np.hstack, sequences=True)
def hstack(function: Any, tup: Any) -> Any:
    parts = [_at_least(x, 1) for x in tup]
    return concatenate(function, parts, int(np.ndim(parts[0]) > 1))


@handles(np.vstack, sequences=True)
def vstack(function: Any, tup: Any) -> Any:
    return concatenate(function, [_at_least(x, 2) for x in tup])


@handles(np.stack, sequences=True)
def stack(function: Any, arrays: Any, axis: Any = 0) -> Any:
    return concatenate(function, [expand_dims(function, lifted(x), axis) for x in arrays], axis)


@handles(np.column_stack, sequences=True)
def column_stack(function: Any, tup: Any) -> Any:
    return concatenate(function, [x[:, None] if x.ndim == 1 else x for x in map(lifted, tup)], 1)


@handles(np.diag, np.diagonal)
def diagonal(function: Any, a: Any) -> Any:
    if a.ndim == 1 and function is np.diag:
        return ragged(np.diag(a.padded), a.extents * 2)
    if a.ndim != 2:
        return NotImplemented
    rows, columns = a.extent(0), a.extent(1)
    if not same_lanes(rows, columns) or not same_length(rows, columns) or rows.size != columns.size:
        return NotImplemented
    return ragged(a.padded.diagonal(), a.extents[:1])


handles(np.trace)(lambda _, a: np.sum(np.diagonal(a), -1))


@handles(np.take)
def take(_: Any, a: Any, indices: Any, axis: Any = None) -> Any:
    x = lifted(a)
    if lifted(indices).dtype == bool or (axis is None and x.ndim != 1):
        return NotImplemented
    taken = x[(*[slice(None)] * normalize_axis_index(axis or 0, x.ndim), indices)]
    return taken if np.ndim(indices) else taken.copy()
