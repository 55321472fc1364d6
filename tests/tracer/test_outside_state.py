"""What traced code reads or changes where no hook can see it."""

import array
import collections
import contextlib
import contextvars
import copy
import ctypes
import ctypes.util
import dataclasses
import decimal
import enum
import functools
import heapq
import json
import logging
import operator
import os
import sys
import threading
import types
import warnings
import weakref

import numpy as np
import pytest
import scipy.interpolate
import scipy.optimize
import scipy.sparse

import zymase as zy
from support.plain_numpy import assert_same, like_numpy

X = np.arange(1.0, 13.0)


class Field:
    def __get__(self, owner, cls):
        return owner._k

    def __set__(self, owner, value):
        owner._k = value


@dataclasses.dataclass
class Point:
    k: float = 1.0

    def __lt__(self, other):
        return self.k < other.k

    def __float__(self):
        return self.k

    def __array__(self, dtype=None, copy=None):
        return np.array([self.k])

    def __getitem__(self, n):
        return (self.k,)[n]

    @property
    def double(self):
        return 2 * self.k


class Child(Point):
    @property
    def double(self):
        return super().double + 1


class Described:
    k = Field()

    def __init__(self):
        self.k = 1.0


class Intercepting(Point):
    def __getattribute__(self, name):
        return object.__getattribute__(self, "k" if name == "alias" else name)


class Missing(dict):
    def __missing__(self, key):
        return self.k


def by_match(p):
    match p:
        case Point(k):
            return k


def set_k(p):
    p.k = 2.0


def set_item(p):
    p[0] = 2


def with_k(p):
    p.k = 1.0
    return p


def spline():
    return scipy.interpolate.CubicSpline([0, 1, 2], [1.0, 2, 0])


