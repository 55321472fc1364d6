"""Ops that are run for their side effects: checks and output."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zymase.ir import BOOL, Array, Flags, Op, TensorType, Value, Values, ops
from zymase.ir.source_lines import Located


class Effect(Op):
    """Takes `(condition, *values)`, and has no results."""

    differentiable = False

    @property
    def has_effects(self) -> bool:
        return True

    def in_lanes(self, lanes: Value, operands: Values) -> None:
        """Take effect for each entry of a leading batch axis at which `lanes` is true."""
        raise NotImplementedError

    def vectorize(self, size: int, batched: Flags, operands: Values) -> Values:
        lanes = ops.full(TensorType((size,), BOOL), True)
        self.in_lanes(lanes, ops.all_batched(size, batched, operands))
        return ()


class Check(Effect):
    """Fails the call with `error` unless the condition holds everywhere.

    The other operands have the condition's shape. Their elements at the first failure fill the
    `{}` fields of `message`.
    """

    name = "zymase.check"
    error: type[BaseException]
    message: str

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        self.require(types and types[0].dtype == BOOL, "the condition must be boolean")
        self.require(all(x.shape == types[0].shape for x in types), "shapes differ")
        return ()

    def exception(self, details: Sequence[Any]) -> BaseException:
        """The error, made without running a constructor whose signature is unknown."""
        error = self.error.__new__(self.error)
        error.args = (Located(self.message.format(*details)),)
        return error

    def run(self, *arrays: Array) -> Sequence[Any]:
        holds, *details = arrays
        if not holds.all():
            raise self.exception([detail.flat[np.argmin(holds)] for detail in details])
        return ()

    def fold(self, arrays: Sequence[Array], types: Sequence[TensorType]) -> Sequence[Any] | None:
        return () if arrays[0].all() else None

    def in_lanes(self, lanes: Value, operands: Values) -> None:
        holds, *details = operands
        self.emit(holds | ~ops.broadcast(lanes, holds.shape, [0]), *details)


class Notify(Effect):
    """Hands the values to `receiver` on the host, once for each true element of the condition.

    The condition's shape leads the shape of each value.
    """

    name = "zymase.notify"
    needs_python = True
    receiver: Callable[..., None]

    @property
    def is_ordered(self) -> bool:
        return True

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        self.require(types and types[0].dtype == BOOL, "the condition must be boolean")
        self.require(
            all(x.shape[: types[0].ndim] == types[0].shape for x in types), "shapes differ"
        )
        return ()

    def run(self, *arrays: Array) -> Sequence[Any]:
        condition, *values = map(np.asarray, arrays)
        for at in np.argwhere(condition):
            self.receiver(*(value[(*at, ...)] for value in values))
        return ()

    def fold(self, arrays: Sequence[Array], types: Sequence[TensorType]) -> None:
        """Never."""

    def in_lanes(self, lanes: Value, operands: Values) -> None:
        condition, *values = operands
        self.emit(condition & ops.broadcast(lanes, condition.shape, [0]), *values)
