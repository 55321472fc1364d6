"""Guards inside the program. One that fails ends the run, and reports the value that it saw."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from zymase.ir import Array, Function, Location, Op
from zymase.ir.ops.host import Raise
from zymase.tracer.state.lessons import Lessons, Site
from zymase.tracer.state.log import Log

Key: TypeAlias = tuple[Site, int]
"""A site, and how many guesses the trace had made there before."""
Evaluator: TypeAlias = Callable[[Op, Sequence[Array]], Sequence[Array]]


@dataclass(eq=False)
class Guess:
    key: Key
    expected: int | None
    """None if no one value is assumed."""
    location: Location | None
    is_always_tested: bool
    learn: Callable[[int], object] | None = None
    outdates: bool = False
    """Whether the program is of no more use once this has failed."""

    def __call__(self, seen: int) -> Missed:
        return Missed(self, seen)


class Missed(Exception):
    """A guess has turned out wrong. Nothing has been written back."""

    def __init__(self, guess: Guess, seen: int) -> None:
        self.guess, self.seen = guess, seen
        self.guesses: Sequence[Guess] = ()
        """All those of the program, in order."""
        self.log: Log | None = None

    def learn(self) -> None:
        if self.guess.learn:
            self.guess.learn(self.seen)


def guesses_in(function: Function) -> list[Guess]:
    if not function.contains(Raise):
        return []
    found = (each.op.explain for each in function.walk() if isinstance(each.op, Raise))
    return list(dict.fromkeys(x for x in found if isinstance(x, Guess)))


@dataclass
class Occasion:
    """What a trace is given, besides the function and its arguments."""

    evaluator: Evaluator | None = None
    """Runs an op as compiled code. None if the arguments' contents mean nothing."""
    lessons: Lessons = field(default_factory=Lessons)
    log: Log = field(default_factory=Log)
    is_portable: bool = False
    """Whether the program will be exported, and so should not call Python where it need not."""
    reported: dict[Key, int] = field(default_factory=dict)
    """What compiled code saw where tracing, on the same arguments, had computed another value."""
