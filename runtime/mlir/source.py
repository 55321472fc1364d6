"""Parsing a file's bytes with jaxlib's MLIR, so that each op's location is its line in the file."""

from __future__ import annotations

import codecs
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from jax.extend.mlir import ir

from zymase.ir import IRError
from zymase.runtime.private import mlir

MAX_BYTES = 2**30
MAX_BRACKETS = 256
"""How deeply brackets may nest. MLIR's parser recurses on them, and would overflow its stack."""

_BYTECODE = b"ML\xefR"
_DISASSEMBLER = f"""
import sys
from jax.extend.mlir import deserialize_portable_artifact
from {mlir.__name__} import make_ir_context
context = make_ir_context()
context.allow_unregistered_dialects = True
module = deserialize_portable_artifact(sys.stdin.buffer.read(), context)
module.operation.print(file=sys.stdout.buffer, binary=True)
"""
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"([{<")], _STEPS[list(b")]}>")] = 1, -1

_OPAQUE = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"?|//[^\n]*+|->')
# These two start with a literal, which makes searching a large module quick.
_LOCATION = re.compile(rb"loc(?<![\w.$%@#!^]loc)\s*+\(")
_ENZYME_OP = re.compile(rb'enzyme(?<![\w.$%@#!^]enzyme)\.(\w++)("?)\s*+')
_ALIAS = re.compile(rb"#[\w.$-]++\s*+=\s*+\Z")
_CALLEE = re.compile(rb'(@(?:[\w.$-]++|"[^"]*+"))\s*+')
_IDENTITY = re.compile(rb"(%[\w.$#-]++)\s*+(\{[^{}]*+\})?\s*+:([^\n]+?)-~")
_SPACE = re.compile(rb"\s*+")
_RESOURCE = re.compile(rb"dense_resource<([\w.$-]++)>")
_BLOB = re.compile(rb'([\w.$-]++):\s*+"0x[0-9A-Fa-f]{8}([0-9A-Fa-f]*+)"')


class SourceError(IRError):
    """An error whose message starts with the file and the line."""

    @classmethod
    def at(cls, file: str, line: int, problem: str) -> SourceError:
        return cls(f"{file}:{line}: {problem}")


def line_of(location: Any) -> int:
    found = re.search(r'":(\d+):', str(location))
    return int(found[1]) if found else 1


def new_context() -> Any:
    context = mlir.make_ir_context()
    context.allow_unregistered_dialects = True
    return context


def parse(data: str | bytes, file: str) -> Any:
    """`data` is MLIR text or bytecode. The lines of bytecode are those of its disassembly."""
    if len(data) > MAX_BYTES:
        raise SourceError.at(file, 1, f"the module is larger than the limit of {MAX_BYTES} bytes")
    if isinstance(data, bytes):
        data = _disassembled(data, file) if data.startswith(_BYTECODE) else _decoded(data)
    text = (
        data.lstrip("\ufeff").encode(errors="replace").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    )
    try:
        return ir.Module.parse(_Text(text, file).respelled(), new_context())
    except ir.MLIRError as error:
        first = error.error_diagnostics[0]
        problem = first.message.replace("custom op", "the op").partition(" (tried")[0]
        raise SourceError.at(file, line_of(first.location), problem[:1000]) from None
    except (ValueError, MemoryError) as error:  # An absurd number, or a name that is not UTF-8.
        raise SourceError.at(file, 1, f"MLIR's parser gave up: {error}") from None


def _decoded(data: bytes) -> str:
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), "utf-8")
    return data.decode(encoding, errors="replace")


def _disassembled(data: bytes, file: str) -> str:
    """In a process of its own, since damaged bytecode can crash MLIR or make it hang."""
    command, seconds = [sys.executable, "-P", "-c", _DISASSEMBLER], 60 + len(data) / 2**20
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    try:
        done = subprocess.run(
            command, input=data, capture_output=True, timeout=seconds, env=environment, check=True
        )
    except subprocess.SubprocessError:
        raise SourceError.at(
            file, 1, "the bytecode is damaged, or is from a later StableHLO than this jaxlib reads"
        ) from None
    return _decoded(done.stdout)


class _Edit(NamedTuple):
    start: int
    stop: int
    text: bytes


def _masked(match: re.Match[bytes]) -> bytes:
    """Something as long as a string, a comment or an arrow, in which nothing looks like syntax."""
    found = match[0]
    if found == b"->":
        return b"-~"
    if found.startswith(b"//"):
        return b" " * len(found)
    return found if re.fullmatch(rb'"enzyme\.\w+"', found) else b'"'.ljust(len(found) - 1) + b'"'


