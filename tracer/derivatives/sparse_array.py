"""What a sparse derivative is while tracing."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from zymase.ir import Array, Shape, ops
from zymase.ir.analysis.sparsity.sets import Pattern
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.conversion import asarray, is_traced
from zymase.tracer.library.scipy.sparse import entries_times
from zymase.tracer.objects import containers
from zymase.tracer.user_code import refusal


class Places:
    """Where the entries stand, in the form that CSR keeps it."""

    def __init__(self, pattern: Pattern) -> None:
        self.shape = pattern.shape
        dtype = np.int32 if max(len(pattern.rows), *self.shape) < 2**31 else np.int64
        self.indices = pattern.columns.astype(dtype)
        self.indptr = np.searchsorted(pattern.rows, np.arange(self.shape[0] + 1)).astype(dtype)

    @property
    def rows(self) -> Array:
        return np.repeat(np.arange(self.shape[0]), np.diff(self.indptr))

    @functools.cached_property
    def _model(self) -> Any:
        from scipy.sparse import csr_array  # It takes a while to import.

        return csr_array((np.zeros(len(self.indices), bool), self.indices, self.indptr), self.shape)

    def filled(self, data: Array) -> Any:
        """A `csr_array` that shares nothing. Its constructor would check the places every time."""
        matrix = object.__new__(type(self._model))
        vars(matrix).update(vars(self._model))
        matrix.data, matrix.indices, matrix.indptr = data, self.indices.copy(), self.indptr.copy()
        return matrix


class TracedSparseArray:
    """Traced `data` at known places. The caller of a compiled function gets a `csr_array`."""

    __array_ufunc__ = None
    data: Any
    places: Places

    def __new__(cls, data: Any, places: Places) -> Any:
        if not is_traced(data):
            return places.filled(data)
        self = super().__new__(cls)
        self.data, self.places = data, places
        return self

    @property
    def shape(self) -> Shape:
        return self.places.shape

    @property
    def nnz(self) -> int:
        return len(self.places.indices)

    def toarray(self) -> TracedArray:
        points = ops.constant(np.stack([self.places.rows, self.places.indices], axis=1))
        blank = ops.zeros(self.data.type.with_shape(self.shape))
        return TracedArray(ops.ScatterSet()(blank, self.data.value, points))

    def __matmul__(self, other: Any) -> TracedArray:
        x = asarray(other)
        if x.ndim not in (1, 2) or len(x) != self.shape[1]:
            raise ValueError(f"matmul: a mismatch of shapes {self.shape} and {x.shape}")
        return entries_times(self.places.rows, self.places.indices, self.data, self.shape[0], x)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise refusal(
            "inside a compiled function a sparse derivative has only `@`, `.toarray()` and "
            "`.data`. Return it to get a scipy.sparse.csr_array"
        )


containers.SPECIAL[TracedSparseArray] = containers.Record(TracedSparseArray, "data", "places")
