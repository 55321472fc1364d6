"""Emitting the code for expressions at one point of a loop nest, for one or several lanes."""

from __future__ import annotations

import contextlib
import copy
import itertools
import math
from collections.abc import Sequence

import numpy as np

from zymase.ir import BOOL, INDEX, DType, ops
from zymase.runtime.native import llvm, support
from zymase.runtime.native.code import NULL, Code, Register
from zymase.runtime.native.elementary import FUNCTIONS, moderate_exp
from zymase.runtime.native.expressions import (
    Axis,
    Constant,
    Expr,
    Known,
    Load,
    NonNegative,
    Pick,
    Routine,
    Sum,
    Unset,
    axis,
    node,
    stride_along,
)
from zymase.runtime.native.instructions import (
    blend,
    compare,
    instruction,
    joined,
    literal,
    shuffle,
    splat,
    suffix_of,
    type_of,
    width_of,
)
from zymase.runtime.native.memory import Buffer, Memory
from zymase.runtime.native.rewriting import walk
from zymase.runtime.native.skipping import skippable
from zymase.runtime.native.ufuncs import loop_address

WIDEST_SHUFFLE = 4
"""Up to this stride, lanes are loaded as whole vectors and then shuffled."""
_MOST_INLINED = 24
_BYTE = np.dtype(np.uint8)
_ALIGNMENT = Register("i32", "1")


def _in_memory(dtype: DType) -> DType:
    return _BYTE if dtype == BOOL else dtype


