"""Loop nests that write arrays, and the rewrites that put one in its simplest form."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from zymase.ir import BOOL, ops
from zymase.runtime.native.expressions import (
    Expr,
    Load,
    NonNegative,
    Pick,
    Sum,
    Unset,
    affine,
    apply,
    constant,
    is_cut,
    is_neutral,
    length_of,
    load,
    new_axis,
    terms_of,
    truth,
)
from zymase.runtime.native.memory import Buffer
from zymase.runtime.native.rewriting import assuming, substitute, walk
from zymase.runtime.native.tensors import FEW, SEVERAL

_MOST_UNROLLED_NODES = 800
_MOST_CONDITIONS = 16
_WORTH_SPLITTING, _HEAVY = 1024, 2
"""The steps of a nest, and the cost of each."""


class Store(NamedTuple):
    """Writes `value` where `guard` holds. A step makes all its loads before any of its stores."""

    buffer: Buffer
    at: Expr
    value: Expr
    guard: Expr
    start: Expr
    combine: ops.Binary | None = None
    """If given, what is written is `start` combined with the values along the reduced axes."""

    @property
    def old(self) -> Expr:
        return load(self.buffer, self.value.dtype, self.at)

    @property
    def has_effect(self) -> bool:
        """A reduction that only writes its `start` counts as having none."""
        is_idle = is_neutral(self.combine, self.value) if self.combine else self.value is self.old
        is_idle |= not self.combine and type(self.value.op) is Unset
        return not is_idle and self.guard is not truth(False)


def writing(buffer: Buffer, index: Expr, value: Expr, guard: Expr | None = None) -> Store:
    return Store(buffer, index, value, guard or truth(True), value.like(0))


class Nest(NamedTuple):
    stores: Sequence[Store]
    kept: Sequence[Expr]
    reduced: Sequence[Expr] = ()
    serial: frozenset[Expr] = frozenset()
    """The axes along which a step must come after the one before."""

    @property
    def size(self) -> int:
        return math.prod(map(length_of, [*self.kept, *self.reduced]))


def roots(stores: Iterable[Store]) -> list[Expr]:
    return [x for store in stores for x in store[1:5]]


def rewritten(stores: Sequence[Store], change: Callable[[list[Expr]], list[Expr]]) -> list[Store]:
    new = change(roots(stores))
    return [Store(x.buffer, *new[4 * n : 4 * n + 4], x.combine) for n, x in enumerate(stores)]  # type: ignore[arg-type,call-arg]


def moved(stores: Sequence[Store], along: Expr, position: Expr) -> list[Store]:
    return rewritten(stores, lambda xs: substitute(xs, {along: position}))


def simplified(nest: Nest) -> Nest:
    nest = nest._replace(stores=[x for x in nest.stores if x.combine or x.has_effect])
    for name in ("kept", "reduced"):
        for inner in getattr(nest, name)[1:]:
            axes = getattr(nest, name)
            nest = _merged(nest, name, axes[axes.index(inner) - 1], inner) or nest
    nodes = walk(roots(nest.stores))
    is_scalars = nest.size <= SEVERAL and any(type(x.op) is Pick for x in nodes)
    copies = 1
    for along in [*reversed(nest.kept), *reversed(nest.reduced)]:
        more = copies * length_of(along)
        fits = length_of(along) <= FEW and more <= 9 and more * len(nodes) <= _MOST_UNROLLED_NODES
        is_free = along not in nest.serial or (along,) == tuple(nest.reduced)
        if is_free and (is_scalars or fits):
            nest, copies = _unrolled(nest, along), more
    if not nest.reduced:
        return nest._replace(stores=[_finished(x, [x.value]) for x in nest.stores])
    return nest


def _merged(nest: Nest, name: str, outer: Expr, inner: Expr) -> Nest | None:
    """Two axes as one, if every index runs through them in order."""
    pair, length = {outer, inner}, length_of(inner)
    if pair & nest.serial or pair.intersection(roots(nest.stores)):
        return None
    for x in walk(roots(nest.stores), lambda x: pair & x.axes):
        if not pair.isdisjoint(x.args):
            terms = terms_of(x)[1]
            if type(x.op) is not Sum or terms.get(outer) != terms.get(inner, 0) * length:
                return None
    both = new_axis(length_of(outer) * length)
    stores = rewritten(nest.stores, lambda xs: substitute(xs, {outer: constant(0), inner: both}))
    axes = [both if x is inner else x for x in getattr(nest, name) if x is not outer]
    return nest._replace(stores=stores, **{name: axes})  # type: ignore[arg-type]


def _finished(store: Store, values: Sequence[Expr]) -> Store:
    if store.combine is None:
        return store
    total = functools.reduce(functools.partial(apply, store.combine), values, store.start)
    return writing(store.buffer, store.at, total, store.guard)


def _unrolled(nest: Nest, along: Expr) -> Nest:
    copies = [moved(nest.stores, along, constant(n)) for n in range(length_of(along))]
    kept, reduced = ([x for x in axes if x is not along] for axes in (nest.kept, nest.reduced))
    stores: list[Store] = []
    for first, *others in zip(*copies, strict=True):
        values = [x.value for x in (first, *others)]
        if first.combine is None or along in nest.kept:
            stores += [first, *others]
        elif reduced:
            total = functools.reduce(functools.partial(apply, first.combine), values)
            stores.append(first._replace(value=total))
        else:
            stores.append(_finished(first, values))
    return Nest(stores, kept, reduced, nest.serial)


def necessary_conditions(stores: Sequence[Store]) -> list[Expr]:
    """Conditions without which no store has an effect, so that the loops can skip those steps.

    This is what makes a slice of run-time length, which the IR holds as a mask, cost that length.
    """
    if not all(
        x.combine or x.guard.value is None or x.buffer in x.value.buffers or _has_gaps(x)
        for x in stores
    ):
        return []
    return [test for test in _tests(stores) if not any(x.has_effect for x in _where(stores, ~test))]


def split(nest: Nest) -> list[Nest]:
    """Two nests, if outside some run-time slice all that this one does is to store constants."""
    if nest.size < _WORTH_SPLITTING or nest.serial:
        return [nest]
    for test in (x for x in _tests(nest.stores) if is_cut(x) and x.axes):
        rest = [x for x in _where(nest.stores, ~test) if x.has_effect]
        if rest and all(x.value.value is not None and not x.combine for x in rest):
            if sum(x.value.cost for x in nest.stores) >= _HEAVY:
                inside = [x if x.combine else x._replace(guard=x.guard & test) for x in nest.stores]
                outside = [x._replace(guard=x.guard & ~test) for x in rest]
                return [nest._replace(stores=inside), Nest(outside, [*nest.kept, *nest.reduced])]
    return [nest]


def _has_gaps(store: Store) -> bool:
    return any(type(x.op) is Unset for x in walk([store.value], lambda x: x.op == ops.Select()))


def _where(stores: Sequence[Store], test: Expr) -> list[Store]:
    return rewritten(stores, lambda xs: assuming(xs, [test]))


def _tests(stores: Sequence[Store]) -> list[Expr]:
    tests: dict[Expr, None] = {}
    for x in reversed(walk(roots(stores), lambda x: x.axes and type(x.op) is not Load)):
        if type(x.op) is NonNegative and x.axes:
            tests |= dict.fromkeys([x, ~x])
        elif x.dtype == BOOL and not x.axes and x.value is None:
            tests[x] = None
    return [*tests][: 2 * _MOST_CONDITIONS]


def _moving(index: Expr) -> dict[Expr, int]:
    return {x: n for x, n in terms_of(index)[1].items() if x.axes}


def _span(terms: dict[Expr, int], offset: int = 0) -> tuple[int, int]:
    return affine(offset, terms.items()).limits


def _gap(read: Expr, written: Expr) -> tuple[int, dict[Expr, int]]:
    """The part of their difference that is the same for all steps."""
    offset, terms = terms_of(read - written)
    return offset, {x: n for x, n in terms.items() if not x.axes}


def may_overlap(read: Expr, written: Expr) -> bool:
    """Whether any element is at both indices, for some positions of each."""
    (offset, fixed), own, other = _gap(read, written), _moving(written), _moving(read)
    (low, high), (a, b), (c, d) = _span(fixed, offset), _span(other), _span(own)
    period = math.gcd(*fixed.values(), *own.values(), *other.values())
    return low + a <= d and high + b >= c and not offset % (period or 1)


def may_clash(read: Expr, written: Expr) -> bool:
    """Whether one step of a nest may read an element that another step writes."""
    own, (offset, fixed) = _moving(written), _gap(read, written)
    if not own or not may_overlap(read, written):
        return False
    if own != _moving(read):
        return True
    first, last = _span(own)
    is_within_step = max(map(abs, _span(fixed, offset))) < math.gcd(*own.values())
    return (
        not is_within_step
        and math.gcd(*fixed.values(), offset) <= last - first
        and bool(offset or fixed)
    )
