"""Python loops and their gradients, compiled unchanged, beside NumPy, Numba and ports to JAX."""

import importlib.util
import statistics
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

import zymase as zy
from benchmarks import loop_kernels, loop_ports
from benchmarks.harness import Row, compare, jitted

PEERS = ("numpy", "numba", "jax")
NO_GRADIENT = {"mandelbrot", "insertion_sort", "julia_set", "knapsack"}
"""Their first argument is a float array, but they are not smooth in it."""


def workloads():
    """A kernel's name, its size in words, its arrays, and its compile-time arguments."""
    rng = np.random.default_rng(0)

    def normal(*shape):
        return rng.normal(size=shape)

    def definite(n):
        root = normal(n, n)
        return root @ root.T + n * np.eye(n)

    sparse = scipy.sparse.random_array((20000, 20000), density=0.001, format="csr", rng=rng)
    grid = np.linspace(-2, 0.5, 100), np.linspace(-1.2, 1.2, 100)
    lower = np.tril(normal(1000, 1000)) + 99 * np.eye(1000)
    bands = normal(100_000), 9 + normal(100_000), normal(100_000)
    chain = rng.random((16, 16)), rng.random((8, 16)), rng.integers(8, size=5000)
    lattice = 1.1 * np.indices((8, 8, 8)).reshape(3, -1).T.copy() + 0.02 * normal(512, 3)
    plane = (np.linspace(-1.6, 1.6, 300) + 1j * np.linspace(-1, 1, 200)[:, None]).ravel()
    weights = normal(64, 64) / 9, normal(64, 8)
    return [
        ("jacobi_1d", "4,000 points, 2,000 steps", [normal(4000)], [1000]),
        ("jacobi_2d", "400², 100 steps", [normal(400, 400)], [100]),
        ("heat_3d", "50³, 50 steps", [normal(50, 50, 50)], [50]),
        ("heat_loss", "1,000 points, 2,000 steps", [rng.random(1000)], [2000]),
        ("wave_2d", "200², 200 steps", [normal(200, 200), rng.random((200, 200)) / 4], [200]),
        ("maxwell_2d", "200×240, 100 steps", [normal(200, 240)], [100]),
        ("burgers", "1,000 points, 1,000 steps", [rng.random(1000)], [1000]),
        ("gauss_seidel", "100², 10 sweeps", [normal(100, 100)], [10]),
        ("cholesky", "200²", [definite(200)], []),
        ("lu", "200², pivoted", [normal(200, 200)], []),
        ("triangular_solve", "1,000²", [lower, normal(1000)], []),
        ("tridiagonal", "100,000 rows", [normal(100_000), *bands], []),
        ("gram_schmidt", "400×200", [normal(400, 200)], []),
        ("rank_update", "150×100", [normal(150, 100), normal(150, 150)], []),
        ("covariance", "500×200", [normal(500, 200)], []),
        ("normal_product", "3,000²", [normal(3000), normal(3000, 3000)], []),
        ("power_iteration", "1,000², 20 steps", [normal(1000), rng.random((1000, 1000))], [20]),
        ("conjugate_gradients", "200², 20 steps", [normal(200), definite(200)], [20]),
        ("common_subsequence", "300×300", list(rng.integers(4, size=(2, 300))), []),
        ("time_warping", "400×400", [normal(400), normal(400)], []),
        ("knapsack", "100 items", [rng.random(100), rng.integers(1, 200, 100)], [3000]),
        ("shortest_paths", "200 nodes", [rng.random((200, 200))], []),
        ("hidden_markov", "16 states, 5,000 steps", list(chain), []),
        (
            "csr_product",
            "20,000 rows of about 20",
            [sparse.indptr, sparse.indices, sparse.data, normal(20000)],
            [],
        ),
        ("deposit", "200,000 particles", [rng.random(200_000)], [256]),
        ("forces", "100 bodies", [normal(100, 3), rng.random(100)], []),
        ("lennard_jones", "512 atoms", [lattice], []),
        ("leapfrog", "128 bodies, 20 steps", [normal(128, 3), rng.random(128)], [20]),
        ("mandelbrot", "100², up to 50 steps", grid, [50]),
        ("julia_set", "300×200, 60 steps", [plane], [60]),
        ("lorenz", "10,000 steps", [normal(3)], [10_000]),
        ("pendulums", "500, for 1,000 steps", [normal(500)], [1000]),
        ("kalman", "4 states, 1,000 steps", [normal(1000, 2), normal(4, 4) / 3, normal(2, 4)], []),
        ("recurrent_net", "64 units, 500 steps", [*weights, normal(500, 8)], []),
        ("mixture", "5,000 points, 10 means", [normal(10, 6), normal(5000, 6)], []),
        ("swirl", "256²", [normal(256, 256)], []),
        ("convolution", "128², 5×5", [normal(128, 128), normal(5, 5)], []),
        ("resonator", "200,000 samples", [normal(200_000)], []),
        ("moving_average", "1,000,000 samples", [normal(1_000_000)], [50]),
        ("crc16", "50,000 bytes", [rng.integers(256, size=50000, dtype=np.uint8)], []),
        ("insertion_sort", "600 numbers", [normal(600)], []),
    ]


def _with(function, constants):
    return lambda *arrays: function(*arrays, *constants)


def _loss(xp, function):
    return lambda *arrays: xp.sum(function(*arrays) ** 3)


def _under_numba(kernel, constants):
    if importlib.util.find_spec("numba") is None:
        return {}
    import numba

    warnings.simplefilter("ignore", numba.NumbaPerformanceWarning)
    return {"numba": _with(numba.njit(kernel), constants)}


def _summary(name, ratios):
    mean, least, most = (f(ratios) for f in (statistics.geometric_mean, min, max))
    return Row(name, note=f"{mean:.2f}× in the geometric mean, from {least:.2f}× to {most:.2f}×")


def rows():
    ratios = {}

    def record(row, measure, ratio):
        ratios.setdefault(measure, []).append(ratio)
        row.note = "; ".join(filter(None, [row.note, f"{ratio:.2f}× {measure}"]))

    for name, size, arrays, constants in workloads():
        kernel = _with(getattr(loop_kernels, name), constants)
        port = getattr(loop_ports, name)
        contenders = {"numpy": kernel, "zymase": zy.compile(kernel)}
        contenders["jax"] = jitted(_with(port, constants))
        numba = _under_numba(getattr(loop_kernels, name), constants)
        row = compare(f"{name}, {size}", contenders, *arrays, peers=numba)
        times = row.steady if row else {}
        if "numpy" in times:
            best = min(times[who] for who in PEERS if who in times)
            record(row, "the speed of the fastest peer", best / times["zymase"])
            record(row, "NumPy's speed", times["numpy"] / times["zymase"])
        yield row
        floats = [n for n, x in enumerate(arrays) if x.dtype == float]
        if name in NO_GRADIENT or not floats:
            continue
        port = _with(getattr(loop_ports, f"reversible_{name}", port), constants)
        contenders = {
            "zymase": zy.grad(_loss(np, kernel), floats[0]),
            "jax": jitted(jax.grad(_loss(jnp, port), floats[0])),
        }
        row = compare(f"gradient of {name}", contenders, *arrays, tolerance=1e-7)
        if row and "jax" in row.steady:
            record(row, "the speed of JAX's gradient", row.steady["jax"] / row.steady["zymase"])
            if "numba" in times:
                record(
                    row, "the function's time under Numba", row.steady["zymase"] / times["numba"]
                )
        yield row
    yield from (_summary(measure, found) for measure, found in ratios.items() if len(found) > 1)
