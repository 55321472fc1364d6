"""Distributions near the shapes for which SciPy has a formula of its own, or a logarithm of zero.

Those formulas give the value, but not its derivatives in the shape. Each function here gives where
it applies, and the formulas by method.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy.special as sc

Formulas: TypeAlias = tuple[Any, dict[str, Callable[[], Any]]]

_NEAR, _TERMS = 0.02, 14


def _log_over(c: Any, x: Any) -> Any:
    """`log1p(c * x) / c`, for a small product."""
    total: Any = 0
    for n in range(_TERMS, 0, -1):
        total = 1 / n - c * x * total
    return x * total


def _by_logarithms(
    density: Callable[[], Any], tail: Callable[[], Any], name: str
) -> dict[str, Any]:
    other = "sf" if name == "cdf" else "cdf"
    return {
        "logpdf": density,
        "pdf": lambda: np.exp(density()),
        f"log{name}": tail,
        name: lambda: np.exp(tail()),
        other: lambda: -np.expm1(tail()),
        f"log{other}": lambda: np.log(-np.expm1(tail())),
    }


def _genpareto(x: Any, c: Any) -> Formulas:
    formulas = _by_logarithms(lambda: -(1 + c) * _log_over(c, x), lambda: -_log_over(c, x), "sf")
    return abs(c * x) < _NEAR, formulas


def _genextreme(x: Any, c: Any) -> Formulas:
    def tail() -> Any:
        return -np.exp(-_log_over(-c, x))

    def quantile(gumbel: Any) -> Any:
        return gumbel * sc.exprel(-c * gumbel)

    formulas = _by_logarithms(lambda: tail() - (1 - c) * _log_over(-c, x), tail, "cdf")
    formulas["ppf"] = lambda: quantile(-np.log(-np.log(x)))
    formulas["isf"] = lambda: quantile(-np.log(-np.log1p(-x)))
    return abs(c * x) < _NEAR, formulas


def _skewnorm(x: Any, a: Any) -> Formulas:
    def density() -> Any:
        return sc.log_ndtr(a * x) - x * x / 2 + np.log(2 / np.pi) / 2

    return a == 0, {"logpdf": density, "pdf": lambda: np.exp(density())}


def _poisson(k: Any, rate: Any) -> Formulas:
    return rate == 0, {"pmf": lambda: rate**k * np.exp(-rate - sc.gammaln(k + 1))}


def _binom(k: Any, n: Any, p: Any) -> Formulas:
    def mass() -> Any:
        ways = np.exp(sc.gammaln(n + 1) - sc.gammaln(k + 1) - sc.gammaln(n - k + 1))
        return np.round(ways) * p**k * (1 - p) ** (n - k)

    return ((p == 0) | (p == 1)) & (n < 1000), {"pmf": mass}


_FAMILIES: dict[str, Callable[..., Formulas]] = {
    "genpareto": _genpareto,
    "genextreme": _genextreme,
    "skewnorm": _skewnorm,
    "poisson": _poisson,
    "binom": _binom,
    "bernoulli": lambda k, p: _binom(k, 1, p),
}


def smooth_in_shapes(y: Any, family: str, method: str, x: Any, shapes: Any) -> Any:
    """`y` is what SciPy's formula gave."""
    applies, formulas = _FAMILIES[family](x, *shapes) if family in _FAMILIES else (False, {})
    return np.where(applies, formulas[method](), y) if method in formulas else y
