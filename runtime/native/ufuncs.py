"""The compiled inner loops of NumPy's and SciPy's ufuncs, for functions that we do not generate."""

from __future__ import annotations

import ctypes

import numpy as np

from zymase.ir import DType, real_dtype
from zymase.runtime.native.expressions import Element, Expr, Routine, node, truth


class _Fields(ctypes.Structure):
    """The start of `PyUFuncObject`, from NumPy's `ufuncobject.h`."""

    _fields_ = [
        ("head", ctypes.c_char * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_size_t)),
        ("data", ctypes.POINTER(ctypes.c_size_t)),
    ]


def inner_loop(ufunc: np.ufunc, signature: str) -> tuple[int, int]:
    """The address of the loop, and that of the data that it is to be passed."""
    fields, number = _Fields.from_address(id(ufunc)), ufunc.types.index(signature)
    return fields.functions[number], fields.data[number] if fields.data else 0


def dtype_of(element: Element) -> DType:
    dtype = element[0].dtype
    return dtype if len(element) == 1 else np.dtype(f"c{2 * dtype.itemsize}")


def routine(ufunc: np.ufunc, *operands: Element, only: Expr | None = None) -> Element:
    """`ufunc(*operands)`. It may be skipped where `only` is false, and then means nothing."""
    takes = "".join(dtype_of(x).char for x in operands)
    signature = next(each for each in ufunc.types if each.startswith(f"{takes}->"))
    args, gives = (only or truth(True), *sum(operands, ())), np.dtype(signature[-1])
    parts = range(1 + (gives.kind == "c"))
    return tuple(node(Routine(ufunc, signature, n), args, real_dtype(gives)) for n in parts)


def loop_address(ufunc: np.ufunc, signature: str, part: int) -> int:
    return inner_loop(ufunc, signature)[part]
