"""Python's operators on traced values: NumPy's rules, or Python's if all operands are Python
numbers.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from zymase.ir import ops
from zymase.tracer.arrays import dispatch
from zymase.tracer.arrays.array import ArrayBase, Kind, TracedArray
from zymase.tracer.arrays.constants import is_weak
from zymase.tracer.arrays.conversion import asarray
from zymase.tracer.state.bounds import bounds
from zymase.tracer.state.checks import check
from zymase.tracer.state.trace import current_trace

_ARRAY_LIKE = (ArrayBase, np.ndarray, np.generic, int, float, complex, list, tuple, range)
_LOGICAL = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_GROWING = (np.multiply, np.power, np.left_shift)
_OUTGROWN = (
    "a Python integer that is computed at run time has outgrown 64 bits. "
    "Use a float, or np.int64 if it should wrap around"
)


def operate(ufunc: np.ufunc, operands: tuple[Any, ...], in_place: bool) -> Any:
    first = operands[0]
    is_no_number = operands[-1] is None or type(operands[-1]) is str
    if is_no_number and ufunc in (np.equal, np.not_equal) and not is_weak(first):
        return dispatch.call(np.full_like, (first, ufunc is np.not_equal, bool), {})[()]
    for operand in operands:
        if not isinstance(operand, _ARRAY_LIKE) and not hasattr(operand, "__array__"):
            return NotImplemented
        if getattr(type(operand), "__array_ufunc__", True) is None:
            return NotImplemented
    if in_place and first.kind is Kind.ARRAY:
        return dispatch.call(ufunc, operands, {"out": (first,)})
    if any(type(x) in (list, tuple) for x in operands):
        if any(is_weak(x) or (ufunc is np.multiply and np.isscalar(x)) for x in operands):
            return NotImplemented  # Python repeats the sequence, or refuses.
    if not all(map(is_weak, operands)):
        return dispatch.call(ufunc, operands, {})
    if any(isinstance(x, float | complex) for x in operands):  # As in `mass * 10**30`.
        operands = tuple(float(x) if type(x) is int and abs(x) >= 2**63 else x for x in operands)
    numbers = _python_operands(ufunc, [asarray(x) for x in operands])
    if (unchanged := _unchanged_integer(ufunc, numbers)) is not None:
        return unchanged
    results = dispatch.call(ufunc, tuple(numbers), {})
    if isinstance(results, tuple):
        return tuple(TracedArray(x.value, Kind.WEAK) for x in results)
    if results.dtype.kind == "i" and _may_grow(ufunc, numbers):
        _check_no_overflow(ufunc, numbers, results)
    return TracedArray(results.value, Kind.WEAK)


def _converted(numbers: list[TracedArray], dtype: type) -> list[TracedArray]:
    return [TracedArray(ops.convert(x.value, dtype), Kind.WEAK) for x in numbers]


def _python_operands(ufunc: np.ufunc, numbers: list[TracedArray]) -> list[TracedArray]:
    kinds = {x.dtype.kind for x in numbers}
    if kinds == {"b"} and ufunc not in _LOGICAL:
        numbers = _converted(numbers, np.int64)
    if kinds <= {"b", "i"}:
        if ufunc is np.power and bounds(numbers[1].value)[1] <= 0 > bounds(numbers[1].value)[0]:
            return _converted(numbers, np.float64)
        if ufunc in (np.divide, np.floor_divide, np.remainder, np.divmod):
            low, high = bounds(numbers[1].value)
            if low <= 0 <= high:
                check(numbers[1].value.ne(0), ZeroDivisionError, "division by zero")
    return numbers


def _unchanged_integer(ufunc: np.ufunc, numbers: list[TracedArray]) -> TracedArray | None:
    """The `i` of `i + 0` or `1 * i`, which loops over ranges often make."""
    if ufunc in (np.add, np.multiply) and all(x.dtype.kind == "i" for x in numbers):
        for kept, other in (numbers, numbers[::-1]):
            if other.value.splat == ufunc.identity:
                return TracedArray(kept.value, Kind.WEAK)
    return None


def _may_grow(ufunc: np.ufunc, numbers: list[TracedArray]) -> bool:
    """Whether to check for overflow. Steps below 2**32 would need billions of trips, and are let
    through.
    """
    if ufunc in (np.add, np.subtract):
        return all(max(map(abs, bounds(x.value))) >= 2**32 for x in numbers)
    return ufunc in _GROWING


def _check_no_overflow(ufunc: np.ufunc, numbers: list[TracedArray], result: TracedArray) -> None:
    """Python's integers do not wrap around, so a result that would is an error."""
    if bounds(result.value) != (-(2**63), 2**63 - 1):
        return
    a, b = _converted(numbers, np.float64)
    estimate = a * 2.0**b if ufunc is np.left_shift else ufunc(a, b)
    if op := check(ops.Abs()(estimate.value) < 2.0**63, OverflowError, _OUTGROWN):
        current_trace().overflow_checks.add(op)
