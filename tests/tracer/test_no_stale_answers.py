"""Whatever the function reads is honoured on every call."""

import collections
import contextlib
import copy
import dataclasses
import itertools
import random
import sys
import time
import types

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from scipy import stats

import zymase as zy
from support.plain_numpy import assert_same, trace_of

K = np.array([1.0, 2.0])
ONES = np.ones(2)


class Cfg:
    s = 1.0


def h(x):
    return x


def test_globals_class_attributes_and_helpers(monkeypatch):
    module = sys.modules[__name__]
    monkeypatch.setattr(module, "K", K.copy())
    f = zy.compile(lambda x: Cfg.s * (K @ h(x)))
    assert f(ONES) == 3
    K[0] = 5
    assert f(ONES) == 7 and f.cache_info().misses == 1
    monkeypatch.setattr(Cfg, "s", 2.0)
    assert f(ONES) == 14
    monkeypatch.setattr(module, "h", lambda x: -x)
    assert f(ONES) == -14
    module.K = np.array([1.0, 0.0])
    assert f(ONES) == -2
    assert f.cache_info().reasons == ("first call", "`Cfg.s` has changed", "`h` has changed")


def test_closures_containers_objects_modules_and_defaults():
    scale, layers, options = 1.0, [np.eye(2)], {"shift": [0.0]}
    model, module = Cfg(), types.ModuleType("settings")
    model.w, module.gain, default = np.ones(2), 1, np.zeros(2)

    def plain(x, offset=default):
        for layer in layers:
            x = layer @ x
        total = np.sum(layers) + sum(options["shift"]) + options.get("more", 0)
        return scale * x * model.w * model.s * module.gain + total + offset

    f = zy.compile(plain)
    changes = [
        lambda: layers[0].__imul__(2),
        lambda: layers.append(np.ones((2, 2))),
        lambda: options["shift"].__setitem__(0, 3.0),
        lambda: options.update(more=4),
        lambda: setattr(model, "w", np.array([2.0, 3.0])),
        lambda: setattr(model, "s", 5.0),
        lambda: setattr(module, "gain", 2),
        lambda: default.fill(7),
    ]
    for change in changes:
        f(ONES)
        change()
        assert_same(f(ONES), plain(ONES))
    scale = -1.0
    assert_same(f(ONES), plain(ONES))


def test_captured_objects_that_are_walked_copied_or_iterated():
    @dataclasses.dataclass
    class Model:
        w: np.ndarray
        gain: float

        def __iter__(self):
            return iter([self.gain])

    model = Model(np.ones(2), 1.0)
    readers = [
        lambda x: zy.grad(lambda m: m.gain * (m.w**2) @ x)(model).w,
        lambda x: dataclasses.replace(model).gain * copy.copy(model).w * x,
        lambda x: vars(model)["gain"] * x,
        lambda x: list(model)[0] * x,
    ]
    for reader in readers:
        f = zy.compile(reader)
        for _ in range(2):
            assert_same(f(ONES), reader(ONES))
            model.w, model.gain = model.w + 1, model.gain + 1


GAIN = 1.0


class Gain:
    def __lt__(self, other):
        return GAIN < other

    def __float__(self):
        return GAIN

    def __iter__(self):
        return iter([GAIN])

    def __enter__(self):
        return GAIN

    def __exit__(self, *error):
        pass


@contextlib.contextmanager
def gain():
    yield GAIN


def entering(manager):
    with manager as value:
        return value


def unpacking():
    (value,) = Gain()
    return value


def importing():
    from test_no_stale_answers import GAIN

    return GAIN


@pytest.mark.parametrize(
    "read",
    [
        lambda: Gain() < 2,
        lambda: float(Gain()),
        lambda: [*Gain()][0],
        lambda: entering(Gain()),
        lambda: entering(gain()),
        lambda: globals()["GAIN"],
        unpacking,
        importing,
    ],
)
def test_globals_that_are_read_indirectly(read, monkeypatch):
    f = zy.compile(lambda: read())
    f()
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    assert f() == read()


def test_keys_and_views_of_dicts():
    key, plain = Cfg(), {"a": 1.0}
    key.mass, chain, proxy = 1.0, collections.ChainMap({"a": 1.0}), types.MappingProxyType(plain)
    f = zy.compile(lambda table: sum(k.mass for k in table) + chain["a"] + proxy["a"])
    totals = []
    for mapping, name in [(vars(key), "mass"), (chain, "a"), (plain, "a"), ({}, "")]:
        totals.append(f({key: None}))
        mapping[name] = 2.0
    assert totals == [3, 4, 5, 6]


def test_a_captured_array_is_an_input_unless_tracing_needs_it():
    big, sizes = np.arange(100_000.0), np.array([2])
    f = zy.compile(lambda x: np.ones(sizes[0]) * (big * x[0]).sum())
    assert len(trace_of(f, ONES)) < 2000
    f(ONES)
    big[:], sizes[0] = 1, 3
    assert_same(f(ONES), np.full(3, 100_000.0))


def test_writes_to_a_captured_array_reach_it():
    total = np.zeros(2)
    f = zy.compile(lambda x: total.__iadd__(x))
    assert f(ONES) is f(ONES) is total
    assert_same(total, 2 * ONES)
    with pytest.raises(zy.TraceError, match="overlaps"):
        f(total[::-1])


