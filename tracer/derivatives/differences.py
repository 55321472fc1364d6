"""Judging derivatives along a line by finite differences from each side."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from zymase.ir import Array

_RATIO = 3.1
"""Between steps. With a power of two, rounding errors would repeat and look like convergence."""
_FIRST_STEP, _LEAST_STEP = 4e-3, 1e-13
_SAFETY = 8


class Sign(enum.Enum):
    """What the differences show, where they contradict a derivative."""

    SMOOTH = enum.auto()
    KINK = enum.auto()
    STAIRS = enum.auto()
    NOISE = enum.auto()


class Finding(NamedTuple):
    order: int
    column: int
    estimate: float
    sign: Sign


class Line:
    """`f(t)` is a vector, whose columns have rounding errors in proportion to `sizes`.

    `reach` is a step that moves the point by about one, if that is more than `t = 1` does.
    """

    def __init__(
        self, f: Callable[[float], Array], sizes: Array, eps: float, order: int, reach: float
    ) -> None:
        self._f, self._sizes, self._eps, self._order, self._reach = f, sizes, eps, order, reach
        self._nodes, self._centre = np.arange(1, order + 3), f(0.0)
        powers = np.vander(np.arange(order + 3.0), increasing=True)
        factorials = [[math.factorial(k)] for k in range(1, order + 1)]
        self._weights = np.linalg.inv(powers)[1 : order + 1, 1:] * factorials
        self._next = np.linalg.inv(powers)[2 : order + 2, 1:] * factorials
        self._orders = np.arange(1, order + 1)[:, None]
        self._tolerance = np.minimum(
            min(2 * eps ** (1 / 3), 2e-3) * 10.0 ** (self._orders - 1), 0.1
        )

    def _steps(self) -> Iterator[float]:
        down = math.log(_FIRST_STEP / max(_LEAST_STEP, 4 * self._eps), _RATIO)
        up = math.log(10 * self._reach, _RATIO)
        powers = [*range(0, -int(down) - 1, -1), *range(1, int(up) + 1)]
        return (_FIRST_STEP * _RATIO**n for n in powers)

    def _estimates(self, step: float) -> tuple[Array, Array, Array]:
        """By side, order and column: the estimate, its rounding error, and whether `f` is flat."""
        rises = np.array([[self._f(h * n) for n in self._nodes] for h in (step, -step)])
        rises -= self._centre
        scales = np.array([step, -step])[:, None, None] ** self._orders
        sizes = self._sizes + abs(rises).max(1, keepdims=True)
        rounding = 2 * self._eps * sizes * abs(self._weights).sum(1)[:, None] / abs(scales)
        if step > _FIRST_STEP / _RATIO**3:  # Rounding the point adds some of the next derivative.
            rounding += 64 * self._eps * abs(self._next @ rises / scales) / step
        is_flat = np.broadcast_to(~rises.any(1, keepdims=True), rounding.shape)
        return self._weights @ rises / scales, rounding, is_flat

    @np.errstate(all="ignore")
    def contradiction(self, claimed: Array) -> Finding | None:
        """`claimed` has the derivatives by order and column."""
        found, allowed = {}, self._tolerance * abs(claimed)
        is_right = np.broadcast_to(~np.isfinite(self._centre), (2, *claimed.shape))
        agreed = is_right
        for n, step in enumerate(self._steps()):
            estimate, rounding, is_flat = found[step] = self._estimates(step)
            is_long = n < 3 and self._reach < 100
            agrees = (abs(estimate - claimed) <= allowed + rounding * is_long) & (
                ~is_flat | is_long
            )
            is_right, agreed = is_right | (agrees & agreed & np.isfinite(claimed)), agrees
            if is_right.all():
                return None
        steps = np.array(sorted(found))
        tables = [np.array(x) for x in zip(*map(found.get, steps), strict=True)]
        for order, column in np.argwhere(~is_right.all(0)):
            value, tolerance = claimed[order, column], self._tolerance[order, 0]
            rises, errors = (x[:4, :, 0, column] * steps[:4, None] for x in tables[:2])
            if (np.ptp(rises, 0) + 1e4 * errors[0] < abs(rises[0]) / 100).any():  # It jumps.
                return Finding(1, int(column), math.inf, Sign.KINK)
            sides = [
                _best(steps ** (order + 1), *(x[:, side, order, column] for x in tables))
                for side in range(2)
            ]
            if verdict := _verdict(value, tolerance, *sides):
                return Finding(int(order) + 1, int(column), *verdict)
        return None


class _Side(NamedTuple):
    estimate: float
    error: float
    is_flat: bool
    """Whether the function does not change at all over the smallest steps."""


def _best(powers: Array, estimates: Array, rounding: Array, is_flat: Array) -> _Side:
    """The estimate that agrees best with its neighbours. The smallest steps show the noise."""
    usable = np.isfinite(estimates) & ~is_flat
    if usable.sum() < 3:
        return _Side(0, rounding[is_flat].min(initial=np.inf), bool(is_flat[0]))
    powers, estimates, rounding = powers[usable], estimates[usable], rounding[usable]
    gaps = abs(np.diff(estimates))
    noise = (gaps * powers[:-1])[:5].max()
    errors = np.maximum(gaps[1:], gaps[:-1]) + (rounding + noise / powers)[1:-1]
    estimates = estimates[1:-1]
    # Steps that leap over all features also agree with each other, but not with smaller ones.
    clashes = abs(estimates[:, None] - estimates) > _SAFETY * (errors[:, None] + errors)
    best = np.where(np.tril(clashes).any(1), np.inf, errors).argmin()
    return _Side(estimates[best], errors[best], bool(is_flat[0]))


def _verdict(
    claimed: float, tolerance: float, right: _Side, left: _Side
) -> tuple[float, Sign] | None:
    def fits(x: float, side: _Side) -> bool:
        return abs(x - side.estimate) <= tolerance * abs(side.estimate) + _SAFETY * side.error

    gap, error = abs(right.estimate - left.estimate), right.error + left.error
    if claimed == 0 and right.is_flat and left.is_flat:
        is_slope = gap + error < 0.1 * abs(right.estimate)
        return (right.estimate, Sign.STAIRS) if is_slope else None
    wrong = [x for x in (right, left) if x.error < np.inf and not fits(claimed, x)]
    wrong = [
        x for x in wrong if not (claimed == 0 and x.is_flat and x.error > abs(x.estimate) / 99)
    ]
    if not wrong:
        return None
    side = min(wrong, key=lambda x: x.error)
    if gap > tolerance * abs(side.estimate) + _SAFETY * error:
        return side.estimate, Sign.KINK
    is_noisy = side.error > tolerance * abs(side.estimate) / _SAFETY
    return side.estimate, Sign.NOISE if is_noisy else Sign.SMOOTH
