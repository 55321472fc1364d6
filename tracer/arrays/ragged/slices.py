"""Python's rules for the limits of a slice, where they or the length come at run time."""

from __future__ import annotations

from dataclasses import replace

from zymase.ir import Binding, TraceError, Value, ops
from zymase.ir.constants import index_constant
from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.indexing import slice_limit
from zymase.tracer.arrays.ragged.extents import (
    ONE,
    ZERO,
    Extent,
    Run,
    at_most,
    larger,
    plus,
    smaller,
)
from zymase.tracer.arrays.views import Span
from zymase.tracer.state.bounds import affine, bounds, declare, excess
from zymase.tracer.state.checks import check
from zymase.tracer.state.trace import current_trace

Limit = int | Value | None


def sliced(extent: Extent, entry: slice) -> tuple[Span, Extent | None]:
    """The lanes to keep, and which of those are live."""
    step, backwards = _step(entry.step)
    start, stop = slice_limit(entry.start), slice_limit(entry.stop)
    first, end = _clamped(start, stop, extent.length, backwards)
    distance = larger(plus(end, first, -1), ZERO)
    reach = min(bounds(distance)[1], _reach(start, stop, backwards, extent.size))
    ranks = Run(
        extent.size,
        distance if step is ONE else (distance + (step - 1)) / step,
        first,
        step,
        _usual(extent, start, stop, step, backwards),
        step.constant is None or (_is_data(start) and _is_data(stop)),
    )
    source = extent.mirrored() if backwards else extent
    span, part = Span(0, extent.size), source.part(ranks)
    if isinstance(source, Run) and isinstance(part, Run):
        span, narrow = _narrowed(part, reach and (reach - 1) * bounds(source.step)[1] + 1)
    else:
        narrow = None
    if backwards:
        span = Span(Span(extent.size - 1, extent.size, -1).at(span.start), span.size, -span.step)
    return span, narrow if isinstance(part, Run) else part


def _step(given: object) -> tuple[Value, bool]:
    """The size of the step, and whether it goes backwards."""
    if conversion.binding(given) != Binding.RUN_TIME:
        known = 1 if given is None else conversion.integer(given, "the step of a slice")
        if not known:
            raise ValueError("slice step cannot be zero")
        return index_constant(abs(known)), known < 0
    step = slice_limit(given)
    assert isinstance(step, Value)
    if at_most(step, -1):
        return -step, True
    if not at_most(1, step):
        check(step.ne(0), ValueError, "slice step cannot be zero")
        message = "a step that is known only at run time must be positive. Slice, then use np.flip"
        check(step >= 0, TraceError, message)
    return larger(step, ONE), False


def _clamped(start: Limit, stop: Limit, length: Value, backwards: bool) -> tuple[Value, Value]:
    """How many elements the slice passes before it begins, and before it ends."""

    def passed(limit: Limit, default: Value) -> Value:
        if limit is None:
            return default
        if isinstance(limit, int):
            limit = index_constant(min(max(limit, -(2**62)), 2**62))
        if backwards:  # Seen from the other end, index `i` is index `-1 - i`.
            limit = plus(index_constant(-1), limit, -1)
        if at_most(0, limit):
            return smaller(limit, length)
        from_end = larger(plus(limit, length), ZERO)
        if at_most(limit, -1):
            return from_end
        return declare(ops.select(limit < 0, from_end, smaller(limit, length)), 0, length)

    return passed(start, ZERO), passed(stop, length)


def _reach(start: Limit, stop: Limit, backwards: bool, size: int) -> int:
    """A bound on the distance between the clamped limits, from the distance of the given ones."""
    if start is None or stop is None:
        return size
    low, high = (stop, start) if backwards else (start, stop)
    least, most = current_trace().integers.extremes(affine(high) - affine(low))
    if least >= 0:  # If only `high` has wrapped around, the slice is empty.
        return min(most, size)
    if at_most(0, high) or at_most(low, high) or at_most(low, -1):
        return min(max(excess(high, low), 0), size)
    return size


def _is_data(limit: Limit) -> bool:
    """Whether a limit has no useful range, unlike a loop counter."""
    return isinstance(limit, Value) and (ends := bounds(limit))[1] - ends[0] >= 2**31 - 1


def _usual(extent: Extent, start: Limit, stop: Limit, step: Value, backwards: bool) -> int | None:
    if step.constant is None:
        return None
    stride = int(step.constant) * (-1 if backwards else 1)
    if not isinstance(start, Value) and not isinstance(stop, Value):
        known = extent.usual if isinstance(extent, Run) else None
        return None if known is None else len(range(known)[start:stop:stride])
    if start is None or stop is None or not _is_data(start):
        return None
    gap = affine(stop) - affine(start)
    fits = not gap.terms and abs(gap.offset) <= extent.size
    return len(range(0, gap.offset, stride)) if fits else None


def _narrowed(run: Run, reach: int) -> tuple[Span, Run | None]:
    """Cut the lanes down to the run's reach. A run that fills half of them stays put, aligned with
    others.
    """
    if not reach:
        return Span(0, 0), None
    if run.length.constant is not None and run.step.constant is not None:
        size = int(run.length.constant)
        return Span(_plain(run.first) if size else 0, size, int(run.step.constant)), None
    if 2 * reach > run.size:
        return Span(0, run.size), run
    start = larger(smaller(run.first, index_constant(run.size - reach)), ZERO)
    return Span(_plain(start), reach), replace(run, size=reach, first=plus(run.first, start, -1))


def _plain(x: Value) -> int | Value:
    return x if x.constant is None else int(x.constant)
