"""The passes around differentiation, each as IR in and IR out."""

import gc

import numpy as np
import pytest

from support.ir_tools import tensor
from support.rewrite_tools import assert_same_answers, assert_same_program, check_rewrite, function
from zymase.ir import ops
from zymase.ir.analysis.parts import picked, placed
from zymase.ir.autodiff.plan.mapped_reads import sink_mapped_reads
from zymase.ir.autodiff.plan.modes import choose_modes
from zymase.ir.autodiff.wide.factor import factor_out
from zymase.ir.autodiff.wide.sweeps import Sweep
from zymase.ir.interpret import interpret
from zymase.ir.ops import Activity as A
from zymase.ir.ops import contract, reduce_sum, reshape, slice_axis
from zymase.ir.passes.needed import compute_needed_parts
from zymase.ir.pipeline import OPTIMIZED, simplify

V, M = (4,), (4, 4)
exp, sin, cos = ops.Exp(), ops.Sin(), ops.Cos()


def diagonal(x):
    return slice_axis(reshape(x, [x.size]), 0, 0, x.size, x.shape[0] + 1)


def top(x, count=1):
    return slice_axis(x, 0, 0, count)


NEEDED = {
    "a row of a product": (lambda a, b: top(ops.matmul(a, b)), lambda a, b: ops.matmul(top(a), b)),
    "the diagonal of a product": (
        lambda a, b: diagonal(ops.matmul(a, b)),
        lambda a, b: contract(a, "ik", b, "ki", "i"),
    ),
    "elementwise": (lambda a, b: diagonal(exp(a) * b), lambda a, b: exp(diagonal(a)) * diagonal(b)),
    "a sum": (
        lambda a, b: top(reduce_sum(a * b, [1]), 2),
        lambda a, b: reduce_sum(top(a, 2) * top(b, 2), [1]),
    ),
    "two readers": (
        lambda a, b: [top(exp(a)), slice_axis(exp(a), 0, 1, 2)],
        lambda a, b: [top(exp(top(a, 2))), slice_axis(exp(top(a, 2)), 0, 1, 2)],
    ),
    "also read whole": (lambda a, b: [ops.matmul(a, b), diagonal(ops.matmul(a, b))], None),
    "an op without a rule": (lambda a, b: top(ops.CumulativeSum(0)(a)), None),
}


@pytest.mark.parametrize("name", NEEDED)
def test_only_the_needed_part_is_computed(name):
    check_rewrite(compute_needed_parts, *NEEDED[name], M, M)


@pytest.mark.parametrize("seed", range(40))
def test_any_slice_of_a_reshape_keeps_its_elements(seed):
    rng = np.random.default_rng(seed)
    shapes = [(24,), (4, 6), (6, 4), (2, 12), (2, 3, 4), (4, 1, 6), (2, 2, 6)]
    before, after = (shapes[n] for n in rng.integers(len(shapes), size=2))
    spans = [range(rng.integers(n), n, rng.integers(1, 8)) for n in after]
    program = function(lambda x: ops.slice_ranges(reshape(exp(x), after), spans), before)
    x = rng.standard_normal(before)
    np.testing.assert_allclose(
        *(interpret(f, [x]) for f in (compute_needed_parts(program), program))
    )


GRID = np.arange(48).reshape(4, 3, 4)


@pytest.mark.parametrize(
    ("positions", "plain"),
    [
        (GRID[1:, 1, ::2], True),
        (GRID.transpose(2, 0, 1), True),
        (GRID.diagonal(0, 0, 2), True),
        (GRID[1:, :, 0].diagonal(), True),
        (GRID[2, 1, 3], True),
        (GRID[::-1], False),
        (GRID[[0, 1, 3]], False),
        (GRID[[1, 1]], False),
    ],
)
def test_regular_positions_need_no_gather(positions, plain):
    positions = np.asarray(positions)
    program = function(lambda x: picked(x, positions), GRID.shape)
    assert any(isinstance(each.op, ops.Gather) for each in program.instructions) != plain
    np.testing.assert_array_equal(interpret(program, [GRID])[0], positions)
    targets = np.unique(positions)
    program = function(lambda x: placed(x, 47 - targets, targets, GRID.shape), GRID.shape)
    expected = np.where(np.isin(GRID, targets), 47 - GRID, 0)
    np.testing.assert_array_equal(interpret(program, [GRID])[0], expected)


