import functools

import numpy as np

from support.op_samples import Sample, real
from zymase.ir import ops
from zymase.ir.builder import build
from zymase.ir.ops.foreign_rule import ForeignRule
from zymase.ir.ops.routine import Routine, Ufunc


def sine(x):
    """Its derivative comes from the rule alone."""

    def rule(pushes, active):
        return build(lambda y, x, seed: [seed * sine(x + np.pi / 2)], [x.type] * 3)

    return ForeignRule(1, functools.cache(rule)).emit(ops.IgnoreDerivatives()(ops.Sin()(x)), x)[0]


def slope_of_exponential(index, type):
    return build(lambda y, x: [y], [type, type])


def running_sums(x):
    return Routine(lambda data: [np.cumsum(data)], (x.type,)).emit(x)


SAMPLES = [
    Sample("foreign-rule", sine, real(3)),
    Sample("ufunc", Ufunc(np.exp, 1, slope_of_exponential), real(3)),
    Sample("routine", running_sums, real(3), smooth=False),
]
