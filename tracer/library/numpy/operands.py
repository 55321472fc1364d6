"""What the implementations of NumPy's functions share in handling their arguments.

They are written in NumPy themselves. NumPy's stubs do not know traced arrays, hence `Any`.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from zymase.ir import Binding, TraceError, Value, ops
from zymase.tracer.arrays.array import Kind, TracedArray, result
from zymase.tracer.arrays.conversion import (
    asarray,
    binding,
    contents,
    holds_traced,
    integer,
    traced_within,
    value_of,
)
from zymase.tracer.arrays.dispatch import Unsupported, unsupported
from zymase.tracer.arrays.ufuncs import common_shape, loop_dtypes, operand, result_strides
from zymase.tracer.state import speculation
from zymase.tracer.state.checks import check
from zymase.tracer.state.lessons import here
from zymase.tracer.state.trace import current_trace
from zymase.tracer.user_code import located


def as_array(x: Any) -> Any:
    """`np.asarray(x)`: an array stays itself, and a number becomes an array without axes."""
    traced = asarray(x)
    return traced if traced.kind is Kind.ARRAY else TracedArray(traced.value)


def as_inexact(x: Any) -> Any:
    """An array of floats or complex numbers, with integers in double precision."""
    traced = as_array(x)
    return traced if traced.type.inexact else traced.astype(np.float64)


def fresh(x: Any) -> Any:
    """A writable array that shares memory with nothing."""
    return TracedArray(asarray(x).value)


def laid_out_like(value: Value, *models: Any) -> Any:
    """A new array whose axes lie in memory as those of `models` do."""
    return TracedArray(value, strides=result_strides(value.shape, [x for x in models if x.size]))


def in_order_of(model: Any, x: Any) -> Any:
    """A copy of `x`, in Fortran order if `model` is in that order only."""
    return x.copy("F" if model.flags.fnc else "C")


def with_axis(a: Any, axis: Any) -> tuple[Any, int]:
    """An array and one of its axes, counted from the front. None flattens the array."""
    x = as_array(a)
    if axis is None or not x.ndim:
        x = x.ravel()
    return x, normalize_axis_index(0 if axis is None else integer(axis), x.ndim)


def along(x: Any, axis: int, key: Any) -> Any:
    """Index one axis."""
    return x[(*[slice(None)] * axis, key)]


def standing(vector: Any, axis: int, ndim: int) -> Any:
    """A vector, shaped to broadcast along `axis`."""
    return vector.reshape([vector.size if n == axis else 1 for n in range(ndim)])


def counting(length: int) -> Any:
    """`np.arange(length)`."""
    return TracedArray(ops.iota([length]))


def stand_in(x: Any, longest: int | None = None) -> Any:
    """Ones of the kind, dtype and shape of `x`, for NumPy to work out types and errors on.

    They take no memory. No axis is longer than `longest`, if NumPy is to compute with them.
    """
    if not holds_traced(x):
        return x
    traced = asarray(x)
    one = traced.dtype.type(1)
    if traced.kind is not Kind.ARRAY:
        return one.item() if traced.kind is Kind.WEAK else one
    return np.broadcast_to(one, [min(n, longest or n) for n in traced.shape])


def known(x: Any, what: str) -> Any:
    """The contents of an argument that decides the shape of the result."""
    if any(
        each.type.inexact and binding(each) == Binding.RUN_TIME
        for each in map(asarray, traced_within(x))
    ):
        raise unsupported(
            f"{what} that is known only at run time",
            "It decides the shape of the result. Make it from constants or from plain ints",
        )
    return contents(x, what)


def require(holds: Any, error: type[Exception], message: str, *details: Any) -> None:
    """`checks.check` on arrays."""
    check(value_of(holds, bool), error, message, *map(value_of, details))


def require_numbers(dtype: Any) -> None:
    if np.dtype(dtype).kind not in "biufc":
        raise unsupported("an array that does not hold numbers")


def require_host(device: Any) -> None:
    if device not in (None, "cpu"):
        raise ValueError(f'Device not understood. Only "cpu" is allowed, but received: {device}')


def require_static_shape(holds: Any, problem: str) -> None:
    """Guard against data for which NumPy's result has another shape. The host takes those."""
    message = f"the shape of a result must not depend on the data, but {problem}"
    if current_trace().occasion.evaluator is None:
        require(holds, TraceError, message)
    elif not speculation.hope(value_of(holds, bool), [here("shape")]):
        raise located(Unsupported(message))


def exact_quotient(x: Any, divisor: Any) -> Any:
    """`x / divisor`, correctly rounded on every back end."""
    operands = [asarray(x), operand(divisor)]
    dtype = loop_dtypes(np.divide, operands, [None])[-1]
    shape = common_shape(*map(np.shape, operands))
    quotient = ops.ExactDivide()(*(value_of(each, dtype, shape) for each in operands))
    return result(quotient, strides=result_strides(shape, operands))
