"""Calls that are not traced: they run once, now, on the known contents of their arguments."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from zymase.ir import Array, ops
from zymase.ir.builder import Builder
from zymase.ir.types import ELEMENT_NAMES
from zymase.tracer.arrays import array as arrays
from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.constants import from_constant
from zymase.tracer.arrays.inputs import current_inputs
from zymase.tracer.objects import tree
from zymase.tracer.objects.containers import kind_of
from zymase.tracer.objects.tree import mapped
from zymase.tracer.state.exposure import adopt, exposed
from zymase.tracer.state.trace import Region, active_region, leak
from zymase.tracer.user_code import public_name


def known(x: Any, purpose: str) -> Any:
    """`x` with the contents of the traced values that it holds."""
    return mapped(lambda part: conversion.contents(part, purpose), x)


def call_with_contents(
    function: Any, arguments: tuple[Any, ...], options: Mapping[str, Any]
) -> Any:
    """Call `function` on plain copies of known arguments. Its writes are kept, and its results
    traced.
    """
    purpose = f"an argument of {public_name(function)}, which is not traced"
    lent: dict[int, tuple[Any, Array, Array]] = {}

    def lend(x: Any) -> Any:
        if type(x) is np.ndarray and x.dtype in ELEMENT_NAMES:
            x = conversion.asarray(x)
        if id(x) in lent:
            return lent[id(x)][2]
        data = conversion.contents(x, purpose)
        if data is x or not isinstance(data, np.ndarray):
            return data
        lent[id(x)] = x, data, data.copy()
        return lent[id(x)][2]

    def take_back(y: Any) -> Any:
        if issubclass(type(y), np.ndarray) and kind_of(y):
            return current_inputs().follow_whole(y, is_new=True)
        if type(y) is not np.ndarray or y.dtype not in ELEMENT_NAMES:
            return y
        for source, _, copy in lent.values():
            if y is copy:
                return source
        traced = from_constant(y)
        # A write to it would not reach the array that it is a view of.
        traced.writeable = y.flags.writeable and not any(
            np.may_share_memory(y, copy) for *_, copy in lent.values()
        )
        return traced

    arguments, options = mapped(lend, (arguments, dict(options)))
    given = (x for x in tree.nested_in((arguments, options)) if not tree.is_leaf(x))
    with exposed(function, *given) as reach, Region.suspended():
        returned = function(*arguments, **options)
    if isinstance(function, type) and (region := active_region.get()):
        adopt(region, returned, reach)
    for source, before, after in lent.values():
        if after.tobytes() != before.tobytes():
            source.write(ops.constant(after))
    return mapped(take_back, returned)


def call_outside_trace(
    function: Any, arguments: tuple[Any, ...], options: Mapping[str, Any]
) -> Any:
    """Call `function` on arrays whose trace has ended. That works for constants, as a cache may
    hold.
    """
    return function(*mapped(settled, arguments), **mapped(settled, dict(options)))


def settled(x: Any) -> Any:
    """The read-only contents of a traced value whose trace has ended."""
    if not conversion.is_traced(x):
        return x
    if not isinstance(x, arrays.TracedArray) or x.storage.held.constant is None:
        raise leak()
    with Builder():
        return conversion.contents(x, "a value outside its trace")
