"""Every op against NumPy on XLA, and every rule to second order, at widths 1 and 3.

The examples are the `SAMPLES` of the modules in `op_samples`.
"""

import numpy as np
import pytest

from support import op_samples
from support.ir_tools import derivative_of, parse_mlir, run, type_of
from zymase.ir import ops
from zymase.ir.builder import build
from zymase.ir.interpret import interpret
from zymase.ir.passes.recursion import Recur
from zymase.ir.printer import print_module

SAMPLES = op_samples.all_samples()
each_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)


def concrete_classes(cls=ops.Op):
    for subclass in cls.__subclasses__():
        yield from concrete_classes(subclass)
    if not cls.__subclasses__() and cls.__module__.startswith("zymase.ir."):
        yield cls


def test_every_op_has_a_sample():
    covered = {type(each.op) for sample in SAMPLES for each in sample.function().walk()}
    assert set(concrete_classes()) - covered == {Recur}  # It is gone before a trace ends.


def assert_close(actual, expected, tolerance):
    assert len(actual) == len(expected)
    for a, b in zip(actual, expected):
        assert np.shape(a) == np.shape(b)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


@each_sample
def test_xla_agrees_with_numpy(sample):
    function = sample.function()
    expected = run(function, sample.operands)
    for optimize in (False, True):
        actual = run(function, sample.operands, xla=True, optimize=optimize)
        assert [y.dtype for y in actual] == [y.dtype for y in function.results]
        assert_close(actual, expected, 1e-9)


@each_sample
def test_printed_module_is_valid_mlir(sample):
    function = sample.function()
    if any(each.op.name.startswith("enzyme.") for each in function.walk()):
        function = run.expanded(function)
    assert parse_mlir(print_module(function, locations=True)).operation.verify()


@each_sample
def test_batching_equals_a_loop(sample):
    function = sample.function()
    count = len(sample.operands)
    rng = np.random.default_rng(0)
    choices = [range(count), *([n] for n in range(count) if count > 1)]
    for mapped in choices if count else ():
        lanes = [
            [sample.vary(rng, x) if n in mapped else x for n, x in enumerate(sample.operands)]
            for _ in range(3)
        ]
        arguments = [np.stack(xs) if n in mapped else xs[0] for n, xs in enumerate(zip(*lanes))]

        def body(*xs):
            wide = [x if n in mapped else ops.repeated(x, 3) for n, x in enumerate(xs)]
            return ops.Batch(function, (3,)).emit(*wide)

        expected = [np.stack(ys) for ys in zip(*(run(function, lane) for lane in lanes))]
        assert_close(run(build(body, map(type_of, arguments)), arguments), expected, 1e-9)


def random_like(rng, type, width):
    shape = (width, *type.shape)
    data = rng.standard_normal(shape)
    return data + 1j * rng.standard_normal(shape) if type.dtype.kind == "c" else data


def check_derivatives(function, arguments, width, order, rng):
    """Forward against finite differences, reverse against forward, and then both of those."""
    inputs = [n for n, x in enumerate(function.parameters) if x.type.inexact]
    outputs = [n for n, y in enumerate(function.results) if y.type.inexact]
    if not inputs or not outputs:
        return
    tangents = [random_like(rng, function.parameters[n].type, width) for n in inputs]
    seeds = [random_like(rng, function.results[n].type, width) for n in outputs]
    forward = derivative_of(ops.ForwardDiff, function, width)
    reverse = derivative_of(ops.AutoDiff, function, width)
    forward_arguments = [*arguments, *(t if width > 1 else t[0] for t in tangents)]
    reverse_arguments = [*arguments, *(s if width > 1 else s[0] for s in seeds)]
    pushed = [y if width > 1 else y[None] for y in run(forward, forward_arguments)]
    pulled = [y if width > 1 else y[None] for y in run(reverse, reverse_arguments)]
    plain, step = run.expanded(function), 1e-6
    for lane in range(width):

        def moved(distance):
            point = list(arguments)
            for n, tangent in zip(inputs, tangents):
                point[n] = np.asarray(point[n] + distance * tangent[lane])
            return interpret(plain, point)

        above, below = moved(step), moved(-step)
        differences = [(above[n] - below[n]) / (2 * step) for n in outputs]
        assert_close([y[lane] for y in pushed], differences, 2e-5)
        through_results = sum(np.vdot(s[lane], y[lane]).real for s, y in zip(seeds, pushed))
        through_inputs = sum(np.vdot(g[lane], t[lane]).real for g, t in zip(pulled, tangents))
        np.testing.assert_allclose(through_inputs, through_results, rtol=1e-8, atol=1e-8)
    if order > 1:
        check_derivatives(forward, forward_arguments, width, order - 1, rng)
        check_derivatives(reverse, reverse_arguments, width, order - 1, rng)


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("sample", [s for s in SAMPLES if s.smooth], ids=lambda s: s.name)
def test_derivatives_to_second_order(sample, width):
    check_derivatives(sample.function(), sample.operands, width, 2, np.random.default_rng(1))
