"""Machine code that draws one random number, as NumPy and Python do.

Each sampler takes NumPy's `bitgen_t`: the address of a state, and those of the functions that get
64 bits, 32 bits and a double from it. NumPy exports the samplers of `Generator`. The bit generators
here work on the words of a `Draw` op, and the other samplers are those that NumPy does not export.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import math
import re
import struct
import sys
from typing import Any

from zymase.runtime.native import llvm
from zymase.runtime.native.code import Code, Module, Register, Word
from zymase.runtime.native.support.writer import Definitions, Writer, definer
from zymase.runtime.process import once

_PCG_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_HAS_HALF, _HALF = 4, 6
"""The words of PCG64 that keep the unused half of a draw."""
_KEY, _MIDDLE, _HAS_SPARE, _SPARE = 624, 397, 626, 628
"""Of the Mersenne Twister: the position follows the key, and then a normal that is kept."""

_functions: Definitions = {}
_defined = definer(_functions, "")


class _Float:
    """Arithmetic on doubles, written as it is in Python."""

    def __init__(self, code: Writer, x: Register | float) -> None:
        bits = x if isinstance(x, Register) else struct.unpack("Q", struct.pack("d", x))[0]
        self.code = code
        self.register = bits if isinstance(bits, Register) else Register("double", f"0x{bits:016X}")

    def _with(self, op: str, other: Any) -> _Float:
        y = other if isinstance(other, _Float) else _Float(self.code, other)
        type = "i1" if op.startswith("fcmp") else "double"
        return _Float(self.code, self.code.value(type, f"{op} {self.register}, {y.register.name}"))

    def __add__(self, other: _Float | float) -> _Float:
        return self._with("fadd", other)

    def __sub__(self, other: _Float | float) -> _Float:
        return self._with("fsub", other)

    def __mul__(self, other: _Float | float) -> _Float:
        return self._with("fmul", other)

    def __truediv__(self, other: _Float | float) -> _Float:
        return self._with("fdiv", other)

    def test(self, relation: str, other: _Float | float) -> Register:
        return self._with(f"fcmp {relation}", other).register

    def of(self, name: str, *others: _Float) -> _Float:
        """A function of the C library, whose last bit is then NumPy's."""
        if name == "sqrt":
            return _Float(self.code, self.code.intrinsic("double", "sqrt.f64", self.register))
        return _Float(
            self.code, self.code.c("double", name, *(x.register for x in (self, *others)))
        )


def _shift(code: Writer, x: Register, by: int) -> Register:
    return code.binary("shl" if by > 0 else "lshr", x, abs(by))


def _scaled(code: Writer, bits: Register) -> Register:
    return (_Float(code, code.cast("sitofp", bits, "double")) * 2.0**-53).register


@_defined("i64 ptr")
def _pcg64_64(code: Writer, state: Register) -> Register:
    old, step = (code.load("i128", code.at(state, n), ", align 8") for n in (0, 2))
    new = code.binary("add", code.binary("mul", old, _PCG_MULTIPLIER), step)
    code.store(new, state, ", align 8")
    low, high = (code.cast("trunc", x, "i64") for x in (new, _shift(code, new, -64)))
    mixed = code.binary("xor", low, high)
    return code.intrinsic("i64", "fshr.i64", mixed, mixed, _shift(code, high, -58))


@_defined("i32 ptr")
def _pcg64_32(code: Writer, state: Register) -> Register:
    has_half = code.get(state, _HAS_HALF)
    code.store(code.binary("xor", has_half, 1), code.at(state, _HAS_HALF))
    with code.when(code.compare("ne", has_half, 0)):
        code.leave(code.get(state, _HALF, "i32"))
    both = code.own("i64", "pcg64_64", state)
    code.store(_shift(code, both, -32), code.at(state, _HALF))
    return code.cast("trunc", both, "i32")


@_defined("double ptr")
def _pcg64_double(code: Writer, state: Register) -> Register:
    return _scaled(code, _shift(code, code.own("i64", "pcg64_64", state), -11))


