"""The calls into Python that one call of a compiled function has made so far.

Tracing may run a routine to learn what it returns, and a failed guard starts the program again.
Both go through the log, which replays what has happened once already.
"""

from __future__ import annotations

import collections
import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from zymase.ir import Array

T = TypeVar("T")
Cursors: TypeAlias = collections.Counter[Hashable]
"""For each site, how many of its calls this run has passed."""

_BUDGET = 1 << 28
"""Past this many bytes, further calls are not logged."""
_ENTRY_BYTES = 500


class _Entry(NamedTuple):
    given: Sequence[Array]
    returned: Any
    error: Exception | None


def _agree(a: Array, b: Array) -> bool:
    """Tracing computes the arguments with NumPy, which may round otherwise than compiled code."""
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    if a.tobytes() == b.tobytes() or a.dtype.kind not in "fc":
        return a.tobytes() == b.tobytes()
    tolerance = np.finfo(a.dtype).eps ** 0.6
    scale = np.abs(a[np.isfinite(a)]).max(initial=0)
    return bool(np.allclose(a, b, 0, tolerance * scale, equal_nan=True))


class Log:
    def __init__(self) -> None:
        self._entries: dict[Hashable, list[_Entry]] = collections.defaultdict(list)
        self._by_contents: dict[Hashable, _Entry] = {}
        self._unindexed: list[tuple[Hashable, _Entry]] = []
        self._said: Cursors = collections.Counter()
        self._size = 0
        self.cursors: Cursors = collections.Counter()
        self.is_rehearsal = False
        self.objects: list[Any] = []
        """What routines have returned that is not made of numbers. Programs hold the positions."""

    @property
    def is_empty(self) -> bool:
        return not (self._entries or self._said)

    def call(self, site: Hashable, given: Sequence[Array], run: Callable[[], T]) -> T:
        entries, number = self._entries[site], self.cursors[site]
        self.cursors[site] += 1
        if number < len(entries) and len(entries[number].given) == len(given):
            if all(map(_agree, entries[number].given, given)):
                return _replayed(entries[number])  # type: ignore[no-any-return]
        del entries[number:]
        try:
            entry = _Entry(given, run(), None)
        except Exception as error:
            entry = _Entry(given, None, error)
        self._size += _ENTRY_BYTES + 2 * sum(x.nbytes for x in given)
        if self._size <= _BUDGET:
            entries.append(entry)
            self._unindexed.append((site, entry))
        return _replayed(entry)  # type: ignore[no-any-return]

    def recall(self, site: Hashable, given: Sequence[Array], run: Callable[[], T]) -> T:
        """For a call that a derivative makes a second time, in any order."""
        for key, entry in self._unindexed:
            self._by_contents[key, *(x.tobytes() for x in entry.given)] = entry
        self._unindexed = []
        found = self._by_contents.get((site, *(x.tobytes() for x in given)))
        return run() if found is None else _replayed(found)

    def say(self, site: Hashable, write: Callable[[], object]) -> None:
        """Write output, unless an earlier run of this call has."""
        self.cursors[site] += 1
        if self.cursors[site] > self._said[site] and not self.is_rehearsal:
            self._said[site] += 1
            write()


def _replayed(entry: _Entry) -> Any:
    if entry.error is not None:
        raise entry.error
    return entry.returned


class Channel:
    """Leads the ops of one program to the log of the call that is running it, if that has one."""

    def __init__(self) -> None:
        self.log: Log | None = None
        self.is_used = False
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def using(self, log: Log, cursors: Cursors | None = None) -> Iterator[None]:
        """With `cursors`, this is a rehearsal that goes on from there."""
        with self._lock:
            earlier, self.log = self.log, log
            log.cursors = collections.Counter() if cursors is None else cursors
            log.is_rehearsal = cursors is not None
            try:
                yield
            finally:
                self.log = earlier

    def call(self, site: Hashable, given: Sequence[Array], run: Callable[[], T]) -> T:
        return run() if self.log is None else self.log.call(site, given, run)

    def recall(self, site: Hashable, given: Sequence[Array], run: Callable[[], T]) -> T:
        return run() if self.log is None else self.log.recall(site, given, run)

    def say(self, site: Hashable, write: Callable[[], object]) -> None:
        if self.log is None:
            write()
        else:
            self.log.say(site, write)
