"""The run-time inputs of a trace: its arguments' arrays, and the arrays that it captures."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from zymase.ir import Array, Binding, TensorType, Value
from zymase.ir.remarks import remark
from zymase.ir.types import ELEMENT_NAMES
from zymase.tracer.arrays.array import Kind, Storage, TracedArray
from zymase.tracer.arrays.constants import (
    from_constant,
    is_weak,
    require_plain,
    strides_of,
    supported,
)
from zymase.tracer.arrays.device import ConcreteArray, DeviceView, view_of
from zymase.tracer.arrays.overlap import Overlap
from zymase.tracer.objects.containers import kind_of
from zymase.tracer.objects.generators import GLOBAL_GENERATORS, is_generator, stream_of, words_of
from zymase.tracer.objects.places import Element, Place, Remembered
from zymase.tracer.state.guards import Captured
from zymase.tracer.state.trace import Region, current_region, current_trace, is_visible
from zymase.tracer.user_code import user_location


class Inputs:
    """Inputs are numbered: the arguments' leaves, the spans of overlaps, then what is captured."""

    def __init__(self, root: Region, leaves: Sequence[Any], overlaps: Sequence[Overlap]) -> None:
        self._root = root
        self._data: list[Any] = []
        self._numbers: dict[Value, int] = {}
        self._followed: dict[int, tuple[Array, TracedArray]] = {}
        self._wholes: dict[int, tuple[Any, Any]] = {}
        self._first: dict[int, Value] = {}
        self._baked: dict[int, weakref.ref[Array]] = {}
        self.arrays: list[TracedArray] = []
        self.parameters: list[Value] = []
        self.captured: list[Captured] = []
        self.pinned: dict[int, Any] = {}
        """The Python numbers among the arguments that the trace is specialised on."""
        self.copies: dict[int, Any] = {}
        """By the identity of each object among the arguments, the copy that the function sees."""
        self.ragged: dict[int, Any] = {}
        """By identity, the arguments that have been padded."""
        self.has_integers = any(type(x) is int for x in leaves)
        self.generators: dict[int, Any] = {}
        """By number, the inputs that are random generators. The program gets their states."""
        self._states: dict[int, tuple[Any, TracedArray]] = {}
        for leaf in leaves:
            self._add(leaf, Binding.ON_DEMAND if is_weak(leaf) else Binding.RUN_TIME)
        for overlap in overlaps:
            span = self._add(overlap.span(leaves), Binding.RUN_TIME)
            for n, step in overlap.members:
                self.arrays[n] = span.viewed(step, self.arrays[n].type, step.strides)
        self._first_captured = len(self.arrays)

    def _add(self, data: Any, binding: Binding) -> TracedArray:
        if is_generator(data):
            self.generators[len(self.arrays)] = data
            array = self._add(words_of(data), binding)
            return self._states.setdefault(stream_of(data), (data, array))[1]
        kind = Kind.WEAK if is_weak(data) else Kind.ARRAY
        kind = Kind.SCALAR if isinstance(data, np.generic) else kind
        kind = data.kind if type(data) is ConcreteArray else kind
        strides = None
        if isinstance(data, np.ndarray):
            require_plain(data)
            strides = strides_of(data)
        dtype = supported(getattr(data, "dtype", type(data)), data)
        parameter = self._root.parameter(TensorType(getattr(data, "shape", ()), dtype), binding)
        array = TracedArray(parameter, kind, strides)
        array.storage.birthplace = self._root
        self._numbers[parameter] = len(self.arrays)
        self._data.append(data)
        self.parameters.append(parameter)
        self.arrays.append(array)
        return array

    def position(self, array: TracedArray) -> int | None:
        return next((n for n, each in enumerate(self.arrays) if each is array), None)

    def owners(self) -> dict[Storage, int]:
        """The input behind each storage. For overlapping arguments, that is their span."""
        return {array.storage: n for n, array in enumerate(self.arrays)}

    def follows(self, data: Array) -> bool:
        """Whether the trace keeps track of writes to this real array."""
        return id(data) in self._followed

    def has_written(self, data: Array) -> bool:
        """Whether traced code has changed this real array or generator, which does not show it."""
        if not isinstance(data, np.ndarray) and stream_of(data) in self._states:
            source, state = self._states[stream_of(data)]
            held = state.storage.held
            is_start = held.constant is not None and (held.constant == words_of(source)).all()
            return not (is_start or self.is_parameter(held))
        return (
            self.follows(data)
            and self._followed[id(data)][1].storage.held is not self._first[id(data)]
        )

    def adopt(self, data: Array) -> TracedArray:
        """A real array that turns up in an operation. Untraced code may still change it."""
        if self.follows(data) or id(data) in self._root.trace.guards.captured:
            return self.follow(data)
        self._remember(data)
        return from_constant(data)

    def follow(self, data: Array, is_new: bool = False) -> TracedArray:
        """The one traced array that stands for a real one from now on."""
        if not self.follows(data):
            captured = self._root.trace.guards.captured.get(id(data))
            if captured is None:
                self._remember(data)
                array = from_constant(data)
                array.writeable = data.flags.writeable
                array.storage.birthplace = array.storage.birthplace if is_new else self._root
            else:
                array = self._add(data, Binding.ON_DEMAND)
                self.captured.append(captured)
            self._followed[id(data)], self._first[id(data)] = (data, array), array.storage.held
        return self._followed[id(data)][1]

    def follow_whole(self, data: Any, is_new: bool = False) -> Any:
        """What stands for any real array: a traced one, one made of those, or the array itself."""
        if type(data) in (np.ndarray, np.memmap) and data.dtype.newbyteorder("=") in ELEMENT_NAMES:
            return self.follow(data, is_new)
        if id(data) not in self._wholes:
            if (kind := kind_of(data)) is None or kind.follow is None:
                self._root.trace.guards.pin(data)
                return self.copies.get(id(data), data)
            self._wholes[id(data)] = data, kind.follow(data, is_new)
        return self._wholes[id(data)][1]

    def follow_part(self, whole: Any, take: Callable[[Any], Array], is_new: bool) -> Any:
        """What stands for a view of an array that is not one block of numbers."""
        part, guards = take(whole), self._root.trace.guards
        if guards.is_outside(whole):
            guards.note(part, Remembered(take, ((whole,), ())))
        return self.follow_whole(part, is_new)

    def follow_device(self, x: Any) -> Any:
        """A device array that the function reached without being passed it."""
        if type(x) is DeviceView:
            return view_of(self.follow_device(x.base), x.viewing)
        if not self.follows(x):
            captured = Captured(x, Element((x,), 0))
            self.captured.append(self._root.trace.guards.captured.get(id(x), captured))
            self._followed[id(x)] = x, self._add(x, Binding.RUN_TIME)
        return self._followed[id(x)][1]

    def state_of(self, source: Any) -> TracedArray:
        """The array that holds a generator's state. An older generator is an input."""
        if stream_of(source) not in self._states:
            captured = self._root.trace.guards.captured.get(id(source))
            if captured or any(source is each for each in GLOBAL_GENERATORS):
                self.captured.append(captured or Captured(source, Element((source,), 0)))
                return self._add(source, Binding.RUN_TIME)
            state = from_constant(words_of(source))
            homes = (each for each in current_region().lineage() if each.owns(source))
            state.storage.birthplace = next(homes, self._root)
            self._states[stream_of(source)] = source, state
        return self._states[stream_of(source)][1]

    def states(self) -> list[TracedArray]:
        """Those of the generators that have been drawn from so far."""
        return [state for _, state in self._states.values() if is_visible(state.storage.held)]

    def follow_number(self, place: Place) -> TracedArray:
        """An input for the number that `place` holds at each call."""
        self.captured.append(captured := Captured(place.get(), place))
        self._root.trace.guards.require(captured.holds, place)
        return self._add(place.get(), Binding.ON_DEMAND)

    def _remember(self, data: Array) -> None:
        while isinstance(data.base, np.ndarray):
            data = data.base
        self._baked[id(data)] = weakref.ref(data)

    def is_parameter(self, value: Value) -> bool:
        return value in self._numbers

    def contents(self, parameter: Value) -> Array:
        """What an input holds on this call."""
        return np.asarray(self._data[self._numbers[parameter]], parameter.dtype)

    def specialize(self, parameter: Value) -> Array:
        """The contents of an input, on which the trace now depends."""
        number = self._numbers[parameter]
        data = self._data[number]
        what = f"the value {data}" if np.ndim(data) == 0 else f"an array of shape {np.shape(data)}"
        advice = "Another value traces again. Keep it out of shapes, keys and text if it changes"
        remark(f"input {number}", f"the trace is specialised on {what}", advice, user_location())
        if number >= self._first_captured:
            self.captured[number - self._first_captured].pin(self._data[number])
        else:
            self.pinned[number] = self._data[number]
        return self.contents(parameter)

    def _pin_shared_generators(self) -> None:
        """One that is reached in two ways was traced as one, and must then be that very one."""
        guards, streams = self._root.trace.guards, list(map(stream_of, self.generators.values()))
        for number, source in self.generators.items():
            is_global = any(source is each for each in GLOBAL_GENERATORS)
            captured = guards.captured.get(id(source))
            if number < self._first_captured:
                if not (captured or is_global or streams.count(stream_of(source)) > 1):
                    continue
                self.pinned[number] = source
            if captured and (is_global or number < self._first_captured):
                guards.require(lambda x=captured, y=source: x.fetch() is y, captured.places[0])  # type: ignore[misc]

    def finish(self) -> None:
        """An array that went into the program as a constant and still lives could be changed."""
        self._pin_shared_generators()
        self._wholes, self.ragged = {}, {}
        self._followed, self._first, self._data, self.copies, self._states = {}, {}, [], {}, {}
        for reference in self._baked.values():
            if (data := reference()) is not None:
                unchanged = functools.partial(_unchanged, reference, np.asarray(data).tobytes())
                self._root.trace.guards.require(unchanged, "an array that the function reads")


def _unchanged(reference: weakref.ref[Array], contents: bytes) -> bool:
    data = reference()
    return data is None or np.asarray(data).tobytes() == contents


def current_inputs() -> Inputs:
    return cast(Inputs, current_trace().inputs)
