"""Merging Python values at the end of a branch or the head of a loop.

A form says which parts of a value are the same on all paths, and which are tensors that the branch
yields or the loop carries. Forms widen until they cover every path.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from zymase.ir import COUNTER, INDEX, PREDICATE, DType, TensorType, TraceError, Value, ops
from zymase.tracer.arrays import conversion, doubts
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.arrays.doubts import Doubt
from zymase.tracer.arrays.layout import Strides
from zymase.tracer.arrays.ragged.array import RaggedArray, lifted
from zymase.tracer.arrays.ragged.capacity import require_room
from zymase.tracer.arrays.ragged.extents import Run
from zymase.tracer.arrays.ufuncs import result_type
from zymase.tracer.objects import tree
from zymase.tracer.objects.containers import Container, container_of
from zymase.tracer.objects.places import UNSET
from zymase.tracer.python.text import Label
from zymase.tracer.state.bounds import bounds, declare
from zymase.tracer.state.checks import check
from zymase.tracer.state.guards import same
from zymase.tracer.state.lessons import Site, suspect
from zymase.tracer.state.trace import REPEATED, Region, current_region, current_trace
from zymase.tracer.user_code import refusal

DEAD: Any = object()
"""The value on a path that will not read it, because it has returned or raised."""


class Undefined:
    """What a variable holds if it has a value on some paths only, or no value fits all paths."""

    def __init__(
        self, name: str, value: Any = DEAD, holds: Any = None, problem: Broken | None = None
    ) -> None:
        self.name, self.value, self.holds, self.problem = name, value, holds, problem
        self.site: Site | None = None

    def read(self) -> Any:
        if self.problem:
            raise self.refusal()
        message = f"{self.name} has no value on the path that was taken"
        check(self.holds.value, UnboundLocalError, message.replace("{", "(").replace("}", ")"))
        return self.value

    def refusal(self) -> Exception:
        problem, sites = self.problem or Broken("is set on some paths only", (self.site,))
        message = (
            f"{self.name} {problem}, depending on a traced branch or loop. "
            "Only numbers, strings and arrays, each of one shape, may differ between paths"
        )
        return suspect(refusal(message), *sites)

    def __hash__(self) -> int:
        raise self.refusal()  # It is about to be walked, as part of a result.


def read(x: Any) -> Any:
    return x.read() if type(x) is Undefined else x


@dataclass(frozen=True, eq=False)
class Same:
    value: Any


@dataclass(frozen=True)
class Tensor:
    type: TensorType
    kind: Kind
    layout: Strides | None = None
    has_one_order: bool = True
    """Whether all paths agree on the layout."""
    writeable: bool | None = True
    """None if the paths differ."""
    was: Kind | None = None
    """For an array that some paths leave a scalar, the kind of that. A flag says which path."""
    other: Tensor | None = None
    """For a scalar that on some paths does not fit `type`, its form there. That is kept too."""
    is_long: bool = False
    """Whether it is an integer that may have more digits than a float."""

    def holding(self, value: Value) -> TracedArray:
        array = TracedArray(value, self.kind, self.layout)
        array.writeable, array.storage.has_one_order = self.writeable, self.has_one_order
        return array

    def value_of(self, x: Any) -> Value:
        if x is DEAD:
            return ops.zeros(self.type)
        if self.other:
            return ops.convert(conversion.value_of(x), self.type.dtype)
        if self.type.inexact and _is_long(given := conversion.asarray(x)):
            lost = ops.reduce(ops.ReduceOr, doubts.is_lost(given.value, np.dtype(float)))
            check(~lost, TraceError, doubts.DOES_NOT_FIT)
        return conversion.value_of(x, *self.type[::-1])


@dataclass(frozen=True)
class Text(Tensor):
    """One of a few strings, by its number."""

    options: tuple[str, ...] = ()

    def value_of(self, x: Any) -> Value:
        if type(x) is not Label:
            return ops.index_constant(0 if x is DEAD else self.options.index(x))
        numbers = ops.constant(list(map(self.options.index, x.options)), INDEX)
        return ops.row(numbers, conversion.value_of(x.number))


@dataclass(frozen=True)
class Length(Tensor):
    """That of an axis of a `Ragged`."""

    capacity: int = 0
    site: Site | None = None

    def holding(self, value: Value) -> TracedArray:
        return super().holding(declare(value, 0, self.capacity))

    def value_of(self, x: Any) -> Value:
        length = super().value_of(x)
        if self.site is not None:
            require_room(length, self.capacity, self.site, _GROWTH)
        return length


@dataclass(frozen=True)
class Ragged:
    """An array whose length differs between paths. Its elements lie at the front of `padded`."""

    padded: Tensor
    lengths: tuple[Length | None, ...]
    views: dict[int, tuple[Any, TracedArray]] = field(default_factory=dict, compare=False)
    """By identity, each array in this form. Aliases are followed by the identity of these."""

    def view_of(self, x: Any) -> TracedArray:
        if id(x) not in self.views:
            self.views[id(x)] = (
                x,
                lifted(x).packed([n.capacity if n else None for n in self.lengths]).padded,
            )
        return self.views[id(x)][1]


@dataclass(frozen=True, eq=False)
class Node:
    how: Container
    keys: Any
    parts: tuple[Form, ...]


@dataclass(frozen=True, eq=False)
class Optional:
    inner: Form


class Broken(NamedTuple):
    problem: str
    sites: tuple[Site | None, ...]
    """Those of the merges that have led to it."""


Form: TypeAlias = Same | Tensor | Ragged | Node | Optional | Broken
NOTHING = Same(DEAD)
FLAG = Tensor(PREDICATE, Kind.WEAK)
_MOST_STRINGS = 32
_FIRST_CAPACITY, _GROWTH = 64, 4
"""The room for an array that a loop makes longer, and by how much that grows if it runs out."""


def _is_numeric(x: Any) -> bool:
    if conversion.is_traced(x):
        return isinstance(x, TracedArray)
    return tree.is_leaf(x) or type(x) in (bool, int)


def _described(form: Form) -> str:
    if isinstance(form, Text):
        return repr(form.options[0])[:40]
    if isinstance(form, Tensor):
        return f"{form.type.dtype} of shape {form.type.shape}"
    if isinstance(form, Ragged):
        return f"{form.padded.type.dtype} of a run-time shape with {len(form.lengths)} axes"
    if isinstance(form, Node):
        return f"a {form.how.cls.__name__} of {len(form.parts)}"
    return repr(form.value)[:40] if isinstance(form, Same) else "unset"


class Joiner:
    """Widens forms to take in the values that `regions` end with.

    A loop's scalar may grow into an array if it `stretches`. An `exact` joiner widens only Python
    numbers, for a loop that could rather make its first trip on its own. Unless it `resizes`, two
    fixed shapes do not make a variable one, since unrolling or deciding would keep them fixed.
    """

    def __init__(
        self, *regions: Region, stretches: bool = False, exact: bool = False, resizes: bool = True
    ) -> None:
        self._regions = regions
        self._stretches, self._exact = stretches, exact
        outer = [x for region in regions[:1] for x in region.lineage()]
        self._is_final = bool(outer) and not any(x.purpose in REPEATED for x in outer)
        self._is_final &= all(x.trace.occasion.evaluator is not None for x in regions)
        """Whether deciding the branch would take just one guard."""
        self._may_guard = bool(regions) and regions[0].trace.occasion.evaluator is not None
        self._resizes = resizes and self._may_guard and not self._is_final
        self.site = regions[0].site if regions else None

    def is_outer(self, x: Any) -> bool:
        """Whether `x` can be used as it is after the regions."""
        if isinstance(x, TracedArray):
            homes = [x.storage.birthplace, *(v.builder for step in x.steps for v in step.operands)]
            return all(home is None or (home.open and home not in self._regions) for home in homes)
        if conversion.is_traced(x) or any(region.owns(x) for region in self._regions):
            return False
        how = container_of(x)
        return how is None or how.mutable or all(map(self.is_outer, how.take_apart(x)[1]))

    def _opened(self, x: Any) -> Form:
        """The form of `x` one level down."""
        if x is UNSET:
            return Optional(NOTHING)
        if type(x) is Undefined:
            return x.problem or Optional(self.widen(NOTHING, x.value))
        if type(x) in (str, Label):
            return Text(COUNTER, Kind.WEAK, options=x.options if type(x) is Label else (x,))
        if type(x) is RaggedArray:
            padded = Tensor(x.padded.type, Kind.ARRAY, writeable=x.padded.writeable)
            return Ragged(
                padded,
                tuple(
                    Length(COUNTER, Kind.WEAK, capacity=e.size) if e else None for e in x.extents
                ),
            )
        if _is_numeric(x):
            array = conversion.asarray(x)
            found = doubts.doubt(array)
            exact = found.exact if found else None
            return Tensor(
                array.type,
                array.kind,
                array.layout,
                array.storage.has_one_order,
                array.writeable,
                was=found.kind if found and exact is None else None,
                other=Tensor(exact.type, found.kind) if found and exact is not None else None,
                is_long=array.kind is Kind.SCALAR and _is_long(array),
            )
        if (how := container_of(x)) is None:
            return Same(x) if self.is_outer(x) else Broken("has no fixed shape", (self.site,))
        keys, parts = how.take_apart(x)
        return _node(how, keys, [self.widen(NOTHING, part) for part in parts])

    def widen(self, form: Form, x: Any) -> Form:
        """`form` itself, if it covers `x` already."""
        if x is DEAD or isinstance(form, Broken):
            return form
        if form is NOTHING:
            return Same(x) if self.is_outer(x) else self._opened(x)
        grows = self._stretches and not self._exact
        if isinstance(form, Same):
            if form.value is x or (not conversion.is_traced(x) and same(form.value, x)):
                return form
            grows = grows or (self._stretches and _is_zero(form.value))
            if self._exact and type(form.value) is type(x) is str:
                return Broken(f"is either {_described(form)} or {x!r:.40}", (self.site,))
            form = self._opened(form.value)
        if type(x) is Undefined and x.problem:
            return x.problem
        if isinstance(form, Optional) or x is UNSET or type(x) is Undefined:
            old = form.inner if isinstance(form, Optional) else form
            new = self.widen(old, _present(x))
            if isinstance(new, Broken):
                return new
            return form if isinstance(form, Optional) and new is old else Optional(new)
        if isinstance(form, Node) and container_of(x) is form.how:
            keys, values = form.how.take_apart(x)
            if keys == form.keys:
                parts = list(map(self.widen, form.parts, values))
                unchanged = all(new is old for new, old in zip(parts, form.parts, strict=True))
                return form if unchanged else _node(form.how, keys, parts)
        other = self._opened(x)
        if isinstance(form, Text) and isinstance(other, Text):
            options = tuple(dict.fromkeys(form.options + other.options))
            if len(options) <= _MOST_STRINGS:
                return form if options == form.options else replace(form, options=options)
        elif type(form) is Tensor and type(other) is Tensor:
            joined = self._tensor(form, other, grows)
            if joined is not None:
                return form if joined == form else joined
        if resized := self._ragged(form, other):
            return form if resized == form else resized
        if isinstance(form, Broken) or isinstance(other, Broken):
            return form if isinstance(form, Broken) else other
        return Broken(f"is either {_described(form)} or {_described(other)}", (self.site,))

    def _ragged(self, a: Form, b: Form) -> Ragged | None:
        if not (self._resizes or Ragged in (type(a), type(b))):
            return None
        first, second = _as_ragged(a), _as_ragged(b)
        if not (first and second) or len(first.lengths) != len(second.lengths):
            return None
        lengths: list[Length | None] = []
        shapes = first.padded.type.shape, second.padded.type.shape
        for old, new, size, other in zip(first.lengths, second.lengths, *shapes, strict=True):
            if old and (old.site or other <= size):
                lengths.append(old)
            elif old and self._stretches and self.site:  # It grows on each trip.
                if not self._may_guard:
                    return None
                room = max(current_trace().lessons.capacities.get(self.site, _FIRST_CAPACITY), size)
                lengths.append(replace(old, capacity=room, site=self.site))
            elif old or new or size != other:
                lengths.append(Length(COUNTER, Kind.WEAK, capacity=max(size, other)))
            else:
                lengths.append(None)
        shape = [n.capacity if n else size for n, size in zip(lengths, shapes[0], strict=True)]
        one, two = (
            replace(x.padded, type=x.padded.type.with_shape(shape)) for x in (first, second)
        )
        padded = self._tensor(one, two, grows=False) if any(lengths) else None
        return Ragged(padded, tuple(lengths)) if padded else None

    def _tensor(self, a: Tensor, b: Tensor, grows: bool) -> Tensor | None:
        if a.type.shape != b.type.shape and not (grows and a.kind is not Kind.ARRAY):
            return None
        dtype = result_type(*(TracedArray(ops.zeros(x.type), x.kind) for x in (a, b)))
        if self._exact and any(x.kind is not Kind.WEAK and x.type.dtype != dtype for x in (a, b)):
            return None
        is_mixed = {a.type.dtype.kind, b.type.dtype.kind} == {"f", "c"} and self._is_final
        if is_mixed and Kind.WEAK not in (a.kind, b.kind):  # As `np.emath` has it.
            return None
        if self._exact and a.writeable != b.writeable:
            return None
        kind = next(kind for kind in Kind if kind in (a.kind, b.kind))
        if a.type.shape != b.type.shape:
            return replace(b, type=b.type.with_dtype(dtype), was=a.kind, other=None)
        return Tensor(
            b.type.with_dtype(dtype),
            kind,
            a.layout,
            a.has_one_order and b.has_one_order and a.layout == b.layout,
            a.writeable if a.writeable == b.writeable else None,
            a.was or b.was,
            _other_form(a, b, dtype) if kind is Kind.SCALAR else None,
            dtype.kind in "iu" and (a.is_long or b.is_long),
        )


def _as_ragged(form: Form) -> Ragged | None:
    if type(form) is Tensor and form.kind is Kind.ARRAY and not form.was:
        return Ragged(replace(form, layout=None), (None,) * form.type.ndim)
    return form if type(form) is Ragged else None


def _other_form(a: Tensor, b: Tensor, dtype: DType) -> Tensor | None:
    """The form of the path whose scalar the common `dtype` does not always hold."""
    is_narrow = dtype not in ("i8", "f8", "c16")
    found = [x.other for x in (a, b) if x.other] + [
        Tensor(x.type, x.kind)
        for x in (a, b)
        if (x.kind is Kind.WEAK and is_narrow and x.type.dtype.kind != "b")
        or (x.is_long and dtype.kind in "fc")
    ]
    return max(found, key=lambda x: "uifc".index(x.type.dtype.kind), default=None)


def _is_zero(x: Any) -> bool:
    return _is_numeric(x) and conversion.asarray(x).value.splat == 0


def _node(how: Container, keys: Any, parts: Sequence[Form]) -> Form:
    broken = next((part for part in parts if isinstance(part, Broken)), None)
    return broken or Node(how, keys, tuple(parts))


def _present(x: Any) -> Any:
    return DEAD if x is UNSET else x.value if type(x) is Undefined else x


def _is_long(x: TracedArray) -> bool:
    """Whether `x` is an integer that may have more digits than a float."""
    return x.dtype in ("i8", "u8") and max(map(abs, bounds(x.storage.held))) > 2**53


def _doubt_parts(form: Tensor, x: Any) -> Iterator[tuple[Tensor, Any]]:
    """The flag of a doubtful value, and then its other form if it has one."""
    array = None if x is DEAD else conversion.asarray(x)
    flag, _, exact, _ = doubts.doubt(array) or (None, None, None, None)
    if flag is not None:
        yield FLAG, TracedArray(flag, Kind.WEAK)
        array = None if exact is None else TracedArray(exact, Kind.SCALAR)
    elif array is None or array.ndim:
        yield FLAG, False
    else:
        is_other = (
            form.other is not None
            and array.kind is form.other.kind
            and array.dtype != form.type.dtype
        )
        yield FLAG, is_other or bool(form.was)
    if form.other:
        is_given = array is not None and (flag is not None or array.dtype != form.type.dtype)
        yield form.other, array if is_given else DEAD


def parts_of(form: Form, x: Any) -> Iterator[tuple[Tensor | Node, Any]]:
    """Each tensor and each node of `form`, with what `x` has there."""
    if isinstance(form, Tensor):
        if form.was or form.other:
            yield from _doubt_parts(form, x)
        yield form, conversion.asarray(x) if type(x) is np.ndarray else x
    elif isinstance(form, Ragged):
        for axis, length in enumerate(form.lengths):
            if length:
                yield length, DEAD if x is DEAD else x.shape[axis]
        yield form.padded, DEAD if x is DEAD else form.view_of(x)
    elif isinstance(form, Optional):
        yield FLAG, x.holds if type(x) is Undefined else x is not UNSET and x is not DEAD
        yield from parts_of(form.inner, _present(x))
    elif isinstance(form, Node):
        yield form, x
        values = [DEAD] * len(form.parts) if x is DEAD else form.how.take_apart(x)[1]
        for part, value in zip(form.parts, values, strict=True):
            yield from parts_of(part, value)


def leaves_of(form: Form, x: Any) -> list[tuple[Tensor, Any]]:
    return [(part, value) for part, value in parts_of(form, x) if isinstance(part, Tensor)]


def assemble(form: Form, arrays: Iterator[TracedArray], name: str, site: Site | None) -> Any:
    """A value of this form, with the next `arrays` for its tensors."""
    region = current_region()
    match form:
        case Same():
            return form.value
        case Text():
            region.trace.has_labels = True
            return Label(form.options, next(arrays))
        case Tensor(was=None, other=None):
            array = next(arrays)
            array.storage.site = array.storage.site or site
            return array
        case Tensor():
            flag, exact = next(arrays).value, next(arrays).value if form.other else None
            array, kind = next(arrays), form.was or (form.other or form).kind
            region.trace.doubts[array.storage.held] = Doubt(flag, kind, exact, site)
            return array
        case Ragged():
            extents = tuple(
                Run(n.capacity, next(arrays).value) if n else None for n in form.lengths
            )
            return RaggedArray(assemble(form.padded, arrays, name, site), extents)
        case Optional():
            holds = next(arrays)
            maybe = Undefined(name, assemble(form.inner, arrays, name, site), holds)
            maybe.site = site
            return UNSET if maybe.value is DEAD else region.made(maybe)
        case Node(how, keys):
            parts = [assemble(part, arrays, name, site) for part in form.parts]
            if not how.mutable:
                return how.make(keys, parts)
            node = region.made(how.blank(keys))
            how.fill(node, keys, parts)
            return node
    return Undefined(name, problem=form)


def entangle(joiner: Joiner, form: Form, merged: Any, candidates: Sequence[Any]) -> None:
    """Forbid changes to a merged object and to the older ones that it may stand for, since it is a
    copy.
    """
    if type(merged) is Undefined and merged.problem:
        return
    entangled = current_region().trace.entangled
    for candidate in candidates:
        for (part, old), (_, new) in zip(
            parts_of(form, candidate), parts_of(form, merged), strict=True
        ):
            if (
                isinstance(part, Node)
                and part.how.mutable
                and old is not DEAD
                and joiner.is_outer(old)
            ):
                entangled.update({id(x): (x, joiner.site) for x in (old, new)})
