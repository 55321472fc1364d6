"""Statements and built-in functions on traced values, against plain Python."""

import cmath
import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import math
import operator

import numpy as np
import pytest

import zymase as zy

X = np.array([3.0, -1, 4, 1, -5, 9, 2, 6, -5, 3, 5, 8])
pytestmark = pytest.mark.filterwarnings("ignore")


def outcome(f, arguments):
    arguments = copy.deepcopy(arguments)
    try:
        return f(*arguments), arguments
    except Exception as error:
        return type(error)


def agrees(f, *calls, may_refuse=False):
    """The same result and arguments, or the same kind of error. A refusal passes if allowed."""
    compiled = zy.compile(f)
    for arguments in calls:
        arguments = arguments if type(arguments) is tuple else (arguments,)
        found, expected = outcome(compiled, arguments), outcome(f, arguments)
        if not (may_refuse and isinstance(found, type) and issubclass(found, zy.TraceError)):
            np.testing.assert_equal(found, expected, f"for {arguments}")


@dataclasses.dataclass
class Pair:
    a: object
    b: object


class Colour(enum.IntEnum):
    RED = 3


class Quiet:
    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        return kind is not None


@contextlib.contextmanager
def logged(log):
    log[0] += 1
    try:
        yield log
    finally:
        log[1] += 1


@functools.singledispatch
def size(x):
    return -1.0


size.register(np.ndarray, lambda x: x[0] if x[0] > 0 else 0.0)
COMPILES, MAY_BE_REFUSED = [], []


@COMPILES.append
def flag_is_true(x):
    found = False
    for v in x:
        if v > 8:
            found = True
    return found is True, found is not False, (x[0] > 0) is True


@COMPILES.append
def match_values(x):
    match bool(x[0] > 0), int(x[1]):
        case True, 1 | 2:
            return 1.0
        case (True, n) if n < -3:
            return 2.0
        case False, Colour.RED:
            return 3.0
        case [_, n]:
            return n * 1.0


@COMPILES.append
def match_structures(x):
    total = 0.0
    for item in ([x[0], x[1], x[2]], {"k": x[3], "z": 1}, Pair(x[4], "s"), 2.5, "ab", x, None):
        match item:
            case [first, *rest]:
                total += first * len(rest)
            case {"k": k, **others}:
                total += k + len(others)
            case Pair(a, b=str() as text) if a < 0:
                total += len(text)
            case float(v) | int(v):
                total += v
            case None:
                total *= 2
    return total


@COMPILES.append
def any_stops(x):
    def visit(i):
        x[i] = 0
        return x[i + 1] > 3

    return any(visit(i) for i in range(11)), all(
        x[12 * int(v < -1) + 1] < 9 for v in x[:2] if v > 0
    )


@COMPILES.append
def finally_reads_the_variables_of_an_arm_that_returned(x):
    y = 0.0
    try:
        if x[0] > 0:
            y = x[2]
            return 1
        return 2
    finally:
        x[1] = y


@COMPILES.append
def generator_as_a_context_manager(x):
    for _ in range(20):
        with logged(x) as log:
            if log[0] > 5:
                continue
            x[2] += 1


@COMPILES.append
def return_inside_with(x):
    with contextlib.nullcontext():
        if x[0] > 100:
            raise ValueError
        return size(x)


@COMPILES.append
def loop_else_assert_del_and_walrus(x):
    for v in x:
        if (w := v * 2) > 17:
            break
    else:
        w = -1.0
    while x[0] < 5:
        x[0] += 1
    else:  # noqa: PLW0120
        first, *_, last = x
    assert w != 0, "zero"
    del v
    return w, first, last


@COMPILES.append
def definitions_imports_and_scopes(x):
    from math import fabs

    class Local:
        scale = 2.0

    count = 0

    def bump(step=x[0]):  # noqa: B008
        nonlocal count
        count += 1 if step > 0 else 2

    for _ in x:
        bump()
    return fabs(x[1]) * Local.scale + count, {k: x[k] for k in range(2)}, (lambda: -x[2])()


@COMPILES.append
def accumulator_that_may_stay_a_scalar(x):
    total = 0
    for i in range(int(x[0])):
        total = total + x[:2] * i
    return total


@COMPILES.append
def scalar_summed_on_the_first_trip(x):
    y, s = 1.0, 0.0
    for _ in range(20):
        s += np.sum(y)
        y = y + x
    return s


@COMPILES.append
def collected_views(x):
    m = np.outer(x, x)
    for row in [m[i] for i in range(12)]:
        row *= 2
    return m


@COMPILES.append
def one_array_in_two_lists(x):
    a, b = [], []
    for i in range(12):
        a.append(y := x * i)
        b.append(y)
    a[3][0] = -1
    return b[3][0]


@COMPILES.append
def powers_of_two(x):
    return sum(x[0] * 2**i for i in range(-10, 10))


@COMPILES.append
def deleted_key_in_an_arm_that_raises(x):
    d = {"a": 1, "b": 2}
    if x[0] > 100:
        del d["a"]
        raise ValueError
    return list(d)


