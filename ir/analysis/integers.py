"""Affine forms and ranges of integer values.

The tracer uses them to drop bounds checks and to size slices, and the loop passes to tell which
elements each trip touches.

Integers wrap around, so a value is only *congruent* to its form, modulo the size of its dtype. It
equals the form where the form's range fits the dtype. A range always holds, for every element. A
result that may have wrapped has the whole range of its dtype.
"""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from zymase.ir import INDEX, DType, Value, Values, compact, ops
from zymase.ir.constants import index_constant

Range: TypeAlias = tuple[int, int]
"""The least and the greatest value, both included."""

MOST_TRIPS = 2**56
"""No loop gets this far, so adding a small number to a loop counter does not wrap."""
_MOST_TERMS = 16
_MOST_SPLITS = 6
"""How many minima and maxima one query may split into their two cases."""
_MOST_SUBSTITUTIONS = 32
_ONE_SIDE = {"LT": (1, -1), "LE": (1, 0), "GT": (-1, -1), "GE": (-1, 0)}
"""`(sign, slack)` such that comparing `a` with `b` says `sign * (a - b) <= slack`."""


@dataclass(frozen=True)
class Affine:
    """`offset + sum(factor * term)`, in unbounded integers. A term is a value taken as a whole."""

    offset: int
    terms: dict[Value, int] = field(default_factory=dict)

    def __add__(self, other: Affine | int) -> Affine:
        if isinstance(other, int):
            return Affine(self.offset + other, self.terms)
        terms = self.terms | {x: n + self.terms.get(x, 0) for x, n in other.terms.items()}
        return Affine(self.offset + other.offset, {x: n for x, n in terms.items() if n})

    def __mul__(self, factor: int) -> Affine:
        terms = {x: n * factor for x, n in self.terms.items() if factor}
        return Affine(self.offset * factor, terms)

    def __sub__(self, other: Affine | int) -> Affine:
        return self + other * -1

    def substituted(self, forms: Mapping[Value, Affine]) -> Affine:
        kept = Affine(self.offset, {x: n for x, n in self.terms.items() if x not in forms})
        return sum((forms[x] * n for x, n in self.terms.items() if x in forms), kept)

    def emit(self, values: Mapping[Value, Value]) -> Value:
        """Compute the form as an index, given a scalar for each term."""
        parts = [ops.convert(values[x], INDEX) * _wrapped(n) for x, n in self.terms.items()]
        return functools.reduce(ops.Add(), [*parts, _wrapped(self.offset)])


class _Fact(NamedTuple):
    form: Affine
    range: Range
    below: Affine
    """A form that is at most the value: `form` itself, unless that may overflow upwards."""
    above: Affine


def origin(value: Value) -> Value:
    """What a captured parameter stands for, while its region is being built. Else `value`."""
    while value.op is None and value.builder is not None and value in value.builder.sources:
        value = value.builder.sources[value]
    return value


