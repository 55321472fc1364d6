import numpy as np
from numpy.lib.stride_tricks import as_strided

from support.function_cases import Case, integers, positive, real

SCALAR_TYPES = sorted({np.dtype(code).type for code in "?bBhHiIlLqQefdFD"}, key=repr)


def filled(x):
    buffers = [np.zeros(2), np.ones((2, 2), order="F"), np.empty(2), np.ndarray(2), np.eye(2, 3, 1)]
    for buffer in [*buffers, np.identity(2), np.tri(2)]:
        buffer[..., :2] = x
    return buffers


def assign(x, key, value):
    x[key] = value


def doubled_diagonal(x):
    as_strided(x, (3,), (sum(x.strides),))[:] *= 2


CASES = [
    Case(
        lambda x: (
            np.zeros_like(x),
            np.ones_like(x, int),
            np.full_like(x, x[0], shape=(2, 2)),
            np.empty_like(x).shape,
        ),
        real(2),
    ),
    Case(
        lambda a, b: (
            np.linspace(a, b, 5),
            np.linspace(a, 1, 4, False, True),
            np.linspace(a, b, 3, axis=-1),
            np.linspace(0, a, 1),
            np.linspace(0, a, 0),
        ),
        0.3,
        real(2),
    ),
    Case(
        lambda a: (np.linspace(0, a, 50, dtype=int), np.linspace(a.astype("f"), 1, 3)), np.int64(49)
    ),
    Case(
        lambda a, b: (
            np.logspace(a, b, 4),
            np.logspace(0, 1, 3, base=b),
            np.geomspace(a, b, 4),
            np.geomspace(-a, -9, 3, False),
        ),
        0.3,
        positive(2),
    ),
    Case(lambda a: np.geomspace(a, 1), np.float64(0), raises=ValueError),
    Case(
        lambda x, y: (
            np.meshgrid(x, y),
            np.meshgrid(x, y, x, indexing="ij"),
            np.meshgrid(x, y, sparse=True),
            np.meshgrid(x),
        ),
        real(2),
        real(3),
    ),
    Case(filled, real(2)),
    Case(
        lambda x: (
            np.full((2, 2), x),
            np.full(2, x[0] * 9, int),
            x @ np.indices((2, 2)),
            np.indices((2, 1), sparse=True),
        ),
        real(2),
    ),
    Case(
        lambda x: (
            np.array(x),
            np.array([[x[0], 1], x]),
            np.asarray(x),
            np.asanyarray(x, complex),
            np.array(x[0], ndmin=2),
            np.asarray_chkfinite(x),
        ),
        real(2),
    ),
    Case(lambda x: np.array([[x[0], 10**30], (1, True)], float), real(2)),
    Case(lambda i: np.array([i[0], 300], np.int8), integers(2), raises=OverflowError),
    Case(lambda x: np.array([x[0], 1j], float), real(2), raises=TypeError),
    Case(assign, integers(2), 0, np.float64(-2.7), smooth=False),
    Case(assign, integers(2), 0, np.float64("nan"), raises=ValueError),
    Case(assign, integers(2), 0, np.inf, raises=OverflowError),
    Case(assign, integers(2, dtype="b"), 0, np.int64(300), raises=OverflowError),
    Case(lambda i: assign(i, ..., [1, 300]), integers(2, dtype="b"), raises=OverflowError),
    Case(lambda x: np.array([x, x[0]]), real(2), raises=ValueError),
    Case(
        lambda x: [(f(x), f(x.T), f(x[0, 0])) for f in (np.ascontiguousarray, np.asfortranarray)],
        real(2, 3),
    ),
    Case(
        lambda x: (
            np.require(x, None, "CW"),
            np.require(x, complex, ["F"]),
            np.require(x, None, "O"),
        ),
        real(2, 3),
    ),
    Case(lambda x: (np.fromiter((y * y for y in x), float), np.fromiter(x, complex, 2)), real(3)),
    Case(lambda i: [(kind(i[0]), kind(i)) for kind in SCALAR_TYPES], integers(2)),
    Case(
        lambda i: (
            np.arange(i, i + 3),
            np.arange(i + 4, i - 1, -2),
            np.arange(i, i + 2, dtype=float),
        ),
        np.int64(5),
    ),
    Case(lambda a, h: (np.arange(a), np.arange(0, a, h), np.arange(h, a, 0.75)), 2.5, 0.4),
    Case(np.arange, np.float64(3), untraced=True),
    Case(
        lambda x: (as_strided(x, (3, 2), x.strides * 2), as_strided(x[::2], (2, 2), (16, 16))),
        real(6),
    ),
    Case(doubled_diagonal, real(3, 3)),
    Case(lambda x: as_strided(x[:2], (3,), x.strides), real(4), refused=True),
]
