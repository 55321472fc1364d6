from support.op_samples import Sample, complex_, real
from zymase.ir import ops
from zymase.ir.ops.convolution import Convolution, Sweep

plain = Convolution((Sweep(low=1, high=1), Sweep(stride=2)))
intricate = Convolution((Sweep(2, -1, 3, input_dilation=3, kernel_dilation=2),), groups=2)


def rectified(x, kernel):
    y = plain(ops.select(x > 0, x, 0), kernel)
    return ops.select(y > 0, ops.Sin()(y), 0)


SAMPLES = [
    Sample("convolution", rectified, real(2, 3, 5, 2), real(2, 2, 2, 3)),
    Sample("convolution-grouped", intricate, complex_(3, 4, 4), complex_(2, 2, 6)),
]
