"""Arrays of dtype `object`. They stay real arrays, and NumPy runs the operators of their items."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from zymase.ir import Array
from zymase.tracer.arrays import conversion, dispatch
from zymase.tracer.arrays.array import Kind
from zymase.tracer.arrays.registry import EVERYTHING, Use, register
from zymase.tracer.objects import containers, tree
from zymase.tracer.objects.places import Buffer, Place
from zymase.tracer.objects.tree import is_objects, mapped
from zymase.tracer.state.trace import current_region

_MAKERS = (np.array, np.asarray, np.asanyarray, np.ndarray.astype, np.astype)


def boxed(x: Any) -> Any:
    """An array of the numbers in a traced array, or in a nested list. Anything else as it is."""
    if is_objects(x) or not conversion.holds_traced(x):
        return x
    blanks = mapped(lambda y: np.zeros(y.shape) if conversion.is_traced(y) else y, x)
    array = np.empty(np.array(blanks, object).shape, object)
    for at in np.ndindex(array.shape):
        item = x
        for position in at:
            item = item[position]
        is_element = (
            conversion.is_traced(item)
            and not item.ndim
            and (item is not x or x.kind is Kind.ARRAY)
            and not isinstance(x, list | tuple)
        )
        array[at] = item.item() if is_element else item
    return array


def _listed(x: Any) -> Any:
    return x.tolist() if is_objects(x) else x


def _dtype_of(function: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
    dtype = options.get("dtype", arguments[1] if function in _MAKERS and arguments[1:] else None)
    return None if dtype is None else np.dtype(dtype)


def _call(function: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
    dtype, given = _dtype_of(function, arguments, options), tree.nested_in((arguments, options))
    if not (any(map(is_objects, given)) or (dtype is not None and dtype.kind == "O")):
        return NotImplemented
    if function in _MAKERS and dtype is not None and dtype.kind != "O":
        return dispatch.call(np.array, (mapped(_listed, arguments[0]), dtype), {})
    if not conversion.holds_traced((arguments, options)):
        return NotImplemented
    if function in _MAKERS and not is_objects(arguments[0]):
        return boxed(arguments[0])
    for out in filter(is_objects, tree.nested_in(options.get("out"))):
        will_change(out)

    def lent(x: Any) -> Any:
        is_data = conversion.is_traced(x) and (
            x.dtype.kind in "fc" or isinstance(function, np.ufunc)
        )
        return boxed(x) if is_data else conversion.contents(x, "an index or a size")

    if getattr(function, "__name__", "") in ("fill", "sort", "put", "fill_diagonal", "copyto"):
        will_change(arguments[0])
    return function(*mapped(lent, tuple(arguments)), **mapped(lent, dict(options)))


def will_change(array: Array) -> None:
    current_region().will_write(Buffer(array.base if is_objects(array.base) else array))


def _set_item(array: Array, key: Any, value: Any) -> None:
    will_change(array)
    is_one = type(np.broadcast_to(False, array.shape)[key]) is np.bool_
    array[key] = value if is_one else boxed(value)


class _Objects(containers.Container):
    mutable = True

    def take_apart(self, x: Any) -> tuple[Hashable, Sequence[Any]]:
        return (x.shape, x.dtype), list(x.flat) if x.dtype == object else ()

    def labels(self, keys: Any) -> list[str]:
        return [str(list(at)) for at in np.ndindex(keys[0])]

    def blank(self, keys: Any) -> Any:
        return np.empty(*keys)

    def fill(self, x: Any, keys: Any, parts: list[Any]) -> None:
        for at, part in zip(np.ndindex(keys[0]), parts, strict=True):
            x[at] = part

    def places(self, x: Any) -> list[Place]:
        return [_Cell(x, at) for at in np.ndindex(x.shape)]


class _Cell(Place):
    def get(self) -> Any:
        return self.owner[self.key]

    def set(self, value: Any) -> None:
        self.owner[self.key] = value


_KIND = containers.ArrayKind(_Objects(np.ndarray), None)
containers.ARRAY_KINDS.append(lambda x: _KIND if is_objects(x) else None)
register(Use.OBJECTS, EVERYTHING)(_call)
register(Use.OBJECTS, operator.setitem)(_set_item)
