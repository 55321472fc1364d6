"""Products, convolution, transforms, and the linear algebra that StableHLO has."""

from __future__ import annotations

import numpy as np
from jax.extend.mlir.dialects import stablehlo

from zymase.ir import Value, Values, inverse, ops
from zymase.ir.ops.convolution import Convolution, Sweep, merge_axes, split_axis
from zymase.ir.ops.factorizations import Cholesky
from zymase.ir.ops.fourier import FFT
from zymase.ir.ops.special import BesselI
from zymase.runtime.mlir.importers.shapes import sizes_in
from zymase.runtime.mlir.node import Node, imports
from zymase.runtime.mlir.values import keyword


def _factors(node: Node, *operands: Value) -> Values:
    """The operands in a dtype that holds them and the result."""
    dtypes = [node.type.dtype, *(x.dtype for x in operands)]
    dtype = dtypes[0] if all(x.kind in "iu" for x in dtypes) else np.result_type(*dtypes)
    return [ops.convert(x, np.int32 if dtype.kind == "b" else dtype) for x in operands]


@imports("stablehlo.dot_general")
def _dot_general(node: Node, a: Value, b: Value) -> Value:
    n = stablehlo.DotDimensionNumbers(node["dot_dimension_numbers"])
    op = ops.DotGeneral(
        (tuple(n.lhs_contracting_dimensions), tuple(n.rhs_contracting_dimensions)),
        (tuple(n.lhs_batching_dimensions), tuple(n.rhs_batching_dimensions)),
    )
    return ops.convert(op(*_factors(node, a, b)), node.type.dtype)


@imports("stablehlo.dot")
def _dot(node: Node, a: Value, b: Value) -> Value:
    op = ops.DotGeneral(((a.ndim - 1,), (0,)))
    return ops.convert(op(*_factors(node, a, b)), node.type.dtype)


@imports("stablehlo.convolution", "stablehlo.dynamic_conv")
def _convolution(node: Node, x: Value, kernel: Value, *padding: Value) -> Value:
    if not (x.size and kernel.size and node.type.size):
        return ops.zeros(node.type)
    n, rank = stablehlo.ConvDimensionNumbers(node["dimension_numbers"]), x.ndim - 2
    x, kernel = _factors(node, x, kernel)
    x = ops.transpose(
        x, [n.input_batch_dimension, *n.input_spatial_dimensions, n.input_feature_dimension]
    )
    features = n.kernel_input_feature_dimension, n.kernel_output_feature_dimension
    kernel = ops.transpose(kernel, [*n.kernel_spatial_dimensions, *features])
    if flipped := [axis for axis, flag in enumerate(node.get("window_reversal", ())) if flag]:
        kernel = ops.Reverse(tuple(flipped))(kernel)
    if (batch_groups := node["batch_group_count"]) > 1:
        x = merge_axes(ops.move_axis(split_axis(x, 0, batch_groups), 0, rank + 1), rank + 1)
    strides, *dilations = (
        node.get(name, [1] * rank) for name in ("window_strides", "lhs_dilation", "rhs_dilation")
    )
    pairs = sizes_in(*padding) if padding else node.get("padding", np.zeros((rank, 2), int))
    low, high = np.reshape(pairs, (rank, 2)).T.tolist()
    sweeps = tuple(map(Sweep, strides, low, high, *dilations))
    y = Convolution(sweeps, batch_groups * node["feature_group_count"])(x, kernel)
    layout = [n.output_batch_dimension, *n.output_spatial_dimensions, n.output_feature_dimension]
    return ops.convert(ops.transpose(y, inverse(layout)), node.type.dtype)


@imports("stablehlo.fft")
def _fft(node: Node, x: Value) -> Value:
    return FFT(keyword(node["fft_type"]), node["fft_length"])(x)


def _at_least_single(x: Value) -> Value:
    return ops.convert(x, np.promote_types(x.dtype, np.float32))


@imports("stablehlo.cholesky")
def _cholesky(node: Node, a: Value) -> Value:
    return ops.convert(Cholesky(node.get("lower", False))(_at_least_single(a)), a.dtype)


@imports("stablehlo.triangular_solve")
def _triangular_solve(node: Node, a: Value, b: Value) -> Value:
    flags = node["left_side"], node["lower"], node["unit_diagonal"]
    op = ops.TriangularSolve(*flags, keyword(node["transpose_a"]))
    return ops.convert(op(_at_least_single(a), _at_least_single(b)), b.dtype)


@imports("chlo.bessel_i1e")
def _bessel(node: Node, x: Value) -> Value:
    return BesselI(1, scaled=True)(x)
