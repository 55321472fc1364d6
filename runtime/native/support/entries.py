"""The ways into a kernel: from Python, and from XLA through its foreign function interface."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from zymase.runtime.native.code import NULL, Register, Word, word
from zymase.runtime.native.support.writer import (
    ANY,
    MISFIT,
    OK,
    SHORT_HANDED,
    THREADS,
    Context,
    Header,
    Team,
    Writer,
    defined,
)


@defined("i32 ptr ptr ptr")
def _unpack(code: Writer, header: Register, arrays: Register, table: Register) -> Register:
    """Fill a table from a tuple of ndarrays, whose fields are laid out in `ndarraytypes.h`."""
    misfit, cursor = Register("i32", str(MISFIT)), code.variable(code.at(header, len(Header)))
    with code.count(0, code.get(header, Header.ARRAYS)) as n:
        array, wanted = (
            code.get(code.at(arrays, tuple.__basicsize__, "i8"), n, "ptr"),
            code.load("ptr", cursor),
        )
        fields = code.at(array, object.__basicsize__, "i8")
        code.fail_if(
            code.compare("ne", code.get(fields, -1, "ptr"), code.link(id, np.ndarray)), misfit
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


def _room_for_table(code: Writer, header: Register) -> Register:
    return code.value("ptr", f"alloca ptr, {code.get(header, Header.ARRAYS)}")


@contextlib.contextmanager
def _with_team(code: Writer, header: Register, lingers: bool) -> Iterator[Register]:
    """Keep the helpers for a kernel that shares work. Yields whether it does.

    Helpers that linger are there for the next call. But the rest of an XLA program needs them back.
    """
    shares = code.compare("ne", code.get(header, Header.SHARES), 0)
    with code.when(shares):
        code.update("add", code.team(Team.KERNELS), 1)
    yield shares
    with code.when(shares):
        code.update("xchg", code.team(Team.LINGERS), int(lingers))
        code.update("sub", code.team(Team.KERNELS), 1)


@defined("i32 ptr ptr")
def _call(code: Writer, header: Register, arrays: Register) -> Register:
    """The last array is the status, followed by the scratch memory."""
    table = _room_for_table(code, header)
    code.return_unless_zero(code.own("i32", "unpack", header, arrays, table))
    last = code.at(table, code.binary("sub", code.get(header, Header.ARRAYS), 1))
    status = code.load("ptr", last)
    end = code.at(status, code.get(header, Header.STATUS_LENGTH))
    gap = code.binary("and", code.binary("sub", 0, code.cast("ptrtoint", end, "i64")), 63)
    code.store(code.at(end, gap, "i8"), last)
    with _with_team(code, header, lingers=True):
        entry = code.get(header, Header.ENTRY, "ptr")
        result = code.call("i32", entry, code.context(status, header), table)
    return result  # noqa: RET504


@defined("i32 ptr ptr")
def _call_if_staffed(code: Writer, header: Register, arrays: Register) -> Register:
    result = code.variable(Register("i32", str(SHORT_HANDED)))
    with _with_team(code, header, lingers=True):
        hired = [code.read(code.team(Team.HIRED, n)) for n in range(1, THREADS)]
        every = functools.reduce(functools.partial(code.binary, "and"), hired, word(1))
        with code.when(code.compare("ne", every, 0)):
            code.store(code.own("i32", "call", header, arrays), result)
    return code.load("i32", result)


# Calls from XLA. The numbers of the words are those of the structures in its `c_api.h`.


@functools.cache
def _c_api() -> str:
    return (Path(jax.ffi.include_dir()) / "xla/ffi/api/c_api.h").read_text("utf-8")


def _api_slot(name: str) -> int:
    return 6 + re.findall(r"^ +_XLA_FFI_API_STRUCT_FIELD\(XLA_FFI_(\w+)", _c_api(), re.M).index(
        name
    )


def _answer_query(code: Writer, frame: Register) -> None:
    """XLA first calls a handler to ask which version of the interface it was built for."""
    extension = code.get(frame, 1, "ptr")
    major, minor = map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", _c_api()))
    with (
        code.when(code.compare("ne", extension, NULL)),
        code.when(code.compare("eq", code.get(extension, 1, "i32"), 1)),
    ):
        version: list[Word] = [24, NULL, major | minor << 32, OK]
        for n, x in enumerate(version, 1):
            code.store(x, code.at(code.get(extension, 3, "ptr"), n))
        code.leave(NULL)


def _data(code: Writer, frame: Register, is_result: bool, number: Word) -> Register:
    return code.get(
        code.get(code.get(frame, 14 if is_result else 9, "ptr"), number, "ptr"), 3, "ptr"
    )


@defined("ptr ptr")
def _hire(code: Writer, frame: Register) -> Register:
    """Start the helpers that are missing. As a program of its own, it serves a call from Python."""
    _answer_query(code, frame)
    api = code.get(frame, 2, "ptr")
    schedule, destroy = (
        code.get(api, _api_slot(x), "ptr") for x in ("ThreadPool_Schedule", "Error_Destroy")
    )
    code.update("xchg", code.team(Team.LINGERS), 1)
    with (
        code.count(1, THREADS) as member,
        code.when(code.compare("eq", code.update("xchg", code.team(Team.HIRED, member), 1), 0)),
    ):
        request: list[Word] = [40, NULL, code.get(frame, 3), Register("ptr", "@help"), member]
        error = code.call("ptr", schedule, code.table(request))
        with code.when(code.compare("ne", error, NULL)):  # There is no pool, so never ask again.
            code.call("void", destroy, code.table([24, NULL, error]))
    return NULL


@defined("ptr ptr")
def _custom_call(code: Writer, frame: Register) -> Register:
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
        context, kept = code.context(status, header), code.at(header, Header.FUEL)
        code.store(code.load("i64", kept), code.at(context, Context.FUEL))
        with code.default_floats(), _with_team(code, header, lingers=False) as shares:
            with code.when(shares):
                code.own("ptr", "hire", frame)
            code.call("i32", code.get(header, Header.ENTRY, "ptr"), context, table)
        code.store(code.get(context, Context.FUEL), kept)
    return NULL
