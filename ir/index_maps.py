"""Index maps: which elements of its operands each element of an op's result is computed from.

A map has an entry for each axis of each operand, which gives the coordinate that is read along that
axis as a function of the result's coordinates. For `y = x[2:, ::3].T` it is
`((Index(1, offset=2), Index(0, stride=3)),)`, because `y[i, j]` is `x[j + 2, 3 * i]`.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple, TypeAlias

from zymase.ir.types import Shape


class Index(NamedTuple):
    """The coordinate `offset + stride * i`, where `i` is the result's coordinate along `axis`.

    Axes past the result's last stand for those that the op reduces over, as in an einsum. Where
    the coordinate falls outside the operand, that operand is not read.
    """

    axis: int
    stride: int = 1
    offset: int = 0
    start: int | None = None
    """The number of an operand that holds a further offset. It is clamped so that the window
    fits, and is added by an op that reads a window and subtracted by one that writes it."""


class Opaque(NamedTuple):
    """A coordinate that is not affine, so that any element along the axis may be read."""

    axes: tuple[int, ...] = ()
    """The axes of the result that it depends on directly, and not just through an index operand."""


Indices: TypeAlias = tuple[Index | Opaque, ...]
IndexMap: TypeAlias = tuple[Indices, ...]


@functools.cache
def aligned(stop: int, start: int = 0) -> Indices:
    """The indices of operand axes that are the result's axes from `start` to `stop`."""
    return tuple(map(Index, range(start, stop)))


def with_index(ndim: int, axis: int, index: Index | Opaque) -> Indices:
    """The indices of an operand that is aligned with the result on every axis but one."""
    return (*aligned(axis), index, *aligned(ndim, axis + 1))


def reshape_groups(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """The runs of axes that a reshape turns into each other. Axes of length one are left out."""
    groups: list[tuple[list[int], list[int]]] = []
    before, after = ([axis for axis, n in enumerate(shape) if n != 1] for shape in (old, new))
    while before and after:
        left, right = [before.pop(0)], [after.pop(0)]
        while (a := math.prod(old[n] for n in left)) != (b := math.prod(new[n] for n in right)):
            (left if a < b else right).append((before if a < b else after).pop(0))
        groups.append((left, right))
    return groups
