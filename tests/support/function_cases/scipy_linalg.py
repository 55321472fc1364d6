import numpy as np
from scipy import linalg as sl

from support.function_cases import Case, complex_, integers, real
from support.function_cases.numpy_linalg import dominant

STRUCTURES = ["pos", "sym", "her", "lower triangular", "diagonal"]


def triangular_solves(a, b):
    options = [{}, {"trans": "T", "lower": True}, {"trans": 2, "unit_diagonal": True}]
    return [sl.solve_triangular(a, b, **each) for each in options]


def banded_solves(ab, b):
    return [sl.solve_banded((below, 2 - below), ab, b) for below in (1, 2)]


def lu_solves(a, b):
    factors = sl.lu_factor(a)
    return factors, [sl.lu_solve(factors, b, trans) for trans in range(3)]


def cholesky_solves(a, b):
    return [sl.cho_solve(sl.cho_factor(a, lower), b) for lower in (False, True)]


def eigh(a, b):
    """SciPy's vectors have other signs."""
    w, v = sl.eigh(a, b, lower=False, subset_by_index=[1, 2])
    return w, v * v, sl.eigvalsh(a)


def lstsq(a, b):
    x, residuals, rank, s = sl.lstsq(a, b)
    return x, residuals, np.add(rank, 0), s


def dtypes(a):
    return sl.inv(a), sl.solve(a, a), sl.det(a), sl.cholesky(a), sl.expm(a), sl.svdvals(a)


CASES = [
    Case(
        lambda a, b: (sl.solve(a, b), sl.solve(a, b, transposed=True)),
        dominant(real(3, 3)),
        real(3),
    ),
    Case(
        lambda a, b: [sl.solve(a, b, assume_a=kind) for kind in STRUCTURES],
        dominant(real(3, 3)),
        complex_(3, 2),
    ),
    Case(sl.solve, np.ones((2, 2)), real(2), raises=sl.LinAlgError),
    Case(sl.solve, np.eye(2), np.array([1, np.inf]), raises=ValueError, since="scipy 1.17"),
    Case(
        lambda a: (sl.inv(a), sl.det(a), sl.cholesky(a)),
        dominant(real(2, 3, 3)),
        since="scipy 1.16",
    ),
    Case(sl.cholesky, -np.eye(2), raises=sl.LinAlgError),
    Case(triangular_solves, dominant(complex_(3, 3)), real(3, 2)),
    Case(sl.solve_triangular, np.diag([1.0, 0]), real(2), raises=sl.LinAlgError),
    Case(lambda ab, b: sl.solve_banded((2, 1), ab, b), real(4, 5) + [[0], [5], [0], [0]], real(5)),
    Case(banded_solves, complex_(3, 6) + [[0], [2], [3]], real(6, 2)),
    Case(lambda ab, b: sl.solve_banded((1, 1), ab, b), np.tile([[1.0], [0], [2]], 4), real(4)),
    Case(lambda ab, b: sl.solve_banded((0, 1), ab, b), real(2, 3) + 2, real(3)),
    Case(banded_solves, np.zeros((3, 4)), real(4), raises=sl.LinAlgError),
    Case(cholesky_solves, dominant(complex_(3, 3)), real(3)),
    Case(lambda c, lower, b: sl.cho_solve((c, lower), b), dominant(real(2, 2)), np.False_, real(2)),
    Case(lu_solves, dominant(complex_(4, 4))[[2, 0, 3, 1]], real(4)),
    Case(lambda a: (sl.lu(a), sl.lu(a, permute_l=True)), dominant(real(3, 3))[[1, 2, 0]]),
    Case(lambda a: [sl.qr(a), sl.qr(a, mode="economic"), sl.qr(a, mode="r")], real(3, 2)),
    Case(lambda a: sl.qr(a, pivoting=True), real(3, 2), untraced=True),
    Case(lambda a: (sl.svd(a), sl.svdvals(a), sl.pinv(a, atol=1e-3)), dominant(real(2, 2))),
    Case(eigh, dominant(real(3, 3)), np.eye(3) + real(3, 3) / 9),
    Case(sl.eig, dominant(real(3, 3)) + [[0, 4, 0], [-4, 0, 0], [0, 0, 0]]),
    Case(sl.eigvals, dominant(real(2, 2))),
    Case(lstsq, real(4, 2) + np.eye(4, 2), real(4, 2)),
    Case(lambda a: (sl.norm(a, 2), sl.norm(a, 1) * sl.norm(a[0]) * a), real(2, 3)),
    Case(sl.expm, real(2, 3, 3) + [[[0, 9, 0], [-9, 0, 0], [0, 0, 0]], np.zeros((3, 3))]),
    Case(sl.expm, complex_(2, 2)),
    Case(sl.block_diag, real(2, 3), integers(2), np.float64(2)),
    Case(lambda c, r: (sl.toeplitz(c, r), sl.toeplitz(c), sl.circulant(c)), complex_(3), real(2)),
    Case(lambda c, r: (sl.hankel(c, r), sl.hankel(c)), real(3), real(4)),
    Case(lambda a: (sl.polar(a), sl.khatri_rao(a, a)), dominant(real(2, 2))),
    Case(sl.sqrtm, dominant(real(2, 2)), untraced=True),
    Case(sl.logm, dominant(real(2, 2)), untraced=True),
    Case(dtypes, np.array([[2, 1], [1, 3]], np.int8), tolerance=1e-6),
]
