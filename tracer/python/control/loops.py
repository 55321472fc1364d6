"""`for` and `while`: rolled into one region where that works and pays, and otherwise unrolled."""

from __future__ import annotations

import functools
import itertools
import operator
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from zymase.ir import Binding, TraceError, Value, ZymaseError, strict
from zymase.ir.remarks import remark
from zymase.ir.source_lines import Located
from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.objects.places import UNSET, Variable, variables_of
from zymase.tracer.python.calls import iterated
from zymase.tracer.python.control.branches import Block, branch, choose, truth, unless
from zymase.tracer.python.control.forms import DEAD
from zymase.tracer.python.control.iteration import Endless, Indexable, indexable
from zymase.tracer.python.control.iterators import next_unless_left
from zymase.tracer.python.control.jumps import NO_JUMP, Code, Jump, jump, make_jump
from zymase.tracer.python.control.rolling import RatherPython, RolledLoop
from zymase.tracer.python.values import made
from zymase.tracer.state.checks import is_handled
from zymase.tracer.state.lessons import PEEL, UNROLL, Unreached, here, suspect, suspects_of
from zymase.tracer.state.speculation import holds, is_blamed
from zymase.tracer.state.trace import active_region, current_region, current_trace
from zymase.tracer.user_code import is_raised_by_us, refusal

SHORT_LOOP = 8
SHORT_NEST = 32
"""A `for` is left unrolled if it has so few trips, and with the loops around it so few in all."""
PEELED = 2
"""So many trips of a longer one may be unrolled, if that is what gives each variable its type."""
SHORT_WHILE = 12
"""A `while` on known values is rolled, if it can be, once it has made this many trips, or after
one trip if it is inside other unrolled loops."""
UNROLL_BUDGET = 50_000
"""The ops that a loop may emit if it could not be rolled."""

Names = Callable[[], Any]


def _is_final(signal: Jump | None) -> bool:
    return signal is not None and Code.NONE not in signal.possible


def _trip(body: Block) -> Jump | None:
    signal = body()
    return signal and signal.absorbing(Code.CONTINUE)


def _after(signal: Jump | None, otherwise: Block, names: Names) -> Jump | None:
    """Run the loop's `else` unless it was left by `break`. Return the jump still pending."""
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
    flag, code, value, failure = (
        Variable(types.CellType(x), "") for x in (running, start.code, start.value, 0)
    )
    errors: list[Exception] = []

    def step(number: Value) -> list[Any]:
        try:
            ended = trip(TracedArray(number, Kind.WEAK))
        except Exception as error:  # On its way to a handler, it leaves the loop as `break` does.
            is_ours = isinstance(error, ZymaseError | RecursionError)
            if is_ours or current_region().script is None or not is_handled(type(error)):
                raise
            errors.append(error)
            failure.set(len(errors))
            ended = jump("break", None)
        flag.set(goes_on(ended))
        possible.update((ended or NO_JUMP).possible)
        code.set((ended or NO_JUMP).code)
        value.set((ended or NO_JUMP).value)
        return []

    RolledLoop(step, flag, [code, value, failure, *variables], count, optional, peels).run()
    remark("loop", "")  # What becomes of it is known only after the passes.
    if errors and (number := conversion.integer(failure.get(), "the error that a loop raises")):
        raise errors[number - 1]
    return make_jump(
        frozenset(possible), code.get(), value.get() if Code.RETURN in possible else DEAD
    )


def _goes_on(signal: Jump | None) -> Any:
    return signal is None or (not _is_final(signal) and truth(signal.code == 0))


class _Attempts:
    """The attempts to roll one loop, and the budget for unrolling it if they fail.

    A `TraceError` or a `RatherPython` is a refusal. Another error is the user's if unrolling raises
    it too. If unrolling then succeeds the error was ours, and strict mode raises it on exit.
    """

    def __init__(self, trips: int | None, is_walk: bool = False) -> None:
        self._trace, self._is_walk = current_trace(), is_walk
        self.trips, self._start = trips, self._trace.instruction_count
        self.reason: Exception | None = None
        self._unexplained: Exception | None = None
        self.caution = is_blamed(site := here("loop"))
        if self.caution:
            unknown = "what it leaves behind depends on the number of its trips"
            self.reason = TypeError(self._trace.lessons.reasons.get(site, unknown))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if strict.enabled and kind is None and self._unexplained is not None:
            raise self._unexplained

    @property
    def spent(self) -> int:
        return self._trace.instruction_count - self._start

    def attempt(self, roll: Callable[[], Jump | None]) -> tuple[bool, Jump | None]:
        before = self._trace.instruction_count
        try:
            return True, roll()
        except Unreached as end:
            self._trace.instruction_count, self.reason = before, TypeError(end.error)
            return False, None
        except Exception as error:
            self._trace.instruction_count, self.reason = before, error
            if not isinstance(error, TraceError | RatherPython) and is_raised_by_us(error):
                self._unexplained = error
            return False, None

    def check(self, done: int) -> None:
        """Stop an unrolled loop as soon as it is clear that it would grow too large."""
        if self.reason is None or isinstance(self.reason, RatherPython):
            why = "it is short" if self.trips else "it ends within a few trips"
            why = why if self.reason is None else "it is quick or more exact in Python"
            remark("loop", f"loop unrolled, since {why}")
        elif self._is_walk:
            advice = "If it is long, stack the items into an array and loop over that"
            remark("loop", f"loop unrolled, since {self.reason}", advice * (done > SHORT_LOOP))
        else:
            advice = (
                "Compile time grows with its trips. Remove that cause, or compile only its body"
            )
            remark("loop", f"loop unrolled, since {self.reason}", advice)
        expected = self.spent if self.trips is None or done < 2 else self.spent * self.trips // done
        if self.reason is not None and expected > UNROLL_BUDGET:
            why = "its Python integers may outgrow 64 bits"
            why = why if isinstance(self.reason, RatherPython) else str(self.reason)
            error = refusal(
                f"this loop must be unrolled into about {expected:,} ops, past the budget of "
                f"{UNROLL_BUDGET:,}. Compile its body instead, or remove the reason"
            )
            error.args = (Located(f"{error}\nIt could not stay a loop because: {why}"),)
            raise suspect(error, *suspects_of(self.reason))


