"""Adaptive integrals, in one variable or several."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.integrate as si

from zymase.tracer.equations.functions import Body, constant
from zymase.tracer.equations.integrals import integral
from zymase.tracer.equations.rules import like, with_derivatives_of
from zymase.tracer.equations.solving import Solving, number, solver, vector
from zymase.tracer.state import speculation


def _inside(a: Any, b: Any) -> Any:
    low, high = vector(a)[0], vector(b)[0]
    ends = np.where(
        np.isfinite(low), low + np.sign(high), np.where(np.isfinite(high), high + np.sign(low), 0)
    )
    return number(constant(np.where(np.isfinite(high - low), (low + high) / 2, ends)))


def _weighted(call: Solving, f: Body) -> Body | None:
    """None for a principal value, and for a wave over an infinite range."""
    kind, a, b, given = (call[name] for name in ("weight", "a", "b", "wvar"))
    if kind is None:
        return f
    if kind in ("sin", "cos") and speculation.holds(np.isfinite(vector(b) - vector(a)).value):
        return lambda x: f(x) * getattr(np, kind)(given * x)
    if not kind.startswith("alg"):
        return None

    def weighted(x: Any) -> Any:
        y = f(x) * (x - a) ** given[0] * (b - x) ** given[1]
        y = y * np.log(x - a) if kind in ("alg-loga", "alg-log") else y
        return y * np.log(b - x) if kind in ("alg-logb", "alg-log") else y

    return weighted


@solver(si.quad, si.quad_vec)
def _quad(call: Solving) -> Any:
    name, a, b = "func" if call.function is si.quad else "f", call["a"], call["b"]
    if call.get("workers", 1) != 1:
        return call.plainly()
    f = call.compiled(name, _inside(a, b))
    value, error, *rest = call.run("the value of an ordinary integral")
    if call.order and f and (f := _weighted(call, f)):
        integrand = f if name == "f" else lambda x: f(x).reshape(())
        value = integral(integrand, a, b, call["epsrel"], call["points"], value)
    return value, _inert(error), *rest


def _inert(error: Any) -> Any:
    """An estimate of the error is a constant to derivatives."""
    return like(error, constant(error))


def _iterated(f: Body, ranges: Sequence[Body], rtol: Any, outer: Sequence[Any] = ()) -> Any:
    """The ranges go from the inside out. Each is a function of the variables outside it."""
    if not ranges:
        return f(*outer).reshape(())
    low, high = ranges[-1](*outer)
    return integral(lambda x: _iterated(f, ranges[:-1], rtol, (x, *outer)), low, high, rtol)


def _nested(call: Solving, ranges: Sequence[Body], points: Sequence[Any], rtol: Any) -> Any:
    f = call.compiled("func", *points)
    value, error, *rest = call.run("the value")
    if call.order and f:
        value = with_derivatives_of(value, _iterated(f, ranges, rtol))
    return value, _inert(error), *rest


@solver(si.dblquad, si.tplquad)
def _over_a_region(call: Solving) -> Any:
    """Their limits take the outer variables from the outside in."""
    ranges: list[Body] = []
    points: list[Any] = []

    def end(name: str) -> Body:
        f = call.compiled(name, *points[::-1], args=())
        return (lambda *outer: f(*outer[::-1])) if f else lambda *_: call[name]

    for names in [("a", "b"), ("gfun", "hfun"), ("qfun", "rfun")][
        : 2 + (call.function is si.tplquad)
    ]:
        ends = [*map(end, names)]
        ranges.insert(0, lambda *outer, ends=ends: [each(*outer) for each in ends])
        points.insert(0, _inside(*ranges[0](*points)))
    return _nested(call, ranges, points, call["epsrel"])


@solver(si.nquad)
def _nquad(call: Solving) -> Any:
    options = call["opts"] or {}
    if not isinstance(options, dict) or "weight" in options:
        return call.plainly()
    ranges: list[Body] = []
    points: list[Any] = []
    for given in reversed(call["ranges"]):
        ranges.insert(
            0, call.traced(given, *points) if callable(given) else lambda *_, pair=given: pair
        )
        points.insert(0, _inside(*ranges[0](*points)))
    return _nested(call, ranges, points, options.get("epsrel", 1.49e-8))
