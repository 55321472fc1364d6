"""The traces of one call signature, and the search among them when a guess has turned out wrong."""

from __future__ import annotations

from collections.abc import Iterator

from zymase.tracer.jit.invocation import Invocation
from zymase.tracer.state.guesses import Key, Missed
from zymase.tracer.state.lessons import Lessons

MAX_VARIANTS = 32
MAX_OUTCOMES = 256
"""How many traces a signature keeps, of those without guesses and of those with."""


class Variants:
    def __init__(self) -> None:
        self.traces: list[Invocation] = []
        """The latest to be used comes first. The list is replaced, and never changed."""
        self.lessons = Lessons()

    def prefer(self, invocation: Invocation) -> None:
        if not self.traces or self.traces[0] is not invocation:
            traces = [invocation, *(x for x in self.traces if x is not invocation)]
            self.traces = traces[: MAX_OUTCOMES if invocation.program.guesses else MAX_VARIANTS]

    def drop(self, invocation: Invocation) -> None:
        self.traces = [x for x in self.traces if x is not invocation]


class Search:
    """What the failed runs of one call have shown."""

    def __init__(self) -> None:
        self.tried: list[Invocation] = []
        self.latest: Missed | None = None
        self._facts: dict[Key, int] = {}

    def note(self, invocation: Invocation, missed: Missed) -> None:
        self.tried.append(invocation)
        self.latest = missed
        for guess in invocation.program.guesses:
            if guess is missed.guess:
                break
            if guess.is_always_tested and guess.expected is not None:
                self._facts[guess.key] = guess.expected
        self._facts[missed.guess.key] = missed.seen

    def candidates(self, variants: Variants) -> Iterator[Invocation]:
        """The traces that nothing speaks against.

        Of those that agree most, the one with the most guesses comes first. If that fails, it does
        so at the last outcome that tells them apart.
        """
        if not self.tried:
            return iter(variants.traces)
        ranks = {}
        for each in variants.traces:
            guesses = [x for x in each.program.guesses if x.expected is not None]
            agree = [x.expected == self._facts[x.key] for x in guesses if x.key in self._facts]
            if all(agree) and each not in self.tried:
                ranks[each] = -len(agree), -len(guesses)
        return iter(sorted(ranks, key=ranks.__getitem__))
