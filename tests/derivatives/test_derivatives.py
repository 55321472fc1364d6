"""The short forms, nested in every order, against sympy, jax and known values."""

import concurrent.futures
import gc
import itertools
import re
import runpy
import weakref
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sympy

import zymase as zy
from support.plain_numpy import assert_same, finite_differences, raises_at, trace_of

MODES = [zy.Forward, zy.Reverse]
each_mode = pytest.mark.parametrize("mode", MODES)
X = np.array([0.3, -0.7, 1.1])


def nested(f, modes):
    for mode in modes:
        f = zy.jacobian(f, mode=mode)
    return f


def in_all_orders(f, depth, x):
    orders = [nested(f, modes) for modes in itertools.product(MODES, repeat=depth)]
    return zy.compile(lambda x: [each(x) for each in orders])(x)


def test_the_main_example(capsys):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/nested_jacobian.py"))
    example["main"]()
    assert "0 enzyme ops" in capsys.readouterr().out
    layer, x = example["Dense"](5, np.random.default_rng(1)), np.ones((5, 3), np.float32)
    main, slope, dense = trace_of(example["curvature"], layer, x).split("func.func")[1:]
    assert "fwddiff @slope" in main and "fwddiff @Dense" in slope and "enzyme" not in dense
    assert main.count("fwddiff") == 1 and "width = 15" in main


def test_all_mode_orders_at_depth_three_agree_with_sympy():
    def f(m, a, b):
        return m.sin(a * b) * m.exp(a) / (1 + b**2) + m.sqrt(a + 2) ** 3 * m.tanh(b)

    symbols = sympy.symbols("a b")
    third = f(sympy, *symbols)
    for _ in range(3):
        third = sympy.derive_by_array(third, symbols)
    expected = np.array(sympy.lambdify(symbols, third.tolist())(*X[:2]))
    for actual in in_all_orders(lambda x: f(np, x[0], x[1]), 3, X[:2]):
        assert_same(actual, expected)


def test_parameter_gradient_of_a_loss_with_second_derivatives_matches_jax():
    def loss(library, m, parameters, points):
        def u(x):
            return m.tanh(parameters["w"] @ x + parameters["b"]) @ parameters["v"]

        residual = library.vmap(lambda x: m.trace(library.hessian(u)(x)) + m.sin(x[0]))(points)
        return m.mean(residual**2)

    rng = np.random.default_rng(0)
    parameters = {"b": rng.normal(size=6), "v": rng.normal(size=6), "w": rng.normal(size=(6, 2))}
    points = rng.normal(size=(5, 2))
    with jax.enable_x64(True):
        expected = jax.tree.map(
            np.array,
            jax.jit(jax.grad(loss, 2), static_argnums=(0, 1))(jax, jnp, parameters, points),
        )
    assert_same(zy.grad(loss, 2)(zy, np, parameters, points), expected)


def test_perturbations_are_not_confused_in_any_order_or_thread():
    def job(modes):
        def f(x):
            return x * x * zy.jacobian(lambda y: x * y * y, mode=modes[0])(x)

        return zy.jacobian(f, mode=modes[1])(2.0)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, itertools.product(MODES, repeat=2))) == [64] * 4


def masked_log(x):
    y, m = np.zeros(3), x > 0
    y[m] = np.log(x[m])
    return y.sum()


def overwritten(x):
    y = np.sqrt(x)
    y[0] = 0
    return np.sqrt(y).sum()


def skips_in_a_loop(x):
    roots, total = np.sqrt(x), 0.0
    for root in roots:
        if root > 0:
            total += root
    return total


def missing_rows(w):
    data = np.array([[1.0, 2.0], [np.nan, np.inf]])
    return np.where(np.isfinite(data[:, 0]), (data @ w) ** 2, 0).sum()


KNOWN = [
    (lambda x: np.where(x > 0, x * np.sqrt(x), -x).sum(), [-1, 4], [-1, 3], [[0, 0], [0, 0.375]]),
    (masked_log, [-1, 2, 4], [0, 0.5, 0.25], np.diag([0, -0.25, -0.0625])),
    (overwritten, [-1, 1], [0, 0.25], np.diag([0, -3 / 16])),
    (lambda x: np.sqrt(x)[1], [0, 4], [0, 0.25], np.diag([0, -1 / 32])),
    (skips_in_a_loop, [-1, 4] * 5, [0, 0.25] * 5, np.diag([0, -1 / 32] * 5)),
    (missing_rows, [1, 1], [6, 12], [[2, 4], [4, 8]]),
    (np.prod, [3, 0, 5], [0, 15, 0], [[0, 5, 0], [5, 0, 3], [0, 3, 0]]),
    (lambda x: 1 / (1 + np.linalg.norm(x) ** 2), [0, 0], [0, 0], -2 * np.eye(2)),
    (lambda p: abs((p[0] + 1j * p[1]) * (2 - 1j)) ** 2, [1, 2], [10, 20], 10 * np.eye(2)),
    (lambda p: abs((p[0] + 1j * p[1]) * (2 - 1j)) ** 2, [0, 0], [0, 0], 10 * np.eye(2)),
    (
        lambda x: np.max(x) + np.maximum(x[0], x[1]),
        [2, 2, 2],
        [5 / 6, 5 / 6, 1 / 3],
        np.zeros((3, 3)),
    ),
]


