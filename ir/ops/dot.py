"""The general tensor product."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from zymase.ir import Array, Flags, Shape, TensorType, Value, Values, ops, other_axes
from zymase.ir.core import FOLD_LIMIT
from zymase.ir.index_maps import Index, IndexMap
from zymase.ir.ops.base import FIRST, SECOND, SingleOp, Tangents
from zymase.ir.ops.tangent import Tangent, strong_zero, total
from zymase.ir.syntax import Signature, int_list

Axes: TypeAlias = tuple[int, ...]
Labels: TypeAlias = Sequence[Hashable]
"""A name for each axis of a tensor, as in `einsum`."""


class DotGeneral(SingleOp):
    """The result's axes are the batch axes, then the other axes of `a`, then those of `b`."""

    name = "stablehlo.dot_general"
    linear = (FIRST, SECOND)
    cheap = False
    contracting: tuple[Axes, Axes]
    batching: tuple[Axes, Axes] = ((), ())

    def labels(self, a_ndim: int, b_ndim: int) -> tuple[list[int], list[int], list[int]]:
        """The op as an einsum: the labels of `a`, of `b` and of the result."""
        a, b = list(range(a_ndim)), list(range(a_ndim, a_ndim + b_ndim))
        paired = [self.batching[side] + self.contracting[side] for side in (0, 1)]
        for left, right in zip(*paired, strict=True):
            b[right] = a[left]
        free = [*other_axes(a_ndim, paired[0]), *(b[n] for n in other_axes(b_ndim, paired[1]))]
        return a, b, [*self.batching[0], *free]

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        self.require(a.dtype == b.dtype and a.dtype.kind != "b", "takes numbers of one dtype")
        for left, right in (self.batching, self.contracting):
            self.require(len(left) == len(right), "unpaired axes")
        for side, x in enumerate((a, b)):
            used = self.batching[side] + self.contracting[side]
            self.require(len(other_axes(x.ndim, used)) == x.ndim - len(used), "bad axes")
        a_labels, b_labels, result = self.labels(a.ndim, b.ndim)
        lengths = dict(zip(a_labels, a.shape, strict=True))
        for label, length in zip(b_labels, b.shape, strict=True):
            self.require(lengths.setdefault(label, length) == length, "lengths differ")
        return a.with_shape(lengths[label] for label in result)

    def index_map(self, y: Shape, *operands: Shape) -> IndexMap:
        *sides, result = self.labels(*map(len, operands))
        order = [*result, *self.contracting[0]]
        return tuple(tuple(Index(order.index(label)) for label in side) for side in sides)

    def evaluate(self, a: Array, b: Array) -> Any:
        a_labels, b_labels, result = self.labels(a.ndim, b.ndim)
        return np.einsum(a, a_labels, b, b_labels, result, optimize=a.size > FOLD_LIMIT)

    def jvp(self, tangents: Tangents, y: Value, a: Value, b: Value) -> Tangent | None:
        left, right, result = self.labels(a.ndim, b.ndim)
        da, db = tangents
        return total(
            [
                da and _product(da, left, b, right, result),
                db and _product(db, right, a, left, result, tangent_first=False),
            ]
        )

    def vjp(self, index: int, cotangent: Tangent, y: Value, a: Value, b: Value) -> Tangent:
        left, right, result = self.labels(a.ndim, b.ndim)
        factor, labels, own = (a, left, right) if index else (b, right, left)
        factor = ops.conj(factor)
        if cotangent.live is not None:  # An element of `y` that was not selected may be infinite.
            needed = _reached(cotangent.live, result, factor, labels)
            factor = ops.Spare()(needed, factor, ops.zeros(factor.type))
        return _product(cotangent, result, factor, labels, own, tangent_first=not index)

    def vectorize(self, size: int, batched: Flags, operands: Values) -> Values:
        a, b = operands
        left, right, result = self.labels(a.ndim - batched[0], b.ndim - batched[1])
        left, right = [-1] * batched[0] + left, [-1] * batched[1] + right
        return (contract(a, left, b, right, [-1, *result]),)

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        parts = list(operands)
        if self.batching[0]:
            parts.append(f"batching_dims = {' x '.join(map(int_list, self.batching))}")
        parts.append(f"contracting_dims = {' x '.join(map(int_list, self.contracting))}")
        return f"{self.name} {', '.join(parts)} : {signature}"


def contract(a: Value, left: Labels, b: Value, right: Labels, result: Labels) -> Value:
    """An einsum of two tensors, in which no label repeats within a tensor or is summed alone."""
    shared = [label for label in left if label in right]
    batch = [label for label in result if label in shared]
    summed = [label for label in shared if label not in result]

    def natural(first: Labels, second: Labels) -> list[Hashable]:
        return [*batch, *(label for label in (*first, *second) if label not in shared)]

    def axes(labels: Labels) -> tuple[Axes, Axes]:
        return tuple(map(left.index, labels)), tuple(map(right.index, labels))

    if natural(right, left) == list(result) != natural(left, right):
        a, left, b, right = b, right, a, left
    product = DotGeneral(axes(summed), axes(batch))(a, b)
    return ops.transpose(product, map(natural(left, right).index, result))


def matmul(a: Value, b: Value) -> Value:
    """The product of matrices with equal leading axes."""
    batch = tuple(range(a.ndim - 2))
    return DotGeneral(((a.ndim - 1,), (b.ndim - 2,)), (batch, batch))(a, b)


def _reached(live: Value, labels: Labels, like: Value, target: Labels) -> Value:
    """Which elements of a tensor with the `target` labels meet a live one."""
    gone = [axis for axis, label in enumerate(labels) if label not in target]
    places = [target.index(label) for label in labels if label in target]
    return ops.broadcast(ops.reduce_sum(live, gone), like.shape, places)


def _product(
    tangent: Tangent,
    labels: Labels,
    factor: Value,
    factor_labels: Labels,
    result: Labels,
    tangent_first: bool = True,
) -> Tangent:
    def times(t: Value, x: Value) -> Value:
        if tangent_first:
            return contract(t, labels, x, factor_labels, result)
        return contract(x, factor_labels, t, labels, result)

    product = times(tangent.value, factor)
    if strong_zero.get():
        t, x = tangent.value, factor
        pairs = [(t.ne(0), ~ops.is_finite(x)), (~ops.is_finite(t), x.ne(0))]
        clashes = [times(*(ops.convert(flags, np.float32) for flags in pair)) for pair in pairs]
        finite = times(*(ops.select(ops.is_finite(each), each, 0) for each in (t, x)))
        product = ops.select(clashes[0] + clashes[1] > 0, product, finite)
    if tangent.live is None:
        return Tangent(product)
    return Tangent.masked(product, _reached(tangent.live, labels, product, result), cleared=False)
