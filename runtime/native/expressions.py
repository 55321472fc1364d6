"""Expressions for one element of an array, as a function of its position.

An expression is a node of a graph in which equal nodes are one object. Its `op` is an elementwise
op of the IR on real scalars, or one of the classes here. Index arithmetic is kept as affine sums
with ranges, so that strides, loop bounds and overlaps can be read off.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from zymase.ir import BOOL, INDEX, DType, ops
from zymase.ir.analysis.integers import Range, fitted, range_of_pair
from zymase.ir.ops import special

_SAFE = 2**62
"""Sums within this size can be shifted by an array's length without overflow."""
_COSTS = {ops.Divide: 6, ops.ExactDivide: 6, ops.Sqrt: 6, ops.Remainder: 20}
_FUNCTIONS = (
    ops.Exp,
    ops.Expm1,
    ops.Log,
    ops.Log1p,
    ops.Sin,
    ops.Cos,
    ops.Tanh,
    special.Erf,
    special.Erfc,
)
_FUNCTION_COST = 20


@dataclass(frozen=True)
class Constant:
    bits: bytes


@dataclass(frozen=True)
class Known:
    """What a register holds."""

    name: str
    limits: Range | None = None


@dataclass(frozen=True)
class Unset:
    """An element that need not be stored. Where it is computed with, it is zero."""


@dataclass(frozen=True)
class Axis:
    """The position along an axis of a loop nest."""

    label: int
    length: int


@dataclass(frozen=True)
class Sum:
    """`offset` plus each argument times its factor, modulo 2**64."""

    offset: int
    factors: tuple[int, ...]


@dataclass(frozen=True)
class NonNegative:
    """Whether a `Sum` that is far from overflow is at least zero."""


@dataclass(frozen=True)
class Load:
    """Takes `(index, guard)`. Where the guard is false, the index and the value mean nothing."""

    buffer: Any


@dataclass(frozen=True)
class Pick:
    """Takes `(index, *elements)`: an array that is held in registers."""


@dataclass(frozen=True)
class Routine:
    """Takes `(condition, *parts)`: one part of a ufunc's result, where the condition holds."""

    ufunc: np.ufunc
    signature: str
    part: int = 0


Operand: TypeAlias = "Expr | float"
Element: TypeAlias = tuple["Expr", ...]
"""A real number, or the two parts of a complex one."""

_nodes: ContextVar[dict[object, Expr]] = ContextVar("nodes")
_serials = itertools.count()
_NOTHING: frozenset[Any] = frozenset()


