import numpy as np
from scipy import special as sp

from support.function_cases import Case, complex_, integers, positive, real


def each_of(names):
    return lambda *xs: [getattr(sp, name)(*xs) for name in names.split()]


LINE = np.array([-2.3, -0.4, 0, 0.6, 1.7])
EDGES = np.array([-np.inf, -3, -1, -0.0, 0, 1, 2, np.inf, np.nan])
UNARY = (
    "erf erfc erfcx ndtr log_ndtr expit log_expit exprel i0e i1e rgamma logit ndtri erfinv erfcinv "
    "gamma gammaln gammasgn digamma entr"
)
PAIRS = np.meshgrid(*[[-1, 0, 0.5, np.nan]] * 2)
CASES = [
    Case(each_of("erf erfc ndtr expit log_expit exprel i0 i1 rgamma softplus"), LINE),
    Case(each_of("expm1 exp2 exp10 cosm1"), LINE),
    Case(each_of("erfcx log_ndtr"), np.array([-1.5, -1, 0, 2, 8, 30])),
    Case(sp.log_ndtr, np.array([-40, -11.4, -11.2])),
    Case(each_of("logit ndtri erfinv erfcinv entr log1p cbrt"), np.array([0.2, 0.5, 0.7])),
    Case(each_of("gamma gammaln gammasgn digamma i0e i1e"), np.array([-2.4, -0.5, 0.7, 1, 4])),
    Case(sp.polygamma, np.array([[0], [1], [2]]), np.array([-12.5, 0.8, 20])),
    Case(lambda x: (sp.multigammaln(x, 3), sp.factorial(x), sp.comb(x + 3, 2)), positive(2) + 1),
    Case(each_of("j0 j1"), np.array([-30, -3, 0, 0.5, 24.9, 25.1, 200])),
    Case(lambda x: (sp.iv([[0], [-2], [12]], x), sp.ive(3, x)), np.array([-2, 0.3, 5, 9])),
    Case(lambda x: sp.iv(0.5, x), positive(2), untraced=True),
    Case(lambda x: (sp.gammainc([0.5, 1, 30], x), sp.gammaincc(2, x)), np.array([0.4, 3, 28])),
    Case(lambda x: each_of("chdtr chdtrc pdtr pdtrc")(3, x), np.array([0.4, 3, 28])),
    Case(sp.poch, np.array([-2.5, 0.7, 3, 1e6]), np.array([0.8, 0.5, 2, 0.5])),
    Case(sp.poch, *np.meshgrid([-3, -1, 0, 2.5], [-2, 0, 0.5, 2]), smooth=False),
    Case(lambda x: sp.multigammaln(x, 3), positive(2), raises=ValueError, since="scipy 1.17"),
    Case(each_of("beta betaln binom"), np.array([-1.5, 0.7, 2, 50]), np.array([0.8, 0.7, 1, 1.5])),
    Case(each_of("xlogy xlog1py boxcox boxcox1p"), np.array([0.5, 1, 2]), positive(3)),
    Case(lambda x, y: (sp.xlogy(x, y), sp.boxcox(y, x)), np.zeros(2), positive(2)),
    Case(each_of("rel_entr kl_div"), positive(3), positive(3)),
    Case(each_of("huber pseudo_huber"), positive(5), LINE * [1, 3, 1, 3, 1]),
    Case(each_of("softmax log_softmax logsumexp"), real(2, 3) + [700, 700, 0]),
    Case(lambda x: (sp.softmax(x, 0), sp.log_softmax(x, axis=-1)), real(2, 3)),
    Case(lambda x, b: sp.logsumexp(x, 1, b, True, True), real(2, 3), np.array([-3.0, 0, 0.2])),
    Case(sp.logsumexp, complex_(3)),
    Case(
        lambda x: sp.logsumexp(x, 1), np.stack([EDGES[:2], EDGES[[0, 0]], EDGES[6:8]]), smooth=False
    ),
    Case(lambda x, n: (sp.logsumexp(x), sp.logsumexp(n), sp.logsumexp(n[0])), real(0), integers(2)),
    Case(each_of(UNARY), EDGES, smooth=False),
    Case(each_of("xlogy xlog1py rel_entr kl_div gammainc gammaincc"), *PAIRS, smooth=False),
    Case(each_of("erf gammaln expit i0 log_ndtr"), positive(3, dtype=np.float32), smooth=False),
    Case(lambda n, k: (sp.comb(n, k), sp.factorial(k), sp.erf(n)), np.int64(5), np.arange(-1, 8)),
    Case(sp.erf, complex_(2), untraced=True),
]
