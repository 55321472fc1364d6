"""Random expressions in several Jacobians and Hessians, whose values the planners must keep."""

import random

import numpy as np
import pytest

import zymase as zy
from zymase.ir import pipeline
from zymase.ir.interpret import interpret

X, V = np.random.default_rng(0).uniform(0.5, 1.5, (2, 4))
FIELDS = [lambda x: np.sin(x * x[::-1]) * x.sum(), lambda x: np.cumsum(x) ** 2]
DERIVATIVES = [
    *map(zy.jacobian, FIELDS),
    zy.jacobian(FIELDS[0], mode=zy.Reverse),
    zy.hessian(lambda x: FIELDS[0](x) @ x),
    zy.jacobian(lambda x: x * zy.grad(lambda x: np.sin(x.sum()) * x[0])(x)),
    lambda x: zy.hessian(FIELDS[0])(x)[1],
    lambda x: np.trace(zy.hessian(lambda x: FIELDS[0](x)[:, None] * x)(x), 0, 2, 3),
]
JOINS = [
    lambda a, b, v: a + b,
    lambda a, b, v: a * v - 2 * b.T,
    lambda a, b, v: a @ b,
    lambda a, b, v: a * b,
    lambda a, b, v: np.vstack([a[:2], b[2:]]),
    lambda a, b, v: np.where(np.eye(4, dtype=bool), a, b),
    lambda a, b, v: a * np.trace(b) + np.outer(b @ v, v),
]
READINGS = [
    lambda a, v: a @ v,
    lambda a, v: v @ a,
    lambda a, v: v @ a @ v,
    lambda a, v: a[1] + a[:, 2],
    lambda a, v: a.sum(0),
    lambda a, v: a @ np.stack([v, v * v], 1),
    lambda a, v: np.trace(a),
    lambda a, v: np.diag(a) @ v + 1,
    lambda a, v: a[0, 0] + a[1, 1] * v[0] - a[2, 2],
    lambda a, v: a.mean(),
]


def program(seed):
    pick = random.Random(seed)
    terms = [(pick.choice(DERIVATIVES), pick.random() < 0.7) for _ in range(pick.randint(1, 3))]
    joins, (first, second) = pick.choices(JOINS, k=2), pick.choices(READINGS, k=2)
    is_read_twice, is_nested = pick.random() < 0.2, pick.random() < 0.2

    def read(x, v):
        a, *others = [f(x if at_x else v) for f, at_x in terms]
        for join, b in zip(joins, others):
            a = join(a, b, v)
        return first(a, v) + np.sum(second(a, x)) if is_read_twice else first(a, v)

    return zy.grad(lambda x, v: np.sum(read(x, v * x) ** 2)) if is_nested else read


@pytest.mark.parametrize("seed", [*range(24), 10055, 10522])
def test_the_value_is_that_of_the_plain_expansion(seed):
    plain = zy.code_hlo(program(seed), X, V, optimize=False).main
    found, expected = (
        interpret(each(plain), [X, V])[0] for each in (pipeline.OPTIMIZED, pipeline.MINIMAL)
    )
    np.testing.assert_allclose(found, expected, 1e-9, 1e-10)
