import numpy as np
import pytest

import zymase as zy
from support import op_samples
from support.ir_tools import run
from support.plain_numpy import assert_same, raises_at
from zymase.ir.interpret import interpret
from zymase.ir.passes.trap_nans import trap_nans
from zymase.ir.verify import verify

debugged = zy.compile(debug_nans=True)


@pytest.mark.parametrize("optimize", [False, True])
def test_it_names_the_line_that_made_the_nan(optimize):
    @zy.compile(debug_nans=True, optimize=optimize)
    def f(x, out):
        a = np.log(x[0])
        b = np.sqrt(x[1:])
        out[:] = np.cumsum(np.outer(b, b) @ b + a)[::-1]

    out = np.zeros(2)
    raises_at(FloatingPointError, "np.log", f, np.array([-1.0, -1, 1]), out)
    raises_at(FloatingPointError, "np.sqrt", f, np.array([1.0, -1, 1]), out)
    assert not out.any()
    f(np.ones(3), out)
    assert_same(out, np.array([4.0, 2]))


def test_in_derivative_code():
    def f(x):
        y = x * x
        z = np.sqrt(y[0] + y[1])
        return z + 1

    assert debugged(f)(np.zeros(2)) == 1
    raises_at(FloatingPointError, "y = x * x", debugged(zy.grad(f)), np.zeros(2))


def test_nans_that_are_passed_in_or_discarded_do_not_count():
    @debugged
    def f(x, floor):
        roots = np.sqrt(x)
        return (
            np.where(x < floor, 0, roots) * 2,
            np.nansum(roots),
            (np.outer(roots, [1, 1]) @ [1, 1])[2],
        )

    x = np.array([np.nan, -1, 4])
    assert_same(f(x, 0.0), (np.array([np.nan, 0, 4]), np.float64(2), np.float64(4)))
    raises_at(FloatingPointError, "np.sqrt", f, x, -5.0)


def test_in_loops_and_branches():
    @debugged
    def f(x, n):
        history = np.zeros(40)
        for i in range(n):
            if i % 2:
                x = x - 1
            else:
                x = np.sqrt(x) ** 2.5
            history[i] = x
        while n > 0:
            history, n = np.sin(history), n - 1
        return history

    assert np.isfinite(f(2.0, np.int64(4))).all()
    raises_at(FloatingPointError, "np.sqrt", f, 2.0, np.int64(40))


def test_constants_callbacks_and_complex_numbers():
    @debugged
    def f(z):
        y = np.where(z.real > 5, np.nan, z)
        w = zy.callback(lambda y: np.where(y == 1, np.nan, y), y, y)
        return w / w

    raises_at(FloatingPointError, "z.real > 5", f, np.array([6 + 0j]))
    raises_at(FloatingPointError, "zy.callback", f, np.array([1 + 0j]))
    raises_at(FloatingPointError, "w / w", f, np.array([0j]))


def test_functions_that_are_alike_keep_their_own_lines():
    def first(x):
        return np.log(x)

    def second(y):
        return np.log(y)

    raises_at(FloatingPointError, "np.log(x)", debugged(first), -1.0)
    raises_at(FloatingPointError, "np.log(y)", debugged(second), -1.0)


def test_no_op_changes_its_results_when_watched():
    for sample in op_samples.all_samples():
        plain = run.expanded(sample.function())
        expected, watched = interpret(plain, sample.operands), trap_nans(plain)
        verify(watched)
        if not any(np.isnan(y).any() for y in expected):
            assert_same(interpret(watched, sample.operands), expected, 0)
