"""Reading and writing `x[key]`. Basic indices make views; integer arrays gather and scatter."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from zymase.ir import INDEX, Binding, Shape, Value, inverse, ops, other_axes
from zymase.tracer.arrays import array as arrays
from zymase.tracer.arrays import conversion, doubts, layout
from zymase.tracer.arrays.constants import from_constant, is_weak
from zymase.tracer.arrays.views import Reshaped, Span, Window
from zymase.tracer.state.bounds import affine, bounds
from zymase.tracer.state.checks import check

_FEW_POINTS = 32
_INVALID = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) "
    "and integer or boolean arrays are valid indices"
)


class VariableShape(Exception):
    """The shape of `x[key]` depends on run-time values."""


class Selection(NamedTuple):
    """A basic view, and the points that integer arrays pick from some of its axes."""

    view: arrays.TracedArray
    axes: tuple[int, ...] = ()
    points: Value | None = None
    place: int = 0
    """Where the grid of points stands among the result's axes."""
    is_element: bool = False

    @property
    def shape(self) -> Shape:
        rest = [self.view.shape[axis] for axis in other_axes(self.view.ndim, self.axes)]
        grid = () if self.points is None else self.points.shape[:-1]
        return (*rest[: self.place], *grid, *rest[self.place :])

    @property
    def strides(self) -> layout.Strides | None:
        """Of the copy that NumPy makes: the grid is slowest, and the rest lies as in the view."""
        if self.points is None:
            return None
        grid, own = self.points.ndim - 1, self.view.element_strides
        rest = layout.axis_order(tuple(own[axis] for axis in other_axes(len(own), self.axes)))
        rest = [n if n < self.place else n + grid for n in rest]
        return layout.packed(self.shape, [*range(self.place, self.place + grid), *rest])

    def _orders(self) -> tuple[list[int], list[int]]:
        """The transposes from the view to a gather's operand, and from a gather to the result."""
        assert self.points is not None
        grid, ndim = self.points.ndim - 1, len(self.shape)
        shuffle = [*range(grid, grid + self.place), *range(grid), *range(grid + self.place, ndim)]
        return [*self.axes, *other_axes(self.view.ndim, self.axes)], shuffle

    def read(self) -> Value:
        if self.points is None:
            return self.view.value
        front, shuffle = self._orders()
        picked = ops.Gather()(ops.transpose(self.view.value, front), self.points)
        return ops.transpose(picked, shuffle)

    def write(self, new: Value, scatter: ops.Scatter | None = None) -> None:
        """Overwrite the selection, or join `new` into it with `scatter`."""
        if self.points is not None:
            front, shuffle = self._orders()
            base = ops.transpose(self.view.value, front)
            points = self.points if scatter else _last_writes(base.shape, self.points)
            updates = ops.transpose(new, inverse(shuffle))
            new = ops.transpose(
                (scatter or ops.ScatterSet())(base, updates, points), inverse(front)
            )
        elif scatter:
            new = scatter(self.view.value, new, ops.constant(np.zeros(0, INDEX)))
        self.view.write(new)


def _last_writes(shape: Shape, points: Value) -> Value:
    """Like `ops.last_writes`, but without a sort for points that are known or few."""
    count, depth = math.prod(points.shape[:-1]), points.shape[-1]
    if count <= 1 or not depth or (points.binding != Binding.CONSTANT and count > _FEW_POINTS):
        return ops.last_writes(shape, points)
    if points.binding != Binding.CONSTANT:
        listed, pairs = ops.reshape(points, (count, depth)), (count, count, depth)
        agree = ops.broadcast(listed, pairs, [0, 2]).eq(ops.broadcast(listed, pairs, [1, 2]))
        later = ops.constant(np.triu(np.ones((count, count), bool), 1))
        repeated = ops.ReduceOr((1,))(ops.ReduceAnd((2,))(agree) & later)
        kept = ops.select(ops.broadcast(repeated, listed.shape, [0]), -1, listed)
        return ops.reshape(kept, points.shape)
    known = conversion.known_value(points, "indices").reshape(-1, points.shape[-1])
    flat: Any = np.ravel_multi_index(tuple(known.T), shape[: points.shape[-1]], mode="clip")
    winners = len(flat) - 1 - np.unique(flat[::-1], return_index=True)[1]
    if len(winners) == len(flat):
        return points
    distinct = np.full_like(known, -1)
    distinct[winners] = known[winners]
    return ops.constant(distinct.reshape(points.shape))


