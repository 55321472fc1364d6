"""Sorting and searching. Every sort is stable, and NaN is greater than any number."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from zymase.ir import INDEX, Value, Values, ops
from zymase.ir.ops.sorting import Sort
from zymase.tracer.arrays.array import TracedArray, result
from zymase.tracer.arrays.conversion import integer, value_of, writable
from zymase.tracer.arrays.dispatch import deliver, implements
from zymase.tracer.library.numpy.elementwise import compare
from zymase.tracer.library.numpy.operands import as_array, laid_out_like, require, with_axis

_COMPARED_ONE_BY_ONE = 16
"""A table up to this length is compared with whole, rather than bisected."""


def _keys(x: Value) -> list[Value]:
    """Real keys that order `x`, the least significant first."""
    if x.dtype.kind != "c":
        return [x]
    real, imag = ops.real(x), ops.imag(x)
    return [imag, real, ops.convert(real.ne(real), np.int8) * 2 + ops.convert(imag.ne(imag), "i1")]


def _order(keys: Values) -> Value:
    """The order of the last axis by several keys."""
    order, batch = ops.ArgSort()(keys[0]), keys[0].ndim - 1
    for key in keys[1:]:
        order = ops.take(order, ops.ArgSort()(ops.take(key, order, batch)), batch)
    return order


def sorted_last(x: Value) -> Value:
    return ops.take(x, _order(_keys(x)), x.ndim - 1) if x.dtype.kind == "c" else Sort()(x)


def _reversed(x: Value) -> Value:
    """Values in the opposite order. NaN stays the greatest."""
    return -x if x.type.inexact else ~x


def _sorter(gives_indices: bool) -> Callable[..., Any]:
    def sort(
        a: Any,
        axis: Any = -1,
        kind: Any = None,
        order: Any = None,
        *,
        stable: Any = None,
        descending: Any = None,
    ) -> Any:
        np.sort(np.zeros(0), 0, kind, order, stable=stable)
        if not gives_indices and axis is not None:
            normalize_axis_index(integer(axis), as_array(a).ndim)
        x, axis = with_axis(a, axis)
        value = ops.move_axis(x.value, axis, -1)
        key = _reversed(value) if descending else value
        if gives_indices:
            ranking = _within(_order(_keys(key)), x.shape[axis] - 1)
            return TracedArray(ops.move_axis(ranking, -1, axis))
        ordered = _reversed(sorted_last(key)) if descending else sorted_last(key)
        return laid_out_like(ops.move_axis(ordered, -1, axis), x)

    return sort


def _within(positions: Value, greatest: int) -> Value:
    """Clamp positions that are in range anyway, which spares their readers a bounds check."""
    return ops.minimum(ops.maximum(positions, 0), greatest)


sort = implements(np.sort)(_sorter(gives_indices=False))
argsort = implements(np.argsort, method="argsort")(_sorter(gives_indices=True))


@implements(method="sort")
def sort_in_place(a: Any, axis: Any = -1, *arguments: Any, **options: Any) -> None:
    writable(a).write(sort(a, integer(axis), *arguments, **options).value)


def _partitioner(sorter: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy leaves the order within the parts open, and a sorted array is one answer."""

    def partition(
        a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None
    ) -> Any:
        np.partition(np.zeros(1), 0, 0, kind, order)
        (x, axis), k = with_axis(a, axis), as_array(kth)
        if k.dtype.kind not in "iu":
            raise TypeError("Partition index must be integer")
        if length := x.shape[axis]:
            message = f"kth(={{}}) out of bounds ({length})"
            require((k >= -length) & (k < length), ValueError, message, k)
        return sorter(x, axis)

    return partition


partition = implements(np.partition)(_partitioner(sort))
implements(np.argpartition, method="argpartition")(_partitioner(argsort))


@implements(method="partition")
def partition_in_place(a: Any, kth: Any, axis: Any = -1, *arguments: Any, **options: Any) -> None:
    writable(a).write(partition(a, kth, integer(axis), *arguments, **options).value)


@implements(np.sort_complex)
def sort_complex(a: Any) -> Any:
    x = as_array(a)
    return sort(x).astype(np.sort_complex(np.zeros(0, x.dtype)).dtype)


