"""`compile`: arguments, results, the cache, errors and threads."""

import collections
import concurrent.futures
import gc
import inspect
import pickle
import threading
import traceback
import warnings
import weakref
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import zymase as zy
from support.plain_numpy import assert_same, like_numpy, raises_at, trace_of

X = np.array([1.0, 2.0, 4.0, 8.0])


@zy.compile
def double(x, times: int = 2):
    """Twice as much."""
    return x * times


def test_it_is_still_the_function():
    assert (double.__name__, double.__doc__) == ("double", "Twice as much.")
    assert list(inspect.signature(double).parameters) == ["x", "times"]
    assert pickle.loads(pickle.dumps(double)) is double
    assert_same(double(x=X, times=3), X * 3)


def test_numpy_in_numpy_out_with_jax_left_alone():
    for size in (4, 100_000):
        x = np.arange(float(size))
        first, second = double(x), double(x)
        first += 1
        assert type(first) is np.ndarray and second[1] == 2 and x[1] == 1
    assert type(zy.compile(np.sum)(X)) is np.float64
    assert_same(double(jnp.ones(2)), np.full(2, 2, np.float32))
    assert jnp.ones(1).dtype == np.float32 and not jax.config.jax_enable_x64


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int32, np.float32, np.complex64])
def test_promotion(dtype):
    def f(a, number, scalar):
        return a + 1, a * 2.5, a * number, a + scalar, a / 3, a + np.ones(2, np.float32), number * 2

    like_numpy(
        f, (np.array([1, 0], dtype), 0.5, np.float32(2)), (np.ones(2, dtype), 1j, np.int64(2))
    )


def test_what_selects_an_executable():
    f = zy.compile(lambda x, option: x * 2)
    for x, option in [(X, 1), (X + 1, 1), (X, True), (X, 1.0), (X, 2.0), (X, np.int64(1))]:
        f(x, option)
    f(X, np.int64(2))
    f(X[:2], np.int64(2))
    hits, misses, reasons = f.cache_info()
    assert (hits, misses) == (3, 5) and "`option` is True, and was 1" in reasons[1]
    assert "`x`" in reasons[-1] and "(2,)" in reasons[-1]
    f.cache_clear()
    assert f.cache_info() == (0, 0, ())


def test_a_float_is_specialised_on_only_when_its_value_is_needed():
    def f(span, step, height):
        return np.zeros(int(span / step)) + height

    compiled = like_numpy(f, (1.0, 0.25, 1.0), (1.0, 0.25, 2.0), (1.0, 0.5, 2.0))
    assert compiled.cache_info().misses == 2 and "`step`" in compiled.cache_info().reasons[1]


def test_a_condition_on_a_float_is_specialised_on_only_if_its_arms_cannot_be_merged():
    def f(x, rate, optional):
        penalty = None if optional else 0 * x
        if rate > 0:
            penalty = rate * x
        return x if penalty is None else x + penalty

    for optional, misses in [(False, 1), (True, 2)]:
        assert like_numpy(f, (X, 1.0, optional), (X, 0.0, optional)).cache_info().misses == misses


def test_many_recompiles_warn_once_and_name_the_argument():
    f = zy.compile(lambda x, count: x * len(count))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for count in range(25):
            f(X, str(count))
    assert len(caught) == 1 and "`count`" in str(caught[0].message)
    assert caught[0].filename == __file__


def test_overlapping_update():
    def f(x):
        x[1:] += x[:-1]

    x = X.copy()
    zy.compile(f)(x)
    assert x.tolist() == [1, 3, 6, 12]


def test_repeated_indices():
    def assigns(v):
        y = np.zeros_like(v)
        y[[0, 0, 2]] += v
        return y @ y

    def adds(v):
        y = np.zeros_like(v)
        np.add.at(y, [0, 0, 2], v)
        return y @ y

    for f, value, gradient in [(assigns, 13, [0, 4, 6]), (adds, 18, [6, 6, 6])]:
        actual = zy.value_and_grad(f)(np.array([1.0, 2, 3]))
        assert (actual[0], actual[1].tolist()) == (value, gradient)


