"""Evenly spaced numbers, and grids of them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from zymase.ir import INDEX, Binding, ops
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.conversion import asarray, binding, integer, integers, value_of
from zymase.tracer.arrays.dispatch import implements
from zymase.tracer.arrays.ufuncs import operand, result_type
from zymase.tracer.library.numpy.operands import (
    as_array,
    counting,
    exact_quotient,
    fresh,
    known,
    require,
    require_host,
    standing,
)
from zymase.tracer.state.bounds import affine


def _length(start: Any, stop: Any, step: Any) -> int:
    """`np.arange(i, i + 3)` has a fixed length, whatever `i` is."""
    if (
        binding((start, stop, step)) == Binding.RUN_TIME
        and result_type(start, stop, step).kind == "f"
    ):
        first, last, gap = (as_array(x).astype(float) for x in (start, stop, step))
        require(gap != 0, ZeroDivisionError, "division by zero")
        count = np.ceil((last - first) / gap)
        require(count < 2**62, ValueError, "arange: cannot compute length")
        return integer(np.maximum(count, 0).astype(int))
    stride = known(step, "a step")
    if not stride:
        raise ZeroDivisionError("division by zero")
    if binding((start, stop)) == Binding.RUN_TIME and result_type(start, stop).kind in "iu":
        span = affine(value_of(stop, INDEX)) - affine(value_of(start, INDEX))
        if not span.terms:
            return max(math.ceil(span.offset / stride), 0)
    first, last = (np.asarray(x).item() for x in known((start, stop), "an end of a range"))
    return max(math.ceil((last - first) / stride), 0)


@implements(np.arange)
def arange(
    start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None
) -> Any:
    require_host(device)
    if stop is None or start is None:
        start, stop = 0, start if stop is None else stop
    step = 1 if step is None else step
    if dtype is None:
        dtype = np.result_type(INDEX, *(asarray(x).dtype for x in (start, stop, step)))
    positions = counting(_length(start, stop, step)).astype(dtype)
    first, second = (as_array(x).astype(dtype) for x in (start, start + step))
    # The difference keeps NumPy's rounding, but hides from `bounds` what the step is.
    return first + positions * (
        step if type(step) is int and first.dtype == INDEX else second - first
    )


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: Any = 0,
    *,
    device: Any = None,
) -> Any:
    require_host(device)
    if (count := integer(num)) < 0:
        raise ValueError(f"Number of samples, {count}, must be non-negative.")
    working, intervals = result_type(start, stop, 1.0), count - bool(endpoint)
    first, last = (as_array(x).astype(working) for x in (start, stop))
    step = exact_quotient(last - first, max(intervals, 1))
    positions = standing(counting(count), 0, step.ndim + 1)
    samples = positions.astype(working) * step + first
    if endpoint and count > 1:
        samples = np.where(positions == intervals, last, samples)
    if dtype is not None:
        samples = (np.floor(samples) if np.dtype(dtype).kind in "iu" else samples).astype(dtype)
    samples = np.moveaxis(samples, 0, axis)
    return (samples, step if intervals > 0 else math.nan) if retstep else samples


@implements(np.logspace)
def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    exponents, base = linspace(start, stop, num, endpoint, axis=-1), operand(base)
    powers = np.power(base[..., None] if np.ndim(base) else base, exponents)
    powers = np.moveaxis(fresh(np.moveaxis(powers, -1, 0)), 0, axis)
    return powers if dtype is None else powers.astype(dtype)


@implements(np.geomspace)
def geomspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: Any = 0
) -> Any:
    working = result_type(as_array(start), as_array(stop), np.zeros((), dtype))
    working = result_type(np.zeros((), working), 1.0)
    first, last = (as_array(x).astype(working) for x in (start, stop))
    require((first != 0) & (last != 0), ValueError, "Geometric sequence cannot include zero")
    sign = np.sign(first)
    samples = sign * logspace(np.log10(first / sign), np.log10(last / sign), num, endpoint)
    samples[:1] = first
    if endpoint and len(samples) > 1:
        samples[-1] = last
    return np.moveaxis(samples, 0, axis).astype(working if dtype is None else dtype)


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    grids = [standing(as_array(x), axis, len(xi)) for x, axis in zip(xi, axes, strict=True)]
    spread = grids if sparse else np.broadcast_arrays(*grids)
    return tuple(map(fresh, spread) if copy else spread)


@implements(np.indices, constructor=True)
def indices(dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    shape = integers(dimensions)
    if sparse or not shape:
        return as_arrays(np.indices(shape, dtype, sparse))
    return TracedArray(ops.stack([ops.iota(shape, n) for n in range(len(shape))])).astype(dtype)


def as_arrays(made: Any) -> Any:
    """An array of NumPy's or a tuple of them, traced."""
    return tuple(map(fresh, made)) if isinstance(made, tuple) else fresh(made)
