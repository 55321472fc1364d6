import numpy as np

from support.function_cases import Case, real


def huber(x, delta=0.5):
    if abs(x) < delta:
        return x * x / 2
    return delta * (abs(x) - delta / 2)


def center(row):
    row -= row.mean()
    return row[0]


@np.vectorize(signature="(n),(n)->(),(n)")
def dot_and_sum(a, b):
    return a @ b, a + b


HUBER = np.vectorize(huber)
POLYVAL = np.vectorize(np.polyval, excluded={0})

CASES = [
    Case(
        lambda x: (np.apply_along_axis(np.outer, 1, x, x[0, 0]), np.apply_along_axis(np.sum, 0, x)),
        real(4, 2, 3),
    ),
    Case(lambda x: np.apply_along_axis(center, 0, x), real(3, 12)),
    Case(lambda x: np.apply_along_axis(np.sum, 1, x), real(0, 2), raises=ValueError),
    Case(lambda x: np.apply_over_axes(np.sum, x * x, [0, -1]), real(2, 3, 2)),
    Case(lambda x: np.fromfunction(lambda i, j: x[i] * j, (2, 3), dtype=int), real(2)),
    Case(
        lambda x: np.piecewise(x, [x < -0.3, x > 0.3], [lambda y: y - y.mean(), np.sqrt, 2.0]),
        real(3, 4),
    ),
    Case(
        lambda x: (
            np.piecewise(x, x > 0, [np.log]),
            np.piecewise(x[0], [x[0] < 0, x[0] >= 0], [-1, 1]),
        ),
        real(4),
    ),
    Case(
        lambda x: (HUBER(x), HUBER(x[0], delta=x[:, :1] ** 2), HUBER(x[0, 0]), POLYVAL(x[0], x[1])),
        real(3, 4),
    ),
    Case(
        lambda x: (HUBER(x), np.vectorize(huber, "d")(x), np.vectorize(huber, "d")(x[:0])),
        real(2, dtype="f"),
    ),
    Case(lambda x, y: dot_and_sum(x, y), real(2, 5, 3), real(3)),
    Case(lambda x: [x[place] * value for place, value in np.ndenumerate(x)], real(2, 2)),
]
