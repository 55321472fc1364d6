"""Values against SciPy, and derivatives against finite differences."""

import importlib
import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy

import zymase as zy
from support.scipy_cases import POINT, every_case

DIRECTION = np.array([0.6, -0.5, 0.8])
CASES = every_case()
SLOW = {"tplquad", "nquad", "truncnorm", "ncx2", "skewnorm", "dblquad", "RectBivariateSpline"}


def name_of(case):
    return f"{case.module}.{case.names.split()[0]}:{case.function.__code__.co_firstlineno}"


def slope(f, x, direction, h=1e-3):
    """Central differences of fourth order."""
    far_left, left, right, far_right = (f(x + k * h * direction) for k in (-2, -1, 1, 2))
    return (8 * (right - left) + far_left - far_right) / (12 * h)


def assert_near(actual, expected, tolerance):
    assert np.shape(actual) == np.shape(expected) and np.isfinite(expected).all()
    np.testing.assert_allclose(actual, expected, tolerance, tolerance * np.abs(expected).max())


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_call(case, request):
    if case.names.split()[0] in SLOW and not request.config.getoption("--thorough"):
        pytest.skip("it takes several seconds, and runs with --thorough")
    plain = np.asarray(case.function(POINT))
    weights = np.random.default_rng(0).uniform(0.5, 1.5, plain.shape)

    def total(p):
        return np.sum(weights * (y := case.function(p))), y

    both = zy.grad(total, has_aux=True)
    gradient, value = both(POINT)
    assert_near(value, plain, case.value_tolerance)
    assert_near(
        gradient, [slope(lambda p: total(p)[0], POINT, row) for row in np.eye(3)], case.tolerance
    )
    if not (case.deep or request.config.getoption("--thorough")):
        return
    assert_near(zy.compile(case.function)(POINT), plain, case.value_tolerance)
    assert_near(
        zy.jvp(lambda p: total(p)[0], (POINT,), (DIRECTION,))[1],
        gradient @ DIRECTION,
        case.tolerance,
    )
    curvature = slope(lambda p: both(p)[0], POINT, DIRECTION)
    assert_near(
        zy.hessian(lambda p: total(p)[0])(POINT) @ DIRECTION, curvature, 10 * case.tolerance
    )
    points = np.stack([POINT, 1.01 * POINT])
    batched = zy.grad(lambda points: zy.vmap(lambda p: total(p)[0])(points).sum())(points)
    assert_near(batched, [gradient, both(points[1])[0]], case.tolerance)


@pytest.mark.skipif(not scipy.__version__.startswith("1.17."), reason="the page is for SciPy 1.17")
def test_the_table_in_the_docs_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs/scipy_support.py"))
    assert script["PAGE"].read_text() == script["page"]()
    for module, names in script["supported"]().items():
        assert names <= set(dir(importlib.import_module(f"scipy.{module}")))
