"""The random draws that the host makes before each run of a program."""

from __future__ import annotations

import collections
import functools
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
    source: Any = None
    """The generator that it advances."""


class Repeat(NamedTuple):
    times: int
    steps: Sequence[Draw | Repeat]


def sources_of(steps: Sequence[Draw | Repeat]) -> list[Any]:
    found = (sources_of(x.steps) if isinstance(x, Repeat) else [x.source] for x in steps)
    return list({id(x): x for each in found for x in each if x is not None}.values())


def saved_state(source: Any) -> Callable[[], object]:
    """What puts a generator back as it is now."""
    if isinstance(source, np.random.Generator):
        bits = source.bit_generator
        return functools.partial(setattr, bits, "state", bits.state)
    if isinstance(source, np.random.RandomState):
        return functools.partial(source.set_state, source.get_state(legacy=False))
    return functools.partial(source.setstate, source.getstate())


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
