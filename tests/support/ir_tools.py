"""Building and running small IR functions."""

import numpy as np
from jax.extend.mlir import ir
from jax.interpreters import mlir

from zymase.ir import ops, pipeline
from zymase.ir.builder import build
from zymase.ir.interpret import interpret
from zymase.ir.ops import Activity
from zymase.ir.types import TensorType
from zymase.ir.verify import verify
from zymase.runtime.executable import executable_for


def tensor(*shape, dtype=float):
    return TensorType(shape, np.dtype(dtype))


def type_of(data):
    return TensorType(np.shape(data), np.asarray(data).dtype)


def op_names(function):
    return [each.op.name.split(".")[1] for each in function.walk()]


def parse_mlir(text):
    with mlir.make_ir_context():
        return ir.Module.parse(text)


class _Runner:
    def expanded(self, function, optimize=False):
        result = (pipeline.OPTIMIZED if optimize else pipeline.MINIMAL)(function)
        verify(result)
        return result

    def _compiled(self, function, arguments, optimize):
        """XLA's results, once those of the kernels are seen to agree."""
        routes = [executable_for(function, optimize, None, native=x) for x in (False, True)]
        if function.has_effects:
            return routes[0](arguments)
        results, ours = (route(arguments) for route in routes)
        for a, b in zip(results, ours):
            error = 1e3 * np.finfo(a.dtype).eps if a.dtype.kind in "fc" else 0
            scale = np.abs(a[np.isfinite(a)]).max(initial=0) if error else 0
            np.testing.assert_allclose(b, a, error, error * scale, strict=True)
        return results

    def __call__(self, function, arguments, xla=False, optimize=False):
        """With NumPy, both passes and no passes must give one answer."""
        arguments = [np.asarray(x) for x in arguments]
        if xla:
            return self._compiled(function, arguments, optimize)
        plain, optimized = (interpret(self.expanded(function, o), arguments) for o in (False, True))
        for a, b in zip(plain, optimized):
            np.testing.assert_allclose(b, a, rtol=1e-9, atol=1e-9)
        return plain


run = _Runner()


def derivative_of(cls, function, width=1):
    """A function from the primals and the seeds to the derivatives, in all floats."""
    forward = cls is ops.ForwardDiff
    takes = Activity.DUP if forward else Activity.ACTIVE
    gives = Activity.DUP_NO_NEED if forward else Activity.ACTIVE_NO_NEED
    op = cls(
        function,
        tuple(takes if x.type.inexact else Activity.CONST for x in function.parameters),
        tuple(gives if y.type.inexact else Activity.CONST_NO_NEED for y in function.results),
        width,
    )
    seeds = [x.stacked(width) if width > 1 else x for x in op.shadowed()[0] if x.inexact]
    count = len(function.parameters)
    return build(
        lambda *xs: op.apply(xs[:count], xs[count:]).values(), [*function.parameter_types, *seeds]
    )
