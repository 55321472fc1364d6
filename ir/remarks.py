"""Notes on what became of the user's lines, for whoever is listening."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import NamedTuple

from zymase.ir import Location
from zymase.ir.builder import current_builder


class Remark(NamedTuple):
    location: Location
    topic: str
    text: str
    advice: str = ""


Remarks = dict[tuple[Location, str], Remark]
_listener: ContextVar[Remarks | None] = ContextVar("remarks", default=None)


@contextlib.contextmanager
def listening() -> Iterator[Remarks]:
    found: Remarks = {}
    token = _listener.set(found)
    try:
        yield found
    finally:
        _listener.reset(token)


def remark(topic: str, text: str, advice: str = "", location: Location | None = None) -> None:
    """On the line that is being built. It replaces an earlier one there with the same topic."""
    if (found := _listener.get()) is not None:
        if location := location or current_builder().locate():
            found[location, topic] = Remark(location, topic, text, advice)


def in_bytes(count: float) -> str:
    power = min(max(len(f"{count:.0f}") - 1, 0) // 3, 4)
    return f"{count / 1000**power:.3g} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"
