"""Derivative calls that differ only in their seeds become one wide call."""

import pytest

from support.ir_tools import tensor
from support.rewrite_tools import assert_same_answers, check_rewrite, function
from zymase.ir import ops
from zymase.ir.autodiff.plan.hoist_derivatives import hoist_derivatives
from zymase.ir.autodiff.plan.merge_derivatives import merge_derivatives
from zymase.ir.ops import Activity as A

V = (3,)
F = function(lambda a, b: ops.Sin()(a) * b, V, V)


def forward(a, da, b, width=1, callee=F, **options):
    op = ops.ForwardDiff(callee, (A.DUP, A.CONST), (A.DUP_NO_NEED,), width, **options)
    return op.emit(a, da, b)[0]


def reverse(a, b, seed, width=1):
    return ops.AutoDiff(F, (A.ACTIVE, A.ACTIVE), (A.ACTIVE_NO_NEED,), width).emit(a, b, seed)


def widths(program):
    return [each.op.width for each in program.walk() if isinstance(each.op, ops.Derivative)]


def test_forward_siblings():
    def merged(a, b, u, v):
        wide = forward(a, ops.stack([u, v]), b, 2)
        return [ops.row(wide, 0), ops.row(wide, 1)]

    siblings = lambda a, b, u, v: [forward(a, u, b), forward(a, v, b)]
    check_rewrite(merge_derivatives, siblings, merged, V, V, V, V)


def test_reverse_siblings_of_unequal_widths_with_two_active_arguments():
    def merged(a, b, u, v):
        wide = reverse(a, b, ops.concatenate([ops.reshape(u, (1, 3)), v]), 3)
        return [*(ops.row(x, 0) for x in wide), *(ops.slice_axis(x, 0, 1, 3) for x in wide)]

    siblings = lambda a, b, u, v: [*reverse(a, b, u), *reverse(a, b, v, 2)]
    check_rewrite(merge_derivatives, siblings, merged, V, V, V, (2, 3))


def across_an_effect(a, b, u):
    first = forward(a, u, b)
    ops.Notify(lambda *_: None).emit(ops.constant(True), first)
    return [first, forward(a, -u, b)]


def with_and_without_primal(a, b, u):
    both = ops.ForwardDiff(F, (A.DUP, A.CONST), (A.DUP,)).emit(a, -u, b)
    return [forward(a, u, b), *both]


RETRACED, OTHER = function(lambda a, b: ops.Sin()(a) * b, V, V), function(ops.Multiply(), V, V)
PROGRAMS = {
    "one callee traced twice": (
        [2],
        lambda a, b, u: [forward(a, u, b), forward(a, b, b, 1, RETRACED)],
    ),
    "one keeps the primal": ([2], with_and_without_primal),
    "a seed that is made late": ([2], lambda a, b, u: [-forward(a, u, b), forward(a, u * u, b)]),
    "a seed from a sibling": ([1, 1], lambda a, b, u: forward(a, -forward(a, u, b), b)),
    "two generations": (
        [2, 2],
        lambda a, b, u: [forward(a, forward(a, seed, b), b) for seed in (u, -u)],
    ),
    "other primals": ([1, 1], lambda a, b, u: [forward(a, u, b), forward(b, u, a)]),
    "other callees": ([1, 1], lambda a, b, u: [forward(a, u, b), forward(a, b, b, 1, OTHER)]),
    "strong zero in one": (
        [1, 1],
        lambda a, b, u: [forward(a, u, b), forward(a, b, b, strong_zero=True)],
    ),
    "an effect between": ([1, 1], across_an_effect),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_which_calls_merge(name):
    expected, body = PROGRAMS[name]
    program = function(body, V, V, V)
    assert widths(merge_derivatives(program)) == expected
    assert_same_answers(program, merge_derivatives(program))


def looped(step):
    def body(a, b, seeds):
        trip = lambda n, total: [total + step(a, b, ops.row(seeds, n), total)]
        return ops.for_loop(ops.index_constant(5), trip, [b])

    return function(body, V, V, (5, 3))


LOOPS = {
    "forward": ([5], lambda a, b, seed, total: forward(a, -seed, b)),
    "reverse": ([5], lambda a, b, seed, total: reverse(a, b, seed)[1]),
    "wide": ([10], lambda a, b, seed, total: ops.row(forward(a, ops.stack([b, seed]), b, 2), 1)),
    "the seed is state": ([1], lambda a, b, seed, total: forward(a, total, b)),
    "the primal changes": ([1], lambda a, b, seed, total: forward(seed, a, b)),
    "a seed from a sibling": ([5, 1], lambda a, b, seed, _: forward(a, forward(a, seed, b), b)),
}


@pytest.mark.parametrize("name", LOOPS)
def test_calls_leave_a_loop_as_one(name):
    expected, step = LOOPS[name]
    program = looped(step)
    assert widths(hoist_derivatives(program)) == expected
    assert_same_answers(program, hoist_derivatives(program))


def test_calls_stay_in_a_loop_of_unknown_length():
    def body(count, a, b):
        return ops.for_loop(count, lambda _, total: [total + forward(a, b, b)], [b])

    check_rewrite(hoist_derivatives, body, None, tensor(dtype=int), V, V)
