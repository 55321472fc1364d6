"""Arrays that live on a device. Outside `compile`, each operation on one is compiled by itself."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from zymase.ir import Array, TensorType, TraceError
from zymase.runtime import devices
from zymase.tracer.arrays import operators
from zymase.tracer.arrays.array import Kind, extends
from zymase.tracer.arrays.constants import require_plain, supported
from zymase.tracer.arrays.device import ConcreteArray, DeviceView, Viewing
from zymase.tracer.arrays.views import Span, Window
from zymase.tracer.jit.cache import Cache
from zymase.tracer.objects import tree
from zymase.tracer.objects.tree import mapped
from zymase.tracer.state.trace import within_compile
from zymase.tracer.user_code import for_user, located, refusal

_EAGER = Cache("an operation", is_eager=True)
_ATTRIBUTES = {name for name in dir(np.ndarray) if not name.startswith("_")} - {"resize"}


@extends(ConcreteArray)
class _Operations:
    def zeros(self: Any) -> ConcreteArray:
        """A new array of zeros with this one's type and sharding."""
        blank = devices.upload(np.zeros(self.shape, self.dtype), self.sharding)
        return ConcreteArray(blank, self.kind)

    def on_host(self: Any) -> Any:
        data = devices.download(self.buffer)
        return data if self.kind is Kind.ARRAY else data[()]

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> Array:
        """Read-only unless copied, since a write to it would not reach the device."""
        data = np.asarray(self.on_host(), dtype)
        data.flags.writeable = bool(copy)
        return data

    def __array_ufunc__(
        self: Any, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any
    ) -> Any:
        return _apply(_ufunc_method, ufunc, method, *inputs, **options)

    def __array_function__(
        self: Any, function: Any, types: Any, arguments: tuple[Any, ...], options: Mapping[str, Any]
    ) -> Any:
        if function in (np.shares_memory, np.may_share_memory):
            return function(*to_numpy(arguments), **options)
        return _apply(function, *arguments, **options)

    def __getattr__(self: Any, name: str) -> Any:
        if name not in _ATTRIBUTES:
            raise AttributeError(f"'ConcreteArray' object has no attribute {name!r}")
        if name in ("item", "tolist", "tobytes", "data"):
            return getattr(self.__array__(), name)
        if callable(getattr(np.ndarray, name)):
            return functools.partial(_apply, _method, self, name)
        return _apply(getattr, self, name)

    def __dir__(self: Any) -> list[str]:
        return [*object.__dir__(self), *_ATTRIBUTES]

    def __getitem__(self: Any, key: Any) -> Any:
        if type(key) is slice and type(self) is ConcreteArray and self.ndim:
            rows = range(len(self))[key]
            if rows.step == 1 and 0 < len(rows) < len(self):  # A minibatch is spared a trace.
                window = Window(
                    (Span(rows.start, len(rows)), *(Span(0, n) for n in self.shape[1:]))
                )
                return DeviceView(self, Viewing((window,), TensorType(window.shape, self.dtype)))
        return _apply(operator.getitem, self, self._index(key))

    def __setitem__(self: Any, key: Any, value: Any) -> None:
        parts = self._index(key)
        if parts and all(type(part) in (int, slice) for part in parts):
            _apply(operator.setitem, self[key], ..., value)  # One program serves every offset.
        else:
            _apply(operator.setitem, self, parts, value)

    def _index(self: Any, key: Any) -> tuple[Any, ...]:
        """An element is chosen at run time, so that one program serves all. A slice is not."""
        parts = key if isinstance(key, tuple) else (key,)
        if len(parts) == self.ndim and all(type(part) is int for part in parts):
            return tuple(map(np.int64, parts))
        return tuple(_fixed(part) if type(part) is slice else part for part in parts)

    def __len__(self: Any) -> int:
        return len(np.broadcast_to(0, self.shape))

    def __iter__(self: Any) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self: Any, x: Any) -> bool:
        return bool(np.any(self == x))

    def __round__(self: Any, digits: int | None = None) -> Any:
        return round(self.on_host(), digits)

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return to_device, (self.on_host(),)

    def __deepcopy__(self: Any, memo: Any = None) -> Any:
        return self.copy()

    __copy__ = __deepcopy__

    def __format__(self: Any, spec: str) -> str:
        return format(self.on_host(), spec)

    def __str__(self: Any) -> str:
        return str(self.on_host())

    def __repr__(self: Any) -> str:
        places = self.sharding.device_set
        where = str(*places) if len(places) == 1 else f"{len(places)} devices"
        about = f"{self.dtype}[{', '.join(map(str, self.shape))}] on {where}"
        if not self.sharding.is_fully_addressable:
            return f"ConcreteArray({about})"
        text = np.array2string(np.asarray(self), separator=", ", prefix="ConcreteArray(")
        return f"ConcreteArray({text}, {about})"


