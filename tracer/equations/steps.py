"""One step of a differential equation: explicit Runge-Kutta, or extrapolated implicit Euler."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from zymase.ir import Array
from zymase.tracer.equations.functions import (
    Body,
    loop,
    repeat,
    row,
    table,
    with_row,
    zeros,
)
from zymase.tracer.equations.structure import Dense, Inverse


class RungeKutta:
    """One of SciPy's embedded pairs. The stage after the last is the slope at the new point."""

    def __init__(self, name: str) -> None:
        import scipy.integrate

        self.method = method = getattr(scipy.integrate, name)
        self.count = count = method.n_stages
        self.order = method.error_estimator_order + 1
        self.is_plain = name != "DOP853"
        """Whether it has one estimate of the error, and interpolates without further stages."""
        extra = getattr(method, "A_EXTRA", np.zeros((0, count + 1)))
        self.weights = np.zeros((count + 1 + len(extra),) * 2)
        self.weights[:count, : method.A.shape[1]] = method.A
        self.weights[count, :count], self.weights[count + 1 :] = method.B, extra
        self.nodes = np.concatenate([method.C, [1], getattr(method, "C_EXTRA", [])])

    def stages(self, f: Body, t: Any, y: Any, h: Any, known: Any, stop: int) -> Any:
        """The slopes up to `stop`, given the first few."""
        first, weights = len(known), table(self.weights[:stop, :stop])

        def stage(n: Any, slopes: Any) -> Any:
            at = t + row(table(self.nodes), n + first) * h
            return with_row(slopes, n + first, f(at, y + (row(weights, n + first) @ slopes) * h))

        blank = np.concatenate([known, zeros((stop - first, len(y)), y.dtype)])
        return repeat(stop - first, stage, blank)[0]

    def end(self, y: Any, h: Any, slopes: Any) -> Any:
        return y + h * (table(self.method.B) @ slopes[: self.count])

    def error(self, h: Any, slopes: Any, scale: Any) -> Any:
        """The norm of the estimate, which is 1 at the tolerance."""

        def square(weights: Array) -> Any:
            parts = (table(weights) @ slopes) * h / scale
            return np.sum((parts * parts.conj()).real) / len(parts)

        if self.is_plain:
            return np.sqrt(square(self.method.E))
        fifth, third = square(self.method.E5), square(self.method.E3)
        return np.where(fifth == 0, 0, fifth / np.sqrt(fifth + 0.01 * third))

    def step(self, f: Body, t: Any, y: Any, h: Any, order: Any = None) -> Any:
        return self.end(y, h, self.stages(f, t, y, h, zeros((0, len(y)), y.dtype), self.count))

    def attempt(
        self, f: Body, jets: Body, t: Any, z: Any, h: Any, scale: Body, *_: Any
    ) -> list[Any]:
        """The next rows `z` under `jets`, the norm of their error, and the order of that."""

        def flat(t: Any, y: Any) -> Any:
            return jets(t, y.reshape(z.shape)).ravel()

        slopes = self.stages(flat, t, z.ravel(), h, zeros((0, z.size)), self.count + 1)
        new = self.end(z.ravel(), h, slopes).reshape(z.shape)
        return [new, self.error(h, slopes, scale(new).ravel()) * math.sqrt(len(z)), self.order]


runge_kutta = functools.cache(RungeKutta)
_HIGHEST = 8


def _limit_weights(first: int) -> Array:
    """Row `k` takes results of `first` to `k` substeps to the limit of infinitely many."""
    weights = np.zeros((_HIGHEST + 1, _HIGHEST))
    for k in range(first, _HIGHEST + 1):
        counts = range(first, k + 1)
        weights[k, first - 1 : k] = [
            math.prod(j / (j - i) for i in counts if i != j) for j in counts
        ]
    return weights


class Extrapolation:
    """For stiff equations: 1, 2, ... linearly implicit Euler steps, extrapolated to order `k`.

    That order holds for any matrix in place of the Jacobian. So the Jacobian can be a constant to
    derivatives, and the step has no iterations to differentiate.
    """

    def __init__(self, structure: Dense) -> None:
        self._structure = structure

    def _linearised(self, f: Body, t: Any, y: Any) -> Inverse:
        return self._structure.at(lambda y: f(t, y), y, frozen=True)

    @staticmethod
    def _change(f: Body, inverse: Inverse, t: Any, z: Any, h: Any, count: Any) -> Any:
        small = h / count
        solve = inverse(1, -small)

        def substep(n: Any, change: Any) -> Any:
            return change + solve((small * f(t + (n + 1) * small, z + change)).T).T

        return repeat(count, substep, zeros(z.shape), bound=_HIGHEST)[0]

    def step(self, f: Body, t: Any, y: Any, h: Any, order: Any) -> Any:
        inverse, weights = self._linearised(f, t, y), row(table(_limit_weights(1)), order)

        def add(n: Any, total: Any) -> Any:
            return total + row(weights, n) * self._change(f, inverse, t, y, h, n + 1)

        return y + repeat(order, add, zeros(y.shape), bound=_HIGHEST)[0]

    def attempt(
        self, f: Body, jets: Body, t: Any, z: Any, h: Any, scale: Body, rtol: Any, is_short: Any
    ) -> list[Any]:
        """A step that `is_short` of what the tolerance allows stops at the first good order."""
        inverse, highest = (
            self._linearised(f, t, z[0]),
            np.clip(3.5 - 0.5 * np.log10(rtol), 4, _HIGHEST).astype(int),
        )

        def raised(k: Any, changes: Any, *_: Any) -> list[Any]:
            changes = with_row(changes, k, self._change(jets, inverse, t, z, h, k + 1).ravel())
            best, second = (row(table(_limit_weights(n)), k + 1) @ changes for n in (1, 2))
            new = z + best.reshape(z.shape)
            return [
                k + 1,
                changes,
                new,
                np.sqrt(np.sum(((best - second) / scale(new).ravel()) ** 2) / z.shape[1]),
            ]

        def goes_on(k: Any, changes: Any, new: Any, error: Any) -> Any:
            return (k < 2) | ((k < highest) & ~(is_short & (error <= 1)))

        order, _, new, error = loop(goes_on, raised, 0, zeros((_HIGHEST, z.size)), z, np.inf)
        return [new, error, order]
