"""A function compiled to machine code, and calling it from Python."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from zymase.ir import Array, Function, Shape, TensorType, real_dtype
from zymase.runtime.devices import wholly_on
from zymase.runtime.native import llvm, support
from zymase.runtime.native.expansions import expand
from zymase.runtime.native.expressions import fresh_graph
from zymase.runtime.native.memory import ALIGNMENT
from zymase.runtime.native.regions import define
from zymase.runtime.native.support import Header
from zymase.runtime.native.tensors import row_major
from zymase.runtime.native.unit import Draft

_KEPT_SCRATCH = 1 << 29
"""Scratch memory of up to this many bytes is kept for the next call, which spares page faults."""
_idle: list[Array] = []
_BYTE = np.dtype(np.uint8)


class Misfit(Exception):
    """An argument is not an ndarray with the dtype, shape and strides that the kernel is for."""


@functools.cache
def ffi_target(handler: str) -> str:
    name = f"zymase_{handler}"
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(support.address(handler)), platform="cpu")
    return name


@functools.cache
def _launcher() -> Callable[[Array], Any]:
    """An XLA program that only calls a kernel, which can then use XLA's threads."""
    call = jax.ffi.ffi_call(ffi_target("launch"), jax.ShapeDtypeStruct((), np.uint8))
    home = jax.local_devices(backend="cpu")[0]
    return jax.jit(call, in_shardings=wholly_on(home))


class Kernel:
    def __init__(
        self,
        function: Function,
        strides: Sequence[Shape | None] = (),
        in_place: Mapping[int, int] | None = None,
    ) -> None:
        """`strides` are those of the arguments in bytes, with None for one that lies in order.

        `in_place` maps a result to the argument that it overwrites.
        """
        draft, types = Draft(), function.parameter_types
        strides = strides or [None] * len(types)
        steps = [s and tuple(n // real_dtype(x.dtype).itemsize for n in s) for x, s in zip(types, strides, strict=True)]
        with fresh_graph():
            unit = define(draft, expand(function), "kernel", steps, in_place, public=True)
        self._code = llvm.MachineCode(draft.module)
        self.failures, self.may_fail, self.shares = draft.failures, draft.may_fail, draft.shares
        self.scratch_bytes = unit.scratch_bytes
        self.status_length = 1 + max(len(details) for _, details in draft.failures)
        words = [self._code.address("kernel"), 0, self.status_length, len(types) + len(function.results) + 1]
        for x, given in zip([*types, *function.result_types], [*strides, *[None] * len(function.results)], strict=True):
            words += _described(x, given or row_major(x.shape, x.dtype.itemsize))
        self.header = np.array([*words, id(_BYTE), 1, support.ANY, support.ANY])
        self._address = self.header.ctypes.data
        self._room = 8 * self.status_length + ALIGNMENT + self.scratch_bytes
        self._enter = self._launch if self.shares else functools.partial(_entry("call"), self._address)

    def __call__(self, *arrays: Array) -> None:
        """Takes the arguments, and then the arrays to put the results in."""
        try:
            scratch = _idle.pop()
        except IndexError:
            scratch = np.empty(self._room, _BYTE)
        if len(scratch) < self._room:
            scratch = np.empty(self._room, _BYTE)
        outcome = self._enter((*arrays, scratch))
        error = outcome and (Misfit() if outcome == support.MISFIT else self.error(scratch))
        if len(scratch) <= _KEPT_SCRATCH:
            _idle.append(scratch)
        if outcome:
            raise error

    def error(self, memory: Array) -> BaseException:
        return self.failures.exception(memory[: 8 * self.status_length].view(np.float64))

    def _launch(self, arrays: tuple[Array, ...]) -> int:
        table = (ctypes.c_size_t * len(arrays))()
        if _entry("unpack")(self._address, arrays, table):
            return support.MISFIT
        addresses = np.array([self._address, ctypes.addressof(table)]).view(np.uint32)
        self.wait(_launcher()(addresses))
        return int(arrays[-1][:8].any())

    def wait(self, result: Any) -> None:
        """Wait for a program that runs this kernel. After Ctrl-C, have the kernel stop first."""
        try:
            result.block_until_ready()
        except BaseException:
            self.header[Header.ABANDONED] = 1
            while not result.is_ready():
                with contextlib.suppress(BaseException):
                    result.block_until_ready()
            self.header[Header.ABANDONED] = 0
            raise


@functools.cache
def _entry(name: str) -> Callable[..., int]:
    takes = [ctypes.c_void_p, ctypes.py_object, *[ctypes.c_void_p] * (name == "unpack")]
    return ctypes.CFUNCTYPE(ctypes.c_int, *takes)(support.address(name))


def canonical(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The one object, among those equal to `dtype`, that a kernel recognises."""
    return np.dtype(dtype.str)


def _described(x: TensorType, strides: Shape) -> list[int]:
    words = [id(canonical(x.dtype)), x.ndim]
    for length, stride in zip(x.shape, strides, strict=True):
        words += [length, stride if length > 1 and math.prod(x.shape) else support.ANY]
    return words
