"""Strides, counted in elements. They decide where NumPy makes a view and where it copies."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from zymase.ir import Shape, inverse

Strides: TypeAlias = tuple[int, ...]


def packed(shape: Shape, order: Sequence[int] | None = None) -> Strides:
    """The strides of a new array whose axes lie in `order`, slowest first. C order by default."""
    if order is not None:
        ranked = packed(tuple(shape[axis] for axis in order))
        return tuple(ranked[position] for position in inverse(order))
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def fortran(shape: Shape) -> Strides:
    return packed(shape[::-1])[::-1]


def is_c_order(shape: Shape, strides: Strides) -> bool:
    triples = zip(shape, strides, packed(shape), strict=True)
    return 0 in shape or all(n == 1 or have == want for n, have, want in triples)


def unless_c_order(shape: Shape, strides: Strides | None) -> Strides | None:
    """The form in which an array holds its layout."""
    return None if strides is None or is_c_order(shape, strides) else strides


def axis_order(strides: Strides) -> list[int]:
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def reshaped(shape: Shape, strides: Strides, new_shape: Shape) -> Strides | None:
    """The strides of the reshaped view, or None if NumPy would copy."""
    phantom = as_strided(np.empty(1, np.int8), shape, strides)  # Its elements are never read.
    try:
        return phantom.reshape(new_shape, copy=False).strides
    except ValueError:
        return None


def like_operands(shape: Shape, operands: Iterable[tuple[Shape, Strides]]) -> Strides:
    """The strides that NumPy gives the result of an elementwise operation."""
    models = []
    for own_shape, strides in operands:
        order = axis_order(strides)
        small = [min(own_shape[axis], 2 if strides[axis] else 1) for axis in order]
        models.append(np.empty(small, np.int8).transpose(inverse(order)))
    models.append(np.broadcast_to(np.int8(0), [min(n, 2) for n in shape]))
    allocated = np.nditer([*models, None], ["zerosize_ok"]).operands[-1]
    return packed(shape, axis_order(allocated.strides))
