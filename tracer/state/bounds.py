"""The integer analysis of the current trace, which proves checks away and sizes slices."""

from __future__ import annotations

from zymase.ir import Value
from zymase.ir.analysis.integers import Affine, Range
from zymase.tracer.state.trace import current_trace


def affine(value: Value | int) -> Affine:
    return current_trace().integers.affine(value)


def bounds(value: Value | int) -> Range:
    """The least and the greatest that any element of an integer or boolean value can be."""
    return current_trace().integers.bounds(value)


def excess(a: Value | int, b: Value | int) -> int:
    """The most by which `a` can exceed `b`."""
    return current_trace().integers.excess(a, b)


def declare(value: Value, least: Value | int, greatest: Value | int) -> Value:
    """Record limits that hold wherever `value` is used. The limits must not have wrapped."""
    current_trace().integers.declare(value, affine(least), affine(greatest))
    return value
