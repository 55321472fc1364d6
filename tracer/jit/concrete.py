"""Arrays that live on a device. Outside `compile`, each operation on one is compiled by itself."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from zymase.ir.errors import TraceError
from zymase.ir.types import Array, DType, Shape, TensorType
from zymase.runtime import devices
from zymase.tracer.arrays import conversion, opaque, operators
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.arrays.layout import Strides
from zymase.tracer.arrays.views import Span, Step, Window
from zymase.tracer.objects import containers, tree
from zymase.tracer.state import guards
from zymase.tracer.state.trace import within_compile
from zymase.tracer.user_code import for_user, located, refusal

_ATTRIBUTES = {name for name in dir(np.ndarray) if not name.startswith("_")} - {"resize"}


class ConcreteArray:
    """A mutable array on a device, made by `to_device`. It can be used as a NumPy array is."""

    __slots__ = ("buffer", "kind", "__weakref__")

    def __init__(self, buffer: Any, kind: Kind = Kind.ARRAY) -> None:
        self.buffer, self.kind = buffer, kind

    @property
    def shape(self) -> Shape:
        shape: Shape = self.buffer.shape
        return shape

    @property
    def dtype(self) -> DType:
        dtype: DType = self.buffer.dtype
        return dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def sharding(self) -> Any:
        return self.buffer.sharding

    def zeros(self) -> ConcreteArray:
        """A new array of zeros with this one's type and sharding."""
        blank = devices.upload(np.zeros(self.shape, self.dtype), self.sharding)
        return ConcreteArray(blank, self.kind)

    def on_host(self) -> Any:
        data = devices.download(self.buffer)
        return data if self.kind is Kind.ARRAY else data[()]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """Read-only unless copied, since a write to it would not reach the device."""
        data = np.asarray(self.on_host(), dtype)
        data.flags.writeable = bool(copy)
        return data

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _apply(_ufunc_method, ufunc, method, *inputs, **options)

    def __array_function__(
        self, function: Any, types: Any, arguments: tuple[Any, ...], options: Mapping[str, Any]
    ) -> Any:
        if function in (np.shares_memory, np.may_share_memory):
            return function(*to_numpy(arguments), **options)
        return _apply(function, *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        if name not in _ATTRIBUTES:
            raise AttributeError(f"'ConcreteArray' object has no attribute {name!r}")
        if name in ("item", "tolist", "tobytes", "data"):
            return getattr(self.__array__(), name)
        if callable(getattr(np.ndarray, name)):
            return functools.partial(_apply, _method, self, name)
        return _apply(getattr, self, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_ATTRIBUTES]

    def __getitem__(self, key: Any) -> Any:
        if type(key) is slice and type(self) is ConcreteArray and self.ndim:
            rows = range(len(self))[key]
            if rows.step == 1 and 0 < len(rows) < len(self):  # A minibatch is spared a trace.
                window = Window(
                    (Span(rows.start, len(rows)), *(Span(0, n) for n in self.shape[1:]))
                )
                return DeviceView(self, Viewing((window,), TensorType(window.shape, self.dtype)))
        return _apply(operator.getitem, self, self._index(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        parts = self._index(key)
        if parts and all(type(part) in (int, slice) for part in parts):
            _apply(operator.setitem, self[key], ..., value)  # One program serves every offset.
        else:
            _apply(operator.setitem, self, parts, value)

    def _index(self, key: Any) -> tuple[Any, ...]:
        """An element is chosen at run time, so that one program serves all. A slice is not."""
        parts = key if isinstance(key, tuple) else (key,)
        if len(parts) == self.ndim and all(type(part) is int for part in parts):
            return tuple(map(np.int64, parts))
        return tuple(_fixed(part) if type(part) is slice else part for part in parts)

    def __len__(self) -> int:
        return len(np.broadcast_to(0, self.shape))

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, x: Any) -> bool:
        return bool(np.any(self == x))

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.on_host(), digits)

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (self.on_host(),)

    def __deepcopy__(self, memo: Any = None) -> Any:
        return self.copy()

    __copy__ = __deepcopy__

    def __format__(self, spec: str) -> str:
        return format(self.on_host(), spec)

    def __str__(self) -> str:
        return str(self.on_host())

    def __repr__(self) -> str:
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


class Viewing(NamedTuple):
    steps: tuple[Step, ...]
    type: TensorType
    layout: Strides | None = None
    writeable: bool = True


class DeviceView(ConcreteArray):
    """Holds no data: it is walked as its base, and is a view of that wherever it is used."""

    __slots__ = ("base", "viewing")

    def __init__(self, base: ConcreteArray, viewing: Viewing) -> None:
        self.base, self.viewing, self.kind = base, viewing, Kind.ARRAY

    @property
    def shape(self) -> Shape:
        return self.viewing.type.shape

    @property
    def dtype(self) -> DType:
        return self.viewing.type.dtype

    @property
    def sharding(self) -> Any:
        return self.base.sharding

    def on_host(self) -> Any:
        return self.copy().on_host()


def view_of(base: Any, viewing: Viewing) -> Any:
    """The same view of a device array, a traced array or a NumPy array."""
    if isinstance(base, ConcreteArray):
        return DeviceView(base, viewing) if viewing.steps else base
    if isinstance(base, TracedArray):
        view = base.viewed(None, viewing.type, viewing.layout)
        view.steps, view.writeable = (*base.steps, *viewing.steps), viewing.writeable
        return view
    return functools.reduce(lambda data, step: step.view(data), viewing.steps, np.asarray(base))


def _moved(viewing: Viewing, starts: Mapping[int, Any]) -> Viewing:
    """With its first step, which is a window, starting elsewhere along these axes."""
    if not starts:
        return viewing
    window, *rest = viewing.steps
    assert isinstance(window, Window)
    spans = (s._replace(start=starts.get(axis, s.start)) for axis, s in enumerate(window.spans))
    return viewing._replace(steps=(Window(tuple(spans)), *rest))


@dataclasses.dataclass(frozen=True)
class _Sliding:
    """Views that differ only in where they start along `axes` are equal, and share a trace."""

    axes: tuple[int, ...]
    at_zero: Viewing
    viewing: Viewing = dataclasses.field(compare=False)


class _ViewContainer(containers.Container):
    """The parts are the base and the starts. Along a sharded axis, the start is static."""

    def take_apart(self, x: Any) -> tuple[Hashable, Sequence[Any]]:
        first, shape, starts = x.viewing.steps[0], x.base.shape, {}
        if isinstance(first, Window):
            local = x.sharding.shard_shape(shape)
            for axis, span in enumerate(first.spans):
                if isinstance(span.start, int) and 0 < span.extent < shape[axis] == local[axis]:
                    starts[axis] = np.int64(span.start)
        keys = _Sliding(tuple(starts), _moved(x.viewing, dict.fromkeys(starts, 0)), x.viewing)
        return keys, [x.base, *starts.values()]

    def labels(self, keys: Any) -> list[str]:
        return [".base", *(f".start[{axis}]" for axis in keys.axes)]

    def make(self, keys: Any, parts: list[Any]) -> Any:
        base, *starts = parts
        if not isinstance(base, TracedArray):
            return view_of(base, keys.viewing)
        given = {axis: start.value for axis, start in zip(keys.axes, starts, strict=True)}
        return view_of(base, _moved(keys.viewing, given))


containers.SPECIAL[DeviceView] = _ViewContainer(DeviceView)
guards.DEVICE_ARRAYS.append(ConcreteArray)
tree.ARRAY_TYPES.extend([ConcreteArray, *devices.JAX_ARRAYS])


def _ufunc_method(ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
    return (ufunc if method == "__call__" else getattr(ufunc, method))(*inputs, **options)


def _method(x: Any, name: str, /, *arguments: Any, **options: Any) -> Any:
    return getattr(x, name)(*arguments, **options)


def _apply(function: Any, /, *arguments: Any, **options: Any) -> Any:
    from zymase.tracer.jit.compiled import EAGER  # Compiled functions take these arrays in turn.

    try:
        return EAGER.call(function, arguments, options)
    except Exception as error:
        if within_compile():
            raise
        if not isinstance(error, TraceError):
            __tracebackhide__ = True
            raise for_user(error) from error.__cause__
    # What cannot be compiled, such as a shape that depends on the data, is done on the host.
    on_host = opaque.mapped(_readable, (arguments, options))
    result = function(*on_host[0], **on_host[1])
    is_view = isinstance(result, np.ndarray) and not result.flags.writeable
    return result if is_view else to_device(result)  # A write to a copy of a view would be lost.


def _readable(x: Any) -> Any:
    return np.asarray(x) if isinstance(x, ConcreteArray) else x


def _install_operators() -> None:
    def method(name: str, reflected: bool = False) -> Any:
        function = divmod if name == "divmod" else getattr(operator, f"__{name}__")
        return lambda *operands: _apply(function, *(operands[::-1] if reflected else operands))

    for name in operators.ARITHMETIC | operators.COMPARISONS | operators.UNARY:
        setattr(ConcreteArray, f"__{name}__", method(name))
    for name in operators.ARITHMETIC:
        setattr(ConcreteArray, f"__r{name}__", method(name, reflected=True))
        if name != "divmod":
            setattr(ConcreteArray, f"__i{name}__", method(f"i{name}"))
    for convert in (bool, int, float, complex, operator.index, math.trunc):
        on_host = functools.partialmethod(lambda x, convert: convert(x.on_host()), convert)
        setattr(ConcreteArray, f"__{convert.__name__}__", on_host)


_install_operators()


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
            conversion.require_plain(leaf)
        elif isinstance(leaf, ConcreteArray):
            leaf, kind = leaf.buffer, leaf.kind
        conversion.supported(leaf.dtype)
        return ConcreteArray(devices.upload(leaf, placements[number][0]), kind)

    return tree.rebuild(structure, [moved(number, leaf) for number, leaf in enumerate(leaves)])


def to_numpy(x: Any) -> Any:
    """A copy of a tree, with NumPy's arrays and scalars in place of those on devices."""

    def fetched(leaf: Any) -> Any:
        if isinstance(leaf, ConcreteArray):
            return leaf.on_host()
        return devices.download(leaf) if isinstance(leaf, devices.DeviceBuffer) else leaf

    return tree.map_leaves(fetched, x)
