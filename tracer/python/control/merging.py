"""Tracing both arms of a branch, and merging what they give and what they change."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import UnionType
from typing import Any, NamedTuple

import numpy as np

from zymase.ir import TraceError, Value, ZymaseError, ops
from zymase.ir.builder import Closure
from zymase.tracer.arrays.array import Contents, Storage, TracedArray
from zymase.tracer.objects.places import (
    UNSET,
    Attribute,
    Element,
    Entry,
    Item,
    Order,
    Place,
    Variable,
    Whole,
)
from zymase.tracer.python.control import aliases, forms
from zymase.tracer.python.control.forms import DEAD, NOTHING, Form, Joiner
from zymase.tracer.state import speculation
from zymase.tracer.state.checks import raise_at_run_time
from zymase.tracer.state.lessons import Site, Unreached, suspect, suspects_of
from zymase.tracer.state.rehearsal import rehearsal
from zymase.tracer.state.trace import Example, Purpose, Region, current_region, undo
from zymase.tracer.user_code import refusal

_IN_OBJECTS = Entry | Element | Attribute | Order


class Arms(NamedTuple):
    on_true: Callable[[], list[Any]]
    on_false: Callable[[], list[Any]]
    variables: Sequence[Variable]
    names: Sequence[str]
    """For errors: what each of the results is."""
    site: Site
    are_paths: bool = False
    """Whether they are two paths through all of a region, which has that site."""


class _Arm:
    """One side of a traced branch, run and then undone."""

    def __init__(self, region: Region, run: Callable[[], list[Any]], arms: Arms) -> None:
        self.region = region
        self.error: BaseException | None = None
        self.results: list[Any] = []
        for variable in arms.variables:
            region.will_write(variable)
        try:
            self.results = run()
        except Unreached as end:
            sites = (*suspects_of(end), *speculation.enclosing())
            speculation.require(ops.constant(False), str(end.error).partition("\n")[0], *sites)
            self.error = end.error
        except (ZymaseError, RecursionError) as error:
            if not (arms.are_paths and isinstance(error, TraceError) and _is_left_out(arms.site)):
                raise suspect(error, arms.site)  # noqa: B904
            self.error = error
        except Exception as error:
            raise_at_run_time(error)
            self.error = error
        self.changes = {change.place.identity: change for change in region.undo()}

    def value_at(self, place: Place) -> Any:
        if self.error is not None:
            return DEAD
        return self.changes[place.identity].after if place.identity in self.changes else place.get()

    @contextlib.contextmanager
    def redone(self, kind: type[Place] | UnionType = Contents) -> Iterator[None]:
        """With the places of this kind as this arm left them."""
        written = [change for change in self.changes.values() if isinstance(change.place, kind)]
        written.sort(key=lambda change: type(change.place) is Order)
        for place, _, after in written:
            place.set(after)
        try:
            yield
        finally:
            undo(written)


def _is_left_out(site: Site) -> bool:
    """A path that cannot be traced gets a guard instead, until some call takes it."""
    if not rehearsal().can_reach(current_region()) or rehearsal().catch_up() is None:
        return False
    return speculation.hope(ops.constant(False), [site._replace(role="path")])


class _Link(NamedTuple):
    leaf: int
    older: TracedArray | int
    """An array from before the branch, or another leaf."""
    condition: Value | None


class _Merge:
    """The tensors that the two arms yield, and which older arrays each may be."""

    def __init__(self, arms: Sequence[_Arm], names: Sequence[str]) -> None:
        self.arms = arms
        self.joiner = Joiner(*(arm.region for arm in arms))
        live = [arm for arm in arms if arm.error is None]
        changed: dict[Hashable, Place] = {
            k: x.place for arm in live for k, x in arm.changes.items()
        }
        self.storages = [place for place in changed.values() if isinstance(place, Contents)]
        self.places = [place for place in changed.values() if not isinstance(place, Contents)]
        self.places.sort(key=lambda place: type(place) is Order)
        self.names = [*names, *(f"`{place}`" for place in self.places)]
        rows = [
            [*(arm.results or [DEAD] * len(names)), *map(arm.value_at, self.places)] for arm in arms
        ]
        self.values = list(zip(*rows, strict=True))
        for place, pair in zip(self.places, self.values[len(names) :], strict=True):
            if isinstance(place, Whole) or _is_resized(place, pair):
                raise suspect(_resized(place.owner), self.joiner.site)
        self.forms: list[Form] = [forms.Same(a) if a is b else NOTHING for a, b in self.values]
        for arm, row in zip(arms, rows, strict=True):
            with arm.redone(_IN_OBJECTS):  # The arm may have changed what is merged.
                triples = zip(self.forms, row, self.values, strict=True)
                self.forms = [f if a is b else self.joiner.widen(f, x) for f, x, (a, b) in triples]
        self.leaves = []
        for arm, row in zip(arms, rows, strict=True):
            with arm.redone(_IN_OBJECTS):
                pairs = zip(self.forms, row, strict=True)
                self.leaves.append([leaf for pair in pairs for leaf in forms.leaves_of(*pair)])
        # A name that only one arm sets is most likely a temporary, so nothing should lean on it.
        partial = [a is DEAD or b is DEAD for (_, a), (_, b) in zip(*self.leaves, strict=True)]
        self.order = sorted(range(len(partial)), key=partial.__getitem__)

    def links(self, side: int) -> list[_Link]:
        """What each leaf shares memory with if this arm is taken. To be called within the arm."""
        found: list[_Link] = []
        holders: dict[Storage, list[tuple[int, aliases.Source]]] = {}
        leaves = self.leaves[side]
        for n in self.order:
            x = leaves[n][1]
            is_older = aliases.is_array(x) and self.joiner.is_outer(x)
            for source in (
                [aliases.Source(x, ops.constant(True))] if is_older else aliases.sources(x)
            ):
                array, condition = source
                if self.joiner.is_outer(array):
                    found.append(_Link(n, array, condition))
                elif self.joiner.is_outer(array.storage.whole()):
                    found.append(_Link(n, array.storage.whole(), None))
                else:
                    for earlier, other in holders.setdefault(array.storage, []):
                        alike = other.array.steps == array.steps
                        holds = aliases.both(condition, other.condition) if alike else None
                        found += [_Link(n, earlier, holds)] * (earlier != n)
                    holders[array.storage].append((n, source))
        return found

    def close(self, side: int, links: Sequence[Sequence[_Link]]) -> Closure:
        arm = self.arms[side]
        with arm.redone():
            values = [place.get() for place in self.storages]
            values += [form.value_of(x) for form, x in self.leaves[side]]
        for owner, found in enumerate(links):
            conditions = [link.condition for link in found if link.condition is not None]
            values += conditions if owner == side else [ops.constant(False)] * len(conditions)
        return arm.region.close(values)


def _is_resized(place: Place, values: Sequence[Any]) -> bool:
    """Whether a list or a dict has this place on some paths only, with nothing to sort that out."""
    if type(place) is Order:
        return len({x for x in values if x is not DEAD}) > 1
    if len({x is UNSET for x in values if x is not DEAD}) < 2:
        return False
    return isinstance(place, Item) or (isinstance(place, Element) and not _collects(place))


def _resized(collection: Any) -> Exception:
    advice = "Use an array of a fixed shape, and a count or a mask"
    return refusal(
        f"a {type(collection).__name__} changes its length or its order under a traced condition. "
        + (
            "Give it the same keys, in the same order, on all paths"
            if isinstance(collection, dict)
            else advice
        )
    )


def _collects(place: Place) -> bool:
    """Whether a loop will sort out which of its trips append to this list."""
    for region in current_region().lineage():
        if region.owns(place.owner) or region.purpose is not Purpose.BRANCH:
            return region.repeats is not None and not region.owns(place.owner)
    return False


def fork(condition: Value, arms: Arms) -> list[Any]:
    """Trace both arms, and give their merged results."""
    outer, (_, _, variables, names, site, _) = current_region(), arms
    with Region(Purpose.BRANCH, outer, site, [Example(condition)]) as first:
        true_arm = _Arm(first, arms.on_true, arms)
        with Region(Purpose.BRANCH, outer, site, [Example(condition, np.logical_not)]) as second:
            false_arm = _Arm(second, arms.on_false, arms)
            merge = _Merge([true_arm, false_arm], names)
            with first.resumed():
                links = [merge.links(0)]
            links.append(merge.links(1))
            otherwise = merge.close(1, links)
        then = merge.close(0, links)
    results = iter(ops.branch(condition, then, otherwise))
    if true_arm.error is not None and false_arm.error is not None:
        raise suspect(Unreached(false_arm.error), site)
    for storage in merge.storages:
        outer.assign(storage, next(results))
    arrays = [form.holding(next(results)) for form, _ in merge.leaves[0]]
    known = [
        x._replace(condition=None if x.condition is None else next(results))
        for side in links
        for x in side
    ]
    for n in merge.order:
        for _, older, holds in (link for link in known if link.leaf == n):
            aliases.link(
                arrays[n], older if isinstance(older, TracedArray) else arrays[older], holds
            )
    leaves = iter(arrays)
    merged = [
        forms.assemble(form, leaves, name, site)
        for form, name in zip(merge.forms, merge.names, strict=True)
    ]
    for form, value, candidates in zip(merge.forms, merged, merge.values, strict=True):
        forms.entangle(merge.joiner, form, value, candidates)
    store(merge.places, merged[len(names) :], variables)
    return merged[: len(names)]


def store(places: Sequence[Place], values: Sequence[Any], own: Sequence[Variable]) -> None:
    """Assign merged values to their places. The variables in `own` are journalled already."""
    region, direct = current_region(), {variable.identity for variable in own}
    for place, value in zip(places, values, strict=True):
        if place.identity not in direct:
            region.will_write(place)
        place.set(UNSET if value is DEAD else value)