READS = {
    "descriptor": (Described, lambda p: p.k, set_k),
    "super": (Child, lambda p: p.double, set_k),
    "getattribute": (Intercepting, lambda p: p.alias, set_k),
    "missing": (lambda: with_k(Missing()), lambda p: p["a"], set_k),
    "match": (Point, by_match, set_k),
    "attrgetter": (Point, lambda p: operator.attrgetter("double")(p), set_k),
    "format": (Point, lambda p: float("{0.k}".format(p)), set_k),  # noqa: UP030, UP032
    "repr": (Point, lambda p: f"{p!r}".count("2"), set_k),
    "equality": (Point, lambda p: p == Point(2.0), set_k),
    "equality of lists": (Point, lambda p: [p] == [Point(2.0)], set_k),
    "search": (Point, lambda p: Point(2.0) in [p], set_k),
    "sorting": (Point, lambda p: sorted([p, Point(1.5)])[0] is p, set_k),
    "conversion": (Point, lambda p: np.asarray(p), set_k),
    "math": (Point, lambda p: __import__("math").sqrt(p), set_k),
    "unpacking": (Point, lambda p: [*p][0], set_k),
    "copy": (Point, lambda p: copy.deepcopy(p).k, set_k),
    "callback": (Point, lambda p: scipy.optimize.brentq(lambda t: t - p.k, 0, 5), set_k),
    "json": (lambda: [1], lambda p: int(json.dumps(p)[1]), set_item),
    "spline": (spline, lambda p: p(0.5), lambda p: p.c.fill(2)),
    "sparse": (
        lambda: scipy.sparse.eye_array(2).tocsr(),
        lambda p: p[0, 0],
        lambda p: p.data.fill(2),
    ),
    "masked": (lambda: np.ma.ones(2), lambda p: p[0], set_item),
    "poly1d": (lambda: np.poly1d([1.0, 2]), lambda p: p(2.0), lambda p: p.coeffs.fill(3)),
    "objects": (lambda: np.fromiter([Point()], object), lambda p: p[0].k, lambda p: set_k(p[0])),
    "array": (lambda: array.array("d", [1]), lambda p: p[0], set_item),
    "bytearray": (lambda: bytearray([1]), sum, set_item),
    "memoryview": (lambda: memoryview(bytearray([1])), lambda p: p[0], set_item),
    "ctypes": (lambda: (ctypes.c_double * 1)(1), lambda p: p[0], set_item),
    "UserList": (lambda: collections.UserList([1]), max, set_item),
    "UserDict": (lambda: collections.UserDict({0: 1}), lambda p: p.get(0), set_item),
    "ChainMap": (lambda: collections.ChainMap({}, {0: 1}), lambda p: {**p}[0], set_item),
    "Counter": (lambda: collections.Counter({0: 1}), lambda p: p.total(), set_item),
    "dok": (
        lambda: scipy.sparse.dok_array([[1.0]]),
        lambda p: p.sum(),
        lambda p: operator.setitem(p, (0, 0), 2),
    ),
    "class dict": (lambda: type("C", (), {"k": 1}), lambda p: vars(p)["k"], set_k),
    "module": (lambda: with_k(types.ModuleType("m")), operator.attrgetter("k"), set_k),
    "enum": (
        lambda: enum.Enum("E", {"A": [1]}),
        lambda p: next(iter(p)).value[0],
        lambda p: set_item(p.A.value),
    ),
    "record": (lambda: np.ones(1, "f8,f8")[0], lambda p: p[0], set_item),
    "ordered": (
        lambda: collections.OrderedDict(a=1, b=2),
        lambda p: [*p.values()][0],
        lambda p: p.move_to_end("a"),
    ),
    "logger": (
        lambda: logging.Logger("a"),
        lambda p: p.getEffectiveLevel(),
        lambda p: p.setLevel(30),
    ),
    "context": (lambda: contextvars.ContextVar("v"), lambda p: p.get(1), lambda p: p.set(2)),
    "dispatch": (
        lambda: functools.singledispatch(lambda _: 1),
        lambda p: p(0),
        lambda p: p.register(int, lambda _: 2),
    ),
    "bound method": (lambda: {0: 1}.get, lambda p: p(0), lambda p: set_item(p.__self__)),
    "array's method": (lambda: X.copy().dot, lambda p: p(X), lambda p: set_item(p.__self__)),
    "memoised": (lambda: functools.cache(lambda: [1]), lambda p: p()[0], lambda p: set_item(p())),
    "memoised array": (lambda: functools.cache(X.copy), lambda p: p(), lambda p: set_item(p())),
}
UNCOMPARABLE = {
    "thread-local": (lambda: with_k(threading.local()), lambda p: p.k, set_k),
    "view of a dict": (
        lambda: (d := {0: 1}, d.values()),
        lambda p: sum(p[1]),
        lambda p: set_item(p[0]),
    ),
    "weak reference": (
        lambda: (p := Point(), weakref.ref(p)),
        lambda p: p[1]().k,
        lambda p: set_k(p[0]),
    ),
}


@pytest.mark.parametrize("name", READS | UNCOMPARABLE)
def test_a_read_is_never_stale(name):
    make, read, change = (READS | UNCOMPARABLE)[name]
    thing = make()
    f = lambda x: x * read(thing)
    compiled = zy.compile(f)
    with warnings.catch_warnings(record=True) as said:
        for _ in range(4):
            assert_same(before := compiled(X), f(X))
        assert name not in READS or (compiled.cache_info().misses <= 2 and not said)
        change(thing)
        assert_same(compiled(X), f(X))
    assert (before != f(X)).any()


def test_tables_of_the_standard_library(monkeypatch):
    f = zy.compile(lambda x: x * int(os.environ["K"]) + int(os.environ.get("K")) + len(sys.argv))
    for k in (1, 1, 1, 2):
        monkeypatch.setenv("K", str(k))
        monkeypatch.setattr(sys, "argv", ["a"] * k)
        assert f(1.0) == 3 * k


