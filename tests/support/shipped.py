"""Functions that stored pickles name. Do not rename them."""

import numpy as np

import zymase as zy


def energy(x):
    return np.sum(x**4) if x[0] > 0 else np.sum(x**2)


def residual(x, a):
    return x**3 - a


def cube_root(guess, a):
    return a ** (1 / 3)


def doubled(tangent, result, x):
    return 2 * np.sum(tangent)


@zy.compile(fast_math=True)
def decorated(x):
    return energy(x)


class Model:
    def __init__(self, scale):
        self.scale, self.slope = scale, zy.grad(self.loss)

    @zy.compile
    def loss(self, x):
        return self.scale * energy(x)


def made():
    """Each takes a vector."""
    ruled = zy.custom_jvp(energy)
    ruled.defjvps(doubled)
    return {
        "compile": zy.compile(energy, native=False),
        "decorated": decorated,
        "nested": zy.compile(zy.jacobian(zy.grad(decorated), mode=zy.Forward)),
        "value_and_grad": zy.value_and_grad(energy),
        "hessian": zy.hessian(energy),
        "laplacian": zy.laplacian(energy),
        "vmap": zy.vmap(np.sin),
        "sparse": zy.sparse_hessian(energy),
        "method": Model(2.0).loss,
        "held": Model(3.0).slope,
        "rule": ruled,
        "implicit": zy.grad(zy.implicit(residual)(cube_root), 1),
        "stablehlo": zy.from_stablehlo(zy.to_stablehlo(energy, np.ones(2))),
    }
