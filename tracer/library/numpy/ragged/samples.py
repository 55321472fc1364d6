"""Statistics, fits and integrals of samples whose number is known only at run time."""

from __future__ import annotations

from typing import Any

import numpy as np

from zymase.ir import Binding, ops
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.ragged.alignment import Mismatch, conformed
from zymase.tracer.arrays.ragged.array import RaggedArray, handles, lifted
from zymase.tracer.arrays.ragged.extents import Extent
from zymase.tracer.library.numpy.linalg import working_dtype
from zymase.tracer.library.numpy.operands import require, require_static_shape
from zymase.tracer.library.numpy.ragged import elementwise

_UNEQUAL = Mismatch(ValueError, "the arrays must have the same length, but have {} and {}")


def _weightless(*arrays: Any) -> tuple[Extent, list[Any]]:
    """The extent of the first axis, and the arrays in its lanes, with zeros in the dead ones."""
    given = [lifted(x) for x in arrays]
    given = [
        x if x.ndim and not any(x.extents[1:]) else lifted(x.with_static_shape()) for x in given
    ]
    extent = given[0].extent(0)
    return extent, [
        TracedArray(conformed(x, 0, extent, extent.size, _UNEQUAL).filled(0)) for x in given
    ]


def _ones_unless(weights: Any, samples: Any) -> Any:
    return np.ones_like(samples, np.intp) if weights is None else weights


@handles(np.bincount)
def bincount(_: Any, x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    places, amounts = _weightless(x, _ones_unless(weights, x))[1]
    totals = np.bincount(places, amounts, minlength)
    return totals.astype(np.intp) if weights is None else totals


@handles(np.histogram)
def histogram(
    _: Any, a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if np.ndim(a) != 1:
        return NotImplemented
    if range is None and not np.ndim(bins):
        x = lifted(a)
        low = np.min(x, initial=ops.identity_of(ops.Minimum(), x.dtype))
        high = np.max(x, initial=ops.identity_of(ops.Maximum(), x.dtype))
        range = np.where(x.size > 0, low, 0), np.where(x.size > 0, high, 1)
    values, amounts = _weightless(a, _ones_unless(weights, a))[1]
    return np.histogram(values, bins, range, density, amounts)


@handles(np.cov)
def cov(
    _: Any,
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    rows = np.vstack([x if rowvar else np.transpose(x) for x in (m, y) if x is not None])
    rows = rows.astype(np.result_type(rows, np.float64) if dtype is None else dtype)
    gaps = rows - rows.mean(1, keepdims=True)
    freedom = np.maximum(rows.shape[1] - (int(not bias) if ddof is None else ddof), 0)
    return np.squeeze((gaps @ gaps.conj().T / freedom).astype(rows.dtype))


@handles(np.trapezoid)
def trapezoid(_: Any, y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    f = lifted(y)
    return np.sum((dx if x is None else np.diff(x)) * (f[..., 1:] + f[..., :-1]) / 2.0, -1)


@handles(np.interp)
def interp(function: Any, x: Any, xp: Any, fp: Any, *limits: Any, **options: Any) -> Any:
    """The last sample is repeated to fill a table of fixed length."""
    if not isinstance(xp, RaggedArray) and not isinstance(fp, RaggedArray):
        return elementwise.look_up(function, x, xp, fp, *limits, **options)
    extent, columns = _weightless(xp, fp)
    count = TracedArray(extent.length)
    require(count > 0, ValueError, "array of sample points is empty")
    ranks = ops.minimum(ops.iota([extent.size]), ops.repeated(extent.length - 1, extent.size))
    knots, values = (TracedArray(ops.take(each.value, extent.lanes(ranks))) for each in columns)
    return function(x, knots, values, *limits, **options)


@handles(np.polyfit)
def polyfit(function: Any, x: Any, y: Any, deg: Any, rcond: Any = None, *, w: Any = None) -> Any:
    extent, (points, values, weights) = _weightless(x, y, np.ones_like(x) if w is None else w)
    count = TracedArray(extent.length)
    require(count > 0, TypeError, "expected non-empty vector for x")
    rcond = count * np.finfo((points + 0.0).dtype).eps if rcond is None else rcond
    return function(points, values, deg, rcond, w=weights)


@handles(np.linalg.lstsq)
def lstsq(function: Any, a: Any, b: Any, rcond: Any = None) -> Any:
    extent, (matrix, right) = _weightless(a, b)
    count = TracedArray(extent.length)
    if count.binding() != Binding.RUN_TIME:
        return NotImplemented
    require_static_shape(count > matrix.shape[-1], "lstsq got no more rows than columns")
    precision = np.finfo(working_dtype(matrix, right)).eps
    return function(matrix, right, count * precision if rcond is None else rcond)
