"""Hooks for operators. They lead into the user's special methods, so that those are rewritten."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.tracer.arrays import conversion, operators, registry
from zymase.tracer.arrays.array import Composite
from zymase.tracer.arrays.constants import is_weak
from zymase.tracer.arrays.registry import Group, Use
from zymase.tracer.objects import tree
from zymase.tracer.objects.containers import is_transparent
from zymase.tracer.objects.places import MUTABLE_COLLECTIONS, Whole
from zymase.tracer.objects.tree import is_objects
from zymase.tracer.python import calls, text
from zymase.tracer.python.calls import user_method
from zymase.tracer.python.control import branches
from zymase.tracer.python.control.aliases import is_array
from zymase.tracer.python.control.growing import AppendOnlyList, GrowingList
from zymase.tracer.python.hooks.access import Attributes, Items
from zymase.tracer.python.values import load, made
from zymase.tracer.state.exposure import comparing, exposed, is_inert, touching
from zymase.tracer.state.lessons import suspect
from zymase.tracer.state.trace import active_region
from zymase.tracer.user_code import refusal

_REFLECTIONS = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def _looks_inside(*operands: Any) -> bool:
    """Whether comparing them compares items, of which some may have methods of their own."""
    collections = [x for x in operands if is_transparent(type(x))]
    return not all(map(is_inert, tree.nested_in(collections)))


def _special(name: str, reflection: str, a: Any, b: Any) -> Any:
    """Try the two operands' methods in Python's order, for those that are the user's or ours."""
    attempts = [(a, f"__{name}__", b), (b, f"__{reflection}__", a)]
    is_narrower = issubclass(type(b), Composite) and not issubclass(type(a), Composite)
    if is_narrower or (type(a) is not type(b) and issubclass(type(b), type(a))):
        attempts.reverse()
    for owner, special, other in attempts:
        is_ours = conversion.is_traced(owner)
        method = getattr(owner, special) if is_ours else user_method(owner, special)
        if method and (outcome := method(other)) is not NotImplemented:
            return outcome
    with exposed(a, b) if name in _REFLECTIONS and _looks_inside(a, b) else touching(a, b):
        outcome = getattr(operator, f"__{name}__")(a, b)
    return made(outcome) if type(outcome) in (list, dict) else load(outcome, True)


def binary(name: str, a: Any, b: Any) -> Any:
    if type(a) is str and name == "mod":
        return text.deferred(operator.mod, a, b)
    if (is_first := conversion.is_traced(a)) != conversion.is_traced(b):
        package = type(b if is_first else a).__module__.partition(".")[0]
        if rule := registry.STAND_INS[Use.OPERAND].get(Group(package, name)):
            if (outcome := rule(name, a, b)) is not NotImplemented:
                return outcome
    return _special(name, f"r{name}", a, b)


def in_place(name: str, a: Any, b: Any) -> Any:
    region = active_region.get()
    if region is not None and not conversion.is_traced(a):
        if (method := user_method(a, f"__i{name}__")) is not None:
            if (outcome := method(b)) is not NotImplemented:
                return outcome
        if type(a) in (list, AppendOnlyList, GrowingList) and name == "add":
            calls.call(a.extend, b)
            return a
        if method or not hasattr(a, f"__i{name}__"):
            return binary(name, a, b)
        if isinstance(a, MUTABLE_COLLECTIONS):
            region.will_write(Whole(a))
    if region and is_objects(a):
        return calls.call(operators.ARITHMETIC[name], a, b, out=a)
    with touching(a, b):
        return getattr(operator, f"__i{name}__")(a, b)


def unary(name: str, a: Any) -> Any:
    return calls.special(getattr(operator, name), f"__{name}__", a)


def _contains(collection: Any, item: Any) -> Any:
    if conversion.is_traced(collection):
        return (collection == item).any()
    plain = type(collection) in (list, tuple, set, frozenset)
    if plain and conversion.is_traced(item) and all(map(is_weak, collection)):
        return functools.reduce(operator.or_, (item == each for each in collection), False)
    if method := user_method(collection, "__contains__"):
        return method(item)
    is_searched = isinstance(collection, list | tuple) and _looks_inside(collection, item)
    with touching(collection), comparing(item, collection if is_searched else None):
        return item in collection


def _require_known_identity(x: Any) -> None:
    """Refuse `is` on an object that may be one of several, depending on the path taken."""
    region = active_region.get()
    problem = (
        "which object this is depends on a traced branch, loop or index, so it cannot be "
        "compared by identity. Compare indices or keep a flag instead"
    )
    if region and id(x) in region.trace.entangled:
        raise suspect(refusal(problem), region.trace.entangled[id(x)][1])
    if region and is_array(x) and x.storage.aliases:
        raise x.storage.refusal(problem)


def _has_default_equality(cls: Any) -> bool:
    return cls.__eq__ is object.__eq__


def compared(name: str, a: Any, b: Any) -> Any:
    """`name` is that of the function in `operator`, or "in" or "not in"."""
    if name == "not in":
        return branches.negation(compared("in", a, b))
    if name in ("is_", "is_not") and None is not a is not b is not None:
        a, b = text.plain(a), text.plain(b)
    by_identity = name in ("is_", "is_not") or _has_default_equality(type(a))
    if by_identity and a is not b and (name == "in" or type(a) is type(b)):
        _require_known_identity(a)
        _require_known_identity(a if name == "in" else b)
    if name == "in":
        return branches.truth(_contains(b, a))
    if name == "ne" and user_method(a, "__eq__") and not user_method(a, "__ne__"):
        return branches.negation(compared("eq", a, b))
    if name in _REFLECTIONS:
        return _special(name, _REFLECTIONS[name], a, b)
    if all(isinstance(x, np.bool_) for x in (a, b)):  # As in `mask is np.ma.nomask`.
        return bool(a == b) == (name == "is_")
    if all(is_weak(x) and isinstance(x, bool) for x in (a, b)):  # There is one True and one False.
        return compared("eq" if name == "is_" else "ne", a, b)
    return getattr(operator, name)(a, b)


def chained(left: Any, *links: tuple[str, Callable[[], Any]]) -> Any:
    """A chain of comparisons such as `a < b <= c`."""
    (name, evaluate), *rest = links
    right = evaluate()
    holds = compared(name, left, right)
    return branches.both(holds, lambda: chained(right, *rest)) if rest else holds


def updating(proxy: Attributes | Items, key: Any, operator: str) -> Callable[[Any], None]:
    """`proxy[key] += ...`, with the old value read before the right-hand side is evaluated."""
    old = proxy[key]

    def update(operand: Any) -> None:
        proxy[key] = in_place(operator, old, operand)

    return update
