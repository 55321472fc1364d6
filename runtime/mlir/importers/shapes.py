"""Constants, and ops that move elements to places that do not depend on data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import IRError, Value, Values, ops
from zymase.runtime.mlir.node import Node, imports
from zymase.runtime.mlir.values import complex_constant


@imports("stablehlo.constant", "chlo.constant", "arith.constant")
def _constant(node: Node) -> Value:
    if node.type.dtype.kind == "c":
        return ops.constant(complex_constant(node.operation, node.type))
    if not isinstance(data := node["value"], np.ndarray):
        raise IRError("the contents of this constant are not in the module. Print it unelided")
    return ops.constant(data, node.type.dtype)


# The `dynamic_` ops are read where the type of their result is static, and tells them all.


@imports("stablehlo.iota", "stablehlo.dynamic_iota")
def _iota(node: Node, *_: Value) -> Value:
    return ops.Iota(node.type, node["iota_dimension"])()


@imports("stablehlo.broadcast_in_dim", "stablehlo.dynamic_broadcast_in_dim")
def _broadcast_in_dim(node: Node, x: Value, *_: Value) -> Value:
    return ops.broadcast(x, node.type.shape, node["broadcast_dimensions"])


@imports("stablehlo.broadcast")
def _broadcast(node: Node, x: Value) -> Value:
    return ops.broadcast_to(x, node.type.shape)


@imports("stablehlo.reshape", "stablehlo.dynamic_reshape")
def _reshape(node: Node, x: Value, *_: Value) -> Value:
    return ops.Reshape(node.type.shape)(x)


@imports("stablehlo.get_dimension_size")
def _dimension_size(node: Node, x: Value) -> Value:
    return ops.full(node.type, x.shape[node["dimension"]])


@imports("stablehlo.transpose")
def _transpose(node: Node, x: Value) -> Value:
    return ops.Transpose(node["permutation"])(x)


@imports("stablehlo.reverse")
def _reverse(node: Node, x: Value) -> Value:
    return ops.Reverse(node["dimensions"])(x)


@imports("stablehlo.concatenate")
def _concatenate(node: Node, *parts: Value) -> Value:
    return ops.Concatenate(node["dimension"])(*parts)


@imports("stablehlo.slice")
def _slice(node: Node, x: Value) -> Value:
    return ops.Slice(node["start_indices"], node["limit_indices"], node["strides"])(x)


def padded(
    x: Value, fill: Value, low: Sequence[int], high: Sequence[int], interior: Sequence[int]
) -> Value:
    """Negative amounts cut elements off."""
    before, after = (tuple(max(n, 0) for n in amounts) for amounts in (low, high))
    if any((*before, *after, *interior)):
        x = ops.Pad(before, after, tuple(interior))(x, fill)
    ends = zip(low, high, x.shape, strict=True)
    return ops.slice_ranges(x, [range(max(-a, 0), n + min(b, 0)) for a, b, n in ends])


@imports("stablehlo.pad")
def _pad(node: Node, x: Value, fill: Value) -> Value:
    amounts = node["edge_padding_low"], node["edge_padding_high"], node["interior_padding"]
    return padded(x, fill, *amounts)


@imports("stablehlo.tuple")
def _tuple(node: Node, *parts: Any) -> list[Any]:
    return [parts]


@imports("stablehlo.get_tuple_element")
def _tuple_element(node: Node, parts: tuple[Any, ...]) -> list[Any]:
    return [parts[node["index"]]]


@imports(
    "stablehlo.optimization_barrier",
    "sdy.sharding_constraint",
    "@Sharding",
    "@LayoutConstraint",
    "@annotate_device_placement",
)
def _hint(node: Node, *operands: Value) -> Values:
    return operands
