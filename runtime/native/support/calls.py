"""Reporting failures, looking for Ctrl-C, and calling Python and ufuncs."""

from __future__ import annotations

import threading

from zymase.runtime.native.code import NULL, Register
from zymase.runtime.native.support.writer import (
    FAILED,
    RAISED,
    Context,
    Header,
    Team,
    Writer,
    defined,
    raised,
)

# Failures


@defined("void ptr ptr i64")
def _report(code: Writer, context: Register, status: Register, size: Register) -> None:
    """Of the chunks that fail, the first counts, as it would if they ran in turn."""
    chunk, target = code.get(context, Context.CHUNK), code.get(context, Context.STATUS, "ptr")
    with code.when(code.compare("slt", chunk, 0)):
        code.copy(target, status, size)
        code.leave()
    with code.repeat() as proceed:
        proceed(code.compare("ne", code.update("xchg", code.team(Team.REPORTING), 1), 0))
    with code.when(
        code.compare("slt", chunk, code.update("min", code.team(Team.FIRST_FAILED), chunk))
    ):
        code.copy(target, status, size)
    code.update("xchg", code.team(Team.REPORTING), 0)


@defined("void ptr ptr")
def _report_raised(code: Writer, context: Register, error: Register) -> None:
    """It takes the place of any other failure, and stops every chunk."""
    chunk = code.at(context, Context.CHUNK)
    code.store(code.least(code.load("i64", chunk), 0), chunk)
    key = code.cast("uitofp", code.cast("ptrtoint", error, "i64"), "double")
    with code.when(code.compare("eq", code.load("i64", chunk), 0)):
        code.update("max", code.team(Team.FIRST_FAILED), 1)
    code.own("void", "report", context, code.table([Register("double", f"{RAISED}.0"), key]), 16)


@defined("void ptr")
def _catch(code: Writer, context: Register) -> None:
    """Move the exception that Python has set into `raised`."""
    slots = code.table([NULL] * 3)
    for name in ("PyErr_Fetch", "PyErr_NormalizeException"):
        code.c("void", name, *(code.at(slots, n) for n in range(3)))
    kind, error, traceback = (code.get(slots, n, "ptr") for n in range(3))
    with code.when(code.compare("ne", traceback, NULL)):
        code.c("i32", "PyException_SetTraceback", error, traceback)
    key = code.c("ptr", "PyLong_FromVoidPtr", error)
    code.c("i32", "PyDict_SetItem", code.link(_raised_address), key, error)
    for each in (kind, error, traceback, key):
        code.c("void", "Py_DecRef", each)
    code.own("void", "report_raised", context, error)


@defined("i32 ptr")
def _poll(code: Writer, context: Register) -> Register:
    """Whether to stop. On the main thread, this runs the handlers of any signals that have come."""
    header, chunk = code.get(context, Context.HEADER, "ptr"), code.get(context, Context.CHUNK)
    with code.when(code.compare("ne", code.read(code.at(header, Header.ABANDONED)), 0)):
        code.own("void", "report_raised", context, NULL)
        code.leave(FAILED)
    thread = code.c("i64", "PyThread_get_thread_ident")
    with code.when(code.compare("eq", thread, threading.main_thread().ident or 0)):
        held = code.c("i32", "PyGILState_Ensure")
        has_raised = code.compare("ne", code.c("i32", "PyErr_CheckSignals"), 0)
        with code.when(has_raised):
            code.own("void", "catch", context)
        code.c("void", "PyGILState_Release", held)
        code.fail_if(has_raised)
    is_late = code.compare("sge", chunk, code.read(code.team(Team.FIRST_FAILED)))
    return code.cast("zext", code.binary("and", is_late, code.compare("sge", chunk, 0)), "i32")


# Calls out


@defined("i32 ptr ptr ptr")
def _python(code: Writer, context: Register, callee: Register, table: Register) -> Register:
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


@defined("void ptr ptr ptr i64 i64 i64 i64 i64")
def _ufunc(code: Writer, loop: Register, data: Register, block: Register, *sizes: Register) -> None:
    """Run a ufunc's inner loop on up to five operands, which lie `room` bytes apart in `block`."""
    inputs, lanes, room, takes, gives = sizes
    arrays = code.table([code.at(block, code.binary("mul", room, n), "i8") for n in range(6)])
    steps = code.table([takes] * 6)
    code.store(gives, code.at(steps, inputs))
    code.call("void", loop, arrays, code.table([lanes]), steps, data)


def _raised_address() -> int:
    return id(raised)
