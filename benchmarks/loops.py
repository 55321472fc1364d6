"""Python loops, compiled unchanged, beside NumPy and beside ports to JAX."""

import statistics

import numpy as np
import scipy.sparse

import zymase as zy
from benchmarks import loop_kernels, loop_ports
from benchmarks.harness import Row, compare, jitted


def workloads():
    """A kernel's name, its size in words, its arrays, and its compile-time arguments."""
    rng = np.random.default_rng(0)

    def normal(*shape):
        return rng.normal(size=shape)

    root = normal(200, 200)
    sparse = scipy.sparse.random_array((20000, 20000), density=0.001, format="csr", rng=rng)
    grid = np.linspace(-2, 0.5, 100), np.linspace(-1.2, 1.2, 100)
    return [
        ("jacobi_1d", "4,000 points, 2,000 steps", [normal(4000)], [1000]),
        ("jacobi_2d", "400², 100 steps", [normal(400, 400)], [100]),
        ("heat_3d", "50³, 50 steps", [normal(50, 50, 50)], [50]),
        ("gauss_seidel", "100², 10 sweeps", [normal(100, 100)], [10]),
        ("cholesky", "200²", [root @ root.T + 200 * np.eye(200)], []),
        ("lu", "200², pivoted", [normal(200, 200)], []),
        (
            "triangular_solve",
            "1,000²",
            [np.tril(normal(1000, 1000)) + 99 * np.eye(1000), normal(1000)],
            [],
        ),
        ("gram_schmidt", "400×200", [normal(400, 200)], []),
        (
            "csr_product",
            "20,000 rows of about 20",
            [sparse.indptr, sparse.indices, sparse.data, normal(20000)],
            [],
        ),
        ("common_subsequence", "300×300", list(rng.integers(4, size=(2, 300))), []),
        ("convolution", "128², 5×5", [normal(128, 128), normal(5, 5)], []),
        ("mandelbrot", "100², up to 50 steps", grid, [50]),
        ("crc16", "50,000 bytes", [rng.integers(256, size=50000, dtype=np.uint8)], []),
        ("insertion_sort", "600 numbers", [normal(600)], []),
        ("forces", "100 bodies", [normal(100, 3), rng.random(100)], []),
    ]


def _with(function, constants):
    return lambda *arrays: function(*arrays, *constants)


def rows():
    done = []
    for name, size, arrays, constants in workloads():
        kernel, port = (getattr(module, name) for module in (loop_kernels, loop_ports))
        contenders = {
            "numpy": _with(kernel, constants),
            "zymase": zy.compile(_with(kernel, constants)),
            "jax": jitted(_with(port, constants)),
        }
        row = compare(f"{name}, {size}", contenders, *arrays)
        if row and "numpy" not in row.steady:
            yield row
        elif row:
            row.note = f"{row.steady['numpy'] / row.steady['zymase']:.3g}× NumPy"
            done.append(row)
            yield row
    if len(done) > 1:
        means = {
            who: statistics.geometric_mean(row.steady[who] for row in done) for who in contenders
        }
        yield Row("geometric mean", means, note=f"{means['numpy'] / means['zymase']:.3g}× NumPy")
