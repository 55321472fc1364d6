import numpy as np
from scipy import stats

from support.function_cases import Case, integers, positive, real
from support.function_cases.numpy_linalg import dominant

CONTINUOUS, DISCRETE = "pdf logpdf cdf logcdf sf logsf", "pmf logpmf cdf logcdf sf logsf"
POINTS = np.array([-np.inf, -1, 0, 0.5, 1, 3, np.inf, np.nan])
PRIOR, COUNTS = stats.lognorm(0.5, scale=2), stats.geom(0.3)
CLOUD = stats.multivariate_normal([0, 1], [[2, 0.5], [0.5, 1]])


def each_of(names, distribution):
    return lambda *xs: [getattr(distribution, name)(*xs) for name in names.split()]


def censored_likelihood(y, mu, sigma):
    seen = y < 0.3
    noise = stats.norm(scale=sigma)
    return stats.norm.logpdf(y[seen], mu[seen], sigma).sum() + noise.logsf(0.3 - mu[~seen]).sum()


def cloud(x, mean, cov):
    return stats.multivariate_normal.logpdf(x, mean, cov), stats.multivariate_normal(mean).pdf(x[0])


CASES = [
    Case(each_of(CONTINUOUS, stats.norm), real(2, 1), real(3), 1.5),
    Case(each_of(CONTINUOUS, stats.expon), POINTS, 0.0, np.array([[1.0], [-1]]), smooth=False),
    Case(each_of("ppf isf", stats.uniform), POINTS, 2, 3, smooth=False),
    Case(each_of(DISCRETE, stats.geom), POINTS[:-2], np.array([[0.3], [2]]), smooth=False),
    Case(each_of(CONTINUOUS + " ppf isf", PRIOR), positive(2)),
    Case(each_of(DISCRETE, COUNTS), integers(3)),
    Case(each_of("pdf logpdf", stats.beta), np.array([-1, 0.3, 2]), 2.0, positive(3)),
    Case(each_of("pmf logpmf cdf sf", stats.poisson), integers(3), positive(3)),
    Case(lambda x, df: (stats.t.logpdf(x=x, df=df), stats.t(3).logpdf(x)), real(2), 4.5),
    Case(lambda x, s: stats.chi2.cdf(x, 3, scale=s), positive(2), 2.0),
    Case(censored_likelihood, np.array([0.1, 0.9, -1]), real(3), 0.7),
    Case(lambda x, s: x * stats.norm(0, s).std(), real(2), 2.0, smooth=False),
    Case(lambda x: stats.t.cdf(x, 3), real(2), untraced=True),
    Case(cloud, real(2, 1, 3), real(3), dominant(real(3, 3))),
    Case(lambda x: (CLOUD.logpdf(x), CLOUD.pdf(x), stats.multivariate_normal.pdf(x)), real(2)),
    Case(cloud, real(1, 2), real(2), -np.eye(2), raises=ValueError),
    Case(cloud, real(1, 2), real(2), np.ones((2, 2)), raises=np.linalg.LinAlgError),
]
