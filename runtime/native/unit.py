"""One function of a kernel while it is being written: its failures, its work, and its threads."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from zymase.ir import ops
from zymase.ir.passes.status import Failures
from zymase.runtime.native import pieces, support
from zymase.runtime.native.code import Code, Module, Register, Word
from zymase.runtime.native.expressions import Expr, Known, Load, convert, node, own_cost
from zymase.runtime.native.lanes import Lanes
from zymase.runtime.native.memory import ALIGNMENT, Buffer, Memory
from zymase.runtime.native.rewriting import walk
from zymase.runtime.native.support.writer import FAILED, FUEL, OK, THREADS, Context, raised

WORTH_A_JOB = 12_000
"""The cycles of work from which threads that are awake save time."""
WORTH_WAKING = 250_000
"""The same for all of a kernel's jobs together, since threads must first be woken."""
_SYMBOLIC = 12
"""An integer of up to this many nodes stays an expression, so that indices can be compared."""


def _claim(key: int) -> BaseException:
    return raised.pop(key, None) or KeyboardInterrupt()


_RAISED = ops.host.Raise(BaseException, "", _claim)


class Access(NamedTuple):
    buffer: Buffer | None
    """None for a call into Python, which may touch anything."""
    at: Expr | None


@dataclass
class Draft:
    """What the functions of one kernel have in common."""

    module: Module = field(default_factory=Module)
    failures: Failures = field(default_factory=lambda: Failures({(_RAISED, (np.dtype("i8"),)): 1}))
    may_fail: bool = False
    """Whether a check, Python or Ctrl-C can end it early."""
    shares: bool = False
    """Whether it has work for several threads."""
    accesses: list[Access] = field(default_factory=list)
    callees: dict[object, tuple[str, Unit]] = field(default_factory=dict)
    """The functions that have been written, by what they do, with their names."""


