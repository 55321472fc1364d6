"""The state of one trace, and of the regions that are open within it."""

from __future__ import annotations

import collections
import contextlib
import enum
import math
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from zymase.ir import Array, Binding, Location, Op, TensorType, Value
from zymase.ir.analysis.contents import Computed
from zymase.ir.analysis.integers import Integers
from zymase.ir.builder import Builder
from zymase.tracer.objects import tree
from zymase.tracer.objects.places import UNSET, Element, Item, Order, Place, Variable
from zymase.tracer.private import cpython
from zymase.tracer.state.guards import Guards
from zymase.tracer.state.guesses import Occasion
from zymase.tracer.state.lessons import Site, suspect
from zymase.tracer.state.log import Channel
from zymase.tracer.user_code import refusal, user_location

T = TypeVar("T")

active_region: ContextVar[Region | None] = ContextVar("region", default=None)
differentiating: ContextVar[bool] = ContextVar("within_autodiff", default=False)


def within_compile() -> bool:
    """Whether a function is being traced in this thread."""
    return active_region.get() is not None


def within_autodiff() -> bool:
    """Whether a function is being traced for differentiation in this thread, at any depth."""
    return differentiating.get()


class InputSource(Protocol):
    """The inputs of a trace, as far as they can be known without knowing arrays."""

    def specialize(self, parameter: Value) -> Array: ...
    def is_parameter(self, value: Value) -> bool: ...

    def contents(self, parameter: Value) -> Array: ...

    def follows(self, data: Array) -> bool: ...

    def has_written(self, data: Array) -> bool: ...

    def finish(self) -> None: ...


class Trace:
    inputs: InputSource

    def __init__(self, occasion: Occasion | None = None) -> None:
        self.occasion = occasion or Occasion()
        self.lessons = self.occasion.lessons
        self.channel = Channel()
        self.rehearsal: Any = None
        self.guessed: collections.Counter[Site] = collections.Counter()
        self.hopes: list[Site] = []
        """The sites at which it has assumed, without looking, that nothing goes wrong."""
        self.helpers: dict[object, Any] = {}
        """What `python.sharing` knows of each of the user's functions, by its code's identity."""
        self.recursions: dict[Site, Any] = {}
        """The functions that are being traced once for all their levels."""
        self.has_acted = False
        """Whether code without hooks may have changed something."""
        self.has_composites = False
        """Whether it has met an array of a subclass, of records or of objects."""
        self.has_labels = False
        """Whether a string has come to depend on a traced branch or loop."""
        self.is_final = False
        """Whether it has had a side effect that cannot be undone, and so must not be repeated."""
        self.guards = Guards()
        self.known = Computed()
        """Contents that have been computed ahead of run time."""
        self.integers = Integers()
        self.handled: list[Callable[[], Any]] = []
        """What the user's enclosing `try` statements catch."""
        self.may_swallow = 0
        """How many of the enclosing `with` statements may suppress an exception."""
        self.finalizers = 0
        """How many enclosing `finally` blocks are still to run, and to read variables."""
        self.instruction_count = self.write_count = 0
        self.unrolled = 1
        """How many times the enclosing unrolled loops run the code that is being traced."""
        self.growing: dict[int, Any] = {}
        """By identity, what stands in for each list that an enclosing rolled loop appends to."""
        self.hosted: dict[int, tuple[Any, Any]] = {}
        """By identity, what stands in for each object that has gone to the host, and the object."""
        self.entangled: dict[int, tuple[Any, Site | None]] = {}
        """By identity, the objects that may be one and the same, and where that came about."""
        self.advanced: dict[int, tuple[Iterator[Any], Region | None, Site | None]] = {}
        """By identity, each iterator that only some paths advance, and where it still serves."""
        self.doubts: dict[Value, Any] = {}
        """What `arrays.doubts` knows of the values that are something else on some paths."""
        self.overflow_checks: set[Op] = set()
        """The checks that a Python integer still fits in 64 bits."""
        self.advice = (
            "Round it to an int if it decides a size or a key. Or put the code that needs it in a "
            "function, and run that by `zymase.callback(fn, result_like, *arguments)`"
        )
        """The way out, when a run-time value is needed while tracing."""

    @contextlib.contextmanager
    def only_tracing(self) -> Iterator[None]:
        """Refuse what would take speculation or a call on the host."""
        occasion, self.occasion = self.occasion, replace(self.occasion, evaluator=None)
        try:
            yield
        finally:
            self.occasion = occasion

    @property
    def can_restart(self) -> bool:
        return not (self.is_final or (self.has_acted and self.guards.is_spent))

    def close(self) -> None:
        self.helpers, self.doubts, self.hosted, self.rehearsal = {}, {}, {}, None
        self.occasion = Occasion()
        if hasattr(self, "inputs"):
            self.inputs.finish()
        self.guards.finish()
        self.known, self.integers, self.entangled, self.advanced = Computed(), Integers(), {}, {}


