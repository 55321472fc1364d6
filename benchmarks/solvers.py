"""Derivatives through SciPy, beside plain SciPy, its finite differences, diffrax and optimistix."""

import importlib
import importlib.util
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from scipy import integrate, optimize, sparse
from scipy.sparse.linalg import spsolve

import zymase as zy
from benchmarks.harness import Row, alone, compare, jitted, peak_megabytes, selected, timed

TIGHT = {"rtol": 1e-8, "atol": 1e-10}


def installed(name):
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


def differences(f):
    def gradient(x):
        return np.array([f(x + d) - f(x - d) for d in np.diag(1e-4 * x)]) / (2e-4 * x)

    return gradient


def beside(row, plain, *arguments):
    """Adds the time of the plain function, whose result is not the row's."""
    if row:
        row.steady["one plain call"] = min(timed(plain, arguments)[0] for _ in range(5))
        ratio = row.steady["zymase"] / row.steady["one plain call"]
        row.note = f"{ratio:.2f}× that; {row.note}".strip("; ")
    return row


def predators(t, y, p):
    return [p[0] * y[0] - p[1] * y[0] * y[1], p[3] * y[0] * y[1] - p[2] * y[1]]


def robertson(t, y, k):
    slow, fast, faster = k[0] * y[0], k[2] * y[1] * y[2], k[1] * y[1] ** 2
    return [fast - slow, slow - fast - faster, faster]


def chain(t, y, k):
    """A hundred reactions between fifty species."""
    flux = k[:50] * y - k[50:] * np.roll(y, -1) ** 2
    return np.roll(flux, 1) - flux


def misfit(f, y0, times, method, **tolerances):
    def loss(p):
        found = integrate.solve_ivp(f, (0, times[-1]), y0, method, times, args=(p,), **tolerances)
        return np.sum((found.y - 0.3) ** 2)

    return loss


def with_diffrax(f, y0, times, solver, rtol, atol):
    if not (dx := installed("diffrax")):
        return {}

    def loss(p):
        term, saved = dx.ODETerm(lambda *xs: jnp.asarray(f(*xs))), dx.SaveAt(ts=times)
        steps = dx.PIDController(rtol, atol)
        found = dx.diffeqsolve(
            term,
            getattr(dx, solver)(),
            0,
            times[-1],
            None,
            jnp.array(y0),
            p,
            saveat=saved,
            stepsize_controller=steps,
        )
        return jnp.sum((found.ys - 0.3) ** 2)

    return {"diffrax": jitted(jax.grad(loss))}


def equations():
    p, problem = np.array([1.5, 1, 3, 1]), (predators, [1.0, 1.0], np.linspace(0, 10, 21))
    loss = misfit(*problem, "RK45", **TIGHT)
    yield compare("RK45, 2 states", {"zymase": zy.compile(loss), "scipy": loss}, p)
    contenders = {"zymase": zy.grad(loss), "differences": differences(loss)}
    yield compare(
        "RK45, gradient",
        contenders,
        p,
        peers=with_diffrax(*problem, "Dopri5", **TIGHT),
        tolerance=1e-4,
    )
    small = robertson, [1.0, 0, 0], np.geomspace(1e-2, 1e3, 12), np.array([0.04, 3e7, 1e4])
    rates = np.random.default_rng(0).permutation(np.geomspace(0.1, 1e4, 100))
    large = chain, np.linspace(0.1, 1, 50), np.linspace(1, 10, 10), rates
    for (*problem, k), method in itertools.product((small, large), ("BDF", "Radau", "LSODA")):
        name, loss = (
            f"{method}, gradient in {len(k)} parameters",
            misfit(*problem, method, rtol=1e-6, atol=1e-10),
        )
        peers = (
            with_diffrax(*problem, "Kvaerno5", 1e-6, 1e-10)
            if method == "BDF" and len(k) == 3
            else {}
        )
        yield beside(
            compare(name, {"zymase": zy.grad(loss)}, k, peers=peers, tolerance=1e-3), loss, k
        )
    loss = misfit(*small[:3], "BDF", rtol=1e-6, atol=1e-10)
    yield compare("BDF, Hessian in 3 parameters", {"zymase": zy.hessian(loss)}, small[3])


