"""Translating a function into calls of `jax.lax`, which jax traces and hands to XLA."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from zymase.ir import COUNTER, Function, Instruction, Value, compact, ops
from zymase.runtime.backend import Lowered
from zymase.runtime.marks import marking, own_blame
from zymase.runtime.xla import in_place
from zymase.runtime.xla.primitives.basic import lower

_EMBEDDED_CONSTANT = 4096
"""A constant with more elements is passed as an argument, since XLA is slow to fold large ones."""


def lower_function(function: Function) -> Lowered:
    """Make a function that jax can trace. `function` must have no checks or enzyme ops."""
    everything = list(function.walk())
    regions = [function, *(region for each in everything for region in each.op.regions)]
    large = {
        x: core
        for values in [*(each.operands for each in everything), *(r.results for r in regions)]
        for x in values
        if x.constant is not None and (core := compact(x.constant)).size > _EMBEDDED_CONSTANT
    }

    def run(*arguments: Any) -> list[Any]:
        pairs = zip(arguments[len(large) :], function.parameters, strict=True)
        inputs = [lax.convert_element_type(x, parameter.dtype) for x, parameter in pairs]
        return _Emitter(dict(zip(large, arguments, strict=False))).region(function, inputs)

    return Lowered(run, list(large.values()))


class _Emitter:
    """Emits functions into the jax trace that is under way.

    Inside a loop, `token` is the trip's number, which `in_place` uses to order reads and updates.
    """

    def __init__(self, large: dict[Value, Any]) -> None:
        self._large = large
        self._callees: dict[Function, Callable[..., list[Any]]] = {}

    def _constant(self, value: Value) -> Any:
        assert value.constant is not None
        if value.splat is not None:
            return lax.broadcast(value.splat, value.shape) if value.ndim else value.splat
        core = self._large.get(value, compact(value.constant))
        return lax.broadcast_in_dim(core, value.shape, range(value.ndim))

    def region(self, function: Function, arguments: Sequence[Any], token: Any = None) -> list[Any]:
        values = dict(zip(function.parameters, arguments, strict=True))
        steps, waiting = (
            (function.instructions, set()) if token is None else in_place.schedule(function)
        )

        def read(value: Value) -> Any:
            if value not in values:
                values[value] = self._constant(value)
            return values[value]

        for step in steps:
            if isinstance(step, Function):
                run = functools.partial(self.region, step, [*map(read, step.parameters)])
                token, results = in_place.fenced(token, step, run)
            else:
                operands = [read(operand) for operand in step.operands]
                if not waiting.isdisjoint(step.results):
                    operands = in_place.awaiting(token, step.op, operands)
                results = self._instruction(step, operands, token)
            values.update(zip(step.results, results, strict=True))
        return [read(result) for result in function.results]

    def _instruction(self, instruction: Instruction, operands: list[Any], token: Any) -> Any:
        op = instruction.op
        if isinstance(op, ops.If):
            arms = (functools.partial(self.region, arm, operands[1:], token) for arm in op.regions)
            return lax.cond(operands[0], *arms)
        if isinstance(op, ops.Loop):
            return self._loop(op, operands, _counts_trips(instruction))
        if isinstance(op, ops.Call):
            if op.callee not in self._callees:  # Under `jit`, jax traces and lowers it only once.
                self._callees[op.callee] = jax.jit(functools.partial(self.region, op.callee))
            return self._callees[op.callee](operands, token)
        if marks := marking.get():
            with jax.named_scope(f"zymase_mark_{marks.number(own_blame(instruction))}"):
                results = lower(op, *operands)
        else:
            results = lower(op, *operands)
        return [results] if isinstance(op, ops.SingleOp) else results

    def _loop(self, op: ops.Loop, operands: list[Any], has_counter: bool) -> list[Any]:
        """The trip's number leads XLA's state. It is added, unless the loop `has_counter`."""
        invariants, added = operands[op.state.stop :], int(not has_counter)

        def advance(state: list[Any]) -> list[Any]:
            after = self.region(op.body, [*state[added - op.state.start :], *invariants], state[0])
            return after if has_counter else [state[0] + 1, *after]

        def test(state: list[Any]) -> Any:
            if isinstance(op, ops.While):
                return self.region(op.test, [*state[added:], *invariants])[0]
            return state[0] < operands[0]

        state = [*[np.int64(0)] * added, *operands[op.state]]
        if not (isinstance(op, ops.While) and op.test.has_effects):
            return lax.while_loop(test, advance, state)[added:]

        def step(now: tuple[list[Any], Any]) -> tuple[list[Any], Any]:
            return (after := advance(now[0])), test(after)

        # The test calls into Python, so it moves to the end of the body.
        return lax.while_loop(lambda now: now[1], step, (state, test(state)))[0][added:]


def _counts_trips(loop: Instruction) -> bool:
    """Whether this is a `While` whose first state starts at zero and goes up by one."""
    op, operands, _, _ = loop
    if isinstance(op, ops.While) and op.state_size and operands[0].type == COUNTER:
        match op.body.results[0]:
            case Value(ops.Add(), [x, step]) if x is op.body.parameters[0]:
                return bool(operands[0].splat == 0 and step.splat == 1)
    return False