class Change(NamedTuple):
    place: Place
    before: Any
    after: Any

    @property
    def is_real(self) -> bool:
        if type(self.place) is Order:  # Keys that came or went are changes of their own.
            kept = set(self.before)
            new = [key for key in self.after if key not in kept]
            return len(new) > 1 or self.after[: len(self.before)] != self.before
        return self.after is not self.before

    @property
    def is_append(self) -> bool:
        return isinstance(self.place, Element) and self.before is UNSET


def undo(changes: Sequence[Change]) -> None:
    backwards = reversed(changes)  # A dict is put in order once it has its keys again.
    for place, before, _ in sorted(backwards, key=lambda x: type(x.place) is Order):
        place.set(before)


class Purpose(enum.Enum):
    FUNCTION = "a function"
    MAPPED = "a function under vmap"
    BRANCH = "a branch on a traced condition"
    LOOP = "a loop with a traced trip count"
    ROLLED = "a rolled loop"
    """One that can be unrolled instead."""


CONTROL = (Purpose.BRANCH, Purpose.LOOP, Purpose.ROLLED)
REPEATED = (Purpose.MAPPED, Purpose.LOOP, Purpose.ROLLED)
MAX_INSTRUCTIONS = 250_000


class Example(NamedTuple):
    """How to get something from the contents that an outer value has on this call."""

    source: Value
    pick: Callable[[Array], Any] = np.asarray


