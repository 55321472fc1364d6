"""`scipy.sparse.linalg`."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import numpy as np
import scipy.sparse.linalg as sl
from scipy import sparse

from zymase.ir import BOOL, Array, TensorType
from zymase.tracer.arrays import opaque
from zymase.tracer.arrays.dispatch import implements, unsupported
from zymase.tracer.arrays.registry import Group, Use, register
from zymase.tracer.equations.eigenpairs import Entries, eigenpairs
from zymase.tracer.equations.flows import Accuracy, Flow
from zymase.tracer.equations.functions import (
    Body,
    applied,
    arrays,
    closed,
    constant,
    table,
    taken,
    zeros,
)
from zymase.tracer.equations.linear import SparseSystem, iterative_solution, solution
from zymase.tracer.equations.rules import like, routine
from zymase.tracer.equations.solving import Solving, solver, vector
from zymase.tracer.library.numpy.operands import as_array, fresh, require
from zymase.tracer.library.scipy.sparse.matrix import is_sparse
from zymase.tracer.library.stand_ins import Made, made_by
from zymase.tracer.python import calls
from zymase.tracer.python.hooks.operations import binary
from zymase.tracer.python.values import load
from zymase.tracer.user_code import is_library


def _system(a: Any, dtype: Any, **options: Any) -> tuple[SparseSystem, Any]:
    if not is_sparse(a):
        raise unsupported("a sparse solve with a dense matrix", "Use `np.linalg.solve`")
    places, data = load(a).summed()
    if places.shape[0] != places.shape[1]:
        raise ValueError(f"matrix must be square (has shape {places.shape})")
    system = SparseSystem(
        places.coords[0], places.coords[1], places.shape[0], **opaque.known(options, "an option")
    )
    return system, data.astype(np.result_type(data.dtype, dtype, np.float32))


def _right_side(b: Any, size: int, dtype: Any, casting: str = "unsafe") -> Any:
    given = as_array(b)
    if given.ndim not in (1, 2) or len(given) != size:
        raise ValueError(f"matrix - rhs dimension mismatch ({size} - {given.shape})")
    return given.astype(dtype, casting=casting)


def _solve_or_warn(system: SparseSystem, b: Array, data: Array) -> list[Array]:
    try:
        return system.run(b, data)
    except RuntimeError:
        warnings.warn("Matrix is exactly singular", sl.MatrixRankWarning, 2)
        return [b * np.nan]


@implements(sl.spsolve)
def spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: Any = True) -> Any:
    if is_sparse(b) and b.shape[1:] not in ((), (1,)):
        raise unsupported("spsolve for a sparse matrix of right-hand sides", "Pass `b.toarray()`")
    b = load(b).toarray() if is_sparse(b) else as_array(b)
    system, data = _system(A, b.dtype, permc_spec=permc_spec)
    b = _right_side(b[:, 0] if b.shape[1:] == (1,) else b, A.shape[0], data.dtype)
    (x,) = routine(functools.partial(_solve_or_warn, system), [b.type], b, data, raises=True)
    return fresh(system.solve(data, b, x=x))


@implements(sl.spsolve_triangular)
def spsolve_triangular(
    A: Any,
    b: Any,
    lower: Any = True,
    overwrite_A: Any = False,
    overwrite_b: Any = False,
    unit_diagonal: Any = False,
) -> Any:

    part = sparse.tril if lower else sparse.triu
    kept = calls.call(part, A, (-1 if lower else 1) * bool(unit_diagonal))
    kept = load(kept) + sparse.eye_array(A.shape[0]) if unit_diagonal else load(kept)
    require(kept.diagonal() != 0, np.linalg.LinAlgError, "A is singular: zero entry on diagonal.")
    system, data = _system(kept, as_array(b).dtype, permc_spec="NATURAL", diag_pivot_thresh=0)
    return fresh(system.solve(data, _right_side(b, A.shape[0], data.dtype)))


def _transposing(solve: Body, b: Any, trans: str) -> Any:
    if trans not in ("N", "T", "H"):
        raise ValueError("trans must be N, T, or H")
    return fresh(solve(b.conj(), True).conj() if trans == "T" else solve(b, trans == "H"))


def _is_regular(system: SparseSystem, data: Array) -> list[bool]:
    return [system.factors(data) is not None]


class _Factors(Made):
    """What `splu` gives. What `factorized` gives is called in place of its `solve`."""

    stands_for = sl.SuperLU

    def prepare(self, A: Any, permc_spec: Any = None, **options: Any) -> None:
        self._system, self._data = _system(A, np.float32, permc_spec=permc_spec, **options)
        self.shape = A.shape
        (is_regular,) = routine(
            functools.partial(_is_regular, self._system), [TensorType((), BOOL)], self._data
        )
        require(is_regular, RuntimeError, "Factor is exactly singular")

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        b = _right_side(rhs, self.shape[0], self._data.dtype, "safe")
        return _transposing(functools.partial(self._system.solve, self._data), b, trans)

    __call__ = solve


made_by(_Factors, sl.splu, sl.factorized)


def _with_factors(factors: Any, trans: str, b: Array) -> list[Array]:
    return [factors.solve(b, trans)]


@register(Use.ALWAYS, Group(sl.SuperLU, "solve"))
def _solve_with_real_factors(method: Any, /, rhs: Any, trans: str = "N") -> Any:
    """The factors are constants, and cannot change."""
    factors, size = method.__self__, method.__self__.shape[0]

    def solve(adjoint: bool, b: Any) -> Any:
        return routine(functools.partial(_with_factors, factors, "NH"[adjoint]), [b.type], b)[0]

    b = _right_side(rhs, size, method(np.zeros(size, bool)).dtype, "safe")
    return _transposing(lambda b, adjoint: solution(lambda x: x, solve, b, [], adjoint), b, trans)


def _product(given: Any) -> Body:
    """Through a subclass's own method, which is traced."""
    if is_library(type(given).__module__) or not isinstance(given, sl.LinearOperator):
        return functools.partial(binary, "matmul", given)
    if type(given)._matvec is sl.LinearOperator._matvec:
        return lambda v: calls.call(given._matmat, v.reshape(len(v), -1)).reshape(v.shape)
    return lambda v: (
        calls.call(given._matvec, v).reshape(v.shape)
        if v.ndim == 1
        else np.stack([_product(given)(x) for x in v.T], 1)
    )


