"""The derivatives of an integral, as integrals that adapt to their own integrands.

The range is cut into pieces, and each is mapped onto a unit interval. So the limits are parameters
of the integrand like any other.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from zymase.ir import Binding
from zymase.tracer.arrays.conversion import asarray
from zymase.tracer.callees.parts import current_depth
from zymase.tracer.equations.functions import (
    Body,
    applied,
    arrays,
    closed,
    constant,
    loop,
    mapped,
    packed,
    pull,
    push,
    repeat,
    row,
    table,
    unpacked,
    with_row,
    zeros,
)
from zymase.tracer.equations.jumps import Jumps
from zymase.tracer.equations.rules import ruled, with_derivatives_of
from zymase.tracer.equations.solving import vector
from zymase.tracer.user_code import user_location

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(10)
_AT = np.concatenate([_NODES / 2 + 0.5, _NODES / 4 + 0.25, _NODES / 4 + 0.75])
_FINE = np.concatenate([0 * _WEIGHTS, _WEIGHTS / 4, _WEIGHTS / 4])
_COARSE = np.concatenate([_WEIGHTS / 2, 0 * _WEIGHTS, 0 * _WEIGHTS])
_DEEPEST, _MOST_PANELS = 200, 20_000
_CELLS = 63
_ONLY_NOISE = 1e-12
_WIDEST = 0.25
"""A wider panel could miss a peak that SciPy has seen."""


def _adaptive(g: Body, knots: Any, rtol: Any) -> Any:
    """The sum over the pieces of the integral of the vector `g(piece, u)` from 0 to 1.

    A panel is halved until Gauss's rule on it agrees with the same on its halves. That stops before
    the nodes round onto a knot. The derivatives in a singular end and in the parameter that puts
    the singularity there both diverge, but on the same nodes they still cancel.
    """
    integrand, pieces = closed(g, np.int64(0), 0.5), len(knots) - 1
    blank, tolerance = zeros(*integrand.function.result_types[0]), np.clip(0.1 * rtol, 1e-12, 1e-7)
    finest = np.where(np.isfinite(knots) & (knots != 0), 1e-3, 0)

    def panel(piece: Any, low: Any, width: Any) -> list[Any]:
        def add(n: Any, fine: Any, coarse: Any, size: Any) -> list[Any]:
            y = applied(integrand, piece, low + width * row(table(_AT), n)) * width
            y = np.where(np.isfinite(y) | (width > 1e-4), y, 0)  # A node fell on a singularity.
            weight = row(table(_FINE), n)
            return [fine + weight * y, coarse + row(table(_COARSE), n) * y, size + weight * abs(y)]

        return repeat(len(_AT), add, blank, blank, blank)

    def advance(
        piece: Any, count: Any, low: Any, ends: Any, top: Any, before: Any, scale: Any, total: Any
    ) -> list[Any]:
        high = row(ends, top)
        fine, coarse, size = panel(piece, low, high - low)
        scale = np.fmax(scale, size)
        error = np.max(abs(fine - coarse) / (scale + 1e-6 * scale.max() + 1e-300))
        least = (
            (low == 0) * row(finest, piece) + (high == 1) * row(finest, piece + 1) + 1e-14 * high
        )
        can_split = (top < _DEEPEST - 1) & (high - low > least) & (count < _MOST_PANELS)
        is_noise = (error < 1e-6) & (error > before)
        splits = (high - low > _WIDEST) | ((error > tolerance) & ~is_noise & can_split)
        is_over = ~splits & (top == 0)
        return [
            piece + is_over,
            count + 1,
            np.where(splits, low, np.where(is_over, 0, high)),
            with_row(ends, top + 1, np.where(splits, (low + high) / 2, high)),
            np.where(splits, top + 1, np.maximum(top - 1, 0)),
            np.where(splits, error, np.inf),
            scale,
            np.where(splits, total, total + fine),
        ]

    start = 0, 0, 0.0, zeros([_DEEPEST + 1]) + 1, 0, np.inf, blank, blank
    _, count, *_, scale, total = loop(lambda piece, *_: piece < pieces, advance, *start)
    return np.where((count < _MOST_PANELS) | (scale.max() < _ONLY_NOISE), total, np.nan)


def _integral(g: Body, rtol: Any, parameters: Sequence[Any]) -> Any:
    """`g(piece, u, *parameters)` is real and closes over nothing. The knots come first."""
    count = len(parameters)

    def forward(_: Any, xs: Any, tangents: Any) -> Any:
        flags = [x is not None for x in tangents[1:]]

        def tangent(piece: Any, u: Any, *given: Any) -> Any:
            rest = iter(given[count:])
            seeds = [next(rest) if flag else None for flag in flags]
            return push(functools.partial(g, piece, u), given[:count], seeds)

        return _integral(tangent, xs[0], [*xs[1:], *compress(tangents[1:], flags)])

    def backward(_: Any, xs: Any, cotangent: Any, active: Any) -> list[Any]:
        def pulled(piece: Any, u: Any, *given: Any) -> Any:
            found = pull(functools.partial(g, piece, u), given[:-1], given[-1], active[1:])
            return packed(list(compress(found, active[1:])), float)

        total = _integral(pulled, xs[0], [*xs[1:], cotangent])
        found = iter(unpacked(total, [x.type for x in compress(xs[1:], active[1:])]))
        return [None, *(next(found) if flag else None for flag in active[1:])]

    value = _adaptive(lambda piece, u: g(piece, u, *parameters), parameters[0], rtol)
    return ruled(value, [constant(rtol), *parameters], forward, backward)


def _insets(f: Body, ends: Any, span: Any) -> Any:
    """How much of the range moves with each end.

    Where `f` is smooth, none does. The piece then has no length, and gives Leibniz's term. At a
    singular end that term is infinite, and the singularity must move along.
    """
    points = ends + table(np.outer(range(3), [1e-6, -1e-6])) * span
    near, middle, far = constant(mapped(f, points.ravel())).reshape(3, 2, -1) * 1.0
    bend = abs(near - 2 * middle + far) - 0.01 * abs(middle - far) - 1e-9 * abs(middle)
    return np.where(np.all(bend <= 0, 1), 0, span / 4)


def _with_jumps(total: Any, g: Body, parameters: Sequence[Any]) -> Any:
    """Each piece is searched in cells, whose edges stay clear of its ends."""
    nothing = zeros([0])
    function, _ = closed(
        lambda _, u, piece, *rest: g(piece, u, *rest), nothing, 0.5, np.int64(0), *parameters
    )
    jumps = Jumps.of(function, current_depth().order, user_location())
    edges = table(np.clip(np.linspace(0, 1, _CELLS + 1), 1e-5, 1 - 1e-5))

    def add(n: Any, found: Any) -> Any:
        assert jumps is not None
        low, high = (row(edges, n % _CELLS + k) for k in range(2))
        return found + jumps.term(nothing, low, nothing, high, [n // _CELLS, *parameters])

    return repeat(_CELLS * (len(parameters[0]) - 1), add, total)[0] if jumps else total


def integral(f: Body, a: Any, b: Any, rtol: Any, points: Any = None, value: Any = None) -> Any:
    """The integral of `f` from `a` to `b`. `value` is SciPy's, if it has been computed."""
    may_move = any(asarray(x).binding() == Binding.RUN_TIME for x in (a, b))
    a, b, rtol = (vector(x)[0] for x in (a, b, rtol))
    function, captured = at = closed(f, a)
    low, high = np.where(a > b, b, a), np.where(a > b, a, b)
    left, right = constant(low), constant(high)
    span = np.where(np.isfinite(right - left), right - left, 1)
    insets = (
        _insets(lambda x: applied(at, x), np.stack([left, right]), span)
        if may_move
        else [span / 4] * 2
    )
    first, last = left + insets[0], right - insets[1]
    first = np.where(np.isfinite(left), first, np.where(np.isfinite(right), last - 1, 0))
    last = np.where(np.isfinite(right), last, first + 1)
    inner = zeros([0]) if points is None else np.sort(vector(points))
    inner = np.where(inner < first, first, np.where(inner > last, last, inner))
    knots = np.concatenate([np.stack([low, first]), inner, np.stack([last, high])])

    def stretched(piece: Any, u: Any, knots: Any, *rest: Any) -> Any:
        """The map is flat at both ends, which takes away singularities like `x ** -0.5`."""
        start, stop = row(knots, piece), row(knots, piece + 1)
        done, left, slope = u * u * (3 - 2 * u), (1 - u) * (1 - u) * (1 + 2 * u), 6 * u * (1 - u)
        x = np.where(u < 0.5, start + (stop - start) * done, stop - (stop - start) * left)
        x = np.where(
            np.isinf(start), stop - left / done, np.where(np.isinf(stop), start + done / left, x)
        )
        width = np.where(
            np.isinf(start), 1 / done**2, np.where(np.isinf(stop), 1 / left**2, stop - start)
        )
        return packed([applied(function, x, *rest)], float) * (width * slope)

    parameters = [knots, *arrays(captured)]
    total = _integral(stretched, rtol, parameters)
    if Jumps.of(
        closed(lambda _, x: packed([applied(at, x)], float), zeros([0]), a).function, 1, None
    ):
        total = _with_jumps(total, stretched, parameters)
    (kind,) = function.result_types
    kind = kind if kind.inexact else kind.with_dtype(np.dtype(float))
    (model,) = unpacked(np.where(a > b, -total, total), [kind])
    return model if value is None else with_derivatives_of(value, model)
