"""Finding the true elements of a mask in one pass, at a cost that follows how many there are."""

from __future__ import annotations

import numpy as np

from zymase.ir import INDEX, TensorType, Value, Values, ops
from zymase.runtime.native.code import Register
from zymase.runtime.native.frame import Frame
from zymase.runtime.native.instructions import compare, literal
from zymase.runtime.native.lowering import Tensors, lower
from zymase.runtime.native.tensors import in_memory
from zymase.runtime.native.unit import Access

_AT_ONCE = 64
_BYTE = np.dtype(np.uint8)


class Positions(ops.Op):
    """Takes `(x, mask)`, and gives `x` with the positions of the true elements at its front."""

    name = "zymase.positions"

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        return types[:1]


def as_positions(x: Value, updates: Value, points: Value) -> Values | None:
    """For a scatter of each true element's position to its rank among them."""
    match points:
        case Value(ops.Reshape(), [Value(ops.Select(), [mask, ranks, nowhere])]):
            if mask.size < _AT_ONCE or x.ndim != 1 or updates is not ops.iota([mask.size]):
                return None
        case _:
            return None
    match ranks:
        case Value(ops.Add(), [Value(ops.CumulativeSum(0, False), [ones]), less]):
            if ones.op == ops.Convert(INDEX) and ones.operands[0] is mask:
                return Positions().emit(x, mask) if less.splat == nowhere.splat == -1 else None
    return None


@lower.register
def _positions(op: Positions, frame: Frame, operands: Values, results: Values) -> Tensors:
    (x, mask), unit, code = operands, frame.unit, frame.unit.code
    flags = frame.in_order(mask)
    (found,) = frame.own([x], {x}.intersection(frame.dying))
    source, target, count = unit.memory.pointer(flags), unit.memory.pointer(found), code.variable(0)
    with code.count(0, mask.size, _AT_ONCE, is_final=True) as wanted:
        first = code.least(wanted, mask.size - _AT_ONCE)  # The last step goes over some again.
        at = code.at(source, first, "i8")
        loaded = code.load(f"<{_AT_ONCE} x i8>", at, f", align 1, !tbaa !{flags.tag}")
        bits = code.cast(
            "bitcast", compare(code, "NE", _BYTE, loaded, literal(0, _BYTE, _AT_ONCE)), "i64"
        )
        left = code.variable(code.binary("lshr", bits, code.binary("sub", wanted, first)))
        with code.repeat(is_final=True) as proceed:
            bits, rank = code.load("i64", left), code.load("i64", count)
            proceed(code.compare("ne", bits, 0))
            proceed(code.compare("slt", rank, x.size))
            lane = code.intrinsic("i64", "cttz.i64", bits, Register("i1", "true"))
            place = code.at(target, rank)
            code.store(code.binary("add", wanted, lane), place, f", align 1, !tbaa !{found.tag}")
            code.store(code.binary("add", rank, 1), count)
            code.store(code.binary("and", bits, code.binary("sub", bits, 1)), left)
    unit.draft.accesses += [Access(flags, None), Access(found, None)]
    unit.charge(mask.size / 16 + 2 * x.size)
    return [in_memory(found, x.type)]
