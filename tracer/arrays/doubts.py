"""Values that a merge has widened, and that on some paths are still what they were before.

`total = 0` is a scalar until a trip does `total = total + row`. An integer that meets a float may
have more digits than the float. Each is held in the wider form, with a flag for the other paths.
Elementwise operations honour the flag, and any other operation checks that it is not set.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from zymase.ir import TraceError, Value, ops
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.state.checks import check
from zymase.tracer.state.trace import active_region, current_region, current_trace
from zymase.tracer.user_code import refusal

_STILL_SCALAR = (
    "this is a scalar until a trip of a loop makes it an array, and compiled code cannot use it in "
    "both ways here. Start it as an array, as with `np.zeros(n)`"
)
TOO_LARGE = (
    "this is an integer on one path and a float on another, and the integer is too large for a "
    "float. Give it one type on all paths"
)


class Doubt(NamedTuple):
    flag: Value
    kind: Kind
    """Of the scalar that the value is if the flag is set."""
    integer: Value | None = None
    """That scalar, if it is an integer that has lost digits."""


def doubt(x: object) -> Doubt | None:
    if type(x) is TracedArray and (region := active_region.get()):
        return region.trace.doubts.get(x.storage.held)
    return None


def loses_digits(integer: Value) -> Value:
    return ops.convert(ops.convert(integer, float), integer.dtype).ne(integer)


def require_certain(values: Iterable[object]) -> None:
    for flag, _, integer in filter(None, map(doubt, values)):
        if integer is None and flag.op is None and current_region().can_unroll:
            raise refusal(_STILL_SCALAR)  # The loop then makes its first trip on its own.
        check(~flag, TraceError, _STILL_SCALAR if integer is None else TOO_LARGE)


def elementwise(operands: Sequence[Any], y: Value, again: Callable[..., Any]) -> Value:
    """The result `y` of a ufunc, with the doubts of its operands. `again` applies it to others."""
    doubts = [found for x in operands if (found := doubt(x))]
    if any(each.integer is not None for each in doubts):
        return _with_integer(operands, y, again, doubts)
    certain = np.broadcast_shapes(*(getattr(x, "shape", ()) for x in operands if not doubt(x)))
    if doubts and certain != y.shape:
        if certain or any(doubt(x) and x.shape != y.shape for x in operands):
            require_certain(operands)
        else:
            flag = functools.reduce(operator.and_, (each.flag for each in doubts))
            current_trace().doubts[y] = Doubt(flag, doubts[0].kind)
    return y


def _with_integer(
    operands: Sequence[Any], y: Value, again: Callable[..., Any], doubts: Sequence[Doubt]
) -> Value:
    (flag, kind, integer), *others = doubts
    if others or y.ndim or integer is None:
        require_certain(operands)
        return y
    try:
        exact = again(*(TracedArray(integer, kind) if doubt(x) else x for x in operands)).value
    except (TypeError, ValueError):  # The ufunc does not take the integer.
        require_certain(operands)
        return y
    y = ops.select(flag, ops.convert(exact, y.dtype), y)
    if exact.dtype.kind in "iu":
        current_trace().doubts[y] = Doubt(flag & loses_digits(exact), kind, exact)
    return y
