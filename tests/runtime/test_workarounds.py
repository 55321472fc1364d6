"""The rewrites that work around XLA, and which of them export keeps."""

import jax
import numpy as np
import pytest

import zymase as zy
from support.ir_tools import op_names, run, tensor
from support.rewrite_tools import check_rewrite, function
from zymase.ir import ops, pipeline
from zymase.ir.interpret import interpret
from zymase.runtime.xla.backend import XLA
from zymase.runtime.xla.quotients import keep_quotients_exact
from zymase.runtime.xla.swaps import unroll_swaps

pytestmark = pytest.mark.usefixtures("xla")

RNG = np.random.default_rng(0)


def guarded(x):
    return x / ops.select(x.ne(x), x, 49)


def part(x):
    return ops.slice_axis(x, 0, 1, 3)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda x: ops.Floor()(x / 49), lambda x: ops.Floor()(guarded(x))),
        (lambda x: ops.Ceil()(part(x / 49)), lambda x: ops.Ceil()(part(guarded(x)))),
        (lambda x: ops.ExactDivide()(x, ops.full(x.type, 49)), guarded),
        (lambda x: ops.Exp()(x / 49), None),
    ],
)
def test_only_a_quotient_whose_rounding_shows_is_guarded(before, after):
    check_rewrite(keep_quotients_exact, before, after, (4,))


def quotients(x, flags):
    total = np.zeros_like(x)
    while total[1] < 3:
        total = total + np.floor((x + 49 * total) / 49)
    return np.floor(x / 49), (x / 49).astype(int), flags.mean(axis=1), np.round(x / 7e3, 3), total


def through_stablehlo(fn):
    """XLA runs the exported text with none of our passes."""

    def call(*arguments):
        module = zy.from_stablehlo(zy.to_stablehlo(fn, *arguments))
        plain = zy.code_hlo(module, *arguments, optimize=False).main
        assert "zymase.exact" not in str(zy.Module(plain))
        lowered = XLA().lower(plain)
        return jax.jit(lowered.run)(*lowered.constants, *arguments)

    return call


def through_text(fn):
    return lambda *arguments: zy.from_stablehlo(str(zy.code_hlo(fn, *arguments)))(*arguments)


@pytest.mark.parametrize(
    "way",
    [
        zy.compile,
        lambda fn: zy.compile(fn, optimize=False),
        lambda fn: jax.jit(zy.to_jax(fn)),
        through_stablehlo,
        through_text,
    ],
    ids=["compile", "unoptimised", "to_jax", "to_stablehlo", "code_hlo"],
)
def test_quotients_are_exact_by_every_way_out(way):
    arguments = np.arange(40) * 49.0, np.ones((8, 49), bool)
    with jax.enable_x64(True):
        found = way(quotients)(*arguments)
    for a, b in zip(found, quotients(*arguments), strict=True):
        np.testing.assert_array_equal(a, b)


def test_only_the_first_arm_of_a_long_branch_writes():
    def program(a):
        def step(i, a):
            def arm(target, source):
                return lambda: [ops.with_row(a, target, ops.row(a, source) * 0.5)]

            condition = ops.row(ops.row(a, i), 0) > 0
            return ops.branch(condition, arm(i, i + 1), arm(i + 1, i))

        return ops.for_loop(ops.index_constant(23), step, [a])

    given, a = function(program, (24, 24)), RNG.normal(size=(24, 24))
    prepared = XLA().prepare(pipeline.simplify(given))
    branches = [each.op for each in prepared.walk() if isinstance(each.op, ops.If)]
    assert [len(op.on_false.instructions) for op in branches] == [0, 0]
    np.testing.assert_array_equal(interpret(prepared, [a]), interpret(given, [a]))


@pytest.mark.parametrize("buffers", [2, 3])
def test_a_loop_that_rotates_buffers_is_unrolled_for_any_count(buffers):
    def program(count, *state):
        def step(i, old, *others):
            return [*others, ops.with_row(old, i, ops.row(others[0], i + 1) * 2)]

        return ops.for_loop(count, step, state)

    given = function(program, tensor(dtype=int), *[(100,)] * buffers)
    unrolled = unroll_swaps(given)
    assert op_names(unrolled).count("dynamic_update_slice") == buffers + 1
    for count in range(-4, 8):
        arguments = [np.asarray(count), *RNG.normal(size=(buffers, 100))]
        expected = interpret(given, arguments)
        np.testing.assert_array_equal(interpret(unrolled, arguments), expected)
        np.testing.assert_array_equal(run(given, arguments, xla=True, optimize=True), expected)
