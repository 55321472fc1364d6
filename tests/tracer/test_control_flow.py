"""Python's `if`, `for` and `while` on traced values."""

import bisect
import collections
import functools
import itertools
import math
import time

import numpy as np
import pytest

import zymase as zy
from support.control_programs import (
    BOTH_SIGNS,
    BRANCHES,
    LOOPS,
    X,
    if_else,
    known_while,
    recursion,
    set_in_one_arm,
)
from support.plain_numpy import assert_same, finite_differences, like_numpy, raises_at, trace_of
from zymase.ir import ops


@pytest.mark.parametrize("function", BRANCHES)
def test_branches(function):
    assert like_numpy(function, *BOTH_SIGNS).cache_info().misses == 1
    assert "stablehlo.if" in trace_of(function, X)


@pytest.mark.parametrize("function", LOOPS)
def test_loops_stay_loops(function):
    assert like_numpy(function, *BOTH_SIGNS).cache_info().misses == 1
    assert "stablehlo.while" in trace_of(function, X)


@pytest.mark.parametrize("function", [*LOOPS, if_else, set_in_one_arm, recursion])
def test_derivatives_through_control_flow(function):
    modes = [zy.jacobian(function, mode=mode) for mode in (zy.Forward, zy.Reverse)]
    for actual in zy.compile(lambda x: [each(x) for each in modes])(X):
        np.testing.assert_allclose(actual, finite_differences(function, X), rtol=1e-5, atol=1e-6)


def factorials(x):
    total, factorial = 0.0, 1
    for n in range(1, 30):
        factorial *= n
        total = total + x[0] ** n / factorial
    return total


def list_of_layers(x):
    layers = [np.full((12 - n, 13 - n), 0.1) for n in range(1, 11)]
    for n in range(10):
        x = np.tanh(layers[n] @ x)
    return x


def keys_by_number(x):
    table = {f"w{n}": n * 0.5 for n in range(10)}
    for n in range(10):
        x = x * 0.5 + table[f"w{n}"]
    return x


def changing_shapes(x):
    for _ in range(9):
        x = x[1:] - x[:-1]
    return x


def writes_under_two_names(x):
    older = np.zeros(12)
    for _ in range(10):
        x[0] = older[1] + 1
        x[1] += 1
        older = x
    return older.sum()


class Lazy:
    @functools.cached_property
    def weights(self):
        return np.arange(12.0)


def fills_caches(x):
    table, totals, first, second = {}, collections.defaultdict(float), Lazy(), Lazy()
    for i in range(12):
        if "twice" not in table:
            table["twice"] = x * 2
        totals["sum"] += x[i] * first.weights[i]
    while x[1] < 20:
        x = x + second.weights
    return table, dict(totals), x


def uses_up_iterators(x):
    pairs, cycle = zip([1.0, 2.0], [3.0, 4.0]), itertools.cycle([1.0, 2.0, 3.0])
    for _ in range(10):
        for a, b in pairs:
            x = x + a * b
    for _ in range(10):
        x = x * sum(itertools.islice(cycle, 2))
    return x


def changes_through_library_functions(x):
    ordered, queue, holder = [], collections.deque(), Lazy()
    holder.count = 0
    for _ in range(10):
        x = x + (bisect.insort(ordered, 1) or 1)
    for _ in range(10):
        queue += [1]
        x = x + 1
    for _ in range(10):
        object.__setattr__(holder, "count", holder.count + 1)
        x = x + 1
    return x, len(ordered), len(queue), holder.count


def skips_itself(x):
    bodies, total = [Lazy() for _ in range(36)], 0.0
    for n, body in enumerate(bodies):
        body.mass = x[n % 12]
    for body in bodies:
        if body is not bodies[3]:
            total = total + body.mass
    return total


@pytest.mark.parametrize(
    "function",
    [
        factorials,
        list_of_layers,
        keys_by_number,
        changing_shapes,
        writes_under_two_names,
        fills_caches,
        uses_up_iterators,
        changes_through_library_functions,
        skips_itself,
    ],
)
def test_loops_that_may_need_unrolling(function):
    like_numpy(function, (X,))


