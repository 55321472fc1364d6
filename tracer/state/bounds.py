"""What is known about traced integers: affine forms, and the ranges that prove checks away."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from zymase.ir import ops
from zymase.ir.core import Value
from zymase.ir.types import INDEX, compact
from zymase.tracer.state.trace import current_trace

_LOOK_BACK = 12
_REARRANGING = (ops.Reshape, ops.Transpose, ops.BroadcastInDim, ops.Slice, ops.Reverse)
_PICKING = (*_REARRANGING, ops.DynamicSlice, ops.Gather, ops.ReduceMax, ops.ReduceMin)


@dataclass(frozen=True)
class Affine:
    """`offset + sum(factor * value)`."""

    offset: int
    terms: dict[Value, int] = field(default_factory=dict)

    def __add__(self, other: Affine) -> Affine:
        terms = {x: self.terms.get(x, 0) + other.terms.get(x, 0) for x in self.terms | other.terms}
        return Affine(self.offset + other.offset, {x: n for x, n in terms.items() if n})

    def __mul__(self, factor: int) -> Affine:
        return Affine(
            self.offset * factor, {x: n * factor for x, n in self.terms.items() if factor}
        )

    def __sub__(self, other: Affine) -> Affine:
        return self + other * -1

    def _with(self, term: Value, form: Affine) -> Affine:
        return self + (form - Affine(0, {term: 1})) * self.terms[term]

    def greatest(self, depth: int = _LOOK_BACK) -> int:
        """Counters are replaced by their own limits, the innermost first, so `i - j` is tight.

        A minimum or a maximum is tried as each of its operands, so `min(i + 3, n) - i` is too.
        """
        ranges, form = current_trace().ranges, self
        while True:
            for term, factor in form.terms.items():
                if depth > 0 and term not in ranges and (extreme := _as_extreme(term)):
                    pair = [form._with(term, affine(x)).greatest(depth - 2) for x in extreme[1]]
                    return max(pair) if extreme[0] == (factor > 0) else min(pair)
            counters = [x for x in form.terms if x in ranges]
            if not counters:
                break
            inner = (
                counters[0]
                if len(counters) == 1
                else next(x for x in reversed(ranges) if x in counters)
            )
            form = form._with(inner, ranges[inner][form.terms[inner] > 0])
        return form.offset + sum(n * _interval(x, depth)[n > 0] for x, n in form.terms.items())

    def least(self, depth: int = _LOOK_BACK) -> int:
        return -(self * -1).greatest(depth)


def _as_extreme(value: Value) -> tuple[bool, tuple[Value, ...]] | None:
    """Whether an index is the larger or the smaller of two others, and those."""
    if value.dtype != INDEX:
        return None
    match value:
        case Value(ops.Maximum() | ops.Minimum(), pair):
            return isinstance(value.op, ops.Maximum), pair
        case Value(
            ops.Select(), [Value(ops.Compare("GT" | "GE" | "LT" | "LE" as how), pair), a, b]
        ):
            if pair in ((a, b), (b, a)):
                return how.startswith("G") == (pair[0] is a), pair
    return None


def origin(value: Value) -> Value:
    """The value itself, in the outermost region that has it."""
    while value.op is None and value.builder is not None and value in value.builder.sources:
        value = value.builder.sources[value]
    return value


def affine(value: Value | int, depth: int = _LOOK_BACK) -> Affine:
    if isinstance(value, int):
        return Affine(value)
    value = origin(value)
    if value.splat is not None:
        return Affine(int(value.splat))
    if depth and value.dtype == INDEX and value not in current_trace().ranges:
        match value:
            case Value(ops.Add(), [a, b]):
                return affine(a, depth - 1) + affine(b, depth - 1)
            case Value(ops.Subtract(), [a, b]):
                return affine(a, depth - 1) - affine(b, depth - 1)
            case Value(ops.Negate(), [a]):
                return affine(a, depth - 1) * -1
            case Value(ops.Multiply(), [a, b]) if a.splat is not None or b.splat is not None:
                scaled, factor = (b, a) if b.splat is None else (a, b)
                return affine(scaled, depth - 1) * int(factor.splat)
    return Affine(0, {value: 1})


def declare(value: Value, least: Value | int, greatest: Value | int) -> Value:
    """Record limits that hold wherever `value` is used."""
    limits = affine(least), affine(greatest)
    if value.constant is None and not any(origin(value) in limit.terms for limit in limits):
        current_trace().ranges.setdefault(origin(value), limits)
    return value


def bounds(value: Value | int, depth: int = _LOOK_BACK) -> tuple[int, int]:
    """The least and the greatest that any element of an integer or boolean value can be."""
    form = affine(value, depth)
    low, high = form.least(depth), form.greatest(depth)
    return (low, high) if isinstance(value, int) else _fitted(value, low, high)


def _fitted(value: Value, low: int, high: int) -> tuple[int, int]:
    """A range that leaves the dtype may have wrapped around to anything."""
    if value.dtype.kind == "b":
        return max(low, 0), min(high, 1)
    info = np.iinfo(value.dtype)
    return (low, high) if info.min <= low and high <= info.max else (info.min, info.max)


def _interval(value: Value, depth: int) -> tuple[int, int]:
    if value.constant is not None and value.size:
        core = compact(value.constant)
        return int(core.min()), int(core.max())
    exact = all(x.dtype.kind in "biu" for x in value.operands)
    found = _from_operands(value, depth - 2) if depth > 0 and exact else None
    return _fitted(value, *(found or (-(2**64), 2**64)))


def _from_operands(value: Value, depth: int) -> tuple[int, int] | None:
    def of(n: int) -> tuple[int, int]:
        return bounds(value.operands[n], max(depth, 0))

    match value.op:
        case ops.Iota(type, axis):
            return 0, type.shape[axis] - 1
        case op if isinstance(op, (*_PICKING, ops.Convert)):
            return of(0)
        case ops.Select():
            (a, b), (c, d) = of(1), of(2)
            return min(a, c), max(b, d)
        case ops.Abs() if of(0)[0] > np.iinfo(value.dtype).min:
            return max(of(0)[0], 0), max(map(abs, of(0)))
        case ops.Binary() if value.dtype.kind != "b":
            return _from_pair(value.op, of(0), of(1))
    return None


def _from_pair(op: ops.Op, x: tuple[int, int], y: tuple[int, int]) -> tuple[int, int] | None:
    (a, b), (c, d) = x, y
    match op:
        case ops.Add():
            return a + c, b + d
        case ops.Subtract():
            return a - d, b - c
        case ops.Multiply():
            corners = (a * c, a * d, b * c, b * d)
            return min(corners), max(corners)
        case ops.Maximum():
            return max(a, c), max(b, d)
        case ops.Minimum():
            return min(a, c), min(b, d)
        case ops.Divide() if c > 0:
            return (a // d if a >= 0 else -(-a // c)), max(b, 0) // c
        case ops.Remainder() if c > 0:
            return (0 if a >= 0 else 1 - d), d - 1
        case ops.And() if a >= 0 or c >= 0:
            return 0, min(high for low, high in (x, y) if low >= 0)
        case ops.Or() | ops.Xor() if a >= 0 and c >= 0:
            return 0, (1 << max(b, d).bit_length()) - 1
        case ops.ShiftRightArithmetic() | ops.ShiftRightLogical() if a >= 0 and c >= 0:
            return 0, b >> c
        case ops.ShiftLeft() if a >= 0 and c >= 0 and d < 64:
            return a << c, b << d
    return None
