"""The methods of `Generator` and `RandomState` that kernels run, or that can be differentiated.

Each gets the generator first. One that returns `NotImplemented` leaves the call to NumPy.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import INDEX, Binding, Value, ops
from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.library.random.draws import by_method, by_sampler, shape_of
from zymase.tracer.python.control.iteration import position_in
from zymase.tracer.python.hooks.access import Items
from zymase.tracer.state.bounds import bounds, declare
from zymase.tracer.state.checks import check
from zymase.tracer.state.trace import within_autodiff

_LARGEST = 1e15
"""NumPy refuses some parameters that are much larger."""


def _is_legacy(source: Any) -> bool:
    return type(source) is np.random.RandomState


def _floats(*parameters: Any) -> list[Value]:
    return [conversion.value_of(x, float) for x in parameters]


def _above(least: float, *parameters: Value) -> Value:
    return functools.reduce(operator.and_, ((x > least) & (x < _LARGEST) for x in parameters))


def _standard(name: str, sampler: str, legacy: str) -> Callable[..., Any]:
    def draw(source: Any, size: Any = None) -> Any:
        return by_sampler(source, name, legacy if _is_legacy(source) else sampler, size)

    return draw


_random = _standard("random", "uniform", "uniform")
_normal = _standard("standard_normal", "random_standard_normal", "legacy_normal")
_exponential = _standard(
    "standard_exponential", "random_standard_exponential", "legacy_exponential"
)


def _standard_gamma(source: Any, shape: Any, size: Any = None) -> Any:
    sampler, least = ("legacy_gamma", 1) if _is_legacy(source) else ("random_standard_gamma", 0)
    is_valid = functools.partial(_above, least)
    return by_sampler(source, "standard_gamma", sampler, size, _floats(shape), is_valid)


def _exported(name: str, *names: str, dtype: type = float) -> Callable[..., Any]:
    """A distribution of positive parameters. `RandomState` has older algorithms for most."""

    def draw(source: Any, *arguments: Any, **options: Any) -> Any:
        given = dict(zip((*names, "size"), arguments, strict=False)) | options
        size = given.pop("size", None)
        if given.keys() != set(names) or (_is_legacy(source) and name != "poisson"):
            return NotImplemented
        parameters = _floats(*map(given.get, names))
        is_valid = functools.partial(_above, 0) if names else None
        return by_sampler(source, name, f"random_{name}", size, parameters, is_valid, dtype)

    return draw


def _are_integers(*numbers: Any) -> bool:
    is_short = all(type(x) is not int or abs(x) < 2**62 for x in numbers)
    return is_short and all(np.can_cast(conversion.asarray(x).dtype, INDEX) for x in numbers)


def _integers(
    source: Any, low: Any, high: Any = None, size: Any = None, *, endpoint: bool = False
) -> Any:
    low, high = (0, low) if high is None else (low, high)
    if not _are_integers(low, high):
        return NotImplemented
    first, stop = (conversion.value_of(x, INDEX) for x in (low, high))
    name, sampler = ("randint", "legacy_integers") if _is_legacy(source) else ("integers",) * 2
    limits = [first, stop + 1 if endpoint else stop]
    drawn = by_sampler(source, name, sampler, size, limits, operator.lt, int)
    if not (first.ndim or stop.ndim):
        declare(drawn.value, bounds(first)[0], bounds(limits[1])[1] - 1)
    is_scalar = drawn.kind is Kind.WEAK and not _is_legacy(source)
    return TracedArray(drawn.value, Kind.SCALAR) if is_scalar else drawn


def _binomial(source: Any, n: Any, p: Any, size: Any = None) -> Any:
    if _is_legacy(source) or not _are_integers(n):
        return NotImplemented
    parameters = [conversion.value_of(n, INDEX), *_floats(p)]
    return by_sampler(
        source,
        "binomial",
        "binomial",
        size,
        parameters,
        lambda n, p: (n >= 0) & (p >= 0) & (p <= 1),
        int,
    )


# Locations and scales


def _placed(standard: Callable[[Any], Any], size: Any, loc: Any, scale: Any, *shapes: Any) -> Any:
    """`loc + scale * standard(size)`, which is how NumPy computes it. `loc` may be None."""
    stretch, *others = _floats(scale, *shapes, *([] if loc is None else [loc]))
    shape = shape_of(size, stretch, *others)
    drawn = standard(shape if shape or size is not None else None)
    value = ops.broadcast_to(stretch, shape) * drawn.value
    return TracedArray(
        value if loc is None else ops.broadcast_to(others[-1], shape) + value, drawn.kind
    )


def _scale(scale: Any, name: str = "scale") -> Any:
    check(~(conversion.value_of(scale, float) < 0), ValueError, f"{name} < 0")
    return scale


def _location_and_scale(standard: Callable[..., Any]) -> Callable[..., Any]:
    def draw(source: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return _placed(lambda n: standard(source, size=n), size, loc, _scale(scale))

    return draw


def _scale_only(standard: Callable[..., Any]) -> Callable[..., Any]:
    def draw(source: Any, scale: Any = 1.0, size: Any = None) -> Any:
        return _placed(lambda n: standard(source, size=n), size, None, _scale(scale))

    return draw


def _at_unit_scale(name: str, *unit: float) -> Callable[..., Any]:
    def draw(source: Any, size: Any) -> Any:
        if _is_legacy(source):
            return by_method(source, name, *unit, size)
        return by_sampler(source, name, f"random_{name}", size, _floats(*unit))

    return draw


def _uniform(source: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    first, last = map(TracedArray, _floats(low, high))
    width = last - first
    check(ops.is_finite(width.value), OverflowError, "Range exceeds valid bounds")
    width = width if _is_legacy(source) else _scale(width, "high - low")
    return _placed(functools.partial(_random, source), size, first, width)


def _gamma(source: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return _placed(
        functools.partial(_standard_gamma, source, shape), size, None, _scale(scale), shape
    )


def _lognormal(source: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    if conversion.binding((mean, sigma)) == Binding.CONSTANT:  # NumPy's own `exp` is then used.
        return NotImplemented
    normal = _placed(functools.partial(_normal, source), size, mean, _scale(sigma, "sigma"))
    return TracedArray(np.exp(normal).value, normal.kind)


def _multivariate_normal(source: Any, mean: Any, cov: Any, *arguments: Any, **options: Any) -> Any:
    centre = conversion.asarray(mean)
    if options.get("method") == "cholesky" and len(arguments) < 2:
        size = [*arguments, options.get("size")][0]
        noise = _normal(source, (*(() if size is None else conversion.integers(size)), len(centre)))
        return centre + noise @ np.linalg.cholesky(conversion.asarray(cov).astype(float)).T
    zeros = np.zeros(centre.shape)
    return centre + by_method(source, "multivariate_normal", zeros, cov, *arguments, **options)


# Rearranging


def _along(x: Any, axis: Any, positions: Any) -> Any:
    return np.take(x, positions, axis) if axis else x[positions]


def _choice(
    source: Any,
    a: Any,
    size: Any = None,
    replace: Any = True,
    p: Any = None,
    axis: Any = 0,
    **options: Any,
) -> Any:
    items = np.asarray(a) if not conversion.holds_traced(a) else a
    items = conversion.asarray(items) if isinstance(items, list | tuple) else items
    count = items.shape[axis] if items.ndim else a
    size = size if size is None else conversion.integers(size, "the size of a draw")
    if not replace or options or (p is not None and within_autodiff()):
        positions = by_method(
            source, "choice", conversion.integer(count), size, replace, p, **options
        )
    elif p is None:
        check(conversion.value_of(count, INDEX) > 0, ValueError, "a cannot be empty")
        positions = _integers(source, 0, count, size)
    else:
        positions = _weighted(source, count, p, size)
    if not items.ndim:
        return TracedArray(positions.value, Kind.WEAK) if size is None else positions
    if items.dtype.kind in "biufc":
        return _along(
            items if conversion.is_traced(items) else conversion.asarray(items), axis, positions
        )
    return items[
        position_in(items, positions)
        if size is None
        else conversion.contents(positions, "a choice")
    ]


def _weighted(source: Any, count: Any, p: Any, size: Any) -> Any:
    given = conversion.asarray(p)
    weights: Any = TracedArray(conversion.value_of(given, float))
    if weights.ndim != 1 or len(weights) != conversion.integer(count):
        raise ValueError("a and p must have same size")
    sums = np.cumsum(weights)
    tolerance = np.sqrt(np.finfo(given.dtype if given.dtype.kind == "f" else float).eps)
    check((weights >= 0).value, ValueError, "Probabilities are not non-negative")
    check((abs(sums[-1] - 1) <= tolerance).value, ValueError, "Probabilities do not sum to 1")
    return np.searchsorted(sums / sums[-1], _random(source, size), side="right")


def _permutation(source: Any, x: Any, axis: Any = 0) -> Any:
    if not np.ndim(x):
        return by_method(source, "permutation", conversion.integer(x))
    if not conversion.holds_traced(x) and np.asarray(x).dtype.kind not in "biufc":
        return np.asarray(x)[conversion.contents(_permutation(source, len(x)), "an order")]
    items = conversion.asarray(x)
    return _along(items, axis, _permutation(source, items.shape[axis]))


def _shuffle(source: Any, x: Any, axis: Any = 0) -> None:
    if conversion.is_traced(x):
        x[...] = _permutation(source, x, axis)
    else:
        rearrange(x, _permutation(source, len(x)))


def rearrange(items: list[Any], order: Any) -> None:
    old = list(items)
    for n, position in enumerate(order):
        Items(items)[n] = Items(old)[position]


METHODS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["random", "random_sample", "ranf", "sample"], _random),
    "rand": lambda source, *shape: _random(source, shape or None),
    "randn": lambda source, *shape: _normal(source, shape or None),
    "standard_normal": _normal,
    "standard_exponential": _exponential,
    "standard_gamma": _standard_gamma,
    "standard_cauchy": _exported("standard_cauchy"),
    "standard_t": _exported("standard_t", "df"),
    "chisquare": _exported("chisquare", "df"),
    "beta": _exported("beta", "a", "b"),
    "f": _exported("f", "dfnum", "dfden"),
    **{name: _exported(name, "a") for name in ("pareto", "weibull", "power")},
    "wald": _exported("wald", "mean", "scale"),
    "poisson": _exported("poisson", "lam", dtype=int),
    **dict.fromkeys(["integers", "randint"], _integers),
    "binomial": _binomial,
    "normal": _location_and_scale(_normal),
    **{
        x: _location_and_scale(_at_unit_scale(x, 0.0, 1.0))
        for x in ("laplace", "logistic", "gumbel")
    },
    "exponential": _scale_only(_exponential),
    "rayleigh": _scale_only(_at_unit_scale("rayleigh", 1.0)),
    "uniform": _uniform,
    "gamma": _gamma,
    "lognormal": _lognormal,
    "multivariate_normal": _multivariate_normal,
    "choice": _choice,
    "permutation": _permutation,
    "shuffle": _shuffle,
}
