"""Where a kernel keeps its arrays.

Nothing is allocated while a kernel runs. A buffer is a pointer variable that starts at a fixed
place in one block of scratch memory, and is used again once its array is dead. Two buffers of one
size can exchange their pointers, which is how a loop hands its new state to the next trip.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from zymase.runtime.native.code import Code, Register

ALIGNMENT = 64
SMALL = 256
"""A buffer of up to this many bytes is copied and not swapped, so that it can live in registers."""
STACK = 1 << 14
"""The bytes of small buffers that one function may keep on the stack."""


@dataclass(eq=False)
class Buffer:
    size: int
    memory: Memory
    variable: Register
    tag: int
    """The number of its node for LLVM's alias analysis."""
    home: Register | None = None
    """Where it starts out, if not in scratch memory."""
    is_idle: bool = False
    peers: list[Buffer] = field(default_factory=list)
    """The buffers that it may have exchanged pointers with, and itself."""


def place(used: int, size: int) -> tuple[int, int]:
    """A buffer's offset and the scratch memory then used. The gap staggers the cache sets."""
    return used, used + -(-size // ALIGNMENT) * ALIGNMENT + (5 * ALIGNMENT if size > SMALL else 0)


class Memory:
    """The buffers of one function. If that is outlined from `outer`, it can use those too."""

    def __init__(self, code: Code, outer: Memory | None = None) -> None:
        self._code, self._outer = code, outer
        self._buffers: list[Buffer] = []
        self._idle: defaultdict[int, dict[Buffer, None]] = defaultdict(dict)
        self._captured: dict[Buffer, Register] = {}
        self.disturbed: list[Buffer] = []
        """A log of the buffers that have lost their contents, or their place."""
        self._own = f", !tbaa !{self._tag(code.module.number(), 'pointers')}"

    def _tag(self, number: int, group: object) -> int:
        """Define a node for LLVM's alias analysis. Accesses of different groups never overlap."""
        kind = f'!{{!"{group}", !{{!"memory"}}, i64 0}}'
        self._code.module.definitions[f"!{number}"] = f"!{number} = !{{{kind}, {kind}, i64 0}}"
        return number

    def given(self, size: int, home: Register | None) -> Buffer:
        buffer = Buffer(size, self, self._code.room("ptr"), self._code.module.number(), home)
        buffer.peers.append(buffer)
        self._buffers.append(buffer)
        return buffer

    def new(self, size: int, preferred: Buffer | None = None) -> Buffer:
        if preferred is None or not preferred.is_idle:
            preferred = next(reversed(self._idle[size]), None) or self.given(size, None)
        self.claim(preferred)
        return preferred

    def release(self, buffer: Buffer) -> None:
        assert buffer.memory is self
        buffer.is_idle = True
        if buffer.home is None:
            self._idle[buffer.size][buffer] = None

    def claim(self, buffer: Buffer) -> None:
        buffer.is_idle = False
        self._idle[buffer.size].pop(buffer, None)

    def pointer(self, buffer: Buffer) -> Register:
        if buffer.memory is self:
            return self._code.load("ptr", buffer.variable, self._own)
        if buffer not in self._captured:
            assert self._outer is not None
            self._captured[buffer] = self._outer.pointer(buffer)
        return self._captured[buffer]

    def move(self, sources: Sequence[Buffer], targets: Sequence[Buffer]) -> None:
        """Put what each source holds in its target, which is idle or another source."""
        holder = dict(enumerate(sources))
        position = {buffer: n for n, buffer in holder.items()}
        for n, target in enumerate(targets):
            if (source := holder[n]) is not target:
                displaced = position.pop(target, None)
                self._exchange(source, target, displaced is not None)
                if displaced is None:
                    del position[source]
                    self.claim(target)
                    self.release(source)
                else:
                    holder[displaced], position[source] = source, displaced

    def _exchange(self, a: Buffer, b: Buffer, both_ways: bool) -> None:
        code, first, second = self._code, self.pointer(a), self.pointer(b)
        self.disturbed += [a, b]
        if a.size > SMALL:
            code.store(second, a.variable, self._own)
            code.store(first, b.variable, self._own)
            if a.peers is not b.peers:
                a.peers += b.peers
                for each in b.peers:
                    each.peers = a.peers
        elif both_ways:
            spare = code.room(f"[{a.size} x i8]")
            for target, source in ((spare, second), (second, first), (first, spare)):
                code.copy(target, source, a.size)
        else:
            code.copy(second, first, a.size)

    def deliver(self, buffers: Sequence[Buffer], targets: Sequence[Register]) -> None:
        """Leave each buffer's contents at its target: by starting it out there, or by a copy."""
        copies, taken = [], {each.home for each in self._buffers}
        for buffer, target in zip(buffers, targets, strict=True):
            homes = {each.home for each in buffer.peers} - {None}
            if not homes and target not in taken:
                buffer.home = target
            if buffer.home == target and len(buffer.peers) == 1:
                continue
            source = self.pointer(buffer)
            if homes - {target}:  # It may be lying where another result must go.
                source, held = self.pointer(self.given(buffer.size, None)), source
                self._code.copy(source, held, buffer.size)
            copies.append((target, source, buffer.size))
        for target, source, size in copies:
            with self._code.when(self._code.compare("ne", target, source)):
                self._code.copy(target, source, size)

    def finish(self, scratch: Register) -> int:
        """Give every buffer its place. Returns the bytes of scratch memory that they take."""
        code, used, stacked, fixed = self._code, 0, 0, {}
        with code.at_start():
            for buffer in self._buffers:
                start, offset = buffer.home, 0
                if start is None and buffer.size <= SMALL and stacked + buffer.size <= STACK:
                    start, stacked = code.room(f"[{buffer.size} x i8]", 32), stacked + buffer.size
                elif start is None:
                    start, (offset, used) = scratch, place(used, buffer.size)
                if len(buffer.peers) > 1:
                    code.store(code.at(start, offset, "i8"), buffer.variable)
                else:
                    fixed[f"load ptr, {buffer.variable}{self._own}"] = (
                        f"getelementptr i8, {start}, i64 {offset}"
                    )
                self._tag(buffer.tag, buffer.peers[0].tag)
        for n, line in enumerate(code.lines):
            name, _, instruction = line.partition(" = ")
            if instruction in fixed:
                code.lines[n] = f"{name} = {fixed[instruction]}"
        return used
