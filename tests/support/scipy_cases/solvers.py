import math

import numpy as np
from scipy import integrate as si
from scipy import optimize as so

from support.scipy_cases import cases_of

CASES = []
integrate = cases_of("integrate", CASES, value_tolerance=1e-7)
TIGHT = {"rtol": 1e-10, "atol": 1e-12}
TIMES = np.linspace(0, 2, 5)


def predators(t, y, a, b):
    return [a * y[0] - y[0] * y[1] + np.sin(t), y[0] * y[1] - b * y[1]]


def ivp(method, **options):
    return lambda p: si.solve_ivp(
        predators, (0, 2), [1, p[2]], method, args=(p[0], p[1]), **TIGHT | options
    ).y[:, -2 if "t_eval" in options else -1]


integrate("solve_ivp", ivp("RK45"), deep=True)
integrate("solve_ivp", ivp("RK23", t_eval=TIMES, rtol=1e-8))
integrate("solve_ivp", ivp("DOP853", t_eval=TIMES))
integrate("solve_ivp", ivp("Radau", t_eval=TIMES), deep=True)
integrate("solve_ivp", ivp("BDF", rtol=1e-9), tolerance=1e-4)
integrate("solve_ivp", ivp("LSODA"))
integrate(
    "solve_ivp",
    lambda p: (
        si.solve_ivp(lambda t, y: (1j * p[0] - t) * y, (p[2], p[1]), [1 + 0j], **TIGHT)
        .y[0, -1]
        .imag
    ),
)
integrate(
    "odeint",
    lambda p: si.odeint(lambda y, t: predators(t, y, *p[:2]), [1, 1], TIMES * p[2], **TIGHT),
)


@integrate("solve_ivp", deep=True)
def fall_to_the_ground(p):
    def height(t, y):
        return y[0] - p[2]

    height.terminal = True
    found = si.solve_ivp(
        lambda t, y: [y[1], -p[0] - 0.1 * y[1]], (0, 9), [p[1], 1], events=height, **TIGHT
    )
    return np.concatenate([found.t_events[0], found.y_events[0][0], found.t[-1:], found.y[:, -1]])


@integrate("solve_ivp")
def dense_output(p):
    found = si.solve_ivp(predators, (0, 2), [1, 1], args=p[:2], dense_output=True, **TIGHT)
    return found.sol(np.array([1.5, p[2]])) + found.sol(1.0)[:, None]


@integrate("solve_bvp")
def boundary_values(p):
    def ends(left, right, k):
        return np.array([left[0], right[0] - p[1], left[1] - 1])

    x = np.linspace(0, 1 + p[2], 8)
    found = si.solve_bvp(
        lambda x, y, k: np.vstack([y[1], k[0] - p[0] * np.sin(y[0])]),
        ends,
        x,
        np.zeros((2, 8)),
        [1.0],
        tol=1e-8,
    )
    return np.concatenate([found.p, found.sol(0.6), found.y[:, -1]])


integrate("quad", lambda p: si.quad(lambda t: math.exp(-p[0] * t * t), p[2], p[1])[0], deep=True)
integrate(
    "quad",
    lambda p: si.quad(lambda t, a: t ** p[1] * np.exp(-a * t), 0, np.inf, (p[0],), epsabs=1e-12)[0],
)
integrate("quad", lambda p: si.quad(lambda t: 1 / (p[0] + t * t), -np.inf, np.inf)[0])
integrate(
    "quad",
    lambda p: si.quad(
        lambda t: 1 / np.sqrt(np.cos(t) - np.cos(p[1])), 0, p[1], epsabs=1e-11, epsrel=1e-11
    )[0],
    tolerance=1e-4,
)
integrate("quad", lambda p: si.quad(lambda t: p[0] if t < p[2] else t, p[1], 0, points=[p[2]])[0])
integrate(
    "quad", lambda p: si.quad(lambda t: np.exp(p[0] * t), 0, 1, weight="cos", wvar=9 * p[1])[0]
)
integrate("quad_vec", lambda p: si.quad_vec(lambda t: np.sin(p * t), 0, p[0])[0])
integrate(
    "dblquad",
    lambda p: si.dblquad(lambda y, x: np.exp(p[0] * x * y), 0, p[1], 0, lambda x: p[2] * x)[0],
)
integrate(
    "nquad",
    lambda p: si.nquad(lambda x, y: np.cos(p[0] * x + y), [lambda y: (0, y * p[1]), (0, 1)])[0],
)
integrate(
    "tplquad",
    lambda p: si.tplquad(
        lambda z, y, x: p[0] * x + y * z, 0, 1, 0, lambda x: x, 0, lambda x, y: p[1] * x + y
    )[0],
)
integrate("fixed_quad", lambda p: si.fixed_quad(lambda t: np.exp(p[0] * t), 0, p[1], n=8)[0])
integrate(
    "simpson trapezoid cumulative_trapezoid",
    lambda p: si.simpson(p) + si.trapezoid(p**2) + si.cumulative_trapezoid(p),
)

