"""Enzyme's derivatives at kinks, as ops that have the same values and get those derivatives."""

from __future__ import annotations

import math

from zymase.ir import Function, Instruction, Value, Values, ops
from zymase.ir.builder import replay_nested

CONVENTIONS = ("zymase", "enzyme")


def _last_winner(op: ops.Reduce, x: Value) -> Value:
    wins = x.eq(op.spread(op(x), x.shape)) | x.ne(x)
    order = ops.reshape(ops.iota([math.prod(x.shape)]), x.shape)
    last = op.spread(ops.ReduceMax(op.axes)(ops.select(wins, order, -1)), x.shape)
    return op(ops.select(order.eq(last), x, ops.identity_of(op.combiner, x.dtype)))


def _as_enzyme(instruction: Instruction, operands: list[Value]) -> Values | None:
    if not operands or not operands[0].type.inexact:
        return None
    match instruction.op, operands:
        case ops.Maximum(), [a, b]:
            return [ops.select((a < b) | b.ne(b), b, a)]
        case ops.Minimum(), [a, b]:
            return [ops.select((b < a) | b.ne(b), b, a)]
        case ops.ReduceMax() | ops.ReduceMin() as op, [x] if x.size:
            return [_last_winner(op, x)]
        case ops.Abs(), [x] if x.dtype.kind == "f":
            return [ops.select(x >= 0, x, -x) + 0]
        case ops.Sqrt() as op, [x]:
            return [ops.select(x.eq(0), ops.IgnoreDerivatives()(x), op(x))]
    return None


def with_conventions(function: Function, conventions: str) -> Function:
    return replay_nested(function, lambda _: conventions == "enzyme", _as_enzyme)