def columns(x):
    return ops.broadcast(x, M, [0])


FACTORED = {
    "a chain": (lambda t, a, w: t * a * exp(a), lambda t, a, w: t * (a * exp(a))),
    "paths that join": (lambda t, a, w: t * a - t, lambda t, a, w: t * (a - 1)),
    "two tangents": (lambda t, a, w: (t * a) * (t * exp(a)), lambda t, a, w: t * t * (a * exp(a))),
    "branches": (
        lambda t, a, w: ops.select(a > 0, t, t * a),
        lambda t, a, w: t * ops.select(a > 0, 1, a),
    ),
    "a cleared branch": (lambda t, a, w: ops.select(a > 0, t * a, 0), None),
    "a sum": (
        lambda t, a, w: reduce_sum(columns(t) * w, [1]),
        lambda t, a, w: t * reduce_sum(w, [1]),
    ),
    "a product": (
        lambda t, a, w: ops.matmul(columns(t) * w, w),
        lambda t, a, w: columns(t) * ops.matmul(w, w),
    ),
    "a sum that mixes": (lambda t, a, w: reduce_sum(columns(t) * w, [0]), None),
    "the user's own arithmetic": (lambda t, a, w: a * exp(a) + a * sin(a), None),
}


@pytest.mark.parametrize("name", FACTORED)
def test_factors_are_combined_before_they_meet_a_tangent(name):
    apply = lambda program: factor_out(program, [True, False, False])
    check_rewrite(apply, *FACTORED[name], V, V, M, special=False)


def swept(body, colours, summed=False):
    sweep = Sweep(function(body, V, M, V), [False, False, True], [True])
    with ops.sums_are_loose():
        return simplify(function(lambda a, w: sweep.run([a, w], np.array(colours), summed), V, M))


def test_one_hot_seeds_select_rows_of_a_factor():
    program = swept(lambda a, w, t: contract(t * a, "i", w, "ij", "j"), range(4))
    assert_same_program(program, function(lambda a, w: columns(a) * w, V, M))


def test_directions_are_summed_as_early_as_linearity_allows():
    def body(a, w, t):
        first = contract(t, "i", w, "ij", "j")
        return contract(first * first * a, "i", w, "ij", "j")

    expected = lambda a, w: contract(reduce_sum(w * w, [0]) * a, "i", w, "ij", "j")
    assert_same_program(swept(body, range(4), summed=True), function(expected, V, M))


def test_a_one_hot_tangent_stays_as_small_as_its_primal():
    def body(a, w, t):
        gaps = columns(t) - ops.broadcast(t, M, [1])
        return reduce_sum(gaps * gaps * w)

    program = swept(body, range(4), summed=True)
    assert max(y.size for each in program.instructions for y in each.results) == 16
    a, w = np.ones(V), np.arange(16.0).reshape(M)
    assert interpret(program, [a, w])[0] == 2 * (w.sum() - np.trace(w))


def dense(x):
    return sin(contract(x, "i", ops.constant(np.arange(4.0)), "i", ""))


def gradient(x, f=sin, any_mode=True):
    callee = function(lambda x: reduce_sum(f(x)), x.type)
    op = ops.AutoDiff(callee, (A.ACTIVE,), (A.ACTIVE_NO_NEED,), any_mode=any_mode)
    return op.emit(x, ops.full(tensor(), 1))[0]


def tangent(callee, x, seed, width=1):
    op = ops.ForwardDiff(function(callee, x.type), (A.DUP,), (A.DUP_NO_NEED,), width)
    return op.emit(x, seed)[0]


def with_modes(program):
    return simplify(choose_modes(program))


def test_a_gradient_in_one_scalar_goes_forward():
    check_rewrite(with_modes, gradient, lambda x: tangent(sin, x, ops.full(x.type, 1)), ())


def test_one_element_of_a_gradient_goes_forward():
    hot = lambda: ops.convert(ops.iota(V).eq(2), float)
    forward = lambda x: tangent(dense, x, hot())
    check_rewrite(with_modes, lambda x: ops.row(gradient(x, dense), 2), forward, V, special=False)
    check_rewrite(with_modes, lambda x: ops.row(gradient(x, ops.Sqrt()), 2), None, V)


