"""Python's operators on traced values: NumPy's rules, or Python's if all operands are Python
numbers.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from zymase.ir import TraceError, Value, ops
from zymase.tracer.arrays import dispatch, registry
from zymase.tracer.arrays.array import ArrayBase, Kind, TracedArray
from zymase.tracer.arrays.constants import is_weak
from zymase.tracer.arrays.conversion import asarray, value_of
from zymase.tracer.state.bounds import affine, bounds
from zymase.tracer.state.checks import check
from zymase.tracer.state.trace import CONTROL, current_region, current_trace, within_autodiff
from zymase.tracer.user_code import is_library, refusal

_ARRAY_LIKE = (ArrayBase, np.ndarray, np.generic, int, float, complex, list, tuple, range)
_LOGICAL = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_GROWING = (np.multiply, np.power, np.left_shift)
_DIVISIONS = (np.divide, np.floor_divide, np.remainder, np.divmod)
_ORDERINGS = (np.less, np.less_equal, np.greater, np.greater_equal)
_CHANGES_TYPE = (
    "this power of a Python {} has another type than the base, which compiled code cannot give on "
    "some calls only. Convert the base with `float` or `complex`"
)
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
        if not isinstance(operand, _ARRAY_LIKE) and not is_library(type(operand).__module__):
            priority = getattr(operand, "__array_priority__", 0)
            if operand is not first and not hasattr(operand, "__array_ufunc__") and priority > 0:
                return NotImplemented
            return registry.replacement(ufunc)(
                *operands, **({"out": (first,)} if in_place and first.kind is Kind.ARRAY else {})
            )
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
    elif ufunc is np.power and results.type.inexact and _floats_raise():
        base, exponent = (value_of(x, results.dtype) for x in numbers)
        _check_power(base, exponent, results.value)
    return TracedArray(results.value, Kind.WEAK)


def _converted(numbers: list[TracedArray], dtype: type) -> list[TracedArray]:
    return [TracedArray(ops.convert(x.value, dtype), Kind.WEAK) for x in numbers]


def _python_operands(ufunc: np.ufunc, numbers: list[TracedArray]) -> list[TracedArray]:
    kinds = {x.dtype.kind for x in numbers}
    if kinds == {"b"} and ufunc not in _LOGICAL:
        numbers = _converted(numbers, np.int64)
    last = numbers[-1].value
    if "c" in kinds and ufunc in _ORDERINGS:
        raise TypeError("complex numbers have no order")
    if ufunc in _DIVISIONS and not (
        last.dtype.kind == "i" and 0 not in range(bounds(last)[0], bounds(last)[1] + 1)
    ):
        if kinds <= {"b", "i"} or _floats_raise():
            check(last.ne(0), ZeroDivisionError, "division by zero")
    if kinds <= {"b", "i"} and len(numbers) == 2 and bounds(last)[0] < 0:
        if ufunc in (np.left_shift, np.right_shift):
            check(last >= 0, ValueError, "negative shift count")
        elif ufunc is np.power:
            if bounds(last)[1] < 0 or (bounds(last)[1] == 0 and last.constant is None):
                return _converted(numbers, np.float64)
            if bounds(last)[0] > -(2**32) and current_region().can_unroll:
                raise refusal(_CHANGES_TYPE.format("int"))
            check(last >= 0, TraceError, _CHANGES_TYPE.format("int"))
    return numbers


def _floats_raise() -> bool:
    """A function that is differentiated may have poles, unless it is ready to catch the error."""
    return not within_autodiff() or bool(current_trace().handled)


def _check_power(base: Value, exponent: Value, y: Value) -> None:
    """Where NumPy gives an infinity or a NaN, Python raises or turns to complex numbers."""
    known = exponent.splat
    if known is None or known.real < 0:
        is_pole = base.eq(0) & (ops.real(exponent) < 0) & ops.is_finite(exponent)
        check(~is_pole, ZeroDivisionError, "zero cannot be raised to a negative power")
    are_finite = ops.is_finite(base) & ops.is_finite(exponent)
    if y.dtype.kind == "f" and (known is None or known % 1):
        check(y.eq(y) | ~are_finite, TraceError, _CHANGES_TYPE.format("float"))
    if known is None or not 0 <= known.real <= 1:
        check(ops.is_finite(y) | ~are_finite, OverflowError, "the power is out of range")


def _unchanged_integer(ufunc: np.ufunc, numbers: list[TracedArray]) -> TracedArray | None:
    """The `i` of `i + 0` or `1 * i`, which loops over ranges often make."""
    if ufunc in (np.add, np.multiply) and all(x.dtype.kind == "i" for x in numbers):
        for kept, other in (numbers, numbers[::-1]):
            if other.value.splat == ufunc.identity:
                return TracedArray(kept.value, Kind.WEAK)
    return None


def _is_count(value: Value) -> bool:
    """Whether all that is not known to be small in an integer has been counted by a loop."""
    for term in affine(value).terms:
        while term.builder is not None and term in term.builder.sources:
            term = term.builder.sources[term]
        is_carried = getattr(term.builder, "purpose", None) in CONTROL and term.op is None
        if not (is_carried or isinstance(term.op, ops.ControlFlow) or _is_small(term)):
            return False
    return True


def _is_small(value: Value) -> bool:
    return max(map(abs, bounds(value))) < 2**32


def _may_grow(ufunc: np.ufunc, numbers: list[TracedArray]) -> bool:
    """Whether to check for overflow. A count in steps below 2**32 would need billions of trips."""
    if ufunc in (np.add, np.subtract, np.negative, np.absolute, np.floor_divide):
        large = [x.value for x in numbers if not _is_small(x.value)]
        if ufunc is np.floor_divide and bounds(numbers[1].value)[0] >= 0:
            return False
        return len(large) > 1 or not all(map(_is_count, large))
    return ufunc in _GROWING


def _check_no_overflow(ufunc: np.ufunc, numbers: list[TracedArray], result: TracedArray) -> None:
    """Python's integers do not wrap around, so a result that would is an error."""
    if bounds(result.value) != (-(2**63), 2**63 - 1):
        return
    a, b, y = numbers[0].value, numbers[-1].value, result.value
    is_step = len(numbers) == 1 or ufunc is np.floor_divide or _is_small(a) or _is_small(b)
    if ufunc in (np.add, np.subtract):
        a, b = (ops.convert(x, np.int64) for x in (a, b))
        holds = ((a ^ y) & ((b ^ y) if ufunc is np.add else (a ^ b))) >= 0
    elif ufunc in _GROWING:
        first, second = _converted(numbers, np.float64)
        estimate: Any = (
            np.ldexp(first, np.minimum(numbers[1], 99))
            if ufunc is np.left_shift
            else ufunc(first, second)
        )
        holds, is_step = ops.Abs()(estimate.value) < 2.0**63, False
    else:
        holds = a.ne(-(2**63)) | (b.ne(-1) if ufunc is np.floor_divide else a.eq(0))
    products = [y] * (ufunc is np.multiply)  # A loop can then tell that it stays in range.
    if (op := check(holds, OverflowError, _OUTGROWN, *products)) and not is_step:
        current_trace().overflow_checks.add(op)
