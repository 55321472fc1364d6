"""Reductions and scans, which leave the dead lanes out."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from zymase.ir import Value, ops
from zymase.tracer.arrays import conversion, dispatch
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.ragged import chunks
from zymase.tracer.arrays.ragged.alignment import BROADCAST, fitted
from zymase.tracer.arrays.ragged.array import RaggedArray, handles, lifted, ragged
from zymase.tracer.arrays.ragged.extents import Extents, Run, at_most, moved, only, without
from zymase.tracer.library.numpy.reductions import REDUCERS, axes_of
from zymase.tracer.state.bounds import declare
from zymase.tracer.state.checks import check

_UFUNCS: dict[Any, np.ufunc] = {
    np.sum: np.add,
    np.prod: np.multiply,
    np.max: np.maximum,
    np.amax: np.maximum,
    np.min: np.minimum,
    np.amin: np.minimum,
    np.all: np.logical_and,
    np.any: np.logical_or,
    np.cumsum: np.add,
    np.cumprod: np.multiply,
    np.argmax: np.maximum,
    np.argmin: np.minimum,
}


def _remaining(x: RaggedArray, axes: tuple[int, ...], keepdims: bool) -> Extents:
    return tuple(
        None if n in axes else e for n, e in enumerate(x.extents) if keepdims or n not in axes
    )


def _require_elements(x: RaggedArray, axes: tuple[int, ...], message: str) -> None:
    for axis in axes:
        if not at_most(1, length := x.extent(axis).length):
            check(length > 0, ValueError, message)


def _count(x: RaggedArray, axes: tuple[int, ...]) -> Any:
    return math.prod(x.shape[axis] for axis in axes)


def _reduce(
    ufunc: np.ufunc, a: Any, axis: Any, dtype: Any, keepdims: bool, initial: Any, where: Any
) -> Any:
    x, combiner = lifted(a), REDUCERS[ufunc].combiner
    axes = axes_of(axis, x.ndim)
    dtype = ufunc.reduce(np.zeros(1, x.dtype), dtype=dtype).dtype
    if dtype.kind not in combiner.kinds or (ufunc.identity is None and where is not True):
        return NotImplemented
    if ufunc.identity is None and initial is None:
        name = ufunc.__name__
        _require_elements(
            x, axes, f"zero-size array to reduction operation {name} which has no identity"
        )
    identity = ops.identity_of(combiner, dtype)
    value, reduced = ops.convert(x.value, dtype), only(x.extents, axes)
    if where is not True:
        chosen = fitted(lifted(where), x.extents, value.shape, BROADCAST)
        value = ops.select(conversion.value_of(chosen, bool, value.shape), value, identity)
    # Chunks would share the derivative of a tied extreme unequally, and round float16 too often.
    splits = dtype != np.float16 and (ufunc.identity is not None or not value.type.inexact)
    along = chunks.sparse_axis(reduced) if splits else None
    dead = reduced if along is None else without(reduced, along)
    value = RaggedArray(TracedArray(value), dead).filled(identity)

    def folded(part: Value) -> Value:
        options = {"axis": axes, "dtype": dtype, "keepdims": keepdims}
        return conversion.value_of(dispatch.call(ufunc.reduce, (TracedArray(part),), options))

    def step(chunk: chunks.Chunk, so_far: Value) -> list[Value]:
        assert along is not None
        piece = chunk.of(value, along)
        return [combiner(so_far, folded(ops.select(chunk.live(piece, along), piece, identity)))]

    total = folded(value)
    if along is not None:
        (total,) = chunks.over_chunks(
            reduced[along], x.ndim, step, [ops.full(total.type, identity)]
        )
    if initial is not None:
        total = combiner(total, conversion.value_of(initial, dtype, total.shape))
    return ragged(total, _remaining(x, axes, keepdims))


@handles(np.ufunc.reduce)
def reduce(
    method: Any,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    if method.__self__ not in REDUCERS:
        return NotImplemented
    return _reduce(method.__self__, array, axis, dtype, keepdims, initial, where)


@handles(np.sum, np.prod, np.max, np.amax, np.min, np.amin, np.all, np.any)
def total(
    function: Any,
    a: Any,
    axis: Any = None,
    *,
    dtype: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return _reduce(_UFUNCS[function], a, axis, dtype, keepdims, initial, where)


@handles(np.mean)
def mean(_: Any, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    target = np.dtype(dtype or (a.dtype if a.dtype.kind in "fc" else np.float64))
    summed = np.sum(
        a, axis, dtype=np.float32 if target == np.float16 else target, keepdims=keepdims
    )
    return (summed / _count(a, axes_of(axis, a.ndim))).astype(target)


@handles(np.var, np.std)
def spread(
    function: Any, a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Any:
    gap = a - np.mean(a, axis, keepdims=True)
    squares = (gap * np.conj(gap)).real if gap.dtype.kind == "c" else gap * gap
    freedom = np.maximum(_count(a, axes_of(axis, a.ndim)) - ddof, 0)
    variance = (np.sum(squares, axis, keepdims=keepdims) / freedom).astype(squares.dtype)
    return variance if function is np.var else np.sqrt(variance)


@handles(np.ptp)
def peak_to_peak(_: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@handles(np.count_nonzero)
def count_nonzero(_: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(a != 0, axis, keepdims=keepdims)


@handles(np.average)
def average(_: Any, a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(a, axis)
    x, w = lifted(a), lifted(weights)
    if w.ndim == 1 < x.ndim and isinstance(axis, int):
        w = lifted(w[(slice(None), *[None] * (x.ndim - 1 - normalize_axis_index(axis, x.ndim)))])
        w = lifted(w[(None,) * (x.ndim - w.ndim)])
        axes: tuple[int, ...] = (axis % x.ndim,)
    elif w.ndim == x.ndim:
        axes = tuple(range(x.ndim))
    else:
        return NotImplemented
    for n in axes:
        message = "Length of weights not compatible with specified axis."
        check(x.extent(n).length.eq(w.extent(n).length), ValueError, message)
    scale = lifted(np.sum(ragged(w.padded, w.extents), axis))
    message = "Weights sum to zero, can't be normalized"
    chunks.check_live(scale.value.ne(0), scale.extents, ZeroDivisionError, message)
    dtype = np.result_type(x.dtype, w.dtype, *[np.float64] * (x.dtype.kind in "biu"))
    return np.sum(np.multiply(x, w, dtype=dtype), axis) / ragged(scale.padded, scale.extents)


def on_filled(
    function: Any, x: RaggedArray, fill: Any, axis: Any, *rest: Any, **options: Any
) -> Any:
    """Reduce with the dead lanes set to `fill`, which must be the reduction's identity."""
    axes = axes_of(axis, x.ndim)
    padded = TracedArray(x.filled(fill, axes))
    found = dispatch.call(function, (padded, *rest), {"axis": axis, **options})
    extents = _remaining(x, axes, options.get("keepdims", False))
    return ragged(conversion.asarray(found), (*[None] * (found.ndim - len(extents)), *extents))