def test_a_named_mode_and_a_gradient_of_mixed_elements_stay_in_reverse():
    check_rewrite(with_modes, lambda x: gradient(x, any_mode=False), None, ())
    check_rewrite(with_modes, lambda x: gradient(x, dense), None, V)
    check_rewrite(with_modes, lambda x: gradient(x, lambda x: x * ops.Reverse((0,))(x)), None, V)


def row_slopes(terms, x, seed):
    """The forward derivative of a sum, which gives each row's term."""
    callee = function(
        lambda x: [reduce_sum(terms(x)), reduce_sum(terms(x), range(1, x.ndim))], x.type
    )
    return ops.ForwardDiff(callee, (A.DUP,), (A.CONST_NO_NEED, A.DUP_NO_NEED)).emit(x, seed)[0]


def test_the_gradient_of_a_sum_over_independent_elements_goes_forward():
    check_rewrite(with_modes, gradient, lambda x: row_slopes(sin, x, ops.full(x.type, 1)), V)


def test_one_column_of_a_gradient_over_independent_rows_goes_forward():
    layer = lambda x: sin(ops.matmul(x, ops.constant(np.arange(16.0).reshape(M))))
    column = lambda f: lambda x: reshape(slice_axis(gradient(x, f), 1, 2, 3), V)
    forward = lambda x: row_slopes(layer, x, ops.convert(ops.iota(M, 1).eq(2), float))
    check_rewrite(with_modes, column(layer), forward, M, special=False)
    check_rewrite(with_modes, column(ops.Sqrt()), None, M)
    check_rewrite(
        with_modes, column(lambda x: layer(layer(x) * ops.matrix_transpose(layer(x)))), None, M
    )
    check_rewrite(with_modes, lambda x: gradient(x, layer), None, M)


def mapped(body):
    return lambda x: ops.Batch(function(body, V), V).emit(x)[0]


def jacobian_of_sine(x):
    return tangent(sin, x, ops.constant(np.eye(4)), 4)


def test_reads_of_a_mapped_derivative_move_into_it():
    sink = lambda program: simplify(sink_mapped_reads(program))
    diagonals = lambda x: slice_axis(reshape(mapped(jacobian_of_sine)(x), (4, 16)), 1, 0, 16, 5)
    result = sink(function(lambda x: exp(reduce_sum(diagonals(x), [1])), M))
    (batch, last) = result.instructions
    assert batch.results[0].shape == V and last.op == exp
    assert_same_answers(result, function(lambda x: exp(reduce_sum(diagonals(x), [1])), M))
    check_rewrite(sink, lambda x: reduce_sum(mapped(jacobian_of_sine)(x), [0]), None, M)
    check_rewrite(sink, lambda x: [mapped(jacobian_of_sine)(x), diagonals(x)], None, M)


def test_the_diagonal_of_an_elementwise_jacobian_is_its_derivative():
    jacobian = lambda x: diagonal(tangent(sin, x, ops.constant(np.eye(16)), 16))
    program = OPTIMIZED(function(jacobian, (16,)))
    assert max(y.size for each in program.instructions for y in each.results) == 16
    np.testing.assert_allclose(interpret(program, [np.arange(16.0)])[0], np.cos(np.arange(16)))


def test_a_spared_factor_stays_shared_under_a_batch():
    def spared(kind):
        def body(t, w, live):
            wide = ops.repeated(w, 4)
            factor = kind(ops.broadcast(live > 0, wide.shape, [0, 2]), wide, ops.zeros(wide.type))
            return contract(t, "bk", factor, "bkj", "bj")

        return body

    shared = lambda t, w, live: ops.select(live > 0, ops.matmul(t, w), 0)
    check_rewrite(simplify, spared(ops.Spare()), shared, M, M, M, special=False)
    check_rewrite(simplify, spared(ops.Select()), None, M, M, M)


def test_constant_seeds_stay_beside_their_derivative_in_a_loop():
    def body(x):
        identity = lambda: ops.convert(ops.iota(M, 0).eq(ops.iota(M, 1)), float)
        step = lambda _, x: [reduce_sum(tangent(sin, x, identity(), 4), [0])]
        return ops.for_loop(ops.index_constant(5), step, [x])

    check_rewrite(simplify, body, None, V)


@pytest.mark.parametrize("enabled", [False, True])
def test_a_pipeline_leaves_the_garbage_collector_as_it_was(enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        OPTIMIZED(function(gradient, V))
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
