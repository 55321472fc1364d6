"""Scatters that keep a maximum or a minimum."""

from __future__ import annotations

from typing import Any

from jax import lax

from zymase.ir.ops.extrema import ScatterMax, ScatterMin
from zymase.runtime.xla.primitives.basic import lower, scatter_with


@lower.register
def _scatter_max(op: ScatterMax, *operands: Any) -> Any:
    return scatter_with(lax.scatter_max, op, *operands)


@lower.register
def _scatter_min(op: ScatterMin, *operands: Any) -> Any:
    return scatter_with(lax.scatter_min, op, *operands)
