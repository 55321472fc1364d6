import numpy as np
from numpy import linalg as la
from numpy.linalg import LinAlgError

from support.function_cases import Case, complex_, integers, real


def dominant(a):
    """Well conditioned, positive definite in either triangle, and with its spectrum spread."""
    return a + np.diag(np.arange(4, 4 + 3 * a.shape[-1], 3)).astype(a.dtype)


def norms(x, orders, **options):
    return [la.norm(x, order, **options) for order in orders]


def eig(a):
    w, v = la.eig(a)
    return w + 0j, v + 0j


def on_empty(a, none, flat):
    square = la.inv(a), la.det(a), la.slogdet(a), la.cholesky(a), la.eigh(a), la.solve(a, a)
    stacked = la.inv(none), la.det(none), la.eigvalsh(none), la.svd(none), la.qr(none)
    return square, stacked, la.pinv(flat), la.qr(flat, "complete"), la.svd(flat), la.norm(flat)


def in_single_precision(a):
    return la.inv(a), la.det(a), la.slogdet(a), la.cholesky(a), la.eigvalsh(a), la.svdvals(a)


NAN = np.full((3, 3), np.nan)
CASES = [
    Case(la.solve, dominant(real(2, 3, 3)), real(3)),
    Case(la.solve, dominant(complex_(3, 3)), real(2, 3, 2)),
    Case(la.solve, dominant(integers(2, 1, 2, 2)), real(3, 2, 1, dtype=np.float32)),
    Case(la.solve, np.ones((2, 2)), real(2), raises=LinAlgError),
    Case(la.solve, real(2, 2), real(3), raises=ValueError),
    Case(la.inv, dominant(complex_(2, 2, 2))),
    Case(la.inv, real(2, 3), raises=LinAlgError),
    Case(la.inv, real(2, 2, dtype=np.float16), raises=TypeError),
    Case(lambda a: [la.det(a[..., :n, :n]) for n in (1, 2, 3)], real(2, 3, 3)),
    Case(la.det, complex_(4, 4)),
    Case(lambda a: (la.slogdet(a), la.slogdet(a[0]).sign), dominant(real(2, 3, 3))[:, ::-1]),
    Case(lambda a: (la.slogdet(a), la.det(a)), np.ones((3, 3)), smooth=False),
    Case(lambda a: (la.cholesky(a), la.cholesky(a, upper=True)), dominant(complex_(2, 3, 3))),
    Case(la.cholesky, np.diag([4.0, -9.0]), raises=LinAlgError),
    Case(lambda a: la.cholesky(a)[1], NAN[:2, :2], smooth=False),
    Case(lambda a: (la.qr(a), la.qr(a.T, "r")), complex_(3, 2)),
    Case(lambda a: la.qr(a, mode="complete"), real(2, 3, 2)),
    Case(lambda a: la.qr(a, "raw"), real(2, 2), untraced=True),
    Case(lambda a: la.eigh(a, "U"), dominant(complex_(3, 3))),
    Case(lambda a: (la.eigh(a).eigenvectors, la.eigvalsh(a, "u")), dominant(real(2, 3, 3))),
    Case(la.eigvalsh, NAN, raises=LinAlgError),
    Case(eig, dominant(real(3, 3)) + [[0, 4, 0], [-4, 0, 0], [0, 0, 0]]),
    Case(la.eigvals, dominant(complex_(2, 2, 2))),
    Case(la.eigvals, NAN, raises=LinAlgError),
    Case(la.svd, real(2, 2, 3)),
    Case(lambda a: la.svd(a, full_matrices=False), complex_(4, 2)),
    Case(lambda a: [la.svd(a, True, uv, True) for uv in (0, 1)], dominant(real(3, 3)) * [1, -1, 1]),
    Case(la.svdvals, complex_(2, 3)),
    Case(la.svd, NAN, raises=LinAlgError),
    Case(lambda a: (la.pinv(a), la.pinv(a.T, rtol=None)), complex_(3, 2) + np.eye(3, 2)),
    Case(lambda a: la.pinv(a, 0.55), dominant(real(2, 3, 3)) / 9),
    Case(lambda a: la.pinv(a, hermitian=True), dominant(real(2, 2))),
    Case(lambda u, v: la.pinv(np.outer(u, v), rtol=None), real(3) + 2, real(2) + 2),
    Case(la.lstsq, real(4, 2) + np.eye(4, 2), complex_(4)),
    Case(lambda a, b: la.lstsq(a, b, rcond=-1), real(2, 3) + np.eye(2, 3), real(2, 2)),
    Case(lambda a, b: la.lstsq(a, b)[::2], np.ones((3, 2)), real(3), smooth=False),
    Case(la.lstsq, real(4, 2), real(3), raises=LinAlgError),
    Case(lambda x, y: np.polyfit(x, y, 2), np.linspace(-1, 2, 5), real(5, 2)),
    Case(lambda x, y, w: np.polyfit(x, y, 1, w=w, cov=True), np.arange(4.0), real(4), real(4) + 2),
    Case(lambda x, y: np.polyfit(x, y, 1, full=True), np.arange(3), real(3)),
    Case(lambda a: [la.matrix_rank(a), la.matrix_rank(a, 2.5)], np.ones((2, 2, 2)), smooth=False),
    Case(lambda a: [la.matrix_rank(a, rtol=0.5), la.matrix_rank(a[0])], np.diag([1, 3])),
    Case(lambda x: norms(x, [None, 0, 1, 2, 3, -1, 0.5, np.inf, -np.inf]), complex_(4)),
    Case(lambda x: norms(x, ["fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]), real(3, 2)),
    Case(lambda x: norms(x, [None, 1, 2], axis=(2, 0), keepdims=True), real(2, 2, 3)),
    Case(lambda x: (la.norm(x), la.norm(x, 1, 1), la.norm(x, keepdims=True)), integers(2, 3, 2)),
    Case(lambda x: la.norm(x, "fro"), real(3), raises=ValueError),
    Case(lambda x: la.norm(x, 2), real(2, 2, 2), raises=ValueError),
    Case(lambda x: (la.vector_norm(x, axis=(0, 2), ord=3), la.matrix_norm(x)), real(2, 3, 2)),
    Case(lambda a: [la.cond(a, p) for p in (None, -2, 1, "fro")], dominant(real(2, 2))),
    Case(lambda a: [la.cond(a), la.cond(a, 1)], np.zeros((2, 2, 2)), smooth=False),
    Case(lambda a: [la.matrix_power(a, n) for n in (0, 1, 5, -2)], dominant(real(2, 2, 2)) / 5),
    Case(lambda a: la.matrix_power(a, 6), integers(2, 2)),
    Case(lambda *xs: la.multi_dot(xs), real(3), real(3, 4), complex_(4, 2), real(2, 5)),
    Case(lambda *xs: la.multi_dot(xs), real(2, 3), real(3)),
    Case(la.tensorinv, dominant(real(4, 4)).reshape(2, 2, 4)),
    Case(
        lambda a, b: la.tensorsolve(a, b, (0,)), dominant(real(4, 4)).reshape(4, 2, 2), real(2, 2)
    ),
    Case(la.outer, real(2), complex_(3)),
    Case(la.cross, real(2, 3), real(3)),
    Case(la.cross, real(2), real(2), raises=ValueError),
    Case(lambda a, b: (la.tensordot(a, b, axes=1), la.vecdot(a, b)), complex_(2, 3), real(3)),
    Case(lambda a: (la.trace(a, offset=1), la.diagonal(a)), real(2, 3, 3)),
    Case(in_single_precision, dominant(complex_(3, 3, dtype=np.complex64)), smooth=False),
    Case(on_empty, real(0, 0), real(0, 2, 2), real(2, 0)),
]
