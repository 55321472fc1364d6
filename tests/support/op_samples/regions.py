import numpy as np

from support.ir_tools import derivative_of, tensor
from support.op_samples import Sample, positive, real
from zymase.ir import ops
from zymase.ir.builder import build, inline

sin = ops.Sin()
inner = build(lambda x: [sin(x) * x], [tensor(3)])


def branch(x, y):
    return ops.branch(
        ops.reduce_sum(x) > ops.reduce_sum(y), lambda: [sin(x * y), y], lambda: [x, x * x]
    )


def counted(policy=None, bound=None):
    def body(count, x, rate):
        def step(trip, u, total):
            return [sin(u * rate), total + ops.row(u, ops.minimum(trip, 2)) * total]

        return ops.for_loop(count, step, [x, ops.constant(0.5)], bound, policy)

    return body


def recurrence(x):
    def step(trip, u):
        previous = ops.row(u, trip)
        value = ops.branch(previous > 0.3, lambda: [sin(previous)], lambda: [previous * previous])
        return [ops.with_row(u, trip + 1, value[0] * ops.row(u, trip + 1))]

    def sweep(_, u):
        return ops.for_loop(ops.index_constant(3), step, [u])

    return ops.for_loop(ops.index_constant(2), sweep, [x])


def until_large(a, x):
    return ops.while_loop(
        lambda y, n: [y < 10], lambda y, n: [y * a + 1, n + 1], [x, ops.constant(0)]
    )


def effects(x):
    ops.Check(ValueError, "{} is too large").emit(x < 5, x)
    ops.Notify(lambda value: None).emit(ops.constant(True), x)
    return sin(x)


SAMPLES = [
    Sample("call", ops.Call(inner).emit, real(3)),
    Sample("shared call", ops.SharedCall(inner).emit, real(3)),
    Sample(
        "fwddiff", lambda *xs: inline(derivative_of(ops.ForwardDiff, inner), xs), real(3), real(3)
    ),
    Sample(
        "autodiff", lambda *xs: inline(derivative_of(ops.AutoDiff, inner), xs), real(3), real(3)
    ),
    Sample("batch", ops.Batch(inner, (2, 2)).emit, real(2, 2, 3)),
    Sample("if", branch, [0.5, 0.5], [0.3, 0.69]),
    Sample("else", branch, [0.3, 0.69], [0.5, 0.5]),
    Sample("for", counted(bound=7), 5, positive(3), positive(3)),
    Sample("for-periodic", counted(ops.Periodic(2), 7), 5, positive(3), positive(3)),
    Sample("for-binomial", counted(ops.Binomial(3)), 9, positive(3), positive(3)),
    Sample("nested-regions", recurrence, positive(4)),
    Sample("while", until_large, np.float64(1.3), np.float64(0.7)),
    Sample("effects", effects, real(3)),
]
