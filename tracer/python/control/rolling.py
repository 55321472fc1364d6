"""Tracing a loop's body once for all trips.

What a loop carries is found by tracing: the body is run and undone until the forms of the places
that it changes stop widening. Every side effect is journalled, so none is repeated.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from zymase.ir import COUNTER, Binding, TraceError, Value, ZymaseError, ops
from zymase.ir.builder import Closure
from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.array import Contents, Kind, Storage, TracedArray
from zymase.tracer.objects.containers import Snapshot
from zymase.tracer.objects.places import UNSET, Element, Entry, Item, Order, Place, Variable, Whole
from zymase.tracer.python.control import aliases, forms, loop_memory
from zymase.tracer.python.control.appended import (
    Appended,
    mark_shared,
    placements,
)
from zymase.tracer.python.control.emission import TracedLoop
from zymase.tracer.python.control.forms import (
    DEAD,
    FLAG,
    NOTHING,
    Broken,
    Form,
    Joiner,
    Same,
    Undefined,
)
from zymase.tracer.python.control.growing import GrowingList
from zymase.tracer.python.control.identities import Identities
from zymase.tracer.python.control.merging import store
from zymase.tracer.python.control.paths import explored
from zymase.tracer.state import speculation
from zymase.tracer.state.bounds import affine
from zymase.tracer.state.checks import raise_at_run_time
from zymase.tracer.state.lessons import Unreached, here, suspect
from zymase.tracer.state.trace import Example, Purpose, Region, current_region, is_visible
from zymase.tracer.user_code import refusal

_MAX_PASSES = 24
_RATHER_PYTHON = 1000
"""A loop over constants alone runs in Python, unless it has more trips than this."""


_RATHER_FIXED = 64
"""A loop that changes an array's shape is unrolled, unless it has more trips than this."""


class RatherPython(Exception):
    """The loop could be rolled, but running it in Python is as quick, or more exact."""


@dataclass
class _Carried:
    """A place that the body changes."""

    place: Place
    entry: Any
    head: Form
    """What it may hold at the start of any trip."""
    tail: Form = NOTHING
    """What it may hold at the end of one."""

    @property
    def form(self) -> Form:
        return self.tail if isinstance(self.head, Broken) else self.head

    @property
    def first(self) -> Any:
        return DEAD if isinstance(self.head, Broken) else self.entry

    @property
    def name(self) -> str:
        return f"`{self.place}`" if str(self.place) else "the returned value"


@dataclass
class _Body:
    """The last pass: a function from `(trip, *state)` to the next state and appended items."""

    closure: Closure
    identities: Identities
    appended: list[tuple[list[Any], Appended]]
    conditions: list[Value]
    exits: list[Any]
    region: Region


