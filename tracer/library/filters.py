"""Sliding sums and boundary extensions, which `scipy.ndimage` and `scipy.signal` share."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir.ops.convolution import Convolution, Sweep
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.conversion import value_of

_MOST_SLICES = 32
"""A filter of more weights is one convolution op."""


def sliding_sums(x: Any, weights: Any) -> Any:
    """`weights` times each window of `x` that it fits into. Known zeros are skipped."""
    shape = [n - m + 1 for n, m in zip(x.shape, weights.shape, strict=True)]
    known = weights.value.constant
    taps = [at for at in np.ndindex(weights.shape) if known is None or known[at]]
    if 0 < len(taps) <= _MOST_SLICES:
        windows = (x[tuple(map(slice, at, np.add(at, shape)))] * weights[at] for at in taps)
        return functools.reduce(operator.add, windows)
    dtype, op = np.result_type(x.dtype, weights.dtype), Convolution((Sweep(),) * x.ndim)
    return TracedArray(
        op(value_of(x[None, ..., None], dtype), value_of(weights[..., None, None], dtype))
    )[0, ..., 0]


def extended(x: Any, widths: Sequence[tuple[int, int]], mode: str, fill: Any = 0) -> Any:
    """`mode` is one of `np.pad`'s."""
    return np.pad(x, widths, mode, **({"constant_values": fill} if mode == "constant" else {}))  # type: ignore[call-overload]
