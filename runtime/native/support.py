"""The machine code that all kernels share: the ways in, the team of threads, and calls to Python.

A kernel is `i32 kernel(context, table)`. The table points to its arguments, its results and its
scratch memory. It returns nonzero if it has failed, and the status then says why. A status is a
vector of float64, as in `ir.passes.status`: the number of a check, followed by its details.
"""

from __future__ import annotations

import ctypes
import functools
import os
import re
import sys
import threading
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path

import jax
import numpy as np

from zymase.runtime.native import llvm
from zymase.runtime.native.code import NULL, Code, Module, Register, Word

THREADS = min(getattr(os, "process_cpu_count", os.cpu_count)() or 1, 64)
RAISED = 1
"""The number of the check that stands for Python exceptions. Its detail is a key of `raised`."""
MISFIT = 2
"""What `call` and `unpack` return for an array of another type or layout than the kernel's."""
ANY = 2**62
"""In a header, a length or a stride that does not matter."""
raised: dict[int, BaseException] = {}

OK, FAILED = Register("i32", "0"), Register("i32", "1")
_NEVER = 2**62
_LINE = 16
"""Words that different threads write stand this far apart, in cache lines of their own."""
_SPINS_PER_YIELD = 128
_IDLE_SPINS = 1 << 14
_FLOAT_STATE = "[64 x i64]"


class Context(IntEnum):
    """The words of what each thread that runs a kernel has to itself."""

    STATUS = 0
    HEADER = 1
    FRAME = 2
    """XLA's call frame, through which its thread pool is reached. Null if there is none."""
    CHUNK = 3
    """The number of the chunk that it is at, if it is part of the team. Else -1."""
    FUEL = 4
    """The work that it may do before it next looks for Ctrl-C."""


class Header(IntEnum):
    """The words that describe a kernel. Each array's dtype, rank, shape and strides follow."""

    ENTRY = 0
    ABANDONED = 1
    STATUS_LENGTH = 2
    ARRAYS = 3


class _Team(IntEnum):
    """The words of the one job that XLA's threads help with at a time."""

    TAKEN = 0
    TASK, ENVIRONMENT, CHUNKS, SIZE, PRIVATE, PRIVATE_BYTES, CONTEXT = range(_LINE, _LINE + 7)
    FIRST_FAILED, REPORTING = _LINE + 7, _LINE + 8
    JOB = 2 * _LINE
    """Odd while a job is open."""
    WANTED = 2 * _LINE + 1
    WORKING = 3 * _LINE
    HIRED = 4 * _LINE
    NEXT = 4 * _LINE + 64
    """For each member, the next chunk of its share."""


FUEL = 1 << 26
"""About the number of cycles between two looks for Ctrl-C."""


def function(code: Code, name: str) -> Register:
    return code.link(address(name))


def address(name: str) -> int:
    return _library().address(name)


class _Writer(Code):
    def get(self, base: Register, index: Word, type: str = "i64") -> Register:
        return self.load(type, self.at(base, index))

    def team(self, field: _Team, member: Word = 0) -> Register:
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
        if sys.platform == "win32" and not name.startswith("Py"):
            found = (
                ctypes.windll.kernel32.SwitchToThread
                if "yield" in name
                else ctypes.cdll.ucrtbase[name]
            )
        else:
            found = ctypes.pythonapi[name]
        return self.call(
            type, self.link(ctypes.cast(found, ctypes.c_void_p).value or 0), *arguments
        )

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

    def context(self, status: Register, header: Register, frame: Register) -> Register:
        return self.table([status, header, frame, -1, FUEL])

    def with_default_floats(self, work: Callable[[], object]) -> None:
        """XLA's threads flush subnormal numbers to zero."""
        theirs = self.room(_FLOAT_STATE)
        self.c("i32", "fegetenv", theirs)
        self.c("i32", "fesetenv", Register("ptr", "@floats"))
        work()
        self.c("i32", "fesetenv", theirs)


_functions: list[Callable[[Module], None]] = []


def _defined(signature: str) -> Callable[[Callable[..., Register | None]], None]:
    """Decorate what writes a function, given the types of its result and of its parameters."""
    returns, *takes = signature.split()

    def decorate(write: Callable[..., Register | None]) -> None:
        def define(module: Module) -> None:
            code = _Writer(module, takes)
            code.do(f"ret {write(code, *code.parameters) or 'void'}")
            code.define(write.__name__.removeprefix("_"), returns, "noinline", public=True)

        _functions.append(define)

    return decorate


