"""Every case in `function_cases` against NumPy, finite differences and a loop."""

import functools
import importlib
import pkgutil
import warnings

import numpy as np
import pytest

import zymase as zy
from support import function_cases, plain_numpy
from zymase.ir.builder import inline
from zymase.ir.interpret import interpret
from zymase.ir.pipeline import OPTIMIZED
from zymase.tracer.arrays.array import result
from zymase.tracer.inspect.inspection import traced

TOGETHER = 12
"""How many cases share one XLA program."""
STEP = 2e-4

TABLES = [
    [x for x in importlib.import_module(f"support.function_cases.{module.name}").CASES if x.applies]
    for module in pkgutil.iter_modules(function_cases.__path__)
]
ANSWERED = [[case for case in table if not case.raises and not case.untraced] for table in TABLES]
GROUPS = {
    case: tuple(table[start : start + TOGETHER])
    for table in ANSWERED
    for start in range(0, len(table), TOGETHER)
    for case in table[start : start + TOGETHER]
}


def each(cases):
    return pytest.mark.parametrize("case", list(cases), ids=lambda case: case.name)


def under_numpy(function, arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*arguments)


def call_all(pairs):
    results = []
    for function, arguments in pairs:
        results.append(function(*arguments))
    return results


@functools.cache
def compiled_together(cases):
    """What each case returns, and its arguments afterwards. Empty if one of several fails."""
    pairs = [(case.function, case.fresh_arguments()) for case in cases]
    try:
        results = zy.compile(call_all)(pairs)
    except Exception:
        if len(cases) == 1:
            raise
        return {}
    return {case: (y, pair[1]) for case, y, pair in zip(cases, results, pairs)}


def assert_same(actual, expected, tolerance, path=""):
    if isinstance(expected, np.generic):  # np.longlong and np.int64 are one dtype.
        assert isinstance(actual, np.generic), path
    else:
        assert type(actual) is type(expected), path
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected)
        for n, pair in enumerate(zip(actual, expected)):
            assert_same(*pair, tolerance, f"{path}[{n}]")
    elif isinstance(expected, np.ndarray | np.generic | float | complex):
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), path
        if expected.dtype.kind in "fc":
            tolerance = max(tolerance, np.finfo(expected.dtype).eps ** 0.75)
            np.testing.assert_allclose(
                actual, expected, rtol=tolerance, atol=tolerance, err_msg=path
            )
        else:
            np.testing.assert_array_equal(actual, expected, path)
    else:
        assert actual == expected, path


def views_of_arguments(returned, arguments):
    return [any(np.shares_memory(y, x) for x in arguments) for y in leaves(returned)]


@each(GROUPS)
def test_values_and_writes_are_numpys(case):
    arguments = case.fresh_arguments()
    expected = under_numpy(case.function, arguments), arguments
    actual = (compiled_together(GROUPS[case]) or compiled_together((case,)))[case]
    assert_same(actual, expected, case.tolerance)
    assert views_of_arguments(*actual) == views_of_arguments(*expected)


@each(case for table in TABLES for case in table if case not in GROUPS)
def test_errors_and_untraced_calls_are_numpys(case):
    compiled = zy.compile(lambda *arguments: case.function(*arguments))
    if case.refused:
        with pytest.raises(zy.TraceError):
            compiled(*case.fresh_arguments())
        return
    if case.untraced:
        plain_numpy.assert_same(
            compiled(*case.fresh_arguments()), case.function(*case.fresh_arguments())
        )
        return
    with pytest.raises(case.raises):
        under_numpy(case.function, case.fresh_arguments())
    with pytest.raises(case.raises):
        zy.compile(call_all)([(case.function, case.fresh_arguments())])


def leaves(tree):
    if isinstance(tree, tuple | list):
        return [leaf for item in tree for leaf in leaves(item)]
    return [tree] if isinstance(tree, np.ndarray | np.number | float | complex) else []


def summary(function, *arguments):
    """One number that depends on every finite element that the function returns or writes."""
    arguments = [x.copy("K") if isinstance(x, np.ndarray) else x for x in arguments]
    total = np.float64(0)
    for number, leaf in enumerate(leaves([function(*arguments), arguments])):
        flat = np.ravel(leaf)
        weights = np.cos(np.arange(flat.size) * 1.7 + number)
        if flat.dtype.kind == "c":
            flat = flat.real + 0.6 * flat.imag
        total = total + np.where(np.isfinite(flat), flat, 0) @ weights
    return total


def traced_summary(case):
    """The summary in IR, and its inputs."""
    program = traced(summary, (case.function, *case.arguments), {})
    given = [x for x in case.arguments if isinstance(x, np.ndarray | np.generic | float | complex)]
    return program.function, [np.asarray(x) for x in program.inputs(given)]


def direction(rng, x):
    """None unless `x` is of double precision."""
    if type(x) in (int, bool) or np.result_type(x) not in (np.float64, np.complex128):
        return None
    parts = rng.uniform(-1, 1, (2, *np.shape(x)))
    return parts[0] + 1j * parts[1] if np.iscomplexobj(x) else parts[0]


def moved(x, step):
    if step is None:
        return x
    return np.add(x, step, out=np.empty_like(x)) if isinstance(x, np.ndarray) else type(x)(x + step)


@each(case for case in GROUPS if case.smooth)
def test_derivatives_and_batching(case):
    """Along a line through the arguments, and for two points on that line at once."""
    function, inputs = traced_summary(case)
    rng = np.random.default_rng(0)
    directions = [direction(rng, x) for x in case.arguments]
    passed = [d for d, x in zip(directions, case.arguments) if type(x) not in (int, bool)]

    def reference(t):
        steps = [None if d is None else t * d for d in directions]
        return under_numpy(summary, [case.function, *map(moved, case.arguments, steps)])

    def along(t, *arrays):
        values = [x.value for x in arrays]
        for n, d in enumerate(passed):
            if d is not None:
                values[n] += (t * d).value
        return result(inline(function, values)[0])

    def everything(points, *arrays):
        t, f = points[0], lambda t: along(t, *arrays)
        lanes = zy.vmap(along)(points, *(np.stack([x, x]) for x in arrays))
        forward = lambda g: lambda t: zy.jvp(g, (t,), (1.0,))[1]
        orders = [forward(f), zy.grad(f), forward(forward(f)), zy.grad(zy.grad(f))]
        return lanes, np.stack([derivative(t) for derivative in orders])

    arguments = [np.array([0, STEP]), *inputs]
    program = traced(everything, tuple(arguments), {})
    lanes, found = interpret(OPTIMIZED(program.function), program.inputs(arguments))
    a, b, c, d, e = (reference(STEP * n) for n in range(-2, 3))
    first = (a - 8 * b + 8 * d - e) / (12 * STEP)
    second = (16 * (b + d) - 30 * c - a - e) / (12 * STEP**2)
    rough = any(np.result_type(x).char in "efF" for x in case.arguments)
    close = max(case.tolerance, 1e-2 if rough else 1e-10)
    np.testing.assert_allclose(lanes, [c, d], rtol=close, atol=close)
    np.testing.assert_allclose(found[:2], first, rtol=1e-6, atol=1e-7 * (1 + abs(c)))
    np.testing.assert_allclose(found[2:], second, rtol=1e-4, atol=1e-5 * (1 + abs(c)))
