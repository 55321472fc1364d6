"""`for` and `while`: rolled into one region where that works and pays, and otherwise unrolled."""

from __future__ import annotations

import functools
import itertools
import operator
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from zymase.ir.core import Binding, Value
from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.objects.places import UNSET, Variable, variables_of
from zymase.tracer.python.control.branches import Block, branch, choose, truth, unless
from zymase.tracer.python.control.forms import DEAD
from zymase.tracer.python.control.iteration import Endless, Indexable, indexable
from zymase.tracer.python.control.iterators import next_unless_left
from zymase.tracer.python.control.jumps import NO_JUMP, Code, Jump, make_jump
from zymase.tracer.python.control.rolling import RatherPython, RolledLoop
from zymase.tracer.python.hooks import access
from zymase.tracer.state.trace import active_region, current_region, current_trace
from zymase.tracer.user_code import refusal

SHORT_LOOP = 8
SHORT_NEST = 32
"""A `for` is left unrolled if it has so few trips, and with the loops around it so few in all."""
PEELED = 2
"""So many trips of a longer one may be unrolled, if that is what gives each variable its type."""
SHORT_WHILE = 12
"""A `while` on known values is rolled, if it can be, once it has made this many trips."""
UNROLL_BUDGET = 50_000
"""The ops that a loop may emit if it could not be rolled."""

Names = Callable[[], Any]


def _is_final(signal: Jump | None) -> bool:
    return signal is not None and Code.NONE not in signal.possible


def _trip(body: Block) -> Jump | None:
    signal = body()
    return signal and signal.absorbing(Code.CONTINUE)


def _after(signal: Jump | None, otherwise: Block, names: Names) -> Jump | None:
    """The loop's own `break` skips its `else`, whose `break` belongs to the loop around it."""
    if signal is None:
        return otherwise()
    if Code.NONE not in signal.possible:
        return signal.absorbing(Code.BREAK)

    def left() -> Jump | None:
        taken = signal.only({Code.BREAK, Code.RETURN})
        return taken and taken.absorbing(Code.BREAK)

    return branch(signal.code == 0, otherwise, left, names)


def _roll(
    trip: Callable[[TracedArray], Jump | None],
    goes_on: Callable[[Jump | None], Any],
    running: Any,
    signal: Jump | None,
    variables: Sequence[Variable],
    count: Value | None,
    optional: bool,
    peels: bool = False,
) -> Jump | None:
    """Roll the remaining trips. `signal` is how the trips so far have ended."""
    start = signal or NO_JUMP
    possible = set(start.possible)
    flag, code, value = (
        Variable(types.CellType(x), "") for x in (running, start.code, start.value)
    )

    def step(number: Value) -> None:
        ended = trip(TracedArray(number, Kind.WEAK))
        flag.set(goes_on(ended))
        possible.update((ended or NO_JUMP).possible)
        code.set((ended or NO_JUMP).code)
        value.set((ended or NO_JUMP).value)

    RolledLoop(step, flag, [code, value, *variables], count, optional, peels).run()
    return make_jump(
        frozenset(possible), code.get(), value.get() if Code.RETURN in possible else DEAD
    )


def _goes_on(signal: Jump | None) -> Any:
    return signal is None or (not _is_final(signal) and truth(signal.code == 0))


class _Budget:
    """Stops an unrolled loop as soon as it is clear that it would grow too large."""

    def __init__(self, trips: int | None) -> None:
        self._trace = current_trace()
        self._trips, self._start = trips, self._trace.instruction_count
        self.reason: Exception | None = None

    @property
    def spent(self) -> int:
        return self._trace.instruction_count - self._start

    def attempt(self, roll: Callable[[], Jump | None]) -> tuple[bool, Jump | None]:
        before = self._trace.instruction_count
        try:
            return True, roll()
        except Exception as error:  # The same line will raise again if it is the user's fault.
            self._trace.instruction_count, self.reason = before, error
            return False, None

    def check(self, done: int) -> None:
        expected = (
            self.spent if self._trips is None or done < 2 else self.spent * self._trips // done
        )
        if self.reason is not None and expected > UNROLL_BUDGET:
            why = "its Python integers may outgrow 64 bits"
            why = why if isinstance(self.reason, RatherPython) else str(self.reason)
            error = refusal(
                f"this loop must be unrolled into about {expected:,} ops, past the budget of "
                f"{UNROLL_BUDGET:,}. Compile its body instead, or remove the reason"
            )
            error.args = (f"{error}\nIt could not stay a loop because: {why}",)
            raise error


