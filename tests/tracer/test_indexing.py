"""Random index keys, read and written, against NumPy."""

import numpy as np
import pytest

import zymase as zy
from zymase.ir.interpret import interpret
from zymase.tracer.inspect.inspection import traced


def interpreted(function):
    """A thousand programs are too many for XLA, so NumPy runs their IR."""

    def call(x, parts):
        program = traced(function, (x, parts), {})
        inputs = program.inputs([x, *parts])
        outputs = interpret(program.function, [np.array(each) for each in inputs])
        return program.outcome.deliver(outputs, inputs, [])

    return call


class Late:
    """A part of a key that is passed as an argument."""

    def __init__(self, data):
        self.data = np.asarray(data)[()] if np.isscalar(data) else data

    def __repr__(self):
        return f"Late({self.data!r})"


def random_key(rng, shape, late):
    def maybe(data):
        return Late(data) if rng.random() < late else data

    def limit(n):
        return None if rng.random() < 0.3 else maybe(int(rng.integers(-n - 2, n + 3)))

    key, axis, grid = [], 0, tuple(rng.integers(1, 4, rng.integers(1, 3)))
    while axis < len(shape) and rng.random() < 0.85:
        n, kind = shape[axis], rng.integers(12)
        reach = max(n + (rng.random() < 0.05), 1)
        if kind < 4:
            key.append(slice(limit(n), limit(n), [None, None, 1, -1, 2, -2, 3][rng.integers(7)]))
        elif kind < 6:
            key.append(maybe(int(rng.integers(-reach, reach))))
        elif kind < 8:
            index = rng.integers(-reach, reach, grid[rng.integers(len(grid) + 1) :])
            key.append(index.tolist() if rng.random() < 0.2 else maybe(np.asarray(index)))
        elif kind < 10:
            covered = shape[axis : axis + rng.choice([0, 1, 1, 1, 2])]
            mask = np.asarray(rng.random(covered) < 0.6)
            key.append(mask.tolist() if mask.size and rng.random() < 0.3 else maybe(mask))
            axis += len(covered) - 1
        else:
            key.append(None)
            axis -= 1
        axis += 1
    if rng.random() < 0.2:
        key.insert(rng.integers(len(key) + 1), ...)
    return tuple(key)


def late_parts(key):
    if isinstance(key, slice):
        return late_parts((key.start, key.stop))
    if isinstance(key, tuple):
        return [part for item in key for part in late_parts(item)]
    return [key.data] if isinstance(key, Late) else []


def filled_in(key, parts):
    if isinstance(key, slice):
        return slice(*filled_in((key.start, key.stop), parts), key.step)
    if isinstance(key, tuple):
        return tuple([filled_in(item, parts) for item in key])
    return next(parts) if isinstance(key, Late) else key


def summary(y):
    """Of fixed shape, and sensitive to where each element is."""
    found = [*np.shape(y), np.sum(y)]
    for axis in range(np.ndim(y)):
        ranks = np.cumsum(np.ones_like(y), axis)
        found.append(np.sum(y * ranks * ranks))
    return found


def read(x, keys):
    for key in keys:
        x = x[key]
    return summary(x)


def write_number(x, keys):
    for key in keys[:-1]:
        x = x[key]
    x[keys[-1]] = -1.0


def update(x, keys):
    for key in keys[:-1]:
        x = x[key]
    x[keys[-1]] += np.cumsum(x[keys[-1]], -1) if np.ndim(x[keys[-1]]) else 7


def write_through_view(x, keys):
    y = x
    for key in keys:
        y = y[key]
    y *= 3
    x += 1
    return summary(y)


def outcome(function, x, parts):
    try:
        return function(x, parts)
    except (IndexError, ValueError, TypeError) as error:
        return next(kind for kind in (IndexError, ValueError, TypeError) if isinstance(error, kind))


def compare(seed, action, late, depth):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice([0, 1, 2, 3, 4, 5, 5, 6, 9], rng.integers(1, 4)).tolist())
    x = y = rng.integers(1, 99, shape).astype(float)
    keys = ()
    for _ in range(depth):
        keys += (random_key(rng, y.shape, late),)
        try:
            y = y[filled_in(keys[-1], iter(late_parts(keys[-1])))]
        except IndexError:
            break
        if not y.ndim:
            break

    def program(x, parts):
        x = x.copy()
        return action(x, filled_in(keys, iter(parts))), x

    expected, found = (outcome(f, x, late_parts(keys)) for f in (program, interpreted(program)))
    if not np.size(y) and IndexError in (expected, found):
        return  # NumPy itself may or may not check the indices when they select nothing.
    np.testing.assert_equal(found, expected, f"seed {seed}: {shape} {keys}")


@pytest.mark.parametrize("action", [read, write_number, update, write_through_view])
@pytest.mark.parametrize(("late", "depth"), [(0, 1), (0, 3), (0.7, 1), (0.7, 2), (0.5, 3)])
def test_random_keys(action, late, depth):
    for seed in range(60):
        compare(seed, action, late, depth)


@pytest.mark.parametrize(
    "key",
    [
        1.0,
        "a",
        np.array([0.5]),
        (0, 0, 0),
        (..., ...),
        3,
        [0, -4],
        np.ones(2, bool),
        ([0, 1], [0, 1, 2]),
    ]
    + [slice(0.5, None), slice(None, None, 0)],
    ids=repr,
)
def test_bad_keys_raise_what_numpy_raises(key):
    x = np.zeros((3, 3))
    expected = outcome(lambda x, _: x[key], x, ())
    assert isinstance(expected, type)
    assert outcome(interpreted(lambda x, _: x[key]), x, ()) is expected


def test_the_last_write_to_a_repeated_index_wins():
    def program(x, index, values):
        x[index] = values
        x[[0, 0]] = values[:2]
        return x

    arguments = np.array([2, 1, 2, -1, 3]), np.arange(5.0)
    found = zy.compile(program)(np.zeros(4), *arguments)
    np.testing.assert_equal(found, program(np.zeros(4), *arguments))
