"""`scipy.interpolate`. What is written in Python over these, as `CubicSpline` is, is traced."""

from __future__ import annotations

import functools
import math
from typing import Any, cast

import numpy as np
import scipy.interpolate as si

from zymase.tracer.arrays import host
from zymase.tracer.arrays.conversion import contents, integer
from zymase.tracer.arrays.dispatch import implements, unsupported
from zymase.tracer.equations.functions import table, taken, zeros
from zymase.tracer.equations.rules import with_derivatives_of
from zymase.tracer.library.numpy.operands import as_array, as_inexact, fresh, require
from zymase.tracer.library.splines import (
    b_spline,
    basis,
    collocated,
    integrated,
    interval,
    polynomial_pieces,
    spread,
    tensor_spline,
)
from zymase.tracer.library.stand_ins import Made, made_by
from zymase.tracer.python import calls
from zymase.tracer.python.hooks.access import Attributes
from zymase.tracer.python.values import load
from zymase.tracer.state.trace import Region


def _doubles(x: Any) -> Any:
    given = as_array(load(x))
    return given.astype(np.result_type(given.dtype, float))


def _fields(thing: Any, names: str) -> list[Any]:
    return [Attributes(thing)[name] for name in names.split()]


def _evaluated(f: Any, low: Any, high: Any, x: Any, extrapolate: Any, axis: int) -> Any:
    points = _doubles(x)
    if extrapolate == "periodic":
        points = low + (points - low) % (high - low)
    y = as_array(f(points))
    if not extrapolate:
        y = np.where(
            spread(((points < low) & (points < high)) | ((points > low) & (points > high)), y),
            np.nan,
            y,
        )
    return fresh(np.moveaxis(y, range(points.ndim), range(axis, axis + points.ndim)))


def _between(antiderivative: Any, low: Any, high: Any, a: Any, b: Any, extrapolate: Any) -> Any:
    def total(x: Any) -> Any:
        if extrapolate != "periodic":
            return antiderivative(_doubles(x))
        turns, rest = divmod(_doubles(x) - low, high - low)
        return turns * (antiderivative(high) - antiderivative(low)) + antiderivative(low + rest)

    return as_array(total(b) - total(a))


# Piecewise polynomials


def _pieces(self: Any, extrapolate: Any) -> tuple[Any, Any, Any]:
    edges, c, own = _fields(self, "x c extrapolate")
    return _doubles(edges), _doubles(c), own if extrapolate is None else extrapolate


@implements(si.PPoly.__call__)
def _call_pieces(self: Any, x: Any, nu: Any = 0, extrapolate: Any = None) -> Any:
    if not isinstance(self, si.PPoly) or integer(nu) < 0:
        raise unsupported("a polynomial in Bernstein's basis")
    edges, c, extrapolate = _pieces(self, extrapolate)
    at = functools.partial(polynomial_pieces, edges, c, nu=integer(nu))
    return _evaluated(at, edges[0], edges[-1], x, extrapolate, Attributes(self)["axis"])


def _summed_pieces(edges: Any, c: Any) -> Any:
    powers = np.arange(len(c), 0, -1)
    c = c / spread(table(powers), c)
    areas = sum(
        row * spread(np.diff(edges), row) ** int(n) for row, n in zip(c, powers, strict=True)
    )
    return np.concatenate([c, (np.cumsum(areas, 0) - areas)[None]])


def _antiderivative(self: Any, nu: Any = 1) -> Any:
    if integer(nu) <= 0:
        return calls.call(self.derivative, -integer(nu))
    edges, c, extrapolate = _pieces(self, None)
    for _ in range(integer(nu)):
        c = _summed_pieces(edges, c)
    return calls.call(self.construct_fast, c, edges, extrapolate is True, Attributes(self)["axis"])


def _integrate_pieces(self: Any, a: Any, b: Any, extrapolate: Any = None) -> Any:
    edges, c, extrapolate = _pieces(self, extrapolate)
    at = functools.partial(polynomial_pieces, edges, _summed_pieces(edges, c))
    total = _between(at, edges[0], edges[-1], a, b, extrapolate)
    is_inside = (np.minimum(a, b) >= edges.min()) & (np.maximum(a, b) <= edges.max())
    return total if extrapolate else as_array(np.where(is_inside, total, np.nan))


