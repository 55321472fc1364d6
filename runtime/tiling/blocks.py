"""Loop tiling: work that is independent along an axis runs in blocks, to bound its temporaries."""

from __future__ import annotations

import functools

from zymase.ir import Function, Value, ops
from zymase.ir.analysis.accesses import mapped_axes
from zymase.ir.analysis.blocks import (
    block_width,
)
from zymase.ir.analysis.liveness import peak_bytes
from zymase.ir.builder import replay
from zymase.runtime.tiling.stages import Stage
from zymase.runtime.tiling.temporaries import temporaries

LARGEST_WHOLE = 30 << 20
BLOCK_BYTES = 16 << 20
"""Temporaries that take more than the first are cut down to the second. The C library keeps up to
32 MiB for the next call. More is paged in afresh, which can take as long as the arithmetic."""
_MOST_ATTEMPTS = 8


def in_blocks(function: Function) -> Function:
    if sum(y.type.nbytes for each in function.walk() for y in each.results) <= LARGEST_WHOLE:
        return function

    inner = functools.cache(in_blocks)  # A callee may have many sites.
    function = replay(function, lambda each, xs: each.op.map_regions(inner).emit(*xs))
    tried: set[Value] = set()
    for _ in range(_MOST_ATTEMPTS):
        stored = temporaries(function)
        untried = [y for y in stored if y not in tried]
        if peak_bytes(function, set(untried)) <= LARGEST_WHOLE:
            break
        seed = max(untried, key=lambda y: y.type.nbytes)
        axes = [axis for axis in range(seed.ndim) if mapped_axes(seed, axis) is not None]
        stages = [Stage(function, set(stored), {seed: axis}) for axis in axes]
        best = max(stages, key=_saving, default=None)
        if best is not None and _saving(best):
            function = _in_a_loop(best)
        else:
            tried.update([seed], *(stage.following for stage in stages))
    return function


def _width(stage: Stage) -> int:
    """Each block reads what all share and adds to the sums, which must not outweigh its work."""
    widest = max(stage.length * max(BLOCK_BYTES, 2 * stage.fixed) // max(stage.peak, 1), 1)
    return block_width(stage.length, min(widest, stage.length))


def _saving(stage: Stage) -> int:
    pays = (
        stage.peak > LARGEST_WHOLE
        and 2 * _width(stage) <= stage.length
        and 2 * stage.copied <= stage.peak
    )
    return (stage.peak - stage.copied) * pays


def _in_a_loop(stage: Stage) -> Function:
    return stage.rebuilt(
        lambda outer: stage.over_blocks(outer, ops.index_constant(0), stage.length, _width(stage))
    )
