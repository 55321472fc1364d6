"""What the loops of a kernel do, counted as they run: true lengths, and no copies."""

import ctypes

import numpy as np
import pytest
from numpy.testing import assert_allclose

import zymase as zy
from zymase.ir.autodiff import checkpoints
from zymase.runtime import executable
from zymase.runtime.native import lanes, unit
from zymase.tracer.jit import invocation

RNG = np.random.default_rng(0)


@pytest.fixture
def loads(monkeypatch):
    """Runs a function as a kernel, and gives its result and how many lanes it loaded."""
    counter, original = ctypes.c_int64(), lanes.Lanes._load

    def counted(self, *arguments, width):
        at = self.code.link(ctypes.addressof, counter)
        self.code.store(self.code.binary("add", self.code.load("i64", at), width), at)
        return original(self, *arguments, width=width)

    def run(f, *arguments):
        counter.value = 0
        return zy.compile(f)(*arguments), counter.value

    monkeypatch.setattr(lanes.Lanes, "_load", counted)
    monkeypatch.setattr(unit, "WORTH_WAKING", np.inf)
    monkeypatch.setattr(invocation, "executable_for", executable.Executable)
    return run


def prefix_sum(x, k):
    return np.sum(np.exp(x[:k]))


def prefix_update(x, k):
    y = np.zeros(len(x))
    for i in range(100):
        y[:k] += 0.01 * y[:k][::-1] + x[i]
    return y[0]


def suffix_product(x, k):
    a = x.reshape(100, -1)
    return np.sum(a[:, 0] @ a[:, len(a.T) - k :])


@pytest.mark.parametrize("f", [prefix_sum, prefix_update, suffix_product])
def test_a_slice_costs_its_true_length(loads, f):
    x = RNG.normal(size=200_000)
    found, count = loads(f, x, np.int64(20))
    assert_allclose(found, f(x, 20), 1e-12)
    assert count < len(x) / 4


def cholesky(a):
    factor = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i):
            factor[i, j] = (a[i, j] - factor[i, :j] @ factor[j, :j]) / factor[j, j]
        factor[i, i] = np.sqrt(a[i, i] - factor[i, :i] @ factor[i, :i])
    return factor


def crout(a):
    a = a.copy()
    for i in range(len(a)):
        for j in range(i):
            a[i, j] -= a[i, :j] @ a[:j, j]
            a[i, j] /= a[j, j]
        for j in range(i, len(a)):
            a[i, j] -= a[i, :i] @ a[:i, j]
    return a


def relaxation(a):
    a = a.copy()
    for _ in range(10):
        for i in range(1, len(a) - 1):
            for j in range(1, len(a) - 1):
                a[i, j] = np.tanh(a[i - 1, j] * a[i, j - 1] + a[i + 1, j])
    return a


@pytest.mark.parametrize("f", [cholesky, crout, relaxation])
def test_the_gradient_of_a_nest_loads_a_small_multiple_of_what_it_does(loads, f):
    root, direction = RNG.normal(size=(2, 60, 60))
    a = root @ root.T / 60 + np.eye(60)
    loss = lambda a: np.sum(np.sin(f(a)))
    gradient, count = loads(zy.grad(loss), a)
    slope = (loss(a + 1e-6 * direction) - loss(a - 1e-6 * direction)) / 2e-6
    assert_allclose(np.sum(gradient * direction), slope, 1e-6)
    assert count < 8 * loads(f, a)[1]


def test_swapped_buffers_are_not_copied(loads):
    def diffuse(u, limit):
        u, new, steps = u.copy(), u.copy(), 0
        while steps < limit:
            new[1:-1] = 0.5 * (u[:-2] + u[2:])
            u, new, steps = new, u, steps + 1
        return u

    u = RNG.normal(size=1000)
    found, count = loads(diffuse, u, np.int64(101))
    assert_allclose(found, diffuse(u, 101), 0)
    assert count < 2.1 * 101 * len(u)


def test_products_outside_a_recurrence_become_matrix_products():
    def net(w, u, inputs):
        h = np.zeros(len(w))
        for x in inputs:
            h = np.tanh(w @ h + u @ x)
        return np.sum(h**2)

    arguments = RNG.normal(size=(16, 16)) / 4, RNG.normal(size=(16, 8)), RNG.normal(size=(40, 8))
    gradient = zy.grad(net)
    outside = [each.op.name for each in zy.code_hlo(gradient, *arguments).main.instructions]
    assert outside.count("stablehlo.dot_general") == 2
    assert_allclose(
        gradient(*arguments), zy.compile(gradient, optimize=False)(*arguments), 1e-10, 1e-14
    )


