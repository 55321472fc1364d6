"""Maxima and minima, in which NaN wins."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np
from jax import lax

from zymase.ir import ops
from zymase.ir.ops.extrema import ScatterMax, ScatterMin
from zymase.runtime.xla.primitives.basic import lower, scatter_with

_LOSES_NAN = jax.__version_info__ < (0, 12)
"""On CPU, these versions hand reductions of 4,096 elements or more, and the elementwise ops that
feed them, to a library whose maximum and minimum skip NaN."""


def _needs_guard(x: Any) -> bool:
    return bool(_LOSES_NAN and x.dtype.kind == "f")


def _nan_where(condition: Any, y: Any) -> Any:
    return lax.select(condition, lax.full_like(y, np.nan), y)


@lower.register
def _extremum(op: ops.Maximum | ops.Minimum, a: Any, b: Any) -> Any:
    y = lower.dispatch(ops.Op)(op, a, b)
    return _nan_where(lax.ne(a, a) | lax.ne(b, b), y) if _needs_guard(y) else y


@lower.register
def _reduce_extremum(op: ops.ReduceMax | ops.ReduceMin, x: Any) -> Any:
    y = lower.dispatch(ops.Reduce)(op, x)
    if not _needs_guard(x) or x.size < 4096:
        return y
    total = lax.reduce_sum(lax.abs(x), op.axes)  # Faster than reducing a mask.
    return _nan_where(lax.ne(total, total), y)


@lower.register
def _scatter_max(op: ScatterMax, *operands: Any) -> Any:
    return scatter_with(lax.scatter_max, op, *operands)


@lower.register
def _scatter_min(op: ScatterMin, *operands: Any) -> Any:
    return scatter_with(lax.scatter_min, op, *operands)
