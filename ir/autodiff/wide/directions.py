"""Batching a derivative over its directions.

Unlike plain batching it keeps tangents compressed where it can. If only the sum over the directions
is wanted, it sums as early as linearity allows.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

from zymase.ir import Flags, Function, Instruction, Value, Values, ops
from zymase.ir.analysis.activity import dependents, region_sources
from zymase.ir.autodiff.wide.layers import LayerRules, Layers, total
from zymase.ir.batching import vectorize
from zymase.ir.builder import inline


class _Needs(NamedTuple):
    varied: set[Value]
    """The values that differ between the directions."""
    apart: set[Value]
    """Those that are needed for each direction."""
    collapsed: set[Value]
    """Those of which only the sum is computed."""
    layered: dict[Value, Layers]
    """Those that have been emitted as layers too. What is not read of either form dies."""


def _needs(function: Function, takes: Flags, gives_apart: Flags) -> _Needs:
    varied = dependents(function, takes, smooth=False)
    apart, collapsed = set(compress(function.results, gives_apart)), set[Value]()
    for op, operands, results, _ in reversed(function.instructions):
        flags = [x in varied for x in operands]
        wanted = [y in apart or not y.type.inexact for y in results]
        if not any(flags):
            continue
        if isinstance(op, ops.For) and (inner := _loop_needs(op, flags, wanted)):
            states = zip(results, op.body.parameters[op.state], strict=True)
            collapsed.update(y for y, x in states if y in varied and x not in inner.apart)
            pairs = zip(operands, op.body.parameters, strict=True)
            apart.update(operand for operand, x in pairs if x in inner.apart)
            continue
        is_sum, linear = wanted == [False], _summable(op, flags, operands)
        if is_sum and (linear or isinstance(op, ops.DotGeneral)):
            collapsed.update(results)
        if not (is_sum and linear):
            apart.update(operands)
    return _Needs(varied, apart, collapsed, {})


def _summable(op: ops.Op, varied: Flags, operands: Values) -> range:
    """The operands that can be summed over the directions before `op` and not after it."""
    linear = op.linear_operands(varied)
    return linear if all(operands[n].type.inexact for n in linear) else range(0)


def _loop_needs(op: ops.For, flags: Flags, wanted: Flags) -> _Needs | None:
    """The needs of the loop's body. None if the trip count differs between the directions."""
    if flags[0]:
        return None
    takes, state = region_sources(op, flags, smooth=False), op.body.parameters[op.state]
    while True:
        needs = _needs(op.body, takes, wanted)
        needs.apart.update(compress(state, wanted))
        if (now := [x in needs.apart for x in state]) == wanted:
            break
        wanted = now
    invariants = op.body.parameters[op.state.stop :]
    needs.apart.update(invariants)
    needs.collapsed.update(x for x in state if x in needs.varied and x not in needs.apart)
    return needs


def is_polynomial(function: Function, takes: Flags) -> bool:
    """Whether the flagged parameters meet only in products that `Directions` sees."""
    varied = dependents(function, takes, smooth=False)
    for op, operands, _, _ in function.instructions:
        flags = [x in varied for x in operands]
        if isinstance(op, ops.For) and not flags[0]:
            if not is_polynomial(op.body, region_sources(op, flags, smooth=False)):
                return False
        elif any(flags) and not (op.linear_operands(flags) or isinstance(op, _PRODUCTS)):
            return False
    return True


_PRODUCTS = ops.Multiply | ops.DotGeneral


