"""Converting the user's values to traced arrays, and traced arrays to known contents."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import DTypeLike

from zymase.ir import Array, Binding, DType, Shape, Value, ops
from zymase.ir.analysis.contents import contents as evaluate
from zymase.tracer.arrays import array as arrays
from zymase.tracer.arrays import doubts, views
from zymase.tracer.arrays.constants import from_constant, is_weak, supported
from zymase.tracer.arrays.inputs import current_inputs
from zymase.tracer.objects import tree
from zymase.tracer.objects.containers import kind_of
from zymase.tracer.state import bounds, speculation
from zymase.tracer.state.checks import check
from zymase.tracer.state.exposure import touching
from zymase.tracer.state.trace import current_trace
from zymase.tracer.user_code import refusal

ARRAY_LIKES: dict[type, Callable[[Any], Any]] = {}
"""By class, what makes a traced array of one of our other stand-ins."""


def is_traced(x: object) -> TypeGuard[arrays.ArrayBase]:
    return issubclass(type(x), arrays.ArrayBase)


def traced_within(x: object) -> Iterable[arrays.ArrayBase]:
    """The traced values in `x` and in the lists, tuples, dicts and slices that it nests."""
    return tree.instances(x, arrays.ArrayBase)


def holds_traced(x: object) -> bool:
    return any(True for _ in traced_within(x))


def asarray(x: Any) -> arrays.TracedArray:
    """`x` as a traced value. Scalars stay scalars, and Python numbers stay weakly typed."""
    if isinstance(x, arrays.TracedArray):
        return x
    if type(x) in ARRAY_LIKES:
        return asarray(ARRAY_LIKES[type(x)](x))
    if is_traced(x):
        fixed: arrays.TracedArray = x.with_static_shape()
        return fixed
    if tree.is_objects(x) and holds_traced(x):
        return asarray(x.tolist())
    if isinstance(x, np.ndarray):
        x = np.asarray(x) if x is np.ma.masked else x
        if kind_of(x) and not tree.is_objects(x):
            return asarray(current_inputs().follow_whole(x))
        return current_inputs().adopt(x)
    if isinstance(x, list | tuple) and _holds_arrays(x):
        return arrays.TracedArray(_from_sequence(x))
    with touching(x):
        return from_constant(x)


def _holds_arrays(items: Iterable[Any]) -> bool:
    return any(
        _holds_arrays(x) if isinstance(x, list | tuple) else is_traced(x) or type(x) is np.ndarray
        for x in items
    )


def _from_sequence(items: Iterable[Any], dtype: DType | None = None) -> Value:
    """Python numbers go straight to `dtype`, and raise if they do not fit it."""
    parts = [
        asarray(x)
        if dtype is None or not (is_weak(x) or isinstance(x, list | tuple))
        else arrays.TracedArray(value_of(x, dtype))
        for x in items
    ]
    if len({part.shape for part in parts}) > 1:
        raise ValueError("setting an array element with a sequence: the shape is inhomogeneous")
    return stacked(parts, np.result_type(*{x.dtype for x in parts}) if dtype is None else dtype)


def stacked(parts: list[arrays.TracedArray], dtype: DType) -> Value:
    """Arrays of one shape along a new first axis. Neighbouring rows of one array go together."""
    runs: list[tuple[arrays.TracedArray, range | None]] = []
    for part in parts:
        row = _row_number(part)
        if row is not None and runs and runs[-1][0].storage is part.storage:
            first, rows = runs[-1]
            if rows is not None and rows.stop == row:
                runs[-1] = first, range(rows.start, row + 1)
                continue
        runs.append((part, None if row is None else range(row, row + 1)))
    blocks = [
        ops.reshape(part.value, (1, *part.shape))
        if rows is None
        else ops.slice_axis(part.storage.read(), 0, rows.start, rows.stop)
        for part, rows in runs
    ]
    return ops.concatenate([ops.convert(block, dtype) for block in blocks])


def _row_number(x: arrays.TracedArray) -> int | None:
    match x.steps:
        case (views.Window([views.Span(int(row), 1, _), *rest]), views.Reshaped()):
            whole = [views.Span(0, n) for n in x.shape]
            return row if rest == whole and x.storage.held.shape[1:] == x.shape else None
    return None


def value_of(x: Any, dtype: DTypeLike | None = None, shape: Shape | None = None) -> Value:
    """The contents of `x`, cast to `dtype` and broadcast to `shape` if those are given."""
    is_sequence = isinstance(x, list | tuple)
    if dtype is not None and is_sequence and _holds_arrays(x):
        value = _from_sequence(x, supported(dtype))
    elif dtype is not None and (is_sequence or (not is_traced(x) and is_weak(x))):
        with np.errstate(over="ignore"):
            value = ops.constant(np.array(x, supported(dtype)))
    else:
        source = asarray(x)
        value = source.value
        if dtype is not None and value.dtype != dtype:
            target = supported(dtype)
            if source.kind is arrays.Kind.WEAK and target.kind in "iu":
                check_fits(value, target)
            value = doubts.converted(source, cast(value, target), lambda x: cast(x, target))
    if shape is None or shape == value.shape:
        return value
    if len(shape) < value.ndim or any(
        n not in (1, m) for n, m in zip(value.shape[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(
            f"could not broadcast input array from shape {value.shape} into shape {shape}"
        )
    return ops.broadcast_to(value, shape)


with np.errstate(invalid="ignore"):
    _OVERFLOWS_TO_LEAST = np.array(np.inf).astype(np.int64) < 0
    """Whether a float that is out of range becomes the least integer, as it does on x86."""


def cast(x: Value, dtype: DType) -> Value:
    """`x.astype(dtype)`. A float goes by way of a machine integer, and then wraps around."""
    if not x.type.inexact or dtype.kind not in "iu":
        return ops.convert(x, dtype)
    x, machine = ops.real(x), dtype if dtype.itemsize >= 4 else np.dtype(np.int32)
    if not _OVERFLOWS_TO_LEAST:
        return ops.convert(ops.convert(x, machine), dtype)
    x = ops.convert(x, np.promote_types(x.dtype, np.float32))
    info = np.iinfo(np.int64 if machine.kind == "u" else machine)
    y = ops.select(x < -float(info.min), ops.convert(x, info.dtype), info.min)
    y = ops.convert(y, dtype)
    if dtype == np.uint64:
        y = ops.select(x >= 2.0**63, ops.select(x < 2.0**64, ops.convert(x, dtype), 0), y)
    return y


def check_fits(number: Value, dtype: DType) -> None:
    """Where a cast would wrap around, making an integer of a single number is an error."""
    info, message = np.iinfo(dtype), f"Python integer {{}} out of bounds for {dtype}"
    if number.dtype.kind == "f":
        check(number.eq(number), ValueError, "cannot convert float NaN to integer")
        wide = ops.convert(number, np.float64)
        check((wide > info.min - 1.0) & (wide < info.max + 1.0), OverflowError, message, wide)
    elif number.dtype.kind in "iu":
        low, high = bounds.bounds(number)
        if low < info.min or high > info.max:
            fits = (number >= max(low, info.min)) & (number <= min(high, info.max))
            check(fits, OverflowError, message, number)


def binding(x: Any) -> Binding:
    """How early the contents of all traced values in `x` can be had."""
    return max((found.binding() for found in traced_within(x)), default=Binding.CONSTANT)


def contents(x: Any, purpose: str) -> Any:
    """What plain NumPy would hold for `x`. The trace is specialised on it, or on its inputs.

    `purpose` completes "needed as ..." in the error for a value that comes only at run time.
    """
    if not is_traced(x):
        if type(x) in (list, tuple) and holds_traced(x):
            return type(x)(contents(item, purpose) for item in x)
        return x
    if hasattr(type(x), "contents"):
        return x.contents(purpose)
    traced = asarray(x)
    data = known_value(traced.value, purpose)
    if traced.kind is arrays.Kind.ARRAY:
        return data
    return data.item() if traced.kind is arrays.Kind.WEAK else data[()]


def known_value(value: Value, purpose: str) -> Array:
    if value.constant is not None:
        return value.constant
    if value.binding == Binding.RUN_TIME:
        return speculation.decided(value, purpose)
    trace = current_trace()
    return evaluate(value, trace.inputs.specialize, trace.known)


def integer(x: Any, purpose: str = "a size or an axis") -> int:
    return operator.index(contents(x, purpose))


def integers(x: Any, purpose: str = "a shape") -> tuple[int, ...]:
    """An integer or a sequence of them, as a tuple."""
    known = contents(x, purpose)
    return tuple(map(operator.index, known)) if np.iterable(known) else (operator.index(known),)


def writable(x: Any) -> arrays.TracedArray:
    """`x` as the target of a write."""
    if not isinstance(x, np.ndarray):
        raise TypeError("return arrays must be of ArrayType")
    if not is_traced(x) and not current_inputs().follows(x):
        raise refusal(
            "a traced value cannot be written into a plain ndarray. "
            "Make the array from a traced one, as in `np.zeros_like(x, shape=...)`"
        )
    return asarray(x)


def snapshot(x: Any) -> Any:
    """An argument with copies of the arrays that it nests, which later writes do not reach."""

    def copied(part: Any) -> Any:
        is_array = type(part) in (np.ndarray, arrays.TracedArray) and part.dtype != object
        if is_array:
            traced = asarray(part)
            return arrays.TracedArray(traced.value, traced.kind, traced.layout)
        return part.copy() if is_traced(part) and hasattr(type(part), "copy") else part

    return tree.mapped(copied, x)
