"""Text that a release wrote. Every later release must read these files, so they never change."""

from pathlib import Path

import numpy as np
import pytest

from support.ir_tools import run
from zymase.ir import ops
from zymase.runtime.mlir.reader import read_main, read_module

SAVED = Path(__file__).parents[2] / "mlir/saved"


def program(x, i):
    """What `traced.mlir` and `exported.mlir` hold, where the derivatives are enzyme ops."""
    y = x.copy()
    for _ in range(20):
        y = np.sin(y) + x
    while y @ y < 100:
        y = 2 * y
    y[i] = 3 * x[i] ** 2
    hessian = np.diag(6 * x)
    return np.linalg.solve(hessian, np.cumsum(y if x[0] > 0 else -y)) + np.arcsinh(x) + np.cos(x)


@pytest.mark.parametrize("name", ["traced.mlir", "exported.mlir"])
def test_saved_programs_still_run(name):
    arguments = np.array([0.4, -1.0, 2.0]), np.int64(1)
    (actual,) = run(read_main((SAVED / name).read_text()), arguments)
    np.testing.assert_allclose(actual, program(*arguments))


def test_a_saved_division_stays_exact():
    """`49 * (1 / 49)` is just below one."""
    function = read_main((SAVED / "exact_division.mlir").read_text())
    assert run(function, [np.full(3, 49.0)])[0].tolist() == [1.0] * 3
    assert function.contains(ops.ExactDivide)


def test_saved_custom_calls_still_name_their_ops():
    functions = read_module((SAVED / "custom_calls.mlir").read_text())
    assert len(functions) > 20
    for name, function in functions.items():
        assert [each.op.name for each in function.instructions] == [f"zymase.{name}"]
