import numpy as np

from support.function_cases import Case, booleans, complex_, integers, real, special


def smallest(x, k):
    parted, order = np.partition(x, k), np.argpartition(x, k)
    x.partition(k)
    x[:2].sort(), x[3:].sort()
    return parted[k], np.sort(parted[:2]), np.sort(order[:2])


CASES = [
    Case(
        lambda x: (np.sort(x), np.sort(x, 0), np.sort(x, None), np.argsort(x, 0), x.argsort(None)),
        real(3, 4),
    ),
    Case(lambda x: (np.sort(x), np.argsort(x, stable=True)), np.tile(special(), 2), smooth=False),
    Case(
        lambda z, i, m: (np.sort(z), np.sort_complex(i), np.argsort(m, kind="stable")),
        complex_(5).round() + 0j,
        integers(4, dtype="b"),
        booleans(6),
        smooth=False,
    ),
    Case(lambda x: x[:, ::2].sort(0), real(4, 3)),
    Case(lambda x: (np.sort(x), np.argsort(x, 0)), real(0, 2)),
    Case(
        lambda x, h, m: (np.sort(-x), np.sort(h), np.sort(m)),
        special("f"),
        special("e"),
        booleans(5),
    ),
    Case(np.sort, real(), raises=np.exceptions.AxisError),
    Case(smallest, real(6), np.int64(2)),
    Case(lambda x: np.partition(x, 3), real(3), raises=ValueError),
    Case(lambda i, x: (np.lexsort((x, i)), np.lexsort(np.stack([i, -i]))), integers(9), real(9)),
    Case(
        lambda t, x: (np.searchsorted(t, x), t.searchsorted(x, "right"), np.searchsorted(t, 1)),
        np.sort(special()),
        special(),
        smooth=False,
    ),
    Case(
        lambda t, i: (np.searchsorted(t, i), np.searchsorted(t, i, "right")),
        np.sort(integers(32, high=20)),
        np.arange(-1, 22),
    ),
    Case(lambda t, x: np.searchsorted(t, x, sorter=t.argsort()), real(21), real(2, 3)),
    Case(
        lambda i, t: (np.digitize(i, t), np.digitize(i, t[::-1]), np.digitize(i, t[::-1], True)),
        np.arange(6),
        np.array([1, 2, 4]),
    ),
    Case(np.digitize, real(2), np.array([1, 3, 2]), raises=ValueError),
    Case(
        lambda i, t: (np.isin(i, t), np.isin(i, t[:3], invert=True), np.isin(i[0], [])),
        np.arange(30),
        integers(20, high=25),
    ),
    Case(np.unique, integers(4), untraced=True),
    Case(lambda x: x[np.unique(np.zeros_like(x, int))], real(3)),
]
