"""Cutting a long function into pieces, since LLVM's time grows faster than a function's length.

A register that is defined in one piece and used in another passes through a slot in memory.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from zymase.runtime.native.code import Code, Register

LENGTH = 600
"""About how many lines make a piece."""
_NAME = re.compile(r"%v\d+")


def ranges(marks: Iterable[int]) -> list[range]:
    """The pieces of a region, given the lines at which its instructions start, and its end.

    A long instruction is left out: it has regions, which are cut on their own.
    """
    found, (start, *rest) = [], marks
    for before, mark in zip([start, *rest], rest, strict=False):
        if mark - before > 3 * LENGTH:
            found.append(range(start, before))
            start = mark
        elif mark - start >= LENGTH:
            found.append(range(start, start := mark))
    found = [x for x in found if len(x) >= LENGTH // 4]
    return found if sum(map(len, found)) > 3 * LENGTH else []


def _defined(line: str) -> str | None:
    return line.partition(" ")[0] if line.startswith("%") else None


def outline(code: Code, cuts: Iterable[range], slots: Register, offset: int) -> int:
    """Make each of these ranges of lines a function.

    Returns how many words it takes, from `offset` bytes after `slots` on.
    """
    module, shift = code.module, len(code.prologue)
    first = next((n for n, line in enumerate(code.prologue) if _defined(line) == slots.name), -1)
    rest = sorted(code.prologue[first + 1 :], key=lambda line: " = alloca " not in line)
    lines = [*code.prologue[: first + 1], *rest, *code.lines]
    settled = first + 1 + sum(" = alloca " in line for line in rest)
    starts = range(settled, shift - LENGTH, LENGTH)
    owner = [0] * len(lines)
    pieces = [
        *(range(n, n + LENGTH) for n in starts),
        *(range(shift + x.start, shift + x.stop) for x in cuts),
    ]
    for number, cut in enumerate(pieces, 1):
        owner[cut.start : cut.stop] = [number] * len(cut)
    users: defaultdict[str, set[int]] = defaultdict(set)
    for line, number in zip(lines, owner, strict=True):
        for name in _NAME.findall(line, len(_defined(line) or "")):
            users[name].add(number)
    bodies: defaultdict[int, list[str]] = defaultdict(list)
    entries: defaultdict[int, list[str]] = defaultdict(list)
    resumed: defaultdict[int, list[str]] = defaultdict(list)
    count = 0

    def define(name: str, number: int, line: str | None) -> None:
        nonlocal count
        others, type = users[name] - {number}, module.types[name]
        if line and " = alloca " in line and len(users[name]) == 1:
            entries[min(users[name])].append(line)
            return
        bodies[number] += [line] if line else []
        if others and name != slots.name:
            for user, access in [
                (number, f"store {type} {name}"),
                *((x, f"{name} = load {type}") for x in others),
            ]:
                at = module.register("ptr")
                target = (
                    bodies[number] if user == number else entries[user] if user else resumed[number]
                )
                target += [
                    f"{at.name} = getelementptr i8, {slots}, i64 {offset + 8 * count}",
                    f"{access}, {at}",
                ]
            count += 1

    early = [*(x.name for x in code.parameters), *filter(None, map(_defined, lines[: first + 1]))]
    bodies[0] += lines[: first + 1]
    for name in early:
        define(name, 0, None)
    for n in range(first + 1, len(lines)):
        line, number = lines[n], owner[n]
        if name := _defined(line) or "":
            define(name, number, line)
        else:
            bodies[number].append(line)
        if number and owner[n + 1] != number:
            piece, name = Code(module), f"piece{module.number()}"
            piece.parameters, piece.lines = (
                [slots],
                [*entries[number], *bodies[number], "ret i32 0"],
            )
            piece.define(name, "i32", "noinline")
            code.lines = bodies[0]
            code.return_unless_zero(code.call("i32", Register("ptr", f"@{name}"), slots))
            bodies[0] += resumed[number]
    code.prologue, code.lines = entries[0], bodies[0]
    return count
