"""Least squares, linear and not."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import scipy.optimize as so

from zymase.ir import ops
from zymase.tracer.arrays.array import result
from zymase.tracer.arrays.conversion import value_of
from zymase.tracer.equations.functions import Body, gradient, jacobian, table, zeros
from zymase.tracer.equations.optima import minimum
from zymase.tracer.equations.rules import with_derivatives_of
from zymase.tracer.equations.solving import Solving, numbers, solver, vector
from zymase.tracer.library.numpy.operands import as_inexact
from zymase.tracer.library.scipy.optimize.minima import limits
from zymase.tracer.user_code import signature_of

_LOSSES: dict[str, Body] = {
    "linear": lambda z: z,
    "soft_l1": lambda z: 2 * (np.sqrt(1 + z) - 1),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(z) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}


def _box(bounds: Any) -> Any:
    if isinstance(bounds, so.Bounds):
        return limits(bounds)
    is_open = bounds is None or all(type(x) is float and abs(x) == np.inf for x in bounds)
    return None if is_open else tuple(bounds)


def _cost(call: Solving, errors: Body) -> Body:
    loss, scale = _LOSSES[call.get("loss", "linear")], call.get("f_scale", 1.0)
    return lambda x: 0.5 * scale**2 * np.sum(loss((errors(x) / scale) ** 2))


def _has_rule(call: Solving) -> bool:
    return not callable(call["loss"]) and not (type(call["jac"]) is str and call["jac"] == "cs")


def _inverse_curvature(errors: Body, x: Any) -> Any:
    slopes = jacobian(errors, x)
    return result(ops.solve(value_of(slopes.T @ slopes), table(np.eye(len(x))).value))


def _fitted(call: Solving, errors: Body) -> Any:
    found = call.run("`x`, `cost`, `fun`, `grad` and `jac`")
    if call.order:
        cost = _cost(call, errors)
        x, found["cost"] = minimum(found["x"], found["cost"], cost, _box(call["bounds"]))
        found.update(x=x, fun=with_derivatives_of(found["fun"], errors(x)))
        if "grad" in found:
            found["grad"] = with_derivatives_of(found["grad"], gradient(cost, x))
        if isinstance(found.get("jac"), np.ndarray) and call["loss"] == "linear":
            found["jac"] = with_derivatives_of(found["jac"], jacobian(errors, x))
    return found


@solver(so.least_squares)
def _least_squares(call: Solving) -> Any:
    if not _has_rule(call):
        return call.plainly()
    named = {"keywords": call["kwargs"], "args": tuple(call["args"])}
    f, _ = (call.compiled(name, vector(call["x0"]), **named) for name in ("fun", "jac"))
    return _fitted(call, lambda x: f(x).reshape(-1))


@solver(so.lsq_linear)
def _lsq_linear(call: Solving) -> Any:
    return _fitted(call, lambda x: numbers(call["A"]) @ x - vector(call["b"]))


@solver(so.nnls)
def _nnls(call: Solving) -> Any:
    x, norm = call.run()
    if not call.order:
        return x, norm
    a, b = as_inexact(call["A"]), vector(call["b"])
    x, square = minimum(x, norm * norm, lambda x: np.sum((a @ x - b) ** 2), (0, np.inf))
    return x, with_derivatives_of(norm, np.sqrt(square))


@solver(so.leastsq)
def _leastsq(call: Solving) -> Any:
    f, _ = (call.compiled(name, vector(call["x0"])) for name in ("func", "Dfun"))
    x, *rest = call.run("the solution and its covariance")
    if call.order:
        x, _ = minimum(x, None, _cost(call, f))
        if call["full_output"] and rest[0] is not None:
            rest[0] = with_derivatives_of(
                rest[0], _inverse_curvature(lambda x: f(x).reshape(-1), x)
            )
    return x, *rest


def _whitened(errors: Any, sigma: Any) -> Any:
    if sigma is None:
        return errors
    if (spread := as_inexact(sigma)).ndim < 2:
        return errors / spread
    return result(
        ops.TriangularSolve()(value_of(np.linalg.cholesky(spread)), errors[:, None].value)
    )[:, 0]


@solver(so.curve_fit)
def _curve_fit(call: Solving) -> Any:
    """Without a start, SciPy counts the parameters in the function's signature."""
    points, model, start = call["xdata"], call["f"], call["p0"]
    if (
        not (_has_rule(call) and isinstance(points, np.ndarray | list | tuple))
        or call["nan_policy"] == "omit"
    ):
        return call.plainly()
    signature, points = signature_of(model), as_inexact(points).astype(float)
    if start is None:
        named = [x for x in signature.parameters.values() if x.kind <= x.POSITIONAL_OR_KEYWORD]
        start = zeros([max(len(named) - 1, 0)]) + 1
    f = call.traced(model, points, *vector(start))
    call["f"] = f.on_host(__signature__=signature)
    call.compiled("jac", points, *vector(start))
    x, covariance, *rest = call.run("the parameters and their covariance")
    if not call.order:
        return x, covariance, *rest
    fitted = functools.partial(f, points)

    def errors(x: Any) -> Any:
        return _whitened((fitted(*x) - as_inexact(call["ydata"])).reshape(-1), call["sigma"])

    x, _ = minimum(x, None, _cost(call, errors), _box(call["bounds"]))
    if call.get("loss", "linear") == "linear":
        left = errors(x)
        variance = 1 if call["absolute_sigma"] else left @ left / (len(left) - len(x))
        covariance = with_derivatives_of(covariance, _inverse_curvature(errors, x) * variance)
    return x, covariance, *rest
