"""A big helper that is called often is traced and compiled once, and means what it meant."""

import types

import numpy as np
import pytest

import zymase as zy
from zymase.ir import ops, pipeline
from zymase.ir.passes import calls as policy
from zymase.runtime.xla.calls import with_single_call_sites
from zymase.tracer.inspect.inspection import traced
from zymase.tracer.python import sharing

X, W = np.random.default_rng(0).uniform(0.2, 0.9, (2, 6))
CALLS = list(map(str, range(12)))  # A loop over strings is not rolled.


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    monkeypatch.setattr(policy, "BIG_FUNCTION", 8)
    monkeypatch.setattr(policy, "WORTH_SHARING", 16)
    monkeypatch.setattr(policy, "_WORK_PER_ELEMENT", 0)


def helper(x, w):
    return np.tanh(x * w + 0.1) * np.cos(x) + np.sqrt(w) * np.sin(x) / 3 - np.mean(x) / 10


def chain(x, w):
    for _ in CALLS:
        x = helper(x, w) + 0.1 * x
    return x


def siblings(x, w):
    return sum([helper(x + k, w * (1 + k)) for k, _ in enumerate(CALLS)])


def numbered(x, w):
    def stage(x, k, rate):
        return helper(x, w) * rate + np.sin(x * k / 20)

    for k, _ in enumerate(CALLS):
        x = stage(x, k, 1 / (2 + k))
    return x


def in_place(x, w):
    def step(u):
        u[1:] += 0.1 * np.sin(u[:-1] * w[1:]) * np.cos(u[1:]) - 0.01 * np.tanh(u[1:])
        return u

    u = x * 1
    for _ in CALLS:
        assert step(u) is u
    return u


def two_helpers(x, w):
    def pair(state, w):
        y = np.sin(state["x"]) * w + np.cos(w) * state["s"] + np.tanh(state["x"]) / 5
        return {"x": y, "s": np.mean(y * y) / 2}

    state, kept = {"x": x, "s": x[0]}, []
    for _ in CALLS:
        state = pair(state, w)
        kept.append(helper(state["x"], w))
    return kept[0] + kept[5] * state["s"] + kept[-1]


def with_control(x, w):
    def relax(x):
        for i in range(1, 6):
            x = x + 0.01 * x[i] * w
        return np.sin(x) * w if x[0] > 0.5 else np.cos(x) * w

    for _ in CALLS:
        x = relax(x)
    return x


def layers(x, w):
    class Layer:
        def __init__(self, w):
            self.w = w

        def __call__(self, x):
            return np.tanh(x * self.w + 0.1) * np.cos(x) + np.sqrt(self.w) * np.sin(x) / 3

    for layer in [Layer(w + k / 20) for k, _ in enumerate(CALLS)]:
        x = layer(x)
    return x


SHARED = [chain, siblings, numbered, in_place, two_helpers, with_control, layers]


def sites(function):
    here = [each.op for each in function.instructions]
    inner = [x for op in here if not isinstance(op, ops.Call) for x in op.regions]
    return sum(isinstance(op, ops.Call) for op in here) + sum(map(sites, inner))


def slope(f, x, w):
    return (f(x, w + 1e-6 * X) - f(x, w - 1e-6 * X)) / 2e-6


@pytest.mark.parametrize("f", SHARED)
def test_calls_stay_calls(f):
    np.testing.assert_allclose(zy.compile(f)(X, W), f(X, W), 1e-12)
    function = pipeline.OPTIMIZED(traced(f, (X, W), {}).function)
    assert sites(function) >= len(CALLS)
    assert sites(with_single_call_sites(function)) <= 2
    np.testing.assert_allclose(zy.from_stablehlo(zy.to_stablehlo(f, X, W))(X, W), f(X, W), 1e-12)


@pytest.mark.parametrize("f", SHARED)
def test_derivatives_through_calls(f):
    def loss(x, w):
        return np.sum(f(x, w) ** 2)

    gradient = zy.grad(loss, 1)
    np.testing.assert_allclose(gradient(X, W) @ X, slope(loss, X, W), 1e-6)
    np.testing.assert_allclose(zy.jvp(f, (X, W), (0 * X, X))[1], slope(f, X, W), 1e-5, 1e-8)
    curved = slope(gradient, X, W)
    np.testing.assert_allclose(zy.hvp(lambda w: loss(X, w), W, X), curved, 1e-5, 1e-7)


