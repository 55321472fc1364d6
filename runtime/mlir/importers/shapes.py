"""Constants, and ops that move elements to places that do not depend on data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import INDEX, IRError, Value, Values, ops
from zymase.runtime.mlir.node import Node, imports
from zymase.runtime.mlir.values import bfloat16_constant, complex_constant, is_bfloat16


@imports("stablehlo.constant", "chlo.constant", "arith.constant")
def _constant(node: Node) -> Value:
    if ops.Blank.name in node:
        return ops.Blank(node.type)()
    if is_bfloat16(node.operation.results[0].type):
        return ops.constant(bfloat16_constant(node.operation, node.type), node.type.dtype)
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


def sizes_in(x: Value) -> list[int]:
    """The operand of a `dynamic_` op that stands for an attribute."""
    if x.constant is None:
        raise IRError("the sizes of this op must be constants. Export the module for fixed shapes")
    sizes: list[int] = x.constant.tolist()
    return sizes


@imports("stablehlo.dynamic_pad")
def _dynamic_pad(node: Node, x: Value, fill: Value, *amounts: Value) -> Value:
    return padded(x, fill, *map(sizes_in, amounts))


@imports("stablehlo.real_dynamic_slice")
def _real_dynamic_slice(node: Node, x: Value, starts: Value, _: Value, strides: Value) -> Value:
    spans = [
        range(0, n * step, step) for n, step in zip(node.type.shape, sizes_in(strides), strict=True)
    ]
    corner = (ops.convert(ops.row(starts, axis), INDEX) for axis in range(x.ndim))
    window = ops.DynamicSlice(tuple(span[-1] + 1 if span else 0 for span in spans))(x, *corner)
    return ops.slice_ranges(
        window, [range(0, n, span.step) for n, span in zip(window.shape, spans, strict=True)]
    )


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
