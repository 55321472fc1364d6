"""What the traces of one call signature have learnt, and the ways in which a trace is abandoned.

A trace first tries to put all paths into the program. A refusal names the places that it may be due
to. One of those is blamed, and the next trace takes a more cautious way there.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from zymase.ir import Location, TraceError
from zymase.tracer.user_code import calling_frame

E = TypeVar("E", bound=BaseException)

PEEL, UNROLL = 1, 2
"""A loop that is blamed once makes its first trips on their own. Blamed twice, it is unrolled."""


LAST_RESORT = "package"
"""The role of a site that is blamed only when no other is left."""
_TWO_STEPS = ("loop", "recursion")
"""A recursion that is blamed once becomes a loop. Blamed twice, it is traced in line again."""


class Site(NamedTuple):
    """A place in traced code, and what the tracer does there."""

    role: str
    file: str
    line: int
    offset: int

    @property
    def location(self) -> Location:
        return Location(self.file, self.line)


def here(role: str) -> Site:
    """The innermost code that is not ours."""
    frame = calling_frame()
    return Site(role, frame.f_code.co_filename, frame.f_lineno, frame.f_lasti)


class Lessons:
    def __init__(self) -> None:
        self.blamed: collections.Counter[Site] = collections.Counter()
        self.explored: set[Site] = set()
        """The regions that are traced once for each path through them."""
        self.outcomes: dict[Site, list[int]] = {}
        """The values that were met, where they may differ from trip to trip."""
        self.reasons: dict[Site, str] = {}
        """Why the first way did not serve."""
        self.capacities: dict[Site, int] = {}
        self.outlines: dict[object, list[Any]] = {}
        """The forms of what each call on the host has returned."""

    def first_open(self, suspects: Iterable[Site]) -> Site | None:
        """The first suspect that has a more cautious way left."""
        ordered = sorted(suspects, key=lambda x: x.role == LAST_RESORT)
        return next((x for x in ordered if self.blamed[x] <= (x.role in _TWO_STEPS)), None)

    def blame(self, suspects: Iterable[Site], reason: str = "") -> bool:
        if site := self.first_open(suspects):
            if reason:
                self.reasons.setdefault(site, reason)
            self.blamed[site] += 1
        return site is not None


def suspect(error: E, *sites: Site | None) -> E:
    """`error`, which may also be due to these sites."""
    vars(error).setdefault("suspects", []).extend(filter(None, sites))
    return error


def suspects_of(error: BaseException | None) -> Iterator[Site]:
    """Those of the underlying error come first."""
    if error is not None:
        yield from suspects_of(error.__cause__)
        yield from vars(error).get("suspects", ())


class Detour(BaseException):
    """Unwinds traced code, which must not catch it. `error` is raised if no way is left."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class Retrace(Detour):
    """A lesson has been learnt that calls for a new trace."""


class Doomed(Detour):
    """This call raises `error` before it gets here."""


class Unreached(Detour):
    """The path ends here, since an op that has been emitted fails whenever it is reached."""


UNCATCHABLE = (TraceError, Detour)
