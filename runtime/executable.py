"""Compiled functions: which route each call takes, and the process-wide cache of them."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from zymase.ir import Array, Function, Shape, pipeline
from zymase.runtime.devices import Device, find_device, remembering_upload, wholly_on
from zymase.runtime.jitted import Jitted
from zymase.runtime.native.backend import Native
from zymase.runtime.native.costs import is_one_kernel
from zymase.runtime.native.direct import Direct
from zymase.runtime.native.kernel import Kernel
from zymase.runtime.process import AFTER_FORK, forked, once
from zymase.runtime.stages import Stopwatch
from zymase.runtime.store import Store, folder
from zymase.runtime.xla.backend import XLA

HAS_KERNELS = os.name == "posix"


class Executable:
    """Each route is compiled when a call first takes it.

    A function that is one kernel is called directly on NumPy arrays. Any other is an XLA program,
    which calls kernels if its arguments are on one CPU device.
    """

    def __init__(
        self,
        function: Function,
        optimize: bool,
        backend: str | None,
        fast_math: bool = False,
        native: bool = True,
        is_callee: bool = False,
        is_stored: bool = True,
    ) -> None:
        """After a fork XLA cannot run, so the function is one kernel if it can be."""
        self._function, is_callee = function, is_callee or bool(forked)
        self._device = device = find_device(backend)
        self._home = None if backend is None else wholly_on(device)
        self._xla = XLA(device, optimize, exact=not fast_math)
        self._native = native and device.platform == "cpu" and HAS_KERNELS
        self._optimized = once(
            functools.partial(_optimize, function, optimize, fast_math, self._native)
        )
        options = optimize, fast_math, self._native, is_callee, backend
        self._store = (
            Store(function, options, _setting(device)) if is_stored and folder() else Store()
        )
        self._compile = functools.partial(_kernel, self._store, self._optimized)
        self.is_direct = self._store.fetch(
            "route", lambda: is_one_kernel(self.optimized, is_callee) and self._native
        )
        self._programs: dict[bool, Jitted] = {}
        self._kernels: dict[tuple[tuple[int, int], ...], Direct] = {}

    @property
    def optimized(self) -> Function:
        return self._optimized()

    def kernels(self) -> list[Function]:
        """The parts of the function that are kernels."""
        if self.is_direct or not self._native:
            return [self.optimized] * self.is_direct
        (backend := Native(self._xla)).prepare(self.optimized)
        return backend.functions

    def compile(self) -> None:
        """Do now what a first call on arrays in row order would."""
        if not self.is_direct:
            self._program().load()
            return
        strides = (None,) * len(self._function.parameters)
        kernel = self._compile(strides, {}, Stopwatch(self._function.name))
        self._kernels[()] = Direct(self._function, (), lambda *_: kernel, takes_strides=False)

    def _program(self, shardings: Sequence[Any] = ()) -> Jitted:
        devices = {device for x in shardings if x is not None for device in x.device_set}
        native = self._native and len(devices) <= 1 and all(x.platform == "cpu" for x in devices)
        if native not in self._programs:
            backend = Native(self._xla) if native else self._xla
            self._programs[native] = Jitted(
                self._function, self._optimized, backend, self._device, self._home, self._store
            )
        return self._programs[native]

    def __call__(
        self,
        arguments: Sequence[Any],
        watch: Stopwatch | None = None,
        writes: tuple[tuple[int, int], ...] = (),
    ) -> list[Array]:
        """The results as writable arrays that share memory with nothing.

        `writes` pairs arguments with the results that the caller will copy into them. Such a result
        may be that argument itself, already written. If the call fails, no argument has changed.
        """
        watch = watch or Stopwatch(self._function.name)
        if not self.is_direct:
            return self._program()(arguments, watch)
        if writes not in self._kernels:
            self._kernels[writes] = Direct(self._function, writes, self._compile)
        return self._kernels[writes].run(arguments, watch)

    @property
    def direct(self) -> Callable[..., Any] | None:
        """After a first call without `writes`: the quickest way to make another.

        One result comes bare.
        """
        route = self._kernels.get(()) if self.is_direct else self._programs.get(self._native)
        return route.direct if route else None

    def sender(self) -> Callable[[Array], Any] | None:
        """What to pass an argument of `direct` through if it rarely changes."""
        return None if self.is_direct else remembering_upload()

    def on_device(
        self, arguments: Sequence[Any], replaces: Mapping[int, int], watch: Stopwatch | None = None
    ) -> list[Any]:
        shardings = [getattr(x, "sharding", None) for x in arguments]
        return self._program(shardings).on_device(arguments, replaces, watch)

    def optimized_hlo(self, shardings: Sequence[Any] = ()) -> str:
        return self._program(shardings).optimized_hlo(shardings)


def _optimize(function: Function, optimize: bool, fast_math: bool, native: bool) -> Function:
    passes = pipeline.FOR_A_KERNEL if native and is_one_kernel(function) else pipeline.OPTIMIZED
    return (passes if optimize else pipeline.MINIMAL)(
        pipeline.loosen(function) if fast_math else function
    )


def _setting(device: Device) -> str:
    """What else decides the code that XLA makes."""
    flags = {name: x for name, x in jax.config.values.items() if "cache" not in name}
    return repr(
        (device.device_kind, device.id, device.client.platform_version, jax.device_count(), flags)
    )


def _kernel(
    store: Store,
    optimized: Callable[[], Function],
    strides: Sequence[Shape | None],
    in_place: Mapping[int, int],
    watch: Stopwatch,
) -> Kernel:
    def make() -> Kernel:
        with watch.stage("xla", "making machine code with LLVM", optimized()):
            return Kernel(optimized(), strides, in_place)

    return store.fetch((strides, in_place), make)


executable_for = functools.lru_cache(maxsize=64)(Executable)
"""Traces that come out the same share one executable."""
AFTER_FORK.append(executable_for.cache_clear)


@functools.lru_cache(maxsize=256)
def callee_for(function: Function) -> Callable[..., Sequence[Array]]:
    """For a routine on the host to call many times. It is one kernel if it can be, since XLA may
    be waiting for that routine.
    """
    executable = Executable(function, True, "cpu", is_callee=True)
    is_single, quickly = len(function.results) == 1, None

    def call(*arguments: Any) -> Sequence[Array]:
        nonlocal quickly
        if quickly is not None:
            return (quickly(*arguments),) if is_single else quickly(*arguments)
        results = executable([*map(np.asarray, arguments, [x.dtype for x in function.parameters])])
        quickly = executable.direct if executable.is_direct else None
        return results

    return call
