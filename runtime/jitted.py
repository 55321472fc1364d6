"""A function as one XLA program, which jax compiles and runs."""

from __future__ import annotations

import functools
import itertools
import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from zymase.ir import Array, DType, Function
from zymase.ir.passes.status import Failures
from zymase.ir.types import BFLOAT16
from zymase.runtime import private
from zymase.runtime.backend import Backend, Build
from zymase.runtime.devices import Device, download, result_shardings
from zymase.runtime.process import forked, interruptibly, refuse_if_forked
from zymase.runtime.stages import Stopwatch
from zymase.runtime.store import NotStorable, Store
from zymase.runtime.xla.cpu.staging import staged

_ADOPTED_BYTES = 1 << 16
"""A result this large is handed to the caller in XLA's own buffer, rather than copied."""

_idle_scopes: list[Any] = []
"""`jax.enable_x64` scopes that no thread is in. Making one takes as long as entering it."""


class _Program(NamedTuple):
    """All that it takes to call a function on NumPy arrays. It can be stored."""

    run: Any
    constants: list[Any]
    ending: _Ending
    is_fresh: list[bool]
    """For each result, whether it has memory of its own."""
    computes: bool


class _Ending(NamedTuple):
    failures: Failures
    notifies: bool
    wait: Callable[[list[Any]], None] | None


class Compiled:
    """An XLA executable, which pickles if it does not call Python."""

    def __init__(self, jitted: Any, lowered: Any, compiled: Any, device: Device) -> None:
        self.call, self._parts = jitted, (lowered, compiled, device)

    def __getstate__(self) -> bytes:
        lowered, compiled, device = self._parts
        if "_callback" in (text := lowered.as_text()):
            raise NotStorable
        try:
            code = private.serialize_executable.serialize(compiled)
        except (ValueError, jax.errors.JaxRuntimeError):
            raise NotStorable from None
        return pickle.dumps((code, device.platform, device.id, "lapack_" in text))

    def __setstate__(self, state: bytes) -> None:
        (binary, takes, gives), platform, number, needs_lapack = pickle.loads(state)
        if needs_lapack:
            private.load_lapack()
        devices = [x for x in jax.devices(platform) if x.id == number]
        with jax.enable_x64(True):
            self.call = private.serialize_executable.deserialize_and_load(
                binary, takes, gives, platform, devices
            )


