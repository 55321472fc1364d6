"""Marks in compiled code that tell a profile which of the user's lines is running."""

from __future__ import annotations

import collections
from contextvars import ContextVar

import numpy as np

from zymase.ir import Instruction, Location, ops

Blame = collections.Counter[Location]
"""The lines whose work is done together, each with a guess at its part of that."""

_SLOW_OP, _LIBRARY_CALL = 12, 200


class Marks:
    def __init__(self) -> None:
        self.blames = [Blame()]
        self.current = np.zeros(1, np.int64)
        """Kernels write the number of a mark here. It is zero outside them."""

    def number(self, blame: Blame) -> int:
        self.blames.append(blame)
        return len(self.blames) - 1


marking: ContextVar[Marks | None] = ContextVar("marking", default=None)


def own_blame(instruction: Instruction) -> Blame:
    op, operands, results, location = instruction
    size = max((x.size for x in (*operands, *results)), default=1)
    is_quick = op.trivial or isinstance(op, ops.Reduce | ops.Movement)
    work = (
        1
        if op.regions
        else 1 + size * (_LIBRARY_CALL if op.needs_python else 1 if is_quick else _SLOW_OP)
    )
    return Blame({location: work} if location else {})
