import numpy as np
from scipy import interpolate as si
from scipy import ndimage as nd
from scipy import signal as ss
from scipy.spatial import distance, distance_matrix
from scipy.spatial.transform import Rotation

from support.scipy_cases import cases_of

CASES = []
interpolate = cases_of("interpolate", CASES)
KNOTS = np.linspace(0, 2.1, 8) ** 1.1
AT = np.array([0.13, 0.9, 1.55])
IMAGE = np.random.default_rng(0).uniform(size=(8, 7))


def samples(p):
    return KNOTS * (1 + p[2] / 9), np.sin(p[0] * KNOTS + p[1])


def surface(p):
    return KNOTS, KNOTS[:7] * (1 + p[2] / 9), IMAGE ** p[0]


def built_and_fixed(make, use=lambda f, x: f(x), data=samples):
    """Made from traced data, and made beforehand."""
    fixed = make(*data([1, 1, 1]))
    return lambda p: use(make(*data(p)), AT + p / 9) + use(fixed, p)


def calculus(f, x):
    return f(x) + f(x, 1) + f.derivative(2)(x) + f.antiderivative()(x) + f.integrate(x[0], x[1])


for _kind in "linear", "cubic", "previous":
    interpolate("interp1d", built_and_fixed(lambda x, y, kind=_kind: si.interp1d(x, y, kind)))
interpolate(
    "interp1d",
    built_and_fixed(
        lambda x, y: si.interp1d(x, y, fill_value="extrapolate"), lambda f, x: f(3 * x)
    ),
)
interpolate("CubicSpline PPoly", built_and_fixed(si.CubicSpline, calculus), deep=True)
interpolate(
    "CubicSpline",
    built_and_fixed(lambda x, y: si.CubicSpline(x, np.stack([y, y * y]), 1, "natural")),
)
interpolate(
    "CubicSpline",
    built_and_fixed(
        lambda x, y: si.CubicSpline(x, np.append(y[:-1], y[0]), bc_type="periodic"),
        lambda f, x: f(4 * x),
    ),
)
interpolate("PchipInterpolator", built_and_fixed(si.PchipInterpolator))
interpolate("Akima1DInterpolator", built_and_fixed(si.Akima1DInterpolator))
interpolate("CubicHermiteSpline", built_and_fixed(lambda x, y: si.CubicHermiteSpline(x, y, y * y)))
interpolate("BSpline", built_and_fixed(lambda x, y: si.BSpline(x, y[:5], 2)))
interpolate("make_interp_spline", built_and_fixed(si.make_interp_spline, calculus))
interpolate(
    "make_interp_spline",
    built_and_fixed(lambda x, y: si.make_interp_spline(x, y, 3, bc_type=([(1, y[0])], "natural"))),
)
interpolate(
    "make_interp_spline",
    built_and_fixed(
        lambda x, y: si.make_interp_spline(x, np.append(y[:-1], y[0]), 4, bc_type="periodic")
    ),
)
interpolate(
    "make_lsq_spline",
    built_and_fixed(lambda x, y: si.make_lsq_spline(x, y, np.array([0, 0, 0, 1, 3, 3, 3.0]), 2)),
)
interpolate(
    "splrep splev splint",
    built_and_fixed(
        lambda x, y: si.splrep(x, y, k=2), lambda f, x: si.splev(x, f, 1) + si.splint(0, x[0], f)
    ),
)
interpolate("InterpolatedUnivariateSpline", built_and_fixed(si.InterpolatedUnivariateSpline))
interpolate(
    "UnivariateSpline",
    built_and_fixed(lambda x, y: si.UnivariateSpline(x, y, s=0, ext=3), lambda f, x: f(2 * x)),
)
interpolate(
    "RectBivariateSpline",
    built_and_fixed(
        si.RectBivariateSpline, lambda f, x: f(np.sort(x), 0.5, dx=1) + f.ev(x, 3 * x), surface
    ),
)
for _method in "linear", "nearest", "cubic":
    interpolate(
        "RegularGridInterpolator",
        built_and_fixed(
            lambda x, y, z, m=_method: si.RegularGridInterpolator((x, y), z, m),
            lambda f, x: f((x, x[::-1])),
            surface,
        ),
        tolerance=1e-5 if _method != "cubic" else 1e-2,
    )
