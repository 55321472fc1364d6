"""Kinks that cancel, as in `maximum(x, 0) + log1p(exp(-abs(x)))` or a Matérn kernel of a norm.

The elementwise ops around a kink are evaluated just beside it, at generic values of their other
operands: once as if every kink there were taken from the right, once from the left, and once by the
usual rules. Where the two sides agree to a higher order than the usual rules do, one side is used.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from zymase.ir import Array, Value, ops, types_of
from zymase.ir.autodiff.forward import push_forward
from zymase.ir.autodiff.smoothing.context import Context
from zymase.ir.builder import build, closure, inline
from zymase.ir.ops.conversion import is_correction
from zymase.ir.ops.tangent import Tangent, value_of
from zymase.ir.passes.simplify.smooth import is_nonnegative

_NEARBY = 40
_STEPS = np.array([0, 2.0**-8, 2.0**-9])
_IDENTICAL = 99
_LAYOUTS = ops.Reshape | ops.BroadcastInDim
_SUMS = ops.ReduceSum | ops.OrderedSum
_AFFINE = ops.Negate | ops.Add | ops.Subtract | ops.Multiply | ops.Divide

Node: TypeAlias = tuple[Any, ...]
"""An op and the positions of its operands, or None and a number, or None alone for any number."""


class _Neighbourhood(NamedTuple):
    values: list[Value]
    formula: tuple[Node, ...]

    def leading_to(self, end: int, starts: Sequence[int]) -> list[Value]:
        """The values on the ways from `starts` to `end`."""
        after, before = set(starts), {end}
        for n, (op, *operands) in enumerate(self.formula):
            after.update([n] * bool(op and after.intersection(operands)))
        for n in range(end, -1, -1):
            before.update(self.formula[n][1:] if n in before and self.formula[n][0] else ())
        return [self.values[n] for n in sorted(after & before)]


def _is_real_elementwise(y: Value) -> bool:
    """A test of the sign bit counts, as a comparison of the number with zero."""
    match y:
        case Value(ops.Bitcast(), [x]):
            return x.dtype.kind == "f" and y.dtype.kind == "i"
        case Value(ops.Compare("LT"), [Value(ops.Bitcast()) as bits, zero]) if zero.splat == 0:
            return _is_real_elementwise(bits)
    kinds = {x.dtype.kind for x in (y, *y.operands)}
    return isinstance(y.op, ops.Elementwise) and not y.op.needs_python and kinds <= set("fb")


def _keeps_terms(context: Context, y: Value) -> bool:
    """Whether `y` only adds up or lays out terms, so that one of them can stand for all."""
    if isinstance(y.op, _LAYOUTS):
        return y.dtype.kind in "fb"
    if isinstance(y.op, ops.Concatenate):
        while (reader := context.uses.only_reader(y)) and isinstance(reader.op, _LAYOUTS):
            (y,) = reader.results
        return bool(reader and isinstance(reader.op, _SUMS) and reader.results[0].size == 1)
    return isinstance(y.op, _SUMS | ops.DotGeneral) and y.dtype.kind == "f"


def _on_one_term(op: Any, operands: Sequence[Array]) -> Any:
    if isinstance(op, ops.DotGeneral):
        return operands[0] * operands[1]
    if isinstance(op, ops.Bitcast) or (isinstance(op, ops.Convert) and op.dtype.kind == "f"):
        return operands[0] * 1.0
    return (
        op.evaluate(*operands)
        if isinstance(op, ops.Elementwise)
        else functools.reduce(np.add, operands)
    )


def _neighbourhood(
    context: Context, inner: Sequence[Value], sources: Sequence[Value]
) -> _Neighbourhood:
    """Around `inner` kinks it goes on through sums, which are then evaluated for one term."""

    def passes(y: Value) -> bool:
        return _is_real_elementwise(y) or (bool(inner) and _keeps_terms(context, y))

    found, pending = dict.fromkeys(inner), [*inner, *sources]
    for x in pending:
        for reader in context.uses.readers(x):
            y = reader.results[0] if len(reader.results) == 1 else x
            if len(found) < _NEARBY and y not in (x, *found, *sources) and passes(y):
                found[y] = None
                pending.append(y)
    made = context.in_order(found)
    free = dict.fromkeys([*sources, *(x for y in made for x in y.operands if x not in found)])
    numbers = {x: n for n, x in enumerate([*free, *made])}
    leaves = [
        (None, np.bool_(x.splat or 0))
        if x.dtype.kind == "b"
        else (None,)
        if x.splat is None and not is_correction(x)
        else (None, float(x.splat or 0))
        for x in free
    ]
    return _Neighbourhood(
        [*numbers], (*leaves, *((y.op, *map(numbers.get, y.operands)) for y in made))
    )


def _gap(op: Any, operands: Sequence[Array]) -> Array | None:
    """What is zero at the op's kink."""
    if isinstance(op, ops.Abs | ops.Sign):
        return operands[0]
    has_kink = isinstance(op, ops.Maximum | ops.Minimum | ops.Compare)
    return operands[0] - operands[1] if has_kink and operands[0].dtype != bool else None