def multiples(m):
    m = m.copy()
    for i in range(1, len(m)):
        m[i::i] += m[::i].sum() * 1e-6
    return m


@pytest.mark.parametrize("shape", [(2000,), (2000, 3)])
def test_a_slice_with_a_run_time_step_costs_its_true_length(loads, shape):
    m = RNG.normal(size=shape)
    found, count = loads(multiples, m)
    assert_allclose(found, multiples(m), 1e-10)
    assert count < 50 * m.size


def blocks(a, b, starts, sizes):
    total = 0.0
    for i in range(len(sizes)):
        rows = slice(starts[i], starts[i] + sizes[i])
        block = a[rows, rows]
        total += np.linalg.det(block) + np.linalg.slogdet(block)[1] + np.linalg.inv(block).sum()
        total += np.linalg.solve(block, b[rows]).sum() + np.linalg.cholesky(block).sum()
    return total


def test_a_block_of_run_time_size_is_factorised_in_a_window_that_fits():
    root, b = RNG.normal(size=(80, 80)), RNG.normal(size=(80, 2))
    a, f = root @ root.T / 800 + np.eye(80), zy.compile(blocks)
    for start, size in [(0, 1), (3, 8), (75, 5), (60, 9), (56, 24), (20, 25), (7, 54), (0, 80)]:
        arguments = a, b, np.array([start]), np.array([size])
        assert_allclose(f(*arguments), blocks(*arguments), 1e-11)
    a[4] = 0
    with pytest.raises(np.linalg.LinAlgError):
        f(a, b, np.array([3]), np.array([5]))


def thinned(z):
    total = 0.0
    for i in range(100):
        z = np.sin(3 * z + i) ** 2
        total += z.sum()
        z = z[z > 0.5]
    return total, z


def test_an_array_that_shrinks_costs_its_true_length(loads):
    z = np.random.default_rng(1).random(20_000)
    (total, left), count = loads(thinned, z)
    assert_allclose(total, thinned(z)[0], 1e-6)
    assert len(left) == len(thinned(z)[1]) and count < 20 * len(z)


def test_dead_lanes_that_are_left_unset_do_not_reach_a_derivative():
    def loss(w, rows):
        total = 0.0
        for _ in range(20):
            total += np.sum(np.tanh(rows @ w) * w[0]) / (1 + len(rows))
            rows = 1.1 * rows[rows @ w < 1]
        return total

    w, rows = np.random.default_rng(1).random(3), np.random.default_rng(1).normal(size=(1500, 3))
    zy.compile(lambda x: np.sort(np.sqrt(x)) * 2)(-np.ones(1 << 20))  # Leaves NaN in the scratch.
    slopes = [(loss(w + h, rows) - loss(w - h, rows)) / 2e-7 for h in 1e-7 * np.eye(3)]
    assert_allclose(zy.grad(loss)(w, rows), slopes, 1e-5)


def test_heavy_work_is_skipped_where_a_mask_selects_nothing(loads):
    def f(x, y):
        return np.where(x < 0.01, np.exp(np.sin(y)) * np.log(y), x)

    x, y = np.random.default_rng(1).random((2, 10_001))
    found, count = loads(f, x, y)
    assert_allclose(found, f(x, y), 1e-14)
    assert count < 1.3 * len(x)


@pytest.mark.parametrize("size", [64, 65, 1000, 4097])
def test_positions_of_a_mask(size):
    f = zy.compile(lambda mask: np.flatnonzero(mask))
    for share in (0.01, 0, 0.5, 1):
        mask = np.random.default_rng(1).random(size) < share
        assert_allclose(f(mask), np.flatnonzero(mask), 0)


@pytest.mark.parametrize("budget, most", [(1 << 28, 5), (1 << 14, 9)])
def test_the_tape_of_a_while_loop_grows_until_its_budget_is_spent(loads, monkeypatch, budget, most):
    def relax(u, end):
        u, t = u.copy(), 0.0
        while t < end:
            u, t = u + 0.01 * np.sin(u[::-1]), t + 1
        return u @ u

    monkeypatch.setattr(checkpoints, "TAPE_BUDGET", budget)
    (u, direction), gradient = (
        np.random.default_rng(1).normal(size=(2, 64)),
        zy.compile(zy.grad(relax)),
    )
    for end in np.array([0.0, 1, 16, 17, 32, 1000]):
        slope = (relax(u + 1e-6 * direction, end) - relax(u - 1e-6 * direction, end)) / 2e-6
        assert_allclose(gradient(u, end) @ direction, slope, 1e-5)
    assert loads(zy.grad(relax), u, end)[1] < most * loads(relax, u, end)[1]
