"""Timing several implementations of one workload in one process, once they are seen to agree."""

import multiprocessing
import os
import platform
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np

import zymase as zy

ROUNDS = 9
ROUND_SECONDS = 0.04
"""Steady state is the median of this many rounds, in each of which everyone runs this long."""

HEADER = (
    "| workload | zymase | JAX | speed-up | first call: zymase | JAX | others |\n"
    "|---|--:|--:|--:|--:|--:|---|"
)

only = ""
"""A regular expression. Workloads whose name does not match it are skipped."""

against_fast_math = False
"""Whether zymase is timed against itself with `fast_math=True`, and against nothing else."""

JAX = SimpleNamespace(
    grad=jax.grad,
    value_and_grad=jax.value_and_grad,
    jacobian=jax.jacfwd,
    hessian=jax.hessian,
    laplacian=lambda f: lambda x: jnp.trace(jax.hessian(f)(x)),
    jvp=jax.jvp,
    vmap=jax.vmap,
)
"""JAX under zymase's names, so that one source serves both."""


@dataclass
class Row:
    """Seconds by contender. The first call includes tracing and compiling."""

    name: str
    steady: dict[str, float] = field(default_factory=dict)
    first: dict[str, float] = field(default_factory=dict)
    note: str = ""

    def __str__(self):
        both = "zymase" in self.steady and "jax" in self.steady
        others = [
            f"{who} {duration(t)}" for who, t in self.steady.items() if who not in ("zymase", "jax")
        ]
        cells = [
            self.name,
            *(duration(self.steady.get(who)) for who in ("zymase", "jax")),
            f"{self.steady['jax'] / self.steady['zymase']:.2f}×" if both else "",
            *(duration(self.first.get(who)) for who in ("zymase", "jax")),
            "; ".join(filter(None, [*others, self.note])),
        ]
        return f"| {' | '.join(cells)} |"


def duration(seconds):
    if seconds is None:
        return ""
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def machine():
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"backend {jax.default_backend()}; Python {platform.python_version()}, "
        f"jax {jax.__version__}, NumPy {np.__version__}"
    )


def warm_up():
    """Start XLA and load both libraries, so that no workload's first call pays for that."""
    x = np.ones((2, 2))
    zy.compile(zy.grad(lambda x: np.sum(np.tanh(x @ x))))(x)
    jitted(jax.grad(lambda x: jnp.sum(jnp.tanh(x @ x))))(x)


def selected(name):
    return re.search(only, name) is not None


def jitted(function):
    """`jax.jit`, giving NumPy arrays as zymase does. That also waits for the result."""
    compiled = jax.jit(function)

    def call(*arguments):
        result = compiled(*arguments)
        if isinstance(result, jax.Array):
            return np.asarray(result)
        return jax.tree.map(np.asarray, result)

    return call


def same_source(source):
    """The two main contenders, from `source(np, ad)`, which gives the function to compile."""
    return {"zymase": zy.compile(source(np, zy)), "jax": jitted(source(jnp, JAX))}


def require_equal(name, actual, expected, tolerance):
    """To within `tolerance` of the largest element of each array."""
    leaves = (jax.tree.leaves(x, lambda x: hasattr(x, "todense")) for x in (actual, expected))
    for a, b in zip(*leaves, strict=True):
        a, b = (np.asarray(x.todense() if hasattr(x, "todense") else x) for x in (a, b))
        bound = tolerance * np.abs(b).max(initial=0)
        np.testing.assert_allclose(a, b, 0, bound, equal_nan=False, err_msg=name, strict=True)


def timed(function, arguments, repeats=1):
    start = time.perf_counter()
    for _ in range(repeats):
        result = function(*arguments)
    return (time.perf_counter() - start) / repeats, result


def peak_megabytes():
    """NaN except on Linux, where `getrusage` would count the peak of the parent process too."""
    status = Path("/proc/self/status")
    if not status.exists():
        return float("nan")
    return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) * 1024 / 1e6


def alone(function, *arguments):
    """Calls it in a new process, whose peak memory is then that call's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def compare(name, contenders, *arguments, peers=None, tolerance=1e-9):
    """Time each of `contenders`, a dict of functions, on `arguments`. None if `name` is skipped.

    `peers` are more contenders, whose failure is noted in the row and stops nothing.
    """
    if not selected(name):
        return None
    if against_fast_math:
        ours, peers = contenders["zymase"], None
        contenders = {"zymase": ours, "fast_math": zy.compile(ours, fast_math=True)}
    row, running, repeats, failed = Row(name), {}, {}, []
    for who, function in {**contenders, **(peers or {})}.items():
        try:
            first, result = timed(function, arguments)
            if not running:
                reference = result
            require_equal(f"{name}: {who}", result, reference, tolerance)
        except Exception as error:
            if who in contenders:
                raise
            failed.append(f"{who} {'differs' if isinstance(error, AssertionError) else 'fails'}")
            continue
        running[who], row.first[who] = function, first
        repeats[who] = max(1, int(ROUND_SECONDS / timed(function, arguments)[0]))
    rounds = [
        {who: timed(function, arguments, repeats[who])[0] for who, function in running.items()}
        for _ in range(ROUNDS)
    ]
    row.steady = {who: statistics.median(each[who] for each in rounds) for who in running}
    row.note = "; ".join(failed)
    return row