@functools.cache
def _library() -> llvm.MachineCode:
    module = Module()
    module.definitions["team"] = (
        f"@team = global [{_Team.NEXT + 64 * _LINE} x i64] zeroinitializer, align 128"
    )
    module.definitions["floats"] = f"@floats = global {_FLOAT_STATE} zeroinitializer"
    for define in _functions:
        define(module)
    library = llvm.MachineCode(module, level=0)
    ctypes.CFUNCTYPE(None)(library.address("start"))()
    return library


@_defined("void")
def _start(code: _Writer) -> None:
    code.c("i32", "fegetenv", Register("ptr", "@floats"))


# Failures


@_defined("void ptr ptr i64")
def _report(code: _Writer, context: Register, status: Register, size: Register) -> None:
    """Of the chunks that fail, the first counts, as it would if they ran in turn."""
    chunk, target = code.get(context, Context.CHUNK), code.get(context, Context.STATUS, "ptr")
    with code.when(code.compare("slt", chunk, 0)):
        code.copy(target, status, size)
        code.leave()
    with code.repeat() as proceed:
        proceed(code.compare("ne", code.update("xchg", code.team(_Team.REPORTING), 1), 0))
    with code.when(
        code.compare("slt", chunk, code.update("min", code.team(_Team.FIRST_FAILED), chunk))
    ):
        code.copy(target, status, size)
    code.update("xchg", code.team(_Team.REPORTING), 0)


@_defined("void ptr ptr")
def _report_raised(code: _Writer, context: Register, error: Register) -> None:
    """It takes the place of any other failure, and stops every chunk."""
    chunk = code.at(context, Context.CHUNK)
    code.store(code.least(code.load("i64", chunk), 0), chunk)
    key = code.cast("uitofp", code.cast("ptrtoint", error, "i64"), "double")
    with code.when(code.compare("eq", code.load("i64", chunk), 0)):
        code.update("max", code.team(_Team.FIRST_FAILED), 1)
    code.own("void", "report", context, code.table([Register("double", f"{RAISED}.0"), key]), 16)


@_defined("void ptr")
def _catch(code: _Writer, context: Register) -> None:
    """Move the exception that Python has set into `raised`."""
    slots = code.table([NULL] * 3)
    for name in ("PyErr_Fetch", "PyErr_NormalizeException"):
        code.c("void", name, *(code.at(slots, n) for n in range(3)))
    kind, error, traceback = (code.get(slots, n, "ptr") for n in range(3))
    with code.when(code.compare("ne", traceback, NULL)):
        code.c("i32", "PyException_SetTraceback", error, traceback)
    key = code.c("ptr", "PyLong_FromVoidPtr", error)
    code.c("i32", "PyDict_SetItem", code.link(id(raised)), key, error)
    for each in (kind, error, traceback, key):
        code.c("void", "Py_DecRef", each)
    code.own("void", "report_raised", context, error)


@_defined("i32 ptr")
def _poll(code: _Writer, context: Register) -> Register:
    """Whether to stop. On the main thread, this runs the handlers of any signals that have come."""
    header, chunk = code.get(context, Context.HEADER, "ptr"), code.get(context, Context.CHUNK)
    with code.when(code.compare("ne", code.read(code.at(header, Header.ABANDONED)), 0)):
        code.own("void", "report_raised", context, NULL)
        code.leave(FAILED)
    thread = code.c("i32" if sys.platform == "win32" else "i64", "PyThread_get_thread_ident")
    with code.when(code.compare("eq", thread, threading.main_thread().ident or 0)):
        held = code.c("i32", "PyGILState_Ensure")
        has_raised = code.compare("ne", code.c("i32", "PyErr_CheckSignals"), 0)
        with code.when(has_raised):
            code.own("void", "catch", context)
        code.c("void", "PyGILState_Release", held)
        code.fail_if(has_raised)
    is_late = code.compare("sge", chunk, code.read(code.team(_Team.FIRST_FAILED)))
    return code.cast("zext", code.binary("and", is_late, code.compare("sge", chunk, 0)), "i32")


# Calls out


