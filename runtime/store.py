"""Compiled code on disk, in the folder of jax's persistent cache.

An entry's name is a digest of all that went into it. It starts with a digest of that name and of
its contents, so one that is cut off, damaged or misplaced is made again.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import io
import os
import pickle
import sys
import tempfile
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import jax
import jaxlib
import llvmlite
import llvmlite.binding
import numpy as np

from zymase.ir import Function, Value, ops
from zymase.ir.types import compact

T = TypeVar("T")

_OWN_PACKAGES = ("zymase", "numpy", "builtins", "functools", "operator", "ml_dtypes", "scipy")


class NotStorable(Exception):
    """It holds Python code of the user's, which may be other code in the next process."""


def folder() -> Path | None:
    settings = jax.config.values
    path = settings["jax_enable_compilation_cache"] and settings["jax_compilation_cache_dir"]
    return Path(path, "zymase") if path and "://" not in str(path) else None


@functools.cache
def _machine() -> bytes:
    """The versions, zymase's own files, and the CPU."""
    import scipy  # Importing zymase does not load it.

    root = Path(__file__).parents[1]
    files = sorted(file for part in ("ir", "runtime") for file in (root / part).rglob("*.py"))
    facts = (
        [x.__version__ for x in (jax, jaxlib, np, scipy, llvmlite)],
        sys.version,
        hashlib.sha256(b"".join(map(Path.read_bytes, files))).digest(),
        llvmlite.binding.get_host_cpu_name(),
        llvmlite.binding.get_host_cpu_features().flatten(),
        os.cpu_count(),
        os.environ.get("XLA_FLAGS"),
    )
    return repr(facts).encode()


class _Writer(pickle.Pickler):
    def __init__(self, file: Any, checks: dict[ops.Check, int]) -> None:
        super().__init__(file, 5)
        self.checks = checks

    def persistent_id(self, x: Any) -> object:
        if isinstance(x, ops.Check) and x in self.checks:
            return self.checks[x]
        owner = x if isinstance(x, type | types.FunctionType) else type(x)
        if not issubclass(type(x), type) or not issubclass(x, BaseException):
            if owner.__module__.partition(".")[0].lstrip("_") not in _OWN_PACKAGES:
                raise NotStorable
        return None


class _Digester(_Writer):
    """Writes the same bytes for the same program in every process."""

    def __init__(self, checks: dict[ops.Check, int], digests: dict[int, str]) -> None:
        self._hash, self._digests = hashlib.sha256(), digests
        super().__init__(types.SimpleNamespace(write=self._hash.update), checks)
        self.fast = True

    def of(self, x: object) -> str:
        self.dump(x)
        return self._hash.hexdigest()

    def persistent_id(self, x: Any) -> object:
        if type(x) is Function:
            if id(x) not in self._digests:
                self._digests[id(x)] = _Digester(self.checks, self._digests).of(_spelt(x))
            return self._digests[id(x)]
        if isinstance(x, ops.Check):
            return f"{self.checks.setdefault(x, len(self.checks))} {x.name} {x.error.__name__}"
        if isinstance(x, ops.Op) and x.needs_python:
            raise NotStorable
        return str(x) if isinstance(x, np.dtype) else super().persistent_id(x)


def _spelt(function: Function) -> list[object]:
    """Messages that passes make name lines. A notebook's file names change with each start."""
    numbers = {x: n for n, x in enumerate(function.parameters)}

    def named(x: Value) -> object:
        if x.constant is None:
            return numbers[x]
        core = compact(x.constant)
        return x.type, core.shape, core.tobytes()

    parts: list[object] = [function.name, function.parameter_types]
    for op, operands, results, location in function.instructions:
        parts += [op, [*map(named, operands)], location and location.line]
        numbers.update({y: n for n, y in enumerate(results, len(numbers))})
    return [*parts, [*map(named, function.results)]]


class _Reader(pickle.Unpickler):
    checks: list[ops.Check]

    def persistent_load(self, number: int) -> ops.Check:
        return self.checks[number]


_UNPICKLABLE = (NotStorable, pickle.PicklingError, AttributeError, TypeError, RecursionError)


class Store:
    """The entries for one thing that is compiled. With no `subject`, nothing is kept."""

    def __init__(self, *subject: object) -> None:
        self._folder, self._checks = folder() if subject else None, dict[ops.Check, int]()
        if self._folder:
            try:
                self._digest = _Digester(self._checks, {}).of(subject)
            except _UNPICKLABLE:
                self._folder = None

    def __bool__(self) -> bool:
        return self._folder is not None

    def fetch(self, what: object, make: Callable[[], T]) -> T:
        """The entry that `repr(what)` names, which is made and stored if it is not there."""
        if self._folder is None:
            return make()
        name = hashlib.sha256(_machine() + f"{self._digest} {what!r}".encode()).hexdigest()
        with contextlib.suppress(OSError):
            data = (self._folder / name).read_bytes()
            if data[:32] == _seal(name, data[32:]):
                reader = _Reader(io.BytesIO(data[32:]))
                reader.checks = list(self._checks)
                with contextlib.suppress(jax.errors.JaxRuntimeError):
                    return cast(T, reader.load())
        made, contents = make(), io.BytesIO()
        with contextlib.suppress(OSError, *_UNPICKLABLE):
            _Writer(contents, self._checks).dump(made)
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._folder) as draft:
                file = Path(draft, name)
                file.write_bytes(_seal(name, contents.getvalue()) + contents.getvalue())
                file.replace(self._folder / name)
        return made


def _seal(name: str, contents: bytes) -> bytes:
    return hashlib.sha256(name.encode() + contents).digest()