@pytest.mark.parametrize(("f", "x", "gradient", "hessian"), KNOWN)
def test_known_gradients_and_hessians(f, x, gradient, hessian):
    for depth, expected in ((1, gradient), (2, hessian)):
        for actual in in_all_orders(f, depth, np.array(x, float)):
            np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_derivatives_at_awkward_points():
    def polynomial(x):
        return np.array([5.0, 3, 2, 7]) @ x ** np.arange(4)

    for depth, expected in enumerate([3, 4, 42], 1):
        assert set(in_all_orders(polynomial, depth, 0.0)) == {expected}
    assert in_all_orders(np.sinc, 2, 0.1 + 0.2 - 0.3) == pytest.approx([-(np.pi**2) / 3] * 4)


@each_mode
def test_strong_zero(mode):
    strong = zy.set_strong_zero(mode)
    assert zy.jacobian(lambda x: np.minimum(1, 1 / x), mode=strong)(0.0) == 0
    product = zy.jacobian(lambda x: np.array([[1, np.inf], [2, 3]]) @ x, mode=strong)(X[:2])
    assert product.tolist() == [[1, np.inf], [2, 3]]
    assert zy.grad(zy.jacobian(lambda x: np.sin(x) ** 2, mode=strong))(0.0) == 2


def test_within_autodiff():
    @zy.compile
    def helper(x):
        return x * (2 if zy.within_autodiff() else 3)

    def outer(x):
        inner = zy.grad(helper)(x)
        assert zy.within_autodiff()
        return inner * x

    def fails(x):
        raise KeyError(zy.within_autodiff())

    @zy.compile
    def f(x):
        before, slope = zy.within_autodiff(), zy.grad(outer)(x)
        try:
            zy.grad(fails)(x)
        except KeyError as error:
            return before, error.args[0], zy.within_autodiff(), slope, helper(x)

    assert f(1.0) == (False, True, False, 2, 3)
    with pytest.raises(KeyError):
        zy.grad(fails)(1.0)
    assert (zy.within_autodiff(), helper(1.0), zy.grad(helper)(1.0), helper(1.0)) == (
        False,
        3,
        2,
        3,
    )


@dataclass
class Model:
    weights: dict
    scale: float
    name: str = "model"

    def __call__(self, x):
        self.last = np.tanh(self.weights["w"] * x)
        return self.scale * self.last.sum()


def test_gradients_are_shaped_like_their_arguments():
    model = Model({"w": X.astype(np.float32), "ids": np.arange(2)}, 2.0)
    (value, aux), (of_model, of_x) = zy.value_and_grad(
        lambda m, x, shift=0: (m(x) + shift, {"last": m.last, "n": 3}), (0, 1), has_aux=True
    )(model, X, shift=1.0)
    slope = 2 / np.cosh(X * X) ** 2 * X
    expected = Model({"w": slope.astype(np.float32), "ids": np.zeros(2, int)}, np.tanh(X * X).sum())
    assert_same((of_model, of_x, aux["n"]), (expected, slope, 3), 1e-6)
    assert not hasattr(model, "last") and value == pytest.approx(model(X) + 1)


def test_only_undifferentiated_arguments_see_writes():
    def f(x, scratch, model):
        x *= 2
        scratch += x
        return scratch @ x + model(x)

    for derivative in (zy.grad(f), zy.hessian(f), zy.jacobian(f, chunk=2)):
        x, scratch, model = X.copy(), np.zeros(3), Model({"w": X}, 0.0)
        derivative(x, scratch, model)
        assert_same((x, scratch, model.last), (X, 2 * X, np.tanh(2 * X * X)))


@each_mode
@pytest.mark.parametrize("chunk", [None, 1, 4])
def test_jacobians_of_trees(mode, chunk):
    def f(a, pair):
        return {"outer": np.outer(a, pair[0]), "sum": a.sum() * pair[1]}

    arguments = X, (X[:2].copy(), 1.5)
    with jax.enable_x64(True):
        in_jax = jax.jacfwd(
            lambda a, p: {"outer": jnp.outer(a, p[0]), "sum": a.sum() * p[1]}, (0, 1)
        )
        expected = jax.tree.map(lambda y: np.array(y)[()], in_jax(*arguments))
    jacobian = zy.jacobian(f, (0, 1), mode=mode, chunk=chunk)
    assert_same(jacobian(*arguments), expected)
    text = trace_of(jacobian, *arguments)
    assert len(re.findall(r"enzyme\.(fwd|auto)diff", text)) == 1
    assert all(int(width) <= (chunk or 7) for width in re.findall(r"width = (\d+)", text))


