"""Reverse mode through a long loop of in-place updates: its peak memory."""

import numpy as np

import zymase as zy
from benchmarks import loop_kernels
from benchmarks.harness import Row, alone, peak_megabytes, selected, timed


def initial(points):
    return np.sin(np.linspace(0, 20, points)) ** 2


def _measure(points, steps):
    """One call, which compiles too. The slope along the gradient is checked afterwards."""
    u = initial(points)
    seconds, gradient = timed(zy.grad(loop_kernels.heat_loss), (u, steps))
    peak = peak_megabytes()
    loss = zy.compile(loop_kernels.heat_loss)
    slope = (loss(u + 1e-5 * gradient, steps) - loss(u - 1e-5 * gradient, steps)) / 2e-5
    np.testing.assert_allclose(slope, gradient @ gradient, rtol=1e-6)
    return seconds, peak


def in_a_new_process(points, steps):
    name = f"heat equation gradient, {points:,} points, {steps:,} steps, one call"
    if not selected(name):
        return None
    seconds, peak = alone(_measure, points, steps)
    note = f"peak memory of the process {peak:.0f} MB; a plain tape is {points * steps * 8e-9:g} GB"
    return Row(name, first={"zymase": seconds}, note=note)


def rows():
    for steps in (10_000, 100_000):
        yield in_a_new_process(10_000, steps)
