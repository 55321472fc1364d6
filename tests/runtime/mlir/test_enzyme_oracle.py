"""Enzyme itself reads the modules that our tracer prints, and its derivatives agree with ours."""

import importlib.util
import json
import re
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import zymase as zy
from support.mlir_tools import run_with_jax

pytestmark = pytest.mark.skipif(
    importlib.util.find_spec("enzyme_ad") is None, reason="enzyme-ad is built for Python 3.11 only"
)

# Enzyme aborts on some input, so it runs in a process of its own.
ENZYME = """
import json, sys
from enzyme_ad.jax.enzyme_call import run_pass_pipeline
post = "canonicalize,remove-unnecessary-enzyme-ops,arith-raise{stablehlo=true}"
passes = f'enzyme-batch,enzyme{{postpasses="{post}"}}'
json.dump([run_pass_pipeline([], text, passes)[1] for text in json.load(sys.stdin)], sys.stdout)
"""

x = np.array([0.3, 0.8, 1.4])
w = np.random.default_rng(0).standard_normal((3, 3))


def network(x, w):
    return np.sum(np.tanh(w @ np.tanh(w @ x)) * np.exp(x))


def stencil(x, w):
    y = x.copy()
    y[1:] += np.sqrt(x[:-1]) * w[0, 1:]
    return np.sum(np.where(y > 0.5, np.log(y * y), y / x) * y[::-1])


def push(f):
    return lambda x, w: zy.jvp(lambda x: f(x, w), (x,), (w[1],))[1]


def pull(f):
    return lambda x, w: zy.grad(f)(x, w) @ w[2]


ORDERS = {
    "forward": push,
    "reverse": lambda f: zy.value_and_grad(f, (0, 1)),
    "forward-over-reverse": lambda f: push(zy.grad(f)),
    "reverse-over-forward": lambda f: zy.grad(push(f)),
    "forward-over-forward": lambda f: push(push(f)),
    "reverse-over-reverse": lambda f: zy.grad(pull(f)),
}
CASES = {f"{f.__name__}-{name}": ORDERS[name](f) for f in (network, stencil) for name in ORDERS}
CASES |= {
    "third-order": push(push(pull(network))),
    "batch": lambda x, w: zy.vmap(lambda row: np.sum(np.sin(row) * x))(w),
    "ignore-derivatives": zy.grad(lambda x, w: np.sum(zy.ignore_derivatives(x) * x * x)),
    "strong-zero": lambda x, w: zy.autodiff(
        zy.set_strong_zero(zy.Forward), np.sqrt, zy.Duplicated(x - x[0], x - x[0])
    ),
}


@pytest.fixture(scope="module")
def expanded():
    texts = [str(zy.code_hlo(fn, x, w, optimize=False)) for fn in CASES.values()]
    assert all("enzyme." in text for text in texts)
    done = subprocess.run(
        [sys.executable, "-c", ENZYME], input=json.dumps(texts), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return dict(zip(CASES, json.loads(done.stdout), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_enzyme_agrees(name, expanded):
    text = expanded[name].replace("private @main", "@main")
    text = re.sub(r"enzyme.ignore_derivatives (\S+) : (\S+)", r"stablehlo.reshape \1 : (\2)", text)
    ours = jax.tree.leaves(zy.compile(CASES[name])(x, w))
    for a, b in zip(ours, run_with_jax(text, x, w), strict=True):
        assert_allclose(a, b, rtol=1e-10)
