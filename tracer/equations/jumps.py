"""What a jump in a right-hand side or an integrand adds to a derivative, when the jump moves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zymase.ir import Function, Instruction, Location, Value, Values, ops, pipeline
from zymase.ir.analysis.activity import dependents
from zymase.ir.analysis.effects import without_effects
from zymase.ir.builder import build, inline, replay
from zymase.ir.passes.dead_code import remove_dead_code
from zymase.tracer.equations.functions import (
    Body,
    applied,
    constant,
    either,
    push,
    repeat,
    row,
    zeros,
)
from zymase.tracer.equations.rules import warn_where

_MOST_SWITCHES = 256


def _switches(op: ops.Op) -> bool:
    is_cut = isinstance(op, ops.Convert) and op.dtype.kind == "i"
    is_order = isinstance(op, ops.Compare) and op.direction not in ("EQ", "NE")
    return (
        is_cut
        or is_order
        or isinstance(op, ops.Sign | ops.Floor | ops.Ceil | ops.RoundEven | ops.Remainder)
    )


def _gap(op: ops.Op, *operands: Value) -> Value:
    """A smooth function that changes its sign where `op` jumps."""
    x, *others = (ops.convert(each, float) for each in operands)
    if isinstance(op, ops.Compare | ops.Sign):
        return x - others[0] if others else x
    return (ops.Cos() if isinstance(op, ops.RoundEven) else ops.Sin())(
        (x / others[0] if others else x) * np.pi
    )


def _with_both_arms(function: Function) -> Function:
    """Without branches, so that every comparison is made, as the second in `a < t < b`."""

    def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
        if isinstance(instruction.op, ops.Call):
            return inline(instruction.op.callee, operands, visit)
        if not isinstance(instruction.op, ops.If):
            return None
        arms = (inline(arm, operands[1:], visit) for arm in instruction.op.regions)
        return [ops.select(operands[0], a, b) for a, b in zip(*arms, strict=True)]

    return replay(function, visit)


class Jumps:
    """For a vector `f(y, t, *parameters)`, which may jump at a comparison or a rounding."""

    def __init__(self, f: Function, gaps: Function, order: int, location: Location | None) -> None:
        self._f, self._gaps, self._order, self._location = f, gaps, order, location

    @staticmethod
    def of(f: Function, order: int, location: Location | None) -> Jumps | None:
        if not any(_switches(each.op) for each in f.walk()):
            return None
        plain = _with_both_arms(pipeline.simplify(without_effects(f)))
        moving = dependents(plain, [n < 2 for n in range(len(plain.parameters))], smooth=True)
        switches = [
            each
            for each in plain.instructions
            if _switches(each.op) and not moving.isdisjoint(each.operands)
        ]
        if not 0 < sum(each.results[0].size for each in switches) <= _MOST_SWITCHES:
            return None

        def gaps(*xs: Any) -> list[Any]:
            found = (
                _gap(each.op, *inline(plain.returning(each.operands), xs)) for each in switches
            )
            return [ops.concatenate([ops.reshape(x, [x.size]) for x in found])]

        return Jumps(f, remove_dead_code(build(gaps, plain.parameter_types)), order, location)

    def term(
        self,
        y: Any,
        t: Any,
        y_end: Any,
        t_end: Any,
        parameters: Sequence[Any],
        onward: Callable[..., Any] | None = None,
    ) -> Any:
        """Zero, with the first derivatives that a jump on the line between these points adds.

        `onward(y, t)` takes a state from the jump to `t_end`.
        """
        held, rise = list(map(constant, parameters)), constant(y_end - y)
        (type,) = self._f.result_types

        def at(share: Any) -> list[Any]:
            return [constant(y) + share * rise, t + share * (t_end - t)]

        def across(low: Any, high: Any, which: Any) -> Any:
            before, after = (applied(self._f, *at(s), *held) for s in (low, high))
            point = at(low)
            way = [before if y.size else None, zeros(()) + 1]
            rate = row(push(lambda *xs: applied(self._gaps, *xs, *held), point, way), which)
            is_real = (
                np.isfinite(before - after).all()
                & (abs(before - after) > 1e-7 * (abs(before) + abs(after))).any()
            )
            if self._order > 1:
                message = (
                    "this function jumps. If the jump moves, only first derivatives allow for that"
                )
                warn_where(
                    is_real,
                    f"{message}. Give its place as an event, or in `points`",
                    self._location,
                )
            gap = row(applied(self._gaps, y + low * rise, point[1], *parameters), which)
            kick = np.where(is_real, (gap - constant(gap)) * constant((after - before) / rate), 0)
            return push(lambda y: onward(y, point[1]), point[:1], [kick]) if onward else kick

        return self._at_first_switch(at, held, across, zeros(*type))

    def error(
        self, slope: Body, z: Any, t: Any, z_end: Any, t_end: Any, parameters: Sequence[Any]
    ) -> Any:
        """A bound on what a step gets wrong for crossing a jump, which its own estimate may miss.

        The first row of `z` is the state, and `slope(t, z)` is for all rows.
        """

        def at(share: Any) -> list[Any]:
            return [z + share * (z_end - z), t + share * (t_end - t)]

        def across(low: Any, high: Any, _: Any) -> Any:
            size = abs((slope(*at(high)[::-1]) - slope(*at(low)[::-1])) * (t_end - t))
            return np.where(np.isfinite(size), size, 0)

        return self._at_first_switch(
            lambda s: [at(s)[0][0], at(s)[1]], parameters, across, zeros(z.shape)
        )

    def _at_first_switch(
        self, at: Body, parameters: Sequence[Any], across: Body, otherwise: Any
    ) -> Any:
        """`across(low, high, which)`, where gap `which` is the first to change its sign."""

        def sides(share: Any) -> Any:
            return applied(self._gaps, *at(share), *parameters) > 0

        def halve(_: Any, low: Any, high: Any) -> list[Any]:
            is_before = np.all(sides(middle := (low + high) / 2) == first)
            return [np.where(is_before, middle, low), np.where(is_before, high, middle)]

        def found() -> list[Any]:
            low, high = repeat(45, halve, 0.0, 1.0)
            margin = 1e-14 * abs(at(1.0)[1]) / abs(at(1.0)[1] - at(0.0)[1])
            ends = low - margin, high + margin
            a, b = (applied(self._gaps, *at(share), *parameters) for share in ends)
            # A comparison of what has itself jumped changes too, but its gap is not continuous.
            return [across(*ends, np.argmin(np.where((a > 0) != (b > 0), abs(a - b), np.inf)))]

        first = sides(0.0)
        return either(np.any(sides(1.0) != first), found, lambda: [otherwise])[0]
