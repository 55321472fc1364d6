"""Differential operators of networks, as people write them, under zymase and under JAX."""

import jax
import jax.numpy as jnp
from jax.experimental.jet import jet

from benchmarks.harness import jitted
from benchmarks.models import ACTIVATIONS, layers, normal
from benchmarks.nested import high_order, laplacians, many_jvps, net, poisson, row, with_folx

SILU = net("silu")


def scalar_net(np):
    network = SILU(np)
    return lambda parameters, x: network(parameters, x)[0]


def training(residual):
    """The gradient in the parameters of the mean square of `residual(np, ad, u, x)`."""

    def source(np, ad):
        network = scalar_net(np)

        def loss(parameters, points):
            u = lambda x: network(parameters, x)
            return np.mean(ad.vmap(lambda x: residual(np, ad, u, x))(points) ** 2)

        return ad.grad(loss)

    return source


def diffusion(np, ad, u, x):
    a = np.eye(len(x)) + np.outer(np.sin(x), np.sin(x))
    return np.trace(a @ ad.hessian(u)(x)) - x @ ad.grad(u)(x)


def biharmonic(np, ad, u, x):
    laplacian = lambda f: lambda x: np.trace(ad.hessian(f)(x))
    return laplacian(laplacian(u))(x) - np.sum(np.sin(x))


def vorticity(np, ad, u, point):
    psi = lambda x, y, t: u(np.array([x, y, t]))
    d = ad.grad
    w = lambda *at: -d(d(psi, 0), 0)(*at) - d(d(psi, 1), 1)(*at)
    at = point[0], point[1], point[2]
    carried = d(psi, 1)(*at) * d(w, 0)(*at) - d(psi, 0)(*at) * d(w, 1)(*at)
    return d(w, 2)(*at) + carried - 0.01 * (d(d(w, 0), 0)(*at) + d(d(w, 1), 1)(*at))


def momentum(np, ad, u, point):
    psi = lambda x, y, t: u(np.array([x, y, t]))
    d, at = ad.grad, (point[0], point[1], point[2])
    a, b = d(psi, 1), lambda *at: -d(psi, 0)(*at)

    def balance(f):
        viscous = d(d(f, 0), 0)(*at) + d(d(f, 1), 1)(*at)
        return d(f, 2)(*at) + a(*at) * d(f, 0)(*at) + b(*at) * d(f, 1)(*at) - 0.01 * viscous

    return np.array([balance(a), balance(b)])


def lagrangian(np, ad, u, state):
    q, v = state[: len(state) // 2], state[len(state) // 2 :]
    energy = lambda q, v: u(np.concatenate([q, v])) + v @ v
    forces = ad.grad(energy, 0)(q, v) - ad.jacobian(ad.grad(energy, 1), 0)(q, v) @ v
    return np.linalg.solve(ad.hessian(energy, 1)(q, v), forces)


def local_energy(np, ad):
    network = SILU(np)

    def log_psi(parameters, x):
        r = x.reshape(-1, 3)
        features = np.concatenate([r, np.broadcast_to(r.mean(0), r.shape)], 1)
        envelope = np.exp(-np.sqrt(np.sum(r**2, 1, keepdims=True)))
        return np.linalg.slogdet(network(parameters, features) * envelope)[1]

    def at(parameters, x):
        f = lambda x: log_psi(parameters, x)
        whole = np.trace(ad.hessian(f)(x)) if hasattr(ad, "hessian") else ad.laplacian(f)(x)
        return -0.5 * (whole + np.sum(ad.grad(f)(x) ** 2))

    return ad.vmap(at, (None, 0))


def slope_of_diagonal(np, ad):
    def job(w, y):
        layer = lambda y: ACTIVATIONS["softplus"](np, w @ y)
        diagonal = lambda y: np.diag(ad.jacobian(layer)(y).reshape(y.size, y.size))
        return ad.jacobian(diagonal)(y)

    return job


def with_jet(order, summed):
    """Taylor mode along each axis."""
    network = scalar_net(jnp)

    def at(parameters, x):
        def along(v):
            series = [v, *[jnp.zeros_like(v)] * (order - 1)]
            return jet(lambda x: network(parameters, x), (x,), (series,))[1][-1]

        return jax.vmap(along)(jnp.eye(len(x))).sum()

    job = at if summed else lambda parameters, t: at(parameters, t[None])
    return lambda _: {"jet": jitted(jax.vmap(job, (None, 0)))}


def plain_gradient(activation):
    def source(np, ad):
        def loss(parameters, x):
            for weight, bias in parameters:
                x = activation(np, x @ weight + bias)
            return np.mean(x**2)

        return ad.grad(loss)

    return source


def leaky(np, z):
    return np.where(z > 0, z, 0.1 * z)


def rows():
    def of_net(name, source, sizes, count, peers=()):
        label = f"{name}, silu {'-'.join(map(str, sizes))}, {count} points"
        return row(label, source, layers(*sizes), normal(count, sizes[0]), peers=peers)

    name = "Jacobian of the diagonal of a softplus layer's Jacobian, 24×20"
    yield row(name, slope_of_diagonal, normal(24, 24) / 5, normal(24, 20), peers=())
    yield of_net(
        "Laplacian", laplacians(SILU), (12, 80, 80, 80, 1), 256, (with_folx, with_jet(2, True))
    )
    yield of_net("Poisson gradient", poisson(SILU), (6, 64, 64, 64, 1), 256, (with_folx,))
    yield of_net("trace(A @ H) - x @ g gradient", training(diffusion), (8, 64, 64, 64, 1), 256)
    yield of_net("biharmonic gradient", training(biharmonic), (3, 48, 48, 48, 1), 256)
    yield of_net("stream function gradient, momentum", training(momentum), (3, 40, 40, 40, 1), 512)
    yield of_net("stream function gradient, vorticity", training(vorticity), (3, 40, 40, 1), 256)
    yield of_net("Lagrangian gradient", training(lagrangian), (8, 64, 64, 1), 256)
    name, orbitals = "local energy of 6 electrons, silu 6-48-48-6, 128 points", layers(6, 48, 48, 6)
    yield row(name, local_energy, orbitals, normal(128, 18), peers=(with_folx,))
    name, sizes = "sixth derivative, silu 1-64-64-64-1, 512 points", layers(1, 64, 64, 64, 1)
    yield row(name, high_order(SILU, 6), sizes, normal(512), peers=(with_jet(6, False),))
    name, sizes = "24 sibling jvp calls, silu 512-512-512-512", layers(512, 512, 512, 512)
    yield row(name, many_jvps(SILU), sizes, normal(512), normal(24, 512), peers=())
    name, one = "one Hessian, silu 9-64-64-64-1", lambda np, ad: ad.hessian(scalar_net(np), 1)
    yield row(name, one, layers(9, 64, 64, 64, 1), normal(9), peers=())
    yield of_net("plain gradient", plain_gradient(ACTIVATIONS["silu"]), (16, 96, 96, 96, 1), 512)
    name, sizes = "plain gradient, np.where 16-96-96-96-1, 512 points", layers(16, 96, 96, 96, 1)
    yield row(name, plain_gradient(leaky), sizes, normal(512, 16), peers=())
