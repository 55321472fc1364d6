"""Functions of a vector of twelve elements, each with one kind of branch or loop."""

import itertools
from dataclasses import dataclass

import numpy as np
import scipy.sparse

X = np.array([0.5, -1.0, 2.0, 0.25, -0.75, 1.5, 0.1, -0.2, 0.9, 1.1, -1.3, 0.4])
DIFFERENCES = scipy.sparse.diags([-1.0, 2.0], [0, 1], (12, 12), format="csr")
BOTH_SIGNS = [(X,), (-X,)]


def if_else(x):
    if x[0] > 0:
        y = x * 2
    elif x[1] > 5:
        y = x * 3
    else:
        y = np.sin(x)
    return y


def early_return(x):
    if x[0] > 0:
        if x[1] > 0:
            return x.sum(), x
        x = x + 1
    total = x.max()
    return total, x * total


def boolean_operators(x):
    a = x[0] > 0 and x[1] < 0
    b = x[0] < 0 or not x[2] > 1
    return x * (1.0 if a and not b else -2.0), 0 < x[3] <= 1 < x[2], x[0] or x[1], x[0] in (0.5, 2)


def writes_in_arms(x):
    if x[0] > 0:
        x[1:] += x[:-1]
    else:
        x[0] = 7


def aliases_through_a_branch(x):
    other = np.ones(len(x))
    chosen = x if x[0] > 0 else other
    chosen[3] = 100
    other[4] = -5
    return chosen.copy(), other


def shares_new_array(x):
    if x[0] > 0:
        temporary = x * 2
        x = temporary
    x[0] = 5
    return x.sum()


def set_in_one_arm(x):
    if x[0] > 0:
        y = x[1]
    z = 0.0
    if x[0] > 0:
        z = y
    return z + x[2]


def short_circuit_protects_index(x):
    i = int(x[0] * 100)
    return x[i] if 0 <= i < len(x) and x[i] < 10 else x[0]


def recursion(x, depth=3):
    if depth == 0 or x[depth] > 1:
        return x[depth]
    return recursion(x * 1.5, depth - 1) + 1


def transposes_sometimes(x):
    square = x[:9].reshape(3, 3)
    return (square.T if x[0] > 0 else square[::-1])[0] * 2


BRANCHES = [
    transposes_sometimes,
    if_else,
    early_return,
    boolean_operators,
    writes_in_arms,
    aliases_through_a_branch,
    shares_new_array,
    set_in_one_arm,
    short_circuit_protects_index,
    recursion,
]


def accumulates(x):
    total = 0
    for value in x:
        total += value * value
    return total


def accumulates_vectors(x):
    total = 0
    for i in range(20):
        total = total + np.sin(x * i)
    return total


def recurrence(x):
    for i in range(1, len(x)):
        x[i] += 0.5 * x[i - 1]
    return x.sum()


def backwards_with_step(x):
    y = np.zeros(40)
    for i in range(35, 2, -3):
        y[i] = x[i % 12] * i
    return y.sum() * i


def triangle(x):
    a = np.zeros((12, 12))
    for i in range(12):
        for j in range(i):
            a[i, j] = a[i - 1, j] * 0.5 + x[i] * x[j]
    return a.sum()


def windows(x):
    y = np.empty(10)
    for i in range(10):
        y[i] = x[i : i + 3] @ x[:3]
    return y @ y


def enumerates_and_zips(x):
    total = 0.0
    for i, (a, b) in enumerate(zip(x, reversed(x)), 1):
        total += a * b / i
    for i, j in itertools.product(range(4), range(3)):
        total += x[i] * x[j + 4]
    return total


def swaps_buffers(x):
    u, v = x, np.zeros(len(x))
    for _ in range(11):
        v[1:-1] = 0.4 * (u[2:] + u[:-2])
        u, v = v, u
    return u @ u


def swaps_through_a_temporary(x):
    u, v = x, x * 2
    while u[5] ** 2 > 0.01:
        v[1:-1] = 0.4 * (u[2:] + u[:-2])
        spare = u
        u = v
        v = spare
    u[0] = 3
    return u @ v


def writes_and_rebinds(x):
    u = x
    for _ in range(10):
        u[0] = 1.0
        u = u + 0.1 * np.sin(u[::-1])
    return u.sum()


def fibonacci(x):
    a, b = x[0], x[1]
    for _ in range(15):
        a, b = b, 0.5 * (a + b)
    return a * b


def appends(x):
    states, sizes = [x], []
    for i in range(20):
        states.append(np.tanh(states[-1]) + 0.1 * states[i])
        sizes.append((states[-1].sum(), i))
    return np.stack(states).sum() + np.array([size * i for size, i in sizes]).sum()


