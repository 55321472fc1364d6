"""The iterables that a loop can walk by a traced counter."""

from __future__ import annotations

import abc
import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from zymase.ir import INDEX, Binding, ops
from zymase.tracer.arrays import conversion, host, registry
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.arrays.constants import from_constant
from zymase.tracer.arrays.conversion import is_traced
from zymase.tracer.arrays.registry import Use, register
from zymase.tracer.objects import tree
from zymase.tracer.python import calls
from zymase.tracer.python.control import aliases
from zymase.tracer.python.values import load
from zymase.tracer.state.bounds import affine, bounds
from zymase.tracer.state.checks import check
from zymase.tracer.state.lessons import Site, here
from zymase.tracer.state.speculation import decided, is_blamed
from zymase.tracer.state.trace import active_region, current_region
from zymase.tracer.user_code import refusal

_STACK_FROM = 32
"""A list of arrays this long is stacked for a traced index. A shorter one unrolls the loop."""
_LARGEST_TABLE = 2**21


class Indexable(NamedTuple):
    """An iterable, as its length and a function from a position to an item. Both may be traced."""

    length: Any
    at: Callable[[Any], Any]
    ending: Callable[[bool], None] | None = None
    """Is called with True if a loop runs out of items, and then with False however it ends."""


class Stepped(abc.ABC):
    """A stand-in that a loop can be rolled over."""

    @abc.abstractmethod
    def as_indexable(self) -> Indexable | None: ...


class Endless(NamedTuple):
    """`itertools.count`."""

    start: Any = 0
    step: Any = 1


def indexable(x: Any) -> Indexable | None:
    if type(x) is Indexable:
        return x
    if issubclass(type(x), Stepped):
        return cast(Stepped, x).as_indexable()
    if type(x) is range:
        return _counting(x.start, len(x), x.step)
    if type(x) is host.HostObject and issubclass(x.__class__, list | set | np.ndarray):
        items = host.call(list, (x,), {}) if x.__class__ is set else x
        return (
            Indexable(calls.call(len, items), items.__getitem__) if items is x else indexable(items)
        )
    if is_traced(x):
        return Indexable(x.shape[0], x.__getitem__) if x.ndim else None
    if type(x) in (list, tuple) and len(x) >= _STACK_FROM and _columns(x) is not None:
        return Indexable(len(x), functools.partial(_element, x, len(x)))
    return None


def _element(items: Sequence[Any], length: int, position: Any) -> Any:
    if len(load(items)) != length:
        raise refusal("a list changes its length while a `for` walks it. Use a `while` loop")
    return pick(items, position) if is_traced(position) else items[position]


def _counting(start: Any, length: Any, step: Any) -> Indexable:
    return Indexable(length, lambda n: start + n * step)


def _weak(x: Any) -> Any:
    if conversion.binding(x) == Binding.CONSTANT:
        return conversion.integer(x)
    if x.ndim or x.dtype.kind not in "iu":
        raise TypeError(f"{x.__class__.__name__!r} object cannot be interpreted as an integer")
    if x.dtype == np.uint64:
        conversion.check_fits(x.value, INDEX)
    return TracedArray(conversion.value_of(x, np.int64), Kind.WEAK)


