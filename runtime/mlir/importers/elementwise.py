"""Elementwise ops that we lack, or have for fewer dtypes than StableHLO does."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import DType, TensorType, Value, ops, real_dtype
from zymase.ir.ops.special import Digamma, Lgamma
from zymase.ir.types import BFLOAT16
from zymase.runtime.mlir.importers.own import importer_of
from zymase.runtime.mlir.node import IMPORTERS, Node, imports
from zymase.runtime.mlir.values import is_bfloat16, keyword


def bits(x: Value, kind: str) -> Value:
    """The same bits as the dtype of this kind."""
    dtype = np.dtype(f"{kind}{x.dtype.itemsize}")
    return x if x.dtype == dtype else ops.Bitcast(dtype)(x)


def total_order(x: Value) -> Value:
    """Integers that order as IEEE 754's totalOrder does: -NaN < -inf < -0 < +0 < inf < NaN."""
    if x.dtype.kind != "f":
        return x
    key = bits(x, "i")
    return ops.select(key < 0, key ^ np.iinfo(key.dtype).max, key)


def _round_half_away(x: Value) -> Value:
    whole = ops.Floor()(size := ops.Abs()(x))
    return ops.Sign()(x) * ops.select(size - whole >= 0.5, whole + 1, whole)


def _sign(x: Value) -> Value:
    if x.dtype.kind != "c":
        return ops.Sign()(x)
    return x / ops.convert(ops.select(x.eq(0), 1, ops.Abs()(x)), x.dtype)


def _power(base: Value, exponent: Value) -> Value:
    if base.type.inexact:
        return ops.Power()(base, exponent)
    result, square, rest = ops.full(base.type, 1), base, bits(exponent, "u")
    for _ in range(8 * base.dtype.itemsize):
        result = ops.select((rest & 1).ne(0), result * square, result)
        square, rest = square * square, _shift_right(rest, 1)
    return ops.select((exponent < 0) & (ops.Abs()(bits(base, "i")).ne(1)), 0, result)


def _shift_right(x: Value, count: int) -> Value:
    return ops.ShiftRightLogical()(x, ops.full(x.type, count))


def _leading_zeros(x: Value) -> Value:
    smeared = bits(x, "u")
    for step in range((8 * x.dtype.itemsize).bit_length() - 1):
        smeared |= _shift_right(smeared, 2**step)
    return bits(ops.PopulationCount()(~smeared), x.dtype.kind)


def _shift(op: ops.Binary, kind: str) -> Callable[[Value, Value], Value]:
    return lambda x, count: bits(op(bits(x, kind), bits(count, kind)), x.dtype.kind)


def _clamp(low: Value, x: Value, high: Value) -> Value:
    low, high = ops.broadcast_to(low, x.shape), ops.broadcast_to(high, x.shape)
    return _extremum("LT", _extremum("GT", x, low), high)


def _ordered(direction: str, a: Value, b: Value) -> Value:
    """Complex numbers are ordered by their real parts first."""
    op = ops.Compare(direction)
    if a.dtype.kind != "c" or direction in ("EQ", "NE"):
        return op(a, b)
    x, y = ops.real(a), ops.real(b)
    return ops.select(x.eq(y), op(ops.imag(a), ops.imag(b)), op(x, y))


def _extremum(direction: str, a: Value, b: Value) -> Value:
    if a.dtype.kind == "c":
        return ops.select(_ordered(direction, b, a), b, a)
    return (ops.maximum if direction == "GT" else ops.minimum)(a, b)


def _or_complex(op: ops.SingleOp, formula: Callable[..., Value]) -> Callable[..., Value]:
    return lambda *xs: (formula if xs[0].dtype.kind == "c" else op)(*xs)


def _complex_atan2(y: Value, x: Value) -> Value:
    return ops.Log()((x + y * 1j) / ops.Sqrt()(x * x + y * y)) * -1j


def _high_product(a: Value, b: Value) -> Value:
    """The upper half of the double-width product, from products of half words."""
    x, y, half = bits(a, "u"), bits(b, "u"), 4 * a.dtype.itemsize
    (x0, x1), (y0, y1) = ((v & (2**half - 1), _shift_right(v, half)) for v in (x, y))
    middle = x1 * y0 + _shift_right(x0 * y0, half)
    carry = _shift_right(x0 * y1 + (middle & (2**half - 1)), half)
    high = bits(x1 * y1 + _shift_right(middle, half) + carry, a.dtype.kind)
    return high - ops.select(a < 0, b, 0) - ops.select(b < 0, a, 0)


