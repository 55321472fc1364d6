"""Calls from traced code into NumPy, SciPy and the standard library."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import itertools
import operator
import sys
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from zymase.ir import Binding, TraceError
from zymase.tracer.arrays import conversion, dispatch, host, opaque, registry
from zymase.tracer.arrays.inputs import current_inputs
from zymase.tracer.arrays.lending import hides_traced
from zymase.tracer.arrays.registry import EVERYTHING, Group, Use, package_of, register
from zymase.tracer.callees.parts import current_depth
from zymase.tracer.library.effects import DISPLAYS, ask, home_of, is_query, is_routine, note_effects
from zymase.tracer.library.numpy.kinds import subclasses
from zymase.tracer.objects import tree
from zymase.tracer.objects.containers import is_transparent
from zymase.tracer.objects.contents import is_fixed, is_opaque
from zymase.tracer.objects.generators import is_generator
from zymase.tracer.objects.places import (
    MUTABLE_COLLECTIONS,
    Element,
    Remembered,
    Whole,
    attribute_place,
)
from zymase.tracer.objects.tree import mapped
from zymase.tracer.private import cpython
from zymase.tracer.private.numpy import GLOBAL_RANDOM_STATE
from zymase.tracer.python import calls, text
from zymase.tracer.python.calls import iterated, user_method
from zymase.tracer.python.control.iterators import is_iterator
from zymase.tracer.python.hooks import scopes
from zymase.tracer.python.hooks.access import Attributes
from zymase.tracer.python.values import load, made
from zymase.tracer.rewrite.rewriting import rewritten
from zymase.tracer.rewrite.syntax import is_rewritten
from zymase.tracer.state.checks import is_handled
from zymase.tracer.state.exposure import adopt, comparing, exposed, touching
from zymase.tracer.state.lessons import here, suspect
from zymase.tracer.state.speculation import is_blamed
from zymase.tracer.state.trace import Region, current_region, current_trace
from zymase.tracer.user_code import (
    is_library,
    parameter_names,
    public_name,
    raised_in,
    user_location,
)

_MUTATORS = frozenset(
    "append appendleft extend extendleft insert pop popleft popitem remove clear sort reverse "
    "rotate update setdefault add discard move_to_end __setitem__ __delitem__ setitem delitem "
    "difference_update intersection_update insort_left insort_right "
    "heappush heappop heapify heapreplace heappushpop".split()
)
_SHALLOW = frozenset(
    "list tuple dict deque enumerate zip reversed iter next get keys values items copy slice range "
    "getitem __getitem__ __len__ __iter__ __new__ __init__ chain islice product map filter reduce "
    "pairwise cycle repeat combinations permutations zip_longest starmap partial from_iterable "
    "SimpleNamespace OrderedDict defaultdict _make _asdict _replace".split()
)
"""Python's functions that hand the items of a collection on without looking at them."""
_BY_NAME = frozenset("__getattribute__ attrgetter methodcaller format_map copy json".split())
"""The functions, types and modules of Python that can read any attribute."""
_MAKERS = (*MUTABLE_COLLECTIONS, dataclasses.replace, types.SimpleNamespace)
_TAKING_FUNCTIONS = (map, filter, functools.reduce, itertools.starmap, itertools.accumulate)
_SOLVERS = ("scipy.optimize", "scipy.integrate", "scipy.sparse.linalg")
_FORMULAS = frozenset(
    "fixed_quad approx_fprime check_grad norm matrix_power NonlinearConstraint".split()
)
"""What those modules hold that has no iterations."""
_SEEDS = frozenset({"rng", "seed", "random_state"})
_LOG_LEVELS = frozenset("debug info warning error critical log".split())


_always = functools.partial(register, Use.ALWAYS)
_always(contextlib.suppress)(scopes.suppressing)
_always(Group("zymase"))(operator.call)
_always(*(Group("logging", level) for level in _LOG_LEVELS))(text.at_run_time)
_always(Group(str, "format"))(text.deferred)
_always(Group(str, "join"))(lambda join, parts, /: text.deferred(join, list(iterated(parts))))


