"""Integers and lengths that keep changing become inputs."""

import time
import types

import numpy as np
import pytest

import zymase as zy
from support.plain_numpy import assert_same, like_numpy, raises_at

X = np.linspace(0.5, 2, 8)


class Adam:
    def __init__(self):
        self.t, self.mean = 0, np.zeros(8)

    def step(self, g):
        self.t += 1
        self.mean = 0.8 * self.mean + 0.2 * g
        return self.mean / (1 - 0.8**self.t) * (2 if self.t % 3 == 0 else 1)


def test_a_counter_takes_two_traces():
    ours, theirs, step = Adam(), Adam(), zy.compile(Adam.step)
    for n in range(10):
        assert_same(step(ours, X * n), theirs.step(X * n))
    assert_same(ours, theirs)
    assert step.cache_info().misses == 2


def repeated(x, n):
    for _ in range(n):
        x = np.cos(x)
    return x, n + 1, x[n % 8], x[: n % 8].sum()


def test_an_argument_takes_three():
    assert like_numpy(repeated, *((X, n) for n in range(12))).cache_info().misses == 3


@pytest.mark.filterwarnings("ignore:.*has been compiled")
def test_an_integer_that_a_shape_needs_stays_fixed():
    like_numpy(lambda x, n, k: (np.ones((n, 2)) * k, "ab" * n), *((X, n // 2, n) for n in range(9)))


def test_integers_stay_exact(capsys):
    def f(n, d):
        print(n)
        return n**3 // d, n > 2.0**53

    calls = [(n, n + 1) for n in (1, 2, 3, 4, 5, 10**7, 2**53 + 1, -(10**30), 6)]
    compiled = like_numpy(f, *calls)
    assert capsys.readouterr().out.split() == [str(n) for n, _ in calls for _ in range(2)]
    raises_at(ZeroDivisionError, "// d", compiled, 7, 0)


def test_integers_in_a_differentiated_tree_stay_as_they_are():
    slope = zy.grad(lambda p: np.sum(p["w"] ** 2) * p["n"])
    results = [slope({"w": X, "n": n}) for n in range(5)]
    assert {type(each["n"]) for each in results} == {int}
    np.testing.assert_allclose(results[4]["w"], 8 * X)


def misfit(p, t, y):
    return np.mean((p[0] * np.log(t) + p[1] - y) ** 2) + np.std(y) * p[0] + len(t) * p[1] * t[-1]


def test_eighty_lengths_share_a_few_programs():
    slope = zy.grad(misfit, (0, 2))
    for n in [*range(20, 420, 5)] * 2:
        t, p = np.linspace(1, 3, n), np.array([1.0, 0.5])
        gap, y = 2 * (np.log(t) + 0.5 - np.cos(t)) / n, np.cos(t)
        by_p = np.array([gap @ np.log(t) + y.std(), gap.sum() + 3 * n])
        assert_same(slope(p, t, y), (by_p, (y - y.mean()) / y.std() / n - gap))
    assert slope.cache_info().misses <= 8


def updated(state, x):
    x -= x.mean(0)
    state.total = state.total + x.T @ x
    state.latest = np.cumsum(x[:, 0]) + np.arange(len(x)) + np.linspace(0, 1, len(x))
    return x, x @ x.T


def test_results_writes_and_identities():
    compiled = zy.compile(updated)
    for n in [5, 6, 7, 8, 9, 10, 1, 11, 12, 5, 13, 14, 15]:
        x = np.sin(np.arange(2.0 * n)).reshape(n, 2)
        ours, theirs = (
            (types.SimpleNamespace(total=np.eye(2), kept=x[0] * 1), x.copy()) for _ in "ab"
        )
        result = compiled(*ours)
        assert_same((result, ours), (updated(*theirs), theirs))
        assert result[0] is ours[1]
    assert compiled.cache_info().misses <= 6


@pytest.mark.filterwarnings("ignore:.*has been compiled")
@pytest.mark.parametrize("function", [np.fft.rfft, lambda x: x[1:], lambda x: [v for v in x]])
def test_what_needs_the_length_is_still_right(function):
    like_numpy(lambda x: function(x), *((np.cos(np.arange(n)),) for n in range(3, 13)))


def test_reading_the_clock_takes_one_trace(capsys):
    @zy.compile
    def timed(x):
        start = time.perf_counter()
        y = np.sin(x).sum()
        print(f"{time.perf_counter() - start:.9f}")
        return y

    assert_same([timed(X) for _ in range(5)], [np.sin(X).sum()] * 5)
    assert all(0 <= float(x) < 60 for x in capsys.readouterr().out.split())
    assert timed.cache_info().misses == 1
