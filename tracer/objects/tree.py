"""Taking containers and objects apart into arrays and a structure, and putting them together.

A structure is a hashable tree of tuples. Shared and cyclic references keep their identity.
"""

from __future__ import annotations

import array
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from zymase.tracer.arrays.array import ArrayBase, Kind, TracedArray
from zymase.tracer.objects.containers import SPECIAL, Container, container_for, container_of
from zymase.tracer.state.trace import active_region

Structure: TypeAlias = Any
"""The number of a leaf, `(ATOM, type, value)`, `(SHARED, node)` or `(NODE, how, keys, parts)`."""

ATOM, SHARED, NODE = "atom", "shared", "node"
_ARRAY, _NUMBER = "array", "number"

ARRAY_TYPES: list[type] = [np.ndarray]
"""The types of array that can be arguments. The runtime adds its own."""


_BUFFERS = (np.ndarray, bytearray, array.array)


class _ByIdentity:
    """Stands in for an atom that has no hash."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._contents = np.asarray(value).tobytes() if type(value) in _BUFFERS else None

    def __eq__(self, other: object) -> bool:
        same = isinstance(other, _ByIdentity) and self.value is other.value
        return same and self._contents == other._contents  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return id(self.value)


@functools.lru_cache(maxsize=1024)
def _role(cls: Any) -> Container | str:
    """How instances are walked: as a container, or as an `ARRAY`, a `NUMBER` or an `ATOM`."""
    if cls in SPECIAL:
        return SPECIAL[cls]
    if issubclass(cls, (ArrayBase, *ARRAY_TYPES)):
        return _ARRAY
    if cls in (float, complex) or issubclass(cls, np.bool_ | np.integer | np.inexact):
        return ATOM if issubclass(cls, np.timedelta64) else _NUMBER
    return container_for(cls) or ATOM


def _holds_numbers(x: Any) -> bool:
    return getattr(x.dtype, "kind", "O") in "biufc"  # A key of jax's has no kind.


def is_leaf(x: Any) -> bool:
    role = _role(type(x))  # type: ignore[arg-type]
    return role is _NUMBER or (role is _ARRAY and _holds_numbers(x))


class Flat:
    """The leaves and the mutable nodes of everything that has been added, in order of discovery."""

    __slots__ = ("leaves", "nodes", "atoms", "_seen", "_is_opaque", "_region")

    def __init__(self, is_opaque: Callable[[Any], bool] | None = None) -> None:
        self.leaves: list[Any] = []
        self.nodes: list[Any] = []
        self.atoms: list[Any] = []
        self._seen: dict[int, Structure] = {}
        self._is_opaque = is_opaque
        self._region = active_region.get()

    def know(self, nodes: Sequence[Any]) -> None:
        """Refer to these nodes by number, without looking into them."""
        for node in nodes:
            self._seen[id(node)] = (SHARED, len(self.nodes))
            self.nodes.append(node)

    def add(self, x: Any) -> Structure:
        cls: Any = type(x)
        role = _role(cls)
        if role is not _NUMBER and id(x) in self._seen:
            return self._seen[id(x)]
        if role is _NUMBER or (role is _ARRAY and _holds_numbers(x)):
            number = len(self.leaves)
            self.leaves.append(x)
            if role is _ARRAY and (cls is not TracedArray or x.kind is Kind.ARRAY):
                self._seen[id(x)] = number
            return number
        if isinstance(role, str) or (role.mutable and self._is_opaque and self._is_opaque(x)):
            self.atoms.append(x)
            return ATOM, cls, x if _is_hashable(x) else _ByIdentity(x)
        if role.mutable:
            self._seen[id(x)] = (SHARED, len(self.nodes))
            self.nodes.append(x)
            if self._region is not None:
                self._region.trace.guards.watch_object(x)
        keys, parts = role.take_apart(x)
        return NODE, role, keys, tuple(map(self.add, parts))


def _is_hashable(x: Any) -> bool:
    try:
        hash(x)
    except TypeError:
        return False
    return True


def flatten(x: Any) -> tuple[Structure, list[Any]]:
    flat = Flat()
    return flat.add(x), flat.leaves


def rebuild(structure: Structure, leaves: Sequence[Any], nodes: list[Any] | None = None) -> Any:
    """New nodes are appended to `nodes`, which starts with those that `Flat.know` was told of."""
    if type(structure) is int:
        return leaves[structure]
    made = [] if nodes is None else nodes
    if structure[0] is ATOM:
        return structure[2].value if type(structure[2]) is _ByIdentity else structure[2]
    if structure[0] is SHARED:
        return made[structure[1]]
    _, how, keys, parts = structure
    if not how.mutable:
        return how.make(keys, [rebuild(part, leaves, made) for part in parts])
    node = how.blank(keys)
    made.append(node)
    how.fill(node, keys, [rebuild(part, leaves, made) for part in parts])
    return node


def map_leaves(function: Callable[[Any], Any], x: Any) -> Any:
    structure, leaves = flatten(x)
    return rebuild(structure, [function(leaf) for leaf in leaves])


def paths(structure: Structure, path: str = "") -> Iterator[tuple[str, Structure]]:
    """Every part of a structure, with the expression that leads to it."""
    yield path, structure
    if type(structure) is not int and structure[0] is NODE:
        _, how, keys, parts = structure
        for label, part in zip(how.labels(keys), parts, strict=True):
            yield from paths(part, path + label)


class Mismatch(Exception):
    """Two trees differ. The message starts with the path to where they do."""


def matching(structure: Structure, other: Any, path: str = "") -> Iterator[tuple[int, str, Any]]:
    """For each place where `structure` has a leaf: its number, the path, and what `other` has."""
    if type(structure) is int:
        if not is_leaf(other) and not isinstance(other, int):
            raise Mismatch(f"{path} is a {type(other).__name__}, not an array or a number")
        yield structure, path, other
    elif structure[0] is NODE:
        _, how, keys, parts = structure
        theirs = container_of(other)
        if region := active_region.get():
            region.trace.guards.watch_object(other)
        if theirs is None or not (theirs is how or {how.cls, theirs.cls} <= {list, tuple}):
            raise Mismatch(f"{path} is a {other.__class__.__name__}, not a {how.cls.__name__}")
        their_keys, their_parts = theirs.take_apart(other)
        found: dict[Hashable, Any] = dict(zip(theirs.labels(their_keys), their_parts, strict=True))
        if set(found) != set(how.labels(keys)):
            raise Mismatch(f"{path} has {list(found)} in place of {how.labels(keys)}")
        for label, part in zip(how.labels(keys), parts, strict=True):
            yield from matching(part, found[label], path + label)


def spread(
    structure: Structure, settings: Any, is_setting: Callable[[Any], bool], path: str
) -> dict[int, tuple[Any, str]]:
    """A setting and the path for each leaf. `settings` follows the tree as far as it goes."""
    if is_setting(settings):
        return {part: (settings, at) for at, part in paths(structure, path) if type(part) is int}
    how = container_of(settings)
    if how is not None and type(structure) is not int and structure[0] is NODE:
        keys, parts = how.take_apart(settings)
        labels = structure[1].labels(structure[2])
        by_position = type(settings) in (tuple, list) and len(parts) == len(labels)
        given = dict(zip(labels if by_position else how.labels(keys), parts, strict=True))
        if set(given) == set(labels):
            found: dict[int, tuple[Any, str]] = {}
            for label, part in zip(labels, structure[3], strict=True):
                found |= spread(part, given[label], is_setting, path + label)
            return found
    raise Mismatch(f"{settings!r} does not fit the structure of {path}")
