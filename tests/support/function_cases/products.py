import numpy as np

from support.function_cases import Case, booleans, complex_, integers, real


def shift_diagonal(x):
    np.einsum("ii->i", x)[:] += 1


def multiply_in_place(x, y):
    x @= y


def in_each_mode(function):
    return lambda x, y: [
        function(*pair, mode) for pair in ((x, y), (y, x)) for mode in ("full", "same", "valid")
    ]


CASES = [
    Case(np.matmul, real(2, 1, 3, 4), real(5, 4, 2)),
    Case(lambda x, v: (x @ v, v @ x.T, v @ v, np.linalg.matmul(x, x.T)), real(2, 3), real(3)),
    Case(multiply_in_place, real(2, 2), real(2, 2)),
    Case(multiply_in_place, integers(2, 2), real(2, 2), raises=TypeError),
    Case(
        lambda m, i: (m @ m, i @ i, np.einsum("ij,jk", m, m)),
        booleans(3, 3),
        integers(3, 3, high=99, dtype="b"),
    ),
    Case(lambda x, y: (x @ y, y @ x), real(2, 0), real(0, 2)),
    Case(
        lambda z, i: (
            np.dot(z, i),
            z.dot(2.0),
            np.outer(z, i),
            np.inner(z, z),
            np.inner(2, i),
            np.vdot(z, z * z),
        ),
        complex_(2, 3),
        integers(3),
    ),
    Case(np.dot, real(2, 2, 3), real(4, 3, 2)),
    Case(np.dot, real(2, 3), real(2), raises=ValueError),
    Case(
        lambda z, w: (np.vecdot(z, w), np.vecdot(z, z, axis=0, keepdims=True), np.vecdot(w, w)),
        complex_(2, 3),
        complex_(3),
    ),
    Case(
        lambda z, w: (np.matvec(z, w), np.vecmat(w, z.mT)),
        complex_(2, 4, 3),
        complex_(3),
        since="numpy 2.2",
    ),
    Case(
        lambda x, y: (
            np.tensordot(x, y, 1),
            np.tensordot(x, y, ([2, 0], [0, 1])),
            np.tensordot(y, y),
            np.tensordot(y, y, 0),
        ),
        real(2, 3, 4),
        real(4, 2),
    ),
    Case(lambda x: np.tensordot(x, x, 1), real(2, 3), raises=ValueError),
    Case(
        lambda x, y: (np.kron(x, y), np.kron(y, x), np.kron(x, x), np.kron(2, y)),
        real(2, 3),
        real(2),
    ),
    Case(
        lambda x, y: (np.cross(x, y), np.cross(y, x[0]), np.cross(x.T, x.T**2, axis=0)),
        real(2, 3),
        real(3),
    ),
    Case(np.cross, real(4), real(4), raises=ValueError),
    Case(
        lambda x: [
            np.einsum(s, x) for s in ("iij", "iji->ij", "kji", "...i->...", "ijk->", "iii->i")
        ],
        real(3, 3, 3),
    ),
    Case(
        lambda x, y: [
            np.einsum(s, x, y)
            for s in ("bij,kj->kib", "...j,...j", "aib,ij->a", "abc,de", "bij,ij->jbi")
        ],
        real(2, 3, 4),
        complex_(3, 4),
    ),
    Case(
        lambda x, y: (
            np.einsum("ij,ij->i", x, y),
            np.einsum("ij,ij->j", x, y),
            np.einsum(",ij", 2.0, y),
        ),
        real(2, 1),
        real(2, 3),
    ),
    Case(
        lambda a, b, v: np.einsum("ij,jk,kl,l,i->i", a, b, a, b[:, 0], v, optimize=True),
        real(2, 3),
        real(3, 2),
        real(2),
    ),
    Case(lambda x, y: np.einsum(x, [0, 1], x, [..., 1], [..., 0], out=y), real(2, 3), real(2, 2)),
    Case(lambda x: np.einsum_path("ij,jk,kl", x, x, x)[0], real(2, 2)),
    Case(shift_diagonal, real(3, 3)),
    Case(lambda x: np.einsum("ij,ij", x, x.T), real(2, 3), raises=ValueError),
    Case(lambda x: np.einsum("i->j", x), real(2), raises=ValueError),
    Case(in_each_mode(np.convolve), real(7), real(4)),
    Case(in_each_mode(np.correlate), complex_(5), complex_(2)),
    Case(lambda x, y: (np.convolve(x, y, "same"), np.correlate(x, x)), real(40), real(35)),
    Case(np.convolve, integers(4), np.array([1, np.inf])),
    Case(
        lambda p, x: (
            np.polyval(p, x),
            np.polyval([1, 2], x[0]),
            np.polyval(p, 2),
            np.poly1d([1, 0, 2])(x),
        ),
        real(4),
        real(3),
    ),
    Case(lambda x: (np.vander(x), np.vander(x, 4, True), np.vander(x, 0), np.poly(x)), real(3)),
    Case(
        lambda p, q: (
            np.polyadd(p, q),
            np.polysub(q, p),
            np.polymul(p, q),
            np.polymul([0, 1, 2], p),
            np.polydiv(p, q),
            np.polydiv(q, p),
        ),
        real(5),
        real(3) + 2,
    ),
    Case(lambda p: (np.trim_zeros(p), np.poly1d(p)(p), np.trim_zeros(p * [1, 1, 0], "f")), real(3)),
    Case(np.trim_zeros, np.array([1, 0]), untraced=True),
    Case(np.polymul, np.array([0.0, 1]), real(2), untraced=True),
    Case(
        lambda p: (np.polyder(p), np.polyder(p, 5), np.polyint(p), np.polyint(p, 2, [1, 2])),
        real(4),
    ),
]
