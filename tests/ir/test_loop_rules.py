"""What the passes do to loops. Each result is compared with the loop as it was."""

import re

import numpy as np
import pytest

from support.ir_tools import derivative_of, op_names, run, type_of
from zymase.ir import ops, pipeline
from zymase.ir.builder import build
from zymase.ir.constants import index_constant
from zymase.ir.interpret import interpret
from zymase.ir.passes.loops import parallel
from zymase.ir.verify import verify
from zymase.runtime.executable import executable_for

RNG = np.random.default_rng(0)
X, Y, A = RNG.normal(size=24), RNG.normal(size=24), RNG.normal(size=(24, 24))


def _starts(at):
    return [index_constant(n) if isinstance(n, int) else n for n in at]


def get(x, *at):
    return ops.reshape(ops.DynamicSlice((1,) * x.ndim)(x, *_starts(at)), ())


def put(x, value, *at):
    return ops.DynamicUpdateSlice()(x, ops.reshape(value, (1,) * x.ndim), *_starts(at))


def loop(count, body, *state):
    return ops.for_loop(index_constant(count), body, state)


def simplified(program, *arguments):
    function = build(program, map(type_of, arguments))
    simpler = pipeline.simplify(function)
    verify(simpler)
    for found, expected in zip(interpret(simpler, arguments), interpret(function, arguments)):
        np.testing.assert_allclose(found, expected, 1e-12, 1e-12)
    return simpler


def loops_in(function):
    return op_names(function).count("while")


def stencil(x, y):
    return loop(22, lambda i, y: [put(y, get(x, i) - get(x, i + 2), i + 1)], y)


def test_a_stencil_by_elements_becomes_slices():
    names = set(op_names(simplified(stencil, X, Y)))
    assert names - {"reshape"} == {"slice", "subtract", "dynamic_update_slice"}


def matrix_product(a, b):
    def entry(i, j, c):
        return loop(24, lambda k, c: [put(c, get(c, i, j) + get(a, i, k) * get(b, k, j), i, j)], c)

    return loop(24, lambda i, c: loop(24, lambda j, c: entry(i, j, c), c), ops.zeros(a.type))


def conditional_sum(x, y):
    def step(i, total):
        return ops.branch(get(x, i) > 0, lambda: [total - get(y, i)], lambda: [total])

    return loop(24, step, ops.constant(1.0))


INDEPENDENT = [
    stencil,
    conditional_sum,
    lambda x, y: loop(12, lambda i, y: [put(y, get(y, 23 - 2 * i) * get(x, i), 23 - 2 * i)], y),
    lambda x, y: loop(
        12, lambda i, y: [put(put(y, get(y, 2 * i + 1), 2 * i), get(y, 2 * i), 2 * i + 1)], y
    ),
    lambda x, y: loop(
        20, lambda i, y: [put(y, ops.reduce_sum(ops.DynamicSlice((5,))(x, i)), i)], y
    ),
    lambda x, y: loop(30, lambda i, s, _: [s - get(x, i * i), get(y, i)], get(y, 0), get(y, 1)),
]


@pytest.mark.parametrize("program", INDEPENDENT)
def test_independent_trips_are_batched(program):
    assert loops_in(simplified(program, X, Y)) == 0


def test_a_running_product_of_floats_keeps_its_order():
    def product(x, y):
        return loop(30, lambda i, s: [s * get(x, i)], get(y, 0))

    assert loops_in(simplified(product, X, Y)) == 1


def test_a_nest_is_batched_from_the_inside_out():
    program = simplified(matrix_product, A, A.T)
    assert loops_in(program) == 0 and "ordered_sum" in op_names(program)
    loose = pipeline.simplify(pipeline.loosen(build(matrix_product, map(type_of, (A, A.T)))))
    assert set(op_names(loose)) <= {"dot_general", "reshape"}


@pytest.mark.parametrize(
    "program",
    [
        lambda x, y: loop(23, lambda i, y: [put(y, get(y, i) + get(x, i), i + 1)], y),
        lambda x, y: loop(23, lambda i, y: [put(y, get(y, i + 1), i)], y),
        lambda x, y: loop(30, lambda i, y: [put(y, get(y, i) * 2, i)], y),
        lambda x, y: loop(24, lambda i, s: [get(x, i) - s], get(y, 0)),
        lambda x, y: loop(24, lambda i, s, y: [s + get(x, i), put(y, s, i)], get(y, 0), y),
        lambda x, y: loop(24, lambda i, y: [put(y, ops.reduce_sum(y), i)], y),
    ],
)
def test_dependent_trips_stay_a_loop(program):
    assert loops_in(simplified(program, X, Y)) == 1


