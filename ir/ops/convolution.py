"""Convolution, in one layout.

x        (batch, *space, features)
kernel   (*window, features // groups, outputs)
result   (batch, *space, outputs)
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from zymase.ir import Array, Flags, Shape, TensorType, Value, Values, ops
from zymase.ir.ops.base import FIRST, SECOND, SingleOp, Tangents
from zymase.ir.ops.tangent import Tangent, strong_zero, total
from zymase.ir.syntax import Signature, int_list


class Sweep(NamedTuple):
    """How the kernel moves along one axis of space. Negative padding cuts elements off."""

    stride: int = 1
    low: int = 0
    high: int = 0
    input_dilation: int = 1
    kernel_dilation: int = 1

    def extents(self, length: int, window: int) -> tuple[int, int]:
        """The lengths of the input and of the kernel once they are dilated."""
        return (length - 1) * self.input_dilation + 1, (window - 1) * self.kernel_dilation + 1

    def steps(self, length: int, window: int) -> int:
        span, reach = self.extents(length, window)
        return max((self.low + span + self.high - reach) // self.stride + 1, 0)

    def towards_input(self, length: int, window: int) -> Sweep:
        """The sweep of the reversed kernel over a cotangent."""
        span, reach = self.extents(length, window)
        high = span + self.low - (self.steps(length, window) - 1) * self.stride - 1
        return Sweep(
            self.input_dilation, reach - 1 - self.low, high, self.stride, self.kernel_dilation
        )

    def towards_kernel(self, length: int, window: int) -> Sweep:
        """The sweep of a cotangent over the input."""
        span, reach = self.extents(length, window)
        high = (self.steps(length, window) - 1) * self.stride + reach - span - self.low
        return Sweep(self.kernel_dilation, self.low, high, self.input_dilation, self.stride)


def split_axis(x: Value, axis: int, count: int) -> Value:
    """`axis` becomes two, of which the first has length `count`."""
    return ops.reshape(x, (*x.shape[:axis], count, x.shape[axis] // count, *x.shape[axis + 1 :]))


def merge_axes(x: Value, axis: int) -> Value:
    """`axis` and the next become one."""
    length = math.prod(x.shape[axis : axis + 2])
    return ops.reshape(x, (*x.shape[:axis], length, *x.shape[axis + 2 :]))


class Convolution(SingleOp):
    """A cross-correlation, as in StableHLO. No tensor is empty."""

    name = "stablehlo.convolution"
    linear = (FIRST, SECOND)
    cheap = False
    sweeps: tuple[Sweep, ...]
    groups: int = 1

    def infer(self, x: TensorType, kernel: TensorType) -> TensorType:
        self.require(x.dtype == kernel.dtype and x.dtype.kind != "b", "takes numbers of one dtype")
        self.require(x.ndim == kernel.ndim == len(self.sweeps) + 2, "ranks differ")
        inputs, outputs = kernel.shape[-2:]
        self.require(x.shape[-1] == inputs * self.groups and not outputs % self.groups, "features")
        space = map(Sweep.steps, self.sweeps, x.shape[1:], kernel.shape)
        y = x.with_shape((x.shape[0], *space, outputs))
        self.require(x.size and kernel.size and y.size, "a tensor is empty")
        return y

    def evaluate(self, x: Array, kernel: Array) -> Any:
        shape = self.infer(TensorType(x.shape, x.dtype), TensorType(kernel.shape, x.dtype)).shape
        y = np.zeros((*shape[:-1], self.groups, shape[-1] // self.groups), x.dtype)
        for offsets in np.ndindex(kernel.shape[:-2]):
            seen = x
            for axis, (sweep, offset) in enumerate(zip(self.sweeps, offsets, strict=True), 1):
                at = np.arange(shape[axis]) * sweep.stride + offset * sweep.kernel_dilation
                source, between = np.divmod(at - sweep.low, sweep.input_dilation)
                inside = (between == 0) & (source >= 0) & (source < x.shape[axis])
                picked = seen.take(source, axis, mode="clip").swapaxes(axis, -1)
                seen = np.where(inside, picked, 0).swapaxes(axis, -1)
            weights = kernel[offsets].reshape(kernel.shape[-2], self.groups, -1)
            y += np.einsum("...gi,igo->...go", seen.reshape(*y.shape[:-1], -1), weights)
        return y.reshape(shape)

    def _towards_input(self, cotangent: Value, kernel: Value, shape: Shape) -> Value:
        rank = len(self.sweeps)
        turned = split_axis(ops.Reverse(tuple(range(rank)))(kernel), rank + 1, self.groups)
        turned = merge_axes(
            ops.transpose(turned, (*range(rank), rank + 2, rank + 1, rank)), rank + 1
        )
        sweeps = tuple(map(Sweep.towards_input, self.sweeps, shape[1:], kernel.shape))
        return Convolution(sweeps, self.groups)(cotangent, turned)

    def _towards_kernel(self, cotangent: Value, x: Value, shape: Shape) -> Value:
        """The batch plays the part of the features, and the features that of the batch."""
        last = x.ndim - 1
        turned = ops.transpose(split_axis(x, last, self.groups), (last + 1, *range(1, last + 1), 0))
        sweeps = tuple(map(Sweep.towards_kernel, self.sweeps, x.shape[1:], shape))
        op = Convolution(sweeps, self.groups)
        return ops.move_axis(op(merge_axes(turned, last), ops.move_axis(cotangent, 0, -2)), 0, -2)

    def _reached(self, live: Value, window: Shape, x: Shape | None = None) -> Value:
        """The positions of the result that the `live` ones of the input reach.

        Given the shape `x` of the input, it goes the other way.
        """
        last, op = live.ndim - 1, replace(self, groups=1)
        places = ops.reshape(ops.reduce_sum(live, [last]), (*live.shape[:last], 1))
        places = ops.convert(places, np.float32)
        ones = ops.full(places.type.with_shape((*window[:-2], 1, 1)), 1)
        return (op(places, ones) if x is None else op._towards_input(places, ones, x)) > 0.5

    def jvp(self, tangents: Tangents, y: Value, x: Value, kernel: Value) -> Tangent | None:
        dx, dk = tangents
        terms = [dk and Tangent(_product(lambda t, a: self(a, t), dk, x))]
        if dx is not None:
            live = None if dx.live is None else self._reached(dx.live, kernel.shape)
            terms.append(_masked(_product(self, dx, kernel), live))
        return total(terms)

    def vjp(self, index: int, cotangent: Tangent, y: Value, x: Value, kernel: Value) -> Tangent:
        live = cotangent.live
        live = None if live is None else self._reached(live, kernel.shape, x.shape)
        if not index:
            dx = _product(
                lambda t, k: self._towards_input(t, k, x.shape), cotangent, ops.conj(kernel)
            )
            return _masked(dx, live)
        x = ops.conj(x if live is None else ops.select(live, x, 0))
        return Tangent(
            _product(lambda t, a: self._towards_kernel(t, a, kernel.shape), cotangent, x)
        )

    def vectorize(self, size: int, batched: Flags, operands: Values) -> Values:
        x, kernel = operands
        last = len(self.sweeps) + 1
        if not size:
            single = [
                a.type.with_shape(a.shape[flag:]) for a, flag in zip(operands, batched, strict=True)
            ]
            return (ops.zeros(self.infer(*single).stacked(0)),)
        if not batched[1]:
            return (split_axis(self(merge_axes(x, 0), kernel), 0, size),)
        if batched[0]:
            wide = [merge_axes(ops.move_axis(a, 0, last), last) for a in operands]
            y = replace(self, groups=size * self.groups)(*wide)
            return (ops.move_axis(split_axis(y, last, size), last, 0),)
        kernel = ops.move_axis(split_axis(kernel, last + 1, self.groups), 0, last + 1)
        y = self(x, merge_axes(merge_axes(kernel, last), last))
        y = split_axis(split_axis(y, last, self.groups), last + 1, size)
        return (merge_axes(ops.move_axis(y, last + 1, 0), last + 1),)

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        space = "".join(f"{axis}, " for axis in range(len(self.sweeps)))
        strides, _, _, inputs, kernels = ([sweep[n] for sweep in self.sweeps] for n in range(5))
        padding = ", ".join(int_list([sweep.low, sweep.high]) for sweep in self.sweeps)
        return (
            f"{self.name}({', '.join(operands)}) "
            f"dim_numbers = [b, {space}f]x[{space}i, o]->[b, {space}f], "
            f"window = {{stride = {int_list(strides)}, pad = [{padding}], "
            f"lhs_dilate = {int_list(inputs)}, rhs_dilate = {int_list(kernels)}}} "
            f"{{batch_group_count = 1 : i64, feature_group_count = {self.groups} : i64}} "
            f": {signature}"
        )


def _masked(product: Value, live: Value | None) -> Tangent:
    spread = None if live is None else ops.broadcast_to(live, product.shape)
    return Tangent.masked(product, spread, cleared=False)


def _product(times: Callable[[Value, Value], Value], tangent: Tangent, factor: Value) -> Value:
    """With strong zeros, a factor that is not finite counts only where it meets a nonzero."""
    product = times(tangent.value, factor)
    if not strong_zero.get():
        return product
    finite = ops.is_finite(factor)
    clashes = times(*(ops.convert(x, np.float32) for x in (tangent.value.ne(0), ~finite)))
    return ops.select(clashes > 0.5, product, times(tangent.value, ops.select(finite, factor, 0)))
