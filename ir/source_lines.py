"""Naming the user's line in a message."""

from __future__ import annotations

import linecache
import sys
from typing import Any

from zymase.ir import Location


class Located(str):
    """A message that names the user's line already."""


class InPackage(Location):
    """A line of an installed package, which the user's line `caller` has led to."""

    caller: Location


def running_shell() -> Any:
    """IPython's shell, or None."""
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()


def cell_name(file: str) -> str | None:
    """`In[3]` for the temporary file that stands for the third cell."""
    named = (shell := running_shell()) and shell.compile.format_code_name(file)
    return str(named[1]) if named else None


def at_line(message: str, location: Location | None) -> str:
    if location is None or isinstance(message, Located):
        return message
    if type(location) is InPackage:
        inner = at_line("", Location(*location)).replace("at", "which leads to", 1)
        return Located(at_line(message, location.caller) + inner)
    source = linecache.getline(*location).strip()
    place = Location(cell_name(location.file) or location.file, location.line)
    return Located(f"{message}\n  at {place}" + (f"\n    {source}" if source else ""))
