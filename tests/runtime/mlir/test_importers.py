"""What jax lowers, op by op: values and both derivatives against jax's own."""

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
import pytest
from jax import lax

from support.ir_tools import derivative_of, run
from zymase.ir import ops
from zymase.ir.printer import print_module
from zymase.runtime.mlir.reader import read_main

rng = np.random.default_rng(3)


def real(*shape):
    return rng.standard_normal(shape)


def cplx(*shape):
    return real(*shape) + 1j * real(*shape)


def conv(numbers, strides=(1,), padding="SAME", **options):
    return lambda x, w: lax.conv_general_dilated(
        x, w, strides, padding, dimension_numbers=numbers, **options
    )


def window(start, combine, *layout):
    return lambda x: lax.reduce_window(x, start, combine, *layout)


def windows_at(x, starts, mode):
    numbers = lax.GatherDimensionNumbers((0, 2, 3), (), (2, 0))
    return lax.gather(x, starts, numbers, (2, 2, 3), mode=mode)


def add_windows(x, u):
    numbers = lax.ScatterDimensionNumbers((0, 2, 3), (), (2, 0))
    return lax.scatter_add(x, STARTS, u, numbers, mode="drop")


def complex_product(a, b):
    join = lambda p, q: (p[0] * q[0] - p[1] * q[1], p[0] * q[1] + p[1] * q[0])
    return lax.reduce((a, b), (1.0, 0.0), join, (0, 2))


def pool_gradient(x):
    pool = window(-np.inf, lax.max, (3, 2), (2, 1), "SAME")
    return jax.grad(lambda x: jnp.sum(pool(x) ** 3))(x)


def counted(test, step, start):
    return lambda x, n: lax.while_loop(
        lambda s: test(s[0], n), lambda s: (step(s[0]), jnp.sin(s[1]) + s[0]), (start, x)
    )


def spd(a):
    return a @ a.conj().mT + 3 * jnp.eye(a.shape[-2])


STARTS = np.array([[0, 1], [1, 0], [4, 1], [1, -1], [1, 1]], np.int32)
ROWS = np.array([2, 0, 2, 7, 1, 2])
INTS = np.array([0, 1, -1, 5, -7, 2**30, -(2**31)], np.int32)
ODD = np.array([0.0, -0.0, np.nan, np.inf, -np.inf, 2.5, -0.5, 0.5, 2.5, 1e-30, 1e30])
NWC = ("NWC", "WIO", "NWC")

