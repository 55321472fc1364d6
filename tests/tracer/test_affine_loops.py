"""Loops over affine subscripts vectorise, and only those whose trips touch different elements."""

import numpy as np
import pytest

import zymase as zy

RNG = np.random.default_rng(0)
X = RNG.normal(size=300)


def shifted(x, k):
    y = np.zeros_like(x)
    for i in range(200):
        y[i + k] = np.sin(x[i])
    return y


def shifted_update(x, k):
    y = x.copy()
    for i in range(100):
        y[k - 2 * i] *= x[i + k]
    return y


def diagonal(x, k):
    y = np.zeros((300, 300)) + x[k]
    for i in range(300):
        y[i, i] += x[i] ** 2
    return y


def antidiagonal_rows(x, k):
    y = np.zeros((100, 120, 3)) + x[k]
    for i in range(100):
        y[i, 110 - i] = x[3 * i : 3 * i + 3] ** 2
    return y


def flattened(x, k):
    y = np.zeros_like(x)
    for i in range(30):
        for j in range(10):
            y[10 * i + j] = x[i] * x[j + 1]
    return y


def flattened_large(x, k):
    y = np.zeros(60_000) + x[k]
    for i in range(20):
        for j in range(30):
            for n in range(100):
                y[3000 * i + 100 * j + n] = x[i] * x[j] + x[n]
    return y


def transposed(x, k):
    y = np.zeros(10_000) + x[k]
    for i in range(100):
        for j in range(100):
            y[i + 100 * j] += x[i] * x[j + 1]
    return y


def spaced(x, k):
    y = x.copy()
    for i in range(100):
        y[3 * i] += y[3 * i + 1]
    return y


@pytest.mark.parametrize(
    "f", [shifted, shifted_update, diagonal, antidiagonal_rows, flattened, flattened_large, spaced]
)
def test_no_loop_is_left(f):
    compiled = zy.compile(f)
    for k in map(np.int64, (0, 7, 100, -50)):
        np.testing.assert_allclose(compiled(X, k), f(X, k), 1e-13, 1e-13)
    assert "stablehlo.while" not in str(zy.code_hlo(f, X, np.int64(7)))


@pytest.mark.parametrize("f", [shifted, shifted_update, diagonal, flattened, transposed, spaced])
def test_gradients_match_differences(f):
    def loss(x, k):
        return np.sum(np.cos(f(x, k)))

    k, v = np.int64(-50), RNG.normal(size=X.shape) * 1e-6
    found = zy.compile(lambda x, k: zy.grad(lambda x: loss(x, k))(x))(X, k)
    np.testing.assert_allclose(found @ v, (loss(X + v, k) - loss(X - v, k)) / 2, 1e-4)


def test_an_index_out_of_bounds_is_reported_as_numpy_does():
    for k in map(np.int64, (101, -301, 2**52)):
        with pytest.raises(IndexError) as expected:
            shifted(X, k)
        with pytest.raises(IndexError, match=str(expected.value)):
            zy.compile(shifted)(X, k)
    with pytest.raises(IndexError):
        zy.compile(shifted)(X, np.int64(2**63 - 1025))


@pytest.mark.parametrize("seed", range(40))
def test_random_subscripts_keep_their_meaning(seed):
    """Trips may overlap, wrap around through negative indices, or leave the array."""
    rng = np.random.default_rng(seed)
    a, b, c, d, e = rng.integers(-3, 4, 5).tolist()
    b *= int(rng.choice([1, 12]))
    size, ahead = int(rng.choice([60, 200, 300])), int(rng.choice([0, 0, 1]))

    def f(x, k):
        y, z = x[:size].copy(), np.outer(x[:40], x[:50])
        for i in range(5):
            for j in range(40):
                y[a * j + b * i + c * k] += y[a * j + b * i + c * k + ahead] * x[j]
        for j in range(40):
            z[j * (d % 2) + e, j * np.sign(a) + k] += x[j]
        return y, z

    def outcome(function, k):
        try:
            return np.concatenate([y.ravel() for y in function(X, np.int64(k))])
        except IndexError:
            return np.zeros(1)

    compiled = zy.compile(f)
    for k in (0, 3, -5, -20):
        np.testing.assert_allclose(outcome(compiled, k), outcome(f, k), 1e-12, 1e-12)
