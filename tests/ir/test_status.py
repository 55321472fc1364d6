"""Threading the status. The reference is the interpreter, which raises at the failed check."""

from collections import Counter

import numpy as np
import pytest

from support.ir_tools import op_names, run, tensor
from zymase.ir import ops
from zymase.ir.builder import build
from zymase.ir.interpret import interpret
from zymase.ir.ops.host import Callback
from zymase.ir.passes.status import thread_status

VECTOR, INTEGER = tensor(4), tensor(dtype=int)


def random_function(rng, log, depth=3):
    """A function of a vector, with checks and calls into Python among nested regions."""

    def note(x):
        log.append(x.tolist())

    def echo(x):
        log.append((-x).tolist())
        return [x[::-1]]

    def first(x):
        return ops.row(x, 0)

    def statement(x, depth):
        inner = lambda x: [block(x, depth - 1)]
        message = f"check {rng.integers(1000)}"
        match rng.integers(11 if depth else 5):
            case 0:
                ops.Check(ValueError, message).emit(x < 0.97)
            case 1:
                ops.Check(IndexError, message + " {} {}").emit(x > -0.85, ops.iota([4]), x)
            case 2:
                ops.Check(KeyError, message + " {}").emit(first(x) < 0.9, first(x))
            case 3:
                ops.Notify(note).emit(first(x) > -0.5, x)
            case 4:
                return Callback(echo, (VECTOR,)).emit(ops.constant(True), x)[0]
            case 5:
                return ops.branch(first(x) > 0, lambda: inner(x), lambda: inner(-x))[0]
            case 6:
                return ops.for_loop(ops.index_constant(2), lambda _, x: inner(x), [x])[0]
            case 7:
                return ops.for_loop(ops.convert(first(x) * 3, int), lambda _, x: inner(x), [x])[0]
            case 8:
                call = ops.Call(build(inner, [VECTOR]))
                return call.emit(*call.emit(x))[0]
            case kind:

                def test(n, x):
                    return [(n < 2) & (first(block(x, 0) if kind == 9 else x) > -0.8)]

                state = [ops.index_constant(0), x]
                return ops.while_loop(test, lambda n, x: [n + 1, *inner(x)], state)[1]
        return x

    def block(x, depth):
        for _ in range(rng.integers(3) + (depth > 1)):
            x = statement(ops.Sin()(x * 1.3 + 0.1), depth)
        return x

    return build(lambda x: [block(x, depth)], [VECTOR])


def outcome(call, log):
    """The results or the error, and what was handed to Python before."""
    log.clear()
    try:
        return np.round(call(), 9).tolist(), np.round(log, 9).tolist()
    except (ValueError, IndexError, KeyError) as error:
        words = [w[:8] for w in error.args[0].split()]
        return (type(error), *words), np.round(log, 9).tolist()


def threaded(function, arguments, **options):
    plain, failures = thread_status(function, **options)
    assert not any(isinstance(each.op, ops.Check) for each in plain.walk())
    results = interpret(plain, arguments)
    if failures and (status := results.pop())[0]:
        raise failures.exception(status)
    return results


@pytest.mark.parametrize("keep_counts", [False, True])
def test_random_programs_fail_and_act_as_they_did(keep_counts):
    kinds = Counter()
    for seed in range(80):
        rng, log = np.random.default_rng(seed), []
        function = random_function(rng, log)
        for x in rng.uniform(-1, 1, (3, 4)):
            expected = outcome(lambda: interpret(function, [x]), log)
            assert (
                outcome(lambda: threaded(function, [x], keep_counts=keep_counts), log) == expected
            )
            kinds[expected[0][0] if isinstance(expected[0], tuple) else None] += 1
    assert len(kinds) == 4 and min(kinds.values()) >= 10


@pytest.mark.parametrize("seed", range(6))
def test_compiled_programs_fail_and_act_as_the_interpreter_does(seed):
    rng, log = np.random.default_rng(seed), []
    function = random_function(rng, log, 2)
    for x in rng.uniform(-1, 1, (6, 4)):
        expected = outcome(lambda: interpret(function, [x]), log)
        assert outcome(lambda: run(function, [x], xla=True), log) == expected


def positive(n):
    ops.Check(ValueError, "{} is not positive").emit(n > 0, n)
    return n


def count_down(n):
    """It takes 2**64 trips from a negative number."""
    return ops.while_loop(lambda n: [n.ne(0)], lambda n: [n - 1], [n])


HUGE = ops.index_constant(2**60)
ENDLESS = {
    "after": lambda n: count_down(positive(n)),
    "in an arm": lambda n: ops.branch(positive(n) < 0, lambda: count_down(n), lambda: [n]),
    "in a callee": lambda n: ops.Call(build(count_down, [INTEGER])).emit(positive(n)),
    "unbounded count": lambda n: ops.for_loop(-positive(n) * HUGE, lambda _, n: [n + 1], [n]),
    "failing body": lambda n: ops.for_loop(HUGE, lambda _, n: [positive(n)], [n]),
    "failing test": lambda n: ops.while_loop(lambda n: [positive(n) < 0], lambda n: [n], [n]),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_no_loop_goes_on_after_a_failure(name):
    with pytest.raises(ValueError, match="^-1 is not positive$"):
        threaded(build(ENDLESS[name], [INTEGER]), [np.asarray(-1)])


def test_a_loop_stays_counted_on_request():
    function, _ = thread_status(build(ENDLESS["failing body"], [INTEGER]), keep_counts=True)
    assert [each.op.bound for each in function.walk() if each.op.regions] == [2**60]


def test_a_callee_stays_one_function():
    call = ops.Call(build(lambda n: [positive(n) - 1], [INTEGER]))
    function, _ = thread_status(build(lambda n: call.emit(*call.emit(n)), [INTEGER]))
    assert op_names(function).count("call") == 2
    assert len({id(x) for each in function.instructions for x in each.op.regions}) == 1