# B-splines


def _spline(self: Any, extrapolate: Any) -> tuple[Any, Any, int, Any]:
    t, c, k, own = _fields(self, "t c k extrapolate")
    return _doubles(t), _doubles(c), integer(k), own if extrapolate is None else extrapolate


@implements(si.BSpline.__call__)
def _call_spline(self: Any, x: Any, nu: Any = 0, extrapolate: Any = None) -> Any:
    t, c, k, extrapolate = _spline(self, extrapolate)
    at = functools.partial(b_spline, t, c, k, nu=integer(nu))
    return _evaluated(at, t[k], t[-k - 1], x, extrapolate, Attributes(self)["axis"])


def _area(t: Any, c: Any, k: int, a: Any, b: Any, extrapolate: Any = False) -> Any:
    low, high = t[k], t[-k - 1]
    a, b = (
        x if extrapolate else np.where(x < low, low, np.where(x > high, high, x)) for x in (a, b)
    )
    return _between(functools.partial(b_spline, *integrated(t, c, k)), low, high, a, b, extrapolate)


def _integrate_spline(self: Any, a: Any, b: Any, extrapolate: Any = None) -> Any:
    t, c, k, extrapolate = _spline(self, extrapolate)
    return _area(t, c, k, a, b, extrapolate)


def _conditions(kind: Any) -> list[Any]:
    """The `(order, value)` pairs at the two ends."""
    ends = (kind, kind) if kind is None or isinstance(kind, str) else kind
    named = {"clamped": [(1, 0)], "natural": [(2, 0)]}
    return [
        named.get(str(end), []) if end is None or isinstance(end, str) else list(end)
        for end in ends
    ]


def _interpolating(x: Any, y: Any, k: int, kind: Any = None) -> tuple[Any, Any]:
    """The knots and coefficients. SciPy shows where the knots lie, on points that are counted."""
    x, y, size, ends = _doubles(x), _doubles(y), len(y), _conditions(kind)
    if x.shape != (size,):
        raise ValueError(f"Shapes of x {x.shape} and y {y.shape} are incompatible")
    require(x[1:] > x[:-1], ValueError, "Expect x to be a 1D strictly increasing sequence.")
    orders = [[integer(order) for order, _ in end] for end in ends]
    blank = [[(order, 0) for order in end] or None for end in orders] if any(ends) else kind
    with Region.suspended():
        marks = si.make_interp_spline(np.arange(size), np.zeros(size), k, bc_type=blank).t
    turns = np.floor(marks / (size - 1)) * ((marks < 0) | (marks > size - 1))
    lower, upper = (f(marks - turns * (size - 1)).astype(int) for f in (np.floor, np.ceil))
    t = (taken(x, lower) + taken(x, upper)) / 2 + table(turns) * (x[-1] - x[0])
    if k < 2 and not any(ends):
        return t, y
    groups = [
        (np.arange(size), 0),
        *(
            (np.array([at]), order)
            for at, end in zip((0, size - 1), orders, strict=True)
            for order in end
        ),
    ]
    firsts = [
        np.clip(np.searchsorted(marks, at, "right") - 1, k, len(marks) - k - 2) - k
        for at, _ in groups
    ]
    data = [
        np.stack(basis(t, k, taken(x, at), order, table(first))[1], 1)
        for (at, order), first in zip(groups, firsts, strict=True)
    ]
    columns, entries = np.concatenate(firsts)[:, None] + np.arange(k + 1), np.concatenate(data)
    b = np.concatenate(
        [y, *((zeros(y.shape[1:]) + value)[None] for end in ends for _, value in end)]
    )
    if is_periodic := isinstance(kind, str) and kind == "periodic":
        require(
            np.allclose(y[0], y[-1], atol=1e-15),
            ValueError,
            "First and last points does not match while periodic case expected",
        )
        columns, entries, b = columns[:-1] % (size - 1), entries[:-1], b[:-1]
    c = collocated(np.repeat(np.arange(len(b)), k + 1), columns.ravel(), entries.ravel(), b)
    return t, taken(c, np.arange(len(marks) - k - 1) % (size - 1)) if is_periodic else c


