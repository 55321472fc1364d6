"""The convolutions and recursive filters of `scipy.signal`. The rest of it is Python over these."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import scipy.signal as ss

from zymase.tracer.arrays.conversion import integer
from zymase.tracer.arrays.dispatch import implements, unsupported
from zymase.tracer.equations.functions import repeat, row, with_row, zeros
from zymase.tracer.library.filters import extended, sliding_sums
from zymase.tracer.library.numpy.operands import as_array, fresh, require
from zymase.tracer.python import calls

_FFT_WORK = 200
"""Two inputs of more elements than this are convolved by transforms."""
_BOUNDARIES = {
    "fill": "constant",
    "pad": "constant",
    "wrap": "wrap",
    "circular": "wrap",
    "symm": "symmetric",
    "symmetric": "symmetric",
}


def _convolved(
    x: Any, w: Any, mode: str, boundary: str = "constant", fill: Any = 0, late: bool = False
) -> Any:
    """With `late`, the middle of an even filter is the later of its two."""
    if (
        x.ndim != w.ndim
        or not (x.ndim and x.size and w.size)
        or mode not in ("full", "same", "valid")
    ):
        raise unsupported("a convolution of these shapes, or in this mode,")
    if mode == "valid" and not all(map(int.__ge__, x.shape, w.shape)):
        if not all(map(int.__le__, x.shape, w.shape)):
            raise ValueError(
                "For 'valid' mode, one must be at least as large as the other in every dimension"
            )
        x, w = w, x
    widths = [
        (n - 1, n - 1)
        if mode == "full"
        else (0, 0)
        if mode == "valid"
        else (n // 2, (n - 1) // 2)[:: -1 if late else 1]
        for n in w.shape
    ]
    dtype = np.result_type(x.dtype, w.dtype)
    return fresh(
        sliding_sums(extended(x.astype(dtype), widths, boundary, fill), np.flip(w).astype(dtype))
    )


def _convolve(
    conjugates: bool, in1: Any, in2: Any, mode: str = "full", method: str = "auto"
) -> Any:
    x, w = as_array(in1), np.flip(as_array(in2)).conj() if conjugates else as_array(in2)
    if x.type.inexact and (
        method == "fft" or (method == "auto" and min(x.size, w.size) > _FFT_WORK)
    ):
        return calls.call(ss.fftconvolve, x, w, mode)
    return _convolved(x, w, mode)


def _convolve2d(
    conjugates: bool,
    in1: Any,
    in2: Any,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: Any = 0,
) -> Any:
    x, w = as_array(in1), np.flip(as_array(in2)).conj() if conjugates else as_array(in2)
    if x.ndim != 2 or boundary not in _BOUNDARIES:
        raise unsupported("a convolution of this rank, or with this boundary,")
    return _convolved(x, w, mode, _BOUNDARIES[boundary], fillvalue, late=conjugates)


for _conjugates, _any, _planar in (
    (False, ss.convolve, ss.convolve2d),
    (True, ss.correlate, ss.correlate2d),
):
    implements(_any)(functools.partial(_convolve, _conjugates))
    implements(_planar)(functools.partial(_convolve2d, _conjugates))
implements(ss.oaconvolve)(functools.partial(calls.call, ss.fftconvolve))


def _recursive(b: Any, a: Any, x: Any, state: Any) -> list[Any]:
    """The transposed direct form. Time is the first axis of `x`, and the delays that of `state`."""
    ahead, back = (c.reshape(-1, *[1] * (x.ndim - 1)) for c in (b, a))

    def sample(n: Any, y: Any, state: Any) -> list[Any]:
        now = row(x, n)
        delays = np.concatenate([state, zeros((1, *state.shape[1:]), state.dtype)])
        out = delays[0] + b[0] * now
        return [with_row(y, n, out), delays[1:] + now * ahead[1:] - out * back[1:]]

    return repeat(len(x), sample, zeros(x.shape, x.dtype), state)


def _signal(x: Any, axis: Any, *others: Any) -> Any:
    dtype = np.result_type(*(as_array(each).dtype for each in (x, *others) if each is not None))
    if not as_array(x).size or not as_array(x).ndim:
        raise unsupported("filtering an empty signal")
    return np.moveaxis(as_array(x).astype(dtype if dtype.kind in "fc" else float), integer(axis), 0)


@implements(ss.lfilter)
def lfilter(b: Any, a: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    signal = _signal(x, axis, b, a, zi)
    b, a = (np.atleast_1d(as_array(c)).astype(signal.dtype) for c in (b, a))
    require(a[0] != 0, ValueError, "BUG: filter coefficient a[0] == 0 not supported yet")
    size = max(len(a), len(b))
    b, a = (np.pad(c / a[0], (0, size - len(c))) for c in (b, a))
    state = zeros((size - 1, *signal.shape[1:]), signal.dtype)
    if zi is not None:
        start = np.moveaxis(as_array(zi), integer(axis), 0)
        if start.ndim != state.ndim or len(start) != len(state):
            raise ValueError(
                f"Unexpected shape for zi: expected {state.shape}, found {start.shape}."
            )
        state = state + start
    y, last = (
        fresh(np.moveaxis(each, 0, integer(axis))) for each in _recursive(b, a, signal, state)
    )
    return y if zi is None else (y, last)


@implements(ss.sosfilt)
def sosfilt(sos: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    signal = _signal(x, axis, sos, zi)
    sections, place = np.atleast_2d(as_array(sos)).astype(signal.dtype), integer(axis) % signal.ndim
    if sections.ndim != 2 or sections.shape[1] != 6:
        raise ValueError("sos array must be shape (n_sections, 6)")
    require(sections[:, 3] == 1, ValueError, "sos[:, 3] should be all ones")
    states = zeros((len(sections), 2, *signal.shape[1:]), signal.dtype)
    if zi is not None:
        start = np.moveaxis(as_array(zi), place + 1, 1)
        if start.shape != states.shape:
            raise ValueError(f"Invalid zi shape {np.shape(zi)}")
        states = states + start

    def section(n: Any, signal: Any, states: Any) -> list[Any]:
        c = row(sections, n)
        y, last = _recursive(c[:3], c[3:], signal, row(states, n))
        return [y, with_row(states, n, last)]

    y, last = repeat(len(sections), section, signal, states)
    y = fresh(np.moveaxis(y, 0, place))
    return y if zi is None else (y, fresh(np.moveaxis(last, 1, place + 1)))
