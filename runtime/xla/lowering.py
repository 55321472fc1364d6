"""Turning a function without enzyme ops into one that jax can trace."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import numpy as np
from jax import lax

from zymase.ir import ops
from zymase.ir.constants import compact
from zymase.ir.core import Function, Instruction, Value
from zymase.ir.types import Array, DType
from zymase.runtime.xla import in_place
from zymase.runtime.xla.cpu.masked_products import masked_product
from zymase.runtime.xla.primitives.basic import lower
from zymase.runtime.xla.primitives.host import call_host

Status: TypeAlias = tuple[Any, ...]
"""The number of the first check that failed, or zero, followed by its details. Empty if the
program has no checks. XLA cannot raise, so this is threaded through the program."""

_EMBEDDED_CONSTANT = 4096
"""A constant with more elements is passed as an argument, to keep XLA from poring over it."""


class Lowering:
    """On jax values, maps `(*large_constants, *arguments)` to the results and the status."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._checks: dict[tuple[ops.Check, tuple[DType, ...]], int] = {}
        large: dict[Value, None] = {}
        everything = list(function.walk())
        regions = [function, *(region for each in everything for region in each.op.regions)]
        for values in [*(each.operands for each in everything), *(r.results for r in regions)]:
            for value in values:
                if value.constant is not None and compact(value.constant).size > _EMBEDDED_CONSTANT:
                    large[value] = None
        for instruction in everything:
            if isinstance(instruction.op, ops.Check):
                self._checks.setdefault(_check_key(instruction), len(self._checks) + 1)
        self._large = list(large)
        self.notifies = any(isinstance(each.op, ops.Notify) for each in everything)

    @property
    def large_constants(self) -> list[Array]:
        return [compact(value.constant) for value in self._large if value.constant is not None]

    @property
    def can_fail(self) -> bool:
        return bool(self._checks)

    def failure(self, status: Array) -> BaseException:
        op, dtypes = list(self._checks)[int(status[0]) - 1]
        return op.exception([d.type(x) for d, x in zip(dtypes, status[1:], strict=False)])

    def __call__(self, *arguments: Any) -> list[Any]:
        count = len(self._large)
        run = _Run(dict(zip(self._large, arguments[:count], strict=True)), self._checks)
        pairs = zip(arguments[count:], self._function.parameters, strict=True)
        inputs = [lax.convert_element_type(x, parameter.dtype) for x, parameter in pairs]
        width = max((1 + len(dtypes) for _, dtypes in self._checks), default=0)
        results, status = run.call(self._function, inputs, (np.float64(0),) * width)
        return [*results, jax.numpy.stack(status)] if status else results


def _check_key(instruction: Instruction) -> tuple[ops.Check, tuple[DType, ...]]:
    assert isinstance(instruction.op, ops.Check)
    return instruction.op, tuple(detail.dtype for detail in instruction.operands[1:])


