import numpy as np

from support.function_cases import (
    Case,
    booleans,
    complex_,
    integers,
    positive,
    real,
    special,
    with_nan,
)

METHODS = (
    "linear lower higher nearest midpoint inverted_cdf averaged_inverted_cdf closest_observation "
    "interpolated_inverted_cdf hazen weibull median_unbiased normal_unbiased"
).split()


def each_of(*functions, **options):
    return lambda *arguments: tuple(function(*arguments, **options) for function in functions)


PLAIN = (np.sum, np.prod, np.mean, np.var, np.std)
EXTREMES = (np.max, np.amax, np.min, np.amin, np.ptp, np.median)
SKIPPING = (
    np.nansum,
    np.nanprod,
    np.nanmean,
    np.nanvar,
    np.nanstd,
    np.nanmax,
    np.nanmin,
    np.nanmedian,
)
FINDERS = (np.argmax, np.argmin, np.nanargmax, np.nanargmin)
LARGE_WITH_NAN = np.where(np.arange(9000) == 4321, np.nan, real(9000))

CASES = [
    Case(each_of(*PLAIN, *EXTREMES, *FINDERS), real(2, 3)),
    Case(each_of(*PLAIN, *EXTREMES, axis=(2, 0), keepdims=True), real(2, 3, 2)),
    Case(each_of(*PLAIN, *EXTREMES, *FINDERS, np.all, np.any, axis=-1), integers(2, 3, dtype="b")),
    Case(each_of(*PLAIN, *EXTREMES, *FINDERS[:2], axis=0), complex_(3, 2)),
    Case(each_of(*PLAIN, *EXTREMES, *SKIPPING), real(5, dtype="e"), smooth=False),
    Case(
        each_of(*PLAIN, np.max, np.argmax, np.count_nonzero, np.cumsum),
        booleans(5),
        since="numpy 2.3",
    ),
    Case(each_of(*PLAIN, *EXTREMES, *FINDERS, np.cumsum), real(), smooth=False),
    Case(each_of(*PLAIN, np.median, np.all, np.any, np.cumprod, axis=0), real(0, 2)),
    Case(each_of(np.max, np.min, np.argmax, np.argmin, np.median), LARGE_WITH_NAN, smooth=False),
    Case(each_of(np.max, np.min), LARGE_WITH_NAN.astype("f"), smooth=False),
    Case(lambda x: (np.maximum(x, 0).sum(), np.minimum(0, x).sum()), LARGE_WITH_NAN, smooth=False),
    Case(each_of(*FINDERS, keepdims=True), special().reshape(2, 5), smooth=False),
    Case(each_of(*SKIPPING, np.nancumsum, np.nancumprod, *FINDERS, axis=1), with_nan(2, 5)),
    Case(each_of(*SKIPPING, axis=0), with_nan(2, 3)),
    Case(each_of(*SKIPPING), integers(4)),
    Case(each_of(np.prod, np.cumprod), np.array([3.0, 0, 5, 0, 2])),
    Case(lambda m: m.mean() == 1, np.ones(49, bool)),
    Case(np.max, real(0), raises=ValueError),
    Case(np.argmin, real(0), raises=ValueError),
    Case(lambda x: np.nanargmax(x, 0), with_nan(2, 3), raises=ValueError),
    Case(lambda x: x.sum(2), real(2, 2), raises=np.exceptions.AxisError),
    Case(
        lambda x, m: (
            x.sum(1, where=m, initial=1),
            x.max(where=m, initial=0),
            x.mean(where=m),
            x.var(where=m),
            x.any(where=m),
        ),
        real(2, 6),
        np.arange(6) % 3 > 0,
    ),
    Case(
        lambda x, y: (np.sum(x, 0, out=y[0]), np.std(x, 0, out=y[1]), np.cumsum(x[0], out=y[2])),
        real(2, 3),
        real(3, 3),
    ),
    Case(
        lambda x, m: (
            x.var(1, ddof=1),
            np.std(x, 1, correction=1.5),
            np.var(x, 1, mean=m),
            np.nanvar(x, ddof=9),
            x.var(ddof=6),
        ),
        real(2, 3),
        real(2, 1),
    ),
    Case(
        lambda i: (
            np.cumsum(i),
            i.cumprod(),
            i.sum(dtype="b"),
            i.mean(dtype="f"),
            np.cumsum(i, dtype=float),
        ),
        np.array([90, 90], "b"),
    ),
    Case(each_of(np.cumulative_sum, np.cumulative_prod, axis=1, include_initial=True), real(2, 6)),
    Case(np.cumulative_sum, real(2, 2), raises=ValueError),
    Case(lambda x: (np.trace(x), x.trace(1, 2, 0)), real(3, 2, 4)),
    Case(
        lambda x, w: (
            np.average(x),
            np.average(x, 1, w, True),
            np.average(x, 0, returned=True),
            np.average(x, weights=x * x),
        ),
        real(2, 3),
        positive(3),
    ),
    Case(
        lambda i, w: np.average(i, (1, 0), w), integers(2, 3, dtype="b"), positive(3, 2, dtype="f")
    ),
    Case(
        lambda x, w: np.average(x, weights=w), real(2), np.array([1, -1]), raises=ZeroDivisionError
    ),
    Case(
        lambda x, y: (
            np.cov(x),
            np.cov(y),
            np.cov(x, y, bias=True),
            np.cov(x, rowvar=False, ddof=2),
            np.cov(y, y, False),
        ),
        real(3, 4),
        real(4),
    ),
    Case(
        lambda z, f, a: (
            np.cov(z, fweights=f),
            np.cov(z, aweights=a),
            np.cov(z, fweights=f, aweights=a),
        ),
        complex_(2, 4),
        integers(4, low=1),
        positive(4),
    ),
    Case(
        lambda x, z: (np.corrcoef(x), np.corrcoef(x[0], x[1]), np.corrcoef(x[0]), np.corrcoef(z)),
        real(3, 4),
        complex_(2, 4),
    ),
    Case(
        lambda x, q: [np.quantile(x, q, 1, method=method) for method in METHODS],
        np.sin(np.arange(12.0) * 2).reshape(2, 6),
        np.array([0.03, 0.37, 0.72, 0.98]),
    ),
    Case(
        lambda x, q: [np.quantile(x, q, method=method) for method in METHODS],
        integers(8, high=99),
        np.arange(17) / 16,
        smooth=False,
    ),
    Case(
        lambda x: [np.nanpercentile(x, [0, 25, 60, 100], 1, method=m) for m in METHODS[::3]],
        with_nan(2, 7),
    ),
    Case(
        lambda x, q: (
            np.percentile(x, q),
            np.percentile(x, [10, 50], keepdims=True),
            np.nanquantile(x, 0.3, (0, 1)),
        ),
        real(2, 3, dtype="f"),
        33.0,
        smooth=False,
    ),
    Case(lambda x: (np.quantile(x, 0.5, 0), np.nanquantile(x, [[0.2], [0.9]], 0)), with_nan(4, 3)),
    Case(
        lambda x, w: [
            f(x, [0, 0.4, 1], 1, method="inverted_cdf", weights=w)
            for f in (np.quantile, np.nanquantile)
        ],
        real(2, 5),
        positive(2, 5),
    ),
    Case(np.quantile, real(3), np.array(1.5), raises=ValueError),
    Case(
        lambda i, w: (
            np.bincount(i, minlength=5),
            np.bincount(i, w, 4),
            np.bincount([0, 3, 3, 1, 0, 3], w),
        ),
        integers(6),
        real(6),
    ),
    Case(np.bincount, integers(6), untraced=True),
    Case(lambda i: np.bincount(i, minlength=2), np.array([0, 2]), untraced=True),
    Case(lambda i: np.bincount(i, minlength=2), np.array([0, -1]), raises=ValueError),
    Case(
        lambda x, w: (
            np.histogram(x),
            np.histogram(x, 20, (-0.5, 0.5), weights=w),
            np.histogram(x, [-1, 0, 0.2, 0.7], density=True),
        ),
        real(3, 9),
        real(3, 9),
    ),
    Case(
        lambda i: (
            np.histogram(i, 49),
            np.histogram(i[:1], 2),
            np.histogram(i[:0], 2),
            np.histogram_bin_edges(i, 3),
        ),
        np.arange(50),
    ),
    Case(lambda x: (np.histogram(x, 3), np.histogram(x, 3, (0, 1))), real(9, dtype="f")),
    Case(np.histogram, special(), raises=ValueError),
    Case(lambda x: np.histogram(x, "auto"), real(5), untraced=True),
    Case(
        lambda x, w: (
            np.histogram2d(x[0], x[1], (2, 3), weights=w),
            np.histogramdd(x.T, 2, [(0, 1), None], True),
        ),
        real(2, 12),
        real(12),
    ),
]
