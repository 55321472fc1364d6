"""Adding up derivatives as early as linearity allows.

In `u_xx + u_yy`, the two second derivatives go through the same products, layer by layer. Since
`L(a) + L(b)` is `L(a + b)`, one sum can go through in their place. That holds at any order.
"""

from __future__ import annotations

import collections
import functools
from typing import TypeAlias

from zymase.ir import Function, Instruction, Op, Value, Values, ops
from zymase.ir.analysis.arithmetic import arithmetic
from zymase.ir.analysis.uses import Uses
from zymase.ir.builder import Builder, Environment, inline
from zymase.ir.ops.arithmetic import Loose
from zymase.ir.passes.dead_code import remove_dead_code

Term: TypeAlias = tuple[Value, tuple[Value, ...]]
"""A value, and the scalars that it is multiplied by."""
Terms: TypeAlias = dict[Term, float]
_Map: TypeAlias = tuple[Op, int, tuple[Value, ...], object]
"""A linear map: an op, the operand that it is applied to, the other operands, and the type."""

_DEEPEST = 200


def _scalar(x: Value) -> Value | None:
    source = (x, ()) if not x.ndim else ops.as_broadcast(x)
    return source[0] if source and not source[0].ndim else None


class _Sum:
    """One of the user's sums. Only what would die with it is rewritten."""

    def __init__(self, root: Value, uses: Uses, derived: set[Value]) -> None:
        self._derived, self._own = derived, {root}
        left, pending = dict[Value, int](), [root]
        for y in pending:
            for x in dict.fromkeys(y.operands):
                left[x] = left.get(x, len(uses.positions(x)) + (x in uses.returned)) - 1
                if not left[x] and isinstance(x.op, ops.SingleOp):
                    self._own.add(x)
                    pending.append(x)
        self._emitted: dict[object, Value] = {}
        self._is_outermost = True
        """Further in, a scalar is a factor that terms may share, and not a weight."""
        self.flattened: set[Value] = set()
        """The sums and multiples that it is made of."""
        self.terms = self._flattened({(root, ()): 1})

    def _flattened(self, given: Terms) -> Terms:
        terms: Terms = collections.defaultdict(float)
        pending = list(given.items())
        for (y, scalars), number in pending:
            parts: list[tuple[Value, tuple[Value, ...], float]] = []
            if y not in self._own or y not in self._derived or len(pending) > 50 * _DEEPEST:
                pass
            elif isinstance(y.op, ops.Add | ops.Subtract | ops.Negate):
                signs = [1, 1] if isinstance(y.op, ops.Add) else [1, -1][-len(y.operands) :]
                parts = [(x, (), sign) for x, sign in zip(y.operands, signs, strict=True)]
            elif isinstance(y.op, ops.Multiply):
                for x, factor in y.operands, y.operands[::-1]:
                    if factor.splat is not None and 1e-30 < abs(factor.splat) < 1e30:
                        parts = [(x, (), float(factor.splat))]
                    elif self._is_outermost and factor not in self._derived and not parts:
                        parts = [(x, (c,), 1)] if (c := _scalar(factor)) is not None else []
            self.flattened.update([y] * bool(parts))
            pending += [((x, scalars + more), number * n) for x, more, n in parts]
            if not parts and y.splat != 0:
                terms[y, scalars] += number
        return terms

    def _maps(self, y: Value) -> list[_Map]:
        if y not in self._own or y not in self._derived or y.op is None:
            return []
        count = len(y.operands)
        return [
            (y.op, n * (y.op != ops.Multiply()), (*y.operands[:n], *y.operands[n + 1 :]), x.type)
            for n, x in enumerate(y.operands)
            if x.dtype == y.dtype and y.operands.count(x) == 1
            if (group := y.op.linear_operands([k == n for k in range(count)]))
            and all(k == n or y.operands[k].splat == 0 for k in group)
        ]

    def shared(self, terms: Terms) -> list[tuple[_Map, Terms]]:
        """Take out of `terms` those that are one map of different values."""
        members: dict[_Map, list[Term]] = collections.defaultdict(list)
        for term in terms:
            for each in self._maps(term[0]):
                members[each].append(term)
        groups = []
        for each, group in sorted(members.items(), key=lambda pair: -len(pair[1])):
            if len(group := [term for term in group if term in terms]) > 1:
                inner: Terms = collections.defaultdict(float)
                for y, scalars in group:
                    (x,) = (x for x in y.operands if x not in each[2])
                    inner[x, scalars] += terms.pop((y, scalars))
                groups.append((each, inner))
        return groups

    def emit(self, terms: Terms, new: Environment, depth: int = 0) -> Value:
        type, terms = next(iter(terms))[0].type, self._flattened(terms)
        self._is_outermost, unit = False, next(iter(terms.values()), 1) or 1
        terms = {term: number / unit for term, number in terms.items()}
        if (key := frozenset(terms.items())) not in self._emitted:
            parts: list[Value] = []
            for (op, n, others, _), inner in self.shared(terms) if depth < _DEEPEST else ():
                operands = new.read(others)
                operands.insert(n, self.emit(inner, new, depth + 1))
                parts += op.emit(*operands)
            for (y, scalars), number in terms.items():
                factor = functools.reduce(
                    ops.Multiply(), new.read(scalars), ops.constant(number, y.dtype)
                )
                parts.append(new[y] * ops.broadcast_to(factor, y.shape))
            self._emitted[key] = functools.reduce(ops.LooseAdd(), parts or [ops.zeros(type)])
        return self._emitted[key] * unit


def _is_users_sum(y: Value) -> bool:
    return type(y.op) in (ops.Add, ops.Subtract) and y.dtype.kind == "f"


def share_sums(function: Function) -> Function:
    if not (function.contains(Loose) and function.contains(ops.DotGeneral)):
        return function
    derived = set[Value]()
    for op, operands, results, _ in function.instructions:
        if isinstance(op, Loose) or not derived.isdisjoint(operands):
            derived.update(results)
    ends = (y for each in reversed(function.instructions) for y in each.results)
    roots = [y for y in ends if _is_users_sum(y) and derived.issuperset(y.operands)]
    if not roots:
        return function
    uses, sums, inside = Uses(function), dict[Value, _Sum](), set[Value]()
    for y in roots:
        if y not in inside:
            inside.update((found := _Sum(y, uses, derived)).flattened)
            if found.shared(dict(found.terms)):
                sums[y] = found
    if not sums:
        return function
    new = Environment()

    def visit(instruction: Instruction, operands: list[Value]) -> Values:
        op, _, results, _ = instruction
        found = sums.get(results[0]) if results else None
        emitted = [found.emit(found.terms, new)] if found else op.emit(*operands)
        new.bind(results, emitted)
        return emitted

    with Builder() as builder:
        new.bind(function.parameters, given := builder.parameters(function.parameter_types))
        result = remove_dead_code(builder.finish(inline(function, given, visit), function.name))
    return result if arithmetic(result) < 0.95 * arithmetic(function) else function
