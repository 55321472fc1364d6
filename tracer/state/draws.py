"""The random draws that the host makes before each run of a program."""

from __future__ import annotations

import collections
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from zymase.ir import Array, Value, Values

_lock = threading.Lock()


class Draw(NamedTuple):
    make: Callable[[], Any]
    input: Value | None
    """What stands in the program for all that `make` gives in one run."""


class Repeat(NamedTuple):
    times: int
    steps: Sequence[Draw | Repeat]


def make_draws(steps: Sequence[Draw | Repeat], inputs: Values) -> list[Array]:
    drawn: dict[Value | None, list[Any]] = collections.defaultdict(list)

    def run(steps: Sequence[Draw | Repeat]) -> None:
        for step in steps:
            if isinstance(step, Draw):
                drawn[step.input].append(step.make())
            else:
                for _ in range(step.times):
                    run(step.steps)

    with _lock:  # A generator that the function makes is shared by all of its calls.
        run(steps)
    return [np.array(drawn[each], each.dtype).reshape(each.shape) for each in inputs]
