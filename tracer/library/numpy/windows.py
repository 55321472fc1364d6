"""Views whose elements overlap, or are read as another dtype."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib import stride_tricks
from numpy.lib.array_utils import normalize_axis_tuple

from zymase.ir import Array, DType, Shape, TensorType, Value, ops, real_dtype
from zymase.tracer.arrays import layout, views
from zymase.tracer.arrays.array import Kind, TracedArray, result
from zymase.tracer.arrays.constants import supported
from zymase.tracer.arrays.conversion import asarray, integers
from zymase.tracer.arrays.dispatch import implements, unsupported
from zymase.tracer.library.numpy.operands import as_array, stand_in
from zymase.tracer.library.numpy.shapes import transpose
from zymase.tracer.user_code import refusal

_MOST_SLICES = 32
"""Windows are gathered if they are longer than this."""


@dataclass(frozen=True)
class Sliding(views.Step):
    """The windows along one axis, with their positions as a new last axis. It is read-only."""

    axis: int
    length: int

    def read(self, base: Value) -> Value:
        count = base.shape[self.axis] - self.length + 1
        if 0 < self.length <= _MOST_SLICES:
            shifts = [ops.slice_axis(base, self.axis, n, n + count) for n in range(self.length)]
            return ops.move_axis(ops.stack(shifts), 0, -1)  # Joins contiguous blocks.
        grid = (count, self.length)
        windows = ops.take(ops.move_axis(base, self.axis, 0), ops.iota(grid) + ops.iota(grid, 1))
        return ops.move_axis(ops.move_axis(windows, 1, -1), 0, self.axis)

    def view(self, base: Array) -> Array:
        return stride_tricks.sliding_window_view(base, self.length, self.axis)


@implements(stride_tricks.sliding_window_view)
def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Any:
    view, lengths = as_array(x)[...], integers(window_shape)
    axes = tuple(range(view.ndim)) if axis is None else integers(axis)
    shape = stride_tricks.sliding_window_view(stand_in(view), lengths, axes).shape
    axes = normalize_axis_tuple(axes, view.ndim, allow_duplicate=True)
    strides = (*view.element_strides, *(view.element_strides[n] for n in axes))
    if writeable:
        return as_strided(view, shape, [n * view.dtype.itemsize for n in strides])
    for n, length in zip(axes, lengths, strict=True):
        grown = [*view.shape, length]
        grown[n] -= length - 1
        view = view.viewed(Sliding(n, length), view.type.with_shape(grown), strides[: len(grown)])
    view.writeable = False
    return view


def _addresses(shape: Shape, strides: layout.Strides) -> Array:
    grids = np.indices(shape, sparse=True)
    return sum(map(np.multiply, grids, strides), np.zeros(shape, np.int64))


@implements(stride_tricks.as_strided)
def as_strided(
    x: Any, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True
) -> Any:
    base = as_array(x)
    lengths = base.shape if shape is None else integers(shape)
    steps = base.layout or layout.packed(lengths)
    if strides is not None:
        steps = tuple(n // base.dtype.itemsize for n in integers(strides))
    if len(steps) != len(lengths):
        raise ValueError("mismatch in length of strides and shape")
    base = transpose(base, layout.axis_order(base.element_strides))
    jumps = _jumps(base, lengths, steps)
    if jumps is None or (strides is not None and any(np.mod(strides, base.dtype.itemsize))):
        raise refusal(
            "as_strided reaches beyond the elements of its argument. Use integer indexing"
        )
    flat = base.viewed(views.Reshaped((base.size,)), base.type.with_shape([base.size]), None)
    view = flat.viewed(views.Strided(0, lengths, jumps), base.type.with_shape(lengths), steps)
    view.writeable = writeable and view.writeable
    return view


def _jumps(x: TracedArray, shape: Shape, strides: layout.Strides) -> layout.Strides | None:
    """The strides, counted in the elements of `x.ravel()`. None if they lead anywhere else."""
    jumps = strides
    if x.layout:
        own = _addresses(x.shape, x.layout).ravel()
        jumps = tuple(int(np.argmax(own == stride)) for stride in strides)
    reaches = [(n - 1) * jump for n, jump in zip(shape, jumps, strict=True)]
    if 0 not in shape and (min(reaches, default=0) < 0 or sum(reaches) >= x.size):
        return None
    fits = not x.layout or (own[_addresses(shape, jumps)] == _addresses(shape, strides)).all()
    return jumps if fits else None


def _reinterpreted(x: Value, dtype: DType) -> Value:
    if x.dtype.kind == "c":
        parts = ops.stack([ops.real(x), ops.imag(x)], x.ndim)
        return ops.reshape(parts, (*x.shape[:-1], 2 * x.shape[-1]))
    if dtype.kind == "c":
        return ops.Complex()(*(ops.slice_axis(x, x.ndim - 1, n, x.shape[-1], 2) for n in (0, 1)))
    has_floats = x.type.inexact or dtype.kind == "f"
    return ops.Bitcast(dtype)(x) if has_floats else ops.convert(x, dtype)


@dataclass(frozen=True)
class Reinterpreted(views.Step):
    """The same bytes as a dtype of the same width, or complex numbers as pairs of floats."""

    dtype: DType

    def read(self, base: Value) -> Value:
        return _reinterpreted(base, self.dtype)

    def write(self, base: Value, new: Value) -> Value:
        changed = _reinterpreted(new, base.dtype)
        if base.dtype.kind != "f" or new.type.inexact:
            return changed
        return ops.select(new.eq(self.read(base)), base, changed)  # These keep their derivatives.

    def view(self, base: Array) -> Array:
        return base.view(self.dtype)


@implements(method="view")
def view_method(a: Any, dtype: Any = None, type: Any = None) -> Any:
    x = asarray(a)
    if inspect.isclass(dtype) and issubclass(dtype, np.ndarray):
        dtype, type = None, dtype
    if type not in (None, np.ndarray):
        raise unsupported("a view as a subclass of ndarray")
    target = x.dtype if dtype is None else supported(dtype)
    if target == x.dtype:
        view = x.viewed(None, x.type, x.layout)
    elif target.itemsize == x.dtype.itemsize and "c" not in (target.kind, x.dtype.kind):
        view = x.viewed(Reinterpreted(target), x.type.with_dtype(target), x.layout)
    elif real_dtype(target) == real_dtype(x.dtype) and x.ndim and not x.layout:
        length, odd = divmod(x.shape[-1] * x.dtype.itemsize, target.itemsize)
        if odd:
            raise ValueError("the last axis does not hold a whole number of the new dtype")
        view = x.viewed(Reinterpreted(target), TensorType((*x.shape[:-1], length), target), None)
    else:
        raise unsupported(f"a view of this array of {x.dtype} as {target}")
    return view if x.kind is Kind.ARRAY else result(view.value)
