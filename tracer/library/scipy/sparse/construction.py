"""Making sparse matrices from traced values."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import scipy.sparse as sp

from zymase.tracer.arrays import conversion, opaque
from zymase.tracer.arrays.dispatch import implements, unsupported
from zymase.tracer.equations.functions import taken
from zymase.tracer.library.numpy.operands import fresh
from zymase.tracer.library.scipy.sparse.arithmetic import built, outcome
from zymase.tracer.library.scipy.sparse.matrix import Labels, Sparse, gathered, is_sparse, quietly
from zymase.tracer.library.scipy.sparse.places import CLASSES, NATIVE, Places, in_format
from zymase.tracer.python.values import load
from zymase.tracer.user_code import parameter_names

_PLACES = "a place or a size of a sparse matrix"


def _constructed(
    cls: Any, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False, **options: Any
) -> Any:
    """Triplets go by way of COO, since other formats would add up their labels."""
    labels, shape = Labels(), opaque.known(shape, _PLACES)
    if is_sparse(arg1) and arg1.format == cls.__name__[:3] in NATIVE and shape is None:
        places, data = load(arg1).entries()
        return Sparse(
            Places(cls, places.shape, places.index, places.prunes),
            data.astype(dtype or data.dtype, copy=copy),
        )
    if type(arg1) is not tuple:
        given = labels.of(arg1)
        labels.prunes |= not is_sparse(arg1)
        return labels.read(quietly(cls, given, shape, **options), dtype or labels.dtype)
    if all(np.ndim(x) == 0 for x in arg1):
        raise unsupported("the size of a sparse matrix that is known only at run time")
    data, rest = conversion.asarray(arg1[0]), opaque.known(arg1[1:], _PLACES)
    if len(rest) == 1 and cls.__name__[:3] != "dia":
        model = quietly(in_format(cls, "coo"), (np.zeros(data.shape, bool), rest[0]), shape)
        matrix = Sparse(Places.of(model)[0], data.astype(dtype or data.dtype, copy=copy))
        return matrix.asformat(cls.__name__[:3])
    if len(rest) == 2 and cls.__name__[:3] in NATIVE:
        places = Places.of(quietly(cls, (np.zeros(data.shape, bool), *rest), shape))[0]
        if len(places.index[0]) == len(data):
            return Sparse(places, data.astype(dtype or data.dtype, copy=copy))
    return labels.read(
        quietly(cls, (labels.of(data), *rest), shape, **options), dtype or data.dtype
    )


for _cls in CLASSES.values():
    implements(_cls)(functools.partial(_constructed, _cls))


def _arranged(depth: int, function: Any, /, *arguments: Any, **options: Any) -> Any:
    """For a function that only places what its first argument holds, `depth` lists deep."""
    labels, named = (
        Labels(),
        dict(zip(parameter_names(function), arguments, strict=False)) | options,
    )
    given, dtype = named.pop(parameter_names(function)[0]), named.pop("dtype", None)

    def labelled(x: Any, depth: int) -> Any:
        if depth and isinstance(x, list | tuple):
            return [labelled(each, depth - 1) for each in x]
        labels.prunes |= not (x is None or is_sparse(x))
        return None if x is None else labels.of(x)

    found = quietly(function, labelled(given, depth), **opaque.known(named, _PLACES))
    return labels.read(
        found,
        dtype
        or (np.result_type(labels.dtype, 1.0) if "diags" in function.__name__ else labels.dtype),
    )


for _depth, _names in enumerate(
    ["tril triu spdiags", "diags diags_array hstack vstack block_diag", "bmat block_array"]
):
    for _function in (getattr(sp, name) for name in _names.split()):
        implements(_function)(functools.partial(_arranged, _depth, _function))


def _as_sparse(x: Any) -> Any:
    return load(x) if is_sparse(x) else _constructed(sp.coo_matrix, x)


@implements(sp.kron)
def kron(A: Any, B: Any, format: Any = None) -> Any:
    a, b = _as_sparse(A), _as_sparse(B)
    (left, x), (right, y) = a.summed(), b.summed()
    i, j = (each.ravel() for each in np.indices((len(left), len(right))))
    coords = [p[i] * n + q[j] for p, q, n in zip(left.coords, right.coords, b.shape, strict=True)]
    model = outcome(
        sp.kron,
        *(each if is_sparse(raw) else raw for each, raw in ((a, A), (b, B))),
        format=format or "coo",
    )
    return built(model, coords, taken(x, i) * taken(y, j), left.prunes or right.prunes)


@implements(sp.kronsum)
def kronsum(A: Any, B: Any, format: Any = None) -> Any:
    a, b = _as_sparse(A), _as_sparse(B)
    model = outcome(sp.kronsum, a, b, format=format)
    ones = [quietly(sp.identity, x.shape[0], model.dtype) for x in (a, b)]
    places, data = (kron(ones[1], a) + kron(b, ones[0])).entries()
    return built(model, places.coords, data)


def compressed_rows(rows: Any, columns: Any, shape: Any, data: Any) -> Sparse:
    places, ordered = gathered(sp.csr_array, shape, (rows, columns), data)
    return Sparse(places, fresh(ordered))
