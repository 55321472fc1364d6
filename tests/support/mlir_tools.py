"""Modules written by hand, and running StableHLO with jax alone."""

import jax
import numpy as np
from jax.extend import backend

SQUARE = """\
module {
  func.func private @square(%x: tensor<f64>) -> tensor<f64> {
    %y = stablehlo.multiply %x, %x : tensor<f64>
    return %y : tensor<f64>
  }
  func.func @main(%x: tensor<f64>) -> tensor<f64> {
    %one = stablehlo.constant dense<1.0> : tensor<f64>
    %dx = enzyme.autodiff @square(%x, %one) {
      activity = [#enzyme<activity enzyme_active>],
      ret_activity = [#enzyme<activity enzyme_activenoneed>]
    } : (tensor<f64>, tensor<f64>) -> tensor<f64>
    return %dx : tensor<f64>
  }
}
"""


def run_with_jax(text, *arguments):
    client, device = backend.get_backend("cpu"), jax.devices("cpu")[0]
    executable = client.compile_and_load(text, [device], backend.get_compile_options(1, 1))
    with jax.enable_x64(True):
        results = executable.execute([jax.device_put(np.asarray(x), device) for x in arguments])
        return [np.asarray(y) for y in results]
