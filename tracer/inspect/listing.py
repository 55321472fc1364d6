"""A program's MLIR, with the user's source lines as comments between the ops."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from zymase.ir import Function
from zymase.tracer.inspect import markup
from zymase.tracer.inspect.rows import Row, cited, clipped, count_ops, counted, rows_of

SHOWN = 500
"""A longer program shows this many lines, and after them only its functions and enzyme ops."""
_LANDMARKS = 100
_WIDTH = 110
_BREAKS = re.compile(r" (?=<activity = |ret_activity = |: \()|(?<=>,) (?=#enzyme)")


class Listing:
    """Some lines of a program. They are numbered from zero, as in `str(module).splitlines()`."""

    def __init__(self, main: Function, lines: slice | None = None) -> None:
        self._main, self._rows = main, rows_of(main)
        everything = range(len(self._rows))
        self._shown = list(everything[lines or slice(SHOWN)])
        if lines is None:
            landmarks = (n for n in everything[SHOWN:] if _is_landmark(self._rows[n]))
            self._shown += itertools.islice(landmarks, _LANDMARKS)

    def _lines(self) -> Iterator[Row | str]:
        """The rows, and the comments between them."""
        expected, location = 0, None
        for number in [*self._shown, len(self._rows)]:
            if number > expected:
                hidden = counted(number - expected, "line")
                stop = min(number, expected + SHOWN)
                yield f"// … {hidden} not shown: see .listing({expected}, {stop})"
                location = None
            if number == len(self._rows):
                return
            row, expected = self._rows[number], number + 1
            if row.location and row.location != location:
                yield f"{_indent(row)}// {clipped(cited(row.location), 200)}"
            location = row.location
            yield row

    def __repr__(self) -> str:
        return "\n".join(line if isinstance(line, str) else line.text for line in self._lines())

    def _repr_html_(self) -> str:
        counts = count_ops(self._main)
        enzyme = [f"{n:,} {name}" for name, n in counts.items() if name.startswith("enzyme.")]
        heading = f"{self._main.name}: {counted(counts.total(), 'op')}"
        heading += f", among them {', '.join(enzyme)}" if enzyme else ""
        lines = (markup.remark(x) if isinstance(x, str) else _html(x) for x in self._lines())
        return markup.framed(markup.remark(heading) + markup.preformatted(lines))


def _is_landmark(row: Row) -> bool:
    return row.text.startswith("  func.func") or markup.is_enzyme(row)


def _indent(row: Row) -> str:
    return " " * (len(row.text) - len(row.text.lstrip()))


def _html(row: Row) -> str:
    if markup.is_enzyme(row) and len(row.text) > _WIDTH:  # Keep the activities in sight.
        first, *parts = _BREAKS.split(row.text)
        lines = [first]
        for part in parts:
            if part.startswith("#") and len(lines[-1]) + len(part) < _WIDTH:
                lines[-1] += f" {part}"
            else:
                lines.append(_indent(row) + " " * (17 if part.startswith("#") else 4) + part)
        row = row._replace(text="\n".join(lines))
    return markup.with_source(markup.highlighted(row), row)
