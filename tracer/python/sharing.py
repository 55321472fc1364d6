"""Tracing a big helper function once for many calls.

A call is normally traced in line. Once the calls of one function have put many ops into a region,
the next is recorded as an IR function, whose parameters are the arguments that change from call to
call. Later calls reuse the recording while nothing else that it read has changed. Otherwise they
are recorded again, and equal recordings are still compiled once.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import types
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from zymase.ir import Binding, TraceError, ops, strict
from zymase.ir.analysis.activity import dependent_results
from zymase.ir.builder import inline
from zymase.ir.passes import calls as policy
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.arrays.conversion import asarray, is_traced
from zymase.tracer.arrays.registry import EVERYTHING, STAND_INS, Use
from zymase.tracer.objects import tree
from zymase.tracer.objects.places import Variable, variables_of
from zymase.tracer.python.control.emission import current_policy
from zymase.tracer.python.values import load
from zymase.tracer.state.guards import same
from zymase.tracer.state.lessons import Site, Unreached, suspect
from zymase.tracer.state.trace import CONTROL, Purpose, Region, active_region, current_region
from zymase.tracer.user_code import is_raised_by_us, refusal

_DEEPEST = 12
"""A recursion that passes one traced branch more often than this becomes a loop."""


class _Unshareable(Exception):
    """This call must be traced in line."""


class _Freedom(enum.IntEnum):
    """Which arguments may become parameters. A failed recording takes one step down."""

    NOT_SHARED = 0
    DATA = 1
    ANY = 2


@dataclasses.dataclass
class Helper:
    """What is known of one function's calls on arrays of some shapes.

    It carries over into a second trace. Each level of a recursion on smaller arrays has one.
    """

    code: types.CodeType
    freedom: _Freedom = _Freedom.ANY
    is_big: bool = False
    is_running: bool = False
    shared_calls: int = 0
    varying: set[int] = dataclasses.field(default_factory=set)
    """The leaves of the arguments that have differed between two calls."""
    region: Region | None = None
    emitted: int = 0
    """The ops that calls in line have put into `region`."""
    latest: Sequence[Any] = ()
    recording: _Recording | None = None


def for_second_trace(helpers: Mapping[object, Helper]) -> dict[object, Helper]:
    """The helpers that were shared often, whose first calls a new trace would share as well."""
    return {
        key: Helper(each.code, each.freedom, is_big=True, varying=each.varying)
        for key, each in helpers.items()
        if each.shared_calls >= policy.MANY_CALLS
    }


_called: ContextVar[list[types.FunctionType] | None] = ContextVar("called", default=None)
"""The functions that have run during the recording that is under way."""


def caller(function: types.FunctionType, hooked: types.FunctionType) -> Callable[..., Any]:
    """What calls `hooked`, which is the rewritten `function`, in line or by a recording."""

    def call(*arguments: Any, **options: Any) -> Any:
        if (region := active_region.get()) is None:
            return hooked(*arguments, **options)
        trace, code, unexplained = region.trace, function.__code__, None
        site = Site("recursion", code.co_filename, code.co_firstlineno, 0)
        if trace.lessons.blamed[site] == 1:
            return STAND_INS[Use.RECURSIVE][EVERYTHING](hooked, site, arguments, options)
        key = id(code), *(x.shape for x in arguments if type(x) is TracedArray)
        helper = trace.helpers.get(key) or trace.helpers.setdefault(key, Helper(code))
        if (called := _called.get()) is not None:
            called.append(function)
        if helper.is_running:  # With traced arguments, a recursion might never end.
            helper.freedom = _Freedom.NOT_SHARED
            branches = collections.Counter(x.site for x in region.lineage() if x.purpose in CONTROL)
            if max(branches.values(), default=0) > _DEEPEST and not trace.lessons.blamed[site]:
                raise suspect(refusal("the depth of this recursion depends on data"), site)
            return hooked(*arguments, **options)
        helper.is_running, start = True, trace.instruction_count
        try:
            while helper.is_big and helper.freedom and not trace.handled:
                try:
                    return _shared(helper, function, hooked, (arguments, options))
                except (
                    Exception,
                    Unreached,
                ) as error:  # If it is the user's, it is raised again below.
                    helper.freedom = _Freedom(max(helper.freedom - 1, 0))
                    trace.instruction_count = start
                    if not isinstance(
                        error, TraceError | _Unshareable | Unreached
                    ) and is_raised_by_us(error):
                        unexplained = error
            returned = hooked(*arguments, **options)
        finally:
            helper.is_running = False
        if unexplained and strict.enabled:
            raise unexplained
        if (size := trace.instruction_count - start) >= policy.BIG_FUNCTION:
            helper.emitted = size + helper.emitted * (helper.region is region)
            helper.is_big |= helper.emitted - size >= policy.WORTH_SHARING
            helper.region = region
        return returned

    return call


def _is_data(x: Any) -> bool:
    """Whether tracing can know nothing about the contents of `x`."""
    return is_traced(x) and x.type.inexact and x.binding() == Binding.RUN_TIME


def _shared(helper: Helper, function: types.FunctionType, hooked: Any, arguments: Any) -> Any:
    flat = tree.FlatWithIntegers(is_opaque=lambda x: type(x) not in (list, dict))
    structure, leaves = flat.add(arguments), list(map(load, flat.leaves))
    if any(is_traced(x) and not isinstance(x, TracedArray) for x in leaves):
        raise _Unshareable
    pairs = enumerate(zip(leaves, helper.latest, strict=False))
    helper.varying.update(n for n, pair in pairs if not same(*pair))
    helper.latest, given = leaves, dict[int, TracedArray]()
    for n, leaf in enumerate(leaves):
        if _is_data(leaf) or (n in helper.varying and helper.freedom is _Freedom.ANY):
            given[n] = asarray(leaf)
    signature = [(n, x.type, x.kind, x.layout, x.writeable) for n, x in given.items()]
    key = structure, signature, current_policy.get()
    fixed = [function, *flat.atoms, *(x for n, x in enumerate(leaves) if n not in given)]
    if helper.recording is None or not helper.recording.serves(key, fixed, given):
        helper.recording = _Recording(hooked, key, fixed, structure, leaves, given)
    helper.shared_calls += 1
    return helper.recording.replay(leaves, given)


class _Recording:
    """One run of a function, with private copies in place of the leaves in `given`.

    It may write to those arrays and to nothing else outside it. The arrays that it returns are new,
    or are its arguments themselves.
    """

    def __init__(
        self,
        hooked: types.FunctionType,
        key: object,
        fixed: Sequence[Any],
        structure: tree.Structure,
        leaves: Sequence[Any],
        given: Mapping[int, TracedArray],
    ) -> None:
        self._key, self._fixed = key, fixed
        outer, reads = current_region(), {n: x.storage.reads for n, x in given.items()}
        functions = [x for x in fixed if type(x) is types.FunctionType]
        token = _called.set(functions)
        try:
            with Region(Purpose.ROLLED, entry=None) as region:
                self._record(region, hooked, structure, leaves, given)
        finally:
            _called.reset(token)
        if any(given[n].storage.reads != reads[n] for n in self._written):
            raise _Unshareable  # It has read the array under another name, and missed the write.
        if not all(map(_is_data, given.values())):
            if self._function.contains(ops.ControlFlow | ops.Check):
                raise _Unshareable  # Known values may give simpler code.
        self._variables = _variables(functions)
        if (called := _called.get()) is not None:
            called += functions
        outer.readers[self] = frozenset(self._captured)

    def _record(
        self,
        region: Region,
        hooked: types.FunctionType,
        structure: tree.Structure,
        leaves: Sequence[Any],
        given: Mapping[int, TracedArray],
    ) -> None:
        copies = {
            n: TracedArray(region.parameter(x.type), x.kind, x.layout) for n, x in given.items()
        }
        starts = {n: x.value for n, x in copies.items()}
        for n, copy in copies.items():
            copy.writeable = given[n].writeable
        nodes: list[Any] = []
        filled = [copies.get(n, x) for n, x in enumerate(leaves)]
        arguments, options = tree.rebuild(structure, filled, nodes)
        region.trace.entangled.update({id(x): (x, None) for x in (*nodes, *copies.values())})
        flat = tree.Flat(is_opaque=lambda x: not region.owns(x))
        self._structure = flat.add(hooked(*arguments, **options))
        if region.changes() or not all(type(x) in _PLAIN for x in flat.atoms):
            raise _Unshareable
        numbers = {id(x): n for n, x in copies.items()}
        self._returned = [numbers.get(id(x), x) for x in flat.leaves]
        """For each leaf: the number of the argument that it is, a number, or a model of it."""
        new = [x for x in self._returned if is_traced(x)]
        if np.ndarray in map(type, flat.leaves) or any(type(x) is not TracedArray for x in new):
            raise _Unshareable
        storages = [x.storage for x in (*new, *copies.values()) if x.kind is Kind.ARRAY]
        is_own = all(region.owns(x) and not x.aliases for x in storages)
        if not is_own or len(set(storages)) < len(storages):
            raise _Unshareable
        self._written = [n for n, x in copies.items() if x.value is not starts[n]]
        results = [x.value for x in (*new, *map(copies.__getitem__, self._written))]
        self._function, self._captured = region.close(results, hooked.__name__)

    def serves(self, key: object, fixed: Sequence[Any], given: Mapping[int, TracedArray]) -> bool:
        region = current_region()
        if self not in region.readers or region.trace.has_acted:
            return False
        if not all(map(same, fixed, self._fixed)) or key != self._key:
            return False
        targets = [given[n].storage.held for n in self._written]
        if any(x.binding != Binding.RUN_TIME or x in self._captured for x in targets):
            return False
        return all(variable.get() is value for variable, value in self._variables)

    def replay(self, leaves: Sequence[Any], given: Mapping[int, TracedArray]) -> Any:
        storages = [x.storage for x in leaves if is_traced(x)]
        if self._written and any(x.aliases for x in storages):
            raise _Unshareable
        if any(storages.count(given[n].storage) != 1 for n in self._written):
            raise _Unshareable
        function, operands = self._function, [*(x.value for x in given.values()), *self._captured]
        # Behind a call, a result that could be known while tracing would lose that, or its range.
        late = [x.binding == Binding.RUN_TIME for x in operands]
        pairs = zip(function.results, dependent_results(function, late, smooth=False), strict=True)
        is_opaque = all(y.type.inexact and is_late for y, is_late in pairs)
        values = iter(
            ops.Call(function).emit(*operands) if is_opaque else inline(function, operands)
        )

        def made(x: Any) -> Any:
            if not is_traced(x):
                return leaves[x] if type(x) is int else x
            array = TracedArray(next(values), x.kind, x.layout)
            array.writeable = x.writeable
            return array

        nodes: list[Any] = []
        returned = tree.rebuild(self._structure, list(map(made, self._returned)), nodes)
        for n, value in zip(self._written, values, strict=True):
            given[n].write(value)
        for node in nodes:
            current_region().made(node)
        return returned


_PLAIN = (type(None), int, bool, str)


def _variables(functions: list[types.FunctionType]) -> list[tuple[Variable, Any]]:
    """The closure variables of these functions and of the functions in those, with their values."""
    found: dict[object, tuple[Variable, Any]] = {}
    for function in functions:  # Grows as more are found.
        for variable in variables_of(function):
            if variable.identity not in found:
                found[variable.identity] = variable, (value := variable.get())
                functions += [value] * (type(value) is types.FunctionType)
    return list(found.values())
