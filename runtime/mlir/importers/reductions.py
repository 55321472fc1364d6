"""Reductions with any body, over axes and over windows.

StableHLO leaves the order of a reduction open, so a body is applied as a tree, to whole tensors.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from zymase.ir import Value, Values, ops, other_axes
from zymase.ir.builder import Closure, closure
from zymase.runtime.mlir.importers import bodies
from zymase.runtime.mlir.importers.indexing import scattered
from zymase.runtime.mlir.importers.own import op_classes
from zymase.runtime.mlir.importers.shapes import padded
from zymase.runtime.mlir.node import Node, imports

_LONGEST_UNFOLDED = 16
"""Overlapping windows up to this long are laid out side by side."""


def _reduction(body: Closure) -> type[ops.Reduce] | None:
    op = bodies.binary_op(body)
    kinds = (cls for cls in op_classes() if issubclass(cls, ops.Reduce))
    return next((cls for cls in kinds if op and getattr(cls, "combiner", None) == op), None)


def _is_identity(body: Closure, start: Value) -> bool:
    cls = _reduction(body)
    return bool(cls and start.splat == ops.identity_of(cls.combiner, start.dtype))


def _fold(body: Closure, xs: Values, axes: Sequence[int]) -> Values:
    """Fold axes that are not empty away, joining neighbours."""
    if cls := _reduction(body):
        return [ops.reduce(cls, xs[0], axes)]
    kept = other_axes(xs[0].ndim, axes)
    count, shape = math.prod(xs[0].shape[a] for a in axes), [xs[0].shape[a] for a in kept]
    xs = [ops.reshape(ops.transpose(x, [*kept, *sorted(axes)]), [*shape, count]) for x in xs]
    last, tails = len(shape), []
    while count > 1:
        if count % 2:
            tails.append([ops.slice_axis(x, last, count - 1, count) for x in xs])
        count //= 2
        pairs = [ops.slice_axis(x, last, first, 2 * count, 2) for first in (0, 1) for x in xs]
        xs = bodies.apply(body, *pairs)
    for tail in reversed(tails):
        xs = bodies.apply(body, *xs, *tail)
    return [ops.reshape(x, shape) for x in xs]


def _started(body: Closure, starts: Values, xs: Values) -> Values:
    if _is_identity(body, starts[0]):
        return xs
    return bodies.apply(body, *(ops.broadcast_to(start, xs[0].shape) for start in starts), *xs)


def _split(node: Node, operands: Values) -> tuple[Values, Values]:
    """The inputs and the initial values, in the dtypes that the body takes."""
    wide = [ops.convert(x, type.dtype) for x, type in zip(operands, node.types * 2, strict=True)]
    return wide[: len(wide) // 2], wide[len(wide) // 2 :]


@imports("stablehlo.reduce")
def _reduce(node: Node, *operands: Value) -> Values:
    (xs, starts), body = _split(node, operands), node.region()
    if not xs[0].size and not _reduction(body):
        return [ops.broadcast_to(start, node.type.shape) for start in starts]
    return _started(body, starts, _fold(body, xs, node["dimensions"]))


@imports("stablehlo.map")
def _map(node: Node, *operands: Value) -> Values:
    return bodies.apply(node.region(), *operands)


class _Window(NamedTuple):
    """The windows along one axis."""

    length: int
    stride: int
    dilation: int
    steps: int

    def element(self, x: Value, axis: int, number: int) -> Value:
        """That element of each window."""
        first = number * self.dilation
        return ops.slice_axis(
            x, axis, first, first + (self.steps - 1) * self.stride + 1, self.stride
        )

    @property
    def tiles(self) -> bool:
        return self.dilation == 1 and (self.steps == 1 or self.stride == self.length)

    def unfold(self, x: Value, axis: int) -> Value:
        """`axis` becomes two: which window, and the place within it."""
        if not self.tiles:
            return ops.stack([self.element(x, axis, n) for n in range(self.length)], axis + 1)
        shape = (*x.shape[:axis], self.steps, self.length, *x.shape[axis + 1 :])
        return ops.reshape(ops.slice_axis(x, axis, 0, self.steps * self.length), shape)

    def doubled(self, body: Closure, xs: Values, axis: int) -> Values:
        """Reduce the windows by way of all runs of 2, 4, 8, ... elements."""
        total: Values = []
        for power in range(self.length.bit_length()):
            if power:
                gap, end = 2 ** (power - 1) * self.dilation, xs[0].shape[axis]
                ends = [(0, end - gap), (gap, end)]
                xs = bodies.apply(body, *(ops.slice_axis(x, axis, *e) for e in ends for x in xs))
            if self.length & 2**power:
                run = [self.element(x, axis, self.length % 2**power) for x in xs]
                total = bodies.apply(body, *total, *run) if total else run
        return total


def _windows(node: Node, counts: Sequence[int]) -> tuple[list[_Window], list[int], list[int]]:
    """The windows of each axis, and the padding below and above."""
    ones = (1,) * len(counts)
    names = ("window_dimensions", "window_strides", "window_dilations")
    padding = node["padding"].tolist() if "padding" in node else [(0, 0)] * len(counts)
    windows = list(map(_Window, *(node.get(name, ones) for name in names), counts))
    return windows, [low for low, _ in padding], [high for _, high in padding]


def _fold_windows(body: Closure, xs: Values, windows: Sequence[_Window]) -> Values:
    inner: list[int] = []
    for number, window in enumerate(windows):
        axis = number + len(inner)
        if window.length == 1 or (window.length > _LONGEST_UNFOLDED and not window.tiles):
            xs = window.doubled(body, xs, axis)
        else:
            xs = [window.unfold(x, axis) for x in xs]
            inner.append(axis + 1)
    return _fold(body, xs, inner)


@imports("stablehlo.reduce_window")
def _reduce_window(node: Node, *operands: Value) -> Values:
    (xs, starts), body = _split(node, operands), node.region()
    if not node.type.size:
        return list(map(ops.zeros, node.types))
    windows, low, high = _windows(node, node.type.shape)
    gaps = [n - 1 for n in node.get("base_dilations", [1] * len(windows))]
    if _reduction(body) is ops.ReduceSum and _is_identity(body, starts[0]) and not any(gaps):
        for axis, n in enumerate(xs[0].shape):
            if n > 1 and windows[axis] == (n, 1, 1, n) and {low[axis], high[axis]} == {0, n - 1}:
                xs = [ops.CumulativeSum(axis, backwards=not low[axis])(xs[0])]
                windows[axis], low[axis], high[axis] = _Window(1, 1, 1, n), 0, 0
    xs = [padded(x, start, low, high, gaps) for x, start in zip(xs, starts, strict=True)]
    return _started(body, starts, _fold_windows(body, xs, windows))


@imports("stablehlo.select_and_scatter")
def _select_and_scatter(node: Node, x: Value, source: Value, start: Value) -> Value:
    """Finds the flat position of each window's choice, with -1 for padding, and scatters there."""
    blank = ops.broadcast_to(ops.convert(start, node.type.dtype), (x.size,))
    if not source.size or not x.size:
        return ops.reshape(blank, x.shape)
    (windows, low, high), gaps = _windows(node, source.shape), [0] * x.ndim
    prefers, nowhere = node.region(0), ops.index_constant(-1)

    def choose(a: Value, at_a: Value, b: Value, at_b: Value) -> list[Value]:
        stays = (at_b < 0) | ((at_a >= 0) & bodies.apply(prefers, a, b)[0])
        return [ops.select(stays, a, b), ops.select(stays, at_a, at_b)]

    candidates = [
        padded(x, start, low, high, gaps),
        padded(ops.reshape(ops.iota([x.size]), x.shape), nowhere, low, high, gaps),
    ]
    chosen = _fold_windows(closure(choose, [start.type, nowhere.type] * 2), candidates, windows)[1]
    points = ops.reshape(chosen, (*chosen.shape, 1))
    (y,) = scattered(node.region(1), [blank], [ops.convert(source, blank.dtype)], points)
    return ops.reshape(y, x.shape)


@imports("stablehlo.batch_norm_inference")
def _normalized(node: Node, x: Value, *statistics: Value) -> Value:
    scale, offset, mean, variance = statistics
    gain = scale / ops.Sqrt()(variance + node["epsilon"])
    gain, offset, mean = (
        ops.broadcast(v, x.shape, [node["feature_index"]]) for v in (gain, offset, mean)
    )
    return (x - mean) * gain + offset


@imports("stablehlo.batch_norm_training")
def _batch_norm(node: Node, x: Value, scale: Value, offset: Value) -> Values:
    total, count = ops.ReduceSum(other_axes(x.ndim, [node["feature_index"]])), x.size // scale.size
    mean = total(x) / count
    centred = x - total.spread(mean, x.shape)
    variance = total(centred * centred) / count
    return _normalized(node, x, scale, offset, mean, variance), mean, variance
