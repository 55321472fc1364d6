"""Rules for slices, pads and updates: fuse them, and accumulate sparse terms in place."""

from __future__ import annotations

from zymase.ir import Value, Values, ops
from zymase.ir.passes.driver import RuleSet

rules = RuleSet()

_SPARSE_PAD = 4
"""A padded tensor this many times larger than its content is added as an update of a window."""
_SMALL = 64


def _within(inner: range, outer: range) -> range | None:
    """The positions in `outer` of the elements of `inner`, if it has them all."""
    if (
        inner[0] not in outer
        or inner[-1] not in outer
        or (len(inner) > 1 and inner.step % outer.step)
    ):
        return None
    return range(outer.index(inner[0]), outer.index(inner[-1]) + 1, inner.step // outer.step or 1)


def _placed(x: Value) -> tuple[Value, tuple[range, ...]] | None:
    """The tensor that a pad or an update with known starts put into `x`, and where."""
    match x:
        case Value(ops.Pad() as pad, [content, _]):
            return content, pad.ranges(content.shape)
        case Value(ops.DynamicUpdateSlice(), [_, content, *starts]):
            known = [start.constant for start in starts if start.constant is not None]
            if len(known) == len(starts):
                key = ops.DynamicSlice.key(x.shape, content.shape, known)
                return content, tuple(range(part.start, part.stop) for part in key)
    return None


@rules(ops.Slice)
def slice_of(op: ops.Slice, x: Value) -> Value | None:
    ranges, result = op.ranges, op.infer(x.type)
    if not result.size:
        return ops.zeros(result)
    match x:
        case Value(ops.Slice() as inner, [source]):
            pairs = zip(inner.ranges, ranges, strict=True)
            return ops.slice_ranges(source, [a[b.start : b.stop : b.step] for a, b in pairs])
        case Value(ops.BroadcastInDim(_, axes), [source]):
            part = ops.slice_ranges(source, [ranges[axis] for axis in axes])
            return ops.broadcast(part, result.shape, axes)
        case Value(ops.Transpose(order), [source]):
            part = ops.slice_ranges(source, [ranges[order.index(n)] for n in range(x.ndim)])
            return ops.transpose(part, order)
        case Value(ops.Concatenate(axis), parts):
            start, wanted = 0, ranges[axis]
            for part in parts:
                if wanted[-1] < start + part.shape[axis]:
                    local = _within(wanted, range(start, start + part.shape[axis]))
                    if local is None:
                        return None
                    return ops.slice_ranges(part, [*ranges[:axis], local, *ranges[axis + 1 :]])
                start += part.shape[axis]
    if (placed := _placed(x)) is None or not placed[0].size:
        return None
    content, spans = placed
    inside = [found for found in map(_within, ranges, spans) if found is not None]
    if len(inside) == x.ndim:
        # A large update is computed straight into its place, unless it has a second reader.
        is_bulk = isinstance(x.op, ops.DynamicUpdateSlice) and 2 * content.size > x.size > _SMALL
        if is_bulk and content.constant is None and x.operands[0].constant is None:
            return None
        return ops.slice_ranges(content, inside)
    apart = any(a[-1] < b[0] or b[-1] < a[0] for a, b in zip(ranges, spans, strict=True))
    if apart and isinstance(x.op, ops.Pad):
        return ops.broadcast_to(x.operands[1], result.shape)
    return op(x.operands[0]) if apart else None


@rules(ops.Pad)
def pad_of(op: ops.Pad, x: Value, fill: Value) -> Value | None:
    result = op.infer(x.type, fill.type)
    if not x.size or (fill.constant is not None and x is ops.full(x.type, fill.splat)):
        return ops.broadcast_to(fill, result.shape)
    match x:
        case Value(ops.Pad() as inner, [source, same]) if same is fill:
            pairs = zip(op.ranges(x.shape), inner.ranges(source.shape), strict=True)
            spans = [a[b.start : b.stop : b.step] for a, b in pairs]
            return ops.embed(source, spans, result.shape, fill)
    return None


@rules(ops.Concatenate)
def drop_empty_parts(op: ops.Concatenate, *parts: Value) -> Value | None:
    filled = [part for part in parts if part.size]
    return ops.concatenate(filled, op.axis) if 0 < len(filled) < len(parts) else None


@rules(ops.DynamicSlice)
def dynamic_slice_of(op: ops.DynamicSlice, x: Value, *starts: Value) -> Value | None:
    known = [start.constant for start in starts if start.constant is not None]
    if op.sizes == x.shape:
        return x
    if len(known) == len(starts):
        key = op.key(x.shape, op.sizes, known)
        return ops.slice_ranges(x, [range(part.start, part.stop) for part in key])
    match x:
        case Value(ops.DynamicUpdateSlice(), [_, update, *at]):
            return update if update.shape == op.sizes and tuple(at) == starts else None
    if (repeated := ops.as_broadcast(x)) is None:
        return None
    source, axes = repeated
    window = ops.DynamicSlice(tuple(op.sizes[axis] for axis in axes))
    return ops.broadcast(window(source, *(starts[axis] for axis in axes)), op.sizes, axes)


def _is_read(window: Value, x: Value, starts: Values) -> bool:
    return isinstance(window.op, ops.DynamicSlice) and window.operands == (x, *starts)


@rules(ops.DynamicUpdateSlice)
def update_of(op: ops.DynamicUpdateSlice, x: Value, update: Value, *starts: Value) -> Value | None:
    if update.shape == x.shape:
        return update
    if not update.size or (update.splat is not None and x is ops.full(x.type, update.splat)):
        return x
    if _is_read(update, x, starts):
        return x
    match x:
        case Value(ops.DynamicUpdateSlice(), [source, earlier, *at]):
            # If something else reads `x`, both updates of `source` stay, and one needs a copy.
            is_cheap = x.size <= max(_SMALL, 4 * update.size) or _is_read(update, source, starts)
            if earlier.shape == update.shape and tuple(at) == starts and is_cheap:
                return op(source, update, *starts)
    return None


def _one_window(x: Value, points: Value) -> tuple[tuple[int, ...], list[Value]]:
    """The sizes and the starts of what a single point picks from `x`."""
    flat, rest = ops.reshape(points, [points.size]), x.shape[points.size :]
    starts = [ops.row(flat, n) for n in range(points.size)]
    return (*[1] * points.size, *rest), [*starts, *[ops.index_constant(0)] * len(rest)]


def _is_one_point(op: ops.Gather | ops.Scatter, x: Value, points: Value) -> bool:
    return not op.batch_axes and x.size > 0 and points.size == points.shape[-1] > 0


@rules(ops.Gather)
def gather_one_point(op: ops.Gather, x: Value, points: Value) -> Value | None:
    if not _is_one_point(op, x, points):
        return None
    sizes, starts = _one_window(x, points)
    return ops.reshape(ops.DynamicSlice(sizes)(x, *starts), op.infer(x.type, points.type).shape)


@rules(ops.ScatterSet, ops.ScatterAdd)
def scatter_one_point(op: ops.Scatter, x: Value, updates: Value, points: Value) -> Value | None:
    if not _is_one_point(op, x, points):
        return None
    sizes, starts = _one_window(x, points)
    old, new = ops.DynamicSlice(sizes)(x, *starts), ops.reshape(updates, sizes)
    inside = ops.constant(True)
    for start, length in zip(starts[: points.size], x.shape, strict=False):
        inside &= (start >= 0) & (start < length)
    new = ops.select(inside, old + new if isinstance(op, ops.ScatterAdd) else new, old)
    return ops.DynamicUpdateSlice()(x, new, *starts)


@rules(ops.Add)
def accumulate_in_place(op: ops.Add, a: Value, b: Value) -> Value | None:
    """Add a tensor that is zero outside a few elements by updating only those."""
    if not ops.may_regroup(op, a.type):
        return None
    for total, term in ((a, b), (b, a)):
        match term:
            case Value(ops.DynamicUpdateSlice() as update, [base, window, *at]) if base.splat == 0:
                return update(total, op(ops.DynamicSlice(window.shape)(total, *at), window), *at)
            case Value(ops.ScatterAdd() as scatter, [base, updates, points]) if base.splat == 0:
                return scatter(total, updates, points)
            case Value(ops.Pad() as pad, [window, fill]) if fill.splat == 0:
                if window.size * _SPARSE_PAD <= total.size and not any(pad.interior):
                    spans = pad.ranges(window.shape)
                    return ops.update_ranges(
                        total, spans, op(ops.slice_ranges(total, spans), window)
                    )
    return None
