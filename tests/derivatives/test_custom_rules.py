"""`custom_jvp` and `custom_vjp`. Most rules here differ from the body, to show which one ran."""

import dataclasses
import functools

import jax
import numpy as np
import pytest

import zymase as zy
from support.ir_tools import parse_mlir
from support.plain_numpy import assert_same, finite_differences, raises_at
from zymase.ir.interpret import interpret

X = np.array([0.3, -0.7, 1.1])


@zy.custom_jvp
def fast_exp(x):
    """Each derivative doubles it."""
    return np.exp(x)


@fast_exp.defjvp
def fast_exp_jvp(primals, tangents):
    y = fast_exp(*primals)
    return y, 2 * y * tangents[0]


@zy.custom_jvp
def sine_by_jvp(x):
    return zy.ignore_derivatives(np.sin(x))


sine_by_jvp.defjvps(lambda dx, y, x: sine_by_jvp(x + np.pi / 2) * dx)


@zy.custom_vjp
def sine_by_vjp(x):
    return zy.ignore_derivatives(np.sin(x))


sine_by_vjp.defvjp(lambda x: (sine_by_vjp(x), sine_by_vjp(x + np.pi / 2)), lambda c, g: (c * g,))
each_sine = pytest.mark.parametrize("sine", [sine_by_jvp, sine_by_vjp], ids=["jvp", "vjp"])


def interpreted(f, *arguments):
    """The optimised program, run by NumPy, which is quicker than having XLA compile it."""
    return interpret(zy.code_hlo(f, *arguments).main, arguments)


def forward(f):
    return lambda x: zy.jvp(f, (x,), (1.0,))[1]


def test_a_plain_call_runs_the_function():
    assert_same(fast_exp(X), np.exp(X))
    assert_same(zy.compile(fast_exp)(X), np.exp(X))
    assert fast_exp.__name__ == "fast_exp" and "doubles" in fast_exp.__doc__


def test_a_rule_that_calls_its_function_serves_every_order_and_mode():
    @zy.compile
    def derivatives(x):
        orders = [fast_exp]
        for mode in (zy.grad, forward, forward, zy.grad, zy.grad):
            orders.append(mode(orders[-1]))
        return [f(x) for f in orders]

    np.testing.assert_allclose(derivatives(0.5), np.exp(0.5) * 2.0 ** np.arange(6))


def in_control_flow(sine, x):
    for _ in range(12):
        x = sine(x) + 0.1 if x[0] > 0.5 else 1.5 * x
    total = 0.0
    while total < 3:
        total = total + sine(x @ x) ** 2 + 0.7
    return total


def mapped(sine, x):
    def each(a, shared):
        return (sine(a * shared) if a > 0 else sine(shared) * a).sum()

    return (zy.vmap(zy.vmap(each, (0, None)), (0, None))(np.outer(x, x), x) ** 2).sum()


def two_orders(program, sine):
    def both(x):
        return zy.jvp(zy.grad(functools.partial(program, sine)), (x,), (x + 1,))

    return interpreted(both, X)


@each_sine
@pytest.mark.parametrize("program", [in_control_flow, mapped])
def test_rules_in_loops_branches_and_vmap(program, sine):
    assert_same(two_orders(program, sine), two_orders(program, np.sin))


@pytest.mark.parametrize("sine, optimize", [(sine_by_jvp, False), (sine_by_vjp, True)])
def test_every_derivative_call_uses_the_rule(sine, optimize):
    def cubes(x):
        return (sine(x) ** 3).sum()

    def everything(x):
        y, pullback = zy.vjp(sine, x)
        return (
            [
                zy.jacobian(sine)(x),
                zy.jacobian(sine, chunk=2)(x),
                zy.sparse_jacobian(sine)(x).toarray(),
                np.diag(zy.vmap(zy.grad(sine))(x)),
                np.diag(pullback(np.ones(3))[0]),
            ],
            [zy.hvp(cubes, x, np.ones(3)), zy.sparse_hessian(cubes)(x).toarray().sum(0)],
            (zy.laplacian(cubes)(x)),
        )

    first, second, laplacian = zy.compile(everything, optimize=optimize)(X)
    curvature = 6 * np.sin(X) * np.cos(X) ** 2 - 3 * np.sin(X) ** 3
    assert_same(first, [np.diag(np.cos(X))] * 5)
    assert_same(second, [curvature] * 2)
    assert_same(laplacian, curvature.sum())


