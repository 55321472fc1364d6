"""Calling a routine that cannot be traced, each time that the program runs.

What it returns is learnt by making this call's own call while tracing. The log replays that.
Whatever is not made of numbers stays on the host, and the program holds its number.
"""

from __future__ import annotations

import copy
import functools
import inspect
import operator
import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from zymase.ir import COUNTER, Array, Shape, TraceError, Value, Values, ops, types_of
from zymase.ir.ops.host import Callback
from zymase.tracer.arrays import conversion, layout, lending, operators
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.arrays.host_routine import HostRoutine, Lent
from zymase.tracer.arrays.inputs import current_inputs
from zymase.tracer.arrays.outlines import Outline, Room
from zymase.tracer.arrays.ragged.array import RaggedArray, lifted, ragged
from zymase.tracer.arrays.ragged.extents import Run
from zymase.tracer.objects import containers, tree
from zymase.tracer.objects.containers import container_of
from zymase.tracer.objects.contents import fingerprint, is_fixed
from zymase.tracer.objects.generators import (
    GLOBAL_GENERATORS,
    family_of,
    is_generator,
    set_words,
    words_of,
)
from zymase.tracer.state import speculation
from zymase.tracer.state.bounds import declare
from zymase.tracer.state.exposure import ONLY_READ, is_inert, is_new
from zymase.tracer.state.lessons import Doomed, Retrace, Unreached, here, suspect
from zymase.tracer.state.log import Channel
from zymase.tracer.state.rehearsal import rehearsal
from zymase.tracer.state.trace import (
    REPEATED,
    Region,
    current_region,
    current_trace,
    within_autodiff,
    within_compile,
)
from zymase.tracer.user_code import is_library, public_name, refusal

_MOST_EXACT = 2
"""After so many outlines at one place, there is room for others too."""


class HostObject:
    """Stands for an object on the host. Whatever is done to it is a call there.

    `handle` holds its position among the log's objects, as a float, so that a derivative which
    flows into the object is noticed when it comes out again.
    """

    __slots__ = ("key", "handle")

    def __init__(self, key: _Key, handle: Any) -> None:
        object.__setattr__(self, "key", key)
        object.__setattr__(self, "handle", handle)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self.key.cls

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        member = inspect.getattr_static(self.key.cls, name, None)
        label = f"{self.key.cls.__name__}.{name}"
        if callable(member) and hasattr(type(member), "__get__"):
            return functools.partial(_call_member, member, label, self)
        return call(getattr, (self, name), {}, label)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return call(operator.call, (self, *arguments), options)

    def __iter__(self) -> Any:
        items = call(list, (self,), {})
        return map(items.__getitem__, range(len(items)))

    def __len__(self) -> int:
        return conversion.integer(call(len, (self,), {}))

    def __bool__(self) -> bool:
        return bool(call(bool, (self,), {}))

    def __contains__(self, item: Any) -> bool:
        return bool(call(operator.contains, (self, item), {}))

    def __repr__(self) -> str:
        return f"<a {self.key.cls.__name__} on the host>"

    __hash__ = object.__hash__
    __array_ufunc__ = None


def _call_member(member: Any, label: str, /, *arguments: Any, **options: Any) -> Any:
    if not within_compile():  # The bound method has itself gone to the host.
        return member(*arguments, **options)
    return call(member, arguments, options, label)


def _operation(function: Any, reflected: bool = False) -> Callable[..., Any]:
    return lambda *operands: call(function, operands[::-1] if reflected else operands, {})


operators.install(
    HostObject,
    lambda name, form: _operation(
        divmod if name == "divmod" else getattr(operator, f"__{form.strip('r')}{name}__"),
        form == "r",
    ),
)
for _function in (setattr, operator.getitem, operator.setitem, operator.delitem):
    setattr(HostObject, f"__{_function.__name__}__", _operation(_function))
conversion.ARRAY_LIKES[HostObject] = _operation(np.asarray)


class _Key(NamedTuple):
    cls: type
    channel: Channel
    older: tree.Atom | None = None
    """The object itself, if it was there before the call."""


def _box(channel: Channel, x: Any) -> HostObject:
    assert channel.log is not None
    (objects := channel.log.objects).append(x)
    return HostObject(_Key(type(x), channel), np.array(len(objects) - 1.0))


class _Handles(containers.Container):
    def take_apart(self, x: Any) -> tuple[Hashable, Sequence[Any]]:
        return x.key, [x.handle]

    def labels(self, keys: Any) -> list[str]:
        return [" (on the host)"]

    def make(self, keys: Any, parts: list[Any]) -> Any:
        if conversion.is_traced(parts[0]):
            return HostObject(keys, parts[0])
        return keys.older.value if keys.older else keys.channel.log.objects[int(parts[0])]


containers.SPECIAL[HostObject] = _Handles(HostObject)


def holds_objects(x: Any) -> bool:
    return any(True for _ in tree.instances(x, HostObject))


