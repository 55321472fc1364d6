"""The traced array with axes of variable length, and the registry of what works on it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from zymase.ir import Array, Binding, DType, Operand, Value, ops
from zymase.tracer.arrays import conversion, indexing, registry, views
from zymase.tracer.arrays.array import ArrayBase, Kind, TracedArray, result
from zymase.tracer.arrays.ragged import chunks
from zymase.tracer.arrays.ragged.extents import (
    Extent,
    Extents,
    Run,
    live_lanes,
    moved,
    only,
    whole,
    without,
)
from zymase.tracer.arrays.registry import Use
from zymase.tracer.state import speculation
from zymase.tracer.state.lessons import here
from zymase.tracer.state.trace import current_trace, is_visible, leak
from zymase.tracer.user_code import signature_of

F = TypeVar("F", bound=Callable[..., Any])


class RaggedArray(ArrayBase):
    """`padded` has every lane. It is a view wherever NumPy's array would be one."""

    __slots__ = ("padded", "extents")

    kind = Kind.ARRAY

    def __init__(self, padded: TracedArray, extents: Extents) -> None:
        self.padded = padded
        self.extents = extents

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return np.ndarray

    @property
    def value(self) -> Value:
        return self.padded.value

    def extent(self, axis: int) -> Extent:
        return self.extents[axis] or whole(self.padded.shape[axis])

    def filled(self, fill: Operand, axes: tuple[int, ...] | None = None) -> Value:
        """With `fill` in the dead lanes of `axes`, or of all."""
        extents = self.extents if axes is None else only(self.extents, axes)
        if not any(extents):
            return self.value
        return ops.select(live_lanes(extents, self.padded.shape), self.value, fill)

    def write(self, new: Value) -> None:
        """Overwrite the live lanes."""
        old, axis = self.value, chunks.sparse_axis(self.extents)
        blended = self.extents if axis is None else without(self.extents, axis)
        if any(blended):
            new = ops.select(live_lanes(blended, old.shape), new, old)
        if axis is not None:
            whole_new = new
            (new,) = chunks.over_chunks(
                self.extents[axis],
                self.ndim,
                lambda chunk, now: [chunk.written(now, old, whole_new, axis)],
                [old],
            )
        self.padded.write(new)

    def binding(self) -> Binding:
        limits = [x.binding for extent in self.extents if extent for x in extent.operands]
        return max([self.padded.binding(), *limits])

    def packed(self, capacities: Sequence[int | None] | None = None) -> RaggedArray:
        """A view whose elements lie in the first of so many lanes. None leaves an axis as it is.

        By default each variable axis keeps its number of lanes.
        """
        view, extents = self.padded, list(self.extents)
        for axis, capacity in enumerate(
            capacities or [e.size if e else None for e in self.extents]
        ):
            if capacity is not None:
                source = self.extent(axis)
                extents[axis] = target = Run(capacity, source.length)
                if source != target:
                    shape = (*view.shape[:axis], capacity, *view.shape[axis + 1 :])
                    view = view.viewed(
                        _Moved(axis, source, target), view.type.with_shape(shape), None
                    )
        return RaggedArray(view, tuple(extents))

    def with_static_shape(self) -> TracedArray:
        """The ordinary view of the same elements. The trace is specialised on its shape."""
        view = self.padded
        for axis, extent in enumerate(self.extents):
            if extent is not None:
                view = _fixed(view, axis, extent)
        return view

    @property
    def shape(self) -> tuple[Any, ...]:
        pairs = zip(self.extents, self.padded.shape, strict=True)
        return tuple(n if e is None else TracedArray(e.length, Kind.WEAK) for e, n in pairs)

    @property
    def dtype(self) -> DType:
        return self.padded.dtype

    @property
    def ndim(self) -> int:
        return self.padded.ndim

    @property
    def size(self) -> Any:
        return functools.reduce(operator.mul, self.shape)

    T = property(np.transpose)
    real = property(lambda self: RaggedArray(self.padded.real, self.extents))
    imag = property(lambda self: RaggedArray(self.padded.imag, self.extents))

    def __len__(self) -> int:
        return len(self.with_static_shape() if self.extents[0] else self.padded)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        pairs = zip(self.extents, self.padded.shape, strict=True)
        lengths = ", ".join(f"at most {n}" if extent else str(n) for extent, n in pairs)
        return f"TracedArray({self.dtype}[{lengths}])"


