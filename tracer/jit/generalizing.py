"""Making inputs of the integers and the lengths that keep changing from call to call.

The first values get exact programs. Later calls share a general one, in which an integer is a
run-time number, and an array lies at the front of a longer one. Whatever a general program cannot
do exactly as Python would is left to an exact one.
"""

from __future__ import annotations

import collections
import copy
import functools
import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from zymase.ir import Array, Shape
from zymase.tracer.arrays.device import ConcreteArray
from zymase.tracer.arrays.inputs import current_inputs
from zymase.tracer.arrays.ragged.array import RaggedArray
from zymase.tracer.arrays.ragged.extents import Run
from zymase.tracer.objects import tree
from zymase.tracer.objects.containers import Container
from zymase.tracer.objects.places import Place
from zymase.tracer.program.program import Program, trace_call
from zymase.tracer.state.bounds import declare
from zymase.tracer.state.guesses import Occasion
from zymase.tracer.state.log import Log

_EXACT_INTEGERS, _EXACT_SHAPES = 2, 3
"""So many values get programs of their own."""
_LEAST_CAPACITY = 64
_MOST_RETRACES = 4
"""A general program that needs this many more traces, and most calls one, is of no use."""
LARGEST = 2**53
"""Up to here, an integer compares with a float as exactly as in Python."""
_MOST_FAILURES, _MOST_FAMILIES = 2, 64

_INTEGER = tree.Atom(int, None)


class NotGeneral(Exception):
    """This call needs an exact program. Nothing has been written back."""

    def __init__(self, log: Log | None) -> None:
        self.log = log


class _Padded(Container):
    """An argument of run-time length: the array, and the lengths of the axes in `keys`."""

    def labels(self, keys: Any) -> list[str]:
        return ["", *(f".shape[{axis}]" for axis in keys)]

    def make(self, keys: Any, parts: list[Any]) -> Any:
        padded, *lengths = parts
        extents: list[Run | None] = [None] * padded.ndim
        for axis, length in zip(keys, lengths, strict=True):
            extents[axis] = Run(padded.shape[axis], declare(length.value, 2, padded.shape[axis]))
        array = RaggedArray(padded, tuple(extents))
        current_inputs().ragged[id(array)] = array
        return array


_PADDED = _Padded(np.ndarray)


def _substituted(structure: tree.Structure, new: Callable[[Any], tree.Structure]) -> tree.Structure:
    """With `new(part)` for each leaf and each integer."""
    if type(structure) is tree.Node:
        parts = tuple([_substituted(x, new) for x in structure.parts])
        return tree.Node(structure.how, structure.keys, parts)
    is_integer = type(structure) is tree.Atom and structure.cls is int
    return new(structure) if is_integer or type(structure) is int else structure


class GeneralCall(NamedTuple):
    family: Family
    structure: tree.Structure
    flat: tree.Flat
    """Its leaves are the call's own, then the integers and the lengths."""
    shapes: Mapping[int, Shape]
    """By leaf, those that are padded."""
    integers: Mapping[int, int]
    """By leaf, the position of each among the call's integers."""

    def key(self) -> Hashable:
        signatures = (
            (x.dtype, self.shapes[n]) if n in self.shapes else tree.signature(x)
            for n, x in enumerate(self.flat.leaves)
        )
        return self.structure, *signatures

    def traced(self, name: str, changing: Sequence[Place], occasion: Occasion) -> Program:
        flat = copy.copy(self.flat)
        flat.leaves = [
            padded(x, self.shapes[n]) if n in self.shapes else x for n, x in enumerate(flat.leaves)
        ]
        try:
            program = trace_call(self.structure, flat, name, (), changing, occasion)
        except Exception:  # If it is the user's, the exact trace raises it too.
            self.family.failures += 1
            raise NotGeneral(occasion.log) from None
        needed = {self.integers[n] for n, _ in program.pinned if n in self.integers}
        self.family.needed |= needed
        if program.overlaps(self.flat.leaves) or (needed and program.can_repeat):
            raise NotGeneral(occasion.log)
        return program


