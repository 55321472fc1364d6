"""The derivatives of the solution of an initial value problem.

The derivative of a method on fixed steps is that method applied to the sensitivity equation. But
the solver's own steps suit only the solution, which may be at rest. So steps are chosen anew, with
error control on the solution and on its derivatives along one generic direction of what is active.
A loop over those steps is then differentiated like any other, in either mode and to any order.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from zymase.ir import INDEX, Binding, Flags
from zymase.ir.ops.custom import lacks_forward_mode
from zymase.ir.ops.host import Raise
from zymase.tracer.arrays.conversion import asarray, value_of
from zymase.tracer.arrays.ragged.array import lifted
from zymase.tracer.arrays.ragged.extents import capacity_for
from zymase.tracer.callees.parts import current_depth
from zymase.tracer.equations.functions import (
    Body,
    applied,
    arrays,
    closed,
    constant,
    loop,
    mapped,
    packed,
    pull,
    push,
    repeat,
    row,
    table,
    taken,
    unpacked,
    with_row,
    zeros,
)
from zymase.tracer.equations.jumps import Jumps
from zymase.tracer.equations.rules import like, ruled, warn_where, with_derivatives_of
from zymase.tracer.equations.solving import vector
from zymase.tracer.equations.steps import Extrapolation, runge_kutta
from zymase.tracer.equations.structure import structure_of
from zymase.tracer.state import speculation
from zymase.tracer.state.guesses import Guess
from zymase.tracer.state.lessons import here
from zymase.tracer.state.trace import current_trace
from zymase.tracer.user_code import user_location

_ROOM = 512
"""The steps that there is room for at first, besides one for each time that is asked for."""
_MOST_STEPS = 200_000
"""An explicit method that needs more gives way to the stiff one, which gives up."""


class Accuracy(NamedTuple):
    rtol: Any
    atol: Any
    max_step: Any = np.inf


def _generic(x: Any, number: int) -> Any:
    """A direction that no problem is likely to be blind to, of the size of `x` or of one."""
    rng = np.random.default_rng(number)
    weights = rng.uniform(0.5, 1.5, x.shape) * rng.choice([-1, 1], x.shape)
    return (np.where(np.isfinite(x), np.maximum(abs(x), 1), 0) * table(weights)).astype(x.dtype)


def _jets(f: Body, order: int, parameters: Sequence[Any], direction: Sequence[Any]) -> Body:
    """The equation for a stack of the solution and its derivatives along `direction`."""

    def tangent(t: Any, y: Any, dy: Any, *p: Any) -> Any:
        return push(functools.partial(f, t), [y, *p], [dy, *direction])

    def jets(t: Any, z: Any) -> Any:
        rows = [f(t, z[0], *parameters)]
        rows += [tangent(t, z[0], z[1], *parameters)] if order else []
        if order > 1:
            given = [z[0], z[1], *parameters]
            rows.append(push(functools.partial(tangent, t), given, [z[1], z[2], *direction]))
        return np.stack(rows)

    return jets


def _mesh(
    method: Any,
    f: Body,
    jets: Body,
    z: Any,
    t0: Any,
    times: Any,
    count: Any,
    accuracy: Accuracy,
    room: int,
    jump: Body | None,
) -> list[Any]:
    """The count of steps, whether they reach the end, and their ends, orders and targets."""
    rtol, span = np.maximum(accuracy.rtol.min(), 1e-13), abs(row(times, count - 1) - t0)
    longest = np.minimum(accuracy.max_step, np.where(span > 0, span / 16, np.inf))

    def advance(
        t: Any,
        h: Any,
        target: Any,
        steps: Any,
        z: Any,
        peak: Any,
        ends: Any,
        orders: Any,
        targets: Any,
    ) -> list[Any]:
        def scale(new: Any) -> Any:
            size = np.maximum(abs(z), abs(new))
            later = np.maximum(size[1:], peak)
            later = 3 * later + 1e-2 * later.max(1, keepdims=True)
            return accuracy.atol + rtol * np.concatenate([size[:1], later]) + 1e-300

        goal = row(times, target)
        arrives = abs(goal - t) <= 1.01 * h
        end = np.where(arrives, goal, t + np.sign(goal - t) * h)
        new, error, order = method.attempt(f, jets, t, z, end - t, scale, rtol, arrives)
        if jump:
            least = np.where(
                abs(end - t) > 1e-13 * abs(end), np.max(jump(z, t, new, end) / scale(new)), 0
            )
            error = np.maximum(error, least)
        passes = error <= 1
        factor = np.clip(np.where(np.isnan(error), 0, 0.85 * error ** (-1 / order)), 0.1, 6)
        h = np.maximum(abs(end - t) * factor, np.where(passes & arrives, h, 0))
        z = np.where(passes, new, z)
        records = map(with_row, (ends, orders, targets), [steps] * 3, (end, order, target))
        now = np.where(passes, end, t), np.minimum(h, longest), target + (passes & arrives)
        return [*now, steps + passes, z, np.maximum(peak, abs(z[1:])), *records]

    def goes_on(t: Any, h: Any, target: Any, steps: Any, *_: Any) -> Any:
        return (target < count) & (h > 1e-15 * abs(t) + 1e-100) & (steps < _MOST_STEPS + count)

    first = np.where(span > 0, np.minimum(1e-4 * span, longest), 1)
    blanks = zeros([room]), zeros([room], INDEX), zeros([room], INDEX)
    _, _, target, steps, _, _, *records = loop(
        goes_on, advance, t0, first, 0, 0, z, abs(z[1:]), *blanks
    )
    return [steps, target == count, *map(constant, records)]


class Flow:
    """The solution of `y' = f(t, y)` from `y0` at `t0`. `method` is one of SciPy's explicit ones,
    or None for a stiff equation.
    """

    def __init__(self, f: Body, t0: Any, y0: Any, accuracy: Accuracy, method: str | None) -> None:
        self._type, self._order, self._site = y0.type, current_depth().order, here("steps")
        start, self._t0 = packed([y0], float), vector(t0)[0]
        self._f = closed(
            lambda y, t: packed([f(t, *unpacked(y, [y0.type]))], float), start, self._t0
        )
        atol = vector(accuracy.atol) + zeros([y0.size])
        self._accuracy = [
            vector(accuracy.rtol),
            np.tile(atol, len(start) // y0.size),
            vector(accuracy.max_step)[0],
        ]
        is_stiff = method is None or speculation.is_blamed(self._site)
        self._method = Extrapolation(structure_of(self._f)) if is_stiff else runge_kutta(method)
        self._start = self._moved(start, self._t0, constant(self._t0)) if may_move(t0) else start

    def _moved(self, y: Any, start: Any, stop: Any) -> Any:
        """A step of no length. It has the derivatives in time, up to the order of its method."""

        def f(t: Any, y: Any) -> Any:
            return applied(self._f, y, t)

        if self._order == 1:
            return with_derivatives_of(y, y + (stop - start) * f(start, y))
        method = runge_kutta("RK23" if self._order <= 3 else "DOP853")
        return with_derivatives_of(y, method.step(f, start, y, stop - start))

    def shifted(self, y: Any, t: Any) -> Any:
        """The state at `t`, given that at the same time held constant."""
        return unpacked(self._moved(packed([y], float), constant(t), t), [self._type])[0]

    def at(self, times: Any, states: Any, moving: bool | None = None) -> Any:
        """The solver's `states` at `times`, a row for each, with their derivatives."""
        given, known = lifted(times).packed(), lifted(states).packed()
        length = min(len(given.padded), len(known.padded))
        if not length:
            return states
        count = arrays([given.extent(0).length])[0]
        live = np.minimum(table(np.arange(length)), np.maximum(count - 1, 0))
        t = taken(given.padded.astype(float), live)
        rows = mapped(lambda y: packed([y], float), constant(taken(known.padded, live)))
        rows = self._ruled(rows, constant(t), count)
        if may_move(times) if moving is None else moving:
            rows = mapped(lambda y, t: self._moved(y, constant(t), t), rows, t)
        rows = mapped(lambda y: unpacked(y, [self._type]), rows)
        return like(
            known if any(known.extents) else states, np.concatenate([rows, known.padded[length:]])
        )

    def _room(self) -> tuple[int, Guess]:
        lessons, site = current_trace().lessons, self._site
        gives_up = isinstance(self._method, Extrapolation)

        def learn(seen: int) -> None:
            if seen >= _MOST_STEPS and not gives_up:
                lessons.blame([site])
            else:
                lessons.capacities[site] = capacity_for(2 * seen)

        guess = Guess(speculation.next_key(site), None, user_location(), False, learn, True)
        return lessons.capacities.get(site, _ROOM), guess

    def _ruled(self, states: Any, times: Any, count: Any) -> Any:
        (function, captured), method, (spare, guess) = self._f, self._method, self._room()
        order, room = min(self._order, 2) * (not lacks_forward_mode(function)), spare + len(times)

        jumps = Jumps.of(function, self._order, guess.location)

        def f(t: Any, y: Any, *parameters: Any) -> Any:
            return applied(function, y, t, *parameters)

        def model(states: Any, xs: Any, active: Flags) -> Body:
            """The loop over steps that suit this derivative."""
            t0, times, count, rtol, atol, max_step, y0, *fixed = map(constant, xs)
            pairs = enumerate(zip([y0, *fixed], active[6:], strict=True))
            dy0, *direction = (_generic(x, n) if flag else None for n, (x, flag) in pairs)
            z = np.stack([y0, 0 * y0 if dy0 is None else dy0, 0 * y0][: order + 1])
            jets, accuracy = _jets(f, order, fixed, direction), Accuracy(rtol, atol, max_step)
            jump = functools.partial(jumps.error, jets, parameters=fixed) if jumps else None
            steps, arrived, ends, orders, targets = _mesh(
                method,
                lambda t, y: f(t, y, *fixed),
                jets,
                z,
                t0,
                times,
                count,
                accuracy,
                room,
                jump,
            )
            Raise(Exception, "", guess).emit(value_of(steps <= room), value_of(steps - count))
            starts = np.concatenate([t0[None], ends])

            def solution(y0: Any, *parameters: Any) -> Any:
                def step(n: Any, y: Any, found: Any) -> list[Any]:
                    t = row(starts, n)
                    end, k = row(ends, n), row(orders, n)
                    new = method.step(lambda t, y: f(t, y, *parameters), t, y, end - t, k)

                    def onward(y: Any, t: Any) -> Any:
                        held = list(map(constant, parameters))
                        return method.step(lambda t, y: f(t, y, *held), t, y, end - t, k)

                    y = new + jumps.term(y, t, new, end, parameters, onward) if jumps else new
                    return [y, with_row(found, row(targets, n), y)]

                _, found = repeat(
                    np.minimum(steps, room),
                    step,
                    y0,
                    zeros(states.shape),
                    bound=room,
                )
                _compare(constant(found), constant(states), count, atol, guess)
                return found * np.where(arrived & (steps <= room), 1, np.nan)

            return solution

        def forward(states: Any, xs: Any, tangents: Any) -> Any:
            return push(model(states, xs, [x is not None for x in tangents]), xs[6:], tangents[6:])

        def backward(states: Any, xs: Any, cotangent: Any, active: Any) -> list[Any]:
            return [*[None] * 6, *pull(model(states, xs, active), xs[6:], cotangent, active[6:])]

        settings = map(constant, [self._t0, times, count, *self._accuracy])
        return ruled(states, [*settings, self._start, *arrays(captured)], forward, backward)


def may_move(t: Any) -> bool:
    return asarray(lifted(t).padded).binding() == Binding.RUN_TIME


def _compare(ours: Any, theirs: Any, count: Any, atol: Any, guess: Guess) -> None:
    is_live = table(np.arange(len(ours))[:, None]) < count
    differs = is_live & (abs(ours - theirs) > 0.25 * abs(theirs).max(0) + 100 * atol)
    message = (
        "the solution of this differential equation changes with the choice of steps, so its "
        "derivative is not reliable. Tighten `rtol` and `atol`, or limit the step"
    )
    warn_where(differs.any(), message, guess.location)