@each_sine
def test_a_branch_not_taken_under_vmap_adds_nothing(sine):
    def each(a, shared):
        return sine(np.sqrt(a * shared)) if a > 0 else a

    gradient = zy.grad(lambda x, s: zy.vmap(each, (0, None))(x, s).sum(), (0, 1))
    dx, ds = gradient(np.array([-1.0, 4.0]), 1.0)
    np.testing.assert_allclose([*dx, ds], [1, np.cos(2) / 4, np.cos(2)])


def test_forward_mode_of_a_custom_vjp_is_refused():
    def f(x):
        return 2 * sine_by_vjp(x)

    message = raises_at(zy.ActivityError, "2 * sine_by_vjp(x)", forward(f), 1.0)
    assert "custom_jvp" in message


def test_the_hessian_is_the_derivative_of_the_gradient_that_the_rule_gives():
    @zy.custom_vjp
    def clipped(limit, x):
        return x

    clipped.defvjp(lambda limit, x: (x, limit), lambda limit, g: (None, np.clip(g, -limit, limit)))

    def f(x):
        return (clipped(1.0, x) ** 3).sum()

    assert_same(zy.grad(f)(X), np.minimum(3 * X**2, 1))
    assert_same(zy.hessian(f)(X), np.diag([6 * X[0], 0, 0]))


def test_containers_integers_and_arrays_held_twice():
    def body(p, n, scale=2.0):
        y = p["a"] * p["b"][0] * n * scale
        return {"y": y, "again": y, "sign": y > 0}

    by_jvp, by_vjp = zy.custom_jvp(body), zy.custom_vjp(body)

    @by_jvp.defjvp
    def _(primals, tangents):
        (p, n, scale), (dp, dn, _) = primals, tangents
        dy = (dp["a"] * p["b"][0] + p["a"] * dp["b"][0]) * n * scale + dn
        return body(*primals), {"y": dy, "again": dy, "sign": None}

    def bwd(saved, g):
        (p, factor) = saved
        dy = (g["y"] + g["again"]) * factor
        return {"a": dy * p["b"][0], "b": [dy * p["a"]]}, None, 0

    by_vjp.defvjp(lambda p, n, scale: (body(p, n, scale), (p, n * scale)), bwd)

    def loss(f, x):
        out = f({"a": x, "b": [x]}, n=3)
        return (out["y"] + 2 * out["again"] * out["sign"]).sum()

    for f in (by_jvp, by_vjp):
        assert_same(zy.grad(loss, 1)(f, X), 36 * X)
    assert_same(zy.jvp(functools.partial(loss, by_jvp), (X,), (np.ones(3),))[1], 36 * X.sum())


def test_the_terms_of_defjvps_are_broadcast():
    add = zy.custom_jvp(lambda a, b: a + b)
    add.defjvps(lambda da, *_: 2 * da, lambda db, *_: db)
    assert zy.grad(lambda a: add(a, X).sum())(1.0) == 6


def test_nondiff_argnums():
    @functools.partial(zy.custom_jvp, nondiff_argnums=(0, 2))
    def apply(f, x, k):
        return f(x) * k

    apply.defjvp(lambda f, k, primals, tangents: (apply(f, *primals, k), 10 * k * tangents[0]))

    @zy.custom_vjp(nondiff_argnums=(1,))
    def power(x, n):
        return x**n

    power.defvjp(lambda x, n: (x**n, x), lambda n, x, g: (100 * n * g,))
    gradient = zy.grad(lambda x, k: apply(np.sin, x, k) + power(x, 3), (0, 1))
    assert gradient(1.0, 2.0) == (320, 0)


