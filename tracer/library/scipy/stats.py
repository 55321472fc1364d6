"""The distributions of `scipy.stats`.

SciPy picks out the points that lie in the support, and hands them to the formulas that each
family defines, such as `_logpdf`. Here the same formulas are traced on all points.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special
import scipy.stats

from zymase.ir import Binding, TraceError, Value, ops
from zymase.ir.builder import Closure, inline
from zymase.tracer.arrays import host
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.conversion import binding, value_of
from zymase.tracer.arrays.dispatch import Unsupported, implements, unsupported
from zymase.tracer.arrays.ragged.array import handles
from zymase.tracer.callees.callee import Callee, parameter_like
from zymase.tracer.callees.parts import current_depth
from zymase.tracer.equations.functions import applied, mapped, push
from zymase.tracer.equations.integrals import integral
from zymase.tracer.equations.roots import follows
from zymase.tracer.equations.rules import with_derivatives_of
from zymase.tracer.library.numpy.operands import as_array, fresh, require
from zymase.tracer.library.numpy.ragged.elementwise import on_lanes
from zymase.tracer.library.scipy.special_shapes import smooth_in_shapes
from zymase.tracer.private.scipy import family_method
from zymase.tracer.python import calls
from zymase.tracer.python.hooks import access
from zymase.tracer.rewrite.rewriting import rewritten
from zymase.tracer.state.trace import Region, current_trace

_NORMAL = type(scipy.stats.multivariate_normal)
_FROZEN_NORMAL = type(scipy.stats.multivariate_normal())


_BY_BETA: dict[str, Callable[..., Any]] = {
    "binom": lambda k, n, p: (n - k, k + 1, 1 - p),
    "bernoulli": lambda k, p: (1 - k, k + 1, 1 - p),
    "nbinom": lambda k, n, p: (n, k + 1, p),
}
"""The arguments of `betainc` for the `cdf` of these families."""


def _callee(function: Callable[..., Any], *arrays: Any) -> Callee:
    def body(region: Region) -> list[Value]:
        return [value_of(function(*map(parameter_like, [region] * len(arrays), arrays, values)))]

    values = [x.value for x in arrays]
    return Callee("distribution", body, for_derivative=False)


def _unspecialised(function: Callable[..., Any], *arrays: Any) -> Any:
    """SciPy's Python is run, not traced, on what can be known, such as a Python float argument.

    Each new value would compile again. So `function` is traced on parameters, and then inlined.
    """
    callee = _callee(function, *arrays)
    y, *side = inline(callee.function, [*(x.value for x in arrays), *callee.captured])
    callee.commit(side)
    return TracedArray(y)


def _ask(family: Any, role: str, *arguments: Any) -> Any:
    """Trace a call of one of the family's private methods."""
    return calls.call(family_method(family, role), *arguments)


def _formula(family: Any, name: str, x: Any, shapes: Any) -> Any:
    """It takes vectors of its own, which have one length or one element."""
    points, *spread = np.broadcast_arrays(x, *shapes)
    vectors = [points, *(a if a.size == 1 else b for a, b in zip(shapes, spread, strict=True))]
    y = _ask(family, name, *(fresh(each).ravel() for each in vectors))
    y = np.broadcast_to(as_array(y).astype(np.float64), points.size).reshape(points.shape)
    return smooth_in_shapes(y, family.name, name, x, shapes) if current_depth().order else y


def _recorded(family: Any, name: str, x: Any, shapes: Any) -> Closure:
    """A formula, as a function of arrays like these."""

    def body(x: Any, *shapes: Any) -> Any:
        return _formula(family, name, x, shapes)

    callee = _callee(body, x, *shapes)
    return Closure(callee.function.returning(callee.function.results[:1]), callee.captured)


def _tail(family: Any, name: str, x: Any, shapes: Any) -> Any:
    """A formula for `cdf` or `sf` that can be differentiated, where SciPy's is compiled code."""
    if family.name in _BY_BETA:
        a, b, z = _BY_BETA[family.name](np.floor(x), *shapes)
        return (scipy.special.betainc if name == "cdf" else scipy.special.betaincc)(a, b, z)
    points, *spread = (each.ravel() * 1.0 for each in np.broadcast_arrays(x, *shapes))
    log_density = _recorded(family, "logpdf", as_array(points[0]), [as_array(a[0]) for a in spread])
    end = _ask(family, "support", *spread)[name == "sf"] + 0 * points

    def area(point: Any, end: Any, *shapes: Any) -> Any:
        return integral(lambda t: np.exp(applied(log_density, t, *shapes)), end, point, 1e-11)

    total = mapped(area, points, end, *spread)
    return (total if name == "cdf" else -total).reshape(np.broadcast_arrays(x, *shapes)[0].shape)