def test_a_loop_past_the_memory_bound_is_batched_in_blocks(monkeypatch):
    monkeypatch.setattr(parallel, "LARGEST_TENSOR", 24 * 9)

    def program(a, y):
        def step(i, y, total):
            row = ops.Sin()(ops.row(a, 22 - i))
            return [put(y, ops.reduce_sum(row), i), total + row]

        return loop(23, step, y, y)

    function = simplified(program, A, Y)
    assert loops_in(function) == 1
    assert max(y.size for each in function.walk() for y in each.results) == 24 * 8


def test_a_batched_check_reports_the_first_failure():
    def program(x):
        def step(i, total):
            ops.Check(ValueError, "trip {}").emit(get(x, i) < 1.2, i)
            return [total + get(x, i)]

        return loop(24, step, ops.constant(0.0))

    function = simplified(program, -abs(X))
    assert loops_in(function) == 0
    with pytest.raises(ValueError, match=f"trip {np.argmax(X >= 1.2)}$"):
        interpret(function, [X])


def test_a_loop_that_touches_one_window_carries_only_that():
    def program(a, i):
        return loop(9, lambda _, a: [put(a, ops.Cos()(get(a, i, 3)), i, 3)], a)

    function = simplified(program, A, np.asarray(5))
    (carried,) = [each.results for each in function.instructions if each.op.regions]
    assert [y.size for y in carried] == [1]


def test_short_branches_in_a_loop_become_choices_of_windows():
    def program(x, y):
        def step(i, y):
            def on_true():
                ops.Check(ValueError, "").emit(get(x, i) > 0)
                return [put(put(y, get(y, i + 1), i), get(y, i), i + 1)]

            return ops.branch(get(x, i) > 0, on_true, lambda: [put(y, get(y, i) * 2, i + 1)])

        return loop(23, step, y)

    function = simplified(program, X, Y)
    assert "if" not in op_names(function)
    assert all(
        y.size == 1 for each in function.walk() if each.op == ops.Select() for y in each.results
    )


def random_loop(rng):
    """Reads, writes and sums at random affine positions, some under a condition."""
    count = int(rng.integers(2, 9))
    lines = [(int(rng.integers(0, 24)), int(rng.integers(-3, 4))) for _ in range(2)]

    def body(x, i, y, total):
        def position():
            offset, stride = lines[rng.random() < 0.15]
            return i * stride + (offset + int(rng.random() < 0.3))

        def statement(y, total):
            value = get(x, position()) * (get(y, position()) if rng.random() < 0.6 else 2.0)
            if rng.random() < 0.6:
                return [put(y, value, position()), total]
            return [y, total + value if rng.random() < 0.8 else value - total]

        for _ in range(rng.integers(1, 4)):
            if rng.random() < 0.3:
                arms = (lambda: statement(y, total), lambda: [y, total])
                y, total = ops.branch(get(x, i) > 0, arms[0], arms[rng.integers(2)])
            else:
                y, total = statement(y, total)
        return [y, total]

    return lambda x, y: loop(count, lambda *now: body(x, *now), y, get(x, 0))


def test_random_loops_keep_their_meaning():
    results = [simplified(random_loop(np.random.default_rng(seed)), X, Y) for seed in range(300)]
    assert 50 < sum(loops_in(function) == 0 for function in results) < 250


def copies_in_loops(function):
    """For each loop that XLA runs, how many arrays of 1000 elements its body copies."""
    hlo = executable_for(function, True, None, native=False).optimized_hlo()
    names = re.findall(r"body=(%[\w.]+)", hlo)
    bodies = [text for text in hlo.split("\n\n") if text.split(" ")[0] in names]
    return [len(re.findall(r"\[1000\]\S* copy\(", body)) for body in bodies]


def swaps(x, y):
    return loop(999, lambda i, x: [put(put(x, get(x, i), 999 - i), get(x, 999 - i) * 2, i)], x)


def crossed(x, y):
    def step(i, x, y):
        a, b = get(x, i), get(y, i)
        return [put(x, a * b, i + 1), put(y, ops.Sin()(a + b), i + 1)]

    return loop(999, step, x, y)


def rereads(x, y):
    def step(i, x):
        x = put(x, get(x, i) - get(y, i), i)
        return [put(x, get(x, i) / (get(x, i / 2) + 3), i)]

    return loop(999, step, x)


