"""Enzyme's derivative ops."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from zymase.ir import Flags, Instruction, IRError, Value, Values, ops, types_of
from zymase.ir.analysis.activity import dependent_results
from zymase.ir.builder import build, inline
from zymase.ir.passes.calls import inline_calls
from zymase.runtime.mlir.node import Node, imports
from zymase.runtime.mlir.values import keyword


def _activities(node: Node, attribute: str) -> tuple[ops.Activity, ...]:
    known, given = {each.value: each for each in ops.Activity}, node[attribute]
    if not isinstance(given, tuple):
        raise IRError(f"{attribute} must be a list, as in [#enzyme.activity<enzyme_const>]")
    for name in map(keyword, given):
        if name not in known:
            raise IRError(f"{name} in {attribute} is not an activity. Use one of {list(known)}")
    return tuple(known[keyword(each)] for each in given)


@imports(ops.ForwardDiff.name, ops.AutoDiff.name)
def _derivative(node: Node, *operands: Value) -> Values:
    activities = _activities(node, "activity"), _activities(node, "ret_activity")
    width, strong_zero = node.get("width", 1), node.get("strong_zero", False)
    if type(width) is not int or not isinstance(strong_zero, bool):
        raise IRError("width must be an integer, and strong_zero must be true or false")
    fields = node.callee("fn"), *activities, width, strong_zero
    is_forward, any_mode = node.name == ops.ForwardDiff.name, "zymase.any_mode" in node
    op = (ops.ForwardDiff if is_forward else ops.AutoDiff)(*fields, any_mode=any_mode)
    takes, gives = op.callee.parameter_types, op.callee.result_types
    if (len(takes), len(gives)) == tuple(map(len, activities)):
        pairs = zip((*takes, *gives), (*op.activity, *op.ret_activity), strict=True)
        if any(not x.inexact and "const" not in each.value for x, each in pairs):
            return _with_integers(op, operands)
    return op.emit(*operands)


def _with_integers(op: ops.Derivative, operands: Values) -> Values:
    """Differentiate a twin of the callee, in which floats stand for the integers.

    As in Enzyme, a derivative flows through integer arithmetic, and not through a conversion.
    """
    callee, count = inline_calls(op.callee), len(op.callee.parameters)
    op.require(len(operands) == len(op.operand_slots), f"takes {len(op.operand_slots)} operands")
    primals, _ = op.split_operands(operands)
    op.require(types_of(primals) == callee.parameter_types, "the operands' types differ")
    active = ["const" not in each.value for each in op.activity]
    reaches = dependent_results(
        callee, [f and not x.type.inexact for f, x in zip(active, primals, strict=True)], False
    )
    pairs = zip(callee.results, op.ret_activity, reaches, strict=True)
    matters = any(
        flag and not y.type.inexact and "const" not in each.value for y, each, flag in pairs
    )

    def twin(*given: Value) -> list[Value]:
        triples = zip(given[count:], given[:count], active, strict=True)
        floats = {x: shadow for x, shadow, flag in triples if flag and not x.type.inexact}

        def visit(instruction: Instruction, inputs: list[Value]) -> Values:
            results, flags = instruction.op.emit(*inputs), [x in floats for x in inputs]
            op.require(not (matters and any(flags) and instruction.op.regions), _IN_A_LOOP)
            if any(flags) and (data := _data_operands(instruction.op, flags)):
                wide = [floats.get(x, _float(x)) if n in data else x for n, x in enumerate(inputs)]
                floats[results[0]] = instruction.op.emit(*wide)[0]
            return results

        pairs = zip(given[:count], given[count:], strict=True)
        results = inline(callee, [x if x.dtype == y.dtype else y for x, y in pairs], visit)
        return [floats.get(y, _float(y)) for y in results]

    wide = [_float(x) for x in primals]
    function = build(twin, types_of([*wide, *primals]), callee.name)
    derived = replace(op, callee=function, activity=(*op.activity, *[ops.Activity.CONST] * count))
    found = derived.apply([*wide, *primals], [*map(_float, op.split_operands(operands)[1])])
    results, shadows = inline(callee, primals), op.shadowed()[1]
    return [
        ops.convert(found[slot], shadows[slot.position].dtype)
        if slot.is_shadow
        else results[slot.position]
        for slot in op.result_slots
    ]


_IN_A_LOOP = "an active integer goes through a loop or a branch. Convert it to a float first"


def _float(x: Value) -> Value:
    return x if x.type.inexact else ops.convert(x, np.float64)


def _data_operands(op: ops.Op, varied: Flags) -> set[int]:
    """The operands of a sum, a product or a movement that are no indices. Else none."""
    data = {n for group in op.linear for n in range(len(varied))[group]}
    is_polynomial = not isinstance(op, ops.Convert | ops.Divide) and any(varied[n] for n in data)
    return data if is_polynomial else set()
