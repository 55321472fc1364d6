"""Linear systems that a library solves: by sparse factors, by Krylov iterations, or in any way."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import Array, Function
from zymase.ir.ops.host import Callback
from zymase.tracer.arrays.conversion import asarray
from zymase.tracer.equations.functions import Body, aside, pull, push, summed_into, taken, zeros
from zymase.tracer.equations.rules import compiled, routine, ruled


def oriented(times: Body, adjoint: bool) -> Body:
    """`times(v, *parameters)`, which is linear in `v`, or else its conjugate transpose."""
    if not adjoint:
        return times
    return lambda v, *p: pull(lambda u: times(u, *p), [zeros(v.shape, v.dtype)], v)[0]


def solution(
    times: Body,
    solve: Body,
    b: Any,
    parameters: Sequence[Any],
    adjoint: bool = False,
    x: Any = None,
) -> Any:
    """The `x` with `times(x, *parameters) == b`, or the same with the adjoint.

    `solve(adjoint, b, *parameters)` gives its value, unless that is passed. Each derivative is
    another such solution.
    """
    product = oriented(times, adjoint)

    def forward(x: Any, xs: Any, tangents: Any) -> Any:
        change = 0 if tangents[0] is None else tangents[0]
        if any(each is not None for each in tangents[1:]):
            change = change - push(functools.partial(product, x), xs[1:], tangents[1:])
        return solution(times, solve, change, xs[1:], adjoint)

    def backward(x: Any, xs: Any, cotangent: Any, active: Any) -> list[Any]:
        dual = solution(times, solve, cotangent, xs[1:], not adjoint)
        return [dual, *pull(functools.partial(product, x), xs[1:], -dual, active[1:])]

    found = solve(adjoint, b, *parameters) if x is None else x
    return ruled(found, [b, *parameters], forward, backward)


def entries_times(rows: Array, columns: Array, height: int, x: Any, data: Any) -> Any:
    """The matrix that has `data` at these rows and columns, times a vector or a matrix."""
    return summed_into(height, rows, (taken(x, columns).T * data).T)


class SparseSystem:
    """Square matrices with entries at given places. The factors of the latest one are kept.

    So a solve, and those that its derivatives make, share one factorisation.
    """

    def __init__(self, rows: Array, columns: Array, size: int, **options: Any) -> None:
        self._rows, self._columns, self._size, self._options = rows, columns, size, options
        self._order = np.lexsort((rows, columns))
        self._indices = rows[self._order].astype(np.intc)
        self._starts = np.searchsorted(columns[self._order], np.arange(size + 1)).astype(np.intc)
        self._latest: tuple[Array, Any] | None = None

    def factors(self, data: Array) -> Any:
        from scipy.sparse import csc_array, linalg  # They take long to load.

        if (latest := self._latest) is None or not np.array_equal(latest[0], data):
            self._latest = latest = None
            places = self._indices.copy(), self._starts.copy()
            matrix = csc_array((data[self._order], *places), (self._size, self._size))
            matrix.eliminate_zeros()
            self._latest = latest = data.copy(), linalg.splu(matrix, **self._options)
        return latest[1]

    def run(self, b: Array, data: Array) -> list[Array]:
        return [self.factors(data).solve(b)]

    def run_adjoint(self, b: Array, data: Array) -> list[Array]:
        return [self.factors(data).solve(b, "H")]

    def _solve(self, adjoint: bool, b: Any, data: Any) -> Any:
        return routine(self.run_adjoint if adjoint else self.run, [b.type], b, data)[0]

    def solve(self, data: Any, b: Any, adjoint: bool = False, x: Any = None) -> Any:
        """`b` has the dtype of `data`. The solution is NaN if the matrix is singular."""
        times = functools.partial(entries_times, self._rows, self._columns, self._size)
        return solution(times, self._solve, b, [data], adjoint, x)


def _iterate(
    methods: Sequence[str], functions: Sequence[Function], b: Array, rtol: Array, *parameters: Array
) -> list[Array]:
    from scipy.sparse import linalg

    def operator(function: Function) -> Any:
        run = compiled(function)
        return linalg.LinearOperator(
            (b.size,) * 2, lambda v: run(v.ravel(), *parameters)[0], dtype=b.dtype
        )

    matrix, inverse, *_ = *map(operator, functions), None
    # Breakdown is detected by absolute sizes, and a tangent may have any scale.
    if not 0 < (scale := np.abs(b).max()) < np.inf:
        return [b * 0]
    tolerance = max(min(float(rtol), 1e-6), 1000 * np.finfo(b.dtype).eps)
    for method in methods:
        x, failure = getattr(linalg, method)(matrix, b / scale, rtol=tolerance, M=inverse)
        if not failure and np.abs(matrix @ x - b / scale).max() < tolerance**0.5:
            return [x * scale]
    message = "the linear system of a derivative did not converge, so the derivative is NaN"
    warnings.warn(f"{message}. It may be singular, or need a preconditioner", RuntimeWarning, 2)
    return [b * np.nan]


def iterative_solution(
    times: Body,
    b: Any,
    parameters: Sequence[Any],
    rtol: Any = 1e-11,
    symmetric_method: str | None = None,
    preconditioner: Body | None = None,
    x: Any = None,
) -> Any:
    """`solution` for a vector, without a matrix. Both functions take `(v, *parameters)`."""
    methods = [symmetric_method, "gcrotmk"] if symmetric_method else ["gcrotmk"]

    def solve(adjoint: bool, b: Any, rtol: Any, *parameters: Any) -> Any:
        types = [asarray(x).type for x in (b, *parameters)]
        flips = adjoint and not symmetric_method
        functions = [aside(oriented(times, flips), types)]
        if preconditioner:  # Any is valid, so one that has no transpose serves as it is.
            plain = aside(preconditioner, types)
            can_flip = flips and not plain.contains(Callback)
            functions.append(aside(oriented(preconditioner, True), types) if can_flip else plain)
        run = functools.partial(_iterate, methods, functions)
        return routine(run, types[:1], b, rtol, *parameters)[0]

    return solution(lambda v, _, *p: times(v, *p), solve, b, [rtol, *parameters], x=x)
