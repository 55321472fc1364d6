"""Running a function with NumPy. This is the reference that back ends are tested against."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from zymase.ir import Array, Function, Value


def interpret(function: Function, arguments: Sequence[Array]) -> list[Array]:
    values = dict(zip(function.parameters, arguments, strict=True))

    def read(value: Value) -> Array:
        return values[value] if value.constant is None else value.constant

    with np.errstate(all="ignore"):
        for op, operands, results, _ in function.instructions:
            for result, data in zip(results, op.run(*map(read, operands)), strict=True):
                values[result] = np.asarray(data, result.dtype)
    return [read(result) for result in function.results]
