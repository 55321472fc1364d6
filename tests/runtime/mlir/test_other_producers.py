"""Ops that other front ends write and jax does not, against XLA's own reading of the same text."""

import numpy as np
import pytest
from jaxlib.mlir.dialects import chlo

from support.ir_tools import run
from support.mlir_tools import run_with_jax
from zymase.runtime.mlir.reader import read_main

PRELUDE = """
!m = tensor<3x3xf64>
!v = tensor<3xf64>
!s = tensor<f64>
!n = tensor<3xi32>
"""
# Name: (the type of %y, ops on the matrix %m, the vector %v, the scalar %s and the integers %n).
PROGRAMS = {
    "broadcasting": (
        "!m",
        """%a = chlo.broadcast_add %m, %v {broadcast_dimensions = array<i64: 1>} : (!m, !v) -> !m
        %b = chlo.broadcast_multiply %a, %s : (!m, !s) -> !m
        %c = stablehlo.broadcast %v, sizes = [3] : (!v) -> !m
        %k = "chlo.constant_like"(%m) {value = 2.5 : f64} : (!m) -> !m
        %d = stablehlo.dot %b, %c : (!m, !m) -> !m
        %y = stablehlo.subtract %d, %k : !m""",
    ),
    "batch-norm": (
        "!m",
        """%t:3 = "stablehlo.batch_norm_training"(%m, %v, %v)
          {epsilon = 0.5 : f32, feature_index = 1} : (!m, !v, !v) -> (!m, !v, !v)
        %y = "stablehlo.batch_norm_inference"(%t#0, %v, %v, %t#1, %t#2)
          {epsilon = 0.5 : f32, feature_index = 0} : (!m, !v, !v, !v, !v) -> !m""",
    ),
    "map": (
        "!v",
        """%y = "stablehlo.map"(%v, %v) ({ ^bb0(%a: !s, %b: !s):
          %t = stablehlo.reshape %a : (!s) -> !s
          %r = stablehlo.atan2 %t, %b : !s
          stablehlo.return %r : !s
        }) {dimensions = array<i64: 0>} : (!v, !v) -> !v""",
    ),
    "case-out-of-range": (
        "!s",
        """%first = stablehlo.slice %n [0:1] : (!n) -> tensor<1xi32>
        %i = stablehlo.reshape %first : (tensor<1xi32>) -> tensor<i32>
        %y = "stablehlo.case"(%i) ({ stablehlo.return %s : !s }, { stablehlo.return %s : !s }, {
          %t = stablehlo.negate %s : !s
          stablehlo.return %t : !s
        }) : (tensor<i32>) -> !s""",
    ),
    "triangular": (
        "!m",
        """%a = stablehlo.dot_general %m, %m, contracting_dims = [0] x [0] : (!m, !m) -> !m
        %u = stablehlo.cholesky %a : !m
        %y = "stablehlo.triangular_solve"(%u, %m) {left_side = false, lower = false,
          unit_diagonal = false, transpose_a = #stablehlo<transpose TRANSPOSE>} : (!m, !m) -> !m""",
    ),
    "reversed-window": (
        "tensor<1x9x1xf64>",
        """%x = stablehlo.reshape %m : (!m) -> tensor<1x9x1xf64>
        %w = stablehlo.reshape %v : (!v) -> tensor<3x1x1xf64>
        %y = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f],
          window = {pad = [[2, 0]], reverse = [true]}
          {batch_group_count = 1, feature_group_count = 1}
          : (tensor<1x9x1xf64>, tensor<3x1x1xf64>) -> tensor<1x9x1xf64>""",
    ),
    "scatter-into-part-of-a-row": (
        "!m",
        """%u = stablehlo.slice %m [0:2, 0:3] : (!m) -> tensor<2x3xf64>
        %y = "stablehlo.scatter"(%m, %n, %u) ({ ^bb0(%old: !s, %new: !s):
          %r = stablehlo.subtract %new, %old : !s
          stablehlo.return %r : !s
        }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0],
          inserted_window_dims = [1], scatter_dims_to_operand_dims = [1], index_vector_dim = 1>}
          : (!m, !n, tensor<2x3xf64>) -> !m""",
    ),
    "integers": (
        "!n",
        """%c = stablehlo.constant dense<[-1, 3, 2]> : !n
        %p = stablehlo.power %c, %n : !n
        %big = stablehlo.constant dense<[2000000000, -7, -2000000000]> : !n
        %h = "chlo.mulhi"(%big, %big) : (!n, !n) -> !n
        %y = stablehlo.add %p, %h : !n""",
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_agrees_with_xla(name):
    type, body = PROGRAMS[name]
    if "chlo.mulhi" in body and not hasattr(chlo, "MulhiOp"):
        pytest.skip("this jaxlib cannot run it")
    head = f"func.func @main(%m: !m, %v: !v, %s: !s, %n: !n) -> {type}"
    text = f"{PRELUDE}{head} {{\n{body}\nreturn %y : {type}\n}}"
    rng = np.random.default_rng(0)
    arguments = [*(rng.standard_normal((3,) * n) for n in (2, 1, 0)), np.int32([-3, 0, 1])]
    np.testing.assert_allclose(
        run(read_main(text), arguments), run_with_jax(text, *arguments), 1e-9
    )
