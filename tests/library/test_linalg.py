"""Linear algebra and special functions where their derivatives or their accuracy are delicate."""

import itertools

import numpy as np
import pytest
import scipy.linalg
import sympy
from numpy import linalg as la
from numpy.testing import assert_allclose
from scipy import special, stats

import zymase as zy
from support.plain_numpy import like_numpy
from zymase.ir.interpret import interpret
from zymase.ir.pipeline import OPTIMIZED
from zymase.tracer.inspect.inspection import traced

pytestmark = pytest.mark.usefixtures("route")


def forward(f):
    return lambda t: zy.jvp(f, (t,), (1.0,))[1]


def in_every_mode(f, order):
    """Maps a number to the derivatives of one order, by each sequence of the two modes."""

    def nested(modes):
        return modes[0](nested(modes[1:])) if modes else f

    return lambda t: np.stack(
        [nested(modes)(t) for modes in itertools.product([forward, zy.grad], repeat=order)]
    )


def evaluated(f, *arguments):
    """Without XLA, which would take most of the time."""
    arrays = [np.asarray(x) for x in arguments]
    program = traced(f, tuple(arrays), {})
    (y,) = interpret(OPTIMIZED(program.function), [np.asarray(x) for x in program.inputs(arrays)])
    return y


def of_rank(n, rank, seed=0):
    rng = np.random.default_rng(seed)
    return rng.integers(-3, 4, (n, rank)) @ rng.integers(-3, 4, (rank, n))


def exact_det_derivative(a, direction, order):
    t = sympy.Symbol("t")
    det = (sympy.Matrix(a) + t * sympy.Matrix(direction)).to_DM().det()
    return float(sympy.diff(det.as_expr(), t, order).subs(t, 0))


def test_det_wherever_the_zero_stands():
    @zy.compile
    def derivatives(d):
        f = lambda t: la.det(np.diag(d + t))
        return np.stack([forward(f)(0.0), zy.grad(f)(0.0), forward(zy.grad(f))(0.0)])

    for zero, shift in itertools.product([0.0, 1e-17], range(4)):
        assert_allclose(derivatives(np.roll([zero, 1, 2, 3], shift)), [6, 6, 22])


@pytest.mark.parametrize("n", [2, 3, 5])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_det_at_every_rank(n, order):
    shift = np.eye(n, k=1, dtype=int)  # Partial pivoting finds no pivot at all in it.
    points = [np.eye(n, dtype=int), shift, *(of_rank(n, rank) for rank in range(n + 1))]
    direction = of_rank(n, n, seed=1)

    def derivatives(a):
        f = lambda t: la.det(a + t * direction)
        for mode in [zy.grad, forward][: order - 1]:
            f = mode(f)
        return in_every_mode(f, 1)(0.0)

    found = evaluated(zy.vmap(derivatives), np.array(points, float))
    expected = [[exact_det_derivative(a, direction, order)] * 2 for a in points]
    assert_allclose(found, expected, rtol=1e-9, atol=1e-7)


def test_det_gives_nan_where_it_cannot_be_exact():
    fourth = forward(forward(forward(forward(lambda t: la.det(t * np.eye(4))))))
    found = evaluated(fourth, 0.0)
    assert np.isnan(found) or found == pytest.approx(24)


def test_repeated_eigenvalues():
    f = lambda t: np.log(la.eigvalsh(np.array([[2 + t, 0], [0, 2]]))).sum()
    assert_allclose(zy.compile(in_every_mode(f, 1))(0.0), 0.5)
    assert_allclose(evaluated(in_every_mode(f, 2), 0.0), -0.25)


