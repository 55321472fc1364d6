"""Reading and writing at arrays of indices, and converting indices and bits."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from zymase.ir import INDEX, ops
from zymase.tracer.arrays import indexing, layout
from zymase.tracer.arrays.array import TracedArray, result
from zymase.tracer.arrays.conversion import integer, integers, value_of, writable
from zymase.tracer.arrays.dispatch import deliver, implements
from zymase.tracer.library.numpy.operands import (
    along,
    as_array,
    counting,
    require,
    standing,
    with_axis,
)
from zymase.tracer.library.numpy.selecting import confined


def _as_indices(indices: Any) -> Any:
    """As with NumPy, an empty list holds integers."""
    x = as_array(indices)
    return x.astype(INDEX, casting="same_kind" if x.size else "unsafe")


@implements(np.take, method="take")
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    x, axis = with_axis(a, axis)
    taken = along(x, axis, confined(_as_indices(indices), x.shape[axis], mode))
    return deliver(result(taken.value), out)  # In C order, which indexing does not give.


@implements(np.put)
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    target = writable(a)
    target.flat[confined(_as_indices(ind), target.size, mode)] = v


implements(method="put")(lambda a, indices, values, mode="raise": put(a, indices, values, mode))


def _key_along(x: Any, indices: Any, axis: int) -> tuple[Any, ...]:
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != x.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    return tuple(
        indices if k == axis else standing(counting(n), k, x.ndim) for k, n in enumerate(x.shape)
    )


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    (x, axis), places = with_axis(arr, axis), as_array(indices)
    key = _key_along(x, places, axis)
    if any(n != places.shape[k] for k, n in enumerate(x.shape) if k != axis):
        return x[key]
    positions = ops.move_axis(indexing.position(places, x.shape[axis], axis), axis, -1)
    taken = ops.take(ops.move_axis(x.value, axis, -1), positions, x.ndim - 1)
    return TracedArray(ops.move_axis(taken, -1, axis))


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    x, axis = with_axis(writable(arr), axis)
    if x.storage is not writable(arr).storage:
        raise ValueError("assignment destination is read-only")
    x[_key_along(x, as_array(indices), axis)] = values


def _strides(shape: tuple[int, ...], order: str) -> layout.Strides:
    if order not in ("C", "F"):
        raise ValueError("only 'C' or 'F' order is permitted")
    return layout.packed(shape) if order == "C" else layout.fortran(shape)


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    shape, flat = integers(dims), as_array(0)
    modes = [mode] * len(shape) if isinstance(mode, str) else mode
    for index, n, how, stride in zip(
        multi_index, shape, modes, _strides(shape, order), strict=True
    ):
        place = confined(_as_indices(index), n, how)
        require((place >= 0) & (place < n), ValueError, "invalid entry in coordinates array")
        flat = flat + place * stride
    return flat


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Any, ...]:
    flat, lengths = _as_indices(indices), integers(shape)
    size = math.prod(lengths)
    message = f"index {{}} is out of bounds for array with size {size}"
    require((flat >= 0) & (flat < size), ValueError, message, flat)
    return tuple(flat // s % n for s, n in zip(_strides(lengths, order), lengths, strict=True))


def _bit_values(bitorder: str) -> Any:
    return np.packbits(np.eye(8, dtype=bool), 1, bitorder)[:, 0]  # type: ignore[call-overload]


@implements(np.packbits)
def packbits(a: Any, /, axis: Any = None, bitorder: str = "big") -> Any:
    x, axis = with_axis(a, axis)
    if x.type.inexact:
        raise TypeError("Expected an input array of integer or boolean data type")
    bits = ops.pad_axis(value_of(x, bool), axis, 0, -x.shape[axis] % 8)
    bits = ops.move_axis(bits, axis, -1)
    groups = TracedArray(ops.reshape(bits, (*bits.shape[:-1], bits.shape[-1] // 8, 8)))
    return result(ops.move_axis((groups * _bit_values(bitorder)).sum(-1, np.uint8).value, -1, axis))


@implements(np.unpackbits)
def unpackbits(a: Any, /, axis: Any = None, count: Any = None, bitorder: str = "big") -> Any:
    x, axis = with_axis(a, axis)
    if x.dtype != np.uint8:
        raise TypeError("Expected an input array of unsigned byte data type")
    x = np.moveaxis(x, axis, -1)
    length = 8 * x.shape[-1]
    bits = ((x[..., None] & _bit_values(bitorder)) != 0).reshape(*x.shape[:-1], length)
    wanted = length if count is None else integer(count)
    if wanted < -length:
        raise ValueError("-count larger than number of elements")
    padded = ops.pad_axis(bits[..., :wanted].value, x.ndim - 1, 0, max(wanted - length, 0))
    return result(ops.move_axis(ops.convert(padded, np.uint8), -1, axis))
