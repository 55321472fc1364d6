"""The machine code that all kernels share: the ways in, the team of threads, and calls to Python.

A kernel is `i32 kernel(context, table)`. The table points to its arguments, its results and its
scratch memory. It returns nonzero if it has failed, and the status then says why. A status is a
vector of float64, as in `ir.passes.status`: the number of a check, followed by its details.
"""

from __future__ import annotations

import ctypes

from zymase.runtime.native import llvm
from zymase.runtime.native.code import Code, Register
from zymase.runtime.native.support import calls, entries, team, writer  # noqa: F401
from zymase.runtime.process import once
from zymase.runtime.store import Store


@once
def _library() -> llvm.MachineCode:
    library = Store("support").fetch(None, lambda: llvm.MachineCode(writer.module(), level=0))
    ctypes.CFUNCTYPE(None)(library.address("start"))()
    return library


def address(name: str) -> int:
    return _library().address(name)


def function(code: Code, name: str) -> Register:
    return code.link(address, name)
