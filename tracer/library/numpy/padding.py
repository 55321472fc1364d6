"""`np.pad`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import ops
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.dispatch import implements, unsupported
from zymase.tracer.arrays.indexing import assigned
from zymase.tracer.library.numpy.operands import along, as_array, in_order_of, known
from zymase.tracer.library.numpy.rearranging import picked

_STATISTICS: dict[str, Callable[..., Any]] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}


def _pairs(given: Any, ndim: int) -> list[tuple[Any, Any]]:
    """For each axis, what applies before it and after it."""
    table = np.broadcast_to(given, (ndim, 2))
    return [(table[axis, 0], table[axis, 1]) for axis in range(ndim)]


def _widths(pad_width: Any, ndim: int) -> list[tuple[int, int]]:
    if isinstance(pad_width, dict):
        rows = [(0, 0)] * ndim
        for axis, width in pad_width.items():
            rows[axis] = _widths(width, 1)[0]
        return rows
    table = np.asarray(known(pad_width, "a width to pad by"))
    if table.dtype.kind not in "iu":
        raise TypeError("`pad_width` must be of integral type.")
    if (table < 0).any():
        raise ValueError("index can't contain negative values")
    return [(int(low), int(high)) for low, high in _pairs(table, ndim)]


def _with_constants(x: Any, axis: int, widths: tuple[int, int], fills: tuple[Any, Any]) -> Any:
    before, after = (assigned(fill, x.dtype, ()) for fill in fills)
    if before is after:
        return TracedArray(ops.pad_axis(x.value, axis, *widths, before))
    value = ops.pad_axis(x.value, axis, widths[0], 0, before)
    return TracedArray(ops.pad_axis(value, axis, 0, widths[1], after))


def _in_turn(x: Any, axis: int, widths: tuple[int, int], make: Callable[..., Any]) -> Any:
    """`make(inwards, width, side)` gives a border, listed from the outside in as `inwards` is."""
    before, after = make(x, widths[0], 0), make(np.flip(x, axis), widths[1], 1)
    return np.concatenate([before, x, np.flip(after, axis)], axis, dtype=x.dtype, casting="unsafe")


def _with_ramps(x: Any, axis: int, widths: tuple[int, int], ends: tuple[Any, Any]) -> Any:
    def ramp(inwards: Any, width: int, side: int) -> Any:
        edge = along(inwards, axis, 0)
        return np.linspace(ends[side], edge, width, endpoint=False, dtype=x.dtype, axis=axis)

    return _in_turn(x, axis, widths, ramp)


def _with_statistic(x: Any, axis: int, widths: Any, lengths: tuple[Any, Any], mode: str) -> Any:
    def border(inwards: Any, width: int, side: int) -> Any:
        found = _STATISTICS[mode](along(inwards, axis, slice(lengths[side])), axis, keepdims=True)
        return (found if x.type.inexact else np.round(found)).repeat(width, axis)

    return _in_turn(x, axis, widths, border)


def _with_odd_reflections(x: Any, axis: int, widths: tuple[int, int], mode: str) -> Any:
    """Each pass reflects the period that lies next to the edge, through the edge's value."""
    skip = int(mode == "reflect")
    period = x.shape[axis] - skip

    def border(inwards: Any, width: int, side: int) -> Any:
        mirrored = np.flip(along(inwards, axis, slice(skip, skip + width)), axis)
        return 2 * along(inwards, axis, slice(1)) - mirrored

    while any(widths):
        now = min(widths[0], period), min(widths[1], period)
        x, widths = _in_turn(x, axis, now, border), (widths[0] - now[0], widths[1] - now[1])
    return x


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Any:
    if callable(mode):
        raise unsupported("padding with a function", "Pad with zeros, and assign to the border")
    x = as_array(array)
    np.pad(np.ones(1), 0, mode, **dict.fromkeys(kwargs, 1))  # It checks the mode and its keywords.
    fills = _pairs(as_array(kwargs.get("constant_values", kwargs.get("end_values", 0))), x.ndim)
    lengths = _pairs(np.array(known(kwargs.get("stat_length"), "a length")), x.ndim)
    for axis, widths in enumerate(_widths(pad_width, x.ndim)):
        if not any(widths):
            continue
        if mode in ("constant", "empty"):
            x = _with_constants(x, axis, widths, fills[axis])
        elif not x.shape[axis]:
            raise ValueError(f"can't extend empty axis {axis} using mode {mode!r}")
        elif mode == "linear_ramp":
            x = _with_ramps(x, axis, widths, fills[axis])
        elif mode in _STATISTICS:
            x = _with_statistic(x, axis, widths, lengths[axis], mode)
        elif kwargs.get("reflect_type") == "odd" and x.shape[axis] > 1:
            x = _with_odd_reflections(x, axis, widths, mode)
        else:
            x = picked(x, axis, np.pad(np.arange(x.shape[axis]), widths, mode))
    return in_order_of(as_array(array), x)