@_always(warnings.warn)
def _warn(
    message: Any, category: Any = UserWarning, stacklevel: int = 1, *_: Any, **__: Any
) -> None:
    file, line = user_location() or ("<compiled function>", 0)
    text.at_run_time(warnings.warn_explicit, message, category or UserWarning, file, line)


@_always(*(Group(cls, name) for cls in MUTABLE_COLLECTIONS for name in _MUTATORS))
def _mutate(method: Any, /, *arguments: Any, **options: Any) -> Any:
    owner, name = method.__self__, method.__name__
    if type(owner) is list and name in ("append", "extend") and len(arguments) == 1:
        for item in list(arguments[0]) if name == "extend" else arguments:
            current_region().append(owner, item)
        return None
    if "key" in options:
        options["key"] = _hooked(options["key"])
    current_region().will_write(Whole(owner))
    compares = name in ("sort", "remove") and isinstance(owner, list)
    is_keyed = name in ("setdefault", "pop", "add", "discard")
    with (
        comparing(*arguments[:1])
        if is_keyed
        else touching(*arguments, *(tree.nested_in(owner) if compares else ()))
    ):
        return load(method(*arguments, **options))


@_always(EVERYTHING)
def _call_other(function: Any, /, *arguments: Any, **options: Any) -> Any:
    """A function of Python's, or a compiled routine of any package that we do not know."""
    site, name = here("call"), getattr(function, "__name__", "")
    owner = getattr(function, "__objclass__", None)
    if owner in (np.ndarray, object) and arguments and conversion.is_traced(arguments[0]):
        return subclasses.inherited(name, *arguments, **options)
    if owner in (float, int, complex) and arguments and conversion.is_traced(arguments[0]):
        return getattr(arguments[0], name)(*arguments[1:], **options)
    if name == "__set__" and getattr(function.__self__, "__objclass__", None) is np.ndarray:
        return subclasses.inherited(name, arguments[0], function.__self__.__name__, *arguments[1:])
    is_moved = name not in _SHALLOW | _MUTATORS and function not in (id, callable)
    if host.is_possible():
        if is_routine(function) or is_blamed(site) or (is_moved and host.holds_objects(arguments)):
            return host.call(function, arguments, options)
    try:
        return _call_native(function, *arguments, **options)
    except TraceError as error:
        may_move = is_moved and home_of(function) not in DISPLAYS and host.is_possible()
        raise suspect(error, site if may_move else None)  # noqa: B904


