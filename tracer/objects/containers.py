"""How each kind of container or object is taken apart and put together."""

from __future__ import annotations

import collections
import contextlib
import datetime
import decimal
import enum
import functools
import operator
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from zymase.tracer.objects.places import (
    MUTABLE_COLLECTIONS,
    UNSET,
    Element,
    Item,
    Place,
    attribute_place,
)
from zymase.tracer.private import cpython
from zymase.tracer.user_code import is_library


class Walked:
    """Marks a class of ours whose instances are walked like the user's."""


class Container:
    """How one class is taken apart into `keys` and parts. The keys are all else needed to rebuild
    it.
    """

    mutable = False

    def __init__(self, cls: type) -> None:
        self.cls: Any = cls

    def take_apart(self, x: Any) -> tuple[Hashable, Sequence[Any]]:
        raise NotImplementedError

    def labels(self, keys: Any) -> list[str]:
        raise NotImplementedError

    def plain_names(self, keys: Any) -> tuple[str, ...] | None:
        """The keys of the dict, itself or its `__dict__`, that holds all of it, if one does."""
        return None

    def make(self, keys: Any, parts: list[Any]) -> Any:
        """Build an immutable container."""
        raise NotImplementedError

    def blank(self, keys: Any) -> Any:
        """Make an empty mutable container. It is filled afterwards, since it may contain itself."""
        raise NotImplementedError

    def fill(self, x: Any, keys: Any, parts: list[Any]) -> None:
        """Replace all that `x` holds."""
        raise NotImplementedError

    def places(self, x: Any) -> list[Place]:
        """Where each part of a mutable container is kept."""
        raise NotImplementedError


class _Tuple(Container):
    def take_apart(self, x: Any) -> tuple[Hashable, Sequence[Any]]:
        return len(x), x

    def labels(self, keys: Any) -> list[str]:
        names = getattr(self.cls, "_fields", None)
        return [f".{names[n]}" if names else f"[{n}]" for n in range(keys)]

    def make(self, keys: Any, parts: list[Any]) -> Any:
        return tuple.__new__(self.cls, parts)


class _TupleWithAttributes(_Tuple):
    """SciPy's results have fields that are not among their items."""

    def take_apart(self, x: Any) -> tuple[Hashable, Sequence[Any]]:
        return (len(x), *vars(x)), [*x, *vars(x).values()]

    def labels(self, keys: Any) -> list[str]:
        return [*super().labels(keys[0]), *(f".{name}" for name in keys[1:])]

    def make(self, keys: Any, parts: list[Any]) -> Any:
        new = super().make(keys[0], parts[: keys[0]])
        vars(new).update(zip(keys[1:], parts[keys[0] :], strict=True))
        return new


class Record(Container):
    """A type that is made from a few attributes."""

    def __init__(self, cls: type, *names: str) -> None:
        super().__init__(cls)
        self._names = names

    def take_apart(self, x: Any) -> tuple[Hashable, Sequence[Any]]:
        return None, [getattr(x, name) for name in self._names]

    def labels(self, keys: Any) -> list[str]:
        return [f".{name}" for name in self._names]

    def make(self, keys: Any, parts: list[Any]) -> Any:
        if self.cls is functools.partial:
            return functools.partial(parts[0], *parts[1], **parts[2])
        return self.cls(*parts)


def exact_kind(key: Any) -> Any:
    """What tells a hashable value from its equals, as `1` from `1.0` or `0.0` from `-0.0`."""
    cls = type(key)
    if cls is str or cls is int:
        return cls
    if issubclass(cls, tuple | frozenset):
        return cls, *map(exact_kind, key)
    return (cls, repr(key)) if issubclass(cls, _EQUAL_YET_DISTINCT) else cls


_EQUAL_YET_DISTINCT = (float, complex, range, decimal.Decimal, datetime.datetime, datetime.time)


class _Set(Container):
    mutable = True

    def take_apart(self, x: Any) -> tuple[Hashable, Sequence[Any]]:
        return (tuple(x), tuple(map(exact_kind, x))), ()

    def labels(self, keys: Any) -> list[str]:
        return []

    def blank(self, keys: Any) -> Any:
        return set()

    def fill(self, x: Any, keys: Any, parts: list[Any]) -> None:
        x.clear()
        x.update(keys[0])

    def places(self, x: Any) -> list[Place]:
        return []


