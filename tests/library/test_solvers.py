"""SciPy's solvers where differentiating their iterations would go wrong."""

import math
import warnings

import mpmath
import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sl
from scipy import integrate, interpolate, optimize, special
from scipy.spatial.transform import Rotation

import zymase as zy
from support.plain_numpy import assert_same, like_numpy, raises_at

CHAIN = sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(10, 10), format="csr")


def swing(t, y, a):
    return [y[1], -a * np.sin(y[0])]


@pytest.mark.parametrize("method", ["RK23", "RK45", "DOP853"])
def test_explicit_methods_take_the_steps_of_scipy(method):
    def f(a, y):
        own = integrate.solve_ivp(swing, (0, 9), y, method, args=(a,), max_step=1)
        asked = integrate.solve_ivp(swing, (3, 0), y, method, [3, 1.1, 1, 0], args=(a,), rtol=1e-6)
        return own, asked

    compiled = zy.compile(f)
    for given in (1.0, np.array([1.0, 0])), (30.0, np.array([2.0, 1])):
        assert_same(compiled(*given), f(*given), 1e-7)
    assert "callback" not in str(zy.code_hlo(f, 1.0, np.ones(2)))


def test_many_steps_and_a_failed_integration():
    def f(a):
        found = integrate.solve_ivp(
            lambda t, y: a * y * y + np.cos(900 * t), (0, 2), [1.0], rtol=1e-9
        )
        return len(found.t) > 1024, found.status, found.message, found.t[-1].round(4)

    like_numpy(f, (0.1,), (1.0,))


@pytest.mark.parametrize("method", ["RK45", "BDF", "LSODA"])
def test_a_solution_at_rest(method):
    def end(a):
        return integrate.solve_ivp(
            lambda t, y: a * np.sin(40 * t) - y, (0, 20), [0.0], method, rtol=1e-8, atol=1e-10
        ).y[0, -1]

    expected = (np.sin(800) - 40 * np.cos(800) + 40 * np.exp(-20)) / 1601
    np.testing.assert_allclose(zy.grad(end)(0.0), expected, 1e-6)


def test_second_derivative_of_a_stiff_solution_at_rest():
    def end(a):
        return integrate.solve_ivp(
            lambda t, y: 1e7 * (a * a * np.cos(9 * t) - y),
            (0, 2),
            [0.0],
            rtol=1e-7,
            atol=1e-9,
            method="Radau",
        ).y[0, -1]

    np.testing.assert_allclose(zy.hessian(end)(0.0), 2 * np.cos(18), 1e-5)


def test_a_large_sparse_stiff_system():
    modes = np.sin(np.pi * np.arange(1, 401) / 401)

    def middle(k):
        def heat(t, u):
            return k * 401**2 * np.diff(u, 2, prepend=0, append=0)

        return integrate.odeint(heat, modes, [0, 0.1], tfirst=True, ml=1, mu=1)[-1] @ modes

    rate = (2 * 401 * np.sin(np.pi / 802)) ** 2
    np.testing.assert_allclose(zy.grad(middle)(1.0), -0.1 * rate * middle(1.0), 1e-5)


def test_an_integrand_that_is_zero():
    def area(a):
        return integrate.quad(lambda x: a * np.exp(-1e4 * (x - 0.3) ** 2), 0, 1)[0]

    np.testing.assert_allclose(zy.grad(area)(0.0), math.sqrt(math.pi) / 100, 1e-8)


def test_a_moving_limit_past_a_jump():
    assert np.isclose(
        zy.grad(lambda b: integrate.quad(lambda x: 1.0 if x < 1 else 3.0, 0, b)[0])(2.0), 3
    )


@pytest.mark.parametrize("solve", [sl.cg, sl.minres, sl.bicgstab, sl.gmres])
def test_krylov_solvers_that_stop_early(solve):
    slope = zy.grad(lambda b: solve(CHAIN, b, rtol=1e-10)[0][2])
    for b in np.ones(10), np.zeros(10):
        np.testing.assert_allclose(slope(b), np.linalg.inv(CHAIN.toarray())[2], 1e-6)


def test_newton_that_starts_at_the_root():
    def root(a):
        return optimize.newton(lambda x: x**3 + x - a, 1.0, lambda x: 3 * x * x + 1)

    assert_same([zy.grad(root)(2.0), zy.hessian(root)(2.0)], [0.25, -6 / 64])


@pytest.mark.filterwarnings("ignore:delta_grad")
@pytest.mark.parametrize("method", ["L-BFGS-B", "trust-constr", "Powell"])
def test_a_minimum_on_a_bound(method):
    def best(a):
        def cost(c):
            return (c[0] - a) ** 2 + (c[1] - c[0] - a) ** 2

        return optimize.minimize(
            cost, np.zeros(2), method=method, bounds=[(0, 1), (None, None)], tol=1e-10
        ).x

    slope = zy.jacobian(best)
    np.testing.assert_allclose([slope(2.0), slope(0.5)], [[0, 1], [1, 2]], atol=1e-6)


