"""The private APIs of NumPy and SciPy: each still behaves as we assume, and one module uses it."""

import ast
import contextlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.stats

from zymase.tracer.private.numpy import GLOBAL_RANDOM_STATE, NO_VALUE, copy_flag
from zymase.tracer.private.scipy import GENERATOR_ATTRIBUTE, family_method

ROOT = Path(__file__).parents[2]
GAMMA, POISSON = scipy.stats.gamma, scipy.stats.poisson
DISTRIBUTIONS = "tracer/library/scipy/stats.py traces distributions with it"


@contextlib.contextmanager
def relying_on(api, use):
    try:
        yield
    except Exception as error:
        versions = f"NumPy {np.__version__}, SciPy {scipy.__version__}"
        pytest.fail(f"{api} has changed ({versions}): {error!r}. {use}; see tracer/private/")


def test_the_default_of_a_keyword_left_out():
    use = "The dispatch of NumPy calls drops the keywords that have this value"
    with relying_on("np._NoValue", use):
        assert np.sum.__wrapped__.__defaults__[-1] is NO_VALUE


def test_copy_modes():
    with relying_on("np._CopyMode", "The traced np.array takes it, because SciPy passes it"):
        modes = [np._CopyMode.ALWAYS, np._CopyMode.NEVER, np._CopyMode.IF_NEEDED]
        assert [copy_flag(mode) for mode in modes] == [True, False, None]


def test_the_global_random_state():
    with relying_on("np.random.rand.__self__", "Compiled code replays np.random.seed on it"):
        before = GLOBAL_RANDOM_STATE.get_state()
        GLOBAL_RANDOM_STATE.seed(3)
        drawn = np.random.rand()
        GLOBAL_RANDOM_STATE.set_state(before)
        assert drawn == np.random.RandomState(3).rand()


def test_where_a_distribution_keeps_its_generator():
    use = "Guards skip it, so that a function which does not call rvs is not traced on every call"
    with relying_on("rv_generic._random_state", use):
        assert vars(GAMMA)[GENERATOR_ATTRIBUTE] is GAMMA.random_state


@pytest.mark.parametrize(
    "api, role, family, arguments, expected",
    [
        ("_parse_args", "parse", GAMMA, (2.0, 3.0), ((2.0,), 3.0, 1)),
        ("_parse_args", "parse", POISSON, (2.0,), ((2.0,), 0, 1)),
        ("_argcheck", "valid", GAMMA, (np.array([-1.0, 2.0]),), [False, True]),
        ("_get_support", "support", scipy.stats.binom, (5, 0.5), (0, 5)),
        ("_support_mask", "in_support", GAMMA, (np.array([-1.0, 1.0]), 2.0), [False, True]),
        ("_nonzero", "on_lattice", POISSON, (np.array([0.5, 1.0]), 2.0), [False, True]),
    ],
)
def test_the_helpers_of_a_distribution(api, role, family, arguments, expected):
    with relying_on(f"scipy.stats.{family.name}.{api}", DISTRIBUTIONS):
        np.testing.assert_equal(family_method(family, role)(*arguments), expected)


@pytest.mark.parametrize(
    "family, name",
    [(GAMMA, name) for name in "pdf logpdf cdf logcdf sf logsf ppf isf".split()]
    + [(POISSON, name) for name in "pmf logpmf cdf logcdf sf logsf".split()],
)
def test_the_formulas_of_a_distribution(family, name):
    x, shape = np.array([0.2, 0.7] if family is GAMMA else [1.0, 3.0]), np.array([2.0, 2.5])
    with relying_on(f"scipy.stats.{family.name}._{name}", DISTRIBUTIONS):
        found = family_method(family, name)(x, shape)
        np.testing.assert_allclose(found, getattr(family, name)(x, shape))


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name[1:].isidentifier()


def private_uses(source):
    """Private imports from NumPy or SciPy, and mentions of the private names that they define."""
    owners = [np, np.ndarray, np.random.mtrand, np.linalg, np.lib, scipy, scipy.stats]
    owners += [scipy.linalg, scipy.special, scipy.sparse.csr_array, GAMMA, POISSON]
    theirs = {name for owner in owners for name in dir(owner) if is_private(name)}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                path = f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".").split(".")
                if path[0] in ("numpy", "scipy") and any(map(is_private, path)):
                    yield ".".join(path)
        elif isinstance(node, ast.Attribute) and is_private(node.attr):
            root = ast.unparse(node.value).partition(".")[0]
            if root in ("np", "numpy", "scipy") or (node.attr in theirs and root != "self"):
                yield ast.unparse(node)
        elif isinstance(node, ast.Constant) and node.value in theirs:
            yield node.value


@pytest.mark.parametrize(
    "source",
    [
        "import numpy._core.umath",
        "from scipy.optimize._numdiff import approx_derivative",
        "from numpy import _core",
        "np.lib._function_base_impl",
        "family._argcheck(a)",
        "vars(np)['_NoValue']",
        "getattr(family, '_logpdf')",
    ],
)
def test_each_spelling_of_a_private_use_is_found(source):
    assert list(private_uses(source))


def test_no_other_module_uses_a_private_api():
    allowed = {ROOT / "tracer/private/numpy.py", ROOT / "tracer/private/scipy.py"}
    paths = {path for top in ("ir", "runtime", "tracer") for path in (ROOT / top).rglob("*.py")}
    assert [(x, use) for x in sorted(paths - allowed) for use in private_uses(x.read_text())] == []


def test_importing_zymase_does_not_import_scipy():
    code = "import sys, zymase; print([x for x in sys.modules if x.startswith('scipy')])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.strip() == "[]", done.stderr