@pytest.mark.parametrize(
    "split",
    [
        lambda z: (z[:2], z[1:3]),
        lambda z: (z[:2], z[:2]),
        lambda z: (z, z),
        lambda z: (z, z[::-1]),
        lambda z: (z[::2], z[1::2]),
        lambda z: (z.reshape(2, 2), z.reshape(2, 2).T),
    ],
)
def test_arguments_that_share_memory(split):
    def f(a, b):
        a += 10
        return a @ b

    compiled, ours, theirs = zy.compile(f), np.arange(4.0), np.arange(4.0)
    compiled(*(x.copy() for x in split(ours)))
    assert_same(compiled(*split(ours)), f(*split(theirs)))
    assert_same(ours, theirs)


def test_results_that_are_views():
    def f(x):
        y = x * 2
        return x, x[::-2], y, y.reshape(2, 2).T, y + 0

    x = X.copy()
    itself, view, y, other, separate = zy.compile(f)(x)
    view[0], y[1] = -1, -2
    assert itself is x and x[3] == -1 and other[1, 0] == -2 and separate[1] == 4


def test_layouts_of_arguments():
    def f(a):
        a.reshape(-1)[0] = 9  # A view of a C-ordered array, and a copy of the others.
        a[1] *= 2
        return a.sum(0)

    compiled = zy.compile(f)
    for layout in (np.asarray, np.asfortranarray, lambda a: a[:, ::2], lambda a: a[::-1]):
        ours, theirs = (np.arange(12.0).reshape(3, 4) for _ in range(2))
        ours, theirs = layout(ours), layout(theirs)
        assert_same((compiled(ours), ours), (f(theirs), theirs))
    assert_same(double(X.astype(">f8")), X * 2)


def test_read_only_arguments():
    def f(a, b):
        a[0] = b[0] = 5

    a, b = X.copy(), np.broadcast_to(1.0, 4)
    assert_same(double(b), np.full(4, 2.0))
    with pytest.raises(ValueError, match="read-only"):
        zy.compile(f)(a, b)
    assert_same(a, X)


@dataclass
class State:
    u: np.ndarray
    old: np.ndarray
    t: float = 0.0

    @zy.compile
    def step(self):
        self.old[:] = self.u
        self.u = self.u * 3
        self.t += 0.5


def test_attributes_rebound_on_arguments():
    first = np.array([1.0, 2.0])
    state = State(first, np.zeros(2))
    state.step()
    state.step()
    assert_same(state, State(np.array([9.0, 18]), np.array([3.0, 6]), 1.0))
    assert first.tolist() == [1, 2] and type(state.t) is float
    assert State.step.cache_info().misses == 1


class Slotted:
    __slots__ = ("weight", "calls")

    def __init__(self, weight):
        self.weight, self.calls = weight, 0.0

    def __call__(self, x):
        self.calls += 1
        return self.weight * x


def test_callable_objects_and_bound_methods():
    layer = Slotted(X.copy())
    for compiled in (zy.compile(layer), zy.compile(layer.__call__)):
        compiled(X)
        layer.weight = layer.weight + 1
        assert_same(compiled(X), layer.weight * X)
        assert compiled.cache_info().misses == 1
    assert layer.calls == 4


def test_containers_keep_their_types_and_their_identity():
    Pair = collections.namedtuple("Pair", "a b")

    def f(tree):
        assert tree["self"] is tree and tree["shared"][0] is tree["shared"][1]
        tree["shared"][0].append(tree["pair"].a * 2)
        tree["counts"]["new"] += 1
        del tree["gone"]
        return tree["shared"], Pair(tree["pair"].b, "label")

    inner = []
    tree = {"shared": [inner, inner], "pair": Pair(X, 2.0), "gone": None}
    tree |= {"counts": collections.defaultdict(int)}
    tree["self"] = tree
    shared, pair = zy.compile(f)(tree)
    assert shared is tree["shared"] and shared[0] is inner and pair == Pair(2.0, "label")
    assert_same(inner, [X * 2])
    assert "gone" not in tree and tree["counts"] == {"new": 1}


def test_a_compiled_function_is_traced_into_another():
    inner = zy.compile(lambda x: (x + 1, zy.within_compile(), isinstance(x, zy.TracedArray)))
    assert zy.compile(lambda x: inner(x))(X)[1:] == (True, True)
    assert inner.cache_info().misses == 0 and not zy.within_compile()


def test_an_index_out_of_range_leaves_the_arguments_unchanged():
    @zy.compile
    def f(x, i):
        x[0] = 0
        return x[i + 1] - x[i]

    x = np.array([1.0, 4, 9])
    message = raises_at(IndexError, "x[i + 1]", f, x, np.int64(2))
    assert "index 3 is out of bounds for axis 0 with size 3" in message and x[0] == 1
    assert f(x, np.int64(-2)) == 5


