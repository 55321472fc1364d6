"""Flattening nested containers and objects into leaves and a structure, and the reverse.

The leaves are the arrays and floats. The structure is the rest, as a hashable tree that can key a
cache. Unlike a pytree it records shared and cyclic references, and `rebuild` restores them.
"""

from __future__ import annotations

import array
import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from zymase.ir.types import BFLOAT16
from zymase.tracer.objects.containers import (
    SPECIAL,
    Container,
    container_for,
    container_of,
    exact_kind,
)
from zymase.tracer.objects.places import Place

T = TypeVar("T")


class Atom(NamedTuple):
    """A value that is not taken apart. The class tells `1` from `True`."""

    cls: type
    key: Hashable

    @property
    def value(self) -> Any:
        return (
            self.key.value
            if type(self.key) is _ByIdentity or type(self.key) is _Exactly
            else self.key
        )

    @property
    def is_integer(self) -> bool:
        return self.cls in (int, bool)


class Shared(NamedTuple):
    """Another reference to the mutable node with this number in `Flat.nodes`."""

    number: int


class Node(NamedTuple):
    """A container, as `how.take_apart` gave it, with the structure of each part."""

    how: Container
    keys: Hashable
    parts: tuple[Structure, ...]

    @property
    def labelled(self) -> list[tuple[str, Structure]]:
        return list(zip(self.how.labels(self.keys), self.parts, strict=True))


Structure: TypeAlias = int | Atom | Shared | Node
"""An int is the number of a leaf."""


class ArrayType(NamedTuple):
    """How a class of arrays is walked. Each instance that holds numbers is a leaf."""

    attributes: tuple[str, ...]
    """What a trace depends on when such an array is an input."""
    is_mutable: Callable[[Any], bool] = lambda _: True
    """False for an instance that stands for a number, whose identity means nothing."""


ARRAY_TYPES: dict[type, ArrayType] = {np.ndarray: ArrayType(("shape", "dtype", "strides"))}
"""By base class. The layers that define other arrays add them."""
_NUMBER = ArrayType(())

_new = tuple.__new__  # Three times as quick as a named tuple's constructor.


class _ByIdentity:
    """The key of an unhashable atom: its identity and, for a buffer, its bytes."""

    def __init__(self, value: Any) -> None:
        self.value = value
        is_buffer = type(value) in (np.ndarray, bytearray, array.array)
        self._contents = np.asarray(value).tobytes() if is_buffer else None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _ByIdentity):
            return False
        return self.value is other.value and self._contents == other._contents

    def __hash__(self) -> int:
        return id(self.value)


class _Exactly(NamedTuple):
    """The key of an atom that equals others which behave differently."""

    value: Hashable
    kind: Hashable


def _holds_numbers(x: Any) -> bool:
    if type(x) is not np.ndarray and issubclass(type(x), np.ndarray) and type(x) is not np.memmap:
        return False
    # The dtype of a jax key has no kind.
    return getattr(x.dtype, "char", "O") in "?bhilqnBHILQNefdFD" or x.dtype is BFLOAT16


def is_objects(x: Any) -> bool:
    return type(x) is np.ndarray and x.dtype.kind == "O"


@functools.lru_cache(maxsize=1024)
def _role(cls: Any) -> Container | ArrayType | None:
    """How the instances of a class are walked. None for atoms."""
    if cls in SPECIAL:
        return SPECIAL[cls]
    if cls in (float, complex) or issubclass(
        cls, (np.bool_, np.integer, np.inexact, BFLOAT16.type)
    ):
        return None if issubclass(cls, np.timedelta64) else _NUMBER
    arrays = (ARRAY_TYPES[base] for base in ARRAY_TYPES if issubclass(cls, base))
    return next(arrays, None) or container_for(cls)


def is_leaf(x: Any) -> bool:
    role = _role(type(x))  # type: ignore[arg-type]
    return role is _NUMBER or (type(role) is ArrayType and _holds_numbers(x))


def signature(leaf: Any) -> tuple[object, ...]:
    """The type of an input, and the attributes of it that a trace depends on."""
    return type(leaf), *[getattr(leaf, name) for name in attributes_of(leaf)]


def attributes_of(leaf: Any) -> tuple[str, ...]:
    role = _role(type(leaf))  # type: ignore[arg-type]
    return role.attributes if type(role) is ArrayType else ()


