"""`np.fft`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from zymase.ir import Value, inverse, ops, other_axes, real_dtype
from zymase.ir.ops.fourier import FFT, MOST_AXES
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.constants import from_constant
from zymase.tracer.arrays.conversion import asarray, contents, integer, integers, value_of
from zymase.tracer.arrays.dispatch import deliver, implements

Plan = Sequence[tuple[int, int]]
"""The axes to transform, each with the length of the signal."""


def scaling(norm: str | None, backwards: bool) -> float:
    """The power of the size by which a transform is divided."""
    powers = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}
    if norm not in powers:
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    return 1 - powers[norm] if backwards else powers[norm]


def planned(x: Value, s: Any, axes: Any, halved: bool = False) -> Plan:
    """If `halved`, the last of the axes holds half a spectrum."""
    sizes = None if s is None else contents(s, "the shape of a transform")
    if sizes is not None:
        sizes = list(sizes) if np.iterable(sizes) else [sizes]
    chosen = range(-len(x.shape if sizes is None else sizes), 0) if axes is None else integers(axes)
    if sizes is not None and len(sizes) != len(chosen):
        raise ValueError("Shape and axes have different lengths.")
    plan = []
    for place, given in enumerate(chosen):
        axis, size = normalize_axis_index(given, x.ndim), None if sizes is None else sizes[place]
        n = x.shape[axis] if size in (None, -1) else integer(size)
        if size is None and halved and place == len(chosen) - 1:
            n = 2 * (n - 1)
        if n < 1:
            raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
        plan.append((axis, n))
    return plan


def one_size(n: Any) -> list[Any]:
    """`n` as the shape of a transform, in which -1 would have a meaning."""
    if n is not None and integer(n) < 1:
        raise ValueError(f"Invalid number of FFT data points ({integer(n)}) specified.")
    return [n]


def resized(x: Value, axis: int, n: int) -> Value:
    have = x.shape[axis]
    return ops.slice_axis(x, axis, 0, n) if n <= have else ops.pad_axis(x, axis, 0, n - have)


def _along(kind: str, x: Value, plan: Plan) -> Value:
    """As few ops as there can be. Only the last axis of a real transform is real."""
    if not plan:
        return x
    count = min(len(plan), MOST_AXES)
    while len({axis for axis, _ in plan[-count:]}) < count:
        count -= 1
    axes, lengths = zip(*plan[-count:], strict=True)
    if kind == "IRFFT":
        x = _along("IFFT", x, plan[:-count])
    for axis, n in plan[-count:]:
        x = resized(x, axis, n // 2 + 1 if kind == "IRFFT" and axis == axes[-1] else n)
    order = (*other_axes(x.ndim, axes), *axes)
    x = ops.transpose(FFT(kind, lengths)(ops.transpose(x, order)), inverse(order))
    return x if kind == "IRFFT" else _along(kind.removeprefix("R"), x, plan[:-count])


def transform(name: str, a: Any, s: Any, axes: Any, norm: str | None) -> TracedArray:
    """The transform whose one-dimensional form has this name in `np.fft`."""
    source = asarray(a)
    # A Hermitian transform is the real one of the other direction, conjugated.
    kind = {"hfft": "IRFFT", "ihfft": "RFFT"}.get(name, name.upper())
    if kind == "RFFT" and source.dtype.kind == "c":
        raise TypeError(f"{name} takes real numbers, not {source.dtype}")
    dtype = np.result_type(source.dtype if source.type.inexact else float, np.complex64)
    x = value_of(source, real_dtype(dtype) if kind == "RFFT" else dtype)
    plan = planned(x, s, axes, halved=kind == "IRFFT")
    if not plan:
        if "R" in kind:
            raise ValueError("at least 1 axis must be transformed")
        return source
    y = _along(kind, ops.conj(x) if name == "hfft" else x, plan)
    y = ops.conj(y) if name == "ihfft" else y
    power = kind.startswith("I") - scaling(norm, backwards=name.startswith("i"))
    return TracedArray(y * math.prod(n for _, n in plan) ** power if power else y)


def _stand_in(name: str, default_axes: Any) -> Callable[..., Any]:
    def several(
        a: Any, s: Any = None, axes: Any = default_axes, norm: Any = None, out: Any = None
    ) -> Any:
        y = transform(name, a, s, axes, norm)
        if y.dtype.kind == "f" and asarray(a).dtype == np.float16 and np.size(axes) == 1:
            y = y.astype(np.float16)
        return deliver(y, out)

    def single(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
        return several(a, one_size(n), [axis], norm, out)

    return single if default_axes == -1 else several


for _name in ("fft", "ifft", "rfft", "irfft"):
    for _suffix, _axes in (("", -1), ("2", (-2, -1)), ("n", None)):
        implements(getattr(np.fft, _name + _suffix))(_stand_in(_name, _axes))
for _name in ("hfft", "ihfft"):
    implements(getattr(np.fft, _name))(_stand_in(_name, -1))


def _shifted(x: Any, axes: Any, direction: int) -> Any:
    array = asarray(x)
    chosen = tuple(range(array.ndim)) if axes is None else integers(axes)
    return np.roll(array, [direction * (array.shape[axis] // 2) for axis in chosen], chosen)


@implements(np.fft.fftshift)
def fftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, 1)


@implements(np.fft.ifftshift)
def ifftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, -1)


def _frequencies(of: Callable[..., Any]) -> Callable[..., Any]:
    def frequencies(n: Any, d: Any = 1.0, device: Any = None) -> Any:
        count = integer(n)
        return from_constant(np.rint(of(count, device=device) * count)) * (1.0 / (count * d))

    return frequencies


fftfreq = implements(np.fft.fftfreq)(_frequencies(np.fft.fftfreq))
rfftfreq = implements(np.fft.rfftfreq)(_frequencies(np.fft.rfftfreq))