def updates_what_it_reads(x, n):
    u, new = x, np.zeros(12)
    for _ in range(n):
        right = u[2:]
        new[1:-1] = 0.4 * (right + u[:-2])
        u[0] += new[1]
        u = new
    return u @ u


def passes_on_what_it_changes(x, n):
    older = old = -x
    for _ in range(n):
        older = old
        x *= 0.9
        old = x
    return older @ old


@pytest.mark.parametrize("function", [updates_what_it_reads, passes_on_what_it_changes])
def test_one_array_under_two_names_in_a_loop_that_cannot_be_unrolled(function):
    like_numpy(function, *((X, np.int64(n)) for n in range(4)))
    expected = finite_differences(lambda x: function(x, 3), X)
    np.testing.assert_allclose(zy.grad(function)(X, np.int64(3)), expected, atol=1e-8)


def test_a_long_list_of_plain_numbers_is_made_by_python():
    like_numpy(lambda: repr([n * n for n in range(2000) if n % 3]), ())


def test_a_failed_attempt_to_roll_repeats_no_side_effect():
    log, notes = [], {"count": 0}

    def f(x, own):
        for i in range(10):
            log.append(i)
            notes["count"] += 1
            own.append(i)
            x = x[1:] * 2
        return x

    own = []
    zy.compile(f)(X, own)
    assert log == own == list(range(10)) and notes == {"count": 10}


def test_the_unrolling_budget_names_the_line_and_the_reason():
    def f(x):
        for i in range(1_000_000):
            x = np.sin(x) * {i: 1}[i]
        return x

    message = raises_at(zy.TraceError, "for i in range(1_000_000)", zy.compile(f), X)
    assert "budget" in message and "{i: 1}" in message


def test_a_large_table_of_constants_is_not_computed_again_for_each_look_at_it(monkeypatch):
    def count_primes(x):
        prime = np.ones(10_000, bool)
        for i in range(2, 100):
            if prime[i]:
                prime[i * i :: i] = False
        return x * prime[2:].sum()

    runs, run = [], ops.Select.run
    monkeypatch.setattr(ops.Select, "run", lambda *given: runs.append(1) or run(*given))
    trace_of(count_primes, X)
    assert 0 < len(runs) <= 25  # One for each prime.


def test_growing_powers():
    def f(a):
        x, n = 1.0, 0
        while x < 10:
            x = x * a
            n += 1
        return x, n

    compiled = like_numpy(f, (2.0,), (3.0,))
    assert compiled(2.0) == (16, 4) and compiled.cache_info().misses == 1
    for outer, inner in itertools.product([zy.Forward, zy.Reverse], repeat=2):
        first = zy.jacobian(lambda a: f(a)[0], mode=inner)
        assert (first(2.0), first(3.0), zy.jacobian(first, mode=outer)(2.0)) == (32, 27, 48)


def diffusion(u, n):
    for _ in range(n):
        u = u + 0.25 * (np.roll(u, 1) - 2 * u + np.roll(u, -1))
    return u @ u


def test_program_size_is_independent_of_the_trip_count():
    u = np.array([1.0, 0, 0, 0])
    assert_same(zy.value_and_grad(diffusion)(u, 10_000), (np.float64(0.25), np.full(4, 0.5)))
    texts = [str(zy.code_hlo(zy.grad(diffusion), u, n)) for n in (100, 10_000)]
    assert texts[0].count("\n") == texts[1].count("\n")


@pytest.mark.parametrize("policy", [None, zy.Periodic(7), zy.Binomial(1), zy.Binomial(4)])
@pytest.mark.parametrize("n", [50, np.int64(0), np.int64(1500)])
def test_checkpointing_changes_no_gradient(policy, n):
    def steps(u):
        for i in range(n):
            u = u + 0.01 * np.sin(u[::-1] * i / 100)
        return u @ u

    def f(u):
        with zy.checkpointing(policy):
            return steps(u)

    assert_same(zy.grad(f if policy else steps)(X[:3]), zy.jacobian(steps, mode=zy.Forward)(X[:3]))


def test_a_policy_around_the_call_is_honoured():
    gradient, u = zy.grad(lambda u: diffusion(np.sin(u), 40) + known_while(u)), X[:4]
    plain = gradient(u)
    with zy.checkpointing(zy.Periodic(5)):
        assert_same(gradient(u), plain)
    assert gradient.cache_info().misses == 2