class _Run:
    def __init__(self, large: dict[Value, Any], checks: dict[Any, int]) -> None:
        self._large = large
        self._checks = checks

    def _constant(self, value: Value) -> Any:
        assert value.constant is not None
        if value.splat is not None:
            return lax.broadcast(value.splat, value.shape) if value.ndim else value.splat
        core = self._large.get(value, compact(value.constant))
        return lax.broadcast_in_dim(core, value.shape, range(value.ndim))

    def call(
        self, function: Function, arguments: Sequence[Any], status: Status, token: Any = None
    ) -> tuple[list[Any], Status]:
        """Within a loop, `token` is the number of the trip."""
        values = dict(zip(function.parameters, arguments, strict=True))
        steps, waiting = (
            (function.instructions, set()) if token is None else in_place.schedule(function)
        )

        def read(value: Value) -> Any:
            if value not in values:
                values[value] = self._constant(value)
            return values[value]

        for instruction in steps:
            if isinstance(instruction, Function):
                reads = instruction
                run = functools.partial(self.call, reads, [*map(read, reads.parameters)], ())
                token, found = in_place.fenced(token, reads, run)
                values.update(zip(reads.results, found, strict=True))
                continue
            op, operands = instruction.op, [read(operand) for operand in instruction.operands]
            if not waiting.isdisjoint(instruction.results):
                operands = in_place.awaiting(token, op, operands)
            results: Sequence[Any] = ()
            if isinstance(op, ops.Check):
                status = _after_check(self._checks[_check_key(instruction)], operands, status)
            elif isinstance(op, ops.Notify):
                goes_on = operands[0] & (status[0] == 0) if status else operands[0]
                call_host(op, goes_on, *operands[1:])
            elif isinstance(op, ops.If | ops.Loop):
                watched = op.has_effects or _may_not_end(op)
                results, after = self._control(op, operands, status if watched else (), token)
                status = after if watched else status
            elif (product := masked_product(instruction, read)) is not None:
                results = (product,)
            else:
                results = lower(op, *operands)
                results = (results,) if isinstance(op, ops.SingleOp) else results
            values.update(zip(instruction.results, results, strict=True))
        return [read(result) for result in function.results], status

    def _control(
        self, op: ops.If | ops.Loop, operands: list[Any], status: Status, token: Any
    ) -> tuple[list[Any], Status]:
        """A loop stops once a check has failed: what it would wait for may never come."""
        if isinstance(op, ops.If):
            arms = (
                functools.partial(self.call, arm, operands[1:], status, token) for arm in op.regions
            )
            chosen: tuple[list[Any], Status] = lax.cond(operands[0], *arms)
            return chosen
        invariants = operands[op.state.stop :]

        def advance(state: list[Any], status: Status) -> tuple[list[Any], Status]:
            arguments = [*state[1 - op.state.start :], *invariants]
            after, status = self.call(op.body, arguments, status, state[0])
            return [state[0] + 1, *after], status

        def test(state: list[Any], status: Status) -> tuple[Any, Status]:
            if isinstance(op, ops.While):
                (holds,), status = self.call(op.test, [*state[1:], *invariants], status)
            else:
                holds = state[0] < operands[0]
            return holds & (status[0] == 0) if status else holds, status

        state = [np.int64(0), *operands[op.state]]
        if isinstance(op, ops.While) and op.test.has_effects:  # A loop's test can change nothing.

            def step(now: Any) -> Any:
                after, status = advance(now[0], now[2])
                return after, *test(after, status)

            state, _, status = lax.while_loop(
                lambda now: now[1], step, (state, *test(state, status))
            )
        else:
            if isinstance(op, ops.For) and (period := in_place.period(op)) > 1:

                def several(now: Any) -> Any:
                    return functools.reduce(lambda now, _: advance(*now), range(period), now)

                state, status = lax.while_loop(
                    lambda now: test([now[0][0] + (period - 1)], now[1])[0],
                    several,
                    (state, status),
                )
            state, status = lax.while_loop(
                lambda now: test(*now)[0], lambda now: advance(*now), (state, status)
            )
        return state[1:], status


def _may_not_end(op: ops.Op) -> bool:
    inner = (each.op for region in op.regions for each in region.walk())
    return any(isinstance(x, ops.While) or getattr(x, "bound", 0) is None for x in (op, *inner))


def _after_check(number: int, operands: list[Any], status: Status) -> Status:
    holds, *details = operands
    if not holds.size:
        return status
    if holds.ndim:
        flat = lax.reshape(holds, (holds.size,))
        if details:  # One plain reduction, which XLA vectorises as it does not an argmin.
            places = lax.iota(np.int32 if flat.size < 2**31 else np.int64, flat.size)
            first = lax.reduce_min(lax.select(flat, lax.full_like(places, flat.size), places), (0,))
            details = [
                lax.dynamic_index_in_dim(lax.reshape(x, flat.shape), first, keepdims=False)
                for x in details
            ]
        holds = first == flat.size if details else lax.reduce_and(flat, (0,))
    stays = holds | (status[0] != 0)
    report = [lax.convert_element_type(x, np.float64) for x in (number, *details)]
    changed = [lax.select(stays, old, new) for old, new in zip(status, report, strict=False)]
    return (*changed, *status[len(changed) :])
