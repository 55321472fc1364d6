"""Sorting floats as integers, for which XLA has a fast path."""

from __future__ import annotations

from typing import Any

import numpy as np
from jax import lax

from zymase.ir.ops.sorting import Sort
from zymase.runtime.xla.primitives.basic import lower


def _negatives_reversed(bits: Any) -> Any:
    """From the bits of floats to integers in the same order, and back."""
    return lax.select(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


@lower.register
def _sort(op: Sort, x: Any) -> Any:
    if x.dtype.kind != "f":
        return lax.sort(x, is_stable=False)
    x = lax.select(lax.ne(x, x), lax.full_like(x, np.nan), x)  # A NaN may have its sign bit set.
    keys = _negatives_reversed(lax.bitcast_convert_type(x, np.dtype(f"i{x.dtype.itemsize}")))
    return lax.bitcast_convert_type(_negatives_reversed(lax.sort(keys)), x.dtype)