class Integers:
    """What is known of the integers and booleans in one function or trace.

    A value is analysed once, when a query first needs it. Ints stand for themselves in queries.
    """

    def __init__(self) -> None:
        self._facts: MutableMapping[Value, _Fact] = {}
        self._limits: MutableMapping[Value, tuple[int, Affine, Affine]] = {}
        """For each declared value: how many were declared before it, and its two limits."""
        self._declared = 0

    # Adding knowledge

    def declare(self, value: Value, least: Affine, greatest: Affine) -> None:
        """Record limits that hold wherever `value` is used. It becomes a term of other forms."""
        value = origin(value)
        if value.constant is None and value not in {*least.terms, *greatest.terms}:
            if value not in self._limits:
                self._limits[value] = self._declared, least, greatest
                self._declared += 1
                limits = self.extremes(least)[0], self.extremes(greatest)[1]
                self._facts[value] = _opaque(value, _meet(self._fact(value).range, limits))

    def declare_counter(self, trip: Value, count: Affine) -> None:
        """Record that `trip` counts from zero, in a loop of at most `count` trips."""
        self.declare(trip, Affine(0), count - 1)
        self.narrow(trip, (0, MOST_TRIPS))

    def assume(self, condition: Value) -> None:
        """Narrow the ranges of what `condition` compares, given that it is true everywhere."""
        pending, seen = [condition], set()
        while pending:
            holds = pending.pop()
            is_short_circuit = holds.op == ops.Select() and holds.operands[0] is holds.operands[2]
            if (holds.op == ops.And() or is_short_circuit) and holds not in seen:
                seen.add(holds)
                pending += holds.operands[:2]
            for x, limits in self._implied(holds, True):
                self.narrow(x, limits)

    def copy(self) -> Integers:
        """An analysis that starts from this one, and can learn more without changing it."""
        other = Integers()
        other._facts, other._limits = ChainMap({}, self._facts), ChainMap({}, self._limits)
        other._declared = self._declared
        return other

    def inside(self, op: ops.Op, operands: Values) -> Integers:
        """The analysis for the regions of `op`, whose parameters are limited by its operands."""
        inner = self.copy()
        for region in op.regions:
            pairs: Iterable[tuple[Value, Value]] = ()
            if isinstance(op, ops.ControlFlow):
                given = operands[op.first_argument :]
                pairs = list(zip(region.parameters, given, strict=True))[op.state.stop :]
            for parameter, operand in pairs:
                if operand.dtype.kind in "iu":
                    fact = self._fact(operand)
                    inner.declare(parameter, fact.below, fact.above)
                    inner.narrow(parameter, fact.range)
        if isinstance(op, ops.For):
            inner.declare_counter(op.body.parameters[0], self._fact(operands[0]).above)
            inner.narrow(op.body.parameters[0], (0, (op.bound or MOST_TRIPS) - 1))
        return inner

    def narrow(self, value: Value, limits: Range) -> None:
        fact = self._fact(value)
        self._facts[origin(value)] = fact._replace(range=_meet(fact.range, limits))

    # Queries

    def affine(self, value: Value | int) -> Affine:
        """A form that is congruent to `value`. Two values of one dtype and one form are equal."""
        return self._fact(value).form

    def bounds(self, value: Value | int) -> Range:
        fact = self._fact(value)
        if isinstance(value, int) or len(fact.form.terms) < 2:
            return fact.range
        return _meet(fact.range, fitted(self.extremes(fact.form), value.dtype))

    def excess(self, a: Value | int, b: Value | int) -> int:
        """The most by which `a` can exceed `b`. So `a <= b` is proved if this is not positive."""
        x, y = self._fact(a), self._fact(b)
        if x.form == y.form and isinstance(a, Value) and isinstance(b, Value) and a.type == b.type:
            return 0
        return min(self._greatest(x.above - y.below, _MOST_SPLITS), x.range[1] - y.range[0])

    def extremes(self, form: Affine, splits: int = _MOST_SPLITS) -> Range:
        """The range of a form in unbounded integers."""
        return -self._greatest(form * -1, splits), self._greatest(form, splits)

    def unwrapped(self, value: Value, period: int) -> Value:
        """A value that equals `value` modulo `period`: the `i` of `i % n` or of a negative index.

        It is far from overflow, so that it moves as its affine form does.
        """
        while True:
            match value:
                case Value(ops.Remainder(), [x, divisor]) if divisor.splat == period:
                    pass
                case Value(ops.Select(), [_, other, x]):
                    gap = self.affine(other) - self.affine(x)
                    if gap.terms or abs(gap.offset) != period:
                        return value
                case _:
                    return value
            if x.dtype != INDEX or max(map(abs, self.bounds(x))) > 2**61:
                return value
            value = x

    def _greatest(self, form: Affine, splits: int) -> int:
        """Tighter than the sum of the terms' ranges, where the terms are related.

        A declared term is replaced by its limit, the latest first, which bounds `j - i` in a
        triangular nest. A minimum or maximum is tried as each operand, for `min(i + 3, n) - i`.
        """
        found = []
        for _ in range(_MOST_SUBSTITUTIONS):
            terms = form.terms.items()
            found.append(form.offset + sum(n * self._facts[x].range[n > 0] for x, n in terms))
            if len(terms) < 2:
                break
            for x, n in terms if splits else ():
                if (extremum := _as_extremum(x)) and x not in self._limits:
                    facts = map(self._fact, extremum[1])
                    cases = (form.substituted({x: y.above if n > 0 else y.below}) for y in facts)
                    pick = max if extremum[0] == (n > 0) else min
                    return min(*found, pick(self._greatest(case, splits - 1) for case in cases))
            declared = [(*self._limits[x], x) for x in form.terms if x in self._limits]
            if not declared:
                break
            _, least, greatest, x = max(declared)
            form = form.substituted({x: greatest if form.terms[x] > 0 else least})
        return min(found)

    # Deriving facts

    def _fact(self, value: Value | int) -> _Fact:
        """Operands come first, by an explicit stack: traces are deeper than Python's stack."""
        if isinstance(value, int):
            return _exactly(value)
        stack = [value := origin(value)]
        while value not in self._facts:
            inputs = [origin(x) for x in _inputs(stack[-1])]
            if missing := [x for x in inputs if x not in self._facts]:
                stack += missing
            elif (y := stack.pop()) not in self._facts:
                self._facts[y] = self._derived(y, [self._facts[x] for x in inputs])
        return self._facts[value]

    def _derived(self, y: Value, inputs: Sequence[_Fact]) -> _Fact:
        whole = _whole_range(y.dtype)
        if y.constant is not None and y.size:
            core = compact(y.constant)
            low, high = int(core.min()), int(core.max())
            return _exactly(low) if low == high else _opaque(y, (low, high))
        if isinstance(y.op, ops.Iota):
            return _opaque(y, fitted((0, max(y.shape[y.op.axis] - 1, 0)), y.dtype))
        if not inputs:
            return _opaque(y, whole)
        if isinstance(y.op, ops.Select) and inputs[0].range in ((0, 0), (1, 1)):
            return inputs[2 - inputs[0].range[0]]
        limits = fitted(self._interval(y, [x.range for x in inputs]), y.dtype)
        form = None if y.dtype.kind == "b" else _linear(y, inputs)
        if form is None or len(form.terms) > _MOST_TERMS:
            return _opaque(y, limits)
        low, high = self.extremes(form, splits=2)
        if any(abs(n) > 2**64 for n in (form.offset, *form.terms.values())):
            return _opaque(y, limits)
        itself = Affine(0, {y: 1})
        below, above = form if high <= whole[1] else itself, form if low >= whole[0] else itself
        return _Fact(form, _meet(limits, fitted((low, high), y.dtype)), below, above)

    def _interval(self, y: Value, ranges: Sequence[Range]) -> Range | None:
        """The range of `y` from those of its inputs, before any wrapping."""
        match y.op:
            case ops.Select():
                (a, b), (c, d) = (self._chosen(y, n, ranges[n]) for n in (1, 2))
                return min(a, c), max(b, d)
            case ops.Compare(direction) if direction in _ONE_SIDE:
                sign, slack = _ONE_SIDE[direction]
                (a, b), (c, d) = ranges[::sign]
                return int(b - c <= slack), int(a - d <= slack)
            case ops.Binary() as op:
                return None if y.dtype.kind == "b" else range_of_pair(op, *ranges)
            case ops.Negate():
                return -ranges[0][1], -ranges[0][0]
            case ops.Abs():
                return max(ranges[0][0], 0), max(map(abs, ranges[0]))
            case ops.Elementwise() if not isinstance(y.op, ops.Convert):
                return None
        return ranges[0]

    def _chosen(self, y: Value, position: int, limits: Range) -> Range:
        """The range of one operand of a select, in the elements for which it is chosen."""
        for x, (low, high) in self._implied(origin(y.operands[0]), position == 1):
            if x.dtype == y.dtype:
                gap = self.affine(y.operands[position]) - self.affine(x)
                if not gap.terms:
                    limits = _meet(limits, fitted((low + gap.offset, high + gap.offset), y.dtype))
        return limits

    def _implied(self, condition: Value, truth: bool) -> list[tuple[Value, Range]]:
        """The ranges of the two sides of an integer comparison, given its outcome."""
        op = condition.op
        if not isinstance(op, ops.Compare) or op.direction not in _ONE_SIDE:
            return []
        if condition.operands[0].dtype.kind not in "iu":
            return []
        sign, slack = _ONE_SIDE[op.direction]
        sign, slack = (sign, slack) if truth else (-sign, -1 - slack)
        small, large = condition.operands[::sign]
        (a, b), (c, d) = self._fact(small).range, self._fact(large).range
        return [(small, (a, min(b, d + slack))), (large, (max(c, a - slack), d))]


