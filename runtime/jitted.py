"""A function as one XLA program, which jax compiles and runs."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from zymase.ir import Array, Function
from zymase.ir.types import BFLOAT16
from zymase.runtime import private
from zymase.runtime.backend import Backend, Build
from zymase.runtime.devices import Device, download, result_shardings
from zymase.runtime.process import forked, interruptibly, refuse_if_forked
from zymase.runtime.stages import Stopwatch
from zymase.runtime.xla.cpu.staging import staged

_ADOPTED_BYTES = 1 << 16
"""A result this large is handed to the caller in XLA's own buffer, rather than copied."""

_idle_scopes: list[Any] = []
"""`jax.enable_x64` scopes that no thread is in. Making one takes as long as entering it."""


class Jitted:
    """A function that is compiled at its first call. 64-bit types are on only around each call."""

    def __init__(self, function: Function, backend: Backend, device: Device, home: Any) -> None:
        """`home` is the sharding for the results, or None if they follow the arguments."""
        refuse_if_forked()
        self._backend, self._home, self._types = backend, home, function.parameter_types
        self._build = build = backend.build(function)
        self.function = function = build.function
        with jax.enable_x64(True), jax.default_device(device):
            self._constants = [jax.device_put(x) for x in build.lowered.constants]
        self._variants: dict[object, Callable[..., Any]] = {}
        self.direct: Callable[..., Any] | None = None
        """After the first call: the quickest way to make another. One result comes bare."""
        self._checked = functools.partial(_checked, build)
        fresh = {y for each in function.instructions for y in each.results}
        self._stages = device.platform == "cpu" and not fresh.isdisjoint(function.results)
        self._to_host = [
            _adopt
            if device.platform == "cpu"
            and y in fresh
            and y.dtype != BFLOAT16
            and y.type.nbytes >= _ADOPTED_BYTES
            and function.results.count(y) == 1
            else np.array
            for y in function.results[: len(function.results) - bool(build.failures)]
        ]

    def _jit(self, arguments: Sequence[Any], replaces: Mapping[int, int]) -> Any:
        build = self._build  # With no cycle through `self`, an evicted one is freed at once.

        def program(*arguments: Any) -> Any:
            results = build.lowered.run(*arguments)
            return results[0] if len(results) == 1 else results

        program.__name__ = self.function.name
        shapes = [y.shape for y in self.function.results]
        if build.failures:
            shapes[-1] = ()  # The status is never sharded.
        placed = result_shardings(arguments, shapes, self._home)
        for n, old in replaces.items():
            placed[n] = arguments[old].sharding
        donated = [] if build.failures or build.notifies else replaces.values()
        options: dict[str, Any] = {"donate_argnums": [len(self._constants) + n for n in donated]}
        if any(placed):
            options["out_shardings"] = placed[0] if len(placed) == 1 else placed
        return jax.jit(program, compiler_options=build.options or None, **options)

    def _first_run(self, jitted: Any, arguments: Sequence[Any], watch: Stopwatch | None) -> Any:
        refuse_if_forked()
        size = sum(1 for _ in self.function.walk())
        watch = watch or Stopwatch(self.function.name)
        stage = watch.stage("xla", f"{self._backend.name} has {size:,} ops to do")
        with jax.enable_x64(True):
            with stage:  # jax keeps what this compiles, and the run is not timed with it.
                try:
                    lowered = jitted.lower(*self._constants, *arguments)
                    interruptibly(jax.enable_x64(True)(lowered.compile))
                except (NotImplementedError, jax.errors.JaxRuntimeError) as error:
                    raise self._backend.explain(self.function, error) from error
            return jitted(*self._constants, *arguments)

    def __call__(self, arguments: Sequence[Any], watch: Stopwatch | None = None) -> list[Array]:
        """The results as writable arrays that share memory with nothing."""
        if self.direct is None:
            jitted = self._jit((), {})
            results = self._checked(self._first_run(jitted, arguments, watch))
            self.direct = self._make_direct(jitted)
            return [convert(y) for convert, y in zip(self._to_host, results, strict=True)]
        outputs = self.direct(*arguments)
        return [outputs] if len(self._to_host) == 1 else outputs

    def _make_direct(self, jitted: Any) -> Callable[..., Any]:
        """Every line here is paid for on each call."""
        run = functools.partial(jitted, *self._constants) if self._constants else jitted
        to_host, checked, idle_scopes = self._to_host, self._checked, _idle_scopes
        x64 = private.x64
        single = to_host[0] if len(to_host) == 1 else None
        build = self._build
        is_bare = single is not None and not (build.failures or build.notifies or build.wait)

        def direct(*arguments: Any) -> Any:
            if forked:
                refuse_if_forked()
            if x64.value:
                results = run(*arguments)
            else:
                try:
                    scope = idle_scopes.pop()
                except IndexError:
                    scope = x64(True)
                with scope:
                    results = run(*arguments)
                idle_scopes.append(scope)
            if single is not None:
                return single(results if is_bare else checked(results)[0])
            return [convert(y) for convert, y in zip(to_host, checked(results))]  # noqa: B905

        # Fetching a result waits for the program, so the staged memory is free again by then.
        return staged(direct, self._types) if self._stages else direct

    def on_device(
        self, arguments: Sequence[Any], replaces: Mapping[int, int], watch: Stopwatch | None = None
    ) -> list[Any]:
        """The results as device buffers. `replaces` maps a result to the argument it succeeds.

        Such a result is laid out as that argument, and takes over its memory unless the program
        can fail: a failed call must leave its arguments intact.
        """
        refuse_if_forked()
        key = (*replaces.items(), *[getattr(x, "sharding", None) for x in arguments])
        if key in self._variants:
            with jax.enable_x64(True):
                results = self._variants[key](*self._constants, *arguments)
        else:
            jitted = self._jit(arguments, replaces)
            results = self._first_run(jitted, arguments, watch)
            self._variants[key] = jitted
        return self._checked(results)

    def optimized_hlo(self, shardings: Sequence[Any] = ()) -> str:
        """`shardings` are those of the first arguments."""
        pairs = itertools.zip_longest(self._types, shardings)
        inputs = [jax.ShapeDtypeStruct(*type, sharding=sharding) for type, sharding in pairs]
        with jax.enable_x64(True):
            return self._jit(inputs, {}).lower(*self._constants, *inputs).compile().as_text() or ""


def _checked(build: Build, returned: Any) -> list[Any]:
    results = returned if type(returned) is list else [returned]
    if build.wait:
        build.wait(results)
    if build.notifies:
        jax.effects_barrier()
    if build.failures and (status := download(results.pop()))[0]:
        raise build.failures.exception(status)
    return results


class _Buffer:
    """Lends NumPy the memory of a result that nothing else refers to, as writable."""

    def __init__(self, view: Array) -> None:
        self._view = view
        interface = view.__array_interface__
        self.__array_interface__ = {**interface, "data": (interface["data"][0], False)}


def _adopt(result: Any) -> Array:
    return np.asarray(_Buffer(np.asarray(result)))
