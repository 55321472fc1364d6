"""Taking apart what goes into and comes out of the user's rules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from zymase.ir import Value, Values, ops
from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.lending import Places
from zymase.tracer.derivatives.linearization import Arrays, bad_activity, like
from zymase.tracer.objects import tree
from zymase.tracer.objects.tree import mapped


def taken_apart(x: Any, to_keep: bool = False) -> Arrays:
    """Flatten `x`. With `to_keep`, closures are opened too, and outside objects are left whole."""
    flat = Places(to_keep)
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