@pytest.mark.parametrize("kind", ["jvp", "vjp"])
def test_a_value_that_is_closed_over_is_differentiated_through_the_body(kind):
    def f(v):
        x, a = v

        def body(x):
            return sine_by_jvp(a) * x * x

        if kind == "jvp":
            g = zy.custom_jvp(body)
            g.defjvp(lambda p, t: (g(*p), 2 * np.sin(a) * p[0] * t[0]))
        else:
            g = zy.custom_vjp(body)
            g.defvjp(lambda x: (g(x), lambda d: 2 * np.sin(a) * x * d), lambda r, d: (r(d),))
        return g(x) ** 2

    def plain(v):
        return (np.sin(v[1]) * v[0] ** 2) ** 2

    both = zy.compile(lambda f, v: (zy.grad(f)(v), zy.hessian(f)(v)))
    assert_same(both(f, X[:2]), both(plain, X[:2]))


def test_a_pullback_can_be_a_residual():
    f = zy.custom_vjp(np.tanh)
    f.defvjp(lambda x: zy.vjp(np.sin, x), lambda pullback, g: pullback(g))
    assert_same(zy.grad(lambda x: f(x).sum())(X), np.cos(X))


@dataclasses.dataclass
class Layer:
    weight: np.ndarray

    @zy.custom_jvp
    def __call__(self, x):
        return self.weight @ x

    @__call__.defjvp
    def _rule(primals, tangents):
        (self, x), (dself, dx) = primals, tangents
        return self(x), 2 * dself.weight @ x + 3 * self.weight @ dx


LAYER = Layer(X)
GAIN = 2.0


def test_methods():
    dlayer, dx = zy.grad(lambda layer, x: layer(x), (0, 1))(Layer(X), X + 1)
    assert_same((dlayer, dx), (Layer(2 * (X + 1)), 3 * X))


def test_what_a_rule_reads_is_honoured_on_every_call(monkeypatch):
    table = np.ones(3)
    f = zy.custom_jvp(lambda x: x)
    f.defjvp(lambda p, t: (p[0], GAIN * table * t[0]))
    gradient = zy.grad(lambda x: LAYER(f(x)))
    assert_same(gradient(X), 6 * X)
    table[:] = 5
    assert_same(gradient(X), 30 * X)
    monkeypatch.setitem(globals(), "GAIN", 1.0)
    assert_same(gradient(X), 15 * X)
    monkeypatch.setattr(LAYER, "weight", -X)
    assert_same(gradient(X), -15 * X)
    f.defjvp(lambda p, t: (p[0], t[0]))
    assert_same(gradient(X), -3 * X)


def test_complex_rules_follow_the_convention():
    square = zy.custom_jvp(lambda z: zy.ignore_derivatives(z * z))
    square.defjvps(lambda dz, y, z: 2 * z * dz)
    z = 1 + 2j
    assert_same(zy.grad(lambda z: abs(square(z)) ** 2)(z), np.complex128(4 * abs(z) ** 2 * z))


def test_a_rule_may_solve_with_its_own_function():
    @zy.custom_jvp
    def solve(a, b):
        return np.linalg.solve(a, b)

    @solve.defjvp
    def _(primals, tangents):
        x = solve(*primals)
        return x, solve(primals[0], tangents[1] - tangents[0] @ x)

    def f(x):
        return (solve(np.outer(x, x + 1) + 3 * np.eye(3), x) ** 2).sum()

    gradient = zy.grad(f)
    assert_same(gradient(X), finite_differences(f, X), 1e-7)
    assert_same(zy.hessian(f)(X), finite_differences(gradient, X), 1e-7)


def test_a_rule_that_is_not_linear_cannot_be_reversed():
    f = zy.custom_jvp(lambda x: x)

    @f.defjvp
    def rule(primals, tangents):
        return primals[0], np.clip(tangents[0], -0.5, 0.5)

    assert forward(f)(1.0) == 0.5
    raises_at(zy.ActivityError, "np.clip(tangents[0]", zy.grad(f), 1.0)
    f.defjvp(lambda p, t: (p[0], np.cos(p[0])))
    with pytest.raises(zy.ActivityError, match="a tangent that ignores them"):
        zy.grad(f)(1.0)
    f.defjvp(lambda p, t: (p[0], 0 * p[0]))
    assert zy.grad(f)(1.0) == 0