interpolate("interpn", lambda p: si.interpn(surface(p)[:2], IMAGE * p[0], p[:2]))

ndimage = cases_of("ndimage", CASES)
MODES = "reflect constant nearest mirror wrap grid-wrap grid-constant".split()


def weights(p):
    return np.outer(p, p[:2] + 1)


ndimage(
    "convolve correlate",
    lambda p: sum(
        nd.convolve(IMAGE * p[0], weights(p), mode=m, cval=p[1])
        + nd.correlate(IMAGE, weights(p), mode=m, origin=(1, 0))
        for m in MODES[:5]
    ),
    deep=True,
)
ndimage(
    "convolve1d correlate1d",
    lambda p: (
        nd.convolve1d(IMAGE, p[:2], 0) + nd.correlate1d(IMAGE * p[0], np.cos(np.arange(40) * p[1]))
    ),
)
ndimage(
    "gaussian_filter gaussian_filter1d",
    lambda p: (
        nd.gaussian_filter(IMAGE ** p[0], p[1]) + nd.gaussian_filter1d(IMAGE * p[2], 1, order=1)
    ),
)
ndimage(
    "uniform_filter uniform_filter1d",
    lambda p: (
        nd.uniform_filter(IMAGE ** p[0], 4) + nd.uniform_filter1d(IMAGE ** p[1], 3, mode="wrap")
    ),
)
ndimage(
    "sobel prewitt laplace",
    lambda p: nd.sobel(IMAGE ** p[0]) + nd.prewitt(IMAGE ** p[1], 0) + nd.laplace(IMAGE ** p[2]),
)
ndimage(
    "gaussian_laplace gaussian_gradient_magnitude",
    lambda p: (
        nd.gaussian_laplace(IMAGE ** p[0], 1) + nd.gaussian_gradient_magnitude(IMAGE ** p[1], 1)
    ),
)
ndimage(
    "spline_filter spline_filter1d",
    lambda p: nd.spline_filter(IMAGE ** p[0]) + nd.spline_filter1d(IMAGE ** p[1], 4),
)
for _order, _mode in zip([3, 3, 3, 2, 1, 5, 4], MODES):
    ndimage(
        "map_coordinates",
        lambda p, k=_order, m=_mode: nd.map_coordinates(
            IMAGE ** p[0], np.outer(p[1:], [-1.1, 0.3, 4.2, 5.9, 23]), order=k, mode=m, cval=p[2]
        ),
        value_tolerance=1e-6,
    )
ndimage("shift", lambda p: nd.shift(IMAGE ** p[0], p[1:]))
ndimage(
    "zoom",
    lambda p: (
        nd.zoom(IMAGE ** p[0], (1.5, 0.7))
        + nd.zoom(IMAGE ** p[1], (1.5, 0.7), order=1, mode="grid-wrap", grid_mode=True)
    ),
)
ndimage(
    "affine_transform",
    lambda p: nd.affine_transform(IMAGE, [[p[0], 0.21], [-0.13, p[1]]], p[2] / 3, mode="mirror"),
)
ndimage("rotate", lambda p: nd.rotate(IMAGE ** p[0], 20 * p[1], reshape=False, mode="mirror"))

signal = cases_of("signal", CASES)
SECTIONS = ss.butter(4, 0.3, output="sos")
B, A = ss.butter(2, 0.2)


def wave(p):
    return np.sin(p[0] * np.arange(48)) + p[1] * IMAGE.ravel()[:48]


