import numpy as np
from scipy import special as sc
from scipy import stats

from support.scipy_cases import cases_of

CASES = []
special = cases_of("special", CASES)


def each(names, use, **options):
    functions = [getattr(sc, name) for name in names.split()]
    special(names, lambda p: np.stack([np.asarray(use(f, p)) for f in functions]), **options)


each("jv yv iv kv", lambda f, p: f(p[1], 3 * p), deep=True)
each("ive kve jve yve struve modstruve", lambda f, p: f(p[1], 3 * p))
each("hankel1 hankel2 hankel1e hankel2e jv kv", lambda f, p: f(p[1], p + 1j * p[0]).imag)
each("y0 y1 k0 k1 k0e k1e", lambda f, p: f(p))
each(
    "yn kn expn spherical_jn spherical_yn spherical_in spherical_kn",
    lambda f, p: f(np.arange(3), p),
)
each("airy", lambda f, p: f(p - 1))
each("sici shichi fresnel", lambda f, p: f(p))
each("ellipk ellipe ellipkm1", lambda f, p: f(p - [0, 1, 0]))
each("ellipkinc ellipeinc elliprc owens_t", lambda f, p: f(3 * p, p[2]))
each("ellipj", lambda f, p: f(3 * p, p[2]))
each("elliprd elliprf elliprg voigt_profile hyp1f1", lambda f, p: f(*p))
each("elliprj hyp2f1", lambda f, p: f(*p, p[0] / 2))
each(
    "exp1 expi dawsn erfi spence wrightomega zeta",
    lambda f, p: f(9 * p if f is sc.dawsn else p + 1),
)
each("wofz erf erfc erfcx gamma loggamma digamma lambertw", lambda f, p: f(p + 1j * p[0]).imag)
each("hyp0f1 zeta", lambda f, p: f(p + 1, p[0]))
each("hyperu", lambda f, p: f(1.5, 0.3, p))
each(
    "eval_legendre eval_chebyt eval_chebyu eval_laguerre eval_hermite "
    "eval_hermitenorm eval_sh_legendre eval_sh_chebyt eval_sh_chebyu",
    lambda f, p: f(np.array([0, 1, 5]), p),
)
each("eval_gegenbauer eval_genlaguerre", lambda f, p: f(4, p[0], p))
each("eval_jacobi", lambda f, p: f(3, *p))
each(
    "gammainc gammaincc stdtr chdtr chdtrc",
    lambda f, p: f(p * [1, 30, 1], p[0] * np.array([1, 50, 0.01])),
    deep=True,
)
each("gammaincinv gammainccinv stdtrit chdtri", lambda f, p: f(3 * p, p[2]))
each("betainc betaincc betaincinv betainccinv fdtr fdtrc fdtri", lambda f, p: f(3 * p, p[1], p[2]))

family = cases_of("stats", CASES)


def continuous(name, count, **options):
    d = getattr(stats, name)

    def probabilities(p):
        shapes = 2 + p[:count]
        return np.stack(
            [
                d.cdf(p[2], *shapes, scale=p[1]),
                d.sf(p[2], *shapes),
                d.ppf(p[2], *shapes, loc=p[0]),
                d(*shapes).isf(p[2]),
            ]
        )

    family(name, probabilities, **options)


continuous("t", 1, deep=True)
for _name, _count in [
    ("beta", 2),
    ("gamma", 1),
    ("chi2", 1),
    ("f", 2),
    ("invgamma", 1),
    ("cauchy", 0),
    ("skewnorm", 1),
    ("invgauss", 1),
    ("nakagami", 1),
    ("ncx2", 2),
]:
    continuous(_name, _count)
family(
    "truncnorm",
    lambda p: stats.truncnorm.cdf(p[2], -p[0], p[1]) + stats.truncnorm.ppf(p[2], -p[0], p[1]),
)
family(
    "binom nbinom poisson",
    lambda p: (
        stats.binom.cdf(3, 9, p[2]) + stats.nbinom.sf(2, p[1], p[0]) + stats.poisson.cdf(2, p[0])
    ),
)
