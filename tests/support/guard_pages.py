"""Running a kernel with a page that cannot be touched beside each of its buffers."""

import contextlib
import ctypes
import mmap
from unittest import mock

import numpy as np

from zymase.runtime.native import kernel as kernels
from zymase.runtime.native import memory

PAGE = mmap.PAGESIZE
_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def _pages(size):
    return -(-size // PAGE) * PAGE


def _fenced(size, fences):
    """Bytes of garbage, with a guard page at each of these offsets."""
    room = np.frombuffer(mmap.mmap(-1, size), np.uint8)
    room[:] = 0xA5
    for offset in fences:
        assert _protect(room.ctypes.data + offset, PAGE, 0) == 0
    return room


def guarded(x, at_end):
    """A copy of `x`, with its strides, that starts or ends at a guard page."""
    reach = [stride * (n - 1) for stride, n in zip(x.strides, x.shape)] if x.size else []
    low, size = sum(n for n in reach if n < 0), sum(map(abs, reach)) + x.itemsize * bool(x.size)
    room = _fenced(_pages(size) + 2 * PAGE, [0, PAGE + _pages(size)])
    offset = PAGE + (_pages(size) - size) * at_end - low
    copy = np.ndarray(x.shape, x.dtype, room, offset, x.strides if x.size else None)
    copy[...] = x
    return copy


def run_guarded(function, arguments, at_end, in_place=None):
    """The results of `function` as one kernel. `in_place` is as for `Kernel`."""
    fences, in_place = [], in_place or {}

    def place(used, size):
        if not used:
            fences[:] = [0]  # The kernel's own function is the last to be laid out.
        start = max(used, PAGE)
        fences.append(start + _pages(size))
        return start + (_pages(size) - size) * at_end, fences[-1] + PAGE

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(memory, place=place, STACK=0))
        strides = [None if x.flags.c_contiguous else x.strides for x in arguments]
        kernel = kernels.Kernel(function, strides, in_place)
        inner = [PAGE + n for n in fences] if kernel.scratch_bytes else []
        scratch = _fenced(kernel.scratch_bytes + 2 * PAGE, inner)[PAGE - 8 * kernel.status_length :]
        stack.enter_context(mock.patch.object(kernels, "_idle", [scratch]))
        given = [guarded(x, at_end) for x in arguments]
        results = [
            given[in_place[n]] if n in in_place else guarded(np.zeros(*y), at_end)
            for n, y in enumerate(function.result_types)
        ]
        kernel.run((*given, *results))
    for n, (x, copy) in enumerate(zip(arguments, given)):
        assert n in in_place.values() or x.tobytes() == copy.tobytes(), "an argument has changed"
    return results