def test_values_that_repeat_up_to_rounding_give_no_wrong_number():
    q = la.qr(np.random.default_rng(0).normal(size=(4, 4))).Q
    a, direction = q @ np.diag([0.1, 0.7, 0.7, 3]) @ q.T, of_rank(4, 4) + of_rank(4, 4).T
    logarithm = lambda t: np.log(la.eigvalsh(a + t * direction)).sum()
    assert_allclose(evaluated(in_every_mode(logarithm, 1), 0.0), la.solve(a, direction).trace())
    curvature = -np.trace(la.matrix_power(la.solve(a, direction), 2))
    assert_allclose(evaluated(in_every_mode(logarithm, 2), 0.0), curvature, rtol=1e-6)

    lowest = lambda t: la.eigvalsh(a + t * direction)[0]
    its_vector = lambda t: la.eigh(a + t * direction).eigenvectors[1, 0] ** 2
    h = 1e-5
    slope = (its_vector(h) - its_vector(-h)) / (2 * h)
    assert_allclose(evaluated(in_every_mode(its_vector, 1), 0.0), slope, rtol=1e-5)
    curvature = (lowest(h) - 2 * lowest(0) + lowest(-h)) / h**2
    assert_allclose(evaluated(in_every_mode(lowest, 2), 0.0), curvature, rtol=1e-4)


def test_defective_eigenvalues_have_no_derivative():
    f = lambda t: la.eigvals(np.array([[1, 1], [t, 1]])).real[0]
    assert np.isnan(evaluated(in_every_mode(f, 1), 0.0)).all()


def test_an_arbitrary_basis_has_no_derivative_but_can_be_left_unused():
    a = np.random.default_rng(0).normal(size=(4, 2))
    gradient = lambda full, column: zy.grad(lambda x: la.svd(x, full).U[:, column].sum())
    assert np.isnan(evaluated(gradient(True, 3), a)).all()
    assert_allclose(evaluated(gradient(True, 1), a), evaluated(gradient(False, 1), a))


def test_pinv_and_lstsq_with_repeated_singular_values():
    def f(t):
        a = np.eye(3, 2) * (1 + t)
        return la.pinv(a).sum() + la.lstsq(a, np.ones(3))[0].sum()

    assert_allclose(evaluated(in_every_mode(f, 2), 0.0), 8)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("options", [{}, {"ord": 2}, {"axis": -1, "keepdims": True}])
def test_squared_norm_at_zero(dtype, options):
    f = lambda x: np.sum(1 / (1 + la.norm(x.astype(dtype), **options) ** 2))
    found = evaluated(lambda x: np.vstack([zy.grad(f)(x), zy.hessian(f)(x)]), np.zeros(2))
    assert_allclose(found, [[0, 0], [-2, 0], [0, -2]])


def test_a_matrix_that_is_not_selected_contributes_nothing():
    def f(a, used):
        terms = la.slogdet(a)[1] + la.eigh(a)[1][:, 0, 0] + np.fft.fft(np.log(a[:, 0])).real[:, 1]
        return np.where(used, terms, 0).sum()

    a, used = np.array([[[2.0, 1], [1, 3]], np.zeros((2, 2))]), np.array([True, False])
    alone = evaluated(zy.grad(f), a[:1], used[:1])
    for derivative in (zy.grad(f), zy.jacobian(f, mode=zy.Forward)):
        assert_allclose(evaluated(derivative, a, used), [alone[0], np.zeros((2, 2))], atol=1e-14)


def test_a_failed_factorisation_names_the_line_and_changes_nothing():
    @zy.compile
    def step(h, x):
        x += 1
        return zy.grad(lambda h: la.cholesky(h).sum())(h)

    x = np.zeros(2)
    assert_allclose(step(np.diag([4.0, 9.0]), x), [[0.25, 0], [0.5, 1 / 6]])
    with pytest.raises(la.LinAlgError, match=r"not positive definite(.|\n)*la\.cholesky\(h\)"):
        step(np.diag([4.0, -9.0]), x)
    assert_allclose(x, 1)


def test_a_failed_factorisation_never_slips_past_a_handler():
    def guarded(h):
        try:
            return la.cholesky(h)
        except la.LinAlgError:
            return np.zeros_like(h)

    like_numpy(guarded, (np.diag([4.0, -9.0]),), (np.diag([4.0, 9.0]),))


