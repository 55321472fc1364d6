"""Rewrites that a derivative needs to be right: squares undo the kinks of `abs` and `sqrt`.

`norm(x) ** 2` is smooth at zero although `norm` is not. `before_derivatives` runs before every
differentiation, whatever the level of optimisation. `rules` are worth running in any case.
"""

from __future__ import annotations

from zymase.ir import Value, compact, ops
from zymase.ir.passes.driver import RuleSet

rules, _for_derivatives = RuleSet(), RuleSet()

_LOOK_BACK = 8
_LARGEST_EXPANDED_POWER = 16


@rules(ops.Power)
def expand_power(op: ops.Power, base: Value, exponent: Value) -> Value | None:
    n = exponent.splat
    if n is None or n.imag != 0 or not abs(n) <= _LARGEST_EXPANDED_POWER:
        return None
    if n == 0.5:
        return ops.Sqrt()(base)
    return ops.integer_power(base, int(n.real)) if n.real == int(n.real) else None


@rules(ops.Multiply)
def square_of_size(op: ops.Multiply, a: Value, b: Value) -> Value | None:
    if a is b and isinstance(a.op, ops.Abs) and (x := a.operands[0]).dtype.kind == "f":
        return x * x
    return None


@_for_derivatives(ops.Multiply)
def square_of_root(op: ops.Multiply, a: Value, b: Value) -> Value | None:
    """The derivatives come from the smooth form, and the value from the product as written."""
    smooth = _without_kink(a, b)
    return None if smooth is None else ops.corrected(smooth, ops.frozen(a) * ops.frozen(b))


@_for_derivatives(ops.ReduceMax, ops.ReduceMin)
def extremum_of_a_pair(op: ops.Reduce, x: Value) -> Value | None:
    """As an elementwise op, its kink can be seen to cancel."""
    if not isinstance(x.op, ops.Concatenate) or (x.op.axis,) != op.axes or x.shape[x.op.axis] != 2:
        return None
    parts = [ops.reshape(y, op.infer(x.type).shape) for y in x.operands if y.size]
    return op.combiner(*parts) if len(parts) == 2 else None


before_derivatives = rules + _for_derivatives


def _without_kink(a: Value, b: Value) -> Value | None:
    if a is b:
        return _square(a, _LOOK_BACK) if _is_kinked(a, _LOOK_BACK) else None
    for product, root in ((a, b), (b, a)):
        if (
            isinstance(product.op, ops.Multiply)
            and root in product.operands
            and _is_kinked(root, 2)
        ):
            other = product.operands[product.operands[0] is root]
            return other * _square(root, 2)
    return None


def _is_kinked(x: Value, depth: int) -> bool:
    match x:
        case Value(ops.Abs()):
            return x.type.inexact
        case Value(ops.Sqrt(), [radicand]):
            return is_nonnegative(radicand)
        case Value(ops.Multiply() | ops.Divide(), [a, b]) if depth and x.dtype.kind == "f":
            scaled = isinstance(x.op, ops.Multiply) and _is_scale(a) and _is_kinked(b, depth - 1)
            return scaled or (_is_scale(b) and _is_kinked(a, depth - 1))
        case Value(ops.Negate() | ops.View(), [source]) if depth:
            return _is_kinked(source, depth - 1)
    return False


def _is_scale(x: Value) -> bool:
    return x.size == 1 or x.constant is not None or isinstance(x.op, ops.BroadcastInDim)


def _square(x: Value, depth: int) -> Value:
    if not _is_kinked(x, depth):
        return x * x
    match x:
        case Value(ops.Abs(), [z]) if z.dtype.kind == "c":
            return ops.real(z) * ops.real(z) + ops.imag(z) * ops.imag(z)
        case Value(ops.Abs() | ops.Negate(), [source]):
            return source * source
        case Value(ops.Sqrt(), [radicand]):
            return radicand
    assert isinstance(x.op, ops.SingleOp)
    return x.op(*(_square(operand, depth - 1) for operand in x.operands))


def is_nonnegative(x: Value, depth: int = _LOOK_BACK) -> bool:
    """Whether no element of `x` can be below zero. It may be NaN."""
    if x.dtype.kind != "f":
        return False
    if x.constant is not None:
        return not (compact(x.constant) < 0).any()
    match x:
        case Value(ops.Abs() | ops.Exp() | ops.Sqrt() | ops.Cosh()):
            return True
        case Value(ops.Multiply(), [a, b]) if a is b:
            return True
        case Value(ops.DotGeneral(contracting, batching), [a, b]) if a is b:
            paired = contracting[0] == contracting[1] and batching[0] == batching[1]
            return paired and len(contracting[0]) + len(batching[0]) == a.ndim
        case Value(ops.Add() | ops.Multiply() | ops.ReduceSum() | ops.Convert() | ops.View()):
            return depth > 0 and all(is_nonnegative(operand, depth - 1) for operand in x.operands)
    if depth and isinstance(x.op, ops.Divide) and x.operands[1].splat is not None:
        return bool(x.operands[1].splat > 0) and is_nonnegative(x.operands[0], depth - 1)
    return False
