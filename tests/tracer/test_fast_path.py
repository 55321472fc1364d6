"""The generated fast path for repeated calls gives what the general path gives, or gives up."""

import collections
import dataclasses

import numpy as np
import pytest

import zymase as zy
from zymase.tracer.jit import cache, shortcuts
from zymase.tracer.objects import tree

Pair = collections.namedtuple("Pair", "a b")


@dataclasses.dataclass
class Box:
    a: object
    b: object


@dataclasses.dataclass(slots=True)
class Slotted:
    a: object
    b: object


CONTAINERS = [
    lambda a, b: (a, b),
    lambda a, b: [a, b],
    lambda a, b: {"a": a, "b": b},
    lambda a, b: {"b": b, "a": a},
    lambda a, b: {1: a, 2: b},
    lambda a, b: collections.deque([a, b]),
    Pair,
    Box,
    Slotted,
]
VALUES = [
    lambda rng: rng.normal(size=3),
    lambda rng: rng.normal(size=3).astype(np.float32),
    lambda rng: rng.normal(size=6)[::2],
    lambda rng: rng.normal(size=(1, 3)),
    lambda rng: rng.integers(1, 9, 3),
    lambda rng: float(rng.normal()),
    lambda rng: np.float64(rng.normal()),
    lambda rng: 1,
    lambda rng: True,
]


def parts(x):
    if isinstance(x, dict):
        return list(x.values())
    return [x.a, x.b] if isinstance(x, Box | Slotted) else list(x)


def make(state, writes):
    def f(x, *, scale=2.0):
        a, b = parts(x)
        y = (a - 2 * b) * scale * state["gain"] + state["table"]
        if writes and isinstance(a, np.ndarray):
            a += 1
        return {"y": y, "more": (np.sum(y), a * 1, type(b) is bool, b * 1)}

    return f


def assert_same(first, second):
    (structure, leaves), (other, theirs) = tree.flatten(first), tree.flatten(second)
    assert structure == other
    for a, b in zip(leaves, theirs, strict=True):
        assert type(a) is type(b)
        np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.filterwarnings("ignore:.*has been compiled")
@pytest.mark.parametrize("seed", range(12))
def test_both_paths_agree_as_one_thing_changes_at_a_time(seed, monkeypatch):
    rng, taken = np.random.default_rng(seed), []
    state = {"gain": 1.5, "table": np.arange(3.0)}
    fast, slow = (zy.compile(make(state, writes=seed % 3 == 0)) for _ in range(2))

    def counted(*given):
        shortcut = shortcuts.make_shortcut(*given)
        return lambda *call: taken.append(y := shortcut(*call)) or y

    def argument(rng):
        a, b = VALUES[choice[1]](rng), VALUES[choice[2]](rng)
        return CONTAINERS[choice[0]](a, a if choice[3] else b)

    choice = [seed % len(CONTAINERS), 0, 0, 0, 0]
    counts = [len(CONTAINERS), len(VALUES), len(VALUES), 2, 2]
    for step in range(32):
        if step % 4 == 3:  # By now the fast path is in use.
            which = rng.integers(7)
            if which < 5:
                choice[which] = (choice[which] + rng.integers(1, counts[which])) % counts[which]
            elif which == 5:
                state["gain"] += 1
            else:
                state["table"] = state["table"].astype(rng.choice([np.float32, np.float64])) + 1
        state["table"][0] += 1
        x, twin = (argument(np.random.default_rng([seed, step])) for _ in range(2))
        options = {"scale": 3.0} if choice[4] else {}
        monkeypatch.setattr(cache, "make_shortcut", counted)
        found = fast(x, **options)
        monkeypatch.setattr(cache, "make_shortcut", lambda *_: shortcuts.no_shortcut)
        assert_same((found, x), (slow(twin, **options), twin))
    assert fast.cache_info()[:2] == slow.cache_info()[:2]
    assert sum(y is not shortcuts.MISSED for y in taken) >= 8