class Expr:
    __slots__ = ("op", "args", "dtype", "serial", "axes", "buffers", "cost", "size", "limits")
    __match_args__ = ("op", "args")
    __array_ufunc__ = None

    def __init__(self, op: object, args: tuple[Expr, ...], dtype: DType) -> None:
        self.op, self.args, self.dtype = op, args, dtype
        self.serial = next(_serials)
        """Greater than that of each argument."""
        self.axes: frozenset[Expr] = frozenset([self]) if type(op) is Axis else _NOTHING
        self.buffers: frozenset[Any] = frozenset([op.buffer]) if type(op) is Load else _NOTHING
        self.cost = 0
        """Roughly the instructions that it takes, index arithmetic aside, if nothing is shared."""
        self.size = 1
        for x in args:
            self.axes = self.axes if x.axes <= self.axes else x.axes | self.axes
            self.buffers = self.buffers if x.buffers <= self.buffers else x.buffers | self.buffers
            self.cost += x.cost
            self.size += x.size
        self.cost, self.size = min(self.cost + own_cost(self), _SAFE), min(self.size, _SAFE)
        self.limits: Range = fitted(_limits(self), dtype) if dtype.kind in "iu" else (0, 1)

    @property
    def value(self) -> Any:
        """The number, if this is a constant. Else None."""
        return np.frombuffer(self.op.bits, self.dtype)[0] if type(self.op) is Constant else None

    def like(self, x: Operand) -> Expr:
        return x if isinstance(x, Expr) else constant(x, self.dtype)

    def __add__(self, other: Operand) -> Expr:
        return apply(ops.Add(), self, self.like(other))

    def __sub__(self, other: Operand) -> Expr:
        return apply(ops.Subtract(), self, self.like(other))

    def __mul__(self, other: Operand) -> Expr:
        return apply(ops.Multiply(), self, self.like(other))

    def __truediv__(self, other: Operand) -> Expr:
        return apply(ops.Divide(), self, self.like(other))

    def __neg__(self) -> Expr:
        return apply(ops.Negate(), self)

    def __abs__(self) -> Expr:
        return apply(ops.Abs(), self)

    def __and__(self, other: Operand) -> Expr:
        return apply(ops.And(), self, self.like(other))

    def __or__(self, other: Operand) -> Expr:
        return apply(ops.Or(), self, self.like(other))

    def __xor__(self, other: Operand) -> Expr:
        return apply(ops.Xor(), self, self.like(other))

    def __invert__(self) -> Expr:
        return apply(ops.Not(), self)

    def __lt__(self, other: Operand) -> Expr:
        return apply(ops.Compare("LT"), self, self.like(other))

    def __le__(self, other: Operand) -> Expr:
        return apply(ops.Compare("LE"), self, self.like(other))

    def __gt__(self, other: Operand) -> Expr:
        return apply(ops.Compare("GT"), self, self.like(other))

    def __ge__(self, other: Operand) -> Expr:
        return apply(ops.Compare("GE"), self, self.like(other))

    def eq(self, other: Operand) -> Expr:
        return apply(ops.Compare("EQ"), self, self.like(other))


@contextlib.contextmanager
def fresh_graph() -> Iterator[None]:
    """Expressions can be made inside this block, and must not outlive it."""
    token = _nodes.set({})
    try:
        yield
    finally:
        _nodes.reset(token)


def node(op: object, args: tuple[Expr, ...], dtype: DType) -> Expr:
    """The node as it is, with no simplification."""
    nodes, key = _nodes.get(), (op, args, dtype)
    return nodes.get(key) or nodes.setdefault(key, Expr(op, args, dtype))


def own_cost(x: Expr) -> int:
    op = x.op
    if isinstance(op, ops.Elementwise):
        if not x.buffers and x.dtype.kind != "f" and op.trivial:
            return 0
        return 1 if op.trivial else _COSTS.get(type(op), _FUNCTION_COST if is_function(op) else 1)
    if type(op) is Routine:
        return 2 * _FUNCTION_COST if x.args[0].value else 1
    return 1 if type(op) is Load else len(x.args) - 2 if type(op) is Pick else 0


def is_function(op: object) -> bool:
    """Whether this op takes a polynomial and not an instruction."""
    return isinstance(op, _FUNCTIONS)


def _limits(x: Expr) -> Range | None:
    match x.op, x.args:
        case Constant(), _:
            return int(x.value), int(x.value)
        case Known(_, limits), _:
            return limits
        case Axis(_, length), _:
            return 0, length - 1
        case Sum(offset, factors), terms:
            ends = [(n * y.limits[n < 0], n * y.limits[n > 0]) for n, y in zip(factors, terms)]  # noqa: B905
            return offset + sum(low for low, _ in ends), offset + sum(high for _, high in ends)
        case Pick() | ops.Select(), [_, *choices]:
            return min(y.limits[0] for y in choices), max(y.limits[1] for y in choices)
        case ops.Convert(), [y] if y.dtype.kind != "f":
            return y.limits
        case ops.Binary() as op, [a, b]:
            return range_of_pair(op, a.limits, b.limits)
    return None


# Leaves


def constant(number: Any, dtype: DType = INDEX) -> Expr:
    return node(Constant(np.asarray(number, dtype).tobytes()), (), dtype)


def truth(holds: bool) -> Expr:
    return constant(holds, BOOL)


def axis(label: int, length: int) -> Expr:
    return node(Axis(label, length), (), INDEX) if length > 1 else constant(0)


def new_axis(length: int) -> Expr:
    return axis(-next(_serials), length)


def length_of(x: Expr) -> int:
    return x.limits[1] + 1


