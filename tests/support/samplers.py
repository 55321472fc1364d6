"""Monte Carlo methods, written as plain Python."""

import numpy as np

SCALES = np.array([1.0, 0.5, 3.0])


def metropolis(rng, x, steps=200):
    chain = np.empty(steps)
    for n in range(steps):
        y = x + 0.8 * rng.normal()
        if np.log(rng.uniform()) < (x**4 - y**4) / 4:
            x = y
        chain[n] = x
    return chain


def gibbs(rng, x, steps=60):
    kept = []
    for _ in range(steps):
        precision = rng.gamma(3.0, 1 / (1 + x * x))
        x = rng.normal(1 / (1 + precision), 1 / np.sqrt(1 + precision))
        kept.append([x, precision])
    return np.array(kept)


def rejection(rng, x):
    while True:
        point = rng.uniform(-1, 1, 3)
        if point @ point < x:
            return point


def particle_filter(rng, x, count=50):
    particles, evidence = rng.normal(size=count), 0.0
    for seen in np.sin(np.arange(20.0)):
        particles = x * particles + rng.normal(0, 0.5, count)
        weights = np.exp(-((seen - particles) ** 2))
        evidence += np.log(weights.mean())
        weights /= weights.sum()
        if 1 / np.sum(weights**2) < 0.9 * count:
            particles = particles[rng.choice(count, count, p=weights)]
    return evidence


def _energy(q, p):
    return np.sum((q / SCALES) ** 2) / 2 + p @ p / 2


def _goes_on(left, right):
    span = right[0] - left[0]
    return span @ left[1] >= 0 and span @ right[1] >= 0


def _tree(rng, q, p, level, way, depth, step):
    if depth == 0:
        p = p - way * step / 2 * q / SCALES**2
        q = q + way * step * p
        p = p - way * step / 2 * q / SCALES**2
        return (q, p), (q, p), q, int(_energy(q, p) <= level), _energy(q, p) < level + 1000
    left, right, pick, count, alive = _tree(rng, q, p, level, way, depth - 1, step)
    if alive:
        if way < 0:
            left, _, other, more, alive = _tree(rng, *left, level, way, depth - 1, step)
        else:
            _, right, other, more, alive = _tree(rng, *right, level, way, depth - 1, step)
        if rng.random() < more / max(count + more, 1):
            pick = other
        count += more
        alive = alive and _goes_on(left, right)
    return left, right, pick, count, alive


def no_u_turn(rng, start, draws, step=0.3):
    """The recursive sampler of Hoffman and Gelman (2014), on a Gaussian."""
    chain = np.empty((draws, len(start)))
    chain[0] = start
    for n in range(1, draws):
        q, p = chain[n - 1], rng.normal(size=len(start))
        level = _energy(q, p) + rng.exponential()
        left = right = (q, p)
        chain[n] = q
        depth, count, alive = 0, 1, True
        while alive:
            way = rng.choice([-1, 1])
            if way < 0:
                left, _, pick, more, alive = _tree(rng, *left, level, way, depth, step)
            else:
                _, right, pick, more, alive = _tree(rng, *right, level, way, depth, step)
            if alive and rng.random() < more / count:
                chain[n] = pick
            count += more
            alive = alive and _goes_on(left, right)
            depth += 1
    return chain
