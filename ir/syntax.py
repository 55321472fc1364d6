"""The pieces of MLIR text that ops print themselves with."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from zymase.ir.types import ELEMENT_NAMES, TensorType


@dataclass(frozen=True)
class Signature:
    operands: tuple[TensorType, ...]
    results: tuple[TensorType, ...]

    def __str__(self) -> str:
        results = ", ".join(map(str, self.results))
        wrapped = results if len(self.results) == 1 else f"({results})"
        return f"({', '.join(map(str, self.operands))}) -> {wrapped}"


def int_list(numbers: Iterable[int]) -> str:
    return f"[{', '.join(map(str, numbers))}]"


def quoted(text: str) -> str:
    """An MLIR string literal."""
    plain = set(range(32, 127)) - set(b'"\\')
    data = text.encode(errors="backslashreplace")
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:02X}" for byte in data) + '"'


def number_literal(x: Any) -> str:
    """A NumPy scalar, exactly."""
    if x.dtype.kind == "b":
        return "true" if x else "false"
    if x.dtype.kind == "c":
        return f"({number_literal(x.real)},{number_literal(x.imag)})"
    if x.dtype.kind == "V":
        return f"0x{np.asarray(x).view(np.uint16):04X}"
    if x.dtype.kind != "f":
        return str(x)
    if not np.isfinite(x):
        return f"0x{x.view(f'u{x.itemsize}'):X}"
    if x == 0 or 1e-4 <= abs(float(x)) < 1e16:
        return np.format_float_positional(x, trim="0")
    return np.format_float_scientific(x, trim="0")


def attribute(value: object) -> str:
    match value:
        case bool():
            return str(value).lower()
        case int() | np.integer():
            return f"{value} : i64"
        case float():
            return f"{number_literal(np.float64(value))} : f64"
        case None:
            return "unit"
        case np.dtype():
            return ELEMENT_NAMES[value]
        case TensorType():
            return str(value)
        case tuple() if all(type(item) is int for item in value):
            return f"array<i64{': ' if value else ''}{', '.join(map(str, value))}>"
        case tuple():
            return f"[{', '.join(map(attribute, value))}]"
        case _ if callable(value) and type(value).__str__ is object.__str__:
            return quoted(getattr(value, "__name__", type(value).__name__))
        case _:
            return quoted(str(value))