@COMPILES.append
def loop_that_raises_if_it_runs(x):
    while x[0] < 0:
        raise KeyError
    return x[0]


@MAY_BE_REFUSED.append
def return_in_finally_drops_an_error(x):
    try:
        x[0] = x[int(x[0]) * 5]
    finally:
        return x[0]  # noqa: B012


@MAY_BE_REFUSED.append
def return_in_finally_keeps_a_refusal(x):
    items = []
    try:
        if x[0] > 0:
            items.append(1)
    finally:
        return len(items)  # noqa: B012


@COMPILES.append
def one_arm_changes_an_object_and_the_other_replaces_it(x):
    pair = Pair(x[0], x[1])
    if x[0] > 0:
        pair = Pair(x[2], x[3])
    else:
        pair.a = x[4]
    return pair.a


@MAY_BE_REFUSED.append
def jump_in_finally(x):
    try:
        if x[0] > 0:
            return 1
    finally:
        if x[1] > 100:
            return 2  # noqa: B012
    return 3


@MAY_BE_REFUSED.append
def swallowed_raise(x):
    with Quiet():
        if x[0] > 0:
            raise ValueError
        return 1
    return 2


@MAY_BE_REFUSED.append
def swallowed_refusal(x):
    with Quiet():
        return len("a" * int(x[0]))
    return -1


@MAY_BE_REFUSED.append
def caught_division(x):
    try:
        return 1 / float(x[0] - 3)
    except ZeroDivisionError:
        return 0.0


@MAY_BE_REFUSED.append
def exception_group(x):
    y = 0.0
    try:
        y = x[int(x[0]) * 5]
    except* IndexError:
        y = -1.0
    return y


@MAY_BE_REFUSED.append
def lazy_any(x):
    def visit(i):
        x[i] = 0
        return x[5] > 0

    return any(map(visit, range(5)))


@MAY_BE_REFUSED.append
def scalar_that_grows(x):
    y, s = 1.0, 0.0
    while s < x[0]:
        s += np.sum(y)
        y = y + x
    return s


@MAY_BE_REFUSED.append
def memory_order(x):
    m = x.reshape(3, 4)
    m = (m.copy("F") if x[0] < 0 else m.copy()) * 2
    m.reshape(-1)[1] = 77
    return m


@MAY_BE_REFUSED.append
def read_only_on_one_path(x):
    y = np.broadcast_to(x * 2, x.shape) if x[0] > 0 else x * 3
    y[0] = 1
    return y


@MAY_BE_REFUSED.append
def dict_order(x):
    d = {}
    if x[0] < 0:
        d["a"], d["b"] = 1, 2
    else:
        d["b"], d["a"] = 2, 1
    return list(d.values())


@MAY_BE_REFUSED.append
def moved_key(x):
    d = collections.OrderedDict(a=1, b=2)
    if x[0] < 0:
        del d["a"]
        d["a"] = 1
    return list(d.values())


@pytest.mark.parametrize("f", COMPILES + MAY_BE_REFUSED, ids=lambda f: f.__name__)
def test_statements(f):
    agrees(f, X, -X, X[::-1].copy(), X * 3, may_refuse=f in MAY_BE_REFUSED)


def test_a_result_is_the_argument_that_the_path_chose():
    f, other = zy.compile(lambda a, b: a if a[0] > 0 else b), -X
    assert f(X, other) is X and f(other, X) is X


def test_a_long_integer_survives_meeting_a_float():
    def f(k, flag):
        y = k if flag > 0 else 0.5
        return y % 2, y - 1, y

    agrees(f, *((np.int64(2**60 + 1), np.float64(flag)) for flag in (1, -1)))


def test_a_python_number_survives_meeting_a_narrow_type():
    def f(pixels, x):
        best, last, rate = 0, -1, 0.1
        for p, v in zip(pixels, x):
            if p > 100:
                best, last, rate = p, p, v
        return int(best - 1), best + 200 + 100, last, last < 0, float(rate), rate * 3, rate * x[0]

    agrees(
        f, *((np.arange(n, n + 40, dtype="u1"), np.linspace(1, 2, 40, dtype="f")) for n in (0, 80))
    )


COLLECTIONS = {
    "min and max": lambda x: (min(x), max(x, key=abs), max(x[0], x[1]), min([], default=x[0])),
    "sorted": lambda x: (sorted(x), sorted(x, reverse=True)[0], list(reversed(x))),
    "sum": lambda x: (sum(x, 1), sum(v > 0 for v in x), math.prod(x[:3])),
    "iterators": lambda x: (
        list(map(abs, x)),
        list(zip(x, x[1:])),
        next(iter(x)),
        dict(enumerate(x)),
    ),
    "reduce": lambda x: functools.reduce(operator.sub, x),
    "types": lambda x: (type(x[0]), isinstance(x[0], float), type(int(x[0])), callable(x), len(x)),
    "attributes": lambda x: (hasattr(x, "T"), getattr(float(x[0]), "shape", None), x[0].real),
    "text": lambda x: (str(x[0]), repr(float(x[1])), format(x[2], ".2f"), f"{int(x[0]):03d}"),
    "membership": lambda x: (x[0] in x[1:], int(x[0]) in (1, 3), any(x > 8), all(x)),
    "slices": lambda x: (x[slice(1, None, 2)], tuple(x[:2]), x[range(2)], complex(x[0], x[1])),
}


