"""The form of what a routine on the host returns, which a program is compiled for."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from zymase.ir import INDEX, Array, Shape, TensorType
from zymase.ir.types import ELEMENT_NAMES
from zymase.tracer.arrays.array import Kind
from zymase.tracer.arrays.ragged.extents import capacity_for
from zymase.tracer.objects import tree
from zymase.tracer.objects.containers import container_of

_PLAIN = (type(None), type(...), str, type, np.dtype, range, enum.Enum)


class Part(NamedTuple):
    """One array or number of a result, or the new contents of an argument."""

    dtype: np.dtype[Any]
    kind: Kind
    is_fortran: bool = False
    views: tuple[int, ...] = ()
    """The arguments that it shares memory with."""


class Form(NamedTuple):
    """All but the shapes. The first leaves of `structure` are the arguments."""

    structure: tree.Structure
    parts: tuple[Part, ...]
    written: tuple[int, ...]
    """The arguments that have changed. Their parts come last."""
    error: type[Exception] | None = None


class Outline(NamedTuple):
    form: Form
    shapes: tuple[Shape, ...]

    def stretched(self, larger: Callable[[str, Shape], Shape] | None, first: int) -> Outline:
        """With the shapes that `larger` gives. The parts are the leaves from `first` on."""
        shapes = list(self.shapes)
        for path, leaf in tree.paths(self.form.structure) if larger else ():
            if larger and type(leaf) is int and leaf >= first:
                shapes[leaf - first] = larger(path, self.shapes[leaf - first])
        return Outline(self.form, tuple(shapes))


class Results(tree.Flat):
    """A walk in which integers are leaves too, and other objects are put in a `box`.

    With `boxes_more`, so are strings and lists, which have proved to differ from call to call.
    """

    def __init__(self, lent: Sequence[Any], box: Callable[[Any], Any], boxes_more: bool) -> None:
        super().__init__()
        self._box, self._boxes_more = box, boxes_more
        self.leaves += lent
        self.seen.update((id(x), n) for n, x in enumerate(lent) if type(x) is np.ndarray)

    def add(self, x: Any) -> tree.Structure:
        cls = type(x)
        if cls is bool or (cls is int and abs(x) < 2**63):
            self.leaves.append(x)
            return len(self.leaves) - 1
        if tree.is_leaf(x):
            is_plain = cls in (float, complex) or cls is np.ndarray or isinstance(x, np.generic)
            is_plain = is_plain and np.asarray(x).dtype in ELEMENT_NAMES
        else:
            is_plain = isinstance(x, _PLAIN) or (
                container_of(x) is not None and cls is not set and not tree.is_objects(x)
            )
        is_plain = is_plain and not (self._boxes_more and cls in (str, list))
        return super().add(x if is_plain else self._box(x))


def part_of(x: Any, lent: Sequence[Any]) -> Part:
    if type(x) is not np.ndarray:
        return Part(np.asarray(x).dtype, Kind.SCALAR if isinstance(x, np.generic) else Kind.WEAK)
    arrays = ((n, y) for n, y in enumerate(lent) if type(y) is np.ndarray)
    views = tuple(n for n, y in arrays if np.may_share_memory(x, y))
    return Part(x.dtype, Kind.ARRAY, x.flags.f_contiguous and not x.flags.c_contiguous, views)


class Room(NamedTuple):
    """What a program has room for: shapes, of which some axes may be shorter."""

    form: Form
    shapes: tuple[Shape, ...]
    ragged: tuple[tuple[int, int], ...] = ()
    """Pairs of a part and an axis. Their lengths follow the parts."""

    @staticmethod
    def around(outline: Outline, others: Sequence[Outline]) -> Room:
        """For `outline`, and for those of `others` that differ from it only in lengths."""
        ranks = [*map(len, outline.shapes)]
        alike = [
            x.shapes for x in others if x.form == outline.form and [*map(len, x.shapes)] == ranks
        ]
        shapes, ragged = [list(shape) for shape in outline.shapes], []
        for n, shape in enumerate(shapes):
            for axis, length in enumerate(shape):
                if len(lengths := {length, *(x[n][axis] for x in alike)}) > 1:
                    shape[axis] = capacity_for(max(lengths))
                    ragged.append((n, axis))
        return Room(outline.form, tuple(map(tuple, shapes)), tuple(ragged))

    @property
    def types(self) -> list[TensorType]:
        pairs = zip(self.shapes, self.form.parts, strict=True)
        return [
            *(TensorType(x, part.dtype) for x, part in pairs),
            *[TensorType((), INDEX)] * len(self.ragged),
        ]

    def holds(self, outline: Outline) -> bool:
        if not self.ragged or outline.form != self.form:
            return outline == self[:2]
        return all(
            len(have) == len(room)
            and all(
                a == b or (a < b and (n, axis) in self.ragged)
                for axis, (a, b) in enumerate(zip(have, room, strict=True))
            )
            for n, (have, room) in enumerate(zip(outline.shapes, self.shapes, strict=True))
        )

    def filled(self, parts: Sequence[Any]) -> list[Array]:
        padded = list(parts)
        for n in {n for n, _ in self.ragged}:
            padded[n] = np.zeros(self.shapes[n], parts[n].dtype)
            padded[n][tuple(map(slice, parts[n].shape))] = parts[n]
        return [*padded, *(parts[n].shape[axis] for n, axis in self.ragged)]