@_defined("void ptr")
def _twist(code: Writer, state: Register) -> None:
    for first, stop in ((0, _KEY - _MIDDLE), (_KEY - _MIDDLE, _KEY - 1), (_KEY - 1, _KEY)):
        with code.count(first, stop) as n:
            after, far = (
                code.get(state, code.binary("add", n, (first + gap) % _KEY - first))
                for gap in (1, _MIDDLE)
            )
            top = code.binary("and", code.get(state, n), 1 << 31)
            y = code.binary("or", top, code.binary("and", after, (1 << 31) - 1))
            odd = code.select(code.cast("trunc", y, "i1"), 0x9908B0DF, 0)
            new = code.binary("xor", code.binary("xor", far, _shift(code, y, -1)), odd)
            code.store(new, code.at(state, n))
    code.store(0, code.at(state, _KEY))


@_defined("i32 ptr")
def _mt19937_32(code: Writer, state: Register) -> Register:
    with code.when(code.compare("uge", code.get(state, _KEY), _KEY), likely=False):
        code.own("void", "twist", state)
    position = code.get(state, _KEY)
    code.store(code.binary("add", position, 1), code.at(state, _KEY))
    y = code.get(state, position)
    for by, mask in ((-11, -1), (7, 0x9D2C5680), (15, 0xEFC60000), (-18, -1)):
        y = code.binary("xor", y, code.binary("and", _shift(code, y, by), mask))
    return code.cast("trunc", y, "i32")


def _halves(code: Writer, state: Register) -> list[Register]:
    return [code.cast("zext", code.own("i32", "mt19937_32", state), "i64") for _ in range(2)]


@_defined("i64 ptr")
def _mt19937_64(code: Writer, state: Register) -> Register:
    high, low = _halves(code, state)
    return code.binary("or", _shift(code, high, 32), low)


@_defined("double ptr")
def _mt19937_double(code: Writer, state: Register) -> Register:
    high, low = _halves(code, state)
    return _scaled(
        code, code.binary("or", _shift(code, _shift(code, high, -5), 26), _shift(code, low, -6))
    )


def _bounded(code: Writer, bits: Register, low: Register, high: Register, masks: str) -> Register:
    out, span = code.room("i64"), code.binary("sub", code.binary("sub", high, low), 1)
    fill = code.link(_exported, "random_bounded_uint64_fill")
    code.call("void", fill, bits, low, span, 1, Register("i32", masks), out)
    return code.load("i64", out)


@_defined("i64 ptr i64 i64")
def _integers(code: Writer, bits: Register, low: Register, high: Register) -> Register:
    return _bounded(code, bits, low, high, "0")


@_defined("i64 ptr i64 double")
def _binomial(code: Writer, bits: Register, n: Register, p: Register) -> Register:
    cache = code.room("[32 x i64]")
    code.store(0, cache)
    return code.call("i64", code.link(_exported, "random_binomial"), bits, p, n, cache)


# `RandomState` and Python's `random`, on the Mersenne Twister


def _uniform(code: Writer, bits: Register) -> _Float:
    return _Float(code, code.own("double", "mt19937_double", code.get(bits, 0, "ptr")))


def _spare_slot(code: Writer, bits: Register) -> Register:
    """Return the normal that is kept, if there is one. Else say where to keep one."""
    state = code.get(bits, 0, "ptr")
    has_spare, slot = code.get(state, _HAS_SPARE), code.at(state, _SPARE)
    code.store(code.binary("xor", has_spare, 1), code.at(state, _HAS_SPARE))
    with code.when(code.compare("ne", has_spare, 0)):
        spare = code.load("double", slot)
        code.store(0, slot)
        code.leave(spare)
    return slot


@_defined("i64 ptr i64 i64")
def _legacy_integers(code: Writer, bits: Register, low: Register, high: Register) -> Register:
    return _bounded(code, bits, low, high, "1")