# Name: (how jax can differentiate it, function, *arguments).
CASES = {
    "elementwise": (
        "both",
        lambda x: (
            (lax.rsqrt(x * x + 1), jnp.exp2(x), jnp.log2(x * x), jnp.square(x), jnp.tan(x))
            + (lax.clamp(-0.5, x, 0.5), jsp.special.erf(x), jsp.special.gammaln(x), jnp.arcsinh(x))
            + (jsp.special.i1e(x), jsp.special.digamma(x), lax.reduce_precision(x, 11, 50))
        ),
        real(5),
    ),
    "complex": (
        "both",
        lambda z: (jnp.abs(z), z.conj() * np.array([1j, 2, 3 - 1j]), z + 2j),
        cplx(3),
    ),
    "rounding": (
        "none",
        lambda x: (lax.round(x), lax.reduce_precision(x, 5, 3), jnp.isinf(x), jnp.signbit(x)),
        np.concatenate([ODD, 30 * real(9)]),
    ),
    "complex-order": ("none", lambda z: (jnp.sort(z), jnp.sign(z)), cplx(7).round()),
    "bits": (
        "none",
        lambda n: (
            (lax.clz(n), lax.shift_right_logical(n, n & 7), n.view(np.uint8), n ** (n & 3))
            + (n[:6].view(np.int64), lax.shift_right_arithmetic(n.view(np.uint32), np.uint32(3)))
        ),
        INTS,
    ),
    "random": ("none", lambda k: jax.random.normal(k, (5,)), np.array([1, 2], np.uint32)),
    "pad": ("both", lambda x, v: lax.pad(x, v, [(-1, 2, 1), (1, -2, 0)]), real(3, 4), real()),
    "dot-widening": (
        "both",
        lambda a, n: jnp.einsum("bij,kbj->kib", a, n * 1.0),
        real(2, 3, 4),
        INTS[:4] * np.ones((5, 2, 1), int) % 9,
    ),
    "gather-windows": ("both", lambda x: windows_at(x, STARTS, "clip"), real(4, 3, 5)),
    "gather-fill": ("both", lambda x: x.at[ROWS, 1:].get(mode="fill", fill_value=0), real(3, 4)),
    "gather-batched": (
        "both",
        lambda x: jnp.take_along_axis(x, ROWS.reshape(3, 2) % 4, 0),
        real(4, 2),
    ),
    "gather-vmapped": (
        "both",
        jax.vmap(lambda x, n: lax.dynamic_slice(x, (n, n), (2, 1)), (1, 0), 2),
        real(4, 6, 3),
        ROWS,
    ),
    "scatter-windows": ("both", add_windows, real(4, 3, 5), real(2, 5, 2, 3)),
    "scatter-repeats": (
        "both",
        lambda x, u: [
            getattr(x.at[ROWS, 1:3], how)(u) for how in ("set", "add", "subtract", "max", "min")
        ],
        real(3, 4),
        real(6, 2),
    ),
    "scatter-batched": (
        "both",
        jax.vmap(lambda x, n, u: x.at[n].set(u)),
        real(2, 3),
        ROWS.reshape(2, 3),
        real(2, 3),
    ),
    "scatter-any-body": (
        "none",
        lambda x, u: (x.at[ROWS].mul(u), x.at[ROWS].apply(jnp.sin)),
        real(3),
        real(6),
    ),
    "scatter-unique": (
        "both",
        lambda x, u: x.at[ROWS[:2]].mul(u, unique_indices=True),
        real(3),
        real(2),
    ),
    "reduce-variadic": ("both", complex_product, real(3, 2, 5), real(3, 2, 5)),
    "reduce-start": (
        "none",
        lambda x: (lax.reduce(x, 0.5, lax.max, (0,)), x[:0].sum(0)),
        real(2, 5),
    ),
    "argmax": ("none", lambda x: (jnp.argmax(x), jnp.argmin(x[3:]), jnp.argmax(x[5:9])), ODD),
    "max-pool": ("both", window(-np.inf, lax.max, (2, 3), (2, 2), "SAME"), real(5, 6)),
    "sum-pool": (
        "both",
        window(0.0, lax.add, (2, 19), (1, 3), [(1, 0), (2, 5)], (2, 1), (1, 2)),
        real(3, 40),
    ),
    "running": (
        "both",
        lambda x: (
            jnp.cumsum(x, 1),
            lax.cumsum(x, 0, True),
            lax.cummax(x, 1),
            jnp.cumprod(x, 1),
        ),
        real(2, 21),
    ),
    "select-and-scatter": ("both", pool_gradient, real(5, 4)),
    "select-and-scatter-ties": ("none", pool_gradient, real(5, 4).round()),
    "sort": ("both", lambda x: (jnp.sort(x, 0), lax.top_k(x, 2)), real(5, 3)),
    "sort-odd": (
        "none",
        lambda x: (jnp.argsort(x), jnp.argsort(x, descending=True), lax.top_k(x, 9)),
        ODD,
    ),
    "sort-two-keys": (
        "both",
        lambda n, x: lax.sort((n, x, x * x), 0, num_keys=2),
        rng.integers(0, 3, (11, 2)),
        real(11, 2),
    ),
    "conv": ("both", conv(("NCHW", "OIHW", "CHNW"), (2, 1)), real(2, 3, 5, 4), real(2, 3, 3, 2)),
    "conv-dilated": (
        "both",
        conv(NWC, (2,), [(-1, 4)], lhs_dilation=(2,), rhs_dilation=(3,)),
        real(2, 6, 2),
        real(2, 2, 3),
    ),
    "conv-feature-groups": ("both", conv(NWC, feature_group_count=2), real(3, 5, 4), real(2, 2, 6)),
    "conv-batch-groups": ("both", conv(NWC, batch_group_count=2), real(4, 5, 3), real(2, 3, 6)),
    "fft": ("both", lambda x: (jnp.fft.rfft2(x), jnp.fft.irfft(jnp.fft.fft(x) ** 2)), real(3, 6)),
    "switch": (
        "both",
        lambda x: [lax.switch(n, [jnp.sin, jnp.cos, lambda y: x * y], x) for n in jnp.argsort(x)],
        real(3),
    ),
    "count-down": (
        "forward",
        counted(lambda i, n: i > n, lambda i: i - 1, np.int32(4)),
        real(2),
        np.int32(-1),
    ),
    "count-by-three": ("forward", counted(lambda i, n: 9 >= i, lambda i: i + 3, 0), real(2), 0),
    "count-no-trips": ("forward", counted(lambda i, n: i < n, lambda i: i + 1, 5), real(2), 2),
    "cholesky": (
        "both",
        lambda a, b: jsp.linalg.cho_solve(jsp.linalg.cho_factor(spd(a)), b),
        cplx(2, 3, 3),
        cplx(2, 3, 1),
    ),
    "solve": (
        "both",
        lambda a, b: (jnp.linalg.solve(a, b), jnp.linalg.slogdet(a)),
        real(2, 4, 4),
        real(2, 4, 2),
    ),
    "lu": ("both", lambda a: (lax.linalg.lu(a), lax.linalg.lu(a.T)), real(5, 3)),
    "qr": ("both", lambda a: (jnp.linalg.qr(a), jnp.linalg.qr(a[:3], "r")), real(4, 3)),
    "qr-complete": (
        "none",
        lambda a: (jnp.linalg.qr(a, "complete"), jnp.linalg.qr(a.T)),
        cplx(4, 2),
    ),
    "spectra": (
        "both",
        lambda a: (
            (jnp.linalg.eigh(spd(a))[1] ** 2, jnp.linalg.svd(a, compute_uv=False))
            + (
                jnp.linalg.svd(a, full_matrices=False)[0] ** 2,
                jnp.sum(jnp.linalg.eigvals(a[:, :3]) ** 3),
            )
        ),
        real(3, 4),
    ),
    "tridiagonal": (
        "both",
        lambda d, b: lax.linalg.tridiagonal_solve(d[0].at[0].set(0), d[1], d[2].at[-1].set(0), b),
        real(3, 4),
        real(4, 2),
    ),
}


