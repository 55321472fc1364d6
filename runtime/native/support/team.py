"""The team: threads from XLA's pool that take chunks of a kernel's work.

The thread that runs the kernel leads, and never waits for a helper that has not yet come.
"""

from __future__ import annotations

from zymase.runtime.native.code import Register, Word
from zymase.runtime.native.support.writer import (
    LINE,
    NEVER,
    OK,
    THREADS,
    Context,
    Team,
    Writer,
    defined,
)


def _share_start(code: Writer, member: Word) -> Register:
    chunks, size = (code.load("i64", code.team(each)) for each in (Team.CHUNKS, Team.SIZE))
    return code.binary("sdiv", code.binary("mul", chunks, member), size)


def _next_of(code: Writer, member: Register) -> Register:
    return code.team(Team.NEXT, code.binary("mul", member, LINE))


@defined("void ptr i64")
def _work(code: Writer, context: Register, member: Register) -> None:
    """A member does its own share, whose data its cache may still hold, and then helps others."""
    task, environment, private = (
        code.load("ptr", code.team(x)) for x in (Team.TASK, Team.ENVIRONMENT, Team.PRIVATE)
    )
    size, room = (code.load("i64", code.team(x)) for x in (Team.SIZE, Team.PRIVATE_BYTES))
    private = code.at(private, code.binary("mul", room, member), "i8")
    with code.count(0, size) as turn:
        owner = code.binary("urem", code.binary("add", member, turn), size)
        stop, counter = _share_start(code, code.binary("add", owner, 1)), _next_of(code, owner)
        with code.repeat() as proceed:
            proceed(code.compare("slt", code.read(counter), stop))
            chunk = code.update("add", counter, 1)
            proceed(
                code.compare(
                    "slt", chunk, code.least(stop, code.read(code.team(Team.FIRST_FAILED)))
                )
            )
            code.store(chunk, code.at(context, Context.CHUNK))
            code.call("i32", task, context, environment, chunk, private)


_IDLE_SPINS = 1 << 13
"""A few hundred microseconds. Then a helper leaves, or naps if a kernel is still running."""
_NAP = Register("i32", "50")


def _join(code: Writer, member: Register, job: Register) -> None:
    """The leader closes a job and then waits for those at work, so it stays open for them."""
    code.update("add", code.team(Team.WORKING), 1)
    is_open = code.compare("eq", job, code.read(code.team(Team.JOB)))
    has_share = code.compare("slt", member, code.read(code.team(Team.SIZE)))
    with code.when(code.binary("and", is_open, has_share)):
        leader = code.load("ptr", code.team(Team.CONTEXT))
        shared = (code.get(leader, x, "ptr") for x in (Context.STATUS, Context.HEADER))
        code.own("void", "work", code.context(*shared), member)
    code.update("sub", code.team(Team.WORKING), 1)


@defined("void ptr")
def _help(code: Writer, argument: Register) -> None:
    """What XLA's threads run. They wait for jobs by spinning, since waking takes too long."""
    member = code.cast("ptrtoint", argument, "i64")
    hired, seen, spins = code.team(Team.HIRED, member), code.variable(0), code.variable(0)

    def is_zero(field: Team) -> Register:
        return code.compare("eq", code.read(code.team(field)), 0)

    with code.default_floats(), code.repeat() as proceed:
        job = code.read(code.team(Team.JOB))
        is_new = code.compare("ne", job, code.load("i64", seen))
        with code.when(code.binary("and", code.cast("trunc", job, "i1"), is_new)):
            _join(code, member, job)
            code.store(job, seen)
            code.store(0, spins)
        is_idle = code.compare("sgt", code.spin(spins), _IDLE_SPINS)
        may_leave = code.binary("or", is_idle, is_zero(Team.LINGERS))
        with code.when(code.binary("and", may_leave, is_zero(Team.KERNELS))) as otherwise:
            code.update("xchg", hired, 0)  # A kernel that has just started may count on it.
            proceed(code.compare("ne", code.read(code.team(Team.KERNELS)), 0))
            proceed(code.compare("eq", code.update("xchg", hired, 1), 0))
            otherwise()
            with code.when(is_idle):
                code.c("i32", "usleep", _NAP)


@defined("i32 ptr ptr ptr i64 ptr i64")
def _share(code: Writer, context: Register, *job: Register) -> Register:
    """Run `task(context, environment, chunk, private)` for each chunk, with any help to be had."""
    task, environment, chunks, private, room = job
    size, taken = code.least(chunks, THREADS), code.team(Team.TAKEN)
    with (
        code.when(code.compare("sgt", size, 1)),
        code.when(code.compare("eq", code.update("xchg", taken, 1), 0)),
    ):
        for n, x in enumerate([task, environment, chunks, size, private, room, context, NEVER]):
            code.store(x, code.team(Team.TASK, n))
        has_failed = _lead(code, context, size)
        code.update("xchg", taken, 0)
        code.leave(code.cast("zext", has_failed, "i32"))
    with code.count(0, chunks) as chunk:
        code.return_unless_zero(code.call("i32", task, context, environment, chunk, private))
    return OK


def _lead(code: Writer, context: Register, size: Word) -> Register:
    with code.count(0, size) as member:
        code.store(_share_start(code, member), _next_of(code, member))
    code.update("add", code.team(Team.JOB), 1)
    code.own("void", "work", context, 0)
    code.update("add", code.team(Team.JOB), 1)
    code.store(NEVER, code.at(context, Context.CHUNK))
    spins = code.variable(0)
    with code.repeat() as proceed:
        proceed(code.compare("ne", code.read(code.team(Team.WORKING)), 0))
        with code.when(code.compare("eq", code.binary("urem", code.spin(spins), 1 << 18), 0)):
            code.own("i32", "poll", context)
    code.store(-1, code.at(context, Context.CHUNK))
    return code.compare("ne", code.read(code.team(Team.FIRST_FAILED)), NEVER)
