"""Compiled routines without a rule run on the host."""

import ctypes
import ctypes.util
import itertools

import numpy as np
import pytest
from scipy import ndimage, spatial, special
from scipy.linalg import blas, lapack

import zymase as zy
from support.plain_numpy import assert_same, like_numpy, like_numpy_with_slope, raises_at

POINTS = np.random.default_rng(0).uniform(0.2, 2, (3, 6, 2))


def fortran(x):
    return lapack.dgeqp3(x)[:3]


def written_in_place(x):
    y = x[:, 0].copy()
    blas.dscal(3.0, y)
    ndimage.median_filter(x.copy(), 3, output=x)
    return y


def tree_built_and_queried(x):
    tree = spatial.cKDTree(x)
    near = tree.query_ball_point(x[0], 0.9)
    return tree.query(x, 2)[1], x[near].sum(), tree.n


def in_a_loop(x):
    total = 0.0
    for k in range(50):
        if x[k % 6, 0] > 1:
            total += special.kelvin(x[k % 6, 1] + total % 1)[0].real
    return total


def hull(x):
    return spatial.ConvexHull(x).vertices


@pytest.mark.parametrize(
    "function", [fortran, written_in_place, tree_built_and_queried, in_a_loop, hull]
)
def test_values_are_those_of_plain_python(function, route):
    like_numpy(function, *((x,) for x in [*POINTS] * 2))


def test_data_without_a_derivative_passes_freely():
    def f(x):
        _, nearest = spatial.cKDTree(zy.ignore_derivatives(x)).query(zy.ignore_derivatives(x), 2)
        return (x - x[nearest[:, 1]]) ** 2 * special.ber(np.arange(2.0))

    like_numpy_with_slope(f, *POINTS)
    assert_same(zy.vmap(f)(POINTS), np.array([f(x) for x in POINTS]))


def test_a_derivative_is_an_error_whose_advice_works():
    slope = zy.grad(lambda x: special.ber(x))
    message = raises_at(zy.ActivityError, "special.ber(x)", slope, 1.0)
    assert "ber runs on the host" in message and "custom_jvp" in message
    ber = zy.custom_jvp(special.ber)
    ber.defjvps(lambda dx, y, x: dx * special.berp(x))
    assert_same(zy.grad(ber)(1.0), special.berp(1.0))


@pytest.mark.skipif(not ctypes.util.find_library("c"), reason="it calls the C library")
def test_a_routine_runs_as_often_as_in_plain_python():
    libc = ctypes.CDLL(ctypes.util.find_library("c"))

    def f(x):
        first = libc.rand() % 100
        y = x[:3] if x[0, 0] > 1 else x
        return y * first, np.ones(libc.rand() % 3)

    compiled, results = zy.compile(f), []
    for function in (compiled, f):
        libc.srand(7)
        results.append([*map(function, itertools.chain(POINTS, POINTS)), libc.rand()])
    assert_same(*results)


def test_its_errors_reach_the_handler_and_the_caller():
    def guarded(x):
        try:
            return spatial.ConvexHull(x).volume
        except spatial.QhullError:
            return -1.0

    like_numpy(guarded, (POINTS[0],), (np.ones((6, 2)),), (POINTS[1],))
    raises_at(spatial.QhullError, "ConvexHull", zy.compile(hull), np.ones((6, 2)))


def test_an_error_in_a_package_names_both_lines(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    source = "from scipy.special import kelvin\n\ndef loss(x):\n    return kelvin(x)[0].real\n"
    (folder / "eddy.py").write_text(source)
    monkeypatch.syspath_prepend(folder)
    import eddy

    message = raises_at(zy.ActivityError, "eddy.loss(x)", zy.grad(lambda x: eddy.loss(x)), 1.0)
    assert "eddy.py:4" in message and "custom_jvp" in message
