"""The private parts of NumPy that the tracer relies on.

Importing this module succeeds even if a release drops them, so that the tests can say what broke.
"""

from __future__ import annotations

import enum

import numpy as np

NO_VALUE: object = getattr(np, "_NoValue", object())
"""The default that NumPy's functions forward for a keyword that their caller left out."""

GLOBAL_RANDOM_STATE: object = getattr(np.random.rand, "__self__", None)
"""The hidden `RandomState` behind `np.random.rand`, `np.random.seed` and the like."""


def copy_flag(copy: bool | enum.Enum | None) -> bool | None:
    """The `copy` argument of `np.array` in its public form. SciPy passes a `np._CopyMode`."""
    return {"ALWAYS": True, "NEVER": False}.get(copy.name) if isinstance(copy, enum.Enum) else copy


SOLVE_VECTOR, SOLVE_MATRIX = (
    getattr(getattr(np.linalg, "_umath_linalg", None), name, object())
    for name in ("solve1", "solve")
)
"""The routines behind `np.linalg.solve`, which array-api-compat calls directly."""
