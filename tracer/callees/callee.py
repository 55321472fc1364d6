"""Tracing a function as the callee of an enzyme op."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from zymase.ir import Value, Values
from zymase.tracer.arrays.array import Contents, Storage, TracedArray
from zymase.tracer.objects import tree
from zymase.tracer.python import calls
from zymase.tracer.python.control import forms
from zymase.tracer.python.control.paths import explored
from zymase.tracer.state.lessons import here
from zymase.tracer.state.trace import (
    Change,
    Example,
    Purpose,
    Region,
    current_region,
    differentiating,
)


def parameter_like(region: Region, model: TracedArray, value: Value) -> TracedArray:
    """A private copy for the callee of `model`, which holds `value`."""
    return TracedArray(region.parameter_for(Example(value)), model.kind, model.layout)


def call_callee(function: Any, /, *arguments: Any, **options: Any) -> Any:
    """Call the user's function, as all that a callee does."""
    site = current_region().site
    assert site is not None
    run = functools.partial(calls.call, function, *arguments, **options)
    return forms.read(*explored(lambda: [run()], [], ["the returned value"], site))


class Callee:
    """`body(region)` makes its own parameters and returns its results.

    The function takes the outer values that `body` used after those parameters. After the results
    it returns what `body` left in outer arrays and objects, which `commit` puts back there.
    """

    def __init__(
        self, name: str, body: Callable[[Region], Values], for_derivative: bool = True
    ) -> None:
        token = differentiating.set(for_derivative or differentiating.get())
        try:
            purpose = Purpose.FUNCTION if for_derivative else Purpose.MAPPED
            with Region(purpose, site=here(purpose.name)) as region:
                results = body(region)
                self.result_count = len(results)
                self.changes = region.undo()
                self._escaped = _escaped(region, self.changes) if for_derivative else []
                self.written = [x for x in self.changes if isinstance(x.place, Contents)]
                side = [*(x.after for x in self.written), *(x.read() for x in self._escaped)]
                self.function, self.captured = region.close([*results, *side], name)
        finally:
            differentiating.reset(token)

    def commit(self, side_results: Values) -> None:
        region, values = current_region(), iter(side_results)
        for place, _, after in self.changes:
            region.assign(place, next(values) if isinstance(place, Contents) else after)
        for storage, value in zip(self._escaped, values, strict=True):
            storage.held, storage.birthplace, storage.aliases = value, region, ()


def _escaped(region: Region, changes: Sequence[Change]) -> list[Storage]:
    """The storages of the callee that its caller can now reach."""
    flat = tree.Flat(is_opaque=region.trace.guards.is_outside)
    for place, _, after in changes:
        if not isinstance(place, Contents):
            flat.add(after)
    storages = (leaf.storage for leaf in flat.leaves if isinstance(leaf, TracedArray))
    return [storage for storage in dict.fromkeys(storages) if storage.birthplace is region]
