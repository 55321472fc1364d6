"""Hooks for reading and assigning names, attributes and items."""

from __future__ import annotations

import collections
import enum
import functools
import operator
import threading
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import Binding
from zymase.tracer.arrays import conversion, dispatch, doubts, opaque, registry
from zymase.tracer.arrays.array import Composite
from zymase.tracer.arrays.registry import Use, package_of
from zymase.tracer.objects.containers import is_transparent
from zymase.tracer.objects.contents import is_fixed, is_opaque
from zymase.tracer.objects.places import (
    UNSET,
    Attribute,
    Element,
    Entry,
    Item,
    Order,
    Whole,
    attribute_place,
)
from zymase.tracer.objects.tree import is_objects
from zymase.tracer.objects.wrappers import Wrapper
from zymase.tracer.private import cpython
from zymase.tracer.python import calls, text
from zymase.tracer.python.calls import class_member, user_method
from zymase.tracer.python.control import branches, forms, iteration
from zymase.tracer.python.values import load
from zymase.tracer.state.exposure import comparing, touching
from zymase.tracer.state.trace import Region, active_region, current_region
from zymase.tracer.user_code import is_library

_ONLY_BINDS = (
    *(types.FunctionType, staticmethod, classmethod, functools.partialmethod),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType),
    *(functools.cached_property, type(functools.cache(len)), Wrapper),
)


_PROTOCOLS: dict[str, Callable[[Any], Any]] = {
    "__array__": lambda x: functools.partial(calls.call, np.asarray, x),
    "__array_wrap__": lambda x: lambda y, *_, **__: y,
    "__array_priority__": lambda x: 0.0,
    "__array_interface__": lambda x: conversion.asarray(x).interface(),
}
"""What rewritten code gets for these attributes of an array. NumPy itself must not see them."""


class Attributes:
    """`Attributes(x)[name]` is `x.name`."""

    __slots__ = ("_owner",)

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, name: str) -> Any:
        owner, region = self._owner, active_region.get()
        if issubclass(type(owner), Composite):
            return load(owner.attribute(name))
        if region is None or conversion.is_traced(owner):
            doubts.require_certain([owner])
            if region and name in _PROTOCOLS:
                return _PROTOCOLS[name](owner)
            return getattr(owner, name)
        if isinstance(owner, types.ModuleType):
            return _of_module(region, owner, name)
        if type(owner) is super:
            instance, classes = cpython.behind_super(owner)
            if issubclass(type(instance), Composite):
                return load(instance.attribute(name, classes))
            read = _reader(class_member(region, classes, name), instance)
        elif isinstance(owner, type):
            member = class_member(region, owner, name)
            if name == "__dict__":
                _watch_namespace(region, owner)
            read = user_method(member, "__get__")
            read = read and functools.partial(read, None, owner)
            if member is UNSET:
                read = _reader(class_member(region, type(owner), name), owner)
        else:
            read = _of_instance(region, owner, name)
        return load(read() if read else getattr(owner, name))

    def __setitem__(self, name: str, value: Any) -> None:
        self._change(setattr, "__setattr__", "__set__", name, value)

    def __delitem__(self, name: str) -> None:
        self._change(delattr, "__delattr__", "__delete__", name)

    def _change(self, plain: Any, by_owner: str, by_member: str, name: str, *value: Any) -> Any:
        owner, region = self._owner, active_region.get()
        if region is None or conversion.is_traced(owner):
            return plain(owner, name, *value)
        if isinstance(owner, type):
            region.trace.guards.note(owner, Attribute(owner, name))
        _note_member(region, owner)
        if method := user_method(owner, by_owner):
            return method(name, *value)
        member = class_member(region, type(owner), name)
        if type(member) is property and (function := member.fset if value else member.fdel):
            return calls.call(function, owner, *value)
        if method := user_method(member, by_member):
            return method(owner, *value)
        own = getattr(type(owner), by_owner)
        if getattr(own, "__name__", "") in ("__setitem__", "__delitem__"):
            region.will_write(Item(owner, name), owner)
        elif type(own) is types.WrapperDescriptorType and not _is_computed(owner, member):
            region.will_write(attribute_place(owner, name), owner)
        else:
            with touching(owner):
                return plain(owner, name, *value)
        return plain(owner, name, *value)


