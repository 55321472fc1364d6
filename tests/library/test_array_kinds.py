"""Subclasses of `ndarray`, masked arrays, matrices, records and arrays of objects."""

import types

import numpy as np
import pytest
from scipy import stats

import zymase as zy
from support.plain_numpy import assert_same, like_numpy_with_slope

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
POINTS = np.array([[1.61, 0.3, 2.4, 1.1], [0.52, 1.8, 0.1, 0.7]])
PARTICLE = np.dtype([("mass", float), ("place", float, 2), ("tag", np.int32)])


class Signal(np.ndarray):
    def __new__(cls, samples, rate):
        new = np.asarray(samples).view(cls)
        new.rate = rate
        return new

    def __array_finalize__(self, source):
        self.rate = getattr(source, "rate", None)

    def energy(self):
        return float((self**2).sum()) / self.rate


def subclass(x):
    return (Signal(x, x[0])[1:] * 2).energy()


def masked(x):
    y = np.ma.masked_greater(x, 1.5)
    return y.mean() + (np.ma.log(y - 0.4) * 2).filled(0.5) + y.std() * y.count()


def matrix(x):
    m = np.matrix(x.reshape(2, 2))
    return np.asarray(m * m.T * m.I + m**2)[0] + m[0].shape[0]


def records(x):
    cloud = np.zeros(2, PARTICLE)
    cloud["mass"], cloud["place"] = x[:2], x.reshape(2, 2)
    cloud[1]["mass"] *= x[3]
    return cloud["mass"] @ cloud["place"] + cloud[0]["tag"]


def objects(x):
    cells = np.empty(2, object)
    cells[0], cells[1] = x[0] * x[1], x[2]
    return np.array((cells * cells + 1).sum(), float)


def beyond_the_reals(x):
    return np.abs(np.emath.sqrt(x - 1) + np.emath.log(x - 2))


def roots(x):
    return np.sort(np.abs(np.roots(x)))


def validated(x):
    checked = np.asarray_chkfinite(x.__array__())
    return stats.variation(checked, nan_policy="raise") + stats.kurtosis(checked) * stats.gmean(x)


@pytest.mark.parametrize(
    "function", [subclass, masked, matrix, records, objects, beyond_the_reals, roots, validated]
)
def test_made_inside(function):
    like_numpy_with_slope(function, *POINTS)


def kinds(x):
    cloud = np.zeros(4, PARTICLE)
    cloud["mass"] = x
    return Signal(x, 2.0), np.ma.masked_less(x, 1), np.matrix(x), cloud, x.astype(object)


def test_passed_in_and_returned():
    def f(signal, some, row, cloud, cells):
        cloud["mass"] += 1
        return signal * signal.rate, some + 1, row * row.T, cloud[1:], cells[0] + cells[1]

    compiled = zy.compile(f)
    for x in POINTS:
        ours, theirs = kinds(x), kinds(x)
        for a, b in zip((*compiled(*ours), ours[3]), (*f(*theirs), theirs[3])):
            assert type(a) is type(b) and repr(a) == repr(b)
    assert compiled.cache_info().misses == 1


def test_what_is_never_computed_with_is_no_reason_to_refuse():
    holder = types.SimpleNamespace(x=POINTS[0], rest=[*kinds(POINTS[1]), np.array(["a", None])])
    assert_same(zy.compile(lambda h: h.x.sum())(holder), POINTS[0].sum())