@pytest.mark.parametrize("name", COLLECTIONS)
def test_built_in_functions(name):
    agrees(COLLECTIONS[name], X, -X)


FLOATS = [
    0.0,
    -0.0,
    0.15,
    2.675,
    -2.5,
    1.0,
    25.0,
    1e22,
    1e200,
    800.0,
    math.inf,
    -math.inf,
    math.nan,
]
ON_FLOATS = {
    "round": lambda a: (round(a, 1), round(a, 2), round(a, -1), round(a, 0), round(a, 20)),
    "divide": lambda a: 1 / a,
    "divmod": lambda a: divmod(-7.5, a),
    "square": lambda a: a**2,
    "inverse": lambda a: pow(a, -1),
    "root": lambda a: a**0.5 > 1,
    "whole": lambda a: (round(a), math.floor(a), math.trunc(a)) if abs(a) != 1e22 else (0, 0, 0),
    "sin": lambda a: math.sin(a) > 0,
    "exp": lambda a: math.exp(a) > 2,
    "log": lambda a: math.log(2.0, a) > 0,
    "pow": lambda a: math.pow(a, -1.5) > 1,
    "gamma": lambda a: math.gamma(a) > 2,
    "cmath": lambda a: cmath.log(a).imag > 1,
}


@pytest.mark.parametrize("name", ON_FLOATS)
def test_python_floats(name):
    values = [a for a in FLOATS if name != "whole" or a != 1e200]
    values = [a for a in values if name != "root" or a != -math.inf]
    agrees(ON_FLOATS[name], *values, may_refuse=name == "root")


def test_round_is_correct():
    f, rng = zy.compile(lambda a: [round(a, n) for n in (-2, 1, 2, 3, 7)]), np.random.default_rng(0)
    for a in (rng.integers(-(10**5), 10**5, 500) * 5 / 10.0 ** rng.integers(0, 9, 500)).tolist():
        assert f(a) == [round(a, n) for n in (-2, 1, 2, 3, 7)]


def test_fsum_is_correct():
    rng = np.random.default_rng(0)
    hard = [
        [1e16, 1, -1e16],
        [1, 2**-53, 2**-200],
        [1, 2**-53, -(2**-200)],
        [np.inf, 1],
        [np.inf, -np.inf],
        [np.inf, np.nan, -np.inf],
    ]
    wild = rng.normal(size=(200, 10)) * 2.0 ** rng.integers(-150, 150, (200, 10))
    rows = [np.pad(np.array(x, float), (0, 20 - len(x))) for x in hard]
    agrees(lambda x: math.fsum(x), *rows, *np.hstack([wild, -wild * (rng.random((200, 10)) < 0.7)]))
    np.testing.assert_array_equal(zy.grad(lambda x: math.fsum(x * x))(X), 2 * X)


INTEGERS = [0, 1, -1, 7, -35, 62, 2**31, 2**62 + 1, 2**63 - 1, -(2**63)]
ON_INTEGERS = {
    "step": lambda n: n + 1,
    "back": lambda n: -2 - n,
    "twice": lambda n: n + n,
    "abs": lambda n: abs(n),
    "negative": lambda n: -n,
    "quotient": lambda n: n // -1,
    "square": lambda n: n * n,
    "shift": lambda n: 3 << (n % 100 - 1),
    "shift back": lambda n: -9 >> n,
    "divmod": lambda n: divmod(-7, n),
    "round": lambda n: (round(n // 4, -1), round(n // 4, 2)),
    "pow": lambda n: (pow(n, 5, 7), pow(3, n % 99, -11), pow(n, 2**61, 2**62 + 135)),
}


@pytest.mark.parametrize("name", ON_INTEGERS)
def test_python_integers_never_wrap(name):
    f = lambda n: ON_INTEGERS[name](int(n))
    compiled = zy.compile(f)
    for n in (*map(np.int64, INTEGERS), np.uint64(2**63 + 5)):
        expected = outcome(f, (n,))
        is_long = n >= 2**63 or (type(expected) is tuple and np.array(expected[0]).dtype != int)
        assert outcome(compiled, (n,)) == (OverflowError if is_long else expected), n


@pytest.mark.parametrize(
    "f",
    [
        lambda m: np.r_[m, m, [[0, 0, 0, 1]]],
        lambda m: np.r_["1", m, m],
        lambda m: np.r_["0,2", m[0], m[1]],
        lambda m: np.r_["1,2,0", m[0], m[1]],
        lambda m: np.r_["0,3,1", m[0], m[1]],
        lambda m: np.c_[m[None], m[None]],
        lambda m: np.c_[m[:, 0], m, 1:4],
        lambda m: np.c_[m[0, 0], 2],
        lambda m: np.r_[m[0, 0].astype("f4"), 1, 0:1:3j],
    ],
)
def test_index_tricks(f):
    agrees(f, X.reshape(3, 4))
