"""The discrete Fourier transform."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import Array, Shape, TensorType, Value, ops, real_dtype
from zymase.ir.index_maps import IndexMap, Opaque, aligned
from zymase.ir.ops.base import ALL, SingleOp, Tangents
from zymase.ir.ops.matrices import mixed
from zymase.ir.ops.tangent import Tangent
from zymase.ir.syntax import Signature, int_list

MOST_AXES = 3


class FFT(SingleOp):
    """Transforms the last one to three axes. The inverse transforms divide by the size."""

    name = "stablehlo.fft"
    linear = (ALL,)
    cheap = False
    kind: str
    """One of "FFT", "IFFT", "RFFT" and "IRFFT"."""
    lengths: Shape
    """Those of the signal. The spectrum of a real signal holds half of its last axis."""

    def infer(self, x: TensorType) -> TensorType:
        self.require(self.kind in ("FFT", "IFFT", "RFFT", "IRFFT"), "unknown kind")
        self.require(0 < len(self.lengths) <= MOST_AXES and all(self.lengths), "bad lengths")
        takes = ("f4", "f8") if self.kind == "RFFT" else ("c8", "c16")
        self.require(x.dtype in takes, "does not take this dtype")
        signal = (*x.shape[: -len(self.lengths)], *self.lengths)
        half = (*signal[:-1], signal[-1] // 2 + 1)
        self.require(x.shape == (half if self.kind == "IRFFT" else signal), "lengths differ")
        if self.kind == "RFFT":
            return TensorType(half, np.result_type(x.dtype, np.complex64))
        return TensorType(signal, real_dtype(x.dtype)) if self.kind == "IRFFT" else x

    def index_map(self, y: Shape, *operands: Shape) -> IndexMap:
        lead = len(y) - len(self.lengths)
        return ((*aligned(lead), *[Opaque(tuple(range(lead, len(y))))] * len(self.lengths)),)

    def evaluate(self, x: Array) -> Any:
        transform = getattr(np.fft, f"{self.kind.lower()}n")
        return transform(x, self.lengths, range(-len(self.lengths), 0))

    def _adjoint(self, y: Value) -> Value:
        size, n = math.prod(self.lengths), self.lengths[-1]
        if self.kind == "FFT":
            return FFT("IFFT", self.lengths)(y) * size
        if self.kind == "IFFT":
            return FFT("FFT", self.lengths)(y) * (1 / size)
        # Most elements of half a spectrum also stand for their mirror images.
        counts = np.where(2 * np.arange(n // 2 + 1) % n, 2.0, 1.0)
        if self.kind == "RFFT":
            return FFT("IRFFT", self.lengths)(_weighted(y, size / counts))
        return _weighted(FFT("RFFT", self.lengths)(y), counts / size)

    def jvp(self, tangents: Tangents, y: Value, x: Value) -> Tangent:
        assert tangents[0] is not None
        return mixed(self(tangents[0].value), tangents[0], range(x.ndim - len(self.lengths)))

    def vjp(self, index: int, cotangent: Tangent, y: Value, x: Value) -> Tangent:
        return mixed(self._adjoint(cotangent.value), cotangent, range(x.ndim - len(self.lengths)))

    def batch(self, x: Value) -> Value:
        return self(x)

    def syntax(self, operands: Sequence[str], signature: Signature) -> str:
        attributes = f"type = {self.kind}, length = {int_list(self.lengths)}"
        return f"{self.name} {operands[0]}, {attributes} : {signature}"


def _weighted(spectrum: Value, weights: Array) -> Value:
    return spectrum * ops.broadcast_to(ops.constant(weights, spectrum.dtype), spectrum.shape)