def compliance(width, height):
    """A cantilever of bilinear elements in plane stress, with a load at one corner."""
    slopes = np.array(
        [
            [[-1 + y, 1 - y, y, -y], [-1 + x, -x, x, 1 - x]]
            for x, y in itertools.product(0.5 + np.array([-1, 1]) / 12**0.5, repeat=2)
        ]
    )
    strains = np.zeros((4, 3, 8))
    strains[:, 0, ::2], strains[:, 1, 1::2] = slopes[:, 0], slopes[:, 1]
    strains[:, 2, ::2], strains[:, 2, 1::2] = slopes[:, 1], slopes[:, 0]
    element = (
        np.sum(strains.mT @ np.array([[1, 0.3, 0], [0.3, 1, 0], [0, 0, 0.35]]) @ strains, 0) / 4
    )
    nodes = np.arange((width + 1) * (height + 1)).reshape(width + 1, height + 1)
    corners = np.stack([nodes[:-1, :-1], nodes[1:, :-1], nodes[1:, 1:], nodes[:-1, 1:]], -1)
    freedoms = (2 * corners[..., None] + [0, 1]).reshape(-1, 8)
    rows, columns = np.repeat(freedoms, 8, 1).ravel(), np.tile(freedoms, 8).ravel()
    free, load = np.arange(2 * height + 2, 2 * nodes.size), np.zeros(2 * nodes.size)
    load[-1] = 1

    def energy(density):
        entries = np.outer(1e-3 + density**3, element).ravel()
        stiffness = sparse.coo_matrix((entries, (rows, columns))).tocsc()
        return load[free] @ spsolve(stiffness[free][:, free], load[free])

    return energy


def design():
    """The densities alternate, since the factors of the latest matrix are kept."""
    if not selected(name := "compliance of 200×100 elements, gradient"):
        return None
    energy, row = compliance(200, 100), Row(name)
    gradient, densities = zy.grad(energy), np.random.default_rng(0).uniform(0.3, 1, (6, 20_000))
    row.first["zymase"] = timed(gradient, [densities[0]])[0]
    row.steady["zymase"] = min(timed(gradient, [x])[0] for x in densities[1:])
    return beside(row, energy, densities[0])


def anomaly(mean):
    return optimize.brentq(lambda x: x - 0.6 * np.sin(x) - mean, 0, 7)


def with_optimistix():
    if not (ox := installed("optimistix")):
        return {}

    def solve(mean):
        solver, options = ox.Newton(1e-12, 1e-12), {"lower": 0, "upper": 7}
        return ox.root_find(
            lambda x, _: x - 0.6 * jnp.sin(x) - mean, solver, mean, options=options
        ).value

    return {"optimistix": jitted(jax.vmap(solve))}


def diffusion(size):
    """The seconds and megabytes that the gradient of a large implicit solution takes."""

    def residual(u, source):
        return 2.1 * u - np.roll(u, 1) - np.roll(u, -1) + u**3 - source

    @zy.implicit(residual)
    def solve(u, source):
        for _ in range(300):
            u = u - 0.2 * residual(u, source)
        return u

    gradient = zy.grad(lambda source: np.sum(solve(np.zeros(size), source) ** 2))
    sources = np.random.default_rng(0).uniform(size=(2, size))
    return [timed(gradient, [x])[0] for x in sources], peak_megabytes()


def rows():
    yield from equations()
    yield design()
    contenders = {
        "zymase": zy.vmap(anomaly),
        "scipy": lambda means: np.array([*map(anomaly, means)]),
    }
    yield compare(
        "brentq for 10,000 parameters",
        contenders,
        np.linspace(0.1, 6, 10_000),
        peers=with_optimistix(),
    )
    if selected(name := "`implicit` with 100,000 unknowns, gradient"):
        (first, steady), peak = alone(diffusion, 100_000)
        yield Row(name, {"zymase": steady}, {"zymase": first}, f"peak memory {peak:.0f} MB")