def test_the_optimal_value_needs_no_unique_optimum():
    def least(a):
        return optimize.minimize(lambda x: (x[0] + x[1] - 1) ** 2 + a * a, [0, 0]).fun

    assert np.isclose(zy.grad(least)(3.0), 6)


def test_errors_warnings_and_handlers_are_scipys():
    def root(a):
        try:
            return optimize.brentq(lambda x: x * x - a, 0, 2)
        except ValueError:
            return -1.0

    like_numpy(root, (2.0,), (9.0,), (3.0,))
    with pytest.raises(RuntimeError, match="Failed to converge"):
        zy.compile(lambda a: optimize.brentq(lambda x: x**3 - a, 0, 9, maxiter=2))(2.0)
    with pytest.warns(integrate.IntegrationWarning):
        zy.compile(lambda a: integrate.quad(lambda x: a / x, 0, 1))(1.0)
    with pytest.warns(sl.MatrixRankWarning):
        assert np.isnan(zy.compile(lambda a: sl.spsolve(a * CHAIN, np.ones(10)))(0.0)).all()


def test_a_callback_is_traced_once_unless_it_has_side_effects():
    calls = []

    def pure(x, a):
        assert zy.within_compile()
        return x**3 - a

    def counted(x, a):
        calls.append(1)
        return x**3 - a

    assert np.isclose(zy.grad(lambda a: optimize.fsolve(pure, 1.0, a)[0])(8.0), 1 / 12)
    optimize.ridder(counted, 0, 5, 8.0)
    expected = 2 * len(calls)
    assert np.isclose(zy.grad(lambda a: optimize.ridder(counted, 0, 5, a))(8.0), 1 / 12)
    assert len(calls) == expected


def test_what_has_no_rule_refuses_a_derivative():
    def f(b):
        return sl.lsqr(CHAIN, b)[0].sum()

    like_numpy(f, (np.ones(10),))
    assert "lsqr" in raises_at(zy.ActivityError, "sl.lsqr", zy.grad(f), np.ones(10))
    spread = zy.grad(lambda a: optimize.minimize(lambda x: a * x[0] ** 2, [1.0]).hess_inv[0, 0])
    assert "only `x`" in raises_at(zy.ActivityError, "hess_inv", spread, 2.0)


def test_an_unconverged_answer_warns():
    def stopped(a):
        return optimize.minimize(lambda x: np.cosh(x[0] - a), [9.0], options={"maxiter": 1}).x[0]

    with pytest.warns(RuntimeWarning, match="does not solve"):
        zy.grad(stopped)(1.0)


def test_implicit_checks_its_residual():
    def clipped(**options):
        return zy.grad(zy.implicit(lambda x, a: x - a, **options)(lambda x, a: np.minimum(a, 1)), 1)

    with pytest.warns(RuntimeWarning, match="on a bound") as caught:
        clipped()(0.0, 2.0)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        assert clipped()(0.0, 0.5) == clipped(tolerance=None)(0.0, 2.0) == 1


@pytest.mark.parametrize("coupling", [lambda u: np.roll(u, 1), np.mean], ids=["sparse", "dense"])
def test_implicit_on_a_large_system(coupling):
    solve = zy.implicit(lambda u, b: u**3 + 2 * u - coupling(u) - b)(lambda u, b: u)
    size = 20_000
    gradient = zy.grad(lambda b: solve(np.ones(size), b).sum())(np.full(size, 2.0))
    np.testing.assert_allclose(gradient, 0.25)


def test_sparse_matrices_in_and_out(route):
    def f(a, x):
        a *= 2
        a[0, 0] = x[0]
        return a @ sp.diags_array(x) - a, a.nnz

    compiled = zy.compile(f)
    for scale in 1, 3:
        ours, theirs = scale * CHAIN, scale * CHAIN
        (found, count), (expected, _) = (
            compiled(ours, np.arange(1.0, 11)),
            f(theirs, np.arange(1.0, 11)),
        )
        assert type(found) is type(expected) and found.nnz == expected.nnz and count == CHAIN.nnz
        assert_same([found.toarray(), ours.toarray()], [expected.toarray(), theirs.toarray()])
    assert compiled.cache_info().misses == 1
    gradient = zy.grad(lambda a: sl.spsolve(a, np.ones(10)).sum())(CHAIN)
    x = sl.spsolve(CHAIN, np.ones(10))
    assert sp.issparse(gradient)
    assert_same(gradient.toarray(), -np.outer(x, x) * (CHAIN.toarray() != 0))