@register(Use.LOOP_HEAD, range)
def _range(*limits: Any) -> Any:
    numbers = list(map(_weak, limits))
    if not conversion.holds_traced(numbers) or not 1 <= len(numbers) <= 3:
        return range(*numbers)
    start, stop, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    check(conversion.value_of(step).ne(0), ValueError, "range() arg 3 must not be zero")
    if is_traced(step) or abs(step) != 1:
        return _counting(start, -((start - stop) // step), step)
    return _counting(start, start - stop if step < 0 else stop - start, step)


@register(Use.LOOP_HEAD, enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> Indexable | None:
    inner = indexable(iterable)
    return inner and inner._replace(at=lambda n: (n + start, inner.at(n)))


def _all_indexable(iterables: Sequence[Any]) -> list[Indexable]:
    found = [each for each in map(indexable, iterables) if each is not None]
    return found if len(found) == len(iterables) else []


@register(Use.LOOP_HEAD, zip)
def _zip(*iterables: Any, strict: bool = False) -> Indexable | None:
    parts = _all_indexable(iterables)
    lengths = [part.length for part in parts]
    if not parts or (strict and (conversion.holds_traced(lengths) or len(set(lengths)) > 1)):
        return None
    ending = next((part.ending for part in parts if part.ending), None)
    return Indexable(calls.call(min, lengths), lambda n: tuple(x.at(n) for x in parts), ending)


@register(Use.LOOP_HEAD, reversed)
def _reversed(iterable: Any) -> Indexable | None:
    inner = indexable(iterable)
    return inner and Indexable(inner.length, lambda n: inner.at(inner.length - 1 - n))


@register(Use.LOOP_HEAD, itertools.product)
def _product(*iterables: Any, repeat: int = 1) -> Indexable | None:
    parts = _all_indexable(iterables) * repeat
    lengths = [part.length for part in parts]
    if not parts or conversion.holds_traced(lengths):
        return None

    def at(n: Any) -> tuple[Any, ...]:
        places = (n // math.prod(lengths[k + 1 :]) % lengths[k] for k in range(len(parts)))
        return tuple(part.at(place) for part, place in zip(parts, places, strict=True))

    return Indexable(math.prod(lengths), at)


@register(Use.LOOP_HEAD, np.ndindex)
def _ndindex(*shape: Any) -> Indexable | None:
    return _product(*map(range, conversion.integers(shape[0] if len(shape) == 1 else shape)))


@register(Use.LOOP_HEAD, itertools.combinations)
def _combinations(iterable: Any, r: Any) -> Indexable | None:
    inner = indexable(iterable)
    if inner is None or is_traced(inner.length) or is_traced(r):
        return None
    if not 0 < math.comb(inner.length, r) * r <= _LARGEST_TABLE:
        return None
    table = from_constant(np.array([*itertools.combinations(range(inner.length), r)]))
    return Indexable(len(table), lambda n: tuple(inner.at(_weak(k)) for k in table[n]))


register(Use.LOOP_HEAD, itertools.count)(Endless)


def over(function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """A call in the head of a `for`."""
    head = registry.lookup(Use.LOOP_HEAD, function)
    if head and active_region.get() is not None:
        if (found := head(*arguments, **options)) is not None:
            return found
    if registry.package_of(function) != "tqdm" or active_region.get() is None:
        arguments = tuple(map(_plain, arguments))
    return calls.call(function, *arguments, **options)


def _plain(x: Any) -> Any:
    if type(x) is Endless:
        return itertools.count(*x)
    if type(x) is not Indexable:
        return x
    return map(x.at, range(conversion.integer(x.length, "the length of an iterable")))


def _columns(items: Sequence[Any]) -> tuple[tree.Structure, list[Sequence[Any]]] | None:
    """The one structure of the items and the leaves at each place in it, if those are alike."""
    if items and all(type(item) is int for item in items):
        return 0, [items]
    rows = [tree.FlatWithIntegers() for _ in items]
    structures = {row.add(item) for row, item in zip(rows, items, strict=True)}
    if len(structures) != 1:
        return None
    columns: list[Sequence[Any]] = list(zip(*(row.leaves for row in rows), strict=True))
    for column in columns:
        kinds = {(x.__class__, getattr(x, "shape", ()), getattr(x, "dtype", None)) for x in column}
        if len(kinds) > 1:
            return None
    return structures.pop(), columns


def pick(items: Sequence[Any], index: Any) -> Any:
    """`items[index]` of a list, a tuple or a range. What it gives cannot be changed."""
    region, is_integer = current_region(), not index.ndim and index.dtype.kind in "iu"
    if is_integer and type(items) is list:
        form, (low, high) = affine(index.value), bounds(index.value)
        for loop in region.lineage() if 0 <= low == form.offset < len(items) <= high else ():
            if loop.repeats and set(form.terms) == {loop.repeats[1]}:
                loop.outgrown.append(items)  # The loop is traced again, with this in mind.
                return items[low]
    site = here("index")
    found = _columns(items) if is_integer and not is_blamed(site) else None
    holds_arrays = found is not None and any(np.ndim(column[0]) for column in found[1])
    if found is None or (holds_arrays and region.can_unroll and len(items) < _STACK_FROM):
        return calls.call(operator.getitem, items, position_in(items, index))
    nodes: list[Any] = []
    item = tree.rebuild(found[0], [_picked(column, index, site) for column in found[1]], nodes)
    region.trace.entangled.update({id(node): (node, site) for node in nodes})
    return item


def position_in(items: Any, index: Any) -> int:
    """A traced index into a list, decided."""
    if index.ndim or index.dtype.kind not in "iu" or index.binding() != Binding.RUN_TIME:
        return operator.index(index)
    value, count = conversion.value_of(index, INDEX), len(items)
    message = f"{type(items).__name__} index out of range"
    check((value >= -count) & (value < count), IndexError, message)
    position = ops.select(value < 0, value + count, value)
    return int(decided(position, "an index into a list", range(count or 1)))


def _picked(column: Sequence[Any], index: TracedArray, site: Site) -> Any:
    row, model = conversion.asarray(list(column))[index], conversion.asarray(column[0])
    if type(column[0]) is int and all(type(x) is int and x == column[0] for x in column):
        return column[0]  # It may be a size, which every item has.
    picked = TracedArray(row.value, model.kind)
    picked.writeable, picked.storage.site = None, site
    for array in {x.storage: x for x in column if aliases.is_array(x)}.values():
        aliases.link(picked, array.storage.whole(), None)
    return picked
