"""Checking a pass as IR in, IR out."""

import numpy as np

from support.ir_tools import tensor
from zymase.ir.builder import Builder, build, inline
from zymase.ir.core import Value
from zymase.ir.interpret import interpret
from zymase.ir.pipeline import MINIMAL
from zymase.ir.printer import print_module
from zymase.ir.types import TensorType
from zymase.ir.verify import verify


def function(body, *types):
    """`types` may be shapes, of float64. `body` returns one value or several."""

    def results(*parameters):
        returned = body(*parameters)
        return [returned] if isinstance(returned, Value) else returned

    return build(results, [x if isinstance(x, TensorType) else tensor(*x) for x in types])


def assert_same_program(actual, expected):
    """Equal but for the order of the instructions."""
    verify(actual)
    with Builder() as builder:
        parameters = builder.parameters(expected.parameter_types)
        same = inline(actual, parameters) == inline(expected, parameters)
    assert same, f"{print_module(actual)}\nis not\n{print_module(expected)}"


def assert_same_answers(first, second, special=True):
    """On random arguments, and if `special` also on some with infinities, NaNs and zeros."""
    rng = np.random.default_rng(0)
    for rare in [0, 0.1, 0.5][: 3 if special else 1]:
        arguments = []
        for shape, dtype in first.parameter_types:
            data = rng.standard_normal(shape) * 2
            if dtype.kind == "f":
                odd = rng.choice([np.inf, -np.inf, np.nan, 0], shape)
                data = np.where(rng.random(shape) < rare, odd, data)
            arguments.append(np.asarray(data > 0 if dtype.kind == "b" else data).astype(dtype))
        for a, b in zip(*(interpret(MINIMAL(f), arguments) for f in (first, second)), strict=True):
            np.testing.assert_allclose(a, b, 1e-10, 1e-12)


def check_rewrite(apply, before, after, *types, special=True):
    """`apply` turns `before` into `after`, or leaves it alone if that is None."""
    given = function(before, *types)
    result = apply(given)
    assert_same_program(result, given if after is None else function(after, *types))
    assert_same_answers(given, result, special)
