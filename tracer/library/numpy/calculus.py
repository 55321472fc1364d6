"""Differences, integrals and interpolation of sampled functions."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from zymase.tracer.arrays.conversion import asarray, integer
from zymase.tracer.arrays.dispatch import implements
from zymase.tracer.library.numpy.operands import along, as_array, as_inexact, require, standing
from zymase.tracer.library.numpy.reductions import axes_of


def _ends(x: Any, axis: int) -> tuple[Any, Any]:
    """The upper and the lower end of each interval."""
    return along(x, axis, slice(1, None)), along(x, axis, slice(-1))


@implements(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    x, order = as_array(a), integer(n)
    if not order:
        return x
    if order < 0 or not x.ndim:
        raise ValueError("diff needs an order that is not negative, and at least one dimension")
    axis = normalize_axis_index(integer(axis), x.ndim)
    slab = [1 if k == axis else length for k, length in enumerate(x.shape)]
    parts = [as_array(part) for part in (prepend, x, append) if part is not None]
    x = np.concatenate([part if part.ndim else np.broadcast_to(part, slab) for part in parts], axis)
    for _ in range(order):
        x = (np.not_equal if x.dtype == bool else np.subtract)(*_ends(x, axis))
    return x


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    x = as_array(ary).ravel()
    parts = [as_array(part) for part in (to_begin, x[1:] - x[:-1], to_end) if part is not None]
    return np.concatenate(parts, axis=None, dtype=x.dtype)


def _slopes(f: Any, axis: int, spacing: Any, edge_order: int) -> Any:
    def part(x: Any, start: int | None, stop: int | None) -> Any:
        return along(x, axis, slice(start, stop)) if x.ndim else x

    if f.shape[axis] <= edge_order:
        raise ValueError("at least (edge_order + 1) elements are required for a gradient")
    h = asarray(spacing)
    if h.ndim:
        if h.shape != (f.shape[axis],):
            raise ValueError("when 1d, distances must match the length of the dimension")
        h = standing(np.diff(as_inexact(h)), axis, f.ndim)
    chords = np.subtract(*_ends(f, axis)) / h
    before, after = part(h, None, -1), part(h, 1, None)
    if h.ndim:
        inner = (after * part(chords, None, -1) + before * part(chords, 1, None)) / (before + after)
        central = (part(f, 2, None) - part(f, None, -2)) / (before + after)
        skips = np.all(h == part(h, None, 1)) & ~np.isfinite(inner)  # Even steps skip the middle.
        inner = np.where(skips, central, inner)
    else:
        inner = (part(f, 2, None) - part(f, None, -2)) / (2.0 * h)
    first, last = part(chords, None, 1), part(chords, -1, None)
    if edge_order == 2:  # A parabola's slope at the middle of an interval is that of the chord.
        first, last = 2 * first - part(inner, None, 1), 2 * last - part(inner, -1, None)
    return np.concatenate([first, inner, last], axis).astype(f.dtype)


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    x = as_inexact(f)
    axes, spacings = axes_of(axis, x.ndim), varargs or (1.0,)
    if len(spacings) == 1 and not np.ndim(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    if edge_order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    slopes = tuple(_slopes(x, n, h, edge_order) for n, h in zip(axes, spacings, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    f, axis = as_array(y), integer(axis)
    along_f = normalize_axis_index(axis, f.ndim)
    if x is not None:
        x = as_array(x)
        dx = standing(diff(x), along_f, f.ndim) if x.ndim == 1 else diff(x, axis=axis)
    return (asarray(dx) * np.add(*_ends(f, along_f)) / 2.0).sum(axis)


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> Any:
    x = as_array(p)
    axis = normalize_axis_index(integer(axis), x.ndim)
    steps = diff(x, axis=axis)
    dtype = np.result_type(steps, period)
    half, is_odd = divmod(period, 2) if dtype.kind in "iu" else (period / 2, 0)
    wrapped = np.mod(steps + half, period) - half
    wrapped = np.where((wrapped == -half) & (steps > 0) & (is_odd == 0), half, wrapped)
    small = abs(steps) < (period / 2 if discont is None else discont)
    unwrapped = x.astype(dtype)
    along(unwrapped, axis, slice(1, None))[...] += np.where(small, 0, wrapped - steps).cumsum(axis)
    return unwrapped


@implements(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    at, knots = (as_array(each).astype(np.float64, casting="safe") for each in (x, xp))
    values = as_array(fp).astype(np.result_type(as_array(fp), np.float64))
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ValueError("xp and fp must be vectors of one length, and not empty")
    if period is not None:
        require(asarray(period) != 0, ValueError, "period must be a non-zero value")
        period, left, right = abs(period), None, None
        at, knots = at % period, knots % period
        order = knots.argsort()
        knots = np.concatenate(
            [knots[order[-1:]] - period, knots[order], knots[order[:1]] + period]
        )
        values = np.pad(values[order], 1, "wrap")
    found = values[0] if len(knots) == 1 else _on_segments(at, knots, values)
    found = np.where(at < knots[0], values[0] if left is None else left, found)
    return np.where(at > knots[-1], values[-1] if right is None else right, found)[()]


def _on_segments(at: Any, knots: Any, values: Any) -> Any:
    anchor = (np.searchsorted(knots, at, "right") - 1).clip(0, len(knots) - 1)
    first = np.minimum(anchor, len(knots) - 2)
    following = values[first + 1]
    slope = (following - values[first]) / (knots[first + 1] - knots[first])
    offset, base = at - knots[anchor], values[anchor]
    line = slope * offset + base
    # Next to an infinite value or a repeated knot, the line is NaN where NumPy's answer is not.
    is_level = (offset == 0) | (base == following) | np.isinf(base) & np.isfinite(following)
    return np.where(np.isnan(line) & is_level & ~np.isnan(at), base, line)
