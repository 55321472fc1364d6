"""Ops that call back into Python while the program runs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zymase.ir import BOOL, Array, Flags, Op, TensorType, Value, Values, ZymaseError, ops
from zymase.ir.ops.base import Primitive, Tangents
from zymase.ir.ops.custom import no_derivative
from zymase.ir.ops.effects import Check
from zymase.ir.syntax import Signature

TICKET = TensorType((), np.dtype(np.int32))

_MOST_UNCLAIMED = 256
_unclaimed: dict[int, BaseException] = {}
_tickets = itertools.count()


def ticket_for(error: BaseException) -> int:
    """Compiled code cannot carry an exception, so it is kept here under the returned number."""
    ticket = next(_tickets) % _MOST_UNCLAIMED + 1
    _unclaimed[ticket] = error
    return ticket


def claim(ticket: int) -> BaseException:
    return _unclaimed.pop(ticket, None) or ZymaseError("a callback has failed")


def bare_call(op: Op, operands: Sequence[str], signature: Signature) -> str:
    call = f"stablehlo.custom_call @{op.name}({', '.join(operands)})"
    return f"{call} {{has_side_effect = true}} : {signature}"


class Raise(Check):
    """A check whose one detail is a number, from which `explain` makes the error."""

    name = "zymase.raise"
    explain: Callable[[int], BaseException]

    def exception(self, details: Sequence[Any]) -> BaseException:
        return self.explain(int(details[0]))

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        return bare_call(self, operands, signature)


def raise_unless_zero(number: Value, explain: Callable[[int], BaseException]) -> None:
    Raise(Exception, "", explain).emit(number.eq(0), number)


class Callback(Primitive):
    """Takes `(condition, *values)`, and calls `function` for each true element of the condition.

    The condition's shape leads that of each value and result. Results are zero where there was no
    call. The last result is zero, or the ticket of the exception that ended the calls.
    """

    takes_bfloat16 = True
    name = "zymase.callback"
    needs_python = True
    cheap = False
    function: Callable[..., Sequence[Any]]
    gives: tuple[TensorType, ...]
    again: Callable[..., Sequence[Any]] | None = None
    """What to call in its place when a derivative runs the op a second time."""
    problem: str = (
        "a callback has no derivative. Give the function around it a rule with custom_jvp, "
        "custom_vjp or implicit, or pass it ignore_derivatives(x). "
        "Reverse mode also differentiates what a jvp rule does to its tangents"
    )

    @property
    def has_effects(self) -> bool:
        return True

    @property
    def is_ordered(self) -> bool:
        return True

    @property
    def evaluable(self) -> bool:
        return False

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        self.require(types and types[0].dtype == BOOL, "the condition must be boolean")
        lead = types[0].shape
        self.require(all(x.shape[: len(lead)] == lead for x in types), "shapes differ")
        return tuple(y.with_shape((*lead, *y.shape)) for y in (*self.gives, TICKET))

    def run(self, *arrays: Array) -> Sequence[Any]:
        condition, *values = map(np.asarray, arrays)
        *results, tickets = (
            np.zeros(condition.shape + y.shape, y.dtype) for y in (*self.gives, TICKET)
        )
        for at in map(tuple, np.argwhere(condition)):
            try:
                returned = self.function(*(value[(*at, ...)] for value in values))
            except BaseException as error:
                tickets[at] = ticket_for(error)
                break
            for result, part in zip(results, returned, strict=True):
                result[at] = part
        return [*results, tickets]

    def forward(self, *_: Any, **__: Any) -> Tangents:
        raise no_derivative(self.problem)

    reverse = forward

    def in_lanes(self, lanes: Value, batched: Flags, operands: Values) -> Values:
        """Call for the entries of a leading batch axis at which `lanes` is true."""
        if any(batched):
            condition, *values = ops.all_batched(lanes.size, batched, operands)
            return self.emit(condition & ops.broadcast(lanes, condition.shape, [0]), *values)
        condition, *values = operands
        reached = ops.broadcast_to(ops.reduce(ops.ReduceOr, lanes), condition.shape)
        return self.emit(condition & reached, *values)

    def vectorize(self, size: int, batched: Flags, operands: Values) -> Values:
        return self.emit(*ops.all_batched(size, batched, operands))

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        return bare_call(self, operands, signature)
