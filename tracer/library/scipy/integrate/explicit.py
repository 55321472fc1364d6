"""`solve_ivp` with an explicit Runge-Kutta method inside the program, on SciPy's own steps."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import scipy.integrate

from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.arrays.conversion import asarray, value_of
from zymase.tracer.arrays.ragged.array import RaggedArray, ragged
from zymase.tracer.arrays.ragged.capacity import require_room
from zymase.tracer.arrays.ragged.extents import Run
from zymase.tracer.equations.functions import (
    Body,
    applied,
    constant,
    either,
    loop,
    row,
    table,
    with_row,
    zeros,
)
from zymase.tracer.equations.solving import Solving, UserFunction, vector
from zymase.tracer.equations.steps import RungeKutta, runge_kutta
from zymase.tracer.state import speculation
from zymase.tracer.state.bounds import declare
from zymase.tracer.state.lessons import Site
from zymase.tracer.state.trace import current_region, current_trace

METHODS = ("RK23", "RK45", "DOP853")
_OPTIONS = {"rtol": 1e-3, "atol": 1e-6, "max_step": np.inf, "first_step": None}


def takes(call: Solving, y0: Any) -> bool:
    is_plain = (
        call["events"] is None and not call["dense_output"] and call.extra.keys() <= _OPTIONS.keys()
    )
    times = call["t_eval"]
    if times is not None and (
        isinstance(times, RaggedArray) or asarray(times).ndim != 1 or not len(times)
    ):
        return False
    fits = all(asarray(call.get(name, 1)).shape in ((), y0.shape) for name in ("rtol", "atol"))
    return is_plain and fits and y0.ndim == 1 and y0.size > 0


def _size(x: Any) -> Any:
    return np.sqrt(np.sum((x * x.conj()).real)) / len(x) ** 0.5


def _first_step(f: Body, t: Any, y: Any, slope: Any, span: Any, scale: Any, order: int) -> Any:
    """Hairer, Nørsett and Wanner's estimate, from one Euler step."""
    height, speed = _size(y / scale), _size(slope / scale)
    trial = np.minimum(
        np.where((height < 1e-5) | (speed < 1e-5), 1e-6, 0.01 * height / speed), abs(span)
    )
    ahead = trial * np.sign(span)
    rate = np.maximum(speed, _size((f(t + ahead, y + ahead * slope) - slope) / scale) / trial)
    guess = np.where(rate <= 1e-15, np.maximum(1e-6, trial * 1e-3), (0.01 / rate) ** (1 / order))
    return np.minimum(np.minimum(100 * trial, guess), abs(span))


def _interpolant(pair: RungeKutta, f: Body, t: Any, y: Any, new: Any, h: Any, slopes: Any) -> Body:
    """The solution at a share of the step."""
    if pair.is_plain:
        terms = list(h * (table(pair.method.P.T) @ slopes))
    else:
        rise, every = new - y, pair.stages(f, t, y, h, slopes, len(pair.nodes))
        terms = [rise, h * slopes[0] - rise, 2 * rise - h * (slopes[-1] + slopes[0])]
        terms += list(h * (table(pair.method.D) @ every))

    def at(share: Any) -> Any:
        factors = [share, share if pair.is_plain else 1 - share]
        total = 0 * y
        for n, term in reversed([*enumerate(terms)]):
            total = (total + term) * factors[n % 2]
        return y + total

    return at


@functools.cache
def _usual_result() -> Any:
    return scipy.integrate.solve_ivp(lambda t, y: y, (0, 1), [0.0])