def _standard(family: Any, name: str, x: Any, *shapes: Any) -> Any:
    return np.asarray(getattr(family, name)(x, *shapes))


def _with_rule(family: Any, name: str, x: Any, shapes: Any) -> Any:
    """A probability or a quantile. SciPy computes it if its formula cannot be traced."""
    try:
        with current_trace().only_tracing():
            return applied(_recorded(family, name, x, shapes), x, *shapes)
    except TraceError:
        if not host.is_possible():
            raise
    y = host.call(_standard, (family, name, x, *shapes), {}, f"scipy.stats.{family.name}.{name}")
    is_discrete = isinstance(family, scipy.stats.rv_discrete) and family.name not in _BY_BETA
    if is_discrete or not current_depth().order:
        return y
    if name in ("ppf", "isf"):
        callee = _callee(
            lambda y, *shapes: _with_rule(family, "cdf" if name == "ppf" else "sf", y, shapes),
            as_array(y),
            *shapes,
        )

        def excess(y: Any) -> Any:
            return applied(Closure(callee.function, callee.captured), y, *shapes) - x

        return follows(y, excess, lambda y, r: r / push(excess, [y], [0 * y + 1]))
    if name.startswith("log"):
        return with_derivatives_of(y, np.log(_with_rule(family, name[3:], x, shapes)))
    return with_derivatives_of(y, _tail(family, name, x, shapes))


def _standardised(x: Any, loc: Any, scale: Any) -> Any:
    return ((x - loc) / scale).astype(np.float64)


def _density(family: Any, name: str, x: Any, loc: Any, scale: Any, shapes: Any) -> Any:
    x = _standardised(x, loc, scale)
    inside = _ask(family, "in_support", x, *shapes)
    if name.endswith("pmf"):
        inside = inside & _ask(family, "on_lattice", x, *shapes)
    if name.startswith("log"):
        return np.where(inside, _formula(family, name, x, shapes) - np.log(scale), -np.inf)
    try:
        with current_trace().only_tracing():
            y = _formula(family, name, x, shapes)
    except TraceError:  # Often the density is compiled code, and its logarithm is Python.
        y = np.exp(_formula(family, f"log{name}", x, shapes))
        y = smooth_in_shapes(y, family.name, name, x, shapes) if current_depth().order else y
    return np.where(inside, y / scale, 0)


def _probability(family: Any, name: str, x: Any, loc: Any, scale: Any, shapes: Any) -> Any:
    x, (low, high) = _standardised(x, loc, scale), _ask(family, "support", *shapes)
    ends = (-np.inf, 0) if name.startswith("log") else (0, 1)
    is_below = x < low if isinstance(family, scipy.stats.rv_discrete) else x <= low
    choices = ends if name.endswith("cdf") else ends[::-1]
    return np.select([is_below, x >= high], choices, _with_rule(family, name, x, shapes))


def _quantile(family: Any, name: str, q: Any, loc: Any, scale: Any, shapes: Any) -> Any:
    ends = _ask(family, "support", *shapes)
    choices = [*(ends if name == "ppf" else ends[::-1]), _with_rule(family, name, q, shapes)]
    return np.select([q == 0, q == 1, (q > 0) & (q < 1)], choices, np.nan) * scale + loc


_METHODS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["pdf", "logpdf", "pmf", "logpmf"], _density),
    **dict.fromkeys(["cdf", "logcdf", "sf", "logsf"], _probability),
    **dict.fromkeys(["ppf", "isf"], _quantile),
}


def _method(name: str, family: Any, /, *arguments: Any, **options: Any) -> Any:
    if binding((arguments, options)) == Binding.CONSTANT:
        raise unsupported("a distribution of constants")  # So SciPy computes it.
    x, *rest = arguments or [options.pop(key) for key in "xkq" if key in options]

    def evaluate(x: Any, loc: Any, scale: Any, *shapes: Any) -> Any:
        is_valid = np.logical_and(_ask(family, "valid", *shapes), scale > 0)
        y = _METHODS[name](family, name, x, loc, scale, shapes)
        return np.where(is_valid & ~np.isnan(x - loc), y, np.nan)

    shapes, loc, scale = family_method(family, "parse")(*rest, **options)
    try:
        return _unspecialised(evaluate, *map(as_array, (x, loc, scale, *shapes)))[()]
    except Unsupported as error:
        raise unsupported(f"scipy.stats.{family.name}.{name}") from error


