"""Arrays of run-time length that are returned, carried through loops, and given to any function."""

import numpy as np
import pytest

import zymase as zy
from support.plain_numpy import like_numpy, like_numpy_with_slope

POINTS = np.random.default_rng(0).uniform(0.1, 3, (3, 7))


def returned(x):
    return np.outer(x[x > 1], x[x < 2])


def thinned(x):
    v, total = np.cos(x), 0.0
    for _ in range(100):
        x = x + 0.03 * v
        keep = (x > 0) & (x < 2.5)
        x, v = x[keep], v[keep]
        total += np.sum(x * v)
    return np.append(x, total)


def thinned_in_place(x):
    x = x * 1
    first = x
    while len(x) > 2:
        x *= 0.9
        if x.min() < 0.3:
            x = x[x > x.min()]
    return np.concatenate([x, first])


def grown(x):
    xs = np.empty(0)
    while x.sum() > 0.5:
        x = x * 0.9
        xs = np.append(xs, x[0])
    return xs


def grown_sometimes(x):
    rows = np.zeros((0, 7))
    for k in range(90):
        if np.sin(k * x[0]) > 0.5:
            rows = np.vstack([rows, x * k / 90])
    return rows


@pytest.mark.parametrize("function", [returned, thinned, thinned_in_place, grown, grown_sometimes])
def test_one_trace_serves_all_lengths(function, route):
    assert like_numpy_with_slope(function, *POINTS).cache_info().misses == 1


def test_the_room_grows():
    compiled = like_numpy(grown, *((POINTS[0] * scale,) for scale in (1, 1e20, 1e10, 1e25)))
    assert compiled.cache_info().misses <= 3


def test_a_write_on_the_first_trip_reaches_the_argument():
    def f(x):
        while len(x) > 2:
            x += 1
            x = x[x < x.max()]
        return x.sum()

    like_numpy(f, *((x,) for x in POINTS))


def pair_energy(x):
    gaps = x[:, None] - x
    i, j = np.nonzero(np.triu(np.sum(gaps**2, -1) < 0.01, 1))
    energy = 0.0
    for step in range(20):
        r = np.linalg.norm(x[i] - x[j], axis=1)
        energy += np.sum(np.exp(-step * r))
    return energy


def test_a_neighbour_list_has_room_for_the_data_met():
    rng = np.random.default_rng(1)
    x = rng.uniform(size=(150, 2))
    compiled = like_numpy(pair_energy, (x,), (rng.uniform(size=x.shape),))
    assert compiled.cache_info().misses == 1
    assert "22500x2" not in str(zy.code_hlo(pair_energy, x))
    like_numpy(pair_energy, (x,), (x / 2,), (x / 100,), (x,))
    step = rng.normal(size=x.shape) * 1e-7
    change = pair_energy(x + step) - pair_energy(x - step)
    np.testing.assert_allclose(2 * np.sum(zy.grad(pair_energy)(x) * step), change, 1e-5)


def by_length(n):
    return np.where(np.arange(40) < n, 1 + np.cos(np.arange(40)) ** 2, -1.0)


@pytest.mark.parametrize(
    "function", [np.fft.fft, np.gradient, np.unique, lambda x: np.convolve(x, [1, 2])]
)
def test_any_function_takes_ever_new_lengths(function):
    compiled = like_numpy(
        lambda x: function(x[x > 0]), *((by_length(n),) for n in range(30, 10, -1))
    )
    assert compiled.cache_info().misses <= 6


def test_what_only_moves_elements_keeps_its_derivative():
    def f(x):
        return np.sum(np.roll(x[x > 0], 2) * x[x > 0] ** 2)

    slope = zy.grad(f)
    for n in range(30, 10, -1):
        x = by_length(n)
        expected = np.roll(x[:n] ** 2, -2) + 2 * x[:n] * np.roll(x[:n], 2)
        np.testing.assert_allclose(slope(x), np.pad(expected, (0, 40 - n)))
    assert slope.cache_info().misses <= 6
