"""The usual case of NumPy's normal and exponential samplers, in line.

A ziggurat takes a layer and a magnitude from 64 random bits. Below that layer's limit, which is so
about 99 times in 100, the sample is the magnitude times the layer's width. The widths and limits
are read off NumPy's own sampler, which also draws the other samples.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from zymase.ir import Array
from zymase.runtime.native import samplers
from zymase.runtime.native.code import Code, Register, data_address

_LAYERS = 256


class _Fields(NamedTuple):
    """The lowest bit of each part of a draw."""

    layer: int
    magnitude: int
    magnitude_bits: int
    sign: int | None = None


FIELDS = {
    "random_standard_normal": _Fields(0, 9, 52, 8),
    "random_standard_exponential": _Fields(3, 11, 53),
}


@functools.cache
def _tables(name: str) -> Array:
    """The widths, and limits at which NumPy has been seen to take the usual case."""
    fields, pending, extra = FIELDS[name], list[int](), list[None]()

    def double(_: int) -> float:
        extra.append(None)
        return 0.5

    bits = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_void_p)(
        lambda _: pending.pop() if pending else 0
    )
    doubles = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p)(double)
    source = (ctypes.c_void_p * 5)(
        *(ctypes.cast(x, ctypes.c_void_p) for x in (0, bits, 0, doubles))
    )
    sampler = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p)(samplers.address(name))

    def sample(layer: int, magnitude: int) -> float:
        extra.clear()
        pending.append(layer << fields.layer | magnitude << fields.magnitude)
        return float(sampler(source))

    widths = np.array([sample(layer, 1) for layer in range(_LAYERS)])
    limits = np.floor(
        np.minimum(np.roll(widths, 1) / widths, 1) * (1 - 1e-9) * 2.0**fields.magnitude_bits
    )
    for layer, limit in enumerate(limits):
        if sample(layer, int(limit)) != limit * widths[layer] or extra:
            limits[layer] = 0
    return np.concatenate([widths, limits])


@contextlib.contextmanager
def unless_usual(code: Code, name: str, state: Register, slot: Register) -> Iterator[None]:
    """Put a sample from a PCG64 in `slot`. In the rare case, undo that and run the block."""
    fields, tables = FIELDS[name], code.link(data_address, _tables(name))
    before = code.load("i128", state, ", align 8")
    bits = code.call("i64", samplers.function(code, "pcg64_64"), state)

    def field(lowest: int, count: int) -> Register:
        return code.binary("and", code.binary("lshr", bits, lowest), (1 << count) - 1)

    row = code.at(tables, field(fields.layer, 8))
    magnitude = code.cast("sitofp", field(fields.magnitude, fields.magnitude_bits), "double")
    x = code.cast("bitcast", code.binary("fmul", magnitude, code.load("double", row)), "i64")
    if fields.sign is not None:
        x = code.binary("xor", x, code.binary("shl", field(fields.sign, 1), 63))
    code.store(code.cast("bitcast", x, "double"), slot)
    limit = code.load("double", code.at(row, _LAYERS))
    with code.when(code.value("i1", f"fcmp oge {magnitude}, {limit.name}"), likely=False):
        code.store(before, state, ", align 8")
        yield
