"""Moments, and the reductions that skip NaN."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from zymase.ir import inverse, ops, real_dtype
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.conversion import integers
from zymase.tracer.arrays.dispatch import call, deliver, implements
from zymase.tracer.library.numpy import reductions, ufunc_methods
from zymase.tracer.library.numpy.operands import as_array, as_inexact, fresh, require


def _spread(skips_nan: bool, takes_root: bool) -> Callable[..., Any]:
    def spread(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: Any = None,
    ) -> Any:
        if correction is not None and not (type(ddof) is int and ddof == 0):
            raise ValueError("ddof and correction can't be provided simultaneously.")
        x = as_array(a) if dtype is not None else as_inexact(a)
        skips = skips_nan and x.type.inexact
        if skips:
            x, where = _without_nan(x, 0), ~np.isnan(x) & where
        if mean is None:
            mean = reductions.mean(x, axis, dtype, keepdims=True, where=where)
        gap = x - mean
        squares = gap.real * gap.real + gap.imag * gap.imag if gap.dtype.kind == "c" else gap * gap
        total = reductions.sum_(squares, axis, dtype, keepdims=keepdims, where=where)
        freedom = reductions.count_along(x, axis, keepdims, where)
        freedom = as_array(freedom - (ddof if correction is None else correction))
        divisor = np.where(freedom > 0, freedom, np.nan if skips else 0)
        if total.dtype.itemsize > 2 and total.type.inexact:
            divisor = divisor.astype(real_dtype(total.dtype))
        variance = (total / divisor).astype(total.dtype)
        return deliver(np.sqrt(variance).astype(total.dtype) if takes_root else variance, out)

    return spread


implements(np.var, method="var")(_spread(skips_nan=False, takes_root=False))
implements(np.std, method="std")(_spread(skips_nan=False, takes_root=True))
implements(np.nanvar)(_spread(skips_nan=True, takes_root=False))
implements(np.nanstd)(_spread(skips_nan=True, takes_root=True))


def _without_nan(a: Any, neutral: float) -> Any:
    x = as_array(a)
    return np.where(np.isnan(x), neutral, x) if x.type.inexact else x


def _with_nan_as(neutral: float, function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, *rest, **options: function(_without_nan(a, neutral), *rest, **options)


implements(np.nansum)(_with_nan_as(0, reductions.sum_))
implements(np.nanprod)(_with_nan_as(1, reductions.prod))
implements(np.nancumsum)(_with_nan_as(0, ufunc_methods.cumsum))
implements(np.nancumprod)(_with_nan_as(1, ufunc_methods.cumprod))


def _nan_extremum(extremum: Callable[..., Any], neutral: float) -> Callable[..., Any]:
    def skipping(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        x = as_array(a)
        found = extremum(_without_nan(x, neutral), axis, None, keepdims, initial, where)
        if x.type.inexact and initial is None:
            found = np.where(np.isnan(x).all(axis, keepdims=keepdims), np.nan, found)[()]
        return deliver(found, out)

    return skipping


implements(np.nanmax)(_nan_extremum(reductions.max_, -np.inf))
implements(np.nanmin)(_nan_extremum(reductions.min_, np.inf))


@implements(np.nanmean)
def nanmean(a: Any, *arguments: Any, where: Any = True, **options: Any) -> Any:
    return reductions.mean(a, *arguments, where=~np.isnan(as_array(a)) & where, **options)


def aligned_weights(weights: Any, x: TracedArray, axis: Any) -> Any:
    """Weights for all of `x` or for the given axes, shaped to broadcast against it."""
    w = as_array(weights)
    if w.shape == x.shape:
        return w
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = normalize_axis_tuple(integers(axis), x.ndim)
    if w.shape != tuple(x.shape[n] for n in axes):
        raise ValueError("Shape of weights must be consistent with shape of a along the axis.")
    return w.transpose(inverse(axes)).reshape(
        [n if k in axes else 1 for k, n in enumerate(x.shape)]
    )


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    x = as_array(a)
    if weights is None:
        mean = x.mean(axis, keepdims=keepdims)
        total = as_array(reductions.count_along(x, axis, keepdims, True)).astype(mean.dtype)
    else:
        w = aligned_weights(weights, x, axis)
        dtype = np.result_type(as_inexact(x).dtype, w.dtype)
        total = w.sum(axis, dtype, keepdims=keepdims)
        require(total != 0, ZeroDivisionError, "Weights sum to zero, can't be normalized")
        mean = np.multiply(x, w, dtype=dtype).sum(axis, keepdims=keepdims) / total
    return (mean, fresh(np.broadcast_to(total, mean.shape))[()]) if returned else mean


def _observation_weights(weights: Any, name: str, count: int) -> Any:
    w = as_array(weights).astype(np.float64)
    if w.shape != (count,):
        raise RuntimeError(f"incompatible numbers of samples and {name}")
    require(~(w < 0), ValueError, f"{name} cannot be negative")
    return w


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    given = [as_array(x) for x in (m, y) if x is not None]
    if any(x.ndim > 2 for x in given):
        raise ValueError("m and y must not have more than 2 dimensions")
    if type(ddof) is float and not ddof.is_integer():
        raise ValueError("ddof must be integer")
    blocks = [np.atleast_2d(x) for x in given]
    if not rowvar:
        is_vector = [given[0].ndim == 1, len(blocks[-1]) == 1]
        blocks = [x if keep else x.T for x, keep in zip(blocks, is_vector, strict=False)]
    if not len(blocks[0]):
        return fresh(np.zeros((0, 0)))
    dtype = np.result_type(*(x.dtype for x in given), np.float64) if dtype is None else dtype
    rows = np.concatenate([x.astype(dtype) for x in blocks])
    count, lost, w = rows.shape[1], int(not bias) if ddof is None else ddof, None
    if fweights is not None:
        w = _observation_weights(fweights, "fweights", count)
        require(w == np.rint(w), TypeError, "fweights must be integer")
    if aweights is not None:
        reliability = _observation_weights(aweights, "aweights", count)
        w = reliability if w is None else w * reliability
        lost = lost * (w * reliability).sum() / w.sum()
    rows -= average(rows, 1, w, keepdims=True)
    freedom = np.maximum(as_array((count if w is None else w.sum()) - lost), 0)
    products = rows @ (rows if w is None else rows * w).T.conj()
    products *= 1 / freedom
    return products.squeeze()


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    c = call(np.cov, (x, y, rowvar), {"dtype": dtype})
    if not c.ndim:
        return c / c
    deviations = np.sqrt(c.diagonal().real)
    c = c / deviations[:, None] / deviations
    for part in (c.real, c.imag) if c.dtype.kind == "c" else (c,):
        part.write(ops.corrected(part.value, part.clip(-1, 1).value))
    return c
