"""Choosing between values, element by element."""

from __future__ import annotations

from typing import Any

import numpy as np

from zymase.ir import INDEX, ops
from zymase.tracer.arrays import indexing
from zymase.tracer.arrays.array import TracedArray, result
from zymase.tracer.arrays.constants import is_weak
from zymase.tracer.arrays.conversion import asarray, value_of, writable
from zymase.tracer.arrays.dispatch import call, deliver, implements
from zymase.tracer.arrays.ufuncs import as_mask, common_shape, operand, result_strides, result_type
from zymase.tracer.library.numpy.operands import as_array, require, stand_in


@implements(np.where)
def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return call(np.nonzero, (condition,), {})
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    operands = [asarray(condition), *map(operand, choices)]
    shape = common_shape(*(getattr(x, "shape", ()) for x in operands))
    a, b = (value_of(x, result_type(*operands[1:]), shape) for x in operands[1:])
    chosen = ops.Select()(value_of(operands[0], bool, shape), a, b)
    return TracedArray(chosen, strides=result_strides(shape, operands))


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("list of cases must be same length as list of conditions, and not empty")
    conditions, choices = [asarray(x) for x in condlist], [operand(x) for x in choicelist]
    if any(condition.dtype != bool for condition in conditions):
        raise TypeError("invalid entry in condlist: should be boolean ndarray")
    chosen = TracedArray(value_of(default, result_type(*choices, default)))
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        chosen = where(condition, choice, chosen)
    return chosen


@implements(np.choose)
def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Any:
    options = [operand(x) for x in choices]
    if not options:
        raise ValueError("0-length sequence.")
    index = confined(as_array(a).astype(INDEX, casting="safe"), len(options), mode)
    require((index >= 0) & (index < len(options)), ValueError, "invalid entry in choice array")
    chosen = TracedArray(value_of(options[0], result_type(*options)))
    for number, option in enumerate(options):
        chosen = where(index == number, option, chosen)
    return deliver(result(chosen.value), out)


@implements(method="choose")
def choose_method(a: Any, *choices: Any, out: Any = None, mode: str = "raise") -> Any:
    return choose(a, choices[0] if len(choices) == 1 else choices, out, mode)


def confined(index: Any, length: int, mode: str) -> Any:
    """Indices as the `mode` of `take` and its kin reads them."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    if mode == "raise" or not length:
        return index
    return index % length if mode == "wrap" else np.clip(index, 0, length - 1)


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    target = writable(dst)
    np.copyto(np.empty((), target.dtype), _one_element(src), casting)
    new = indexing.assigned(src, target.dtype, target.shape)
    if where is not True:
        new = ops.select(value_of(as_mask(where), bool, target.shape), new, target.value)
    target.write(new)


def _one_element(x: Any) -> Any:
    return stand_in(x) if is_weak(x) else asarray(x).dtype.type(1)


@implements(method="fill")
def fill(a: Any, value: Any) -> None:
    target = writable(a)
    target.write(value_of(TracedArray(indexing.assigned(value, target.dtype, ())), None, a.shape))


def _masked_write(array: Any, mask: Any, values: Any, order: Any) -> None:
    """Where the mask holds, write the entries of `order(mask, values)`, all flattened."""
    target, flags = writable(array), as_array(mask).ravel().astype(bool)
    if flags.size != target.size:
        raise ValueError("mask and data must be the same size")
    if isinstance(values, np.ndarray) and not np.can_cast(values.dtype, target.dtype):
        raise TypeError(f"Cannot cast array data from {values.dtype!r} to {target.dtype!r}")
    supply = TracedArray(value_of(values, target.dtype)).ravel()
    if supply.size:
        new = supply[0] if supply.size == 1 else order(flags, supply)
        target.write(where(flags, new, target.ravel()).reshape(target.shape).value)


@implements(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    _masked_write(a, mask, values, lambda flags, supply: np.resize(supply, flags.size))


@implements(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    if not as_array(vals).size:
        require(as_array(mask) == 0, ValueError, "Cannot insert from an empty array!")
    _masked_write(arr, mask, vals, lambda flags, s: s[(np.cumsum(flags) - 1) % s.size])
