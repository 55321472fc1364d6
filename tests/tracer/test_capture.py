"""Calls that NumPy's protocols miss, and the corners of Python that rewriting must survive."""

import collections
import contextlib
import doctest
import functools
import linecache
import math
import warnings
from dataclasses import dataclass, field, replace
from math import sqrt

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
from numpy import zeros

import zymase as zy
from support.plain_numpy import finite_differences, like_numpy, raises_at

X = np.array([0.5, 1.0, 2.0])
TABLE = np.array([10.0, 20.0, 30.0])


def fills_buffers(x):
    buffers = [
        zeros(3),
        np.empty(3),
        np.ndarray((3,)),
        np.eye(3)[0],
        np.linspace(0, 1, 3),
        TABLE * 2,
    ]
    buffers += [np.mgrid[0:1:3j], np.arange(3.0)[::-1], TABLE.copy(), np.meshgrid(X, X)[0][0]]
    for buffer in buffers:
        buffer[:] = x**2
        buffer[1] += x[0]
    return sum(buffers)


def builds_arrays(x):
    a = np.array([[x[0], 1], [0.5, x[1] * x[2]]])
    return (
        a.sum(0) + np.asarray(x)[:2] + np.asarray([x[0], 2.0]) + np.float64(x[0]) + np.r_[x[2], 1]
    )


def uses_math(x):
    a = math.sin(x[0]) + sqrt(x[1]) * math.exp(-x[2]) + math.log(x[2], 3) + math.hypot(x[0], x[1])
    return np.array(
        [a, float(x[0]) * abs(-x[1]), max(x[0], 0.7, x[2]) + min(x), sum(v * v for v in x)]
    )


def looks_up(x):
    return TABLE[int(x[2] * 0.7)] * x + TABLE[(x > 0.7).astype(int)] + [1.0, 2.0][math.floor(x[0])]


def asks_for_types(x):
    assert isinstance(x, np.ndarray) and type(x) is np.ndarray and not isinstance(x, float)
    assert isinstance(x[0], float) and np.isscalar(x[0])
    xp = x.__array_namespace__()
    return xp.sum(xp.asarray([x[0], x[1]]) * xp.ones(2)) + x


class Base:
    scale = 2.0

    def __init__(self, x):
        self.__hidden = np.array([x[0], x[1]])

    def value(self):
        return self.__hidden * self.scale


class Derived(Base):
    def __init__(self, x):
        super().__init__(x)
        self.__hidden = np.zeros(2)
        if x[0] > 0:
            self.__hidden[0] = super().value()[1]

    @property
    def total(self):
        return math.cos(self.__hidden[0]) + super().value()

    @functools.cached_property
    def once(self):
        return np.array([self.__hidden[0], 1])

    @staticmethod
    def half(x):
        return float(x) / 2

    @classmethod
    def make(cls, x):
        return cls(x)

    def __add__(self, other):
        return np.array([self.__hidden[0], other])

    def __getitem__(self, n):
        return math.exp(self.__hidden[n])


def uses_classes(x):
    thing = Derived.make(x)
    return thing.total + thing.once + Derived.half(x[2]) + (thing + x[1]) + thing[0]


@dataclass(frozen=True)
class Point:
    x: float
    extra: list = field(default_factory=list)

    def __post_init__(self):
        object.__setattr__(self, "x", np.array([self.x, 1.0])[0])


Pair = collections.namedtuple("Pair", "a b")


def uses_records(x):
    pair = Pair(Point(x[0]).x, x[1])
    return pair._replace(a=pair.a * 2).a * x + replace(Dog(x[2], 1.0), tail=x[0]).tail


@dataclass
class Dog:
    nose: float
    tail: float


def logged(function):
    @functools.wraps(function)
    def wrapper(*arguments, **options):
        return function(*arguments, **options)

    return wrapper


@logged
def decorated(x, *, power=2):
    return np.array([math.pow(v, power) for v in x])


def pairs(x):
    for i in range(len(x) - 1):
        yield np.array([x[i], x[i + 1]])


@contextlib.contextmanager
def nothing():
    yield 3.0


def uses_the_rest_of_python(x):
    first, *others = pairs(x)
    with nothing() as three:
        total: float = (y := three * x[0]) + y
    try:
        {}["missing"]
    except KeyError:
        total += 1
    finally:
        total *= 2
    match others:
        case [only]:
            total += only[1]
    del first
    import math as m

    squares = {n: m.sqrt(v) for n, v in enumerate(x) if n}
    return functools.reduce(lambda a, b: a + b, map(math.sin, x)) + squares[2] + total * x


def calls_an_installed_package(x):
    return scipy.optimize.rosen(x) + np.polynomial.polynomial.polyval(x, [1.0, 2.0, 3.0])