def like(x):
    return cplx(*x.shape) if x.dtype.kind == "c" else real(*x.shape)


def assert_all_close(actual, expected):
    assert len(actual) == len(expected)
    for a, b in zip(actual, expected):
        np.testing.assert_allclose(a, b, rtol=1e-7, atol=1e-9, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_jax(name):
    modes, fn, *arguments = CASES[name]
    arguments = [np.asarray(x) for x in arguments]
    flat = lambda *xs: jax.tree.leaves(fn(*xs))
    inexact = lambda xs: [x for x in xs if x.dtype.kind in "fc"]

    def smooth(*values):
        given = iter(values)
        return inexact(flat(*(next(given) if x.dtype.kind in "fc" else x for x in arguments)))

    def reference(xs, tangents, seeds):
        pushed = jax.jvp(smooth, inexact(xs), tangents)[1] if modes != "none" else []
        pulled = jax.vjp(smooth, *inexact(xs))[1](seeds) if modes == "both" else []
        return flat(*xs), pushed, pulled

    with jax.enable_x64(True):
        function = read_main(jax.jit(flat, keep_unused=True).lower(*arguments).as_text())
        tangents = [like(x) for x in inexact(arguments)]
        seeds = [like(y) for y in inexact(function.results)]
        values, pushed, pulled = jax.jit(reference)(arguments, tangents, seeds)
    assert_all_close(run(function, arguments), values)
    assert_all_close(run(read_main(print_module(function)), arguments), values)
    if pushed:
        assert_all_close(
            run(derivative_of(ops.ForwardDiff, function), arguments + tangents), pushed
        )
    if pulled:
        ours = run(derivative_of(ops.AutoDiff, function), arguments + [s.conj() for s in seeds])
        assert_all_close([g.conj() for g in ours], pulled)


@pytest.mark.parametrize(
    "name, bound", [("count-down", None), ("count-by-three", 4), ("count-no-trips", None)]
)
def test_counted_loops_are_recognised(name, bound):
    _, fn, *arguments = CASES[name]
    with jax.enable_x64(True):
        function = read_main(jax.jit(fn).lower(*arguments).as_text())
    (loop,) = [each.op for each in function.walk() if isinstance(each.op, ops.Loop)]
    assert isinstance(loop, ops.For) and loop.bound == bound


def test_a_counter_that_wraps_around_is_not_taken_to_count():
    fn = lambda i: lax.while_loop(lambda i: i < 120, lambda i: i + 100, i)
    function = read_main(jax.jit(fn).lower(np.int8(0)).as_text())
    sequence = np.cumsum(np.full(64, 100), dtype=np.int8)
    assert run(function, [np.int8(0)]) == [sequence[sequence >= 120][0]]


def test_running_sums_and_keyed_sorts_take_the_short_way():
    text = jax.jit(lambda x: jnp.sort(jnp.cumsum(x))).lower(np.ones(99, np.float32)).as_text()
    kinds = {type(each.op) for each in read_main(text).walk()}
    assert {ops.CumulativeSum, ops.ArgSort} <= kinds and ops.For not in kinds
