"""Tensor types: a static shape and a NumPy dtype."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
"""Only moved and converted. Any other op on it is done in float32, and its results are rounded."""
BOOL: DType = np.dtype(np.bool_)
INDEX: DType = np.dtype(np.int64)

ELEMENT_NAMES: dict[DType, str] = {
    BOOL: "i1",
    BFLOAT16: "bf16",
    **{np.dtype(f"int{bits}"): f"i{bits}" for bits in (8, 16, 32, 64)},
    **{np.dtype(f"uint{bits}"): f"ui{bits}" for bits in (8, 16, 32, 64)},
    **{np.dtype(f"float{bits}"): f"f{bits}" for bits in (16, 32, 64)},
    **{np.dtype(f"complex{2 * bits}"): f"complex<f{bits}>" for bits in (32, 64)},
}


class TensorType(NamedTuple):
    shape: Shape
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def inexact(self) -> bool:
        """Whether values of this type can carry a derivative."""
        return self.dtype.kind in "fcV"

    def with_shape(self, shape: Iterable[int]) -> TensorType:
        return TensorType(tuple(shape), self.dtype)

    def with_dtype(self, dtype: DTypeLike) -> TensorType:
        return TensorType(self.shape, np.dtype(dtype))

    def stacked(self, count: int) -> TensorType:
        """This type with a new leading axis."""
        return TensorType((count, *self.shape), self.dtype)

    def __str__(self) -> str:
        return f"tensor<{''.join(f'{n}x' for n in self.shape)}{ELEMENT_NAMES[self.dtype]}>"


PREDICATE = TensorType((), BOOL)
COUNTER = TensorType((), INDEX)


def real_dtype(dtype: DType) -> DType:
    """The dtype of the real part."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def other_axes(ndim: int, axes: Iterable[int]) -> tuple[int, ...]:
    taken = set(axes)
    return tuple(axis for axis in range(ndim) if axis not in taken)


def inverse(permutation: Iterable[int]) -> tuple[int, ...]:
    order = tuple(permutation)
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def compact(data: Array) -> Array:
    """`data` with each axis that merely repeats it (stride zero) cut to length one."""
    if all(data.strides):
        return data
    return data[tuple(slice(None) if stride else slice(1) for stride in data.strides)]
