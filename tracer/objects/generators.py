"""The state of a random generator as a vector of 64-bit words.

The words follow the order of NumPy's `state` dictionary. An integer takes two, the low one first.
Python's generator is laid out as a `RandomState` is.
"""

from __future__ import annotations

import contextlib
import random
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from zymase.ir import Array
from zymase.tracer.private.numpy import GLOBAL_RANDOM_STATE

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
"""Their subclasses may keep more state, and do not count."""
GLOBAL_GENERATORS = (GLOBAL_RANDOM_STATE, getattr(random.random, "__self__", None))
"""Those behind the functions of `np.random` and of `random`."""
_LOW = 2**64 - 1
_locks = [threading.RLock() for _ in range(61)]
_idle: dict[Family, list[Any]] = {}


class Family(NamedTuple):
    cls: type
    bits: str
    """The name of the bit generator."""

    def make(self, words: Array) -> Any:
        is_python = self.cls is random.Random
        new = self.cls(0 if is_python else getattr(np.random, self.bits)(0))
        set_words(new, words)
        return new

    @contextlib.contextmanager
    def borrowed(self, words: Array) -> Iterator[Any]:
        """Like `make`, but quicker, for a generator that nothing keeps."""
        try:
            set_words(spare := _idle[self].pop(), words)
        except (KeyError, IndexError):
            spare = self.make(words)
        yield spare
        _idle.setdefault(self, []).append(spare)


def is_generator(x: Any) -> bool:
    return type(x) in GENERATORS and hasattr(np.random, family_of(x).bits)


def family_of(source: Any) -> Family:
    if type(source) is np.random.RandomState:  # Its text is "RandomState(MT19937)".
        return Family(type(source), str(source)[12:-1])
    is_python = type(source) is random.Random
    return Family(type(source), "MT19937" if is_python else type(source.bit_generator).__name__)


def stream_of(source: Any) -> int:
    """Equal for generators that advance together."""
    return id(getattr(source, "bit_generator", source))


def _state(source: Any) -> dict[str, Any]:
    if type(source) is np.random.Generator:
        return dict(source.bit_generator.state)
    if type(source) is np.random.RandomState:
        return dict(source.get_state(legacy=False))
    _, (*key, position), spare = source.getstate()
    held = {"key": np.array(key, np.uint64), "pos": position}
    return {"state": held, "has_gauss": int(spare is not None), "gauss": spare or 0.0}


def _fields(state: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str, Any]]:
    for name, x in state.items():
        if type(x) is dict:
            yield from _fields(x)
        elif type(x) is not str:
            yield state, name, x


def words_of(source: Any) -> Array:
    parts = [
        (x & _LOW, x >> 64)
        if type(x) is int
        else np.array([x]).view("u8")
        if type(x) is float
        else x
        for _, _, x in _fields(_state(source))
    ]
    return np.concatenate([np.asarray(part, np.uint64) for part in parts])


def set_words(source: Any, words: Array) -> None:
    state, at = _state(source), 0
    for holder, name, old in _fields(state):
        size = 2 if type(old) is int else 1 if type(old) is float else len(old)
        part, at = words[at : at + size], at + size
        if type(old) is int:
            holder[name] = int(part[0]) | int(part[1]) << 64
        else:
            holder[name] = float(part.copy().view(float)[0]) if type(old) is float else part
    if type(source) is np.random.Generator:
        source.bit_generator.state = state
    elif type(source) is np.random.RandomState:
        source.set_state(state)
    else:
        key = (*state["state"]["key"].tolist(), state["state"]["pos"])
        source.setstate((source.VERSION, key, state["gauss"] if state["has_gauss"] else None))


@contextlib.contextmanager
def reserved(sources: Iterable[Any]) -> Iterator[None]:
    """Keep other compiled calls from these generators, so that no two start from one state."""
    with contextlib.ExitStack() as held:
        for number in sorted({stream_of(x) % len(_locks) for x in sources}):
            held.enter_context(_locks[number])
        yield
