"""A function compiled to machine code, and calling it from Python."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from zymase.ir import Array, Function, Shape, TensorType, real_dtype
from zymase.ir.pipeline import collector_paused
from zymase.runtime.devices import wholly_on
from zymase.runtime.jitted import Compiled
from zymase.runtime.native import llvm, support
from zymase.runtime.native.batches import in_cached_blocks
from zymase.runtime.native.expansions import expand
from zymase.runtime.native.expressions import fresh_graph
from zymase.runtime.native.factors import with_rows_in_order
from zymase.runtime.native.memory import ALIGNMENT
from zymase.runtime.native.regions import define
from zymase.runtime.native.support.writer import ANY, FUEL, MISFIT, SHORT_HANDED, Header
from zymase.runtime.native.tapes import share_tapes
from zymase.runtime.native.tensors import row_major
from zymase.runtime.native.unit import Draft, Unit
from zymase.runtime.process import forked, once
from zymase.runtime.store import Store
from zymase.runtime.tiling import blocks

_KEPT_SCRATCH = 1 << 29
"""Scratch memory of up to this many bytes is kept for the next call, which spares page faults."""
_idle: list[Array] = []
_BYTE = np.dtype(np.uint8)


class Misfit(Exception):
    """An argument is not an ndarray with the dtype, shape and strides that the kernel is for."""


@once
def ffi_target(handler: str) -> str:
    name = f"zymase_{handler}"
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(support.address(handler)), platform="cpu")
    return name


@functools.cache
def _hiring() -> Callable[[], Any]:
    """An XLA program that only starts the helpers, since its pool cannot be reached otherwise."""
    call = jax.ffi.ffi_call(ffi_target("hire"), jax.ShapeDtypeStruct((), np.uint8))
    device = jax.local_devices(backend="cpu")[0]

    def make() -> Compiled:
        lowered = jax.jit(call, out_shardings=wholly_on(device)).lower()
        return Compiled(compiled := lowered.compile(), lowered, compiled, device)

    hire: Callable[[], Any] = Store("hire", device.id).fetch(None, make).call
    return hire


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
        types = function.parameter_types
        strides = strides or [None] * len(types)
        steps = [
            s and tuple(n // real_dtype(x.dtype).itemsize for n in s)
            for x, s in zip(types, strides, strict=True)
        ]

        def written(function: Function) -> Unit:
            with fresh_graph(), collector_paused():
                ready = expand(in_cached_blocks(with_rows_in_order(share_tapes(function))))
                return define(Draft(), ready, "kernel", steps, in_place, public=True)

        unit = written(function)
        if (
            unit.scratch_bytes > blocks.LARGEST_WHOLE
            and (tiled := blocks.in_blocks(function)) != function
        ):
            unit = min(unit, written(tiled), key=lambda each: each.scratch_bytes)
        draft = unit.draft
        self.in_place, self.result_types = in_place or {}, function.result_types
        self.code = llvm.MachineCode(draft.module)
        self.failures, self.may_fail, self.shares = draft.failures, draft.may_fail, draft.shares
        self.scratch_bytes = unit.scratch_bytes
        self.status_length = 1 + max(len(details) for _, details in draft.failures)
        layouts = [*strides, *[None] * len(function.results)]
        self._arrays = list(zip([*types, *function.result_types], layouts, strict=True))
        self._link()

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name not in ("header", "run")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._link()

    def _link(self) -> None:
        """Make what holds addresses in this process."""
        words = [self.code.address("kernel"), 0, self.status_length, len(self._arrays) + 1]
        words += [self.shares, FUEL]
        for x, given in self._arrays:
            words += _described(x, given or row_major(x.shape, x.dtype.itemsize))
        self.header = np.array([*words, id(_BYTE), 1, ANY, ANY])

        self.run: Callable[[tuple[Array, ...]], None] = _runner(self)
        """Takes the arguments, and then the arrays to put the results in."""


class HeaderAddress(NamedTuple):
    """What an XLA program is given to call a kernel. It is looked up when it is needed."""

    kernel: Kernel

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        ffi_target("custom_call")
        return np.array(self.kernel.header.ctypes.data)


def _runner(kernel: Kernel) -> Callable[[tuple[Array, ...]], None]:
    """Every line of it is paid for on each call. It keeps the code alive, but not `kernel`."""
    header, failures, length = kernel.header, kernel.failures, kernel.status_length
    room, address = 8 * length + ALIGNMENT + kernel.scratch_bytes, header.ctypes.data
    enter = _with_helpers if kernel.shares else _entry("call")
    keep = kernel.code

    def run(arrays: tuple[Array, ...]) -> None:
        try:
            scratch = _idle.pop()
        except IndexError:
            scratch = np.empty(room, _BYTE)
        if len(scratch) < room:
            scratch = np.empty(room, _BYTE)
        outcome = enter(address, (*arrays, scratch))
        status = scratch[: 8 * length].view(np.float64).copy() if outcome else None
        if room <= _KEPT_SCRATCH:
            _idle.append(scratch)
        if status is not None:
            raise Misfit(keep, header) if outcome == MISFIT else failures.exception(status)

    return run


def _with_helpers(header: int, arrays: tuple[Array, ...]) -> int:
    if (outcome := _entry("call_if_staffed")(header, arrays)) != SHORT_HANDED:
        return outcome
    if not forked:  # XLA's threads did not come along.
        _hiring()()
    return _entry("call")(header, arrays)


def wait(kernels: Sequence[Kernel], results: Sequence[Any]) -> None:
    """Wait for a program that calls kernels, since it must not outlive them."""
    try:
        for y in results:
            y.block_until_ready()
    except BaseException:  # Ctrl-C has ended the wait. Now it must end the kernels.
        for kernel in kernels:
            kernel.header[Header.ABANDONED] = 1
        while not all(y.is_ready() for y in results):
            with contextlib.suppress(BaseException):
                time.sleep(0.001)
        for kernel in kernels:
            kernel.header[Header.ABANDONED] = 0
        raise


@functools.cache
def _entry(name: str) -> Callable[..., int]:
    return ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object)(support.address(name))


def canonical(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The one object, among those equal to `dtype`, that a kernel recognises."""
    return np.dtype(dtype.str)


def _described(x: TensorType, strides: Shape) -> list[int]:
    words = [id(canonical(x.dtype)), x.ndim]
    for length, stride in zip(x.shape, strides, strict=True):
        words += [length, stride if length > 1 and x.size else ANY]
    return words
