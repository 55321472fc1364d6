"""Sorting values, which is much faster than finding their order and gathering them."""

from __future__ import annotations

from typing import Any

import numpy as np

from zymase.ir import Array, TensorType, Value, Values, ops
from zymase.ir.ops.base import SingleOp


class Sort(SingleOp):
    """The last axis in ascending order. NaN sorts last."""

    name = "zymase.sort"
    cheap = False

    def infer(self, x: TensorType) -> TensorType:
        self.require(x.ndim and x.dtype.kind != "c", "takes a real tensor with at least one axis")
        return x

    def evaluate(self, x: Array) -> Any:
        return np.sort(x)

    def decompose(self, *operands: Value) -> Values:
        (x,) = operands
        return (ops.take(x, ops.ArgSort()(x), x.ndim - 1),)

    def batch(self, x: Value) -> Value:
        return self(x)
