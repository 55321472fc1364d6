"""An operator costs the same however it is spelt."""

import functools
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import zymase as zy
from support import spellings
from zymase.ir.analysis.arithmetic import arithmetic
from zymase.ir.interpret import interpret

LAPLACIANS, EXAMPLE = spellings.laplacians(), spellings.example()
_SOME = random.Random(0).sample(sorted(LAPLACIANS), 4)
NAMES = {
    *spellings.WITHOUT_A_HESSIAN,
    *(f"whole, hessian, {x}" for x in spellings.READINGS),
    *_SOME,
}


@functools.cache
def measured(name):
    jobs = [each(LAPLACIANS[name]) for each in (spellings.over_points, spellings.trained)]
    counts = [arithmetic(zy.code_hlo(job, *EXAMPLE).main) for job in jobs]
    return np.array(counts), zy.compile(jobs[0])(*EXAMPLE)


@pytest.mark.parametrize("name", sorted(NAMES))
def test_no_spelling_does_a_fifth_more_arithmetic(name):
    (counts, values), (least, expected) = measured(name), measured("laplacian")
    assert (counts < 1.2 * least).all()
    np.testing.assert_allclose(values, expected, rtol=1e-9)


def plain(np, p, x):
    return np.sum(np.tanh(np.tanh(x @ p) @ p))


def with_a_determinant(np, p, x):
    return np.linalg.slogdet(np.sin(np.outer(x, p[0])) + 3 * np.eye(4))[1]


def with_a_loop(np, p, x):
    for _ in range(12):
        x = x + 0.1 * np.sin(p @ x) * x
    return x @ np.linalg.solve(p + np.diag(5 + x**2), x)


def with_a_mask(np, p, x):
    return np.sum(np.where(x > 0, x**3, x * x[0]) * np.cumsum(x @ p))


READINGS = {
    "dense": lambda np, h, p, x: np.trace((p + np.outer(x, x)) @ h) - x[0],
    "diagonal": lambda np, h, p, x: 2 - np.diag(h) @ np.cos(p[1]),
    "a block": lambda np, h, p, x: np.sum(h[1:3, 1:3] * p[:2, :2]),
    "a mask of data": lambda np, h, p, x: np.sum(np.where(p > 0, h, 1)),
    "read twice": lambda np, h, p, x: np.trace(h) * h[0, 1],
}


@pytest.mark.parametrize(
    ("f", "reading"),
    [(plain, x) for x in READINGS]
    + [
        (f, x)
        for f in (with_a_determinant, with_a_loop, with_a_mask)
        for x in ("dense", "diagonal")
    ],
)
def test_weighted_sums_and_their_gradients_agree_with_jax(f, reading):
    def job(np, ad):
        def read(p, x):
            return READINGS[reading](np, ad.hessian(lambda x: f(np, p, x))(x), p, x)

        return ad.value_and_grad(read) if f is plain else read

    p, x = np.random.default_rng(1).normal(size=(4, 4)), np.array([0.3, -0.2, 0.5, 0.9])
    with jax.enable_x64(True):
        expected = jax.jit(job(jnp, jax))(p, x)
    for ours, theirs in zip(*map(jax.tree.leaves, (zy.compile(job(np, zy))(p, x), expected))):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12)


def test_a_matrix_from_data_costs_little_more_than_a_trace():
    dense = lambda f, x, w: np.trace((np.eye(4) + np.outer(w, x)) @ zy.hessian(f)(x))
    count = arithmetic(zy.code_hlo(spellings.trained(dense), *EXAMPLE).main)
    assert count < 1.2 * measured("laplacian")[0][1]


WEIGHTS = [np.random.default_rng(2).normal(size=n) / 6 for n in [(8, 48), (48, 48), (48, 8)]]
POINT, VECTOR = np.random.default_rng(3).normal(size=(2, 8))


