"""Hooks for reading and assigning names, attributes and items."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import Binding
from zymase.tracer.arrays import conversion, dispatch, opaque
from zymase.tracer.objects.places import (
    UNSET,
    Attribute,
    Element,
    Entry,
    Item,
    Whole,
    attribute_place,
)
from zymase.tracer.private import cpython
from zymase.tracer.python import calls
from zymase.tracer.python.calls import class_member, user_method
from zymase.tracer.python.control import branches, forms, iteration
from zymase.tracer.python.values import load
from zymase.tracer.state.trace import active_region, current_region
from zymase.tracer.user_code import is_library


class Attributes:
    """`Attributes(x)[name]` is `x.name`."""

    __slots__ = ("_owner",)

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, name: str) -> Any:
        owner, region = self._owner, active_region.get()
        if region is None or conversion.is_traced(owner):
            return getattr(owner, name)
        guards = region.trace.guards
        if isinstance(owner, types.ModuleType):
            if not is_library(owner.__name__):
                guards.watch(Entry(vars(owner), name))
        elif isinstance(owner, type):
            class_member(region, owner, name)
        elif type(owner) is super:
            class_member(region, cpython.class_after(owner), name)
        else:
            member = class_member(region, type(owner), name)
            if type(member) is property and member.fget:
                return load(calls.call(member.fget, owner))
            if name == "__dict__":
                guards.watch_object(owner)
            if guards.is_outside(owner) and _is_data(owner, name, member):
                guards.watch(attribute_place(owner, name))
            if type(member) is functools.cached_property:
                _fill_cache(owner, name, member.func)
            if member is UNSET and name not in getattr(owner, "__dict__", ()):
                if fallback := user_method(owner, "__getattr__"):
                    return load(fallback(name))
        return load(getattr(owner, name))

    def __setitem__(self, name: str, value: Any) -> None:
        owner, region = self._owner, active_region.get()
        if region is not None and not conversion.is_traced(owner):
            member = class_member(region, type(owner), name)
            if type(member) is property and member.fset:
                calls.call(member.fset, owner, value)
                return
            if isinstance(owner, type):
                region.trace.guards.note(owner, Attribute(owner, name))
            if method := user_method(owner, "__setattr__"):
                method(name, value)
                return
            is_item = getattr(type(owner).__setattr__, "__name__", "") == "__setitem__"
            region.will_write(Item(owner, name) if is_item else attribute_place(owner, name), owner)
        setattr(owner, name, value)

    def __delitem__(self, name: str) -> None:
        if region := active_region.get():
            region.will_write(attribute_place(self._owner, name), self._owner)
        delattr(self._owner, name)


def _fill_cache(owner: Any, name: str, compute: Callable[[Any], Any]) -> None:
    place = Entry(vars(owner), name)
    if (kept := place.get()) is UNSET:
        kept = calls.call(compute, owner)
    elif type(kept) is forms.Undefined and not kept.problem:
        kept = branches.choose(kept.holds, lambda: kept.value, lambda: calls.call(compute, owner))
    else:
        return
    current_region().assign(place, kept)


def _is_data(owner: Any, name: str, member: Any) -> bool:
    if type(member) is types.MemberDescriptorType:
        return not is_library(type(owner).__module__)
    return isinstance(getattr(owner, "__dict__", None), dict) and not name.startswith("__")


class Items:
    """`Items(x)[key]` is `x[key]`."""

    __slots__ = ("_owner",)

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, key: Any) -> Any:
        owner, region = self._owner, active_region.get()
        if region is None or conversion.is_traced(owner):
            return owner[key]
        if method := user_method(owner, "__getitem__"):
            return load(method(key))
        if type(owner) in (list, tuple, range) and conversion.is_traced(key):
            if key.binding() != Binding.CONSTANT:
                return iteration.pick(owner, key)
        elif owner is np.r_ or owner is np.c_:
            return _stacked_pieces(owner, key)
        elif type(owner).__module__.startswith("numpy") and owner is not np.s_:
            return opaque.call_with_contents(owner.__getitem__, (key,), {})
        elif type(owner) is dict and "__builtins__" in owner:  # It came from `globals()`.
            region.trace.guards.watch(Entry(owner, key))
        elif isinstance(owner, dict) and hasattr(owner, "__missing__") and key not in owner:
            region.will_write(Item(owner, key))
        return load(owner[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        if method := user_method(self._owner, "__setitem__"):
            method(key, value)
        else:
            key = self._announce(key)
            self._owner[key] = value

    def __delitem__(self, key: Any) -> None:
        if isinstance(self._owner, list) and (region := active_region.get()):
            region.will_write(Whole(self._owner))
        del self._owner[self._announce(key)]

    def _announce(self, key: Any) -> Any:
        owner, region = self._owner, active_region.get()
        if region is None or conversion.is_traced(owner):
            return key
        key = conversion.contents(key, f"an index into a {type(owner).__name__}")
        if isinstance(owner, dict):
            region.will_write(Item(owner, key))
        elif isinstance(owner, list) and not isinstance(key, slice):
            region.will_write(Element(owner, range(len(owner))[key]))
        elif isinstance(owner, list):
            region.will_write(Whole(owner))
        else:
            region.will_act(f"assigning to an item of a {type(owner).__name__}")
        return key


def _stacked_pieces(maker: Any, key: Any) -> Any:
    """`np.r_[...]` and `np.c_[...]`."""
    pieces = key if isinstance(key, tuple) else (key,)
    if not conversion.holds_traced(pieces) or any(isinstance(piece, str) for piece in pieces):
        return opaque.call_with_contents(maker.__getitem__, (key,), {})
    parts = [
        opaque.call_with_contents(np.r_.__getitem__, (x,), {}) if isinstance(x, slice) else x
        for x in pieces
    ]
    arrays = [x if conversion.is_traced(x) else conversion.asarray(x) for x in parts]
    dtype = dispatch.call(np.result_type, tuple(arrays), {})
    arrays = [x.astype(dtype) for x in arrays]
    return np.hstack(arrays) if maker is np.r_ else np.column_stack(arrays)
