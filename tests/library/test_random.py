"""Draws follow the stream of plain Python, and leave the generator as it would."""

import random

import numpy as np
import pytest
from scipy import stats

import zymase as zy
from support import samplers
from support.plain_numpy import assert_same, finite_differences, raises_at


def common(r, a):
    return [
        r.random(),
        r.random(3),
        r.normal(a, 2, (2, 2)),
        r.standard_normal(),
        r.uniform(a, 5),
        r.exponential(a, 3),
        r.gamma(a, 2),
        r.gamma(a + 2, size=2),
        r.beta(a, 2),
        r.poisson(a * 30, 2),
        r.binomial(20, a / 2),
        r.lognormal(a),
        r.laplace(a, 2),
        r.logistic(a),
        r.gumbel(a),
        r.rayleigh(a),
        r.weibull(a),
        r.chisquare(a + 1),
        r.standard_t(a + 2),
        r.geometric(a / 2),
        r.dirichlet(np.ones(3) * a),
        r.multinomial(7, [a / 2, 1 - a / 2]),
        r.vonmises(0, a),
        r.choice(5),
        r.choice(np.arange(6) * a, 3, replace=False),
        r.choice(2, 4, p=[a / 2, 1 - a / 2]),
        r.permutation(5),
        r.permutation(np.arange(4) * a),
        r.triangular(0, a, 2),
        r.multivariate_normal(np.ones(2) * a, [[2, 0.5], [0.5, 1]], 2),
    ]


def of_generator(r, a):
    x = np.arange(6) * a
    r.shuffle(x)
    narrow = r.random(3, np.float32), r.integers(0, 9, 3, np.int8)
    return [*common(r, a), x, r.integers(10), r.integers(-3, 2**40, 3), *narrow, r.integers(7)]


def of_random_state(r, a):
    return [*common(r, a), r.rand(2), r.randn(3), r.randint(10), r.randint(2, 2**40, 3), r.randn()]


def of_python(r, a):
    items = [a, 2 * a, 3 * a]
    r.shuffle(items)
    return [
        r.random(),
        r.uniform(a, 3),
        r.gauss(a, 2),
        r.gauss(0, 1),
        r.gauss(0, a),
        r.normalvariate(a, 1),
        r.expovariate(a),
        r.randint(1, 6),
        r.randrange(100),
        r.choice([a, 2 * a]),
        items,
        r.betavariate(a, 2),
        r.sample(range(9), 3),
        r.choices([1.0, 2.0], [a, 1], k=3),
    ]


def from_bits(bits):
    return lambda seed: np.random.Generator(bits(seed))


@pytest.mark.parametrize(
    ("function", "make"),
    [
        (of_generator, np.random.default_rng),
        (of_generator, from_bits(np.random.MT19937)),
        (of_generator, from_bits(np.random.Philox)),
        (of_random_state, np.random.RandomState),
        (of_python, random.Random),
    ],
)
def test_methods(function, make, route):
    compiled = zy.compile(function)
    for seed in range(3):
        ours, theirs, a = make(seed), make(seed), np.float64(0.4 + 0.3 * seed)
        for _ in range(2):
            assert_same(compiled(ours, a), function(theirs, a), 1e-13)
        assert ours.random() == theirs.random()
    assert compiled.cache_info().misses == 1


@pytest.mark.parametrize(
    ("function", "module"), [(of_random_state, np.random), (of_python, random)]
)
def test_the_global_generators(function, module):
    def f(a):
        return function(module, a)

    compiled = zy.compile(f)
    for seed in range(2):
        module.seed(seed)
        ours = compiled(0.5), module.random()
        module.seed(seed)
        assert_same(ours, (f(0.5), module.random()))
    assert compiled.cache_info().misses == 1


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize(
    "sampler", [samplers.metropolis, samplers.gibbs, samplers.rejection, samplers.particle_filter]
)
def test_samplers(sampler, make):
    compiled = zy.compile(sampler)
    for seed in range(3):
        ours, theirs = make(seed), make(seed)
        assert_same(compiled(ours, np.float64(0.3)), sampler(theirs, np.float64(0.3)))
        assert ours.random() == theirs.random()
    assert compiled.cache_info().misses == 1


def test_rvs():
    def f(r, a):
        frozen = stats.gamma(a + 1, scale=2).rvs(3, random_state=r)
        return (
            frozen,
            stats.norm.rvs(a, 2, size=2, random_state=r),
            stats.poisson.rvs(a, random_state=r),
        )

    compiled = zy.compile(f)
    for seed in range(3):
        ours, theirs = np.random.default_rng(seed), np.random.default_rng(seed)
        assert_same(compiled(ours, np.float64(seed + 1)), f(theirs, np.float64(seed + 1)))
        assert ours.random() == theirs.random()
    assert compiled.cache_info().misses == 1


def test_vmap_draws_as_a_loop_would(route):
    ours, theirs, x = np.random.default_rng(5), np.random.default_rng(5), np.array([0.2, 0.9, 0.4])
    mapped = zy.vmap(lambda v: samplers.rejection(ours, v))(x)
    assert_same(mapped, np.array([samplers.rejection(theirs, v) for v in x]))
    assert ours.random() == theirs.random()


def test_locations_and_scales_have_derivatives():
    def f(p):
        r = np.random.default_rng(3)
        draws = r.normal(p[0], p[1], 4), r.uniform(p[0], p[1], 4), r.gamma(2.0, p[1], 4)
        return np.sum(np.prod(draws, 0) * r.lognormal(p[0], p[1]) + r.exponential(p[0]))

    p = np.array([0.3, 1.2])
    np.testing.assert_allclose(zy.grad(f)(p), finite_differences(f, p), 1e-6)


@pytest.mark.parametrize("name", ["gamma", "poisson"])
def test_other_parameters_say_that_they_have_none(name):
    r = np.random.default_rng(0)
    slope = zy.grad(lambda a: getattr(r, name)(a) * a)
    assert "no derivative" in raises_at(zy.ActivityError, "getattr(r, name)", slope, 2.0)
    assert r.random() == np.random.default_rng(0).random()


def test_a_bad_parameter_raises_and_draws_nothing():
    r = np.random.default_rng(0)
    raises_at(ValueError, "r.beta", zy.compile(lambda a: r.normal() + r.beta(a, 1)), np.float64(-1))
    assert r.random() == np.random.default_rng(0).random()


@pytest.mark.parametrize("method", ["standard_normal", "standard_exponential"])
def test_a_long_stream_of_a_ziggurat_is_numpys(method):
    """Long enough to meet every layer, the wedges and the tail."""
    f = lambda rng: getattr(rng, method)(500_000)
    ours, theirs = np.random.default_rng(5), np.random.default_rng(5)
    assert zy.compile(f)(ours).tobytes() == f(theirs).tobytes()
    assert ours.bit_generator.state == theirs.bit_generator.state
