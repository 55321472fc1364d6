import numpy as np

from support.ir_tools import tensor
from support.op_samples import Sample, positive, real
from zymase.ir import ops
from zymase.ir.builder import build
from zymase.ir.ops.custom import CustomJvp, CustomVjp, Final, Root
from zymase.ir.ops.host import Callback, raise_unless_zero
from zymase.ir.ops.random import Draw

sin, cos, T = ops.Sin(), ops.Cos(), tensor(3)
primal = build(lambda x, c: [sin(x) * c], [T, T])
jvp = build(lambda x, dx, c: [sin(x) * c, cos(x) * c * dx], [T, T, T])
fwd = build(lambda x, c: [sin(x) * c, cos(x)], [T, T])
bwd = build(lambda slope, dy, c: [slope * c * dy], [T, T, T])
same = build(lambda x, a: [x], [T, T])
residual = build(lambda x, a: [x * x - a], [T, T])
step = build(lambda x, r, a: [-r / (x * 2)], [T, T, T])


def root(a):
    return Root(1, same, residual, step).emit(ops.IgnoreDerivatives()(ops.Sqrt()(a)), a)


def called_back(x):
    raise_unless_zero(ops.convert(ops.reduce_sum(x) > 5, np.int32), ValueError)
    return Callback(lambda data: [np.cumsum(data)], (T,)).emit(ops.constant(True), x)


def drawn(words, x):
    def step(state, scale):
        return state + np.uint64(1), scale * (state[0] % 7)

    return Draw(step, T, "steps").emit(words, x)[:2]


SAMPLES = [
    Sample("draw", drawn, np.array([3, 5], np.uint64), real(3), smooth=False),
    Sample("custom-jvp", CustomJvp(1, primal, jvp).emit, real(3), real(3)),
    Sample("custom-vjp", CustomVjp(1, primal, fwd, bwd, True).emit, real(3), real(3)),
    Sample("final", Final(1, primal, "no rule").emit, real(3), real(3), smooth=False),
    Sample("root", root, positive(3)),
    Sample("callback", called_back, real(3), smooth=False),
]