class Flat:
    """A walk in progress: the leaves, mutable nodes and atoms of all that was added, in order.

    A mutable object for which `is_opaque` holds is treated as an atom.
    """

    __slots__ = ("leaves", "nodes", "atoms", "seen", "_is_opaque")
    observers: ClassVar[list[Callable[[Any], None]]] = []
    """Each is told of every mutable object that a walk looks into. Traces guard such objects."""

    def __init__(self, is_opaque: Callable[[Any], bool] | None = None) -> None:
        self.leaves: list[Any] = []
        self.nodes: list[Any] = []
        self.atoms: list[Any] = []
        self.seen: dict[int, Structure] = {}
        """By identity, what a second reference to each array or mutable node becomes."""
        self._is_opaque = is_opaque

    def know(self, nodes: Sequence[Any]) -> None:
        """Refer to these nodes by number, without looking into them."""
        for node in nodes:
            self.seen[id(node)] = Shared(len(self.nodes))
            self.nodes.append(node)

    def add(self, x: Any) -> Structure:
        cls: Any = type(x)
        role = _role(cls)
        if role is not _NUMBER and id(x) in self.seen:
            return self.seen[id(x)]
        if isinstance(role, ArrayType):
            if role is _NUMBER or _holds_numbers(x):
                if role is not _NUMBER and role.is_mutable(x):
                    self.seen[id(x)] = len(self.leaves)
                self.leaves.append(x)
                return len(self.leaves) - 1
            role = container_of(x)
        elif role is None and issubclass(cls, np.void):
            role = container_of(x)
        if role and not (role.mutable and self._is_opaque and self._is_opaque(x)):
            return self.open(x, role)
        self.atoms.append(x)
        try:
            hash(x)
        except TypeError:
            return Atom(cls, _ByIdentity(x))
        is_plain = cls is str or cls is int or type(kind := exact_kind(x)) is not tuple
        return _new(Atom, (cls, x if is_plain else _Exactly(x, kind)))

    def open(self, x: Any, how: Container) -> Structure:
        if how.mutable:
            self.seen[id(x)] = _new(Shared, (len(self.nodes),))
            self.nodes.append(x)
            for observe in self.observers:
                observe(x)
        keys, parts = how.take_apart(x)
        return _new(Node, (how, keys, tuple(map(self.add, parts))))


def flatten(x: Any) -> tuple[Structure, list[Any]]:
    flat = Flat()
    return flat.add(x), flat.leaves


def rebuild(structure: Structure, leaves: Sequence[Any], nodes: list[Any] | None = None) -> Any:
    """The inverse of `flatten`, with new containers around the given leaves.

    New mutable nodes are appended to `nodes`, which starts with those given to `Flat.know`.
    """
    if isinstance(structure, int):
        return leaves[structure]
    made = [] if nodes is None else nodes
    if not isinstance(structure, Node):
        return structure.value if isinstance(structure, Atom) else made[structure.number]
    how, keys, parts = structure
    if not how.mutable:
        return how.make(keys, [rebuild(part, leaves, made) for part in parts])
    node = how.blank(keys)
    made.append(node)
    how.fill(node, keys, [rebuild(part, leaves, made) for part in parts])
    return node


def map_leaves(function: Callable[[Any], Any], x: Any) -> Any:
    """A copy of `x` with `function` applied to each leaf."""
    structure, leaves = flatten(x)
    return rebuild(structure, [function(leaf) for leaf in leaves])


def paths(structure: Structure, path: str = "") -> Iterator[tuple[str, Structure]]:
    """Every part of a structure in preorder, with the expression that leads to it."""
    yield path, structure
    if isinstance(structure, Node):
        for label, part in structure.labelled:
            yield from paths(part, path + label)


def _by_label(how: Container, x: Any) -> dict[str, Any]:
    keys, parts = how.take_apart(x)
    return dict(zip(how.labels(keys), parts, strict=True))


class Mismatch(Exception):
    """Two trees differ. The message starts with the path to the difference."""


def matching(structure: Structure, other: Any, path: str = "") -> Iterator[tuple[int, str, Any]]:
    """For each leaf of `structure`: its number, its path, and what `other` has at that path."""
    if isinstance(structure, int):
        if not is_leaf(other) and not isinstance(other, int):
            raise Mismatch(f"{path} is a {type(other).__name__}, not an array or a number")
        yield structure, path, other
    elif isinstance(structure, Node):
        how, theirs = structure.how, container_of(other)
        for observe in Flat.observers:
            observe(other)
        if theirs is None or not (theirs is how or {how.cls, theirs.cls} <= {list, tuple}):
            raise Mismatch(f"{path} is a {other.__class__.__name__}, not a {how.cls.__name__}")
        found, labels = _by_label(theirs, other), how.labels(structure.keys)
        if set(found) != set(labels):
            raise Mismatch(f"{path} has {list(found)} in place of {labels}")
        for label, part in structure.labelled:
            yield from matching(part, found[label], path + label)


