"""What each elementwise op does to one element, real or complex, as an expression."""

from __future__ import annotations

import math

import numpy as np

from zymase.ir import ops, real_dtype
from zymase.ir.ops import special
from zymase.ir.ops.routine import Ufunc
from zymase.runtime.native.expressions import (
    Element,
    Expr,
    apply,
    convert,
    is_function,
    select,
)
from zymase.runtime.native.instructions import has_instruction
from zymase.runtime.native.ufuncs import routine

_SPECIAL = {
    special.ErfInv: "erfinv",
    special.Ndtri: "ndtri",
    special.Igamma: "gammainc",
    special.Igammac: "gammaincc",
}
_LARGEST_ROOT_POWER = 4.5


def compute(op: ops.Elementwise, *operands: Element) -> Element:
    if isinstance(op, ops.Select):
        (condition,), a, b = operands
        return tuple(select(condition, x, y) for x, y in zip(a, b, strict=True))
    if isinstance(op, ops.Convert):
        parts = tuple(convert(x, real_dtype(op.dtype)) for x in operands[0])
        return (*parts, parts[0].like(0))[: 1 + (op.dtype.kind == "c")]
    if isinstance(op, ops.Complex):
        return operands[0] + operands[1]
    if len(operands[0]) == 2:
        return _on_complex(op, *operands) or routine(_ufunc(op), *operands)
    found = _on_reals(op, *(x for (x,) in operands))
    return (found,) if found else routine(_ufunc(op), *operands)


def _ufunc(op: ops.Elementwise) -> np.ufunc:
    if type(op) in _SPECIAL:
        return _special(_SPECIAL[type(op)])
    found = op.function if isinstance(op, Ufunc) else type(op).numpy
    assert isinstance(found, np.ufunc)
    return found


def _special(name: str) -> np.ufunc:
    import scipy.special  # It takes long to load.

    ufunc: np.ufunc = getattr(scipy.special, name)
    return ufunc


def _sqrt(x: Expr) -> Expr:
    return apply(ops.Sqrt(), x)


def _unless(is_rare: Expr, usual: Element, ufunc: np.ufunc, *operands: Element) -> Element:
    exact = routine(ufunc, *operands, only=is_rare)
    return tuple(select(is_rare, x, y) for x, y in zip(exact, usual, strict=True))


def _is_moderate(x: Expr, share: float) -> Expr:
    """Whether `x` is positive, with an exponent within this share of the dtype's range."""
    limit = 2.0 ** int(np.finfo(x.dtype).maxexp * share)
    return (x > 1 / limit) & (x < limit)


def _on_reals(op: ops.Elementwise, x: Expr, *others: Expr) -> Expr | None:
    match op:
        case ops.Sign():
            return select(x > 0, 1, select(x < 0, -1, x))
        case ops.IsFinite():
            return abs(x) < math.inf
        case ops.Logistic():
            return x.like(1) / (apply(ops.Exp(), -x) + 1)
        case ops.Tan():
            return apply(ops.Sin(), x) / apply(ops.Cos(), x)
        case ops.Sinh() | ops.Cosh():
            return _hyperbolic(op, x)
        case ops.Power():
            return _root_power(x, *others)
        case special.Lgamma():
            return select(abs(x).eq(math.inf), math.inf, routine(_special("gammaln"), (x,))[0])
        case special.Digamma():
            return select(x.eq(0), math.nan, routine(_special("psi"), (x,))[0])
    return apply(op, x, *others) if has_instruction(op) or is_function(op) else None


def _hyperbolic(op: ops.Elementwise, x: Expr) -> Expr:
    if isinstance(op, ops.Cosh):
        grown = apply(ops.Exp(), abs(x))
        y = grown * 0.5 + x.like(0.5) / grown
    else:
        grown = apply(ops.Expm1(), abs(x))
        size = (grown + grown / (grown + 1)) * 0.5
        y = select(abs(x) < 2.0**-30, x, select(x < 0, -size, size))
    return _unless(grown.eq(math.inf), (y,), _ufunc(op), (x,))[0]


def _root_power(x: Expr, exponent: Expr) -> Expr | None:
    """A small power that is an odd number of halves, as in `r ** -1.5`."""
    power = exponent.value
    if power is None or not abs(power) <= _LARGEST_ROOT_POWER or power % 1 != 0.5:
        return None
    y = _sqrt(x)
    for _ in range(int(abs(power))):
        y *= x
    y = y if power > 0 else x.like(1) / y
    return _unless(~_is_moderate(x, 0.2), (y,), np.power, (x,), (exponent,))[0]


def _on_complex(op: ops.Elementwise, z: Element, w: Element = ()) -> Element | None:
    a, b = z
    match op:
        case ops.Real() | ops.Imag():
            return (b if isinstance(op, ops.Imag) else a,)
        case ops.Conj():
            return a, -b
        case ops.Negate():
            return -a, -b
        case ops.Add() | ops.Subtract():
            return apply(op, a, w[0]), apply(op, b, w[1])
        case ops.Compare(direction):
            equal = a.eq(w[0]) & b.eq(w[1])
            return (equal if direction == "EQ" else ~equal,)
        case ops.Multiply():
            return a * w[0] - b * w[1], a * w[1] + b * w[0]
        case ops.Divide():
            return _quotient(z, w)
        case ops.Abs():
            square = a * a + b * b
            is_usual = _is_moderate(square, 0.8) | (a.eq(0) & b.eq(0))
            return _unless(~is_usual, (_sqrt(square),), np.absolute, z)
        case ops.Exp():
            size = apply(op, a)
            usual = size * apply(ops.Cos(), b), size * apply(ops.Sin(), b)
            return _unless(~((size < math.inf) & (abs(b) < math.inf)), usual, np.exp, z)
    return None


def _quotient(z: Element, w: Element) -> Element:
    """Smith's method, which does not square the divisor."""
    is_wide = abs(w[0]) >= abs(w[1])
    a, b, large, small = (select(is_wide, x, y) for p in (z, w) for x, y in (p, p[::-1]))
    ratio = small / large
    scale = a.like(1) / (large + small * ratio)
    usual = (a + b * ratio) * scale, select(is_wide, b - a * ratio, a * ratio - b) * scale
    return _unless(large.eq(0), usual, np.divide, z, w)
