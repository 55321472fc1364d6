"""Medians, quantiles and percentiles, by each of NumPy's methods."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import INDEX, ops
from zymase.tracer.arrays.array import TracedArray, result
from zymase.tracer.arrays.conversion import asarray
from zymase.tracer.arrays.dispatch import deliver, implements
from zymase.tracer.library.numpy.operands import (
    as_array,
    as_inexact,
    exact_quotient,
    require,
    stand_in,
)
from zymase.tracer.library.numpy.reductions import axes_of, kept_shape, merged_last
from zymase.tracer.library.numpy.sorting import sorted_last
from zymase.tracer.library.numpy.statistics import aligned_weights

_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
"""Hyndman and Fan's alpha and beta."""
_ROUNDINGS: dict[str, np.ufunc] = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}


class _Samples:
    """Sorted along the last axis, which stands for all reduced axes."""

    def __init__(self, a: Any, axis: Any, skips_nan: bool) -> None:
        x = as_array(a)
        self.axes, self._shape = axes_of(axis, x.ndim), x.shape
        self.unsorted: Any = TracedArray(merged_last(x.value, self.axes))
        self.values: Any = TracedArray(sorted_last(self.unsorted.value))
        self.count, self.is_void = as_array(self.values.shape[-1]), None
        if not self.values.shape[-1]:
            self.values = np.full_like(as_inexact(x), np.nan, shape=(*self.values.shape[:-1], 1))
        elif x.type.inexact and skips_nan:
            self.count = (~np.isnan(self.values)).sum(-1, keepdims=True)
        elif x.type.inexact:
            self.is_void = np.isnan(self.values[..., -1:])

    def at(self, ranks: Any) -> Any:
        """The samples at a vector of ranks, which are clipped."""
        ranks = np.maximum(np.minimum(ranks, self.count - 1), 0).astype(INDEX)
        ranks = np.atleast_1d(ranks.clip(0, self.values.shape[-1] - 1))
        if ranks.ndim == 1:
            return self.values[..., ranks]
        return np.take_along_axis(self.values, ranks, -1)

    def finished(self, found: Any, lead: tuple[int, ...], keepdims: bool) -> TracedArray:
        """With the last axis made the leading axes, and NaN where the samples have one."""
        if self.is_void is not None:
            found = np.where(self.is_void, np.nan, found)
        shape = kept_shape(self._shape, self.axes) if keepdims else found.shape[:-1]
        return result(ops.reshape(ops.move_axis(found.value, -1, 0), (*lead, *shape)))


def _median(skips_nan: bool) -> Callable[..., Any]:
    def median(
        a: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
    ) -> Any:
        samples = _Samples(a, axis, skips_nan)
        low, high = (as_inexact(samples.at(n // 2)) for n in (samples.count - 1, samples.count))
        middle = np.where(samples.count % 2 == 1, low, np.stack([low, high]).mean(0))
        return deliver(samples.finished(middle, (), keepdims), out)

    return median


implements(np.median)(_median(skips_nan=False))
implements(np.nanmedian)(_median(skips_nan=True))


def _estimate(samples: _Samples, q: Any, method: str, dtype: Any) -> Any:
    n = samples.count
    if method in _ROUNDINGS:
        return samples.at(_ROUNDINGS[method]((n - 1) * q))
    if method == "inverted_cdf":
        return samples.at(np.ceil(n * q) - 1)
    if method == "closest_observation":
        return samples.at(np.rint(n * q) - 1)
    rank = n * q - 1 if method == "averaged_inverted_cdf" else (n - 1) * q
    if method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        rank = n * q + (alpha + q * (1 - alpha - beta)) - 1
    below = np.floor(rank)
    share = rank - below
    if method == "averaged_inverted_cdf":
        share = np.where(share == 0, 0.5, 1.0)
    elif method == "midpoint":
        share = np.where(share == 0, 0.0, 0.5)
    low, high, share = (x.astype(dtype) for x in (samples.at(below), samples.at(below + 1), share))
    return np.where(share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share))


def _weighted(samples: _Samples, q: Any, weights: Any, skips_nan: bool) -> Any:
    require(~(weights < 0), ValueError, "Weights must be non-negative.")
    w: Any = TracedArray(merged_last(weights.value, samples.axes))
    w = np.where(np.isnan(samples.unsorted), 0, w) if skips_nan else w
    cdf = np.take_along_axis(w, samples.unsorted.argsort(-1), -1).cumsum(-1, np.float64)
    cdf = (cdf / cdf[..., -1:])[..., None]
    valid = np.isfinite(cdf[..., -1, :]) | (samples.count == 0)
    require(valid, ValueError, "Weights included NaN, inf or were all zero.")
    return samples.at(((cdf < q) | (cdf == 0)).sum(-2))


def _quantile(function: Callable[..., Any], whole: int, skips_nan: bool) -> None:
    @implements(function)
    def quantile(
        a: Any,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Any = None,
    ) -> Any:
        x, given = as_array(a), asarray(q)
        with warnings.catch_warnings(action="ignore"):
            one, unit = np.ones(2, x.dtype), None if weights is None else np.ones(2)
            dtype = function(one, stand_in(given, 1), method=method, weights=unit).dtype
        inside = (given >= 0) & (given <= whole)
        require(inside, ValueError, f"{function.__name__}: q must be in the range [0, {whole}]")
        levels = as_inexact(given).ravel()
        levels = levels if whole == 1 else exact_quotient(levels, whole)
        samples = _Samples(x, axis, skips_nan)
        if weights is None:
            found = _estimate(samples, levels, method, dtype)
        else:
            spread = np.broadcast_to(aligned_weights(weights, x, axis), x.shape)
            found = _weighted(samples, levels, spread, skips_nan)
        return deliver(samples.finished(found, given.shape, keepdims), out)


_quantile(np.quantile, 1, skips_nan=False)
_quantile(np.percentile, 100, skips_nan=False)
_quantile(np.nanquantile, 1, skips_nan=True)
_quantile(np.nanpercentile, 100, skips_nan=True)