def spread(
    structure: Structure, settings: Any, is_setting: Callable[[Any], bool], path: str
) -> dict[int, tuple[Any, str]]:
    """The setting and the path of each leaf. `settings` is a prefix of the tree, like `in_axes`."""
    if is_setting(settings):
        return {part: (settings, at) for at, part in paths(structure, path) if type(part) is int}
    how = container_of(settings)
    if how is not None and isinstance(structure, Node):
        given, labels = _by_label(how, settings), structure.how.labels(structure.keys)
        if type(settings) in (tuple, list) and len(given) == len(labels):
            given = dict(zip(labels, settings, strict=True))
        if set(given) == set(labels):
            found: dict[int, tuple[Any, str]] = {}
            for label, part in structure.labelled:
                found |= spread(part, given[label], is_setting, path + label)
            return found
    raise Mismatch(f"{settings!r} does not fit the structure of {path}")


def replace_leaves(
    structure: Structure, x: Any, new: dict[int, Any], assign: Callable[[Place, Any], None]
) -> Any:
    """Put `new` leaves into `x` by their numbers in `structure`, and return `x`.

    Mutable containers are changed through `assign`. An immutable one is remade if it must change.
    """
    if isinstance(structure, int):
        return new.get(structure, x)
    how = container_of(x)
    if not isinstance(structure, Node) or how is None or not new:
        return x
    children, (keys, old) = dict(structure.labelled), how.take_apart(x)
    pairs = zip(how.labels(keys), old, strict=True)
    parts = [replace_leaves(children[label], part, new, assign) for label, part in pairs]
    changed = [n for n, part in enumerate(parts) if part is not old[n]]
    if not how.mutable:
        return how.make(keys, parts) if changed else x
    for n in changed:
        assign(how.places(x)[n], parts[n])
    return x


# The arguments of a library function nest only in lists, tuples, dicts and slices. Any other object
# among them is the library's business, so these two do not look into it.


def _nested(x: Any) -> Iterable[Any] | None:
    cls = type(x)
    if cls is slice:
        return x.start, x.stop, x.step
    if cls is np.ndarray:
        return x.flat if x.dtype.kind == "O" else None
    return x if issubclass(cls, list | tuple) else x.values() if issubclass(cls, dict) else None


def instances(x: object, cls: type[T]) -> Iterator[T]:
    """The instances of `cls` that are nested in an argument."""
    if issubclass(type(x), cls):
        yield cast(T, x)
    else:
        for part in _nested(x) or ():
            if type(part) not in (int, float):
                yield from instances(part, cls)


def nested_in(x: Any) -> Iterator[Any]:
    """All that an argument nests, apart from Python's numbers and the containers themselves."""
    if type(x) not in (list, tuple, dict, slice):
        yield x
    for part in _nested(x) or ():
        if type(part) not in (int, float):
            yield from nested_in(part)


def mapped(function: Callable[[Any], Any], x: Any) -> Any:
    """An argument with `function` applied to all that it nests. What is unchanged is not copied."""
    cls = type(x)
    if cls not in (list, dict, slice) and not issubclass(cls, tuple):
        return function(x)
    old = list(_nested(x) or ())
    new = [mapped(function, part) for part in old]
    if all(map(operator.is_, new, old)):
        return x
    if cls is dict:
        return dict(zip(x, new, strict=True))
    return (
        new if cls is list else slice(*new) if cls is slice else getattr(cls, "_make", tuple)(new)
    )


def parts_of(structure: Structure) -> tuple[Structure, ...]:
    return structure.parts if isinstance(structure, Node) else ()


def leaf_numbers(structure: Structure) -> list[int]:
    """In order, each as often as it occurs."""
    return [part for _, part in paths(structure) if isinstance(part, int)]


class FlatWithIntegers(Flat):
    """A walk in which Python ints are leaves too."""

    def add(self, x: Any) -> Structure:
        if type(x) is not int:
            return super().add(x)
        self.leaves.append(x)
        return len(self.leaves) - 1
