"""Brent's method and bisection inside the program, with the steps that SciPy takes."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.optimize

from zymase.tracer.arrays.conversion import value_of
from zymase.tracer.equations.functions import Body, applied, constant, loop
from zymase.tracer.equations.roots import root
from zymase.tracer.equations.rules import like
from zymase.tracer.equations.solving import Solving, number, solver, vector
from zymase.tracer.library.numpy.operands import require
from zymase.tracer.library.scipy.optimize.roots import with_root
from zymase.tracer.state import speculation
from zymase.tracer.state.lessons import here

_SMALLEST_RTOL = 4 * np.finfo(float).eps


def _either(condition: Any, first: Any, second: Any) -> list[Any]:
    return [np.where(condition, a, b) for a, b in zip(first, second, strict=True)]


def _brent(f: Body, a: Any, b: Any, fa: Any, fb: Any, slack: Body, most: Any) -> list[Any]:
    """`x` is the best point, `old` the one before it, and `far` the other end of the bracket."""

    def arranged(x: Any, y: Any, old: Any, y_old: Any, *others: Any) -> list[Any]:
        crossed = (y_old != 0) & (y != 0) & ((y_old < 0) != (y < 0))
        far, y_far, *steps = _either(crossed, (old, y_old, x - old, x - old), others)
        swapped = far, y_far, x, y, x, y
        return [*_either(abs(y_far) < abs(y), swapped, (x, y, old, y_old, far, y_far)), *steps]

    def goes_on(n: Any, x: Any, y: Any, old: Any, y_old: Any, far: Any, *_: Any) -> Any:
        return (n < most) & (abs(y) > 0) & ~(abs((far - x) / 2) < slack(x) / 2)

    def advance(
        n: Any,
        x: Any,
        y: Any,
        old: Any,
        y_old: Any,
        far: Any,
        y_far: Any,
        earlier: Any,
        latest: Any,
    ) -> list[Any]:
        least, half = slack(x) / 2, (far - x) / 2
        to_old, to_far = (y_old - y) / (old - x), (y_far - y) / (far - x)
        parabola = -y * (y_far * to_far - y_old * to_old) / (to_far * to_old * (y_far - y_old))
        trial = np.where(old == far, -y * (x - old) / (y - y_old), parabola)
        is_good = (abs(earlier) > least) & (abs(y) < abs(y_old))
        is_good &= 2 * abs(trial) < np.minimum(abs(earlier), 3 * abs(half) - least)
        earlier, latest = _either(is_good, (latest, trial), (half, half))
        new = x + np.where(abs(latest) > least, latest, np.where(half > 0, least, -least))
        return [n + 1, *arranged(new, f(new), x, y, far, y_far, earlier, latest)]

    return loop(goes_on, advance, 0, *arranged(b, fb, a, fa, a, fa, 0 * a, 0 * a))[:3]


def _bisect(f: Body, a: Any, b: Any, fa: Any, fb: Any, slack: Body, most: Any) -> list[Any]:
    def goes_on(n: Any, x: Any, y: Any, _: Any, width: Any) -> Any:
        return (n < most) & (abs(y) > 0) & ((n == 0) | ~(abs(width) < slack(x)))

    def halve(n: Any, x: Any, y: Any, start: Any, width: Any) -> list[Any]:
        y = f(x := start + width / 2)
        return [n + 1, x, y, np.where((y < 0) == (fa < 0), x, start), width / 2]

    return loop(goes_on, halve, 0, b, np.where(fa == 0, fa, fb), a, b - a)[:3]


@solver(scipy.optimize.brentq, scipy.optimize.bisect)
def _in_program(call: Solving) -> Any:
    """Whatever is unusual, such as NaN or too many steps, is left to SciPy."""
    f, site = call.compiled("f", number(call["a"])), here("bracketing")
    if f is None or not f.is_pure or call["full_output"] or speculation.is_blamed(site):
        return with_root(call, f)
    a, b, xtol, rtol = (constant(vector(call[name])[0]) for name in ("a", "b", "xtol", "rtol"))

    def value(x: Any) -> Any:
        return constant(number(applied(f.whole, x)))

    fa, fb = value(a), value(b)
    has_root = ~(((fa > 0) & (fb > 0)) | ((fa < 0) & (fb < 0)))
    require(has_root, ValueError, "f(a) and f(b) must have different signs")
    method, most = _brent if call.function is scipy.optimize.brentq else _bisect, call["maxiter"]
    steps, x, y = method(value, a, b, fa, fb, lambda x: xtol + rtol * abs(x), most)
    is_usual = (steps < most) & (xtol > 0) & (rtol >= _SMALLEST_RTOL) & (y == y) & (fa == fa)
    speculation.hope(value_of(is_usual), [site])
    x = number(constant(np.where(fa == 0, a, x)))
    return like(x, root(x, f)) if call.order else x
