"""Random draws. A generator's state is a tensor, so a draw is an op without effects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zymase.ir import Array, Flags, TensorType, Value, Values, ops
from zymase.ir.ops.base import Primitive
from zymase.ir.ops.custom import no_derivative
from zymase.ir.ops.host import TICKET, bare_call, ticket_for
from zymase.ir.syntax import Signature

_MARK = TensorType((), np.dtype(float))


class Draw(Primitive):
    """Takes `(state, *parameters)`, and gives the next state, the sample, a mark and a ticket.

    The mark is a float that nothing reads. It makes the op active if a parameter is, even where
    the sample is an integer. The ticket is zero, or that of the exception that `function` raised.
    """

    name = "zymase.draw"
    cheap = False
    needs_python = True

    function: Callable[..., tuple[Array, Any]]
    gives: TensorType
    distribution: str
    bits: str = ""
    sampler: str = ""
    """The bit generator and the routine for one element, if a kernel may call those instead.

    The parameters are then valid, and are scalars or have the sample's shape.
    """

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        self.require(types and types[0].dtype == np.uint64, "the state must be unsigned words")
        return types[0], self.gives, _MARK, TICKET

    def run(self, *arrays: Array) -> Sequence[Any]:
        try:
            return *self.function(*arrays), 0.0, 0
        except Exception as error:
            return arrays[0], np.zeros(*self.gives), 0.0, ticket_for(error)

    def fold(self, arrays: Sequence[Array], types: Sequence[TensorType]) -> Sequence[Any] | None:
        results = super().fold(arrays, types)
        return None if results is None or results[-1] else results

    def decompose(self, *operands: Value) -> Values:
        raise no_derivative(
            f"a draw from {self.distribution} has no derivative in these parameters: only a "
            "location or a scale has one. Pass it ignore_derivatives(x), or transform a "
            "standard draw"
        )

    def vectorize(self, size: int, batched: Flags, operands: Values) -> Values:
        def step(n: Value, *stacks: Value) -> list[Value]:
            given = (
                ops.row(x, n) if flag else x for x, flag in zip(operands, batched, strict=True)
            )
            return [ops.with_row(x, n, y) for x, y in zip(stacks, self.emit(*given), strict=True)]

        blank = [
            ops.zeros(y.stacked(size))
            for y in self.result_types(operands[0].type.with_shape(operands[0].shape[-1:]))
        ]
        return ops.for_loop(ops.index_constant(size), step, blank)

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        return bare_call(self, operands, signature)
