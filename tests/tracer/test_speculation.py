"""Programs whose structure data decide."""

import warnings

import numpy as np
import pytest

import zymase as zy
from support.plain_numpy import finite_differences, like_numpy, like_numpy_with_slope, raises_at

POINTS = np.array([[1.61, 0.3, 2.4, 1.1], [0.52, 1.8, 0.1, 0.7], [2.93, 2.7, 1.3, 3.8]])
SHAPES = {"steep": np.tanh, "flat": np.log1p}


def key_from_a_branch(x):
    return SHAPES["steep" if x[0] > 1 else "flat"](x)


def none_or_not(x):
    weights = x / x.sum() if x[0] > 1 else None
    return np.average(x, weights=weights)


def arms_of_two_shapes(x):
    return x[:3] if x[0] > 1 else np.outer(x, x)


def function_from_a_list(x):
    return [np.sin, np.cos, np.square, np.sqrt][np.argmax(x)](x)


def nearest_in_a_list(x):
    gaps = [abs(v - 1.0) for v in x]
    return x[gaps.index(min(gaps))] * x


def terms_until_small(x):
    terms = [x]
    while terms[-1].max() > 0.21:
        terms.append(terms[-1] / 3)
    return np.stack(terms)


def key_added_sometimes(x):
    parts = {"base": x.sum()}
    if x[0] > 1:
        parts["extra"] = x.prod()
    return sum(parts.values())


def jitter_until_positive(x):
    a = np.diag(x - 1)
    try:
        return np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        return np.linalg.cholesky(a + 2 * np.eye(4))


def raised_and_caught(x):
    try:
        if x[0] > 1:
            raise KeyError("large")
        y = x * 2
    except KeyError:
        y = x**3
    return y


def size_from_a_value(x):
    return np.linspace(0, x[1], int(3 * x[0]) + 2)


def path_for_each_trip(x):
    total = 0.0
    for k in range(40):
        total += SHAPES["steep" if x[k % 4] > 1 else "flat"](x[k % 4] * k)
    return total


PROGRAMS = [
    key_from_a_branch, none_or_not, arms_of_two_shapes, function_from_a_list, nearest_in_a_list,
    terms_until_small, key_added_sometimes, jitter_until_positive, raised_and_caught,
    size_from_a_value, path_for_each_trip,
]  # fmt: skip


@pytest.mark.parametrize("function", PROGRAMS)
def test_values_and_gradients(function):
    compiled = like_numpy_with_slope(function, *POINTS)
    traces = compiled.cache_info().misses
    for x in POINTS[::-1]:
        compiled(x)
    assert compiled.cache_info().misses == traces


@pytest.mark.parametrize("function", [key_from_a_branch, none_or_not, jitter_until_positive])
def test_under_vmap_and_second_derivatives(function, route):
    def total(x):
        return np.sum(np.sin(function(x)))

    np.testing.assert_allclose(zy.vmap(total)(POINTS), [total(x) for x in POINTS])
    for x in POINTS:
        expected = finite_differences(zy.grad(total), x)
        np.testing.assert_allclose(zy.hessian(total)(x), expected, 1e-5, 1e-6)


def test_a_failed_guard_has_written_drawn_and_printed_nothing(capsys):
    def f(x, out, rng):
        out += rng.normal(size=4)
        print("at", x[0])
        return arms_of_two_shapes(x)

    compiled, ours, theirs = zy.compile(f), np.zeros(4), np.zeros(4)
    first, second = np.random.default_rng(1), np.random.default_rng(1)
    for x in [*POINTS, *POINTS]:
        compiled(x, ours, first)
        printed = capsys.readouterr().out
        f(x, theirs, second)
        assert printed == capsys.readouterr().out
        np.testing.assert_array_equal(ours, theirs)


def test_text_for_an_error_needs_no_guard():
    def f(x):
        if (x < 0).any():
            word = "all" if (x < 0).all() else "some"
            raise ValueError(f"{word} are negative")
        return x

    compiled = like_numpy(f, (POINTS[0],))
    assert "all are" in raises_at(ValueError, "raise ValueError", compiled, -POINTS[0])
    assert "some are" in raises_at(ValueError, "raise ValueError", compiled, POINTS[0] - 1)
    assert compiled.cache_info().misses == 1


def test_outcomes_that_keep_coming_give_one_warning_with_the_line():
    compiled = zy.compile(lambda x: np.eye(int(x)).sum())
    with warnings.catch_warnings(record=True, action="always") as said:
        assert [compiled(np.float64(n)) for n in range(12)] == list(range(12))
    assert len(said) == 1 and "np.eye(int(x))" in str(said[0].message)
