"""Pure functions of other libraries, as ops. They may be repeated, moved or dropped."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zymase.ir import Array, Flags, Function, TensorType, Value, Values, ops
from zymase.ir.builder import inline
from zymase.ir.ops.base import Primitive
from zymase.ir.ops.families import Elementwise
from zymase.ir.ops.host import TICKET, bare_call, ticket_for
from zymase.ir.syntax import Signature


class Routine(Primitive):
    """Calls `function` on the host. It is a constant to derivatives: `ForeignRule` gives it some.

    The last result is zero, or the ticket of an exception. The other results are then NaN.
    """

    name = "zymase.routine"
    cheap = differentiable = False
    needs_python = True
    function: Callable[..., Sequence[Any]]
    gives: tuple[TensorType, ...]

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        return *self.gives, TICKET

    def run(self, *arrays: Array) -> Sequence[Any]:
        try:
            return *self.function(*arrays), 0
        except Exception as error:
            spoilt = (np.full(y.shape, np.nan if y.inexact else 0, y.dtype) for y in self.gives)
            return *spoilt, ticket_for(error)

    def fold(self, arrays: Sequence[Array], types: Sequence[TensorType]) -> Sequence[Any] | None:
        results = super().fold(arrays, types)
        return None if results is None or results[-1] else results

    def vectorize(self, size: int, batched: Flags, operands: Values) -> Values:
        gives = tuple(y.stacked(size) for y in self.result_types())
        return Routine(_ForEach(self, size, tuple(batched)), gives).emit(*operands)[:-1]

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        return bare_call(self, operands, signature)


@dataclass(frozen=True)
class _ForEach:
    op: Routine
    size: int
    batched: tuple[bool, ...]

    def __call__(self, *arrays: Array) -> list[Array]:
        results = [np.empty(*y.stacked(self.size)) for y in self.op.result_types()]
        for n in range(self.size):
            given = (x[n, ...] if flag else x for x, flag in zip(arrays, self.batched, strict=True))
            for result, part in zip(results, self.op.run(*given), strict=True):
                result[n] = part
        return results


class Ufunc(Elementwise):
    """`slope(index, type)` maps `(y, *operands)` to a partial derivative."""

    name = "zymase.ufunc"
    cheap = False
    needs_python = True
    function: Callable[..., Any]
    count: int
    slope: Callable[[int, TensorType], Function]

    @property
    def arity(self) -> int:  # type: ignore[override]
        return self.count

    def evaluate(self, *arrays: Any, **_: Any) -> Any:
        return np.asarray(self.function(*arrays), arrays[0].dtype)

    def partial(self, index: int, y: Value, *operands: Value) -> Value | None:
        (slope,) = inline(self.slope(index, y.type), [y, *operands])
        return None if slope.splat == 0 else ops.convert(slope, y.dtype)