def _least_squares(x: Any, y: Any, t: Any, k: int, w: Any) -> Any:
    x, y, size = _doubles(x), _doubles(y), len(t) - k - 1
    first, values = basis(_doubles(t), k, x)
    offsets = table(np.arange(size)) - first[:, None]
    design = sum(np.where(offsets == n, value[:, None], 0) for n, value in enumerate(values))
    weights = zeros((len(x), 1)) + (1 if w is None else _doubles(w)[:, None])
    q, r = np.linalg.qr(weights * design)
    return np.linalg.solve(r, q.T @ (weights * y.reshape(len(y), -1))).reshape(size, *y.shape[1:])


def _require_finite(*given: Any) -> None:
    for x in given:
        require(np.isfinite(as_array(x)), ValueError, "Array must not contain infs or nans.")


@implements(si.make_interp_spline)
def make_interp_spline(
    x: Any,
    y: Any,
    k: Any = 3,
    t: Any = None,
    bc_type: Any = None,
    axis: Any = 0,
    check_finite: Any = True,
) -> Any:
    data, k = np.moveaxis(_doubles(y), axis, 0), integer(k)
    _require_finite(*(x, y) if check_finite else ())
    if t is None:
        knots, c = _interpolating(x, data, k, bc_type)
    elif bc_type is None and len(t) - k - 1 == len(data):
        knots, c = _doubles(t), _least_squares(x, data, t, k, None)
    else:
        raise unsupported("an interpolating spline with both knots and boundary conditions")
    beyond = "periodic" if isinstance(bc_type, str) and bc_type == "periodic" else True
    return calls.call(
        si.BSpline.construct_fast, fresh(knots), fresh(c), k, beyond, axis % data.ndim
    )


@implements(si.make_lsq_spline)
def make_lsq_spline(
    x: Any,
    y: Any,
    t: Any,
    k: Any = 3,
    w: Any = None,
    axis: Any = 0,
    check_finite: Any = True,
    *,
    method: str = "qr",
) -> Any:
    _require_finite(*(x, y, t) if check_finite else ())
    c = _least_squares(x, np.moveaxis(_doubles(y), axis, 0), t, integer(k), w)
    return calls.call(si.BSpline.construct_fast, _doubles(t), c, integer(k), True, axis % c.ndim)


# FITPACK. Smoothing chooses knots and a penalty by iterations, and has no derivative.


def _require_no_smoothing(s: Any, *limits: Any) -> None:
    if contents(s, "a smoothing factor") != 0 or any(x is not None for x in limits):
        raise unsupported("a spline with smoothing or with limits of its own")


@implements(si.splrep)
def splrep(
    x: Any,
    y: Any,
    w: Any = None,
    *,
    k: Any = 3,
    s: Any = None,
    t: Any = None,
    task: int = 0,
    per: Any = 0,
) -> Any:
    k, x = integer(k), _doubles(x)
    if t is not None and not per:
        knots = np.concatenate([x[:1]] * (k + 1) + [_doubles(t)] + [x[-1:]] * (k + 1))
        c = _least_squares(x, y, knots, k, w)
    else:
        _require_no_smoothing(w is not None if s is None else s, t, task or per or None)
        knots, c = _interpolating(x, y, k)
    return knots, np.concatenate([c, zeros([k + 1])]), k


def _fitted(t: Any, c: Any, k: int, x: Any, nu: Any, ext: Any) -> Any:
    points, low, high = _doubles(x), t[k], t[-k - 1]
    outside = (points < low) | (points > high)
    if not 0 <= integer(nu) <= k:
        raise ValueError(f"0<=der={nu}<=k={k} must hold")
    if ext in (2, "raise"):
        require(~outside, ValueError, "Found x value not in the domain")
    if ext in (3, "const"):
        points = np.where(points < low, low, np.where(points > high, high, points))
    y = b_spline(t, c, k, points, integer(nu))
    return as_array(np.where(outside, 0, y) if ext in (1, "zeros") else y)


