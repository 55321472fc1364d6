"""tqdm's progress bars, which follow the compiled program as it runs."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from typing import Any, Self

from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.registry import Use, register
from zymase.tracer.python import text
from zymase.tracer.python.control.iteration import Indexable, Stepped, indexable, over
from zymase.tracer.state.trace import current_trace
from zymase.tracer.user_code import refusal

_UPDATES = 1000
"""A loop tells its bar of about this many of its trips."""
_SHOWING = (
    "update set_description set_description_str set_postfix set_postfix_str write refresh reset "
    "clear close"
).split()


class _Display:
    """Holds the real bar of the run that is under way."""

    def open(self, make: Any, /, **options: Any) -> None:
        self._bar = make(**options)

    def call(self, name: str, /, *arguments: Any, **options: Any) -> None:
        getattr(self._bar, name)(*arguments, **options)

    def reach(self, done: int) -> None:
        if not self._bar.disable:
            self._bar.update(int(done) + self._bar.initial - self._bar.n)


def _show(function: Any, /, *arguments: Any, **options: Any) -> None:
    if not current_trace().occasion.is_portable:
        text.at_run_time(function, *arguments, **options)


@register(Use.ALWAYS, *(("tqdm", x) for x in ("tqdm", "tqdm_asyncio", "tqdm_notebook")))
class _Bar(Stepped):
    def __init__(self, make: Any, iterable: Any = None, desc: Any = None, **options: Any) -> None:
        self._items, self._display, self._sequence = iterable, _Display(), indexable(iterable)
        length = self._sequence.length if self._sequence else operator.length_hint(iterable) or None
        _show(self._display.open, make, desc=desc, **{"total": length, **options})

    def as_indexable(self) -> Indexable | None:
        if (inner := self._sequence) is None:
            return None
        stride = inner.length // _UPDATES + 1

        def at(n: Any) -> Any:
            if not current_trace().occasion.is_portable:
                is_due = conversion.value_of(n % stride == 0)
                text.at_run_time_if(is_due, self._display.reach, n)
            return inner.at(n)

        return Indexable(inner.length, at, functools.partial(self._end, inner.length))

    def _end(self, length: Any, is_complete: bool) -> None:
        _show(self._display.reach, length) if is_complete else self.close()

    def __iter__(self) -> Iterator[Any]:
        items, sequence = self._items, self._sequence
        if type(items) is Indexable and sequence:
            items = map(sequence.at, range(conversion.integer(sequence.length)))
        for item in items:
            yield item
            self.update()
        self.close()

    def __len__(self) -> int:
        return len(self._items)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getattr__(self, name: str) -> Any:
        if name in _SHOWING:
            return functools.partial(_show, self._display.call, name)
        if name.startswith("_"):
            raise AttributeError(name)
        raise refusal(
            f"a progress bar's `{name}` exists only at run time. Keep a count of your own"
        )


@register(Use.ALWAYS, ("tqdm", "trange"), ("tqdm", "tnrange"), ("tqdm", "tarange"))
def _trange(function: Any, *limits: Any, **options: Any) -> _Bar:
    make = next(x for name in function.__code__.co_names if (x := function.__globals__.get(name)))
    return _Bar(make, over(range, limits, {}), **options)


register(Use.ALWAYS, *(("tqdm", name) for name in _SHOWING))(_show)