optimize = cases_of("optimize", CASES, value_tolerance=1e-6, tolerance=1e-4)


def kepler(x, p):
    return x - p[2] * np.sin(x) - p[0]


def pair(x, p):
    return [x[0] ** 3 + 2 * x[0] + x[1] - p[0], x[1] - p[1] * np.cos(x[0])]


def bowl(x, p):
    return (x[0] - p[0]) ** 2 + p[1] * (x[1] - x[0] ** 2) ** 2 + p[2] * np.cosh(x[1])


def bowl_slope(x, p):
    gap = 2 * p[1] * (x[1] - x[0] ** 2)
    return np.array([2 * (x[0] - p[0]) - 2 * x[0] * gap, gap + p[2] * np.sinh(x[1])])


def both(found):
    return np.append(found.x, found.fun)


optimize("brentq", lambda p: so.brentq(kepler, 0, 3, (p,)), deep=True, value_tolerance=1e-15)
optimize("bisect", lambda p: so.bisect(kepler, 0, 3, (p,)), value_tolerance=1e-15)
optimize(
    "brenth ridder toms748",
    lambda p: (
        so.brenth(kepler, 0, 3, (p,))
        + so.ridder(kepler, 0, 3, (p,))
        + so.toms748(kepler, 0, 3, (p,))
    ),
)
optimize("newton", lambda p: so.newton(kepler, 1.0, args=(p,), tol=1e-13, full_output=True)[1].root)
optimize("newton", lambda p: so.newton(lambda x: x**3 - p, np.ones(3), lambda x: 3 * x * x))
optimize("root_scalar", lambda p: so.root_scalar(kepler, (p,), bracket=(0, 3)).root)
optimize("fsolve", lambda p: so.fsolve(pair, [-1.0, 1], (p,), xtol=1e-12), deep=True)
optimize("root", lambda p: so.root(pair, [-1.0, 1], (p,), "lm", tol=1e-13).x)
optimize(
    "newton_krylov broyden1 anderson",
    lambda p: sum(
        f(lambda x: x + 0.1 * x**3 - p, np.ones(3), f_tol=1e-11)
        for f in (so.newton_krylov, so.broyden1, so.anderson)
    ),
)
optimize("fixed_point", lambda p: so.fixed_point(lambda x: np.cos(p * x), np.ones(3), xtol=1e-13))
optimize(
    "minimize",
    lambda p: both(so.minimize(bowl, [0, 0], (p,), jac=bowl_slope, tol=1e-10)),
    deep=True,
)
optimize(
    "minimize",
    lambda p: both(
        so.minimize(
            lambda x: (bowl(x, p), bowl_slope(x, p)),
            [0, 0],
            jac=True,
            bounds=[(0, p[2]), (None, 5)],
            tol=1e-15,
        )
    ),
)
optimize(
    "minimize",
    lambda p: both(
        so.minimize(
            bowl,
            [0, 0],
            (p,),
            "SLSQP",
            bowl_slope,
            constraints=[
                {"type": "ineq", "fun": lambda x: p[2] ** 2 - x @ x, "jac": lambda x: -2 * x},
                {"type": "ineq", "fun": lambda x: x[0] + 5},
            ],
            tol=1e-15,
        )
    ),
    deep=True,
)
optimize(
    "minimize",
    lambda p: both(
        so.minimize(
            bowl,
            [0, 0],
            (p,),
            "SLSQP",
            bowl_slope,
            constraints=so.LinearConstraint([[1, 1]], p[1], p[1]),
            bounds=so.Bounds(0, 0.75),
            tol=1e-15,
        )
    ),
)
optimize(
    "minimize",
    lambda p: (
        so.minimize(
            bowl,
            [0, 0],
            (p,),
            "SLSQP",
            constraints=so.NonlinearConstraint(lambda x: x[0] * p[1] + x[1] ** 2, 2, 3),
            tol=1e-14,
        ).fun
    ),
)
optimize(
    "minimize_scalar", lambda p: so.minimize_scalar(lambda x: np.cosh(x - p[0]) + p[1] * x * x).fun
)
optimize(
    "fminbound fmin_bfgs fmin_l_bfgs_b",
    lambda p: (
        so.fminbound(lambda x: (x - p[0]) ** 2, 0, 1)
        + so.fmin_bfgs(bowl, [0, 0], bowl_slope, (p,), 1e-10, disp=False)
        + so.fmin_l_bfgs_b(bowl, [0.0, 0], bowl_slope, (p,), factr=1)[1]
    ),
)
optimize(
    "differential_evolution",
    lambda p: so.differential_evolution(bowl, [(0, 1), (0, 1)], (p,), rng=1, popsize=5).fun,
)