def test_a_loop_that_changes_one_element_tapes_no_whole_array():
    def f(x):
        for i in range(1, 1000):
            x[i] = np.sin(x[i]) * x[i - 1]
        return x.sum()

    assert "999x1000" not in str(zy.code_hlo(zy.grad(f), np.ones(1000)))


def adaptive(parameters):
    def slope(y):
        return np.array([y[1], -parameters[0] * np.sin(y[0]) - parameters[1] * y[1]])

    t, h, y = 0.0, 0.9, np.array([1.0, 0.0])
    while t < 2:
        h = min(h, 2 - t)
        k1 = slope(y)
        k2 = slope(y + h / 2 * k1)
        k3 = slope(y + 3 * h / 4 * k2)
        new = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
        error = np.abs(h * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * slope(new)) / 72).max()
        if error > 1e-4:
            h /= 2
            continue
        t, y = t + h, new
        if error < 1e-5:
            h *= 2
    return y[0]


def test_adaptive_runge_kutta_twice():
    p = np.array([2.0, 0.3])
    like_numpy(adaptive, (p,))
    expected = finite_differences(lambda p: finite_differences(adaptive, p, 1e-4), p, 1e-4)
    np.testing.assert_allclose(zy.hessian(adaptive)(p), expected, atol=1e-6)


def test_sinkhorn_to_convergence():
    def cost(points):
        distance = (points[:, None] - X[None, :5]) ** 2
        kernel, v = np.exp(-distance), np.ones(5)
        while True:
            u = 0.25 / (kernel @ v)
            v, old = 0.2 / (kernel.T @ u), v
            if np.abs(v - old).max() < 1e-13:
                return (u[:, None] * kernel * v * distance).sum()

    np.testing.assert_allclose(zy.grad(cost)(X[8:]), finite_differences(cost, X[8:]), atol=1e-7)


def test_vmap_over_loops_whose_trip_counts_differ():
    def f(a, n):
        x = a
        while x < 10:
            x = x * a
        for i in range(n):
            if i % 2:
                assert x > 0
                x = math.sqrt(x)
        return x

    a, n = np.array([1.5, 2.0, 11.0]), np.array([0, 5, 2])
    assert_same(zy.vmap(f)(a, n), np.array([f(*pair) for pair in zip(a, n)]))
    expected = [finite_differences(lambda x: f(x, k), x) for x, k in zip(a, n)]
    np.testing.assert_allclose(zy.vmap(zy.grad(f))(a, n), expected, rtol=1e-6)
    np.testing.assert_allclose(zy.grad(lambda a: zy.vmap(f)(a, n).sum())(a), expected, rtol=1e-6)


def test_raise_and_assert_happen_at_run_time():
    @zy.compile
    def f(x):
        x[0] = 9
        assert x[1] < 0, "must be negative"
        for value in x:
            if value > 10:
                raise ValueError(f"{value:.1f} is too large")
        return x.sum()

    f(X.copy())
    assert "must be negative" in raises_at(AssertionError, "assert x[1] < 0", f, -X)
    x = X * 8
    assert "16.0 is too large" in raises_at(ValueError, "raise ValueError", f, x)
    assert_same(x, X * 8)


def test_an_exception_keeps_its_attributes():
    class Diverged(Exception):
        def __init__(self, stage, limit):
            super().__init__(f"{stage} passed {limit}")
            self.stage = stage

    @zy.compile
    def f(x):
        if x[0] > 0:
            raise Diverged("warm-up", 0)

    f(-X)
    with pytest.raises(Diverged, match="warm-up passed 0") as caught:
        f(X)
    assert caught.value.stage == "warm-up"


def test_a_long_list_of_results_is_one_output():
    def f(x):
        sizes = []
        for _ in range(2000):
            x = np.sin(x)
            sizes.append((x.sum(), float(x[0])))
        return sizes

    like_numpy(f, (X,))
    assert trace_of(f, X).count("\n") < 100