def load(buffer: object, dtype: DType, index: Expr, guard: Expr | None = None) -> Expr:
    guard = guard or truth(True)
    return (
        constant(0, dtype) if guard is truth(False) else node(Load(buffer), (index, guard), dtype)
    )


# Affine sums


def terms_of(x: Expr) -> tuple[int, dict[Expr, int]]:
    """The offset of an index, and the factor of each of its terms."""
    if type(x.op) is Sum:
        return x.op.offset, dict(zip(x.args, x.op.factors, strict=True))
    return (x.limits[0], {}) if type(x.op) is Constant else (0, {x: 1})


def _wrapped(n: int) -> int:
    return (n + 2**63) % 2**64 - 2**63


def affine(offset: int, parts: Iterable[tuple[Expr, int]]) -> Expr:
    total: dict[Expr, int] = {}
    for part, scale in parts:
        shift, terms = terms_of(part)
        offset += shift * scale
        for x, n in terms.items():
            total[x] = _wrapped(total.get(x, 0) + n * scale)
    args, offset = tuple(sorted(filter(total.get, total), key=lambda x: x.serial)), _wrapped(offset)
    if not args:
        return constant(offset)
    if len(args) == 1 and not offset and total[args[0]] == 1:
        return args[0]
    return node(Sum(offset, tuple(total[x] for x in args)), args, INDEX)


def stride_along(index: Expr, along: Expr) -> int | None:
    """By how much `index` grows with each step along an axis. None if that varies."""
    terms = terms_of(index)[1]
    stride = terms.pop(along, 0)
    return None if any(along in x.axes for x in terms) else stride


def non_negative(x: Expr) -> Expr:
    low, high = x.limits
    return truth(low >= 0) if low >= 0 or high < 0 else node(NonNegative(), (x,), BOOL)


def is_cut(test: Expr) -> bool:
    """Whether this compares a position with a limit that is known only at run time."""
    if isinstance(test.op, ops.And):
        return any(map(is_cut, test.args))
    return type(test.op) is NonNegative and any(not x.axes for x in test.args[0].args)


def clamp(x: Expr, low: int, high: int) -> Expr:
    return apply(ops.Minimum(), apply(ops.Maximum(), x, constant(low)), constant(high))


def _compare_indices(direction: str, a: Expr, b: Expr) -> Expr | None:
    def is_safe(x: Expr) -> bool:
        return max(map(abs, x.limits)) < _SAFE // 4

    if is_safe(a) and a.axes and not is_safe(b) and not b.axes:
        b = clamp(b, a.limits[0] - 1, a.limits[1] + 1)
    elif is_safe(b) and b.axes and not is_safe(a) and not a.axes:
        a = clamp(a, b.limits[0] - 1, b.limits[1] + 1)
    if not (is_safe(a) and is_safe(b)):
        return None
    if direction not in ("EQ", "NE"):
        gap = a - b if direction[0] == "G" else b - a
        return non_negative(gap - int(direction[1] == "T"))
    gap = a - b
    if gap.buffers or not gap.axes and gap.limits[0] <= 0 <= gap.limits[1] and gap.value is None:
        return None
    equal = non_negative(gap) & non_negative(-gap)
    return equal if direction == "EQ" else ~equal


def _quotient(x: Expr, divisor: int) -> Expr | None:
    """For `x >= 0`: the terms that `divisor` divides are taken out of the division."""
    offset, terms = terms_of(x)
    rest = affine(offset % divisor, [(y, n) for y, n in terms.items() if n % divisor])
    if rest.limits[0] < 0:
        return None
    whole = affine(
        offset // divisor, [(y, n // divisor) for y, n in terms.items() if not n % divisor]
    )
    if rest.limits[1] < divisor:
        return whole
    return whole + node(ops.Divide(), (rest, constant(divisor)), INDEX)


