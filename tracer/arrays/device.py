"""The types of arrays that live on a device, and of views of them.

Operating on one means compiling, so their operations are added by `jit.concrete`.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from zymase.ir import DType, Shape, TensorType
from zymase.tracer.arrays.array import Kind, TracedArray
from zymase.tracer.arrays.layout import Strides
from zymase.tracer.arrays.views import Step, Window
from zymase.tracer.objects import containers, tree
from zymase.tracer.state import guards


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

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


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
guards.MUTABLE_ARRAYS.add(ConcreteArray)
tree.ARRAY_TYPES[ConcreteArray] = tree.ArrayType(("shape", "dtype", "kind"))
