"""The IR, its analyses and its transforms. The names here are the vocabulary of every layer."""

# ruff: noqa: F401

from zymase.ir.core import (
    Binding,
    Flags,
    Function,
    Instruction,
    Location,
    Op,
    Operand,
    Value,
    Values,
    types_of,
)
from zymase.ir.errors import ActivityError, IRError, TraceError, ZymaseError
from zymase.ir.types import (
    BOOL,
    COUNTER,
    INDEX,
    PREDICATE,
    Array,
    DType,
    Shape,
    TensorType,
    compact,
    inverse,
    other_axes,
    real_dtype,
)