@_defined("i32 ptr ptr ptr")
def _python(code: _Writer, context: Register, callee: Register, table: Register) -> Register:
    """Call a Python function with the address of a table."""
    held, number = code.c("i32", "PyGILState_Ensure"), code.c("ptr", "PyLong_FromVoidPtr", table)
    result = code.c("ptr", "PyObject_CallOneArg", callee, number)
    has_raised = code.compare("eq", result, NULL)
    with code.when(has_raised):
        code.own("void", "catch", context)
    for each in (result, number):
        code.c("void", "Py_DecRef", each)
    code.c("void", "PyGILState_Release", held)
    return code.cast("zext", has_raised, "i32")


@_defined("void ptr ptr ptr i64 i64 i64 i64 i64")
def _ufunc(
    code: _Writer, loop: Register, data: Register, block: Register, *sizes: Register
) -> None:
    """Run a ufunc's inner loop on one or two operands, which lie `room` bytes apart in `block`."""
    inputs, lanes, room, takes, gives = sizes
    arrays = code.table([code.at(block, code.binary("mul", room, n), "i8") for n in range(3)])
    steps = code.table([takes] * 3)
    code.store(gives, code.at(steps, inputs))
    code.call("void", loop, arrays, code.table([lanes]), steps, data)


# The team


def _share_start(code: _Writer, member: Word) -> Register:
    chunks, size = (code.load("i64", code.team(each)) for each in (_Team.CHUNKS, _Team.SIZE))
    return code.binary("sdiv", code.binary("mul", chunks, member), size)


def _next_of(code: _Writer, member: Register) -> Register:
    return code.team(_Team.NEXT, code.binary("mul", member, _LINE))


@_defined("void ptr i64")
def _work(code: _Writer, context: Register, member: Register) -> None:
    """A member does its own share, whose data its cache may still hold, and then helps others."""
    task, environment, private = (
        code.load("ptr", code.team(x)) for x in (_Team.TASK, _Team.ENVIRONMENT, _Team.PRIVATE)
    )
    size, room = (code.load("i64", code.team(x)) for x in (_Team.SIZE, _Team.PRIVATE_BYTES))
    private = code.at(private, code.binary("mul", room, member), "i8")
    with code.count(0, size) as turn:
        owner = code.binary("urem", code.binary("add", member, turn), size)
        stop, counter = _share_start(code, code.binary("add", owner, 1)), _next_of(code, owner)
        with code.repeat() as proceed:
            proceed(code.compare("slt", code.read(counter), stop))
            chunk = code.update("add", counter, 1)
            proceed(
                code.compare(
                    "slt", chunk, code.least(stop, code.read(code.team(_Team.FIRST_FAILED)))
                )
            )
            code.store(chunk, code.at(context, Context.CHUNK))
            code.call("i32", task, context, environment, chunk, private)


@_defined("void ptr")
def _help(code: _Writer, argument: Register) -> None:
    """What XLA's threads run. They wait for jobs by spinning, since waking takes too long."""
    member = code.cast("ptrtoint", argument, "i64")

    def serve() -> None:
        seen, spins = code.variable(0), code.variable(0)
        with code.repeat() as proceed:
            job = code.read(code.team(_Team.JOB))
            with code.when(code.compare("ne", code.binary("and", job, 1), 0)):
                with code.when(code.compare("ne", job, code.load("i64", seen))):
                    code.update("add", code.team(_Team.WORKING), 1)
                    with code.when(code.compare("eq", job, code.read(code.team(_Team.JOB)))):
                        with code.when(
                            code.compare("slt", member, code.load("i64", code.team(_Team.SIZE)))
                        ):
                            leader = code.load("ptr", code.team(_Team.CONTEXT))
                            shared = (
                                code.get(leader, x, "ptr") for x in (Context.STATUS, Context.HEADER)
                            )
                            code.own("void", "work", code.context(*shared, NULL), member)
                    code.update("sub", code.team(_Team.WORKING), 1)
                    code.store(job, seen)
                    code.store(0, spins)
            proceed(code.compare("ne", code.read(code.team(_Team.WANTED)), 0))
            proceed(code.compare("slt", code.spin(spins), _IDLE_SPINS))

    code.with_default_floats(serve)
    code.update("xchg", code.team(_Team.HIRED, member), 0)


