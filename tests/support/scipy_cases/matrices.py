import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
import scipy.sparse.linalg as sl

from support.scipy_cases import cases_of

CASES = []
sparse = cases_of("sparse", CASES)
ROWS, COLUMNS = np.array([0, 1, 2, 2, 0, 1]), np.array([0, 1, 2, 0, 0, 2])
FIXED = sp.random_array((3, 3), density=0.7, rng=0, format="csr")


def triplets(p, kind=sp.csr_array):
    return kind((np.tile(p, 2) ** 2, (ROWS, COLUMNS)), shape=(3, 3))


def chain(p, n=12):
    return sp.diags_array(
        [-p[0], 2 + p[1] * np.linspace(1, 2, n), -p[0]],
        offsets=[-1, 0, 1],
        shape=(n, n),
        format="csc",
    )


sparse(
    "csr_array csc_array coo_array",
    lambda p: sum(
        triplets(p, kind).toarray() for kind in (sp.csr_array, sp.csc_array, sp.coo_array)
    ),
    deep=True,
)
sparse(
    "csr_matrix csc_matrix coo_matrix",
    lambda p: (
        triplets(p, sp.csr_matrix) * p
        + p * triplets(p, sp.coo_matrix).T.tocsc()
        + sp.csc_matrix(np.outer(p, p)).dot(p)
    ),
)
sparse(
    "csr_array",
    lambda p: (
        triplets(p) @ triplets(p).T - 2 * FIXED + FIXED.multiply(triplets(p)) / p[0]
    ).toarray(),
)
sparse(
    "csr_array",
    lambda p: (
        chain(p).tocsr()[[1, 4, 5]][:, 2:7].sum(0)
        + chain(p).diagonal(1)[:5]
        + chain(p)[3, 3]
        + chain(p).power(2).mean()
    ),
)
sparse(
    "csr_matrix",
    lambda p: np.asarray(
        triplets(p, sp.csr_matrix).sum(1) + (triplets(p, sp.csr_matrix) ** 2).todense()
    ),
)
sparse(
    "csr_array",
    lambda p: (
        sp.csr_array((p, [2, 0, 1], [0, 2, 3])).multiply(p).sqrt().tocsr().sorted_indices().data
        + FIXED @ p * (p[0] * FIXED).trace()
    ),
)
sparse(
    "diags diags_array spdiags dia_array",
    lambda p: (
        sp.diags([p[0], p], [1, 0], (3, 3))
        + sp.spdiags(p, -1, 3, 3)
        + sp.dia_array((p[None], [2]), (3, 3))
    ).toarray(),
)
sparse(
    "kron kronsum",
    lambda p: (sp.kron(triplets(p), FIXED) + sp.kronsum(triplets(p), sp.eye_array(3))).toarray(),
)
sparse(
    "bmat block_array block_diag hstack vstack",
    lambda p: (
        sp.bmat([[triplets(p), None], [FIXED, np.diag(p)]])
        + sp.block_array([[None, FIXED], [triplets(p), None]])
        + sp.block_diag([FIXED, triplets(p)])
        + sp.hstack([sp.vstack([triplets(p), FIXED])] * 2)
    ).toarray(),
)
sparse("tril triu", lambda p: (sp.tril(chain(p), -1) - sp.triu(chain(p))).toarray())


@sparse("lil_matrix lil_array dok_array")
def written_items(p):
    a, b, c = sp.lil_matrix((12, 12)), sp.dok_array((12, 12)), sp.lil_array(chain(p))
    for n in range(11):
        a[n, n] += p[n % 3]
        a[n : n + 2, n : n + 2] += p[0] * np.array([[1, -1], [-1, 1]])
        b[n, 0] = p[1] ** n
    a[0, :] = 0
    c.setdiag(p, 2)
    return (a.tocsr() + b + c).toarray()


solving = cases_of("sparse.linalg", CASES)
LOAD = np.cos(np.arange(12))
FACTORS = sl.splu(chain([1, 1]))


def skewed(p):
    return (chain(p) + p[2] * sp.eye_array(12, k=2)).tocsc()


def krylov(solve, make=skewed, **options):
    return lambda p: solve(make(p), LOAD * p[2], rtol=1e-12, **options)[0]


def as_operator(p):
    return sl.LinearOperator((12, 12), lambda v: (3 + p[0]) * v - p[1] * np.roll(v, 1), dtype=float)


