"""The product rule for the divergence of a field that is affine in a gradient: `div(k grad u)`.

The Hessian then stands alone, under a linear function, where its planner can see it.
"""

from __future__ import annotations

import itertools
from dataclasses import replace

from zymase.ir import Function, Instruction, Value, Values, ops, types_of
from zymase.ir.analysis.accesses import origin
from zymase.ir.analysis.activity import dependents
from zymase.ir.autodiff.forward import push_forward
from zymase.ir.batching import vectorize
from zymase.ir.builder import build, inline
from zymase.ir.ops import Activity, Slot
from zymase.ir.ops.tangent import Tangent, value_of
from zymase.ir.passes.dead_code import remove_dead_code

_LONGEST = 16


def _gradient_behind(y: Value) -> Value | None:
    """The derivative that `y` is made from by a few ops, other than by reading it."""
    pending = [y]
    for x in itertools.islice(pending, _LONGEST):
        if isinstance(x.op, ops.AutoDiff) and x.op.result_slots[x.index].is_shadow:
            return None if origin(y)[0] is x or x.size < 3 else x
        pending += x.operands if isinstance(x.op, ops.SingleOp) else ()
    return None


def _is_affine(function: Function) -> bool:
    """In its last parameter."""
    count = len(function.parameters)
    varied = dependents(function, [n == count - 1 for n in range(count)], smooth=False)
    flags = ((each.op, [x in varied for x in each.operands]) for each in function.instructions)
    return all(op.linear_operands(own) for op, own in flags if any(own))


def by_product_rule(op: ops.ForwardDiff, operands: Values, slot: Slot) -> Value | None:
    """The result in `slot`, if the callee's is affine in a gradient."""
    callee, y = op.callee, op.callee.results[slot.position]
    if op.has_effects or (gradient := _gradient_behind(y)) is None:
        return None

    def given_gradient(*arguments: Value) -> Values:
        def visit(instruction: Instruction, xs: list[Value]) -> Values | None:
            if gradient not in instruction.results:
                return None
            pairs = zip(instruction.results, instruction.op.emit(*xs), strict=True)
            return [arguments[-1] if old is gradient else new for old, new in pairs]

        return inline(callee.returning([y]), arguments[:-1], visit)

    inner = remove_dead_code(callee.returning([gradient]))
    outer = remove_dead_code(
        build(given_gradient, [*callee.parameter_types, gradient.type], callee.name)
    )
    if not _is_affine(outer):
        return None
    primals, seeds = op.split_operands(operands)
    op, own = replace(op, ret_activity=(Activity.DUP_NO_NEED,)), Slot(0, True)
    hessian = replace(op, callee=inner).apply(primals, seeds)[own]
    primals += inline(inner, primals)
    direct = replace(op, callee=outer, activity=(*op.activity, Activity.CONST))

    def carried(*arguments: Value) -> list[Value]:
        tangents = [*[None] * (len(primals) - 1), Tangent(arguments[-1])]
        return [value_of(push_forward(outer, arguments[:-1], tangents)[1][0], y.type)]

    linear = remove_dead_code(build(carried, [*types_of(primals), gradient.type]))
    (rest,) = vectorize(
        linear, op.width, [*[False] * len(primals), True], [*primals, hessian], [True]
    )
    return ops.LooseAdd()(direct.apply(primals, seeds)[own], rest)
