"""`solve_bvp`. Derivatives come from collocation on a mesh that is finer than the solver's.

The solver's own may have too few nodes for them, if the solution is at rest.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.integrate as si

from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.conversion import integer
from zymase.tracer.arrays.ragged.array import lifted
from zymase.tracer.equations.functions import Body, constant, table, taken
from zymase.tracer.equations.roots import roots
from zymase.tracer.equations.ruled_objects import RuledObject
from zymase.tracer.equations.rules import like, with_derivatives_of
from zymase.tracer.equations.solving import Solving, solver, vector
from zymase.tracer.library.numpy.operands import as_inexact
from zymase.tracer.library.splines import hermite, polynomial_pieces

_NODES = 600


def _refined(nodes: Any) -> Any:
    """The shares of the range at which our nodes lie, as densely as the solver's do."""
    given = lifted(nodes)
    x, last = constant(given.padded), TracedArray(given.extent(0).length) - 1
    places = table(np.linspace(0, 1, _NODES)) * last
    left = np.minimum(places.astype(int), last - 1)
    fine = taken(x, left) + (places - left) * (taken(x, left + 1) - taken(x, left))
    return (fine - fine[0]) / (fine[-1] - fine[0])


def _defects(f: Body, x: Any, y: Any, p: Any) -> Any:
    """Of Lobatto's rule of fourth order. The midpoints are padded to be as many as the nodes."""
    h, slope = np.diff(x), f(x, y, *p)
    middle = (y[:, 1:] + y[:, :-1]) / 2 - h / 8 * np.diff(slope)
    inner = f(np.append(x[:-1] + h / 2, x[-1]), np.concatenate([middle, y[:, -1:]], 1), *p)[:, :-1]
    return np.diff(y) - h / 6 * (slope[:, :-1] + 4 * inner + slope[:, 1:])


@solver(si.solve_bvp)
def _solve_bvp(call: Solving) -> Any:
    """The solver calls `fun` on meshes of every size, so it gets the function as it is."""
    if not call.order or call["S"] is not None:
        return call.plainly()
    found = call.run(
        "`x`, `y`, `yp`, `p` and calls of `sol`",
        varying=("x", "y", "yp", "rms_residuals"),
    )
    mesh = vector(call["x"])
    x = mesh[0] + (mesh[-1] - mesh[0]) * _refined(found["x"])
    y, p = constant(found["sol"](constant(x))), [] if call["p"] is None else [constant(found["p"])]
    f, ends = call.traced(call["fun"], x, y, *p), call.traced(call["bc"], y[:, 0], y[:, -1], *p)
    y, *p = roots([y, *p], lambda y, *p: [_defects(f, x, y, p), ends(y[:, 0], y[:, -1], *p)])
    pieces = hermite(x, y.T, f(x, y, *p).T)

    def sampled(value: Any, points: Any, nu: Any = 0, extrapolate: Any = None) -> Any:
        at = lifted(points).padded
        model = polynomial_pieces(x, pieces, as_inexact(at), integer(nu))
        return with_derivatives_of(value, np.moveaxis(model, -1, 0))

    nodes = lifted(found["x"]).filled(0)
    shares = constant((TracedArray(nodes) - mesh[0]) / (mesh[-1] - mesh[0]))
    found["x"] = with_derivatives_of(found["x"], mesh[0] + (mesh[-1] - mesh[0]) * shares)
    found.update(y=sampled(found["y"], found["x"]), yp=sampled(found["yp"], found["x"], 1))
    found.update(
        p=like(found["p"], p[0]) if p else None, sol=RuledObject(found["sol"], __call__=sampled)
    )
    return found
