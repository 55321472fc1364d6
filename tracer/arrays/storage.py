"""The memory that an array and its views share. Writing to it rebinds it to a new SSA value."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from zymase.ir import ops
from zymase.ir.core import Value
from zymase.tracer.arrays.views import read_through, write_through
from zymase.tracer.objects.places import Place
from zymase.tracer.state.trace import active_region, current_region, is_visible, leak
from zymase.tracer.user_code import refusal

if TYPE_CHECKING:
    from zymase.tracer.arrays.array import TracedArray


class Alias(NamedTuple):
    """After `y = a if test else b`, the storage of `y` is `a` where the test held."""

    condition: Value | None
    """None if the two may share memory in a way that cannot be followed."""
    array: TracedArray
    """A view of the other storage's own memory: aliases are never followed further."""
    seen: Value
    first: Value
    """What the other storage and this one held when this one was made."""


class Storage:
    __slots__ = ("held", "birthplace", "aliases", "reads")

    def __init__(self, value: Value) -> None:
        self.held = value
        self.birthplace = active_region.get()
        self.aliases: tuple[Alias, ...] = ()
        self.reads = 0

    def read(self) -> Value:
        value = self._own()
        for condition, array, seen, first in self.aliases:
            theirs = array.storage._own()
            if condition is None:
                if theirs is not seen:
                    raise _uncertain_alias()
            elif theirs is not seen or self.held is not first:
                value = ops.select(condition, read_through(theirs, array.steps), value)
        return value

    def write(self, value: Value) -> None:
        region = current_region()
        region.assign(Contents(self), value)
        for condition, array, *_ in self.aliases:
            if condition is None:
                raise _uncertain_alias()
            theirs = array.storage._own()
            chosen = ops.select(condition, value, read_through(theirs, array.steps))
            region.assign(Contents(array.storage), write_through(theirs, array.steps, chosen))

    def _own(self) -> Value:
        self.reads += 1
        if not is_visible(self.held):
            raise leak()
        return self.held


class Contents(Place):
    owner: Storage

    def get(self) -> Value:
        return self.owner.held

    def set(self, value: Value) -> None:
        self.owner.held = value

    def __str__(self) -> str:
        return "an array"


def _uncertain_alias() -> Exception:
    return refusal(
        "an array was written to in place, and whether it shares memory with another depends on "
        "a traced branch or loop. Where the name is bound in that branch or loop, bind a `.copy()`"
    )