def _inputs(y: Value) -> Values:
    """The operands from which something follows about `y`."""
    if isinstance(y.op, ops.Elementwise):
        return y.operands if all(x.dtype.kind in "biu" for x in y.operands) else ()
    picks = ops.View | ops.Read | ops.ReduceMax | ops.ReduceMin
    return y.operands[:1] if isinstance(y.op, picks) and y.operands[0].size else ()


def _linear(y: Value, inputs: Sequence[_Fact]) -> Affine | None:
    match y.op, [x.form for x in inputs]:
        case ops.Add(), [a, b]:
            return a + b
        case ops.Subtract(), [a, b]:
            return a - b
        case ops.Negate(), [a]:
            return a * -1
        case ops.Multiply(), [a, b] if not a.terms or not b.terms:
            return b * a.offset if b.terms else a * b.offset
        case ops.ShiftLeft(), [a, b] if not b.terms and 0 <= b.offset < 8 * y.dtype.itemsize:
            return a * (1 << b.offset)
        case ops.Convert(), _ if inputs[0].below == inputs[0].above:
            return inputs[0].below
    return None


def range_of_pair(op: ops.Op, x: Range, y: Range) -> Range | None:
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


def _as_extremum(y: Value) -> tuple[bool, Values] | None:
    """If `y` is the larger or the smaller of two values: whether it is the larger, and the two."""
    match y:
        case Value(ops.Maximum() | ops.Minimum(), pair):
            return isinstance(y.op, ops.Maximum), pair
        case Value(ops.Select(), [Value(ops.Compare(direction), pair), a, b]):
            if direction in _ONE_SIDE and pair in ((a, b), (b, a)):
                return direction.startswith("G") == (pair[0] is a), pair
    return None


def _wrapped(number: int) -> Value:
    return index_constant((number + 2**63) % 2**64 - 2**63)


def _exactly(number: int) -> _Fact:
    form = Affine(number)
    return _Fact(form, (number, number), form, form)


def _opaque(value: Value, limits: Range) -> _Fact:
    form = Affine(0, {value: 1})
    return _Fact(form, limits, form, form)


@functools.cache
def _whole_range(dtype: DType) -> Range:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def fitted(limits: Range | None, dtype: DType) -> Range:
    """A result that leaves its dtype may have wrapped around to anything."""
    whole = _whole_range(dtype)
    return limits if limits and whole[0] <= limits[0] and limits[1] <= whole[1] else whole


def _meet(first: Range, second: Range) -> Range:
    """The intersection. An empty one is in code that never runs, where any range will do."""
    low = max(first[0], second[0])
    return low, max(low, min(first[1], second[1]))
