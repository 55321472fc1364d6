"""Counting into bins."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from zymase.ir import INDEX, Binding, ops
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.conversion import asarray, contents, integer, value_of
from zymase.tracer.arrays.dispatch import implements, unsupported
from zymase.tracer.arrays.ufuncs import result_type
from zymase.tracer.library.numpy.operands import (
    as_array,
    known,
    require,
    require_static_shape,
    standing,
)
from zymase.tracer.state.bounds import bounds


def _totals(places: Any, weights: Any, length: int) -> Any:
    """The weights at each of `length` places, added up. Other places are left out."""
    updates = value_of(1 if weights is None else weights, None, places.shape)
    empty = ops.zeros(updates.type.with_shape([length]))
    return TracedArray(ops.ScatterAdd()(empty, updates, places[:, None].value))


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    places, length = as_array(x), integer(minlength)
    if places.ndim != 1 or length < 0:
        raise ValueError("bincount takes a vector, and a minlength that is not negative")
    places = places.astype(INDEX, casting="same_kind")
    if weights is not None:
        weights = as_array(weights).astype(np.float64, casting="safe")
        if weights.shape != places.shape:
            raise ValueError("The weights and list don't have the same length.")
    low, high = bounds(places.value) if places.size else (0, -1)
    if low < 0:
        require(places >= 0, ValueError, "'list' argument must have no negative elements")
    if high >= length and places.binding() != Binding.RUN_TIME:
        length = max(length, int(contents(places, "bins").max()) + 1)
    elif high >= length and not length:
        raise unsupported("bincount without `minlength`", "Pass the number of bins as `minlength`")
    elif high >= length:
        require_static_shape(places < length, "bincount has an entry beyond `minlength`. Raise it")
    return _totals(places, weights, length)


def _edges(x: Any, bins: Any, limits: Any, dtype_from: tuple[Any, ...] = ()) -> Any:
    """The dtype of even edges follows from that of their limits, and from `dtype_from`."""
    if isinstance(bins, str):
        raise unsupported(f"bins={bins!r}, which counts bins from the data,", "Give their number")
    if np.ndim(bins):
        edges = as_array(bins)
        if edges.ndim != 1:
            raise ValueError("`bins` must be 1d, when an array")
        require(~(edges[:-1] > edges[1:]), ValueError, "`bins` must increase monotonically")
        return edges
    count = integer(known(bins, "a number of bins"))
    if count < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if limits is None:
        limits = (x.min(), x.max()) if x.size else (0, 1)
    first, last = map(asarray, limits)
    finite = np.isfinite(first) & np.isfinite(last)
    require(finite & (first <= last), ValueError, "the range must be finite, and must not descend")
    dtype = result_type(first, last, *dtype_from, 1.0)
    working = result_type(first, last, 1.0)
    first, last = (as_array(end).astype(working) for end in (first, last))
    margin = (first == last).astype(first.dtype) * 0.5
    return np.linspace(first - margin, last + margin, count + 1).astype(dtype)


def _bin_of(x: Any, edges: Any) -> Any:
    """From -1 to the number of bins. The last bin holds its right edge too."""
    return np.searchsorted(edges, x, "right") - 1 - (x == edges[-1])


def _flat_samples(a: Any, weights: Any) -> tuple[Any, Any]:
    x = as_array(a)
    if weights is not None and as_array(weights).shape != x.shape:
        raise ValueError("weights should have the same shape as a.")
    x = x.astype(np.uint8) if x.dtype == bool else x
    return x.ravel(), None if weights is None else as_array(weights).ravel()


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    x, _ = _flat_samples(a, weights)
    return _edges(x, bins, range, (x,))


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    x, w = _flat_samples(a, weights)
    edges = _edges(x, bins, range, (x,))
    counts = _totals(_bin_of(x, edges), w, len(edges) - 1)
    return counts / np.diff(edges).astype(float) / counts.sum() if density else counts, edges


@implements(np.histogramdd)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    points = as_array(sample)
    if not isinstance(sample, np.ndarray) or points.ndim != 2:
        points = np.atleast_2d(points).T
    columns = list(points.T)
    each = list(bins) if np.iterable(bins) else [bins] * len(columns)
    limits = [None] * len(columns) if range is None else list(range)
    if not len(each) == len(limits) == len(columns):
        raise ValueError("bins and range must have one entry for each dimension of the sample")
    edges = list(map(_edges, columns, each, limits))
    shape, place, inside = [len(x) - 1 for x in edges], 0, True
    for found, length in zip(map(_bin_of, columns, edges), shape, strict=True):
        place, inside = place * length + found, inside & (found >= 0) & (found < length)
    w = None if weights is None else as_array(weights).astype(np.float64, casting="safe")
    counts = _totals(np.where(inside, place, -1), w, math.prod(shape)).reshape(shape).astype(float)
    if density:
        counts = counts / counts.sum()
        for axis, x in enumerate(edges):
            counts = counts / standing(np.diff(x), axis, len(shape))
    return counts, edges


@implements(np.histogram2d)
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if len(x) != len(y):
        raise ValueError("x and y must have the same length.")
    if np.iterable(bins) and len(list(bins)) not in (1, 2):
        bins = [as_array(bins)] * 2
    counts, edges = histogramdd([x, y], bins, range, density, weights)
    return counts, *edges