def test_errors_name_the_users_line():
    leaked = [zy.compile(lambda x: lambda: x)(X)()]
    cases = [
        (ValueError, "x + x[:3]", lambda x: x + x[:3]),
        (ValueError, "x @ x[:3]", lambda x: x @ x[:3]),
        (TypeError, "np.busday_count", lambda x: np.busday_count(x, x)),
        (zy.TraceError, "leaked[0] + x", lambda x: leaked[0] + x),
        (TypeError, "+= x", _adds_floats_to_integers),
    ]
    for error, source, function in cases:
        raises_at(error, source, zy.compile(function), X)
    raises_at(zy.TraceError, "leaked[0] * 2", lambda: leaked[0] * 2)
    raises_at(zy.TraceError, "np.asarray(leaked[0])", lambda: np.asarray(leaked[0]))


def _adds_floats_to_integers(x):
    counts = np.zeros(4, int)
    counts += x


def test_tracebacks_show_the_users_frames():
    def helper(x):
        if len(x):
            return x.reshape(3)

    with pytest.raises(ValueError) as caught:
        zy.compile(lambda x: zy.grad(helper)(x))(X)
    frames = traceback.extract_tb(caught.tb)
    assert frames[-1].name == "helper" and frames[-1].line == "return x.reshape(3)"
    assert sum(frame.filename != __file__ for frame in frames) <= 1


def test_a_refusal_names_the_path_to_the_value():
    f = zy.compile(lambda x, y: x + y["z"][1])
    message = raises_at(zy.TraceError, "x + y", f, X, {"z": [0, X.astype(np.longdouble)]})
    assert "y['z'][1]" in message


def test_options():
    assert_same(zy.compile(optimize=False, backend="cpu")(zy.grad(np.prod))(X), 64 / X)
    with pytest.raises(zy.ZymaseError, match="'tpu' backend is not available"):
        zy.compile(np.sin, backend="tpu")
    with pytest.raises(ValueError, match="before_enzyme"):
        zy.code_hlo(np.sin, X, optimize="some")
    assert "sine" in zy.code_xla(np.sin, X) and "stablehlo.sine" in trace_of(np.sin, X)


def test_threads_compile_once():
    f, barrier = zy.compile(lambda x: np.tanh(x).sum()), threading.Barrier(4)

    def work(n):
        barrier.wait()
        return [f(X * n) for _ in range(50)][-1]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(work, range(4))), [np.tanh(X * n).sum() for n in range(4)])
    assert f.cache_info()[:2] == (199, 1)


@pytest.mark.filterwarnings("ignore:.*has been compiled")
def test_the_cache_is_bounded():
    f = zy.compile(lambda x, n: None)
    for n in [*range(100), 99, 0]:
        f(X, str(n))
    assert f.cache_info()[:2] == (1, 101)


def test_a_deep_trace_needs_no_deep_recursion():
    def f(x):
        for step in iter([np.sin, np.cos] * 2500):
            x = step(x)
        return x.sum()

    assert str(zy.code_hlo(zy.grad(f), X)).count("stablehlo.") > 10_000


def test_large_arguments_that_are_staged_leave_earlier_results_alone():
    f = zy.compile(lambda a, b: (a + b, a.copy(), b.reshape(-1).copy()))
    pairs = [np.full((2, 300, 301), float(n))[:, :, 1:] for n in range(4)]
    results = [f(a, b) for a, b in pairs]
    assert_same(results, [(a + b, a, b.ravel()) for a, b in pairs])


def test_repeated_calls_rebuild_the_result_and_hold_on_to_nothing():
    scale = 2.0

    @zy.compile
    def job(x):
        shared = [x + 1]
        plain = {"sum": x.sum(), "parts": [x * scale, (None, float(x[0]))], "none": ()}
        return plain if len(x) == 2 else (shared, shared)

    for scale in (2.0, 2.0, 2.0, 2.0, 3.0):
        result = job(np.ones(2))
        assert repr(result) == repr(job.__wrapped__(np.ones(2)))
    gc.disable()
    try:
        for _ in range(4):
            first, second = job(np.ones(3))
            assert first is second
        array = weakref.ref(first[0])
        del first, second
        assert array() is None
    finally:
        gc.enable()