@implements(np.lexsort)
def lexsort(keys: Any, axis: Any = -1) -> Any:
    columns = [as_array(key) for key in keys]
    if not columns:
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    if len({column.shape for column in columns}) > 1:
        raise ValueError("all keys need to be the same shape")
    if not columns[0].ndim:
        return result(ops.index_constant(0))
    axis = normalize_axis_index(integer(axis), columns[0].ndim)
    order = _order([key for x in columns for key in _keys(ops.move_axis(x.value, axis, -1))])
    return TracedArray(ops.move_axis(_within(order, order.shape[-1] - 1), -1, axis))


def _finder(extremum: np.ufunc, neutral: float | None = None) -> Callable[..., Any]:
    """The first position of the extremum. NaN wins, unless it is read as `neutral`."""

    def find(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
        x, along = with_axis(a, axis)
        if not x.shape[along]:
            raise ValueError(f"attempt to get arg{extremum.__name__[:3]} of an empty sequence")
        if neutral is not None and x.type.inexact:
            require(~np.isnan(x).all(along), ValueError, "All-NaN slice encountered")
            x = np.where(np.isnan(x), neutral, x)
        hits = (x == extremum.reduce(x, along, keepdims=True)) | (x != x)
        places = ops.select(hits.value, ops.iota(x.shape, along), x.shape[along] - 1)
        first = ops.ReduceMin((along,))(places)
        if keepdims:
            shape = [1 if axis is None or k == along else n for k, n in enumerate(np.shape(a))]
            first = ops.reshape(first, shape)
        return deliver(result(first), out)

    return find


implements(np.argmax, method="argmax")(_finder(np.maximum))
implements(np.argmin, method="argmin")(_finder(np.minimum))
implements(np.nanargmax)(_finder(np.maximum, -np.inf))
implements(np.nanargmin)(_finder(np.minimum, np.inf))


def _precedes(a: Value, b: Value) -> Value:
    return compare("LT", a, b) | (b.ne(b) & a.eq(a))


def _count_before(table: Value, x: Value, right: bool) -> Value:
    """How many entries of a sorted table go before each of `x`."""
    (length,), found = table.shape, ops.zeros(x.type.with_dtype(INDEX))

    def goes_before(entry: Value) -> Value:
        return ~_precedes(x, entry) if right else _precedes(entry, x)

    def bisect(_: Value, found: Value, stride: Value) -> list[Value]:
        trial = ops.minimum(found + ops.broadcast_to(stride, x.shape), length)
        return [ops.select(goes_before(ops.take(table, trial - 1)), trial, found), stride / 2]

    if length > _COMPARED_ONE_BY_ONE:
        steps = length.bit_length()
        state = [found, ops.index_constant(1 << (steps - 1))]
        return _within(ops.for_loop(ops.index_constant(steps), bisect, state)[0], length)
    for n in range(length):
        found += ops.convert(goes_before(ops.broadcast_to(ops.row(table, n), x.shape)), INDEX)
    return _within(found, length)


@implements(np.searchsorted, method="searchsorted")
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    table, x = as_array(a), as_array(v)
    if table.ndim != 1:
        raise ValueError("the array to search must be one-dimensional")
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right' (got {side!r})")
    if sorter is not None:
        if as_array(sorter).shape != table.shape:
            raise ValueError("sorter.size must equal a.size")
        table = table[as_array(sorter)]
    dtype = np.result_type(table.dtype, x.dtype)
    return result(_count_before(value_of(table, dtype), value_of(x, dtype), side == "right"))


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    values, edges = as_array(x), as_array(bins)
    if "c" in (values.dtype.kind, edges.dtype.kind):
        raise TypeError("x may not be complex")
    side = "left" if right else "right"
    if edges.ndim != 1 or len(edges) < 2:
        return searchsorted(edges, values, side)
    rises, falls = ~(edges[1:] < edges[:-1]).any(), ~(edges[1:] > edges[:-1]).any()
    require(rises | falls, ValueError, "bins must be monotonically increasing or decreasing")
    found = searchsorted(np.where(rises, edges, edges[::-1]), values, side)
    return np.where(rises, found, len(edges) - found)[()]


@implements(np.isin)
def isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> Any:
    x, table = as_array(element), as_array(test_elements).ravel()
    np.isin(np.zeros(1, x.dtype), np.zeros(1, table.dtype), kind=kind)
    if table.size <= _COMPARED_ONE_BY_ONE:
        found = (x[..., None] == table).any(-1)
    else:
        table = sort(table)
        found = table[np.minimum(searchsorted(table, x), table.size - 1)] == x
    return as_array(~found if invert else found)
