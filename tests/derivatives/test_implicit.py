import numpy as np
import pytest
import scipy.optimize

import zymase as zy
from support.plain_numpy import assert_same, finite_differences


@zy.implicit(lambda x, a: x * x - a)
def heron(x, a, tolerance=1e-12):
    while abs(x * x - a) > tolerance:
        x = (x + a / x) / 2
    return x


def test_the_derivative_does_not_come_from_the_iterations():
    assert heron(2.0, 4.0) == 2
    assert zy.grad(heron, (0, 1))(2.0, 4.0) == (0, 0.25)
    text = str(zy.code_hlo(zy.grad(zy.grad(heron, 1), 1), 2.0, 4.0))
    assert text.count("stablehlo.while") == 1


@pytest.mark.parametrize("optimize", [False, True])
def test_every_order_in_every_mode(optimize):
    def forward(f):
        return lambda a: zy.jvp(f, (a,), (1.0,))[1]

    def derivatives(a):
        orders = [lambda a: heron(a, a=a, tolerance=1e-13)]
        for mode in (forward, zy.grad, zy.grad, forward):
            orders.append(mode(orders[-1]))
        return [f(a) for f in orders]

    expected = [2, 1 / 4, -1 / 32, 3 / 256, -15 / 2048]
    np.testing.assert_allclose(zy.compile(derivatives, optimize=optimize)(4.0), expected)


def test_under_vmap_loops_and_branches():
    def program(root, x):
        for _ in range(10):
            x = zy.vmap(lambda a, b: root(a + b) if a > 0 else a * b)(x, x[::-1] ** 2)
        return (x**3).sum()

    @zy.compile
    def both(root, x):
        return zy.jvp(lambda x: zy.grad(program, 1)(root, x), (x,), (x,))

    x = np.array([0.4, -0.9, 2.0])
    assert_same(both(lambda a: heron(1.0, a), x), both(np.sqrt, x), 1e-8)


def test_equations_that_are_apart_need_no_matrix():
    @zy.implicit(lambda x, a: x * x - a)
    def roots(x, a):
        return zy.callback(np.sqrt, a, a)

    a = np.arange(1.0, 200_000)
    assert_same(zy.grad(lambda a: roots(a, a).sum())(a), 0.5 / np.sqrt(a))


def equations(x, p):
    return x**3 + np.roll(x, 1) * p[0] + 2 * x - np.sin(p * np.arange(1, 4))


@zy.implicit(equations)
def by_scipy(guess, p):
    return zy.callback(
        lambda: scipy.optimize.fsolve(equations, guess, args=(p,), xtol=1e-13), guess
    )


def test_a_vector_solution_from_scipy():
    def loss(p):
        return np.prod(by_scipy(np.zeros(3), p) + 1)

    p, gradient = np.array([0.5, 0.2, -0.3]), zy.grad(loss)
    assert_same(gradient(p), finite_differences(loss, p), 1e-6)
    expected = np.stack([finite_differences(gradient, x) for x in (p, -p)])
    assert_same(zy.vmap(zy.hessian(loss))(np.stack([p, -p])), expected, 1e-6)


def test_containers_closures_and_complex_numbers():
    def solution(v):
        a, b = v

        def residual(s, p):
            return s["z"] ** 2 - (p["a"] + 1j * b), [s["t"] - abs(s["z"]) * a]

        @zy.implicit(residual)
        def solve(guess, p):
            z = zy.ignore_derivatives(np.sqrt(p["a"] + 1j * b))
            return {"z": z, "t": zy.ignore_derivatives(abs(z) * a) * np.ones(2), "steps": 3}

        s = solve(None, {"a": a})
        return np.array([s["z"].real, s["z"].imag, s["t"][1] * s["steps"]])

    v = np.array([0.8, 1.7])
    both = zy.compile(
        lambda v: [zy.jacobian(solution, mode=m)(v) for m in (zy.Forward, zy.Reverse)]
    )
    assert_same(both(v), [finite_differences(solution, v)] * 2, 1e-7)


def test_a_minimiser_that_works_in_place():
    def energy(x, a):
        return np.sum(np.cosh(x) - a * x)

    @zy.implicit(zy.grad(energy))
    def minimise(x, a):
        for _ in range(60):
            x -= 0.7 * zy.grad(energy)(x, a)
        return x

    def loss(a):
        x = np.zeros(2)
        minimise(x, a)
        return x.sum()

    a = np.array([0.3, -0.8])
    assert_same(zy.hessian(loss)(a), np.diag(-a / (1 + a * a) ** 1.5))
    assert str(zy.code_hlo(zy.grad(loss), a)).count("stablehlo.while") == 1


def test_a_solver_that_only_overwrites_its_guess():
    @zy.implicit(lambda x, a: x * x - a)
    def improve(x, a):
        steps = 0
        while abs(x * x - a).max() > 1e-12:
            x[:] = (x + a / x) / 2
            steps += 1
        return steps

    def loss(a, start):
        x = np.array([start, 3.0])
        return improve(x, a) * 0 + x.sum()

    for start in (1.0, 2.0):
        assert_same(zy.grad(loss)(np.array([4.0, 9]), start), np.array([1 / 4, 1 / 6]))
    with pytest.raises(zy.ActivityError, match="Return the solution"):
        zy.grad(lambda a: zy.implicit(lambda x, a: x - a)(lambda x, a: None)(np.ones(1), a))(2.0)


def test_the_residual_gets_the_solvers_defaults():
    @zy.implicit(lambda x, a, power=2: x**power - a)
    def root(x, a, power=3, tolerance=0):
        return a ** (1 / power)

    slopes = zy.compile(lambda a: [zy.grad(root, 1)(a, a, *rest) for rest in [(), (1,)]])
    np.testing.assert_allclose(slopes(8.0), [1 / 12, 1])


def test_a_method():
    class Spring:
        def __init__(self, stiffness):
            self.stiffness = stiffness

        def force(self, x, load):
            return self.stiffness * x**3 - load

        @zy.implicit(force)
        def rest(self, x, load):
            return zy.ignore_derivatives(np.cbrt(load / self.stiffness))

    spring, load = zy.grad(lambda s, load: s.rest(1.0, load), (0, 1))(Spring(1.0), 8.0)
    np.testing.assert_allclose([spring.stiffness, load], [-2 / 3, 1 / 12])


def test_a_residual_with_a_reverse_rule():
    square = zy.custom_vjp(lambda x: zy.callback(np.square, x, x))
    square.defvjp(lambda x: (square(x), x), lambda x, g: (2 * x * g,))
    root = zy.implicit(lambda x, a: square(x) - a)(heron.__wrapped__)
    assert_same(zy.hessian(root, 1)(1.0, 4.0), np.float64(-1 / 32))


def test_there_must_be_as_many_equations_as_unknowns():
    solve = zy.implicit(lambda x, a: (x - a).sum())(lambda x, a: a)
    with pytest.raises(zy.ActivityError, match="3 real unknowns, but <lambda> gives 1"):
        zy.jacobian(solve, 1)(None, np.ones(3))
