"""The analysis of integers, against the values that programs really compute."""

import itertools

import numpy as np
import pytest

from support.ir_tools import tensor
from zymase.ir import ops
from zymase.ir.analysis.induction import state_ranges
from zymase.ir.analysis.integers import Affine, Integers
from zymase.ir.builder import Builder, build
from zymase.ir.interpret import interpret
from zymase.ir.types import COUNTER

# The inputs are bytes, so that wrapping is common and every signed one can be tried.
UNSIGNED = np.array([0, 1, 2, 3, 7, 8, 100, 127, 128, 200, 254, 255], "u1")
BYTES = [x.ravel() for x in np.meshgrid(np.arange(-128, 128).astype("i1"), UNSIGNED)]
BINARY = [ops.Add, ops.Subtract, ops.Multiply, ops.Minimum, ops.Maximum] * 2
BINARY += [ops.Divide, ops.Remainder, ops.And, ops.Or, ops.Xor, ops.ShiftLeft]
DIRECTIONS = ["LT", "LE", "GT", "GE", "EQ"]


def random_values(rng, parameters):
    values = list(parameters)

    def pick(options):
        return options[rng.integers(len(options))]

    def like(x):
        if rng.random() < 0.45:
            return ops.full(x.type, pick([0, 1, 2, 3, 5, 7, 10, 100, -1, -4, -128]))
        return ops.convert(pick(values), x.dtype)

    for _ in range(12):
        x, kind = pick(values[-5:]), rng.random()
        other, signed = like(x), x.dtype.kind == "i"
        if kind < 0.6:
            y = pick(BINARY)()(*pick([(x, other), (x, other), (other, x)]))
        elif kind < 0.8:
            arms = pick([(x, other), (other, x), (x + like(x), x), (like(x), x - like(x))])
            y = ops.select(ops.Compare(pick(DIRECTIONS))(x, other), *arms)
        elif kind < 0.88:
            y = ops.convert(x, pick(["i1", "u1", "i2", "i8", "u8"]))
        else:
            shift = ops.ShiftRightArithmetic() if signed else ops.ShiftRightLogical()
            y = pick([-x, ops.Abs()(x) if signed else ~x, ops.Reverse((0,))(x), shift(x, other)])
        values.append(y)
    return values


def exact(data):
    return data.astype(object) if data.itemsize == 8 else data.astype("i8")


@pytest.mark.parametrize("seeds", [range(n, n + 80) for n in (0, 80)])
def test_forms_and_ranges_hold_for_every_input(seeds):
    narrowed = related = 0
    for seed in seeds:
        rng = np.random.default_rng(seed)
        with Builder() as builder:
            given = builder.parameters(tensor(*x.shape, dtype=x.dtype) for x in BYTES)
            values = random_values(rng, given)
            everything = builder.finish([]).instructions
            known = [*given, *(each.results[0] for each in everything)]
            function = builder.finish([*known, *values])
        with np.errstate(all="ignore"):
            data = dict(zip(function.results, map(exact, interpret(function, BYTES))))
        integers = Integers()
        for x in known:
            low, high = integers.bounds(x)
            assert low <= data[x].min() and data[x].max() <= high, seed
            narrowed += high - low < 255 and x.dtype != bool
            form = integers.affine(x)
            if list(form.terms) != [x]:
                sample = slice(None, None, 97)
                terms = (n * data[y][sample].astype(object) for y, n in form.terms.items())
                gap = data[x][sample].astype(object) - form.offset - sum(terms)
                assert not np.any(gap % 2 ** (8 * x.dtype.itemsize)), seed
        for a, b in itertools.permutations(values[-6:], 2):
            excess = integers.excess(a, b)
            assert (data[a] - data[b]).max() <= excess, seed
            related += excess < integers.bounds(a)[1] - integers.bounds(b)[0]
    assert narrowed > 100 and related > 20


def test_a_sum_that_may_wrap_is_not_taken_to_be_larger():
    with Builder() as builder:
        integers, (i, j) = Integers(), builder.parameters([COUNTER] * 2)
        integers.declare(j, Affine(0), Affine(9))
        assert integers.excess(i + 5, i) == 5 and integers.excess(i, i + 5) > 0
        assert integers.excess(j, j + 5) == -5


def test_counters_are_bounded_by_one_another():
    with Builder() as builder:
        integers, (i, j) = Integers(), builder.parameters([COUNTER] * 2)
        integers.declare_counter(i, Affine(10))
        integers.declare_counter(j, integers.affine(i))
        assert integers.bounds(i - j) == (1, 9)
        assert integers.bounds(ops.minimum(i + 3, 10) - ops.maximum(i - 2, 0)) == (3, 5)


def test_a_checked_index_that_counts_from_the_end_is_in_range():
    with Builder() as builder:
        integers, index = Integers(), builder.parameter(COUNTER) + 3
        position = ops.select(index < 0, index + 8, index)
        assert Integers().unwrapped(position, 8) is position
        integers.assume((index >= -8) & (index < 8))
        assert integers.bounds(position) == (0, 7)
        assert integers.unwrapped(position, 8) is index
        assert integers.unwrapped(position, 9) is position


def test_a_long_chain_is_followed_to_its_start():
    with Builder() as builder:
        integers = Integers()
        x = i = builder.parameter(COUNTER)
        integers.declare_counter(i, Affine(4))
        for _ in range(5000):
            x = x + 2
        assert integers.affine(x) == Affine(10_000, {i: 1})
        assert integers.bounds(x) == (10_000, 10_003)


@pytest.mark.parametrize(
    ("step", "goes_on", "expected"),
    [
        (-1, lambda j: j > 0, (1, 99)),
        (2, lambda j: j < 500, (0, 499)),
        (1, lambda j: j.ne(-5), (0, 2**62)),
    ],
)
def test_a_counter_of_a_while_loop_has_a_range(step, goes_on, expected):
    def count(n):
        start = ops.minimum(ops.maximum(n, 0), 99)
        after = lambda _, j: [goes_on(j + step), j + step]
        return ops.while_loop(lambda flag, _: [flag], after, [goes_on(start), start])

    op, operands, _, _ = build(count, [COUNTER]).instructions[-1]
    outer = Integers()
    ranges = state_ranges(op, operands, outer, outer.inside(op, operands))
    assert list(ranges.values()) == [expected]
