"""Plain NumPy arrays and Python numbers as traced constants, and the dtypes that can be traced."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from zymase.ir import Array, DType, ops
from zymase.ir.types import BFLOAT16, ELEMENT_NAMES
from zymase.tracer.arrays import array as arrays
from zymase.tracer.user_code import refusal


def is_weak(x: object) -> bool:
    """Whether `x` is a Python number, or stands for one."""
    if isinstance(x, arrays.TracedArray):
        return x.kind is arrays.Kind.WEAK
    return isinstance(x, int | float | complex) and not isinstance(x, np.generic)


def supported(dtype: DTypeLike | None, holder: object = None) -> DType:
    found = np.dtype(dtype).newbyteorder("=")
    if found not in ELEMENT_NAMES:
        raise refusal(
            f"arrays of dtype {found} cannot be compiled. "
            "Convert to bool, an integer type, float16 to float64, or complex64 or complex128",
            holder,
        )
    return BFLOAT16 if found == BFLOAT16 else np.dtype(found.str)


def require_plain(data: Array) -> None:
    if type(data) is not np.ndarray and not isinstance(data, np.memmap):
        raise refusal(
            f"{type(data).__name__} is a subclass of ndarray with rules of its own, which compiled "
            "code cannot follow. Pass `np.asarray(x)`, and a mask as an array of its own",
            data,
        )


def strides_of(data: Array) -> tuple[int, ...] | None:
    return None if data.flags.c_contiguous else tuple(n // data.itemsize for n in data.strides)


def from_constant(x: Any) -> arrays.TracedArray:
    """A traced copy of an array or a number."""
    if isinstance(x, np.ndarray):
        require_plain(x)
        value = ops.constant(x, supported(x.dtype, x))
        return arrays.TracedArray(value, strides=strides_of(x))
    if type(x) is int and not -(2**63) <= x < 2**63:
        raise OverflowError("Python int too large for compiled code, whose integers have 64 bits")
    data = np.asarray(x)
    kind = arrays.Kind.WEAK if is_weak(x) else arrays.Kind.SCALAR
    kind = kind if np.isscalar(x) else arrays.Kind.ARRAY
    return arrays.TracedArray(ops.constant(data, supported(data.dtype, x)), kind)