class _Object(Container):
    """Items, if it is a list, a deque or a dict, and then attributes.

    The keys are the items' keys, their types, the attributes' names and a constructor's setting.
    """

    mutable = True

    def __init__(self, cls: type, base: Any) -> None:
        super().__init__(cls)
        self._base = base
        self._is_dict = issubclass(cls, dict)
        self._is_sequence = base in (list, collections.deque)
        self._has_dict, self._slots = cpython.has_dict(cls), cpython.slot_names(cls)

    def _attributes(self, x: Any) -> dict[str, Any]:
        found = dict(vars(x)) if self._has_dict else {}
        for name in self._slots:
            with contextlib.suppress(AttributeError):
                found[name] = object.__getattribute__(x, name)
        return found

    def take_apart(self, x: Any) -> tuple[Hashable, Sequence[Any]]:
        if self.cls is list:
            return (range(len(x)), (), (), None), x[:]
        attributes = self._attributes(x)
        if self._is_dict:
            keys = tuple(self._base.keys(x))
            setting = x.default_factory if self._base is collections.defaultdict else None
            parts = [*self._base.values(x), *attributes.values()]
            return (keys, tuple(map(exact_kind, keys)), tuple(attributes), setting), parts
        items = list(self._base.__iter__(x)) if self._is_sequence else []
        setting = x.maxlen if self._base is collections.deque else None
        return (range(len(items)), (), tuple(attributes), setting), [*items, *attributes.values()]

    def labels(self, keys: Any) -> list[str]:
        return [*(f"[{key!r}]" for key in keys[0]), *(f".{name}" for name in keys[2])]

    def plain_names(self, keys: Any) -> tuple[str, ...] | None:
        names: tuple[str, ...] = keys[0] if self.cls is dict else keys[2]
        if self.cls is dict:
            return names if set(keys[1]) <= {str} else None
        return names if self._base is object and self._has_dict and not self._slots else None

    def blank(self, keys: Any) -> Any:
        x = self._base.__new__(self.cls)
        if keys[3] is not None:
            self._base.__init__(x, *((keys[3],) if self._is_dict else ((), keys[3])))
        return x

    def fill(self, x: Any, keys: Any, parts: list[Any]) -> None:
        count = len(keys[0])
        if self._is_dict or self._is_sequence:
            self._base.clear(x)
        if self._is_sequence:
            self._base.extend(x, parts[:count])
        elif self._is_dict:
            for key, part in zip(keys[0], parts, strict=False):
                self._base.__setitem__(x, key, part)
        gone = dict.fromkeys(self._attributes(x), UNSET)
        for name, part in (gone | dict(zip(keys[2], parts[count:], strict=True))).items():
            attribute_place(x, name).set(part)

    def places(self, x: Any) -> list[Place]:
        keys: Any = self.take_apart(x)[0]
        item = Item if self._is_dict else Element
        return [*(item(x, key) for key in keys[0]), *(attribute_place(x, name) for name in keys[2])]


SPECIAL: dict[type, Container] = {
    slice: Record(slice, "start", "stop", "step"),
    types.MethodType: Record(types.MethodType, "__func__", "__self__"),
    functools.partial: Record(functools.partial, "func", "args", "keywords"),
    set: _Set(set),
}
"""The types that are walked in a way of their own. Other modules add theirs."""
LATE_ADDITIONS: list[Callable[[], None]] = []
"""Each may add to `SPECIAL`, for a library that has been imported since."""
_BASES = (
    collections.OrderedDict,
    collections.defaultdict,
    dict,
    collections.deque,
    list,
    types.SimpleNamespace,
)


class ArrayKind(NamedTuple):
    """A kind of NumPy array that is not one block of numbers."""

    container: Container
    follow: Callable[[Any, bool], Any] | None
    """Makes its stand-in, given whether the array is new. None if it needs none."""


ARRAY_KINDS: list[Callable[[Any], ArrayKind | None]] = []