class _Text:
    """Edits keep every line where it is."""

    def __init__(self, text: bytes, file: str) -> None:
        self._text, self._file = text, file
        self._code = _OPAQUE.sub(_masked, text)
        steps = _STEPS[np.frombuffer(self._code, np.uint8)]
        positions = np.flatnonzero(steps)
        too_deep = np.cumsum(steps[positions], dtype=np.int32) > MAX_BRACKETS
        if too_deep.any():
            problem = f"brackets nest more deeply than the limit of {MAX_BRACKETS}"
            raise self._error(int(positions[too_deep.argmax()]), problem)

    def _error(self, position: int, problem: str) -> SourceError:
        return SourceError.at(self._file, self._text.count(b"\n", 0, position) + 1, problem)

    def _closing(self, opening: int) -> int:
        """The position after the bracket that closes the one at `opening`."""
        depth = 0
        for bracket in re.compile(rb"[][(){}<>]").finditer(self._code, opening):
            depth += int(_STEPS[bracket[0][0]])
            if not depth:
                return bracket.end()
        raise self._error(opening, f"this '{chr(self._code[opening])}' is never closed")

    def _after_space(self, position: int) -> int:
        space = _SPACE.match(self._code, position)
        assert space is not None
        return space.end()

    def respelled(self) -> bytes:
        parts, done = [], 0
        for start, stop, text in sorted([*self._locations(), *self._enzyme(), *self._resources()]):
            if start >= done:
                lost = self._text.count(b"\n", start, stop) - text.count(b"\n")
                parts += [self._text[done:start], text, b"\n" * lost]
                done = stop
        return b"".join([*parts, self._text[done:]])

    def _locations(self) -> Iterator[_Edit]:
        """Without a location of its own, an op gets that of its place in the text."""
        position = 0
        while match := _LOCATION.search(self._code, position):
            alias = _ALIAS.search(self._code, position, match.start())
            position = self._closing(match.end() - 1)
            yield _Edit((alias or match).start(), position, b"")

    def _resources(self) -> Iterator[_Edit]:
        """The bindings cannot read a constant that is kept in the file's resource section."""
        if (section := self._code.find(b"{-#")) < 0:
            return
        blobs, size = dict(_BLOB.findall(self._text, section)), 0
        for match in _RESOURCE.finditer(self._code, 0, section):
            if match[1] in blobs:
                if (size := size + len(blobs[match[1]])) > MAX_BYTES:
                    raise self._error(match.start(), f"the constants exceed {MAX_BYTES} bytes")
                yield _Edit(*match.span(), b'dense<"0x%s">' % blobs[match[1]])

    def _enzyme(self) -> Iterator[_Edit]:
        for match in _ENZYME_OP.finditer(self._code):
            name, position = b'"enzyme.%s"' % match[1], match.end()
            generic = bool(match[2])
            if match[1] in (b"autodiff", b"fwddiff", b"batch"):
                yield self._call(name, match.start() - generic, position, generic)
            elif match[1] == b"ignore_derivatives" and not generic:
                if (found := _IDENTITY.match(self._code, position)) is None:
                    raise self._error(position, "expected `%x : type -> type`")
                yield _Edit(
                    match.start(), found.end(), b"%s(%s) : (%s) ->" % (name, *found.group(1, 3))
                )

    def _call(self, name: bytes, start: int, position: int, generic: bool) -> _Edit:
        """Properties, in `<...>` or `<{...}>`, join the attributes, which the bindings can read."""
        entries = []
        if not generic:
            if (callee := _CALLEE.match(self._code, position)) is None:
                raise self._error(position, f"expected a callee such as @f after {name.decode()}")
            entries.append(b"fn = " + self._text[slice(*callee.span(1))])
            position = callee.end()
        if not self._code.startswith(b"(", position):
            raise self._error(position, f"expected the operands of {name.decode()} in '(...)'")
        stop = self._closing(position)
        operands = self._text[position:stop]
        while self._code.startswith((b"<", b"{"), position := self._after_space(stop)):
            stop = self._closing(position)
            first, last = self._after_space(position + 1), stop - 1
            if self._code.startswith(b"{", first):
                first, last = first + 1, self._closing(first) - 1
            if self._code[first:last].strip():
                entries.append(self._text[first:last])
        return _Edit(start, stop, b"%s%s {%s}" % (name, operands, b", ".join(entries)))
