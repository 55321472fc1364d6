"""Stand-ins for a list whose length differs from trip to trip, or from call to call."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NoReturn

from zymase.ir import Binding, Value
from zymase.tracer.arrays import conversion
from zymase.tracer.python.control.forms import Undefined
from zymase.tracer.state.bounds import affine
from zymase.tracer.state.trace import current_region
from zymase.tracer.user_code import refusal


class AppendOnlyList:
    def __init__(self, items: list[Any]) -> None:
        self.items = items

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return list

    def append(self, item: Any) -> None:
        current_region().append(self.items, item)

    def extend(self, items: Iterable[Any]) -> None:
        for item in list(items):
            self.append(item)

    def _refuse(self, *_: Any) -> NoReturn:
        raise refusal("the loop appends to a list, and reads more of it than its last few items")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(list, name):
            raise AttributeError(name)
        self._refuse()

    def __getitem__(self, key: Any) -> Any:
        self._refuse()

    __len__ = __iter__ = __setitem__ = __delitem__ = __add__ = __eq__ = __hash__ = _refuse


class GrowingList(AppendOnlyList):
    """A list that a rolled loop appends to. The body may also read its last few items."""

    def __init__(self, items: list[Any], length: int) -> None:
        super().__init__(items)
        self._first = items[:length]
        self.length = length
        """At the start of the loop."""
        self.per_trip = 0
        self.has_been_read = False
        self.look_back = 0
        """How many items from before the trip have been read."""
        self.trip: Value | None = None

    def appended(self) -> list[Any]:
        """What this trip has appended. With an item that only some trips append, none is last."""
        new = self.items[self.length :]
        if self.has_been_read and any(type(item) is Undefined for item in new):
            self._refuse()
        return new

    def __getitem__(self, key: Any) -> Any:
        """`items[-1]`, or `items[i]` where `i` keeps step with the length."""
        if conversion.binding(key) == Binding.CONSTANT and not isinstance(key, slice):
            position = conversion.integer(key)
            if 0 <= position < self.length:
                return self._first[position]
            position = position + len(self.items) if position < 0 else -1
        elif conversion.is_traced(key) and not key.ndim and self.trip is not None:
            form = affine(conversion.value_of(key)) - affine(self.trip) * self.per_trip
            position = -1 if form.terms else form.offset
        else:
            self._refuse()
        if not 0 <= position < len(self.items):
            self._refuse()
        self.has_been_read = True
        self.look_back = max(self.look_back, self.length - position)
        return self.items[position]
