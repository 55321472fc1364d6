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


UFUNCS = ARITHMETIC | COMPARISONS | UNARY


def install(cls: type, method: Callable[[str, str], Callable[..., Any]]) -> None:
    """Give `cls` every operator. `method(name, form)` makes one: plain, "r" or "i"."""
    for name in UFUNCS:
        for form in ("", "r", "i")[: 2 if name == "divmod" else 3 if name in ARITHMETIC else 1]:
            setattr(cls, f"__{form}{name}__", method(name, form))
