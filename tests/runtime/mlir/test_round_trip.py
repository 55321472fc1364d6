"""Printed text reads back to the program that was printed."""

import random
import re

import numpy as np
import pytest

from support import op_samples
from support.ir_tools import derivative_of, run, tensor
from zymase.ir import ops, pipeline
from zymase.ir.builder import build, inline
from zymase.ir.errors import IRError
from zymase.ir.printer import print_module
from zymase.ir.types import BFLOAT16, ELEMENT_NAMES
from zymase.ir.verify import verify
from zymase.runtime.mlir.reader import read_main
from zymase.runtime.mlir.source import parse

SAMPLES = op_samples.all_samples()


def read_back(function):
    text = print_module(function)
    again = read_main(print_module(function, locations=True))
    verify(again)
    assert print_module(again) == text
    return again


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_every_op(sample):
    function = sample.function()
    again = read_back(function)
    read_back(pipeline.OPTIMIZED(function))
    if not any(each.op.needs_python for each in function.walk()):
        for a, b in zip(run(again, sample.operands), run(function, sample.operands), strict=True):
            np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize("dtype", [x for x in ELEMENT_NAMES if x.kind != "V"], ids=str)
def test_constants_keep_their_bits(dtype):
    rng = np.random.default_rng(0)
    noise = rng.integers(0, 2 if dtype.kind == "b" else 256, 600 * dtype.itemsize, np.uint8)
    data = noise.view(dtype)
    parts = [data.reshape(2, 300), data[:200].reshape(2, 100), data[0], data[:0], data[:1]]
    parts += [np.broadcast_to(data[:3], (2, 3)), np.full((2, 2), data[1])]
    if dtype.kind in "fc":
        parts.append(np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1e-5, 0.1, 6e4], dtype))
    again = read_back(build(lambda: map(ops.constant, parts), []))
    assert [y.constant.tobytes() for y in again.results] == [x.tobytes() for x in parts]


def test_bfloat16_constants_keep_their_values():
    data = np.arange(0, 2**16, 97, np.uint16).view(BFLOAT16)
    for part in (data, data[::9], data[5]):
        again = read_main(print_module(build(lambda: [ops.constant(part)], [])))
        np.testing.assert_array_equal(again.results[0].constant.astype("f"), part.astype("f"))


def generated(rng, depth):
    """A function of two 3-by-3 matrices, with regions and enzyme ops nested `depth` deep."""

    def regional(a, b):
        inner = generated(rng, depth - 1)
        step = lambda x: inline(inner, [x, b])
        match rng.integers(6):
            case 0:
                return ops.branch(ops.reduce_sum(a) > 0, lambda: step(a), lambda: [a * b])[0]
            case 1:
                policy = [None, ops.Periodic(2), ops.Binomial(2)][rng.integers(3)]
                return ops.for_loop(
                    ops.index_constant(3), lambda _, x: step(x), [a], policy=policy
                )[0]
            case 2:
                state = [a, ops.index_constant(0)]
                return ops.while_loop(lambda _, n: [n < 2], lambda x, n: [*step(x), n + 1], state)[
                    0
                ]
            case 3:
                return ops.row(
                    ops.Batch(inner, (2,)).emit(ops.stack([a, b]), ops.repeated(b, 2))[0], 1
                )
            case 4:
                return inline(derivative_of(ops.ForwardDiff, inner), [a, b, b, a])[0]
        seeds = ops.stack([a, b])
        return ops.row(inline(derivative_of(ops.AutoDiff, inner, 2), [a, b, seeds])[0], 0)

    steps = [
        lambda a, b: ops.Sin()(a) * b,
        lambda a, b: ops.Tanh()(ops.matmul(a, b)),
        lambda a, b: ops.select(a > b, a, ops.transpose(b, (1, 0))),
        lambda a, b: a + ops.repeated(ops.reduce(ops.ReduceMax, b, [1]), 3),
        lambda a, b: ops.take(a, ops.ArgSort()(b), 1),
        lambda a, b: ops.pad_axis(ops.slice_axis(a, 1, 0, 3, 2), 1, 1, 0) - b,
        lambda a, b: ops.CumulativeSum(0)(a) * ops.constant(rng.uniform(0, 0.5, (3, 3))),
        lambda a, b: a * ops.IgnoreDerivatives()(ops.Cos()(b)),
    ]

    def body(a, b):
        for n in range(3):
            a, b = (regional if depth and n == 1 else steps[rng.integers(len(steps))])(a, b), a
        return [a]

    return build(body, [tensor(3, 3)] * 2, f"level{depth}")


@pytest.mark.parametrize("seed", range(16))
def test_generated_programs_at_every_stage(seed):
    rng = np.random.default_rng(seed)
    function, arguments = generated(rng, 2), rng.standard_normal((2, 3, 3))
    expected = run(function, arguments)
    for stage in (pipeline.Pipeline(()), pipeline.BEFORE_ENZYME, pipeline.OPTIMIZED):
        np.testing.assert_allclose(run(read_back(stage(function)), arguments), expected, atol=1e-9)


@pytest.mark.parametrize("generic", [False, True], ids=["pretty", "generic"])
def test_damaged_text_is_read_or_refused(generic):
    texts = [print_module(generated(np.random.default_rng(seed), 1)) for seed in range(8)]
    if generic:
        texts = [parse(text, "").operation.get_asm(print_generic_op_form=True) for text in texts]
    rng, refused = random.Random(0), 0
    for _ in range(150):
        tokens = re.findall(r"\d+|\w+|\s+|.", rng.choice(texts))
        at = rng.randrange(len(tokens))
        damage = [[], [rng.choice(tokens)], tokens[at : at + 9], ["-1"], ["\0"], ["9" * 11]]
        tokens[at : at + rng.choice([1, 1, 3, len(tokens)])] = rng.choice(damage)
        try:
            verify(read_main("".join(tokens), "in.mlir"))
        except IRError as error:
            assert re.match(r"in\.mlir:\d+: \S", str(error))
            refused += 1
    assert 100 < refused < 150
