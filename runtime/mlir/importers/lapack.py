"""The custom calls that jax emits for LAPACK on the CPU.

Their last result is LAPACK's status. We give zero for it, since our ops fail with NaN.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from zymase.ir import IRError, Value, Values, ops
from zymase.ir.ops import matrices, spectra
from zymase.ir.ops.factorizations import QR, Cholesky, LUFactors
from zymase.runtime.mlir.node import F, Node, imports


def _targets(*routines: str) -> list[str]:
    return [f"@lapack_{letter}{routine}_ffi" for letter in "sdcz" for routine in routines]


def _routine(*routines: str) -> Callable[[F], F]:
    return imports(*_targets(*routines))


def _option(node: Node, name: str) -> str:
    options = node.get("mhlo.backend_config") or node["backend_config"]
    return chr(options[name])


def _status(node: Node) -> Value:
    return ops.zeros(node.types[-1])


@_routine("potrf")
def _potrf(node: Node, a: Value) -> Values:
    lower = _option(node, "uplo") == "L"
    return ops.select(matrices.in_triangle(a, lower), Cholesky(lower)(a), a), _status(node)


@_routine("trsm")
def _trsm(node: Node, a: Value, b: Value, scale: Value | None = None) -> Value:
    transpose = {"N": "NO_TRANSPOSE", "T": "TRANSPOSE", "C": "ADJOINT"}[_option(node, "trans_x")]
    flags = _option(node, "side") == "L", _option(node, "uplo") == "L", _option(node, "diag") == "U"
    b = b if scale is None else b * ops.broadcast_to(scale, b.shape)
    return ops.TriangularSolve(*flags, transpose)(a, b)


@_routine("getrf")
def _getrf(node: Node, a: Value) -> Values:
    """Rows or columns of zeros, which make the matrix square, are never chosen as pivots."""
    *stack, m, n = a.shape
    side = max(m, n)
    square = ops.embed(a, list(map(range, a.shape)), (*stack, side, side))
    factors, order = ops.LU().emit(square)
    if m != n:  # The derivative divides by the diagonal.
        added = ops.iota(square.shape, len(stack)) >= min(m, n)
        factors = ops.select(added & matrices.on_diagonal(square), 1, factors)
    factors = matrices.submatrix(LUFactors()(square, factors, order), slice(m), slice(n))
    return factors, ops.convert(_swaps(order, min(m, n)) + 1, np.int32), _status(node)


def _swaps(order: Value, count: int) -> Value:
    """The row that each of the first `count` is swapped with, in turn, to put them in `order`."""
    last = order.ndim - 1
    places = ops.iota(order.shape, last)

    def picked(x: Value, where: Value) -> Value:
        return ops.broadcast(ops.reduce_sum(ops.select(where, x, 0), [last]), x.shape, range(last))

    def swap(trip: Value, rows: Value, swaps: Value) -> list[Value]:
        here = places.eq(ops.broadcast_to(trip, places.shape))
        there = rows.eq(picked(order, here))
        moved = ops.select(there, picked(rows, here), ops.select(here, order, rows))
        return [moved, ops.select(here, picked(places, there), swaps)]

    swaps = ops.for_loop(ops.index_constant(count), swap, [places, places])[1]
    return ops.slice_axis(swaps, last, 0, count)


@_routine("syevd", "heevd")
def _eigh(node: Node, a: Value) -> Values:
    values, vectors = spectra.Eigh(_option(node, "uplo") == "L").emit(a)
    return vectors, values, _status(node)


@_routine("gesdd", "gesvd")
def _svd(node: Node, a: Value) -> Values:
    if _option(node, "mode") == "N":
        u, vh = map(ops.zeros, node.types[2:4])
        return a, spectra.SingularValues()(a), u, vh, _status(node)
    u, s, vh = spectra.SVD(_option(node, "mode") == "A").emit(a)
    return a, s, u, vh, _status(node)


@_routine("geev")
def _eig(node: Node, a: Value) -> Values:
    if _option(node, "compute_left") != "N":
        raise IRError("left eigenvectors are not supported. Take the right ones of the adjoint")
    w, v = spectra.Eig().emit(a)
    values = [w] if a.dtype.kind == "c" else [ops.real(w), ops.imag(w)]
    return *values, ops.zeros(v.type), v, _status(node)


@_routine("geqrf")
def _geqrf(node: Node, a: Value) -> Values:
    """We have `q`, but not the reflectors that it is made of. NaN stands in for them."""
    users = (node.neighbour(use.owner) for use in node.operation.results[1].uses)
    if any(user.name not in _targets("orgqr", "ungqr") for user in users):
        raise IRError("the reflectors of a QR factorisation are not supported. Ask for q itself")
    r = QR().emit(a)[1]
    r = ops.pad_axis(r, a.ndim - 2, 0, a.shape[-2] - r.shape[-2])
    return ops.select(matrices.in_triangle(a, False), r, np.nan), ops.full(node.types[1], np.nan)


@_routine("orgqr", "ungqr")
def _orgqr(node: Node, reflectors: Value, scales: Value) -> Value:
    maker = node.operation.operands[1].owner
    if not hasattr(maker, "results") or node.neighbour(maker).name not in _targets("geqrf"):
        raise IRError("a product of reflectors is supported only as part of a QR factorisation")
    a = node.value(maker.operands[0])
    return QR(full_matrices=reflectors.shape[-1] > scales.shape[-1]).emit(a)[0]


@_routine("gtsv")
def _tridiagonal_solve(node: Node, below: Value, diagonal: Value, above: Value, b: Value) -> Values:
    """Solve it as a dense system, which keeps LAPACK's pivoting."""
    last, n = diagonal.ndim - 1, diagonal.shape[-1]
    a = ops.zeros(b.type.with_shape((*diagonal.shape, n)))
    offsets = ops.iota(a.shape, last + 1) - ops.iota(a.shape, last)
    for offset, band in ((-1, below), (0, diagonal), (1, above)):
        a = ops.select(offsets.eq(offset), matrices.per_row(band, a), a)
    return below, diagonal, above, ops.solve(a, b), _status(node)