def _fixed(part: slice) -> slice:
    limits = part.start, part.stop, part.step
    return slice(*(None if x is None else operator.index(x) for x in limits))


tree.ARRAY_TYPES.update(dict.fromkeys(devices.JAX_ARRAYS, tree.ArrayType(("shape", "dtype"))))


def _ufunc_method(ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
    return (ufunc if method == "__call__" else getattr(ufunc, method))(*inputs, **options)


def _method(x: Any, name: str, /, *arguments: Any, **options: Any) -> Any:
    return getattr(x, name)(*arguments, **options)


def _apply(function: Any, /, *arguments: Any, **options: Any) -> Any:
    try:
        return _EAGER.call(function, arguments, options)
    except Exception as error:
        if within_compile():
            raise
        if not isinstance(error, TraceError):
            __tracebackhide__ = True
            raise for_user(error) from error.__cause__
    # What cannot be compiled, such as a shape that depends on the data, is done on the host.
    on_host = mapped(_readable, (arguments, options))
    result = function(*on_host[0], **on_host[1])
    is_view = isinstance(result, np.ndarray) and not result.flags.writeable
    return result if is_view else to_device(result)  # A write to a copy of a view would be lost.


def _readable(x: Any) -> Any:
    return np.asarray(x) if isinstance(x, ConcreteArray) else x


def _operator(name: str, form: str) -> Callable[..., Any]:
    function = divmod if name == "divmod" else getattr(operator, f"__{form.strip('r')}{name}__")
    return lambda *operands: _apply(function, *(operands[::-1] if form == "r" else operands))


operators.install(ConcreteArray, _operator)
for _convert in (bool, int, float, complex, operator.index, math.trunc):
    _on_host = functools.partialmethod(lambda x, convert: convert(x.on_host()), _convert)
    setattr(ConcreteArray, f"__{_convert.__name__}__", _on_host)


def to_device(x: Any, *, sharding: Any = None) -> Any:
    """A copy of a tree, with a `ConcreteArray` for each array and NumPy scalar.

    `sharding` is a jax sharding or device, or a container of those that follows the tree.
    """
    if within_compile():
        raise refusal("to_device cannot be called in a compiled function. Call it on the arguments")
    structure, leaves = tree.flatten(x)
    try:
        placements = tree.spread(structure, sharding, devices.is_placement, "the tree")
    except tree.Mismatch as mismatch:
        raise located(
            TypeError(f"sharding must be a jax sharding, or follow the tree: {mismatch}")
        ) from None

    def moved(number: int, leaf: Any) -> Any:
        if type(leaf) in (float, complex):
            return leaf
        kind = Kind.SCALAR if isinstance(leaf, np.generic) else Kind.ARRAY
        if isinstance(leaf, np.ndarray):
            require_plain(leaf)
        elif isinstance(leaf, ConcreteArray):
            leaf, kind = leaf.buffer, leaf.kind
        supported(leaf.dtype)
        return ConcreteArray(devices.upload(leaf, placements[number][0]), kind)

    return tree.rebuild(structure, [moved(number, leaf) for number, leaf in enumerate(leaves)])


def to_numpy(x: Any) -> Any:
    """A copy of a tree, with NumPy's arrays and scalars in place of those on devices."""

    def fetched(leaf: Any) -> Any:
        if isinstance(leaf, ConcreteArray):
            return leaf.on_host()
        return devices.download(leaf) if isinstance(leaf, devices.DeviceBuffer) else leaf

    return tree.map_leaves(fetched, x)
