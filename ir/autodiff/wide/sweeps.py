"""Running a derivative of width one over many directions, whose seeds are zeros and ones."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from zymase.ir import Array, Flags, Function, Value, Values, ops
from zymase.ir.analysis.activity import dependents
from zymase.ir.analysis.effects import without_effects
from zymase.ir.analysis.liveness import peak_bytes
from zymase.ir.analysis.sparsity.colouring import UNSEEDED
from zymase.ir.autodiff.wide.directions import Directions, is_polynomial
from zymase.ir.autodiff.wide.layers import seed_layers
from zymase.ir.builder import Closure, inline
from zymase.ir.passes.dead_code import remove_dead_code
from zymase.ir.passes.driver import Rewriter
from zymase.ir.passes.simplify import layout, windows

MEMORY_BUDGET = 1 << 29
"""A sweep whose live tangents would take more bytes than this goes through in chunks."""
_SHAPE_RULES = layout.rules + windows.rules
"""These keep a table a broadcast where it is one, which shows what it does not vary along."""


@dataclass(frozen=True)
class Sweep:
    """`function` is a derivative of width one. `takes` and `gives` flag its shadows."""

    function: Function
    takes: Flags
    gives: Flags

    @property
    def varied(self) -> set[Value]:
        return dependents(self.function, self.takes, smooth=False)

    @property
    def seeds(self) -> list[Value]:
        return list(itertools.compress(self.function.parameters, self.takes))

    @property
    def derivatives(self) -> Function:
        """The function without its primal results."""
        return self.function.returning(itertools.compress(self.function.results, self.gives))

    @property
    def work(self) -> int:
        """The number of elements that one direction computes."""
        return sum(x.size for x in self.varied)

    @property
    def _widest(self) -> int:
        return max(MEMORY_BUDGET // max(peak_bytes(self.function, self.varied), 1), 1)

    def can_weigh(self, width: int, is_diagonal: bool) -> bool:
        return width <= self._widest and (is_diagonal or is_polynomial(self.function, self.takes))

    def run(
        self, primals: Values, colours: Array, summed: bool = False, weights: Value | None = None
    ) -> list[Value]:
        """Direction `k` has a one at each seed element of colour `k`.

        The shadow results have a leading axis of directions, or are `summed` over it.
        """
        count = max(int(colours.max(initial=UNSEEDED)) + 1, 1)
        pieces = np.split(colours, np.cumsum([x.size for x in self.seeds])[:-1])
        parts = [piece.reshape(x.shape) for piece, x in zip(pieces, self.seeds, strict=True)]
        whole, captured = self._at_once(primals, parts, Directions(count, summed, weights))
        widest = self._widest
        made = (each for each in whole.instructions if not isinstance(each.op, ops.View | ops.Iota))
        stored = {y for each in made for y in each.results}
        if count <= widest or peak_bytes(whole, stored) <= MEMORY_BUDGET:
            return inline(whole, captured)
        return self._in_chunks(primals, parts, count, widest, summed)

    def _at_once(
        self, primals: Values, colours: Sequence[Array], directions: Directions
    ) -> Closure:
        """Record all directions in one pass. Compressed tangents may make that fit where the width
        would not.
        """
        layered = {x: seed_layers(x.type, own) for x, own in zip(self.seeds, colours, strict=True)}
        with Rewriter(_SHAPE_RULES) as builder:
            arguments = self._arguments(primals, self._seeded(colours, directions.width, None))
            results = directions.run(self.function, self.takes, self.gives, arguments, layered)
            function, captured = builder.close(results)
        return Closure(remove_dead_code(function), captured)

    def _in_chunks(
        self, primals: Values, colours: Sequence[Array], count: int, widest: int, summed: bool
    ) -> list[Value]:
        trips = -(-count // widest)
        width = -(-count // trips)
        quiet = without_effects(self.derivatives)
        chunk, gives = Directions(width, summed), [True] * len(quiet.results)

        def step(trip: Value, first: Value, *so_far: Value) -> list[Value]:
            # With `first` as state, each trip waits for the last, and no pass joins them again.
            arguments = self._arguments(primals, self._seeded(colours, width, first))
            parts = chunk.run(quiet, self.takes, gives, arguments)
            pairs = zip(so_far, parts, strict=True)
            after = (x + part if summed else ops.with_row(x, trip, part) for x, part in pairs)
            return [first + width, *after]

        once = inline(
            self.function, self._arguments(primals, [ops.zeros(x.type) for x in self.seeds])
        )
        types = [y if summed else y.stacked(width).stacked(trips) for y in quiet.result_types]
        state = [ops.index_constant(0), *map(ops.zeros, types)]
        _, *shadows = ops.for_loop(ops.index_constant(trips), step, state)
        if not summed:
            shadows = [ops.reshape(x, (trips * width, *x.shape[2:])) for x in shadows]
            shadows = [ops.slice_axis(x, 0, 0, count) for x in shadows]
        wide = iter(shadows)
        return [next(wide) if flag else y for y, flag in zip(once, self.gives, strict=True)]

    def _arguments(self, primals: Values, seeds: Values) -> list[Value]:
        sources = iter(primals), iter(seeds)
        return [next(sources[flag]) for flag in self.takes]

    def _seeded(self, colours: Sequence[Array], width: int, first: Value | None) -> list[Value]:
        seeds = []
        for x, own in zip(self.seeds, colours, strict=True):
            rows = ops.iota((width, *x.shape))
            if first is not None:
                rows += ops.broadcast_to(first, rows.shape)
            seeds.append(ops.convert(rows.eq(ops.repeated(ops.constant(own), width)), x.dtype))
        return seeds


class Derivatives(Protocol):
    """Where sweeps come from."""

    def sweep(self, op: ops.Derivative) -> Sweep:
        """For `op` at width one."""

    def sweep_of(self, function: Function, takes: Flags, gives: Flags) -> Sweep:
        """For a function that may still hold enzyme ops."""
