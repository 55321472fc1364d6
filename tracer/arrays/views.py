"""The steps that lead from a storage to a view of it. A write goes back through each in turn."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from zymase.ir import Array, Shape, Value, inverse, ops


@dataclass(frozen=True)
class Step:
    def read(self, base: Value) -> Value:
        raise NotImplementedError

    def write(self, base: Value, new: Value) -> Value:
        """`base`, changed so that reading it gives `new`."""
        raise NotImplementedError

    def view(self, base: Array) -> Array:
        """The same view of a real array. Only for steps without `operands`."""
        raise NotImplementedError

    @property
    def operands(self) -> list[Value]:
        """The run-time values that the step depends on."""
        return []

    def given(self, numbers: Iterable[int]) -> Step:
        """The step once its `operands` have turned out to be `numbers`."""
        return self


class Span(NamedTuple):
    """`size` positions along one axis: the first is `start`, and they are `step` apart."""

    start: int | Value
    size: int
    step: int = 1

    def at(self, position: int | Value) -> int | Value:
        if isinstance(position, int):
            return self.start + position * self.step if position else self.start
        scaled = position if self.step == 1 else position * self.step
        return scaled + self.start if isinstance(self.start, Value) or self.start else scaled

    @property
    def lowest(self) -> int | Value:
        return self.start if self.step > 0 or not self.size else self.at(self.size - 1)

    @property
    def extent(self) -> int:
        return (self.size - 1) * abs(self.step) + 1 if self.size else 0


@dataclass(frozen=True)
class Window(Step):
    spans: tuple[Span, ...]

    @property
    def operands(self) -> list[Value]:
        return [span.start for span in self.spans if isinstance(span.start, Value)]

    def given(self, numbers: Iterable[int]) -> Window:
        starts = dict(zip(self.operands, numbers, strict=True))
        spans = (
            s._replace(start=starts[s.start]) if isinstance(s.start, Value) else s
            for s in self.spans
        )
        return Window(tuple(spans))

    @property
    def shape(self) -> Shape:
        return tuple(span.size for span in self.spans)

    def _ranges(self) -> list[range]:
        """Ascending, and relative to the dynamic block if there is one."""
        dynamic, ranges = bool(self.operands), []
        for span in self.spans:
            first = 0 if dynamic else span.lowest
            assert isinstance(first, int)
            ranges.append(range(first, first + span.extent, abs(span.step)))
        return ranges

    def _starts(self) -> list[Value]:
        lowest = (span.lowest for span in self.spans)
        return [ops.index_constant(x) if isinstance(x, int) else x for x in lowest]

    def _block(self, base: Value) -> Value:
        if not self.operands:
            return base
        return ops.DynamicSlice(tuple(span.extent for span in self.spans))(base, *self._starts())

    def _oriented(self, x: Value) -> Value:
        axes = tuple(n for n, span in enumerate(self.spans) if span.step < 0 and span.size > 1)
        return ops.Reverse(axes)(x) if axes else x

    def read(self, base: Value) -> Value:
        return self._oriented(ops.slice_ranges(self._block(base), self._ranges()))

    def write(self, base: Value, new: Value) -> Value:
        block = self._oriented(new)
        if not self.operands or any(span.extent != span.size for span in self.spans):
            block = ops.update_ranges(self._block(base), self._ranges(), block)
        return ops.DynamicUpdateSlice()(base, block, *self._starts()) if self.operands else block

    def view(self, base: Array) -> Array:
        ascending = base[tuple(slice(r.start, r.stop, r.step) for r in self._ranges())]
        return ascending[tuple(slice(None, None, -1 if s.step < 0 else 1) for s in self.spans)]


@dataclass(frozen=True)
class Reshaped(Step):
    shape: Shape

    def read(self, base: Value) -> Value:
        return ops.reshape(base, self.shape)

    def write(self, base: Value, new: Value) -> Value:
        return ops.reshape(new, base.shape)

    def view(self, base: Array) -> Array:
        return base.reshape(self.shape)


@dataclass(frozen=True)
class Transposed(Step):
    permutation: tuple[int, ...]

    def read(self, base: Value) -> Value:
        return ops.transpose(base, self.permutation)

    def write(self, base: Value, new: Value) -> Value:
        return ops.transpose(new, inverse(self.permutation))

    def view(self, base: Array) -> Array:
        return base.transpose(self.permutation)


@dataclass(frozen=True)
class Broadcast(Step):
    """Such a view is read-only."""

    shape: Shape

    def read(self, base: Value) -> Value:
        return ops.broadcast_to(base, self.shape)

    def view(self, base: Array) -> Array:
        return np.broadcast_to(base, self.shape)


@dataclass(frozen=True)
class Part(Step):
    """The real or the imaginary part."""

    imaginary: bool

    def read(self, base: Value) -> Value:
        return ops.imag(base) if self.imaginary else ops.real(base)

    def write(self, base: Value, new: Value) -> Value:
        parts = (ops.real(base), new) if self.imaginary else (new, ops.imag(base))
        return ops.Complex()(*parts)

    def view(self, base: Array) -> Array:
        return base.imag if self.imaginary else base.real


@dataclass(frozen=True)
class Strided(Step):
    """Any regular pattern in a vector, with the offset and the strides counted in elements."""

    offset: int
    shape: Shape
    strides: tuple[int, ...]

    def _points(self) -> Value:
        grid = (*self.shape, 1)
        points = ops.broadcast_to(ops.index_constant(self.offset), grid)
        for axis, stride in enumerate(self.strides):
            points += ops.iota(grid, axis) * stride
        return points

    def read(self, base: Value) -> Value:
        return ops.Gather()(base, self._points())

    def write(self, base: Value, new: Value) -> Value:
        return ops.ScatterSet()(base, new, ops.last_writes(base.shape, self._points()))

    def view(self, base: Array) -> Array:
        return as_strided(
            base[self.offset :], self.shape, [n * base.strides[0] for n in self.strides]
        )


@dataclass(frozen=True)
class Diagonal(Step):
    """The diagonal of the last two axes, which have one length."""

    def read(self, base: Value) -> Value:
        n = base.shape[-1]
        flat = ops.reshape(base, (*base.shape[:-2], n * n))
        return ops.slice_axis(flat, flat.ndim - 1, 0, n * n, n + 1)

    def write(self, base: Value, new: Value) -> Value:
        on_it = ops.iota(base.shape, base.ndim - 2).eq(ops.iota(base.shape, base.ndim - 1))
        return ops.select(on_it, ops.broadcast(new, base.shape, range(new.ndim)), base)

    def view(self, base: Array) -> Array:
        diagonal: Array = np.einsum("...ii->...i", base)
        return diagonal


def read_through(value: Value, steps: Sequence[Step]) -> Value:
    for step in steps:
        value = step.read(value)
    return value


def write_through(base: Value, steps: Sequence[Step], new: Value) -> Value:
    """`base`, changed so that reading through `steps` gives `new`."""
    if not steps:
        return new
    inner = write_through(steps[0].read(base), steps[1:], new) if steps[1:] else new
    return steps[0].write(base, inner)


def _long(shape: Shape) -> list[int]:
    return [axis for axis, n in enumerate(shape) if n != 1]


def extended(steps: tuple[Step, ...], shape: Shape, step: Step) -> tuple[Step, ...]:
    """The steps to a view of the view of `shape`. `a[i][j]` becomes one window, as `a[i, j]` is."""
    if isinstance(step, Reshaped) and steps and isinstance(steps[-1], Reshaped):
        return (*steps[:-1], step)
    earlier = steps[:-1] if steps and isinstance(steps[-1], Reshaped) else steps
    if isinstance(step, Window) and 0 not in step.shape and earlier:
        outer = earlier[-1]
        if isinstance(outer, Window):
            pairs = list(zip(_long(outer.shape), _long(shape), strict=False))
            if all(outer.shape[a] == shape[b] for a, b in pairs):
                spans = list(outer.spans)
                for a, b in pairs:
                    inner = step.spans[b]
                    spans[a] = Span(
                        spans[a].at(inner.start), inner.size, spans[a].step * inner.step
                    )
                return (*earlier[:-1], Window(tuple(spans)), Reshaped(step.shape))
    return (*steps, step)
