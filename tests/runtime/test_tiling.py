"""Running a batch in blocks on a CPU: what that makes of a program, and that its answers stay."""

import jax
import numpy as np
import pytest

import zymase as zy
from support.rewrite_tools import assert_same_answers
from zymase.ir.analysis.liveness import peak_bytes
from zymase.ir.interpret import interpret
from zymase.ir.verify import verify
from zymase.runtime.native import batches
from zymase.runtime.native.kernel import Kernel
from zymase.runtime.tiling import blocks
from zymase.runtime.tiling.temporaries import temporaries

RNG = np.random.default_rng(0)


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
    assert "while(" in zy.code_xla(zy.compile(network, native=False), w, x)
    np.testing.assert_allclose(zy.compile(network)(w, x), network(w, x), 1e-9, 1e-12)


def with_a_solve(w, x):
    h = np.tanh(np.tanh(x @ w) @ w.T)
    matrices = h[:, :, None] * h[:, None, :] + np.eye(3)
    return np.linalg.solve(matrices, np.tanh(h @ w)[:, :3, None]), np.linalg.slogdet(matrices)[
        1
    ].max()


@pytest.mark.parametrize(
    "job, count",
    [(pinn_gradient, 320), (in_two_stages, 251), (with_a_solve, 1030), (in_a_loop, 96)],
)
def test_a_kernel_takes_a_batch_in_chunks_of_cached_blocks(job, count, monkeypatch):
    monkeypatch.setattr(batches, "BLOCK_BYTES", 1000)
    rng = np.random.default_rng(0)
    arguments = rng.standard_normal((3, 24)) / 3, rng.standard_normal((count, 3))
    whole = zy.code_hlo(job, *arguments).main
    assert batches.in_cached_blocks(whole).contains(batches.Chunks)
    found = [np.empty(*y) for y in whole.result_types]
    Kernel(whole).run((*arguments, *found))
    for ours, theirs in zip(found, interpret(whole, arguments), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-9, 1e-12)
