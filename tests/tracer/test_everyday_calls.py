"""Calls that real programs make, and that take more than one of the ways to run them."""

import functools

import numpy as np
import pytest
from scipy import stats

import zymase as zy


def masked(x):
    m = np.ma.masked_less(x, 0.3)
    m[-1] = 5
    return m.max() + m.mean() + np.ma.median(m)


def memoized(x):
    @functools.lru_cache
    def power(n):
        return x[0] * power(n - 1) if n else 1.0

    return power(3) + power(4)


def sorted_records(x):
    records = np.zeros(len(x), [("key", float), ("place", int)])
    records["key"], records["place"] = x, np.arange(len(x))
    return np.sort(records, order="key")["place"]


CALLS = {
    "linregress": lambda x: stats.linregress(np.arange(len(x)), x).slope,
    "ttest": lambda x: stats.ttest_1samp(x, 0.2).pvalue,
    "Polynomial": lambda x: np.polynomial.Polynomial(x).deriv()(0.5),
    "view of a selection": lambda x: x[x > 0.3][::-1][1:],
    "masked": masked,
    "memoized": memoized,
    "records": sorted_records,
}


@pytest.mark.parametrize("name", CALLS)
def test_it_gives_what_python_gives(name):
    compiled = zy.compile(CALLS[name])
    for x in np.random.default_rng(0).random((3, 8)):
        np.testing.assert_allclose(compiled(x), CALLS[name](x), rtol=1e-10)
