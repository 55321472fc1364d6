"""Calling Python from XLA.

jax narrows 64-bit arrays on a callback's thread, so all arrays go as bytes.
"""

from __future__ import annotations

import functools
from typing import Any

import jax
import numpy as np
from jax import lax

from zymase.ir import Array, TensorType
from zymase.ir.ops.effects import Notify
from zymase.ir.ops.host import Callback
from zymase.ir.ops.random import Draw
from zymase.ir.ops.routine import Routine, Ufunc
from zymase.runtime.private import io_callback
from zymase.runtime.xla.primitives.basic import lower


def _bytes(x: Any) -> Any:
    flat = lax.reshape(x, (x.size,))
    return flat.astype(np.uint8) if x.dtype == bool else flat.view(np.uint8)


@lower.register
def _call_host(op: Callback | Notify | Draw | Routine | Ufunc, *operands: Any) -> Any:
    takes = [TensorType(x.shape, x.dtype) for x in operands]
    gives = op.result_types(*takes)

    def run(*given: Any) -> list[Array]:
        pairs = zip(given, takes, strict=True)
        arrays = [np.asarray(data).view(x.dtype).reshape(x.shape) for data, x in pairs]
        return [
            np.asarray(data, y.dtype).reshape(-1).view(np.uint8)
            for data, y in zip(op.run(*arrays), gives, strict=True)
        ]

    shapes = [jax.ShapeDtypeStruct((y.nbytes,), np.uint8) for y in gives]
    call = functools.partial(io_callback, ordered=True) if op.is_ordered else jax.pure_callback
    returned = call(run, shapes, *map(_bytes, operands))
    results = [data.view(y.dtype).reshape(y.shape) for data, y in zip(returned, gives, strict=True)]
    return results[0] if isinstance(op, Ufunc) else results
