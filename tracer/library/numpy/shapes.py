"""Views and copies that rearrange an array."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from zymase.ir import Shape, ops, other_axes, real_dtype
from zymase.tracer.arrays import layout, views
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.arrays.conversion import asarray, integer, integers, value_of
from zymase.tracer.arrays.dispatch import implements, provides
from zymase.tracer.library.numpy.operands import as_array, require_host, require_numbers
from zymase.tracer.python.control import aliases


def _phantom(shape: Shape) -> Any:
    """An array that takes no memory, for NumPy to work out a shape and raise its own errors."""
    return np.broadcast_to(np.int8(0), shape)


def _is_backwards(order: str | None, x: TracedArray) -> bool:
    """Whether `order` makes the first axis of `x` the fastest."""
    letter = (order or "C").upper()
    if letter not in ("C", "F", "A"):
        raise ValueError(f"order must be one of 'C', 'F', or 'A' (got {order!r})")
    if letter == "A":
        x.require_one_order()
    return letter == "F" or (letter == "A" and x.layout is not None and x.is_fortran)


def strides_for(order: str | None, x: TracedArray, shape: Shape) -> layout.Strides | None:
    """The layout of a new array that is modelled on `x`."""
    strides = None
    if order not in ("K", "k", None):
        strides = layout.fortran(shape) if _is_backwards(order, x) else None
    elif x.layout and len(shape) == x.ndim:
        strides = layout.packed(shape, layout.axis_order(x.layout))
    return layout.unless_c_order(shape, strides)


@implements(np.copy)
def copy(a: Any, order: str | None = "K", subok: bool = False) -> TracedArray:
    x = asarray(a)
    return TracedArray(x.value, strides=strides_for(order, x, x.shape))


@implements(method="copy")
def copy_method(x: TracedArray, order: str | None = "C") -> TracedArray:
    return copy(x, order) if x.kind is Kind.ARRAY else x


@implements(method="astype")
def astype(
    a: Any,
    dtype: Any,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> TracedArray:
    x = asarray(a)
    require_numbers(dtype)
    if not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(f"Cannot cast array data from {x.dtype!r} to {np.dtype(dtype)!r}")
    strides = strides_for(order, x, x.shape)
    if not copy and x.dtype == dtype and (order == "K" or strides == x.layout):
        return x
    kind = Kind.ARRAY if x.kind is Kind.ARRAY else Kind.SCALAR
    return TracedArray(value_of(TracedArray(x.value), np.dtype(dtype)), kind, strides)


@implements(np.astype)
def astype_function(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> TracedArray:
    require_host(device)
    return astype(x, dtype, copy=copy)


@implements(np.reshape)
def reshape(a: Any, shape: Any, order: str = "C", *, copy: bool | None = None) -> TracedArray:
    x = asarray(a)
    target = _phantom(x.shape).reshape(integers(shape)).shape
    if x.kind is Kind.SCALAR and not target:
        return x
    if _is_backwards(order, x):
        return transpose(reshape(transpose(x), target[::-1], copy=copy))
    if (
        not (copy or x.storage.has_one_order)
        and np.squeeze(_phantom(x.shape)).shape != np.squeeze(_phantom(target)).shape
    ):
        return _maybe_view(x, target)
    strides = layout.reshaped(x.shape, x.layout, target) if x.layout else None
    if copy or (x.layout and strides is None):
        if copy is False:
            raise ValueError("Unable to avoid creating a copy while reshaping.")
        x, strides = TracedArray(x.value), None
    return x.viewed(views.Reshaped(target), x.type.with_shape(target), strides)


def _maybe_view(x: TracedArray, shape: Shape) -> TracedArray:
    """A reshaped copy that NumPy might have made a view. A write that could tell is refused."""
    copy = TracedArray(ops.reshape(x.value, shape))
    aliases.link(copy, x.storage.whole(), None)
    return copy


@implements(method="reshape")
def reshape_method(x: Any, *shape: Any, order: str = "C", copy: bool | None = None) -> TracedArray:
    return reshape(x, shape[0] if len(shape) == 1 else shape, order, copy=copy)


@implements(np.ravel, method="ravel")
def ravel(a: Any, order: str = "C") -> TracedArray:
    x = asarray(a)
    if order in ("K", "k"):
        if x.ndim > 1:
            x.require_one_order()
        x = transpose(x, layout.axis_order(x.element_strides))
    elif _is_backwards(order, x):
        x = transpose(x)
    if not x.storage.has_one_order:
        return _maybe_view(x, (x.size,))
    return reshape(x, -1 if x.size else 0, copy=bool(x.layout) or None)


@implements(method="flatten")
def flatten(x: Any, order: str = "C") -> TracedArray:
    return copy(ravel(x, order))


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> TracedArray:
    x = asarray(a)
    order = tuple(range(x.ndim))[::-1]
    if axes is not None:
        order = normalize_axis_tuple(integers(axes), x.ndim)
        if len(order) != x.ndim:
            raise ValueError("axes don't match array")
    if x.kind is Kind.SCALAR:
        return x
    strides = x.element_strides
    shape = x.type.with_shape(x.shape[axis] for axis in order)
    return x.viewed(views.Transposed(order), shape, tuple(strides[axis] for axis in order))


@implements(method="transpose")
def transpose_method(x: Any, *axes: Any) -> TracedArray:
    return transpose(x, axes[0] if len(axes) == 1 else axes or None)


provides("T")(lambda x: transpose(x) if x.ndim else x)


@implements(np.swapaxes, method="swapaxes")
def swapaxes(a: Any, axis1: Any, axis2: Any) -> TracedArray:
    order = list(range(asarray(a).ndim))
    first, second = (normalize_axis_index(integer(axis), len(order)) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return transpose(a, order)


@provides("mT")
@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Any) -> TracedArray:
    if asarray(x).ndim < 2:
        raise ValueError("matrix transpose with ndim < 2 is undefined")
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> TracedArray:
    labels = _phantom(tuple(range(asarray(a).ndim)))
    return transpose(a, np.moveaxis(labels, integers(source), integers(destination)).shape)


@implements(np.rollaxis)
def rollaxis(a: Any, axis: Any, start: Any = 0) -> TracedArray:
    labels = _phantom(tuple(range(asarray(a).ndim)))
    return transpose(a, np.rollaxis(labels, integer(axis), integer(start)).shape)


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> TracedArray:
    return reshape(a, np.expand_dims(_phantom(asarray(a).shape), integers(axis)).shape)


@implements(np.squeeze, method="squeeze")
def squeeze(a: Any, axis: Any = None) -> TracedArray:
    axes = None if axis is None else integers(axis)
    return reshape(a, _phantom(asarray(a).shape).squeeze(axes).shape)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> TracedArray:
    x = asarray(array)
    target = np.broadcast_to(_phantom(x.shape), integers(shape)).shape
    own = [0 if n == 1 else stride for n, stride in zip(x.shape, x.element_strides, strict=True)]
    strides = (0,) * (len(target) - x.ndim) + tuple(own)
    view = x.viewed(views.Broadcast(target), x.type.with_shape(target), strides)
    view.writeable = False
    return view


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[TracedArray, ...]:
    arrays = [as_array(x) for x in args]
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in arrays)


@implements(np.diagonal, method="diagonal")
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> TracedArray:
    x, k = asarray(a), integer(offset, "the offset of a diagonal")
    length = _phantom(x.shape).diagonal(k, integer(axis1), integer(axis2)).shape[-1]
    pair = normalize_axis_tuple((integer(axis1), integer(axis2)), x.ndim)
    row, column = max(-k, 0), max(k, 0)
    square = transpose(x, (*other_axes(x.ndim, pair), *pair))
    square = square[..., row : row + length, column : column + length]
    *outer, down, across = square.element_strides
    type = x.type.with_shape(square.shape[:-1])
    view: TracedArray = square.viewed(views.Diagonal(), type, (*outer, down + across))
    view.writeable = False
    return view


def _part(a: Any, imaginary: bool) -> TracedArray:
    x = asarray(a)
    if x.dtype.kind != "c":
        if not imaginary:
            return x
        zeros = TracedArray(value_of(0, x.dtype, x.shape), x.kind)
        zeros.writeable = False
        return zeros
    step = views.Part(imaginary)
    if x.kind is not Kind.ARRAY:
        return TracedArray(step.read(x.value), x.kind)
    strides = tuple(2 * stride for stride in x.element_strides)
    return x.viewed(step, x.type.with_dtype(real_dtype(x.dtype)), strides)


provides("real")(implements(np.real)(lambda val: _part(val, imaginary=False)))
provides("imag")(implements(np.imag)(lambda val: _part(val, imaginary=True)))
implements(np.shape)(lambda a: asarray(a).shape)
implements(np.ndim)(lambda a: asarray(a).ndim)


@implements(np.size)
def size(a: Any, axis: Any = None) -> int:
    x = asarray(a)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(integers(axis), x.ndim)
    return math.prod(x.shape[n] for n in axes)