def entry_for(item: Any) -> Any:
    """None, an ellipsis, a slice, an int, or a traced array of integers or booleans."""
    if item is None or item is ... or type(item) in (int, slice):
        return item
    if type(item) in conversion.ARRAY_LIKES:
        item = conversion.ARRAY_LIKES[type(item)](item)
    if not conversion.is_traced(item):
        if isinstance(item, list | tuple | range) and not conversion.holds_traced(item):
            item = np.array(item) if np.size(item) else np.zeros(np.shape(item), INDEX)
        elif not isinstance(item, bool | np.bool_ | np.ndarray) and hasattr(item, "__index__"):
            return operator.index(item)
        if not isinstance(item, bool | np.bool_ | np.ndarray | list | tuple):
            raise IndexError(_INVALID)
    elif not isinstance(item, arrays.TracedArray):
        raise VariableShape
    index = conversion.asarray(item)
    if index.dtype.kind not in "biu":
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    return index


def is_mask(entry: Any) -> bool:
    return conversion.is_traced(entry) and entry.dtype.kind == "b"


def axes_taken(entry: Any) -> int:
    return 0 if entry is None or entry is ... else entry.ndim if is_mask(entry) else 1


def spelled_out(entries: Sequence[Any], ndim: int) -> list[Any]:
    """With a slice for every axis that has no index. An ellipsis stays, and takes no axis."""
    if sum(entry is ... for entry in entries) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    taken = sum(map(axes_taken, entries))
    if taken > ndim:
        raise IndexError(
            f"too many indices for array: array is {ndim}-dimensional, but {taken} were indexed"
        )
    at = next((n for n, entry in enumerate(entries) if entry is ...), len(entries))
    return [*entries[:at], *[slice(None)] * (ndim - taken), *entries[at:]]


def position(index: Any, length: int, axis: int) -> Value:
    """Integers counted from the front, checked against `length` unless they are known to fit."""
    value = conversion.value_of(index, INDEX)
    low, high = bounds(value) if value.size else (0, -1)
    if low < -length or high >= length:
        message = f"index {{}} is out of bounds for axis {axis} with size {length}"
        check((value >= -length) & (value < length), IndexError, message, value)
    if low >= 0:
        return value
    return value + length if high < 0 else ops.select(value < 0, value + length, value)


def _scalar_position(entry: Any, length: int, axis: int) -> int | Value:
    if type(entry) is int and -length <= entry < length:
        return entry % length
    value = position(entry, length, axis)
    if not length:
        raise IndexError(f"cannot index axis {axis}, which has size 0")
    return value if value.constant is None else int(value.constant)


def slice_limit(x: Any) -> int | Value | None:
    if x is None:
        return None
    if not conversion.is_traced(x) or x.binding() == Binding.CONSTANT:
        return conversion.integer(x)
    if x.ndim or x.dtype.kind not in "iu":
        raise TypeError("slice indices must be integers or None or have an __index__ method")
    return conversion.value_of(x, INDEX)


def span_for(entry: slice, length: int) -> Span:
    if conversion.binding(entry.step) == Binding.RUN_TIME:
        raise VariableShape
    step = 1 if entry.step is None else conversion.integer(entry.step, "the step of a slice")
    start, stop = slice_limit(entry.start), slice_limit(entry.stop)
    if not isinstance(start, Value) and not isinstance(stop, Value):
        chosen = range(length)[start:stop:step]
        return Span(chosen.start if chosen else 0, len(chosen), step)
    if isinstance(start, Value) and stop is not None and not (affine(stop) - affine(start)).terms:
        size = len(range(0, (affine(stop) - affine(start)).offset, step))
        span = Span(start, size, step)
        low, high = bounds(span.lowest)
        if low >= 0 and high + span.extent <= length and bounds(stop)[0] >= 0:
            return span
    raise VariableShape


def windowed(x: arrays.TracedArray, spans: Sequence[Span]) -> arrays.TracedArray:
    """The view of `x` that keeps one span of each axis."""
    if all(span == Span(0, n) for span, n in zip(spans, x.shape, strict=True)):
        return x
    window = Window(tuple(spans))
    strides = tuple(span.step * n for span, n in zip(spans, x.element_strides, strict=True))
    return x.viewed(window, x.type.with_shape(window.shape), strides)


