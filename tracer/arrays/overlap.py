"""Arguments that share memory, which matters once one of them is written to."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from zymase.ir import Array
from zymase.tracer.arrays.views import Strided
from zymase.tracer.user_code import refusal


class Overlap(NamedTuple):
    """Some arguments, as views of the one vector that spans them all."""

    length: int
    members: tuple[tuple[int, Strided], ...]

    def span(self, leaves: Sequence[Any]) -> Array:
        first: Array = min((leaves[n] for n, _ in self.members), key=byte_bounds)
        corner = (slice(-1, None) if stride < 0 else slice(1) for stride in first.strides)
        return as_strided(first[(*corner, ...)], (self.length,), (first.itemsize,))


def _neighbours(arrays: Sequence[Any]) -> list[list[int]]:
    """The runs of two or more arrays whose ranges of addresses meet."""
    numbers = [n for n, x in enumerate(arrays) if isinstance(x, np.ndarray)]
    if all(arrays[n].base is None for n in numbers):
        if len({id(arrays[n]) for n in numbers}) == len(numbers):
            return []
    runs: list[list[int]] = []
    end = 0
    for (low, high), n in sorted((byte_bounds(arrays[n]), n) for n in numbers):
        if low >= end:
            runs.append([])
        runs[-1].append(n)
        end = max(end, high)
    return [run for run in runs if len(run) > 1]


def find_overlaps(
    arrays: Sequence[Any], written: Collection[int], passed: int
) -> tuple[Overlap, ...]:
    """The groups of arrays that are linked to a written one. The first `passed` are arguments."""
    groups: list[list[int]] = []
    for near in _neighbours(arrays):
        left = set(near)
        for start in sorted(left.intersection(written)):
            group = [start] if start in left else []
            left.discard(start)
            for member in group:  # Grows as members are found.
                group += (found := [n for n in left if np.shares_memory(arrays[member], arrays[n])])
                left.difference_update(found)
            if len(group) > 1:
                groups.append(sorted(group))
    groups.sort()
    return tuple(_described(arrays, group, passed) for group in groups)


def _described(arrays: Sequence[Any], group: list[int], passed: int) -> Overlap:
    if group[-1] >= passed:
        raise refusal(
            "the function writes to an array that overlaps one it reaches through a global or a "
            "closure variable. Pass both as arguments, or pass a copy"
        )
    low = min(byte_bounds(arrays[n])[0] for n in group)
    high = max(byte_bounds(arrays[n])[1] for n in group)
    dtype, members = arrays[group[0]].dtype, []
    for n in group:
        x = arrays[n]
        distances = (x.__array_interface__["data"][0] - low, *x.strides)
        if x.dtype != dtype or any(distance % x.itemsize for distance in distances):
            raise refusal(
                "the function writes to an argument that overlaps another of a different dtype or "
                "alignment. Pass a copy of one"
            )
        offset, *strides = (distance // x.itemsize for distance in distances)
        members.append((n, Strided(offset, x.shape, tuple(strides))))
    return Overlap((high - low) // dtype.itemsize, tuple(members))
