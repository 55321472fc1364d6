"""Tracing a function once for all levels of a recursion whose depth depends on data.

As for a loop, the body is run and undone until the forms stop widening: those of the arguments, of
the result, and of the places outside that the function changes.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import types
from collections.abc import Hashable, Sequence
from typing import Any

from zymase.ir import TraceError, Value, Values, ops, types_of
from zymase.ir.builder import Closure
from zymase.ir.passes.recursion import Recur, unwound
from zymase.tracer.arrays.array import Contents, Storage, TracedArray
from zymase.tracer.arrays.ragged.capacity import require_room
from zymase.tracer.arrays.registry import EVERYTHING, Use, register
from zymase.tracer.objects import tree
from zymase.tracer.objects.containers import Snapshot
from zymase.tracer.objects.places import UNSET, Order, Place, Whole
from zymase.tracer.python.control import aliases, forms
from zymase.tracer.python.control.forms import DEAD, NOTHING, Broken, Form, Joiner, Same
from zymase.tracer.python.control.paths import explored
from zymase.tracer.state.checks import check
from zymase.tracer.state.lessons import Site, Unreached, suspect
from zymase.tracer.state.trace import (
    Change,
    Example,
    Purpose,
    Region,
    current_region,
    current_trace,
)
from zymase.tracer.user_code import refusal, signature_of

_MAX_PASSES = 24
_FIRST_ROOM, _MOST_LEVELS = 32, 1000
"""The stack grows until it has the room that Python gives by default."""
_OUTSIDE = "a recursive function that data decide the depth of"


class _Recursion:
    def __init__(self, hooked: types.FunctionType, site: Site) -> None:
        self._hooked, self._site = hooked, site
        self._signature = signature_of(hooked)
        self._arguments: list[Form] = []
        self._result: Form = NOTHING
        self._storages: dict[Hashable, Place] = {}
        self._places: dict[Hashable, tuple[Place, Form]] = {}
        self._shares = False
        """Whether the arrays of a result may share memory, with each other or with older ones."""
        self._older: dict[Storage, None] = {}
        self._returns_argument = False
        self._has_grown = False

    def _bound(self, arguments: Any, options: Any) -> inspect.BoundArguments:
        bound = self._signature.bind(*arguments, **options)
        bound.apply_defaults()
        return bound

    def _widened(self, form: Form, x: Any) -> Form:
        new = self._joiner.widen(form, x)
        if isinstance(new, Broken):
            raise refusal(f"what {_OUTSIDE} takes, gives or changes {new.problem}")
        self._has_grown |= new is not form
        return new

    def _widen_state(self) -> None:
        for key, (place, form) in self._places.items():
            self._places[key] = place, self._widened(form, place.get())

    def _values(self, own: Sequence[Form], xs: Sequence[Any]) -> list[Value]:
        """The tensors of `xs`, and then those of the state."""
        pairs = [*zip(own, xs, strict=True), *((f, x.get()) for x, f in self._places.values())]
        leaves = [leaf for pair in pairs for leaf in forms.leaves_of(*pair)]
        return [*(f.value_of(x) for f, x in leaves), *(x.get() for x in self._storages.values())]

    def _received(self, own: Sequence[Form], values: Values, is_writeable: bool) -> list[Any]:
        """The inverse of `_values`. The state is put in its places."""
        rest, region = iter(values), current_region()
        self._arrays: list[TracedArray] = []

        def assembled(form: Form, may_write: bool) -> Any:
            arrays = [part.holding(next(rest)) for part, _ in forms.leaves_of(form, DEAD)]
            for array in arrays:
                array.writeable = array.writeable if may_write else None
            self._arrays += filter(aliases.is_array, arrays)
            return forms.assemble(form, iter(arrays), "the result", self._site)

        xs = [assembled(form, is_writeable) for form in own]
        for place, form in self._places.values():
            region.assign(place, assembled(form, False))
        for storage in self._storages.values():
            region.assign(storage, next(rest))
        return xs

    def _returned(self, values: Values, given: Sequence[Any]) -> Any:
        (result,) = self._received([self._result], values, not self._shares)
        older = [*self._older]
        if self._returns_argument:
            older += (each for x in tree.flatten(given)[1] for each in aliases.storages(x))
        for array, storage in itertools.product(self._arrays, older):
            aliases.link(array, storage.whole(), None)
        return result

    def recur(self, arguments: Any, options: Any) -> Any:
        """The function calls itself."""
        inner = itertools.takewhile(lambda x: x is not self._region, current_region().lineage())
        if any(each.purpose is not Purpose.BRANCH for each in inner):
            raise refusal(f"{_OUTSIDE} calls itself in a loop or under a transform")
        given = list(self._bound(arguments, options).arguments.values())
        self._arguments = list(map(self._widened, self._arguments, given))
        self._widen_state()
        if self._result is NOTHING:
            raise Unreached(refusal("the recursion does not end. Give it a case that returns"))
        blanks = [ops.zeros(f.type) for f, _ in forms.leaves_of(self._result, DEAD)]
        gives = types_of([*blanks, *self._values([], [])])
        return self._returned(Recur(gives).emit(*self._values(self._arguments, given)), given)

    def _note_sharing(self, result: Any, parameters: Sequence[TracedArray]) -> None:
        known = self._shares, self._returns_argument, len(self._older)
        leaves = [x for _, x in forms.leaves_of(self._result, result)]
        memory = [each for x in leaves for each in aliases.storages(x)]
        self._returns_argument |= any(x.storage in memory for x in parameters)
        self._older |= {x: None for x in memory if self._joiner.is_outer(x.whole())}
        self._shares |= (
            len(set(memory)) < len(memory) or self._returns_argument or bool(self._older)
        )
        self._has_grown |= known != (self._shares, self._returns_argument, len(self._older))

    def _pass(self, bound: inspect.BoundArguments, given: Sequence[Any]) -> Closure | None:
        starts, self._has_grown = self._values(self._arguments, given), False
        with Region(Purpose.LOOP, site=self._site) as self._region:
            region, self._joiner = self._region, Joiner(self._region)
            parameters = [region.parameter_for(Example(x)) for x in starts]
            inner = self._received(self._arguments, parameters, False)
            arrays, bound.arguments = self._arrays, dict(zip(bound.arguments, inner, strict=True))
            snapshots = [
                Snapshot(x)
                for pair in zip(self._arguments, inner, strict=True)
                for part, x in forms.parts_of(*pair)
                if isinstance(part, forms.Node) and part.how.mutable
            ]
            run = functools.partial(self._hooked, *bound.args, **bound.kwargs)
            try:
                result = forms.read(*explored(lambda: [run()], [], ["the result"], self._site))
            except Unreached:
                if not self._has_grown:
                    raise
                region.undo()
                return None
            if any(each.is_stale() for each in snapshots):
                raise refusal(f"{_OUTSIDE} changes an argument that differs between its calls")
            for change in region.changes():
                self._follow(change)
            self._widen_state()
            self._result = self._widened(self._result, result)
            self._note_sharing(result, arrays)
            results = self._values([self._result], [result])
            region.undo()
            return None if self._has_grown else region.close(results, self._hooked.__name__)

    def _follow(self, change: Change) -> None:
        place, before, _ = change
        if isinstance(place, Whole | Order) or before is UNSET:
            raise refusal(f"{_OUTSIDE} changes the length of a collection")
        if place.identity not in self._storages and place.identity not in self._places:
            self._has_grown = True
            if isinstance(place, Contents):
                self._storages[place.identity] = place
            else:
                self._places[place.identity] = place, Same(before)

    def call(self, arguments: Any, options: Any) -> Any:
        """The outermost call."""
        trace, bound = current_trace(), self._bound(arguments, options)
        given = list(bound.arguments.values())
        self._arguments = list(map(Same, given))
        passes = (self._pass(bound, given) for _ in range(_MAX_PASSES))
        if (body := next(filter(None, passes), None)) is None:
            raise refusal(f"what {_OUTSIDE} takes or gives differs from level to level")
        room, limit = trace.lessons.capacities.get(self._site, _FIRST_ROOM), _MOST_LEVELS
        fits, values = unwound(body, self._values(self._arguments, given), room)
        if room < limit and trace.occasion.evaluator is not None:
            require_room(ops.select(fits, ops.index_constant(0), room + 1), room, self._site, 5)
        else:
            check(fits, RecursionError, "maximum recursion depth exceeded")
        return self._returned(values, given)


@register(Use.RECURSIVE, EVERYTHING)
def _call(hooked: types.FunctionType, site: Site, arguments: Any, options: Any) -> Any:
    running = current_trace().recursions
    if site in running:
        return running[site].recur(arguments, options)
    running[site] = recursion = _Recursion(hooked, site)
    try:
        return recursion.call(arguments, options)
    except (TraceError, Unreached) as error:
        raise suspect(error, site)  # noqa: B904
    finally:
        del running[site]