class RolledLoop:
    """`step(trip)` makes one trip. The loop ends after `count`, or once `running` holds False.

    An `optional` loop can be unrolled instead. One that `peels` is tried again a trip later.
    """

    def __init__(
        self,
        step: Callable[[Value], list[Any]],
        running: Variable,
        variables: Sequence[Variable],
        count: Value | None,
        optional: bool,
        peels: bool,
    ) -> None:
        self._step, self._count, self._optional, self._peels = step, count, optional, peels
        self._variables, self._site = [running, *variables], here("loop")
        self._trips = None if count is None or count.constant is None else int(count.constant)
        self._surely_runs = running.get() is True and (count is None or bool(self._trips))
        self._carried: dict[Hashable, _Carried] = {}
        self._storages: dict[Hashable, Contents] = {}
        self._lists: dict[int, GrowingList] = {}
        self._running = self._carry(running, running.get(), FLAG if count is None else None)
        self._aliasing: Identities | None = None
        """What the placeholders may be, once they have proved to share memory."""
        self._entries: list[Any] = []
        self._guessed: list[_Carried] = []
        self._is_counted = False
        """Whether the count has been worked out ahead, and so takes in any early stop."""

    def _carry(self, place: Place, entry: Any, form: Form | None = None) -> _Carried:
        if place.identity not in self._carried:
            head = NOTHING if entry is DEAD else Same(entry)
            self._carried[place.identity] = _Carried(place, entry, form or head)
        return self._carried[place.identity]

    @property
    def _may_stop_early(self) -> bool:
        return not (self._is_counted or isinstance(self._running.head, Same))

    @property
    def _exact_trips(self) -> int | None:
        return None if self._may_stop_early else self._trips

    def run(self) -> None:
        try:
            self._run()
        except TraceError as error:
            raise suspect(error, None if self._optional else self._site)  # noqa: B904

    def _run(self) -> None:
        trace, memory = current_region().trace, loop_memory.recall()
        self._guess_from(memory)
        for _ in range(_MAX_PASSES):
            emitted = trace.instruction_count
            with memory.of_inner_loops():
                body = self._pass()
            if body is not None:
                self._remember_in(memory)
                self._require_worthwhile(body)
                if self._exact_trips is not None or not body.appended:
                    return self._finish(body)
                if not self._count_ahead(body):
                    return None
            trace.instruction_count = emitted
        raise refusal("what this loop changes differs from trip to trip, so it cannot be compiled")

    def _held(self) -> list[Storage | None]:
        return [x.storage if aliases.is_array(x) else None for x in self._entries]

    def _remember_in(self, memory: loop_memory.Memory) -> None:
        carried = [self._carried.get(each.identity) for each in self._variables]
        memory.forms = {n: x.head for n, x in enumerate(carried) if x and n and _is_plain(x.head)}
        written = [x.owner for x in self._storages.values()]
        held = self._held()
        memory.storages = [held.index(x) if x in held else x for x in written]

    def _guess_from(self, memory: loop_memory.Memory) -> None:
        """Carry from the start what this loop carried in the last pass over the one around it."""
        self._entries = [each.get() for each in self._variables]
        joiner = Joiner(stretches=True, exact=self._optional and self._surely_runs)
        for n, form in memory.forms.items():
            if n < len(self._entries) and joiner.widen(form, self._entries[n]) is form:
                self._guessed.append(self._carry(self._variables[n], self._entries[n], form))
        for known in memory.storages:
            storage = dict(enumerate(self._held())).get(known) if isinstance(known, int) else known
            if isinstance(storage, Storage) and is_visible(storage.held):
                self._storages[Contents(storage).identity] = Contents(storage)

    def _has_guessed_wrong(self, joiner: Joiner) -> bool:
        """If so, the guesses are dropped."""
        guessed, self._guessed = self._guessed, []
        firsts = (NOTHING if x.entry is DEAD else Same(x.entry) for x in guessed)
        found = map(joiner.widen, firsts, map(self._exit, guessed))
        if all(
            _is_plain(a) and _inner(a) == _inner(x.head) and type(a) is type(x.head)
            for a, x in zip(found, guessed, strict=True)
        ):
            return False
        for each in guessed:
            del self._carried[each.place.identity]
        return True

    def _count_ahead(self, body: _Body) -> int:
        """Count the trips while tracing, since appends need room for each."""
        trips = self._loop(body).trips_ahead()
        self._trips, self._count, self._is_counted = trips, ops.index_constant(trips), True
        return trips

    def _leaves(self, values: Sequence[Any] | None = None) -> list[tuple[forms.Tensor, Any]]:
        """The carried tensors, with what `values`, or else the places' first values, have there."""
        carried = self._carried.values()
        pairs = zip(carried, values or [each.first for each in carried], strict=True)
        return [leaf for each, x in pairs for leaf in forms.leaves_of(each.form, x)]

    def _pass(self) -> _Body | None:
        """Trace the body once. Return None if more must be carried than was assumed."""
        leaves = self._leaves()
        entries = [x for _, x in leaves]
        starts = [Example(form.value_of(x)) for form, x in leaves]
        tests = [Example(conversion.value_of(self._running.entry))]
        tests += [] if self._count is None else [Example(self._count, lambda n: n > 0)]
        purpose = Purpose.ROLLED if self._optional else Purpose.LOOP
        with Region(purpose, None, self._site, tests) as region:
            trip = region.parameter_for(Example(ops.index_constant(0)))
            count = affine(2**40 if self._count is None else self._count)
            region.trace.integers.declare_counter(trip, count)
            given = {k: region.parameter_for(Example(x.get())) for k, x in self._storages.items()}
            parameters = list(map(region.parameter_for, starts))
            placeholders = [
                form.holding(x) for (form, _), x in zip(leaves, parameters, strict=True)
            ]
            tags = region.parameters(COUNTER for x in placeholders if aliases.is_array(x))
            if self._aliasing:
                region.examples.update(zip(tags, map(Example, self._aliasing.first_state())))  # noqa: B905
            reads = {storage: storage.reads for x in entries for storage in aliases.storages(x)}
            self._run_trip(region, trip, given, placeholders, tags)
            read = [storage for storage, count in reads.items() if storage.reads != count]
            exact = self._optional and self._surely_runs
            is_short = self._optional and (self._trips or 0) <= _RATHER_FIXED
            joiner = Joiner(region, stretches=True, exact=exact, resizes=not is_short)
            if self._has_guessed_wrong(joiner) or self._widen(joiner, region, given):
                if [form for form, _ in self._leaves()] != [form for form, _ in leaves]:
                    self._aliasing = None
                region.undo()
                return None
            exits = [self._exit(each) for each in self._carried.values()]
            ends = self._leaves(exits)
            identities = Identities(
                joiner, entries, placeholders, parameters, [x for _, x in ends], self._aliasing
            )
            written = {storage.owner for storage in self._storages.values()}
            if not identities.is_sound(written, read):
                self._assume(identities)
                region.undo()
                return None
            appended = [
                (grown.items, Appended(item, joiner, identities, written))
                for grown in self._lists.values()
                for item in grown.appended()
            ]
            mark_shared([each for _, each in appended])
            state = [storage.get() for storage in self._storages.values()]
            state += [form.value_of(x) for form, x in ends]
            kept = region.parameters(identities.state_types[len(tags) :])
            state += identities.next_state(trip, [*tags, *kept])
            items = [value for _, each in appended for value in each.values]
            conditions = [region.local(each.condition) for _, each in appended]
            region.undo()
            return _Body(
                region.close([*state, *items]), identities, appended, conditions, exits, region
            )

    def _assume(self, identities: Identities) -> None:
        if self._peels or not identities.can_link:
            raise refusal(
                "the loop rebinds a name to an array that it also changes in place under "
                "another name. Bind a `.copy()`"
            )
        self._aliasing = identities

    def _run_trip(
        self,
        region: Region,
        trip: Value,
        given: dict[Hashable, Value],
        arrays: list[TracedArray],
        tags: list[Value],
    ) -> None:
        trips = self._exact_trips  # If an append needs them, they are counted after this pass.
        region.repeats = (1, ops.index_constant(0)) if trips is None else (trips, trip)
        for variable in self._variables:
            region.will_write(variable)
        for key, storage in self._storages.items():
            region.assign(storage, given[key])
        if self._aliasing:
            self._aliasing.link(arrays, tags)
        nodes = []
        for each, value in zip(self._carried.values(), self._assembled(arrays, True), strict=True):
            region.assign(each.place, UNSET if value is DEAD else value)
            nodes += _nodes(each, value)
        snapshots = list(map(Snapshot, nodes))
        for grown in self._lists.values():
            grown.trip = trip
        trace, growing = region.trace, region.trace.growing
        trace.growing = growing | self._lists
        try:
            explored(lambda: self._step(trip), self._variables, [], self._site)
        except Unreached:
            if self._optional:
                raise
            speculation.require(ops.constant(False), "this loop cannot be traced", self._site)
        except Exception as error:
            if self._optional or isinstance(error, ZymaseError | RecursionError):
                raise
            raise_at_run_time(error)  # The loop may make no trip.
        finally:
            trace.growing = growing
        if any(each.is_stale() for each in snapshots):
            raise refusal("the loop both changes an object and rebinds its name. Do only one")

    def _exit(self, carried: _Carried) -> Any:
        place = carried.place
        if isinstance(place, Element) and id(place.owner) in self._lists:
            return place.owner[place.key + self._lists[id(place.owner)].per_trip]
        value = place.get()
        return DEAD if value is UNSET and carried.entry is DEAD else value

    def _widen(self, joiner: Joiner, region: Region, given: dict[Hashable, Value]) -> bool:
        """Widen the carried forms to cover what a pass changed. Return whether anything grew."""
        known = len(self._carried), set(self._storages), len(self._lists)
        self._storages = {key: x for key, x in self._storages.items() if x.get() is not given[key]}
        fixed = Entry if self._optional else Item  # An unrolled first trip can add an attribute.
        for change in region.changes():
            place, before, after = change
            if isinstance(place, Contents):
                if place.identity not in given:
                    self._storages[place.identity] = place
            elif isinstance(place, Whole | Order):
                raise refusal(f"the loop changes the length or the order of {Whole(place.owner)}")
            elif isinstance(place, fixed) and (before is UNSET or after is UNSET):
                raise refusal(
                    f"the loop adds or removes `{place}`. Give it a value before the loop"
                )
            elif change.is_append:
                if id(place.owner) not in self._lists:
                    self._lists[id(place.owner)] = GrowingList(place.owner, place.key)
            else:
                self._carry(place, before)
        for items in region.outgrown:
            self._lists.setdefault(id(items), GrowingList(items, len(items)))
        news = False
        for each in self._lists.values():
            per_trip = len(each.items) - each.length
            news, each.per_trip = news or per_trip != each.per_trip, per_trip
            for key in range(each.length - each.look_back, each.length):
                self._carry(Element(each.items, key), each.items[key])
        for carried in self._carried.values():
            value, form = self._exit(carried), carried.form
            was_broken = isinstance(carried.head, Broken)
            carried.head = joiner.widen(carried.head, value)
            carried.tail = joiner.widen(carried.tail, value)
            news |= carried.form is not form or was_broken != isinstance(carried.head, Broken)
        return news or known != (len(self._carried), set(self._storages), len(self._lists))

    def _assembled(self, arrays: Sequence[TracedArray], at_head: bool) -> list[Any]:
        values, rest = [], iter(arrays)
        for each in self._carried.values():
            value = forms.assemble(each.form, rest, each.name, self._site)
            if isinstance(each.head, Broken) and (at_head or not self._surely_runs):
                value = Undefined(each.name, problem=each.head)
            elif not at_head and self._surely_runs and not isinstance(each.tail, forms.Optional):
                value = value.value if type(value) is Undefined and not value.problem else value
                if isinstance(each.tail, forms.Tensor) and isinstance(value, TracedArray):
                    _narrow(value, each.tail)
            values.append(value)
        return values

    def _loop(self, body: _Body) -> TracedLoop:
        state = [storage.get() for storage in self._storages.values()]
        state += [*(form.value_of(x) for form, x in self._leaves()), *body.identities.first_state()]
        flag = len(self._storages) if self._may_stop_early else None
        return TracedLoop(body.closure, state, self._count, flag)

    def _finish(self, body: _Body) -> None:
        outer, carried, loop = current_region(), list(self._carried.values()), self._loop(body)
        lists = [id(items) for items, _ in body.appended]
        places = placements(loop, body.conditions, lists) if body.appended else []
        appends = list(zip(body.appended, places, strict=True))
        results = iter(loop.emit([x.rows for (_, each), x in appends for _ in each.values]))
        for storage in self._storages.values():
            outer.assign(storage, next(results))
        finals = [form.holding(next(results)) for form, _ in self._leaves()]
        tags = [next(results) for _ in body.identities.state_types]
        body.identities.resolve(finals, tags, self._exact_trips, self._surely_runs)
        values = self._assembled(finals, at_head=False)
        joiner = Joiner(body.region)
        for each, value, last in zip(carried, values, body.exits, strict=True):
            forms.entangle(
                joiner, each.form, value, [last] if self._surely_runs else [last, each.first]
            )
        own = [n for n, each in enumerate(carried) if id(each.place.owner) not in self._lists]
        store([carried[n].place for n in own], [values[n] for n in own], self._variables)
        ends = body.identities.ends(finals)
        collected = [
            (items, each.items(x.trips, results, ends, self._site)) for (items, each), x in appends
        ]
        for trip in range(max((len(x.trips) for x in places), default=0)):
            for items, by_trip in collected:
                if trip in by_trip:
                    outer.append(items, by_trip[trip])

    def _require_worthwhile(self, body: _Body) -> None:
        if not self._optional:
            return
        function, captured = body.closure
        late = [*captured, *(storage.get() for storage in self._storages.values())]
        leaves = [x for _, x in self._leaves()]
        constant = conversion.binding(leaves) == Binding.CONSTANT
        constant = constant and not any(each.op.is_ordered for each in function.instructions)
        constant = constant and all(x.binding == Binding.CONSTANT for x in late)
        checks = (each.op for each in function.walk() if isinstance(each.op, ops.Check))
        may_overflow = not current_region().trace.overflow_checks.isdisjoint(checks)
        if may_overflow and self._count is None:
            may_overflow = self._loop(body).may_outgrow(current_region().trace.overflow_checks)
        few = self._trips is None or self._trips <= _RATHER_PYTHON
        if body.appended and not self._storages:  # A list of numbers is made as quickly in Python.
            are_numbers = all(form.kind is Kind.WEAK for form, _ in self._leaves())
            few = few or (are_numbers and all(each.is_plain_python for _, each in body.appended))
        is_cheap = (self._trips or 0) <= 200 and not function.contains(ops.While)
        if (constant and (few or may_overflow)) or (may_overflow and is_cheap):
            raise RatherPython


def _inner(form: Form) -> Form:
    return form.inner if isinstance(form, forms.Optional) else form


def _is_plain(form: Form) -> bool:
    return isinstance(_inner(form), forms.Tensor)


def _narrow(final: TracedArray, tail: forms.Tensor) -> None:
    """After a loop that has surely run, only what its trips leave counts."""
    if final.writeable is None:
        final.writeable = tail.writeable
    if not final.storage.has_one_order and tail.has_one_order and not final.storage.aliases:
        final.layout, final.storage.has_one_order = tail.layout, True
    if not (tail.was or tail.other) and tail.type.shape == final.shape:
        current_region().trace.doubts.pop(final.storage.held, None)


def _nodes(carried: _Carried, value: Any) -> list[Any]:
    if isinstance(carried.head, Broken):
        return []
    parts = forms.parts_of(carried.form, value)
    return [x for part, x in parts if isinstance(part, forms.Node) and part.how.mutable]
