"""`check_derivatives` catches wrong derivatives, and lets right ones pass."""

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize

import zymase as zy


def bisected(a, tolerance):
    low, high = 0.0, 4.0
    while high - low > tolerance:
        middle = (low + high) / 2
        if middle * middle < a:
            low = middle
        else:
            high = middle
    return low


def with_rule(slope):
    f = zy.custom_jvp(lambda x: np.sin(x))
    f.defjvps(lambda t, y, x: t * slope(x))
    return f


def with_reverse_rule(factor):
    f = zy.custom_vjp(lambda x: x**3)
    f.defvjp(lambda x: (x**3, x), lambda x, g: (factor * x**2 * g,))
    return f


def one_bad_element(x):
    return np.sum(x**2) + with_rule(np.sin)(x[37])


def overwrites(x, out):
    out[:] = with_rule(np.sin)(x)


WRONG = [
    (lambda a: bisected(2 + a, 1e-13), [5e-17], "only through its condition"),
    (np.floor, [1.0], "a jump"),
    (with_rule(lambda x: 1.01 * np.cos(x)), [np.float32(1)], "custom rule"),
    (lambda a: bisected(a, 1e-13), [2.0], "order 1.*`a`, is 0, .* 0.35355.*only through its cond"),
    (lambda a: bisected(a, 1e-6), [2.0], "only through its condition"),
    (with_rule(lambda x: 1.001 * np.cos(x)), [1.0], "order 1 .* 0.540842.* 0.540302.*custom rule"),
    (with_rule(lambda x: zy.ignore_derivatives(np.cos(x))), [1.0], "order 2.*custom rule"),
    (with_reverse_rule(2), [1.5], "is 4.5, .* 6.75.*custom rule"),
    (one_bad_element, [np.linspace(1, 2, 100)], r"`x\[37\]`, is"),
    (overwrites, [np.ones(2), np.zeros(2)], r"`x\[0\]`"),
    (lambda p: abs(p["b"]).sum(), [{"b": np.array([[1.0, 0]])}], r"`p\['b'\]\[0, 1\]`.*a kink"),
    (lambda x: np.maximum(x, 0) ** 2, [0.0], "order 2.*a kink"),
    (lambda x: 1e-12 * with_rule(np.sin)(1e9 * x), [1e-9], "custom rule"),
]


@pytest.mark.parametrize(("f", "arguments", "message"), WRONG)
def test_a_fault_is_named(f, arguments, message):
    with pytest.raises(AssertionError, match=message):
        zy.check_derivatives(f, *arguments)


def decay(k):
    return scipy.integrate.solve_ivp(lambda t, y: -k * y, (0, 1), [1.0], rtol=1e-9, atol=1e-9).y[
        0, -1
    ]


def draws(x, rng):
    x *= rng.normal(size=2) + np.random.normal()
    return x @ x


A = np.random.default_rng(0).normal(size=(3, 3))
RIGHT = [
    (lambda y: np.sum((A @ y - 1) ** 2), [np.linalg.solve(A, np.ones(3))]),
    (lambda x: np.sum(x - x.mean()) + np.sum(np.sin(x)), [np.linspace(-3, 3, 11)]),
    (lambda x: np.exp(1e9 * x[0]) * np.log(x[1]) + x[2], [np.array([1e-9, 1e12, 0])]),
    (lambda x: np.sin(x), [1e7]),
    (lambda x: np.cos(x), [1e-14]),
    (lambda x: np.tanh(1e8 * x), [0.0]),
    (lambda x: (1e9 + x**2) - 1e9, [0.3]),
    (lambda x: np.floor(x) + np.maximum(x - 1.30001, 0), [1.3]),
    (lambda x: np.sqrt(x - 1), [1.00001]),
    (lambda x, n: np.linalg.inv(x)[n], [np.float32([[2, 1], [0.5, 3]]), 1]),
    (lambda z: {"a": z * z.conj(), "b": np.exp(z)}, [np.array([1 + 2j])]),
    (zy.compile(draws), [np.ones(2), np.random.default_rng(0)]),
    (zy.grad(lambda x: np.sum(np.cumprod(x))), [np.linspace(0.9, 1.1, 18)]),
    (lambda a: scipy.optimize.brentq(lambda x: x**3 - a, 0, 5), [2.0]),
    (with_reverse_rule(3), [1.5]),
    (decay, [0.7]),
]


@pytest.mark.parametrize(("f", "arguments"), RIGHT)
def test_a_right_derivative_passes(f, arguments):
    before = repr(arguments)
    assert zy.check_derivatives(f, *arguments) is None
    assert repr(arguments) == before


def test_order_and_argnums_say_what_is_checked():
    f = lambda x, y: np.sin(x) + abs(y) ** 3
    zy.check_derivatives(f, 1.0, 0.0)
    zy.check_derivatives(f, 1.0, 0.0, order=4, argnums=0)
    with pytest.raises(AssertionError, match="order 3.*`y`"):
        zy.check_derivatives(f, 1.0, 0.0, order=3)
    with pytest.raises(TypeError, match="no float argument"):
        zy.check_derivatives(f, 1, 2)


def test_a_value_that_differs():
    f = lambda x: x + zy.within_compile()
    with pytest.raises(AssertionError, match="2.0 when compiled, and 1.0 in plain Python"):
        zy.check_derivatives(f, 1.0)