def _operator(call: Solving, name: str, x: Any) -> Body | None:
    """The product with a vector like `x`. A `LinearOperator` is compiled for the solver."""
    if (given := call[name]) is None:
        return None
    if is_sparse(given) or isinstance(given, np.ndarray):
        matrix = load(given) if is_sparse(given) else as_array(given)
        return lambda v: (matrix @ v).astype(v.dtype)
    traced = call.traced(_product(given), x, args=())
    if traced.is_pure and call.function not in (sl.bicg, sl.qmr):
        call[name] = traced.on_host(shape=given.shape, dtype=x.dtype, matvec=...)
    return lambda v: traced(v).astype(v.dtype)


def _dtype(*operands: Any) -> Any:
    return np.result_type(np.float32, *(np.dtype(x.dtype) for x in operands))


@solver(
    sl.cg,
    sl.minres,
    sl.gmres,
    sl.lgmres,
    sl.gcrotmk,
    sl.bicg,
    sl.bicgstab,
    sl.cgs,
    sl.qmr,
    sl.tfqmr,
)
def _krylov(call: Solving) -> Any:
    b = vector(call["b"], _dtype(call["A"], as_array(call["b"])))
    times, inverse = _operator(call, "A", b), _operator(call, "M", b)
    x, *rest = call.run("the solution")
    if call.order and times:
        matrix, own = closed(lambda v: times(v) - call.get("shift", 0) * v, b)
        helper, others = closed(inverse or (lambda v: v), b)
        x = like(
            x,
            iterative_solution(
                lambda v, *p: applied(matrix, v, *p[: len(own)]),
                b,
                [*arrays(own), *map(constant, arrays(others))],
                call["rtol"],
                call.function.__name__ if call.function in (sl.cg, sl.minres) else None,
                inverse and (lambda v, *p: applied(helper, v, *p[len(own) :])),
                x=x,
            ),
        )
    return x, *rest


def _entries(matrix: Any) -> Entries | None:
    if not is_sparse(matrix):
        return None
    places, data = load(matrix).entries()
    return Entries(places.coords[0], places.coords[1], data)


@solver(sl.eigsh)
def _eigsh(call: Solving) -> Any:
    """The values come in another order when the vectors are not asked for."""
    if call["mode"] != "normal":
        return call.plainly()
    x = zeros([call["A"].shape[0]], _dtype(call["A"]))
    a, m = (_entries(call[name]) or _operator(call, name, x) for name in ("A", "M"))
    assert a is not None
    found = call.run("the eigenvalues, and real eigenvectors")
    if not call.order:
        return found
    if call["return_eigenvectors"]:
        return eigenpairs(found[0], found[1], a, m)
    call["return_eigenvectors"] = True
    values, vectors = call.run()
    values, _ = eigenpairs(values, vectors, a, m)
    return like(found, taken(values, taken(np.argsort(values), np.argsort(np.argsort(found)))))


@solver(sl.expm_multiply)
def _expm_multiply(call: Solving) -> Any:
    """The result solves `y' = A y`."""
    found = call.run("the result")
    if not call.order or is_sparse(call["B"]):
        return found
    b, given = as_array(call["B"]).astype(found.dtype), call["A"]
    times = call.traced(_product(given), b, args=())
    accuracy = Accuracy(1e-11, 1e-13 * abs(constant(b)).max())
    flow = Flow(lambda t, y: times(y), 0.0, b, accuracy, "DOP853")
    if found.ndim == b.ndim:
        return like(found, flow.at(table([1.0]), found[None]))
    start, stop = (vector(call[name])[0] for name in ("start", "stop"))
    return flow.at(np.linspace(start, stop, len(found), call["endpoint"] is not False), found)


@implements(sl.norm)
def norm(x: Any, ord: Any = None, axis: Any = None) -> Any:
    if ord not in (None, "fro") or axis is not None:
        raise unsupported("this norm of a sparse matrix")
    return np.linalg.norm(load(x).summed()[1])