def field(x):
    return np.tanh(np.tanh(x @ WEIGHTS[0]) @ WEIGHTS[1]) @ WEIGHTS[2]


def potential(x):
    return field(x)[0]


def along(f, v):
    return lambda x: zy.jvp(f, (x,), (v,))[1]


J, H = zy.jacobian(field), zy.hessian(potential)
HS, LAPLACIAN = zy.hessian(lambda x: field(x)[:3]), zy.laplacian(potential)
PRODUCTS = {
    "J v": [
        lambda x, v: along(field, v)(x),
        lambda x, v: J(x) @ v,
        lambda x, v: (0.5 * J(x) * v).sum(-1) * 2,
        lambda x, v: (J(x) + np.outer(x, x)) @ v - x * (x @ v),
    ],
    "v J": [lambda x, v: zy.grad(lambda x: v @ field(x))(x), lambda x, v: J(x).T @ v],
    "J V": [
        lambda x, v: np.stack([along(field, w)(x) for w in (v, x)], 1),
        lambda x, v: J(x) @ np.stack([v, x], 1),
    ],
    "a row of J": [lambda x, v: zy.grad(potential)(x), lambda x, v: J(x)[0]],
    "H v": [
        lambda x, v: along(zy.grad(potential), v)(x),
        lambda x, v: H(x) @ v,
        lambda x, v: v @ H(x),
    ],
    "v H v": [lambda x, v: along(along(potential, v), v)(x), lambda x, v: v @ (H(x) @ v)],
    "Laplacians": [
        lambda x, v: zy.laplacian(lambda x: field(x)[:3])(x),
        lambda x, v: np.sum(0.5 * HS(x) * np.eye(8), (1, 2)) * 2,
        lambda x, v: np.array([sum(h[i, i] for i in range(8)) for h in HS(x)]),
    ],
    "a divergence": [
        lambda x, v: (1 + x @ x) * LAPLACIAN(x) + 2 * x @ zy.grad(potential)(x),
        lambda x, v: np.trace(zy.jacobian(lambda x: (1 + x @ x) * zy.grad(potential)(x))(x)),
    ],
    "its gradient": [
        lambda x, v: zy.grad(LAPLACIAN)(x),
        lambda x, v: np.einsum("iij->j", zy.jacobian(H)(x)),
    ],
    "biharmonic": [
        lambda x, v: zy.laplacian(LAPLACIAN)(x),
        lambda x, v: np.einsum("iijj", zy.hessian(H)(x)),
    ],
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_product_with_a_derivative_costs_what_the_best_spelling_does(name):
    modules = [zy.code_hlo(f, POINT, VECTOR).main for f in PRODUCTS[name]]
    counts = [arithmetic(each) for each in modules]
    assert max(counts) < 1.2 * counts[0]
    expected = zy.compile(PRODUCTS[name][-1], optimize=False)(POINT, VECTOR)
    for each in modules:
        given = [POINT, VECTOR, *WEIGHTS]
        np.testing.assert_allclose(interpret(each, given)[0], expected, 1e-9, 1e-13)


def test_a_contracted_derivative_is_differentiated_in_its_weights_too():
    def job(np, ad):
        f = lambda x: np.sin(x * x[::-1]) * np.sum(x**2)
        return ad.grad(lambda x: np.sum((x @ ad.jacobian(f)(x)) * (ad.jacobian(f)(2 * x) @ x**3)))

    with jax.enable_x64(True):
        np.testing.assert_allclose(job(np, zy)(POINT), job(jnp, jax)(POINT), 1e-10)


def test_an_element_that_a_product_leaves_out_may_be_singular():
    f = lambda x: np.concatenate([x[:3] * x[1:4], np.sqrt(x[3:])])
    x = np.array([1.0, 2, 3, 4, 0])
    found = zy.compile(lambda x: x[:3] @ zy.jacobian(f)(x)[:3])(x)
    np.testing.assert_array_equal(found, [2, 7, 16, 9, 0])
