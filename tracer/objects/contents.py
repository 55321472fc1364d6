"""Telling the objects that never change from the rest, and comparing those by their contents."""

from __future__ import annotations

import copy
import datetime
import enum
import functools
import io
import logging
import numbers
import pathlib
import pickle
import re
import threading
import types
from typing import Any

import numpy as np

from zymase.tracer.objects.containers import container_for
from zymase.tracer.objects.wrappers import Wrapper
from zymase.tracer.private import cpython

_VALUES = (
    *(type(None), type(...), type(NotImplemented), numbers.Number, str, bytes, range, enum.Enum),
    *(datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo, pathlib.PurePath),
    *(np.generic, np.dtype, np.finfo, np.iinfo, re.Pattern, re.Match, BaseException),
)
_CODE = (
    *(type, types.ModuleType, types.FunctionType, types.CodeType, types.GenericAlias),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType, types.UnionType),
    *(np.ufunc, type(np.sum), type(functools.cache(len)), Wrapper),
)
_CHANNELS = (io.IOBase, logging.Filterer, type(threading.Lock()), type(threading.RLock()))
_FIXED_PACKAGES = ("jax", "jaxlib", "typing")


@functools.lru_cache(maxsize=1024)
def _is_fixed(cls: type) -> bool:
    is_theirs = cls.__module__.partition(".")[0] in _FIXED_PACKAGES
    is_listed = issubclass(cls, (*_VALUES, *_CODE, *_CHANNELS)) and cls is not np.void
    return cls is object or is_theirs or is_listed


def is_fixed(x: object) -> bool:
    """Whether `x` has no contents to guard or to copy: it is a value, code, a lock or a stream."""
    if type(x) is types.BuiltinFunctionType:
        return is_fixed(x.__self__)
    return _is_fixed(type(x))  # type: ignore[arg-type]


def is_opaque(cls: type) -> bool:
    """Whether instances hold more than their attributes show, or too much to guard one by one."""
    if threading.local in cls.__mro__:
        return False
    is_table = cls.__module__.partition(".")[0] == "pandas"
    return is_table or (
        any(map(cpython.is_native, cls.__mro__[:-1])) and container_for(cls) is None
    )


class _Pickler(pickle.Pickler):
    """Takes code by its identity, so that lambdas and local classes are no obstacle."""

    def persistent_id(self, x: object) -> int | None:
        return id(x) if issubclass(type(x), _CODE) else None


def fingerprint(x: Any) -> bytes | None:
    """Bytes that change when the contents of `x` do. None if it offers no way to see those."""
    try:
        return memoryview(x).tobytes()
    except (TypeError, ValueError):
        stream = io.BytesIO()
    try:
        _Pickler(stream).dump(x)
    except Exception:  # It is the object's own code that runs.
        return None
    return stream.getvalue()


def duplicate(x: Any, shared: dict[int, Any]) -> Any:
    """A deep copy of `x` that refers to the objects in `shared`, and does not copy them."""
    return copy.deepcopy(x, dict(shared))
