"""The LLVM instructions for ops on scalars and vectors. None of them traps or gives poison."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import BOOL, DType, ops
from zymase.runtime.native import llvm
from zymase.runtime.native.code import Code, Register

_PLAIN: dict[type, tuple[str, str]] = {
    ops.Add: ("fadd", "add"),
    ops.Subtract: ("fsub", "sub"),
    # LLVM fuses a product into a sum only if both allow it.
    ops.LooseAdd: ("fadd contract", "add"),
    ops.LooseSubtract: ("fsub contract", "sub"),
    ops.Multiply: ("fmul contract", "mul"),
    ops.And: ("", "and"),
    ops.Or: ("", "or"),
    ops.Xor: ("", "xor"),
}
"""The instruction for floats, and that for integers."""
_INTRINSICS: dict[type, tuple[str, str, str]] = {
    ops.Maximum: ("maximum", "smax", "umax"),
    ops.Minimum: ("minimum", "smin", "umin"),
    ops.Sqrt: ("sqrt", "", ""),
    ops.Floor: ("floor", "", ""),
    ops.Ceil: ("ceil", "", ""),
    ops.RoundEven: ("rint", "", ""),
    ops.PopulationCount: ("", "ctpop", "ctpop"),
}
"""For floats, signed integers and unsigned ones."""
_SHIFTS: dict[type, str] = {
    ops.ShiftLeft: "shl",
    ops.ShiftRightLogical: "lshr",
    ops.ShiftRightArithmetic: "ashr",
}
_OTHERS = (ops.Divide, ops.Remainder, ops.Negate, ops.Abs, ops.Not, ops.Compare, ops.Bitcast)


def has_instruction(op: ops.Op) -> bool:
    return any(type(op) in each for each in (_PLAIN, _INTRINSICS, _SHIFTS)) or isinstance(
        op, _OTHERS
    )


def type_of(dtype: DType, width: int = 1) -> str:
    if dtype.kind == "f":
        scalar = "double" if dtype.itemsize == 8 else "float"
    else:
        scalar = "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"
    return scalar if width == 1 else f"<{width} x {scalar}>"


def suffix_of(dtype: DType, width: int = 1) -> str:
    """A type as the name of an intrinsic spells it."""
    scalar = f"f{8 * dtype.itemsize}" if dtype.kind == "f" else type_of(dtype)
    return scalar if width == 1 else f"v{width}{scalar}"


def literal(numbers: Any, dtype: DType, width: int = 1) -> Register:
    """One number for all lanes, or a sequence with one for each."""

    def text(number: Any) -> str:
        if dtype.kind == "f":
            return f"0x{np.float64(number).view(np.uint64):016X}"
        return str(bool(number)).lower() if dtype == BOOL else str(int(number))

    if width == 1:
        return Register(type_of(dtype), text(numbers))
    if np.ndim(numbers) == 0:
        return Register(type_of(dtype, width), f"splat ({literal(numbers, dtype)})")
    lanes = ", ".join(f"{type_of(dtype)} {text(number)}" for number in numbers)
    return Register(type_of(dtype, width), f"<{lanes}>")


def width_of(x: Register) -> int:
    return int(x.type[1:].split()[0]) if x.type[0] == "<" else 1


def shuffle(code: Code, a: Register, b: Register | None, lanes: Sequence[int]) -> Register:
    """The given lanes of `a` followed by `b`. One lane is a scalar."""
    scalar = a.type.split()[-1].removesuffix(">")
    if len(lanes) == 1:
        return code.value(scalar, f"extractelement {a}, i32 {lanes[0]}")
    order = literal(lanes, np.dtype(np.int32), len(lanes))
    other = b or Register(a.type, "poison")
    return code.value(f"<{len(lanes)} x {scalar}>", f"shufflevector {a}, {other}, {order}")


def joined(code: Code, parts: Sequence[Register]) -> Register:
    """The lanes of vectors of one type in a row, padded to a power of two of them."""
    while len(parts) > 1:
        lanes, rest = range(2 * width_of(parts[0])), [*parts[1::2], None]
        parts = [shuffle(code, a, b, lanes) for a, b in zip(parts[::2], rest, strict=False)]
    return parts[0]


def splat(code: Code, x: Register, width: int) -> Register:
    if width == 1:
        return x
    one = f"<1 x {x.type}>"
    return shuffle(
        code, code.value(one, f"insertelement {one} poison, {x}, i32 0"), None, [0] * width
    )


def instruction(code: Code, op: object, dtype: DType, *xs: Register) -> Register:
    """`dtype` is that of the first operand."""
    x, width, is_float = xs[0], width_of(xs[0]), dtype.kind == "f"
    suffix = suffix_of(dtype, width)
    if type(op) in _PLAIN:
        y, module = code.binary(_PLAIN[type(op)][not is_float], *xs), code.module
        if any(each.name in module.compared or each.name in module.erratic for each in xs):
            module.erratic.add(y.name)
        return y
    if type(op) in _INTRINSICS:
        name = _INTRINSICS[type(op)]["fiu".index(dtype.kind)]
        return code.intrinsic(x.type, f"{name}.{suffix}", *xs)
    if type(op) in _SHIFTS:
        return _shift(code, _SHIFTS[type(op)], dtype, *xs)
    match op:
        case ops.Select():
            return code.select(*xs)
        case ops.Compare(direction):
            return compare(code, direction, dtype, *xs)
        case ops.Divide() | ops.Remainder():
            name = "div" if isinstance(op, ops.Divide) else "rem"
            return code.binary(f"f{name}", *xs) if is_float else _divide(code, name, dtype, *xs)
        case ops.Negate() if is_float:
            return code.value(x.type, f"fneg {x}")
        case ops.Negate():
            return code.binary("sub", literal(0, dtype, width), x)
        case ops.Abs() if is_float:
            return code.intrinsic(x.type, f"fabs.{suffix}", x)
        case ops.Abs():
            return code.intrinsic(x.type, f"abs.{suffix}", x, literal(False, BOOL))
        case ops.Not():
            return code.binary("xor", x, literal(-1, dtype, width))
        case ops.Bitcast(target):
            return code.cast("bitcast", x, type_of(target, width))
    assert isinstance(op, ops.Convert), op
    return _convert(code, x, dtype, op.dtype)


def compare(code: Code, direction: str, dtype: DType, a: Register, b: Register) -> Register:
    name = direction.lower()
    if dtype.kind == "f":
        name = "fcmp une" if name == "ne" else f"fcmp o{name}"
    else:
        name = f"icmp {'' if name in ('eq', 'ne') else 's' if dtype.kind == 'i' else 'u'}{name}"
    y = code.value(type_of(BOOL, width_of(a)), f"{name} {a}, {b.name}")
    if a.type in ("float", "double") and llvm.is_x86():
        (code.module.erratic if direction in ("EQ", "NE") else code.module.compared).add(y.name)
    return y


def blend(code: Code, condition: Register, a: Register, b: Register) -> Register:
    """A select of floats by their bits. On x86 it would be a branch, which data makes a bad bet."""
    bits = "i64" if a.type == "double" else "i32"
    mask = code.cast("bitcast", code.cast("sext", condition, bits), a.type)
    mask = code.call(
        a.type, Register("ptr", 'asm "", "=x,0"'), mask, suffix=" nounwind memory(none)"
    )
    mask, x, y = (code.cast("bitcast", each, bits) for each in (mask, a, b))
    chosen = code.binary("and", x, mask), code.binary("and", y, code.binary("xor", mask, -1))
    return code.cast("bitcast", code.binary("or", *chosen), a.type)


def _shift(code: Code, name: str, dtype: DType, x: Register, amount: Register) -> Register:
    last, zero = (literal(n, dtype, width_of(x)) for n in (8 * dtype.itemsize - 1, 0))
    fits = compare(code, "LE", np.dtype(f"u{dtype.itemsize}"), amount, last)
    if name == "ashr":
        return code.binary(name, x, code.select(fits, amount, last))
    return code.select(fits, code.binary(name, x, amount), zero)


def _divide(code: Code, name: str, dtype: DType, a: Register, b: Register) -> Register:
    zero, one, ones = (literal(n, dtype, width_of(a)) for n in (0, 1, -1))
    by_zero = traps = compare(code, "EQ", dtype, b, zero)
    if dtype.kind == "i":
        least = compare(code, "EQ", dtype, a, literal(np.iinfo(dtype).min, dtype, width_of(a)))
        overflows = code.binary("and", least, compare(code, "EQ", dtype, b, ones))
        traps = code.binary("or", traps, overflows)
    y = code.binary(f"{'s' if dtype.kind == 'i' else 'u'}{name}", a, code.select(traps, one, b))
    return code.select(by_zero, ones if name == "div" else a, y)


def _convert(code: Code, x: Register, source: DType, target: DType) -> Register:
    width = width_of(x)
    type = type_of(target, width)
    if target == BOOL:
        return compare(code, "NE", source, x, literal(0, source, width))
    if type == x.type:
        return x
    sign, grows = "s" if source.kind == "i" else "u", target.itemsize >= source.itemsize
    if source.kind == "f" and target.kind != "f":
        name = f"fpto{'s' if target.kind == 'i' else 'u'}i.sat"
        return code.intrinsic(
            type, f"{name}.{suffix_of(target, width)}.{suffix_of(source, width)}", x
        )
    if source.kind == "f":
        return code.cast("fpext" if grows else "fptrunc", x, type)
    if target.kind == "f":
        return code.cast(f"{sign}itofp", x, type)
    return code.cast("trunc" if not grows else "sext" if sign == "s" else "zext", x, type)
