"""Compiling LLVM assembly for this CPU, and holding the machine code."""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding.newpassmanagers import NewPassManager

from zymase.runtime.native.code import Module
from zymase.runtime.process import once
from zymase.runtime.store import Store

_lock = threading.RLock()


@once
def _host() -> tuple[Any, str, Any]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target, llvm.get_host_cpu_name(), llvm.get_host_cpu_features()


def vector_bytes() -> int:
    """The size of this CPU's widest vector registers."""
    features = _host()[2]
    return 64 if features.get("avx512f") else 32 if features.get("avx") else 16


def masks_narrow_lanes() -> bool:
    """Whether this CPU can mask loads and stores of bytes, and scatter."""
    return bool(_host()[2].get("avx512bw"))


def is_x86() -> bool:
    return bool(_host()[2].get("sse2"))


class MachineCode:
    """A compiled module. It has an LLVM context of its own, so that all of it can be freed."""

    def __init__(self, module: Module, level: int = 2) -> None:
        text = module.text()
        binary = Store(text, level).fetch("object", lambda: _compiled(text, level))
        self.__setstate__((binary, list(module.links.values())))

    def __getstate__(self) -> tuple[bytes, list[Callable[[], int]]]:
        return self._state

    def __setstate__(self, state: tuple[bytes, list[Callable[[], int]]]) -> None:
        self._state = binary, links = state
        with _lock:
            context = llvm.create_context()
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", context), _machine(0))
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(binary))
            self._engine.finalize_object()
        weakref.finalize(self, _dispose, self._engine, context).atexit = False
        table = self._engine.get_global_value_address("links")
        (ctypes.c_size_t * len(links)).from_address(table)[:] = [locate() for locate in links]

    def address(self, function: str) -> int:
        return int(self._engine.get_function_address(function))


def _machine(level: int) -> Any:
    target, name, features = _host()
    return target.create_target_machine(name, features.flatten(), level, jit=True)


def _compiled(text: str, level: int) -> bytes:
    with (
        _lock,
        _machine(level) as machine,
        llvm.create_context() as context,
        llvm.parse_assembly(text, context) as parsed,
    ):
        parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
        parsed.verify()
        _optimize(parsed, machine, level)
        return bytes(machine.emit_object(parsed))


def _dispose(engine: Any, context: Any) -> None:
    engine.close()
    context.close()


def _optimize(parsed: Any, machine: Any, level: int) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=max(level, 1))
    tuning.loop_vectorization, tuning.slp_vectorization = level > 1, False
    builder = llvm.create_pass_builder(machine, tuning)
    passes = builder.getModulePassManager()
    passes.run(parsed, builder)
    NewPassManager._dispose(passes)  # Its own `close` frees nothing.
    passes.detach()
