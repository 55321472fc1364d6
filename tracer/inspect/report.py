"""The user's source with remarks and shares of the time, as text and as HTML."""

from __future__ import annotations

import ast
import itertools
import linecache
from collections.abc import Iterable, Iterator
from html import escape
from typing import NamedTuple

from zymase.ir import Location
from zymase.ir.remarks import Remark
from zymase.ir.source_lines import InPackage, cell_name
from zymase.runtime.profiling import Profile
from zymase.tracer.inspect.markup import BLUE, ORANGE, RED, framed, preformatted, tinted

_LEAST_SHARE = 0.0005


class _Line(NamedTuple):
    location: Location
    source: str
    share: str
    remarks: list[Remark]


def _users(location: Location) -> Location:
    """What a package did is put on the line that called it."""
    return location.caller if type(location) is InPackage else location


def _shown(file: str, numbers: set[int]) -> list[int]:
    """These lines, and the rest of the innermost function that each is in."""
    try:
        nodes = list(ast.walk(ast.parse("".join(linecache.getlines(file)))))
    except SyntaxError:
        nodes = []
    spans = [
        range(min([x.lineno, *(y.lineno for y in x.decorator_list)]), (x.end_lineno or 0) + 1)
        for x in nodes
        if isinstance(x, ast.FunctionDef)
    ]
    around = (min((x for x in spans if n in x), key=len, default=[n]) for n in numbers)
    return sorted(set().union(*around))


class Report:
    """What `explain` gives. `remarks` and `shares` hold what it shows, by file and line."""

    def __init__(
        self,
        summary: str,
        lines: Iterable[Location],
        remarks: Iterable[Remark],
        profile: Profile | None,
    ) -> None:
        self.remarks = sorted({x._replace(location=_users(x.location)) for x in remarks})
        self.shares: dict[Location, float] = {}
        for location, share in profile.shares.items() if profile else ():
            self.shares[_users(location)] = self.shares.get(_users(location), 0) + share
        self._summary = summary + (
            f". A run takes {1e3 * profile.seconds:.3g} ms" if profile else ""
        )
        self._summary += ", which is too short to sample" * bool(profile and not self.shares)
        places = sorted({*map(_users, lines), *(x.location for x in self.remarks), *self.shares})
        self._blocks = list(self._gathered(places))

    def _gathered(self, places: list[Location]) -> Iterator[tuple[str, list[_Line]]]:
        for file, group in itertools.groupby(places, lambda x: x.file):
            numbers = enumerate(_shown(file, {x.line for x in group}))
            for _, run in itertools.groupby(numbers, lambda pair: pair[1] - pair[0]):
                lines = [self._line(Location(file, n)) for _, n in run]
                yield f"{cell_name(file) or file}:{lines[0].location.line}", lines

    def _line(self, at: Location) -> _Line:
        share = self.shares.get(at, 0)
        text = f"{share:6.1%} " if share >= _LEAST_SHARE else " " * 7 * bool(self.shares)
        remarks = [x for x in self.remarks if x.location == at]
        return _Line(at, linecache.getline(*at).rstrip(), text, remarks)

    def __str__(self) -> str:
        rows = [self._summary]
        for title, lines in self._blocks:
            rows += ["", title]
            for line in lines:
                rows.append(f"{line.share}{line.location.line:5}  {line.source}".rstrip())
                rows += [_indent(line) + x for each in line.remarks for x in _worded(each)]
        return "\n".join(rows)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        parts = [f"<b>{escape(self._summary)}</b>"]
        for title, lines in self._blocks:
            rows = [f'<i class="zy-s">{escape(title)}</i>']
            for line in lines:
                heat = self.shares.get(line.location, 0) ** 0.5 * 0.6
                number = f'<span class="zy-s">{line.location.line:5}</span>'
                rows.append(f"{tinted(line.share, RED, heat)}{number}  {escape(line.source)}")
                for each in line.remarks:
                    colour = ORANGE if each.advice else BLUE
                    rows += [_indent(line) + tinted(escape(x), colour) for x in _worded(each)]
            parts.append(preformatted(rows))
        return framed("".join(parts))


def _indent(line: _Line) -> str:
    return " " * (len(line.share) + 7 + len(line.source) - len(line.source.lstrip()))


def _worded(remark: Remark) -> list[str]:
    lines = [*remark.text.splitlines(), *remark.advice.splitlines()]
    return [("  " if n else "^ ") + x for n, x in enumerate(lines)]
