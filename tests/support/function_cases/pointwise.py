import numpy as np

from support.function_cases import Case, booleans, complex_, integers, real, special


def clean_in_place(x):
    return np.nan_to_num(x, copy=False, nan=2.0, posinf=3.0)


CASES = [
    Case(
        lambda x, low: (np.clip(x, low, 0.4), x.clip(max=0.1), np.clip(x, min=low), x.clip()),
        real(6),
        -0.3,
    ),
    Case(lambda i: (np.clip(i, -5, 999), np.clip(i, 1, 2.5)), integers(5, dtype="B")),
    Case(lambda x: np.clip(x, -0.5, 0.5, out=x), real(5)),
    Case(lambda x: np.clip(x, 1, -1), special(), smooth=False),
    Case(lambda x: (np.round(x), np.around(x, 2), x.round(-1), np.trunc(x)), real(6) * 50),
    Case(lambda x: np.round(x, 2) == np.arange(100) / 100, np.arange(100) / 100 + 0.001),
    Case(
        lambda i, z: (np.round(i, -1), np.round(i, 1), np.round(z, 1), z[0].round(1)),
        np.array([15, 25, -36]),
        complex_(3),
        since="numpy 2.4",
    ),
    Case(np.i0, np.array([0, -0.4, 3, 12])),
    Case(np.fix, real(4) * 3),
    Case(np.sinc, np.array([0, 0.1 + 0.2 - 0.3, 1e-5, 0.31, 0.32, -1, 4.5])),
    Case(
        lambda z, i, x: (np.sinc(z), np.sinc(i), np.sinc(x)),
        complex_(3),
        integers(3),
        real(dtype="f"),
    ),
    Case(lambda z, x: (np.angle(z), np.angle(z, deg=True), np.angle(x)), complex_(3), real(3)),
    Case(
        lambda x, z: (np.nan_to_num(x), np.nan_to_num(z), np.nan_to_num(x[-1])),
        special("f"),
        special(complex),
        smooth=False,
    ),
    Case(clean_in_place, special()[:-2]),
    Case(
        lambda x: (
            np.isposinf(x),
            np.isneginf(x),
            np.isreal(x),
            np.iscomplex(x),
            np.real_if_close(x),
        ),
        special(),
    ),
    Case(
        lambda z: (np.isreal(z), np.iscomplex(z), z.conj(), z.real.conjugate()),
        np.array([1, 1j]),
        smooth=False,
    ),
    Case(np.real_if_close, complex_(2), untraced=True),
    Case(
        lambda x, y: (np.isclose(x, y), np.isclose(x, y, 0.5, 0.1, True), np.isclose(x[0], 0)),
        special(),
        special()[:, None],
        smooth=False,
    ),
    Case(
        lambda x: (
            np.allclose(x, x + 1e-12),
            np.allclose(x, 0),
            np.array_equal(x, x),
            np.array_equal(x, x[1:]),
        ),
        real(3),
    ),
    Case(
        lambda x: (
            np.array_equal(x, x),
            np.array_equal(x, x, True),
            np.array_equiv(x[:3], x[None, :3]),
            np.array_equiv(x, x[:2]),
        ),
        special(),
    ),
    Case(
        lambda m, x, i: (np.where(m, x, i), np.where(x, 1, 2.0), np.where(m, i, 0)),
        booleans(2, 3),
        real(3),
        integers(3, dtype="b"),
    ),
    Case(lambda x: np.select([x < -0.3, x < 0.4], [x * x, 2], np.sin(x)), real(8)),
    Case(lambda x: np.select([x], [x]), real(2), raises=TypeError),
    Case(
        lambda i, x: (
            np.choose(i, [x, 1, -x, x * x]),
            i.choose([x, 2 * x], mode="wrap"),
            np.choose(i, x[:2], mode="clip"),
        ),
        integers(5),
        real(5),
    ),
    Case(np.choose, np.array([0, 2]), real(2, 2), raises=ValueError),
    Case(lambda x, y, m: np.copyto(x, y, where=m), real(2, 3), real(3), booleans(2, 1)),
    Case(np.copyto, integers(2), real(2), raises=TypeError),
    Case(lambda x, y: x[:, 1].fill(y), real(2, 3), 0.5),
    Case(np.putmask, real(2, 4), booleans(2, 4), real(3)),
    Case(np.place, real(2, 5), booleans(2, 5), real(2)),
]
