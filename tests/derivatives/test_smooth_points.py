"""Where a function is smooth and its parts are not. The references are mpmath and SciPy."""

import mpmath as mp
import numpy as np
import pytest
import scipy.linalg
import scipy.special as sc
from scipy import stats

import zymase as zy


def forward(f):
    return lambda t: zy.jvp(f, (t,), (np.ones_like(t),))[1]


def derivatives(f, t, order):
    """By forward mode, and by reverse mode."""

    def job(t):
        a, b, found = f, f, []
        for _ in range(order):
            a, b = forward(a), zy.grad(b)
            found.append([a(t), b(t)])
        return np.array(found).T

    return zy.compile(job)(t)


def softplus(x):
    return mp.log1p(mp.exp(x))


def matern(t):
    r = np.sqrt(5 * np.sum((t * np.array([0.6, 0.8])) ** 2))
    return (1 + r + r * r / 3) * np.exp(-r)


def sigmoid(x):
    e = np.exp(-abs(x))
    return np.where(x >= 0, 1 / (1 + e), e / (1 + e))


def softplus_by_a_loop(x):
    total = 0.0
    for v in x * np.ones(50):
        if v > 0:
            total += v
        total += np.log1p(np.exp(-abs(v)))
    return total / 50


def inverse_distances(t):
    x = np.array([0, 1, 3]) * t
    r = np.sqrt((x[:, None] - x) ** 2)
    r[r > 0] = 1 / r[r > 0]
    return r.sum()


CASES = {
    "softplus": (lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))), softplus, 0, 3),
    "summed apart": (
        lambda x: np.maximum([x, x], 0).mean() + np.log1p(np.exp(-abs(np.array([x, x])))).mean(),
        softplus,
        0,
        2,
    ),
    "with if": (lambda x: (x if x > 0 else 0.0) + np.log1p(np.exp(-abs(x))), softplus, 0, 2),
    "copysign": (
        lambda x: np.copysign(-np.expm1(-2 * abs(x)) / (1 + np.exp(-2 * abs(x))), x),
        mp.tanh,
        0,
        3,
    ),
    "tanh far out": (np.tanh, lambda x: -2 / (1 + mp.exp(2 * x)), 25, 3),
    "odds": (lambda x: np.exp(x) / (1 + np.exp(x)), lambda x: -mp.sigmoid(-x), 60, 2),
    "gammainc": (lambda x: sc.gammainc(2, x), lambda x: 1 - (1 + x) * mp.exp(-x), 1e-9, 3),
    "Struve": (lambda x: sc.struve(0, x), lambda x: mp.struveh(0, x), 1e-9, 2),
    "zero singular values": (
        lambda t: np.sum(np.linalg.svd(t * np.array([[1.0, 2], [0, 1]]), compute_uv=False) ** 2),
        lambda t: 6 * t**2,
        0,
        1,
    ),
    "in a loop": (softplus_by_a_loop, softplus, 0, 2),
    "in products": (
        lambda x: (
            (w := np.full(2, 0.5)) @ np.maximum(v := np.array([x, x]), 0)
            + w @ np.log1p(np.exp(-abs(v)))
        ),
        softplus,
        0,
        2,
    ),
    "np.max": (lambda x: np.max([0.0, x]) + np.log1p(np.exp(-abs(x))), softplus, 0, 2),
    "a step": (lambda x: x * np.heaviside(x, 0.0) + np.log1p(np.exp(-abs(x))), softplus, 0, 2),
    "twice over": (
        lambda x: 2 * x - (a := min(x, -x, 2 * x)) - (b := max(x, -x, 2 * x)) + a + b,
        lambda x: 2 * x,
        0,
        1,
    ),
    "Gumbel": (lambda x: np.exp(-np.exp(x)), lambda x: 0 * x, 800, 2),
    "sigmoid": (sigmoid, mp.sigmoid, 0, 3),
    "log-cosh": (
        lambda x: abs(x) + np.log1p(np.exp(-2 * abs(x))),
        lambda x: mp.log(mp.cosh(x)),
        0,
        2,
    ),
    "Matern": (matern, lambda t: 1 - 5 * t**2 / 6, 0, 2),
    "distances": (inverse_distances, lambda t: 11 / (3 * t), 2, 2),
    "logsumexp": (lambda x: sc.logsumexp(np.array([x, 0, -np.inf])), softplus, 1, 2),
    "cdf": (lambda s: sc.ndtr(np.array([1, np.inf]) / s).sum(), lambda s: mp.ncdf(1 / s), 2, 2),
    "0 ** y": (lambda y: np.sum(np.array([0.0, 2]) ** y), lambda y: 2**y, 1.5, 2),
    "far left": (lambda x: 1 / (1 + np.exp(-x)), mp.sigmoid, -400, 2),
    "far right": (lambda x: x / (1 + np.exp(-x)), lambda x: x, 800, 1),
    "large exponent": (lambda x: np.log1p(np.exp(x)), softplus, 400, 2),
    "arcsinh": (np.arcsinh, lambda x: mp.log(x), 1e200, 1),
    "poch": (lambda x: sc.poch(x, 3), lambda x: mp.rf(x, 3), -1, 3),
    "binomial": (lambda k: sc.binom(2.5, k), lambda k: mp.binomial(2.5, k), -1, 2),
    "poisson": (lambda m: stats.poisson.pmf(1, m), lambda m: m * mp.exp(-m), 0, 2),
    "binom": (lambda p: stats.binom.pmf(1, 3, p), lambda p: 3 * p * (1 - p) ** 2, 0, 2),
    "skewnorm": (lambda a: stats.skewnorm.logpdf(0.7, a), lambda a: mp.log(mp.ncdf(0.7 * a)), 0, 2),
    "genpareto": (lambda c: stats.genpareto.logsf(2, c), lambda c: 2 * c - 8 * c**2 / 3, 0, 2),
    "genextreme": (
        lambda c: stats.genextreme.logcdf(1, c),
        lambda c: -mp.exp(-1 - c / 2 - c**2 / 3),
        0,
        2,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_against_mpmath(name):
    f, exact, point, order = CASES[name]
    with mp.workdps(500):
        expected = [float(mp.diff(exact, mp.mpf(point), n + 1)) for n in range(order)]
    room = 1e-14 * (point == 0)
    np.testing.assert_allclose(derivatives(f, float(point), order), [expected] * 2, 1e-10, room)


def test_real_kinks_keep_their_values():
    assert zy.grad(lambda x: abs(x) + np.maximum(x, 0))(0.0) == 0.5


A, B = np.random.default_rng(0).normal(size=(2, 3, 3))


def logarithm(a):
    w, v = np.linalg.eigh(a)
    return (v * np.log(w)) @ v.T


def polar(a):
    u, _, vh = np.linalg.svd(a)
    return u @ vh


@pytest.mark.parametrize(
    ("f", "exact", "way", "scale"),
    [
        (logarithm, scipy.linalg.logm, A + A.T, 1.0),
        (logarithm, scipy.linalg.logm, A + A.T, 1e-9),
        (polar, lambda a: scipy.linalg.polar(a)[0], A, 1e6),
    ],
)
def test_spectral_functions_at_a_multiple_of_the_identity(f, exact, way, scale):
    along = lambda f: lambda t: np.sum(B * f(scale * (np.eye(3) + t * way)))
    low, middle, high = map(along(exact), [-2e-4, 0, 2e-4])
    expected = [(high - low) / 4e-4, (high - 2 * middle + low) / 4e-8]
    np.testing.assert_allclose(derivatives(along(f), 0.0, 2), [expected] * 2, rtol=1e-4)
