"""Taking apart what goes into and comes out of the user's rules."""

from __future__ import annotations

import functools
import types
from collections.abc import Iterator, Sequence
from typing import Any

from zymase.ir import Value, Values, ops
from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.derivatives.linearization import Arrays, bad_activity, like
from zymase.tracer.objects import tree
from zymase.tracer.objects.containers import Container, container_of
from zymase.tracer.objects.places import UNSET, Attribute, Place, variables_of
from zymase.tracer.objects.tree import mapped
from zymase.tracer.rewrite.syntax import HOOKS, is_rewritten
from zymase.tracer.state.trace import current_trace


class _Closure(Container):
    """A function that was made while tracing, as the variables that end with the trace."""

    mutable = True

    def __init__(self, model: types.FunctionType) -> None:
        super().__init__(types.FunctionType)
        self._code, self._globals = model.__code__, model.__globals__
        is_outside = current_trace().guards.is_outside
        self._shared = [
            x.owner if x.key == HOOKS or is_outside(x.owner) or x.get() is UNSET else None
            for x in variables_of(model)
        ]

    def places(self, x: Any) -> list[Place]:
        pairs = zip(variables_of(x), self._shared, strict=True)
        own = [variable for variable, cell in pairs if cell is None]
        return [Attribute(x, "__defaults__"), Attribute(x, "__kwdefaults__"), *own]

    def labels(self, keys: Any) -> list[str]:
        return [f".{name}" for name in keys]

    def blank(self, keys: Any) -> Any:
        cells = [types.CellType() if cell is None else cell for cell in self._shared]
        return types.FunctionType(self._code, self._globals, closure=tuple(cells))

    def fill(self, x: Any, keys: Any, parts: list[Any]) -> None:
        for place, part in zip(self.places(x), parts, strict=True):
            place.set(part)


class _Places(tree.Flat):
    """An array or a container that is held in two places is taken apart twice."""

    def __init__(self, to_keep: bool) -> None:
        self._guards, self._to_keep = current_trace().guards, to_keep
        super().__init__(self._guards.is_outside if to_keep else None)

    def add(self, x: Any) -> tree.Structure:
        if id(x) in self.seen:
            return self.seen[id(x)]
        is_outside = self._guards.is_outside(x)
        if self._to_keep and not is_outside and is_rewritten(x):
            self.know([x])
            how = _Closure(x)
            held = {place.key: self.add(place.get()) for place in how.places(x)}
            structure: tree.Structure = tree.Node(how, tuple(held), tuple(held.values()))
        elif self._to_keep and (owner := _collection_of(x)) is not None:
            structure = self.add(functools.partial(getattr(type(owner), x.__name__), owner))
        else:
            if is_outside and not self._to_keep and (kind := container_of(x)) and kind.mutable:
                for place in kind.places(x):
                    self._guards.watch(place)
            structure = super().add(x)
        self.seen.pop(id(x), None)
        return structure


def _collection_of(x: Any) -> Any:
    """The list, dict or set that `x` is a method of."""
    is_method = type(x) is types.BuiltinMethodType and type(x.__self__) in (list, dict, set)
    return x.__self__ if is_method else None


def held_by(structure: tree.Structure, nodes: Sequence[Any]) -> list[Any]:
    """What the mutable nodes that were rebuilt from `structure` hold now."""
    kinds = [x.how for _, x in tree.paths(structure) if isinstance(x, tree.Node) and x.how.mutable]
    return [x.get() for how, node in zip(kinds, nodes, strict=True) for x in how.places(node)]


def taken_apart(x: Any, to_keep: bool = False) -> Arrays:
    """Flatten `x`. With `to_keep`, closures are opened too, and outside objects are left whole."""
    flat = _Places(to_keep)
    return Arrays(flat.add(x), [conversion.asarray(leaf) for leaf in flat.leaves])


def floats(arrays: Arrays) -> list[Value]:
    return [leaf.value for leaf in arrays.leaves if leaf.type.inexact]


def with_floats(arrays: Arrays, values: Values) -> Arrays:
    """With private arrays that hold `values` in place of the inexact leaves."""
    rest = iter(values)
    leaves = [
        TracedArray(next(rest), x.kind, x.layout) if x.type.inexact else x for x in arrays.leaves
    ]
    return Arrays(arrays.structure, leaves)


def whole(arrays: Arrays) -> Any:
    return tree.rebuild(arrays.structure, arrays.leaves)


def shadow(arrays: Arrays, values: Sequence[Value | None]) -> Any:
    """Tangents shaped like `arrays`, from a value for each leaf. Integers have zeros."""

    def zeroed(part: tree.Structure) -> tree.Structure:
        if isinstance(part, tree.Node):
            return part._replace(parts=tuple(map(zeroed, part.parts)))
        return tree.Atom(int, 0) if isinstance(part, tree.Atom) and part.is_integer else part

    pairs = zip(arrays.leaves, values, strict=True)
    leaves = [like(x, ops.zeros(x.type) if value is None else value) for x, value in pairs]
    return tree.rebuild(zeroed(arrays.structure), leaves)


def spread(arrays: Arrays, values: Values) -> list[Value | None]:
    """From a value for each inexact leaf, to an entry for each leaf."""
    rest = iter(values)
    return [next(rest) if leaf.type.inexact else None for leaf in arrays.leaves]


def _given(model: Arrays, given: Any, label: str) -> Iterator[tuple[TracedArray, str, Any]]:
    try:
        for number, path, leaf in tree.matching(model.structure, given, label):
            yield model.leaves[number], path, leaf
    except tree.Mismatch as mismatch:
        raise bad_activity(f"{mismatch}; it must have the structure of its primal") from None


def _fitted(model: TracedArray, path: str, leaf: Any) -> Value:
    value = conversion.value_of(leaf)
    if value.shape != model.shape:
        raise bad_activity(f"{path} has shape {value.shape}, but must have shape {model.shape}")
    if value.dtype.kind == "c" and model.dtype.kind != "c":
        raise bad_activity(f"{path} is complex, but belongs to a real value. Take its real part")
    return ops.convert(value, model.dtype)


def primal_values(model: Arrays, given: Any, label: str) -> list[Value]:
    """What a rule gave for each leaf of `model`."""
    return [_fitted(*each) for each in _given(model, given, label)]


def shadow_values(model: Arrays, given: Any, label: str) -> list[Value]:
    """The same for a derivative, in which None and a plain 0 stand for zeros."""
    if given is None:
        numbers = tree.leaf_numbers(model.structure)
        return [ops.zeros(model.leaves[number].type) for number in numbers]
    given = mapped(lambda x: 0 if x is None else x, given)
    return [
        ops.zeros(x.type)
        if not x.type.inexact or (type(leaf) in (int, float) and leaf == 0)
        else _fitted(x, path, leaf)
        for x, path, leaf in _given(model, given, label)
    ]
