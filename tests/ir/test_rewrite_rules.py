"""Each simplification as IR in and IR out. Both must agree on infinities and NaNs too."""

import numpy as np
import pytest

from support.ir_tools import op_names, tensor
from support.rewrite_tools import check_rewrite, function
from zymase.ir import ops, pipeline
from zymase.ir.ops import broadcast, reduce_sum, reshape, select, slice_axis, transpose
from zymase.ir.pipeline import simplify

V, M, CUBE = (4,), (3, 4), (2, 3, 4)
INTS, FLAGS, AT = tensor(4, dtype=int), tensor(4, dtype=bool), tensor(dtype=int)
exp, sqrt, zero = ops.Exp(), ops.Sqrt(), ops.index_constant(0)


def flip(x, *axes):
    return ops.Reverse(axes)(x)


def rows(x):
    return ops.repeated(x, 3)


def loop(count, body, *state):
    return ops.for_loop(ops.index_constant(count), body, state)


def checked(x):
    ops.Check(ValueError, "never").emit(x.eq(x) | ops.full(FLAGS, True))
    return x


def update(x, window, at):
    return ops.DynamicUpdateSlice()(x, window, at)


CASES = {
    "empty results": (lambda x: exp(x), lambda x: ops.zeros(x.type), (0, 2)),
    "constant to the right": (lambda x: 2 * x, lambda x: x * 2, V),
    "swapped product is shared": (lambda a, b: [a * b, b * a], lambda a, b: [a * b] * 2, V, V),
    "add zero": (lambda x: x + -0.0 - 0, lambda x: x, V),
    "add zero loosely": (lambda x: ops.LooseAdd()(x, ops.zeros(x.type)), lambda x: x, V),
    "add a zero that changes the sign of another": (lambda x: x + 0, None, V),
    "add a negation": (
        lambda a, b: [a + -b, a - -b, -a + b],
        lambda a, b: [a - b, a + b, b - a],
        V,
        V,
    ),
    "integer constants": (lambda n: n + 2 - 5, lambda n: n + -3, INTS),
    "integer less itself": (lambda n: n - n, lambda n: ops.zeros(INTS), INTS),
    "units": (lambda x: [x * 1, x / -1], lambda x: [x, -x], V),
    "integer times zero": (lambda n: n * 0, lambda n: ops.zeros(INTS), INTS),
    "two negations": (lambda a, b: [-a * -b, -a * 2], lambda a, b: [a * b, a * -2], V, V),
    "involution": (lambda x: ops.Negate()(-x), lambda x: x, V),
    "extremum of itself": (lambda x: ops.maximum(x, x), lambda x: x, V),
    "booleans": (
        lambda p, q: [p & p, p | ~p, (p & q) & q],
        lambda p, q: [p, ops.full(FLAGS, True), p & q],
        FLAGS,
        FLAGS,
    ),
    "selects": (
        lambda p, a, b: [select(~p, a, b), select(p, select(p, a, 0), b), select(p, a, a)],
        lambda p, a, b: [select(p, b, a), select(p, a, b), a],
        FLAGS,
        V,
        V,
    ),
    "select of booleans": (lambda p, q: select(p, q, False), lambda p, q: p & q, FLAGS, FLAGS),
    "part of a complex": (
        lambda a, b: ops.imag(ops.conj(ops.Complex()(a, b))),
        lambda a, b: -b,
        V,
        V,
    ),
    "whole power": (lambda x: ops.Power()(x, ops.full(x.type, 3)), lambda x: x * x * x, V),
    "square of abs": (lambda x: ops.Abs()(x) * ops.Abs()(x), lambda x: x * x, V),
    "square of a norm": (lambda x: sqrt(exp(x)) * sqrt(exp(x)), None, V),
    "transposes": (
        lambda x: transpose(transpose(x, (1, 2, 0)), (1, 2, 0)),
        lambda x: transpose(x, (2, 0, 1)),
        CUBE,
    ),
    "transposed broadcast": (
        lambda x: transpose(rows(x), (1, 0)),
        lambda x: broadcast(x, (4, 3), [0]),
        V,
    ),
    "transposed unit axis": (lambda x: transpose(x, (1, 0)), lambda x: reshape(x, (4, 1)), (1, 4)),
    "broadcasts": (lambda x: ops.repeated(rows(x), 2), lambda x: broadcast(x, CUBE, [2]), V),
    "reshapes": (lambda x: reshape(reshape(x, (12,)), (2, 6)), lambda x: reshape(x, (2, 6)), M),
    "reshaped broadcast": (
        lambda x: reshape(rows(x), (3, 2, 2)),
        lambda x: rows(reshape(x, (2, 2))),
        V,
    ),
    "reversals": (lambda x: flip(flip(x, 0, 1), 0), lambda x: flip(x, 1), M),
    "before a broadcast": (lambda x: exp(rows(x)) * 2, lambda x: rows(exp(x) * 2), V),
    "before a transpose": (
        lambda x: exp(transpose(x, (1, 0))),
        lambda x: transpose(exp(x), (1, 0)),
        M,
    ),
    "before a reshape": (lambda x: exp(reshape(x, (2, 2))), lambda x: reshape(exp(x), (2, 2)), V),
    "sum of a transpose": (
        lambda x: reduce_sum(transpose(x, (1, 0)), [0]),
        lambda x: reduce_sum(x, [1]),
        M,
    ),
    "sum of a sum": (lambda x: reduce_sum(reduce_sum(x, [1])), lambda x: reduce_sum(x), M),
    "sum of a broadcast": (lambda x: reduce_sum(rows(x), [0]), lambda x: x * 3, V),
    "sum of padding": (lambda x: reduce_sum(ops.pad_axis(x, 0, 2, 1)), reduce_sum, V),
    "iota of one": (lambda: ops.iota((1, 4)), lambda: ops.zeros(tensor(1, 4, dtype=int))),
    "gather of one number": (
        lambda n: ops.take(ops.full(tensor(9), 2), n),
        lambda n: ops.full(tensor(4), 2),
        INTS,
    ),
    "transposed factor": (
        lambda a, b: ops.matmul(transpose(a, (1, 0)), b),
        lambda a, b: ops.contract(a, "ki", b, "kj", "ij"),
        M,
        M,
    ),
    "broadcast factor": (
        lambda x, b: ops.matmul(rows(x), b),
        lambda x, b: rows(ops.contract(x, "k", b, "kj", "j")),
        V,
        (4, 2),
    ),
    "product without a sum": (
        lambda a, b: ops.contract(a, "i", b, "i", "i"),
        lambda a, b: a * b,
        V,
        V,
    ),
    "transposed product": (
        lambda a, b: transpose(ops.matmul(a, b), (1, 0)),
        lambda a, b: ops.contract(b, "kj", a, "ik", "ji"),
        M,
        (4, 2),
    ),
    "product by broadcasting": (
        lambda a, b: reduce_sum(broadcast(a, CUBE, [0, 1]) * broadcast(b, CUBE, [1, 2]), [1]),
        ops.matmul,
        (2, 3),
        M,
    ),
    "slices": (
        lambda x: slice_axis(slice_axis(x, 0, 1, 9, 2), 0, 1, 3),
        lambda x: slice_axis(x, 0, 3, 6, 2),
        (9,),
    ),
    "slice of a pad": (lambda x: slice_axis(ops.pad_axis(x, 0, 2, 1), 0, 2, 6), lambda x: x, V),
    "slice of a part": (
        lambda a, b: slice_axis(ops.concatenate([a, b]), 0, 4, 8),
        lambda a, b: b,
        V,
        V,
    ),
    "pads": (
        lambda x: ops.pad_axis(ops.pad_axis(x, 0, 1, 0), 0, 2, 1),
        lambda x: ops.pad_axis(x, 0, 3, 1),
        V,
    ),
    "empty part": (lambda a, b: ops.concatenate([a, b]), lambda a, b: a, V, (0,)),
    "known start": (lambda x: ops.DynamicSlice((2,))(x, zero), lambda x: slice_axis(x, 0, 0, 2), V),
    "read what was written": (
        lambda x, w, at: ops.DynamicSlice((2,))(update(x, w, at), at),
        lambda x, w, at: w,
        V,
        (2,),
        AT,
    ),
    "write what was read": (
        lambda x, at: update(x, ops.DynamicSlice((2,))(x, at), at),
        lambda x, at: x,
        V,
        AT,
    ),
    "add in place": (
        lambda x, w, at: ops.LooseAdd()(x, update(ops.zeros(x.type), w, at)),
        lambda x, w, at: update(x, ops.LooseAdd()(ops.DynamicSlice((2,))(x, at), w), at),
        V,
        (2,),
        AT,
    ),
    "call": (lambda x: ops.Call(function(exp, V)).emit(x), exp, V),
    "decided branch": (
        lambda x: ops.branch(ops.constant(False), lambda: [-x], lambda: [exp(x)]),
        exp,
        V,
    ),
    "one trip": (lambda x: loop(1, lambda _, y: [exp(y)], x), exp, V),
    "constant state": (
        lambda a, b: loop(3, lambda _, y, same: [ops.Sin()(y) * same, same], a, b),
        lambda a, b: [*loop(3, lambda _, y: [ops.Sin()(y) * b], a), b],
        V,
        V,
    ),
    "equal state": (
        lambda x: loop(3, lambda _, a, b, c: [exp(b), exp(a), -c], x, x, x),
        lambda x: (lambda a, c: [a, a, c])(*loop(3, lambda _, a, c: [exp(a), -c], x, x)),
        V,
    ),
    "equal results of a branch": (
        lambda n, x: ops.branch(n > 0, lambda: [-x, -x], lambda: [x, x]),
        lambda n, x: ops.branch(n > 0, lambda: [-x], lambda: [x]) * 2,
        AT,
        V,
    ),
    "invariant": (
        lambda a, b: loop(3, lambda _, y: [ops.Sin()(y) * exp(b)], a),
        lambda a, b: (lambda factor: loop(3, lambda _, y: [ops.Sin()(y) * factor], a))(exp(b)),
        V,
        V,
    ),
}

