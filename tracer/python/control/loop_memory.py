"""What an inner loop was found to carry, kept from one pass over the outer loop to the next.

A loop takes two passes or more to find that out. Without this, a nest of depth d would take 2**d.
"""

from __future__ import annotations

import collections
import contextlib
import sys
import traceback
from collections.abc import Iterator
from contextvars import ContextVar

from zymase.tracer.arrays.array import Storage
from zymase.tracer.python.control.forms import Form


class Memory:
    def __init__(self) -> None:
        self.forms: dict[int, Form] = {}
        """By the number of the variable."""
        self.storages: list[int | Storage] = []
        """The arrays that it writes to. A number stands for what that variable holds."""
        self._inner: collections.defaultdict[object, Memory] = collections.defaultdict(Memory)
        self._visits: collections.Counter[object] = collections.Counter()

    @contextlib.contextmanager
    def of_inner_loops(self) -> Iterator[None]:
        """Make one pass over the loop's body."""
        self._visits.clear()
        token = _enclosing.set(self)
        try:
            yield
        finally:
            _enclosing.reset(token)


_enclosing: ContextVar[Memory | None] = ContextVar("enclosing", default=None)


def recall() -> Memory:
    """The memory of the loop that starts now. It is known by the stack of calls that lead to it."""
    if (outer := _enclosing.get()) is None:
        return Memory()
    path = tuple((id(frame.f_code), line) for frame, line in traceback.walk_stack(sys._getframe()))
    outer._visits[path] += 1
    return outer._inner[path, outer._visits[path]]
