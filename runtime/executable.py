"""Compiled functions: which route each call takes, and the process-wide cache of them."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from zymase.ir import Array, Function, pipeline
from zymase.runtime.devices import find_device, remembering_upload, wholly_on
from zymase.runtime.jitted import Jitted
from zymase.runtime.native.backend import Native
from zymase.runtime.native.costs import is_one_kernel
from zymase.runtime.native.direct import Direct
from zymase.runtime.stages import Stopwatch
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
    ) -> None:
        passes = pipeline.OPTIMIZED if optimize else pipeline.MINIMAL
        self._function = passes(pipeline.loosen(function) if fast_math else function)
        self._device = device = find_device(backend)
        self._home = None if backend is None else wholly_on(device)
        self._xla = XLA(device, optimize, exact=not fast_math)
        self._native = native and device.platform == "cpu" and HAS_KERNELS
        self.is_direct = self._native and is_one_kernel(self._function, is_callee)
        self._programs: dict[bool, Jitted] = {}
        self._kernels: dict[tuple[tuple[int, int], ...], Direct] = {}

    def _program(self, shardings: Sequence[Any] = ()) -> Jitted:
        devices = {device for x in shardings if x is not None for device in x.device_set}
        native = self._native and len(devices) <= 1 and all(x.platform == "cpu" for x in devices)
        if native not in self._programs:
            backend = Native(self._xla) if native else self._xla
            self._programs[native] = Jitted(self._function, backend, self._device, self._home)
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
            self._kernels[writes] = Direct(self._function, writes)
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


executable_for = functools.lru_cache(maxsize=64)(Executable)
"""Traces that come out the same share one executable."""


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