def for_(iterable: Any, body: Callable[[Any], Jump | None], otherwise: Block, names: Names) -> Any:
    if type(iterable) is Endless:
        return _without_end(iterable, body, names)
    sequence = indexable(iterable) if active_region.get() is not None else None
    if sequence is None:
        return _after(_unrolled(iterated(iterable), body, names), otherwise, names)
    if ending := sequence.ending:

        def completed() -> Jump | None:
            ending(True)
            return otherwise()

        pending = for_(sequence._replace(ending=None), body, completed, names)
        ending(False)
        return pending
    binding, whole = conversion.binding(sequence.length), (sequence, 0, body, None, names)
    if binding == Binding.RUN_TIME and not is_blamed(here("loop")):
        return _after(_rolled(*whole), otherwise, names)
    with _Attempts(None) as attempts:
        rolled, signal = False, None
        if binding != Binding.CONSTANT and not attempts.caution:
            rolled, signal = attempts.attempt(functools.partial(_rolled, *whole))
        if not rolled:
            sequence = Indexable(max(conversion.integer(sequence.length), 0), sequence.at)
            attempts.trips = sequence.length
            attempts.reason = attempts.reason if attempts.caution else None
            signal = _counted(sequence, body, names, attempts)
    return _after(signal, otherwise, names)


def _counted(
    sequence: Indexable, body: Callable[[Any], Jump | None], names: Names, attempts: _Attempts
) -> Jump | None:
    """A loop of known length. Unless it is short it is rolled, after up to `PEELED` trips."""
    trace, trips = current_trace(), sequence.length
    around, signal = trace.unrolled, None
    is_short = trips <= 2 or (trips <= SHORT_LOOP and around * trips <= SHORT_NEST)
    chances = range(0) if is_short else range(PEELED + 1)[attempts.caution * PEELED :]
    try:
        for done in range(trips):
            if done in chances and not isinstance(attempts.reason, RatherPython):
                trace.unrolled = around
                rest = functools.partial(_rolled, sequence, done, body, signal, names)
                rolled, ended = attempts.attempt(rest)
                if rolled:
                    return ended
            trace.unrolled = around * trips
            step = functools.partial(_trip, functools.partial(body, sequence.at(done)))
            if _is_final(signal := unless(signal, step, names)):
                break
            attempts.check(done + 1)
    finally:
        trace.unrolled = around
    return signal


def _unrolled(
    items: Iterable[Any], body: Callable[[Any], Jump | None], names: Names
) -> Jump | None:
    signal, budget = None, None
    if active_region.get() is not None:
        budget = _Attempts(operator.length_hint(items) or None, is_walk=True)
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
    counter = Variable(made(types.CellType(numbers.start)), "the count")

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

    def decided(running: Any) -> Any:
        is_unrolled = attempts.caution == UNROLL or (attempts.caution == PEEL and done < PEELED)
        return holds(running.value) if is_unrolled and type(running) is not bool else running

    outcomes: list[Any] = []
    signal, done = None, 0
    if active_region.get() is None:
        while (running := goes_on(signal)) is True:
            signal = _trip(body)
        return _after(signal if running is False else rest(optional=False), otherwise, names)
    trace = current_trace()
    around = trace.unrolled
    with _Attempts(None) as attempts:
        try:
            while (running := decided(goes_on(signal))) is True:
                is_nested = around * SHORT_WHILE > SHORT_NEST
                is_due = done == SHORT_WHILE or (is_nested and done == 1)
                if is_due and attempts.spent and attempts.caution < UNROLL:
                    trace.unrolled = around
                    rolled, ended = attempts.attempt(functools.partial(rest, optional=True))
                    if rolled:
                        running, signal = False, ended
                        break
                trace.unrolled = around * SHORT_WHILE
                signal, done = _trip(body), done + 1
                attempts.check(done)
        finally:
            trace.unrolled = around
    return _after(signal if running is False else rest(optional=False), otherwise, names)
