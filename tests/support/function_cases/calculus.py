import numpy as np
from scipy.integrate import cumulative_trapezoid, simpson

from support.function_cases import Case, booleans, complex_, integers, positive, real, special

KNOTS = np.cumsum(positive(5))

CASES = [
    Case(
        lambda x: (
            np.diff(x),
            np.diff(x, 2, 0),
            np.diff(x, 0),
            np.diff(x, 5),
            np.diff(x, prepend=0, append=x[:, :1]),
        ),
        real(3, 4),
    ),
    Case(
        lambda m, i: (np.diff(m), np.diff(i), np.ediff1d(i, i[:2], i[0])),
        booleans(5),
        integers(5, dtype="B"),
    ),
    Case(np.diff, real(), raises=ValueError),
    Case(
        lambda x, h: (np.gradient(x), np.gradient(x, h, edge_order=2), np.gradient(x, 2, axis=1)),
        real(3, 4),
        0.5,
    ),
    Case(
        lambda x, t: (np.gradient(x, 0.5, t), np.gradient(x, t, axis=-1, edge_order=2)),
        real(2, 5),
        KNOTS,
    ),
    Case(
        lambda i, x: (np.gradient(i), np.gradient(x, KNOTS)),
        integers(4, dtype="B"),
        real(5, dtype="f"),
    ),
    Case(lambda y, t: (cumulative_trapezoid(y, t, initial=0), simpson(y, x=t)), real(5), KNOTS),
    Case(np.gradient, real(1), raises=ValueError),
    Case(
        lambda y, t: (
            np.trapezoid(y),
            np.trapezoid(y, t),
            np.trapezoid(y, dx=t[0], axis=0),
            np.trapezoid(y, y * y),
        ),
        real(2, 5),
        KNOTS,
    ),
    Case(
        lambda x, i: (np.unwrap(x), np.unwrap(x, axis=0, period=3.0), np.unwrap(i, period=4)),
        real(3, 6) * 9,
        integers(9, high=9),
    ),
    Case(
        lambda x, t, y: (
            np.interp(x, t, y),
            np.interp(x, t, y, -1, y[0]),
            np.interp(x[0], t, y),
            np.interp(x, t[:1], y[:1]),
        ),
        real(9) * 3 + 2,
        KNOTS,
        real(5),
    ),
    Case(
        lambda x, t, z: np.interp(x, t, z, period=1.7),
        np.linspace(-3.03, 3.05, 9),
        np.array([0.2, 0.9, 2.2, 3, 1.5]),
        complex_(5),
    ),
    Case(lambda x: np.interp(x, np.linspace(-1, 1, 40), np.arange(40) ** 2), np.array([-0.5, 0.3])),
    Case(
        np.interp,
        np.append(np.arange(-1, 11) / 2, special()),
        np.array([0, 1, 1, 2, 3, 4]),
        np.array([1, 2, 5, np.inf, np.inf, 0]),
        smooth=False,
    ),
    Case(np.interp, real(2), real(2), real(3), raises=ValueError),
]
