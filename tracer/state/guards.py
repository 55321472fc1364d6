"""Guards: conditions on what a trace read besides its arguments. Reuse needs them to hold."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable, Hashable, KeysView, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from zymase.ir import Array, Location
from zymase.tracer.objects.containers import container_of, holdings, kind_of
from zymase.tracer.objects.contents import fingerprint
from zymase.tracer.objects.generators import is_generator
from zymase.tracer.objects.places import (
    MUTABLE_COLLECTIONS,
    UNSET,
    Attribute,
    Element,
    Entry,
    Item,
    Order,
    Place,
    Variable,
    Whole,
)
from zymase.tracer.objects.tree import signature
from zymase.tracer.private import cpython
from zymase.tracer.user_code import user_location

T = TypeVar("T")

_BY_VALUE = (
    int,
    str,
    bytes,
    range,
    types.MethodType,
    types.BuiltinFunctionType,
    types.MethodWrapperType,
)
MUTABLE_ARRAYS: set[type] = set()
"""Besides NumPy's."""
_COLLECTIONS = (tuple, *MUTABLE_COLLECTIONS)


def same(a: Any, b: Any) -> bool:
    """Whether traced code can tell no difference between the two."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if issubclass(type(a), float | complex | np.generic):
        return _bytes(a) == _bytes(b)
    if type(a) is tuple and not any(isinstance(x, (np.ndarray, *_COLLECTIONS)) for x in a):
        return len(a) == len(b) and all(map(same, a, b))
    return issubclass(type(a), _BY_VALUE) and bool(a == b)


def _bytes(x: Any) -> bytes:
    return np.asarray(x).tobytes()


def _getter(place: Place) -> Callable[[], Any]:
    """`place.get`, without a Python frame where that can be."""
    if isinstance(place, Entry):
        return functools.partial(dict.get, place.owner, place.key, UNSET)
    if type(place) is Attribute and isinstance(place.owner, type):
        return functools.partial(vars(place.owner).get, place.key, UNSET)
    if type(place) is Attribute:
        return functools.partial(getattr, place.owner, place.key, UNSET)
    return place.get


class Unguardable(NamedTuple):
    """Something that a trace read or did, which calls for a new trace each time."""

    why: str
    location: Location | None


class Captured:
    """An array that the function reads from a global or a closure. It is fetched anew for each
    call.
    """

    def __init__(self, data: Array, place: Place) -> None:
        self.places = [place]
        self.fetch = _getter(place)
        self._type, self._signature = type(data), signature(data)
        self._pinned: bytes | None = None

    def pin(self, data: Array) -> None:
        """Make the trace depend on the array's contents, and not only on its type."""
        if self._pinned is None:
            self._pinned = _bytes(data)

    @property
    def has_only_a_signature(self) -> bool:
        return len(self.places) == 1 and self._pinned is None

    def holds(self) -> bool:
        data = self.fetch()
        if type(data) is not self._type or signature(data) != self._signature:
            return False
        if len(self.places) > 1 and any(place.get() is not data for place in self.places):
            return False
        return self._pinned is None or _bytes(data) == self._pinned


def contents_of(collection: Any) -> list[Any]:
    if type(collection) is dict:
        return [*collection, *collection.values()]
    return collection[:] if type(collection) is list else contents_of(Whole(collection).get())


def _still_holds(collection: Any, items: list[Any]) -> bool:
    """Whether a collection has the same items. An `UNSET` item is skipped: it has a guard of its
    own.
    """
    now = contents_of(collection)
    return len(now) == len(items) and (
        all(map(operator.is_, now, items))
        or all(old is UNSET or same(new, old) for new, old in zip(now, items, strict=True))
    )