def _call_native(function: Any, /, *arguments: Any, **options: Any) -> Any:
    """Python's own functions take traced values as they take any object."""
    region, name = current_region(), getattr(function, "__name__", "")
    if name == "write" and getattr(function, "__self__", None) in (sys.stdout, sys.stderr):
        return text.at_run_time(function, *arguments, **options)
    if hasattr(owner := getattr(function, "__self__", None), "cache_info"):
        return function(*arguments, **options)
    if type(function) is types.MethodType and hasattr(function, "cache_info"):
        return _call_memoized(function.__func__, (owner, *arguments), options)
    if hasattr(function, "cache_info") and hasattr(function, "__wrapped__"):
        return _call_memoized(function, arguments, options)
    if is_query(function):
        return load(ask(function, *arguments, **options))
    is_known = note_effects(function, bool(arguments or options))
    is_foreign = not is_known or (
        is_opaque(type(owner)) and not (is_fixed(owner) or is_transparent(type(owner)))
    )
    if is_foreign and _holds_known_arrays((arguments, options)):
        return opaque.call_with_contents(function, arguments, options)
    given = [*arguments, *options.values()]
    given[:0] = [owner] * (not is_fixed(owner))
    scope: Any = exposed(function, *given, thorough=not is_known or _reads_by_name(function))
    if name in ("__setattr__", "__delattr__") and is_known:
        region.will_write(attribute_place(*given[:2]), given[0])
        scope = touching()
    elif name in _MUTATORS and given and isinstance(given[0], MUTABLE_COLLECTIONS):
        region.will_write(Whole(given[0]))
        scope = touching(*tree.nested_in(given[1:]))
    elif (
        function in (issubclass, id, callable)
        or home_of(function) in (*DISPLAYS, "inspect")
        or home_of(function) in ("copy", "dataclasses")
        and _is_walked(given)
    ):
        scope = touching()
    elif is_known and name in _SHALLOW:
        scope = touching(*(x for x in given if not (callable(x) or is_transparent(type(x)))))
    if any(function is each for each in _TAKING_FUNCTIONS):
        arguments, options = mapped(_hooked, (arguments, options))
    copies: dict[int, Any] = {}
    with scope as reach:
        is_deep = function is copy.deepcopy and len(arguments) == 1 and not options
        returned = function(*arguments, *[copies] * is_deep, **options)
    for source in filter(is_generator, copies.get(id(copies), ())):
        state = current_inputs().state_of(source).value
        current_inputs().state_of(made(copies[id(source)])).write(state)
    if isinstance(function, type) and not is_transparent(function):
        adopt(region, returned, reach)
    if function is copy.deepcopy:
        flat = tree.Flat()
        flat.add(returned)
        for node in flat.nodes:
            region.made(node)
    elif name == "copy" or any(function is each for each in _MAKERS):
        region.made(returned)
    elif is_iterator(returned) and (function is iter or isinstance(function, type)):
        if not any(returned is x for x in arguments):
            region.made(returned)
    return load(returned)


def _reads_by_name(function: Any) -> bool:
    names = getattr(function, "__name__", ""), type(function).__name__, home_of(function)
    return not _BY_NAME.isdisjoint(names)


def _holds_known_arrays(x: Any) -> bool:
    has_arrays = any(each.ndim for each in conversion.traced_within(x))
    return has_arrays and conversion.binding(x) != Binding.RUN_TIME


def _is_walked(arguments: Any) -> bool:
    """Walking objects guards them. Return whether that leaves nothing unguarded."""
    flat = tree.Flat()
    flat.add(arguments)
    return all(map(is_fixed, flat.atoms))


def _call_memoized(function: Any, arguments: Any, options: Any) -> Any:
    """Call a cached function untraced, so that its cache never holds a traced value."""
    is_late = conversion.binding((arguments, options)) == Binding.RUN_TIME
    if is_late or (is_rewritten(function.__wrapped__) and hides_traced(function.__wrapped__)):
        return calls.call(function.__wrapped__, *arguments, **options)
    arguments, options = opaque.known((arguments, options), "an argument of a memoised function")
    guards, place = current_trace().guards, Remembered(function, (arguments, (*options.items(),)))
    with Region.suspended():
        remembered = place.get()
        if all(is_fixed(x) or guards.is_outside(x) for x in tree.nested_in((arguments, options))):
            guards.watch(place)
        else:  # It is kept under an object that exists only while tracing.
            guards.note(remembered, Element((remembered,), 0))
    return load(remembered)


def _hooked(x: Any) -> Any:
    return functools.partial(calls.call, x) if callable(x) else x


@_always(Group("matplotlib"))
def _plot(function: Any, /, *arguments: Any, **options: Any) -> Any:
    if conversion.binding((arguments, options)) == Binding.RUN_TIME:
        advice = "Return the arrays, and plot them outside the compiled function"
        raise dispatch.unsupported(public_name(function), advice)
    return _call_numerical(function, *arguments, **options)


