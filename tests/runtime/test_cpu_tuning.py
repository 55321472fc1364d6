"""The rewrites for XLA on a CPU: what they make of a program, and that its answers stay."""

import jax
import numpy as np
import pytest

import zymase as zy
from support.rewrite_tools import assert_same_answers, check_rewrite, function
from zymase.ir import ops
from zymase.ir.analysis.liveness import peak_bytes
from zymase.ir.interpret import interpret
from zymase.ir.passes.driver import rewrite
from zymase.ir.verify import verify
from zymase.runtime.xla.cpu import blocks, products
from zymase.runtime.xla.cpu.temporaries import temporaries
from zymase.runtime.xla.cpu.trigonometry import vectorise_waves

RNG = np.random.default_rng(0)
waves = zy.compile(lambda x: (np.sin(x), np.cos(x), np.sin(x) + np.cos(x)))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_sines_and_cosines_are_within_two_ulps(dtype):
    count = 20_000
    quarter_turns = RNG.integers(-600_000, 600_000, count) * (np.pi / 2)
    scales = 10.0 ** RNG.uniform(-30, 5, count)
    for x in (RNG.uniform(-7, 7, count), quarter_turns, RNG.standard_normal(count) * scales):
        x = x.astype(dtype)
        for ours, exact in zip(waves(x)[:2], (np.sin, np.cos)):
            assert ours.dtype == dtype and np.abs(ours).max() <= 1
            np.testing.assert_array_max_ulp(ours, exact(x.astype(np.float64)).astype(dtype), 2)


@pytest.mark.parametrize("odd", [np.nan, np.inf, 1e7, -1e300])
def test_odd_angles_give_what_numpy_gives(odd):
    x = np.resize([0.0, -0.0, odd, np.pi, 1e-300], 20_000)
    with np.errstate(invalid="ignore"):
        expected = np.sin(x), np.cos(x)
    np.testing.assert_allclose(waves(x)[:2], expected, 1e-15)
    assert np.signbit(waves(x)[0][:2]).tolist() == [False, True]


def branches(body, shape):
    instructions = vectorise_waves(function(body, shape)).instructions
    return [len(each.results) for each in instructions if isinstance(each.op, ops.If)]


def test_only_many_angles_get_a_branch_and_both_functions_share_it():
    sin, cos = ops.Sin(), ops.Cos()
    assert branches(lambda x: [sin(x) * cos(x), sin(x) + cos(x)], (5000,)) == [2]
    assert branches(lambda x: sin(x) * cos(x), (100,)) == []
    assert branches(lambda x: ops.repeated(sin(x) * x, 100), (100,)) == [1]


def for_libraries(program):
    return rewrite(program, products.rules)


def test_leading_summed_axes_become_one():
    product = lambda a, b: ops.contract(a, "bdi", b, "bdj", "ij")
    flat = lambda x: ops.reshape(x, (6, 4))
    merged = lambda a, b: ops.contract(flat(a), "ki", flat(b), "kj", "ij")
    check_rewrite(for_libraries, product, merged, (2, 3, 4), (2, 3, 4))
    check_rewrite(for_libraries, product, None, (2, 3, 200), (2, 3, 200))


def test_the_larger_of_two_flattened_factors_goes_first():
    product = lambda a, b: ops.contract(a, "ik", b, "bdk", "ibd")

    def swapped(a, b):
        flat = ops.contract(ops.reshape(b, (6, 4)), "nk", a, "ik", "ni")
        return ops.transpose(ops.reshape(flat, (2, 3, 5)), (2, 0, 1))

    check_rewrite(for_libraries, product, swapped, (5, 4), (2, 3, 4))


def test_vectors_batched_along_an_inner_axis_are_multiplied_and_summed():
    inner = lambda a, b: ops.contract(a, "dk", b, "bdk", "db")
    summed = lambda a, b: ops.transpose(ops.reduce_sum(ops.repeated(a, 2) * b, [2]), (1, 0))
    check_rewrite(for_libraries, inner, summed, (3, 4), (2, 3, 4))
    check_rewrite(
        for_libraries, lambda a, b: ops.contract(a, "dk", b, "dbk", "db"), None, (2, 4), (2, 3, 4)
    )


def network(w, x):
    return np.sum(np.tanh(np.tanh(x @ w) @ w.T), axis=-1)


def pinn_gradient(w, x):
    return zy.grad(lambda w: np.mean(zy.vmap(zy.laplacian(lambda x: network(w, x)))(x) ** 2))(w)


def pair_energy(w, x):
    distances = np.sqrt(np.sum((x[:, None] - x) ** 2, axis=-1) + np.eye(len(x)))
    return np.sum(np.exp(-distances) / distances)


def in_two_stages(w, x):
    y = network(w, x)
    return network(w, x * (y / np.max(y))[:, None])


def with_checks(w, x):
    y = network(w, x)
    return network(w, x + y[np.argmax(y)])[np.argsort(x[:, 0])] * np.arange(len(x))


def along_columns(w, x):
    return np.min(np.tanh(w @ np.tanh(w.T @ x.T)), axis=1)


def in_a_loop(w, x):
    for _ in range(50):
        w = w - 0.001 * zy.grad(lambda w: np.mean(network(w, x)))(w)
    return w


def peak(program):
    inner = (peak(region) for each in program.instructions for region in each.op.regions)
    return peak_bytes(program, set(temporaries(program))) + max(inner, default=0)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "LARGEST_WHOLE", 20_000)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 10_000)


@pytest.mark.parametrize("count", [240, 251])
@pytest.mark.parametrize(
    "job",
    [network, pinn_gradient, pair_energy, in_two_stages, with_checks, along_columns, in_a_loop],
)
def test_blocks_need_less_memory_for_the_same_answer(job, count, small_blocks):
    arguments = RNG.standard_normal((3, 24)), RNG.standard_normal((count, 3))
    whole = zy.code_hlo(job, *arguments).main
    blocked = blocks.in_blocks(whole)
    verify(blocked)
    assert peak(blocked) < peak(whole) / 2
    np.testing.assert_allclose(
        interpret(blocked, arguments), interpret(whole, arguments), 1e-9, 1e-12
    )


def test_blocks_keep_infinities_and_nans(small_blocks):
    whole = zy.code_hlo(along_columns, np.ones((3, 24)), np.ones((240, 3))).main
    assert_same_answers(whole, blocks.in_blocks(whole))


@pytest.mark.parametrize(
    "job",
    [
        lambda w, x: np.exp(x[:, None] * w.T) + 1,  # XLA needs no memory for it anyway.
        lambda w, x: (y := x @ w) / np.sum(y),  # All of it is needed afterwards.
    ],
)
def test_blocks_are_not_made_where_they_save_nothing(job, small_blocks):
    whole = zy.code_hlo(job, np.ones((3, 24)), np.ones((240, 3))).main
    assert blocks.in_blocks(whole) == whole


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="other devices take a batch whole")
def test_a_large_batch_runs_in_blocks():
    w, x = RNG.standard_normal((3, 256)) / 4, RNG.standard_normal((20_000, 3))
    assert "while(" in zy.code_xla(network, w, x)
    np.testing.assert_allclose(zy.compile(network)(w, x), network(w, x), 1e-9, 1e-12)
