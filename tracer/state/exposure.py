"""Running code that has no hooks: a library's, a C function, or Python without source.

All that it can reach is guarded, since it may have been read. It is also compared before and after,
and what has changed goes into the journal as if traced code had assigned it.
"""

from __future__ import annotations

import array
import contextlib
import operator
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from zymase.ir import TraceError
from zymase.tracer.objects import tree
from zymase.tracer.objects.contents import fingerprint, is_fixed
from zymase.tracer.objects.generators import GENERATORS, is_generator, set_words, words_of
from zymase.tracer.objects.places import MUTABLE_COLLECTIONS, UNSET, Buffer, Entry, Place, Whole
from zymase.tracer.state.guards import contents_of
from zymase.tracer.state.trace import CONTROL, Region, active_region
from zymase.tracer.state.watching import Reach, watch_everything
from zymase.tracer.user_code import is_installed, is_library, refusal

_BUFFERS = (np.ndarray, bytearray, array.array)
_COMPARED_BYTES = 1 << 16
"""Outside branches and loops a larger buffer is not copied. Its guard notices a change."""
UNROLLED_CALLS = 1000
"""A loop is unrolled so that unknown code runs on each of its trips, up to this many."""
ONLY_READ = ("pandas", "operator", "_struct", "scipy")
"""Packages whose opaque objects are seldom changed by a call."""


def is_inert(x: Any) -> bool:
    """Whether Python's own operations on `x` run no unknown code, and read nothing unguarded."""
    cls = type(x)
    if cls in (int, float, str, tuple, slice, frozenset, *MUTABLE_COLLECTIONS):
        return True
    return (is_fixed(x) and is_library(cls.__module__)) or cls.__module__.startswith("zymase.")


def comparing(*things: Any) -> contextlib.AbstractContextManager[object]:
    """`exposed`, for hashing and equality. What an installed class hashes cannot change."""
    classes = ((x, type(x)) for x in tree.nested_in(things) if not is_inert(x))
    rest = [x for x, cls in classes if not (is_installed(cls.__module__) and _has_own_hash(cls))]
    return exposed(*rest) if rest else contextlib.nullcontext()


def _has_own_hash(cls: type) -> bool:
    return type(cls.__hash__) is types.FunctionType


def touching(*things: Any) -> contextlib.AbstractContextManager[object]:
    """`exposed`, for an operation that does not look into the items of Python's collections."""
    rest = [x for x in things if not is_inert(x)]
    return exposed(*rest) if rest else contextlib.nullcontext()


@contextlib.contextmanager
def exposed(*things: Any, thorough: bool = False) -> Iterator[Reach | None]:
    """Account for what the `with` block does to `things`, and to all that they lead to."""
    if (region := active_region.get()) is None:
        yield None
        return
    reach = watch_everything(region.trace.guards, *things, thorough=thorough)
    before = _Before(region, reach)
    try:
        yield reach
    finally:
        before.journal()


class _Before:
    def __init__(self, region: Region, reach: Reach) -> None:
        self._region = region
        is_careful = any(each.purpose in CONTROL for each in region.lineage())
        objects = reach.objects.values()
        self._places = [(place, place.get()) for place in reach.places]
        self._names = [(x, set(vars(x))) for x in reach.instances if _is_the_users(x)]
        self._caches = {id(vars(x)) for x in reach.instances if _keeps_caches(x)}
        collections = (x for x in objects if issubclass(type(x), MUTABLE_COLLECTIONS))
        self._collections = [(Whole(x), Whole(x).get()) for x in collections]
        drawn_from = (x for x in objects if issubclass(type(x), GENERATORS))
        self._generators = [(x, words_of(x) if is_generator(x) else None) for x in drawn_from]
        if any(region.trace.inputs.has_written(x) for x, _ in self._generators):
            raise refusal(
                "a generator that the function has drawn from goes to code that is not traced. "
                "Give that code a generator of its own"
            )
        buffers = [x for x in objects if type(x) in _BUFFERS]
        if any(region.trace.inputs.has_written(x) for x in buffers):
            raise _shared_array()
        copied = (x for x in buffers if is_careful or np.asarray(x).nbytes <= _COMPARED_BYTES)
        self._buffers = [(Buffer(x), Buffer(x).get()) for x in copied]
        hidden = (x for x in reach.opaque if type(x) not in _BUFFERS and not is_new(region, x))
        self._opaque = [(x, fingerprint(x)) for x in hidden] if is_careful else []
        for x, _ in self._opaque:  # A change would be seen only after it could no longer be undone.
            is_read = type(x).__module__.partition(".")[0] in ONLY_READ
            if not is_read and region.known_trips() <= UNROLLED_CALLS:
                region.will_run_unseen(f"a {type(x).__name__}")

    def journal(self) -> None:
        added = [(Entry(vars(x), n), UNSET) for x, old in self._names for n in vars(x).keys() - old]
        for place, old in (*self._places, *added):
            is_cache = id(place.owner) in self._caches and place.key.startswith("_")
            if place.get() is not old and not is_cache:
                self._redo(place, old)
        for place, old in self._collections:
            now, then = contents_of(place.owner), contents_of(old)
            if len(now) != len(then) or not all(map(operator.is_, now, then)):
                self._redo(place, old)
        for place, old in self._buffers:
            if np.asarray(place.owner).tobytes() != np.asarray(old).tobytes():
                if self._region.trace.inputs.follows(place.owner):
                    raise _shared_array()
                self._redo(place, old)
        for x, words in self._generators:
            if words is None or words_of(x).tobytes() != words.tobytes():
                self._note_draw(x, words)
        for x, contents in self._opaque:
            if contents is None:
                self._region.will_run_unseen(f"a {type(x).__name__}")
            elif fingerprint(x) != contents:
                self._region.will_act(f"changing a {type(x).__name__}")

    def _note_draw(self, source: Any, before: Any) -> None:
        what = "a random draw by code that is not traced"
        try:
            self._region.will_act(what)
        except TraceError:
            if before is not None:
                set_words(source, before)
            raise
        self._region.trace.guards.never(what)

    def _redo(self, place: Place, old: Any) -> None:
        new = place.get()
        place.set(old)
        self._region.assign(place, new)
        self._region.trace.has_acted = True


def _is_the_users(x: Any) -> bool:
    return not is_installed(type(x).__module__)


def _keeps_caches(x: Any) -> bool:
    """The objects of such packages fill private attributes as they are read."""
    package = type(x).__module__.partition(".")[0]
    return is_installed(package) and package not in sys.stdlib_module_names


def is_new(region: Region, x: Any) -> bool:
    """Whether `x` was made inside the innermost branch or loop."""
    for each in region.lineage():
        if each.owns(x) or each.purpose in CONTROL:
            return each.owns(x)
    return True


def _shared_array() -> Exception:
    return refusal(
        "an array is changed in place, and is also used by code that cannot be traced. "
        "Give one of them a `.copy()`"
    )


def adopt(region: Region, made: Any, older: Reach | None) -> None:
    """Note that what a constructor has `made`, and the parts that it was not given, are new."""
    if region.parent is not None and not is_fixed(made):
        for x in Reach(region.trace.guards, [made], thorough=False).objects.values():
            is_older = region.trace.guards.is_outside(x) or (older and id(x) in older.objects)
            if not (is_older or is_fixed(x) or tree.is_leaf(x)):
                region.made(x)
