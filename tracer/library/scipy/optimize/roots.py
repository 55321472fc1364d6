"""Roots and fixed points."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.optimize as so

from zymase.tracer.arrays.conversion import asarray
from zymase.tracer.equations.functions import Body, constant, gradient
from zymase.tracer.equations.roots import UNCONVERGED, root
from zymase.tracer.equations.rules import with_derivatives_of
from zymase.tracer.equations.solving import Solving, first_of, number, numbers, solver, vector
from zymase.tracer.library.numpy.operands import as_inexact


def with_root(call: Solving, residual: Body | None) -> Any:
    """For a solver that returns the root, or a tuple that starts with it."""
    found = call.run("the root")
    if not (call.order and residual):
        return found
    x, *rest = found if isinstance(found, tuple) else (found,)
    x = root(x, residual, UNCONVERGED)
    for each in rest:
        if isinstance(each, so.RootResults):
            each["root"] = x
    return getattr(type(found), "_make", tuple)([x, *rest]) if rest else x


def _start(x: Any) -> Any:
    return as_inexact(x) if np.ndim(x) else number(x, np.result_type(asarray(x).dtype, float))


@solver(so.brenth, so.ridder, so.toms748)
def _bracketed(call: Solving) -> Any:
    return with_root(call, call.compiled("f", number(call["a"])))


@solver(so.newton)
def _newton(call: Solving) -> Any:
    """A real start may lead to a complex root, which only the function as it is can follow."""
    start = _start(call["x0"])
    start = start if np.ndim(start) else start + np.float64(0)
    f, *_ = (call.compiled(name, start, real=True) for name in ("func", "fprime", "fprime2"))
    return with_root(call, f)


@solver(so.fixed_point)
def _fixed_point(call: Solving) -> Any:
    f = call.compiled("func", as_inexact(call["x0"]), real=True)
    return with_root(call, f and (lambda x: f(x) - x))


@solver(so.root_scalar)
def _root_scalar(call: Solving) -> Any:
    start = _start(call["x0"] if call["bracket"] is None else call["bracket"][0])
    gives_slopes = any(x and not callable(x) for x in (call["fprime"], call["fprime2"]))
    f, *_ = (
        call.compiled(
            name, start, finish=first_of if gives_slopes and name == "f" else numbers, real=True
        )
        for name in ("f", "fprime", "fprime2")
    )
    found = call.run("`root`")
    if call.order:
        found["root"] = root(found["root"], f, UNCONVERGED)
    return found


@solver(so.fsolve)
def _fsolve(call: Solving) -> Any:
    f, _ = (call.compiled(name, vector(call["x0"])) for name in ("func", "fprime"))
    return with_root(call, f)


@solver(
    so.broyden1,
    so.broyden2,
    so.anderson,
    so.newton_krylov,
    so.diagbroyden,
    so.linearmixing,
    so.excitingmixing,
)
def _nonlinear(call: Solving) -> Any:
    return with_root(call, call.compiled("F", as_inexact(call["xin"]), args=()))


@solver(so.root)
def _root(call: Solving) -> Any:
    """MINPACK's methods flatten the unknowns. One of them also takes more equations than those."""
    is_minpack = str(call["method"]).lower() in ("hybr", "lm")
    start = vector(call["x0"]) if is_minpack else as_inexact(call["x0"])
    gives_slopes = call["jac"] and not callable(call["jac"])
    f = call.compiled("fun", start, finish=first_of if gives_slopes else numbers)
    call.compiled("jac", start)
    found = call.run("`x` and `fun`")
    if call.order:
        shape, is_square = start.shape, found["fun"].size == start.size
        equations = f if is_square else lambda x: gradient(lambda x: np.sum(f(x) ** 2), x)
        x = found["x"] = root(found["x"], lambda x: equations(x.reshape(shape)), UNCONVERGED)
        found["fun"] = (
            constant(found["fun"]) if is_square else with_derivatives_of(found["fun"], f(x))
        )
    return found
