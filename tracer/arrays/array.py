"""The array that traced code sees."""

from __future__ import annotations

import enum
import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from zymase.ir.core import Binding, Value
from zymase.ir.types import Array, DType, Shape, TensorType
from zymase.tracer.arrays import conversion, dispatch, indexing, layout, operators, views
from zymase.tracer.arrays.storage import Storage
from zymase.tracer.user_code import located


class Kind(enum.Enum):
    """What the same code would hold under plain NumPy."""

    ARRAY = "an ndarray"
    SCALAR = "a NumPy scalar"
    WEAK = "a Python number"


def as_kind(data: Array, kind: Kind) -> Any:
    """A copy of `data` as the user's own code would hold it."""
    own = np.array(data)
    return own if kind is Kind.ARRAY else own.item() if kind is Kind.WEAK else own[()]


PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}


if TYPE_CHECKING:

    def _operator(self: Any, *others: Any) -> Any: ...


class ArrayBase:
    """The protocols by which Python and NumPy hand an operation to the tracer."""

    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return dispatch.call(
            ufunc if method == "__call__" else getattr(ufunc, method), inputs, options
        )

    def __array_function__(
        self, function: Any, types: Any, arguments: tuple[Any, ...], options: Mapping[str, Any]
    ) -> Any:
        return dispatch.call(function, arguments, options)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return np

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """Read-only unless copied, since a write to it would not reach the traced array."""
        data = np.array(conversion.contents(self, "a plain ndarray"), dtype)
        data.flags.writeable = bool(copy)
        return data

    def __getattr__(self, name: str) -> Any:
        return dispatch.attribute(self, name)

    def __getitem__(self, key: Any) -> Any:
        return indexing.get_item(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        indexing.set_item(self, key, value)

    def __contains__(self, item: Any) -> bool:
        return bool(np.any(self == item))

    def __bool__(self) -> bool:
        return bool(conversion.contents(self, "a Python bool"))

    if TYPE_CHECKING:  # `operators.install` adds these.
        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _operator
        __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _operator
        __pow__ = __rpow__ = __matmul__ = __rmatmul__ = __abs__ = __invert__ = _operator
        __and__ = __rand__ = __or__ = __ror__ = __xor__ = __lshift__ = __rshift__ = _operator
        __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _operator

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy("K")


operators.install(ArrayBase)


def _assignable(name: str) -> Any:
    """An attribute that is a view, so that assigning to it writes to the array."""

    def write(self: ArrayBase, value: Any) -> None:
        dispatch.attribute(self, name)[...] = value

    return property(lambda self: dispatch.attribute(self, name), write)


class TracedArray(ArrayBase):
    """Stands for an array, a NumPy scalar or a Python number while a function is traced.

    It is a storage and the steps that lead from it to this view. `isinstance` takes it for what
    it stands for, so code in the tracer must test `isinstance(x, TracedArray)` first.
    """

    __slots__ = ("storage", "steps", "type", "kind", "layout", "writeable", "owner")

    def __init__(
        self, value: Value, kind: Kind = Kind.ARRAY, strides: layout.Strides | None = None
    ) -> None:
        self.storage = Storage(value)
        self.steps: tuple[views.Step, ...] = ()
        self.type = value.type
        self.kind = kind
        self.layout = layout.unless_c_order(value.shape, strides)
        """The strides, or None for C order."""
        self.writeable = True
        self.owner: TracedArray | None = None
        """For a view, the array that was made with the storage."""

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        if self.kind is Kind.WEAK:
            return PYTHON_TYPES[self.dtype.kind]
        return np.ndarray if self.kind is Kind.ARRAY else self.dtype.type

    # Reading, writing and viewing

    @property
    def value(self) -> Value:
        """What the array holds at this point of the trace."""
        return views.read_through(self.storage.read(), self.steps)

    def write(self, new: Value) -> None:
        """Overwrite all of this view with a value of its type."""
        if not self.writeable:
            raise located(ValueError("assignment destination is read-only"))
        self.storage.write(views.write_through(self.storage.read(), self.steps, new))

    def viewed(
        self, step: views.Step | None, type: TensorType, strides: layout.Strides | None
    ) -> TracedArray:
        """A view of this array. Scalars cannot change, so a view of one is of a copy."""
        source = self if self.kind is Kind.ARRAY else TracedArray(self.value)
        view = object.__new__(TracedArray)
        view.storage, view.type, view.kind = source.storage, type, Kind.ARRAY
        view.steps = views.extended(source.steps, self.shape, step) if step else source.steps
        view.layout = layout.unless_c_order(type.shape, strides)
        view.writeable = source.writeable
        view.owner = source if source.owner is None else source.owner
        return view

    def binding(self) -> Binding:
        return self.value.binding

    @property
    def element_strides(self) -> layout.Strides:
        return self.layout or layout.packed(self.shape)

    @property
    def is_fortran(self) -> bool:
        return layout.is_c_order(self.shape[::-1], self.element_strides[::-1])

    # What is known while tracing

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        conversion.reshape_in_place(self, shape)

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.type.shape)

    @property
    def size(self) -> int:
        return math.prod(self.type.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(self.shape[0]))

    real = _assignable("real")
    imag = _assignable("imag")
    flat = _assignable("flat")

    def __repr__(self) -> str:
        return f"TracedArray({self.dtype}[{', '.join(map(str, self.shape))}])"

    # Conversions that need the contents

    def _as(self, convert: Callable[[Any], Any], what: str) -> Any:
        return convert(conversion.contents(self, what))

    def __index__(self) -> int:
        if self.dtype.kind not in "iu" and (self.kind, self.dtype.kind) != (Kind.WEAK, "b"):
            raise TypeError(f"a value of dtype {self.dtype} cannot be interpreted as an integer")
        return operator.index(conversion.contents(self, "a Python int"))

    __int__ = functools.partialmethod(_as, int, "a Python int")
    __float__ = functools.partialmethod(_as, float, "a Python float")
    __complex__ = functools.partialmethod(_as, complex, "a Python complex")

    def __str__(self) -> str:
        return conversion.text(self, "")

    def __format__(self, spec: str) -> str:
        return conversion.text(self, spec)

    def __hash__(self) -> int:
        if self.kind is Kind.ARRAY:
            raise TypeError("unhashable type: 'numpy.ndarray'")
        return hash(conversion.contents(self, "a dictionary key"))


def result(value: Value, strides: layout.Strides | None = None) -> TracedArray:
    """What a NumPy function returns: a new array, or a scalar if there are no axes."""
    return TracedArray(value, Kind.ARRAY if value.shape else Kind.SCALAR, strides)
