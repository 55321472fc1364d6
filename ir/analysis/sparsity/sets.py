"""Numbered sets of columns, so that the dependences of a tensor are a tensor of integers."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from zymase.ir import INDEX, Array, compact, other_axes


class OverBudget(Exception):
    """The analysis would take more work than it was allowed."""


class Pattern(NamedTuple):
    """The places in a matrix that may be nonzero, sorted by row and then by column."""

    rows: Array
    columns: Array
    shape: tuple[int, int]

    def where(self, kept: Array) -> Pattern:
        return Pattern(self.rows[kept], self.columns[kept], self.shape)

    def find(self, rows: Array, columns: Array) -> Array:
        """The number of the entry at each of these places, or -1."""
        keys, sought = self.rows * self.shape[1] + self.columns, rows * self.shape[1] + columns
        found = np.searchsorted(keys, sought)
        return np.where(np.append(keys, -1)[found] == sought, found, -1)

    @property
    def is_symmetric(self) -> bool:
        rows, columns, _ = self.transposed()
        return np.array_equal(rows, self.rows) and np.array_equal(columns, self.columns)

    def transposed(self) -> Pattern:
        order = np.argsort(self.columns, kind="stable")
        return Pattern(self.columns[order], self.rows[order], (self.shape[1], self.shape[0]))


def _distinct(keys: Array) -> Array:
    keys = np.sort(keys, kind="stable")
    return np.compress(np.diff(keys, prepend=-1) != 0, keys)


def _appended(buffer: Array, used: int, more: Array) -> Array:
    if used + len(more) > len(buffer):
        buffer = np.concatenate([buffer[:used], np.empty(used + len(more), INDEX)])
    buffer[used : used + len(more)] = more
    return buffer


class ColumnSets:
    """Set 0 is empty, and set `j + 1` holds column `j` alone. Unions are added as they arise.

    A tensor of set numbers stays a broadcast where it can, so dense layers cost next to nothing.
    """

    def __init__(self, columns: int, budget: float = math.inf) -> None:
        self.columns = columns
        self._budget = budget
        self._count = columns + 1
        self._starts = np.concatenate([[0], np.arange(columns + 1)])
        self._members = np.arange(columns)

    def spend(self, work: float) -> None:
        self._budget -= work
        if self._budget < 0:
            raise OverBudget

    def sizes(self, sets: Array) -> Array:
        sizes: Array = self._starts[sets + 1] - self._starts[sets]
        return sizes

    def members(self, sets: Array) -> tuple[Array, Array]:
        """For each member of each of the `sets`, the set's position and the column."""
        sizes = self.sizes(sets)
        self.spend(sizes.sum())
        owners = np.repeat(np.arange(len(sets)), sizes)
        offsets = self._starts[sets] - (np.cumsum(sizes) - sizes)
        return owners, self._members[np.arange(len(owners)) + offsets[owners]]

    def grouped(self, groups: Array, sets: Array, count: int) -> Array:
        """The union of the `sets` in each of `count` groups."""
        self.spend(len(sets))
        groups, sets = np.divmod(_distinct((groups * self._count + sets)[sets > 0]), self._count)
        largest = np.zeros(count, INDEX)
        np.maximum.at(largest, groups, self.sizes(sets) * self._count + sets)
        largest_size, unions = np.divmod(largest, self._count)
        unsettled = (np.bincount(groups, minlength=count) > 1) & (largest_size < self.columns)
        if unsettled.any():
            owners, columns = self.members(sets[unsettled[groups]])
            keys = _distinct(groups[unsettled[groups]][owners] * self.columns + columns)
            owners, columns = np.divmod(keys, self.columns)
            sizes = np.bincount(owners, minlength=count)
            grown = sizes > largest_size
            unions[grown] = self._add(sizes[grown], columns[grown[owners]])
        return unions

    def _add(self, sizes: Array, columns: Array) -> Array:
        end = self._starts[self._count]
        self._members = _appended(self._members, end, columns)
        self._starts = _appended(self._starts, self._count + 1, end + np.cumsum(sizes))
        self._count += len(sizes)
        return np.arange(self._count - len(sizes), self._count)

    def union(self, first: Array, second: Array) -> Array:
        """Element by element."""
        a, b = compact(first), compact(second)
        if first is second or not b.any():
            return first
        if not a.any():
            return second
        self.spend(math.prod(np.broadcast_shapes(a.shape, b.shape)) / 8)
        a, b = np.broadcast_arrays(a, b)
        unions = np.asarray(np.maximum(a, b))
        mixed = (a != b) & (a > 0) & (b > 0)
        if mixed.any():
            pairs, places = np.unique(a[mixed] * self._count + b[mixed], return_inverse=True)
            sets = np.stack(np.divmod(pairs, self._count), axis=1).ravel()
            unions[mixed] = self.grouped(np.arange(len(sets)) // 2, sets, len(pairs))[places]
        return np.broadcast_to(unions, first.shape)

    def along(self, sets: Array, axes: Iterable[int]) -> Array:
        """The unions along `axes`, which are kept with length one."""
        gone, core = tuple(axes), compact(sets)
        kept = other_axes(sets.ndim, gone)
        small = [1 if axis in gone else n for axis, n in enumerate(core.shape)]
        if core.size != math.prod(small):
            flat, count = core.transpose(*kept, *gone).ravel(), math.prod(small)
            core = self.grouped(
                np.repeat(np.arange(count), core.size // max(count, 1)), flat, count
            )
        shape = [1 if axis in gone else n for axis, n in enumerate(sets.shape)]
        return np.broadcast_to(core.reshape(small), shape)

    def overall(self, tensors: Iterable[Array]) -> Array:
        """The union of every element, as a scalar."""
        sets = np.concatenate([compact(each).ravel() for each in tensors])
        return self.grouped(np.zeros_like(sets), sets, 1).reshape(())