class Unit:
    """Its first parameter is the thread's context, and it returns nonzero on failure.

    Work is counted in cycles, roughly.
    """

    def __init__(self, draft: Draft, parameters: Sequence[str], outer: Unit | None = None) -> None:
        self.draft = draft
        self.code = code = Code(draft.module, ["ptr", *parameters])
        self.memory: Memory = Memory(code, outer.memory if outer else None)
        self.context, *self.parameters = code.parameters
        self.constants: dict[object, Buffer] = {}
        self.scratch_bytes = 0
        self.cuts: list[range] = []
        """The lines that are to become functions of their own."""
        self.work = 0.0
        """A guess at the work of one run of the region that is being written."""
        self.repeats = 1.0
        """A guess at how often that region runs."""
        self.unpolled = 0.0
        """A bound on its work since the last look for Ctrl-C."""
        self.may_share = outer is None
        with code.at_start():
            self._kept_fuel = code.at(self.context, Context.FUEL)
            self._fuel = code.variable(code.load("i64", self._kept_fuel))

    def finish(self, name: str, scratch: Register, public: bool = False) -> None:
        self.code.store(self.code.load("i64", self._fuel), self._kept_fuel)
        self.code.do(f"ret {OK}")
        self.scratch_bytes = self.memory.finish(scratch)
        if self.cuts:
            words = pieces.outline(self.code, self.cuts, scratch, self.scratch_bytes)
            self.scratch_bytes += -(-8 * words // ALIGNMENT) * ALIGNMENT
        self.code.define(name, "i32", "noinline", public)

    def lanes(self) -> Lanes:
        return Lanes(self.code, self.memory)

    def note_loads(self, nodes: Sequence[Expr]) -> None:
        self.draft.accesses += [Access(x.op.buffer, x.args[0]) for x in nodes if type(x.op) is Load]

    def settle(self, roots: Sequence[Expr]) -> list[Expr]:
        """Compute scalars now. What comes back reads no memory."""
        due = [x for x in roots if x.buffers or x.size > (1 if x.dtype.kind == "f" else _SYMBOLIC)]
        nodes = walk(due)
        self.note_loads(nodes)
        self.charge(sum(map(own_cost, nodes)) / 2)
        held = {x: known(y, x) for x, y in zip(due, self.lanes().all(due), strict=True)}
        return [held.get(x, x) for x in roots]

    # Failures

    def fail(self, number: int, details: Sequence[Expr], lanes: Lanes) -> None:
        values = lanes.all([convert(x, np.dtype(float)) for x in details])
        name = f"fail{len(values)}"
        if name not in self.draft.module.definitions:
            code = Code(self.draft.module, ["ptr", *["double"] * (len(values) + 1)])
            context, *status = code.parameters
            report = support.function(code, "report")
            code.call("void", report, context, code.table(status), 8 * len(status))
            code.do("ret void")
            code.define(name, "void", "cold noinline")
        status = [Register("double", f"{number}.0"), *values]
        self.code.call("void", Register("ptr", f"@{name}"), self.context, *status)
        self.code.leave(FAILED)
        self.draft.may_fail = True

    def call(self, function: Register, *arguments: Word) -> None:
        """Call a function like this one, and fail if it does."""
        code = self.code
        code.store(code.load("i64", self._fuel), self._kept_fuel)
        code.return_unless_zero(code.call("i32", function, self.context, *arguments))
        code.store(code.load("i64", self._kept_fuel), self._fuel)

    # Work

    def charge(self, work: float) -> None:
        self.work += work
        self.unpolled += work

    def poll(self) -> None:
        """Spend fuel on the work so far, and look for Ctrl-C if none is left."""
        code, work = self.code, int(min(self.unpolled, FUEL)) + 1
        left = code.binary("sub", code.load("i64", self._fuel), work)
        code.store(left, self._fuel)
        with code.when(code.compare("slt", left, 0), likely=False):
            code.store(FUEL, self._fuel)
            touches = " cold nounwind memory(argmem: readwrite, inaccessiblemem: readwrite)"
            touches += f", !tbaa !{self.memory.given(0, self.context).tag}"
            poll = support.function(code, "poll")
            code.return_unless_zero(code.call("i32", poll, self.context, suffix=touches))
        self.unpolled, self.draft.may_fail = 1, True

    @contextlib.contextmanager
    def trip(self, likely: float, most: float) -> Iterator[None]:
        """Count the work of a loop's body, given how many trips there are likely to be at most."""
        work, unpolled, repeats = self.work, self.unpolled, self.repeats
        self.work, self.unpolled, self.repeats = 1, 1, repeats * likely
        yield
        if self.unpolled * most > FUEL:
            self.poll()
            most = 1
        self.work, self.unpolled = work + likely * self.work, unpolled + most * self.unpolled
        self.repeats = repeats

    # Threads

    def should_share(self, work: float) -> bool:
        return self.may_share and work >= WORTH_A_JOB and work * self.repeats >= WORTH_WAKING

    @contextlib.contextmanager
    def shared(self, chunks: Word) -> Iterator[tuple[Unit, Register]]:
        """Yields a function in which to write the work of one chunk, and that chunk's number."""
        inner, name = (
            Unit(self.draft, ["ptr", "i64", "ptr"], self),
            f"task{self.draft.module.number()}",
        )
        environment, chunk, private = inner.parameters
        yield inner, chunk
        captured = self.code.capture(inner.code, environment)
        inner.finish(name, private)
        room = -(-inner.scratch_bytes // ALIGNMENT) * ALIGNMENT
        buffer = self.memory.new(room * THREADS)
        task, memory = Register("ptr", f"@{name}"), self.memory.pointer(buffer)
        self.call(support.function(self.code, "share"), task, captured, chunks, memory, room)
        self.memory.release(buffer)
        self.draft.shares = True


def known(register: Register, like: Expr) -> Expr:
    return node(Known(register.name, like.limits), (), like.dtype)