@_always(Group("numpy"), Group("scipy"), Group("pandas"))
def _call_numerical(function: Any, /, *arguments: Any, **options: Any) -> Any:
    if issubclass(type(owner := getattr(function, "__self__", None)), np.ndarray):
        if conversion.is_traced(load(owner)):
            return Attributes(load(owner))[function.__name__](*arguments, **options)
        if conversion.holds_traced((owner, arguments)) and tree.is_objects(owner):
            return dispatch.call(
                getattr(np.ndarray, function.__name__), (owner, *arguments), options
            )
    if is_query(function):
        return ask(function, *arguments, **options)
    if host.holds_objects((arguments, options)):
        arguments, options = mapped(_listed_numbers, (arguments, options))
    if host.holds_objects((arguments, options)):
        return host.call(function, arguments, options)
    if (outcome := _by_protocol(function, arguments, options)) is not NotImplemented:
        return outcome
    if package_of(function) == "numpy":
        arguments, options = mapped(_own_array, (arguments, options))
    if isinstance(function, np.ufunc) and function.types[0].startswith("O"):
        current_trace().guards.never("a ufunc from `np.frompyfunc`")
    note_effects(function)
    objects = [x for x in tree.nested_in((arguments, options)) if _is_data(x)]
    arguments, options = mapped(load, (arguments, options))
    called, method = function, getattr(type(function), "__call__", None)  # noqa: B004
    if type(method) is types.FunctionType:
        function, arguments = method, (function, *arguments)
    elif type(function) is types.MethodType:
        function, arguments = function.__func__, (function.__self__, *arguments)
    is_traced = conversion.holds_traced((arguments, options))
    if not is_traced and (stand_in := registry.lookup(Use.TRACED, function)):
        if hides_traced(*filter(_is_data, tree.nested_in(arguments))):
            with contextlib.suppress(dispatch.Unsupported):
                return stand_in(*arguments, **options)
    is_dispatched = is_traced and type(function) in (
        np.ufunc,
        type(np.sum),
        types.BuiltinFunctionType,
    )
    if is_dispatched or registry.lookup(Use.TRACED if is_traced else Use.CONSTRUCTOR, function):
        with touching(*objects):
            return dispatch.call(function, arguments, options)
    return _untaught(function, arguments, options, called)


@register(Use.UNTAUGHT, EVERYTHING)
def _untaught(function: Any, arguments: Any, options: Any, called: Any = None) -> Any:
    """A function that has no stand-in, or none for this call. `called` is how the user knows it."""
    called, can_move = called or function, host.is_possible()
    site = here(f"the call of {public_name(called)}")
    plain = None if is_blamed(site) else _way_to_call(function, arguments, options)
    is_known = getattr(plain, "func", None) is _call_with_contents
    is_solver = not is_known and _is_solver(called, (*arguments, *options.values()))
    if is_solver and can_move and current_depth().order:
        plain = None  # The derivative of its iterations is not that of its solution.
    advice = "Compute it outside the compiled function, or run it through zymase.callback"
    if plain is None and not can_move:
        raise dispatch.unsupported(public_name(called), advice)
    if plain is None:
        return host.call(
            function,
            arguments,
            options,
            public_name(called),
            current_trace().lessons.reasons.get(site),
        )
    try:
        with current_trace().only_tracing() if is_solver else contextlib.nullcontext():
            return plain(*arguments, **options)
    except Exception as error:
        if not isinstance(error, TraceError) and (
            is_known or not can_move or not _may_be_ours(error)
        ):
            raise
        cause = error.__cause__ if isinstance(error.__cause__, TraceError) else error
        current_trace().lessons.reasons[site] = (
            f"{str(cause).partition(chr(10))[0]} ({raised_in(cause)})"
        )
        refused = suspect(
            dispatch.unsupported(public_name(called), advice), site if can_move else None
        )
        raise refused from None if is_solver and can_move else error


def _is_solver(function: Any, given: Sequence[Any]) -> bool:
    module = getattr(function, "__module__", None) or ""
    name = getattr(function, "__qualname__", type(function).__name__).partition(".")[0]
    if not module.startswith(_SOLVERS) or name in _FORMULAS or module.endswith("_interface"):
        return False
    return module.startswith("scipy.sparse") or "_ivp" in module or any(map(callable, given))