def _inexact(x: RaggedArray) -> RaggedArray:
    return x if x.dtype.kind in "fc" else lifted(x.astype(np.float64))


@handles(np.linalg.norm)
def norm(function: Any, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    is_vector = len(axes_of(axis, x.ndim)) == 1
    if is_vector and ord in (np.inf, -np.inf):
        extreme: Any = np.max if ord > 0 else np.min
        return extreme(abs(_inexact(x)), axis, keepdims=keepdims, initial=0 if ord > 0 else None)
    if not (ord is None or (ord >= 0 if is_vector else ord in ("fro", 1, np.inf))):
        return NotImplemented
    if chunks.sparse_axis(x.extents) is not None and ord is None:
        return np.sqrt(np.sum(abs(_inexact(x)) ** 2, axis, keepdims=keepdims))
    return on_filled(function, x, 0, axis, ord, keepdims=keepdims)


@handles(np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd, np.nanmax, np.nanmin)
@handles(np.nanmedian)
def skipping_nan(function: Any, a: Any, axis: Any = None, **options: Any) -> Any:
    if a.dtype.kind not in "fc":
        return getattr(np, function.__name__.removeprefix("nan"))(a, axis, **options)
    if options.keys() - {"keepdims", "ddof"}:
        return NotImplemented
    if function in (np.nanmax, np.nanmin):
        _require_elements(a, axes_of(axis, a.ndim), "zero-size array to reduction operation")
    return on_filled(function, a, np.nan, axis, **options)


@handles(np.median)
def median(_: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    found = on_filled(np.nanmedian, _inexact(a), np.nan, axis, keepdims=keepdims)
    return np.where(np.any(np.isnan(a), axis, keepdims=keepdims), np.nan, found)[()]


@handles(np.percentile, np.quantile)
def quantile(function: Any, a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if not isinstance(a, RaggedArray):
        return NotImplemented
    for n in axes_of(axis, a.ndim):
        check(a.extent(n).length > 0, IndexError, "cannot take a quantile of an empty array")
    skipping = getattr(np, f"nan{function.__name__}")
    found = on_filled(skipping, _inexact(a), np.nan, axis, q, keepdims=keepdims)
    return np.where(np.any(np.isnan(a), axis, keepdims=keepdims), np.nan, found)[()]


def _along(a: RaggedArray, axis: Any) -> tuple[RaggedArray, int]:
    """With `axis=None`, the flattened array."""
    if axis is not None or a.ndim == 1:
        return a, normalize_axis_index(conversion.integer(axis or 0), a.ndim)
    return lifted(a[ragged(ops.broadcast_to(ops.constant(True), a.padded.shape), a.extents)]), 0


@handles(np.argmax, np.argmin)
def position_of_extreme(function: Any, a: Any, axis: Any = None) -> Any:
    if a.dtype.kind == "c":
        return NotImplemented
    x, along = _along(a, axis)
    _require_elements(x, (along,), f"attempt to get {function.__name__} of an empty sequence")
    worst = ops.identity_of(REDUCERS[_UFUNCS[function]].combiner, x.dtype)
    lanes = lifted(on_filled(function, x, worst, along))
    extent = x.extent(along)
    # Only if every element is as bad as can be does a dead lane win, and it is before them all.
    ranks = ops.maximum(extent.ranks(lanes.value), 0)
    if not ranks.ndim:
        declare(ranks, 0, extent.length - 1)
    return ragged(ranks, lanes.extents)


@handles(np.cumsum, np.cumprod)
def scan(function: Any, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    x, along = _along(a, axis)
    padded = TracedArray(x.filled(_UFUNCS[function].identity, (along,)))
    return ragged(function(padded, along, dtype), x.extents)


@handles(np.sort, np.argsort)
def sort(function: Any, a: Any, axis: Any = -1, kind: Any = None) -> Any:
    if a.dtype.kind == "c":
        return NotImplemented
    x, along = _along(a, axis)
    if (extent := x.extents[along]) is not None:
        front = Run(extent.size, extent.length, usual=getattr(extent, "usual", None))
        extents = (*x.extents[:along], front, *x.extents[along + 1 :])
        x = RaggedArray(TracedArray(moved(x.value, along, extent, front)), extents)
    last = np.nan if x.dtype.kind == "f" else ops.identity_of(ops.Minimum(), x.dtype)
    padded = TracedArray(x.filled(last, (along,)))
    return ragged(function(padded, along, kind="stable"), x.extents)


@handles(np.diff)
def diff(_: Any, a: Any, n: Any = 1, axis: Any = -1) -> Any:
    lead = (slice(None),) * normalize_axis_index(conversion.integer(axis), a.ndim)
    if conversion.integer(n) < 0:
        return NotImplemented
    for _ in range(n):
        later, earlier = a[(*lead, slice(1, None))], a[(*lead, slice(-1))]
        a = later != earlier if a.dtype == bool else later - earlier
    return a