class _Arguments(lending.Places):
    def __init__(self) -> None:
        super().__init__(to_keep=True)
        self.generators: dict[int, Any] = {}
        self.handles: list[int] = []

    def add(self, x: Any) -> tree.Structure:
        owner = getattr(x, "__self__", None) if type(x) is types.BuiltinMethodType else None
        if owner is not None and not is_fixed(owner) and hasattr(owner, x.__name__):
            return self.add(functools.partial(_call_method, owner, x.__name__))
        if id(x) not in self.seen and is_generator(x):
            self.seen[id(x)], self.generators[len(self.leaves)] = len(self.leaves), x
            self.leaves.append(current_inputs().state_of(x))
        if id(x) in self.seen:
            return self.seen[id(x)]
        if issubclass(type(x), np.ndarray) and x is not np.ma.masked:
            x = current_inputs().follow_whole(x)
        elif how := lending.library_container(x):
            return self.open(x, how)
        elif container_of(x) is None and not (tree.is_leaf(x) or _is_only_read(x)):
            x = _moved_to_host(x)
        structure = super().add(x)
        if type(x) is HostObject:
            self.handles += tree.leaf_numbers(structure)
        elif type(structure) is int and aliases_memory(x):
            self.seen[id(x)] = structure
        return structure


def aliases_memory(x: Any) -> bool:
    return conversion.is_traced(x) and x.kind is Kind.ARRAY


def _call_method(owner: Any, name: str, /, *arguments: Any, **options: Any) -> Any:
    return getattr(owner, name)(*arguments, **options)


def _is_only_read(x: Any) -> bool:
    """Whether a routine can be given `x` itself, on each call, without the trace losing track."""
    package = type(x).__module__.partition(".")[0]
    is_routine = callable(x) and (package in ("ctypes", "builtins") or not is_library(package))
    if is_inert(x) or is_fixed(x) or is_routine:
        return True
    is_older = current_trace().guards.is_outside(x)
    return package in ("numpy", *ONLY_READ) and (
        is_older or not speculation.is_blamed(here("object"))
    )


def _moved_to_host(x: Any) -> HostObject:
    """From now on, traced code gets a stand-in where it would have got `x`."""
    region = current_region()
    trace = region.trace
    if id(x) not in trace.hosted:
        if trace.guards.is_outside(x):
            handle = TracedArray(ops.constant(0.0))
            *_, handle.storage.birthplace = region.lineage()
            stand_in = HostObject(_Key(type(x), trace.channel, tree.flatten(x)[0]), handle)  # type: ignore[arg-type]
        elif is_new(region, x) and fingerprint(x) is not None:
            model = copy.deepcopy(x)
            stand_in = call(lambda: copy.deepcopy(model), (), {})
        else:
            problem = f"a {type(x).__name__} that the function made cannot go to a routine here"
            raise suspect(refusal(f"{problem}. Make it outside", x), *speculation.enclosing())
        trace.hosted[id(x)] = stand_in, x
    return trace.hosted[id(x)][0]  # type: ignore[no-any-return]


def is_possible() -> bool:
    return current_trace().occasion.evaluator is not None


def call(
    function: Any,
    arguments: Sequence[Any],
    options: Mapping[str, Any],
    name: str = "",
    reason: str | None = None,
    problem: str = "",
    larger: Callable[[str, Shape], Shape] | None = None,
) -> Any:
    """`function(*arguments, **options)`, as plain Python, whenever the program gets here.

    `reason` is why it was not traced, if it has source. `problem` replaces the usual error for a
    derivative. `larger(path, shape)` is a shape that the result at that path may have later.
    """
    region, name = current_region(), name or public_name(function)
    trace, flat = region.trace, _Arguments()
    ambient = GLOBAL_GENERATORS if speculation.is_blamed(here("draws")) else ()
    structure = flat.add((function, tuple(arguments), dict(options), *ambient))
    arrays = [x.packed() if isinstance(x, RaggedArray) else lifted(x) for x in flat.leaves]
    lent, values = [], list[Value]()
    for n, x in enumerate(arrays):
        source, axes = flat.generators.get(n), tuple(k for k, e in enumerate(x.extents) if e)
        order = "F" if x.padded.layout and x.padded.is_fortran else "C"
        is_global = source if any(source is each for each in ambient) else None
        lent.append(Lent(x.padded.kind, order, axes, source and family_of(source), is_global))
        values += [x.value, *(e.length for e in x.extents if e)]
    data = [x.value for n, x in enumerate(arrays) if n not in flat.handles]
    is_known = all(rehearsal().origin(x).is_known for x in values)
    if not (is_known and rehearsal().can_reach(region)):
        problem = f"{name} is not supported on traced values here. Run it through zymase.callback"
        raise suspect(refusal(problem), *speculation.enclosing(REPEATED))
    shared = lending.Shared(name, function, arguments, options)
    routine = HostRoutine(name, structure, lent, shared, types_of(values), _box)
    if within_autodiff() and any(x.type.inexact and x.constant is None for x in data):
        routine.handles = flat.handles
    routine.reason = f"\n  It could not be traced because: {reason}" if reason else ""
    trace.channel.is_used = True
    skipped, error = rehearsal().catch_up(), None
    outline: Outline | None
    if skipped is None:
        outline, error = _rehearsed(routine, flat, list(map(rehearsal().value, values)))
    else:
        outline = routine.met[-1] if routine.met else None
    results = _emit(
        routine, (problem or _no_derivative(name)) + routine.reason, outline, values, larger
    )
    if routine.room is None:
        problem = f"what {name} returns is not known, since this call does not get there"
        raise suspect(Unreached(refusal(problem)), skipped.site if skipped else None)
    form = routine.room.form
    parts = _assembled(routine.room, results)
    for part, how in zip(parts, form.parts, strict=True):
        for n in how.views:
            lifted(part).padded.storage.may_share(lifted(flat.leaves[n]).padded, routine.site)
    _write_back(
        name, flat, dict(zip(form.written, parts[len(parts) - len(form.written) :], strict=True))
    )
    if form.error:
        raise error or form.error.__new__(form.error)
    given = [flat.generators.get(n, x) for n, x in enumerate(flat.leaves)]
    nodes: list[Any] = []
    returned = tree.rebuild(form.structure, [*given, *parts], nodes)
    for node in nodes:
        region.made(node)
    return returned


