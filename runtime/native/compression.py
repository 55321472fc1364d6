"""Gathering what a mask selects in one pass, at a cost that follows how much that is."""

from __future__ import annotations

import numpy as np

from zymase.ir import INDEX, TensorType, Value, Values, ops
from zymase.runtime.native.code import Register, Word
from zymase.runtime.native.expressions import constant, new_axis, truth
from zymase.runtime.native.frame import LIGHT, Frame
from zymase.runtime.native.instructions import compare, literal
from zymase.runtime.native.lowering import Tensors, lower
from zymase.runtime.native.rewriting import walk
from zymase.runtime.native.tensors import SEVERAL, in_memory, indices
from zymase.runtime.native.unit import Access

_AT_ONCE, _UNROLLED = 64, 4
_BYTE = np.dtype(np.uint8)


class Compress(ops.Op):
    """Takes `(base, x, mask)`, and gives `base` with the selected rows of `x` at its front."""

    name = "zymase.compress"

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
                return (
                    Compress().emit(x, updates, mask) if less.splat == nowhere.splat == -1 else None
                )
    return None


def as_selected(x: Value, points: Value) -> Values | None:
    """For a gather at such positions, if it is open what comes after the last."""
    match points:
        case Value(ops.Reshape(), [Value(Compress(), [Value(ops.Blank()), every, mask])]):
            if (
                every is ops.iota(x.shape[:1])
                and x.size <= SEVERAL * mask.size
                and points.shape == (mask.size, 1)
            ):
                return Compress().emit(ops.Blank(x.type)(), x, mask)
    return None


@lower.register
def _compress(op: Compress, frame: Frame, operands: Values, results: Values) -> Tensors:
    (base, x, mask), unit, code = operands, frame.unit, frame.unit.code
    frame.readable(x, LIGHT)
    flags = frame.in_order(mask)
    (found,) = frame.own([base], {base}.intersection(frame.dying))
    source, count = unit.memory.pointer(flags), code.variable(0)
    read, written = new_axis(mask.size), new_axis(base.shape[0])
    row = [[*map(constant, at)] for at in np.ndindex(x.shape[1:])]
    parts = [part for at in row for part in frame[x].at([read, *at])]
    places = [place for at in row for place in indices(base.type, [written, *at])]
    unit.note_loads(walk(parts))
    tag = f", align 1, !tbaa !{flags.tag}"

    def copy(position: Register, step: Word) -> None:
        lanes = unit.lanes().at(read, position).at(written, rank := code.load("i64", count))
        for part, place, y in zip(parts, places, lanes.all(parts), strict=True):
            lanes.store(found, part.dtype, place, truth(True), y)
        code.store(code.binary("add", rank, step), count)

    with code.count(0, mask.size, _AT_ONCE, is_final=True) as wanted:
        first = code.least(wanted, mask.size - _AT_ONCE)  # The last step goes over some again.
        at = code.at(source, first, "i8")
        loaded = code.load(f"<{_AT_ONCE} x i8>", at, tag)
        bits = code.cast(
            "bitcast", compare(code, "NE", _BYTE, loaded, literal(0, _BYTE, _AT_ONCE)), "i64"
        )
        left = code.variable(code.binary("lshr", bits, code.binary("sub", wanted, first)))
        if isinstance(base.op, ops.Blank) and base.shape[0] >= mask.size:
            # Where many are selected, all are copied, and the next overwrites one that is not.
            is_dense = code.compare("sge", code.intrinsic("i64", "ctpop.i64", bits), _AT_ONCE // 2)
            with code.when(code.binary("and", is_dense, code.compare("eq", wanted, first))):
                with code.count(0, _AT_ONCE, _UNROLLED, is_final=True) as lane:
                    for n in range(_UNROLLED):
                        position = code.binary("add", code.binary("add", first, lane), n)
                        flag = code.load("i8", code.at(source, position, "i8"), tag)
                        copy(position, code.cast("zext", code.compare("ne", flag, 0), "i64"))
                code.store(0, left)
        with code.repeat(is_final=True) as proceed:
            bits = code.load("i64", left)
            proceed(code.compare("ne", bits, 0))
            proceed(code.compare("slt", code.load("i64", count), base.shape[0]))
            lane = code.intrinsic("i64", "cttz.i64", bits, Register("i1", "true"))
            copy(code.binary("add", wanted, lane), 1)
            code.store(code.binary("and", bits, code.binary("sub", bits, 1)), left)
    unit.draft.accesses += [Access(flags, None), Access(found, None)]
    unit.charge(mask.size / 16 + 2 * base.size)
    return [in_memory(found, base.type)]
