"""Functions that treat each element alone, and so may run on dead lanes too."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from zymase.ir import ops
from zymase.tracer.arrays import conversion, dispatch
from zymase.tracer.arrays.array import TracedArray
from zymase.tracer.arrays.ragged.alignment import BROADCAST, aligned, fitted
from zymase.tracer.arrays.ragged.array import RaggedArray, handles, lifted, ragged
from zymase.tracer.arrays.ragged.extents import live_lanes
from zymase.tracer.objects.tree import mapped


def _is_array(x: Any) -> bool:
    return isinstance(x, np.ndarray | list | tuple | range)


def on_lanes(function: Any, operands: dict[int | str, Any], out: Any = None) -> Any:
    """`operands` are by position or keyword. Those that are arrays are broadcast together."""
    arrays = {key: lifted(x) for key, x in operands.items() if _is_array(x)}
    if out is None:
        padded, extents = aligned(list(arrays.values()))
    else:
        target = out if isinstance(out, RaggedArray) else lifted(conversion.writable(out))
        extents, scratch = target.extents, TracedArray(target.value)
        padded = [fitted(x, extents, scratch.shape, BROADCAST) for x in arrays.values()]
        operands = {**operands, "out": scratch}
    operands = {**operands, **dict(zip(arrays, padded, strict=True))}
    if function is np.power and 1 in arrays and operands[1].dtype.kind == "i":
        # A negative exponent is an error, but not in a dead lane.
        shape = np.broadcast_shapes(*(x.shape for x in (*padded, operands.get("out", padded[0]))))
        exponent = ops.broadcast_to(operands[1].value, shape)
        operands[1] = TracedArray(ops.select(live_lanes(extents, shape), exponent, 1))
    options = {key: x for key, x in operands.items() if isinstance(key, str)}
    arguments = tuple(x for key, x in operands.items() if isinstance(key, int))
    found = dispatch.call(function, arguments, options)
    if out is not None:
        target.write(scratch.value)
        return out
    if isinstance(found, tuple):
        return tuple(ragged(conversion.asarray(x), extents) for x in found)
    return ragged(conversion.asarray(found), extents)


@handles(np.ufunc)
def ufunc_call(ufunc: np.ufunc, *inputs: Any, out: Any = None, **options: Any) -> Any:
    outs = inputs[ufunc.nin :] or (out if isinstance(out, tuple) else (out,))
    if ufunc.nout > 1 and any(x is not None for x in outs):
        return NotImplemented
    return on_lanes(ufunc, dict(enumerate(inputs[: ufunc.nin])) | options, outs[0])


@handles(np.where)
def where(function: Any, condition: Any, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(condition)
    return on_lanes(function, dict(enumerate((condition, *choices))))


@handles(np.clip, np.ndarray.clip, np.isclose, np.angle, np.sinc, np.i0, np.isreal, np.iscomplex)
@handles(np.round, np.around, np.isposinf, np.isneginf, np.ndarray.conj, np.ndarray.conjugate)
def same_shape(function: Any, *arguments: Any, out: Any = None, **options: Any) -> Any:
    if len(arguments) > (3 if function in (np.clip, np.ndarray.clip) else 2):
        return NotImplemented
    return on_lanes(function, dict(enumerate(arguments)) | options, out)


@handles(np.allclose)
def allclose(_: Any, a: Any, b: Any, **options: Any) -> Any:
    return np.all(np.isclose(a, b, **options))


@handles(np.copy, np.ndarray.copy, np.ndarray.astype, np.astype, np.real, np.imag, np.nan_to_num)
@handles(np.asarray, np.asanyarray, np.ascontiguousarray, np.zeros_like, np.ones_like)
@handles(np.empty_like, np.full_like, np.array)
def of_one_array(function: Any, a: Any, *arguments: Any, **options: Any) -> Any:
    others = [*arguments, *options.values()]
    if not isinstance(a, RaggedArray) or len(arguments) > 1 or any(map(_is_array, others)):
        return NotImplemented
    writes = function is np.nan_to_num and (arguments or "copy" in options)
    if writes or {"shape", "ndmin"} & options.keys():
        return NotImplemented
    found = dispatch.call(function, (a.padded, *arguments), options)
    return a if found is a.padded else ragged(conversion.asarray(found), a.extents)


@handles(np.result_type, np.can_cast, np.common_type, np.iscomplexobj, np.isrealobj)
def of_types(function: Any, *arguments: Any) -> Any:
    padded = mapped(lambda x: x.padded if isinstance(x, RaggedArray) else x, arguments)
    return dispatch.call(function, padded, {})


@handles(np.ndarray.fill)
def fill(_: Any, a: Any, value: Any) -> None:
    a[...] = value


@handles(np.searchsorted, np.polyval, np.digitize, np.isin)
def look_up(function: Any, *arguments: Any, **options: Any) -> Any:
    """One argument is taken element by element, and the others are tables."""
    at = int(function in (np.searchsorted, np.polyval))
    if len(arguments) <= at or not isinstance(x := arguments[at], RaggedArray):
        return NotImplemented
    found = dispatch.call(function, (*arguments[:at], x.padded, *arguments[at + 1 :]), options)
    return ragged(conversion.asarray(found), x.extents)


@handles(np.broadcast_arrays)
def _broadcast_arrays(_: Any, *given: Any, subok: Any = False) -> Any:
    """These are copies, where NumPy's are views that should not be written to."""
    model = functools.reduce(np.logical_or, (np.zeros_like(x, bool) for x in given))
    return tuple(np.where(model, x, x) for x in given)
