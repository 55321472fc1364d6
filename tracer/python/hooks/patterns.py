"""Matching a subject against a pattern, as `rewrite.patterns` describes it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from zymase.tracer.objects.places import UNSET
from zymase.tracer.private import cpython
from zymase.tracer.python import calls
from zymase.tracer.python.control.branches import choose, truth
from zymase.tracer.python.hooks.access import Items
from zymase.tracer.python.hooks.operations import compared
from zymase.tracer.python.values import load, made

Pattern: TypeAlias = tuple[Any, ...]
Match: TypeAlias = tuple[Any, dict[str, Any]]
"""Whether the subject matches, which may be traced, and what the pattern binds."""

_MATCH_THEMSELVES = (bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)
_FAILED: Match = (False, {})


def matched(subject: Any, pattern: Pattern) -> Match:
    holds, bound = _KINDS[pattern[0]](load(subject), *pattern[1:])
    return _FAILED if holds is False else (holds, made(bound))


def _all(subjects: Sequence[Any], patterns: Sequence[Pattern]) -> Match:
    holds, bound = True, dict[str, Any]()
    for subject, pattern in zip(subjects, patterns, strict=True):
        this, more = _FAILED if subject is UNSET else matched(subject, pattern)
        if this is False:
            return _FAILED
        holds, bound = this if holds is True else holds & this, bound | more
    return holds, bound


def _capture(x: Any, name: str | None, pattern: Pattern) -> Match:
    holds, bound = matched(x, pattern)
    return holds, bound | ({name: x} if name else {})


def _either(x: Any, first: Pattern, *others: Pattern) -> Match:
    holds, bound = matched(x, first)
    if holds is True or not others:
        return holds, bound
    rest = _either(x, *others)
    if holds is False or rest[0] is False:
        return rest if holds is False else (holds, bound)
    return holds | rest[0], bound and choose(holds, lambda: bound, lambda: rest[1])


def _sequence(x: Any, *patterns: Pattern) -> Match:
    if cpython.matches_as(x.__class__) != "sequence":
        return _FAILED
    items, wanted = calls.call(list, x), list(patterns)
    star = next((n for n, pattern in enumerate(patterns) if pattern[0] == "star"), None)
    if star is not None and (count := len(items) - len(patterns) + 1) >= 0:
        items[star : star + count] = [made(items[star : star + count])]
        wanted[star] = ("capture", patterns[star][1], ("anything",))
    return _all(items, wanted) if len(items) == len(wanted) else _FAILED


def _mapping(x: Any, keys: Callable[[], Any], rest: str | None, *patterns: Pattern) -> Match:
    if cpython.matches_as(x.__class__) != "mapping":
        return _FAILED
    names = keys()
    holds, bound = _all([calls.call(x.get, key, UNSET) for key in names], patterns)
    if rest:
        bound = {**bound, rest: made({k: Items(x)[k] for k in calls.iterated(x) if k not in names})}
    return holds, bound


def _instance(x: Any, get: Callable[[], Any], names: Sequence[str], *patterns: Pattern) -> Match:
    if not isinstance(x, cls := get()):
        return _FAILED
    count, fields = len(patterns) - len(names), getattr(cls, "__match_args__", None)
    is_whole = fields is None and issubclass(cls, _MATCH_THEMSELVES)
    if count > (most := 1 if is_whole else len(fields or ())):
        raise TypeError(f"{cls.__name__}() accepts {most} positional sub-patterns ({count} given)")
    parts = [calls.call(getattr, x, name, UNSET) for name in (*(fields or ())[:count], *names)]
    return _all([x] * (is_whole and count) + parts, patterns)


_KINDS: dict[str, Callable[..., Match]] = {
    "anything": lambda x: (True, {}),
    "value": lambda x, test, value: (truth(compared(test, x, value())), {}),
    "capture": _capture,
    "either": _either,
    "sequence": _sequence,
    "mapping": _mapping,
    "instance": _instance,
}
