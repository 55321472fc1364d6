"""Python's operators on traced values, which are NumPy's ufuncs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

ARITHMETIC: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "divmod": np.divmod,
    "pow": np.power,
    "matmul": np.matmul,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
COMPARISONS: dict[str, np.ufunc] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
UNARY: dict[str, np.ufunc] = {
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.absolute,
    "invert": np.invert,
}


def _method(ufunc: np.ufunc, form: str = "") -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        from zymase.tracer.arrays.arithmetic import (
            operate,  # It needs the class that this completes.
        )

        return operate(ufunc, operands[::-1] if form == "r" else operands, in_place=form == "i")

    return method


def install(cls: type) -> None:
    for name, ufunc in (ARITHMETIC | COMPARISONS | UNARY).items():
        setattr(cls, f"__{name}__", _method(ufunc))
    for name, ufunc in ARITHMETIC.items():
        for form in "ri":
            setattr(cls, f"__{form}{name}__", _method(ufunc, form))
