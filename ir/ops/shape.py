"""Ops that rearrange a whole tensor."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from zymase.ir import (
    INDEX,
    Array,
    Flags,
    Shape,
    TensorType,
    Value,
    Values,
    compact,
    inverse,
    ops,
    other_axes,
)
from zymase.ir.constants import constant
from zymase.ir.index_maps import Index, IndexMap, Opaque, reshape_groups, with_index
from zymase.ir.ops.base import ALL, SingleOp, Tangents
from zymase.ir.ops.families import Copy, Permutation, View
from zymase.ir.syntax import Signature, int_list


def shifted(axes: Iterable[int]) -> tuple[int, ...]:
    """Where `axes` stand once a batch axis is put in front."""
    return tuple(axis + 1 for axis in axes)


class Iota(SingleOp):
    """Each element is its own position along `axis`."""

    name = "stablehlo.iota"
    trivial = True
    differentiable = False
    type: TensorType
    axis: int

    def infer(self) -> TensorType:
        self.require(0 <= self.axis < self.type.ndim, "no such axis")
        return self.type

    def index_map(self, y: Shape, *operands: Shape) -> IndexMap:
        return ()

    def resized(self, axis: int, shape: Shape) -> Self:
        return replace(self, type=self.type.with_shape(shape))

    def evaluate(self) -> Any:
        line = np.arange(self.type.shape[self.axis]).astype(self.type.dtype)
        return BroadcastInDim(self.type.shape, (self.axis,)).evaluate(line)

    def fold(self, arrays: Sequence[Array], types: Sequence[TensorType]) -> None:
        """Never: the structure of seeds and masks stays visible to the passes."""

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        return f"{self.name} dim = {self.axis} : {self.type}"


class Blank(SingleOp):
    """Room for a tape, or for dead lanes. What is not written does not count, and may be unset."""

    name = "zymase.blank"
    differentiable = False
    type: TensorType

    def infer(self) -> TensorType:
        return self.type

    def evaluate(self) -> Any:
        return np.zeros(*self.type)

    def fold(self, arrays: Sequence[Array], types: Sequence[TensorType]) -> None:
        """Never."""

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        zero = {"b": "false", "c": "(0.0, 0.0)", "i": "0", "u": "0"}.get(
            self.type.dtype.kind, "0.0"
        )
        return f"stablehlo.constant {{{self.name}}} dense<{zero}> : {self.type}"


class BroadcastInDim(View):
    """Operand axis `i` becomes result axis `axes[i]`. The axes ascend and keep their lengths."""

    name = "stablehlo.broadcast_in_dim"
    shape: Shape
    axes: tuple[int, ...]

    def infer(self, x: TensorType) -> TensorType:
        kept = [axis for axis in range(len(self.shape)) if axis in self.axes]
        self.require(kept == list(self.axes), "the axes must ascend")
        self.require(x.shape == tuple(self.shape[axis] for axis in kept), "lengths differ")
        return TensorType(self.shape, x.dtype)

    @property
    def new_axes(self) -> tuple[int, ...]:
        return other_axes(len(self.shape), self.axes)

    def index_map(self, y: Shape, *operands: Shape) -> IndexMap:
        return (tuple(map(Index, self.axes)),)

    def resized(self, axis: int, shape: Shape) -> Self:
        return replace(self, shape=shape)

    def evaluate(self, x: Array) -> Any:
        return np.broadcast_to(np.expand_dims(x, self.new_axes), self.shape)

    def adjoint(self, index: int, cotangent: Value, x: Value) -> Value:
        return ops.reduce_sum(cotangent, self.new_axes)

    def batch(self, x: Value) -> Value:
        return BroadcastInDim((x.shape[0], *self.shape), (0, *shifted(self.axes)))(x)

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        return f"{self.name} {operands[0]}, dims = {int_list(self.axes)} : {signature}"


class Reshape(Permutation):
    name = "stablehlo.reshape"
    shape: Shape

    def infer(self, x: TensorType) -> TensorType:
        self.require(math.prod(self.shape) == x.size, "sizes differ")
        return TensorType(self.shape, x.dtype)

    def index_map(self, y: Shape, *operands: Shape) -> IndexMap:
        (x,) = operands
        if 0 in x:
            return ((Opaque(tuple(range(len(y)))),) * len(x),)
        indices: list[Index | Opaque] = [Opaque()] * len(x)
        for old, new in reshape_groups(x, y):
            for axis in old:
                indices[axis] = Index(new[0]) if len(old) == len(new) == 1 else Opaque(tuple(new))
        return (tuple(indices),)

    def resized(self, axis: int, shape: Shape) -> Self:
        return replace(self, shape=shape)

    def evaluate(self, x: Array) -> Any:
        return x.reshape(self.shape)

    def fold(self, arrays: Sequence[Array], types: Sequence[TensorType]) -> Sequence[Any] | None:
        same_axes = [n for n in arrays[0].shape if n != 1] == [n for n in self.shape if n != 1]
        if same_axes or compact(arrays[0]).size == 1:
            return self.run(*arrays)
        return SingleOp.fold(self, arrays, types)  # NumPy may have to copy.

    def adjoint(self, index: int, cotangent: Value, x: Value) -> Value:
        return reshape(cotangent, x.shape)

    def batch(self, x: Value) -> Value:
        return reshape(x, (x.shape[0], *self.shape))

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        return f"{self.name} {operands[0]} : {signature}"


class Transpose(Permutation):
    """Result axis `i` is operand axis `permutation[i]`."""

    name = "stablehlo.transpose"
    permutation: tuple[int, ...]

    def infer(self, x: TensorType) -> TensorType:
        self.require(sorted(self.permutation) == list(range(x.ndim)), "not a permutation")
        return x.with_shape(x.shape[axis] for axis in self.permutation)

    def index_map(self, y: Shape, *operands: Shape) -> IndexMap:
        return (tuple(map(Index, inverse(self.permutation))),)

    def evaluate(self, x: Array) -> Any:
        return x.transpose(self.permutation)

    def adjoint(self, index: int, cotangent: Value, x: Value) -> Value:
        return transpose(cotangent, inverse(self.permutation))

    def batch(self, x: Value) -> Value:
        return transpose(x, (0, *shifted(self.permutation)))

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        return f"{self.name} {operands[0]}, dims = {int_list(self.permutation)} : {signature}"


class Reverse(Permutation):
    name = "stablehlo.reverse"
    axes: tuple[int, ...]

    def infer(self, x: TensorType) -> TensorType:
        self.require(len(other_axes(x.ndim, self.axes)) == x.ndim - len(self.axes), "bad axes")
        return x

    def index_map(self, y: Shape, *operands: Shape) -> IndexMap:
        indices = (Index(a, -1, n - 1) if a in self.axes else Index(a) for a, n in enumerate(y))
        return (tuple(indices),)

    def evaluate(self, x: Array) -> Any:
        return np.flip(x, self.axes)

    def adjoint(self, index: int, cotangent: Value, x: Value) -> Value:
        return self(cotangent)

    def batch(self, x: Value) -> Value:
        return Reverse(shifted(self.axes))(x)

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        return f"{self.name} {operands[0]}, dims = {int_list(self.axes)} : {signature.results[0]}"


class Concatenate(Copy):
    name = "stablehlo.concatenate"
    linear = (ALL,)
    trivial = True
    data_operands = None
    axis: int

    def infer(self, *types: TensorType) -> TensorType:
        axis = self.axis
        self.require(types and all(0 <= axis < x.ndim for x in types), "no such axis")
        rests = {(x.shape[:axis], x.shape[axis + 1 :], x.dtype) for x in types}
        self.require(len(rests) == 1, "operand types differ")
        before, after, dtype = rests.pop()
        return TensorType((*before, sum(x.shape[axis] for x in types), *after), dtype)

    def index_map(self, y: Shape, *operands: Shape) -> IndexMap:
        starts = itertools.accumulate((x[self.axis] for x in operands[:-1]), initial=0)
        return tuple(with_index(len(y), self.axis, Index(self.axis, 1, -n)) for n in starts)

    def evaluate(self, *arrays: Array) -> Any:
        return np.concatenate(arrays, self.axis)

    def reverse(
        self, cotangents: Tangents, wanted: Flags, operands: Values, results: Values
    ) -> Tangents:
        """All at once, which stays linear in the number of operands."""
        (whole,) = cotangents
        assert whole is not None
        ends = itertools.accumulate((x.shape[self.axis] for x in operands), initial=0)
        return [
            whole.moved(functools.partial(ops.slice_axis, axis=self.axis, start=start, stop=stop))
            if needed
            else None
            for (start, stop), needed in zip(itertools.pairwise(ends), wanted, strict=True)
        ]

    def batch(self, *operands: Value) -> Value:
        return Concatenate(self.axis + 1)(*operands)

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        return f"{self.name} {', '.join(operands)}, dim = {self.axis} : {signature}"


def iota(shape: Iterable[int], axis: int = 0) -> Value:
    return Iota(TensorType(tuple(shape), INDEX), axis)()


def reshape(x: Value, shape: Iterable[int]) -> Value:
    target = tuple(shape)
    return x if target == x.shape else Reshape(target)(x)


def transpose(x: Value, permutation: Iterable[int]) -> Value:
    order = tuple(permutation)
    return x if order == tuple(range(x.ndim)) else Transpose(order)(x)


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = list(other_axes(x.ndim, [source % x.ndim]))
    order.insert(destination % x.ndim, source % x.ndim)
    return transpose(x, order)


def matrix_transpose(x: Value) -> Value:
    return move_axis(x, -1, -2)


def broadcast(x: Value, shape: Iterable[int], axes: Iterable[int]) -> Value:
    """Put axis `i` of `x` at `axes[i]`, in any order, stretching those of length one."""
    target, places = tuple(shape), tuple(axes)
    kept = [axis for axis, place in enumerate(places) if x.shape[axis] == target[place]]
    x = reshape(x, [x.shape[axis] for axis in kept])
    places = tuple(places[axis] for axis in kept)
    x = transpose(x, inverse(places))
    return x if x.shape == target else BroadcastInDim(target, tuple(sorted(places)))(x)


def broadcast_to(x: Value, shape: Shape) -> Value:
    """NumPy's broadcasting."""
    return x if x.shape == shape else broadcast(x, shape, range(len(shape) - x.ndim, len(shape)))


def repeated(x: Value, count: int) -> Value:
    """`count` copies of `x` along a new leading axis."""
    return broadcast(x, (count, *x.shape), range(1, x.ndim + 1))


def concatenate(parts: Values, axis: int = 0) -> Value:
    return parts[0] if len(parts) == 1 else Concatenate(axis)(*parts)


def stack(parts: Values, axis: int = 0) -> Value:
    shape = (*parts[0].shape[:axis], 1, *parts[0].shape[axis:])
    return concatenate([reshape(part, shape) for part in parts], axis)


def as_broadcast(x: Value) -> tuple[Value, tuple[int, ...]] | None:
    """The smaller tensor that `x` repeats and the axes that it fills, if there is one."""
    if isinstance(x.op, BroadcastInDim):
        return x.operands[0], x.op.axes
    if x.constant is None or not x.size or (core := compact(x.constant)).size == x.size:
        return None
    return constant(core.squeeze()), tuple(axis for axis, n in enumerate(core.shape) if n > 1)
