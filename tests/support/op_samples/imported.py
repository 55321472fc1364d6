import functools

import numpy as np

from support.op_samples import Sample, real
from zymase.ir import ops
from zymase.ir.builder import build
from zymase.ir.ops.foreign_rule import ForeignRule


def sine(x):
    """Its derivative comes from the rule alone."""

    def rule(pushes, active):
        return build(lambda x, seed: [seed * sine(x + np.pi / 2)], [x.type, x.type])

    return ForeignRule(1, functools.cache(rule)).emit(ops.IgnoreDerivatives()(ops.Sin()(x)), x)[0]


SAMPLES = [Sample("foreign-rule", sine, real(3))]
