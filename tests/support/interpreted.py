"""`compile` with the IR's interpreter in place of XLA, for surveys that are too long for XLA."""

import numpy as np

from zymase.ir import pipeline
from zymase.ir.interpret import interpret
from zymase.tracer.jit import invocation


class Interpreted:
    direct = None

    def __init__(self, function, optimize, *_):
        self._function = (pipeline.OPTIMIZED if optimize else pipeline.MINIMAL)(function)

    def __call__(self, arguments, *_):
        pairs = zip(arguments, self._function.parameters)
        results = interpret(self._function, [np.array(x, p.dtype) for x, p in pairs])
        return [np.array(y, order="C") for y in results]


def leave_out_xla():
    invocation.executable_for = Interpreted
