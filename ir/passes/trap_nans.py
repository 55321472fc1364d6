"""Making a program fail if a NaN that it made reaches its results.

Beside each float goes its origin: for each element, the number of the line that made it NaN, or
zero. So a NaN that is passed in, or that the program discards, raises nothing.
"""

from __future__ import annotations

import functools

import numpy as np

from zymase.ir import (
    Function,
    Instruction,
    Location,
    TensorType,
    Value,
    Values,
    compact,
    ops,
    other_axes,
)
from zymase.ir.analysis.accesses import index_map, shared_axes
from zymase.ir.builder import build, inline
from zymase.ir.ops.extrema import ScatterMax
from zymase.ir.ops.host import raise_unless_zero
from zymase.ir.source_lines import at_line

_ORIGIN = np.dtype(np.int32)
_PASSED_IN = 1
_FIRST = 2**31 - 1
"""Sites count down from here, so that the greatest of several origins is the earliest."""


def trap_nans(function: Function) -> Function:
    """Add the tracking and the final check. Run after differentiation, it covers derivative code
    too.
    """
    tracker = _Tracker()

    def body(*arguments: Value) -> list[Value]:
        given = [_marked(x, _PASSED_IN) for x in arguments if x.type.inexact]
        values = tracker.call(function, arguments, given, None)
        count = len(function.results)
        first = _greatest(values[count:])
        raise_unless_zero(ops.select(first > _PASSED_IN, first, 0), tracker.explain)
        return values[:count]

    return build(body, function.parameter_types, function.name)


def _origin_types(values: Values) -> list[TensorType]:
    return [x.type.with_dtype(_ORIGIN) for x in values if x.type.inexact]


def _marked(x: Value, origin: Value | int) -> Value:
    type = x.type.with_dtype(_ORIGIN)
    if x.constant is not None and not np.isnan(compact(x.constant)).any():
        return ops.zeros(type)
    return ops.select(x.ne(x), ops.full(type, origin) if isinstance(origin, int) else origin, 0)


def _greatest(origins: Values) -> Value:
    each = [ops.reduce(ops.ReduceMax, x) for x in origins if x.size]
    return functools.reduce(ops.Maximum(), each, ops.constant(0, _ORIGIN))


def _inherited(y: Value, origins: Values) -> Value:
    """For each element of `y`, the earliest origin among the elements that go into it."""
    if isinstance(y.op, ops.Scatter):
        return ScatterMax(y.op.batch_axes)(*origins, y.operands[-1])
    if not origins or (found := index_map(y)) is None:
        return ops.broadcast_to(_greatest(origins), y.shape)
    floats = (indices for indices, x in zip(found, y.operands, strict=True) if x.type.inexact)
    terms = []
    for indices, x in zip(floats, origins, strict=True):
        shared = shared_axes(indices, x.shape, y.shape)
        x = ops.reduce(ops.ReduceMax, x, other_axes(x.ndim, shared))
        terms.append(ops.broadcast(x, y.shape, shared.values()))
    return functools.reduce(ops.Maximum(), terms)


class _Tracker:
    def __init__(self) -> None:
        self._sites: dict[tuple[str, Location | None], int] = {}

    def explain(self, origin: int) -> BaseException:
        cause, location = list(self._sites)[_FIRST - origin]
        problem = f"a NaN in the results comes from {cause}, in this line or in its derivative"
        return FloatingPointError(at_line(problem, location))

    def _site(self, cause: str, location: Location | None) -> int:
        return self._sites.setdefault((cause, location), _FIRST - len(self._sites))

    def call(
        self, function: Function, arguments: Values, origins: Values, location: Location | None
    ) -> list[Value]:
        """Emit `function`. Gives its results, and then the origins of those that are inexact."""
        known = dict(zip((x for x in function.parameters if x.type.inexact), origins, strict=True))

        def origins_of(values: Values, at: Location | None) -> list[Value]:
            return [
                known[x] if x.constant is None else _marked(x, self._site("a constant", at))
                for x in values
                if x.type.inexact
            ]

        def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
            floats = [y for y in instruction.results if y.type.inexact]
            if not floats:
                return None
            given = origins_of(instruction.operands, instruction.location)
            values, count = self._emit(instruction, operands, given), len(instruction.results)
            known.update(zip(floats, values[count:], strict=True))
            return values[:count]

        return [*inline(function, arguments, visit), *origins_of(function.results, location)]

    def _emit(
        self, instruction: Instruction, operands: list[Value], origins: list[Value]
    ) -> Values:
        op, at = instruction.op, instruction.location
        if isinstance(op, ops.Call):
            return self.call(op.callee, operands, origins, at)
        if isinstance(op, ops.If):
            arms = (functools.partial(self.call, x, operands[1:], origins, at) for x in op.regions)
            return ops.branch(operands[0], *arms)
        if isinstance(op, ops.Loop):
            stop, carried = op.state.stop, len(_origin_types(operands[op.state]))

            def step(*now: Value) -> list[Value]:
                arguments = [*now[:stop], *operands[stop:]]
                return self.call(op.body, arguments, [*now[stop:], *origins[carried:]], at)

            return ops.loop_like(op, operands, step, [*operands[op.state], *origins[:carried]])
        results = op.emit(*operands)
        if isinstance(op, ops.Copy):
            return [*results, *op.emit(*origins, *operands[len(origins) :])]
        if isinstance(op, ops.Select):
            return [*results, op(operands[0], *origins)]
        site = self._site(op.name.partition(".")[2], at)
        made = []
        for y in (y for y in results if y.type.inexact):
            inherited = _inherited(y, origins)
            made.append(_marked(y, ops.select(inherited > 0, inherited, site)))
        return [*results, *made]