class Family:
    """The calls that differ only in their integers and shapes."""

    def __init__(self, count: int) -> None:
        self._values: list[set[int]] = [set() for _ in range(count)]
        self._shapes: list[list[Shape]] = []
        self._axes: set[tuple[int, int]] = set()
        self.needed: set[int] = set()
        """The integers that tracing needs the values of."""
        self.counts = False
        """Whether the function changes an integer of its arguments."""
        self.calls = self.retraces = self.failures = 0
        """Of general programs."""

    def loose(self, integers: Sequence[int]) -> set[int]:
        most = _EXACT_INTEGERS - self.counts
        for values, n in zip(self._values, integers, strict=True):
            if len(values) <= _EXACT_INTEGERS:
                values.add(n)
        changing = (k for k, values in enumerate(self._values) if len(values) > most)
        return {k for k in changing if abs(integers[k]) < LARGEST} - self.needed

    def axes(self, shapes: list[Shape]) -> set[tuple[int, int]]:
        if len(self._shapes) < _EXACT_SHAPES and shapes not in self._shapes:
            self._shapes.append(shapes)
        for n, (first, now) in enumerate(zip(self._shapes[0], shapes, strict=True)):
            self._axes.update((n, axis) for axis, length in enumerate(now) if length != first[axis])
        is_useless = self.retraces >= _MOST_RETRACES and 2 * self.retraces > self.calls
        if is_useless or shapes in self._shapes:
            return set()
        return {(n, axis) for n, axis in self._axes if shapes[n][axis] > 1}


class Generalizer:
    def __init__(self) -> None:
        self._families: dict[Hashable, Family] = {}

    def family(self, structure: tree.Structure, leaves: Sequence[Any]) -> tuple[Family, list[Any]]:
        """That of a call, and the call's leaves and integers as they come in `structure`."""
        parts: list[Any] = []

        def erased(part: Any) -> tree.Structure:
            parts.append(part)
            return part if type(part) is int else _INTEGER

        kinds = ((x.dtype, x.ndim) if type(x) is np.ndarray else tree.signature(x) for x in leaves)
        key = _substituted(structure, erased), *kinds
        if key not in self._families:
            if len(self._families) == _MOST_FAMILIES:
                del self._families[next(iter(self._families))]
            self._families[key] = Family(sum(type(x) is not int for x in parts))
        return self._families[key], parts

    def general(self, structure: tree.Structure, flat: tree.Flat) -> GeneralCall | None:
        """For a call that has no exact program. None if it should get one."""
        family, parts = self.family(structure, flat.leaves)
        loose = family.loose([x.key for x in parts if type(x) is not int])
        axes = family.axes([x.shape if type(x) is np.ndarray else () for x in flat.leaves])
        uses, varying = collections.Counter(parts), {n for n, _ in axes}
        on_device = any(type(x) is ConcreteArray for x in flat.leaves)
        if on_device or not all(uses[n] == 1 and _can_be_padded(flat.leaves[n]) for n in varying):
            axes, varying = set(), set()
        if family.failures >= _MOST_FAILURES or not (loose or axes):
            return None
        flat, positions = copy.copy(flat), itertools.count()
        flat.leaves = leaves = list(flat.leaves)
        shapes: dict[int, Shape] = {}
        integers: dict[int, int] = {}

        @functools.cache  # Axes of one length share it, so that they are known to match.
        def length(n: int) -> int:
            leaves.append(np.int64(n))
            return len(leaves) - 1

        def loosened(part: Any) -> tree.Structure:
            if type(part) is not int:
                if (position := next(positions)) not in loose:
                    return cast(tree.Atom, part)
                integers[len(leaves)] = position
                leaves.append(part.key)
                return len(leaves) - 1
            if part not in varying:
                return part
            shape = leaves[part].shape
            own = tuple(axis for axis in range(len(shape)) if (part, axis) in axes)
            shapes[part] = tuple(_capacity(n) if k in own else n for k, n in enumerate(shape))
            return tree.Node(_PADDED, own, (part, *(length(shape[axis]) for axis in own)))

        return GeneralCall(family, _substituted(structure, loosened), flat, shapes, integers)


def _capacity(length: int) -> int:
    return max(1 << (length - 1).bit_length(), _LEAST_CAPACITY)


def _can_be_padded(x: Array) -> bool:
    return (x.ndim == 1 or x.flags.c_contiguous) and x.dtype.isnative and x.size > 0


def padded(x: Array, shape: Shape) -> Array:
    """The padding repeats the last elements, so that it is in the domain of what they are in."""
    new = np.empty(shape, x.dtype)
    new[tuple(map(slice, x.shape))] = x
    for axis, n in enumerate(x.shape):
        if n < shape[axis]:
            along = new.swapaxes(0, axis)
            along[n:] = along[n - 1]
    return new
