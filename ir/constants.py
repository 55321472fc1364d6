"""Constants. Equal bytes give the same `Value`, so `0.0` and `-0.0` differ and NaN is itself."""

from __future__ import annotations

import functools
import hashlib
import weakref

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from zymase.ir import INDEX, Binding, IRError, TensorType, Value, compact
from zymase.ir.types import ELEMENT_NAMES

_interned: weakref.WeakValueDictionary[object, Value] = weakref.WeakValueDictionary()


def constant(contents: ArrayLike, dtype: DTypeLike | None = None) -> Value:
    """A snapshot of `contents`. Broadcast and uniform arrays take the room of what they repeat."""
    data = np.asarray(contents, dtype)
    if data.dtype not in ELEMENT_NAMES:
        raise IRError(f"there are no tensors of dtype {data.dtype}")
    core = compact(data)
    raw, width = core.tobytes(), data.itemsize
    if core.size > 1 and raw[:width] == raw[-width:] and raw[width:] == raw[:-width]:
        raw, core = raw[:width], core[(slice(1),) * core.ndim]
    digest = raw if len(raw) <= 64 else hashlib.sha256(raw).digest()
    key = (data.shape, data.dtype, core.shape, digest)
    value = _interned.get(key)
    if value is None:
        value = Value(TensorType(data.shape, data.dtype), binding=Binding.CONSTANT)
        stored = np.frombuffer(raw, data.dtype).reshape(core.shape)
        value.constant = np.broadcast_to(stored, data.shape)
        value = _interned.setdefault(key, value)
    return value


@functools.lru_cache(maxsize=1024)
def _filled(type: TensorType, element: bytes) -> Value:
    return constant(np.broadcast_to(np.frombuffer(element, type.dtype)[0], type.shape))


def full(type: TensorType, number: complex | np.generic) -> Value:
    return _filled(type, np.asarray(number).astype(type.dtype).tobytes())


def zeros(type: TensorType) -> Value:
    return full(type, 0)


def index_constant(number: int) -> Value:
    return full(TensorType((), INDEX), number)
