"""Minimisation, with bounds and constraints, and linear programmes."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.optimize as so

from zymase.tracer.arrays.conversion import asarray
from zymase.tracer.equations.functions import Body, gradient
from zymase.tracer.equations.optima import Constraint, minimum
from zymase.tracer.equations.rules import with_derivatives_of
from zymase.tracer.equations.solving import Solving, first_of, number, numbers, solver, vector
from zymase.tracer.python.hooks.access import Attributes


def limits(bounds: Any) -> Any:
    """The lower and the upper ones, from a `Bounds` or from pairs with None for no limit."""
    if bounds is None:
        return None
    if isinstance(bounds, so.Bounds):
        return Attributes(bounds)["lb"], Attributes(bounds)["ub"]
    if isinstance(bounds, np.ndarray) and bounds.dtype != object:
        return asarray(bounds)[..., 0], asarray(bounds)[..., 1]
    return [
        np.concatenate([vector(end if pair[n] is None else pair[n]) for pair in bounds])
        for n, end in enumerate((-np.inf, np.inf))
    ]


def _constraint(call: Solving, given: Any, start: Any) -> tuple[Constraint, Any]:
    """Also what the solver gets in its place."""
    if isinstance(given, dict):
        named = {k: x for k, x in given.items() if k in ("fun", "jac") and callable(x)}
        traced = {k: call.traced(x, start, args=given.get("args", ())) for k, x in named.items()}
        high = 0 if given["type"].lower() == "eq" else np.inf
        return Constraint(traced["fun"], 0, high), given | {
            k: f.on_host() for k, f in traced.items()
        }
    read = Attributes(given)
    if isinstance(given, so.LinearConstraint):
        return Constraint(read["A"].__matmul__, read["lb"], read["ub"]), given
    if isinstance(given, so.Bounds):
        return Constraint(lambda x: x, read["lb"], read["ub"]), given
    return Constraint(call.traced(read["fun"], start, args=()), read["lb"], read["ub"]), given


def _constraints(call: Solving, start: Any) -> list[Constraint]:
    given = call["constraints"] or ()
    pairs = [
        _constraint(call, x, start) for x in (given if isinstance(given, list | tuple) else [given])
    ]
    if pairs:
        call["constraints"] = [x for _, x in pairs]
    return [x for x, _ in pairs]


def _scalar(f: Body) -> Body:
    return lambda x: f(x).reshape(()).astype(float)


def _minimised(call: Solving, f: Body, bounds: Any, constraints: Any = ()) -> Any:
    found = call.run("`x`, `fun` and `jac`")
    if call.order and found["x"] is not None:
        x, value = minimum(found["x"], found["fun"], _scalar(f), bounds, constraints)
        found.update(x=x, fun=value)
        if isinstance(slope := found.get("jac"), np.ndarray) and slope.shape == np.shape(x):
            found["jac"] = with_derivatives_of(slope, gradient(_scalar(f), x))
    return found


def _is_complex_step(call: Solving) -> bool:
    return any(type(call[name]) is str and call[name] == "cs" for name in ("jac", "hess"))


@solver(so.minimize)
def _minimize(call: Solving) -> Any:
    """Some methods ignore bounds or constraints, with a warning."""
    start, method = vector(call["x0"]), str(call["method"]).lower()
    finish = first_of if call["jac"] is True else numbers
    f = call.compiled("fun", start, finish=finish, as_it_is=_is_complex_step(call))
    if not _is_complex_step(call):
        call.compiled("jac", start)
    is_free = method in (
        "cg",
        "bfgs",
        "newton-cg",
        "dogleg",
        "trust-ncg",
        "trust-exact",
        "trust-krylov",
    )
    has_only_bounds = is_free or method in ("nelder-mead", "powell", "l-bfgs-b", "tnc")
    constraints = [] if has_only_bounds else _constraints(call, start)
    return _minimised(call, f, None if is_free else limits(call["bounds"]), constraints)


@solver(so.differential_evolution, so.dual_annealing, so.shgo, so.direct)
def _in_a_box(call: Solving) -> Any:
    bounds = limits(call["bounds"])
    if call["vectorized"] or call["integrality"] is not None or call.get("workers", 1) != 1:
        return call.plainly()
    start = vector(bounds[0] + bounds[1]) / 2
    return _minimised(call, call.compiled("func", start), bounds, _constraints(call, start))


@solver(so.minimize_scalar)
def _minimize_scalar(call: Solving) -> Any:
    bounds, near = call["bounds"], call["bracket"]
    start = (bounds[0] + bounds[1]) / 2 if bounds is not None else 0 if near is None else near[0]
    f = call.compiled("fun", vector(start)[0])
    return _minimised(call, lambda x: f(x[0]), bounds)


def _older_interface(call: Solving, f: Body, bounds: Any, has_value: bool = True) -> Any:
    """It returns the point, or a tuple that starts with that and the value."""
    found = call.run("the point and the value")
    if not call.order:
        return found
    if not isinstance(found, tuple):
        return minimum(found, None, _scalar(f), bounds)[0]
    x, value = minimum(found[0], found[1] if has_value else None, _scalar(f), bounds)
    return x, value if has_value else found[1], *found[2:]


@solver(so.fminbound, so.brent, so.golden)
def _on_a_line(call: Solving) -> Any:
    bounds = None if call["x1"] is None else (call["x1"], call["x2"])
    start = (bounds[0] + bounds[1]) / 2 if bounds else (call["brack"] or [0])[0]
    f = call.compiled("func", number(start) + np.float64(0))
    return _older_interface(call, lambda x: f(x[0]), bounds)


@solver(so.fmin, so.fmin_powell, so.fmin_bfgs, so.fmin_cg, so.fmin_ncg, so.fmin_l_bfgs_b)
def _in_space(call: Solving) -> Any:
    start, is_boxed = vector(call["x0"]), call.function is so.fmin_l_bfgs_b
    gives_slopes = is_boxed and call["fprime"] is None and not call["approx_grad"]
    f = call.compiled(
        "f" if call["f"] else "func", start, finish=first_of if gives_slopes else numbers
    )
    call.compiled("fprime", start)
    return _older_interface(call, f, limits(call["bounds"]), is_boxed or call["full_output"])


@solver(so.linprog)
def _linprog(call: Solving) -> Any:
    found = call.run("`x`, `fun`, `slack` and `con`")
    if not call.order or found["x"] is None or call["integrality"] is not None:
        return found
    cost, bounds = vector(call["c"]), (0, None) if call["bounds"] is None else call["bounds"]
    is_one_pair = len(bounds) == 2 and all(x is None or not np.ndim(x) for x in bounds)
    rows = {}
    for field, kind in (("slack", "ub"), ("con", "eq")):
        if call[f"A_{kind}"] is not None:
            high = vector(call[f"b_{kind}"])
            times = numbers(call[f"A_{kind}"]).__matmul__
            rows[field] = Constraint(times, high if kind == "eq" else -np.inf, high)
    box = limits([bounds] if is_one_pair else bounds)
    x, value = minimum(found["x"], found["fun"], lambda x: cost @ x, box, list(rows.values()))
    found.update(x=x, fun=value)
    for field, each in rows.items():
        found[field] = with_derivatives_of(found[field], each.high - each.function(x))
    return found
