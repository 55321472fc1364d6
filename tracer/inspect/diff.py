"""What differs between two listings."""

from __future__ import annotations

import difflib
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from zymase.tracer.inspect.rows import Row

_NAME = re.compile(r"%[\w#]+")
_WINDOW = 300
"""Rows are matched this many at a time, because matching takes quadratic time or worse."""
_CONTEXT = 2


class Change(NamedTuple):
    sign: str
    """`-`, `+`, or a space for a row on both sides."""
    row: Row


def changes(before: Sequence[Row], after: Sequence[Row]) -> Iterator[Change]:
    """Every row of both sides. Passes renumber values, so names count only if all else agrees."""
    old, new = ([_NAME.sub("%", row.text) for row in rows] for rows in (before, after))
    if old == new:
        old, new = ([row.text for row in rows] for rows in (before, after))
    i = j = 0
    while i < len(old) or j < len(new):
        if i < len(old) and j < len(new) and old[i] == new[j]:
            yield Change(" ", after[j])
            i, j = i + 1, j + 1
            continue
        matcher = difflib.SequenceMatcher(None, old[i : i + _WINDOW], new[j : j + _WINDOW], False)
        blocks = matcher.get_matching_blocks()
        start_i, start_j = i, j
        for a, b, size in blocks[:-1] or blocks:  # What follows the last match may match later.
            yield from (Change("-", row) for row in before[i : start_i + a])
            yield from (Change("+", row) for row in after[j : start_j + b])
            i, j = start_i + a + size, start_j + b + size
            yield from (Change(" ", row) for row in after[j - size : j])


def excerpts(before: Sequence[Row], after: Sequence[Row]) -> Iterator[Change | int]:
    """The changes with a little context, and in between them the number of rows left out."""
    for is_same, group in itertools.groupby(changes(before, after), lambda each: each.sign == " "):
        if not is_same:
            yield from group
        elif len(run := list(group)) > 2 * _CONTEXT + 1:
            yield from run[:_CONTEXT]
            yield len(run) - 2 * _CONTEXT
            yield from run[-_CONTEXT:]
        else:
            yield from run
