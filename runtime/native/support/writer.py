"""The layout of what the shared machine code works on, and the means to write that code."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import TypeAlias

from zymase.runtime.native import llvm
from zymase.runtime.native.code import Code, Module, Register, Word

THREADS = min(getattr(os, "process_cpu_count", os.cpu_count)() or 1, 64)
RAISED = 1
"""The number of the check that stands for Python exceptions. Its detail is a key of `raised`."""
MISFIT = 2
"""What `call` returns for an array of another type or layout than the kernel's."""
SHORT_HANDED = 3
"""What `call_if_staffed` returns if helpers must first be hired."""
ANY = 2**62
"""In a header, a length or a stride that does not matter."""
raised: dict[int, BaseException] = {}

OK, FAILED = Register("i32", "0"), Register("i32", "1")
NEVER = 2**62
LINE = 16
"""Words that different threads write stand this far apart, in cache lines of their own."""
_SPINS_PER_YIELD = 128
_FLOAT_STATE = "[64 x i64]"


class Context(IntEnum):
    """The words of what each thread that runs a kernel has to itself."""

    STATUS = 0
    HEADER = 1
    CHUNK = 2
    """The number of the chunk that it is at, if it is part of the team. Else -1."""
    FUEL = 3
    """The work that it may do before it next looks for Ctrl-C."""


class Header(IntEnum):
    """The words that describe a kernel. Each array's dtype, rank, shape and strides follow."""

    ENTRY = 0
    ABANDONED = 1
    STATUS_LENGTH = 2
    ARRAYS = 3
    SHARES = 4
    FUEL = 5
    """What is left from one call to the next, in a loop that XLA runs."""


class Team(IntEnum):
    """The words of the one job that XLA's threads help with at a time."""

    TAKEN = 0
    TASK, ENVIRONMENT, CHUNKS, SIZE, PRIVATE, PRIVATE_BYTES, CONTEXT = range(LINE, LINE + 7)
    FIRST_FAILED, REPORTING = LINE + 7, LINE + 8
    JOB = 2 * LINE
    """Odd while a job is open."""
    KERNELS = 2 * LINE + 1
    """How many that share work are running."""
    LINGERS = 2 * LINE + 2
    WORKING = 3 * LINE
    HIRED = 4 * LINE
    NEXT = 4 * LINE + 64
    """For each member, the next chunk of its share."""


FUEL = 1 << 26
"""About the number of cycles between two looks for Ctrl-C."""


class Writer(Code):
    def get(self, base: Register, index: Word, type: str = "i64") -> Register:
        return self.load(type, self.at(base, index))

    def team(self, field: Team, member: Word = 0) -> Register:
        return self.at(self.at(Register("ptr", "@team"), int(field)), member)

    def read(self, pointer: Register) -> Register:
        return self.value("i64", f"load atomic i64, {pointer} seq_cst, align 8")

    def update(self, how: str, pointer: Register, x: Word) -> Register:
        """An atomic change, which gives the old value."""
        return self.value("i64", f"atomicrmw {how} {pointer}, i64 {getattr(x, 'name', x)} seq_cst")

    def own(self, type: str, name: str, *arguments: Word) -> Register:
        return self.call(type, Register("ptr", f"@{name}"), *arguments)

    def c(self, type: str, name: str, *arguments: Word) -> Register:
        """Call a function of Python's C API, or of the C library."""
        return self.call(type, self.link(_c_address, name), *arguments)

    def fail_if(self, condition: Register, result: Register = FAILED) -> None:
        with self.when(condition, likely=False):
            self.leave(result)

    def spin(self, spins: Register) -> Register:
        """Wait a moment. Gives how often that has been done."""
        count = self.binary("add", self.load("i64", spins), 1)
        self.store(count, spins)
        if llvm.is_x86():
            self.intrinsic("void", "x86.sse2.pause")
        with self.when(self.compare("eq", self.binary("urem", count, _SPINS_PER_YIELD), 0)):
            self.c("i32", "sched_yield")
        return count

    def context(self, status: Register, header: Register) -> Register:
        return self.table([status, header, -1, FUEL])

    @contextlib.contextmanager
    def default_floats(self) -> Iterator[None]:
        """XLA's threads flush subnormal numbers to zero."""
        theirs = self.room(_FLOAT_STATE)
        self.c("i32", "fegetenv", theirs)
        self.c("i32", "fesetenv", Register("ptr", "@floats"))
        yield
        self.c("i32", "fesetenv", theirs)


Definitions: TypeAlias = dict[str, Callable[[Module, bool], None]]
"""By name, what adds each function to a module, as a public one or not."""
_functions: Definitions = {}


def definer(
    functions: Definitions, attributes: str
) -> Callable[[str], Callable[[Callable[..., Register | None]], None]]:
    """Makes a decorator for what writes a function, given its result's and parameters' types."""

    def decorate(signature: str, write: Callable[..., Register | None]) -> None:
        name, (returns, *takes) = write.__name__.removeprefix("_"), signature.split()

        def define(module: Module, public: bool) -> None:
            code = Writer(module, takes)
            code.do(f"ret {write(code, *code.parameters) or 'void'}")
            code.define(name, returns, attributes, public)

        functions[name] = define

    return lambda signature: functools.partial(decorate, signature)


defined = definer(_functions, "noinline")


def module() -> Module:
    module = Module()
    module.definitions["team"] = (
        f"@team = global [{Team.NEXT + 64 * LINE} x i64] zeroinitializer, align 128"
    )
    module.definitions["floats"] = f"@floats = global {_FLOAT_STATE} zeroinitializer"
    for define in _functions.values():
        define(module, True)
    return module


@defined("void")
def _start(code: Writer) -> None:
    code.c("i32", "fegetenv", Register("ptr", "@floats"))


def _c_address(name: str) -> int:
    return ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0
