"""Products. A dead lane of an axis that is summed over holds zero in every factor."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from zymase.ir import Value, Values, ops
from zymase.ir.ops.matrices import identity_like
from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.arrays.ragged import chunks
from zymase.tracer.arrays.ragged.alignment import Mismatch, conformed
from zymase.tracer.arrays.ragged.array import RaggedArray, handles, lifted, ragged
from zymase.tracer.arrays.ragged.extents import ZERO, Extent, Run
from zymase.tracer.python.control.branches import choose

_NOT_ALIGNED = Mismatch(ValueError, "shapes not aligned: the lengths {} and {} differ")
_SMALL_WINDOWS = 8, 24
_NOT_SQUARE = Mismatch(np.linalg.LinAlgError, "the array must be square, not {} by {}")


def _product(
    multiply: Callable[..., Any],
    operands: Sequence[Any],
    labels: Sequence[Sequence[Hashable]],
    result: Sequence[Hashable],
    stretches: Callable[[Hashable], bool] = lambda _: False,
) -> Any:
    """`multiply` on the padded operands, whose axes are labelled as in `einsum`."""
    factors = [lifted(x) for x in operands]
    places: dict[Hashable, list[tuple[int, int]]] = {}
    for number, names in enumerate(labels):
        for axis, name in enumerate(names):
            places.setdefault(name, []).append((number, axis))
    extents: dict[Hashable, Extent | None] = {}
    for name, found in places.items():
        choices = [
            (factors[n].extents[axis], factors[n].padded.shape[axis], n) for n, axis in found
        ]
        if stretches(name):
            choices = [each for each in choices if each[0] or each[1] != 1] or choices
        # A fixed length decides. Otherwise the largest factor stays where it is.
        extent, size, _ = max(choices, key=lambda c: (c[0] is None, factors[c[2]].padded.size))
        extents[name] = extent
        if any(each[0] for each in choices):
            for n, axis in found:
                factors[n] = conformed(
                    factors[n], axis, extent, size, _NOT_ALIGNED, stretches(name)
                )
    summed = [name for name in places if name not in result]
    sparse = chunks.sparse_axis(tuple(extents[name] for name in summed))
    chunked = None if sparse is None else summed.pop(sparse)
    values = [
        x.filled(0, tuple(axis for axis, name in enumerate(names) if name in summed))
        for x, names in zip(factors, labels, strict=True)
    ]

    def product(parts: Values) -> Value:
        return conversion.value_of(multiply(*map(TracedArray, parts)))

    def step(chunk: chunks.Chunk, so_far: Value) -> list[Value]:
        parts = list(values)
        for n, axis in places[chunked]:
            if factors[n].extents[axis]:
                piece = chunk.of(parts[n], axis)
                parts[n] = ops.select(chunk.live(piece, axis), piece, 0)
        return [so_far + product(parts)]

    total = product(values)
    if chunked is not None:
        ndim = max(x.ndim for x in values)
        (total,) = chunks.over_chunks(extents[chunked], ndim, step, [ops.zeros(total.type)])
    return ragged(total, tuple(extents[name] for name in result))


@handles(np.matmul, np.linalg.matmul)
def matmul(function: Any, x1: Any, x2: Any) -> Any:
    a, b = lifted(x1), lifted(x2)
    if not a.ndim or not b.ndim:
        return NotImplemented
    rows, columns = ["row"][: a.ndim - 1], ["column"][: b.ndim - 1]
    left = [*range(2 - a.ndim, 0), *rows, "inner"]
    right = [*range(2 - b.ndim, 0), "inner", *columns]
    result = [*range(2 - max(a.ndim, b.ndim), 0), *rows, *columns]
    return _product(function, (a, b), (left, right), result, lambda name: isinstance(name, int))


@handles(np.tensordot)
def tensordot(_: Any, a: Any, b: Any, axes: Any = 2) -> Any:
    x, y = lifted(a), lifted(b)
    pair = axes if np.iterable(axes) else (range(x.ndim - axes, x.ndim), range(axes))
    first, second = (normalize_axis_tuple(n, z.ndim) for n, z in zip(pair, (x, y), strict=True))
    left, right = list(range(x.ndim)), list(range(x.ndim, x.ndim + y.ndim))
    for n, m in zip(first, second, strict=True):
        right[m] = n
    result = [name for name in left + right if name not in first]

    def multiply(p: Any, q: Any) -> Any:
        is_dot = (first, second) == ((p.ndim - 1,), (max(q.ndim - 2, 0),))
        return np.dot(p, q) if is_dot else np.tensordot(p, q, (first, second))

    return _product(multiply, (x, y), (left, right), result)


@handles(np.dot, np.inner)
def dot(function: Any, a: Any, b: Any) -> Any:
    x, y = lifted(a), lifted(b)
    if not x.ndim or not y.ndim:
        return (x if x.ndim else TracedArray(x.value)) * (y if y.ndim else TracedArray(y.value))
    return tensordot(function, x, y, (-1, -1 if function is np.inner else -min(y.ndim, 2)))


@handles(np.vdot)
def vdot(_: Any, a: Any, b: Any) -> Any:
    x, y = lifted(a), lifted(b)
    if x.ndim != 1 or y.ndim != 1:
        return NotImplemented
    return np.dot(np.conj(x) if x.dtype.kind == "c" else x, y)


@handles(np.outer)
def outer(_: Any, a: Any, b: Any) -> Any:
    return np.ravel(lifted(a))[:, None] * np.ravel(lifted(b))


@handles(np.ufunc.outer)
def ufunc_outer(method: Any, a: Any, b: Any) -> Any:
    x, y = (RaggedArray(TracedArray(z.value), z.extents) for z in (lifted(a), lifted(b)))
    return method.__self__(x[(..., *[None] * y.ndim)], y)


@handles(np.einsum)
def einsum(_: Any, subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str) or "." in subscripts:
        return NotImplemented
    inputs, arrow, result = subscripts.replace(" ", "").partition("->")
    labels = inputs.split(",")
    if not arrow:
        result = "".join(sorted(name for name in inputs if name != "," and inputs.count(name) == 1))
    ranks = [np.ndim(x) for x in operands]
    is_view = len(operands) == 1 and set(result) == set(inputs)
    if is_view or ranks != list(map(len, labels)) or not set(result) <= set(inputs):
        return NotImplemented
    return _product(
        lambda *padded: np.einsum(subscripts, *padded), operands, labels, result, lambda _: True
    )


def _completed(matrix: RaggedArray) -> TracedArray:
    """A square matrix whose dead rows and columns are those of the identity."""
    square = conformed(matrix, 1, matrix.extents[0], len(matrix.padded), _NOT_SQUARE)
    return TracedArray(square.filled(identity_like(square.value)))


def _on_window(function: Any, extent: Extent | None, matrix: TracedArray, *right: Value) -> Any:
    """`function(matrix, *right)`, on the smallest of a few windows that holds the live block."""
    size = len(matrix)

    def within(width: int) -> Any:
        assert isinstance(extent, Run)
        start = ops.minimum(extent.first, size - width)
        corner, side = [start, start], [start, *[ZERO] * (right[0].ndim - 1)] if right else []
        parts = [ops.DynamicSlice((width, width))(matrix.value, *corner)]
        parts += [ops.DynamicSlice((width, *x.shape[1:]))(x, *side) for x in right]
        found = function(*map(TracedArray, parts))
        if isinstance(found, TracedArray) and found.ndim:
            room = ops.zeros(found.type.with_shape((right or [matrix])[0].shape))
            return TracedArray(ops.DynamicUpdateSlice()(room, found.value, *(side or corner)))
        return found

    def from_width(widths: list[int]) -> Any:
        if not widths or not isinstance(extent, Run):
            return function(matrix, *map(TracedArray, right))
        fits = TracedArray(extent.end - extent.first <= widths[0], Kind.WEAK)
        return choose(fits, lambda: within(widths[0]), lambda: from_width(widths[1:]))

    larger = {int(size / 1.5**n) for n in range(1, size.bit_length() * 2)}
    widths = [*_SMALL_WINDOWS, *sorted(n for n in larger if n > 2 * _SMALL_WINDOWS[-1])]
    return from_width(widths if size > 2 * _SMALL_WINDOWS[-1] else [])


@handles(np.linalg.solve)
def solve(function: Any, a: Any, b: Any) -> Any:
    matrix, right = lifted(a), lifted(b)
    if matrix.ndim != 2 or right.ndim not in (1, 2):
        return NotImplemented
    system = _completed(matrix)
    right = conformed(right, 0, matrix.extents[0], len(system), _NOT_ALIGNED)
    return ragged(_on_window(function, matrix.extents[0], system, right.filled(0)), right.extents)


@handles(np.linalg.inv, np.linalg.cholesky, np.linalg.det, np.linalg.slogdet)
def of_square_matrix(function: Any, a: Any) -> Any:
    if a.ndim != 2:
        return NotImplemented
    found = _on_window(function, a.extents[0], _completed(a))
    is_matrix = function in (np.linalg.inv, np.linalg.cholesky)
    return ragged(found, (a.extents[0],) * 2) if is_matrix else found