class Lanes:
    """Consecutive positions along one axis, from the register in `positions` on.

    Lanes that `mask` turns off compute garbage and touch no memory. The first lane is always on.
    """

    def __init__(self, code: Code, memory: Memory) -> None:
        self.code, self._memory = code, memory
        self.positions: dict[Expr, Register] = {}
        self.along: Expr | None = None
        self.width = 1
        self.mask: Register | None = None
        self._done: dict[object, Register] = {}

    def at(
        self, along: Expr, position: Register, width: int = 1, mask: Register | None = None
    ) -> Lanes:
        """The same, with the position along one more axis."""
        inner = copy.copy(self)
        inner.positions, inner._done = {**self.positions, along: position}, {}
        if width > 1:
            inner.along, inner.width, inner.mask = along, width, mask
        return inner

    def fresh(self) -> Lanes:
        """The same, for code that what follows cannot rely on having run."""
        other = copy.copy(self)
        other._done = {}
        return other

    def first(self, x: Expr) -> Register:
        """The value in the first lane."""
        return self._value(x, 1)

    def all(self, roots: Sequence[Expr]) -> list[Register]:
        nodes = self._due(roots)
        groups = skippable(nodes, roots) if self.width > 1 else {}
        tests = {x: test for test, work in groups.items() for x in work}
        for x in nodes:
            if x not in tests:
                for test in dict.fromkeys(tests[y] for y in x.args if y in tests):
                    if work := groups.pop(test, None):
                        self._if_any(test, [y for y, is_arm in work.items() if is_arm])
                self._value(x, self.width if self.along in x.axes else 1)
        return [self._value(x, self.width) for x in roots]

    def _due(self, roots: Sequence[Expr]) -> list[Expr]:
        """Emitting these in order spares Python's stack."""
        return walk(roots, lambda x: type(x.op) not in (Load, Sum))

    def _if_any(self, test: Expr, values: Sequence[Expr]) -> None:
        """Compute values that are used only where `test` holds, if it does in some lane."""
        code, width, inner = self.code, self.width, copy.copy(self)
        slots = [code.variable(literal(0, x.dtype, width)) for x in values]
        with code.when(self._any(self._value(test, width))):
            inner._done = dict(self._done)
            for x in self._due(values):
                inner._value(x, width if self.along in x.axes else 1)
            for x, slot in zip(values, slots, strict=True):
                code.store(inner._value(x, width), slot)
        for x, slot in zip(values, slots, strict=True):
            self._done[x, width] = code.load(type_of(x.dtype, width), slot)

    def _any(self, flags: Register) -> Register:
        flags = self.code.binary("and", flags, self.mask or flags)
        return self.code.intrinsic("i1", f"vector.reduce.or.v{self.width}i1", flags)

    def _value(self, x: Expr, width: int) -> Register:
        if type(x.op) is Constant:
            return literal(x.value, x.dtype, width)
        if (x, width) not in self._done:
            is_uniform = width > 1 and self.along not in x.axes
            found = splat(self.code, self.first(x), width) if is_uniform else self._emit(x, width)
            self._done[x, width] = found
        return self._done[x, width]

    def _emit(self, x: Expr, width: int) -> Register:
        code = self.code
        match x.op:
            case Known(name):
                return Register(type_of(x.dtype, width), name)
            case Unset():
                return literal(0, x.dtype, width)
            case ops.Select() if type(x.args[2].op) is Unset:
                return self._value(x.args[1], width)
            case Axis():
                start = splat(code, self.positions[x], width)
                return start if width == 1 else code.binary("add", start, _ramp(width))
            case Sum(offset, factors):
                return self._sum(offset, list(zip(x.args, factors, strict=True)), width)
            case Load(buffer):
                y = self._load(buffer, _in_memory(x.dtype), x.args[0], x.args[1], width=width)
                return instruction(code, ops.Convert(x.dtype), _in_memory(x.dtype), y)
        args = [self._value(y, width) for y in x.args]
        match x.op:
            case NonNegative():
                return compare(code, "GE", INDEX, args[0], literal(0, INDEX, width))
            case Pick():
                index, y, *others = args
                for n, other in enumerate(others, 1):
                    y = code.select(
                        compare(code, "EQ", INDEX, index, literal(n, INDEX, width)), other, y
                    )
                return y
            case ops.Select() if width == 1 and _wraps_index(x):
                return self._rarely(*args)
            case ops.Select() if x.dtype.kind == "f" and args[0].name in code.module.erratic:
                return blend(code, *args)
            case ops.Convert() if width == 1 and x.dtype == INDEX and x.args[0].dtype.kind == "f":
                fits, plain = (
                    self.first(abs(x.args[0]) < 2.0**63),
                    code.cast("fptosi", args[0], "i64"),
                )
                saturated = instruction(code, x.op, x.args[0].dtype, *args)
                return self._rarely(instruction(code, ops.Not(), BOOL, fits), saturated, plain)
            case Routine() as op:
                return self._routine(op, x, args, width)
            case op if type(op) in FUNCTIONS:
                code.module.function_calls += 1
                hint = " noinline" * (code.module.function_calls > _MOST_INLINED)
                return code.call(
                    args[0].type, self._function(op, x.dtype, width), *args, suffix=hint
                )
        return instruction(code, x.op, x.args[0].dtype, *args)

    def _rarely(self, condition: Register, rare: Register, usual: Register) -> Register:
        """A branch, which unlike a select lets the processor go on without waiting for the test."""
        slot = self.code.variable(usual)
        with self.code.when(condition, likely=False):
            self.code.store(rare, slot)
        return self.code.load(usual.type, slot)

    def _sum(self, offset: int, terms: list[tuple[Expr, int]], width: int) -> Register:
        total = literal(offset, INDEX)
        if width > 1:
            uniform = [(y, n) for y, n in terms if y is self.along or self.along not in y.axes]
            stride = next((n for y, n in terms if y is self.along), 0)
            total = splat(self.code, self._sum(offset, uniform, 1), width)
            total = self.code.binary("add", total, _ramp(width, stride))
            terms = [term for term in terms if term not in uniform]
        for y, n in terms:
            term = self._value(y, width)
            if abs(n) != 1:
                term = self.code.binary("mul", term, literal(n, INDEX, width))
            total = self.code.binary("sub" if n == -1 else "add", total, term)
        return total

    # Memory

    def _live(self, guard: Expr, width: int) -> Register | None:
        """The lanes that may touch memory. None if all may."""
        mask = self.mask if width > 1 else None
        if guard.value:
            return mask
        holds = self._value(guard, width)
        return self.code.binary("and", mask, holds) if mask else holds

    def _address(self, buffer: Buffer, dtype: DType, index: Register) -> Register:
        if buffer not in self._done:
            self._done[buffer] = self._memory.pointer(buffer)
        type = index.type.replace("i64", "ptr")
        return self.code.value(
            type, f"getelementptr {type_of(dtype)}, {self._done[buffer]}, {index}"
        )

    def _load(self, buffer: Buffer, dtype: DType, index: Expr, guard: Expr, width: int) -> Register:
        code, type, tag = self.code, type_of(dtype, width), f", !tbaa !{buffer.tag}"
        live, zero = self._live(guard, width), literal(0, dtype, width)
        stride = stride_along(index, self.along) if self.along and width > 1 else None
        if not stride or abs(stride) > (1 if live else WIDEST_SHUFFLE):
            at = self._value(index, width)
            at = self._address(
                buffer, dtype, code.select(live, at, literal(0, INDEX, width)) if live else at
            )
            if width == 1:
                return code.load(type, at, f", align 1{tag}")
            name, every = (
                f"masked.gather.{suffix_of(dtype, width)}.v{width}p0",
                literal(1, BOOL, width),
            )
            return code.intrinsic(type, name, at, _ALIGNMENT, every, zero, suffix=tag)
        lowest, last = min(stride, 0) * (width - 1), (abs(stride) - 1) * (width - 1)
        starts = [min(n * width, last) for n in range(abs(stride))]
        first, parts = self._address(buffer, dtype, self.first(index)), []
        for start in starts:
            at = code.at(first, lowest + start, type_of(dtype))
            if live:
                mask = live if stride > 0 else shuffle(code, live, None, range(width)[::-1])
                parts.append(joined(code, self._masked("load", dtype, at, mask, zero, tag)))
            else:
                parts.append(code.load(type, at, f", align 1{tag}"))
        places = [start + lane for start in starts for lane in range(width)]
        lanes = [places.index(lane * stride - lowest) for lane in range(width)]
        return parts[0] if stride == 1 else shuffle(code, joined(code, parts), None, lanes)

    def _masked(
        self, kind: str, dtype: DType, at: Register, mask: Register, x: Register, tag: str
    ) -> list[Register]:
        """One register at a time: LLVM 22 ignores the mask of a part that it splits off itself."""
        code, width, found = self.code, width_of(x), []
        step = math.gcd(width, llvm.vector_bytes() // dtype.itemsize)
        name = f"masked.{kind}.{suffix_of(dtype, step)}.p0"
        for start in range(0, width, step):
            part, live = (shuffle(code, y, None, range(start, start + step)) for y in (x, mask))
            place = code.at(at, start, type_of(dtype)), _ALIGNMENT, live
            arguments = (*place, part) if kind == "load" else (part, *place)
            type = part.type if kind == "load" else "void"
            found.append(code.intrinsic(type, name, *arguments, suffix=tag))
        return found

    def prepare_store(self, index: Expr, guard: Expr) -> None:
        """Compute where a store goes, before any store can change what that depends on."""
        width = self.width if self.along in index.axes else 1
        if index.buffers:
            self._value(index, width)
        self._value(guard, width)

    def store(self, buffer: Buffer, dtype: DType, index: Expr, guard: Expr, *xs: Register) -> None:
        """Several values go to `index` and the elements after it, up to the next lane's."""
        code, width = self.code, self.width if self.along in index.axes else 1
        stored, tag = _in_memory(dtype), f", !tbaa !{buffer.tag}"
        x = joined(code, [instruction(code, ops.Convert(stored), dtype, x) for x in xs])
        live = self._live(guard, width)
        if width == 1:
            at = self._address(buffer, stored, self.first(index))
            with code.when(live) if live else contextlib.nullcontext():
                code.store(x, at, f", align 1{tag}")
            return
        assert self.along is not None
        stride = stride_along(index, self.along) or 0
        if abs(stride) != len(xs):
            name = f"masked.scatter.{suffix_of(stored, width)}.v{width}p0"
            at, mask = (
                self._address(buffer, stored, self._value(index, width)),
                live or literal(1, BOOL, width),
            )
            code.intrinsic("void", name, x, at, _ALIGNMENT, mask, suffix=tag)
            return
        order = list(itertools.product(range(width)[:: 1 if stride > 0 else -1], range(len(xs))))
        if stride != 1:
            x = shuffle(code, x, None, [n * width + lane for lane, n in order])
            live = live and shuffle(code, live, None, [lane for lane, _ in order])
        first = self._address(buffer, stored, self.first(index))
        at = code.at(first, min(stride, 0) * (width - 1), type_of(stored))
        if live:
            self._masked("store", stored, at, live, x, tag)
        else:
            code.store(x, at, f", align 1{tag}")

    # Calls

    def _function(self, op: object, dtype: DType, width: int) -> Register:
        name = f"{type(op).__name__}.{suffix_of(dtype, width)}"
        if name not in self.code.module.definitions:
            code, along = Code(self.code.module, [type_of(dtype, width)]), axis(0, 2)
            lanes = Lanes(code, self._memory).at(along, NULL, width)
            x = node(Known(code.parameters[0].name), (along,), dtype)
            lanes._done[along, width] = NULL
            if width == 1 and isinstance(op, ops.Exp):
                holds, quick = moderate_exp(x)
                with code.when(lanes.all([holds])[0], likely=True):
                    code.leave(lanes.fresh().first(quick))
            code.do(f"ret {lanes.all([FUNCTIONS[type(op)](x)])[0]}")
            code.define(name, type_of(dtype, width), "inlinehint")
        return Register("ptr", f"@{name}")

    def _routine(self, op: Routine, x: Expr, args: list[Register], width: int) -> Register:
        """The operands and the result lie in one block: each part of each in a row of lanes."""
        code, (condition, *parts) = self.code, args
        takes, gives = op.signature.split("->")
        sizes = [np.dtype(char).itemsize for char in takes + gives]
        room, count = max(sizes) * width, len(parts) // len(takes)
        if (key := (op.ufunc, x.args, width)) not in self._done:
            block = self._done[key] = code.room(f"[{room * len(sizes)} x i8]", 64)
            condition = self._any(condition) if width > 1 else condition
            with code.when(condition, likely=bool(x.args[0].value)):
                for n in range(len(takes)):
                    own = parts[n * count : (n + 1) * count]
                    if width > 1 and count > 1:
                        lanes = [part * width + lane for lane in range(width) for part in (0, 1)]
                        own = [shuffle(code, own[0], own[1], lanes)]
                    for part, y in enumerate(own):
                        code.store(
                            y, code.at(block, n * room + part * sizes[n] // 2, "i8"), ", align 1"
                        )
                loop, data = (code.link(loop_address, op.ufunc, op.signature, n) for n in (0, 1))
                counts = len(takes), width, room, sizes[0], sizes[-1]
                only_block = " nounwind willreturn memory(argmem: readwrite)"
                code.call(
                    "void",
                    support.function(code, "ufunc"),
                    loop,
                    data,
                    block,
                    *counts,
                    suffix=only_block,
                )
        total = width * sizes[-1] // x.dtype.itemsize
        y = code.load(
            type_of(x.dtype, total), code.at(self._done[key], room * len(takes), "i8"), ", align 1"
        )
        return y if total == width else shuffle(code, y, None, range(op.part, total, 2))


def _wraps_index(x: Expr) -> bool:
    """Whether this select adds a length to an index that is negative."""
    condition, rare, usual = x.args
    return (
        x.dtype == INDEX
        and not x.axes
        and (rare - usual).limits[0] > 0
        and condition is (usual < 0)
    )


def _ramp(width: int, stride: int = 1) -> Register:
    return literal([(n * stride + 2**63) % 2**64 - 2**63 for n in range(width)], INDEX, width)
