"""Functions whose results have a length that depends on the data."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from zymase.tracer.arrays.conversion import integer
from zymase.tracer.arrays.dispatch import implements
from zymase.tracer.arrays.ragged.array import lifted, ragged
from zymase.tracer.arrays.ragged.selection import nonzero
from zymase.tracer.library.numpy.ragged import creation, products, reductions, samples, shapes  # noqa: F401

implements(np.nonzero, method="nonzero")(nonzero)


def _array(a: Any) -> Any:
    x = lifted(a)
    return ragged(x.padded, x.extents)


def _flat(a: Any) -> Any:
    x = _array(a)
    return x if x.ndim == 1 else x.flatten()


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    return nonzero(_flat(a))[0]


@implements(np.argwhere)
def argwhere(a: Any) -> Any:
    x = _array(a)
    return np.stack(nonzero(x), axis=1) if x.ndim else argwhere(x[None])[:, :0]


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Any:
    chosen, x = _array(condition), _flat(a) if axis is None else _array(a)
    if chosen.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    along = 0 if axis is None else normalize_axis_index(integer(axis), x.ndim)
    lengths = chosen.shape[0], x.shape[along]
    fits = all(type(n) is int for n in lengths) and lengths[0] == lengths[1]
    return x[(*[slice(None)] * along, chosen.astype(bool) if fits else nonzero(chosen)[0])]


implements(method="compress")(lambda a, condition, axis=None: compress(condition, a, axis))
implements(np.extract)(lambda condition, arr: compress(_flat(condition), arr))


@implements(np.ix_)
def ix_(*sequences: Any) -> tuple[Any, ...]:
    grid = []
    for axis, index in enumerate(map(_array, sequences)):
        if index.ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
        if index.dtype == bool or not lifted(index).padded.size:
            index = nonzero(index)[0]
        grid.append(index[tuple(slice(None) if n == axis else None for n in range(len(sequences)))])
    return tuple(grid)
