"""Convolution."""

from __future__ import annotations

from typing import Any

from jax import lax

from zymase.ir.ops.convolution import Convolution
from zymase.runtime.xla.primitives.basic import lower


@lower.register
def _convolution(op: Convolution, x: Any, kernel: Any) -> Any:
    """jax refuses padding that cuts off more than a dilated input has, so `lax.pad` does that."""
    last, sweeps = x.ndim - 1, op.sweeps
    if any(min(sweep.low, sweep.high) < 0 for sweep in sweeps):
        amounts = [(sweep.low, sweep.high, sweep.input_dilation - 1) for sweep in sweeps]
        x = lax.pad(x, x.dtype.type(0), [(0, 0, 0), *amounts, (0, 0, 0)])
        sweeps = tuple(sweep._replace(low=0, high=0, input_dilation=1) for sweep in sweeps)
    data = (0, last, *range(1, last))
    return lax.conv_general_dilated(
        x,
        kernel,
        [sweep.stride for sweep in sweeps],
        [(sweep.low, sweep.high) for sweep in sweeps],
        [sweep.input_dilation for sweep in sweeps],
        [sweep.kernel_dilation for sweep in sweeps],
        lax.ConvDimensionNumbers(data, (last, last - 1, *range(last - 1)), data),
        op.groups,
        precision=lax.Precision.HIGHEST,
    )
