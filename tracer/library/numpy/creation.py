"""New arrays."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import ops
from zymase.tracer.arrays import layout
from zymase.tracer.arrays.array import TracedArray, result
from zymase.tracer.arrays.constants import supported
from zymase.tracer.arrays.conversion import asarray, holds_traced, integer, integers, value_of
from zymase.tracer.arrays.dispatch import implements
from zymase.tracer.library.numpy import shapes
from zymase.tracer.library.numpy.operands import require, require_host, require_numbers, stand_in
from zymase.tracer.private.numpy import copy_flag


@implements(np.full, constructor=True)
def full(
    shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: Any = None
) -> TracedArray:
    require_host(device)
    lengths = integers(shape)
    if min(lengths, default=0) < 0:
        raise ValueError("negative dimensions are not allowed")
    require_numbers(np.asarray(stand_in(fill_value)).dtype if dtype is None else dtype)
    dtype = asarray(fill_value).dtype if dtype is None else supported(dtype)
    if order not in ("C", "F", "c", "f", None):
        raise ValueError("only 'C' or 'F' order is permitted")
    strides = layout.fortran(lengths) if order in ("F", "f") else None
    return TracedArray(value_of(fill_value, dtype, lengths), strides=strides)


@implements(np.zeros, np.empty, constructor=True)
def zeros(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> TracedArray:
    return full(shape, 0, np.dtype(dtype), order, device=device)


@implements(np.ndarray, constructor=True)
def ndarray(shape: Any, dtype: Any = None, *, order: str = "C") -> TracedArray:
    return zeros(shape, dtype, order)


@implements(np.ones, constructor=True)
def ones(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> TracedArray:
    return full(shape, 1, np.dtype(dtype), order, device=device)


@implements(np.full_like)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> TracedArray:
    model = asarray(a)
    lengths = model.shape if shape is None else shape
    filled = full(lengths, fill_value, model.dtype if dtype is None else dtype, device=device)
    filled.layout = shapes.strides_for(order, model, filled.shape)
    return filled


@implements(np.empty_like)
def empty_like(prototype: Any, *arguments: Any, **options: Any) -> TracedArray:
    return full_like(prototype, 0, *arguments, **options)


@implements(np.zeros_like)
def zeros_like(a: Any, *arguments: Any, **options: Any) -> TracedArray:
    return full_like(a, 0, *arguments, **options)


@implements(np.ones_like)
def ones_like(a: Any, *arguments: Any, **options: Any) -> TracedArray:
    return full_like(a, 1, *arguments, **options)


@implements(np.eye, constructor=True)
def eye(
    N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: str = "C", *, device: Any = None
) -> TracedArray:
    blank = zeros((N, N if M is None else M), dtype, order, device=device)
    rows, columns = (ops.iota(blank.shape, axis) for axis in (0, 1))
    if holds_traced(k) or integer(k):
        rows += value_of(k, rows.dtype, rows.shape)
    return TracedArray(ops.convert(rows.eq(columns), blank.dtype), strides=blank.layout)


@implements(np.identity, constructor=True)
def identity(n: Any, dtype: Any = None) -> TracedArray:
    return eye(n, dtype=dtype)


@implements(np.array)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> TracedArray:
    require_numbers(dtype)
    copy = copy_flag(copy)
    is_new = isinstance(object, list | tuple) or np.isscalar(object)
    x = TracedArray(value_of(object, dtype)) if is_new else asarray(object)
    converted = shapes.astype(x, x.dtype if dtype is None else dtype, order or "K", copy=bool(copy))
    if copy is False and converted is not object:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    missing = ndmin - converted.ndim
    return shapes.reshape(converted, (1,) * missing + converted.shape) if missing > 0 else converted


@implements(np.asarray, np.asanyarray)
def as_ndarray(
    a: Any,
    dtype: Any = None,
    order: str | None = None,
    *,
    device: Any = None,
    copy: bool | None = None,
) -> TracedArray:
    require_host(device)
    return array(a, dtype, copy=copy, order=order)


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> TracedArray:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> TracedArray:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@implements(np.asarray_chkfinite)
def asarray_chkfinite(a: Any, dtype: Any = None, order: str | None = None) -> TracedArray:
    x = as_ndarray(a, dtype, order)
    require(np.isfinite(x), ValueError, "array must not contain infs or NaNs")
    return x


@implements(np.require)
def require_layout(a: Any, dtype: Any = None, requirements: Any = None) -> TracedArray:
    np.require(np.zeros(1), None, requirements)
    wanted = {name[0].upper() for name in requirements or ()}
    x = asarray(a)
    copies = ("O" in wanted and x.owner is not None) or ("W" in wanted and not x.writeable)
    return array(a, dtype, copy=copies or None, order=min(wanted & {"C", "F"}, default="K"))


@implements(np.fromiter, constructor=True)
def fromiter(iter: Any, dtype: Any, count: Any = -1) -> TracedArray:
    require_numbers(dtype)
    length = integer(count)
    items = list(itertools.islice(iter, length if length >= 0 else None))
    if len(items) < length:
        raise ValueError(f"iterator too short: Expected {length} but had only {len(items)} items.")
    if (vector := array(items, dtype)).ndim != 1:
        raise ValueError("setting an array element with a sequence.")
    return vector


def _scalar_type(dtype: Any) -> Callable[[Any], TracedArray]:
    def convert(x: Any, /) -> TracedArray:
        converted = as_ndarray(x, dtype)
        return converted if converted.ndim else result(converted.value)

    return convert


for _type in {np.dtype(code).type for code in "?bBhHiIlLqQefdFD"}:
    implements(_type)(_scalar_type(_type))