def _of_module(region: Region, module: types.ModuleType, name: str) -> Any:
    """A library's functions and numbers are taken as fixed, but not a table like `os.environ`."""
    place, is_theirs = Entry(vars(module), name), is_library(module.__name__)
    if not is_theirs or not (is_fixed(x := place.get()) or callable(x)):
        region.trace.guards.watch(place)
    if name == "__dict__":
        _watch_namespace(region, module)
    if not is_theirs and place.get() is UNSET and "__getattr__" in vars(module):
        return load(calls.call(vars(module)["__getattr__"], name))
    return load(getattr(module, name))


def _watch_namespace(region: Region, owner: type | types.ModuleType) -> None:
    if not is_library(owner.__module__ if isinstance(owner, type) else owner.__name__):
        region.trace.guards.watch_names(owner)
        for name in [x for x in vars(owner) if not x.startswith("__")]:
            region.trace.guards.watch(attribute_place(owner, name))


def _note_member(region: Region, owner: Any) -> None:
    """An enum's member is older than the call, however it was reached."""
    if isinstance(owner, enum.Enum) and not is_library(type(owner).__module__):
        region.trace.guards.note(owner, Element((owner,), 0))
        region.trace.guards.watch(Entry(vars(owner), "_value_"))


def _is_computed(owner: Any, member: Any) -> bool:
    """Whether `member` is a descriptor that runs a library's code on `owner`."""
    if type(member) is types.MemberDescriptorType:
        return member.__name__ not in cpython.slot_names(type(owner))
    only_binds = issubclass(type(member), _ONLY_BINDS) or "cython_function" in type(member).__name__
    return hasattr(type(member), "__get__") and not only_binds


def _reader(member: Any, owner: Any) -> Callable[[], Any] | None:
    """What reads a descriptor that the user wrote, or a property."""
    if type(member) is property and member.fget:
        return functools.partial(calls.call, member.fget, owner)
    method = user_method(member, "__get__")
    return method and functools.partial(method, owner, type(owner))


def _of_instance(region: Region, owner: Any, name: str) -> Callable[[], Any] | None:
    """Guard what `owner.name` depends on. Return what reads it, unless that is plain `getattr`."""
    _note_member(region, owner)
    if method := user_method(owner, "__getattribute__"):
        return functools.partial(method, name)
    guards, member = region.trace.guards, class_member(region, type(owner), name)
    own = vars(owner) if cpython.has_dict(type(owner)) else None
    if name == "__dict__":
        guards.watch_object(owner)
    if name in ("__dict__", "__class__"):
        return None
    is_slot = type(member) is types.MemberDescriptorType and not _is_computed(owner, member)
    is_slot = is_slot or (member is UNSET and issubclass(type(owner), threading.local))
    is_overridable = own is not None and not hasattr(type(member), "__set__")
    if guards.is_outside(owner) and (is_slot or (is_overridable and not name.startswith("__"))):
        guards.watch(attribute_place(owner, name))
    if type(member) is functools.cached_property:
        _fill_cache(owner, name, member.func)
    if is_overridable and name in (own or ()):
        return None
    if read := _reader(member, owner):
        return read
    if member is UNSET and (fallback := user_method(owner, "__getattr__")):
        return functools.partial(fallback, name)
    has_fallback = hasattr(type(owner), "__getattr__") or is_opaque(type(owner))
    if has_fallback if member is UNSET else _is_computed(owner, member):
        if not is_transparent(type(owner)) or member is UNSET:
            return functools.partial(_touched, getattr, owner, name)
    return None


def _touched(operation: Callable[..., Any], owner: Any, *arguments: Any) -> Any:
    """An operation that a library's code may implement. `arguments` are a key and a value."""
    with touching(owner, arguments[0]):
        return operation(owner, *arguments)


def _fill_cache(owner: Any, name: str, compute: Callable[[Any], Any]) -> None:
    place = Entry(vars(owner), name)
    if (kept := place.get()) is UNSET:
        kept = calls.call(compute, owner)
    elif type(kept) is forms.Undefined and not kept.problem:
        kept = branches.choose(kept.holds, lambda: kept.value, lambda: calls.call(compute, owner))
    else:
        return
    current_region().assign(place, kept)


