"""Writing LLVM assembly: registers, structured control flow, and outlining.

Variables are stack slots, which LLVM turns into SSA form. The text holds no address: what lies
outside the module is reached through its table of `links`.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from zymase.ir import Array

_LIKELY, _UNLIKELY = (f'!{{!"branch_weights", i32 {a}, i32 {b}}}' for a, b in ((999, 1), (1, 999)))


class Register(NamedTuple):
    """An operand: a register, a global or a literal."""

    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


Word: TypeAlias = Register | int
"""An int stands for an `i64` literal."""

NULL = Register("ptr", "null")


def word(x: Word) -> Register:
    return x if isinstance(x, Register) else Register("i64", str(x))


def data_address(x: Array) -> int:
    return x.ctypes.data


class Module:
    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}
        """The text of each function, declaration, global and metadata node, by name."""
        self.links: dict[int, Callable[[], int]] = {}
        """The addresses to put in the global `links`, each with how another process finds it."""
        self.types: dict[str, str] = {}
        self.function_calls = 0
        self.compared: set[str] = set()
        self.erratic: set[str] = set()
        """Tests of the order of scalar floats, and the other conditions that floats decide."""
        self._numbers = itertools.count()

    def number(self) -> int:
        return next(self._numbers)

    def register(self, type: str) -> Register:
        name = f"%v{self.number()}"
        self.types[name] = type
        return Register(type, name)

    def text(self) -> str:
        links = f"@links = global [{len(self.links) + 1} x ptr] zeroinitializer"
        return "\n".join([links, *self.definitions.values(), ""])


class Code:
    """The body of one function."""

    def __init__(self, module: Module, parameters: Sequence[str] = ()) -> None:
        self.module = module
        self.parameters = [module.register(type) for type in parameters]
        self.lines: list[str] = []
        self.prologue: list[str] = []
        self._links: dict[int, Register] = {}

    def define(self, name: str, returns: str, attributes: str = "", public: bool = False) -> None:
        """Add the function to the module. Its last block must have ended."""
        head = f"{returns} @{name}({', '.join(map(str, self.parameters))}) nounwind {attributes}"
        body = "\n".join([*self.prologue, *self.lines])
        linkage = "" if public else "internal "
        self.module.definitions[name] = f"define {linkage}{head} {{\n{body}\n}}"

    @contextlib.contextmanager
    def at_start(self) -> Iterator[None]:
        """Emit straight-line code that runs before all the rest."""
        lines, self.lines = self.lines, self.prologue
        yield
        self.lines = lines

    # Instructions

    def do(self, text: str) -> None:
        self.lines.append(text)

    def value(self, type: str, text: str) -> Register:
        result = self.module.register(type)
        self.lines.append(f"{result.name} = {text}")
        return result

    def binary(self, op: str, a: Word, b: Word) -> Register:
        return self.value(word(a).type, f"{op} {word(a)}, {word(b).name}")

    def compare(self, relation: str, a: Word, b: Word) -> Register:
        return self.value("i1", f"icmp {relation} {word(a)}, {word(b).name}")

    def select(self, condition: Register, a: Word, b: Word) -> Register:
        return self.value(word(a).type, f"select {condition}, {word(a)}, {word(b)}")

    def cast(self, how: str, x: Register, type: str) -> Register:
        return self.value(type, f"{how} {x} to {type}")

    def at(self, pointer: Register, index: Word, type: str = "i64") -> Register:
        return self.value("ptr", f"getelementptr {type}, {pointer}, {word(index)}")

    def load(self, type: str, pointer: Register, suffix: str = "") -> Register:
        return self.value(type, f"load {type}, {pointer}{suffix}")

    def store(self, x: Word, pointer: Register, suffix: str = "") -> None:
        self.do(f"store {word(x)}, {pointer}{suffix}")

    def call(self, type: str, function: Register, *arguments: Word, suffix: str = "") -> Register:
        text = f"call {type} {function.name}({', '.join(str(word(x)) for x in arguments)}){suffix}"
        if type != "void":
            return self.value(type, text)
        self.do(text)
        return NULL

    def intrinsic(self, type: str, name: str, *arguments: Word, suffix: str = "") -> Register:
        """Call `llvm.<name>`, declaring it if need be."""
        types = ", ".join(word(x).type for x in arguments)
        self.module.definitions.setdefault(f"llvm.{name}", f"declare {type} @llvm.{name}({types})")
        return self.call(type, Register("ptr", f"@llvm.{name}"), *arguments, suffix=suffix)

    def least(self, a: Word, b: Word) -> Word:
        if isinstance(a, int) and isinstance(b, int):
            return min(a, b)
        return self.intrinsic("i64", "smin.i64", a, b)

    def greatest(self, a: Word, b: Word) -> Word:
        if isinstance(a, int) and isinstance(b, int):
            return max(a, b)
        return self.intrinsic("i64", "smax.i64", a, b)

    def copy(self, target: Register, source: Register, size: Word) -> None:
        self.intrinsic("void", "memcpy.p0.p0.i64", target, source, size, Register("i1", "false"))

    def link(self, locate: Callable[..., int], *arguments: object) -> Register:
        """A pointer to `locate(*arguments)`, which is outside the module and is kept alive."""
        if (address := locate(*arguments)) not in self._links:
            self.module.links.setdefault(address, functools.partial(locate, *arguments))
            with self.at_start():
                entry = self.at(Register("ptr", "@links"), list(self.module.links).index(address))
                self._links[address] = self.load("ptr", entry)
        return self._links[address]

    # Variables and control flow

    def room(self, type: str, alignment: int = 8) -> Register:
        with self.at_start():
            return self.value("ptr", f"alloca {type}, align {alignment}")

    def variable(self, initial: Word) -> Register:
        slot = self.room(word(initial).type)
        self.store(initial, slot)
        return slot

    def table(self, entries: Sequence[Word]) -> Register:
        """An array on the stack, with eight bytes for each entry."""
        table = self.room(f"[{len(entries)} x i64]")
        for n, entry in enumerate(entries):
            self.store(entry, self.at(table, n))
        return table

    def _label(self) -> str:
        return f"b{self.module.number()}"

    def _enter(self, label: str) -> None:
        self.lines += [f"br label %{label}", f"{label}:"]

    def _branch(self, condition: Register, otherwise: str, likely: bool | None = None) -> None:
        label = self._label()
        weights = "" if likely is None else f", !prof {_LIKELY if likely else _UNLIKELY}"
        self.lines += [f"br {condition}, label %{label}, label %{otherwise}{weights}", f"{label}:"]

    def leave(self, result: Register | None = None) -> None:
        """Return from the function. What follows in the same block is unreachable."""
        self.lines += [f"ret {result or 'void'}", f"{self._label()}:"]

    def return_unless_zero(self, result: Register) -> None:
        with self.when(self.compare("ne", result, 0), likely=False):
            self.leave(result)

    @contextlib.contextmanager
    def when(self, condition: Register, likely: bool | None = None) -> Iterator[Callable[[], None]]:
        """A conditional block. Calling what it yields begins the `else` block."""
        end, waiting = self._label(), [self._label()]
        self._branch(condition, waiting[0], likely)
        yield lambda: self.lines.extend([f"br label %{end}", f"{waiting.pop()}:"])
        if waiting:
            self._enter(waiting[0])
        self._enter(end)

    @contextlib.contextmanager
    def repeat(self, is_final: bool = False) -> Iterator[Callable[[Register], None]]:
        """A loop. Calling what it yields with a false condition leaves the loop.

        LLVM neither vectorises nor unrolls a loop that `is_final`.
        """
        head, end = self._label(), self._label()
        self._enter(head)
        yield lambda condition: self._branch(condition, end)
        suffix = ""
        if is_final:
            node = f"!{self.module.number()}"
            hints = '!{!"llvm.loop.isvectorized", i32 1}, !{!"llvm.loop.unroll.disable"}'
            self.module.definitions[node] = f"{node} = distinct !{{{node}, {hints}}}"
            suffix = f", !llvm.loop {node}"
        self.lines += [f"br label %{head}{suffix}", f"{end}:"]

    @contextlib.contextmanager
    def count(
        self, start: Word, stop: Word, step: int = 1, is_final: bool = False
    ) -> Iterator[Register]:
        counter = self.variable(start)
        with self.repeat(is_final) as proceed:
            now = self.load("i64", counter)
            proceed(self.compare("slt", now, stop))
            yield now
            self.store(self.binary("add nsw", now, step), counter)

    def capture(self, inner: Code, environment: Register) -> Register:
        """Pass `inner` the registers of ours that it uses. Gives the value for `environment`."""
        text = "\n".join([*inner.prologue, *inner.lines])
        own = {*re.findall(r"^(%v\d+) =", text, re.MULTILINE), *(x.name for x in inner.parameters)}
        names = [name for name in dict.fromkeys(re.findall(r"%v\d+", text)) if name not in own]
        rest, inner.prologue = inner.prologue, []
        with inner.at_start():
            for n, name in enumerate(names):
                inner.do(f"{name} = load {self.module.types[name]}, {inner.at(environment, n)}")
        inner.prologue += rest
        return self.table([Register(self.module.types[name], name) for name in names])
