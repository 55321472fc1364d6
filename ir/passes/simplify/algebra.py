"""Identities of elementwise arithmetic and logic."""

from __future__ import annotations

import numpy as np

from zymase.ir import Value, Values, ops, types_of
from zymase.ir.builder import current_builder
from zymase.ir.passes.driver import RuleSet

rules = RuleSet()


@rules(ops.Op)
def empty_results(op: ops.Op, *operands: Value) -> Values | None:
    if op.has_effects or all(0 not in x.type.shape for x in operands):
        return None
    types = op.result_types(*types_of(operands))
    return None if any(type.size for type in types) else [ops.zeros(type) for type in types]


@rules(ops.Binary)
def commute(op: ops.Binary, a: Value, b: Value) -> Value | Values | None:
    """Constants go to the right, and `b * a` is the `a * b` that is there already."""
    if not op.commutative:
        return None
    if a.constant is not None and b.constant is None:
        return op(b, a)
    return current_builder().emitted(op, (b, a))


@rules(ops.Add, ops.Subtract, ops.Or, ops.Xor)
def add_zero(op: ops.Binary, a: Value, b: Value) -> Value | None:
    """For floats only `-0.0` can be added without effect, since `-0.0 + 0.0` is `0.0`."""
    if b.splat != 0:
        return None
    if ops.may_regroup(op, a.type):
        return a
    parts = [b.splat.real, b.splat.imag][: 1 + (a.dtype.kind == "c")]
    return a if all(np.signbit(x) == isinstance(op, ops.Add) for x in parts) else None


@rules(ops.Add, ops.Subtract)
def add_negation(op: ops.Binary, a: Value, b: Value) -> Value | None:
    adds = isinstance(op, ops.Add)
    with ops.sums_are_loose(isinstance(op, ops.Loose)):
        if isinstance(b.op, ops.Negate):
            return a - b.operands[0] if adds else a + b.operands[0]
        return b - a.operands[0] if adds and isinstance(a.op, ops.Negate) else None


@rules(ops.Add)
def add_integer_constants(op: ops.Add, a: Value, b: Value) -> Value | None:
    match a:
        case Value(ops.Add(), [x, c]) if a.dtype.kind in "iu":
            return x + (c + b) if c.constant is not None and b.constant is not None else None
    return None


@rules(ops.Subtract)
def subtract_integers(op: ops.Subtract, a: Value, b: Value) -> Value | None:
    if a.dtype.kind != "i":
        return None
    return ops.zeros(a.type) if a is b else a + -b if b.constant is not None else None


@rules(ops.Multiply, ops.Divide)
def scale_by_unit(op: ops.Binary, a: Value, b: Value) -> Value | None:
    """Not for complex numbers, where the factor's zero part decides signs of zero and NaNs."""
    if a.dtype.kind == "c":
        return None
    if b.splat == 1:
        return a
    if b.splat == -1:
        return -a
    return b if b.splat == 0 and isinstance(op, ops.Multiply) and not b.type.inexact else None


@rules(ops.Multiply)
def multiply_negations(op: ops.Multiply, a: Value, b: Value) -> Value | None:
    if isinstance(a.op, ops.Negate) and (isinstance(b.op, ops.Negate) or b.constant is not None):
        return a.operands[0] * -b
    return None


@rules(ops.Negate, ops.Not, ops.Conj)
def undo_involution(op: ops.Unary, x: Value) -> Value | None:
    return x.operands[0] if x.op == op else None


@rules(ops.Maximum, ops.Minimum)
def extremum_of_itself(op: ops.Binary, a: Value, b: Value) -> Value | None:
    return a if a is b else None


@rules(ops.And, ops.Or, ops.Add)
def boolean_identities(op: ops.Binary, a: Value, b: Value) -> Value | None:
    if a.dtype.kind != "b":
        return None
    absorbing = not isinstance(op, ops.And)
    if a is b or b.splat is not None:
        return b if b.splat == absorbing else a
    if any(isinstance(x.op, ops.Not) and x.operands[0] is y for x, y in ((a, b), (b, a))):
        return ops.full(a.type, absorbing)
    return a if a.op == op and b in a.operands else None


@rules(ops.Select)
def simplify_select(op: ops.Select, condition: Value, a: Value, b: Value) -> Value | None:
    if a is b or condition.splat is not None:
        return a if condition.splat else b
    if isinstance(condition.op, ops.Not):
        return op(condition.operands[0], b, a)
    if isinstance(a.op, ops.Select) and a.operands[0] is condition:
        return op(condition, a.operands[1], b)
    if isinstance(b.op, ops.Select) and b.operands[0] is condition:
        return op(condition, a, b.operands[2])
    if a.dtype.kind == "b" and b.splat is not None:
        return ~condition | a if b.splat else condition & a
    if a.dtype.kind == "b" and a.splat is not None:
        return condition | b if a.splat else ~condition & b
    return None


@rules(ops.Real, ops.Imag)
def part_of_complex(op: ops.Unary, z: Value) -> Value | None:
    imaginary = isinstance(op, ops.Imag)
    match z:
        case Value(ops.Complex(), parts):
            return parts[imaginary]
        case Value(ops.Conj(), [w]):
            return -op(w) if imaginary else op(w)
        case Value(ops.Convert(), [x]) if x.dtype.kind != "c":
            part = op.infer(z.type)
            return ops.zeros(part) if imaginary else ops.convert(x, part.dtype)
    return None


@rules(ops.Check)
def check_that_holds(op: ops.Check, condition: Value, *_: Value) -> Values | None:
    return () if condition.splat or not condition.size else None
