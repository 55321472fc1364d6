"""Four derivatives of each special function against mpmath. Run it as a script.

A point is skipped where SciPy's own value is not finite or is off.
"""

import sys

import mpmath as mp
import numpy as np
import scipy.special as sc

import zymase as zy

POINTS = np.array(
    [-40.5, -7.3, -3, -1, -0.4, -1e-3, -1e-9, 0, 1e-9, 1e-3, 0.4, 1, 2, 7.3, 40.5, 300]
)


def named(names):
    pairs = (name.partition("=")[::2] for name in names.split())
    return {ours: (getattr(sc, ours), getattr(mp, theirs or ours)) for ours, theirs in pairs}


def sinc(x):
    return mp.sinc(mp.pi * x)


FUNCTIONS = named(
    "erf erfc erfi erfinv ndtr=ncdf gamma rgamma digamma expit=sigmoid j0 j1 exp1=e1 expi=ei "
    "ellipk ellipe expm1 log1p"
) | {
    "gammaln": (sc.gammaln, lambda x: mp.log(abs(mp.gamma(x)))),
    "erfcx": (sc.erfcx, lambda x: mp.exp(x * x) * mp.erfc(x)),
    "dawsn": (sc.dawsn, lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x)),
    "log_ndtr": (sc.log_ndtr, lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))),
    "ndtri": (sc.ndtri, lambda x: mp.sqrt(2) * mp.erfinv(2 * x - 1)),
    "logit": (sc.logit, lambda x: mp.log(x / (1 - x))),
    "log_expit": (sc.log_expit, lambda x: -mp.log1p(mp.exp(-x))),
    "exprel": (sc.exprel, lambda x: mp.hyp1f1(1, 2, x)),
    "cosm1": (sc.cosm1, lambda x: -2 * mp.sin(x / 2) ** 2),
    "sinc": (np.sinc, sinc),
    "i0": (sc.i0, lambda x: mp.besseli(0, x)),
    "i1": (sc.i1, lambda x: mp.besseli(1, x)),
    "i0e": (lambda x: sc.i0e(x + 1e-20), lambda x: mp.besseli(0, x) * mp.exp(-abs(x + 1e-20))),
    "iv": (lambda x: sc.iv(2, x), lambda x: mp.besseli(2, x)),
    "jv": (lambda x: sc.jv(2.5, x), lambda x: mp.besselj(2.5, x)),
    "y0": (sc.y0, lambda x: mp.bessely(0, x)),
    "k0": (sc.k0, lambda x: mp.besselk(0, x)),
    "spherical_jn": (lambda x: sc.spherical_jn(1, x), lambda x: x / 3 * mp.hyp0f1(2.5, -x * x / 4)),
    "airy": (lambda x: sc.airy(x)[0], mp.airyai),
    "si": (lambda x: sc.sici(x)[0], mp.si),
    "shi": (lambda x: sc.shichi(x)[0], mp.shi),
    "fresnel": (lambda x: sc.fresnel(x)[0], mp.fresnels),
    "spence": (sc.spence, lambda x: mp.polylog(2, 1 - x)),
    "lambertw": (lambda x: sc.lambertw(x).real, mp.lambertw),
    "polygamma": (lambda x: sc.polygamma(1, x), lambda x: mp.psi(1, x)),
    "poch": (lambda x: sc.poch(x, 3), lambda x: x * (x + 1) * (x + 2)),
    "binom": (lambda x: sc.binom(x, 2), lambda x: x * (x - 1) / 2),
    "binom in k": (lambda x: sc.binom(2.5, x), lambda x: mp.binomial(2.5, x)),
    "beta": (lambda x: sc.beta(x, 1.4), lambda x: mp.beta(x, 1.4)),
    "gammainc": (lambda x: sc.gammainc(2, x), lambda x: -mp.expm1(-x) - x * mp.exp(-x)),
    "betainc": (lambda x: sc.betainc(2, 1, x), lambda x: x * x),
    "boxcox": (
        lambda x: sc.boxcox(1.7, x),
        lambda x: mp.log(1.7) * mp.hyp1f1(1, 2, x * mp.log(1.7)),
    ),
    "hyp1f1": (lambda x: sc.hyp1f1(0.5, 2, x), lambda x: mp.hyp1f1(0.5, 2, x)),
    "struve": (lambda x: sc.struve(0, x), lambda x: mp.struveh(0, x)),
    "legendre": (lambda x: sc.eval_legendre(5, x), lambda x: (63 * x**5 - 70 * x**3 + 15 * x) / 8),
}


def orders(f, x):
    found = [f(x)]
    for _ in range(4):
        f = lambda x, f=f: zy.jvp(f, (x,), (np.ones_like(x),))[1]
        found.append(f(x))
    return np.array(found).T


def faults(name):
    f, exact = FUNCTIONS[name]
    for x, ours in zip(POINTS, zy.compile(orders)(f, POINTS)):
        if not np.isfinite(ours[0]) or (name, x) in (("i0e", 0), ("spence", 0), ("ellipe", 1)):
            continue
        try:
            theirs = np.array([float(y) for y in mp.diffs(exact, mp.mpf(x), 4)])
        except (TypeError, ValueError, ZeroDivisionError):  # It is complex or singular nearby.
            continue
        if abs(ours[0] - theirs[0]) <= 1e-9 * abs(theirs[0]):
            room = 1e-5 * abs(theirs) + 1e-11 * np.minimum.accumulate(
                np.maximum(abs(theirs), abs(theirs[1:3]).max())
            )
            for n in np.flatnonzero(
                ~(abs(ours - theirs) <= room + 1e-25 * max(abs(theirs[0]), 1e-3))
                & np.isfinite(theirs)
            )[:1]:
                yield f"{name}({x:g}), order {n}: {ours[n]:.9g} and not {theirs[n]:.9g}"


if __name__ == "__main__":
    mp.mp.dps = 30
    found = [fault for name in sys.argv[1:] or FUNCTIONS for fault in faults(name)]
    print(*found, f"{len(found)} faults in {len(FUNCTIONS)} functions", sep="\n")
    sys.exit(bool(found))
