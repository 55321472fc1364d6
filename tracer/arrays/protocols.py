"""The special methods through which Python and NumPy hand an operation to the tracer."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from zymase.ir import Array, Binding
from zymase.tracer.arrays import conversion, dispatch, indexing, operators
from zymase.tracer.arrays.arithmetic import operate
from zymase.tracer.arrays.array import ArrayBase, Kind, TracedArray, extends, result
from zymase.tracer.arrays.inputs import current_inputs
from zymase.tracer.arrays.ragged import selection as ragged
from zymase.tracer.state.trace import active_region, current_region
from zymase.tracer.user_code import refusal


@extends(ArrayBase)
class _AnyArray:
    def __array_ufunc__(
        self: Any, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any
    ) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return dispatch.call(function, inputs, options)

    def __array_function__(
        self, function: Any, types: Any, arguments: tuple[Any, ...], options: Mapping[str, Any]
    ) -> Any:
        return dispatch.call(function, arguments, options)

    def __array_namespace__(self: Any, *, api_version: str | None = None) -> Any:
        return np

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> Array:
        """Read-only unless copied, since a write to it would not reach the traced array."""
        data = np.array(conversion.contents(self, "a plain ndarray"), dtype)
        data.flags.writeable = bool(copy)
        return data

    def __getattr__(self: Any, name: str) -> Any:
        return dispatch.attribute(self, name)

    def __getitem__(self: Any, key: Any) -> Any:
        if active_region.get() is None:
            return dispatch.call(operator.getitem, (self, key), {})
        if self.kind is Kind.WEAK:
            raise TypeError(f"{self.__class__.__name__!r} object is not subscriptable")
        selection = _fixed_selection(self, key)
        if selection is None:
            return ragged.get_item(self, key)
        if selection.points is None and not selection.is_element:
            return selection.view
        return result(selection.read(), selection.strides)

    def __setitem__(self: Any, key: Any, new: Any) -> None:
        if active_region.get() is None:
            dispatch.call(operator.setitem, (self, key, new), {})
            return
        if self.kind is not Kind.ARRAY:
            raise TypeError(f"{self.__class__.__name__!r} object does not support item assignment")
        is_ragged = conversion.is_traced(new) and not isinstance(new, TracedArray)
        selection = None if is_ragged else _fixed_selection(self, key)
        if selection is None:
            ragged.set_item(self, key, new)
            return
        target = selection.view
        is_itself = isinstance(new, TracedArray) and new.storage is target.storage
        is_itself = is_itself and selection.points is None and new.steps == target.steps
        if not (is_itself and self.writeable):  # `x[a:b] += 1` ends by assigning a view to itself.
            selection.write(indexing.assigned(new, self.dtype, selection.shape))

    def __contains__(self: Any, item: Any) -> bool:
        return bool(np.any(self == item))

    def __bool__(self: Any) -> bool:
        return bool(conversion.contents(self, "a Python bool"))

    def __deepcopy__(self: Any, memo: Any = None) -> Any:
        return self.copy("K")

    __copy__ = __deepcopy__


def _fixed_selection(x: ArrayBase, key: Any) -> indexing.Selection | None:
    try:
        return indexing.select(x, key) if isinstance(x, TracedArray) else None
    except indexing.VariableShape:
        return None


def _operator(name: str, form: str) -> Callable[..., Any]:
    ufunc = operators.UFUNCS[name]
    return lambda *xs: operate(ufunc, xs[::-1] if form == "r" else xs, in_place=form == "i")


operators.install(ArrayBase, _operator)


def _assignable(name: str) -> property:
    """An attribute that is a view, so that assigning to it writes to the array."""

    def write(self: ArrayBase, value: Any) -> None:
        dispatch.attribute(self, name)[...] = value

    return property(lambda self: dispatch.attribute(self, name), write)


def _reshape_in_place(x: TracedArray, shape: Any) -> None:
    view = x.reshape(shape)
    if view.storage is not x.storage:
        raise AttributeError("Incompatible shape for in-place modification. Use `.reshape()`")
    if x.storage.birthplace is not current_region() or current_inputs().position(x) is not None:
        raise refusal("this array's shape cannot be changed in place here. Use `x.reshape(shape)`")
    current_region().readers.clear()
    x.steps, x.type, x.layout = view.steps, view.type, view.layout


@extends(TracedArray)
class _FixedArray:
    real, imag, flat = map(_assignable, ("real", "imag", "flat"))
    shape = property(operator.attrgetter("type.shape"), _reshape_in_place)

    def _as(self: Any, convert: Callable[[Any], Any], what: str) -> Any:
        return convert(conversion.contents(self, what))

    __int__ = functools.partialmethod(_as, int, "a Python int")
    __float__ = functools.partialmethod(_as, float, "a Python float")
    __complex__ = functools.partialmethod(_as, complex, "a Python complex")

    def __index__(self: Any) -> int:
        if self.dtype.kind not in "iu" and (self.kind, self.dtype.kind) != (Kind.WEAK, "b"):
            raise TypeError(f"a value of dtype {self.dtype} cannot be interpreted as an integer")
        return operator.index(conversion.contents(self, "a Python int"))

    def __format__(self: Any, spec: str = "") -> str:
        is_over = active_region.get() is None and self.storage.held.constant is None
        if is_over or self.binding() != Binding.CONSTANT:
            return repr(self)
        return format(conversion.contents(self, "text"), spec)

    __str__ = __format__

    def __hash__(self: Any) -> int:
        if self.kind is Kind.ARRAY:
            raise TypeError("unhashable type: 'numpy.ndarray'")
        return hash(conversion.contents(self, "a dictionary key"))
