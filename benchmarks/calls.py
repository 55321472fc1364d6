"""The gradient through many calls of a 500-op helper. Compare the first calls of the rows."""

import tempfile
from pathlib import Path
from runpy import run_path

import numpy as np

import zymase as zy
from benchmarks.harness import compare


def source(calls):
    """Written out, since a `for` over a range would be rolled."""
    steps = [f"    x = np.tanh(x * w + {k / 100}) - 0.1 * x" for k in range(1, 101)]
    helper = ["def helper(x, w):", *steps, "    return x"]
    loss = ["def loss(x, w):", *["    x = helper(x, w) + x"] * calls, "    return np.sum(x**2)"]
    return "\n".join(["import numpy as np", *helper, *loss])


def rows():
    x = np.linspace(0, 1, 100)
    with tempfile.TemporaryDirectory() as folder:
        for argnums, name in ((0, "its input"), ((0, 1), "its input and its weights")):
            for calls in (1, 50):
                (path := Path(folder, f"calls_{calls}.py")).write_text(source(calls))
                gradient = zy.grad(run_path(str(path))["loss"], argnums)
                yield compare(
                    f"helper calls: {calls}, gradient in {name}", {"zymase": gradient}, x, x
                )
