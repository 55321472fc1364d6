from support.op_samples import Sample, integers, real
from zymase.ir.ops.extrema import ScatterMax, ScatterMin
from zymase.ir.ops.sorting import Sort

SAMPLES = [
    Sample("Sort", Sort(), real(2, 5)),
    Sample("ScatterMax", ScatterMax(), real(3, 2), real(6, 2), integers(6, 1)),
    Sample("ScatterMin", ScatterMin(1), real(2, 3), real(2, 5), integers(2, 5, 1)),
]
