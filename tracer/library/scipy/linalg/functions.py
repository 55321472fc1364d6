"""Functions of matrices, and matrix equations. SciPy computes their values on the host."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg as sl

from zymase.ir import Array, ops
from zymase.ir.ops.exponential import matrix_exponential
from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.array import result
from zymase.tracer.equations.functions import constant, table, zeros
from zymase.tracer.equations.linear import solution
from zymase.tracer.equations.roots import root
from zymase.tracer.equations.rules import routine, ruled, with_derivatives_of
from zymase.tracer.equations.solving import Solving, solver
from zymase.tracer.library.numpy.operands import as_array
from zymase.tracer.python import calls


def _matrices(call: Solving, names: str, model: Any) -> list[Any]:
    given = (call[name] for name in names.split())
    return [
        None
        if x is None
        else np.atleast_2d(as_array(x)).astype(np.result_type(as_array(x).dtype, model.dtype))
        for x in given
    ]


def _adjoint(a: Any) -> Any:
    return a.conj().mT


def _as_first(function: Callable[..., Any], *arrays: Array) -> list[Array]:
    """For each matrix of a stack, and in the dtype of the first."""
    found = np.empty_like(arrays[0])
    for at in np.ndindex(found.shape[:-2]):
        y = function(*(x[at] for x in arrays))
        found[at] = y if found.dtype.kind == "c" else y.real
    return [found]


def _on_host(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    return routine(functools.partial(_as_first, function), [first.type], first, *others)[0]


def _matrix_function(function: Callable[..., Any], a: Any, value: Any = None) -> Any:
    """The derivative along `e` is a block of the same function of `[[a, e], [0, a]]`."""

    def along(a: Any, e: Any) -> Any:
        tiny, size = np.finfo(a.dtype).tiny, a.shape[-1]
        scale = constant((abs(e).max() + tiny) / (abs(a).max() + tiny))
        upper, lower = (
            np.concatenate([a, e / scale], -1),
            np.concatenate([zeros(a.shape, a.dtype), a], -1),
        )
        return (
            _matrix_function(function, np.concatenate([upper, lower], -2))[..., :size, size:]
            * scale
        )

    found = _on_host(function, a) if value is None else value
    return ruled(
        found,
        [a],
        lambda _, xs, e: along(xs[0], e[0]),
        lambda _, xs, g, __: [along(_adjoint(xs[0]), g)],
    )


@solver(sl.sqrtm, sl.logm)
def _primary(call: Solving) -> Any:
    found = call.run("the matrix")
    if not call.order:
        return found
    y, *rest = found if isinstance(found, tuple) else (found,)
    y = _matrix_function(call.function, _matrices(call, "A", y)[0], y)
    return (y, *rest) if rest else y


@solver(sl.fractional_matrix_power)
def _power(call: Solving) -> Any:
    y, t = call.run(), call["t"]
    if not call.order:
        return y
    if isinstance(t, int | float) and not conversion.is_traced(t) and t == int(t):
        return with_derivatives_of(y, np.linalg.matrix_power(_matrices(call, "A", y)[0], int(t)))
    (a,) = _matrices(call, "A", zeros((), complex))
    return with_derivatives_of(
        y, result(matrix_exponential((t * _matrix_function(sl.logm, a)).value))
    )


def _sylvester(a: Any, b: Any, q: Any, x: Any) -> Any:
    def solve(adjoint: bool, q: Any, *sides: Any) -> Any:
        return _on_host(
            lambda q, a, b: sl.solve_sylvester(a, b, q),
            q,
            *(map(_adjoint, sides) if adjoint else sides),
        )

    return solution(lambda x, a, b: a @ x + x @ b, solve, q, [a, b], x=x)


@solver(sl.solve_sylvester, sl.solve_continuous_lyapunov)
def _continuous(call: Solving) -> Any:
    x = call.run()
    a, b, q = _matrices(call, "a b q", x)
    return _sylvester(a, _adjoint(a) if b is None else b, q, x) if call.order else x


@solver(sl.solve_discrete_lyapunov)
def _discrete(call: Solving) -> Any:
    def solve(adjoint: bool, q: Any, a: Any) -> Any:
        return _on_host(
            lambda q, a: sl.solve_discrete_lyapunov(a, q), q, _adjoint(a) if adjoint else a
        )

    x = call.run()
    a, q = _matrices(call, "a q", x)
    return solution(lambda x, a: x - a @ x @ _adjoint(a), solve, q, [a], x=x) if call.order else x


@solver(sl.solve_continuous_are, sl.solve_discrete_are)
def _riccati(call: Solving) -> Any:
    found = call.run()
    if not call.order:
        return found
    a, b, q, r, e, s = _matrices(call, "a b q r e s", found)
    e, s = table(np.eye(a.shape[-1])) if e is None else e, 0 * b if s is None else s

    def residual(x: Any) -> Any:
        if call.function is sl.solve_continuous_are:
            outer, weight, linear = e, r, _adjoint(a) @ x @ e + _adjoint(e) @ x @ a
        else:
            outer, weight, linear = (
                a,
                r + _adjoint(b) @ x @ b,
                _adjoint(a) @ x @ a - _adjoint(e) @ x @ e,
            )
        gain = result(
            ops.solve(
                weight.value, (_adjoint(b) @ x @ outer + _adjoint(s)).astype(weight.dtype).value
            )
        )
        return linear - (_adjoint(outer) @ x @ b + s) @ gain + q

    return root(found, residual)


@solver(sl.solve_toeplitz)
def _toeplitz(call: Solving) -> Any:
    x, given = call.run(), call["c_or_cr"]
    if not call.order:
        return x
    matrix = calls.call(sl.toeplitz, *map(as_array, given if isinstance(given, tuple) else [given]))
    return with_derivatives_of(x, np.linalg.solve(matrix, as_array(call["b"])))
