"""The derivatives of some eigenpairs of a Hermitian problem, without knowing the others."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from zymase.ir import Array
from zymase.tracer.equations.functions import Body, constant, mapped
from zymase.tracer.equations.linear import SparseSystem, entries_times
from zymase.tracer.equations.optima import stationary
from zymase.tracer.equations.roots import follows, root
from zymase.tracer.equations.rules import like


@dataclass(frozen=True)
class Entries:
    """A square sparse matrix. Calling it multiplies a vector."""

    rows: Array
    columns: Array
    data: Any

    def __call__(self, v: Any) -> Any:
        return entries_times(self.rows, self.columns, len(v), v, self.data)


def _bordered(a: Entries, m: Entries, size: int) -> Body:
    """Solves with the Jacobian of an eigenpair's equations."""
    every, last = np.arange(size), np.full(size, size)
    rows, columns = np.r_[a.rows, m.rows, every, last], np.r_[a.columns, m.columns, last, every]
    system = SparseSystem(rows, columns, size + 1)

    def solve(z: Any, r: Any) -> Any:
        left, right = m(z[:-1]), Entries(m.columns, m.rows, m.data)(z[:-1])
        return system.solve(
            np.concatenate([a.data, -z[-1] * m.data, -left, -(left + right) / 2]).astype(r.dtype), r
        )

    return solve


def eigenpairs(values: Any, vectors: Any, a: Body, m: Body | None = None) -> tuple[Any, Any]:
    """For `a(v) == value * m(v)`. A complex vector's arbitrary phase has no derivative."""
    size = len(vectors)
    metric = m or Entries(np.arange(size), np.arange(size), constant(np.ones(size)))

    def residual(z: Any) -> Any:
        v, mv = z[:-1], metric(z[:-1])
        return np.append(a(v) - z[-1] * mv, (1 - v @ mv) / 2).astype(z.dtype)

    def quotient(v: Any) -> Any:
        return (v.conj() @ a(v) / (v.conj() @ metric(v))).real

    rows = vectors.T
    if vectors.dtype.kind == "f":
        solve = _bordered(a, metric, size) if type(a) is type(metric) is Entries else None
        start = constant(np.column_stack([rows, values]))
        rows = mapped(lambda z: follows(z, residual, solve) if solve else root(z, residual), start)[
            :, :-1
        ]
    return stationary(values, lambda rows: mapped(quotient, rows), [rows]), like(vectors, rows.T)