@each_mode
def test_complex_derivatives(mode):
    z = X[:2] + 1j * X[1:]
    assert_same(zy.jacobian(lambda z: np.sum(abs(z) ** 2), mode=mode)(z), 2 * z)
    assert_same(zy.jacobian(lambda x: np.exp(1j * x), mode=mode)(X), np.diag(1j * np.exp(1j * X)))
    assert_same(zy.jacobian(np.sin, mode=mode)(z), np.diag(np.cos(z)))
    with pytest.raises(zy.ActivityError, match="holomorphic"):
        zy.jacobian(np.conj, mode=mode)(z)


def energy(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_products_laplacians_and_a_newton_step():
    from scipy.optimize import rosen_der, rosen_hess

    @zy.compile
    def newton_step(x):
        x -= np.linalg.solve(zy.hessian(energy)(x), zy.grad(energy)(x))

    x = X.copy()
    y, pullback = zy.vjp(energy, x)
    newton_step(x)
    assert_same(x, X - np.linalg.solve(rosen_hess(X), rosen_der(X)))
    assert_same((y, pullback(2.0)), (energy(X), (2 * rosen_der(X),)))
    assert_same(zy.jvp(energy, (X,), (x,)), (energy(X), rosen_der(X) @ x))
    assert_same(zy.hvp(energy, X, x), rosen_hess(X) @ x)
    assert_same(zy.laplacian(energy)(X), np.trace(rosen_hess(X)))
    assert_same(zy.grad(lambda x: zy.vjp(energy, x)[1](1.0)[0] @ X)(X), rosen_hess(X) @ X)


def test_ignore_derivatives_at_every_order():
    def f(x):
        return x**2 * zy.ignore_derivatives({"x": x})["x"]

    assert (f(3.0), zy.grad(f)(3.0), zy.hessian(f)(3.0), zy.grad(zy.hessian(f))(3.0)) == (
        27,
        18,
        6,
        0,
    )
    assert "enzyme.ignore_derivatives" in trace_of(zy.grad(f), 3.0)


def test_a_derivative_compiles_once():
    for x in (X, X + 1):
        zy.hessian(energy)(x[:2])
    assert zy.hessian(energy).cache_info().hits >= 1


def test_vmap():
    a = np.arange(6.0).reshape(2, 3)

    def f(column, pair, shift=0.0):
        column *= 2
        return {"dot": column @ pair["w"] + pair["b"] + shift, "same": pair["w"]}

    mapped = zy.vmap(f, (1, {"w": None, "b": 0}), {"dot": 0, "same": -1})
    ours = a.copy()
    actual = mapped(ours, {"w": X[:2], "b": X}, shift=1.0)
    assert_same(actual, {"dot": 2 * X[:2] @ a + X + 1, "same": np.tile(X[:2, None], 3)})
    assert_same(ours, 2 * a)
    assert "enzyme.batch" in trace_of(zy.vmap(np.sin), a)
    table = zy.vmap(zy.vmap(lambda p, q: np.sin(p * q), (None, 0)), (0, None))
    np.testing.assert_allclose(
        zy.jacobian(table)(X, X), finite_differences(lambda p: np.sin(np.outer(p, X)), X), atol=1e-8
    )


def test_misuse_is_explained():
    shared = np.zeros(3)
    cases = [
        (zy.ActivityError, "real scalar", lambda: zy.grad(np.sin)(X)),
        (zy.ActivityError, "argument 0 has dtype int64", lambda: zy.grad(np.sum)(np.arange(3))),
        (zy.ActivityError, "argument 0 is 2", lambda: zy.grad(np.sin)(2)),
        (zy.ActivityError, "argnums", lambda: zy.grad(np.sum, 1)(X)),
        (zy.ActivityError, "chunk", lambda: zy.jacobian(np.sin, chunk=0)),
        (zy.ActivityError, "tangent 0 has shape (2,)", lambda: zy.jvp(np.sin, (X,), (X[:2],))),
        (ValueError, "one length", lambda: zy.vmap(np.add)(X, X[:2])),
        (zy.TraceError, "whole batch", lambda: zy.vmap(lambda x: shared.__iadd__(x))(X)),
    ]
    for error, text, attempt in cases:
        assert text in raises_at(error, "lambda: zy.", attempt)


def test_few_closures_are_kept_alive_and_nested_ones_push_out_none():
    def many_inside(x):
        return sum([zy.grad(lambda y, n=n: n * y**2)(x) for n in map(float, range(40))])

    zy.grad(many_inside)(1.0)
    assert zy.grad(many_inside).cache_info().misses == 1

    def weakly_held(data):
        zy.grad(lambda x: np.sum(x * data))
        return weakref.ref(data)

    references = [weakly_held(np.ones(3)) for _ in range(100)]
    gc.collect()
    assert sum(each() is not None for each in references) <= 32
