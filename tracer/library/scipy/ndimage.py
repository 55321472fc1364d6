"""The linear filters and the interpolation of `scipy.ndimage`, for floats.

The Gaussian, Sobel and other filters are Python over these, and are traced.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import scipy.ndimage as nd

from zymase.tracer.arrays.conversion import contents, integer, integers
from zymase.tracer.arrays.dispatch import deliver, implements, unsupported
from zymase.tracer.equations.functions import constant, table, taken, zeros
from zymase.tracer.library.filters import extended, sliding_sums
from zymase.tracer.library.numpy.operands import as_array, as_inexact, fresh, standing

_PADDING = {
    **dict.fromkeys(["reflect", "grid-mirror"], "symmetric"),
    **dict.fromkeys(["constant", "grid-constant"], "constant"),
    **dict.fromkeys(["wrap", "grid-wrap"], "wrap"),
    "nearest": "edge",
    "mirror": "reflect",
}
_MARGIN = 12
"""What SciPy pads an image by, for the modes that its spline filter does not have."""


def _image(x: Any, mode: str) -> Any:
    image = as_array(x)
    if not image.type.inexact or not image.size or not image.ndim or mode not in _PADDING:
        raise unsupported("this mode, or an image that does not hold floats,")
    return image.astype(np.result_type(image.dtype, float))


def _delivered(y: Any, model: Any, output: Any) -> Any:
    dtype = (
        as_array(model).dtype
        if output is None
        else getattr(output, "dtype", output)
        if isinstance(output, np.ndarray)
        else np.dtype(output)
    )
    if np.dtype(cast(Any, dtype)).kind not in "fc":
        raise unsupported("an output that does not hold floats")
    if isinstance(output, np.ndarray):
        return deliver(y, output)
    return fresh(y.astype(np.promote_types(dtype, np.complex64) if y.dtype.kind == "c" else dtype))


def _correlated(x: Any, weights: Any, origins: Sequence[int], mode: str, cval: Any) -> Any:
    widths = [(n // 2 + k, n - 1 - n // 2 - k) for n, k in zip(weights.shape, origins, strict=True)]
    if min(map(min, widths)) < 0:
        raise ValueError(
            "origin must satisfy -(len(weights) // 2) <= origin <= (len(weights)-1) // 2"
        )
    return sliding_sums(extended(x, widths, _PADDING[mode], cval), weights)


def _filter(
    flips: bool,
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    x, w = _image(input, mode), as_inexact(weights)
    chosen = np.lib.array_utils.normalize_axis_tuple(
        range(x.ndim) if axes is None else axes, x.ndim
    )
    if w.ndim != len(chosen) or not w.size or list(chosen) != sorted(chosen):
        raise unsupported("weights of this shape")
    origins = np.zeros(x.ndim, int)
    origins[list(chosen)] = contents(origin, "an origin")
    w = np.expand_dims(w, [n for n in range(x.ndim) if n not in chosen])
    w, origins = (
        (np.flip(w), -origins - 1 + np.array(w.shape) % 2) if flips else (w.conj(), origins)
    )
    return _delivered(_correlated(x, w, origins.tolist(), mode, cval), input, output)


def _filter_along(
    flips: bool, input: Any, weights: Any, axis: Any = -1, *rest: Any, **options: Any
) -> Any:
    return _filter(flips, input, weights, *rest, axes=(integer(axis),), **options)


for _flips, _whole, _along in (
    (False, nd.correlate, nd.correlate1d),
    (True, nd.convolve, nd.convolve1d),
):
    implements(_whole)(functools.partial(_filter, _flips))
    implements(_along)(functools.partial(_filter_along, _flips))


@implements(nd.uniform_filter1d)
def uniform_filter1d(input: Any, size: Any, *rest: Any, **options: Any) -> Any:
    return _filter_along(
        False, input, table(np.full(integer(size), 1 / integer(size))), *rest, **options
    )


@functools.cache
def _response(order: int) -> Any:
    """That of the spline filter to an impulse, as far as it is above rounding."""
    whole = nd.spline_filter1d(np.eye(201)[100], order)
    return whole[abs(whole) > 1e-17]


def _prefiltered(x: Any, order: int, axes: Any, mode: str) -> Any:
    edges = {
        "nearest": "reflect",
        "grid-mirror": "reflect",
        "reflect": mode,
        "grid-wrap": mode,
    }.get(mode, "mirror")
    for axis in axes if order > 1 else ():
        x = _correlated(
            x, standing(table(_response(order)), axis % x.ndim, x.ndim), [0] * x.ndim, edges, 0
        )
    return x


@implements(nd.spline_filter1d)
def spline_filter1d(
    input: Any, order: Any = 3, axis: Any = -1, output: Any = np.float64, mode: str = "mirror"
) -> Any:
    return _delivered(
        _prefiltered(_image(input, mode), integer(order), [integer(axis)], mode), input, output
    )


def _folded(index: Any, size: int, mode: str) -> Any:
    if mode == "grid-wrap":
        return index % size
    if mode in ("nearest", "grid-constant"):
        return np.clip(index, 0, size - 1)
    period = 2 * size if mode in ("reflect", "grid-mirror") else max(2 * size - 2, 1)
    return np.minimum(index % period, period - (period == 2 * size) - index % period)


def _taps(x: Any, order: int) -> tuple[Any, Any]:
    """The indices of the B-splines that are nonzero at `x`, and their values, on a last axis."""
    moved = x if order % 2 else x + 0.5
    cell = np.floor(constant(moved))
    u, weights = moved - cell, [zeros(x.shape) + 1]
    for degree in range(1, order + 1):
        pairs = enumerate(zip([0, *weights], [*weights, 0], strict=True))
        weights = [
            ((u + (degree - n)) * left + (n + 1 - u) * right) / degree for n, (left, right) in pairs
        ]
    return cell.astype(np.int64)[..., None] + table(np.arange(order + 1) - order // 2), np.stack(
        weights, -1
    )


def _sampled(
    input: Any,
    points: Sequence[Any],
    output: Any = None,
    order: Any = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: Any = True,
) -> Any:
    """`points` has the coordinates along each axis. They are broadcast together."""
    x, order, margin = _image(input, mode), integer(order), 0
    if not 0 <= order <= 5 or len(points) != x.ndim:
        raise unsupported("this order, or coordinates of this shape,")
    if prefilter and order > 1:
        margin = _MARGIN * (mode in ("nearest", "grid-constant"))
        x = _prefiltered(
            extended(x, [(margin, margin)] * x.ndim, _PADDING[mode], cval),
            order,
            range(x.ndim),
            mode,
        )
    places, weights, is_off, is_outside = (
        zeros([1], np.int64),
        zeros([1]) + 1,
        zeros([1], bool),
        False,
    )
    for size, given in zip(x.shape, points, strict=True):
        at = as_array(given).astype(float) + margin
        is_outside = is_outside | (at < 0) | (at > size - 1)
        if mode == "wrap" and size > 1:
            turns = np.trunc(constant(at) / (size - 1))
            at = at - (size - 1) * np.where(at < 0, turns - 1, np.where(at > size - 1, turns, 0))
        index, own = _taps(at, order)

        def joined(join: Any, old: Any, new: Any) -> Any:
            both = join(old[..., None], new[..., None, :])
            return both.reshape(*both.shape[:-2], -1)

        places = joined(np.add, places * size, _folded(index, size, mode))
        weights, is_off = (
            joined(np.multiply, weights, own),
            joined(np.logical_or, is_off, (index < 0) | (index >= size)),
        )
    terms = taken(x.ravel(), places)
    y = np.sum((np.where(is_off, cval, terms) if mode == "grid-constant" else terms) * weights, -1)
    return _delivered(np.where(is_outside, cval, y) if mode == "constant" else y, input, output)


def _grid(shape: Sequence[int]) -> list[Any]:
    return list(map(table, np.indices(shape, float, sparse=True)))


@implements(nd.map_coordinates)
def map_coordinates(input: Any, coordinates: Any, *rest: Any, **options: Any) -> Any:
    return _sampled(input, list(as_array(coordinates)), *rest, **options)


@implements(nd.shift)
def shift(input: Any, shift: Any, *rest: Any, **options: Any) -> Any:
    shape = as_array(input).shape
    offsets = as_array(shift) + zeros([len(shape)])
    return _sampled(
        input, [x - d for x, d in zip(_grid(shape), offsets, strict=True)], *rest, **options
    )


@implements(nd.zoom)
def zoom(input: Any, zoom: Any, *rest: Any, grid_mode: Any = False, **options: Any) -> Any:
    old = np.array(as_array(input).shape)
    new = np.array(integers(np.rint(as_array(zoom) * table(old)).astype(int)))
    factors = old / new if grid_mode else np.where(new > 1, (old - 1) / np.maximum(new - 1, 1), 1)
    half = 0.5 * bool(grid_mode)
    return _sampled(
        input,
        [(x + half) * float(f) - half for x, f in zip(_grid(list(new)), factors, strict=True)],
        *rest,
        **options,
    )


@implements(nd.affine_transform)
def affine_transform(
    input: Any,
    matrix: Any,
    offset: Any = 0.0,
    output_shape: Any = None,
    output: Any = None,
    *rest: Any,
    **options: Any,
) -> Any:
    m, rank = as_array(matrix).astype(float), as_array(input).ndim
    model = output if isinstance(output, np.ndarray) else as_array(input)
    grid = _grid(model.shape if output_shape is None else integers(output_shape))
    if m.ndim == 2 and m.shape[1] == rank + 1:
        m, offset = m[:rank, :rank], m[:rank, rank]
    m = np.diag(m) if m.ndim == 1 else m
    points = [
        sum((a * x for a, x in zip(line, grid, strict=True)), d)
        for line, d in zip(m, as_array(offset) + zeros([rank]), strict=True)
    ]
    return _sampled(input, points, output, *rest, **options)
