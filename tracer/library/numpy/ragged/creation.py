"""New arrays whose length comes at run time but has a bound, such as `np.zeros(i)` in a loop."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import INDEX, Binding, ops
from zymase.tracer.arrays import conversion, dispatch
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.constants import supported
from zymase.tracer.arrays.ragged.array import ragged
from zymase.tracer.arrays.ragged.extents import ZERO, Run, at_most, larger, plus
from zymase.tracer.arrays.registry import Use, register
from zymase.tracer.arrays.ufuncs import result_type
from zymase.tracer.state.bounds import bounds
from zymase.tracer.state.checks import check

_MOST_LANES = 2**26
"""A looser bound than this says more about the dtype of a length than about its value."""


def _is_integer(x: Any) -> bool:
    if isinstance(x, TracedArray):
        return not x.ndim and x.dtype.kind in "iu"
    return isinstance(x, int | np.integer)


def _bounded(lengths: Sequence[Any]) -> tuple[tuple[int, ...], tuple[Run | None, ...]] | None:
    """The padded shape and the extents, if some length varies and all have a bound."""
    if conversion.binding(lengths) != Binding.RUN_TIME or not all(map(_is_integer, lengths)):
        return None
    values = [plus(conversion.value_of(n, INDEX), ZERO) for n in lengths]
    shape = tuple(max(bounds(n)[1], 0) for n in values)
    if math.prod(shape) > _MOST_LANES:
        return None
    for length in values:
        if not at_most(0, length):
            check(length >= 0, ValueError, "negative dimensions are not allowed")
    pairs = zip(shape, values, strict=True)
    return shape, tuple(Run(size, n) if size and n.constant is None else None for size, n in pairs)


@register(Use.SIZED, np.zeros, np.ones, np.empty, np.full)
def _filled(function: Any, shape: Any, *arguments: Any, **options: Any) -> Any:
    found = _bounded(shape if isinstance(shape, tuple | list) else (shape,))
    fill = options.get("fill_value", arguments[0] if arguments else 0)
    if found is None or (function is np.full and np.ndim(fill)):
        return NotImplemented
    return ragged(dispatch.call(function, (found[0], *arguments), options), found[1])


@register(Use.SIZED, np.eye, np.identity)
def _eye(function: Any, N: Any, *arguments: Any, **options: Any) -> Any:
    columns, rest = (
        (arguments[0], arguments[1:]) if arguments and function is np.eye else (N, arguments)
    )
    found = _bounded((N, N if columns is None else columns))
    if found is None or "M" in options:
        return NotImplemented
    shape = found[0] if function is np.eye else found[0][:1]
    return ragged(dispatch.call(function, (*shape, *rest), options), found[1])


@register(Use.SIZED, np.linspace)
def _linspace(
    _: Any, start: Any, stop: Any = None, num: Any = 50, *rest: Any, **options: Any
) -> Any:
    endpoint = options.pop("endpoint", True)
    if rest or options or stop is None or type(endpoint) is not bool or not _bounded([num]):
        return NotImplemented
    if np.ndim(start) or np.ndim(stop) or result_type(start, stop, 1.0) != np.float64:
        return NotImplemented
    positions, intervals = _arange(np.arange, num), num - endpoint
    step = np.divide(np.subtract(stop, start, dtype=float), np.maximum(intervals, 1))
    samples = positions * step + start
    return np.where((positions == intervals) & (positions > 0), stop, samples)


@register(Use.SIZED, np.arange)
def _arange(_: Any, *limits: Any, dtype: Any = None, **options: Any) -> Any:
    if options or not 1 <= len(limits) <= 3 or not all(map(_is_integer, limits)):
        return NotImplemented
    start, stop, step = (0, *limits, 1) if len(limits) == 1 else (*limits, 1)[:3]
    if conversion.binding(limits) != Binding.RUN_TIME or type(step) is not int or not step:
        return NotImplemented
    first, last = (conversion.value_of(x, INDEX) for x in (start, stop))
    distance = larger(plus(last, first, -1) if step > 0 else plus(first, last, -1), ZERO)
    length = distance if abs(step) == 1 else (distance + (abs(step) - 1)) / abs(step)
    found = (
        _bounded([TracedArray(length)])
        if length.constant is None
        else ((int(length.constant),), (None,))
    )
    if found is None:
        return NotImplemented
    numbers = ops.iota(found[0]) * step + ops.broadcast_to(first, found[0])
    return ragged(ops.convert(numbers, supported(dtype or INDEX)), found[1])