_COMPOSITIONS: dict[str, Callable[..., Value]] = {
    "stablehlo.maximum": functools.partial(_extremum, "GT"),
    "stablehlo.minimum": functools.partial(_extremum, "LT"),
    "stablehlo.logistic": _or_complex(ops.Logistic(), lambda z: 1 / (1 + ops.Exp()(-z))),
    "stablehlo.cbrt": _or_complex(ops.Cbrt(), lambda z: ops.Power()(z, ops.full(z.type, 1 / 3))),
    "stablehlo.atan2": _or_complex(ops.Atan2(), _complex_atan2),
    "stablehlo.rsqrt": lambda x: 1 / ops.Sqrt()(x),
    "stablehlo.exp2": lambda x: ops.Power()(ops.full(x.type, 2), x),
    "stablehlo.log2": lambda x: ops.Log()(x) / math.log(2),
    "stablehlo.fma": lambda a, b, c: a * b + c,
    "stablehlo.round_nearest_afz": _round_half_away,
    "stablehlo.sign": _sign,
    "stablehlo.power": _power,
    "stablehlo.count_leading_zeros": _leading_zeros,
    "stablehlo.shift_right_logical": _shift(ops.ShiftRightLogical(), "u"),
    "stablehlo.shift_right_arithmetic": _shift(ops.ShiftRightArithmetic(), "i"),
    "stablehlo.clamp": _clamp,
    "stablehlo.select": ops.select,
    "stablehlo.real": ops.real,
    "stablehlo.imag": ops.imag,
    "chlo.conj": ops.conj,
    "chlo.tan": ops.Tan(),
    "chlo.square": lambda x: x * x,
    "chlo.mulhi": _high_product,
    "chlo.is_inf": lambda x: ops.Abs()(x).eq(np.inf),
    "chlo.is_pos_inf": lambda x: x.eq(np.inf),
    "chlo.is_neg_inf": lambda x: x.eq(-np.inf),
    "@cpu_lgamma_ffi": Lgamma(),
    "@cpu_digamma_ffi": Digamma(),
    "enzyme.ignore_derivatives": ops.IgnoreDerivatives(),
    # Enzyme's own output adds up shadows with these.
    "arith.addf": ops.Add(),
    "arith.subf": ops.Subtract(),
    "arith.mulf": ops.Multiply(),
    "arith.divf": ops.Divide(),
    "arith.negf": ops.Negate(),
}
IMPORTERS.update({name: lambda _, *xs, f=f: f(*xs) for name, f in _COMPOSITIONS.items()})


@imports("stablehlo.convert")
def _convert(node: Node, x: Value) -> Value:
    if is_bfloat16(node.operation.results[0].type):
        x = ops.convert(x, BFLOAT16)
    return ops.convert(x if node.type.dtype.kind == "c" else ops.real(x), node.type.dtype)


@imports("chlo.next_after")
def _next_after(node: Node, a: Value, b: Value) -> Value:
    y = ops.NextAfter()(a, b)
    if not is_bfloat16(node.operation.results[0].type):
        return y
    word = bits(y, "u")  # One step of a float32 has been taken. Carry on to the next bfloat16.
    return bits(ops.select((word & 0xFFFF).eq(1), word + 0xFFFF, word) & 0xFFFF0000, "f")


@imports("stablehlo.divide")
def _divide(node: Node, a: Value, b: Value) -> Value:
    return ops.ExactDivide()(a, b) if "zymase.exact" in node else a / b


@imports("stablehlo.compare")
def _compare(node: Node, a: Value, b: Value) -> Value:
    op = ops.Compare(keyword(node["comparison_direction"]))
    if keyword(node.get("compare_type")) == "TOTALORDER":
        return op(total_order(a), total_order(b))
    return _ordered(op.direction, a, b)


def _width(dtype: DType) -> int:
    return 1 if dtype.kind == "b" else 8 * dtype.itemsize


