"""`return`, `break` and `continue`, as values that the blocks of a rewritten function return."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

from zymase.ir import ops
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.arrays.conversion import value_of
from zymase.tracer.python.control.forms import DEAD, read
from zymase.tracer.state.speculation import decided_integer


class Code(enum.IntEnum):
    NONE = 0
    CONTINUE = 1
    BREAK = 2
    RETURN = 3


class Jump(NamedTuple):
    possible: frozenset[Code]
    code: Any
    """Which of them it is: an int, traced if there are several."""
    value: Any = DEAD

    def only(self, allowed: set[Code]) -> Jump | None:
        """This jump, where it is known to be one of `allowed`."""
        return make_jump(self.possible & allowed, self.code, self.value)

    def absorbing(self, code: Code) -> Jump | None:
        """What is left to do once the loop has dealt with `code`."""
        if code not in self.possible:
            return self
        possible = self.possible - {code} | {Code.NONE}
        remaining: Any = 0
        if len(possible) > 1:
            now = value_of(self.code)
            remaining = TracedArray(ops.select(now.eq(code), 0, now), Kind.WEAK)
        return make_jump(possible, remaining, self.value)


NO_JUMP = Jump(frozenset({Code.NONE}), 0)


def make_jump(possible: frozenset[Code], code: Any, value: Any) -> Jump | None:
    if possible <= {Code.NONE}:
        return None
    known = int(min(possible)) if len(possible) == 1 else code
    return Jump(possible, known, value if Code.RETURN in possible else DEAD)


def jump(statement: str, value: Any) -> Jump | None:
    code = Code[statement.upper()]
    return make_jump(frozenset({code}), code, value)


def returned(signal: Jump | None) -> Any:
    """The result of a function whose body ended with `signal`."""
    if signal is None:
        return None
    if Code.NONE in signal.possible and signal.value is not None:
        signal = settled(signal) or NO_JUMP._replace(value=None)
    return read(signal.value)


def settled(signal: Jump | None) -> Jump | None:
    """The jump that is taken, where tracing cannot go on with several."""
    if signal is None or len(signal.possible) == 1:
        return signal
    code = decided_integer(value_of(signal.code), "the way out", sorted(map(int, signal.possible)))
    return signal.only({Code(code)})