def test_the_trace_shows_one_loop_though_its_counter_is_known_ahead():
    def f(x):
        count = 0
        for i in range(30):
            count += i % 2
            x = np.sin(x)
        return np.ones(count) * x[0] * i

    like_numpy(f, (X,))
    assert trace_of(f, X).count("stablehlo.while") == 1


def test_a_loop_over_time_is_counted_ahead_if_it_appends_or_draws():
    def f(x, end, dt):
        t, due, history, rng = 0.0, 0.0, [], np.random.default_rng(0)
        while t < end:
            x = x - dt * np.sin(x) + 0.1 * rng.normal()
            t += dt
            if t >= due:
                history.append((t, x[0]))
                due += 0.25
        return history, x

    calls = [(X, 1.0, 0.001), (-X, 1.0, 0.001), (X, 0.0, 0.1)]
    assert like_numpy(f, *calls).cache_info().misses == 2
    assert trace_of(lambda x: f(x, 1.0, 0.001), X).count("\n") < 500
    last = lambda x: f(x, 1.0, 0.01)[0][-1][1]
    np.testing.assert_allclose(zy.grad(last)(X), finite_differences(last, X), atol=1e-8)


def test_a_name_without_a_value_raises_at_run_time():
    @zy.compile
    def f(x, n):
        for i in range(n):
            last = x[i]
        return last

    assert f(X, np.int64(2)) == X[1]
    raises_at(UnboundLocalError, "return last", f, X, np.int64(0))


def test_side_effects_under_a_traced_condition():
    seen = []

    def appends(x):
        kept = []
        if x[0] > 0:
            kept.append(x)
        return len(kept)

    def escapes(x):
        if x[0] > 0:
            seen.append(time.time())

    like_numpy(appends, (X,), (-X,))
    compiled, start = zy.compile(escapes), time.time()
    for x in (abs(X) + 1, -abs(X), abs(X) + 1):
        compiled(x)
    assert len(seen) == 2 and start <= seen[0] <= seen[1] <= time.time()


def halves(x):
    for _ in range(5):
        x *= 0.5
        yield x


def leaves_a_generator_that_writes(x):
    for half in halves(x):
        if half[0] < 0.2:
            break


def leaves_an_iterator_half_used(x):
    numbers = iter([1.0, 2.0, 3.0])
    for number in numbers:
        if x[0] * number > 0:
            break
    return sum(numbers)


def adds_a_key_sometimes(x):
    found = {}
    if x[0] > 0:
        found["first"] = x[0]
    return len(found)


def changes_a_picked_object(x):
    pair = [{"value": x[0]}, {"value": x[1]}]
    pair[int(x[0])]["value"] = 0.0


def changes_what_was_picked_from(x):
    pair = [x + 1, x + 2]
    picked = pair[int(x[0])]
    pair[0][0] = 7
    return picked.sum()


def grows_what_it_walks(x):
    queue = list(range(40))
    for n in queue:
        if len(queue) < 45:
            queue.append(n)


@pytest.mark.parametrize(
    ("function", "source"),
    [
        (leaves_a_generator_that_writes, "in halves(x)"),
        (leaves_an_iterator_half_used, "sum(numbers)"),
        (grows_what_it_walks, "in queue"),
        (lambda x: zip(x, x), ""),
    ],
)
def test_what_cannot_be_followed_is_refused(function, source):
    raises_at(zy.TraceError, source, zy.compile(function), X.copy())


def test_combinators_without_source():
    namespace = {"zy": zy}
    exec(
        "def f(x):\n"
        "    y, n = zy.while_loop(lambda s: s[0] < 9, lambda s: (s[0] * x, s[1] + 1), (1.0, 0))\n"
        "    return zy.cond(x > 2, lambda a: a * n, lambda a: -a, y)",
        namespace,
    )
    like_numpy(namespace["f"], (np.float64(2.0),), (np.float64(3.5),))
    assert zy.grad(namespace["f"])(2.0) == -32


@pytest.mark.parametrize(
    "function",
    [
        adds_a_key_sometimes,
        changes_a_picked_object,
        changes_what_was_picked_from,
        lambda x: (x if x[0] > 0 else -x) is x,
    ],
)
def test_what_cannot_be_merged_is_decided(function):
    like_numpy(function, (X,), (-X,), (X,))
