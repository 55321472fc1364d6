"""What arrays say about themselves, their memory and their elements."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from zymase.ir import Binding, DType, inverse
from zymase.tracer.arrays import layout, views
from zymase.tracer.arrays.array import PYTHON_TYPES, ArrayBase, Kind, TracedArray
from zymase.tracer.arrays.conversion import asarray, integers, value_of
from zymase.tracer.arrays.dispatch import implements, provides
from zymase.tracer.arrays.inputs import current_inputs
from zymase.tracer.arrays.ragged.array import lifted
from zymase.tracer.library.numpy import shapes
from zymase.tracer.library.numpy.creation import zeros
from zymase.tracer.library.numpy.operands import require, require_host, stand_in
from zymase.tracer.objects.places import Attribute
from zymase.tracer.state.trace import current_region
from zymase.tracer.user_code import refusal

provides("itemsize")(lambda x: x.dtype.itemsize)
provides("nbytes")(lambda x: x.size * x.dtype.itemsize)


@provides("strides")
def _strides(x: Any) -> tuple[int, ...]:
    asarray(x).require_one_order()
    return tuple(n * x.dtype.itemsize for n in asarray(x).element_strides)


provides("device")(lambda x: "cpu")


@implements(method="to_device")
def to_device(x: Any, device: Any, /, *, stream: None = None) -> Any:
    require_host(device)
    return x


def _is_the_callers(x: TracedArray) -> bool:
    return x.storage in current_inputs().owners()


@provides("base")
def base(x: TracedArray) -> TracedArray | None:
    if x.kind is Kind.ARRAY and _is_the_callers(x):
        raise refusal(
            "which array owns the memory of an argument is not known while compiling. "
            "Ask outside the compiled function, or use np.shares_memory"
        )
    return x.owner


class Flags:
    """`x.flags`."""

    _KEYS = {"C": "contiguous", "F": "fortran", "W": "writeable", "O": "owndata", "A": "aligned"}
    aligned = True

    def __init__(self, array: TracedArray) -> None:
        self._array = array = lifted(array).padded
        array.require_one_order()
        self.c_contiguous = self.contiguous = array.layout is None
        self.f_contiguous = self.fortran = array.is_fortran
        self.fnc = self.f_contiguous and not self.c_contiguous
        self.forc = self.f_contiguous or self.c_contiguous

    @property
    def owndata(self) -> bool:
        return base(self._array) is None

    @property
    def writeable(self) -> bool:
        return self._array.writeable is not False

    @writeable.setter
    def writeable(self, allowed: bool) -> None:
        x = self._array
        if allowed == x.writeable:
            return
        if (allowed and x.owner is not None) or (x.owner is None and _is_the_callers(x)):
            raise refusal("this array's flags cannot be changed here. Change those of a `.copy()`")
        current_region().assign(Attribute(x, "writeable"), bool(allowed))

    def __getitem__(self, key: str) -> Any:
        return getattr(self, self._KEYS.get(key, key.lower()))

    def __setitem__(self, key: str, value: bool) -> None:
        setattr(self, self._KEYS.get(key, key.lower()), value)


provides("flags")(Flags)


@implements(method="setflags")
def setflags(x: TracedArray, write: bool | None = None) -> None:
    if write is not None:
        Flags(x).writeable = write


class Flat(ArrayBase):
    """`x.flat`: the elements in C order, whatever the layout."""

    __slots__ = ("base", "index", "shape", "_vector")
    ndim = 1

    def __init__(self, x: TracedArray) -> None:
        self.base, self.index, self.shape = x, 0, (x.size,)
        self._vector = x.viewed(views.Reshaped((x.size,)), x.type.with_shape([x.size]), None)

    def with_static_shape(self) -> TracedArray:
        return self._vector if self.base.layout is None else self.copy()

    def copy(self) -> TracedArray:
        return TracedArray(self._vector.value)

    def binding(self) -> Binding:
        return self._vector.binding()

    @property
    def dtype(self) -> DType:
        return self.base.dtype

    @property
    def coords(self) -> tuple[int, ...]:
        strides = layout.packed(self.base.shape)
        return tuple(
            self.index // max(s, 1) % max(n, 1)
            for s, n in zip(strides, self.base.shape, strict=True)
        )

    def __len__(self) -> int:
        return self._vector.size

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if self.index == len(self):
            raise StopIteration
        current_region().assign(Attribute(self, "index"), self.index + 1)
        return self._vector[self.index - 1]

    def __getitem__(self, key: Any) -> Any:
        return self._vector[key].copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        """The values are repeated as needed, rather than broadcast."""
        values = TracedArray(value_of(value, self._vector.dtype))
        if values.size == 1:
            self._vector[key] = values.reshape(())
        elif values.size:
            self._vector[key] = np.resize(values, self._vector[key].shape)


provides("flat")(lambda x: Flat(asarray(x)))


@implements(method="resize")
def resize(x: TracedArray, *new_shape: Any, refcheck: bool = True) -> None:
    shape = integers(new_shape[0] if len(new_shape) == 1 else new_shape)
    if math.prod(shape) == x.size and not x.layout:
        x.shape = shape  # type: ignore[misc]
        return
    if x.owner is not None:
        raise ValueError("cannot resize this array: it does not own its data")
    if x.layout or x.storage.birthplace is not current_region() or _is_the_callers(x):
        raise refusal("this array cannot be resized in place here. Use np.resize or np.pad")
    resized = zeros(shape, x.dtype)
    resized.flat[: x.size] = x.flat[: resized.size]
    x.storage, x.type = resized.storage, resized.type


@implements(method="item")
def item(x: Any, *place: Any) -> TracedArray:
    if not place and x.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    key = place[0] if len(place) == 1 else place or 0
    element = x[key] if isinstance(key, tuple) else x.flat[key]
    if element.ndim:
        raise ValueError("incorrect number of indices for array")
    if x.dtype == np.uint64:
        require(element < 2**63, OverflowError, "a Python integer in compiled code has 63 bits")
    python_type = PYTHON_TYPES.get(x.dtype.kind, int)
    return TracedArray(value_of(element, np.dtype(python_type)), Kind.WEAK)


@implements(method="tolist")
def tolist(x: Any) -> Any:
    return [tolist(row) for row in x] if x.ndim else item(x)


@implements(np.float64.is_integer, method="is_integer")
def is_integer(x: Any) -> Any:
    if x.kind is Kind.ARRAY or x.dtype.kind == "c":
        raise AttributeError(f"{x.__class__.__name__!r} object has no attribute 'is_integer'")
    return item(np.isfinite(x) & (np.floor(x) == x))


def _by_types_alone(function: Callable[..., Any]) -> None:
    @implements(function)
    def ask(*arguments: Any, **options: Any) -> Any:
        named = {name: stand_in(x) for name, x in options.items()}
        return function(*map(stand_in, arguments), **named)


for _name in "result_type can_cast common_type iscomplexobj isrealobj finfo iinfo".split():
    _by_types_alone(getattr(np, _name))


@implements(np.broadcast)
class Broadcast:
    """`np.broadcast(a, b)`."""

    def __init__(self, *arrays: Any) -> None:
        self._arrays = shapes.broadcast_arrays(*arrays)
        self.shape, self.size = self._arrays[0].shape, self._arrays[0].size
        self.numiter = len(arrays)
        self.ndim = self.nd = len(self.shape)

    def __iter__(self) -> Iterator[Any]:
        return zip(*(x.flat for x in self._arrays), strict=True)


def _asking_about_memory(function: Callable[..., bool]) -> None:
    @implements(function)
    def shares(a: Any, b: Any, /, max_work: Any = None) -> bool:
        x, y = (current_inputs().follow(z) if type(z) is np.ndarray else asarray(z) for z in (a, b))
        if x.kind is not Kind.ARRAY or y.kind is not Kind.ARRAY:
            return False
        is_open = any(z.storage.aliases or any(s.operands for s in z.steps) for z in (x, y))
        if is_open or (x.storage is not y.storage and _is_the_callers(x) and _is_the_callers(y)):
            raise refusal(
                "whether these arrays share memory is known only at run time. "
                "Ask outside the compiled function, or work on a `.copy()`"
            )
        if x.storage is not y.storage:
            return False
        owner = x if x.owner is None else x.owner
        order = layout.axis_order(owner.element_strides) if not owner.steps else [0]
        held = x.storage.held
        memory = np.empty([held.shape[n] for n in order], held.dtype).transpose(inverse(order))
        return function(*(reduce(lambda v, step: step.view(v), z.steps, memory) for z in (x, y)))


_asking_about_memory(np.shares_memory)
_asking_about_memory(np.may_share_memory)
