"""Runs `calls.py`: values against plain Python, and derivatives against finite differences.

pip install -r tests/packages/requirements.txt
python tests/packages/survey.py [pattern]
"""

import collections
import multiprocessing
import re
import signal
import sys
import time
import warnings

import numpy as np
from calls import CALLS

import zymase as zy
from zymase.ir.ops.host import Callback

SECONDS = 60


class TooLong(BaseException):
    pass


def give_up(*_):
    raise TooLong(f"over {SECONDS} s")


def slope(f, x, direction, h=1e-4):
    """Central differences of fourth order."""
    at = lambda step: np.asarray(f(x + step * h * direction))
    return (8 * (at(1) - at(-1)) - at(2) + at(-2)) / (12 * h)


def close(got, want, tolerance):
    got, want = np.asarray(got), np.asarray(want)
    scale = np.abs(want[np.isfinite(want)]).max(initial=0)
    return got.shape == want.shape and np.allclose(got, want, 0, tolerance * scale, equal_nan=True)


def run(name):
    """The outcome for the value and for the gradient, whether the host is called, and a remark."""
    warnings.simplefilter("ignore")
    case, rng, start = CALLS[name], np.random.default_rng(0), time.perf_counter()
    f, value, uses_host = case.function(), "refused", False
    points = [case.x * (1 + spread * rng.uniform(-1, 1, case.x.size)) for spread in (0, 0.01, 0.1)]
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(SECONDS)
    try:
        wanted = [f(x.copy()) for x in points]
        compiled = zy.compile(f)
        for x, want in zip(points, wanted):
            if not close(got := compiled(x.copy()), want, 1e-8):
                return name, "WRONG", "", False, f"{got} for {want}"
        value, uses_host = "right", zy.code_hlo(f, case.x, optimize=False).main.contains(Callback)
        if not case.smooth:
            return name, value, "", uses_host, ""
        weights = rng.uniform(0.5, 1.5, np.shape(wanted[0]))
        total = lambda x: np.nansum(weights * np.asarray(f(x)))
        gradient = zy.grad(total)
        for x in points[1:]:
            want = np.array([slope(total, x, row) for row in np.diag(np.abs(x) + 1e-3 * (x == 0))])
            if not close(got := gradient(x) * np.abs(x), want * (x != 0), 1e-5):
                outcome = "NaN" if np.isnan(got).any() else "WRONG"
                return name, value, outcome, uses_host, f"{got} for {want}"
        return name, value, "right", uses_host, f"{time.perf_counter() - start:.0f} s"
    except (Exception, TooLong) as error:
        remark = f"{type(error).__name__}: {error}"
        return name, value, "refused" * (value == "right"), uses_host, remark
    finally:
        signal.alarm(0)


def main(pattern=""):
    names, counts = [name for name in CALLS if re.search(pattern, name)], collections.Counter()
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        for name, value, gradient, uses_host, remark in pool.imap_unordered(run, names):
            case = CALLS[name]
            counted = case.smooth and not case.solver
            counts.update(run=value == "right", wrong="WRONG" in (value, gradient), host=uses_host)
            counts.update(smooth=counted, differentiated=counted and gradient == "right")
            print(name, value, gradient, "host" * uses_host, remark, flush=True)
    packages = len({CALLS[name].package for name in names})
    print(
        f"\n{len(names)} calls into {packages} packages: {counts['run']} run, "
        f"{counts['wrong']} are wrong, {counts['host']} use the host. "
        f"{counts['differentiated']} of {counts['smooth']} smooth ones differentiate."
    )
    return counts["wrong"]


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