def select(x: arrays.TracedArray, key: Any) -> Selection:
    given = [entry_for(item) for item in (key if isinstance(key, tuple) else (key,))]
    entries = _without_masks(spelled_out(given, x.ndim), x.shape)
    advanced = any(
        isinstance(e, _Picks) or getattr(e, "kind", None) is arrays.Kind.ARRAY for e in entries
    )
    spans: list[Span] = []
    shape: list[int] = []
    strides: list[int] = []
    picks: dict[int, Value] = {}
    picking = []
    base_strides = x.element_strides
    for number, entry in enumerate(entries):
        axis = len(spans)
        if entry is ...:
            continue
        if entry is None or isinstance(entry, _Picks):
            if entry is not None:
                picks[len(shape)] = entry.positions
                picking.append(number)
            shape.append(1)
            strides.append(0)
            continue
        if type(entry) is slice:
            spans.append(span_for(entry, x.shape[axis]))
        elif type(entry) is int or not entry.ndim:
            spans.append(Span(_scalar_position(entry, x.shape[axis], axis), 1))
            picking.append(number)
            continue
        else:
            spans.append(Span(0, x.shape[axis]))
            picks[len(shape)] = position(entry, x.shape[axis], axis)
            picking.append(number)
        shape.append(spans[-1].size)
        strides.append(spans[-1].step * base_strides[axis])
    view = windowed(x, spans)
    step = None if view.shape == tuple(shape) else Reshaped(tuple(shape))
    view = view.viewed(step, x.type.with_shape(shape), tuple(strides))
    is_element = not shape and not any(entry is ... for entry in entries)
    if not picks:
        copy = advanced and not is_element  # A 0-d array as an index makes a copy.
        return Selection(
            view, (), ops.constant(np.zeros(0, INDEX)) if copy else None, 0, is_element
        )
    together = picking[-1] - picking[0] < len(picking)
    return Selection(view, tuple(picks), _points(list(picks.values())), min(picks) * together)


class _Picks(NamedTuple):
    """A scalar mask: a new axis, and none or all of it picked."""

    positions: Value


def _without_masks(entries: Sequence[Any], shape: Shape) -> list[Any]:
    plain: list[Any] = []
    axis = 0
    for entry in entries:
        if not is_mask(entry):
            plain.append(entry)
        elif entry.shape != shape[axis : axis + entry.ndim]:
            raise IndexError(
                f"boolean index did not match indexed array along axis {axis}: the array has "
                f"shape {shape}, and the index {entry.shape}"
            )
        elif entry.binding() != Binding.CONSTANT:
            raise VariableShape
        elif entry.ndim:
            plain += map(from_constant, np.nonzero(conversion.contents(entry, "a mask")))
        else:
            plain.append(_Picks(ops.constant(np.zeros(int(bool(entry)), INDEX))))
        axis += axes_taken(entry)
    return plain


def _points(columns: list[Value]) -> Value:
    shapes = [column.shape for column in columns]
    try:
        grid = np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " ".join(map(str, shapes))
        problem = f"indexing arrays could not be broadcast together with shapes {listed}"
        raise IndexError(f"shape mismatch: {problem}") from None
    return ops.stack([ops.broadcast_to(column, grid) for column in columns], len(grid))


def assigned(new: Any, dtype: np.dtype[Any], shape: Shape) -> Value:
    """The right-hand side of an assignment to elements of this dtype and shape."""
    if is_weak(new) and isinstance(new, complex) and dtype.kind in "iuf":
        raise TypeError(f"a complex number cannot be assigned to an array of {dtype}")
    if not shape and isinstance(new, np.number) and dtype.kind == "i":
        conversion.check_fits(conversion.value_of(new), dtype)
    if (found := doubts.doubt(new)) and found.exact is not None and new.dtype == dtype:
        doubts.require_certain([new])
    value = conversion.value_of(new, dtype)
    extra = value.ndim - len(shape)
    if extra > 0 and not shape:
        raise ValueError("setting an array element with a sequence.")
    if extra > 0 and set(value.shape[:extra]) == {1}:
        value = ops.reshape(value, value.shape[extra:])
    return conversion.value_of(arrays.TracedArray(value), None, shape)
