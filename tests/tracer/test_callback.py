import jax
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import scipy.special
from scipy.sparse.linalg import spsolve

import zymase as zy
from support.ir_tools import parse_mlir
from support.plain_numpy import assert_same, like_numpy, raises_at

pytestmark = pytest.mark.usefixtures("route")

X = np.array([0.1, 1 / 3, 2.0])


def test_arguments_and_results_keep_their_types_and_bits():
    def f(*xs):
        tree = {"all": list(xs), "count": 3}
        like = {"all": list(xs), "count": jax.ShapeDtypeStruct((), int)}
        return zy.callback(lambda t, extra: {**t, "count": t["count"] + extra}, like, tree, extra=1)

    big = np.arange(300_000) / 7
    xs = (big, X * 1j + 1, X > 1, np.int64(2**62 + 1), X.astype("f2"), 0.1, np.zeros((0, 2)))
    result = zy.compile(f)(*xs)
    assert_same(result, {"all": list(xs), "count": np.array(4)}, 0)
    assert_same(f(*xs), result, 0)


def test_it_runs_on_every_call_in_order_and_sees_local_variables():
    log = []

    def f(x, n):
        for i in range(3):
            zy.callback(lambda: log.append(i), None)  # noqa: B023
        for k in range(n):
            if k % 2:
                x = zy.callback(lambda: (log.append(-k), x * k)[1], x)  # noqa: B023
        return x + zy.callback(lambda: len(log), 0) + zy.callback(lambda: log.pop(), 0)

    compiled = zy.compile(f)
    for n in (4, 7):
        log.clear()
        expected = f(X, np.int64(n)), log.copy()
        log.clear()
        assert_same((compiled(X, np.int64(n)), log), expected)
    assert compiled.cache_info().misses == 1


def test_the_function_gets_copies():
    def scribble(x):
        x[:] = 0
        return x

    like_numpy(lambda x: zy.callback(scribble, x, x) + x, (X,))
    on_device = zy.to_device(X)
    assert not zy.callback(scribble, X, on_device).any() and on_device.all()


def test_a_named_tuple_serves_for_a_tuple():
    values, _ = zy.compile(lambda a: zy.callback(np.linalg.eigh, (a[0], a), a))(np.diag(X))
    assert_same(values, X)


def test_a_change_that_would_be_lost_is_an_error():
    def appends(x):
        zy.callback([].append, None, x)

    def rebinds(x):
        def count():
            nonlocal x
            x = x + 1

        zy.callback(count, None)

    def writes(x):
        zy.callback(lambda: x.fill(0), None)

    for f in (appends, rebinds, writes):
        assert "only a copy" in raises_at(zy.TraceError, "zy.callback", zy.compile(f), X)


BUFFER = np.zeros(3)


def test_an_array_that_both_sides_reach_may_only_be_read():
    def fill(x):
        BUFFER[:] = x

    def reads_what_it_wrote(x):
        zy.callback(fill, None, x + 1)
        return BUFFER * 2

    def writes_what_it_reads(x):
        BUFFER[:] = x
        return zy.callback(lambda: BUFFER.sum(), 0.0)

    raises_at(zy.TraceError, "zy.callback(fill", zy.compile(reads_what_it_wrote), X)
    raises_at(zy.TraceError, "zy.callback(lambda", zy.compile(writes_what_it_reads), X)
    zy.compile(lambda x: zy.callback(lambda: BUFFER.fill(x[2]), None))(X)
    both = zy.compile(lambda x: BUFFER @ zy.callback(lambda: BUFFER * x, x))
    assert_same(both(X), 4 * X.sum())


def checked_root(x):
    if x < 0:
        raise LookupError(f"no root of {x}")
    return x**0.5


def test_under_vmap_only_the_entries_that_get_there_call():
    def each(x, shared):
        if x > 10:
            return zy.callback(checked_root, x, shared)
        return zy.callback(checked_root, x, x) if x >= 0 else x

    f = zy.vmap(zy.vmap(each, (0, None)), (0, None))
    assert_same(f(np.array([[4.0, -1], [-2, 9]]), -1.0), np.array([[2.0, -1], [-2, 3]]))
    assert_same(f(np.array([[4.0, 11], [-2, 9]]), 25.0), np.array([[2.0, 5], [-2, 3]]))


def test_an_exception_reaches_the_caller_and_ends_the_loop():
    @zy.compile
    def f(x):
        x += 1
        y = x[0]
        while y < 100:
            y = zy.callback(checked_root, y, y - 2) * 0 + 100 * (y > 2)
        return y

    x = np.zeros(2)
    assert "no root of -1.0" in raises_at(LookupError, "zy.callback(checked_root", f, x)
    assert not x.any()
    assert f(x + 5) == 100