@_defined("double ptr")
def _legacy_normal(code: Writer, bits: Register) -> Register:
    """The polar method."""
    slot = _spare_slot(code, bits)
    with code.repeat() as proceed:
        x, y = (_uniform(code, bits) * 2.0 - 1.0 for _ in range(2))
        square = x * x + y * y
        proceed(code.binary("or", square.test("oge", 1.0), square.test("oeq", 0.0)))
    factor = (square.of("log") * -2.0 / square).of("sqrt")
    code.store((factor * x).register, slot)
    return (factor * y).register


@_defined("double ptr")
def _legacy_exponential(code: Writer, bits: Register) -> Register:
    return ((_Float(code, 1.0) - _uniform(code, bits)).of("log") * -1.0).register


@_defined("double ptr double")
def _legacy_gamma(code: Writer, bits: Register, given: Register) -> Register:
    """Marsaglia and Tsang's method, for a shape above one."""
    one, b = _Float(code, 1.0), _Float(code, given) - 1 / 3
    c = one / (b * 9.0).of("sqrt")
    with code.repeat():
        with code.repeat() as proceed:
            x = _Float(code, code.own("double", "legacy_normal", bits))
            root = c * x + 1.0
            proceed(root.test("ole", 0.0))
        v, u = root * root * root, _uniform(code, bits)
        with code.when(u.test("olt", one - (x * x) * 0.0331 * (x * x))):
            code.leave((b * v).register)
        with code.when(u.of("log").test("olt", x * 0.5 * x + b * (one - v + v.of("log")))):
            code.leave((b * v).register)
    return given


@_defined("double ptr")
def _python_gauss(code: Writer, bits: Register) -> Register:
    """Box and Muller's method."""
    slot = _spare_slot(code, bits)
    angle = _uniform(code, bits) * math.tau
    radius = ((_Float(code, 1.0) - _uniform(code, bits)).of("log") * -2.0).of("sqrt")
    code.store((angle.of("sin") * radius).register, slot)
    return (angle.of("cos") * radius).register


@_defined("double ptr")
def _python_normal(code: Writer, bits: Register) -> Register:
    """Kinderman and Monahan's ratio of uniforms."""
    with code.repeat() as proceed:
        u, v = _uniform(code, bits), _Float(code, 1.0) - _uniform(code, bits)
        z = (u - 0.5) * (4 * math.exp(-0.5) / math.sqrt(2.0)) / v
        proceed((z * z / 4.0).test("ogt", v.of("log") * -1.0))
    return z.register


@_defined("i64 ptr i64")
def _python_below(code: Writer, bits: Register, limit: Register) -> Register:
    """For a limit below 2**32."""
    spare: Word = code.binary(
        "sub", code.intrinsic("i64", "ctlz.i64", limit, Register("i1", "0")), 32
    )
    with code.repeat() as proceed:
        word = code.cast("zext", code.own("i32", "mt19937_32", code.get(bits, 0, "ptr")), "i64")
        number = code.binary("lshr", word, spare)
        proceed(code.compare("uge", number, limit))
    return number


@functools.cache
def _exported(name: str) -> int:
    """Zero if this build of NumPy hides it."""
    library = ctypes.CDLL(importlib.import_module("numpy.random._generator").__file__)
    return ctypes.cast(getattr(library, name, 0), ctypes.c_void_p).value or 0


@once
def _library() -> llvm.MachineCode:
    module = Module()
    for define in _functions.values():
        define(module, True)
    return llvm.MachineCode(module)


def can_sample(bits: str) -> bool:
    return (
        bits in ("PCG64", "MT19937")
        and sys.byteorder == "little"
        and bool(_exported("random_beta"))
    )


def address(name: str) -> int:
    return _exported(name) if name.startswith("random_") else _library().address(name)


def function(code: Code, name: str) -> Register:
    """A sampler to call. One of ours is put in the module, where LLVM can inline it."""
    if name not in _functions:
        return code.link(address, name)
    if name not in code.module.definitions:
        _functions[name](code.module, False)
        for callee in re.findall(r"call \w+ @(\w+)\(", code.module.definitions[name]):
            function(code, callee)
    return Register("ptr", f"@{name}")
