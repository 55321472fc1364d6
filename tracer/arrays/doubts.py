"""Values that a merge has widened, and that on some paths are still what they were before.

`total = 0` is a scalar until a trip does `total = total + row`. A Python number that meets a
`uint8` or a `float32`, or a long integer that meets a float, does not fit their common type. Each
is held in the common form, with a flag for the other paths.
Elementwise operations honour the flag, and any other operation checks that it is not set.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from zymase.ir import DType, Value, ops
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.arrays.constants import is_weak
from zymase.tracer.state import speculation
from zymase.tracer.state.lessons import Site
from zymase.tracer.state.trace import active_region, current_region, current_trace
from zymase.tracer.user_code import refusal

_STILL_SCALAR = (
    "this is a scalar until a trip of a loop makes it an array, and compiled code cannot use it in "
    "both ways here. Start it as an array, as with `np.zeros(n)`"
)
DOES_NOT_FIT = (
    "this has another type on each path, and its value on this one does not fit their common type. "
    "Give it one type on all paths"
)


class Doubt(NamedTuple):
    flag: Value
    kind: Kind
    """Of the scalar that the value is if the flag is set."""
    exact: Value | None = None
    """That scalar in its own dtype, unless the doubt is about the shape."""
    site: Site | None = None


def doubt(x: object) -> Doubt | None:
    if type(x) is TracedArray and (region := active_region.get()):
        return region.trace.doubts.get(x.storage.held)
    return None


def is_lost(exact: Value, dtype: DType) -> Value:
    there = ops.convert(exact, dtype)
    if dtype.kind in "fc" and exact.type.inexact:
        return ops.is_finite(exact) & ~ops.is_finite(there)  # Anything less is rounding.
    return ops.convert(there, exact.dtype).ne(exact) | (ops.real(there) < 0).ne(exact < 0)


def require_certain(values: Iterable[Any]) -> None:
    for x in values:
        match doubt(x):
            case Doubt(flag, _, None, site):
                if flag.op is None and current_region().can_unroll:
                    raise refusal(_STILL_SCALAR)  # The loop then makes its first trip on its own.
                speculation.require(~flag, _STILL_SCALAR, site)
            case Doubt(flag, _, Value() as exact, site):
                speculation.require(~(flag & is_lost(exact, x.dtype)), DOES_NOT_FIT, site)


def converted(x: TracedArray, value: Value, convert: Callable[[Value], Value]) -> Value:
    """`value`, which is `x` in another dtype, with the digits that `x` has on each path."""
    found = doubt(x)
    return (
        value
        if not found or found.exact is None
        else ops.select(found.flag, convert(found.exact), value)
    )


def elementwise(operands: Sequence[Any], y: Value, again: Callable[..., Any]) -> Value:
    """The result `y` of a ufunc, with the doubts of its operands. `again` applies it to others."""
    doubts = [found for x in operands if (found := doubt(x))]
    if any(each.exact is not None for each in doubts):
        return _on_both_paths(operands, y, again, doubts)
    certain = np.broadcast_shapes(*(getattr(x, "shape", ()) for x in operands if not doubt(x)))
    if doubts and certain != y.shape:
        if certain or any(doubt(x) and x.shape != y.shape for x in operands):
            require_certain(operands)
        else:
            flag = functools.reduce(operator.and_, (each.flag for each in doubts))
            current_trace().doubts[y] = doubts[0]._replace(flag=flag)
    return y


def _on_both_paths(
    operands: Sequence[Any], y: Value, again: Callable[..., Any], doubts: Sequence[Doubt]
) -> Value:
    flag, kind, exact, site = doubts[0]
    are_weak = all(is_weak(x) for x in operands if not doubt(x))
    if kind is Kind.WEAK and not are_weak and y.dtype.kind != "b":
        return y  # NumPy converts a Python number to the dtype that it meets, as has been done.
    if exact is None or y.ndim or any(each is not doubts[0] for each in doubts):
        require_certain(operands)
        return y
    try:
        other = again(*(TracedArray(exact, kind) if doubt(x) else x for x in operands)).value
    except (TypeError, ValueError):  # The ufunc does not take the other dtype.
        require_certain(operands)
        return y
    y = ops.select(flag, ops.convert(other, y.dtype), y)
    if other.dtype != y.dtype:
        current_trace().doubts[y] = Doubt(flag, kind, other, site)
    return y