KEPT = {
    "times zero": (lambda x: x * 0, V),
    "less itself": (lambda x: x - x, V),
    "over itself": (lambda x: x / x, V),
    "square of a root": (lambda x: sqrt(x) * sqrt(x), V),
    "sum of a scaled vector": (lambda a, s: reduce_sum(a * ops.broadcast_to(s, V)), V, ()),
    "sum of a product": (lambda a, b: reduce_sum(ops.matmul(a, b), [1]), M, (4, 2)),
    "padded factor": (lambda a, b: ops.matmul(ops.pad_axis(a, 1, 0, 1), b), M, (5, 2)),
    "identity factor": (
        lambda b: ops.matmul(ops.convert(ops.iota((3, 3)).eq(ops.iota((3, 3), 1)), float), b),
        M,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_rewritten(name):
    check_rewrite(simplify, *CASES[name])


@pytest.mark.parametrize("name", KEPT)
def test_what_would_change_a_nan_is_kept(name):
    check_rewrite(pipeline.OPTIMIZED, KEPT[name][0], None, *KEPT[name][1:])


def test_a_check_that_holds_is_dropped():
    assert op_names(simplify(function(checked, V))) == []


def test_no_pass_recurses_over_operands():
    def chain(x):
        for _ in range(1500):
            x = ops.Sin()(x)
        return x

    activities = (ops.Activity.DUP,), (ops.Activity.DUP_NO_NEED,)
    derivative = ops.ForwardDiff(function(chain, (16,)), *activities, 16)
    jacobian = function(lambda x: derivative.emit(x, ops.constant(np.eye(16))), (16,))
    assert op_names(pipeline.OPTIMIZED(jacobian)).count("cosine") == 1500