@pytest.mark.parametrize("differentiated", [False, True])
@pytest.mark.parametrize("program", [swaps, crossed, rereads])
def test_xla_copies_no_array_inside_a_loop(program, differentiated):
    function = build(program, [type_of(np.zeros(1000))] * 2)
    function = derivative_of(ops.AutoDiff, function) if differentiated else function
    arguments = list(RNG.uniform(size=(len(function.parameters), 1000)))
    for found, expected in zip(run(function, arguments, True, True), run(function, arguments)):
        np.testing.assert_allclose(found, expected, 1e-9, 1e-12)
    assert max(copies_in_loops(function)) == 0


def test_a_sum_over_short_windows_becomes_a_sum_of_shifted_slices():
    def program(x, w):
        def step(i, y):
            return [put(y, ops.DotGeneral(((0,), (0,)))(ops.DynamicSlice((3,))(x, i), w), i)]

        return loop(574, step, x)

    names = op_names(simplified(program, A.ravel(), X[:3]))
    assert not {"while", "gather", "concatenate", "reduce", "dot_general"} & set(names)


@pytest.mark.parametrize("point", [5, -1, 24])
def test_a_single_point_is_a_window(point):
    def program(a, point):
        row = ops.Gather()(a, point)
        return [ops.ScatterAdd()(a, row, point), ops.ScatterSet()(a, -row, point)]

    assert not {"gather", "scatter"} & set(op_names(simplified(program, A, np.array([point]))))


@pytest.mark.parametrize("count", [0, 1, 6, 7])
def test_swapped_buffers_are_not_copied(count):
    def program(count, x, y):
        def step(i, old, new):
            inner = ops.slice_axis(old, 0, 0, 998) + ops.slice_axis(old, 0, 2, 1000)
            return [ops.DynamicUpdateSlice()(new, inner, index_constant(1)), old]

        return ops.for_loop(count, step, [x, y])

    arguments = [np.asarray(count), *RNG.normal(size=(2, 1000))]
    function = build(program, map(type_of, arguments))
    np.testing.assert_allclose(run(function, arguments, True, True), run(function, arguments))
    assert min(copies_in_loops(function)) == 0  # The other loop makes at most one trip.


@pytest.mark.parametrize("poisoned", [None, (0, 3), (0, 90)])
def test_a_masked_matrix_product_ignores_dead_columns(poisoned):
    def program(a, x, live):
        kept = ops.select(ops.broadcast(live, a.shape, [1]), a, 0)
        return [ops.DotGeneral(((1,), (0,)))(kept, x)]

    a, x = RNG.normal(size=(50, 100)), RNG.normal(size=100)
    if poisoned:
        a[poisoned] = np.inf
    arguments = [a, x, np.arange(100) < 40]
    (found,) = run(build(program, map(type_of, arguments)), arguments, xla=True)
    np.testing.assert_allclose(found, a[:, :40] @ x[:40])


@pytest.mark.parametrize("policy", [None, ops.Periodic(5), ops.Binomial(3)])
def test_a_loop_that_writes_one_row_does_not_tape_the_matrix(policy):
    def program(a):
        def step(i, a):
            mixed = ops.Tanh()(ops.DotGeneral(((1,), (0,)))(a, ops.row(a, i)) * 0.1)
            return [put(ops.with_row(a, 23 - i, mixed), get(a, i, i), 3, i)]

        return ops.for_loop(index_constant(24), step, [a], policy=policy)

    function = build(program, [type_of(A)])
    gradient = derivative_of(ops.AutoDiff, function)
    if policy is None:
        assert max(y.size for each in run.expanded(gradient).walk() for y in each.results) == A.size
    seed, direction, other = RNG.normal(size=(3, 24, 24))
    for f, at in ((function, [A]), (gradient, [A, other])):
        (pushed,) = run(derivative_of(ops.ForwardDiff, f), [*at, *[direction] * len(at)])
        pulled = run(derivative_of(ops.AutoDiff, f), [*at, seed])
        np.testing.assert_allclose(np.sum(pulled * direction), np.sum(pushed * seed))


def test_a_check_of_an_invariant_array_is_made_on_one_element():
    def program(x, y):
        def step(i, y):
            ops.Check(ValueError, "{}").emit(x < 1.2, x)
            return [ops.Sin()(y)]

        return loop(9, step, y)

    function = simplified(program, -abs(X), Y)
    (body,) = [each.op.body for each in function.instructions if each.op.regions]
    assert [each.operands[0].shape for each in body.instructions] == [(), (24,)]
    with pytest.raises(ValueError, match=str(X[X >= 1.2][0])):
        run(function, [X, Y], xla=True)