def _triple(tck: Any) -> tuple[Any, Any, int]:
    t, c, k = _fields(tck, "t c k") if isinstance(tck, si.BSpline) else tck
    return _doubles(t), _doubles(c), integer(k)


@implements(si.splev)
def splev(x: Any, tck: Any, der: Any = 0, ext: Any = 0) -> Any:
    t, c, k = _triple(tck)
    return (
        [_fitted(t, each, k, x, der, ext) for each in c]
        if c.ndim > 1
        else _fitted(t, c, k, x, der, ext)
    )


@implements(si.splint)
def splint(a: Any, b: Any, tck: Any) -> Any:
    return _area(*_triple(tck), a, b)[()]


@implements(si.UnivariateSpline.__call__)
def _call_curve(self: Any, x: Any, nu: Any = 0, ext: Any = None) -> Any:
    inner, c = (_doubles(calls.call(method)) for method in (self.get_knots, self.get_coeffs))
    k = len(c) - len(inner) + 1
    t = np.concatenate([inner[:1]] * k + [inner] + [inner[-1:]] * k)
    return _fitted(t, c, k, x, nu, Attributes(self)["ext"] if ext is None else ext)


class _Curve(Made):
    stands_for = si.InterpolatedUnivariateSpline

    def prepare(
        self, x: Any, y: Any, w: Any = None, *, k: Any = 3, s: Any = None, ext: Any = 0
    ) -> None:
        _require_no_smoothing(0 if self._recipe[0] is self.stands_for else s)
        self._tck, self.ext = (*_interpolating(x, y, integer(k)), integer(k)), ext

    def __call__(self, x: Any, nu: Any = 0, ext: Any = None) -> Any:
        return _fitted(*self._tck, x, nu, self.ext if ext is None else ext)

    def integral(self, a: Any, b: Any) -> Any:
        return _area(*self._tck, a, b)[()]


def _through_grid(grid: Any, values: Any, degrees: Any) -> tuple[list[Any], Any]:
    knots, c = list[Any](), values
    for axis, (x, k) in enumerate(zip(grid, degrees, strict=True)):
        t, along = _interpolating(x, np.moveaxis(c, axis, 0), k)
        knots, c = [*knots, t], np.moveaxis(along, 0, axis)
    return knots, c


def _on_surface(
    knots: Any, c: Any, degrees: Any, x: Any, y: Any, dx: Any = 0, dy: Any = 0, grid: Any = True
) -> Any:
    points = [_doubles(x), _doubles(y)]
    if grid:
        points = [each.reshape(-1) for each in points]
        for each, name in zip(points, "xy", strict=True):
            require(
                each[1:] >= each[:-1],
                ValueError,
                f"{name} must be strictly increasing when `grid` is True",
            )
        points[0] = points[0][:, None]
    inside = [
        np.where(p < t[0], t[0], np.where(p > t[-1], t[-1], p))
        for p, t in zip(points, knots, strict=True)
    ]
    return as_array(
        tensor_spline(knots, c, degrees, np.broadcast_arrays(*inside), [integer(dx), integer(dy)])
    )


@implements(si.BivariateSpline.__call__)
def _call_surface(self: Any, *arguments: Any, **options: Any) -> Any:
    tck, degrees = _fields(self, "tck degrees")
    *knots, c = map(_doubles, tck[:3])
    shape = [len(t) - k - 1 for t, k in zip(knots, degrees, strict=True)]
    return _on_surface(knots, c[: math.prod(shape)].reshape(shape), degrees, *arguments, **options)


class _Surface(Made):
    stands_for = si.RectBivariateSpline

    def prepare(self, x: Any, y: Any, z: Any, *, kx: Any = 3, ky: Any = 3, s: Any = 0) -> None:
        _require_no_smoothing(s)
        degrees = [integer(kx), integer(ky)]
        self._spline = (
            *_through_grid([as_array(x).ravel(), as_array(y).ravel()], _doubles(z), degrees),
            degrees,
        )

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return _on_surface(*self._spline, *arguments, **options)

    def ev(self, xi: Any, yi: Any, dx: Any = 0, dy: Any = 0) -> Any:
        return self(xi, yi, dx, dy, grid=False)


# Regular grids

