"""What every op defines: its types, its NumPy meaning, its syntax and its rules."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import numpy as np

from zymase.ir import Array, Flags, IRError, Op, Shape, TensorType, Value, Values, ops
from zymase.ir.core import current_scope
from zymase.ir.types import BFLOAT16

if TYPE_CHECKING:
    from zymase.ir.ops.tangent import Tangent

Tangents: TypeAlias = Sequence["Tangent | None"]
"""One entry for each operand or result. None is a symbolic zero."""

ALL, FIRST, SECOND, LAST = slice(None), slice(1), slice(1, 2), slice(-1, None)
"""Groups of operands, for `Op.linear`."""


class Primitive(Op):
    """An op that has derivative rules of its own."""

    takes_bfloat16: ClassVar[bool] = False

    def widened(self, operands: Values) -> tuple[Value, ...] | None:
        if self.takes_bfloat16 or self.regions:
            return None
        wide = [ops.convert(x, np.float32) if x.dtype == BFLOAT16 else x for x in operands]
        return tuple(ops.convert(y, BFLOAT16) if y.dtype == "f4" else y for y in self.emit(*wide))

    def forward(self, tangents: Tangents, operands: Values, results: Values) -> Tangents:
        """The tangents of the results. At least one operand has a tangent."""
        raise IRError(f"{self.name} has no forward derivative")

    def reverse(
        self, cotangents: Tangents, wanted: Flags, operands: Values, results: Values
    ) -> Tangents:
        """The cotangents of the `wanted` operands. At least one result has a cotangent."""
        raise IRError(f"{self.name} has no reverse derivative")


class SingleOp(Primitive):
    """An op with one result `y`. Its methods take the operands one by one."""

    def __call__(self, *operands: Value) -> Value:
        return current_scope().emit(self, operands)[0]

    def infer(self, *types: Any, **_: Any) -> TensorType:
        raise NotImplementedError

    def evaluate(self, *arrays: Any, **_: Any) -> Any:
        raise NotImplementedError

    def jvp(self, *arguments: Any, **_: Any) -> Tangent | None:
        """`(tangents, y, *operands)` to the tangent of `y`."""
        raise IRError(f"{self.name} has no forward derivative")

    def vjp(self, *arguments: Any, **_: Any) -> Tangent | None:
        """`(index, cotangent, y, *operands)` to the cotangent of operand `index`."""
        raise IRError(f"{self.name} has no reverse derivative")

    def batch(self, *operands: Any, **_: Any) -> Value:
        """The op over a leading axis that all operands have."""
        raise IRError(f"{self.name} cannot be batched")

    def resized(self, axis: int, shape: Shape) -> Self:
        """The op for a result of `shape`, when its operands are cut to match along `axis`."""
        return self

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        return (self.infer(*types),)

    def run(self, *arrays: Array) -> Sequence[Any]:
        return (self.evaluate(*arrays),)

    def forward(self, tangents: Tangents, operands: Values, results: Values) -> Tangents:
        return (self.jvp(tangents, results[0], *operands),)

    def reverse(
        self, cotangents: Tangents, wanted: Flags, operands: Values, results: Values
    ) -> Tangents:
        return [
            self.vjp(index, cotangents[0], results[0], *operands) if needed else None
            for index, needed in enumerate(wanted)
        ]

    def vectorize(self, size: int, batched: Flags, operands: Values) -> Values:
        return (self.batch(*all_batched(size, batched, operands)),)


def all_batched(size: int, batched: Iterable[bool], operands: Iterable[Value]) -> list[Value]:
    """Repeat the operands that lack the batch axis along it."""

    return [x if flag else ops.repeated(x, size) for x, flag in zip(operands, batched, strict=True)]