X = np.linspace(0, 2, 9)
Y = np.exp(-X) + 0.05 * np.cos(7 * X)
EXACT = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}
DESIGN = np.vander(X, 3)


def decay(x, height, rate):
    return height * np.exp(-rate * x)


def decay_slopes(x, height, rate):
    return np.stack([np.exp(-rate * x), -x * decay(x, height, rate)], 1)


@optimize("least_squares", tolerance=1e-3)
def robust_fit(p):
    found = so.least_squares(
        lambda c: decay(X, *c) - p[0] * Y,
        [0.1, 1],
        lambda c: decay_slopes(X, *c),
        ([0, 0], [p[2], 9]),
        loss="soft_l1",
        f_scale=p[2],
        **EXACT,
    )
    return np.concatenate([found.x, found.fun, [found.cost]])


@optimize("curve_fit", deep=True)
def fit_with_covariance(p):
    best, covariance = so.curve_fit(
        decay, X * p[0], Y + p[2] * X / 9, sigma=1 + p[1] * X, jac=decay_slopes, **EXACT
    )
    return np.append(best, 100 * covariance)


optimize(
    "leastsq",
    lambda p: so.leastsq(
        lambda c: decay(X, *c) - Y ** p[0],
        [1, 1],
        Dfun=lambda c: decay_slopes(X, *c),
        ftol=1e-15,
        xtol=1e-15,
    )[0],
)
optimize("nnls", lambda p: np.append(*so.nnls(DESIGN * p, 2 - Y ** p[0])))
optimize("lsq_linear", lambda p: so.lsq_linear(DESIGN * p, Y, (-p[2], 9), "bvls").x)
optimize(
    "linprog",
    lambda p: both(
        so.linprog([-1, -p[0], 1], [[1, 2, 0], [3, p[1], 0]], [4, 6], [[1, 0, -1]], [p[2]])
    ),
)


@optimize("minimize brentq", tolerance=1e-3)
def solvers_in_solvers(p):
    def quantile(rate):
        return so.brentq(lambda b: si.quad(lambda t: np.exp(-rate * t), 0, b)[0] - p[2], 0, 5)

    return so.minimize(
        lambda x: (quantile(x[0]) - p[0]) ** 2 + p[1] * x[0] ** 2, [0.1], bounds=[(0, 1)], tol=1e-13
    ).fun


@integrate("odeint", tolerance=1e-3, value_tolerance=1e-6)
def dose_and_thermostat(p):
    def slopes(y, t):
        return [(p[0] if t < p[1] else 0) - y[0], 1 - y[1] if y[1] < p[2] else 2]

    return si.odeint(slopes, [0, 0], [0, 2], **TIGHT)[-1]


integrate(
    "quad",
    lambda p: si.quad(lambda t: t * p[1] if t < p[0] else p[2], 0, 2, epsabs=1e-12, limit=200)[0],
    tolerance=1e-4,
)