@dataclass(frozen=True)
class _Moved(views.Step):
    """The same elements in other lanes."""

    axis: int
    source: Extent
    target: Run

    @property
    def operands(self) -> list[Value]:
        return self.source.operands

    def read(self, base: Value) -> Value:
        return moved(base, self.axis, self.source, self.target)

    def write(self, base: Value, new: Value) -> Value:
        live = ops.broadcast(self.source.live(), base.shape, [self.axis])
        return ops.select(live, moved(new, self.axis, self.target, self.source), base)


@dataclass(frozen=True)
class _Taken(views.Step):
    """The elements at known, distinct positions along an axis."""

    axis: int
    positions: Value

    @property
    def operands(self) -> list[Value]:
        return [self.positions]

    def read(self, base: Value) -> Value:
        picked = ops.take(ops.move_axis(base, self.axis, 0), self.positions)
        return ops.move_axis(picked, 0, self.axis)

    def write(self, base: Value, new: Value) -> Value:
        points = ops.reshape(self.positions, (self.positions.size, 1))
        base, new = (ops.move_axis(x, self.axis, 0) for x in (base, new))
        return ops.move_axis(ops.ScatterSet()(base, new, points), 0, self.axis)


def _fixed(x: TracedArray, axis: int, extent: Extent) -> TracedArray:
    if not all(map(is_visible, extent.operands)):
        raise leak()
    spans = [views.Span(0, n) for n in x.shape]
    if all(limit.binding != Binding.RUN_TIME for limit in extent.operands):
        known: list[Array] = [conversion.known_value(v, "a length") for v in extent.operands]
        if isinstance(extent, Run):
            length, first, step = map(int, known)
            spans[axis] = views.Span(first if length else 0, length, step)
            return indexing.windowed(x, spans)
        positions = ops.constant(np.flatnonzero(known[0]))
        shape = (*x.shape[:axis], positions.size, *x.shape[axis + 1 :])
        return x.viewed(_Taken(axis, positions), x.type.with_shape(shape), None)
    window = here("window")
    if (
        not isinstance(extent, Run)
        or extent.usual is None
        or extent.step.constant is None
        or speculation.is_blamed(window)
    ):
        length = int(conversion.known_value(extent.length, "the length of an array"))
        met = current_trace().lessons.outcomes.setdefault(here("length"), [])
        met += {length}.difference(met)
        if not isinstance(extent, Run) or extent.step.constant is None:
            shape = (*x.shape[:axis], length, *x.shape[axis + 1 :])
            return x.viewed(
                _Taken(axis, extent.lanes(ops.iota([length]))), x.type.with_shape(shape), None
            )
        start = extent.first if extent.first.constant is None else int(extent.first.constant)
        spans[axis] = views.Span(start if length else 0, length, int(extent.step.constant))
        return indexing.windowed(x, spans)
    problem = "a window was cut short by the end of its array. Clip its start first"
    speculation.require(extent.length.eq(extent.usual), problem, window)
    spans[axis] = views.Span(extent.first, extent.usual, int(extent.step.constant))
    return indexing.windowed(x, spans)


def lifted(x: Any) -> RaggedArray:
    """Any array, as one that might have variable axes."""
    if isinstance(x, RaggedArray):
        return x
    fixed = conversion.asarray(x)
    return RaggedArray(fixed, (None,) * fixed.ndim)


def ragged(padded: TracedArray | Value, extents: Extents) -> Any:
    """What the user gets: an ordinary traced array if no axis varies."""
    array = result(padded) if isinstance(padded, Value) else padded
    return RaggedArray(array, extents) if any(extents) else array


def handles(*functions: Any, sequences: bool = False) -> Callable[[F], F]:
    """Register a stand-in for calls with a ragged argument. It gets the function first.

    Unless it takes `sequences`, a list of ragged arrays is stacked for it. If it returns
    `NotImplemented` or lacks a keyword, the call runs on arrays with their shapes fixed.
    """

    def register(handler: F) -> F:
        signature = functools.cache(lambda: signature_of(handler))

        @registry.register(Use.RAGGED, *functions)
        def handle(function: Any, /, *arguments: Any, **options: Any) -> Any:
            try:
                signature().bind(function, *arguments, **options)
            except TypeError:
                return NotImplemented
            return handler(
                function, *(arguments if sequences else map(_stacked, arguments)), **options
            )

        return handler

    return register


def _stacked(x: Any) -> Any:
    found = conversion.traced_within(x) if type(x) in (list, tuple) else ()
    if any(isinstance(each, RaggedArray) for each in found):
        return np.stack([lifted(_stacked(item)) for item in x])
    return x
