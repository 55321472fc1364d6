"""Random nested derivatives of random functions: the optimising passes change no answer."""

import numpy as np
import pytest

import zymase as zy
from zymase.ir import pipeline
from zymase.ir.autodiff.plan import jacobians
from zymase.ir.autodiff.wide import layers, sweeps
from zymase.ir.interpret import interpret
from zymase.ir.verify import verify

N = 6


def rolled(x, w):
    y = x
    for i in range(9):
        y = 0.9 * y + 0.1 * np.sin(w @ y + x[i % N])
    return y


def pair_forces(points):
    gaps = points[:, None] - points
    return np.sum(gaps * np.exp(-np.sum(gaps**2, axis=-1, keepdims=True)), axis=1)


def along_edges(x, heads):
    y = x * x
    np.add.at(y, heads // 2, np.sin(x[heads] - x))
    return y


STEPS = [
    lambda x, w: np.tanh(x @ w),
    lambda x, w: x + np.sin(w @ x),
    lambda x, w: x / (1 + np.exp(-x)),
    lambda x, w: np.where(x > 0.1, np.sqrt(x), x * x),
    lambda x, w: np.where(x > 0, x, np.expm1(x)),
    lambda x, w: np.maximum(x, 0.2) * x[::-1],
    lambda x, w: np.concatenate([x[1:] * x[:-1], np.cos(x[:1])]),
    lambda x, w: np.sin(w[:2, :2] @ x.reshape(2, 3)).ravel(),
    lambda x, w: np.tanh(x.reshape(3, 2) @ x.reshape(2, 3))[:2].ravel(),
    lambda x, w: np.sum(np.exp(-((x[:, None] - x) ** 2)), axis=1) / N,
    lambda x, w: (x - np.mean(x)) / np.sqrt(1 + x @ x),
    lambda x, w: x[np.array([0, 0, 3, 5, 4, 1])] * w[0],
    lambda x, w: np.diag(np.outer(x, np.cos(x)) @ w),
    lambda x, w: np.linalg.solve(w + np.diag(6 + np.sin(x)), x) * 6,
    lambda x, w: np.sum(np.sin(x)[:, None, None] * w[None, :2].transpose(2, 1, 0), axis=(1, 2)),
    lambda x, w: x * zy.ignore_derivatives(np.cos(x)) + np.max(x) * 0.3,
    lambda x, w: np.abs(np.exp(1j * x) + x[::-1]) - 1,
    lambda x, w: np.cumsum(x) * x / N,
    lambda x, w: np.sum(np.tanh(np.sin(x)[:, None] * w[0]) @ w, axis=1),
    lambda x, w: np.fft.irfft(np.fft.rfft(np.sin(x)) * w[0, :4]),
    lambda x, w: zy.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, np.sin(s[1]) * x), (0, x))[
        1
    ],
    lambda x, w: np.sin(x) if x[0] > 0 else x * x[::-1],
    lambda x, w: rolled(x, w),
    lambda x, w: np.tanh(x.reshape(2, 3) @ w[:3, :3]).ravel(),
    lambda x, w: np.prod(np.cos(x.reshape(2, 3)), axis=0)[np.arange(N) % 3],
    lambda x, w: np.where(x @ w > 0, x @ w, 0) ** 2 @ w + x,
    lambda x, w: pair_forces(x.reshape(3, 2)).ravel(),
    lambda x, w: along_edges(x, np.argsort(w[0])),
    lambda x, w: np.pad(np.sin(x[::2]), (1, 2)) + np.roll(x, 2) * x,
]


def total(f):
    return lambda x: np.sum(np.sin(f(x)))


def unmixed(f):
    return lambda x: np.diagonal(zy.hessian(f)(x), axis1=1, axis2=2)


def written_out(h, other, sign):
    return other - h[0, 0] - (h[2, 2] + h[3, 3] if sign > 0 else h[2, 2] - h[3, 3])


