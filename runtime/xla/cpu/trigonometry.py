"""Sines and cosines from arithmetic that XLA vectorises.

It takes its own for cheap, and computes them again in every fusion that reads them: in a nested
derivative, dozens of times. In older versions they also go through the C library one by one. The
branch that leaves huge angles to XLA ends the repeats, since nothing is fused across it.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

import jax
import numpy as np

from zymase.ir import Function, Instruction, Value, Values, ops
from zymase.runtime.xla.regions import revised

_OWN_ARE_VECTORISED = jax.__version_info__ >= (0, 12)
"""Then only the repeats are worth saving."""
_WORTH_A_BRANCH = 2048
"""The fewest evaluations saved that make up for the test and the branch. In a loop, fewer do."""
_MOST_BRANCHES = 16
"""Each takes XLA tens of milliseconds to compile."""
_MOST_REPEATS = 1024
_NOT_VECTORISED = (ops.DynamicUpdateSlice, ops.Pad, ops.Concatenate)
"""What is fused into these is done one element at a time, which counts as doing it twice."""

_QUARTER_TURN = Fraction("1.570796326794896619231321691639751442098584699687552910487472296154")
_PIECE_BITS = 33
_LARGEST_ANGLE = 2.0 ** (53 - _PIECE_BITS)
"""Up to here, a whole number of quarter turns times a piece of one is exact."""
_LAST_POWER = {"float32": 11, "float64": 17}
"""Where Taylor's series has converged, within an eighth of a turn of zero."""


def _pieces(number: Fraction, count: int) -> list[float]:
    """Floats that add up to `number`, each with so few bits that its multiples are exact."""
    pieces = []
    for _ in range(count):
        mantissa, exponent = math.frexp(number)
        pieces.append(math.ldexp(round(mantissa * 2**_PIECE_BITS), exponent - _PIECE_BITS))
        number -= Fraction(pieces[-1])
    return pieces


_PIECES = _pieces(_QUARTER_TURN, 4)


def _series(square: Value, powers: range) -> Value:
    """The terms of these powers in the sine or the cosine, over the lowest power."""
    last, *others = ((-1) ** (n // 2) / math.factorial(n) for n in reversed(powers))
    total = ops.full(square.type, last)
    for coefficient in others:
        total = total * square + coefficient
    return total


def _wave(op: ops.Op, x: Value) -> Value:
    """The sine or the cosine of moderate angles, to within two units in the last place."""
    rest, last = ops.convert(x, np.float64), _LAST_POWER[x.dtype.name]
    quarters = ops.RoundEven()(rest * float(1 / _QUARTER_TURN))
    for piece in _PIECES:
        rest -= quarters * piece
    square = rest * rest
    sine = rest + rest * square * _series(square, range(3, last + 1, 2))
    cosine = 1 + square * _series(square, range(2, last, 2))
    if isinstance(op, ops.Cos):
        quarters += 1
    quadrant = quarters - 4 * ops.Floor()(quarters * 0.25)
    y = ops.select(quadrant.eq(1) | quadrant.eq(3), cosine, sine)
    y = ops.convert(ops.select(quadrant >= 2, -y, y), x.dtype)
    return y if isinstance(op, ops.Cos) else ops.select(x.eq(0), x, y)  # Zero keeps its sign.


def _waves(kinds: Sequence[ops.Op], x: Value) -> list[Value]:
    is_huge = ops.reduce(ops.ReduceOr, ops.Abs()(x) > _LARGEST_ANGLE)
    with ops.sums_are_loose():
        return ops.branch(
            is_huge, lambda: [op.emit(x)[0] for op in kinds], lambda: [_wave(op, x) for op in kinds]
        )


def _evaluations(function: Function) -> Counter[Value]:
    """About how many elements of each value XLA computes, over all the fusions that hold it."""
    counts = Counter({y: y.size for y in function.results})
    for op, operands, results, _ in reversed(function.instructions):
        for x in set(operands):
            if isinstance(op, ops.Elementwise | ops.View):
                counts[x] = min(counts[x] + counts[results[0]], _MOST_REPEATS * x.size)
            else:
                counts[x] += x.size * (2 if isinstance(op, _NOT_VECTORISED) else 1)
    return counts


def _worth_vectorising(function: Function, is_repeated: bool) -> dict[Value, list[ops.Op]]:
    """The sines and cosines to take over, by their angle."""
    counts, work = _evaluations(function), Counter[Value]()
    found: dict[Value, list[ops.Op]] = {}
    for op, operands, results, _ in function.instructions:
        if isinstance(op, ops.Sin | ops.Cos) and (x := operands[0]).dtype.name in _LAST_POWER:
            found.setdefault(x, []).append(op)
            work[x] += counts[results[0]] - x.size * _OWN_ARE_VECTORISED
    fewest = _WORTH_A_BRANCH // (4 if is_repeated else 1)
    chosen = (x for x, count in work.most_common(_MOST_BRANCHES) if count >= fewest and x.size > 1)
    return {x: found[x] for x in chosen}


def vectorise_waves(function: Function) -> Function:
    wanted: dict[Value, list[ops.Op]] = {}

    def find(region: Function, is_in_loop: bool) -> set[Value]:
        wanted.update(found := _worth_vectorising(region, is_in_loop))
        steps = region.instructions
        return {ys[0] for op, xs, ys, _ in steps if xs and op in found.get(xs[0], ())}

    def replace(instruction: Instruction, operands: list[Value]) -> Values:
        kinds = wanted[instruction.operands[0]]  # The builder shares their one branch.
        return [_waves(kinds, operands[0])[kinds.index(instruction.op)]]

    return revised(function, find, replace) if function.contains(ops.Sin | ops.Cos) else function
