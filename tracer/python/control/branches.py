"""`if`, conditional expressions, `and`, `or` and `not`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import UnionType
from typing import Any, NamedTuple

from zymase.ir import Binding, Value, ZymaseError, ops
from zymase.ir.builder import Closure
from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.array import Contents, Kind, Storage, TracedArray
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
    variables_of,
)
from zymase.tracer.python.calls import special, user_method
from zymase.tracer.python.control import aliases, forms
from zymase.tracer.python.control.forms import DEAD, NOTHING, Form, Joiner, Undefined
from zymase.tracer.python.control.jumps import NO_JUMP, Code, Jump, make_jump
from zymase.tracer.state.checks import raise_at_run_time
from zymase.tracer.state.trace import Purpose, Region, current_region, current_trace, undo
from zymase.tracer.user_code import refusal

Block = Callable[[], Jump | None]
_IN_OBJECTS = Entry | Element | Attribute | Order


def truth(x: Any) -> Any:
    """`bool(x)`, traced unless it is known."""
    if not conversion.is_traced(x):
        if type(x) is bool:
            return x
        has_own = user_method(x, "__bool__") or hasattr(type(x), "__bool__")
        name = "__bool__" if has_own else "__len__"
        return (
            truth(special(bool, name, x))
            if user_method(x, name) or hasattr(type(x), name)
            else True
        )
    array = conversion.asarray(x)
    if array.size != 1:
        raise ValueError(
            f"The truth value of an array with {array.size} elements is ambiguous. "
            "Use a.any() or a.all()"
        )
    value = ops.convert(ops.reshape(array.value, ()), bool)
    trace = current_trace()
    if value.binding <= (Binding.ON_DEMAND if trace.specializes else Binding.CONSTANT):
        return bool(conversion.known_value(value, "a condition"))
    trace.could_specialize |= value.binding == Binding.ON_DEMAND
    return TracedArray(value, Kind.WEAK)


def negation(x: Any) -> Any:
    holds = truth(x)
    return TracedArray(~holds.value, Kind.WEAK) if conversion.is_traced(holds) else not holds


def choose(test: Any, on_true: Callable[[], Any], on_false: Callable[[], Any]) -> Any:
    holds = truth(test)
    if not conversion.is_traced(holds):
        return on_true() if holds else on_false()
    (chosen,) = _fork(holds.value, lambda: [on_true()], lambda: [on_false()], [], ["the result"])
    return chosen.read() if type(chosen) is Undefined else chosen


def both(first: Any, second: Callable[[], Any]) -> Any:
    return choose(first, second, lambda: first)


def either(first: Any, second: Callable[[], Any]) -> Any:
    return choose(first, lambda: first, second)


def branch(test: Any, on_true: Block, on_false: Block, names: Callable[[], Any]) -> Jump | None:
    holds = truth(test)
    if not conversion.is_traced(holds):
        return on_true() if holds else on_false()
    variables, possible = variables_of(names), set[Code]()

    def arm(block: Block) -> list[Any]:
        signal = block() or NO_JUMP
        possible.update(signal.possible)
        if signal.possible == {Code.RETURN} and not current_trace().finalizers:
            for variable in variables:
                variable.set(DEAD)
        return [signal.code, signal.value]

    arms = (functools.partial(arm, block) for block in (on_true, on_false))
    code, value = _fork(holds.value, next(arms), next(arms), variables, ["", "the returned value"])
    return make_jump(frozenset(possible), code, value)


def unless(signal: Jump | None, rest: Block, names: Callable[[], Any]) -> Jump | None:
    """Run the rest of a block, unless `signal` jumps past it."""
    if signal is None:
        return rest()
    if Code.NONE not in signal.possible:
        return signal
    return branch(signal.code == 0, rest, lambda: signal.only(set(Code) - {Code.NONE}), names)


class _Arm:
    """One side of a traced branch, run and then undone."""

    def __init__(
        self, region: Region, run: Callable[[], list[Any]], variables: Sequence[Place]
    ) -> None:
        self.region = region
        self.error: Exception | None = None
        self.results: list[Any] = []
        for variable in variables:
            region.will_write(variable)
        try:
            self.results = run()
        except (ZymaseError, RecursionError):
            raise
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
                raise _resized(place.owner)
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
                elif self.joiner.is_outer(aliases.whole(array)):
                    found.append(_Link(n, aliases.whole(array), None))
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


def _fork(
    condition: Value,
    on_true: Callable[[], list[Any]],
    on_false: Callable[[], list[Any]],
    variables: Sequence[Variable],
    names: Sequence[str],
) -> list[Any]:
    """Trace both arms, and merge what they give and what they change."""
    outer = current_region()
    with Region(Purpose.BRANCH) as first:
        true_arm = _Arm(first, on_true, variables)
        with Region(Purpose.BRANCH, outer) as second:
            false_arm = _Arm(second, on_false, variables)
            if true_arm.error is not None and false_arm.error is not None:
                raise false_arm.error
            merge = _Merge([true_arm, false_arm], names)
            with first.resumed():
                links = [merge.links(0)]
            links.append(merge.links(1))
            otherwise = merge.close(1, links)
        then = merge.close(0, links)
    results = iter(ops.branch(condition, then, otherwise))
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
        forms.assemble(form, leaves, name)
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
