"""Cutting work that is independent along an axis into blocks, to bound the memory that it takes."""

from __future__ import annotations

import math
from collections.abc import Callable

from zymase.ir import Shape, Value, Values, ops


def block_width(count: int, widest: int) -> int:
    """A width of at most `widest` that gives even blocks. It divides `count` if a near one does."""
    width = math.ceil(count / math.ceil(count / widest))
    return next((n for n in range(widest, width // 2, -1) if not count % n), width)


def over_blocks(
    count: int, width: int, block: Callable[[Value, int, Values], Values], state: Values
) -> Values:
    """Emit a loop over the whole blocks, then the remainder.

    `block(first, size, state)` gives the state after the `size` items from `first` on.
    """
    blocks, rest = divmod(count, width)
    trips = ops.index_constant(blocks)
    state = ops.for_loop(trips, lambda n, *now: block(n * width, width, now), state)
    return block(ops.index_constant(count - rest), rest, state) if rest else state


def with_length(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def block_starts(x: Value, axis: int, first: Value) -> list[Value]:
    return [first if n == axis else ops.index_constant(0) for n in range(x.ndim)]


def read_block(x: Value, axis: int, first: Value, count: int) -> Value:
    """`count` slices of `x` along `axis`, from `first` on."""
    shape = with_length(x.shape, axis, count)
    if x.splat is not None:
        return ops.full(x.type.with_shape(shape), x.splat)
    return ops.DynamicSlice(shape)(x, *block_starts(x, axis, first))


def compute_block(y: Value, axis: int, first: Value, count: int, operands: Values) -> Value:
    """The same as `read_block(y, ...)`, from that block of each operand along `mapped_axes`."""
    op, shape = y.op, with_length(y.shape, axis, count)
    assert isinstance(op, ops.SingleOp)
    block = op.resized(axis, shape)(*operands)
    if isinstance(op, ops.Iota) and op.axis == axis:
        return block + ops.broadcast_to(ops.convert(first, y.dtype), shape)
    return block
