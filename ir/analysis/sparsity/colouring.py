"""Graph colouring for Jacobian compression.

Columns that share no row get one colour and one seed, so a sweep per colour yields all entries.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from zymase.ir import INDEX, Array
from zymase.ir.analysis.sparsity.sets import Pattern

UNSEEDED = -1
_MANY_ENTRIES = 100_000
"""Past this, it pays to see whether the colouring of a band will do before going one by one."""


def colour_columns(pattern: Pattern, wanted: Array | None = None) -> Array:
    """A colour for each column, such that no `wanted` entry shares its colour within its row.

    Columns without a wanted entry are `UNSEEDED`. The choice is greedy, in column order.
    """
    wanted = np.ones(len(pattern.rows), bool) if wanted is None else wanted
    seeded = np.bincount(pattern.columns[wanted], minlength=pattern.shape[1]) > 0
    read = np.bincount(pattern.rows[wanted], minlength=pattern.shape[0]) > 0
    matters = seeded[pattern.columns] & read[pattern.rows]
    pattern, wanted = pattern.where(matters), wanted[matters]
    longest = np.bincount(pattern.rows, minlength=1).max()
    if longest == seeded.sum() and wanted.all():
        return np.where(seeded, np.cumsum(seeded) - 1, UNSEEDED)
    if len(wanted) > _MANY_ENTRIES and wanted.all():
        banded = np.arange(pattern.shape[1]) % longest
        if np.diff(np.sort(pattern.rows * longest + banded[pattern.columns])).all():
            return np.where(seeded, banded, UNSEEDED)
    return _greedy(pattern, wanted)


def _greedy(pattern: Pattern, wanted: Array) -> Array:
    # Two sets of colours for each row, as bits: those that a wanted entry cannot have, because the
    # row has them already, and those that no other entry can have, because a wanted one does.
    closed = [0] * (2 * pattern.shape[0])
    order = np.argsort(pattern.columns, kind="stable")
    entries = (2 * pattern.rows + wanted)[order].tolist()
    ends = np.cumsum(np.bincount(pattern.columns, minlength=pattern.shape[1])).tolist()
    colours, start = [], 0
    for end in ends:
        own, taken = entries[start:end], 0
        for entry in own:
            taken |= closed[entry]
        lowest = ~taken & (taken + 1)
        for entry in own:
            closed[entry | 1] |= lowest
            if entry & 1:
                closed[entry - 1] |= lowest
        colours.append(lowest.bit_length() - 1 if own else UNSEEDED)
        start = end
    return np.array(colours, INDEX)


class Compression(NamedTuple):
    """How to seed a sweep, and where each entry stands in its `(colours, rows)` result."""

    colours: Array
    places: Array

    @property
    def width(self) -> int:
        return int(self.colours.max(initial=UNSEEDED)) + 1


def compress(pattern: Pattern, rows: Array, columns: Array) -> Compression:
    """For the entries at `rows` and `columns`, which must be in the pattern."""
    wanted = np.zeros(len(pattern.rows), bool)
    wanted[pattern.find(rows, columns)] = True
    colours = colour_columns(pattern, wanted)
    return Compression(colours, colours[columns] * pattern.shape[0] + rows)


def long_rows(pattern: Pattern) -> Array:
    """Flag the dense rows that should get a reverse sweep each, so that the rest need few colours.

    The longest remaining row is a lower bound on the number of colours.
    """
    lengths = np.bincount(pattern.rows, minlength=pattern.shape[0])
    longest_left = np.append(np.sort(lengths)[::-1], 0)
    directions = longest_left + np.arange(len(longest_left))
    best = int(np.argmin(directions))
    flags: Array = lengths > longest_left[best if 2 * directions[best] <= directions[0] else 0]
    return flags


def compress_symmetric(pattern: Pattern) -> Compression:
    """For all entries of a symmetric matrix with a symmetric pattern.

    Of each mirrored pair one entry is enough. Taking it from the shorter row keeps a few dense
    rows from calling for a colour for every column.
    """
    rows, columns, _ = pattern
    lengths = np.bincount(rows, minlength=1)
    mirrored = lengths[rows] > 2 * lengths[columns]
    return compress(pattern, np.where(mirrored, columns, rows), np.where(mirrored, rows, columns))
