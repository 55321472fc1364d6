"""Each ufunc and cast against NumPy, on awkward values and on many ordinary ones."""

import numpy as np
import pytest

import zymase as zy
from support.special_values import differences, grid

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("route")]

EXACT = (
    "add subtract multiply divide sqrt floor ceil rint trunc floor_divide remainder fmod modf "
    "square reciprocal sign absolute copysign heaviside negative less equal greater_equal"
).split()
ELEMENTARY = (
    "exp expm1 log log1p log2 log10 sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh "
    "arccosh arctanh sqrt"
).split()


def each(names, *arrays):
    found = []
    for ufunc in (getattr(np, name) for name in names):
        y = ufunc(*arrays[: ufunc.nin])
        found.append(np.stack(y) if ufunc.nout > 1 else y)
    return found


def assert_like_numpy(names, arrays, ulps, way=zy.compile):
    found = way(lambda *xs: each(names, *xs))(*arrays)
    wrong = {
        name: [np.broadcast_to(x, bad.shape)[bad][:3] for x in (*arrays, ours, theirs)]
        for name, ours, theirs in zip(names, found, each(names, *arrays))
        if (bad := differences(ours, theirs, ulps)).any()
    }
    assert not wrong


def unoptimised(f):
    return zy.compile(f, optimize=False)


def folded(f):
    def call(*arrays):
        lists = [(x.tolist(), x.dtype) for x in arrays]
        return zy.compile(lambda: f(*(np.array(*pair) for pair in lists)))()

    return call


@pytest.mark.parametrize("way", [zy.compile, unoptimised, folded])
@pytest.mark.parametrize("dtype", "efd")
def test_basic_operations_give_numpys_bits(dtype, way):
    assert_like_numpy(EXACT, grid(dtype, dtype), 0, way)


@pytest.mark.parametrize("dtype", "bBlL")
def test_integer_operations(dtype):
    names = "add multiply floor_divide remainder fmod left_shift right_shift gcd sign absolute"
    assert_like_numpy(names.split(), grid(dtype, dtype), 0)


@pytest.mark.parametrize("dtype", "fdFD")
def test_elementary_functions_at_special_values(dtype):
    (x,) = grid(dtype)
    x = x[~(np.isnan(x.imag) & (x.real == 0))]  # C libraries differ on `arccosh` there.
    assert_like_numpy([n for n in ELEMENTARY if n != "log1p"], [x], 8)
    assert_like_numpy(["log1p"], [x[~((abs(x) < 1e-3) & (x != 0))]], 8)  # NumPy's loses digits.


@pytest.mark.parametrize("dtype", "fdFD")
def test_elementary_functions_are_right_to_a_few_ulps(dtype):
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-1, 1, 3000), rng.uniform(-80, 80, 3000)])
    z = x + 1j * rng.permutation(x)
    z = z[(abs(z) > 0.3) & (abs(z - 1) > 0.3) & (abs(z + 2) > 0.3)]
    assert_like_numpy(ELEMENTARY, [(z if dtype in "FD" else x).astype(dtype)], 8)


def test_complex_arithmetic_has_numpys_infinities():
    a, b = grid("D", "D")
    assert_like_numpy("add multiply divide reciprocal sign absolute".split(), [a, b], 4)
    finite = np.isfinite(a) & np.isfinite(b)
    assert_like_numpy(["power"], [a[finite], b[finite]], 16)


@pytest.mark.parametrize("way", [zy.compile, folded])
@pytest.mark.parametrize("dtype", "fdlL")
def test_casts(dtype, way):
    (x,) = grid(dtype)
    if dtype in "fd":
        x = np.append(x, np.array([1 + 2**-11 + 2**-30, 255.9, 256, 3e9, -3e9, 1e19], dtype))
    targets = "?bBhHilefd" + "L" * (dtype in "lL")
    for found, target in zip(way(lambda x: [x.astype(t) for t in targets])(x), targets):
        assert not differences(found, x.astype(target)).any(), target