def test_residuals_below_full_rank_cannot_be_read():
    with pytest.raises(la.LinAlgError, match="b - a @ x"):
        zy.compile(lambda a, b: la.lstsq(a, b)[1].sum())(np.ones((3, 2)), np.arange(3.0))


def test_expm_at_every_scale():
    a = np.random.default_rng(0).normal(size=(3, 3))
    lopsided = np.array([[1, 1e9, 0], [0, -1, 0], [0, 0, 0]])
    stack = np.array([0 * a, 1e-9 * a, a, 30 * a, 1e3 * (a - a.T), lopsided])
    found = zy.compile(lambda x: zy.jvp(scipy.linalg.expm, (x,), (np.ones_like(x),)))(stack)
    for point, y, dy in zip(stack, *found):
        for actual, expected in zip((y, dy), scipy.linalg.expm_frechet(point, np.ones((3, 3)))):
            assert_allclose(actual, expected, rtol=1e-6, atol=1e-11)
        assert_allclose(y, scipy.linalg.expm(point), rtol=1e-11, atol=1e-11)


X = sympy.Symbol("x")


@pytest.mark.parametrize(
    "f, exact",
    [
        (np.i0, sympy.besseli(0, X)),
        (special.i1, sympy.besseli(1, X)),
        (special.log_expit, -sympy.log(1 + sympy.exp(-X))),
        (special.exprel, 1 + X / 2 + X**2 / 6 + X**3 / 24),
        (special.rgamma, X / sympy.gamma(X + 1)),
        (lambda x: special.xlogy(x, 3 + x), X * sympy.log(3 + X)),
        (lambda x: special.xlogy(0, x), 0 * X),
        (lambda x: special.logsumexp([x, 0, -np.inf]), sympy.log(1 + sympy.exp(X))),
    ],
)
def test_special_functions_at_zero(f, exact):
    found = evaluated(lambda x: np.concatenate([in_every_mode(f, n)(x) for n in (1, 2, 3)]), 0.0)
    expected = [float(exact.diff(X, n).subs(X, 0)) for n in (1, 2, 3)]
    assert_allclose(found, np.repeat(expected, [2, 4, 8]), rtol=1e-12, atol=1e-14)


def test_a_distribution_compiles_once_for_all_python_floats():
    data, prior, t = np.arange(3.0), stats.cauchy(1, 2), stats.t

    def posterior(a):
        return t.logpdf(data, a, a).sum() + prior.logpdf(a) + stats.lognorm(a).logpdf(2.0)

    assert like_numpy(posterior, (1.0,), (2.5,)).cache_info().misses == 1


def test_entropy_is_infinitely_steep_at_zero():
    assert (evaluated(in_every_mode(special.entr, 1), 0.0) == np.inf).all()


def test_special_functions_keep_their_digits_far_out():
    def f(x, tiny):
        line = [special.erfcx(abs(x)), special.log_ndtr(x / 2)]
        line += [special.log_expit(x), special.gamma(x), special.polygamma(2, x), special.i1(x)]
        line += [special.ndtri(tiny / 2), special.erfinv(tiny / 2), special.betaln(1 / tiny, 2.5)]
        return np.stack(line)

    x = np.array([-60.3, -17.2, -7.7, -1e-3, 1e-8, 0.3, 7.9, 8.1, 24.5, 60.0])
    tiny = np.exp(-10 * abs(x))  # Near one half, `ndtri` would magnify a last-digit change in it.
    expected = f(x, tiny)
    assert_allclose(zy.compile(f)(x, tiny), expected, rtol=1e-10)
    assert_allclose(evaluated(f, x, tiny), expected, rtol=1e-10)
    third = zy.grad(
        lambda x: zy.grad(lambda x: zy.grad(lambda x: np.i0(x).sum())(x).sum())(x).sum()
    )
    assert_allclose(third(x), special.ivp(0, x, 3), rtol=1e-12)
