"""Writing marks into a kernel, and sampling them while it runs."""

from __future__ import annotations

import contextlib
import ctypes
import threading
import time
from collections.abc import Iterable, Iterator

import numpy as np

from zymase.ir import Array, Instruction, Value
from zymase.runtime.marks import Blame, Marks, marking, own_blame
from zymase.runtime.native import llvm
from zymase.runtime.native.code import Code, Module, data_address
from zymase.runtime.native.frame import Frame
from zymase.runtime.process import once

_SAMPLER = """
define void @sample(ptr %mark, ptr %counts, ptr %stop, ptr %sleep) {
  br label %again
again:
  %number = load volatile i64, ptr %mark
  %slot = getelementptr i64, ptr %counts, i64 %number
  %old = load i64, ptr %slot
  %new = add i64 %old, 1
  store i64 %new, ptr %slot
  call i32 %sleep(i32 50)
  %done = load volatile i8, ptr %stop
  %goes_on = icmp eq i8 %done, 0
  br i1 %goes_on, label %again, label %end
end:
  ret void
}"""
"""Machine code, since a thread of Python's would only wake at the moments when a call starts."""


def write_mark(code: Code, blame: Blame | None = None) -> None:
    if marks := marking.get():
        number = marks.number(blame) if blame else 0
        code.do(f"store volatile i64 {number}, {code.link(data_address, marks.current)}")


class Marker:
    """An array stays an expression until it is needed, and takes its lines along to that place."""

    def __init__(self, frame: Frame) -> None:
        self._frame, self._is_on = frame, marking.get() is not None
        self._owed: dict[Value, dict[int, Blame]] = {}

    def before(self, instruction: Instruction) -> None:
        if self._is_on:
            parts = self.reading(instruction.operands, {id(instruction): own_blame(instruction)})
            self._owed.update(dict.fromkeys(instruction.results, parts))

    def reading(self, values: Iterable[Value], parts: dict[int, Blame]) -> dict[int, Blame]:
        for x in values if self._is_on else ():
            if x in self._owed and x in self._frame and self._frame[x].cost > 1:
                parts |= self._owed[x]
        if parts:
            write_mark(self._frame.unit.code, sum(parts.values(), Blame()))
        return parts


@once
def _sampler() -> llvm.MachineCode:
    module = Module()
    module.definitions["sample"] = _SAMPLER
    return llvm.MachineCode(module)


@contextlib.contextmanager
def sampling(marks: Marks) -> Iterator[Array]:
    """Yields how often each mark has been seen."""
    counts, stop = np.zeros(len(marks.blames), np.int64), np.zeros(1, np.int8)
    sample = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(_sampler().address("sample"))
    pointers = [*(x.ctypes.data for x in (marks.current, counts, stop)), ctypes.pythonapi["usleep"]]
    thread = threading.Thread(target=sample, args=pointers)
    thread.start()
    try:
        while not counts.any():
            time.sleep(1e-4)
        yield counts
    finally:
        stop[0] = 1
        thread.join()
