"""`scipy.fft`. `overwrite_x` and `workers` only permit savings, and change no result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft

from zymase.ir import Array, Value, ops
from zymase.ir.ops.fourier import FFT
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.conversion import asarray, integer, integers, value_of
from zymase.tracer.arrays.dispatch import implements
from zymase.tracer.library.numpy import fourier

_OFFSETS = {
    "dct": {1: (0, 0), 2: (0, 0.5), 3: (0.5, 0), 4: (0.5, 0.5)},
    "dst": {1: (1, 1), 2: (1, 0.5), 3: (0.5, 1), 4: (0.5, 0.5)},
}
"""By type: the `(a, b)` with which input `j` enters output `k` at the angle `(k + a) * (j + b)`."""


def _require_distinct(x: Any, axes: Any) -> None:
    if axes is not None:
        np.lib.array_utils.normalize_axis_tuple(integers(axes), asarray(x).ndim)


def _fourier(name: str, default_axes: Any) -> Callable[..., Any]:
    def several(
        x: Any,
        s: Any = None,
        axes: Any = default_axes,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
    ) -> TracedArray:
        _require_distinct(x, axes)
        return fourier.transform(name, x, s, axes, norm)

    def single(
        x: Any,
        n: Any = None,
        axis: Any = -1,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
    ) -> TracedArray:
        return several(x, fourier.one_size(n), [axis], norm)

    return single if default_axes == -1 else several


def _trigonometric(x: Value, family: str, type: int, power: float, orthogonal: bool) -> Value:
    """Along the last axis, as one part of a Fourier transform of twice the length."""
    if x.dtype.kind == "c":
        parts = (ops.real(x), ops.imag(x))
        return ops.Complex()(*(_trigonometric(p, family, type, power, orthogonal) for p in parts))
    (a, b), n, last = _OFFSETS[family][type], x.shape[-1], x.ndim - 1
    half = n + int(a + b) - 1 if type == 1 else n
    if not half:
        raise RuntimeError("a cosine transform of type 1 needs at least two points")
    j, edge = np.arange(n), np.sqrt(0.5) if orthogonal else 1
    before = np.where((j + b) % half, 2, 1 / edge) * np.exp(-1j * np.pi * a * j / half)
    after = np.where((j + a) % half, 1, edge) * np.exp(-1j * np.pi * (j + a) * b / half)

    def times(z: Value, factors: Array) -> Value:
        return z * ops.broadcast_to(ops.constant(factors, z.dtype), z.shape)

    z = times(ops.convert(x, np.result_type(x.dtype, np.complex64)), before)
    z = fourier.resized(FFT("FFT", (2 * half,))(fourier.resized(z, last, 2 * half)), last, n)
    return ops.real(times(z, after * (1 if family == "dct" else 1j) / (2 * half) ** power))


def _real_to_real(name: str, one_axis: bool) -> Callable[..., Any]:
    family, backwards = name.removeprefix("i"), name.startswith("i")

    def several(
        x: Any,
        type: Any = 2,
        s: Any = None,
        axes: Any = None,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> TracedArray:
        source, kind = asarray(x), integer(type, "the type of a transform")
        if kind not in _OFFSETS[family]:
            raise ValueError(f"invalid {family.upper()} type")
        _require_distinct(source, axes)
        kind = {2: 3, 3: 2}.get(kind, kind) if backwards else kind
        orthogonal = norm == "ortho" if orthogonalize is None else bool(orthogonalize)
        y = value_of(source, np.result_type(source.dtype if source.type.inexact else float, "f4"))
        for axis, n in fourier.planned(y, s, axes):
            y = ops.move_axis(fourier.resized(y, axis, n), axis, -1)
            y = _trigonometric(y, family, kind, fourier.scaling(norm, backwards), orthogonal)
            y = ops.move_axis(y, -1, axis)
        return TracedArray(y)

    def single(
        x: Any,
        type: Any = 2,
        n: Any = None,
        axis: Any = -1,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> TracedArray:
        return several(x, type, fourier.one_size(n), [axis], norm, orthogonalize=orthogonalize)

    return single if one_axis else several


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    for _suffix, _axes in (("", -1), ("2", (-2, -1)), ("n", None)):
        implements(getattr(scipy.fft, _name + _suffix))(_fourier(_name, _axes))
for _name in ("dct", "idct", "dst", "idst"):
    for _suffix in ("", "n"):
        implements(getattr(scipy.fft, _name + _suffix))(_real_to_real(_name, not _suffix))
for _name in ("fftshift", "ifftshift", "fftfreq", "rfftfreq"):
    implements(getattr(scipy.fft, _name))(getattr(fourier, _name))