def test_elements_that_are_not_selected_add_nothing():
    by_jvp, by_vjp = zy.custom_jvp(np.sqrt), zy.custom_vjp(np.sqrt)
    by_jvp.defjvps(lambda dx, y, x: dx / (2 * y))
    by_vjp.defvjp(lambda x: (np.sqrt(x),) * 2, lambda y, g: (g / (2 * y),))

    def f(x):
        inside = by_jvp(np.where(x > 0, x, 0))
        return inside + np.where(x > 0, by_jvp(x), 0)

    @zy.compile
    def slopes(x):
        reverse = zy.grad(lambda x: (f(x) + np.where(x > 0, by_vjp(x), 0)).sum())(x)
        return reverse, zy.jvp(f, (x,), (np.ones(2),))[1]

    assert_same(slopes(np.array([-1.0, 4])), (np.array([0, 0.75]), np.array([0, 0.5])))


@pytest.mark.parametrize(
    "rules, complaint",
    [
        ((), "no derivative rule yet"),
        ((lambda x: x, lambda r, g: (g,)), "must return a pair"),
        ((lambda x: (x[:2], None), lambda r, g: (g,)), r"has shape \(2,\)"),
        ((lambda x: ([x], None), lambda r, g: (g,)), "is a list"),
        ((lambda x: (x, None), lambda r, g: g), "a tuple with an entry for each of the 1"),
        ((lambda x: (x, None), lambda r, g: (g.sum(),)), r"argument 0 .* must have shape \(3,\)"),
        ((lambda x: (x, None), lambda r, g: (g * 1j,)), "is complex"),
    ],
)
def test_rules_that_do_not_fit(rules, complaint):
    f = zy.custom_vjp(lambda x: x)
    if rules:
        f.defvjp(*rules)
    with pytest.raises(zy.ActivityError, match=complaint):
        zy.grad(lambda x: f(x).sum())(X)


def test_writes_that_a_rule_cannot_account_for_are_refused():
    def doubled(x):
        x *= 2
        return x

    def loss(x, is_outer):
        buffer = np.zeros(3)
        f = zy.custom_jvp((lambda x: np.add(x, 1, out=buffer)) if is_outer else doubled)
        f.defjvp(lambda p, t: (p[0], t[0]))
        return f(x).sum()

    for is_outer in (False, True):
        with pytest.raises(zy.TraceError, match="cannot account for"):
            zy.grad(loss)(X, is_outer)


@each_sine
def test_the_trace_shows_the_rule_and_the_final_program_does_not(sine):
    gradient = zy.grad(lambda x: zy.vmap(sine)(x).sum())
    text = str(zy.code_hlo(gradient, X, optimize=False))
    assert "@zymase.custom_" in text and text.count("func.func private") > 3
    assert "zymase." not in str(zy.code_hlo(gradient, X))
    assert parse_mlir(str(zy.code_hlo(gradient, X))).operation.verify()


def test_jax_gets_the_rule_or_an_error():
    f = jax.grad(jax.grad(jax.grad(zy.to_jax(fast_exp))))
    assert f(0.0) == 8
    with pytest.raises(zy.ActivityError, match="only to order 3"):
        jax.grad(f)(0.0)


def test_a_fixed_point_whose_reverse_rule_is_a_fixed_point():
    @zy.custom_vjp(nondiff_argnums=(0,))
    def fixed_point(f, a, x):
        while abs(f(a, x) - x) > 1e-13:
            x = f(a, x)
        return x

    def fwd(f, a, guess):
        x = fixed_point(f, a, guess)
        return x, (a, x)

    def adjoint_step(f, saved, u):
        a, x, g = saved
        return g + zy.vjp(f, a, x)[1](u)[1]

    def bwd(f, saved, g):
        u = fixed_point(functools.partial(adjoint_step, f), (*saved, g), g)
        return zy.vjp(f, *saved)[1](u)[0], None

    fixed_point.defvjp(fwd, bwd)
    curvature = zy.hessian(lambda a: fixed_point(lambda a, x: (x + a / x) / 2, a, a))
    assert_same(curvature(4.0), np.float64(-1 / 32))
