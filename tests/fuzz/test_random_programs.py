"""Generated programs against NumPy. `RANDOM_PROGRAMS=2000 pytest ...` runs more of them."""

import os

import numpy as np
import pytest

import zymase as zy
from support.plain_numpy import assert_same
from support.random_programs import SHAPES, Generator, arguments, direction, load

COUNT = int(os.environ.get("RANDOM_PROGRAMS", "10"))
LENGTH = 10
STEP = 1e-6


def sharing(arrays):
    return [[np.shares_memory(x, y) for x in arrays] for y in arrays]


@pytest.mark.parametrize("seed", range(COUNT))
def test_results_writes_and_derivatives_are_numpys(seed, tmp_path):
    source = Generator(seed).source(LENGTH)
    print(source)
    program = load(tmp_path / f"program_{seed}.py", source)

    def loss(*given):
        return sum([np.sum(np.sin(y + n)) for n, y in enumerate(program(*given))])

    def everything(*given):
        floats, indices = given[: len(SHAPES)], given[len(SHAPES) :]
        tangents = [direction(shape) for shape in SHAPES.values()]
        _, forward = zy.jvp(lambda *floats: loss(*floats, *indices), floats, tangents)
        gradients = zy.grad(loss, range(len(SHAPES)))(*given)
        reverse = sum([np.sum(g * t) for g, t in zip(gradients, tangents)])
        return program(*given), [forward, reverse]

    ours, theirs = arguments(seed), arguments(seed)
    results, slopes = zy.compile(everything)(*ours)
    expected = program(*theirs)
    assert_same(results, expected)
    assert_same(ours, theirs)
    assert sharing(results) == sharing(expected)
    slope = (loss(*arguments(seed, STEP)) - loss(*arguments(seed, -STEP))) / (2 * STEP)
    np.testing.assert_allclose(slopes, slope, rtol=1e-5, atol=1e-6)
