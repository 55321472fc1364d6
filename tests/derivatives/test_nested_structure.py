"""What nested derivatives written the obvious way compile to, and that their values are right."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sympy

import zymase as zy
from zymase.ir import ops
from zymase.ir.autodiff.wide import sweeps

RNG = np.random.default_rng(0)
W1, W2, W3 = (RNG.standard_normal(shape) / 3 for shape in [(5, 7), (7, 7), (7,)])
X, POINTS = RNG.standard_normal(5), RNG.standard_normal((3, 5))


def network(x, w=W2, np=np):
    hidden = np.tanh(x @ W1)
    return (hidden + np.sin(hidden @ w)) @ W3


def instructions(f, *arguments, kind=ops.Op, optimize=True):
    main = zy.code_hlo(f, *arguments, optimize=optimize).main
    return [each for each in main.walk() if isinstance(each.op, kind)]


def largest(f, *arguments):
    return max(y.size for each in instructions(f, *arguments) for y in each.results)


def by_jax(f, *arguments):
    with jax.enable_x64(True):
        return np.asarray(jax.jit(f)(*arguments))


@pytest.mark.parametrize(
    "laplacian",
    [
        zy.laplacian,
        lambda f: lambda x: np.trace(zy.hessian(f)(x)),
        lambda f: lambda x: np.diag(zy.jacobian(zy.grad(f))(x)).sum(),
        lambda f: lambda x: np.einsum("ii", zy.hessian(f)(x)),
        lambda f: lambda x: sum(zy.jvp(zy.grad(f), (x,), (np.eye(5)[i],))[1][i] for i in range(5)),
    ],
)
def test_a_laplacian_carries_one_jacobian_through_each_layer(laplacian):
    def batched(w, points):
        return zy.vmap(laplacian(lambda x: network(x, w)))(points)

    products = instructions(batched, W2, POINTS, kind=ops.DotGeneral)
    assert [each.results[0].shape for each in products if each.results[0].ndim > 2] == [(3, 5, 7)]

    def reference(w):
        hessians = jax.vmap(jax.hessian(lambda x: network(x, w, jnp)))(POINTS)
        return jnp.sum(jnp.trace(hessians, axis1=1, axis2=2) ** 2)

    gradient = zy.grad(lambda w: np.sum(batched(w, POINTS) ** 2))(W2)
    np.testing.assert_allclose(gradient, by_jax(jax.grad(reference), W2), 1e-10)


def test_a_trace_outside_vmap_is_a_laplacian():
    outside = lambda x: np.trace(zy.vmap(zy.hessian(network))(x), axis1=1, axis2=2)
    products = instructions(outside, POINTS, kind=ops.DotGeneral)
    assert [each.results[0].shape for each in products if each.results[0].ndim > 2] == [(3, 5, 7)]
    hessians = by_jax(jax.vmap(jax.hessian(lambda x: network(x, np=jnp))), POINTS)
    np.testing.assert_allclose(zy.compile(outside)(POINTS), np.einsum("bii->b", hessians), 1e-10)


@pytest.mark.parametrize("count", [4, 40])
def test_laplacians_in_a_python_loop_are_those_under_vmap(count):
    def looped(points):
        return np.array([np.trace(zy.hessian(network)(x)) for x in points])

    points = RNG.standard_normal((count, 5))
    products = instructions(looped, points, kind=ops.DotGeneral)
    assert all(each.op.contracting[1] == (0,) for each in products)
    expected = zy.vmap(zy.laplacian(network))(points)
    np.testing.assert_allclose(zy.compile(looped)(points), expected, 1e-10)


def rectified(x, w, np=np):
    for weights in (W1, w, w):
        z = x @ weights
        x = np.where(z > 0, z, 0) ** 3
    return x @ W3


@pytest.mark.parametrize("inner", ["grad", "hessian"])
def test_mapped_selections_do_not_copy_the_weights(inner):
    def loss(ad, np):
        mapped = lambda w: ad.vmap(getattr(ad, inner)(lambda x: rectified(x, w, np)))(POINTS)
        return ad.grad(lambda w: np.sum(mapped(w) ** 2))

    shapes = {y.shape for each in instructions(loss(zy, np), W2) for y in each.results}
    assert (3, 7, 7) not in shapes
    np.testing.assert_allclose(loss(zy, np)(W2), by_jax(loss(jax, jnp), W2), 1e-10)


def test_mapped_selections_leave_out_missing_data_entry_by_entry():
    data = np.array([[1.0, 2.0], [np.nan, np.inf], [3.0, 5.0]])
    masks = np.array([[True, False, True], [False, False, True], [True, True, True]])
    fit = lambda x, mask: np.sum(np.where(mask, data @ x, 0))
    gradients = zy.vmap(zy.grad(fit))(np.ones((3, 2)), masks)
    np.testing.assert_array_equal(gradients[:2], [[4, 7], [3, 5]])
    assert not np.isfinite(gradients[2]).any()


def all_pairs(x, np=np):
    gaps = x[:, None] - x
    return np.sum((np.sum(gaps * gaps, axis=-1) + np.eye(len(x))) ** -1.5)


def listed_pairs(x, first, second, np=np):
    return np.sum(np.exp(-np.linalg.norm(x[first] - x[second], axis=1)))


@pytest.mark.parametrize(
    ("energy", "indices"), [(all_pairs, ()), (listed_pairs, np.triu_indices(48, 1))]
)
def test_the_hessian_of_a_pair_potential_is_as_large_as_its_work(energy, indices):
    x = RNG.standard_normal((48, 3))
    assert largest(zy.hessian(energy), x, *indices) <= x.size**2
    expected = by_jax(jax.hessian(lambda x: energy(x, *indices, np=jnp)), x)
    np.testing.assert_allclose(zy.hessian(energy)(x, *indices), expected, 1e-9, 1e-9)


def test_a_network_on_each_particle_sees_that_particles_directions():
    def log_amplitude(x, np=np):
        return np.linalg.slogdet(np.tanh(np.tanh(x @ W1[:2]) @ W2))[1]

    x = RNG.standard_normal((7, 2))
    weighted = [
        each.results[0].shape
        for each in instructions(zy.laplacian(log_amplitude), x, kind=ops.DotGeneral)
        if any(operand.op is None for operand in each.operands)
    ]
    assert set(weighted) == {(7, 7)}
    expected = by_jax(jax.hessian(lambda x: log_amplitude(x, jnp)), x)
    np.testing.assert_allclose(zy.laplacian(log_amplitude)(x), np.einsum("ijij", expected), 1e-7)


def test_a_network_on_pairwise_distances_is_not_widened():
    def energy(x, np=np):
        points = x.reshape(-1, 2)
        distances = np.sqrt(np.sum((points[:, None] - points) ** 2, axis=-1) + 1)
        return np.sum(np.tanh(np.tanh(distances[..., None] * W3) @ W2))

    x = RNG.standard_normal(8)
    assert largest(zy.laplacian(energy), x) == 4 * 4 * 7
    expected = np.trace(by_jax(jax.hessian(lambda x: energy(x, jnp)), x))
    np.testing.assert_allclose(zy.laplacian(energy)(x), expected, 1e-10)


@pytest.mark.parametrize("mode", [zy.Forward, zy.Reverse])
def test_independent_rows_share_their_directions(mode):
    x = RNG.standard_normal((40, 5))
    jacobian = zy.jacobian(lambda x: np.tanh(np.tanh(x @ W1) @ W1.T), mode=mode)
    assert (
        max(each.results[0].size for each in instructions(jacobian, x, kind=ops.DotGeneral))
        == 5 * 40 * 5
    )
    expected = by_jax(jax.jacfwd(lambda x: jnp.tanh(jnp.tanh(x @ W1) @ W1.T)), x)
    np.testing.assert_allclose(jacobian(x), expected, 1e-10, 1e-14)


@pytest.mark.parametrize("shape", [(16, 5), (5, 16), (4, 5, 1, 3)])
def test_a_layer_is_not_multiplied_by_its_seeds(shape):
    x, axis = RNG.standard_normal(shape), shape.index(5)
    f = lambda x, np=np: np.tanh(np.tensordot(W1, np.sin(x), (0, axis)))
    assert len(instructions(zy.jacobian(f), x, kind=ops.DotGeneral)) <= 1 + (1 in shape)
    expected = by_jax(jax.jacfwd(lambda x: f(x, jnp)), x)
    np.testing.assert_allclose(zy.jacobian(f)(x), expected, 1e-10, 1e-14)


def test_diagonals_never_form_the_matrix():
    n = 100_000
    x = RNG.standard_normal(n)

    def diagonals(x):
        jacobian = zy.jacobian(lambda x: x * np.roll(x, 1))(x)
        return np.diag(jacobian), np.diag(zy.hessian(lambda x: x[1:] @ x[:-1] ** 2)(x))

    assert largest(diagonals, x) <= 3 * n
    first, second = zy.compile(diagonals)(x)
    np.testing.assert_allclose(first, np.roll(x, 1))
    np.testing.assert_allclose(second, np.append(2 * x[1:], 0))


def test_a_slice_of_a_jacobian_takes_only_its_directions():
    columns = lambda x: zy.jacobian(lambda x: np.tanh(np.tanh(x @ W1) @ W2))(x)[:, 1:3]
    assert max(each.results[0].size for each in instructions(columns, X, kind=ops.DotGeneral)) == 14


def test_the_users_arithmetic_on_known_zeros_is_numpys():
    result = zy.compile(lambda x: zy.jacobian(np.sin)(x) * np.inf)(np.zeros(32))
    np.testing.assert_array_equal(result, np.where(np.eye(32), np.inf, np.nan))


def test_a_singular_element_leaves_the_others_derivatives_alone():
    f = lambda x: np.sum(np.sqrt(x))

    @zy.compile
    def parts(x):
        block = zy.hessian(lambda x: -f(x))(x)[1:, 1:]
        return zy.grad(f)(x)[1], np.diag(zy.hessian(f)(x))[1:], np.trace(block)

    first, second, trace = parts(np.array([0.0, 1.0, 4.0]))
    np.testing.assert_allclose([first, *second, trace], [1 / 2, -1 / 4, -1 / 32, 9 / 32])


def test_the_diagonal_of_a_networks_hessian_needs_no_reverse_sweep():
    diagonal = lambda x: np.diag(zy.hessian(network)(x))
    assert all(
        each.op.contracting[1] == (0,) for each in instructions(diagonal, X, kind=ops.DotGeneral)
    )
    expected = np.diag(by_jax(jax.hessian(lambda x: network(x, np=jnp)), X))
    np.testing.assert_allclose(zy.compile(diagonal)(X), expected, 1e-10)


def test_a_users_reverse_rule_is_not_replaced_by_forward_mode():
    @zy.custom_vjp
    def doubled_back(x):
        return x

    doubled_back.defvjp(lambda x: (x, None), lambda _, seed: (2 * seed,))
    f = lambda x: np.sum(doubled_back(x) ** 2)
    assert zy.grad(f)(3.0) == 12
    np.testing.assert_array_equal(zy.sparse_jacobian(doubled_back)(X).toarray(), 2 * np.eye(5))


def test_a_jacobian_past_the_memory_budget_is_chunked(monkeypatch):
    monkeypatch.setattr(sweeps, "MEMORY_BUDGET", 10_000)
    f = lambda x, np=np: np.sum(np.sin(np.outer(x, x)), axis=0)
    x = RNG.standard_normal(11)
    assert largest(zy.jacobian(f), x) * 8 <= 10_000
    expected = by_jax(jax.jacfwd(lambda x: f(x, jnp)), x)
    np.testing.assert_allclose(zy.jacobian(f)(x), expected, 1e-10, 1e-14)


def test_a_named_chunk_is_not_widened_again():
    jacobian = zy.jacobian(lambda x: np.sin(x @ W1), chunk=2)
    (call,) = instructions(jacobian, X, kind=ops.Derivative, optimize="before_enzyme")
    assert call.op.width == 2
    assert instructions(jacobian, X, kind=ops.For)


def repeated_grad(f, order):
    return f if not order else zy.grad(repeated_grad(f, order - 1))


def test_each_order_adds_one_product_to_a_layer():
    along = lambda t: network(t * X)
    counts = [len(instructions(repeated_grad(along, k), 0.3, kind=ops.DotGeneral)) for k in (4, 8)]
    assert counts[1] - counts[0] == 4
    sizes = [len(instructions(repeated_grad(along, order), 0.3)) for order in (4, 8)]
    assert sizes[1] < 2**3 * sizes[0]


def test_gradients_of_sums_over_points_share_their_terms_too():
    def derivative(order):
        if not order:
            return lambda t: network(t[:, None] * X)
        return zy.grad(lambda t: np.sum(derivative(order - 1)(t)))

    counts = [len(instructions(derivative(k), X, kind=ops.DotGeneral)) for k in (3, 6)]
    assert counts[1] - counts[0] == 3
    expected = zy.vmap(repeated_grad(lambda t: network(t * X), 3))(X)
    np.testing.assert_allclose(derivative(3)(X), expected, 1e-10)


def deep(x, np=np):
    x = np.tanh(x @ W1)
    for _ in range(12):
        x = x + np.sin(x @ W2) / 4
    return x @ W3


def loop_state(f, *arguments):
    (loop,) = instructions(f, *arguments, kind=ops.For)
    return sorted(y.shape for y in loop.results if y.type.inexact)


def test_a_rolled_loop_carries_value_jacobian_and_laplacian():
    assert loop_state(zy.laplacian(deep), X) == [(5, 7), (7,), (7,)]
    expected = np.trace(by_jax(jax.hessian(lambda x: deep(x, jnp)), X))
    np.testing.assert_allclose(zy.laplacian(deep)(X), expected, 1e-10)


def test_a_rolled_loop_carries_one_term_for_each_order():
    assert loop_state(repeated_grad(lambda t: deep(t * X), 5), 0.3) == [(7,)] * 6


def test_a_high_derivative_matches_sympy():
    t = sympy.Symbol("t")
    expected = sympy.diff(sympy.tanh(t) * sympy.exp(t) / (1 + t * t), t, 6).subs(t, 0.3)
    derivative = repeated_grad(lambda t: np.tanh(t) * np.exp(t) / (1 + t * t), 6)
    np.testing.assert_allclose(derivative(0.3), float(expected), 1e-10)


def test_the_trace_shows_the_reverse_mode_that_was_written():
    nested = instructions(repeated_grad(np.sin, 2), 0.3, kind=ops.Derivative, optimize=False)
    assert [type(each.op) for each in nested] == [ops.AutoDiff] * 2


def into_array(x, tangents):
    out = np.zeros(len(tangents))
    for i in range(len(tangents)):
        out[i] = zy.jvp(network, (x,), (tangents[i],))[1]
    return out


def into_list(x, tangents):
    out = []
    for tangent in tangents:
        out.append(zy.jvp(network, (x,), (tangent,))[1])
    return np.array(out)


@pytest.mark.parametrize("count", [3, 20])
@pytest.mark.parametrize("job", [into_array, into_list])
def test_calls_in_a_loop_are_one_wide_call(job, count):
    tangents = RNG.standard_normal((count, 5))
    (call,) = instructions(job, X, tangents, kind=ops.Derivative, optimize="before_enzyme")
    assert call.op.width == count
    gradient = by_jax(jax.grad(lambda x: network(x, np=jnp)), X)
    np.testing.assert_allclose(zy.compile(job)(X, tangents), tangents @ gradient, 1e-10)


def test_value_gradient_and_hessian_share_the_primal():
    def everything(x):
        return network(x), zy.grad(network)(x), zy.hessian(network)(x), zy.laplacian(network)(x)

    assert len(instructions(everything, X, kind=ops.Tanh | ops.Sin | ops.Cos)) == 3


@pytest.mark.parametrize("mode", [zy.Forward, zy.Reverse])
def test_a_strong_zero_partial_absorbs_an_infinite_tangent(mode):
    def f(x):
        return np.minimum(1, 1 / x[0]) + np.sqrt(x) @ np.array([0.0, 2.0])

    jacobian = zy.jacobian(f, mode=zy.set_strong_zero(mode))
    np.testing.assert_array_equal(jacobian(np.array([0.0, 1.0])), [0, 1])