solving("spsolve", lambda p: sl.spsolve(skewed(p), LOAD * p[2]), deep=True)
solving("spsolve", lambda p: abs(sl.spsolve(skewed(p) + 1j * chain(p[::-1]), np.outer(LOAD, p))))
solving(
    "splu factorized",
    lambda p: (
        sl.splu(skewed(p)).solve(LOAD, "T")
        + sl.factorized(chain(p))(LOAD)
        + FACTORS.solve(LOAD * p[0])
    ),
)
solving(
    "spsolve_triangular", lambda p: sl.spsolve_triangular(sp.tril(chain(p), format="csr"), LOAD)
)
solving("cg", krylov(sl.cg, chain), deep=True)
solving("minres", krylov(sl.minres, chain, shift=0.3))
solving(
    "gmres LinearOperator",
    krylov(sl.gmres, as_operator, M=sl.LinearOperator((12, 12), FACTORS.solve)),
)
solving(
    "bicgstab spilu",
    lambda p: sl.bicgstab(
        skewed(p), LOAD, rtol=1e-12, M=sl.LinearOperator((12, 12), sl.spilu(skewed(p)).solve)
    )[0],
)
solving(
    "bicg cgs qmr tfqmr lgmres gcrotmk",
    lambda p: sum(krylov(f)(p) for f in (sl.bicg, sl.cgs, sl.qmr, sl.tfqmr, sl.lgmres, sl.gcrotmk)),
)
solving("eigsh", lambda p: sl.eigsh(chain(p), 3, v0=LOAD, return_eigenvectors=False))
solving(
    "expm_multiply",
    lambda p: (
        sl.expm_multiply(-skewed(p), LOAD * p[0]) + sl.expm_multiply(-chain(p), LOAD, 0, p[1], 3)[1]
    ),
)


@solving("eigsh", deep=True)
def lowest_modes(p):
    values, vectors = sl.eigsh(chain(p), 2, sp.diags_array(2 + p[2] * LOAD), 0, v0=LOAD)
    return values + vectors**2


linalg = cases_of("linalg", CASES)
NOISE = np.random.default_rng(0).normal(size=(3, 3))


def general(p):
    return np.diag(p + 1) + 0.3 * p[0] * NOISE


def bands(p):
    return np.stack([p[0] * LOAD, 4 + p[1] * LOAD[::-1]])


linalg("sqrtm", lambda p: la.sqrtm(general(p)), deep=True)
linalg("logm", lambda p: la.logm(general(p)) + la.logm(p[0] * np.eye(3)))
linalg(
    "fractional_matrix_power",
    lambda p: (
        la.fractional_matrix_power(general(p), p[2]).real
        + la.fractional_matrix_power(general(p), -2)
    ),
)
linalg("cosm sinm", lambda p: la.cosm(general(p)) + la.sinm(general(p)))
linalg(
    "solve_sylvester",
    lambda p: la.solve_sylvester(general(p), general(p**2)[:2, :2], NOISE[:, :2] * p[0]),
    deep=True,
)
linalg(
    "solve_continuous_lyapunov solve_discrete_lyapunov",
    lambda p: (
        la.solve_continuous_lyapunov(general(p), np.diag(p))
        + la.solve_discrete_lyapunov(general(p) / 4, NOISE * p)
    ),
)
linalg(
    "solve_continuous_are",
    lambda p: la.solve_continuous_are(general(p), NOISE[:, :2], np.diag(p), np.eye(2) * p[0]),
)
linalg(
    "solve_discrete_are",
    lambda p: la.solve_discrete_are(general(p) / 2, NOISE[:, :2] * p[1], np.eye(3), np.diag(p[:2])),
)
linalg("solveh_banded", lambda p: la.solveh_banded(bands(p), LOAD * p[2]))
linalg(
    "cholesky_banded cho_solve_banded",
    lambda p: (
        la.cho_solve_banded((la.cholesky_banded(bands(p)), False), LOAD)
        + la.cholesky_banded(bands(p)[::-1], lower=True)
    ),
)
linalg(
    "eig_banded eigvals_banded",
    lambda p: la.eig_banded(bands(p))[1] ** 2 + la.eigvals_banded(bands(p)),
)
linalg(
    "eigh_tridiagonal eigvalsh_tridiagonal",
    lambda p: (
        la.eigh_tridiagonal(LOAD * p[0], p[1] + LOAD[1:], select="i", select_range=(0, 1))[1] ** 2
        + la.eigvalsh_tridiagonal(LOAD, p[2] * LOAD[1:])[0]
    ),
)
linalg(
    "solve_circulant solve_toeplitz",
    lambda p: la.solve_circulant(p, NOISE[0]) + la.solve_toeplitz((p, p**2), NOISE[1]),
)


linalg("eigh", lambda p: sum(la.eigh(general(p), np.diag(p), type=n)[1] ** 2 for n in (1, 2, 3)))
solving("norm", lambda p: sl.norm(sp.diags(p) @ sp.diags(p)))


@sparse("csr_array")
def shared_data(p):
    data = p * 1
    a = sp.csr_array((data, [0, 1, 0], [0, 2, 3]))
    b = a.T
    a *= 2
    data += 1
    return b.toarray()


class Stencil(sl.LinearOperator):
    def __init__(self, weights):
        super().__init__(float, (12, 12))
        self.weights = weights

    def _matvec(self, v):
        return (3 + self.weights[0]) * v - self.weights[1] * (np.roll(v, 1) + np.roll(v, -1))


solving("LinearOperator", krylov(sl.cg, Stencil))
