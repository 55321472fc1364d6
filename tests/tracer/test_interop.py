"""`from_stablehlo`, `to_stablehlo`, `from_jax` and `to_jax`, against jax and NumPy."""

import re
import types

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
import pytest
from jax import lax
from jax.experimental.ode import odeint
from numpy.testing import assert_allclose

import zymase as zy
from support.mlir_tools import SQUARE, run_with_jax
from zymase import callback, custom_jvp, from_jax, from_stablehlo, to_jax, to_stablehlo

rng = np.random.default_rng(5)
X, IMAGES = rng.standard_normal((5, 3)), rng.standard_normal((2, 1, 6, 6))


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


def mlp(w):
    hidden = jax.nn.gelu(X @ w[:12].reshape(3, 4))
    return -jax.nn.log_softmax(hidden @ w[12:20].reshape(4, 2))[
        jnp.arange(5), [0, 1, 1, 0, 1]
    ].sum()


def cnn(w):
    y = jax.nn.relu(lax.conv(IMAGES, w[:18].reshape(2, 1, 3, 3), (1, 1), "SAME"))
    y = lax.reduce_window(y, -np.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
    y = lax.reduce_window(y, 0.0, lax.add, (1, 1, 2, 2), (1, 1, 1, 1), "VALID")
    return jnp.tanh(0.1 * y * w[18:20, None, None]).sum()


def attention(w):
    q, k, v = (X @ m for m in w[:18].reshape(3, 3, 2))
    scores = jnp.where(jnp.tri(5, dtype=bool), q @ k.T / np.sqrt(2), -np.inf)
    return jnp.sum((jax.nn.softmax(scores) @ v) ** 2)


def scan(w):
    step = lambda h, x: (jnp.tanh(w[:9].reshape(3, 3) @ h + x), h @ h)
    return lax.scan(step, w[9:12], X)[1].sum()


def while_loop(w):
    grow = lambda y: y * (1.3 + 0.1 * jnp.sin(w[:3] * y))
    return lax.while_loop(lambda y: y @ y < 50, grow, w[3:6]).sum()


def cholesky_solve(w):
    a = w[:9].reshape(3, 3)
    return jnp.sum(jsp.linalg.cho_solve(jsp.linalg.cho_factor(a @ a.T + jnp.eye(3)), w[9:12]) ** 2)


@pytest.mark.parametrize("model", [mlp, cnn, attention, scan, while_loop, cholesky_solve])
def test_models_match_jax_to_second_order(model, x64):
    w = np.random.default_rng(0).standard_normal(20)
    imported = from_stablehlo(jax.jit(model).lower(w).as_text(debug_info=True))
    first = jax.jacfwd(model)  # jax has no reverse mode for a while loop.
    expected = jax.jit(lambda w: (model(w), first(w), jax.jacfwd(first)(w)))(w)
    actual = zy.compile(lambda w: (*zy.value_and_grad(imported)(w), zy.hessian(imported)(w)))(w)
    for a, b in zip(actual, expected):
        assert_allclose(a, b, rtol=1e-8, atol=1e-9)


def test_an_imported_function_is_called_mapped_and_checked(tmp_path):
    (path := tmp_path / "square.mlir").write_text(SQUARE)
    slope = from_stablehlo(path)
    assert slope(3) == 6 and type(slope(3)) is np.float64
    assert_allclose(zy.vmap(slope)(np.arange(3, dtype=np.float32)), [0, 2, 4])
    with pytest.raises(TypeError, match=r"@main takes \(tensor<f64>\), but got 2"):
        slope(1.0, 2.0)
    with pytest.raises(
        ValueError, match="(?s)must be a tensor<f64>, but it is a tensor<2xf64>.*at "
    ):
        slope(np.ones(2))
    with pytest.raises(TypeError, match="astype"):
        slope(np.complex128(1))
    with pytest.raises(ValueError, match="Pass Path"):
        from_stablehlo(str(path))


def test_portable_bytecode_keeps_the_ops_behind_composites():
    x = np.array([0.3, 5.0, -0.2], np.float32)
    exported = jax.export.export(jax.jit(lambda x: lax.top_k(jsp.special.erf(x), 2)[0].sum()))(x)
    gradient = zy.grad(from_stablehlo(exported.mlir_module_serialized))(x)
    assert_allclose(gradient, 2 / np.sqrt(np.pi) * np.exp(-x * x) * [1, 1, 0], rtol=1e-5)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize("optimize", [False, "before_enzyme", True])
def test_code_hlo_reads_back_at_every_stage(optimize):
    fn = lambda x: (zy.hessian(rosenbrock)(x), zy.vmap(zy.grad(np.sin))(x), x[np.sum(x > 0)])
    text = str(zy.code_hlo(fn, X[0], optimize=optimize))
    assert str(zy.code_hlo(from_stablehlo(text), X[0], optimize=False)) == text


def test_exported_text_is_plain_and_runs_with_jax_alone():
    def newton_step(x, rate):
        x -= rate * np.linalg.solve(zy.hessian(rosenbrock)(x), zy.grad(rosenbrock)(x))
        return np.arcsinh(x), 7

    text = to_stablehlo(newton_step, X[0], 1.0)
    assert not re.search(r"custom_call|enzyme\.|= chlo\.", text)
    x = X[1].copy()
    expected = [*newton_step(x, 0.5), x]
    for results in (run_with_jax(text, X[1], 0.5), from_stablehlo(text)(X[1], 0.5)):
        for a, b in zip(results, expected, strict=True):
            assert_allclose(a, b)


def test_export_separates_arguments_and_embeds_what_is_captured():
    x = X[0]
    text = to_stablehlo(lambda a, b: (X @ (a - b), a, a), x, x)
    product, *same = run_with_jax(text, X[1], X[2])
    assert_allclose(product, X @ (X[1] - X[2]))
    assert_allclose(same, [X[1], X[1]])


def test_a_failed_check_spoils_the_exported_results():
    text = to_stablehlo(lambda x, i: (x[i], i + 1), X[0], np.int64(0))
    assert run_with_jax(text, X[0], 2) == [X[0, 2], 3]
    value, count = run_with_jax(text, X[0], 3)
    assert np.isnan(value) and count == np.iinfo(np.int64).min


def test_from_jax_takes_containers_and_keeps_single_precision():
    def layer(params, x, act="tanh"):
        total, _ = lax.scan(lambda c, row: (c + row, None), jnp.zeros(2), x @ params["w"])
        return {"y": getattr(jnp, act)(total * params["gain"])}

    params, x = {"w": np.float32(X[:3, :2]), "gain": 0.1}, np.float32(X)
    loss = lambda f: lambda p: f(p, x, act="sin")["y"].sum()
    ours, theirs = zy.grad(loss(from_jax(layer)))(params), jax.jit(jax.grad(loss(layer)))(params)
    assert ours["w"].dtype == np.float32 and not jax.config.jax_enable_x64
    assert_allclose(ours["w"], theirs["w"], rtol=1e-5)
    assert_allclose(ours["gain"], theirs["gain"], rtol=1e-5)


@jax.custom_vjp
def halve_gradient(x):
    return x


halve_gradient.defvjp(lambda x: (x, None), lambda _, g: (g / 2,))


def with_rules(x):
    step = lambda c, v: (c + lax.stop_gradient(v) * v**2 + halve_gradient(v**3), None)
    solution = jnp.linalg.solve(jnp.outer(x, x + 1) + jnp.eye(3), x)
    kinks = jax.nn.softplus(x) + jax.nn.relu(x)
    return lax.scan(step, 0.0, x)[0] + kinks.sum() + jnp.sum(solution**2)


def test_from_jax_honours_stop_gradient_and_custom_rules(x64):
    points, f = np.array([[0.0, 0.7, -1.2], [0.3, 0.0, 0.0]]), from_jax(with_rules)
    ours = zy.vmap(lambda x: (zy.grad(f)(x), zy.jacobian(f, mode=zy.Forward)(x), zy.hessian(f)(x)))
    theirs = jax.jit(jax.vmap(lambda x: (jax.grad(with_rules)(x), jax.hessian(with_rules)(x))))
    (reverse, forward, second), (gradient, hessian) = ours(points), theirs(points)
    assert_allclose([reverse, forward], [gradient, gradient])
    assert_allclose(second, hessian, atol=1e-12)


def test_from_jax_with_a_rule_that_closes_over_constants():
    def final(rates):
        return odeint(lambda y, t, k: -k * y, jnp.ones(3), jnp.array([0.0, 1.0]), rates)[-1].sum()

    assert_allclose(zy.grad(from_jax(final))(X[0]), -np.exp(-X[0]), rtol=1e-6)


GAIN = 2.0


def test_from_jax_sees_what_the_function_reads_from_outside(monkeypatch):
    weights, offset = np.ones(3), jnp.zeros(())

    def noisy(x):
        noise = jax.random.normal(jax.random.key(0), (), np.float64)
        return GAIN * (weights @ x) + offset + 0 * noise

    f, x = from_jax(noisy), np.ones(3)
    assert [f(x), f(x), f.cache_info().misses] == [6, 6, 1]
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    assert f(x) == 9
    weights[0] = 2
    assert f(x) == 12
    offset = jnp.ones(())
    assert f(x) == 13
    with pytest.raises(zy.TraceError, match="would see its old contents"):
        zy.compile(lambda x: f(np.add(x, 1, out=weights)))(x)


def test_from_jax_of_a_function_defined_while_tracing():
    gradient = zy.grad(lambda x: from_jax(lambda v: jnp.sin(X @ v).sum())(x))
    assert_allclose(gradient(X[0]), np.cos(X @ X[0]) @ X)


def test_objects_are_walked_both_ways():
    model = types.SimpleNamespace(w=np.ones(3))
    dot = lambda model, x: model.w @ x
    for f in (to_jax(dot), from_jax(dot)):
        for model.w[0] in (1, 5):
            assert f(model, np.ones(3)) == model.w.sum()


def test_a_device_view_is_exported_as_an_array_of_its_own():
    assert to_stablehlo(np.sin, zy.to_device(X)[1]) == to_stablehlo(np.sin, X[1])


def test_from_jax_keeps_special_functions_whole(x64):
    fn = lambda x: jnp.sum(lax.erfc(x) + jnp.arcsinh(x) + jnp.hypot(x, 1))
    f, x = from_jax(fn), np.zeros(1)
    assert_allclose(zy.grad(f)(x), 1 - 2 / np.sqrt(np.pi))
    assert_allclose(zy.hessian(f)(x), 1)


def test_checkpointing_covers_imported_loops():
    with zy.checkpointing(zy.Periodic(2)):
        assert "zymase.period = 2" in str(zy.code_hlo(from_jax(scan), X.ravel(), optimize=False))


@pytest.mark.parametrize("export", [to_stablehlo, lambda fn, x: to_jax(fn)(x)])
def test_what_cannot_leave_zymase_is_refused(export):
    generator, total = np.random.default_rng(0), np.zeros(3)
    with pytest.raises(zy.TraceError, match="draws random numbers"):
        export(lambda x: x + generator.random(), X[0])
    with pytest.raises(zy.TraceError, match="writes to an array that it was not passed"):
        export(lambda x: np.add(total, x, out=total), X[0])


def test_to_jax_sees_what_the_function_reads_from_outside():
    weights, settings = np.ones(2), {"power": 1}
    f, x = to_jax(lambda x: weights @ x ** settings["power"]), jnp.array([2.0, 3.0])
    assert f(x) == 5
    weights[0], settings["power"] = 10, 2
    assert f(x) == 49


def test_exported_loops_stop_at_a_failed_check():
    def search(x, i):
        while x[i] < 5:
            i += 1
        for _ in range(i):
            x = x + x[i] if x[0] > 0 else x
        return x[0]

    text = to_stablehlo(search, X[0], np.int64(0))
    assert run_with_jax(text, [1.0, 2.0, 6.0], 0) == [search(np.array([1.0, 2.0, 6.0]), 0)]
    assert np.isnan(run_with_jax(text, [1.0, 2.0, 3.0], 0))


def energy(params, x, power=2):
    y = x.copy()
    y[1:] *= params["a"]
    return {"total": np.sum(np.abs(np.sin(y)) ** power), "count": np.sum(x.real > 0)}


def energy_in_jax(params, x, power=2):
    y = x.at[1:].multiply(params["a"])
    return {"total": jnp.sum(jnp.abs(jnp.sin(y)) ** power), "count": jnp.sum(x.real > 0)}


@pytest.mark.parametrize("x", [X[0], X[0] + 1j * X[1]], ids=["real", "complex"])
def test_to_jax_under_every_transformation(x, x64):
    def everything(f, x):
        total = lambda a, x: f({"a": a}, x, power=3)["total"]
        return (
            f({"a": 0.5}, x),
            jax.grad(total, (0, 1))(0.5, x),
            jax.jvp(total, (0.5, x), (1.0, x * x)),
            jax.vmap(jax.grad(total), (None, 1))(0.5, jnp.stack([x, 2 * x], 1)),
            jax.hessian(total)(0.5, x),
            jax.grad(jax.grad(total))(0.5, x),
            jax.grad(lambda a: jax.vmap(total, (0, None))(a, x).sum())(jnp.arange(1.0, 3.0)),
        )

    ours, theirs = (
        jax.jit(everything, static_argnums=0)(f, x) for f in (to_jax(energy), energy_in_jax)
    )
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert_allclose(a, b)


def test_to_jax_in_single_precision_eagerly_and_with_errors():
    f, x = to_jax(lambda x, i: x[i] * np.float64(1e300) / np.float64(1e299)), jnp.arange(3.0)
    for g in (f, jax.jit(f)):
        assert g(x, np.int32(2)) == 20 and g(x, np.int32(2)).dtype == np.float32
    assert_allclose(jax.grad(f)(x, np.int32(1)), [0, 10, 0])
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        f(x, np.int32(3))
    with pytest.raises(Exception, match="index 3 is out of bounds"):
        jax.jit(f)(x, np.int32(3)).block_until_ready()


def test_to_jax_keeps_custom_rules_and_refuses_callbacks_under_jit():
    rounded = custom_jvp(np.floor)
    rounded.defjvp(lambda primals, tangents: (np.floor(primals[0]), tangents[0]))
    assert jax.grad(to_jax(lambda x: 3 * rounded(x)))(1.5) == 3
    opaque = lambda x: callback(np.cumsum, x, x)
    assert_allclose(to_jax(opaque)(jnp.ones(2)), [1, 2])
    for export in (jax.jit(to_jax(opaque)), lambda x: to_stablehlo(opaque, x)):
        with pytest.raises(zy.ZymaseError, match="calls back into Python"):
            export(np.ones(2))
    with pytest.raises(zy.IRError, match="which text cannot hold"):
        from_stablehlo(str(zy.code_hlo(opaque, np.ones(2), optimize=False)))(np.ones(2))
