"""Generated programs of branches, loops, rebinding and writes, against NumPy.

`RANDOM_PROGRAMS=2000 pytest ...` runs more of them.
"""

import os
import random

import numpy as np
import pytest

import zymase as zy
from support.plain_numpy import assert_same
from support.random_programs import load
from zymase.ir import pipeline
from zymase.ir.interpret import interpret
from zymase.tracer.inspect.inspection import traced

COUNT = int(os.environ.get("RANDOM_PROGRAMS", "10"))
ARRAYS, NUMBERS = ["a", "b", "u", "v"], ["s", "t"]


class Generator:
    """All arrays have ten elements, and every operation keeps its values small and smooth."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def pick(self, *choices):
        return self.random.choice(choices)

    def index(self, counters):
        return self.pick(
            self.random.randrange(-9, 9), "k", *counters, *(f"{i} - 1" for i in counters)
        )

    def number(self, counters):
        x, s = self.pick(*ARRAYS), self.pick(*NUMBERS)
        element = f"{x}[{self.index(counters)}]"
        return self.pick(f"np.sin({element} + {s})", f"0.7 * {element} + 0.1", f"np.cos({x} @ a)")

    def array(self, counters):
        x, y = self.pick(*ARRAYS), self.pick(*ARRAYS)
        return self.pick(f"np.sin({x} + {y}[::-1])", f"0.5 * {x} + 0.3 * {self.number(counters)}")

    def condition(self, counters):
        test = f"{self.number(counters)} > {self.pick(-0.213, 0.107, 0.331)}"
        other = self.pick("k < 2", *(f"{i} % 3 == 1" for i in counters))
        return self.pick(test, test, other, f"{test} and {other}", f"not {other} or {test}")

    def simple(self, counters):
        x, y = self.random.sample(ARRAYS, 2)
        number, array = self.number(counters), self.array(counters)
        return self.pick(
            f"{self.pick(*NUMBERS)} = {number}",
            f"s += 0.1 * ({number} if {self.condition(counters)} else t * 0.1)",
            f"{x} = {array}",
            f"{x}[{self.index(counters)}] = {number}",
            f"{x}[{self.index(counters)}] = {number}",
            f"{x}[1:] = np.tanh({y}[:-1])",
            f"{x} *= 0.9",
            f"{x}, {y} = {y}, {x}",
            f"{x} = {y}{self.pick('', '.copy()')}",
        )

    def block(self, depth, counters, in_loop):
        statements = (self.statement(depth, counters, in_loop) for _ in range(self.pick(1, 2, 3)))
        return [f"    {line}" for lines in statements for line in lines]

    def statement(self, depth, counters, in_loop):
        kind = self.pick(*"ssssiiffwj") if depth < 3 else "s"
        test = f"if {self.condition(counters)}:"
        if kind == "i":
            arms = [self.block(depth + 1, counters, in_loop) for _ in range(self.pick(1, 2))]
            return [test, *arms[0], *(["else:", *arms[1]] if len(arms) > 1 else [])]
        if kind == "f":
            i = f"i{depth}"
            limits = self.pick("9", "10", "9, 0, -1", "3", "k", *counters)
            return [f"for {i} in range({limits}):", *self.block(depth + 1, [*counters, i], True)]
        if kind == "w":
            n = f"n{depth}"
            head = [f"{n} = 0", f"while {n} < 5 and ({self.condition(counters)}):", f"    {n} += 1"]
            return [*head, *self.block(depth + 1, [*counters, n], True)]
        if kind == "j":
            return [
                test,
                "    " + self.pick("return s * t + u[0]", *["break", "continue"] * 2 * in_loop),
            ]
        return [self.simple(counters)]

    def source(self):
        body = [line for _ in range(2) for line in self.block(0, [], False)]
        start = "    u, v, s, t = a * b, np.zeros(10), a[0], np.float64(0.5)"
        end = "    return s + t * np.sin(a + 2 * b + 3 * u + 4 * v).sum()"
        return "\n".join(["import numpy as np", "def program(a, b, k):", start, *body, end, ""])


def arguments(seed, shift=0.0):
    a, b = np.random.default_rng(seed).uniform(-1, 1, (2, 10))
    return a + shift * np.cos(np.arange(10)), b.copy(), np.int64(seed % 5)


@pytest.mark.parametrize("seed", range(COUNT))
def test_results_writes_and_derivatives_are_numpys(seed, tmp_path):
    source = Generator(seed).source()
    print(source)
    program = load(tmp_path / f"control_{seed}.py", source)

    def slopes(a, b, k):
        direction = np.cos(np.arange(10))
        _, forward = zy.jvp(lambda a: program(a, b.copy(), k), (a,), (direction,))
        return forward, zy.grad(program)(a, b.copy(), k) @ direction

    compiled = zy.compile(program)
    try:
        compiled(*arguments(0))
    except zy.TraceError as error:
        if "past the budget" not in str(error):
            raise
        pytest.skip("too large once unrolled")
    for data in range(5):
        ours, theirs = arguments(data), arguments(data)
        assert_same((compiled(*ours), ours), (program(*theirs), theirs), 1e-7)
    function = pipeline.OPTIMIZED(traced(slopes, arguments(seed), {}).function)
    above, below = (program(*arguments(seed, step)) for step in (1e-7, -1e-7))
    actual = interpret(function, [np.asarray(x) for x in arguments(seed)])
    np.testing.assert_allclose(actual, (above - below) / 2e-7, rtol=1e-4, atol=1e-5)
