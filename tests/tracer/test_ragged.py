"""Masks and slices of run-time length against NumPy: values, writes, errors and derivatives."""

import numpy as np
import pytest
from scipy.special import logsumexp

import zymase as zy
from zymase.ir import ops, pipeline
from zymase.tracer.inspect.inspection import traced

RNG = np.random.default_rng(0)
N = 6
X, Y, A, B = (RNG.normal(size=shape) for shape in (N, N, (N, N), (N, N)))
TABLE = np.array([True, False, True, True, False, True])


def assign(target, key, value):
    target = target.copy()
    target[key] = value
    return target


def fixed(y):
    """A vector of any length up to 2 N, with its elements in place."""
    return assign(np.zeros(2 * N), slice(len(y)), y)


def log_of_positive(x, y, a, b):
    out, m = np.zeros_like(x), x > 0
    out[m] = np.log(x[m]) * y[0]
    return out


def update_under_mask(x, y, a, b):
    x, a = x.copy(), a.copy()
    x[y > 0] += np.sqrt(y[y > 0])
    a[a < 0] = 0
    a[x > 0, 1:] *= b[x > 0, :-1]
    a[:, y > 0] = x[:, None]
    return x + a


def masked_out_argument(x, y, a, b):
    chosen = x[x > 0]
    np.multiply(chosen, y[x > 0], out=chosen, where=chosen > 0.2)
    chosen[0] = 5
    return fixed(chosen)


def scattered(x, y, a, b):
    out, rows = np.zeros_like(x), np.nonzero(a > 0)[0]
    np.add.at(out, rows, np.sqrt(a[a > 0]))
    return out


def counted(x, y, a, b):
    counts, edges = np.histogram(a[a > 0], 3)
    nothing = np.histogram(a[a > 9], 3)[1] + np.histogram(a[a > 0], 4, (0, 2), weights=b[a > 0])[0]
    return edges + nothing + np.bincount((a[a > 0] > 1) * 3, minlength=4) * counts[0]


def observed_block(x, y, a, b):
    block = (a @ a.T)[np.ix_(x > 0, x > 0)] + np.diag(x[x > 0])
    spread = np.linalg.slogdet(block)[1] + np.trace(np.linalg.cholesky(block))
    return spread + y[x > 0] @ np.linalg.inv(block) @ y[x > 0]


MASKS = [
    log_of_positive,
    update_under_mask,
    masked_out_argument,
    scattered,
    lambda x, y, a, b: np.log(x[x > 0]).sum() + np.log(a[a > 0]).mean() + x[x > 0].prod(),
    lambda x, y, a, b: x[x < 0].max() + a[a > 0].min() + np.ptp(y[x > 0]),
    lambda x, y, a, b: a[a > 0].std() + np.var(a[x > 0], axis=1, ddof=1).sum(),
    lambda x, y, a, b: x * a[x > 0].size + y * np.count_nonzero(a[x > 0] > 0) + a[x > 0].shape[0],
    lambda x, y, a, b: np.sum((np.sqrt(a * a * x[:, None])[x > 0] @ y) ** 2),
    lambda x, y, a, b: a[x > 0].mean(axis=0) + a[x > 0][:, 0].sum() + a[x > 0, 2] @ y[x > 0],
    lambda x, y, a, b: (
        a[x > 0].T @ b[x > 0] + np.einsum("ij,i,ik->jk", a[x > 0], y[x > 0], b[x > 0])
    ),
    lambda x, y, a, b: x[x > 0] @ y[~(x <= 0)],
    lambda x, y, a, b: y[np.where(x > 0)].sum() + b[np.nonzero(a > 0)].sum(),
    lambda x, y, a, b: assign(y, np.flatnonzero(x > 0), x[x > 0] ** 2),
    lambda x, y, a, b: a[np.ix_(x > 0, y > 0)].sum() + np.argwhere(a > 0).sum(axis=0) * x[:2],
    lambda x, y, a, b: fixed(np.extract(x > 0, y)) + np.compress(y > 0, a, axis=1).sum(),
    lambda x, y, a, b: (
        x[x > 0][0] * x[x > 0][-1] + x[np.argmax(a[x > 0]) % N] + y[x[x > 0].argmin()]
    ),
    lambda x, y, a, b: fixed(np.sort(y[x > 0])) + fixed(np.argsort(y[x > 0]) * 1.0),
    lambda x, y, a, b: fixed(np.cumsum(y[x > 0])[::-1]) + fixed(np.diff(y[x > 0])),
    lambda x, y, a, b: np.median(a[a > 0]) + np.percentile(b[a > 0], 30),
    lambda x, y, a, b: np.average(y[x > 0], weights=x[x > 0]) + np.average(a[x > 0], 0, x[x > 0]),
    lambda x, y, a, b: fixed(np.concatenate([x[x > 0], y[:2], x[x <= 0]])),
    lambda x, y, a, b: fixed(np.where(y[x > 0] > 0, np.clip(x[x > 0], 0.2, 0.9), -1)),
    lambda x, y, a, b: np.linalg.norm(a[x > 0]) + np.linalg.norm(a[x > 0], axis=1).sum(),
    lambda x, y, a, b: np.nanmean(np.where(b > 0, np.nan, b)[a > 0]) + (z := a[a > 0])[z > 1].sum(),
    lambda x, y, a, b: (a[x > 0].ravel() * np.arange(a[x > 0].size)).sum(),
    lambda x, y, a, b: np.tile(x[TABLE], 2),
    lambda x, y, a, b: np.mean([x[x > 0], y[x > 0]], axis=1) + np.c_[x[x > 0], y[x > 0]].sum(0),
    lambda x, y, a, b: np.corrcoef(x[x > 0], y[x > 0]) + np.cov(a[x > 0, :2], rowvar=False),
    lambda x, y, a, b: np.polyfit(x[x > 0], y[x > 0], 1) + logsumexp(a[a > 0]),
    lambda x, y, a, b: np.linalg.lstsq(a[x > 0, :2], y[x > 0])[0],
    lambda x, y, a, b: np.interp(np.arange(N) - 0.5, np.flatnonzero(y < 0), x[y < 0]),
    lambda x, y, a, b: np.trapezoid(y[x > 0], x[x > 0]) + np.nanmedian(a[a > 0]),
    counted,
    observed_block,
]


