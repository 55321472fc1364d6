"""Expanding the enzyme ops, innermost first."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from zymase.ir import Flags, Function, Instruction, TensorType, Value, Values, ops
from zymase.ir.autodiff import loop_adjoint
from zymase.ir.autodiff.forward import push_forward
from zymase.ir.autodiff.plan.jacobians import expand_jacobians
from zymase.ir.autodiff.plan.mapped_sums import sum_mapped_derivatives
from zymase.ir.autodiff.reverse import pull_back
from zymase.ir.autodiff.smoothing.rewriting import smoothed
from zymase.ir.autodiff.smoothing.spectra import depth_of, with_close_values
from zymase.ir.autodiff.wide.factor import factor_out
from zymase.ir.autodiff.wide.sweeps import Sweep
from zymase.ir.batching import vectorize
from zymase.ir.builder import build, inline, replay, replay_nested
from zymase.ir.ops import Slot
from zymase.ir.ops.tangent import Tangent, value_of, zeros_are_strong
from zymase.ir.passes.calls import inline_calls
from zymase.ir.passes.driver import rewrite
from zymase.ir.passes.finish_rules import finish_rules
from zymase.ir.passes.simplify import smooth
from zymase.ir.remarks import remark

Pass: TypeAlias = Callable[[Function], Function]


def differentiate(
    function: Function, post_passes: Pass, structured: bool = False, has_room: bool = False
) -> Function:
    """A function without enzyme ops, and whose only calls are shared ones.

    Each generated function goes through `post_passes` before an outer derivative sees it. If
    `structured`, wide derivatives make use of what is known of their seeds and their readers.
    `has_room` says that memory is free until it is written, as it is in a kernel.
    """
    with ops.sums_are_loose():
        expander = Expander(post_passes, structured, depth_of(function))
        return _drop_markers(finish_rules(expander.expand(with_close_values(function), has_room)))


def _drop_markers(function: Function) -> Function:
    return replay_nested(
        function,
        lambda region: region.contains(ops.IgnoreDerivatives),
        lambda each, operands: operands if isinstance(each.op, ops.IgnoreDerivatives) else None,
    )


class Expander:
    def __init__(self, post_passes: Pass, structured: bool, order: int) -> None:
        """`order` bounds the number of derivatives that are taken of any code."""
        self._structured, self._order = structured, order
        self._sweeps: dict[ops.Derivative, Sweep] = {}
        self._post_passes = post_passes
        self._generated: dict[object, Function] = {}

    def expand(self, function: Function, has_room: bool = False) -> Function:
        if not function.contains(ops.EnzymeOp | ops.Call):
            return function
        if self._structured:
            function = expand_jacobians(function, self)
            function = sum_mapped_derivatives(function, self)
        return replay(function, functools.partial(self._visit, has_room=has_room))

    def sweep(self, op: ops.Derivative) -> Sweep:
        op = replace(op, width=1, callee=inline_calls(op.callee))
        if op not in self._sweeps:
            primals, shadows = op.callee.parameter_types, op.shadowed()[0]
            types = [(shadows if is_shadow else primals)[n] for n, is_shadow in op.operand_slots]
            takes = [slot.is_shadow for slot in op.operand_slots]
            gives = [slot.is_shadow for slot in op.result_slots]
            self._sweeps[op] = self.sweep_of(self._derivative(op, types), takes, gives)
        return self._sweeps[op]

    def sweep_of(self, function: Function, takes: Flags, gives: Flags) -> Sweep:
        function = self._callee(inline_calls(function))
        if self._structured:
            function = self._post_passes(factor_out(function, takes))
        return Sweep(function, takes, gives)

    def _visit(
        self, instruction: Instruction, operands: list[Value], has_room: bool
    ) -> Values | None:
        match op := instruction.op:
            case ops.SharedCall():
                return replace(op, callee=self._callee(op.callee)).emit(*operands)
            case ops.Call():
                return inline(
                    op.callee, operands, functools.partial(self._visit, has_room=has_room)
                )
            case ops.Derivative():
                mode = "forward" if isinstance(op, ops.ForwardDiff) else "reverse"
                plan = f"derivative by {mode} mode" + f", {op.width} directions at once" * (
                    op.width > 1
                )
                remark(plan, plan)
                has_room = has_room and op.callee.contains(ops.Loop)
                return inline(self._derivative(op, [x.type for x in operands], has_room), operands)
            case ops.Batch():
                return self._batch(self._callee(op.callee), op.batch_shape, operands)
            case ops.RegionOp():
                return op.with_regions(*map(self.expand, op.regions)).emit(*operands)
        return None

    def _callee(self, function: Function) -> Function:
        if function not in self._generated:
            expanded = self.expand(function)
            self._generated[function] = (
                function if expanded is function else self._post_passes(expanded)
            )
        return self._generated[function]

    def _derivative(
        self, op: ops.Derivative, types: Sequence[TensorType], has_room: bool = False
    ) -> Function:
        if (key := (op, has_room)) not in self._generated:
            body = self._narrow(op, has_room) if op.width == 1 else self._wide(op)
            function = build(body, types, f"d_{op.callee.name}")
            if (
                self._structured
                and self._order > 2
                and op.width == 1
                and isinstance(op, ops.ForwardDiff)
            ):
                # An activation then has one factor for each order, which all directions share.
                function = factor_out(function, [slot.is_shadow for slot in op.operand_slots])
            self._generated[key] = self._post_passes(function)
        return self._generated[key]

    def _wide(self, op: ops.Derivative) -> ops.Body:
        """The derivative of width one, batched over its shadows."""
        sweep = self.sweep(op)
        return lambda *xs: vectorize(sweep.function, op.width, sweep.takes, xs, sweep.gives)

    def _narrow(self, op: ops.Derivative, has_room: bool) -> ops.Body:
        callee = rewrite(self._callee(op.callee), smooth.before_derivatives)
        constant = (ops.Activity.CONST, ops.Activity.CONST_NO_NEED)
        callee = smoothed(callee, [each not in constant for each in op.activity], self._order)
        seeded, derived = op.shadowed()
        wanted = [Slot(n, True) in set(op.result_slots) for n in range(len(derived))]

        def body(*operands: Value) -> list[Value]:
            primals, _ = op.split_operands(operands)
            pairs = zip(op.operand_slots, operands, strict=True)
            given = {slot.position: Tangent(x) for slot, x in pairs if slot.is_shadow}
            seeds = [given.get(n) for n in range(len(seeded))]
            with zeros_are_strong(op.strong_zero):
                if isinstance(op, ops.ForwardDiff):
                    results, shadows = push_forward(callee, primals, seeds, wanted)
                else:
                    token = loop_adjoint.has_room.set(has_room)
                    try:
                        results, shadows = pull_back(callee, primals, wanted, seeds, True)
                    finally:
                        loop_adjoint.has_room.reset(token)
            return [
                value_of(shadows[n], derived[n]) if is_shadow else results[n]
                for n, is_shadow in op.result_slots
            ]

        return body

    def _batch(self, callee: Function, shape: tuple[int, ...], operands: Values) -> Values:
        if not shape:
            return inline(callee, operands)
        if len(shape) > 1:
            inner = [x.type.with_shape(x.shape[1:]) for x in operands]
            callee = build(lambda *xs, whole=callee: self._batch(whole, shape[1:], xs), inner)
        rows = [_repeated_row(operand) for operand in operands]
        arguments = [x if row is None else row for x, row in zip(operands, rows, strict=True)]
        batched = [row is None for row in rows]
        return vectorize(callee, shape[0], batched, arguments, [True] * len(callee.results))


def _repeated_row(x: Value) -> Value | None:
    """What `x` repeats along its leading axis. `enzyme.batch` has no other way to share a value."""
    source = ops.as_broadcast(x)
    if source is None or 0 in source[1]:
        return None
    return ops.broadcast(source[0], x.shape[1:], [axis - 1 for axis in source[1]])