@dataclass(frozen=True)
class Directions:
    width: int
    summed: bool
    weights: Value | None = None
    """A vector weighs the sum. A symmetric matrix is for a function that is quadratic in the
    direction: it gives the weighted sum of the bilinear form over all pairs of directions."""

    def _weighed(self, x: Value) -> Value:
        if self.weights is None or self.weights.ndim == 2:
            return x
        return x * ops.broadcast(ops.convert(self.weights, x.dtype), x.shape, [0])

    def _mixed(self, x: Value) -> Value:
        assert self.weights is not None
        labels = range(x.ndim)
        weights = ops.convert(self.weights, x.dtype)
        return ops.contract(weights, [0, -1], x, [-1, *labels[1:]], labels)

    def run(
        self,
        function: Function,
        takes: Flags,
        gives: Flags,
        arguments: Values,
        layered: Mapping[Value, Layers] | None = None,
    ) -> list[Value]:
        """The flagged parameters have a leading axis, and so have the results unless `summed`.

        `layered` has another form for some of those parameters, which is used where it saves work.
        """
        needs = _needs(function, takes, [not self.summed] * len(gives))
        needs.layered.update(layered or {})
        results = self._emit(function, needs, arguments)
        return [
            self._widened(needs, old, new, self.summed) if flag else new
            for old, new, flag in zip(function.results, results, gives, strict=True)
        ]

    def _widened(self, needs: _Needs, old: Value, new: Value, summed: bool = True) -> Value:
        """`new` for each direction, or summed over them."""
        if not summed:
            return new if old in needs.varied else ops.repeated(new, self.width)
        if old not in needs.varied:
            if new.splat == 0 or self.weights is None:
                return new if new.splat == 0 else new * self.width
            return ops.reduce_sum(self._weighed(ops.repeated(new, self.width)), [0])
        if old in needs.collapsed:
            return new
        if old in needs.layered and self.weights is None:
            return total(needs.layered[old])
        return ops.reduce_sum(self._weighed(new), [0])

    def _emit(self, function: Function, needs: _Needs, arguments: Values) -> list[Value]:
        def visit(instruction: Instruction, operands: list[Value]) -> Values | None:
            op, old, results, _ = instruction
            flags = [x in needs.varied for x in old]
            if not any(flags):
                return None
            if isinstance(op, ops.For):
                wanted = [y in needs.apart or not y.type.inexact for y in results]
                if inner := _loop_needs(op, flags, wanted):
                    return self._loop(instruction, needs, inner, operands)
            if isinstance(op, _PRODUCTS) and all(flags) and self.weights is not None:
                if self.weights.ndim == 2:
                    operands = [operands[0], self._mixed(operands[1])]
                if results[0] in needs.collapsed:
                    operands = [operands[0], self._weighed(operands[1])]
                elif self.weights.ndim == 2:
                    return op.vectorize(self.width, flags, operands)
            if results and results[0] in needs.collapsed:
                sum_of = functools.partial(self._widened, needs)
                return _summed(instruction, flags, operands, sum_of)
            if (dense := self._by_layers(instruction, needs, operands)) is not None:
                return [dense]
            if not op.regions:
                return op.vectorize(self.width, flags, operands)
            parameters = tuple(Value(x.type) for x in old)
            alone = Function(parameters, [instruction._replace(operands=parameters)], results)
            return vectorize(
                alone, self.width, flags, operands, [y in needs.varied for y in results]
            )

        return inline(function, arguments, visit)

    def _by_layers(self, instruction: Instruction, needs: _Needs, operands: Values) -> Value | None:
        """Note the layers of the result, if it has any. Gives it too, if they lead there sooner."""
        op, old, results, _ = instruction
        rules, layered = LayerRules(self.width), needs.layered
        if isinstance(op, ops.ScatterAdd) and old[1] in layered and old[2] not in needs.varied:
            before = self._widened(needs, old[0], operands[0], summed=False)
            return rules.added_at(op, before, layered[old[1]], operands[2])
        if not isinstance(op, ops.SingleOp) or any(x not in layered for x in needs.varied & {*old}):
            return None
        given = [layered.get(*pair) for pair in zip(old, operands, strict=True)]
        layers, dense = rules.through(op, given, results[0].type)
        if layers is not None:
            layered[results[0]] = layers
        return dense

    def _loop(
        self, instruction: Instruction, outer: _Needs, inner: _Needs, operands: Values
    ) -> list[Value]:
        op = instruction.op
        assert isinstance(op, ops.For)

        def as_state(needs: _Needs, old: Values, new: Values) -> list[Value]:
            return [
                self._widened(needs, a, b, x in inner.collapsed) if x in inner.varied else b
                for x, a, b in zip(op.body.parameters[op.state], old, new, strict=True)
            ]

        def step(*now: Value) -> list[Value]:
            arguments = [*now, *operands[op.state.stop :]]
            after = self._emit(op.body, inner, arguments)
            return as_state(inner, op.body.results, after)

        state = as_state(outer, instruction.operands[op.state], operands[op.state])
        return ops.loop_like(op, operands, step, state)


def _summed(
    instruction: Instruction,
    varied: Flags,
    operands: Values,
    sum_of: Callable[[Value, Value], Value],
) -> Values:
    op = instruction.op
    if linear := _summable(op, varied, operands):
        pairs = enumerate(zip(instruction.operands, operands, strict=True))
        return op.emit(*(sum_of(old, x) if n in linear else x for n, (old, x) in pairs))
    assert isinstance(op, ops.DotGeneral)
    left, right, result = op.labels(*(x.ndim for x in instruction.operands))
    return [ops.contract(operands[0], [-1, *left], operands[1], [-1, *right], result)]
