"""What finite differences cannot check: high orders, ties, and the work that a function does."""

import math

import numpy as np
import pytest
import sympy

import zymase as zy
from zymase.ir import ops

T = sympy.Symbol("t")


def derivatives(f, t, count):
    found = []
    for order in range(count):
        f = zy.grad(f) if order % 2 else zy.jacobian(f, mode=zy.Forward)
        found.append(f(t))
    return found


@pytest.mark.parametrize(
    ("function", "formula"),
    [
        (lambda t: np.sinc(t + (0.1 + 0.2 - 0.3)), sympy.sin(sympy.pi * T) / (sympy.pi * T)),
        (lambda t: np.logaddexp(t, -2 * t), sympy.log(sympy.exp(T) + sympy.exp(-2 * T))),
        (lambda t: np.hypot(1 + t, 1 - 2 * t), sympy.sqrt((1 + T) ** 2 + (1 - 2 * T) ** 2)),
        (lambda t: np.log2(4 + t), sympy.log(4 + T, 2)),
        (lambda t: np.array([5.0, 3, 2, 7]) @ t ** np.arange(4), 5 + 3 * T + 2 * T**2 + 7 * T**3),
        (lambda t: np.prod(t + np.array([0, 3, 0, 0, 5])), T**3 * (T + 3) * (T + 5)),
        (lambda t: np.cumprod(t + np.array([0, 3, 0])).sum(), T + T * (T + 3) * (1 + T)),
    ],
)
def test_four_orders_at_zero(function, formula):
    series = sympy.series(formula, T, 0, 5).removeO()
    expected = [float(series.coeff(T, n)) * math.factorial(n) for n in range(1, 5)]
    found = zy.compile(lambda t: derivatives(function, t, 4))(np.float64(0))
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12)


def segment_max(x):
    top = x[:1].copy()
    np.maximum.at(top, [0, 0, 0], x[1:])
    return top[0]


@pytest.mark.parametrize("mode", [zy.Forward, zy.Reverse])
def test_ties_share_equally(mode):
    def maxima(x):
        return np.array([x.max(), np.nanmax(x), -np.min(-x), segment_max(x)])

    found = zy.jacobian(maxima, mode=mode)(np.array([2.0, 2.0, 1.0, 2.0]))
    np.testing.assert_allclose(found, np.tile([1 / 3, 1 / 3, 0, 1 / 3], (4, 1)))


def test_einsum_multiplies_towards_the_vector():
    a, v = np.ones((50, 50)), np.ones(50)
    module = zy.code_hlo(lambda a, v: np.einsum("ij,jk,kl,l", a, a, a, v), a, v, optimize=False)
    products = [each for each in module.main.walk() if isinstance(each.op, ops.DotGeneral)]
    assert [each.results[0].shape for each in products] == [(50,)] * 3


def test_known_positions_are_sliced_and_found_positions_go_unchecked():
    def f(x):
        moved = np.pad(x, 2, "reflect"), np.roll(x, 2), np.delete(x, [1, 4]), np.tile(x, 2)
        return moved, x[x.argmax()]

    kinds = {type(each.op) for each in zy.code_hlo(f, np.ones(9)).main.walk()}
    assert not kinds & {ops.Gather, ops.Check}


def test_python_integers_do_not_wrap_around():
    @zy.compile
    def fibonacci(n):
        a, b = 0, 1
        for _ in range(n):
            a, b = b, a + b
        return a

    assert fibonacci(np.int64(90)) == 2880067194370816120
    with pytest.raises(OverflowError):
        fibonacci(np.int64(100))