def _on_side(op: Any, side: float, a: Array, b: Any = 0) -> Any:
    """The smooth function that `op` is on one side of its kink. For 0, by the usual rule."""
    if isinstance(op, ops.Maximum | ops.Minimum):
        return (a + b) / 2 + (a - b) / 2 * (side if isinstance(op, ops.Maximum) else -side)
    if isinstance(op, ops.Compare):
        return op.evaluate(0 * a + (0 if op.direction in ("EQ", "NE") else side), 0 * a)
    return side * a if isinstance(op, ops.Abs) else side + 0 * a


def _evaluated(
    formula: Sequence[Node],
    moving: int,
    at: Any,
    sides: Mapping[int, float],
    known: Mapping[int, Array] = {},
) -> list[Array]:
    """Two sets of generic operands go along the first axis. The `known` nodes are overruled."""
    found: list[Array] = []
    for n, (op, *rest) in enumerate(formula):
        if op is None:
            generic = np.array([[0.625 + n % 5 / 4], [1.75 - n % 7 / 8]])
            found.append(
                (at if n == moving else rest[0] if rest else generic) + np.zeros((2, 3), bool)
            )
        elif n in sides:
            found.append(_on_side(op, sides[n], *(found[k] for k in rest)))
        else:
            found.append(_on_one_term(op, [found[k] for k in rest]))
        found[n] = known.get(n, found[n])
    return found


def _contact(a: Array, b: Array) -> int:
    """The lowest order of derivative in which they differ."""
    size, gaps = 1e-13 * (1 + abs(a).max()), abs(a * 1.0 - b)
    if not np.isfinite(gaps).all() or (gaps[:, 0] > size).any():
        return 0
    orders = np.where(gaps[:, 1] > size, np.log2(gaps[:, 1] / gaps[:, 2]), _IDENTICAL)
    return round(min(orders.min(), _IDENTICAL))


def _first_of(formula: Sequence[Node], chosen: Sequence[bool]) -> list[int]:
    """The chosen nodes that follow from no other."""
    found, later = [], set[int]()
    for n, (op, *operands) in enumerate(formula):
        if op and (chosen[n] or later.intersection(operands)):
            found += [n] * later.isdisjoint(operands)
            later.add(n)
    return found


@functools.lru_cache(maxsize=1024)
@np.errstate(all="ignore")
def _cancelling(formula: tuple[Node, ...], kink: int) -> tuple[dict[int, float], list[int]]:
    """The side of each kink that coincides with this one, and the nodes that need those sides."""

    def gaps(at: Any) -> dict[int, Any]:
        found = _evaluated(formula, 0, at, {})
        pairs = (
            (n, _gap(op, [found[k] for k in rest])) for n, (op, *rest) in enumerate(formula) if op
        )
        return {n: gap for n, gap in pairs if gap is not None}

    start, later, _ = gaps(np.array([1.0, 2, 2]))[kink].T
    point = (1 - start / (later - start))[:, None]
    around = gaps(point + _STEPS[1] * np.array([0, 1, -1]))
    tied = {
        n: np.sign(x[0])
        for n, x in around.items()
        if not x[:, 0].any() and (np.sign(x[0]) == np.sign(x[1])).all()
    }
    if kink not in tied:
        return {}, []
    ties, *sides = ({n: x[k] for n, x in tied.items()} for k in range(3))
    right, left = (_evaluated(formula, 0, point + _STEPS, each) for each in sides)
    ends: dict[int, Array] = {}
    while True:  # What was right by the usual rules may not be once a part of it is changed.
        triples = zip(_evaluated(formula, 0, point + _STEPS, ties, ends), right, left, strict=True)
        chosen = [0 < _contact(a, b) < _contact(b, c) and a.dtype != bool for a, b, c in triples]
        if not (more := _first_of(formula, chosen)):
            return {n: x[1] for n, x in tied.items() if x[1]}, [*ends]
        ends |= {n: right[n] for n in more}


