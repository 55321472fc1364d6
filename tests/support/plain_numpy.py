"""Comparing a compiled function with the same function run as it is."""

import copy
import inspect

import numpy as np
import pytest

import zymase as zy


def assert_same(actual, expected, tolerance=1e-9):
    """Types, structure, dtypes and values."""
    assert type(actual) is type(expected) or {type(actual), type(expected)} <= {float, np.float64}
    if isinstance(expected, np.ndarray | np.generic | float | complex):
        assert np.shape(actual) == np.shape(expected)
        assert np.asarray(actual).dtype == np.asarray(expected).dtype
        single = np.asarray(expected).dtype in (np.float32, np.complex64)
        tolerance = 1e-5 if single else tolerance
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    elif isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()), tolerance)
    elif isinstance(expected, list | tuple):
        assert len(actual) == len(expected)
        for a, b in zip(actual, expected):
            assert_same(a, b, tolerance)
    elif hasattr(expected, "__dict__") and not inspect.isroutine(expected):
        assert_same(vars(actual), vars(expected), tolerance)
    else:
        assert actual == expected


def like_numpy(function, *calls):
    """For each tuple of arguments, the result and the arguments afterwards are NumPy's."""
    compiled = zy.compile(function)
    for arguments in calls:
        ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
        assert_same(compiled(*ours), function(*theirs))
        assert_same(ours, theirs)
    return compiled


def finite_differences(function, x, step=1e-6):
    x = np.asarray(x, float)
    columns = [
        (np.asarray(function((x + d)[()])) - np.asarray(function((x - d)[()]))) / (2 * step)
        for d in step * np.eye(x.size).reshape(x.size, *x.shape)
    ]
    return np.stack(columns, -1).reshape(columns[0].shape + x.shape)


def trace_of(function, *arguments):
    return str(zy.code_hlo(function, *arguments, optimize=False))


def raises_at(error, source, function, *arguments):
    """The error's message shows the line that contains `source`."""
    with pytest.raises(error) as caught:
        function(*arguments)
    message = "\n".join([str(caught.value), *getattr(caught.value, "__notes__", ())])
    assert source in message.split("\n  at ")[1]
    return message


def like_numpy_with_slope(function, *points, tolerance=1e-5):
    """At each point the value is NumPy's, and the gradient that of finite differences."""
    compiled = like_numpy(function, *((x,) for x in points * 2))

    def total(x):
        return np.sum(np.sin(function(x)))

    slope = zy.grad(total)
    for x in points * 2:
        np.testing.assert_allclose(slope(x), finite_differences(total, x), tolerance, tolerance)
    return compiled
