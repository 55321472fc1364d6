"""Many ways to write the same differential operator."""

import itertools

import numpy as np

import zymase as zy


def network(parameters, x):
    for weight in parameters[:-1]:
        z = x @ weight
        x = z / (1 + np.exp(-z))
    return x @ parameters[-1]


def axes(x):
    return np.eye(len(x))


INPUTS = {
    "whole": lambda x: x,
    "restacked": lambda x: np.array([x[i] for i in range(len(x))]),
    "joined": lambda x: np.concatenate([x[:1], x[1:]]),
}
HESSIANS = {
    "hessian": zy.hessian,
    "jacobian of grad": lambda f: zy.jacobian(zy.grad(f)),
    "jacobian twice": lambda f: zy.jacobian(zy.jacobian(f, mode=zy.Forward)),
}
READINGS = {
    "trace": lambda h, w: np.trace(h),
    "scaled": lambda h, w: 2 * np.trace(0.5 * h),
    "weighted": lambda h, w: np.sum(w * np.diag(h)),
    "dot": lambda h, w: np.diagonal(h) @ w,
    "einsum": lambda h, w: np.einsum("ii,i", h, w),
    "masked": lambda h, w: np.sum(h * np.eye(len(h))),
    "product": lambda h, w: np.trace(np.diag(w) @ h),
    "symmetrised": lambda h, w: np.trace(h + h.T) / 2,
    "terms": lambda h, w: sum(w[i] * h[i, i] for i in range(len(h))),
    "mean": lambda h, w: -np.mean(-np.diag(h)) * len(h),
}
"""Each is the trace, since the weights `w` are ones at run time."""


def _along(f, v):
    return lambda x: zy.jvp(f, (x,), (v,))[1]


def _part(f, i):
    return lambda x: zy.grad(f)(x)[i]


def _scalars(f, x, w):
    g = lambda *xs: f(np.array(xs))
    return sum(zy.grad(zy.grad(g, i), i)(*x) for i in range(len(x)))


WITHOUT_A_HESSIAN = {
    "laplacian": lambda f, x, w: zy.laplacian(f)(x),
    "jvps": lambda f, x, w: sum(_along(_along(f, v), v)(x) for v in axes(x)),
    "mapped jvps": lambda f, x, w: zy.vmap(lambda v: _along(_along(f, v), v)(x))(axes(x)).sum(),
    "parts of grads": lambda f, x, w: sum(w[i] * _part(_part(f, i), i)(x) for i in range(len(x))),
    "scalar arguments": _scalars,
}


def laplacians():
    """By name, functions of `(f, x, w)`."""
    found = dict(WITHOUT_A_HESSIAN)
    for a, b, c in itertools.product(INPUTS, HESSIANS, READINGS):

        def spelt(f, x, w, a=a, b=b, c=c):
            return READINGS[c](HESSIANS[b](lambda x: f(INPUTS[a](x)))(x), w)

        found[f"{a}, {b}, {c}"] = spelt
    return found


def over_points(operator):
    def job(parameters, points, w):
        return zy.vmap(lambda x: operator(lambda x: network(parameters, x), x, w))(points)

    return job


def trained(operator):
    return zy.grad(lambda *arguments: np.sum(over_points(operator)(*arguments) ** 2))


def example(inputs=4, width=48, points=16):
    rng = np.random.default_rng(0)
    shapes = [(inputs, width), (width, width), (width, width), (width,)]
    parameters = [rng.normal(size=shape) / shape[0] ** 0.5 for shape in shapes]
    return parameters, rng.normal(size=(points, inputs)), np.ones(inputs)
