"""Aligned copies of large arguments, in memory that is used again.

On a CPU, XLA reads an array in place only if it is contiguous and aligned to 64 bytes, which
NumPy's rarely are. Its own copy goes to fresh pages, whose faults cost more than the copying.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zymase.ir import Array, TensorType

_ALIGNMENT = 64
_SMALLEST = 1 << 18
_BUDGET = 1 << 27
"""The bytes that one call may stage, and so the most that each calling thread keeps."""

_idle: list[Array] = []


def staged(run: Callable[..., Any], types: Sequence[TensorType]) -> Callable[..., Any]:
    """`run`, which must have finished reading its arguments when it returns."""
    offsets, size = {}, 0
    for number, each in enumerate(types):
        if each.nbytes >= _SMALLEST and size + each.nbytes <= _BUDGET:
            offsets[number] = size
            size += -(-each.nbytes // _ALIGNMENT) * _ALIGNMENT

    def run_staged(*arguments: Any) -> Any:
        room, given = _take(size), list(arguments)
        for number, offset in offsets.items():
            x = given[number]
            if type(x) is np.ndarray and (x.ctypes.data % _ALIGNMENT or not x.flags.c_contiguous):
                given[number] = np.ndarray(x.shape, x.dtype, room, offset)
                given[number][...] = x
        results = run(*given)
        _idle.append(room)
        return results

    return run_staged if offsets else run


def _take(size: int) -> Array:
    try:
        if len(room := _idle.pop()) >= size:
            return room
    except IndexError:
        pass
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :][:size]
