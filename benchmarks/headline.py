"""The README's model and its gradient. `python -m benchmarks.headline OUT.svg` draws them."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit

import zymase as zy
from benchmarks.harness import compare, duration, jitted, machine, warm_up


def misfit(logits, measured):
    conductivity, u = expit(logits), np.zeros(len(measured))
    u[0] = 1
    for _ in range(2000):
        u[1:-1] += 0.4 * np.diff(conductivity * np.diff(u))
    return np.sum((u - measured) ** 2)


def for_numba(logits, measured):
    conductivity, u = 1 / (1 + np.exp(-logits)), np.zeros(len(measured))
    u[0], flux = 1, np.empty(len(logits))
    for _ in range(2000):
        for i in range(len(flux)):
            flux[i] = conductivity[i] * (u[i + 1] - u[i])
        for i in range(1, len(flux)):
            u[i] += 0.4 * (flux[i] - flux[i - 1])
    return np.sum((u - measured) ** 2)


def for_jax(logits, measured):
    conductivity = jax.nn.sigmoid(logits)
    step = lambda _, u: u + jnp.pad(0.4 * jnp.diff(conductivity * jnp.diff(u)), 1)
    u = jax.lax.fori_loop(0, 2000, step, jnp.zeros(len(measured)).at[0].set(1))
    return jnp.sum((u - measured) ** 2)


def by_differences(f):
    def gradient(x, measured):
        steps = 1e-6 * np.eye(len(x))
        return (np.array([f(x + step, measured) for step in steps]) - f(x, measured)) / 1e-6

    return gradient


def rows():
    import numba

    arguments, ported = (np.sin(np.arange(100.0)), np.linspace(1, 0, 101)), numba.njit(for_numba)
    values = {
        "zymase": zy.compile(misfit),
        "jax": jitted(for_jax),
        "Numba": ported,
        "NumPy": misfit,
    }
    yield compare("value", values, *arguments)
    gradients = {"zymase": zy.grad(misfit), "jax": jitted(jax.grad(for_jax))}
    gradients |= {"Numba": by_differences(ported), "NumPy": by_differences(misfit)}
    yield compare("gradient in 100 parameters", gradients, *arguments, tolerance=1e-4)


def draw(path):
    import matplotlib.pyplot as plt

    labels = {"jax": "JAX, rewritten", "Numba": "Numba, rewritten", "zymase": "zymase, unchanged"}
    figure, panels = plt.subplots(1, 2, figsize=(9, 2.3), layout="constrained", sharey=True)
    for row, axes in zip(rows(), panels):
        names, times = [labels.get(who, who) for who in row.steady], [*row.steady.values()]
        texts = [
            duration(t) + ", by differences" * (who[0] == "N" and row.name != "value")
            for who, t in row.steady.items()
        ]
        axes.bar_label(
            axes.barh(names, times, color=["#0072b2", *["#999999"] * 3]), texts, padding=3
        )
        axes.set(xscale="log", xlim=(2e-5, 2e4), ylim=(3.6, -0.6), title=f"Time for the {row.name}")
        axes.set_xlabel("seconds")
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    warm_up()
    print(machine())
    draw(*sys.argv[1:])