@_defined("i32 ptr ptr ptr i64 ptr i64")
def _share(code: _Writer, context: Register, *job: Register) -> Register:
    """Run `task(context, environment, chunk, private)` for each chunk, with any help to be had."""
    task, environment, chunks, private, room = job
    frame, size = code.get(context, Context.FRAME, "ptr"), code.least(chunks, THREADS)
    with (
        code.when(
            code.binary("and", code.compare("ne", frame, NULL), code.compare("sgt", size, 1))
        ),
        code.when(code.compare("eq", code.update("xchg", code.team(_Team.TAKEN), 1), 0)),
    ):
        fields = task, environment, chunks, size, private, room, context, _NEVER
        for n, x in enumerate(fields):
            code.store(x, code.team(_Team.TASK, n))
        code.leave(_lead(code, context, frame, size))
    with code.count(0, chunks) as chunk:
        code.fail_if(
            code.compare("ne", code.call("i32", task, context, environment, chunk, private), 0)
        )
    return OK


def _lead(code: _Writer, context: Register, frame: Register, size: Word) -> Register:
    with code.count(0, size) as member:
        code.store(_share_start(code, member), _next_of(code, member))
    with code.when(code.compare("eq", code.read(code.team(_Team.WANTED)), 0)):
        code.update("xchg", code.team(_Team.WANTED), 1)
    code.update("add", code.team(_Team.JOB), 1)
    with code.count(1, size) as member:
        hired = code.team(_Team.HIRED, member)
        with code.when(code.compare("eq", code.read(hired), 0)):
            code.update("xchg", hired, 1)
            schedule = code.get(code.get(frame, 2, "ptr"), _api_slot("ThreadPool_Schedule"), "ptr")
            request = [40, NULL, code.get(frame, 3), Register("ptr", "@help"), member]
            error = code.call("ptr", schedule, code.table(request))
            with code.when(code.compare("ne", error, NULL)):  # There is no pool. It stays hired.
                destroy = code.get(code.get(frame, 2, "ptr"), _api_slot("Error_Destroy"), "ptr")
                code.call("void", destroy, code.table([24, NULL, error]))
    code.own("void", "work", context, 0)
    code.update("add", code.team(_Team.JOB), 1)
    code.store(_NEVER, code.at(context, Context.CHUNK))
    spins = code.variable(0)
    with code.repeat() as proceed:
        proceed(code.compare("ne", code.read(code.team(_Team.WORKING)), 0))
        with code.when(code.compare("eq", code.binary("urem", code.spin(spins), 1 << 18), 0)):
            code.own("i32", "poll", context)
    code.store(-1, code.at(context, Context.CHUNK))
    has_failed = code.compare("ne", code.read(code.team(_Team.FIRST_FAILED)), _NEVER)
    code.update("xchg", code.team(_Team.TAKEN), 0)
    return code.cast("zext", has_failed, "i32")


# Calls from Python


@_defined("i32 ptr ptr ptr")
def _unpack(code: _Writer, header: Register, arrays: Register, table: Register) -> Register:
    """Fill a table from a tuple of ndarrays, whose fields are laid out in `ndarraytypes.h`."""
    misfit, cursor = Register("i32", str(MISFIT)), code.variable(code.at(header, len(Header)))
    with code.count(0, code.get(header, Header.ARRAYS)) as n:
        array, wanted = (
            code.get(code.at(arrays, tuple.__basicsize__, "i8"), n, "ptr"),
            code.load("ptr", cursor),
        )
        fields = code.at(array, object.__basicsize__, "i8")
        code.fail_if(
            code.compare("ne", code.get(fields, -1, "ptr"), code.link(id(np.ndarray))), misfit
        )
        code.fail_if(code.compare("ne", code.get(fields, 5), code.get(wanted, 0)), misfit)
        rank = code.get(wanted, 1)
        code.fail_if(
            code.compare("ne", code.cast("sext", code.get(fields, 1, "i32"), "i64"), rank), misfit
        )
        with code.count(0, rank) as k:
            for side in range(2):
                expected = code.get(code.at(code.at(wanted, 2), k, "[2 x i64]"), side)
                differs = code.compare(
                    "ne", code.get(code.get(fields, 2 + side, "ptr"), k), expected
                )
                code.fail_if(code.binary("and", differs, code.compare("ne", expected, ANY)), misfit)
        code.store(code.get(fields, 0), code.at(table, n))
        code.store(code.at(code.at(wanted, 2), rank, "[2 x i64]"), cursor)
    return OK


