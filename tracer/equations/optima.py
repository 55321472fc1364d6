"""The derivatives of a minimum, from its optimality conditions with the active constraints."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from zymase.ir import INDEX, Array, Function, TensorType
from zymase.tracer.arrays.conversion import value_of
from zymase.tracer.equations.functions import (
    Body,
    applied,
    arrays,
    closed,
    constant,
    gradient,
    jacobian,
    pull,
    push,
    zeros,
)
from zymase.tracer.equations.roots import UNCONVERGED, roots
from zymase.tracer.equations.rules import compiled, like, routine, ruled

_REACH = 1e-3
"""A constraint may be active if it is this near, as a share of `max(1, abs(x))`."""


class Constraint(NamedTuple):
    """`low <= function(x) <= high`, for a vector."""

    function: Body
    low: Any
    high: Any


def _nearest(c: Array, low: Array, high: Array, reach: Array) -> Array:
    """-1 or 1 where a lower or an upper limit is within reach, and otherwise 0."""
    return np.where(np.minimum(c - low, high - c) <= reach, np.where(c - low <= high - c, -1, 1), 0)


def _bearing(slope: Array, normals: Array, sides: Array, is_equality: Array) -> tuple[Array, Array]:
    """Independent constraints that balance `slope`, and their multipliers.

    The constraints on single variables come first, and have no rows in `normals`.
    """
    from scipy import linalg, optimize

    size, forces = len(slope), np.zeros(len(sides))
    if not sides[size:].any():
        return sides * (is_equality | (sides * np.pad(slope, (0, len(normals))) < 0)), forces
    near = np.flatnonzero(sides)
    columns = np.vstack([np.eye(size), normals])[near].T
    lengths = np.linalg.norm(columns, axis=0) + np.finfo(float).tiny
    columns, equal = columns / lengths, is_equality[near]
    basis = linalg.orth(columns[:, equal])
    pushes = columns[:, ~equal] * sides[near][~equal]
    bears = np.zeros(len(near), bool)
    if pushes.size:
        across = (x - basis @ (basis.T @ x) for x in (pushes, -slope))
        pushes, rest = across
        pushes[:, np.linalg.norm(pushes, axis=0) < 1e-10] = 0
        bears[~equal] = optimize.nnls(pushes, rest, maxiter=50 * len(near))[0] > 0
    if equal.any():
        order = linalg.qr(columns[:, equal], mode="r", pivoting=True)[1]
        bears[np.flatnonzero(equal)[order[: basis.shape[1]]]] = True
    forces[near[bears]] = np.linalg.lstsq(columns[:, bears], -slope)[0] / lengths[bears]
    return sides * np.isin(np.arange(len(sides)), near[bears]), forces


def _active_set(function: Function, x: Array, low: Array, high: Array, *rest: Array) -> list[Array]:
    """Some solvers stop short of an active constraint. It is told from an inactive one nearby by
    moving onto it, and seeing whether it still bears a force there.
    """
    size, evaluate, is_equality = len(x), compiled(function), low == high
    slope, c, normals = evaluate(x, *rest)
    reach, levels = _REACH * np.maximum(1, abs(x)), np.concatenate([x, c])
    sides = _nearest(levels, low, high, np.concatenate([reach, abs(normals) @ reach]))
    sides, forces = _bearing(slope, normals, np.where(is_equality, 1, sides), is_equality)
    gaps = np.where(sides, np.where(sides < 0, low, high) - levels, 0)
    move, free, rows = gaps[:size], sides[:size] == 0, sides[size:] != 0
    if rows.any():
        left = gaps[size:][rows] - normals[rows] @ move
        move[free] = np.linalg.lstsq(normals[rows][:, free], left)[0]
    slope, _, normals = evaluate(x + move, *rest)
    if np.isfinite(slope).all() and np.isfinite(normals).all():
        sides, forces = _bearing(slope, normals, sides, is_equality)
    return [sides, forces[size:]]


def minimum(
    x: Any, value: Any, objective: Body, bounds: Any = None, constraints: Sequence[Constraint] = ()
) -> tuple[Any, Any]:
    """The solver's `x` and `value`, with their derivatives. The functions take a vector."""
    start = constant(x).astype(float).reshape(-1)
    size, forces = len(start), zeros([0])

    def levels(z: Any) -> Any:
        return np.concatenate([z[:0], *(each.function(z).reshape(-1) for each in constraints)])

    def spread(limit: Any, length: int) -> Any:
        return arrays([value_of(limit, float)])[0].reshape(-1) + zeros([length])

    lengths = [closed(each.function, start).function.results[0].size for each in constraints]
    count = sum(lengths)
    sides, limits = zeros([size], INDEX), start
    if bounds is not None or count:
        pairs = [bounds or (-np.inf, np.inf), *(each[1:] for each in constraints)]
        low, high = (
            np.concatenate([*map(spread, x, [size, *lengths])]) for x in zip(*pairs, strict=True)
        )
        function, captured = closed(
            lambda z: [
                gradient(objective, z),
                levels(z),
                jacobian(levels, z) if count else zeros((0, size)),
            ],
            start,
        )
        gives = TensorType((size + count,), INDEX), TensorType((count,), start.dtype)
        run = functools.partial(_active_set, function)
        sides, forces = routine(run, gives, start, low, high, *arrays(captured))
        limits = np.where(sides < 0, low, np.where(sides > 0, high, 0))
    is_held, is_active = sides[:size] != 0, sides[size:] != 0

    def lagrangian(z: Any, forces: Any) -> Any:
        z = np.where(is_held, limits[:size], z)
        work = np.sum(np.where(is_active, forces * (levels(z) - limits[size:]), 0)) if count else 0
        return objective(z) + work

    def conditions(z: Any, forces: Any) -> list[Any]:
        slope = np.where(is_held, z - limits[:size], gradient(lambda z: lagrangian(z, forces), z))
        return [slope, np.where(is_active, levels(z) - limits[size:], forces)]

    point = roots([start, forces], conditions, UNCONVERGED)
    return like(x, point[0]), None if value is None else stationary(value, lagrangian, point)


def stationary(value: Any, f: Body, point: Sequence[Any]) -> Any:
    """`value` is `f(*point)`, where `f` is stationary. So the point's own change drops out."""
    (function, captured), count = closed(f, *point), len(point)
    at, (type,) = functools.partial(applied, function), function.result_types

    def forward(y: Any, xs: Any, tangents: Any) -> Any:
        if all(each is None for each in tangents[count:]):
            return None
        return push(at, xs, [*[None] * count, *tangents[count:]]).reshape(y.shape)

    def backward(_: Any, xs: Any, cotangent: Any, active: Any) -> list[Any]:
        seed = cotangent.reshape(type.shape).astype(type.dtype)
        return pull(at, xs, seed, [*[False] * count, *active[count:]])

    return ruled(value, [*point, *arrays(captured)], forward, backward)
