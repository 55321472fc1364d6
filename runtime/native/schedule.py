"""Choosing the loops of a nest: their order, their bounds, and the axis that fills the lanes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from zymase.runtime.native.expressions import (
    Expr,
    Known,
    Load,
    NonNegative,
    is_cut,
    length_of,
    own_cost,
    stride_along,
)
from zymase.runtime.native.lanes import WIDEST_SHUFFLE
from zymase.runtime.native.llvm import masks_narrow_lanes, vector_bytes
from zymase.runtime.native.nests import Nest, roots
from zymase.runtime.native.rewriting import walk

_MOST_LANES = 32
_ACCUMULATORS = 8
"""Enough independent sums to hide the latency of an addition, and few enough for the registers."""
_JAM = 4
_LIGHT_BODY = 24


@dataclass
class Loop:
    axis: Expr
    width: int = 1
    """The lanes of a vector."""
    step: int = 1
    """How far an unmasked step goes. Beyond `width`, it has more lanes, or else `copies`."""
    copies: int = 1
    """How many positions are interleaved in the inner loops, to share what they load."""
    is_masked: bool = True
    """Whether the steps that are not whole take a masked vector, or else one lane at a time."""
    conditions: list[Expr] = field(default_factory=list)
    """The steps at which any of these is false are skipped."""

    @property
    def tail(self) -> int:
        return self.width if self.is_masked else 1


@dataclass
class Schedule:
    kept: list[Loop]
    reduced: list[Loop]
    work: float

    @property
    def loops(self) -> list[Loop]:
        return [*self.kept, *self.reduced]

    def bound_by(self, condition: Expr) -> bool:
        """Make `condition` limit the innermost loop that it depends on, if it can."""
        *outer, loop = [x for x in self.loops if x.axis in condition.axes] or self.loops[:1]
        if condition.axes:
            is_linear = type(condition.op) is NonNegative and stride_along(
                condition.args[0], loop.axis
            ) in (1, -1)
            if not is_linear or any(x.width > 1 for x in outer):
                return False
        loop.conditions.append(condition)
        return True


def _step_cost(nest: Nest, nodes: Sequence[Expr], along: Expr | None, width: int) -> float:
    """The cycles for one step, with `width` lanes along an axis."""

    def access(index: Expr) -> float:
        stride = stride_along(index, along) if along else 0
        if stride is not None and abs(stride) <= WIDEST_SHUFFLE:
            return 0.5 + 0.7 * max(abs(stride) - 1, 0) + 0.5 * (stride < 0)
        return width * (1.5 if nest.size > 1 << 15 else 0.8)

    loads = sum(access(x.args[0]) for x in nodes if type(x.op) is Load)
    stores = sum(2 * access(x.at) for x in nest.stores if not x.combine)
    return loads + stores + 0.4 * sum(own_cost(x) for x in nodes if type(x.op) is not Load) + 0.5


def _cost(nest: Nest, nodes: Sequence[Expr], along: Expr | None, width: int) -> float:
    """The cycles for the whole nest."""
    step, sums = _step_cost(nest, nodes, along, width), sum(bool(x.combine) for x in nest.stores)
    if along is None:
        return nest.size * max(step, 3 * bool(sums))
    length, results = length_of(along), math.prod(map(length_of, nest.kept))
    cost = nest.size / length * (step * -(-length // width) + 2 + 3 * bool(length % width))
    if along in nest.serial:
        return cost + 2.5 * nest.size
    return cost + results * sums * (6 if along in nest.reduced else 1)


def schedule(nest: Nest) -> Schedule:
    nodes = walk(roots(nest.stores))
    sizes = [
        x.dtype.itemsize for x in nodes if x.axes and (type(x.op) is Load or x.dtype.kind == "f")
    ]
    widest = max([*sizes, *(x.value.dtype.itemsize for x in nest.stores)])
    lanes = min(vector_bytes() // widest, _MOST_LANES // (1 + any(map(is_cut, nodes))))
    choices: list[tuple[Expr | None, int]] = [
        (x, min(lanes, 1 << (length_of(x) - 1).bit_length()))
        for x in [*reversed(nest.reduced), *reversed(nest.kept)]
        if x not in nest.serial or x in nest.reduced
    ]
    work, _, (along, width) = min(
        (_cost(nest, nodes, *choice), n, choice) for n, choice in enumerate([*choices, (None, 1)])
    )
    kept, reduced = (
        [
            Loop(x, width, width) if x is along else Loop(x)
            for x in sorted(axes, key=lambda x: x is along)
        ]
        for axes in (nest.kept, nest.reduced)
    )
    plan = Schedule(kept, reduced, work)
    for loop in plan.loops:
        if (
            along
            and loop.axis is along
            and not (masks_narrow_lanes() or _is_maskable(nest, nodes, along))
        ):
            loop.is_masked = False
            loop.width = loop.step = min(width, 1 << (length_of(along).bit_length() - 1))
    return plan


def _is_maskable(nest: Nest, nodes: Sequence[Expr], along: Expr) -> bool:
    """Whether masks would not turn into a branch for each lane, or are needed for many steps."""
    stores = [x for x in nest.stores if along in x.at.axes]
    loads = [x for x in nodes if type(x.op) is Load and along in x.axes]
    strides = [stride_along(x.at, along) or 0 for x in stores]
    is_dense = all(abs(n) <= len(stores) for n in strides)
    is_shifted = any(type(y.op) is Known for y in walk(x.args[1] for x in loads))
    return (
        is_shifted
        or is_dense
        and all(x.dtype.itemsize >= 4 for x in [*loads, *(x.value for x in stores)])
    )


def add_accumulators(plan: Schedule, nest: Nest) -> None:
    """Give a light reduction several sums that do not wait for each other."""
    nodes, sums = walk(roots(nest.stores)), sum(bool(x.combine) for x in nest.stores)
    if not sums or sum(map(own_cost, nodes)) > _LIGHT_BODY:
        return
    bounded = {x for loop in plan.loops for each in loop.conditions for x in each.axes}
    rows = [x for x in plan.kept if x.width == 1 and x.axis not in bounded | nest.serial]
    if rows and sums * _JAM <= _ACCUMULATORS and length_of(rows[-1].axis) >= _JAM:
        is_narrow = all(length_of(x.axis) < 2 * x.width for x in plan.loops if x.width > 1)
        has_room = 2 * sums * _JAM <= _ACCUMULATORS and length_of(rows[-1].axis) >= 2 * _JAM
        rows[-1].copies = rows[-1].step = _JAM << (is_narrow and has_room)
        sums *= rows[-1].copies
    for loop in plan.loops:
        if loop.width > 1 and loop.axis not in nest.serial:
            most = min(4 * loop.width, _ACCUMULATORS // sums * loop.width, length_of(loop.axis))
            while 2 * loop.step <= most:
                loop.step *= 2
