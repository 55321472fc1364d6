"""Pickles, workers, and warm starts."""

import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import zymase as zy
from support import shipped

X = np.array([1.0, 2.0])
EXPECTED = {
    "compile": 17,
    "decorated": 17,
    "nested": np.diag([12, 48]),
    "value_and_grad": [4, 32],
    "hessian": np.diag([12, 48]),
    "laplacian": 60,
    "vmap": np.sin(X),
    "sparse": np.diag([12, 48]),
    "method": 34,
    "held": [12, 96],
    "rule": 17,
    "implicit": 1 / 12,
    "stablehlo": 17,
}
COPIES = {
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "cloudpickle": lambda x: pickle.loads(cloudpickle.dumps(x)),
    "deepcopy": copy.deepcopy,
    "stored": lambda _: pickle.loads(
        Path(__file__).with_name("saved").joinpath("1.pickle").read_bytes()
    ),
}


@pytest.mark.parametrize("how", COPIES)
def test_a_copy_does_what_the_original_does(how):
    copies = COPIES[how](shipped.made())
    assert copies.keys() == EXPECTED.keys()
    for name, f in copies.items():
        y = f(1.0, 8.0) if name == "implicit" else f(X)
        y = y[1] if name == "value_and_grad" else y.toarray() if name == "sparse" else y
        np.testing.assert_allclose(y, EXPECTED[name], err_msg=name)
    assert "custom_call" not in zy.code_xla(copies["compile"], X)
    assert copies["decorated"] is shipped.decorated
    assert zy.jvp(copies["rule"], (X[:1],), (X[:1],))[1] == 2


@pytest.mark.parametrize("how", ["pickle", "deepcopy"])
def test_a_function_that_an_object_holds_follows_the_copy(how):
    model = shipped.Model(1.0)
    model.slope(X)
    twin = COPIES[how](model)
    twin.scale = 2.0
    np.testing.assert_allclose([model.slope(X), twin.slope(X)], [[4, 32], [8, 64]])


def run(folder, source, *arguments, **environment):
    (script := folder / "script.py").write_text(source)
    command = [sys.executable, script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


WORKERS = """
import concurrent.futures, multiprocessing
import joblib, numpy as np, scipy.optimize, zymase as zy

def helper(x):
    return x if x > 0 else -x

@zy.compile
def f(x):
    return helper(x) ** 3

@zy.compile
@zy.grad
def stacked(x):
    return f(x)

@zy.compile
def bowl(x):
    return np.sum((np.full((200, 200), 0.005) @ np.full((200, 200), x[0]) - 1) ** 2)

if __name__ == "__main__":
    import distributed

    points, wanted, spawn = [-1.0, 2.0], [-3, 12], multiprocessing.get_context("spawn")
    bowl(np.ones(1))
    with spawn.Pool(1) as pool:
        assert pool.map(zy.grad(f), points) == wanted == pool.map(stacked, points)
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        assert [*pool.map(bowl, [np.zeros(1)])] == [40_000]
    assert joblib.Parallel(2)(map(joblib.delayed(stacked), points)) == wanted
    with distributed.Client(n_workers=1, dashboard_address=None) as client:
        assert client.gather(client.map(zy.grad(f), points)) == wanted
    options = dict(updating="deferred", maxiter=2, popsize=5, polish=False, rng=0)
    alone, shared = (
        scipy.optimize.differential_evolution(bowl, [(0, 3)], workers=n, **options) for n in (1, 2)
    )
    assert shared.x == alone.x and abs(alone.x - 1) < 0.5
"""


def test_real_workers(tmp_path):
    run(tmp_path, WORKERS)


CELLS = """
import sys, cloudpickle, IPython
shell = IPython.InteractiveShell.instance()
for cell in [
    "import numpy as np, zymase as zy",
    "def helper(x):\\n    while x > 1:\\n        x = x / 2\\n    return x",
    "class Model:\\n    @zy.compile\\n    def f(self, x):\\n        return self.g(x)\\n"
    "    def g(self, x):\\n        return helper(x) if x > 0 else x",
    "secret = 1",
    "sent = zy.grad(Model().f)",
]:
    shell.run_cell(cell).raise_error()
cloudpickle.loads(cloudpickle.dumps(shell.user_ns["sent"]))  # As Dask does, to check it.
open(sys.argv[1], "wb").write(cloudpickle.dumps(shell.user_ns["sent"]))
"""


def test_cells_keep_their_source_in_another_process(tmp_path):
    run(tmp_path, CELLS, file := tmp_path / "sent")
    assert b"secret" not in file.read_bytes()
    assert pickle.loads(file.read_bytes())(5.0) == 1 / 8


STARTS = """
import sys
import numpy as np, zymase as zy
from zymase.ir import pipeline
from zymase.runtime.native import llvm

if sys.argv[2] == "warm":
    pipeline.OPTIMIZED = llvm._compiled = None

def loop(x, n):
    for i in range(1, n):
        x[i] = np.arccosh(2 + x[i - 1]) * int(sys.argv[1])
    return x[n - 1]

def mixed(a, s):
    return np.linalg.solve(a @ a + 200 * np.eye(200), a[0]).sum() + s * loop(a[0].copy(), 50)

f, g = zy.compile(loop), zy.grad(mixed, 1)
for x in np.ones(50), np.zeros(50):
    assert np.isclose(f(x.copy(), np.int64(50)), loop(x, 50))
a = np.eye(200)
for s in 1.0, 2.0, 3.0:
    assert np.isclose(zy.compile(mixed)(a, s), mixed(a, s))
    assert np.isclose(g(a, s), loop(a[0].copy(), 50))
try:
    f(x, np.int64(51))
except IndexError as error:
    print(error)
"""


def test_a_second_process_skips_the_compilers_and_nothing_is_stale(tmp_path):
    def start(*arguments):
        return run(tmp_path, STARTS, *arguments, JAX_COMPILATION_CACHE_DIR=str(tmp_path / "cache"))

    assert "index 50 is out of bounds" in (message := start("1", "cold"))
    assert start("1", "warm") == message
    start("2", "cold")
    entries = sorted((tmp_path / "cache/zymase").iterdir())
    contents = [x.read_bytes() for x in entries]
    for n, (entry, data) in enumerate(zip(entries, contents)):
        entry.write_bytes([data[:-9], data[:40] + b"?" + data[41:], contents[n - 1]][n % 3])
    assert start("1", "cold") == message