def _one_sided(op: Any, side: float, a: Value, b: Value | None = None) -> Value:
    if isinstance(op, ops.Compare):
        assert b is not None
        if isinstance(a.op, ops.Bitcast):
            a, b = a.operands[0], ops.zeros(a.operands[0].type)
        holds = op.evaluate(np.array(side), np.array(0))
        return (
            op if op.direction in ("EQ", "NE") else ops.Compare(op.direction[0] + "TE"[int(holds)])
        )(a, b)
    is_above = ops.Compare("GE" if side > 0 else "GT")(a, ops.zeros(a.type) if b is None else b)
    if b is not None:
        return ops.select(
            (is_above if isinstance(op, ops.Maximum) else ~is_above & b.eq(b)) | a.ne(a), a, b
        )
    unit = ops.select(is_above, ops.full(a.type, 1), -1)
    return a * unit + 0 if isinstance(op, ops.Abs) else ops.select(a.eq(a), unit, np.nan)


def plan_kink(context: Context, y: Value) -> None:
    if not _is_real_elementwise(y) or y.dtype.kind != "f" or context.varied.isdisjoint(y.operands):
        return
    inner = {
        z for x in y.operands for z in context.behind(x, lambda z: isinstance(z.op, _AFFINE), 3)
    }
    sources = [
        x
        for z in context.in_order([*inner, y])
        for x in z.operands
        if x in context.varied and x not in inner
    ]
    near = _neighbourhood(context, [*context.in_order(inner), y], sources)
    sides, ends = _cancelling(near.formula, near.values.index(y))

    def smooth(end: int) -> Value:
        changed: dict[Value, Value] = {}
        for z in near.leading_to(end, [*sides]):
            if (n := near.values.index(z)) in sides:
                operands = (changed[x] if x in changed else context.new[x] for x in z.operands)
                changed[z] = _one_sided(z.op, sides[n], *operands)
            context.again([z], changed)
        return changed[z]

    for end in ends:
        context.planned.setdefault(near.values[end], functools.partial(smooth, end))


@functools.lru_cache(maxsize=1024)
@np.errstate(all="ignore")
def _even(formula: tuple[Node, ...]) -> list[int]:
    """The first nodes that have no linear term in the first, at zero. The second is its square."""
    needs_root = {0}
    for n, (op, *operands) in enumerate(formula[2:], 2):
        needs_root.update([n] * bool(op and needs_root.intersection(operands)))
    at_zero = _evaluated(formula, 0, 0.0, {})
    pairs = ((n, op, [at_zero[k] for k in rest]) for n, (op, *rest) in enumerate(formula) if op)
    ties = {n: 0 for n, op, xs in pairs if isinstance(op, ops.Compare) and not np.any(_gap(op, xs))}
    right, left = (_evaluated(formula, 0, way * _STEPS, ties) for way in (1, -1))
    return _first_of(
        formula,
        [
            n in needs_root and a.dtype != bool and _contact(a, b) > 1 and np.ptp(a, 1).any()
            for n, (a, b) in enumerate(zip(right, left, strict=True))
        ],
    )


def plan_norm(context: Context, r: Value) -> None:
    """At zero, an even function of `r` is its Taylor series in `r * r`, which is smooth."""
    (x,) = r.operands
    if r not in context.varied or not (
        x.dtype.kind == "c" if isinstance(r.op, ops.Abs) else is_nonnegative(x)
    ):
        return
    values, formula = _neighbourhood(
        context, [], [r, x if isinstance(r.op, ops.Sqrt) else Value(r.type)]
    )
    near = _Neighbourhood(values, (formula[0], (ops.Multiply(), 0, 0), *formula[2:]))

    def smooth(end: int) -> Value:
        chain, z = [y for y in near.leading_to(end, [0]) if y not in values[:2]], context.new[x]
        square = ops.real(z * ops.conj(z)) if isinstance(r.op, ops.Abs) else z
        is_zero, zero = z.eq(0), ops.zeros(r.type)
        y = context.again(
            chain,
            {r: ops.select(is_zero, 0, context.new[r]), values[1]: ops.select(is_zero, 0, square)},
        )
        slope, captured = closure(
            lambda at: [context.again(chain, {r: at, values[1]: at * at})], [r.type]
        )
        for order in range(1, context.order // 2 * 2 + 1):

            def next_slope(*xs: Value, slope: Any = slope) -> list[Value]:
                seeds = [Tangent(ops.full(r.type, 1)), *[None] * len(xs[1:])]
                return [value_of(push_forward(slope, xs, seeds)[1][0], y.type)]  # noqa: B023

            slope = build(next_slope, types_of([zero, *captured]))
            if order % 2 == 0:
                power = ops.convert(ops.integer_power(square, order // 2), y.dtype)
                y += ops.select(
                    is_zero,
                    inline(slope, [zero, *captured])[0] * (1 / math.factorial(order)) * power,
                    0,
                )
        return y

    for end in _even(near.formula):
        context.planned.setdefault(near.values[end], functools.partial(smooth, end))