def _enter(
    code: _Writer, header: Register, table: Register, status: Register, frame: Register
) -> Register:
    return code.call(
        "i32", code.get(header, Header.ENTRY, "ptr"), code.context(status, header, frame), table
    )


def _room_for_table(code: _Writer, header: Register) -> Register:
    return code.value(
        "ptr", f"alloca ptr, {code.binary('add', code.get(header, Header.ARRAYS), 2)}"
    )


def _split_scratch(code: _Writer, header: Register, table: Register) -> Register:
    """From Python, the last array is the status, followed by the scratch memory."""
    last = code.at(table, code.binary("sub", code.get(header, Header.ARRAYS), 1))
    status = code.load("ptr", last)
    code.store(_aligned(code, code.at(status, code.get(header, Header.STATUS_LENGTH))), last)
    return status


def _aligned(code: _Writer, pointer: Register) -> Register:
    gap = code.binary("and", code.binary("sub", 0, code.cast("ptrtoint", pointer, "i64")), 63)
    return code.at(pointer, gap, "i8")


@_defined("i32 ptr ptr")
def _call(code: _Writer, header: Register, arrays: Register) -> Register:
    table = _room_for_table(code, header)
    fits = code.own("i32", "unpack", header, arrays, table)
    code.fail_if(code.compare("ne", fits, 0), fits)
    return _enter(code, header, table, _split_scratch(code, header, table), NULL)


# Calls from XLA. The numbers of the words are those of the structures in its `c_api.h`.


@functools.cache
def _c_api() -> str:
    return (Path(jax.ffi.include_dir()) / "xla/ffi/api/c_api.h").read_text("utf-8")


def _api_slot(name: str) -> int:
    return 6 + re.findall(r"^ +_XLA_FFI_API_STRUCT_FIELD\(XLA_FFI_(\w+)", _c_api(), re.M).index(
        name
    )


def _answer_query(code: _Writer, frame: Register) -> None:
    """XLA first calls a handler to ask which version of the interface it was built for."""
    extension = code.get(frame, 1, "ptr")
    with code.when(code.compare("ne", extension, NULL)):
        with code.when(code.compare("eq", code.get(extension, 1, "i32"), 1)):
            metadata = code.get(extension, 3, "ptr")
            major, minor = map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", _c_api()))
            for n, x in enumerate([24, NULL, major | minor << 32, OK], 1):
                code.store(x, code.at(metadata, n))
            code.leave(NULL)


def _data(code: _Writer, frame: Register, is_result: bool, number: Word) -> Register:
    return code.get(
        code.get(code.get(frame, 14 if is_result else 9, "ptr"), number, "ptr"), 3, "ptr"
    )


def _enter_from_xla(code: _Writer, *arguments: Register) -> None:
    code.with_default_floats(lambda: _enter(code, *arguments))
    code.update("xchg", code.team(_Team.WANTED), 0)


@_defined("ptr ptr")
def _custom_call(code: _Writer, frame: Register) -> Register:
    """Takes `(condition, header, *arguments)`, and gives `(*results, scratch, status)`."""
    _answer_query(code, frame)
    header = code.load("ptr", _data(code, frame, False, 1))
    table = _room_for_table(code, header)
    takes, gives = (
        code.binary("sub", code.get(frame, 7), 2),
        code.binary("sub", code.get(frame, 12), 1),
    )
    with code.count(0, takes) as n:
        code.store(_data(code, frame, False, code.binary("add", n, 2)), code.at(table, n))
    with code.count(0, gives) as n:
        code.store(_data(code, frame, True, n), code.at(table, code.binary("add", n, takes)))
    status = _data(code, frame, True, gives)
    with code.count(0, code.get(header, Header.STATUS_LENGTH)) as n:
        code.store(0, code.at(status, n))
    with code.when(code.compare("ne", code.load("i8", _data(code, frame, False, 0)), 0)):
        _enter_from_xla(code, header, table, status, frame)
    return NULL


@_defined("ptr ptr")
def _launch(code: _Writer, frame: Register) -> Register:
    """Lends XLA's threads to a call from Python. Takes the addresses of a header and a table."""
    _answer_query(code, frame)
    header, table = (code.get(_data(code, frame, False, 0), n, "ptr") for n in range(2))
    status = _split_scratch(code, header, table)
    code.store(0, status)
    _enter_from_xla(code, header, table, status, frame)
    return NULL