def test_wide_derivatives_and_batches():
    def loss(w):
        return np.sum(chain(X * w, w) ** 2)

    expected = slope(lambda _, w: zy.grad(loss)(w), X, W)
    np.testing.assert_allclose(zy.hessian(loss)(W) @ X, expected, 1e-5)
    np.testing.assert_allclose(zy.sparse_hessian(loss)(W) @ X, expected, 1e-5)
    batch = zy.vmap(zy.grad(loss))(np.stack([W, X]))
    np.testing.assert_allclose(batch, [zy.grad(loss)(W), zy.grad(loss)(X)], 1e-11)


def test_one_recording_and_one_adjoint_serve_all_calls(monkeypatch):
    recordings, record = [], sharing._Recording._record
    monkeypatch.setattr(sharing._Recording, "_record", lambda *a: recordings.append(record(*a)))
    gradient = zy.grad(lambda w: np.sum(chain(np.cos(X) + 0 * w, w)))
    function = pipeline.OPTIMIZED(traced(gradient, (W,), {}).function)
    assert len(recordings) == 2  # One in each of the two traces.
    assert len({each.op for each in function.walk() if isinstance(each.op, ops.Call)}) == 2


def test_nothing_that_a_helper_reads_goes_stale():
    def f(x, w):
        scale, table, options, items = 1.0, w.copy(), types.SimpleNamespace(shift=0.0), [0.5]

        def inner(x):
            return x * scale

        def stage(x):
            return helper(inner(x), table) + options.shift + items[-1] * len(items) / 10

        for k, _ in enumerate([*CALLS, *CALLS]):
            x = stage(x)
            if k == 8:
                scale = 0.5
            elif k == 11:
                table[2] = x[0] ** 2
            elif k == 14:
                options.shift = x[1] / 4
            elif k == 17:
                items.append(0.25)
            elif k == 20:
                table *= 2
        return x

    np.testing.assert_allclose(zy.compile(f)(X, W), f(X, W), 1e-12)


def counting(x, w):
    count = [0]

    def stage(x):
        count[0] += 1
        return helper(x, w) + count[0]

    for _ in CALLS:
        x = stage(x)
    return x


def aliased(x, w):
    u = x * 1

    def step(v):
        v += 0.01 * helper(v, w)
        v *= np.cos(u[0])

    for _ in CALLS:
        step(u)
    return u


def viewing(x, w):
    def head(v):
        return helper(v, w).sum(), v[:2]

    u = x * 1
    for _ in CALLS:
        total, part = head(u)
        part += total / 100
    return u


def sized(x, w):
    def stage(x, n):
        return helper(x, w) + np.ones(n).sum() / 100, n % 3

    for k, _ in enumerate(CALLS):
        x, n = stage(x, k)
        x = x + np.zeros(n + 1)[0]
    return x


def recursive(x, w, depth=4):
    return helper(x, w) if not depth else recursive(x, w, depth - 1) * recursive(-x, w, depth - 1)


def by_identity(x, w):
    def stage(a, b):
        return helper(a, b * b) * (0.5 if a is b or b is w else 0.25)

    for k, _ in enumerate(CALLS):
        x = stage(x, [x, w, w + 1][k % 3])
    return x


def drawing(x, w):
    rng = np.random.default_rng(1)

    def stage(x):
        return helper(x, w) + rng.normal(size=6)

    for _ in CALLS:
        x = stage(x)
    return x


@pytest.mark.parametrize("f", [counting, aliased, viewing, sized, recursive, by_identity, drawing])
def test_helpers_that_cannot_be_shared_keep_their_meaning(f):
    np.testing.assert_allclose(zy.compile(f)(X, W), f(X, W), 1e-11)


def test_a_failed_check_in_a_shared_call_names_its_line():
    def f(x, w, i):
        def stage(x):
            return helper(x, w) * x[i]

        for _ in CALLS:
            x = stage(x)
        return x

    compiled = zy.compile(f)
    np.testing.assert_allclose(compiled(X, W, np.int64(2)), f(X, W, 2), 1e-11)
    with pytest.raises(IndexError, match=r"(?s)index 6 is out of bounds.*x\[i\]"):
        compiled(X, W, np.int64(6))


def test_prints_between_calls_keep_their_order(capsys):
    def f(x, w):
        for name in CALLS:
            x = helper(x, w)
            print(name, f"{x[0]:.6f}")
        return x

    f(X, W)
    expected = capsys.readouterr().out
    zy.compile(f)(X, W)
    assert capsys.readouterr().out == expected