def _on_ragged(method: Any, /, *arguments: Any, **options: Any) -> Any:
    return on_lanes(method, dict([*enumerate(arguments), *options.items()]))


for _family, _frozen, _names in [
    (scipy.stats.rv_continuous, scipy.stats.norm(), "pdf logpdf cdf logcdf sf logsf ppf isf"),
    (scipy.stats.rv_discrete, scipy.stats.poisson(1), "pmf logpmf cdf logcdf sf logsf"),
]:
    for _name in _names.split():
        implements(getattr(_family, _name))(functools.partial(_method, _name))
        handles(getattr(_family, _name))(_on_ragged)
        _forward = getattr(type(_frozen), _name)  # It passes its parameters to the family.
        implements(_forward)(rewritten(_forward) or _forward)


@implements(scipy.stats.rv_continuous.__call__, _NORMAL.__call__)
class _Frozen:
    """`norm(mu, sigma)` with traced parameters. Its other methods need their contents."""

    def __init__(self, family: Any, /, *arguments: Any, **options: Any) -> None:
        self._family, self._arguments, self._options = family, arguments, options

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("rvs", "mean", "var", "std", "median", "entropy", "support"):
            method = functools.partial(
                getattr(self._family, name), *self._arguments, **self._options
            )
            return lambda size=None, random_state=None: calls.call(
                method, **({"size": size, "random_state": random_state} if name == "rvs" else {})
            )
        if name not in _METHODS:
            return getattr(host.call(self._family, self._arguments, self._options), name)
        method = getattr(self._family, name)
        return lambda x: calls.call(method, x, *self._arguments, **self._options)


def _require_positive_definite(cov: Any) -> None:
    require(np.isfinite(cov), ValueError, "array must not contain infs or NaNs")
    spectrum = np.linalg.eigvalsh(as_array(TracedArray(ops.IgnoreDerivatives()(cov.value))))
    noise = 1e6 * np.finfo(float).eps * abs(spectrum).max()
    message = "The input matrix must be symmetric positive definite."
    require(spectrum >= -noise, ValueError, message)
    require(spectrum > noise, np.linalg.LinAlgError, message)


@implements(_NORMAL.logpdf)
def normal_logpdf(
    _: Any, x: Any, mean: Any = None, cov: Any = 1, allow_singular: Any = False
) -> Any:
    if allow_singular or isinstance(cov, scipy.stats.Covariance):
        raise unsupported("multivariate_normal with `allow_singular` or a Covariance object")
    points, spread = as_array(x), as_array(1 if cov is None else cov).astype(np.float64)
    if mean is None:
        mean = np.zeros(len(spread) if spread.ndim == 2 else 1)
    centre = np.atleast_1d(as_array(mean))
    n = len(centre)
    matrix = spread if spread.ndim > 1 else spread * np.eye(n)
    if centre.ndim != 1 or matrix.shape != (n, n):
        raise ValueError(f"a mean of shape {centre.shape} does not fit a cov of {spread.shape}")
    _require_positive_definite(matrix)
    factor = np.linalg.cholesky(matrix)
    gaps = (points[:, None] if points.ndim == n == 1 else points).astype(np.float64) - centre
    whitened = TracedArray(ops.TriangularSolve()(value_of(factor), gaps.reshape(-1, n).T.value))
    squares = np.sum(whitened * whitened, 0).reshape(gaps.shape[:-1]).squeeze()
    return -0.5 * (squares + n * math.log(2 * math.pi)) - np.log(factor.diagonal()).sum()


@implements(_FROZEN_NORMAL.logpdf)
def frozen_normal_logpdf(frozen: Any, x: Any) -> Any:
    return normal_logpdf(
        frozen, x, access.Attributes(frozen)["mean"], frozen.cov, frozen.allow_singular
    )


implements(_NORMAL.pdf)(lambda *given, **options: np.exp(normal_logpdf(*given, **options)))
implements(_FROZEN_NORMAL.pdf)(lambda frozen, x: np.exp(frozen_normal_logpdf(frozen, x)))
