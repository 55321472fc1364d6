"""Recursion whose depth depends on data."""

import numpy as np
import pytest

import zymase as zy
from support.plain_numpy import finite_differences, like_numpy, like_numpy_with_slope
from support.samplers import no_u_turn


def shrunk(x):
    return x.sum() if x.max() < 0.2 else np.cos(x[0]) * shrunk(x * 0.6) + x[1]


def area(f, a, b, tolerance=1e-3):
    middle = (a + b) / 2
    coarse, fine = (b - a) * (f(a) + f(b)) / 2, (b - a) * (f(a) + 2 * f(middle) + f(b)) / 4
    if abs(fine - coarse) < tolerance:
        return fine
    return area(f, a, middle, tolerance / 2) + area(f, middle, b, tolerance=tolerance / 2)


def adaptive(x):
    return area(lambda t: np.exp(-x[0] * t * t), 0.0, x[1])


@pytest.mark.parametrize("function", [shrunk, adaptive])
def test_one_trace_serves_all_depths(function, route):
    points = np.array([[1.3, 2.1], [0.1, 0.15], [7.0, 3.0]])
    assert like_numpy_with_slope(function, *points).cache_info().misses == 1
    np.testing.assert_allclose(zy.vmap(function)(points), list(map(function, points)))


def test_second_derivatives():
    x = np.array([1.3, 2.1])
    np.testing.assert_allclose(zy.hessian(shrunk)(x), finite_differences(zy.grad(shrunk), x), 1e-6)


def test_writes_and_counters():
    def sort(a):
        calls = 0

        def between(low, high):
            nonlocal calls
            calls += 1
            if low < high:
                split = low
                for k in range(low, high):
                    if a[k] < a[high]:
                        a[split], a[k] = a[k], a[split]
                        split += 1
                a[split], a[high] = a[high], a[split]
                between(low, split - 1)
                between(split + 1, high)

        between(0, len(a) - 1)
        return calls

    rng = np.random.default_rng(0)
    assert like_numpy(sort, *((rng.normal(size=30),) for _ in range(4))).cache_info().misses == 1


def test_the_stack_grows_and_has_a_limit():
    def depth(x):
        return 0 if x < 1 else 1 + depth(x - 1)

    compiled = like_numpy(depth, (np.float64(3),), (np.float64(300),))
    with pytest.raises(RecursionError):
        compiled(np.float64(np.inf))


def test_the_no_u_turn_sampler_follows_the_stream():
    compiled = zy.compile(no_u_turn)
    for seed in range(3):
        ours, theirs = np.random.default_rng(seed), np.random.default_rng(seed)
        np.testing.assert_allclose(
            compiled(ours, np.ones(3), 40), no_u_turn(theirs, np.ones(3), 40)
        )
        assert ours.random() == theirs.random()
    assert compiled.cache_info().misses == 1