def test_a_cleared_cache_is_filled_again():
    settings = {"k": 1.0}
    k = functools.cache(lambda: settings["k"])
    f = zy.compile(lambda x: x * k())
    settings["k"] = f(1.0) + 1
    assert f(1.0) == 1
    k.cache_clear()
    assert f(1.0) == 2


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ({1}, {1.0}),
        (frozenset({0.0}), frozenset({-0.0})),
        ({(1,): 0}, {(True,): 0}),
        ([decimal.Decimal("1.0")], [decimal.Decimal("1.00")]),
    ],
)
def test_equal_arguments_that_behave_differently(a, b):
    f = lambda x, items: x + len(str(list(items)))
    like_numpy(f, (X, a), (X, a), (X, a), (X, b))


@pytest.mark.skipif(not ctypes.util.find_library("c"), reason="it calls the C library")
def test_an_unknown_c_function_runs_on_each_call():
    libc = ctypes.CDLL(ctypes.util.find_library("c"))
    rand = libc.rand

    def f(x):
        return sum(v * rand() for v in x)

    libc.srand(1)
    expected, compiled = [f(X) for _ in range(4)], zy.compile(f)
    libc.srand(1)
    assert_same([compiled(X) for _ in range(4)], expected)
    assert compiled.cache_info().misses == 1


exec("def bump(p):\n    p.k += 1")


CHANGES = {
    "descriptor": (Described, lambda p: setattr(p, "k", p.k + 1), lambda p: p.k),
    "without source": (Point, globals()["bump"], lambda p: p.k),
    "UserList": (collections.UserList, lambda p: p.append(1), len),
    "bytearray": (bytearray, lambda p: p.append(1), len),
    "array": (lambda: array.array("i", [0]), lambda p: operator.setitem(p, 0, p[0] + 1), sum),
    "heap": (list, lambda p: heapq.heappush(p, -len(p)), lambda p: sum(p)),
    "Counter": (collections.Counter, lambda p: p.update("a"), lambda p: p["a"]),
    "deque": (lambda: collections.deque([0]), lambda p: operator.iadd(p, [1]), len),
    "dict order": (
        lambda: {1: 0, 2: 0},
        lambda p: p.update({(k := next(iter(p))): p.pop(k)}),
        lambda p: next(iter(p)),
    ),
}


@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.parametrize("is_captured", [False, True])
@pytest.mark.filterwarnings("ignore:.*(compiled|traced)")
def test_a_change_happens_once_for_each_trip(name, is_captured):
    make, change, read = CHANGES[name]

    def program(kept):
        def f(x):
            thing, total = kept if is_captured else make(), 0.0
            for v in x[:11]:
                change(thing)
                total += v * read(thing)
            return total

        return f

    plain, compiled = program(make()), zy.compile(program(make()))
    assert [compiled(X) for _ in range(3)] == [plain(X) for _ in range(3)]


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_in_an_arm_that_is_not_taken_does_not_happen(name):
    make, change, read = CHANGES[name]
    thing = make()

    def f(x):
        if x[0] < 0:
            change(thing)
        return x

    with contextlib.suppress(zy.TraceError):
        zy.compile(f)(X)
    assert read(thing) == read(make())


@pytest.mark.parametrize("name", CHANGES)
def test_a_failed_call_changes_nothing(name):
    make, change, read = CHANGES[name]
    thing, rng = make(), np.random.default_rng(0)
    f = zy.compile(lambda x, i: (x[i] + rng.normal(), change(thing))[0])
    with pytest.raises(IndexError):
        f(X, np.int64(99))
    assert read(thing) == read(make()) and rng.normal() == np.random.default_rng(0).normal()


def test_each_call_returns_new_objects():
    kept = types.SimpleNamespace()

    def f(x):
        kept.buffer = bytearray(2)
        matrix = scipy.sparse.eye_array(2).tocsr()
        return matrix, matrix, np.array(["a"]), collections.UserList([kept])

    compiled = zy.compile(f)
    for _ in range(4):
        matrix, again, names, items = compiled(X)
        assert matrix is again and items[0] is kept
        assert (matrix.data[0], names[0], len(items), kept.buffer[0]) == (1, "a", 1, 0)
        matrix.data[0], names[0], kept.buffer[0] = 7, "b", 1
        items.append(1)