@pytest.mark.parametrize(
    "fn, error, complaint",
    [
        (lambda x: (x[:2], 1), ValueError, "[0] has shape (2,), but result_like has (3,)"),
        (lambda x: (x, 1.5), TypeError, "[1] has dtype float64, but result_like has int64"),
        (lambda x: (x, np.uint64(2**63)), OverflowError, "[1] does not fit into int64"),
        (lambda x: None, TypeError, "is a NoneType, not a tuple"),
    ],
)
def test_results_that_do_not_fit(fn, error, complaint):
    def f(x):
        return zy.callback(fn, (x, 0), x)

    for version in (f, zy.compile(f)):
        assert complaint in raises_at(error, "zy.callback(fn", version, X)


def test_misuse():
    def guarded(x):
        try:
            return zy.callback(checked_root, x, x)
        except LookupError:
            return x

    raises_at(zy.TraceError, "zy.callback(checked_root", zy.compile(guarded), 1.0)
    with pytest.raises(TypeError, match="result_like must hold arrays"):
        zy.callback(np.sin, float, 1.0)


@pytest.mark.parametrize("mode", [zy.Forward, zy.Reverse])
def test_it_has_no_derivative_of_its_own(mode):
    def f(x):
        for _ in range(10):
            x = x + zy.callback(np.sin, x, x)
        return x

    raises_at(zy.ActivityError, "zy.callback(np.sin", zy.jacobian(f, mode=mode), X)


def test_one_without_a_result_runs_once_though_its_loop_is_reversed():
    log = []

    def f(x):
        with zy.checkpointing(zy.Periodic(4)):
            for i in range(12):
                zy.callback(log.append, None, i)
                x = np.sin(x)
        return x

    zy.grad(f)(1.0)
    assert log == list(range(12))


def test_a_derivative_may_pass_it_by():
    def f(x):
        first = zy.callback(np.argmax, 0, x)
        return x[first] * zy.callback(np.sum, 0.0, zy.ignore_derivatives(x))

    assert_same(zy.grad(f)(X), np.array([0, 0, X.sum()]))


@zy.custom_jvp(nondiff_argnums=(0,))
def bessel(order, x):
    return zy.callback(scipy.special.jv, x, order, x)


@bessel.defjvp
def bessel_jvp(order, primals, tangents):
    (x,), (dx,) = primals, tangents
    return bessel(order, x), (bessel(order - 1, x) - bessel(order + 1, x)) / 2 * dx


def test_with_a_jvp_rule():
    second = zy.hessian(lambda x: zy.vmap(bessel, (None, 0))(1, x).sum())
    assert_same(second(X), np.diag(scipy.special.jvp(1, X, 2)))
    assert parse_mlir(str(zy.code_hlo(second, X))).operation.verify()


def test_with_a_vjp_rule_that_calls_back_too():
    calls = []

    def pull(x, g):
        if x.min() < 0:
            raise LookupError("negative")
        return np.cos(x) * g

    def both(x):
        calls.append(x)
        return np.sin(x)

    f = zy.custom_vjp(lambda x: zy.callback(both, x, x))
    f.defvjp(lambda x: (f(x), x), lambda x, g: (zy.callback(pull, x, x, g),))
    assert_same(zy.jacobian(f)(X), np.diag(np.cos(X)))
    assert len(calls) == 1
    with pytest.raises(LookupError, match="negative"):
        zy.jacobian(f, chunk=2)(-X)


def test_a_linear_solver_that_is_its_own_rule():
    matrix = scipy.sparse.csc_array([[2.0, 1, 0], [0, 3, 1], [0, 0, 4]])

    @zy.custom_vjp(nondiff_argnums=(0,))
    def solve(flipped, b):
        return zy.callback(lambda: spsolve(matrix.T if flipped else matrix, b), b)

    solve.defvjp(lambda t, b: (solve(t, b), None), lambda t, _, g: (solve(not t, g),))
    inverse = np.linalg.inv(matrix.toarray())
    assert_same(zy.hessian(lambda b: (solve(False, b) ** 2).sum())(X), 2 * inverse.T @ inverse)


def test_the_function_may_call_compiled_code():
    def energy(x, a):
        return np.sum((x - a) ** 2)

    def minimise(a):
        return scipy.optimize.minimize(energy, 0 * a, (a,), jac=zy.grad(energy)).x

    assert_same(zy.compile(lambda a: 2 * zy.callback(minimise, a, a))(X), 2 * X, 1e-6)
