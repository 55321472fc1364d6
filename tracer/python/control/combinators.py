"""Control flow as functions, for code that has no source."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from zymase.tracer.python import calls
from zymase.tracer.python.control.branches import choose
from zymase.tracer.python.control.loops import while_
from zymase.tracer.python.values import load

T = TypeVar("T")


def cond(pred: Any, on_true: Callable[..., T], on_false: Callable[..., T], *operands: Any) -> T:
    """`on_true(*operands) if pred else on_false(*operands)`."""
    chosen: T = choose(
        pred, lambda: calls.call(on_true, *operands), lambda: calls.call(on_false, *operands)
    )
    return chosen


def while_loop(test: Callable[[T], Any], body: Callable[[T], T], state: T) -> T:
    """`while test(state): state = body(state)`, and then `state`."""

    def step() -> None:
        nonlocal state
        state = calls.call(body, load(state))

    while_(lambda: calls.call(test, load(state)), step, lambda: None, lambda: state)
    final: T = load(state)
    return final
