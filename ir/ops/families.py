"""Families of ops. Passes ask which family an op is in, and never list ops.

A family also derives both derivative modes, and batching, from one small rule.

    Elementwise: Unary, Binary
    Movement: Update, Copy
        Copy: View, Read
            Read: Extract, Permutation (also a View)
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from zymase.ir import Array, Operand, Shape, TensorType, Value, compact, ops
from zymase.ir.core import FOLD_LIMIT
from zymase.ir.index_maps import IndexMap, aligned
from zymase.ir.ops.base import FIRST, SingleOp, Tangents
from zymase.ir.ops.tangent import Tangent, moved_together, total
from zymase.ir.syntax import Signature


class Elementwise(SingleOp):
    """Operands and result have one shape. A subclass gives `numpy` and `partial`."""

    arity: ClassVar[int] = 1
    kinds: ClassVar[str] = "fc"
    """The dtype kinds that the op takes."""
    numpy: ClassVar[Callable[..., Any]]

    def partial(self, *arguments: Any, **_: Any) -> Operand | None:
        """`(index, y, *operands)` to the derivative of `y` in that operand, or None for zero."""
        raise NotImplementedError

    def infer(self, *types: Any, **_: Any) -> TensorType:
        if len(types) != self.arity or types.count(types[0]) != self.arity:
            self.require(False, f"takes {self.arity} of one type, not {list(map(str, types))}")
        x: TensorType = types[0]
        self.require(x.dtype.kind in self.kinds, "does not take this dtype")
        return x

    def evaluate(self, *arrays: Any, **_: Any) -> Any:
        return type(self).numpy(*arrays)

    def fold(self, arrays: Sequence[Array], types: Sequence[TensorType]) -> Sequence[Any] | None:
        cores = [compact(array) for array in arrays]
        size = math.prod(np.broadcast_shapes(*(core.shape for core in cores)))
        if not self.evaluable or size > max(FOLD_LIMIT, *(core.size for core in cores)):
            return None
        return (np.broadcast_to(np.asarray(self.evaluate(*cores), types[0].dtype), types[0].shape),)

    def index_map(self, y: Shape, *operands: Shape) -> IndexMap:
        return (aligned(len(y)),) * len(operands)

    def jvp(self, tangents: Tangents, y: Value, *operands: Any, **_: Any) -> Tangent | None:
        terms = []
        for index, tangent in enumerate(tangents):
            if tangent is not None and (factor := self.partial(index, y, *operands)) is not None:
                terms.append(tangent * factor)
        return total(terms)

    def vjp(
        self, index: int, cotangent: Tangent, y: Value, *operands: Any, **_: Any
    ) -> Tangent | None:
        factor = self.partial(index, y, *operands)
        if factor is None:
            return None
        return cotangent * (ops.conj(factor) if isinstance(factor, Value) else factor)

    def batch(self, *operands: Value) -> Value:
        return self(*operands)

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        head = f"{self.name} {', '.join(operands)}"
        if self.name.startswith("chlo."):
            return f"{head} : {', '.join(map(str, signature.operands))} -> {signature.results[0]}"
        if not self.name.startswith("stablehlo."):
            return super().syntax(operands, signature)
        uniform = len({*signature.operands, *signature.results}) == 1
        return f"{head} : {signature.results[0] if uniform else signature}"


class Unary(Elementwise):
    def derivative(self, x: Value, y: Value) -> Operand | None:
        """`dy/dx`. Expressed through `y` where possible, it is cheap to differentiate again."""
        raise NotImplementedError

    def partial(self, index: int, y: Value, x: Value) -> Operand | None:
        return self.derivative(x, y)


class Binary(Elementwise):
    arity = 2
    commutative: ClassVar[bool] = False


class Movement(SingleOp):
    """Moves, repeats or adds up elements of its first operands; any others are indices.

    Such an op is its own derivative. Its rules work for every dtype, because they are applied
    to the masks of tangents too, where adding means "or".
    """

    data_operands: ClassVar[int | None] = 1
    """How many operands are moved. None means all."""
    linear: ClassVar[tuple[slice, ...]] = (FIRST,)

    def adjoint(self, *arguments: Any, **_: Any) -> Value:
        """`(index, cotangent, *operands)` to a cotangent. Reads only the shapes of the data."""
        raise NotImplementedError

    def jvp(self, tangents: Tangents, y: Value, *operands: Any, **_: Any) -> Tangent | None:
        count = self.data_operands or len(operands)
        indices = operands[count:]
        return moved_together(
            lambda *data: self(*data, *indices), tangents[:count], operands[:count]
        )

    def vjp(
        self, index: int, cotangent: Tangent, y: Value, *operands: Any, **_: Any
    ) -> Tangent | None:
        return cotangent.moved(lambda data: self.adjoint(index, data, *operands))


class Copy(Movement):
    """Each element of the result is a copy of one element of a data operand."""

    takes_bfloat16 = True


class Read(Copy):
    """Picks elements of its first operand, as indexing does. Any other operands are indices."""


class Extract(Read):
    """Reads part of its operand, at a cost that follows the size of that part."""


class View(Copy):
    """Has one operand and a fixed index map, so NumPy can mostly do it without copying."""

    trivial = True

    def fold(self, arrays: Sequence[Array], types: Sequence[TensorType]) -> Sequence[Any] | None:
        return self.run(*arrays)


class Permutation(View, Read):
    """Holds each element of its operand exactly once."""


class Update(Movement):
    """Gives its first operand with some elements changed by its second, and can work in place."""

    data_operands = 2
    linear: ClassVar[tuple[slice, ...]] = (slice(2),)
