"""Tracing a function and its rules as the regions of one op.

A rule may call its own function, so rules are traced only as deep as derivatives are nested around
the call. That happens while the trace is open, so what they read is guarded like all else.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from zymase.ir import Values, types_of
from zymase.ir.builder import Closure, build
from zymase.ir.ops.custom import Final
from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.array import Contents
from zymase.tracer.objects import tree
from zymase.tracer.objects.places import Attribute
from zymase.tracer.state.lessons import Site
from zymase.tracer.state.trace import (
    Example,
    Purpose,
    Region,
    active_region,
    current_region,
    within_compile,
)
from zymase.tracer.user_code import refusal

EXPORTED_ORDER = 3
_exporting: ContextVar[bool] = ContextVar("exporting", default=False)


@contextlib.contextmanager
def differentiated_later() -> Iterator[None]:
    """For a trace that will be differentiated once it is closed, up to `EXPORTED_ORDER` times."""
    token = _exporting.set(True)
    try:
        yield
    finally:
        _exporting.reset(token)


class Depth(NamedTuple):
    order: int
    """How many derivatives may be taken of the code that is being traced."""
    in_rule: bool = False
    is_spare: bool = False
    """Whether `order` counts one more, for transposing the rule that is being traced."""

    @property
    def of_rules(self) -> Depth:
        return Depth(self.order - 1, True)

    @property
    def of_transposed_rules(self) -> Depth:
        return self.of_rules if self.is_spare else Depth(self.order, True, True)


class Part(Region):
    def __init__(
        self, depth: Depth, purpose: Purpose = Purpose.FUNCTION, site: Site | None = None
    ) -> None:
        super().__init__(purpose, site=site)
        self.depth = depth


def current_depth() -> Depth:
    innermost, order = active_region.get(), 0
    for region in innermost.lineage() if innermost else ():
        if isinstance(region, Part):
            return region.depth._replace(order=region.depth.order + order)
        if region.parent is None:
            order += EXPORTED_ORDER * _exporting.get()
        elif region.purpose is Purpose.FUNCTION:
            order += 1
    return Depth(order)


def for_rules(arguments: Values, depth: Depth) -> Values:
    """Mark a rule's arguments so that a derivative past the traced order is an error."""
    if depth.order > 1 or not _exporting.get():
        return arguments
    problem = f"once exported, a custom rule has derivatives only to order {EXPORTED_ORDER}"
    identity = build(lambda *xs: xs, types_of(arguments))
    return Final(len(arguments), identity, problem).emit(*arguments)


def record(name: str, depth: Depth, examples: Values, body: Callable[..., Values]) -> Closure:
    """Trace `body` as one region of a rule op. Only one of those runs, so it may not write traced
    values out. `examples` are what its parameters are on this call, or might be.
    """
    with Part(depth) as region:
        results = body(*(region.parameter_for(Example(x)) for x in examples))
        changes = region.undo()
        for place, _, after in changes:
            flat = tree.Flat(region.trace.guards.is_outside)
            flat.add(after)
            if isinstance(place, Contents) or any(map(conversion.is_traced, flat.leaves)):
                raise refusal(
                    f"{name} changes {place} outside itself, which its derivative rule cannot "
                    "account for. Return the new value instead"
                )
        recorded = region.close(results, name)
    for place, _, after in changes:
        current_region().assign(place, after)
    return recorded


class Definition:
    """Holds the user's functions. A trace that uses them is guarded on each."""

    def __init__(self, **functions: Any) -> None:
        vars(self).update(functions)
        self._outlives_trace = not within_compile()

    def get(self, name: str) -> Any:
        region = active_region.get()
        if region is not None and self._outlives_trace:
            region.trace.guards.watch(Attribute(self, name))
        return getattr(self, name)