def test_a_captured_sparse_matrix_may_change():
    matrix = CHAIN.copy()
    f = zy.compile(lambda x: matrix @ x)
    for change in lambda: None, lambda: matrix.data.fill(3), lambda: matrix.indices.fill(0):
        change()
        assert_same(f(np.arange(10.0)), matrix @ np.arange(10.0))


def test_time_steps_and_their_gradient_share_one_factorisation(monkeypatch):
    def f(k):
        solve, u = sl.factorized(sp.csc_array(sp.eye_array(10) + k * CHAIN)), np.ones(10)
        for _ in range(50):
            u = solve(u)
        return u.sum()

    gradient, factorisations, splu = zy.grad(f), [], sl.splu
    gradient(0.2)
    monkeypatch.setattr(
        sl, "splu", lambda *given, **named: factorisations.append(1) or splu(*given, **named)
    )
    found = gradient(0.1)
    assert factorisations == [1]
    np.testing.assert_allclose(found, (f(0.1 + 1e-6) - f(0.1 - 1e-6)) / 2e-6, 1e-6)


def test_objects_made_from_traced_values_are_returned_as_real_ones():
    def f(y):
        x = np.arange(4.0)
        dense = integrate.solve_ivp(lambda t, u: -u, (0, 1), y, dense_output=True).sol
        return (
            interpolate.CubicSpline(x, y),
            interpolate.InterpolatedUnivariateSpline(x, y),
            dense,
            Rotation.from_quat(y),
        )

    y = np.array([1.0, 3, 2, 5])
    (*curves, turn), (*expected, same) = zy.compile(f)(y), f(y)
    assert_same([each(0.5) for each in curves], [each(0.5) for each in expected])
    assert_same(turn.as_matrix(), same.as_matrix())


@pytest.mark.parametrize(
    ("ours", "theirs", "points"),
    [
        (lambda v: special.kv(v, 0.01), lambda v: mpmath.besselk(v, 0.01), [0.2, 2, 30]),
        (lambda v: special.jv(v, 40), lambda v: mpmath.besselj(v, 40), [0, 1.5, 60]),
        (
            lambda a: special.gammaincc(a, 90),
            lambda a: mpmath.gammainc(a, 90, regularized=True),
            [0.01, 3, 90],
        ),
        (
            lambda a: special.betainc(a, 3, 0.2),
            lambda a: mpmath.betainc(a, 3, 0, 0.2, True),
            [0.01, 1, 200],
        ),
        (
            special.dawsn,
            lambda x: mpmath.sqrt(mpmath.pi) / 2 * mpmath.exp(-x * x) * mpmath.erfi(x),
            [0.5, 7.5, 1e4],
        ),
    ],
)
def test_special_functions_against_mpmath(ours, theirs, points):
    for order, derivative in enumerate([zy.grad(ours), zy.hessian(ours)], 1):
        with mpmath.workdps(60):
            expected = [float(mpmath.diff(theirs, x, order)) for x in points]
        np.testing.assert_allclose(
            [derivative(float(x)) for x in points], expected, 1e-12 * 300**order
        )


def test_an_optimum_that_only_a_constraint_object_moves():
    from scipy import optimize

    def least(total):
        line = optimize.LinearConstraint([[1, 1]], total, total)
        return optimize.minimize(lambda x: x @ x, [0, 0], (), "SLSQP", constraints=line).fun

    assert zy.grad(least)(1.3) == pytest.approx(1.3)


@pytest.mark.parametrize("method", ["RK45", "LSODA"])
def test_a_pulse_whose_ends_move(method):
    def solved(x):
        rate, start, dose, stop = x
        slope = lambda t, y: -rate * y + (dose if start < t < stop else 0.0)
        options = dict(method=method, rtol=1e-10, atol=1e-10, max_step=0.05)
        return integrate.solve_ivp(slope, (0, 2), [1.0], **options).y[0, -1]

    def exact(x):
        rate, start, dose, stop = x
        return np.exp(-2 * rate) * (1 + dose / rate * (np.exp(rate * stop) - np.exp(rate * start)))

    gradient = zy.grad(solved)
    for x in np.array([[0.7, 0.9, 1.3, 0.96], [1.3, 0.31, 0, 1.7]]):
        np.testing.assert_allclose(gradient(x), zy.grad(exact)(x), atol=1e-7)


def test_a_square_wave_whose_period_and_duty_move():
    def area(x):
        slope = lambda t, y: [t if t % x[0] < x[1] else 0.0]
        return integrate.solve_ivp(slope, (0, 2.9), [0.0], rtol=1e-9, max_step=0.1).y[0, -1]

    # Three pulses, each of area `duty * (k * period + duty / 2)`.
    np.testing.assert_allclose(zy.grad(area)(np.array([1.0, 0.4])), [1.2, 4.2], 1e-5)
