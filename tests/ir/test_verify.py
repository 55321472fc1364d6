"""What the verifier refuses, and what makes two functions or two constants one."""

import numpy as np
import pytest

from support.ir_tools import tensor
from zymase import IRError
from zymase.ir import ops
from zymase.ir.builder import build
from zymase.ir.core import Function, Instruction, Location, Value
from zymase.ir.ops import Activity as A
from zymase.ir.verify import verify

X, WIDE, COUNT = tensor(3), tensor(2, 3), tensor(3, dtype=int)
square = build(lambda x: [x * x], [X], "square")
double = build(lambda n: [n + n], [COUNT], "double")


def holding(op, takes, gives):
    operands, results = (tuple(map(Value, types)) for types in (takes, gives))
    return Function(operands, [Instruction(op, operands, results, Location("f.py", 7))], results)


def test_valid_derivative_ops():
    verify(holding(ops.ForwardDiff(square, (A.DUP,), (A.DUP,), 2), [X, WIDE], [X, WIDE]))
    verify(holding(ops.AutoDiff(square, (A.ACTIVE,), (A.ACTIVE_NO_NEED,), 2), [X, WIDE], [WIDE]))


@pytest.mark.parametrize(
    ("problem", "op", "takes"),
    [
        ("enzyme_active is not valid", ops.ForwardDiff(square, (A.ACTIVE,), (A.DUP,)), [X]),
        ("valid in ret_activity", ops.ForwardDiff(square, (A.DUP,), (A.ACTIVE,)), [X, X]),
        ("enzyme_dup is not valid", ops.AutoDiff(square, (A.DUP,), (A.ACTIVE,)), [X, X]),
        ("activity has 2 entries", ops.AutoDiff(square, (A.ACTIVE,) * 2, (A.ACTIVE,)), [X, X]),
        ("takes 2 operands, not 1", ops.AutoDiff(square, (A.ACTIVE,), (A.ACTIVE,)), [X]),
        ("operand 1 is", ops.ForwardDiff(square, (A.DUP,), (A.DUP,), 2), [X, X]),
        ("width", ops.ForwardDiff(square, (A.DUP,), (A.DUP,), 0), [X, X]),
        ("floating-point", ops.ForwardDiff(double, (A.DUP,), (A.DUP,)), [COUNT, COUNT]),
        ("wrong result types", ops.ForwardDiff(square, (A.DUP,), (A.DUP,)), [X, X]),
        ("operands must be", ops.Batch(square, (2,)), [X]),
        ("of one type", ops.Add(), [X, WIDE]),
    ],
)
def test_invalid_ops(problem, op, takes):
    with pytest.raises(IRError, match=f"f.py:7: .*{problem}"):
        verify(holding(op, takes, [X]))


def test_a_value_must_be_defined():
    with pytest.raises(IRError, match="has not defined"):
        verify(square.taking([Value(X)]))


def test_identity_is_by_structure_and_by_bytes():
    assert square == build(lambda y: [y * y], [X], "other") != build(lambda y: [y + y], [X])
    assert ops.constant(0.0) is not ops.constant(-0.0)
    assert ops.constant([np.nan, 1]) is ops.constant([np.nan, 1])
