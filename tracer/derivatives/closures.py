"""A closure as an object whose attributes are its variables, so that it can have a shadow."""

from __future__ import annotations

import types
from typing import Any

from zymase.tracer.objects.containers import Walked
from zymase.tracer.objects.places import UNSET, variables_of
from zymase.tracer.python.calls import call
from zymase.tracer.rewrite.rewriting import rewritten
from zymase.tracer.rewrite.syntax import HOOKS
from zymase.tracer.state.trace import active_region
from zymase.tracer.state.watching import watch_function


def is_closure(x: Any) -> bool:
    return type(x) is types.FunctionType and bool(x.__closure__)


class OpenClosure(Walked):
    def __init__(self, function: types.FunctionType) -> None:
        if region := active_region.get():
            watch_function(region.trace.guards, function)
        self.function = function
        self.variables = {x.key: x.get() for x in variables_of(function) if x.key != HOOKS}

    def closed(self, model: types.FunctionType | None = None) -> types.FunctionType:
        """A function like `model` that has these variables."""
        old = model or self.function
        cells = []
        for variable in variables_of(old):
            value = self.variables.get(variable.key, UNSET)
            cells.append(variable.owner if value is UNSET else types.CellType(value))
        new = types.FunctionType(
            old.__code__, old.__globals__, old.__name__, old.__defaults__, tuple(cells)
        )
        new.__kwdefaults__ = old.__kwdefaults__
        return new

    def __call__(self, *arguments: Any) -> Any:
        return call(self.closed(rewritten(self.function)), *arguments)

    def store(self) -> None:
        """Rebind the function's own variables to what they are here."""
        for variable in variables_of(self.function):
            if (value := self.variables.get(variable.key, UNSET)) is not UNSET:
                variable.set(value)
