"""Our own vector functions, against mpmath."""

import mpmath
import numpy as np
import pytest
import scipy.special

import zymase as zy

RANGES = {
    np.exp: (mpmath.exp, 700),
    np.expm1: (mpmath.expm1, 700),
    np.tanh: (mpmath.tanh, 25),
    np.sinh: (mpmath.sinh, 700),
    np.cosh: (mpmath.cosh, 700),
    np.sin: (mpmath.sin, 1e8),
    np.cos: (mpmath.cos, 1e8),
    np.tan: (mpmath.tan, 1e8),
    np.log: (mpmath.log, 1e300),
    np.log1p: (mpmath.log1p, 1e300),
    scipy.special.erf: (mpmath.erf, 7),
    scipy.special.erfc: (mpmath.erfc, 26),
}


def arguments(function, dtype):
    rng, most = np.random.default_rng(0), RANGES[function][1]
    most = most if dtype == "d" else {700: 85, 1e300: 1e30, 26: 9}.get(most, most)
    sizes = np.exp(rng.uniform(-25, np.log(most), 400))
    x = np.concatenate([sizes, rng.uniform(0, 4, 400), np.arange(1, 200) * np.pi / 2])
    x = x[x <= most]
    if function is np.log1p:
        return np.append(x, -x[x < 0.99]).astype(dtype)
    return (x if function is np.log else np.append(x, -x)).astype(dtype)


@pytest.mark.parametrize("dtype", "df")
@pytest.mark.parametrize("function", RANGES, ids=lambda f: f.__name__)
def test_errors_are_a_few_ulps(function, dtype):
    x = arguments(function, dtype)
    found = zy.compile(lambda x: function(x))(x)
    with mpmath.workprec(120):
        exact = [RANGES[function][0](float(each)) for each in x]
        errors = [abs(float(y) - e) / float(np.spacing(abs(y))) for y, e in zip(found, exact)]
    assert max(errors) < (8 if function is scipy.special.erfc else 4)


def test_a_scalar_gets_the_bits_of_a_lane():
    def every(x):
        return np.stack([function(x) for function in RANGES])

    x = np.random.default_rng(0).uniform(0, 5, 19)
    one, all_at_once = zy.compile(every), zy.compile(every)(x)
    np.testing.assert_array_equal(np.transpose([one(each) for each in x]), all_at_once)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("function", RANGES, ids=lambda f: f.__name__)
def test_the_ends_of_the_range(function):
    x = np.array([0, 5e-324, 1e-310, 1, 27.2, 709.7, 710.3, 711, 744, 746, 1e308, np.inf, np.nan])
    x = np.append(x, -x)
    found, expected = zy.compile(lambda x: function(x))(x), function(x)
    np.testing.assert_allclose(found, expected, 1e-14, 1e-320)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(found[numbers]), np.signbit(expected[numbers]))


def test_subnormal_numbers_are_kept_on_every_thread():
    x = np.full(1_000_000, 1e-308)
    halve = zy.compile(lambda x: np.sqrt(x * 0.5))
    for _ in range(3):
        np.testing.assert_array_equal(halve(x), np.sqrt(x * 0.5))