def for_(iterable: Any, body: Callable[[Any], Jump | None], otherwise: Block, names: Names) -> Any:
    if type(iterable) is Endless:
        return _without_end(iterable, body, names)
    sequence = indexable(iterable) if active_region.get() is not None else None
    if sequence is None:
        return _after(_unrolled(access.iterated(iterable), body, names), otherwise, names)
    if conversion.binding(sequence.length) != Binding.CONSTANT:
        try:
            ended = _rolled(sequence, 0, body, None, names)
        except Exception:
            if conversion.binding(sequence.length) == Binding.RUN_TIME:
                raise
        else:
            return _after(ended, otherwise, names)
    sequence = Indexable(max(conversion.integer(sequence.length), 0), sequence.at)
    trace, trips = current_trace(), sequence.length
    around, budget, signal = trace.unrolled, _Budget(trips), None
    is_short = trips <= 2 or (trips <= SHORT_LOOP and around * trips <= SHORT_NEST)
    try:
        for done in range(trips):
            if not is_short and done <= PEELED and not isinstance(budget.reason, RatherPython):
                trace.unrolled = around
                rest = functools.partial(_rolled, sequence, done, body, signal, names)
                rolled, ended = budget.attempt(rest)
                if rolled:
                    signal = ended
                    break
            trace.unrolled = around * trips
            step = functools.partial(_trip, functools.partial(body, sequence.at(done)))
            if _is_final(signal := unless(signal, step, names)):
                break
            budget.check(done + 1)
    finally:
        trace.unrolled = around
    return _after(signal, otherwise, names)


def _unrolled(
    items: Iterable[Any], body: Callable[[Any], Jump | None], names: Names
) -> Jump | None:
    signal, budget = None, None
    if active_region.get() is not None:
        budget = _Budget(operator.length_hint(items) or None)
        budget.reason = TypeError(f"it walks a {type(items).__name__}, not a range or an array")
    iterator = iter(items)
    for done in itertools.count():
        if (item := (next if signal is None else next_unless_left)(iterator, UNSET)) is UNSET:
            break
        if budget:
            budget.check(done)
        step = functools.partial(_trip, functools.partial(body, item))
        if _is_final(signal := unless(signal, step, names)):
            break
    return signal


def _without_end(numbers: Endless, body: Callable[[Any], Jump | None], names: Names) -> Any:
    counter = Variable(access.made(types.CellType(numbers.start)), "the count")

    def trip() -> Jump | None:
        number = counter.get()
        current_region().assign(counter, number + numbers.step)
        return body(number)

    return while_(lambda: True, trip, lambda: None, names)


def _rolled(
    sequence: Indexable,
    done: int,
    body: Callable[[Any], Jump | None],
    signal: Jump | None,
    names: Names,
) -> Jump | None:
    def trip(number: TracedArray) -> Jump | None:
        return _trip(lambda: body(sequence.at(number + done if done else number)))

    count = conversion.value_of(sequence.length - done if done else sequence.length)
    optional = count.constant is not None
    running, peels = _goes_on(signal), optional and done < PEELED
    return _roll(trip, _goes_on, running, signal, variables_of(names), count, optional, peels)


def while_(test: Callable[[], Any], body: Block, otherwise: Block, names: Names) -> Any:
    def goes_on(signal: Jump | None) -> Any:
        return choose(_goes_on(signal), tested, lambda: False)

    def tested() -> Any:
        outcomes.append(truth(test()))
        return outcomes[-1]

    def rest(optional: bool) -> Jump | None:
        ended = _roll(
            lambda _: _trip(body), goes_on, running, signal, variables_of(names), None, optional
        )
        endless = ended is not None and all(each is True for each in outcomes)
        return ended.only({Code.BREAK, Code.RETURN}) if ended and endless else ended

    outcomes: list[Any] = []
    budget = _Budget(None) if active_region.get() is not None else None
    signal, done = None, 0
    while (running := goes_on(signal)) is True:
        if budget and budget.spent and done == SHORT_WHILE:
            rolled, ended = budget.attempt(functools.partial(rest, optional=True))
            if rolled:
                return _after(ended, otherwise, names)
        signal, done = _trip(body), done + 1
        if budget:
            budget.check(done)
    return _after(signal if running is False else rest(optional=False), otherwise, names)
