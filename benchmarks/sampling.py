"""Samplers beside Numba, and a neighbour list beside one that is padded by hand."""

import importlib.util

import numpy as np

import zymase as zy
from benchmarks.harness import compare

CUTOFF, ROOM = 0.183, 45_000
"""2,000 particles in a unit cube then have 40 neighbours each."""


def metropolis(rng, x):
    total = 0.0
    for _ in range(200_000):
        y = x + 0.8 * rng.normal()
        if rng.random() < np.exp((x**4 - y**4) / 4):
            x = y
        total += x * x
    return total


def gibbs(rng, x):
    total = 0.0
    for _ in range(100_000):
        precision = rng.gamma(3.0, 1 / (1 + x * x))
        x = rng.normal(1 / (1 + precision), 1 / np.sqrt(1 + precision))
        total += x
    return total


def close_pairs(x):
    return np.triu(np.sum((x[:, None] - x) ** 2, -1) < CUTOFF**2, 1)


def relaxed(x, i, j, weight):
    for _ in range(100):
        gap = x[i] - x[j]
        push = gap * (weight * np.exp(-np.sum(gap * gap, 1) / CUTOFF**2))[:, None]
        force = np.zeros_like(x)
        np.add.at(force, i, push)
        np.add.at(force, j, -push)
        x = x + 1e-4 * force
    return x


def with_list(x):
    return relaxed(x, *np.nonzero(close_pairs(x)), 1.0)


def with_padding(x):
    close = close_pairs(x).ravel()
    pairs = np.zeros(ROOM + 1, np.int64)
    pairs[np.where(close, np.cumsum(close) - 1, ROOM)] = np.arange(close.size)
    return relaxed(x, *divmod(pairs[:ROOM], len(x)), np.arange(ROOM) < close.sum())


def seeded(chain):
    return lambda x: chain(np.random.default_rng(0), x)


def rows():
    for chain in (metropolis, gibbs):
        contenders = {"zymase": seeded(zy.compile(chain)), "numpy": seeded(chain)}
        if importlib.util.find_spec("numba"):
            contenders["numba"] = seeded(importlib.import_module("numba").njit(chain))
        yield compare(f"a scalar chain: {chain.__name__}", contenders, np.float64(0.3))
    contenders = {"zymase": zy.compile(with_list), "padded": zy.compile(with_padding)}
    x = np.random.default_rng(0).uniform(size=(2000, 3))
    yield compare("2,000 particles, 100 steps", contenders | {"numpy": with_list}, x)
