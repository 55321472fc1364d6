"""Places: variables, attributes and items, behind one interface for reading and assigning."""

from __future__ import annotations

import collections
import copy
import enum
import threading
from types import CellType
from typing import Any

from zymase.tracer.private import cpython


class _Unset(enum.Enum):
    UNSET = "unset"

    def __repr__(self) -> str:
        return "<unset>"


UNSET = _Unset.UNSET
"""What a place holds if it has no value. Setting a place to it deletes the value."""
MUTABLE_COLLECTIONS = (list, dict, set, collections.deque)


def base_of(collection: Any) -> Any:
    bases = (collections.OrderedDict, *MUTABLE_COLLECTIONS)
    return next(base for base in bases if issubclass(type(collection), base))


class Place:
    __slots__ = ("owner", "key")

    def __init__(self, owner: Any, key: Any = None) -> None:
        self.owner = owner
        self.key = key

    def get(self) -> Any:
        raise NotImplementedError

    def set(self, value: Any) -> None:
        raise NotImplementedError

    @property
    def identity(self) -> tuple[Any, ...]:
        return id(self.owner), self.key

    def __str__(self) -> str:
        return str(self.key)


class Variable(Place):
    """A local or closure variable, by its cell. The key is its name."""

    owner: CellType

    def get(self) -> Any:
        try:
            return self.owner.cell_contents
        except ValueError:
            return UNSET

    def set(self, value: Any) -> None:
        self.owner.cell_contents = value
        if value is UNSET:
            del self.owner.cell_contents


class Entry(Place):
    """A name in a module's globals or in an object's `__dict__`."""

    def get(self) -> Any:
        return dict.get(self.owner, self.key, UNSET)

    def set(self, value: Any) -> None:
        if value is UNSET:
            self.owner.pop(self.key, None)
        else:
            self.owner[self.key] = value


class Item(Entry):
    """The value under a key of a dict."""

    def __str__(self) -> str:
        return f"[{self.key!r}] of a {type(self.owner).__name__}"


class Element(Place):
    """An element of a list or a tuple."""

    def get(self) -> Any:
        return self.owner[self.key] if self.key < len(self.owner) else UNSET

    def set(self, value: Any) -> None:
        self.owner[self.key : self.key + 1] = [] if value is UNSET else [value]

    def __str__(self) -> str:
        return f"element {self.key} of a {type(self.owner).__name__}"


class Attribute(Place):
    """An attribute that is plain data. Of a class, it is what that class itself defines."""

    def get(self) -> Any:
        if isinstance(self.owner, type):
            return vars(self.owner).get(self.key, UNSET)
        return getattr(self.owner, self.key, UNSET)

    def set(self, value: Any) -> None:
        base: Any = next(filter(cpython.is_native, type(self.owner).__mro__))
        if value is not UNSET:
            base.__setattr__(self.owner, self.key, value)
        elif self.get() is not UNSET:
            base.__delattr__(self.owner, self.key)

    def __str__(self) -> str:
        return f"{getattr(self.owner, '__name__', type(self.owner).__name__)}.{self.key}"


class Whole(Place):
    """All that a list, a deque, a dict or a set holds."""

    def get(self) -> Any:
        """A plain copy, for which no method of a subclass is run."""
        base = base_of(self.owner)
        return (
            dict(base.items(self.owner))
            if issubclass(base, dict)
            else list(base.__iter__(self.owner))
        )

    def set(self, value: Any) -> None:
        base = base_of(self.owner)
        base.clear(self.owner)
        if issubclass(base, dict):
            for key, item in value.items():
                base.__setitem__(self.owner, key, item)
        else:
            (base.update if base is set else base.extend)(self.owner, value)

    def __str__(self) -> str:
        return f"a {type(self.owner).__name__}"


class Buffer(Whole):
    """All that a real array or another mutable buffer holds."""

    def get(self) -> Any:
        return copy.copy(self.owner)

    def set(self, value: Any) -> None:
        self.owner[... if hasattr(value, "ndim") else slice(None)] = value


class Order(Place):
    """The order of a dict's keys."""

    def get(self) -> Any:
        return tuple(base_of(self.owner).keys(self.owner))

    def set(self, value: Any) -> None:
        whole = Whole(self.owner)
        items = whole.get()
        whole.set({**{key: items[key] for key in value if key in items}, **items})

    @property
    def identity(self) -> tuple[Any, ...]:
        return (id(self.owner),)

    def __str__(self) -> str:
        return f"the order of a {type(self.owner).__name__}"


class Remembered(Place):
    """What a memoised function gives. The key is its arguments and its keywords' items."""

    def get(self) -> Any:
        return self.owner(*self.key[0], **dict(self.key[1]))

    def __str__(self) -> str:
        return f"{self.owner.__name__}(...)"


def variables_of(function: Any) -> list[Variable]:
    """The variables in the closure of a function."""
    return list(map(Variable, function.__closure__ or (), function.__code__.co_freevars))


def attribute_place(owner: Any, name: str) -> Place:
    """Where the attribute itself is kept, whatever the class may offer under the same name."""
    in_slot = cpython.is_slot(type(owner), name) or issubclass(type(owner), threading.local)
    plain = not in_slot and not isinstance(owner, type) and cpython.has_dict(type(owner))
    return Entry(vars(owner), name) if plain else Attribute(owner, name)