def eliminate(x, y, a, b, k):
    a = a.copy()
    a[k + 1 :, k] /= a[k, k]
    a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


def pivot(x, y, a, b, k):
    p = k + np.argmax(np.abs(a[k:, k]))
    return assign(a, [k, p], a[[p, k]])


def reflect(x, y, a, b, k):
    a, v = a.copy(), a[k:, k].copy()
    e = np.zeros(len(v))
    e[0] = np.linalg.norm(v)
    v += 2 * e
    a[k:, k:] -= np.outer(v, v @ a[k:, k:]) @ np.eye(v.size)
    return a


def write_views(x, y, a, b, k):
    a = a.copy()
    lower = a[k:]
    corner = lower[:, :k].T
    corner[::-1] += x[:k, None]
    row = lower[0]
    row[1:] = row[:-1]
    return a * lower.sum()


SLICES = [
    eliminate,
    pivot,
    reflect,
    write_views,
    lambda x, y, a, b, k: a[k, :k] @ x[:k] + np.dot(x[:k][::-1], y[:k]) + np.flip(x[k:]) @ y[k:],
    lambda x, y, a, b, k: a[:, :k] @ (a[:, :k].T @ x) + np.linalg.norm(x[k:], 1),
    lambda x, y, a, b, k: x[np.maximum(0, k - 2) : k + 3].mean() + a[k : k + 2, k : k + 3].sum(),
    lambda x, y, a, b, k: fixed(x[k - 2 : k + 1]) + fixed(y[-k:]) + fixed(y[k::-2]),
    lambda x, y, a, b, k: assign(x, slice(k, None), y[: N - k]) + assign(x, slice(0, N, k + 1), 0),
    lambda x, y, a, b, k: (
        np.concatenate([x[:k], x[k + 1 :]]).sum() + np.hstack([x[:k], 1.0]).prod()
    ),
    lambda x, y, a, b, k: np.sqrt((np.arange(N) + 0.5 - k) * x**2)[k:] @ y[k:],
    lambda x, y, a, b, k: fixed(np.linalg.solve(a[: k + 1, : k + 1], y[: k + 1])),
    lambda x, y, a, b, k: np.sum(x[k:] * 2 ** (np.arange(N) - k)[k:]),
    lambda x, y, a, b, k: x[(np.arange(N) * 2)[: k // 2]].sum(),
    lambda x, y, a, b, k: (x[:k] + y[k : k + 1]).sum() + np.subtract.outer(x[:k], y[k:]).sum(),
]


def compare(program, *extra):
    """Values, and slopes in both modes, from one executable."""
    directions = [RNG.normal(size=z.shape) for z in (X, Y, A, B)]

    def loss(arrays, *extra):
        return np.sum(np.sin(program(*arrays, *extra)))

    @zy.compile
    def everything(arrays, directions, *extra):
        forward = zy.jvp(lambda *z: loss(z, *extra), tuple(arrays), tuple(directions))[1]
        return program(*arrays, *extra), forward, zy.grad(loss)(arrays, *extra)

    for more in zip(*extra) if extra else [()]:
        value, forward, gradient = everything([X, Y, A, B], directions, *more)
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(value, program(X, Y, A, B, *more), 1e-10, 1e-12)
            ends = [
                loss([z + h * d for z, d in zip((X, Y, A, B), directions)], *more)
                for h in (1e-7, -1e-7)
            ]
        slopes = [forward, sum(np.vdot(g, d) for g, d in zip(gradient, directions))]
        np.testing.assert_allclose(slopes, (ends[0] - ends[1]) / 2e-7, 1e-4, 1e-5)
    assert everything.cache_info().misses == 1


def line_of(program):
    return f"line {program.__code__.co_firstlineno}"


@pytest.mark.parametrize("program", MASKS, ids=line_of)
def test_masks(program):
    compare(program)


@pytest.mark.parametrize("program", SLICES, ids=line_of)
def test_slices(program):
    compare(program, np.arange(N))


def test_dead_lanes_add_nothing_to_second_derivatives():
    def entropy(x):
        return np.sum(x[x > 0] * np.log(x[x > 0]))

    hessian = zy.hessian(entropy)(np.array([-1.0, 0.0, 2.0, np.nan]))
    np.testing.assert_array_equal(hessian, np.diag([0, 0, 0.5, 0]))


@pytest.mark.parametrize(
    ("program", "error"),
    [
        (lambda x, k: x[:k] @ x[k:], ValueError),
        (lambda x, k: np.sum(x[:k] + x[k:]), ValueError),
        (lambda x, k: assign(x, slice(k), x[:3]), ValueError),
        (lambda x, k: assign(x, np.arange(N) < k, [1, 2, 3]), ValueError),
        (lambda x, k: x[k + 1 : 5].max() + x[:k][2], ValueError),
        (lambda x, k: x[k:][2], IndexError),
        (lambda x, k: x[(np.arange(N) * 2)[:k]].sum(), IndexError),
        (lambda x, k: x[:3][x[:k] > 0].sum(), IndexError),
    ],
)
def test_lengths_are_checked_at_run_time(program, error):
    compiled = zy.compile(program)
    np.testing.assert_allclose(compiled(X, np.int64(3)), program(X, np.int64(3)))
    for function in (program, compiled):
        with pytest.raises(error):
            function(X, np.int64(4))


def test_a_window_may_be_cut_short():
    window = zy.compile(lambda x, i: x[i : i + 3] * 2)
    for start in (0, 3, -5, 4):
        np.testing.assert_array_equal(window(X, np.int64(start)), X[start : start + 3] * 2)


def test_a_mask_that_is_known_early_gives_an_ordinary_array():
    def program(x, threshold):
        chosen = x[np.arange(N) > threshold]
        np.swapaxes(chosen, 0, 0)[0] = 9
        return chosen

    compiled = zy.compile(program)
    for threshold in (1.5, 3.5):
        np.testing.assert_array_equal(compiled(X, threshold), program(X, threshold))


def row_of_sparse_matrix(values, columns, x, ends):
    a, b = ends
    x[columns[a:b]] -= values[a:b]
    values[a:b] *= 2
    return values[a:b] @ x[columns[a:b]] + np.sum(values[a:b] ** 2)


def sparse_arguments(ends):
    rng = np.random.default_rng(1)
    return rng.normal(size=500), rng.permutation(900)[:500], rng.normal(size=900), np.array(ends)


@pytest.mark.parametrize(
    "ends", [(0, 0), (3, 9), (40, 141), (490, 500), (470, 999), (-20, -1), (9, 3)]
)
def test_a_row_of_a_sparse_matrix(ends):
    ours, theirs = sparse_arguments(ends), sparse_arguments(ends)
    found = zy.compile(row_of_sparse_matrix)(*ours)
    np.testing.assert_allclose(found, row_of_sparse_matrix(*theirs))
    for a, b in zip(ours, theirs):
        np.testing.assert_allclose(a, b)


def test_a_row_of_a_sparse_matrix_touches_only_its_own_elements():
    def product(values, columns, x, ends):
        return values[ends[0] : ends[1]] @ np.sin(x[columns[ends[0] : ends[1]]])

    values, columns, x, ends = arguments = sparse_arguments((7, 30))
    function = pipeline.OPTIMIZED(traced(product, arguments, {}).function)
    assert any(isinstance(each.op, ops.For) for each in function.instructions)
    assert max(y.size for each in function.walk() for y in each.results) < 100
    expected = np.zeros(500)
    expected[7:30] = np.sin(x[columns[7:30]])
    np.testing.assert_allclose(zy.grad(product)(*arguments), expected)
    columns[30] = 900
    compiled = zy.compile(product)
    np.testing.assert_allclose(compiled(*arguments), product(*arguments))
    with pytest.raises(IndexError, match="index 900 is out of bounds"):
        compiled(values, columns, x, ends + 1)