def logging_loss():
    calls, log = 0, {"losses": [], "best": np.inf, "at": np.zeros(2)}

    def loss(x):
        nonlocal calls
        for _ in range(10):
            calls += 1
            x = np.sin(x)
            log["losses"].append(float(x @ x))
        if x[0] < log["best"]:
            log["best"], log["at"] = x[0], x
        return x @ x * calls

    return loss, lambda: (calls, log)


@pytest.mark.parametrize("transform", [zy.compile, zy.grad])
def test_counters_and_logs_outside_the_arguments_need_no_trace_for_each_call(transform):
    (plain, expected), (loss, state) = logging_loss(), logging_loss()
    f = transform(loss)
    for scale in (1.0, 0.5, 2.0, -1.0, 0.1):
        y, value = f(ONES * scale), plain(ONES * scale)
        assert transform is zy.grad or y == pytest.approx(value)
        assert_same(state(), expected())
    assert f.cache_info().misses == 2


@pytest.mark.parametrize("read", [len, sum, np.sum, lambda seen: seen[0] * len(seen[1:])])
def test_a_log_that_is_also_read(read):
    seen = []
    f = zy.compile(lambda x: seen.append(x[0]) or read(seen))
    for n in range(4):
        assert f(ONES * n + 1) == read(seen) and len(seen) == n + 1


def test_an_assignment_outside_is_made_by_each_call_that_succeeds():
    state = Cfg()
    state.done = True

    @zy.compile
    def f(x):
        state.done = True
        assert x[0] > 0

    f(ONES)
    state.done = False
    with pytest.raises(AssertionError):
        f(-ONES)
    assert not state.done
    f(ONES)
    assert state.done


def test_a_cache_of_constants_is_left_with_real_arrays():
    cache = {}

    @zy.compile
    def f(x):
        if "grid" not in cache:
            cache["grid"] = np.linspace(0, 1, 2) * 2
        return x + cache["grid"]

    assert [f(ONES)[1] for _ in range(3)] == [3, 3, 3]
    assert type(cache["grid"]) is np.ndarray and f.cache_info().hits == 1


def test_an_object_that_is_both_an_argument_and_captured():
    state, other = Cfg(), Cfg()

    @zy.compile
    def f(given, x):
        given.s = x[0] * 5
        return state.s * x

    assert f(other, ONES)[0] == 1
    state.s = np.float64(1)
    assert f(other, ONES)[0] == 1 and f(state, ONES)[0] == 5


def test_scipy_draws_are_made_at_each_call():
    def noisy(x, rng):
        return x + stats.norm(0, 2).rvs(2) + stats.gamma.rvs(3, random_state=rng)

    def two_calls(f):
        np.random.seed(0)
        rng = np.random.default_rng(0)
        return f(ONES, rng), f(ONES, rng)

    np.testing.assert_allclose(two_calls(zy.compile(noisy)), two_calls(noisy))


def test_random_draws_follow_numpys_stream():
    def walk(x, rng):
        x = x + rng.random()
        for _ in range(20):
            for j in range(10):
                x[j % 2] += rng.normal(x[0] * 0.1, 0.5) + rng.integers(3)
            x = x * rng.uniform(size=2) + scipy.stats.expon.rvs(random_state=rng)
        rng.shuffle(x)
        return x + rng.choice(x)

    ours, theirs, f = np.random.default_rng(0), np.random.default_rng(0), zy.compile(walk)
    for _ in range(3):
        assert_same(f(ONES, ours), walk(ONES, theirs))
    assert f.cache_info().misses == 1 and "stablehlo.while" in trace_of(f, ONES, ours)
    assert ours.random() == theirs.random()
    rng = np.random.default_rng(0)
    g = zy.compile(lambda x: x + rng.random())
    assert [round(g(0.0), 6) for _ in range(2)] == [0.636962, 0.269787]


def test_other_sources_of_change():
    seeded = zy.compile(lambda x: x * np.random.default_rng(3).random())
    assert seeded(1.0) == seeded(1.0) == np.random.default_rng(3).random()
    stream = itertools.count()
    for source in (
        lambda: np.random.default_rng().random(),
        np.random.rand,
        random.random,
        time.time,
        scipy.stats.norm.rvs,
        lambda: sum(itertools.islice(stream, 2)),
    ):
        f = zy.compile(lambda x: x + source())
        assert f(0.0) != f(0.0)


@pytest.mark.parametrize("is_passed", [False, True])
@pytest.mark.parametrize(
    "read",
    [lambda t: t["a"].to_numpy(), lambda t: t.a.sum(), lambda t: np.asarray(t)[:, 0]],
)
def test_a_changed_pandas_table(read, is_passed):
    table = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]}, index=["first", "second"])
    f = zy.compile(lambda x, given: x * read(table if given is None else given))
    for value in (1.0, 1.0, 1.0, 1.0, 5.0):
        if value != 1:
            assert f.cache_info().hits >= 2
            table.loc["first", "a"] = value
        assert_same(f(ONES, table if is_passed else None), ONES * read(table))
