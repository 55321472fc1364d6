"""Reductions, running reductions and sorting."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from zymase.ir import (
    INDEX,
    Array,
    DType,
    Shape,
    TensorType,
    Value,
    Values,
    inverse,
    ops,
    other_axes,
)
from zymase.ir.index_maps import Index, IndexMap, Opaque, aligned, with_index
from zymase.ir.ops.arithmetic import Add, Maximum, Minimum, Multiply
from zymase.ir.ops.base import ALL, SingleOp, Tangents
from zymase.ir.ops.families import Binary, Movement
from zymase.ir.ops.logic import And, Or
from zymase.ir.ops.shape import shifted
from zymase.ir.ops.tangent import Tangent, total
from zymase.ir.syntax import Signature, int_list


def identity_of(combiner: Binary, dtype: DType) -> Any:
    """The element that `combiner` leaves others unchanged by."""
    if isinstance(combiner, Maximum | Minimum):
        ends: Any = (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
        if dtype.kind in "iu":
            ends = (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return dtype.type(ends[isinstance(combiner, Minimum)])
    return (
        ~dtype.type(0) if isinstance(combiner, And) else dtype.type(isinstance(combiner, Multiply))
    )


class Reduce(SingleOp):
    """Folds the ascending `axes` away, starting from the identity of `combiner`."""

    name = "stablehlo.reduce"
    combiner: ClassVar[Binary]
    axes: tuple[int, ...]

    def infer(self, x: TensorType) -> TensorType:
        self.require([a for a in range(x.ndim) if a in self.axes] == list(self.axes), "bad axes")
        self.require(x.dtype.kind in self.combiner.kinds, "does not take this dtype")
        return x.with_shape(x.shape[axis] for axis in other_axes(x.ndim, self.axes))

    def index_map(self, y: Shape, *operands: Shape) -> IndexMap:
        order = (*other_axes(len(operands[0]), self.axes), *self.axes)
        return (tuple(map(Index, inverse(order))),)

    def evaluate(self, x: Array) -> Any:
        ufunc: Any = type(self.combiner).numpy
        return ufunc.reduce(x, self.axes, x.dtype, initial=identity_of(self.combiner, x.dtype))

    def spread(self, y: Value, shape: Shape) -> Value:
        """Repeat a reduced tensor along the reduced axes."""
        return ops.broadcast(y, shape, other_axes(len(shape), self.axes))

    def batch(self, x: Value) -> Value:
        return type(self)(shifted(self.axes))(x)

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        """The printer supplies the identity as a second operand."""
        return (
            f"{self.name}({operands[0]} init: {operands[1]}) applies {self.combiner.name} "
            f"across dimensions = {int_list(self.axes)} : {signature}"
        )


class ReduceSum(Reduce, Movement):
    combiner = Add()

    def adjoint(self, index: int, cotangent: Value, x: Value) -> Value:
        return self.spread(cotangent, x.shape)


class OrderedSum(SingleOp):
    """`start + terms[0] + terms[1] + ...`, rounded after each addition as a loop would be."""

    name = "zymase.ordered_sum"
    linear = (ALL,)

    def infer(self, start: TensorType, terms: TensorType) -> TensorType:
        self.require(terms.ndim and terms == start.stacked(terms.shape[0]), "the shapes differ")
        return start

    def index_map(self, y: Shape, *operands: Shape) -> IndexMap:
        return aligned(len(y)), (Index(len(y)), *aligned(len(y)))

    def evaluate(self, start: Array, terms: Array) -> Any:
        return np.add.accumulate(np.concatenate([start[None], terms]))[-1]

    def jvp(self, tangents: Tangents, y: Value, *_: Value) -> Tangent | None:
        start, terms = tangents
        return total([start, terms and terms.moved(ReduceSum((0,)))])

    def vjp(self, index: int, cotangent: Tangent, y: Value, _: Value, terms: Value) -> Tangent:
        return cotangent.moved(lambda x: ops.repeated(x, terms.shape[0])) if index else cotangent

    def batch(self, start: Value, terms: Value) -> Value:
        return self(start, ops.transpose(terms, (1, 0, *range(2, terms.ndim))))


class ReduceProd(Reduce):
    combiner = Multiply()

    def decompose(self, *operands: Value) -> Values:
        """A tree of products, whose derivatives of all orders are right at zeros."""
        (x,) = operands
        shape, count = self.infer(x.type).shape, math.prod(x.shape[axis] for axis in self.axes)
        x = ops.transpose(x, (*self.axes, *other_axes(x.ndim, self.axes)))
        x = ops.reshape(x, (count, *shape))
        while (count := x.shape[0]) != 1:
            half = max((count + 1) // 2, 1)
            x = ops.pad_axis(x, 0, 0, 2 * half - count, 1)
            x = ops.slice_axis(x, 0, 0, half) * ops.slice_axis(x, 0, half, 2 * half)
        return (ops.reshape(x, shape),)


class _ReduceExtremum(Reduce):
    """Tied elements share the derivative equally."""

    def _shares(self, x: Value, y: Value) -> Value:
        hits = ops.convert(x.eq(self.spread(y, x.shape)) | x.ne(x), x.dtype)
        return hits / self.spread(reduce_sum(hits, self.axes), x.shape)

    def jvp(self, tangents: Tangents, y: Value, x: Value) -> Tangent:
        assert tangents[0] is not None
        return (tangents[0] * self._shares(x, y)).moved(ReduceSum(self.axes))

    def vjp(self, index: int, cotangent: Tangent, y: Value, x: Value) -> Tangent:
        return cotangent.moved(lambda t: self.spread(t, x.shape)) * self._shares(x, y)


class ReduceMax(_ReduceExtremum):
    combiner = Maximum()


class ReduceMin(_ReduceExtremum):
    combiner = Minimum()


class ReduceAnd(Reduce):
    combiner = And()
    differentiable = False


class ReduceOr(Reduce):
    combiner = Or()
    differentiable = False


class CumulativeSum(Movement):
    name = "zymase.cumulative_sum"
    cheap = False
    axis: int
    backwards: bool = False

    def infer(self, x: TensorType) -> TensorType:
        self.require(0 <= self.axis < x.ndim, "no such axis")
        return x

    def index_map(self, y: Shape, *operands: Shape) -> IndexMap:
        return (with_index(len(y), self.axis, Opaque((self.axis,))),)

    def evaluate(self, x: Array) -> Any:
        flipped = (self.axis,) if self.backwards else ()
        return np.flip(np.cumsum(np.flip(x, flipped), self.axis, x.dtype), flipped)

    def adjoint(self, index: int, cotangent: Value, x: Value) -> Value:
        return replace(self, backwards=not self.backwards)(cotangent)

    def batch(self, x: Value) -> Value:
        return replace(self, axis=self.axis + 1)(x)


class ArgSort(SingleOp):
    """The stable order of the last axis. NaN sorts last, and the two zeros are equal."""

    name = "zymase.argsort"
    differentiable = False
    cheap = False

    def infer(self, x: TensorType) -> TensorType:
        self.require(x.ndim and x.dtype.kind != "c", "takes a real tensor with at least one axis")
        return x.with_dtype(INDEX)

    def evaluate(self, x: Array) -> Any:
        return np.argsort(x, kind="stable")

    def batch(self, x: Value) -> Value:
        return self(x)


def reduce(op: type[Reduce], x: Value, axes: Iterable[int] | None = None) -> Value:
    chosen = tuple(range(x.ndim) if axes is None else sorted(axes))
    return op(chosen)(x) if chosen else x


def reduce_sum(x: Value, axes: Iterable[int] | None = None) -> Value:
    return reduce(ReduceSum, x, axes)
