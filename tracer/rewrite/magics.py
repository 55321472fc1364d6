"""The source of code that IPython's timing magics run."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from zymase.ir.source_lines import running_shell

_TIMED_FILES = ("<timed exec>", "<timed eval>", "<magic-timeit>")
_TIMING_CALL = re.compile(r"run_(?:line|cell)_magic\('time(?:it)?', (.*)\)")
_OPTIONS = re.compile(r"^(?:-[a-z]+(?: ?\d+)? +)*")


def timed_sources(file: str) -> Iterator[str]:
    """What code from `file` may have been compiled from, latest first, if it ran under `%time`.

    `%time` and `%timeit` leave their source in the input history and nowhere else.
    """
    if file not in _TIMED_FILES or not (shell := running_shell()):
        return
    for cell in reversed(shell.history_manager.input_hist_parsed):
        for arguments in _TIMING_CALL.findall(cell):
            try:
                *_, text = ast.literal_eval(f"[{arguments}]")
            except (SyntaxError, ValueError):  # It only looked like a magic.
                continue
            yield shell.transform_cell(_OPTIONS.sub("", str(text)))
