"""What ops say about themselves, against what they compute."""

import numpy as np
import pytest

from support import op_samples
from zymase.ir import ops
from zymase.ir.index_maps import Opaque
from zymase.ir.interpret import interpret


def applications():
    """Each op with one result in the samples, with the arrays that it gets there."""
    for sample in op_samples.all_samples():
        function = sample.function()
        for op, operands, results, _ in function.instructions:
            if isinstance(op, ops.SingleOp) and op.evaluable and results[0].size:
                arrays = interpret(function.returning(operands), sample.operands)
                yield pytest.param(op, arrays, id=f"{sample.name}-{type(op).__name__}")


def where(condition):
    chosen = [each for each in applications() if condition(*each.values)]
    return pytest.mark.parametrize("op, arrays", chosen)


def run(op, arrays):
    with np.errstate(all="ignore"):
        return np.asarray(op.evaluate(*arrays))


def index_map(op, arrays):
    return op.index_map(run(op, arrays).shape, *(x.shape for x in arrays))


@where(lambda op, arrays: op.linear and any(x.dtype in ("f8", "c16") for x in arrays))
def test_an_op_is_linear_in_the_operands_that_it_names(op, arrays):
    rng = np.random.default_rng(0)
    for group in op.linear:
        numbers = range(len(arrays))[group]

        def at(values):
            return run(op, [values.get(n, x) for n, x in enumerate(arrays)])

        a, b = ({n: arrays[n] * rng.normal(size=arrays[n].shape) for n in numbers} for _ in "ab")
        mixed = at({n: 2 * a[n] - 3 * b[n] for n in numbers})
        if mixed.dtype.kind in "fc":
            np.testing.assert_allclose(mixed, 2 * at(a) - 3 * at(b), rtol=1e-4, atol=1e-5)


@where(lambda op, arrays: isinstance(op, ops.Binary) and op.commutative)
def test_a_commutative_op_takes_its_operands_in_either_order(op, arrays):
    np.testing.assert_allclose(run(op, arrays), run(op, arrays[::-1]), rtol=1e-15)


@where(lambda op, arrays: any(x.dtype.kind in "fc" for x in arrays) and index_map(op, arrays))
def test_an_element_changes_only_the_results_that_the_index_map_names(op, arrays):
    before = run(op, arrays)
    for n, (x, indices) in enumerate(zip(arrays, index_map(op, arrays), strict=True)):
        assert len(indices) == x.ndim
        for place in np.ndindex(x.shape) if x.dtype.kind in "fc" else ():
            other = np.array(x)
            other[place] += 0.05
            after = run(op, [*arrays[:n], other, *arrays[n + 1 :]])
            for at in np.argwhere(~np.isclose(before, after, equal_nan=True)):
                for index, coordinate in zip(indices, place):
                    if isinstance(index, Opaque) or index.start is not None:
                        continue
                    if index.axis < before.ndim:
                        assert coordinate == index.offset + index.stride * at[index.axis]


@where(lambda op, arrays: isinstance(op, ops.Copy) and arrays[0].dtype.kind == "f")
def test_a_copy_makes_no_new_numbers(op, arrays):
    data = np.concatenate([x.ravel() for x in arrays[: op.data_operands]])
    result = run(op, arrays)
    assert np.isin(result, data).all()
    if isinstance(op, ops.Permutation):
        np.testing.assert_array_equal(np.sort(result, None), np.sort(data))