class Jitted:
    """A function that is compiled at its first call. 64-bit types are on only around each call."""

    def __init__(
        self,
        traced: Function,
        optimized: Callable[[], Function],
        backend: Backend,
        device: Device,
        home: Any,
        store: Store,
    ) -> None:
        """`home` is the sharding for the results, or None if they follow the arguments."""
        refuse_if_forked()
        self._backend, self._device, self._home, self._store = backend, device, home, store
        self._name, self._types = traced.name, traced.parameter_types
        self._result_types, self._optimized = traced.result_types, optimized
        self._variants: dict[object, Callable[..., Any]] = {}
        self.direct: Callable[..., Any] | None = None
        """After the first call: the quickest way to make another. One result comes bare."""

    @functools.cached_property
    def _build(self) -> Build:
        return self._backend.build(self._optimized())

    @functools.cached_property
    def _ending(self) -> _Ending:
        return _Ending(self._build.failures, self._build.notifies, self._build.wait)

    @functools.cached_property
    def _constants(self) -> list[Any]:
        return self._uploaded(self._build.lowered.constants)

    def _uploaded(self, constants: Sequence[Any]) -> list[Any]:
        with jax.enable_x64(True), jax.default_device(self._device):
            return [jax.device_put(np.asarray(x)) for x in constants]

    def _jit(self, arguments: Sequence[Any], replaces: Mapping[int, int]) -> Any:
        build = self._build  # With no cycle through `self`, an evicted one is freed at once.

        def program(*arguments: Any) -> Any:
            results = build.lowered.run(*arguments)
            return results[0] if len(results) == 1 else results

        program.__name__ = self._name
        shapes = [y.shape for y in build.function.results]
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

    def _compiled(
        self, arguments: Sequence[Any], replaces: Mapping[int, int], watch: Stopwatch | None
    ) -> Compiled:
        """jax keeps what this compiles, for the calls to come."""
        refuse_if_forked()
        watch = watch or Stopwatch(self._name)
        activity = f"making machine code with {self._backend.name}"
        with watch.stage("xla", activity, self._optimized()):
            jitted = self._jit(arguments, replaces)
            try:
                with jax.enable_x64(True):
                    lowered = jitted.lower(*self._constants, *arguments)
                compiled = interruptibly(jax.enable_x64(True)(lowered.compile))
            except (NotImplementedError, jax.errors.JaxRuntimeError) as error:
                raise self._backend.explain(self._build.function, error) from error
        return Compiled(jitted, lowered, compiled, self._device)

    def load(self, arguments: Sequence[Any] | None = None, watch: Stopwatch | None = None) -> None:
        """Make `direct`."""

        def make() -> _Program:
            blanks = [np.empty(*x) for x in self._types] if arguments is None else arguments
            if self._store:  # The entry must not depend on which numbers were Python's.
                blanks = [np.asarray(x, y.dtype) for x, y in zip(blanks, self._types, strict=True)]
            code, build = self._compiled(blanks, {}, watch), self._build
            made, results = (
                {y for x in build.function.instructions for y in x.results},
                build.function.results,
            )
            is_fresh = [y in made and results.count(y) == 1 for y in results]
            return _Program(
                code, build.lowered.constants, self._ending, is_fresh, not made.isdisjoint(results)
            )

        self.direct = self._make_direct(self._store.fetch(type(self._backend).__name__, make))

    def __call__(self, arguments: Sequence[Any], watch: Stopwatch | None = None) -> list[Array]:
        """The results as writable arrays that share memory with nothing."""
        if self.direct is None:
            self.load(arguments, watch)
        assert self.direct is not None
        outputs = self.direct(*arguments)
        return [outputs] if len(self._result_types) == 1 else outputs

    def _make_direct(self, program: _Program) -> Callable[..., Any]:
        """Every line of what it gives is paid for on each call."""
        is_cpu, build, run = self._device.platform == "cpu", program.ending, program.run.call
        if self._store:
            run = functools.partial(_with_arrays, run, [x.dtype for x in self._types])
        if program.constants:
            is_built = "_build" in vars(self)
            constants = self._constants if is_built else self._uploaded(program.constants)
            run = functools.partial(run, *constants)
        to_host = [
            _adopt
            if is_cpu and is_fresh and y.dtype != BFLOAT16 and y.nbytes >= _ADOPTED_BYTES
            else np.array
            for y, is_fresh in zip(self._result_types, program.is_fresh, strict=False)
        ]
        checked, idle_scopes, x64 = functools.partial(_checked, build), _idle_scopes, private.x64
        single = to_host[0] if len(to_host) == 1 else None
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
        return staged(direct, self._types) if is_cpu and program.computes else direct

    def on_device(
        self, arguments: Sequence[Any], replaces: Mapping[int, int], watch: Stopwatch | None = None
    ) -> list[Any]:
        """The results as device buffers. `replaces` maps a result to the argument it succeeds.

        Such a result is laid out as that argument, and takes over its memory unless the program
        can fail: a failed call must leave its arguments intact.
        """
        refuse_if_forked()
        key = (*replaces.items(), *[getattr(x, "sharding", None) for x in arguments])
        if key not in self._variants:
            self._variants[key] = self._compiled(arguments, replaces, watch).call
        with jax.enable_x64(True):
            return _checked(self._ending, self._variants[key](*self._constants, *arguments))

    def optimized_hlo(self, shardings: Sequence[Any] = ()) -> str:
        """`shardings` are those of the first arguments."""
        pairs = itertools.zip_longest(self._types, shardings)
        inputs = [jax.ShapeDtypeStruct(*type, sharding=sharding) for type, sharding in pairs]
        with jax.enable_x64(True):
            return self._jit(inputs, {}).lower(*self._constants, *inputs).compile().as_text() or ""


def _with_arrays(run: Callable[..., Any], dtypes: list[DType], *arguments: Any) -> Any:
    """Stored code takes exactly the types that it was compiled for, and so no Python number."""
    given = list(arguments)
    for n in range(-len(dtypes), 0):
        if type(given[n]) in (bool, int, float, complex):
            given[n] = np.asarray(given[n], dtypes[n])
    return run(*given)


def _checked(build: _Ending, returned: Any) -> list[Any]:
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
