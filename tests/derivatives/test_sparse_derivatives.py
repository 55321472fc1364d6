"""Sparse Jacobians and Hessians: their values against jax, and how tight their patterns are."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from scipy.sparse import csr_array
from scipy.sparse.linalg import spsolve

import zymase as zy
from zymase import sparse_hessian, sparse_jacobian

N = 12
X = np.random.default_rng(0).uniform(0.5, 1.5, N)
EDGES = np.array([[0, 5], [5, 7], [2, 3], [11, 0], [7, 2]])
BANDED = np.eye(N) * 2 - np.eye(N, k=2)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def reference(derivative, f):
    with jax.enable_x64(True):
        return np.asarray(jax.jit(derivative(lambda x: f(jnp, x)))(X)).reshape(-1, N)


def assert_exact(matrix, expected):
    assert type(matrix) is csr_array and matrix.has_canonical_format
    np.testing.assert_allclose(matrix.toarray(), expected, 1e-10, 1e-12)
    assert matrix.nnz == np.count_nonzero(expected)


JACOBIANS = {
    "stencil": lambda np, x: x[2:] * x[:-2] - np.sin(x[1:-1]),
    "blocks": lambda np, x: np.tanh(x.reshape(4, 3) @ (1 + np.eye(3)) / 9),
    "captured matrix": lambda np, x: np.sin(x * x @ BANDED),
    "captured indices": lambda np, x: x[EDGES[:, 0]] * x[EDGES[:, 1]],
    "dense row": lambda np, x: np.concatenate([x**2, np.sum(x**3)[None]]),
    "dense column": lambda np, x: x[0] * x[1:],
    "bordered": lambda np, x: np.concatenate([np.sin(x[0] * x[1:]), np.sum(x**3)[None]]),
    "wide": lambda np, x: np.stack([np.sum(x**3), np.prod(x)]),
    "known mask": lambda np, x: np.where(np.arange(N) % 2 == 0, x, x[::-1] ** 2),
    "solve": lambda np, x: np.linalg.solve(np.eye(3) + 1, x.reshape(3, 4) ** 2),
    "convolution": lambda np, x: np.convolve(x * x, np.arange(1.0, 4.0), "same"),
    "constant": lambda np, x: np.ones(3),
}
HESSIANS = {
    "arrowhead": lambda np, x: np.sum(np.sin(x[0] * x[1:])),
    "springs": lambda np, x: np.sum(np.cos(x[EDGES[:, 0]] - x[EDGES[:, 1]])),
    "linear": lambda np, x: np.sum(x),
    "dense": lambda np, x: np.log(np.sum(np.exp(x))),
}


@pytest.mark.parametrize("name", JACOBIANS)
def test_jacobian(name):
    f = JACOBIANS[name]
    assert_exact(sparse_jacobian(lambda x: f(np, x))(X), reference(jax.jacfwd, f))


def test_a_dense_row_and_a_dense_column_take_a_few_directions():
    def bordered(x):
        return np.concatenate([np.sum(x**3)[None], x[0] * np.diff(x)])

    x = np.linspace(1, 2, 50_000)
    program = zy.code_hlo(sparse_jacobian(bordered), x).main
    assert max(y.size for each in program.walk() for y in each.results) <= 5 * x.size
    matrix = sparse_jacobian(bordered)(x)
    np.testing.assert_allclose(matrix[[0]].toarray()[0], 3 * x**2)
    np.testing.assert_allclose(matrix[2:, [0]].toarray()[:, 0], np.diff(x)[1:])
    np.testing.assert_allclose(matrix.diagonal()[1:], 1)


@pytest.mark.parametrize("name", HESSIANS)
def test_hessian(name):
    f = HESSIANS[name]
    assert_exact(sparse_hessian(lambda x: f(np, x))(X), reference(jax.hessian, f))


def largest_tensor(function, *arguments):
    main = zy.code_hlo(function, *arguments).main
    return max(y.size for each in main.walk() for y in each.results)


def test_rosenbrock_takes_three_directions():
    assert_exact(sparse_hessian(rosenbrock)(X), scipy.optimize.rosen_hess(X))
    assert largest_tensor(sparse_hessian(rosenbrock), np.ones(5000)) == 3 * 5000


def test_a_dense_row_does_not_cost_a_direction_for_each_column():
    x = np.ones(500)
    assert largest_tensor(sparse_hessian(lambda x: HESSIANS["arrowhead"](np, x)), x) <= 3 * 500
    assert largest_tensor(sparse_jacobian(lambda x: JACOBIANS["dense row"](np, x)), x) <= 3 * 501


def test_pattern_does_not_depend_on_the_point():
    jacobian = sparse_jacobian(lambda x: np.where(x > 1, x[::-1], x))
    for x in (np.zeros(4), np.full(4, 2.0)):
        matrix = jacobian(x)
        np.testing.assert_array_equal(matrix.toarray(), np.eye(4)[:: -1 if x[0] else 1])
        assert matrix.nnz == 8
        matrix.eliminate_zeros()  # The next result must not be harmed.
    assert jacobian.cache_info().misses == 1


def test_pattern_follows_indices_and_matrices_that_change():
    matrix = np.eye(4)
    jacobian = sparse_jacobian(lambda x, order: matrix @ x[order])
    for order in (np.array([0, 1, 2, 3]), np.array([2, 2, 0, 1])):
        assert_exact(jacobian(np.ones(4), order), matrix @ np.eye(4)[order])
        matrix[0, 3] = 5
        assert_exact(jacobian(np.ones(4), order), matrix @ np.eye(4)[order])


def test_dense_weights_may_change_without_a_new_trace():
    weights = np.ones((2, 2))
    jacobian = sparse_jacobian(lambda x: weights @ x)
    for _ in range(2):
        weights[...] += 1
        assert_exact(jacobian(np.ones(2)), weights)
    assert jacobian.cache_info().misses == 1


def test_several_arguments():
    a, b = X[:3], X[3:5]
    (aa, ab), (ba, bb) = sparse_hessian(lambda a, b: a[1:] ** 2 @ b, (0, 1))(a, b)
    assert_exact(aa, np.diag([0, *2 * b]))
    assert_exact(ab, np.eye(3, 2, -1) * 2 * a[1:])
    assert_exact(ba, ab.toarray().T)
    assert_exact(bb, np.zeros((2, 2)))
    joined = sparse_jacobian(lambda p: p["a"][1:] * p["b"])({"a": a, "b": b})
    assert_exact(joined, np.hstack([np.eye(2, 3, 1) * b[:, None], np.diag(a[1:])]))


def test_inside_a_compiled_function():
    @zy.compile
    def job(x):
        hessian = sparse_hessian(rosenbrock)(x)
        return hessian, hessian @ x, hessian.toarray()

    expected = scipy.optimize.rosen_hess(X)
    matrix, product, dense = job(X)
    assert_exact(matrix, expected)
    np.testing.assert_allclose(product, expected @ X)
    np.testing.assert_allclose(dense, expected)
    step = zy.compile(lambda x: spsolve(sparse_hessian(rosenbrock)(x), x))(X)
    np.testing.assert_allclose(expected @ step, X)


def test_refusals():
    with pytest.raises(zy.ActivityError, match="real floats"):
        sparse_jacobian(lambda z: z * z)(X + 1j)
    with pytest.raises(zy.ActivityError, match="real scalar"):
        sparse_hessian(lambda x: x * x)(X)