def _rehearsed(routine: HostRoutine, flat: _Arguments, data: list[Array]) -> tuple[Outline, Any]:
    """Make the call. If it changes more than it was lent, it is traced again with that lent too."""
    trace = current_trace()
    own = [x for x in flat.atoms if not (is_inert(x) or is_fixed(x) or trace.guards.is_outside(x))]
    contents, states = list(map(fingerprint, own)), list(map(words_of, GLOBAL_GENERATORS))
    try:
        with trace.channel.using(trace.occasion.log, rehearsal().cursors()), Region.suspended():
            outline, _, error = routine.outcome(data)
    except TraceError:
        raise
    except Exception as failure:
        raise Doomed(failure) from None
    roles = ["object"] * (contents != list(map(fingerprint, own)))
    for source, words in zip(GLOBAL_GENERATORS, states, strict=True):
        if words_of(source).tobytes() != words.tobytes():
            set_words(source, words)
            roles.append("draws")
    if any([trace.lessons.blame([here(role)]) for role in roles]):  # noqa: C419
        raise Retrace(
            refusal("this call changes an object or draws random numbers. Make it outside")
        )
    return outline, error


def _no_derivative(name: str) -> str:
    return (
        f"{name} runs on the host, and has no derivative. Give it one, as in "
        "`f = zymase.custom_jvp(fn)` and `f.defjvps(lambda dx, y, x: dx * slope(x))`. "
        "If no derivative should flow through it, pass it ignore_derivatives(x)"
    )


def _emit(
    routine: HostRoutine,
    problem: str,
    outline: Outline | None,
    values: list[Value],
    larger: Callable[[str, Shape], Shape] | None,
) -> Values:
    """The call, and the guard on its outline. Without one, that fails and tells what it is."""
    lessons, met = current_trace().lessons, routine.met
    loops = [site for site in speculation.enclosing(REPEATED) if site]
    is_general = len(met) > _MOST_EXACT - bool(loops or routine.takes_lengths)
    expected = routine.number(outline) if outline else None
    routine.room = room = outline and Room.around(
        outline, [outline.stretched(larger, len(routine.lent)), *met * is_general]
    )

    def learn(seen: int) -> None:
        is_new_form = room is not None and met[seen - 1].form[::3] != room.form[::3]
        is_new_rank = room is not None and [*map(len, met[seen - 1].shapes)] != [
            *map(len, room.shapes)
        ]
        if (is_new_form or is_new_rank) and len(met) > _MOST_EXACT - bool(loops):
            lessons.blame([routine.site, *loops])

    gives = (*(room.types if room else ()), COUNTER)
    op = Callback(routine, gives, functools.partial(routine, again=True), problem)
    *results, seen, _ = op.emit(ops.constant(True), *values)
    is_ragged = bool(room and room.ragged)
    key = speculation.next_key(routine.site)
    speculation.guard(
        seen.eq(0),
        seen,
        key,
        None if is_ragged else expected,
        learn,
        is_ragged or room is None or bool(loops),
    )
    return results


def _assembled(room: Room, results: Values) -> list[Any]:
    lengths = dict(zip(room.ragged, results[len(room.shapes) :], strict=False))
    parts = []
    for n, (part, value) in enumerate(zip(room.form.parts, results, strict=False)):
        array = TracedArray(
            value, part.kind, layout.fortran(value.shape) if part.is_fortran else None
        )
        extents = tuple(
            Run(size, declare(lengths[n, axis], 0, size)) if (n, axis) in lengths else None
            for axis, size in enumerate(value.shape)
        )
        parts.append(ragged(array, extents))
    return parts


def _write_back(name: str, flat: _Arguments, contents: Mapping[int, Any]) -> None:
    storages = [x.storage for x in flat.leaves if type(x) is TracedArray and x.kind is Kind.ARRAY]
    for n, new in contents.items():
        target = flat.leaves[n]
        if type(target) is TracedArray and storages.count(target.storage) > 1:
            raise refusal(
                f"{name} writes to an array that may overlap another argument. Pass a copy"
            )
        target[...] = new