DERIVATIVES = [
    lambda f: zy.grad(total(f)),
    lambda f: lambda x: zy.jvp(f, (x,), (np.cos(x),))[1],
    lambda f: lambda x: np.diag(zy.jacobian(f)(x)),
    lambda f: lambda x: np.diag(zy.jacobian(f, mode=zy.Reverse)(x)),
    lambda f: lambda x: zy.jacobian(f)(x) @ x,
    lambda f: lambda x: zy.jacobian(f)(x)[:, 2] + zy.jacobian(f, mode=zy.Reverse)(x)[1, ::-1],
    lambda f: lambda x: zy.jacobian(f, chunk=4)(x)[1:3, ::2].ravel(),
    lambda f: lambda x: x * zy.grad(total(f))(x)[3],
    lambda f: lambda x: zy.vmap(zy.grad(lambda t: total(f)(x * t)))(x),
    lambda f: lambda x: sum(zy.jvp(f, (x,), (e,))[1] ** 2 for e in np.eye(N)[[4, 1, 2]]),
    lambda f: lambda x: zy.vjp(f, x)[1](x)[0] * zy.vjp(f, x)[1](np.cos(x))[0],
    lambda f: zy.grad(lambda t: np.sum(zy.vmap(lambda s: total(f)(np.cos(s * np.arange(N))))(t))),
    lambda f: lambda x: zy.vmap(zy.grad(total(f)))(np.outer(np.cos(x), x))[:, 1],
]
SECOND_DERIVATIVES = [
    lambda f: zy.laplacian(f),
    lambda f: lambda x: x * np.trace(zy.hessian(total(f))(x)),
    lambda f: lambda x: x * np.trace(zy.hessian(total(f))(x)[1:4, 1:4]),
    lambda f: lambda x: x * np.trace(zy.hessian(total(f))(x), 1),
    lambda f: lambda x: np.diag(zy.jacobian(zy.grad(total(f)))(x)),
    lambda f: lambda x: np.sum(unmixed(f)(x), axis=0),
    lambda f: lambda x: np.concatenate([zy.laplacian(lambda y: f(y)[:2])(x)] * 3),
    lambda f: lambda x: zy.vmap(zy.laplacian(total(f)))(np.outer(np.cos(x), x)),
    lambda f: lambda x: zy.hessian(total(f))(x)[np.arange(N), np.array([0, 1, 2, 2, 4, 0])],
    lambda f: lambda x: np.einsum("bii->b", zy.vmap(zy.hessian(total(f)))(np.outer(np.cos(x), x))),
    lambda f: lambda x: x * written_out(zy.hessian(total(f))(x), x[0], 1),
    lambda f: lambda x: x * written_out(zy.hessian(total(f))(x), x[0], -1),
]


def random_program(seed):
    rng = np.random.default_rng(seed)
    steps = [STEPS[n] for n in rng.integers(len(STEPS), size=rng.integers(1, 4))]
    first = (DERIVATIVES + SECOND_DERIVATIVES)[seed % len(DERIVATIVES + SECOND_DERIVATIVES)]
    nest = [first, DERIVATIVES[rng.integers(len(DERIVATIVES))]][:: rng.choice([1, -1])]

    def program(x, w):
        def f(x):
            for step in steps:
                x = step(x, w)
            return x

        for derivative in nest:
            f = derivative(f)
        return f(x)

    return program, [rng.standard_normal(N), rng.standard_normal((N, N)) / 2]


@pytest.mark.parametrize("seed", range(75))
def test_optimised_equals_unoptimised(seed, monkeypatch):
    if seed % 3:  # Compress and chunk even at this size.
        monkeypatch.setattr(jacobians, "_FEWEST_COMPRESSED", 2)
        monkeypatch.setattr(jacobians, "_COST_OF_A_MOVE", 0)
    if seed % 2:  # Keep tangents in layers, and scatter them.
        monkeypatch.setattr(layers, "_SHARE_OF_WIDTH", seed % 4)
        monkeypatch.setattr(layers, "_COST_OF_A_SCATTER", 0)
    if seed % 7 == 1:
        monkeypatch.setattr(sweeps, "MEMORY_BUDGET", 600)
    program, arguments = random_program(seed)
    traced = zy.code_hlo(program, *arguments, optimize=False).main
    optimised = pipeline.OPTIMIZED(traced)
    verify(optimised)
    (expected,) = interpret(pipeline.MINIMAL(traced), arguments)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(interpret(optimised, arguments)[0], expected, 1e-8, 1e-9)