def _on_indices(op: object, args: Sequence[Expr]) -> Expr | None:
    match op, args:
        case ops.Add() | ops.Subtract(), [a, b]:
            return affine(0, [(a, 1), (b, 1 if isinstance(op, ops.Add) else -1)])
        case ops.Negate(), [a]:
            return affine(0, [(a, -1)])
        case (ops.Multiply(), [Expr(Constant()) as n, x]) | (
            ops.Multiply(),
            [x, Expr(Constant()) as n],
        ):
            return affine(0, [(x, n.limits[0])])
        case ops.Compare(direction), [a, b]:
            return _compare_indices(direction, a, b)
        case ops.Divide(), [a, Expr(Constant()) as b] if a.limits[0] >= 0 < b.limits[0]:
            return _quotient(a, b.limits[0]) if a.limits[1] < _SAFE else None
        case ops.Maximum() | ops.Minimum(), [a, b]:
            for small, large in ((a, b), (b, a)):
                if small.limits[1] <= large.limits[0]:
                    return large if isinstance(op, ops.Maximum) else small
    return None


# Other ops


def _on_booleans(op: object, args: Sequence[Expr]) -> Expr | None:
    match op, args:
        case ops.Add() | ops.Maximum(), [a, b]:
            return a | b
        case ops.Multiply() | ops.Minimum(), [a, b]:
            return a & b
        case ops.And() | ops.Or(), [a, b]:
            for x, other in ((a, b), (b, a)):
                if x.value is not None:
                    return other if x.value == isinstance(op, ops.And) else x
            return a if a is b else None
        case ops.Not(), [Expr(NonNegative(), [x])]:
            return non_negative(-x - 1)
        case ops.Not(), [Expr(ops.Not(), [x])]:
            return x
    return None


def is_neutral(op: object, x: Expr) -> bool:
    """Whether `op(y, x)` is `y` for any `y`."""
    if (number := x.value) is None:
        return False
    if isinstance(op, ops.Add | ops.Subtract):
        is_exact = x.dtype.kind == "f" and not isinstance(op, ops.Loose)
        return bool(not number and (not is_exact or np.signbit(number) == isinstance(op, ops.Add)))
    has_identity = isinstance(op, ops.Multiply | ops.Maximum | ops.Minimum | ops.And | ops.Or)
    return has_identity and bool(number == ops.identity_of(op, x.dtype))  # type: ignore[arg-type]


def apply(op: ops.Elementwise, *args: Expr) -> Expr:
    if isinstance(op, ops.Select):
        return select(*args)
    first = args[0]
    dtype = op.dtype if isinstance(op, ops.Convert | ops.Bitcast) else first.dtype
    dtype = BOOL if isinstance(op, ops.Compare) else dtype
    if first.dtype == INDEX and (found := _on_indices(op, args)):
        return found
    if first.dtype == BOOL and (found := _on_booleans(op, args)):
        return found
    if all(type(x.op) is Constant for x in args) and not is_function(op):
        with np.errstate(all="ignore"):
            return constant(op.evaluate(*(np.asarray(x.value) for x in args)), dtype)
    if isinstance(op, ops.Binary):
        if is_neutral(op, args[1]):
            return first
        if op.commutative and is_neutral(op, first):
            return args[1]
    return node(op, args, dtype)


def select(condition: Expr, a: Operand, b: Operand) -> Expr:
    """One of `a` and `b` may be a number."""
    like = a if isinstance(a, Expr) else b
    assert isinstance(like, Expr)
    a, b = like.like(a), like.like(b)
    if a is b or condition.value is not None:
        return a if condition.value else b
    if a.dtype == BOOL and b is truth(False):
        return condition & a
    return node(ops.Select(), (condition, a, b), a.dtype)


def pick(index: Expr, *elements: Expr) -> Expr:
    if index.value is not None or len(set(elements)) == 1:
        return elements[min(max(index.limits[0], 0), len(elements) - 1)]
    return node(Pick(), (index, *elements), elements[0].dtype)


def convert(x: Expr, dtype: DType) -> Expr:
    return x if x.dtype == dtype else apply(ops.Convert(dtype), x)


def all_of(conditions: Iterable[Expr]) -> Expr:
    found = truth(True)
    for condition in conditions:
        found &= condition
    return found
