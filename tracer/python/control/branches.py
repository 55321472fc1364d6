"""`if`, conditional expressions, `and`, `or` and `not`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from zymase.ir import Binding, Value, ops
from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.objects.places import (
    variables_of,
)
from zymase.tracer.python.calls import special, user_method
from zymase.tracer.python.control import forms
from zymase.tracer.python.control.forms import DEAD
from zymase.tracer.python.control.jumps import NO_JUMP, Code, Jump, make_jump
from zymase.tracer.python.control.merging import Arms, fork
from zymase.tracer.python.control.paths import explored
from zymase.tracer.state import speculation
from zymase.tracer.state.lessons import Site, here
from zymase.tracer.state.trace import current_trace

Block = Callable[[], Jump | None]


def truth(x: Any) -> Any:
    """`bool(x)`, traced unless it is known."""
    if not conversion.is_traced(x):
        if type(x) is bool:
            return x
        has_own = user_method(x, "__bool__") or hasattr(type(x), "__bool__")
        name = "__bool__" if has_own else "__len__"
        return (
            truth(special(bool, name, x))
            if user_method(x, name) or hasattr(type(x), name)
            else True
        )
    array = conversion.asarray(x)
    if array.size != 1:
        raise ValueError(
            f"The truth value of an array with {array.size} elements is ambiguous. "
            "Use a.any() or a.all()"
        )
    value = ops.convert(ops.reshape(array.value, ()), bool)
    if value.binding == Binding.CONSTANT:
        return bool(conversion.known_value(value, "a condition"))
    return TracedArray(value, Kind.WEAK)


def negation(x: Any) -> Any:
    holds = truth(x)
    return TracedArray(~holds.value, Kind.WEAK) if conversion.is_traced(holds) else not holds


def _tested(test: Any) -> tuple[Any, Site | None]:
    """The truth of a condition, which is decided if its arms have proved not to merge."""
    if not conversion.is_traced(holds := truth(test)):
        return holds, None
    if speculation.is_blamed(site := here("branch")):
        return speculation.holds(holds.value), None
    return holds, site


def choose(test: Any, on_true: Callable[[], Any], on_false: Callable[[], Any]) -> Any:
    holds, site = _tested(test)
    if site is None:
        return on_true() if holds else on_false()
    arms = Arms(lambda: [on_true()], lambda: [on_false()], [], ["the result"], site)
    return forms.read(_branch(holds.value, arms)[0])


def both(first: Any, second: Callable[[], Any]) -> Any:
    return choose(first, second, lambda: first)


def either(first: Any, second: Callable[[], Any]) -> Any:
    return choose(first, lambda: first, second)


def branch(test: Any, on_true: Block, on_false: Block, names: Callable[[], Any]) -> Jump | None:
    holds, site = _tested(test)
    if site is None:
        return on_true() if holds else on_false()
    variables, possible = variables_of(names), set[Code]()

    def arm(block: Block) -> list[Any]:
        signal = block() or NO_JUMP
        possible.update(signal.possible)
        if signal.possible == {Code.RETURN} and not current_trace().finalizers:
            for variable in variables:
                variable.set(DEAD)
        return [signal.code, signal.value]

    first, second = (functools.partial(arm, block) for block in (on_true, on_false))
    arms = Arms(first, second, variables, ["", "the returned value"], site)
    code, value = _branch(holds.value, arms)
    return make_jump(frozenset(possible), code, value)


def unless(signal: Jump | None, rest: Block, names: Callable[[], Any]) -> Jump | None:
    """Run the rest of a block, unless `signal` jumps past it."""
    if signal is None:
        return rest()
    if Code.NONE not in signal.possible:
        return signal
    return branch(signal.code == 0, rest, lambda: signal.only(set(Code) - {Code.NONE}), names)


def _branch(condition: Value, arms: Arms) -> list[Any]:
    first, second = (
        functools.partial(explored, run, arms.variables, arms.names, arms.site) for run in arms[:2]
    )
    return fork(condition, arms._replace(on_true=first, on_false=second))