class Region(Builder):
    """A function, arm or loop body that is being traced. It journals its writes, so that they can
    be undone.

    The outermost one works on copies of the arguments, and journals only writes outside those.
    """

    def __init__(
        self,
        purpose: Purpose,
        within: Region | Trace | None = None,
        site: Site | None = None,
        entry: Sequence[Example] | None = (),
    ) -> None:
        """The region is entered if all of `entry` are true. None if that cannot be said."""
        super().__init__()
        self.site, self.entry = site, entry
        self.examples: dict[Value, Example] = {}
        """What each parameter is the first time that the region runs."""
        self.decided: dict[Value, Array] = {}
        self.script: list[bool] | None = None
        """If one path through it is being traced: the turns that are still to be taken."""
        within = within or current_region()
        self.purpose = purpose
        self.parent = within if isinstance(within, Region) else None
        self.trace: Trace = within.trace if isinstance(within, Region) else within
        self.repeats: tuple[int, Value] | None = None
        """For a loop: how many trips there is room for, and the trip."""
        self.outgrown: list[list[Any]] = []
        """Lists that this loop indexes past their ends, and so is presumed to append to."""
        self.readers: dict[Hashable, Collection[Value]] = {}
        """The recorded calls that no write has outdated, with the outer values that each read."""
        self._journal: dict[Hashable, tuple[Place, Any]] = {}
        self._born: dict[int, object] = {}

    def __enter__(self) -> Self:
        self._activation = active_region.set(self)
        return super().__enter__()

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        active_region.reset(self._activation)
        if error[0] is not None:
            self.undo()
        elif self.parent is not None and self.purpose is Purpose.FUNCTION:
            for thing in self._born.values():
                self.parent.made(thing)
        self.examples, self.decided = {}, {}
        del self._activation

    @staticmethod
    @contextlib.contextmanager
    def suspended() -> Iterator[None]:
        """Rewritten code that is called from here runs as plain Python."""
        token = active_region.set(None)
        try:
            yield
        finally:
            active_region.reset(token)

    def parameter_for(self, example: Example, type: TensorType | None = None) -> Value:
        value = self.parameter(type or example.source.type)
        self.examples[value] = example
        return value

    @contextlib.contextmanager
    def resumed(self) -> Iterator[None]:
        token = active_region.set(self)
        try:
            with super().resumed():
                yield
        finally:
            active_region.reset(token)

    def lineage(self) -> Iterator[Region]:
        """This region and those around it."""
        region: Region | None = self
        while region is not None:
            yield region
            region = region.parent

    def locate(self) -> Location | None:
        self.trace.instruction_count += 1
        if self.trace.instruction_count > MAX_INSTRUCTIONS:
            raise refusal(
                f"the trace has passed {MAX_INSTRUCTIONS:,} ops. Recursion and nested "
                "comprehensions are unrolled: write a `for` over a range or an array"
            )
        return user_location()

    def made(self, thing: T) -> T:
        """Note that `thing` is new, so that writes to it matter to nothing outside the region."""
        if self.parent is not None:
            self._born[id(thing)] = thing
            if cpython.has_dict(type(thing)) and isinstance(attributes := vars(thing), dict):
                self._born[id(attributes)] = attributes
        return thing

    def owns(self, thing: Any) -> bool:
        is_storage = hasattr(type(thing), "birthplace")  # The user's `__getattr__` must not run.
        return thing.birthplace is self if is_storage else id(thing) in self._born

    def will_write(self, place: Place, subject: object = None) -> None:
        """Journal a place before it is written. For an attribute, `subject` is its object."""
        entangled = self.trace.entangled
        if found := entangled.get(id(place.owner)) or entangled.get(id(subject)):
            problem = refusal(
                "this object may be one of several, depending on a traced branch, loop or index, "
                "so it cannot be changed. Make a new one, or change each in its own branch"
            )
            raise suspect(problem, found[1])
        if type(place) is Item and self.parent is not None and place.get() is UNSET:
            self.will_write(Order(place.owner))
        self.trace.write_count += 1
        self._outdate_readers(place)
        if self.trace.guards.is_outside(place.owner):
            self.trace.guards.will_write(place)
            *_, root = self.lineage()
            root._record(place)
        if self.parent is not None and not self.owns(place.owner):
            self._record(place)

    def _outdate_readers(self, place: Place) -> None:
        """Only an array of run-time contents is known to be read or not. Variables are compared."""
        for region in () if isinstance(place, Variable) else self.lineage():
            if region.readers:
                old = place.get()
                is_known = type(old) is Value and old.binding == Binding.RUN_TIME
                kept = region.readers.items() if is_known else ()
                region.readers = {key: read for key, read in kept if old not in read}
            if region.owns(place.owner):
                return

    def _record(self, place: Place) -> None:
        if place.identity not in self._journal:
            self._journal[place.identity] = place, place.get()

    def will_act(self, what: str) -> None:
        """Refuse a side effect that cannot be undone, in code that may run never or many times."""
        for region in self.lineage():
            if region.purpose in CONTROL:
                raise refusal(f"{what} cannot be part of {region.purpose.value}. Move it out")
        self.trace.has_acted = self.trace.is_final = True

    def will_run_unseen(self, name: str) -> None:
        if self.can_unroll:
            raise refusal(f"the side effects of {name} cannot be followed")
        self.trace.has_acted = True

    @property
    def can_unroll(self) -> bool:
        """Whether a refusal here would have an enclosing loop unrolled."""
        return any(region.purpose is Purpose.ROLLED for region in self.lineage())

    def known_trips(self) -> int:
        """How many times the enclosing loops run this code, as far as that is known."""
        return math.prod(each.repeats[0] for each in self.lineage() if each.repeats)

    def trips(self, what: str) -> list[tuple[int, Value]]:
        """The `repeats` of each enclosing loop, outermost first. Refuses `what` unless all are
        known.
        """
        for region in self.lineage():
            if region.purpose is not Purpose.FUNCTION and region.repeats is None:
                raise refusal(f"{what} cannot be part of {region.purpose.value}. Make it before")
        return [region.repeats for region in self.lineage() if region.repeats][::-1]

    def assign(self, place: Place, value: Any) -> None:
        self.will_write(place)
        place.set(value)

    def append(self, items: list[Any], item: Any) -> None:
        self.assign(Element(items, len(items)), item)

    def changes(self) -> list[Change]:
        found = (Change(place, old, place.get()) for place, old in self._journal.values())
        return [change for change in found if change.is_real]

    def undo(self) -> list[Change]:
        """Put back what the region found, and say what it had changed."""
        undo(changes := self.changes())
        self._journal = {}
        return changes


def _guard_attributes(thing: object) -> None:
    if region := active_region.get():
        region.trace.guards.watch_object(thing)


tree.Flat.observers.append(_guard_attributes)


def current_region() -> Region:
    region = active_region.get()
    if region is None:
        raise leak()
    return region


def current_trace() -> Trace:
    return current_region().trace


def is_visible(value: Value) -> bool:
    """Whether the code that is running now may use `value`."""
    home, region = value.builder, active_region.get()
    if home is region or home is None:
        return True
    return home.open and region is not None and getattr(home, "trace", region.trace) is region.trace


def leak() -> Exception:
    return refusal(
        "a traced value has leaked out of the compiled or transformed function that made it. "
        "Return it, on its own or in a list, a dict or an object of yours"
    )
