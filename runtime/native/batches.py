"""Running a batch through many ops a few rows at a time, so that its temporaries stay in the cache.

Each thread takes whole chunks of rows through all the ops, and so never waits for another. The
sizes alone decide the chunks, and so the bits of the sums over them.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections import defaultdict

from zymase.ir import COUNTER, INDEX, Function, TensorType, Value, Values, ops
from zymase.ir.analysis.blocks import with_length
from zymase.ir.analysis.liveness import peak_bytes
from zymase.ir.builder import Environment, closure, replay
from zymase.ir.ops.control import RegionOp
from zymase.runtime.native import expansions, host
from zymase.runtime.native.expressions import Known, node
from zymase.runtime.native.frame import Frame
from zymase.runtime.native.loops import run_nest
from zymase.runtime.native.lowering import Tensors, lower
from zymase.runtime.native.nests import Nest, writing
from zymase.runtime.native.regions import run_region
from zymase.runtime.native.support.writer import FUEL
from zymase.runtime.native.tensors import FEW, Tensor, axes_of, in_memory, indices, long_axes
from zymase.runtime.tiling.stages import Stage, Ways, combiner, usual_ways
from zymase.runtime.tiling.temporaries import temporaries

BLOCK_BYTES = 1 << 18
"""What the temporaries of a block should take, at their peak."""
_FEWEST_ROWS, _FEWEST_BLOCKS, _MOST_CHUNKS = 8, 4, 32
_SUMS = ops.DotGeneral | ops.Reduce
_FEWEST_SUMS, _MOST_STAGES, _MOST_WIDTHS = 2, 4, 256
_MOST_COPIED_OPS = 300
"""Rows that are left over take a second copy of the code."""


class Chunks(RegionOp):
    """Stacks the results of `body(n, *operands)`, for each `n` below `count`."""

    name = "zymase.chunks"
    body: Function
    count: int

    def result_types(self, *types: TensorType) -> tuple[TensorType, ...]:
        return tuple(y.stacked(self.count) for y in self.body.result_types)


@lower.register
def _chunks(op: Chunks, frame: Frame, operands: Values, results: Values) -> Tensors:
    unit = frame.unit
    frame.store([x for x in operands if frame[x].cost > 1 and x.size > FEW])
    given, buffers = [frame[x] for x in operands], [frame.new(y.type.nbytes) for y in results]
    with unit.shared(op.count) as (inner, chunk):
        number = node(Known(chunk.name, (0, op.count - 1)), (), INDEX)
        own = Frame(inner, frame.integers.copy())
        own.integers.narrow(op.body.parameters[0], (0, op.count - 1))
        run_region(own, op.body, [Tensor((), (number,)), *given])
        for y, whole, buffer in zip(op.body.results, results, buffers, strict=True):
            at = indices(whole.type, [number, *axes_of(y.shape)])
            stores = [writing(buffer, *pair) for pair in zip(at, own[y].parts, strict=True)]
            run_nest(inner, Nest(stores if y.size else [], long_axes(y.shape)))
        own.close()
        if inner.unpolled * op.count > FUEL:
            inner.poll()
    unit.charge(inner.work * op.count)
    return [in_memory(buffer, y.type) for buffer, y in zip(buffers, results, strict=True)]


def _ways(y: Value) -> Ways:
    """An op that would call Python has none."""
    op, operands = y.op, y.operands
    if (
        op is None
        or op.needs_python
        or (host.takes(op, operands) and not host.is_narrow_product(op, operands))
    ):
        return []
    if expansions.is_small_algebra(op, operands):
        return [(axis, (axis,) * len(operands)) for axis in range(operands[0].ndim - 2)]
    if isinstance(op, ops.DynamicUpdateSlice):
        whole = (n for n in range(y.ndim) if operands[1].shape[n] == y.shape[n])
        return [(axis, (axis, axis, *[None] * y.ndim)) for axis in whole]
    return usual_ways(y) if lower.dispatch(type(op)) is not lower.dispatch(object) else []


def _batch(function: Function, ways: dict[Value, Ways], seed: Value, axis: int) -> dict[Value, int]:
    """The values that are cut when `seed` is, each with its one axis."""
    links = defaultdict[tuple[Value, int], list[tuple[Value, int]]](list)
    for y, each in ways.items():
        for own, cuts in each:
            ends = [
                (x, n)
                for x, n in zip([y, *y.operands], [own, *cuts], strict=True)
                if n is not None and x.constant is None
            ]
            for a, b in itertools.pairwise(ends):
                links[a].append(b)
                links[b].append(a)
    pending, found = [(seed, axis)], defaultdict[Value, set[int]](set)
    for y, n in pending:
        if n not in found[y]:
            found[y].add(n)
            pending += links[y, n]
    return {
        y: min(axes)
        for y, axes in found.items()
        if len(axes) == 1 and min(axes) in dict(ways.get(y, ()))
    }


def _cuts(stage: Stage) -> tuple[int, int, int] | None:
    """The number of chunks, the rows of each, and those of a block. None unless blocks pay."""
    sums = sum(isinstance(y.op, _SUMS) for y in stage.within)
    wanted = max(stage.length * max(BLOCK_BYTES, stage.fixed) // max(stage.peak, 1), _FEWEST_ROWS)
    if (
        sums < _FEWEST_SUMS
        or 2 * stage.copied > stage.peak
        or _FEWEST_BLOCKS * wanted > stage.length
    ):
        return None

    def option(width: int) -> tuple[bool, float, int, int, int]:
        blocks = stage.length // width
        counts = range(min(blocks, _MOST_CHUNKS // 4), min(blocks, _MOST_CHUNKS) + 1)
        chunks = min(reversed(counts), key=lambda n: blocks % n)
        span = blocks // chunks * width
        rest = stage.length - chunks * span
        # Products take four rows at once, and an odd chunk leaves a thread idle.
        misfit = abs(math.log(width / wanted)) + bool(width % 4) + chunks % 2 / chunks * 4
        return rest > 0, misfit + 20 * rest / stage.length, chunks, span, width

    widths = range(wanted // 2 + 1, min(2 * wanted, stage.length + 1), 1 + wanted // _MOST_WIDTHS)
    has_rest, _, chunks, span, width = min(map(option, widths))
    return None if has_rest and len(stage.following) > _MOST_COPIED_OPS else (chunks, span, width)


def _in_chunks(stage: Stage, chunks: int, span: int, width: int, outer: Environment) -> Values:
    body, captured = closure(lambda n: stage.over_blocks(outer, n * span, span, width), [COUNTER])
    stacks, done = Chunks(body, chunks).emit(*captured), chunks * span

    def joined(y: Value, axis: int | None, stack: Value) -> Value:
        if axis is not None:
            return ops.reshape(ops.move_axis(stack, 0, axis), with_length(y.shape, axis, done))
        return ops.reduce(type(y.op) if isinstance(y.op, ops.Reduce) else ops.ReduceSum, stack, [0])

    found = [joined(*each, stack) for each, stack in zip(stage.exported, stacks, strict=True)]
    if done == stage.length:
        return found
    rest = stage.over_blocks(outer, ops.index_constant(done), stage.length - done, stage.length)
    return [
        combiner(y)(a, b) if axis is None else ops.concatenate([a, b], axis)
        for (y, axis), a, b in zip(stage.exported, found, rest, strict=True)
    ]


def in_cached_blocks(function: Function) -> Function:
    least = _FEWEST_BLOCKS * BLOCK_BYTES
    if sum(y.type.nbytes for each in function.walk() for y in each.results) < least:
        return function
    inner = functools.cache(in_cached_blocks)  # A callee may have many sites.
    if any(each.op.regions for each in function.instructions):
        function = replay(function, lambda each, xs: each.op.map_regions(inner).emit(*xs))
    tried = set[Value]()
    for _ in range(_MOST_STAGES):
        stored = temporaries(function)
        untried = [y for y in stored if y not in tried and y.ndim and isinstance(y.op, _SUMS)]
        if len(untried) < _FEWEST_SUMS or peak_bytes(function, set(stored) - tried) < least:
            break
        ways = {y: _ways(y) for each in function.instructions for y in each.results}
        tried.add(seed := max(untried, key=lambda y: y.type.nbytes))
        axis = max(
            range(max(seed.ndim - 1, 1)), key=seed.shape.__getitem__
        )  # The last has the lanes.
        if seeds := _batch(function, ways, seed, axis):
            stage = Stage(function, set(stored), seeds, ways.__getitem__)
            tried.update(stage.following, seeds)
            if cuts := _cuts(stage):
                function = stage.rebuilt(functools.partial(_in_chunks, stage, *cuts))
    return function
