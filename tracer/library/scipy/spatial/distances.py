"""Matrices of distances. The distances between two vectors are Python, and are traced."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.spatial import distance

from zymase.tracer.arrays.dispatch import deliver, implements, unsupported
from zymase.tracer.equations.functions import taken, zeros
from zymase.tracer.equations.rules import with_derivatives_of
from zymase.tracer.library.numpy.operands import as_array, fresh, require


def _length(gaps: Any, w: Any = 1) -> Any:
    return np.sqrt(np.sum(w * (gaps * gaps), -1))


def _cosine(u: Any, v: Any, w: Any = 1) -> Any:
    alike = np.sum(w * u * v, -1) / (_length(u, w) * _length(v, w))
    return with_derivatives_of(np.clip(1 - alike, 0, 2), 1 - alike)


def _centred(x: Any, w: Any) -> Any:
    weights = w + zeros(x.shape[-1:])
    return x - np.sum(weights * x, -1, keepdims=True) / weights.sum()


def _minkowski(u: Any, v: Any, p: Any = 2, w: Any = 1) -> Any:
    if type(p) in (int, float) and p in (2, np.inf):
        return _METRICS["euclidean" if p == 2 else "chebyshev"](u, v, w)
    return np.sum(w * abs(u - v) ** p, -1) ** (1 / p)


_METRICS: dict[str, Any] = {
    "euclidean": lambda u, v, w=1: _length(u - v, w),
    "sqeuclidean": lambda u, v, w=1: np.sum(w * (u - v) ** 2, -1),
    "seuclidean": lambda u, v, V: _length(u - v, 1 / V),
    "cityblock": lambda u, v, w=1: np.sum(w * abs(u - v), -1),
    "chebyshev": lambda u, v, w=1: np.max(abs(u - v) * (w > 0), -1),
    "minkowski": _minkowski,
    "cosine": _cosine,
    "correlation": lambda u, v, w=1: _cosine(_centred(u, w), _centred(v, w), w),
    "mahalanobis": lambda u, v, VI: np.sqrt(np.sum((u - v) @ VI * (u - v), -1)),
    "braycurtis": lambda u, v, w=1: np.sum(w * abs(u - v), -1) / np.sum(w * abs(u + v), -1),
    "canberra": lambda u, v, w=1: np.sum(
        np.where((u == 0) & (v == 0), 0, w * abs(u - v) / (abs(u) + abs(v))), -1
    ),
}


def _points(x: Any) -> Any:
    points = as_array(x)
    if points.ndim != 2 or points.dtype.kind == "c":
        raise unsupported("distances between anything but the rows of real matrices")
    return points.astype(float)


def _measured(
    u: Any, v: Any, samples: list[Any], metric: Any, out: Any, options: dict[str, Any]
) -> Any:
    if metric not in _METRICS:
        raise unsupported(f"the metric {metric!r}")
    given = {k: x if k == "p" else as_array(x) for k, x in options.items() if x is not None}
    if metric == "seuclidean" and "V" not in given:
        given["V"] = np.var(np.vstack(samples), 0, ddof=1)
    if metric == "mahalanobis" and "VI" not in given:
        given["VI"] = np.linalg.inv(np.atleast_2d(np.cov(np.vstack(samples).T))).T
    return deliver(_METRICS[metric](u, v, **given), out)


@implements(distance.cdist)
def cdist(XA: Any, XB: Any, metric: Any = "euclidean", *, out: Any = None, **options: Any) -> Any:
    a, b = _points(XA), _points(XB)
    if a.shape[1] != b.shape[1]:
        raise ValueError("XA and XB must have the same number of columns (i.e. feature dimension.)")
    return _measured(a[:, None], b[None], [a, b], metric, out, options)


@implements(distance.pdist)
def pdist(X: Any, metric: Any = "euclidean", *, out: Any = None, **options: Any) -> Any:
    x = _points(X)
    u, v = (taken(x, each) for each in np.triu_indices(len(x), 1))
    return _measured(u, v, [x], metric, out, options)


@implements(distance.squareform)
def squareform(X: Any, force: str = "no", checks: Any = True) -> Any:
    x = as_array(X)
    size = len(x) if x.ndim == 2 else math.isqrt(2 * x.size) + 1
    i, j = np.triu_indices(size, 1)
    if x.shape not in ((size, size), i.shape) or force not in (
        "no",
        "tovector" if x.ndim == 2 else "tomatrix",
    ):
        raise unsupported("squareform of this shape")
    if x.ndim == 1:
        numbers = np.zeros((size, size), int)
        numbers[i, j] = numbers[j, i] = np.arange(1, len(i) + 1)
        return fresh(taken(np.pad(x, (1, 0)), numbers))
    if checks:
        require(x == x.T, ValueError, "Distance matrix 'X' must be symmetric.")
        require(x.diagonal() == 0, ValueError, "Distance matrix 'X' diagonal must be zero.")
    return fresh(taken(x.ravel(), i * size + j))
