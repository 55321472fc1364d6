"""The values that rewritten code holds: what it gets when it reads one, and which ones it made."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from zymase.tracer.arrays.array import ArrayBase, TracedArray
from zymase.tracer.arrays.device import DeviceView
from zymase.tracer.arrays.inputs import current_inputs
from zymase.tracer.objects import tree
from zymase.tracer.objects.wrappers import Wrapper
from zymase.tracer.python.control import forms, iterators
from zymase.tracer.python.control.growing import GrowingList
from zymase.tracer.state.trace import active_region

T = TypeVar("T")
_INERT = frozenset(
    {int, float, bool, str, tuple, type(None), types.ModuleType, types.FunctionType, Wrapper}
)

FOLLOWED: dict[type, Callable[[Any], Any]] = {}
"""By a library's class, what makes the stand-in that traced code gets for an instance."""


def load(x: Any, is_new: bool = False) -> Any:
    """What rewritten code gets when it reads `x`. A real array becomes a traced one, so writes are
    seen.
    """
    kind = type(x)
    if kind in _INERT or kind is TracedArray:
        return x
    if kind is forms.Undefined:
        return x.read()
    region = active_region.get()
    if region is None:
        return x
    if issubclass(kind, np.ndarray) or (issubclass(kind, np.void) and x.dtype.names):
        return current_inputs().follow_whole(x, is_new)
    if kind is DeviceView or (tree.is_leaf(x) and not _is_own(kind)):
        return current_inputs().follow_device(x)
    x = x.items if kind is GrowingList else current_inputs().copies.get(id(x), x)
    if type(x) in FOLLOWED:
        return FOLLOWED[type(x)](x)
    if iterators.is_iterator(x):
        iterators.will_advance(region, x)
    if id(x) in region.trace.hosted:
        return region.trace.hosted[id(x)][0]
    return region.trace.growing.get(id(x), x)


def _is_own(kind: type) -> bool:
    return issubclass(kind, np.ndarray | np.generic | complex | ArrayBase)


def made(thing: T) -> T:
    region = active_region.get()
    return region.made(thing) if region else thing
