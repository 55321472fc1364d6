"""Folding chains of elementwise operations on a tangent into one multiplication.

The combined factor does not depend on the seed, so a wide derivative computes it once for all
directions. Only tangents are reassociated, never the user's own arithmetic.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from zymase.ir import Flags, Function, Instruction, Value, Values, ops, other_axes
from zymase.ir.analysis.activity import dependents, region_sources
from zymase.ir.builder import replay
from zymase.ir.passes.dead_code import remove_dead_code
from zymase.ir.passes.driver import Rewriter
from zymase.ir.passes.simplify import layout


class _Scaled(NamedTuple):
    tangent: Value
    factor: Value | None = None

    @property
    def number(self) -> Value:
        return ops.full(self.tangent.type, 1) if self.factor is None else self.factor


def _times(a: Value | None, b: Value | None) -> Value | None:
    return b if a is None else a if b is None else a * b


def factor_out(function: Function, seeds: Flags) -> Function:
    key = (factor_out, tuple(seeds))
    if key not in function.memo:
        function.memo[key] = _factored(function, seeds)
    factored: Function = function.memo[key]
    return factored


def _factored(function: Function, seeds: Flags) -> Function:
    varied = dependents(function, seeds, smooth=False)
    scaled: dict[Value, _Scaled] = {}

    def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
        op, flags = instruction.op, [x in varied for x in instruction.operands]
        if not any(flags):
            return None
        if isinstance(op, ops.ControlFlow):
            inner = region_sources(op, flags, smooth=False)
            bodies = (factor_out(body, inner) for body in op.bodies)
            return op.with_regions(*bodies, *op.tests).emit(*operands)
        if not isinstance(op, ops.SingleOp) or instruction.results[0].dtype.kind != "f":
            return None
        terms = [
            scaled.get(x, _Scaled(x)) if flag else None
            for x, flag in zip(operands, flags, strict=True)
        ]
        if (found := _combined(op, terms, operands)) is None:
            return None
        result = found.tangent if found.factor is None else found.tangent * found.factor
        scaled[result] = found
        return [result]

    return remove_dead_code(replay(function, visit, Rewriter(layout.rules)))


def _combined(
    op: ops.SingleOp, terms: Sequence[_Scaled | None], operands: Values
) -> _Scaled | None:
    match op, terms:
        case ops.Negate(), [_Scaled() as a]:
            return _Scaled(a.tangent, -a.number)
        case ops.Multiply(), [_Scaled() as a, _Scaled() as b]:
            return _Scaled(a.tangent * b.tangent, _times(a.factor, b.factor))
        case ops.Multiply(), [_Scaled() as a, None] | [None, _Scaled() as a]:
            return _Scaled(a.tangent, _times(a.factor, operands[terms[0] is not None]))
        case ops.Add() | ops.Subtract(), [_Scaled() as a, _Scaled() as b] if a.tangent is b.tangent:
            return _Scaled(a.tangent, op(a.number, b.number))
        case ops.Select(), [None, _Scaled() as a, _Scaled() as b] if a.tangent is b.tangent:
            return _Scaled(a.tangent, op(operands[0], a.number, b.number))
        case ops.View(), [_Scaled() as a] if not isinstance(op, ops.Extract):
            return _Scaled(op(a.tangent), None if a.factor is None else op(a.factor))
        case ops.ReduceSum(axes), [_Scaled() as a]:
            labels = range(a.tangent.ndim)
            return _past_sum(a, labels, other_axes(len(labels), axes), lambda: op(a.number))
        case ops.DotGeneral() as dot, [_Scaled() as a, None] | [None, _Scaled() as a]:
            *sides, result = dot.labels(*(x.ndim for x in operands))
            factors = [
                x if term is None else a.number for x, term in zip(operands, terms, strict=True)
            ]
            return _past_sum(a, sides[terms[0] is None], result, lambda: dot(*factors))
    return None


def _past_sum(
    a: _Scaled, labels: Sequence[int], kept: Sequence[int], summed: Callable[[], Value]
) -> _Scaled | None:
    """Move a sum onto the factor, if the tangent is constant along the summed axes.

    A network applied to each of many scalars is then differentiated once, whatever the width.
    """
    source = ops.as_broadcast(a.tangent)
    if source is None or any(labels[axis] not in kept for axis in source[1]):
        return None
    factor = summed()
    places = [kept.index(labels[axis]) for axis in source[1]]
    return _Scaled(ops.broadcast(source[0], factor.shape, places), factor)
