"""Patterns never miss a dependence, and colourings keep the wanted entries apart."""

import numpy as np
import pytest

from support.ir_tools import run, tensor
from support.op_samples import all_samples
from support.rewrite_tools import function
from zymase.ir import ops
from zymase.ir.analysis.sparsity.colouring import colour_columns, compress, compress_symmetric
from zymase.ir.analysis.sparsity.dependence import pattern_of
from zymase.ir.analysis.sparsity.sets import OverBudget, Pattern
from zymase.ir.interpret import interpret


def dense(pattern):
    matrix = np.zeros(pattern.shape, bool)
    matrix[pattern.rows, pattern.columns] = True
    return matrix


@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize("sample", [s for s in all_samples() if s.smooth], ids=lambda s: s.name)
def test_the_pattern_of_every_op_covers_what_changes(sample, known):
    program = run.expanded(sample.function())
    operands = [np.asarray(x) for x in sample.operands]
    varied = [x.dtype.kind in "fc" for x in operands]
    given = [None if flag or not known else x for x, flag in zip(operands, varied)]
    allowed = iter(dense(pattern_of(program, varied, given)).T)

    def flat(arguments):
        return np.concatenate([[], *map(np.ravel, interpret(program, arguments))])

    before = flat(operands)
    for n, x in enumerate(operands):
        for position in range(x.size * varied[n]):
            moved = x.copy()
            moved.flat[position] += 1e-3
            after = flat([*operands[:n], moved, *operands[n + 1 :]])
            same = np.isclose(after, before, 1e-12, 1e-12, equal_nan=True)
            assert (same | next(allowed)).all()


def shifted(x):
    return x + ops.pad_axis(ops.slice_axis(x, 0, 1, 6), 0, 0, 1)


def doubled_row(n, x):
    return [ops.with_row(x, n, ops.row(x, n) * ops.row(x, 5 - n))]


ONES, EYE = np.ones((6, 6)), np.eye(6)
PATTERNS = {
    "running sum": (lambda x, n: ops.CumulativeSum(0)(x), np.tril(ONES)),
    "two trips": (
        lambda x, n: ops.for_loop(ops.index_constant(2), lambda _, y: [shifted(y)], [x]),
        np.triu(np.tril(ONES, 2)),
    ),
    "any number of trips": (
        lambda x, n: ops.for_loop(n, lambda _, y: [shifted(y)], [x]),
        np.triu(ONES),
    ),
    "indexed by the trip": (
        lambda x, n: ops.for_loop(ops.index_constant(6), doubled_row, [x]),
        EYE + EYE[::-1],
    ),
    "either arm": (
        lambda x, n: ops.branch(n > 0, lambda: [-x], lambda: [ops.Reverse((0,))(x)]),
        EYE + EYE[::-1],
    ),
    "an unknown row": (lambda x, n: ops.row(ops.reshape(x, (2, 3)), n), np.tile(np.eye(3), 2)),
    "an op without a rule": (lambda x, n: ops.convert(ops.ArgSort()(x), float), ONES),
}


@pytest.mark.parametrize("name", PATTERNS)
def test_patterns_are_tight(name):
    body, expected = PATTERNS[name]
    pattern = pattern_of(function(body, (6,), tensor(dtype=int)), [True, False])
    np.testing.assert_array_equal(dense(pattern), expected != 0)


def test_the_analysis_gives_up_past_its_budget():
    with pytest.raises(OverBudget):
        pattern_of(function(ops.CumulativeSum(0), (1000,)), [True], budget=1e4)


def recovered(matrix, plan):
    return ((np.arange(plan.width)[:, None] == plan.colours) @ matrix.T).ravel()[plan.places]


@pytest.mark.parametrize("seed", range(10))
def test_wanted_entries_are_recovered(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.standard_normal((30, 30)) * (rng.random((30, 30)) < 0.1)
    rows, columns = np.nonzero(matrix)
    wanted = rng.random(len(rows)) < (0.3 if seed % 2 else 1)
    plan = compress(Pattern(rows, columns, (30, 30)), rows[wanted], columns[wanted])
    np.testing.assert_array_equal(recovered(matrix, plan), matrix[rows, columns][wanted])
    assert plan.width < 15

    matrix[seed] = 1
    matrix += matrix.T
    plan = compress_symmetric(Pattern(*np.nonzero(matrix), (30, 30)))
    np.testing.assert_array_equal(recovered(matrix, plan), matrix[matrix != 0])


def test_a_band_takes_as_many_colours_as_it_is_wide():
    band = Pattern(*np.nonzero(np.tril(np.triu(np.ones((40, 40)), -2), 2)), (40, 40))
    assert colour_columns(band).max() == 4
    long = np.arange(3 * 50_000)
    wide = Pattern(long // 3, long // 3 + long % 3, (50_000, 50_002))
    np.testing.assert_array_equal(colour_columns(wide), np.arange(50_002) % 3)
    assert colour_columns(band, band.rows == band.columns).max() == 2
