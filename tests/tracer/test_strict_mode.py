"""Strict mode shows the bugs that would otherwise only make a program slow."""

import numpy as np
import pytest

import zymase as zy
from zymase.ir import pipeline, strict
from zymase.ir.builder import build
from zymase.ir.core import Function
from zymase.ir.types import TensorType
from zymase.tracer.python.control import rolling

X = np.linspace(0, 1, 5)


def counted(x):
    for _ in range(20):
        x = np.sin(x)
    return x


def conditional(x):
    n = 0
    while n < 20:
        x, n = np.sin(x), n + 1
    return x


@pytest.mark.parametrize("f", [counted, conditional])
def test_a_bug_in_rolling_is_raised_only_in_strict_mode(f, monkeypatch):
    assert strict.enabled
    monkeypatch.setattr(rolling, "TracedLoop", None)
    with pytest.raises(TypeError, match="not callable"):
        zy.compile(f)(X)
    monkeypatch.setattr(strict, "enabled", False)
    np.testing.assert_allclose(zy.compile(f)(X), f(X))


def test_a_refusal_unrolls_the_loop():
    def f(x):
        for i in range(20):
            x = np.sin(x) + np.ones(i + 1).reshape(-1, i + 1).shape[1] + len("abc"[: i % 3])
        return x

    np.testing.assert_allclose(zy.compile(f)(X), f(X))


def test_the_users_error_comes_from_its_own_trip():
    def f(x):
        for i in range(20):
            x = x + np.ones(5 if i < 15 else 4)
        return x

    with pytest.raises(ValueError, match="broadcast"):
        zy.compile(f)(X)


def test_the_ir_is_verified_after_each_pass(monkeypatch):
    function = build(lambda x: [x * x + x], [TensorType((), np.dtype(float))])
    broken = pipeline.Pipeline((lambda f: Function(f.parameters, f.instructions[1:], f.results),))
    with pytest.raises(zy.IRError):
        broken(function)
    monkeypatch.setattr(strict, "enabled", False)
    assert len(broken(function).instructions) == 1