def _may_be_ours(error: Exception) -> bool:
    """Whether a library's code may have failed only because its arguments were traced."""
    return isinstance(error, TypeError | AttributeError) and not is_handled(type(error))


def _by_protocol(function: Any, arguments: Any, options: Any) -> Any:
    """Let the user's own classes of arrays take a call, as NumPy would."""
    owner = getattr(function, "__self__", function)
    if isinstance(owner, np.ufunc):
        name, named = "__array_ufunc__", options
        given = owner, "__call__" if owner is function else function.__name__, *arguments
    elif type(function) is type(np.sum):
        name, named = "__array_function__", {}
    else:
        return NotImplemented
    takers = [
        (x, method)
        for x in tree.nested_in((arguments, options))
        if (method := user_method(x, name))
    ]
    if name == "__array_function__":
        given = function, tuple({type(x) for x, _ in takers}), arguments, options
    outcomes = (method(*given, **named) for _, method in takers)
    return next((x for x in outcomes if x is not NotImplemented), NotImplemented)


def _own_array(x: Any) -> Any:
    """What an object of the user's is as an array."""
    method = None if isinstance(x, type | np.ndarray) else user_method(x, "__array__")
    return method() if method else x


def _listed_numbers(x: Any) -> Any:
    is_list = type(x) is host.HostObject and x.__class__ is list
    return conversion.ARRAY_LIKES[type(x)](x) if is_list else x


def _way_to_call(function: Any, arguments: Any, options: Any) -> Callable[..., Any] | None:
    """It runs now if its arguments are known, and is traced if it is Python. None otherwise."""
    draws = getattr(function, "__name__", "") == "rvs" or _draws(function, options)
    draws = draws or any(map(is_generator, tree.nested_in((arguments, options))))
    if draws and arguments and callable(family := arguments[0]):  # It holds a generator.
        if (
            getattr(sys.modules.get("scipy.stats"), str(getattr(family, "name", "")), None)
            is family
        ):
            current_trace().guards.note(family, Element((family,), 0))
    objects = (x for x in tree.nested_in((arguments, options)) if not tree.is_leaf(x))
    is_late = conversion.binding((arguments, options)) == Binding.RUN_TIME
    is_late = is_late or is_rewritten(function) or hides_traced(*objects)
    if not (is_late or (draws and host.is_possible() and not isinstance(function, type))):
        return functools.partial(_call_with_contents, function)
    source = getattr(function, "__wrapped__", None) if type(function) is type(np.sum) else function
    if type(source) is types.FunctionType:
        return rewritten(source)
    if subclasses.is_subclass(function):
        return functools.partial(calls.construct, current_region(), function)
    if isinstance(function, type) and type(cast(Any, function).__init__) is types.FunctionType:
        if not cpython.keeps_state_in_c(function):
            return functools.partial(calls.construct, current_region(), function)
    return None


def _is_data(x: Any) -> bool:
    """Whether a stand-in may read `x` without hooks. It calls functions with them."""
    is_function = callable(x) and (is_transparent(type(x)) or not is_library(type(x).__module__))
    return not (is_function or tree.is_leaf(x))


def _draws(function: Any, options: Any) -> bool:
    """Whether a function of SciPy takes a source of random numbers, and is given no seed."""
    is_python = type(function) in (types.FunctionType, type) and package_of(function) == "scipy"
    names = _SEEDS.intersection(parameter_names(function)) if is_python else set()
    return bool(names) and not any(isinstance(options.get(name), int) for name in names)


def _call_with_contents(function: Any, /, *arguments: Any, **options: Any) -> Any:
    if _draws(function, options):
        current_trace().guards.never(f"the random numbers of {public_name(function)}")
        with exposed(GLOBAL_RANDOM_STATE):
            current_region().will_act(f"drawing in {public_name(function)}")
    returned = opaque.call_with_contents(function, arguments, options)
    return made(returned) if is_iterator(returned) else returned