class Items:
    """`Items(x)[key]` is `x[key]`."""

    __slots__ = ("_owner",)

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, key: Any) -> Any:
        owner, region, key = self._owner, active_region.get(), text.plain(key)
        if region is not None and region.trace.doubts:
            doubts.require_certain(conversion.traced_within(key))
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
            if method := user_method(owner, "__missing__"):
                return load(method(key))
            region.will_write(Item(owner, key))
        return load(_item(operator.getitem, owner, key))

    def __setitem__(self, key: Any, value: Any) -> None:
        if method := user_method(self._owner, "__setitem__"):
            method(key, value)
        elif is_objects(self._owner) and active_region.get():
            key = conversion.contents(key, "an index into an array of objects")
            registry.STAND_INS[Use.OBJECTS][operator.setitem](self._owner, key, value)
        else:
            _item(operator.setitem, self._owner, self._announce(key), value)

    def __delitem__(self, key: Any) -> None:
        owner, region = self._owner, active_region.get()
        if method := user_method(owner, "__delitem__"):
            method(key)
            return
        if region and isinstance(owner, list | dict):
            region.will_write(Whole(owner) if isinstance(owner, list) else Order(owner))
        _item(operator.delitem, owner, self._announce(key))

    def _announce(self, key: Any) -> Any:
        owner, region = self._owner, active_region.get()
        if region is not None and region.trace.doubts:
            doubts.require_certain(conversion.traced_within(key))
        if region is None or conversion.is_traced(owner):
            return key
        if type(owner) is list and conversion.is_traced(key):
            key = iteration.position_in(owner, key)
        key = conversion.contents(text.plain(key), f"an index into a {type(owner).__name__}")
        if isinstance(owner, dict) and not _has_own_items(owner):
            region.will_write(Item(owner, key))
        elif isinstance(owner, list) and not isinstance(key, slice):
            region.will_write(Element(owner, range(len(owner))[key]))
        elif isinstance(owner, collections.deque | list):
            region.will_write(Whole(owner))
        elif is_opaque(type(owner)) or package_of(type(owner)) in ("os", "scipy"):
            region.will_act(f"assigning to an item of a {type(owner).__name__}")
            region.trace.guards.never(f"an assignment to an item of a {type(owner).__name__}")
        return key


def _has_own_items(owner: Any) -> bool:
    """Whether a library's subclass of `dict` keeps its items in a way of its own."""
    return type(getattr(type(owner), "__getitem__", None)) is types.FunctionType


def _item(operation: Callable[..., Any], owner: Any, key: Any, *value: Any) -> Any:
    is_plain = is_transparent(type(owner)) and not _has_own_items(owner)
    if is_plain and type(owner) is not types.MappingProxyType:
        with comparing(key):
            return operation(owner, key, *value)
    return _touched(operation, owner, key, *value)


def _stacked_pieces(maker: Any, key: Any) -> Any:
    """`np.r_[...]` and `np.c_[...]`."""
    pieces = key if isinstance(key, tuple) else (key,)
    if not conversion.holds_traced(pieces):
        return opaque.call_with_contents(maker.__getitem__, (key,), {})
    axis, least, place = (0, 1, -1) if maker is np.r_ else (-1, 2, 0)
    if isinstance(pieces[0], str) and pieces[0] not in ("r", "c"):
        given = tuple(map(int, pieces[0].split(",")))
        axis, least, place, pieces = *given, *(axis, least, place)[len(given) :], pieces[1:]
    if any(isinstance(piece, str) for piece in pieces):
        return opaque.call_with_contents(maker.__getitem__, (key,), {})
    parts = [
        opaque.call_with_contents(np.r_.__getitem__, (x,), {}) if isinstance(x, slice) else x
        for x in pieces
    ]
    arrays = [x if conversion.is_traced(x) else conversion.asarray(x) for x in parts]
    dtype = dispatch.call(np.result_type, tuple(arrays), {})

    def widened(x: Any) -> Any:
        """With ones around its axes, of which the first goes to `place`."""
        extra = max(least - x.ndim, 0)
        before = min(place, extra) if place >= 0 else max(place + extra + 1, 0)
        x = dispatch.call(np.asarray, (x, dtype), {})
        return x[(*[None] * before, ..., *[None] * (extra - before))] if extra else x

    return np.concatenate([widened(x) for x in arrays], axis)
