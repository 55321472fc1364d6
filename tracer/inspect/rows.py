"""A program as rows of MLIR, each with the user's line that it came from."""

from __future__ import annotations

import collections
import linecache
import os
import re
from typing import NamedTuple

from zymase.ir import Function, Location, ops
from zymase.ir.printer import print_module
from zymase.ir.source_lines import cell_name

_LOCATION = re.compile(r' loc\("([^"]*)":(\d+):0\)$')
_LONG_CONSTANT = re.compile(r"(?<=dense<)([^>]{100})[^>]{20,}")


class Row(NamedTuple):
    text: str
    location: Location | None = None


def rows_of(main: Function) -> list[Row]:
    """One row for each line of `print_module(main)`, with long constants cut short."""
    rows: list[Row] = []
    openers: dict[int, int] = {}
    for text in print_module(main, locations=True).splitlines():
        code = text.lstrip()
        depth = len(text) - len(code)
        if not code.startswith(("}", "cond {", "^")):
            openers[depth] = len(rows)
        found = _LOCATION.search(text)
        rows.append(Row(_LONG_CONSTANT.sub(r"\1…", text[: found.start()] if found else text)))
        if found:  # An op with regions has its location after them, and we want it before.
            location = Location(_unquoted(found[1]), int(found[2]))
            rows[openers[depth]] = Row(rows[openers[depth]].text, location)
    return rows


def _unquoted(text: str) -> str:
    data = re.sub(rb"\\([0-9A-Fa-f]{2})", lambda code: bytes([int(code[1], 16)]), text.encode())
    return data.decode(errors="replace")


def cited(location: Location) -> str:
    """`model.py:12  y = w @ x`, or `In[3]:2  y = w @ x` for a notebook's cell."""
    name = cell_name(location.file) or os.path.basename(location.file)
    return f"{name}:{location.line}  {linecache.getline(*location).strip()}".rstrip()


def count_ops(main: Function) -> collections.Counter[str]:
    """By name. A callee counts once however often it is called, and constants do not count."""
    counts: collections.Counter[str] = collections.Counter()
    callees, pending = set(), [main]
    for function in pending:  # Grows as regions are found.
        for op, *_ in function.instructions:
            counts[op.name] += 1
            if not isinstance(op, ops.Call | ops.EnzymeOp):
                pending += op.regions
            elif op.callee not in callees:
                callees.add(op.callee)
                pending.append(op.callee)
    return counts


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
