"""The work of tracing, counted in ops and in calls, grows with the program and no faster."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import zymase as zy
from zymase.ir import builder

X = np.arange(1.0, 13.0)


@pytest.fixture
def emitted(monkeypatch):
    """How many ops it takes to trace a call, those that are undone included."""
    count, original = [0], builder.Builder._append

    def counted(*arguments):
        count[0] += 1
        return original(*arguments)

    def trace(f, *arguments):
        count[0] = 0
        zy.code_hlo(f, *arguments, optimize=False)
        return count[0]

    monkeypatch.setattr(builder.Builder, "_append", counted)
    return trace


def rebinding(n):
    def f(x):
        for step in {str(i): 0 for i in range(n)}:
            if x[0] > 0.3:
                x = np.tanh(x)
        return x

    return f


def test_a_chain_of_conditional_rebindings(emitted):
    assert emitted(rebinding(80), X) < 5 * emitted(rebinding(20), X)
    f, negative = zy.compile(rebinding(20)), -X
    assert_allclose(f(X), rebinding(20)(X), 1e-14)
    assert f(negative) is negative


def nest(s, k, level):
    if not level:
        return s * 0.5 + X[k]
    for _ in range(k):
        s = nest(s, k, level - 1)
    return s


def written_nest(y, k, level):
    if not level:
        y[k] += 1
        return y
    for _ in range(k):
        written_nest(y, k, level - 1)
    return y


@pytest.mark.parametrize(
    "f", [lambda k, n: nest(0.0, k, n), lambda k, n: written_nest(X * k, k, n)]
)
def test_a_deep_nest(emitted, f):
    k = np.int64(2)
    assert emitted(f, k, 10) < 10 * emitted(f, k, 5)
    assert_array_equal(zy.compile(f)(k, 6), f(k, 6))


def test_an_inner_loop_is_not_taken_for_its_twin_of_another_type():
    def total(x, n):
        s = 0.0
        for i in range(n):
            s = s + x[i] / 3
        return s

    def f(x, n):
        a = b = 0.0
        for _ in range(n):
            a, b = total(x, n), total(x.astype(np.float32), n)
        return a, b

    assert zy.compile(f)(X, np.int64(5)) == f(X, 5)


def test_nested_while_loops_with_counters():
    def f(x):
        s, i = 0.0, 0
        while i < 20:
            i, j = i + 1, 0
            while j < 20:
                j, k = j + 1, 0
                while k < 20:
                    s, k = s + np.sin(x[0] * i + j * k), k + 1
        return s

    assert len(list(zy.code_hlo(f, X, optimize=False).main.walk())) < 4000
    assert_allclose(zy.compile(f)(X), f(X), 1e-12)


def determinant(a):
    if len(a) == 1:
        return a[0, 0]
    minors = (np.delete(a[1:], j, axis=1) for j in range(len(a)))
    return sum((-1) ** j * a[0, j] * determinant(m) for j, m in enumerate(minors))


def test_a_recursion_on_smaller_and_smaller_arrays(emitted):
    a = np.random.default_rng(0).normal(size=(7, 7))
    assert emitted(determinant, a) < 3 * emitted(determinant, a[1:, 1:])
    assert_allclose(zy.compile(determinant)(a), np.linalg.det(a), 1e-11)


def test_many_written_arrays_are_not_compared_in_pairs(monkeypatch):
    def f(arrays):
        for a in iter(arrays):
            a += 1

    whole, compiled = np.zeros((200, 3)), zy.compile(f)
    compiled(list(whole))
    monkeypatch.setattr(np, "shares_memory", lambda *_: pytest.fail("two arrays were compared"))
    compiled(list(whole))
    assert (whole == 2).all()


def test_a_while_loop_whose_integers_outgrow_64_bits_stays_exact():
    def f(x):
        k, factorial = 1, 1
        while k < 30:
            k, factorial, x = k + 1, factorial * k, x + x / float(factorial)
        return x

    assert_array_equal(zy.compile(f)(X), f(X))