def _recut(x: Value, target: DType) -> Value:
    """Between widths, the narrow elements lie along a last axis, least significant first."""
    if x.dtype == target:
        return x
    word = x if x.dtype.kind == "b" else bits(x, "u")
    (narrow, wide), ndim = sorted([x.dtype, target], key=_width), x.ndim
    if (count := _width(wide) // _width(narrow)) > 1:
        shape = x.shape if narrow == x.dtype else (*x.shape, count)
        words = TensorType(shape, np.dtype(f"u{wide.itemsize}"))
        places = ops.Iota(words, len(shape) - 1)() * _width(narrow)
        if narrow == x.dtype:
            word = ops.ReduceOr((ndim - 1,))(
                ops.ShiftLeft()(ops.convert(word, words.dtype), places)
            )
        else:
            word = ops.ShiftRightLogical()(ops.broadcast(word, shape, range(ndim)), places)
    if target.kind == "b":
        return (word & 1).ne(0)
    word = ops.convert(word, f"u{target.itemsize}")
    return word if word.dtype == target else ops.Bitcast(target)(word)


@imports("stablehlo.bitcast_convert")
def _bitcast(node: Node, x: Value) -> Value:
    target: DType = node.type.dtype
    if x.dtype.kind == "c":
        pair = [ops.reshape(part(x), (*x.shape, 1)) for part in (ops.real, ops.imag)]
        pairs = _recut(ops.concatenate(pair, x.ndim), real_dtype(target))
        last = pairs.ndim - 1
        halves = (ops.slice_axis(pairs, last, n, n + 1) for n in (0, 1))
        return ops.reshape(ops.Complex()(*halves), node.type.shape)
    if is_bfloat16(node.operation.operands[0].type):
        x = ops.convert(x, BFLOAT16)
    if is_bfloat16(node.operation.results[0].type):
        return ops.convert(_recut(x, BFLOAT16), target)
    is_plain = x.dtype != target and _width(x.dtype) == _width(target)
    return ops.Bitcast(target)(x) if is_plain else _recut(x, target)


@imports("stablehlo.reduce_precision")
def _reduce_precision(node: Node, x: Value) -> Value:
    """Rounds to even on the bits. The derivative is that of the identity."""
    info, rounded = np.finfo(x.dtype), x
    if (dropped := info.nmant - node["mantissa_bits"]) > 0:
        word = bits(x, "u")
        word += (_shift_right(word, dropped) & 1) + (2 ** (dropped - 1) - 1)
        rounded = bits(word & ~ops.full(word.type, 2**dropped - 1), "f")
    if (exponent := node["exponent_bits"]) < info.nexp:
        size, largest = ops.Abs()(rounded), 2 ** (exponent - 1)
        rounded = ops.select(size >= 2.0**largest, rounded * np.inf, rounded)
        rounded = ops.select(size < 2.0 ** (2 - largest), rounded * 0, rounded)
    if rounded is x:
        return x
    still = ops.IgnoreDerivatives()
    return ops.select(ops.is_finite(x), still(rounded) - (still(x) - x), x)


@imports("chlo.constant_like")
def _constant_like(node: Node, x: Value) -> Value:
    if x.dtype.kind != "c":
        return ops.full(x.type, node["value"])
    parts = re.findall(r"(?<![\w<])-?(?:0x\w+|[\d.]+(?:[eE][-+]?\d+)?)", str(node["value"]))[:2]
    word, part = f"u{x.dtype.itemsize // 2}", real_dtype(x.dtype)
    real, imag = (np.array(int(n, 16), word).view(part) if "x" in n else float(n) for n in parts)
    return ops.full(x.type, complex(real, imag))


def _broadcasting(name: str) -> Callable[..., Any]:
    def importer(node: Node, *operands: Value) -> Any:
        shape, axes = node.type.shape, node.get("broadcast_dimensions")
        spread = [
            ops.broadcast(x, shape, axes)
            if axes and x.ndim < len(shape)
            else ops.broadcast_to(x, shape)
            for x in operands
        ]
        node.name = name
        return importer_of(name)(node, *spread)

    return importer


_BROADCASTING = (
    "add and atan2 compare complex divide maximum minimum multiply or power remainder select "
    "shift_left shift_right_arithmetic shift_right_logical subtract xor"
)
for _name in _BROADCASTING.split():
    IMPORTERS[f"chlo.broadcast_{_name}"] = _broadcasting(f"stablehlo.{_name}")
for _name in ("next_after", "polygamma"):
    IMPORTERS[f"chlo.broadcast_{_name}"] = _broadcasting(f"chlo.{_name}")
