import numpy as np

from support.op_samples import Sample, complex_, integers, real
from zymase.ir import ops


def curved(op):
    """Between nonlinear ops, so that second derivatives and masks are not trivial."""
    return lambda *xs: ops.Sin()(op(*(ops.Exp()(x) if x.type.inexact else x for x in xs)))


def solve(adjoint):
    return lambda a, b: ops.LUSolve(adjoint)(a, *ops.LU().emit(a), b)


def scatter_last(x, updates, points):
    return ops.ScatterSet()(x, updates, ops.last_writes(x.shape, points))


batched_dot = ops.DotGeneral(((0,), (2,)), ((2,), (0,)))
SAMPLES = [
    Sample(name, curved(op), *operands)
    for name, op, *operands in [
        (
            "blank",
            lambda x: ops.with_row(ops.Blank(x.type.stacked(1))(), ops.index_constant(0), x),
            real(3),
        ),
        ("iota", lambda x: x * ops.convert(ops.iota(x.shape, 1), float), real(2, 3)),
        ("broadcast", ops.BroadcastInDim((2, 4, 3), (0, 2)), real(2, 3)),
        ("ordered sum", ops.OrderedSum(), real(3), real(40, 3)),
        ("loose sum", ops.LooseAdd(), real(3), real(3)),
        ("loose difference", ops.LooseSubtract(), real(3), real(3)),
        ("reshape", ops.Reshape((3, 2)), real(2, 3)),
        ("transpose", ops.Transpose((2, 0, 1)), real(2, 3, 4)),
        ("reverse", ops.Reverse((1,)), real(2, 3)),
        ("concatenate", ops.Concatenate(1), real(2, 3), real(2, 1), real(2, 2)),
        ("slice", ops.Slice((0, 1), (2, 6), (1, 2)), real(3, 7)),
        ("pad", ops.Pad((1, 0), (0, 2), (1, 0)), real(2, 3), real()),
        ("dynamic-slice", ops.DynamicSlice((2, 3)), real(5, 3), 4, 0),
        ("dynamic-update", ops.DynamicUpdateSlice(), real(4, 5), real(2, 2), 3, 2),
        ("gather", ops.Gather(), real(4, 4, 2), integers(3, 2, 2, high=5)),
        ("gather-batched", ops.Gather(1), real(2, 4), integers(2, 3, 1)),
        ("scatter-set", scatter_last, real(3, 2), real(5, 2), integers(5, 1, high=3)),
        ("scatter-add", ops.ScatterAdd(), real(3, 2), real(5, 2), integers(5, 1)),
        ("scatter-batched", ops.ScatterAdd(1), real(2, 4), real(2, 3), integers(2, 3, 1)),
        ("sum", ops.ReduceSum((0, 2)), real(2, 3, 2)),
        ("prod", ops.ReduceProd((1,)), real(2, 3)),
        ("max", ops.ReduceMax((1,)), real(2, 3)),
        ("min", ops.ReduceMin((0,)), real(2, 3)),
        ("cumulative-sum", ops.CumulativeSum(1), real(2, 3)),
        ("sort", lambda x: ops.take(x, ops.ArgSort()(x), 1), real(2, 4)),
        ("dot", batched_dot, real(3, 2, 2), real(2, 4, 3)),
        ("masked-dot", lambda a, b: ops.matmul(ops.select(a > 1, a, 0), b), real(3, 3), real(3, 2)),
    ]
] + [
    Sample("dot-complex", batched_dot, complex_(3, 2, 2), complex_(2, 4, 3)),
    Sample("all-any", lambda x: (ops.ReduceAnd((0,))(x), ops.ReduceOr((1,))(x)), real(2, 3) > 0),
    Sample("solve", solve(False), real(2, 3, 3) + 2 * np.eye(3)[::-1], real(2, 3, 2)),
    Sample("solve-adjoint", solve(True), complex_(3, 3) + 2 * np.eye(3)[[1, 2, 0]], complex_(3, 2)),
]