def solved(call: Solving, function: UserFunction, y0: Any, name: str, site: Site) -> Any:
    """Bad options and a failed integration blame `site`, so that SciPy reports them."""
    pair, y0, wanted = runge_kutta(name), constant(y0), call["t_eval"]
    t0, end = (constant(vector(x)[0]) for x in call["t_span"])
    given = {key: call.get(key, default) for key, default in _OPTIONS.items()}
    numbers: list[Any] = [x if x is None else constant(x).astype(float) for x in given.values()]
    rtol, atol, longest, first = numbers
    way = np.sign(end - t0)
    is_valid = (
        np.all(np.isfinite(y0) & (rtol >= 100 * np.finfo(float).eps) & (atol >= 0))
        & (longest > 0)
        & (abs(way) > 0)
    )
    if wanted is None:
        room = current_trace().lessons.capacities.get(site, min(max(2**22 // y0.size, 32), 1024))
        times, states = (
            with_row(zeros([room]), 0, t0),
            with_row(zeros((room, y0.size), y0.dtype), 0, y0),
        )
    else:
        times = constant(vector(wanted))
        room, states = len(times), zeros((len(times), y0.size), y0.dtype)
        is_valid &= (
            np.all(way * np.diff(times) > 0)
            & (way * (times[0] - t0) >= 0)
            & (way * (end - times[-1]) >= 0)
        )
    speculation.hope(
        value_of(is_valid if first is None else is_valid & (first > 0) & (first <= abs(end - t0))),
        [site],
    )

    def f(t: Any, y: Any) -> Any:
        return constant(applied(function.whole, t, y)).astype(y0.dtype)

    def shortest(t: Any) -> Any:
        return 10 * abs(np.nextafter(t, way * np.inf) - t)

    def advance(
        t: Any,
        size: Any,
        was_rejected: Any,
        y: Any,
        slope: Any,
        calls: Any,
        count: Any,
        times: Any,
        states: Any,
    ) -> list[Any]:
        now = t + size * way
        now = np.where(way * (now - end) > 0, end, now)
        h = now - t
        slopes = pair.stages(f, t, y, h, slope[None], pair.count + 1)
        new = pair.end(y, h, slopes)
        error = pair.error(h, slopes, atol + np.maximum(abs(y), abs(new)) * rtol)
        passes, factor = error < 1, 0.9 * error ** (-1 / pair.order)
        size = abs(h) * np.where(
            passes, np.minimum(np.where(was_rejected, 1, 10), factor), np.fmax(0.2, factor)
        )
        size = np.where(
            passes, np.where(size > longest, longest, np.maximum(size, shortest(now))), size
        )

        def is_due(count: Any, _: Any = None) -> Any:
            return passes & (count < room) & (way * (now - row(times, count)) >= 0)

        def output() -> list[Any]:
            at = _interpolant(pair, f, t, y, new, h, slopes)
            found = loop(
                is_due,
                lambda n, x: [n + 1, with_row(x, n, at((row(times, n) - t) / h))],
                count,
                states,
            )
            return [calls + len(pair.nodes) - 1, *found]

        if wanted is None:
            times, states = with_row(times, count, now), with_row(states, count, new)
            calls, count = calls + pair.count, count + passes
        else:
            calls, count, states = either(
                is_due(count), output, lambda: [calls + pair.count, count, states]
            )
        t, y, slope = (np.where(passes, a, b) for a, b in ((now, t), (new, y), (slopes[-1], slope)))
        return [t, size, ~passes, y, slope, calls, count, times, states]

    def goes_on(t: Any, size: Any, *_: Any) -> Any:
        return (way * (end - t) > 0) & (size >= shortest(t))

    slope = f(t0, y0)
    size = (
        _first_step(f, t0, y0, slope, end - t0, atol + abs(y0) * rtol, pair.order)
        if first is None
        else first
    )
    size = np.maximum(np.minimum(size, longest), shortest(t0))
    start = t0, size, False, y0, slope, 1 + (first is None), int(wanted is None), times, states
    t, *_, calls, count, times, states = loop(goes_on, advance, *start)
    speculation.hope(value_of(t == end), [site])
    if wanted is None:
        require_room(count.value, room, site, 2)
        extent = Run(room, declare(np.minimum(count, room).value, 0, room))
        times, states = ragged(times, (extent,)), ragged(states, (extent, None))
    found = current_region().made(type(_usual_result())(_usual_result()))
    found.update(
        t=times if wanted is None else np.array(asarray(wanted)),
        y=states.T,
        nfev=TracedArray(calls.value, Kind.WEAK),
    )
    return found
