"""Ops that a kernel has Python run: callbacks, and routines of BLAS, LAPACK and the like.

Such a call takes a few microseconds, so it is for large operands and for rare ops.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import Array, Op, Shape, TensorType, Value, Values, ops, other_axes, real_dtype
from zymase.ir.ops import special
from zymase.ir.ops.routine import Ufunc
from zymase.runtime.native import support
from zymase.runtime.native.frame import Frame
from zymase.runtime.native.instructions import type_of
from zymase.runtime.native.routines import run
from zymase.runtime.native.tensors import Tensor, in_memory, row_major
from zymase.runtime.native.unit import Access

_BLAS_WORK = 1 << 21
_BLAS_SIDE = 12
"""BLAS gets a product of this many multiplications, if each of its three sizes is this large."""
_NARROW, _CACHED = 128, 1 << 16
"""Unless two sizes are within the first, and the elements that it reads often within the second."""
_CALL_WORK = 20_000
_LOWEST = 4096
_MEMORY: Any = (ctypes.c_char * (1 << 60)).from_address(_LOWEST)


def product_sizes(op: ops.DotGeneral, a: Value, b: Value) -> tuple[int, int, int]:
    """The rows, the terms and the columns of each matrix product."""
    terms = math.prod(a.shape[n] for n in op.contracting[0])
    rows, columns = (
        math.prod(x.shape[n] for n in other_axes(x.ndim, op.batching[side] + op.contracting[side]))
        for side, x in enumerate((a, b))
    )
    return rows, terms, columns


def is_narrow_product(op: Op, operands: Values) -> bool:
    """Whether a kernel multiplies a block of it sooner than BLAS, which would first pack it."""
    if not isinstance(op, ops.DotGeneral) or operands[0].dtype.kind != "f":
        return False
    return sorted(product_sizes(op, *operands))[1] <= _NARROW


def takes(op: Op, operands: Values) -> bool:
    """Whether Python runs this one of a family of ops that kernels otherwise do themselves."""
    if isinstance(op, ops.DotGeneral):
        rows, terms, columns = sizes = product_sizes(op, *operands)
        is_cached = max(terms, columns) <= _NARROW or math.prod(sorted(sizes)[1:]) <= _CACHED
        if not operands[0].type.inexact or (is_narrow_product(op, operands) and is_cached):
            return False
        return min(sizes) >= _BLAS_SIDE and rows * terms * columns >= _BLAS_WORK
    if isinstance(op, ops.ReduceProd):
        return operands[0].dtype.kind == "c"
    if isinstance(op, Ufunc):
        char = operands[0].dtype.char
        return f"{char * op.count}->{char}" not in getattr(op.function, "types", ())
    return isinstance(op, special.Polygamma | special.BesselI)


def _run(op: Op, layouts: Sequence[tuple[TensorType, Shape]], count: int, table: int) -> None:
    addresses = np.ndarray(len(layouts), np.intp, _MEMORY, table - _LOWEST).tolist()
    arrays: list[Array] = [
        np.ndarray(x.shape, x.dtype, _MEMORY, address - _LOWEST, strides)
        for (x, strides), address in zip(layouts, addresses, strict=True)
    ]
    if op.has_effects:  # The user's function may keep what it is given.
        arrays[:count] = [x.copy() for x in arrays[:count]]
    with contextlib.nullcontext() if op.has_effects else np.errstate(all="ignore"):
        run(op, arrays[:count], arrays[count:])


def call(op: Op, frame: Frame, operands: Values, results: Values) -> list[Tensor]:
    unit, code = frame.unit, frame.unit.code
    is_optional = isinstance(op, ops.Notify) and operands[0].size == 1
    condition = unit.lanes().first(frame.scalar(operands[0])) if is_optional else None
    for x in operands:  # One array's copy may take over the memory of another.
        frame.readable(x, 1)
    pointers: list[Any] = []
    layouts: list[tuple[TensorType, Shape]] = []
    for x in operands:
        part = real_dtype(x.dtype)
        if x.size:
            buffer, offset, strides = frame.view(x)
            start = unit.memory.pointer(buffer), unit.lanes().first(offset)
            pointers.append(code.at(*start, type_of(part) if part.itemsize > 1 else "i8"))
        else:
            strides = (0,) * x.ndim
            pointers.append(unit.context)
        layouts.append((x.type, tuple(n * part.itemsize for n in strides)))
    buffers = [frame.new(y.type.nbytes) for y in results]
    pointers += map(unit.memory.pointer, buffers)
    layouts += [(y.type, row_major(y.shape, y.dtype.itemsize)) for y in results]
    callee = functools.partial(_run, op, layouts, len(operands))
    with code.when(condition) if condition else contextlib.nullcontext():
        unit.call(support.function(code, "python"), code.link(id, callee), code.table(pointers))
    unit.draft.may_fail = True
    unit.draft.accesses.append(Access(None, None))
    unit.charge(_CALL_WORK)
    return [in_memory(buffer, y.type) for buffer, y in zip(buffers, results, strict=True)]