_DEGREES = {"nearest": 0, "linear": 1, "slinear": 1, "cubic": 3, "quintic": 5}


@implements(si.RegularGridInterpolator.__call__)
def _call_grid(self: Any, xi: Any, method: Any = None, *, nu: Any = None) -> Any:
    """SciPy finds the coefficients of a spline by iterations, so the value is then left to it."""
    grid, values, own, is_strict, fill = _fields(self, "grid values method bounds_error fill_value")
    grid, values, method = list(map(_doubles, grid)), as_inexact(values), method or own
    if method not in _DEGREES:
        raise unsupported(f"a grid interpolator's method {method!r}")
    given = (
        np.stack(np.broadcast_arrays(*map(_doubles, xi)), -1) if type(xi) is tuple else _doubles(xi)
    )
    given = given.reshape(-1, len(grid)) if given.ndim < 2 else given
    if given.shape[-1] != len(grid):
        raise ValueError(
            f"The points xi have dimension {given.shape[-1]}, but the grid has {len(grid)}"
        )
    points, k = [given[..., n] for n in range(len(grid))], _DEGREES[method]
    outside = [(p < x[0]) | (p > x[-1]) for p, x in zip(points, grid, strict=True)]
    for n, flags in enumerate(outside if is_strict else ()):
        require(
            ~flags & ~np.isnan(points[n]),
            ValueError,
            f"One of the requested xi is out of bounds in dimension {n}",
        )
    if k == 0:
        cells = list(map(interval, grid, points))
        shares = [
            (p - taken(x, i)) / (taken(x, i + 1) - taken(x, i))
            for x, p, i in zip(grid, points, cells, strict=True)
        ]
        y = values[tuple(i + (share > 0.5) for i, share in zip(cells, shares, strict=True))]
    else:
        knots, c = _through_grid(grid, values, [k] * len(grid))
        y = tensor_spline(
            knots,
            c,
            [k] * len(grid),
            points,
            [0] * len(grid) if nu is None else list(map(integer, nu)),
        )
    if fill is not None and not is_strict:
        y = np.where(spread(np.any(np.stack(outside), 0), y), fill, y)
    y = np.where(spread(np.isnan(given).any(-1), y), np.nan, y)
    if method in ("linear", "nearest"):
        return y
    return with_derivatives_of(
        host.call(si.RegularGridInterpolator.__call__, (self, xi, method), {"nu": nu}), y
    )


class _Grid(Made):
    stands_for = si.RegularGridInterpolator

    def prepare(
        self,
        points: Any,
        values: Any,
        method: str = "linear",
        bounds_error: Any = True,
        fill_value: Any = np.nan,
    ) -> None:
        self.method, self.bounds_error, self.fill_value = method, bounds_error, fill_value
        self.grid, self.values = tuple(map(_doubles, points)), as_array(values)
        if self.values.shape[: len(self.grid)] != tuple(map(len, self.grid)):
            raise ValueError(
                f"There are {[*map(len, self.grid)]} points, but values are {self.values.shape}"
            )
        for axis, x in enumerate(self.grid):
            require(
                (x[1:] > x[:-1]).all() | (x[1:] < x[:-1]).all(),
                ValueError,
                f"The points in dimension {axis} must be strictly ascending or descending",
            )
            self.values = np.where(x[-1] < x[0], np.flip(self.values, axis), self.values)
        self.grid = tuple(np.where(x[-1] < x[0], x[::-1], x) for x in self.grid)

    __call__ = _call_grid


for _kind in _Curve, _Surface, _Grid:
    made_by(_kind, _kind.stands_for)
made_by(_Curve, si.UnivariateSpline)
for _function, _stand_in in [
    (si.PPoly.antiderivative, _antiderivative),
    (si.PPoly.integrate, _integrate_pieces),
    (si.BSpline.integrate, _integrate_spline),
]:
    implements(_function)(cast(Any, _stand_in))


@implements(si.interpn)
def interpn(
    points: Any, values: Any, xi: Any, method: str = "linear", *rest: Any, **options: Any
) -> Any:
    return _Grid(si.RegularGridInterpolator, points, values, method, *rest, **options)(xi)