def kind_of(x: Any) -> ArrayKind | None:
    if type(x) is np.ndarray and x.dtype.kind not in "OV":
        return None
    is_array = issubclass(type(x), np.ndarray | np.void)
    return next(filter(None, (each(x) for each in ARRAY_KINDS)), None) if is_array else None


def container_of(x: object) -> Container | None:
    """None for an atom, which is used as it is and compared as a whole."""
    cls: Any = type(x)
    if issubclass(cls, np.ndarray | np.void):
        return kind.container if (kind := kind_of(x)) else None
    return container_for(cls)


@functools.lru_cache(maxsize=1024)
def container_for(cls: type) -> Container | None:
    for complete in LATE_ADDITIONS:
        complete()
    if issubclass(cls, tuple):
        kind = _TupleWithAttributes if hasattr(cls, "_extra_fields") else _Tuple
        return kind(cls) if cls is tuple or hasattr(cls, "_fields") else None
    if cls in SPECIAL:
        return SPECIAL[cls]
    for base in _BASES:
        if issubclass(cls, base):
            return _Object(cls, base)
    theirs = (
        not is_library(cls.__module__) or issubclass(cls, Walked) or cls.__name__ == "Namespace"
    )
    if not theirs or issubclass(cls, enum.Enum | type) or hasattr(cls, "__del__"):
        return None
    has_attributes = cpython.has_dict(cls) or hasattr(cls, "__slots__")
    return _Object(cls, object) if has_attributes and not cpython.keeps_state_in_c(cls) else None


@functools.cache
def as_instance(cls: type) -> Container | None:
    """How to walk a library's object by its attributes, if they are all that it holds."""
    is_plain = cpython.has_dict(cls) or hasattr(cls, "__slots__")
    return _Object(cls, object) if is_plain and not cpython.keeps_state_in_c(cls) else None


_FIELDS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    types.FunctionType: ("__wrapped__",),
    property: ("fget", "fset"),
    slice: ("start", "stop", "step"),
    **dict.fromkeys(map(type, ({0: 0}.keys(), {0: 0}.values(), {0: 0}.items())), ("mapping",)),
    **dict.fromkeys((staticmethod, classmethod), ("__func__",)),
    **dict.fromkeys((types.BuiltinFunctionType, types.MethodWrapperType), ("__self__",)),
}
"""The attributes that Python's own code reads when such an object is used."""


def is_transparent(cls: type) -> bool:
    """Whether `holdings` gives all that Python's own code finds in an instance."""
    return issubclass(
        cls, (tuple, frozenset, types.MappingProxyType, *MUTABLE_COLLECTIONS, *_FIELDS)
    )


def holdings(x: Any) -> Iterator[tuple[Any, Place | None]]:
    """What can be reached through `x` without a hook seeing it, each with its place if it has one.

    These are the items and keys of collections, and the attributes in `_FIELDS`.
    """
    cls = type(x)
    if cls is types.MappingProxyType:
        yield cpython.proxied_mapping(x), None
    elif issubclass(cls, dict):
        for key, item in dict.items(x):
            yield key, None
            yield item, Item(x, key)
    elif issubclass(cls, (tuple, frozenset, *MUTABLE_COLLECTIONS)):
        yield from ((item, Element(x, index)) for index, item in enumerate(x))
    for base in cls.__mro__:
        for name in _FIELDS.get(base, ()):
            if hasattr(x, name):
                yield getattr(x, name), attribute_place(x, name)


class Snapshot:
    """What a mutable container holds at one moment, to tell later whether it was changed."""

    def __init__(self, node: Any) -> None:
        how = container_of(node)
        assert how is not None
        self.how, self.node = how, node
        self._keys, self._parts = how.take_apart(node)

    def has_new_integers(self) -> bool:
        pairs = zip(self._parts, self.how.take_apart(self.node)[1], strict=False)
        return any(type(old) is type(new) is int and old != new for old, new in pairs)

    def is_stale(self) -> bool:
        keys, parts = self.how.take_apart(self.node)
        return keys != self._keys or not all(map(operator.is_, parts, self._parts))
