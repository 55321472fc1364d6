"""Turning checks into data flow, for targets that cannot raise an exception.

The status is the number of the first check that failed, or zero, followed by that check's details.
It is threaded through branches, loops and calls in program order. After a failure the results mean
nothing, so all that matters is that the program ends soon and does nothing visible: loops stop,
and calls into Python are skipped.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from zymase.ir import Array, DType, Function, Instruction, Value, Values, ops, types_of
from zymase.ir.builder import build, inline
from zymase.ir.verify import checked

Status: TypeAlias = Values
"""An int32 scalar for the check's number, and a float64 scalar for each detail."""
_Kind: TypeAlias = tuple[ops.Check, tuple[DType, ...]]


def _kind(op: ops.Check, operands: Values) -> _Kind:
    return op, tuple(detail.dtype for detail in operands[1:])


class Failures(dict[_Kind, int]):
    """The distinct checks of a function, numbered from one."""

    def exception(self, status: Array) -> BaseException:
        """The error that a nonzero status vector reports."""
        op, dtypes = list(self)[int(status[0]) - 1]
        return op.exception([d.type(x) for d, x in zip(dtypes, status[1:], strict=False)])


def _with_vector(results: list[Value], status: Status) -> list[Value]:
    return [*results, ops.stack([ops.convert(x, np.float64) for x in status])]


def thread_status(
    function: Function,
    finish: Callable[[list[Value], Status], list[Value]] = _with_vector,
    keep_counts: bool = False,
) -> tuple[Function, Failures]:
    """`function` without checks, and the table that explains its status.

    `finish` makes the new results. By default it appends the status as one float64 vector. A
    function without checks comes back as it is.

    A counted loop that can fail becomes a `While`, so that it can stop early. With `keep_counts` it
    stays counted, and so cheap to differentiate later, at the cost of finishing its trips.
    """
    kinds = (_kind(op, xs) for op, xs, _, _ in function.walk() if isinstance(op, ops.Check))
    failures = Failures((kind, n) for n, kind in enumerate(dict.fromkeys(kinds), 1))
    if not failures:
        return function, failures
    details = max(len(dtypes) for _, dtypes in failures)
    clear = [ops.constant(0, np.int32), *[ops.constant(0.0)] * details]

    def body(*arguments: Value) -> list[Value]:
        found = _Threader(failures, keep_counts).region(function, arguments, clear)
        return finish(found[: -len(clear)], found[-len(clear) :])

    return checked(build(body, function.parameter_types, function.name)), failures


def _is_sound(status: Status) -> Value:
    return status[0].eq(0)


def _needs_status(op: ops.Op) -> bool:
    """Whether an op can fail, can be seen to run, or may never end on meaningless operands."""
    if op.has_effects or isinstance(op, ops.While):
        return True
    if isinstance(op, ops.For) and op.bound is None:
        return True
    return any(_needs_status(each.op) for region in op.regions for each in region.instructions)


def _after_check(number: int, holds: Value, details: Values, status: Status) -> Status:
    if not holds.size:
        return status
    if holds.ndim and details:
        # The first failure is found by a plain minimum, which vectorises better than an argmin.
        flat = ops.reshape(holds, [holds.size])
        places = ops.Iota(flat.type.with_dtype(np.int32 if flat.size < 2**31 else np.int64), 0)()
        first = ops.reduce(ops.ReduceMin, ops.select(flat, flat.size, places))
        details = [ops.row(ops.reshape(x, flat.shape), ops.convert(first, int)) for x in details]
        holds = first.eq(flat.size)
    stays = ops.reduce(ops.ReduceAnd, holds) | status[0].ne(0)
    report: list[Value | int] = [number, *(ops.convert(x, np.float64) for x in details)]
    changed = [ops.select(stays, old, new) for old, new in zip(status, report, strict=False)]
    return [*changed, *status[len(changed) :]]


class _Threader:
    """Each method emits its part of the function, and returns its results and then the status."""

    def __init__(self, failures: Failures, keep_counts: bool) -> None:
        self._failures, self._keep_counts = failures, keep_counts
        self._callees: dict[Function, Function] = {}

    def region(self, function: Function, arguments: Values, status: Status) -> list[Value]:
        def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
            nonlocal status
            op = instruction.op
            if isinstance(op, ops.Check):
                number = self._failures[_kind(op, operands)]
                status = _after_check(number, operands[0], operands[1:], status)
                return ()
            is_clear = status[0].constant is not None and not status[0].constant
            if not _needs_status(op) or (is_clear and not op.has_effects):
                return None
            if not op.regions:  # A call into Python, whose first operand says where to make it.
                return op.emit(ops.select(_is_sound(status), operands[0], False), *operands[1:])
            found, count = self._control(op, operands, status), len(instruction.results)
            status = found[count:] or status
            return found[:count]

        return [*inline(function, arguments, visit), *status]

    def _control(self, op: ops.Op, operands: Values, status: Status) -> list[Value]:
        """An op without effects only reads the status, so it is left off that op's results."""

        def run(region: Function, arguments: Values, now: Status) -> list[Value]:
            found = self.region(region, arguments, now)
            return found if op.has_effects else found[: len(region.results)]

        if isinstance(op, ops.If):
            arms = (functools.partial(run, arm, operands[1:], status) for arm in op.regions)
            return ops.branch(operands[0], *arms)
        if isinstance(op, ops.Call):
            count, inputs = len(operands), [*operands, *status]
            if op.callee not in self._callees:
                self._callees[op.callee] = build(
                    lambda *xs: run(op.callee, xs[:count], xs[count:]),
                    types_of(inputs),
                    op.callee.name,
                )
            return list(replace(op, callee=self._callees[op.callee]).emit(*inputs))
        assert isinstance(op, ops.Loop), f"{op.name} must be expanded first"
        size, invariants = op.state.stop, operands[op.state.stop :]
        state = [*operands[op.state], *(status if op.has_effects else ())]

        def step(*now: Value) -> list[Value]:
            return run(op.body, [*now[:size], *invariants], now[size:] or status)

        if isinstance(op, ops.For):
            return self._counted(op, operands[0], step, state, status)
        assert isinstance(op, ops.While)

        def test(*now: Value) -> list[Value]:
            holds, *after = self.region(op.test, [*now[:size], *invariants], now[size:] or status)
            return [holds & _is_sound(after), *now[:size], *(after if op.has_effects else ())]

        if not op.test.has_effects:
            return ops.while_loop(lambda *now: test(*now)[:1], step, state, op.policy)
        # A test cannot change the state, so it runs at the end of the body and leaves a flag.
        return ops.while_loop(
            lambda flag, *_: [flag], lambda _, *now: test(*step(*now)), test(*state), op.policy
        )[1:]

    def _counted(
        self, op: ops.For, count: Value, step: ops.Body, state: list[Value], status: Status
    ) -> list[Value]:
        if self._keep_counts and count.constant is not None:
            return ops.loop_like(op, [count], step, state)
        if self._keep_counts or not op.has_effects:
            return ops.loop_like(op, [ops.select(_is_sound(status), count, 0)], step, state)
        return ops.while_loop(
            lambda trip, *now: [(trip < count) & _is_sound(now[op.state_size :])],
            lambda trip, *now: [trip + 1, *step(trip, *now)],
            [ops.index_constant(0), *state],
            op.policy,
        )[1:]
