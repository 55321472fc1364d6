"""Expressions are not regrouped, fused or cancelled, unless `fast_math` allows it."""

import jax
import numpy as np
import pytest

import zymase as zy
from support.special_values import differences, grid

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("route")]
RNG = np.random.default_rng(0)


def assert_bits(found, expected):
    assert not differences(np.asarray(found), np.asarray(expected)).any()


def expressions(x, y):
    return [
        np.floor(x / 49),
        x / y.max(initial=1, where=np.isfinite(y)),
        (x + 1e16) - 1e16,
        x * 0.1 * 3,
        x * x - y * y,
        np.where(x > y, x * y, 0.3 * x)[::-1] + y,
        -(x * 0.7) + y,
        (x > 0) * y,
        x + 0.0,
        x - -0.0,
        0.0 - x,
        x * 0,
        x / (y / 3.0),
        x / np.sqrt(y),
        np.sqrt(x * x),
        np.sqrt(abs(x)) ** 2,
        (abs(x) * 0.3) ** 2,
        x.astype(np.float32).astype(x.dtype) - x,
        np.isinf(np.log(np.exp(x))),
        x * 2 - y,
        x * 4 + y,
        np.pad(x[:3], (0, len(x) - 3)) + y,
    ]


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("dtype", "fd")
def test_expressions(dtype, optimize):
    a, b = RNG.normal(size=(2, 5000)).astype(dtype)
    x, y = (np.concatenate(parts) for parts in zip(grid(dtype, dtype), (a, b), (a, a)))
    x[((x != 0) & (abs(x) < 1e-30)) | (x == -100)] = 1  # Else there are subnormals on the way.
    found = zy.compile(expressions, optimize=optimize)(x, y)
    wrong = [n for n, pair in enumerate(zip(found, expressions(x, y))) if differences(*pair).any()]
    assert not wrong


def compensated(x):
    total = lost = 0.0
    for v in x:
        term = v * 0.1 - lost
        new = total + term
        lost, total = (new - total) - term, new
    return total, lost


def running(x):
    total = 0.1
    for v in x:
        total += v * v
    return total


def conditional(x):
    total = -0.0
    for v in x:
        total -= v
        if v > 0:
            total += v * 0.3
        else:
            total = 1e-3 + total
    return total


def nested(x):
    m, total = x.reshape(10, -1), 0.0
    for i in range(10):
        for j in range(m.shape[1]):
            total += m[i, j] * i
    return total


def product(x):
    a, c = x.reshape(20, -1), np.zeros((20, 20))
    for i in range(20):
        for j in range(20):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * a[j, k]
    return c


def partly_read(x):
    y = x[:8]
    for _ in range(100):
        y = y + 0.01 * x[8:16]
    return y[:2]


@pytest.mark.parametrize("loop", [compensated, running, conditional, nested, product, partly_read])
def test_a_loop_adds_in_its_own_order(loop):
    x = RNG.normal(size=1000) * 10 ** RNG.uniform(-3, 3, 1000)
    assert_bits(zy.compile(loop)(x), loop(x))
    assert loop is compensated or "while" not in str(zy.code_hlo(loop, x))
    np.testing.assert_allclose(
        np.ravel(zy.compile(loop, fast_math=True)(x))[0], np.ravel(loop(x))[0]
    )


def test_the_value_beside_a_derivative_is_as_written_too():
    def f(x):
        return np.sqrt(x[0] * x[0] + x[1] * x[1]) ** 2 - x[0] * x[1]

    for x in RNG.normal(size=(20, 2)):
        assert_bits(zy.value_and_grad(f)(x)[0], f(x))
    assert_bits(zy.grad(f)(np.zeros(2)), np.zeros(2))


def test_fast_math_hands_the_loop_to_a_reduction(route):
    exact, fast = (zy.compile(running, fast_math=flag) for flag in (False, True))
    x = np.full(1000, 0.1)  # In order, the roundings all go one way.
    assert exact(x) == running(x) and np.isclose(exact(x), fast(x), 1e-12)
    keeps_order = route == "xla" and jax.__version_info__ < (0, 10, 2)  # In its own reduction.
    assert fast(x) != running(x) or keeps_order
    with pytest.raises(TypeError, match="fast_math must be True or False"):
        zy.compile(running, fast_math=1)


@pytest.mark.parametrize("fast_math", [False, True])
def test_integer_zero_modulo_itself(fast_math):
    def f(y):
        return (y > y) % (y > y), (y - y) // (y - y), np.fmod(y * 0, y * 0)

    assert_bits(zy.compile(f, fast_math=fast_math)(np.ones(8, int)), f(np.ones(8, int)))