signal(
    "convolve correlate",
    lambda p: (
        ss.convolve(wave(p), p[:2], "same")
        + ss.correlate(wave(p), p[:2], "same")
        + ss.convolve(wave(p), p)[2:]
    ),
)
signal(
    "fftconvolve oaconvolve",
    lambda p: (
        ss.fftconvolve(IMAGE, weights(p), "valid") + ss.oaconvolve(IMAGE, weights(p), "valid")
    ),
)
signal(
    "convolve2d correlate2d",
    lambda p: (
        ss.convolve2d(IMAGE, weights(p), "same", "symm")
        + ss.correlate2d(IMAGE, weights(p), "same", "wrap")
    ),
)
signal("lfilter", lambda p: np.concatenate(ss.lfilter(p, [2, p[2]], wave(p), zi=p[:2])), deep=True)
signal("sosfilt", lambda p: ss.sosfilt(SECTIONS, IMAGE ** p[0], 0))
signal("filtfilt lfilter_zi", lambda p: ss.filtfilt(B * p[2], A, wave(p)))
signal("sosfiltfilt", lambda p: ss.sosfiltfilt(SECTIONS, wave(p)))
signal(
    "savgol_filter",
    lambda p: ss.savgol_filter(wave(p), 7, 3) + ss.savgol_filter(wave(p), 5, 2, 1, mode="mirror"),
)
signal("hilbert", lambda p: abs(ss.hilbert(wave(p))))
signal("welch", lambda p: ss.welch(wave(p), 10, nperseg=16)[1])
signal(
    "periodogram csd",
    lambda p: ss.periodogram(wave(p))[1][:9] + ss.csd(wave(p), wave(p**2), nperseg=16)[1].imag,
)
signal("detrend resample", lambda p: ss.resample(ss.detrend(wave(p)), 20))

spatial = cases_of("spatial.distance", CASES)
METRICS = "euclidean sqeuclidean seuclidean cityblock chebyshev cosine".split()
METRICS += "correlation mahalanobis braycurtis canberra".split()


def cloud(p):
    return IMAGE[:, :3] ** p


spatial("cdist", lambda p: sum(distance.cdist(cloud(p), IMAGE[:4, 3:6], m) for m in METRICS))
spatial(
    "pdist squareform",
    lambda p: distance.squareform(distance.pdist(cloud(p), "minkowski", p=3, w=p)),
)
spatial(
    "euclidean sqeuclidean cityblock chebyshev cosine correlation minkowski mahalanobis",
    lambda p: (
        sum(
            f(p, AT)
            for f in (
                distance.euclidean,
                distance.sqeuclidean,
                distance.cityblock,
                distance.chebyshev,
                distance.cosine,
                distance.correlation,
                distance.minkowski,
            )
        )
        + distance.mahalanobis(p, AT, np.eye(3))
    ),
)
cases_of("spatial", CASES)("distance_matrix", lambda p: distance_matrix(cloud(p), IMAGE[:4, 3:6]))
rotation = cases_of("spatial.transform", CASES)
TURN = Rotation.from_rotvec([0.3, -0.2, 0.9])
rotation(
    "Rotation",
    lambda p: (TURN * Rotation.from_rotvec(p) * TURN).inv().apply(cloud(p)) + TURN.apply(p),
    deep=True,
)
rotation(
    "Rotation",
    lambda p: (
        Rotation.from_euler("zYx".lower(), p).as_euler("ZXZ")
        + Rotation.from_euler("XZ", p[:2]).as_euler("yxz")
        + Rotation.from_mrp(p).as_euler("YXZ", True)
    ),
)
rotation(
    "Rotation",
    lambda p: (
        Rotation.from_matrix(np.eye(3) + cloud(p)[:3] / 3).as_quat()[:3]
        + (Rotation.from_quat(np.append(p, -1)) ** 0.5).as_mrp()
    ),
)
rotation(
    "Rotation",
    lambda p: (
        Rotation.from_rotvec(cloud(p))[1:3].as_matrix() * Rotation.from_rotvec(p * 3).magnitude()
        + Rotation.from_rotvec(p - [0.7, 1.3, 0.4]).as_rotvec()
    ),
)
