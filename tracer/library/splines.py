"""Piecewise polynomials and B-splines on traced arrays. Coefficients may have trailing axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import Array, ops
from zymase.tracer.arrays.array import result
from zymase.tracer.equations.functions import constant, summed_into, table, taken, zeros
from zymase.tracer.equations.linear import SparseSystem

_DENSE_SIZE = 64


def spread(x: Any, like: Any) -> Any:
    """With axes added at the end, up to the rank of `like`."""
    return x.reshape(x.shape + (1,) * (like.ndim - x.ndim))


def interval(edges: Any, points: Any) -> Any:
    """The interval of each point, or the nearest. An edge starts the one that follows it."""
    found = np.searchsorted(constant(edges), constant(points), "right") - 1
    return np.clip(found, 0, len(edges) - 2)


def polynomial_pieces(edges: Any, c: Any, points: Any, nu: int = 0) -> Any:
    """`c[k, i]` is a coefficient of piece `i`, with the highest power first."""
    way = np.where(edges[-1] < edges[0], -1.0, 1.0)
    piece, degree = interval(way * edges, way * points), len(c) - 1
    total = zeros((*points.shape, *c.shape[2:]), c.dtype)
    offset = spread(points - taken(edges, piece), total)
    for k in range(degree - nu + 1):
        total = (total * offset if k else total) + math.perm(degree - k, nu) * taken(c[k], piece)
    return np.where(np.isnan(offset), np.nan, total)


def hermite(x: Any, y: Any, slopes: Any) -> Any:
    """The cubic pieces with these values and slopes."""
    h = spread(np.diff(x), y)
    chord, left, right = np.diff(y, axis=0) / h, slopes[:-1], slopes[1:]
    return np.stack(
        [(left + right - 2 * chord) / h**2, (3 * chord - 2 * left - right) / h, left, y[:-1]]
    )


def basis(t: Any, k: int, points: Any, nu: int = 0, first: Any = None) -> tuple[Any, list[Any]]:
    """The number of the first B-spline that is nonzero at each point, and the `k + 1` values."""
    first = interval(t[k : len(t) - k], points) if first is None else first
    knots = [taken(t, first + n) for n in range(2 * k + 2)]
    values = [zeros(points.shape) + (nu <= k)]
    for degree in range(1, k + 1):
        raised = [0 * values[0]]
        for n, value in enumerate(values):
            low, high = knots[k + 1 - degree + n], knots[k + 1 + n]
            share = np.where(high == low, 0, value / (high - low))
            down, up = (-degree, degree) if degree > k - nu else (high - points, points - low)
            raised[-1:] = raised[-1] + share * down, share * up
        values = raised
    return first, values


def b_spline(t: Any, c: Any, k: int, points: Any, nu: int = 0) -> Any:
    return tensor_spline([t], c, [k], [points], [nu])


def tensor_spline(
    knots: Sequence[Any],
    c: Any,
    degrees: Sequence[int],
    points: Sequence[Any],
    orders: Sequence[int],
) -> Any:
    """The `points` have one shape, and hold a coordinate each."""
    count, shape = len(knots), points[0].shape
    places, weights = zeros((*shape, 1), np.int64), zeros((*shape, 1)) + 1
    for size, *given in zip(c.shape[:count], knots, degrees, points, orders, strict=True):
        first, values = basis(*given)
        own = first[..., None] + table(np.arange(len(values)))
        places = (places[..., None] * size + own[..., None, :]).reshape(*shape, -1)
        weights = (weights[..., None] * np.stack(values, -1)[..., None, :]).reshape(places.shape)
    terms = taken(c.reshape(-1, *c.shape[count:]), places)
    return np.sum(terms * spread(weights, terms), len(shape))


def integrated(t: Any, c: Any, k: int) -> tuple[Any, Any, int]:
    """The antiderivative of a B-spline."""
    own = c[: len(t) - k - 1]
    sums = np.cumsum(own * spread(t[k + 1 :] - t[: -k - 1], own), 0) / (k + 1)
    return np.concatenate([t[:1], t, t[-1:]]), np.concatenate([0 * own[:1], sums]), k + 1


def collocated(rows: Array, columns: Array, data: Any, y: Any) -> Any:
    """Solves the square system that has `data` at these places."""
    size, b = len(y), y.reshape(len(y), -1)
    data = data.astype(b.dtype)
    if size > _DENSE_SIZE:
        return SparseSystem(rows, columns, size).solve(data, b).reshape(y.shape)
    matrix = summed_into(size * size, rows * size + columns, data).reshape(size, size)
    return result(ops.solve(matrix.value, b.value)).reshape(y.shape)
