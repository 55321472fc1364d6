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
