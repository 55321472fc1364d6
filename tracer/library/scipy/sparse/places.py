"""Where the entries of a sparse matrix stand, and of which class it is."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from zymase.ir import Array, Shape

NATIVE = ("csr", "csc", "coo")
"""The formats whose `data` is one vector. The others are held as CSR."""
CLASSES = {
    (form, kind): getattr(scipy.sparse, f"{form}_{kind}")
    for form in (*NATIVE, "lil", "dok", "dia", "bsr")
    for kind in ("array", "matrix")
}
_NAMES = {cls: key for key, cls in CLASSES.items()}


def in_format(cls: type, form: str) -> Any:
    return CLASSES[form, _NAMES[cls][1]]


class Places:
    """`index` is `(indices, indptr)`, or the coordinates for COO.

    If it `prunes`, SciPy would have dropped the entries that are zero. Here they stay until the
    matrix leaves the trace, since they may have derivatives.
    """

    def __init__(
        self, cls: type, shape: Shape, index: Sequence[Array], prunes: bool = False
    ) -> None:
        self.cls: Any = cls
        self.format, self.shape, self.prunes = _NAMES[cls][0], tuple(map(int, shape)), prunes
        self._key = cls, self.shape, prunes, index[0].dtype, *(x.tobytes() for x in index)
        self.index = [np.frombuffer(x, index[0].dtype) for x in self._key[4:]]  # type: ignore[call-overload]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Places) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __len__(self) -> int:
        return len(self.index[0])

    @staticmethod
    def of(matrix: Any, prunes: bool = False) -> tuple[Places, Array]:
        """Also its data."""
        held = matrix if matrix.format in NATIVE else matrix.tocsr()
        index = held.coords if held.format == "coo" else (held.indices[: held.nnz], held.indptr)
        places = Places(type(matrix), matrix.shape, index, prunes)
        return places, held.data if len(held.data) == held.nnz else held.data[: held.nnz]

    @staticmethod
    def distinct(
        cls: type, shape: Shape, coords: Sequence[Array], prunes: bool
    ) -> tuple[Places, Array]:
        """In order and without repeats. Also the entry that each of the coordinates has become."""
        form = _NAMES[cls][0]
        keys, where = np.unique(_keys(coords, shape, form), return_inverse=True)
        dtype = np.int32 if max(len(keys), *shape) < 2**31 else np.int64
        if form == "coo":
            index = np.unravel_index(keys, shape)
        else:
            major, minor = ((1, *shape)[-2:])[:: -1 if form == "csc" else 1]
            index = keys % max(minor, 1), np.searchsorted(keys, np.arange(major + 1) * minor)
        return Places(cls, shape, [x.astype(dtype) for x in index], prunes), where

    @functools.cached_property
    def coords(self) -> tuple[Array, ...]:
        if self.format == "coo":
            return tuple(x.astype(np.int64) for x in self.index)
        minor, starts = self.index
        pair = np.repeat(np.arange(len(starts) - 1), np.diff(starts)), minor.astype(np.int64)
        return pair[::-1] if self.format == "csc" else pair[-len(self.shape) :]

    @functools.cached_property
    def keys(self) -> Array:
        return np.asarray(_keys(self.coords, self.shape, self.format))

    @functools.cached_property
    def is_canonical(self) -> bool:
        return bool((np.diff(self.keys) > 0).all())

    def find(self, coords: Sequence[Any]) -> Array:
        """The entry at each of these coordinates, or -1. The places must be canonical."""
        sought = _keys(coords, self.shape, self.format)
        found = np.minimum(np.searchsorted(self.keys, sought), len(self) - 1)
        return np.where(self.keys[found] == sought, found, -1) if len(self) else found

    @functools.cached_property
    def _model(self) -> Any:
        cls = self.cls if self.format in NATIVE else in_format(self.cls, "csr")
        index = [tuple(self.index)] if self.format == "coo" else self.index
        return cls((np.zeros(len(self), bool), *index), self.shape)

    def numbered(self) -> Any:
        return self.filled(np.arange(1.0, len(self) + 1))

    def filled(self, data: Array) -> Any:
        """A real matrix that shares nothing. Its constructor would check the places every time."""
        matrix = object.__new__(type(self._model))
        vars(matrix).update(vars(self._model))
        matrix.data, index = np.array(data), tuple(x.copy() for x in self.index)
        if self.format == "coo":
            matrix.coords = index
        else:
            matrix.indices, matrix.indptr = index
        if self.prunes:
            matrix.eliminate_zeros()
        return matrix.asformat(self.format)


def _keys(coords: Sequence[Any], shape: Shape, form: str) -> Any:
    return np.ravel_multi_index(tuple(coords), shape, order="F" if form == "csc" else "C")
