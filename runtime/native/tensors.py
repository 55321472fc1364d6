"""Arrays as expressions of their position.

An array in memory is a `Load`, a small one in registers is a `Pick`, and anything else has not been
computed yet. Arrays of one shape are written over the same axes, so that elementwise ops need no
renaming, and axes of length one do not count.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from zymase.ir import Shape, TensorType, ops, real_dtype
from zymase.ir.index_maps import reshape_groups
from zymase.runtime.native.expressions import (
    Axis,
    Element,
    Expr,
    Load,
    Pick,
    affine,
    axis,
    constant,
    load,
    pick,
    terms_of,
)
from zymase.runtime.native.memory import Buffer
from zymase.runtime.native.rewriting import substitute, walk
from zymase.runtime.native.ufuncs import dtype_of

FEW = 4
"""An array of up to this many elements is always in registers."""
SEVERAL = 16
"""One of up to this many is too, if it was put together from scalars."""


class Tensor(NamedTuple):
    shape: Shape
    parts: Element

    @property
    def type(self) -> TensorType:
        return TensorType(self.shape, dtype_of(self.parts))

    @property
    def cost(self) -> int:
        return max(x.cost for x in self.parts)

    @property
    def buffers(self) -> frozenset[Buffer]:
        return self.parts[0].buffers | self.parts[-1].buffers

    @property
    def is_scalars(self) -> bool:
        """Whether it is best handled element by element."""
        size = math.prod(self.shape)
        return size <= FEW or size <= SEVERAL and any(type(x.op) is Pick for x in walk(self.parts))

    def at(self, positions: Sequence[Expr], guards: Mapping[int, Expr] | None = None) -> Element:
        """`guards` say for some axes where the position is in range."""
        axes = axes_of(self.shape)
        changes = {x: y for x, y in zip(axes, positions, strict=True) if type(x.op) is Axis}
        guarded = {axes[n]: guard for n, guard in (guards or {}).items() if not guard.value}
        return tuple(substitute(self.parts, changes, guarded))

    def elements(self) -> list[Element]:
        if math.prod(self.shape) == 1:
            return [self.parts]
        return [self.at([*map(constant, at)]) for at in np.ndindex(self.shape)]


class View(NamedTuple):
    """Where an array lies in a buffer, counted in real numbers."""

    buffer: Buffer
    offset: Expr
    strides: Shape


def axes_of(shape: Iterable[int]) -> list[Expr]:
    axes, label = [], 0
    for length in shape:
        axes.append(axis(label, length))
        label += length > 1
    return axes


def long_axes(shape: Iterable[int]) -> tuple[Expr, ...]:
    return tuple(x for x in axes_of(shape) if x.axes)


def width_of(type: TensorType) -> int:
    """How many real numbers make an element."""
    return 1 + (type.dtype.kind == "c")


def row_major(shape: Shape, unit: int = 1) -> Shape:
    return tuple(unit * math.prod(shape[n + 1 :]) for n in range(len(shape)))


def flat(positions: Sequence[Expr], strides: Shape, offset: int = 0) -> Expr:
    return affine(offset, zip(positions, strides, strict=True))


def indices(type: TensorType, positions: Sequence[Expr] | None = None) -> list[Expr]:
    """Where each part of an element lies, in an array that is stored in order."""
    at = axes_of(type.shape) if positions is None else positions
    return [flat(at, row_major(type.shape, width_of(type)), n) for n in range(width_of(type))]


def in_memory(buffer: Buffer, type: TensorType, strides: Shape | None = None) -> Tensor:
    at = indices(type)
    if strides is not None:
        at = [flat(axes_of(type.shape), strides, n) for n in range(len(at))]
    return Tensor(type.shape, tuple(load(buffer, real_dtype(type.dtype), index) for index in at))


def filled(type: TensorType, number: complex = 0) -> Tensor:
    parts = (number.real, number.imag) if type.dtype.kind == "c" else (number,)
    return Tensor(type.shape, tuple(constant(x, real_dtype(type.dtype)) for x in parts))


def from_elements(type: TensorType, elements: Sequence[Element]) -> Tensor:
    if len(elements) <= 1:
        return Tensor(type.shape, elements[0]) if elements else filled(type)
    index = flat(axes_of(type.shape), row_major(type.shape))
    return Tensor(type.shape, tuple(pick(index, *column) for column in zip(*elements, strict=True)))


def as_view(x: Tensor) -> View | None:
    first = x.parts[0]
    if type(first.op) is not Load or first.args[0].buffers:
        return None
    index, buffer = first.args[0], first.op.buffer
    if x.parts != tuple(load(buffer, first.dtype, index + n) for n in range(len(x.parts))):
        return None
    offset, terms = terms_of(index)
    strides = tuple(terms.pop(each, 0) for each in axes_of(x.shape))
    rest = affine(offset, terms.items())
    return None if rest.axes else View(buffer, rest, strides)


def whole_buffer(x: Tensor) -> Buffer | None:
    """The buffer that holds this array in order, and nothing else."""
    op = x.parts[0].op
    is_whole = type(op) is Load and op.buffer.size == x.type.nbytes
    return op.buffer if is_whole and x == in_memory(op.buffer, x.type) else None  # type: ignore[attr-defined]


def reshaped(x: Tensor, shape: Shape) -> Tensor | None:
    """None if an index would take a division."""
    if long_axes(shape) == long_axes(x.shape):
        return Tensor(shape, x.parts)
    if x.is_scalars:
        return from_elements(x.type.with_shape(shape), x.elements())
    axes, positions, quotients = axes_of(shape), [constant(0)] * len(x.shape), set()
    for old, new in reshape_groups(x.shape, shape):
        rest = flat([axes[n] for n in new], row_major(tuple(shape[n] for n in new)))
        for n, stride in zip(old, row_major(tuple(x.shape[n] for n in old)), strict=True):
            positions[n] = rest / stride if stride > 1 else rest
        for n, outer in zip(old[:0:-1], old[-2::-1], strict=True):
            positions[n] -= positions[outer] * x.shape[n]
    quotients = {y for y in walk(positions) if isinstance(y.op, ops.Divide)}
    parts = x.at(positions)
    return Tensor(shape, parts) if quotients.isdisjoint(walk(parts)) else None