first_lambda, second_lambda = lambda x: np.array([x[0], 1.0]), lambda x: np.array([x[1], 2.0])
nested_lambda = (lambda k: lambda x: np.array([x[0] * k, math.sin(x[1])]))(3)

FUNCTIONS = [
    fills_buffers,
    builds_arrays,
    uses_math,
    looks_up,
    asks_for_types,
    uses_classes,
    uses_records,
    decorated,
    uses_the_rest_of_python,
    calls_an_installed_package,
    first_lambda,
    second_lambda,
    nested_lambda,
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_compiles_and_differentiates_as_written(function):
    assert like_numpy(function, (X,), (X * 1.1,)).cache_info().misses == 1
    np.testing.assert_allclose(zy.jacobian(function)(X), finite_differences(function, X), atol=1e-6)


def test_a_notebook_cell():
    name, cell = "<cell 3>", "import math\ndef f(x):\n    return math.sin(x[0]) if x[1] else 0.0\n"
    linecache.cache[name] = len(cell), None, cell.splitlines(True), name
    namespace = {}
    exec(compile(cell, name, "exec"), namespace)
    like_numpy(namespace["f"], (X,), (X - 1,))


def test_a_doctest():
    text = ">>> def f(x):\n...     return float(x[0])\n>>> zy.compile(f)(X)\n0.5\n"
    test = doctest.DocTestParser().get_doctest(text, {"zy": zy, "X": X}, "example", None, 0)
    assert doctest.DocTestRunner().run(test).failed == 0


def test_a_file_that_was_edited_after_import_is_not_trusted(tmp_path):
    path, namespace = tmp_path / "edited.py", {}
    exec(compile("def f(x):\n    return x + 1\n", str(path), "exec"), namespace)
    path.write_text("def f(x):\n    return x - 1\n")
    like_numpy(namespace["f"], (X,))


def test_without_source_protocols_work_and_errors_give_the_way_out():
    namespace = {"np": np, "K": np.ones(3)}
    exec("f = lambda x: np.sin(x) @ (K * 2)\ndef g(x):\n y = np.zeros(3); y[0] = x[0]", namespace)
    compiled = like_numpy(namespace["f"], (X,))
    namespace["K"][0] = 5
    assert compiled(X) == pytest.approx(namespace["f"](X))
    with pytest.raises(zy.TraceError, match="source of g was not found.*zeros_like"):
        zy.compile(namespace["g"])(X)


def test_math_raises_as_python_does():
    root = zy.compile(lambda x: math.sqrt(x[0]))
    raises_at(ValueError, "math.sqrt", root, -X)
    assert math.isnan(root(X * np.nan))


def test_print_shows_run_time_values_on_every_call(capsys):
    def f(x):
        print("start", x, sep="|")
        for i in range(10):
            if x[0] * i > 3.9:
                print(f"{i}: {x[0] * i:.2f}", "%d" % i, "{}".format(x[1]))  # noqa: UP031, UP032
        return x.sum()

    outputs = []
    for function in (f, zy.compile(f), zy.grad(f), zy.hessian(f, chunk=1)):
        for x in (X, X * 1.5):
            function(x)
        outputs.append(capsys.readouterr().out)
    assert outputs[1:] == outputs[:1] * 3


def test_text_with_traced_values_can_be_returned_and_raised():
    def labels(x):
        names = []
        for i in range(20):
            names.append(f"x{i}")
            x = x + 1
        return "/".join(names), ", ".join(f"{value:.1f}" for value in x)

    def fails(x, style):
        if x[0] > 0:
            raise ValueError("{{at}} {:.2f}".format(x[1]) if style else "{at} %s" % x[1])  # noqa: UP031, UP032

    like_numpy(labels, (X,), (-X,))
    assert raises_at(ValueError, "raise", zy.compile(fails), X, True).startswith("{at} 1.00")
    assert raises_at(ValueError, "raise", zy.compile(fails), X, False).startswith("{at} 1.0")


def test_a_memoised_helper_gets_plain_values():
    @functools.cache
    def decay(rate):
        return np.exp(-rate * np.arange(3))

    like_numpy(lambda x, rate: x * decay(rate), (X, 0.1), (X, 0.2))


def test_plotting_is_refused_with_the_way_out():
    plt = pytest.importorskip("matplotlib.pyplot")
    figures = plt.get_fignums()
    assert "plot them outside" in raises_at(
        zy.TraceError, "plot", zy.compile(lambda x: plt.plot(x)), X
    )
    assert plt.get_fignums() == figures


def test_a_warning_under_a_traced_condition():
    @zy.compile
    def f(x):
        if x[0] < 0:
            warnings.warn("negative", stacklevel=1)
        return x

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        f(X)
    with pytest.warns(UserWarning, match="negative"):
        f(-X)