def breaks_and_continues(x):
    total = 0.0
    for i in range(len(x)):
        if x[i] < 0:
            continue
        total += x[i] ** 2
        if total > 6:
            break
    else:
        total = -total
    return total * i


def returns_from_nested_loops(x):
    for i in range(12):
        for j in range(12):
            if x[i] * x[j] > 2.5 + 2 * x[0]:
                return x[i] * j
    return x[0]


def while_true(x):
    y, steps = abs(x[2]) + 1, 0
    while True:
        new = (y + 2 / y) / 2
        steps += 1
        if abs(new - y) < 1e-3:
            break
        y = new
    return y * steps


def starts_from_none(x):
    best, previous = None, None
    for value in x:
        if best is None or value > best:
            best = value
        if previous is not None:
            best = best + 0.1 * previous
        previous = value
    return best


def known_while(x):
    t = 0.0
    while t < 1:
        x = x + 0.01 * np.cos(x + t)
        t += 0.01
    return x.sum()


def counts_for_a_shape(x):
    count = 0
    for i in range(30):
        count += i % 2
        x = np.sin(x)
    return (np.ones(count) * x[0]).sum()


def indexes_a_list_of_numbers(x):
    weights = [0.1 * n for n in range(12)]
    total = 0.0
    for i in range(12):
        total = total * x[i] + weights[i]
    return total


def rebinds_a_dict(x):
    state = {"position": x, "velocity": np.zeros(12)}
    for _ in range(10):
        pull = -np.sin(state["position"])
        state = {"position": state["position"] + state["velocity"], "velocity": 0.1 * pull}
    return state["position"].sum()


@dataclass
class Spring:
    position: np.ndarray
    time: float = 0.0

    def step(self):
        self.position = self.position - 0.1 * np.sin(self.position)
        self.time += 0.1


def changes_attributes(x):
    spring = Spring(x)
    for _ in range(15):
        spring.step()
        if spring.position[0] > 0.3:
            spring.position[1] *= 0.5
    return spring.position.sum() * spring.time


def nonlocal_state(x):
    total = 0.0

    def add(value):
        nonlocal total
        total += value**3

    for value in x:
        add(value)
    return total


def rows_are_views(x):
    a = np.outer(x, x[:3])
    for row in a:
        row /= np.sqrt(row @ row + 1)
    return a.sum()


def comprehensions(x):
    squares = [np.sin(x[i % 12] * i) for i in range(100)]
    triangle = sum(sum(x[j] * value for j in range(i)) for i, value in enumerate(x))
    return np.array(squares).sum() + sum(squares) + max(squares) + triangle + sorted(x)[3]


def sparse_steps(x):
    for _ in range(10):
        x = np.sin(DIFFERENCES @ x + x @ DIFFERENCES.tocsc() + DIFFERENCES.dot(x)) / 4
    return x.sum()


def takes_snapshots(x):
    snapshots, t, due = [x], 0.0, 0.25
    for n in range(50):
        x = np.sin(x) + 0.1
        t += 0.1
        if n % 7 == 0:
            snapshots.append(x)
        if t >= due:
            snapshots.append(x * t)
            due += 1.1
    return (np.array(snapshots).sum(1) * np.arange(len(snapshots))).sum()


BONDS = [(n % 12, (7 * n + 1) % 12) for n in range(40)]


def walks_pairs(x):
    energy = sum(np.sin(x[i] * x[j]) for i in range(12) for j in range(i) if x[j] > 0)
    for i, j in BONDS:
        energy += (x[i] - x[j]) ** 2 * i
    for a, b in itertools.combinations(x, 2):
        energy += np.cos(a - 2 * b)
    return energy


def counts_without_end(x):
    for n in itertools.count(1):
        x = x * 0.7
        if abs(x[0]) < 0.01:
            return x.sum() * n


class Attributes(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__


def keeps_attributes_as_items(x):
    state, spring = Attributes(position=x), Spring(1.0)
    for _ in range(10):
        corners = np.ndindex(2, 2)
        for i, j in corners if spring == Spring(1.0) else ():
            state.position = np.sin(state.position + i - j)
    return state.position.sum()


LOOPS = [
    keeps_attributes_as_items,
    walks_pairs,
    counts_without_end,
    takes_snapshots,
    comprehensions,
    sparse_steps,
    accumulates,
    accumulates_vectors,
    recurrence,
    backwards_with_step,
    triangle,
    windows,
    enumerates_and_zips,
    swaps_buffers,
    swaps_through_a_temporary,
    writes_and_rebinds,
    fibonacci,
    appends,
    breaks_and_continues,
    returns_from_nested_loops,
    while_true,
    starts_from_none,
    known_while,
    counts_for_a_shape,
    indexes_a_list_of_numbers,
    rebinds_a_dict,
    changes_attributes,
    nonlocal_state,
    rows_are_views,
]