class Guards:
    def __init__(self) -> None:
        self._reads: list[tuple[Callable[[], Any], Any, object]] = []
        self._watched: set[Hashable] = set()
        self._outside: dict[int, Any] = {}
        self.captured: dict[int, Captured] = {}
        """By the identity that the array had while tracing."""
        self.holders: dict[int, Place] = {}
        """By its identity, where each mutable collection was found."""
        self._stand_ins: set[int] = set()
        self._unread: set[int] = set()
        self.is_spent = False
        """Whether the trace serves this call only."""

    def require(self, holds: Callable[[], bool], what: object) -> None:
        self._reads.append((holds, True, what))

    def never(self, why: str) -> None:
        """Keep the trace from being reused, for this reason."""
        self.is_spent = True
        self.require(lambda: False, Unguardable(why, user_location()))

    def is_first(self, subject: Hashable) -> bool:
        """Whether `subject` has no guard yet. From now on it counts as having one."""
        is_new = subject not in self._watched
        self._watched.add(subject)
        return is_new

    def watch_contents(self, thing: Any) -> None:
        """Guard an object from outside that only its fingerprint shows."""
        if self.is_outside(thing) and self.is_first((id(thing),) * 2):
            what = f"a {type(thing).__name__} that the function reads"
            if (contents := fingerprint(thing)) is None:
                self.never(f"{what}, whose contents cannot be compared")
            self.require(lambda: fingerprint(thing) == contents, what)

    def watch_names(self, thing: Any) -> None:
        """Guard which attributes an object from outside has."""
        if self.is_first((id(thing), len)):
            count = functools.partial(len, vars(thing))
            self._reads.append((count, count(), Attribute(thing, "__dict__")))

    def pin(self, data: Array) -> None:
        """Make the trace depend on the contents of `data`, if that is an array from outside."""
        if not _is_array(data) and self.is_outside(data) and self.is_first((id(data), bytes)):
            contents = _bytes(data)
            self.require(lambda: _bytes(data) == contents, "an array that the function reads")
        if id(data) in self.captured:
            self.captured[id(data)].pin(data)

    def note_namespace(self, namespace: dict[str, Any]) -> None:
        self._outside[id(namespace)] = namespace

    def is_outside(self, thing: Any) -> bool:
        """Whether `thing` was there before the call, and is no argument that was walked."""
        return id(thing) in self._outside

    def watch(self, place: Place) -> None:
        """Guard what `place` holds, and take that to be from outside."""
        if not self.is_first(place.identity):
            return
        value = place.get()
        if not _is_array(value):
            self._reads.append((_getter(place), value, place))
        if type(place) is Variable:
            self._outside[id(place.owner)] = place.owner
        self.note(value, place)

    def will_write(self, place: Place) -> None:
        """Guard the old value of a place that is written. A collection guards its own items."""
        if not isinstance(place, Item | Element | Whole | Order):
            self.watch(place)

    def watch_identity(self, place: Place) -> None:
        """Guard which list `place` holds, but not its items, unless it is found elsewhere too."""
        items = place.get()
        self._reads.append((_getter(place), items, place))
        self._outside[id(items)], self.holders[id(items)] = items, place
        self._unread.add(id(items))

    def exempt(self, place: Place, stand_in: T) -> T:
        """Do not guard `stand_in`, which `place` holds only while the function is traced."""
        self._watched.add(place.identity)
        self._stand_ins.add(id(stand_in))
        if type(place) is Variable:
            self._outside[id(place.owner)] = place.owner
        return stand_in

    def watch_object(self, thing: Any) -> None:
        """Guard all attributes of `thing`, if it is from outside."""
        how = container_of(thing)
        if how is not None and how.mutable and self.is_outside(thing):
            if not isinstance(thing, _COLLECTIONS):
                if cpython.has_dict(type(thing)):
                    self.watch_names(thing)
                for place in how.places(thing):
                    self.watch(place)

    def note(self, value: Any, place: Place) -> None:
        """Record that `value`, found in `place`, is older than the call. Guard what it holds."""
        if _is_array(value):
            if id(value) in self.captured:
                self.captured[id(value)].places.append(place)
            else:
                self.captured[id(value)] = Captured(value, place)
                self._reads.append((self.captured[id(value)].holds, True, place))
                self._outside[id(value)] = value
        elif id(value) in self._unread:
            self._unread.remove(id(value))
            self._watch_holdings(value, place)
        elif type(value) in (int, float, bool, str) or id(value) in self._stand_ins:
            return
        elif not self.is_outside(value):
            self._outside[id(value)] = value
            if cpython.has_dict(type(value)) and isinstance(attributes := vars(value), dict):
                self.note_namespace(attributes)
            self._watch_holdings(value, place)

    def _watch_holdings(self, holder: Any, what: Place) -> None:
        if issubclass(type(holder), MUTABLE_COLLECTIONS):
            self.holders[id(holder)] = what
            items = [
                UNSET if _is_array(x) or id(x) in self._stand_ins else x
                for x in contents_of(holder)
            ]
            self.require(functools.partial(_still_holds, holder, items), what)
        for item, place in holdings(holder):
            if type(place) is Entry and not callable(holder):  # It can be rebound.
                self.watch(place)
            else:
                self.note(item, place or what)

    def finish(self) -> None:
        """Let go of what only tracing needed. A trace that has changed what it read is spent."""
        if isinstance(what := self.broken(), str | Place):
            self.require(lambda: False, what)
        self._watched, self.holders = set(), {}
        self._outside = {key: x for key, x in self._outside.items() if not _is_array(x)}

    @property
    def outside(self) -> KeysView[int]:
        return self._outside.keys()

    def reads(self, checked: Sequence[Captured]) -> list[tuple[Callable[[], Any], Any, object]]:
        """The guards as `(getter, expected, subject)`, less those that checking `checked` makes
        redundant.
        """
        covered = [each.holds for each in checked if each.has_only_a_signature]
        return [read for read in self._reads if read[0] not in covered]

    def broken(self) -> object | None:
        """The subject of the first guard that fails, or None."""
        for get, expected, what in self._reads:
            if get() is not expected and not same(get(), expected):
                return what
        return None


def _is_array(x: Any) -> bool:
    """Whether `x` is a mutable array or a generator, and so is fetched anew for each call."""
    is_numpy = type(x) is np.memmap or (type(x) is np.ndarray and kind_of(x) is None)
    return is_numpy or type(x) in MUTABLE_ARRAYS or is_generator(x)
