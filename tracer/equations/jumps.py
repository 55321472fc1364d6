"""What a jump in a right-hand side or an integrand adds to a derivative, when the jump moves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zymase.ir import Function, Location, ops, pipeline
from zymase.ir.analysis.activity import dependents
from zymase.ir.analysis.effects import without_effects
from zymase.ir.builder import build, inline
from zymase.ir.passes.dead_code import remove_dead_code
from zymase.tracer.equations.functions import applied, constant, either, push, repeat, row, zeros
from zymase.tracer.equations.rules import warn_where

_MOST_SWITCHES = 256


class Jumps:
    """For `f(y, t, *parameters)`, a vector. It may jump where one of its comparisons changes."""

    def __init__(self, f: Function, gaps: Function, order: int, location: Location | None) -> None:
        self._f, self._gaps, self._order, self._location = f, gaps, order, location

    @staticmethod
    def of(f: Function, order: int, location: Location | None) -> Jumps | None:
        if not f.contains(ops.Compare | ops.Sign):
            return None
        plain = pipeline.simplify(without_effects(f))
        moving = dependents(plain, [n < 2 for n in range(len(plain.parameters))], smooth=True)
        pairs = [
            operands
            for op, operands, _, _ in plain.instructions
            if isinstance(op, ops.Sign) or getattr(op, "direction", "EQ") not in ("EQ", "NE")
            if not moving.isdisjoint(operands)
        ]
        if not 0 < sum(pair[0].size for pair in pairs) <= _MOST_SWITCHES:
            return None

        def gaps(*xs: Any) -> list[Any]:
            sides = (inline(plain.returning(pair), xs) for pair in pairs)
            found = (ops.convert(a - b[0] if b else a, float) for a, *b in sides)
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

        def sides(share: Any) -> Any:
            return applied(self._gaps, *at(share), *held) > 0

        def halve(_: Any, low: Any, high: Any) -> list[Any]:
            is_before = np.all(sides(middle := (low + high) / 2) == first)
            return [np.where(is_before, middle, low), np.where(is_before, high, middle)]

        def across() -> list[Any]:
            low, high = repeat(45, halve, 0.0, 1.0)
            margin = 1e-14 * abs(t_end) / abs(t_end - t)
            before, after = (applied(self._f, *at(s), *held) for s in (low - margin, high + margin))
            which, point = np.argmax(sides(high) != first), at(low)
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
            return [push(lambda y: onward(y, point[1]), point[:1], [kick]) if onward else kick]

        first = sides(0.0)
        return either(np.any(sides(1.0) != first), across, lambda: [zeros(*type)])[0]
