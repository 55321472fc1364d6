"""A program after each pass, with op counts and diffs."""

from __future__ import annotations

import collections
import functools
import itertools
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from html import escape
from typing import Any, Generic, TypeVar

from zymase.ir import Function
from zymase.ir.autodiff.differentiate import Pass
from zymase.ir.pipeline import Pipeline
from zymase.tracer.inspect import diff, markup
from zymase.tracer.inspect.rows import Row, count_ops, counted, rows_of

M = TypeVar("M")

_DIFF_ROWS = 150
_BAR = 24


def _single_passes(each: Pass) -> Iterator[Pass]:
    if isinstance(each, Pipeline):
        for inner in each.passes:
            yield from _single_passes(inner)
    else:
        yield each


def _name(each: Any) -> str:
    if isinstance(each, functools.partial):
        return _name(each.func)
    name = getattr(each, "__name__", type(each).__name__)
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower().strip("_")


class Steps(Generic[M]):
    """Item `n` is the program after `n` passes, so item 0 is the trace as recorded."""

    def __init__(self, trace: Function, pipeline: Pipeline, wrap: Callable[[Function], M]) -> None:
        passes = list(_single_passes(pipeline))
        self._functions = [trace]
        for each in passes:
            self._functions.append(each(self._functions[-1]))
        self._wrap = wrap
        self.names = ["trace", *map(_name, passes)]
        self.counts = [count_ops(function) for function in self._functions]
        """For each step, how many ops of each name there are."""

    def __len__(self) -> int:
        return len(self._functions)

    def __getitem__(self, step: int | str) -> M:
        """A name stands for the first pass that has it."""
        if isinstance(step, str):
            if step not in self.names:
                raise KeyError(f"no pass is called {step!r}, only {', '.join(self.names[1:])}")
            step = self.names.index(step)
        return self._wrap(self._functions[operator.index(step)])

    def _is_idle(self, step: int) -> bool:
        return step > 0 and self._functions[step] == self._functions[step - 1]

    def _heading(self, step: int) -> str:
        total = self.counts[step].total()
        change = f"{total - self.counts[step - 1].total():+,}" if step else ""
        name = self.names[step].ljust(max(map(len, self.names)))
        noun = "op " if total == 1 else "ops"
        return (
            f"{step:2} {name} {total:7,} {noun} {'no change' if self._is_idle(step) else change:>9}"
        )

    def __repr__(self) -> str:
        return "\n".join(self._heading(step).rstrip() for step in range(len(self)))

    def _repr_html_(self) -> str:
        most = max(counts.total() for counts in self.counts) or 1
        parts: list[str] = []
        before: list[Row] = []
        for step, counts in enumerate(self.counts):
            heading = escape(self._heading(step)).replace(" ", "&nbsp;")
            if self._is_idle(step):
                heading, body = f'<span class="zy-s">{heading}</span>', ""
            else:
                rows = rows_of(self._functions[step])
                was = self.counts[step - 1] if step else collections.Counter()
                body = _tally(was, counts) + markup.preformatted(_diff(before, rows, step))
                before = rows
            bar = markup.tinted("&nbsp;" * -(-_BAR * counts.total() // most), markup.BLUE, 0.4)
            body = body or markup.remark("This pass left the program as it was.")
            parts.append(
                f"<details><summary><code>{heading} {bar}</code></summary>{body}</details>"
            )
        return markup.framed("".join(parts))


def _tally(before: collections.Counter[str], after: collections.Counter[str]) -> str:
    moved = {name: after[name] - before[name] for name in before | after}
    names = sorted((name for name in moved if moved[name]), key=lambda name: -abs(moved[name]))
    return markup.remark(", ".join(f"{moved[x]:+,} {x.removeprefix('stablehlo.')}" for x in names))


def _diff(before: Sequence[Row], after: Sequence[Row], step: int) -> Iterator[str]:
    excerpts = diff.excerpts(before, after) if step else (diff.Change(" ", x) for x in after)
    for each in itertools.islice(excerpts, _DIFF_ROWS):
        if isinstance(each, int):
            yield markup.remark(f"  // … {counted(each, 'unchanged line')}")
            continue
        html = f"{each.sign} {markup.with_source(markup.highlighted(each.row), each.row)}"
        tint = {"-": markup.RED, "+": markup.GREEN}.get(each.sign)
        yield markup.tinted(html, tint, 0.15) if tint else html
    if next(excerpts, None) is not None:
        yield markup.remark(f"  // … and more: .passes()[{step}] is the whole program")
