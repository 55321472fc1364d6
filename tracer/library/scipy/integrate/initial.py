"""Initial value problems."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.integrate as si

from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.conversion import asarray
from zymase.tracer.arrays.ragged.array import lifted
from zymase.tracer.equations.flows import Accuracy, Flow, may_move
from zymase.tracer.equations.functions import Body, constant, mapped, row, table, taken
from zymase.tracer.equations.roots import root
from zymase.tracer.equations.ruled_objects import RuledObject
from zymase.tracer.equations.rules import like, with_derivatives_of
from zymase.tracer.equations.solving import Solving, number, solver, vector
from zymase.tracer.library.numpy.operands import as_array
from zymase.tracer.library.scipy.integrate import explicit
from zymase.tracer.python import calls
from zymase.tracer.state import speculation
from zymase.tracer.state.lessons import here

_SMALL = 32
"""LSODA may be solving a stiff system. One of this size is differentiated as stiff regardless."""


def _method_for(name: str, y0: Any, jacobians: Any) -> str | None:
    """The explicit method for the derivative. None if the system is stiff."""
    if name in explicit.METHODS:
        return "DOP853" if name == "DOP853" else "RK45"
    is_stiff = name != "LSODA" or y0.size <= _SMALL or speculation.peeked(asarray(jacobians).value)
    return None if is_stiff else "RK45"


def _slope_like(y0: Any) -> Body:
    return lambda slope: (
        np.broadcast_to(asarray(slope).reshape(-1), y0.size) + 0
        if asarray(slope).shape != y0.shape
        else asarray(slope)
    )


def _events(call: Solving, *examples: Any) -> list[Body]:
    given = call["events"]
    events = [] if given is None else [given] if callable(given) else list(given)
    traced = [call.traced(each, *examples) for each in events]
    if events:
        defaults = {"terminal": None, "direction": 0}
        read = [{k: calls.call(getattr, x, k, v) for k, v in defaults.items()} for x in events]
        call["events"] = [f.on_host(**settings) for f, settings in zip(traced, read, strict=True)]
    return list(traced)


def _at_events(flow: Flow, event: Body, times: Any, states: Any) -> tuple[Any, Any]:
    """The time moves so that the event's function stays zero."""
    given, held = lifted(times), lifted(flow.at(times, states, moving=False))
    if not len(given.padded):
        return times, states
    live = given.extent(0).live()
    at = np.where(asarray(TracedArray(live)), constant(given.padded), constant(given.padded[0]))

    def crossing(t: Any, y: Any) -> Any:
        return root(t, lambda moved: event(moved, flow.shifted(y, moved)))

    rows = held.padded[: len(at)]
    moved = mapped(crossing, at, rows)
    return like(times, moved), like(states, mapped(flow.shifted, rows, moved))


def _dense(flow: Flow, way: Any, t: Any, y: Any) -> Any:
    times = vector(t)
    order = np.argsort(way * constant(times))
    rows = flow.at(taken(times, order), taken(y.reshape(len(y), -1).T, order), may_move(t))
    return like(y, taken(rows, np.argsort(order)).T)


def _step_times(found: Any, t0: Any, end: Any) -> Any:
    """The solver's own times are constants, but for the first, and the last if it is an end."""
    times = lifted(found["t"])
    t, count = constant(times.padded), TracedArray(times.extent(0).length)
    last = np.where(constant(end) == row(t, count - 1), end, row(t, count - 1))
    for each in found["t_events"] or ():
        if len((crossings := lifted(each)).padded):
            final = row(crossings.padded, TracedArray(crossings.extent(0).length) - 1)
            last = np.where(
                (found["status"] == 1) & (constant(final) == constant(last)), final, last
            )
    place = table(np.arange(len(t)))
    return with_derivatives_of(
        found["t"], np.where(place == 0, t0, np.where(place == count - 1, last, t))
    )


@solver(si.solve_ivp)
def _solve_ivp(call: Solving) -> Any:
    name, site = getattr(call["method"], "__name__", call["method"]), here("explicit")
    y0, (t0, end) = as_array(call["y0"]), (vector(x)[0] for x in call["t_span"])
    y0, is_vectorized = y0.astype(complex if y0.dtype.kind == "c" else float), call["vectorized"]
    if (
        y0.ndim != 1
        or not y0.size
        or not isinstance(call["args"], tuple | list | np.ndarray | None)
    ):
        return call.plainly()
    call["args"] = None if call["args"] is None else tuple(call["args"])
    function = call.compiled(
        "fun",
        t0,
        y0[:, None] if is_vectorized else y0,
        finish=_slope_like(y0),
        as_it_is=is_vectorized,
    )
    call.compiled("jac", t0, y0)
    events, has_own_times = _events(call, t0, y0), call["t_eval"] is None
    is_ours = (
        call["method"] in (*explicit.METHODS, si.RK23, si.RK45, si.DOP853) and function.is_pure
    )
    if (
        is_ours
        and not is_vectorized
        and explicit.takes(call, y0)
        and not speculation.is_blamed(site)
    ):
        found = explicit.solved(call, function, y0, name, site)
    else:
        varying = ("t", "y") if has_own_times else ()
        found = call.run("the times and the states", varying=varying)
    if (
        not call.order
        or not isinstance(found["y"], np.ndarray)
        or not isinstance(found["t_events"], list | None)
    ):
        return found
    accuracy = Accuracy(
        call.get("rtol", 1e-3), call.get("atol", 1e-6), call.get("max_step", np.inf)
    )
    f = (lambda t, y: function(t, y[:, None])) if is_vectorized else function
    flow = Flow(f, call["t_span"][0], y0, accuracy, _method_for(name, y0, found["njev"]))
    times: Any = found["t_events"]
    for n, event in enumerate(events):
        pair = _at_events(flow, event, times[n], found["y_events"][n])
        times[n], found["y_events"][n] = pair
    if has_own_times:
        found["t"], moving = (
            _step_times(found, t0, end),
            any([*events, *map(may_move, call["t_span"])]),
        )
    else:
        wanted, room = lifted(call["t_eval"]).padded, len(lifted(found["t"]).padded)
        found["t"] = with_derivatives_of(found["t"], np.pad(wanted, (0, room))[:room])
        moving = may_move(call["t_eval"])
    found["y"] = flow.at(found["t"], found["y"].T, moving).T
    if found["sol"] is not None:
        way = np.sign(constant(end - t0))
        found["sol"] = RuledObject(found["sol"], __call__=lambda y, t: _dense(flow, way, t, y))
    return found


@solver(si.odeint)
def _odeint(call: Solving) -> Any:
    y0, times, way = vector(call["y0"]), vector(call["t"]), 1 if call["tfirst"] else -1
    examples, wants_details = [number(times[0]), y0][::way], call["full_output"]
    function = call.compiled("func", *examples, finish=_slope_like(y0))
    call.compiled("Dfun", *examples)
    if not call.order:
        return call.run()
    call["full_output"] = True
    states, details = call.run("the states")
    rtol, atol = (1.49012e-8 if call[name] is None else call[name] for name in ("rtol", "atol"))
    accuracy = Accuracy(rtol, atol, np.where(asarray(call["hmax"]) > 0, call["hmax"], np.inf))
    method = _method_for("LSODA", y0, np.sum(details["nje"]))
    states = Flow(lambda *xs: function(*xs[::way]), times[0], y0, accuracy, method).at(
        times, states
    )
    return (states, details) if wants_details else states
