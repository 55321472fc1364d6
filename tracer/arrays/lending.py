"""Taking a call apart, so that Python can put it together again when the program runs."""

from __future__ import annotations

import functools
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.ir import Array
from zymase.tracer.arrays import conversion
from zymase.tracer.arrays.inputs import current_inputs
from zymase.tracer.objects import tree
from zymase.tracer.objects.containers import Container, as_instance, container_of
from zymase.tracer.objects.contents import is_fixed
from zymase.tracer.objects.places import UNSET, Attribute, Element, Place, variables_of
from zymase.tracer.rewrite.syntax import HOOKS, is_rewritten
from zymase.tracer.state.exposure import is_inert
from zymase.tracer.state.guards import Guards
from zymase.tracer.state.trace import current_trace
from zymase.tracer.state.watching import Reach
from zymase.tracer.user_code import is_installed, refusal


class Shared:
    """What both untraced code and the compiled function reach from outside."""

    def __init__(self, name: str, *call: Any) -> None:
        scratch, trace, inputs = Guards(), current_trace(), current_inputs()
        scratch.note(call, Element([call], 0))
        self._reached = {id(data) for data in arrays_reached(scratch, name, *call)}
        self._named, self._read = trace.guards.captured, inputs.captured

    def contents(self) -> list[bytes]:
        """For after the trace, since the function may read an array after the call."""
        named = (self._named[key] for key in self._reached & self._named.keys())
        return [each.fetch().tobytes() for each in named if each in self._read]


def arrays_reached(guards: Guards, name: str, *call: Any) -> list[Array]:
    """The arrays that a call can get to. `guards` watch the way there, installed packages aside."""
    reach, inputs = Reach(guards, call), current_inputs()
    arrays = [x for x in reach.objects.values() if issubclass(type(x), np.ndarray)]
    for array in map(inputs.follow, filter(inputs.follows, arrays)):
        number = inputs.position(array)
        if number is not None and array.storage.held is not inputs.parameters[number]:
            raise refusal(
                f"{name} uses an array that the compiled function writes to, and would "
                "see its old contents. Pass that array as an argument"
            )
    return arrays


class _Closure(Container):
    """A function that was made while tracing, as the variables that end with the trace."""

    mutable = True

    def __init__(self, model: types.FunctionType) -> None:
        super().__init__(types.FunctionType)
        self._code, self._globals = model.__code__, model.__globals__
        is_outside = current_trace().guards.is_outside
        self._shared = [
            x.owner if x.key == HOOKS or is_outside(x.owner) or x.get() is UNSET else None
            for x in variables_of(model)
        ]

    def places(self, x: Any) -> list[Place]:
        pairs = zip(variables_of(x), self._shared, strict=True)
        own = [variable for variable, cell in pairs if cell is None]
        return [Attribute(x, "__defaults__"), Attribute(x, "__kwdefaults__"), *own]

    def labels(self, keys: Any) -> list[str]:
        return [f".{name}" for name in keys]

    def blank(self, keys: Any) -> Any:
        cells = [types.CellType() if cell is None else cell for cell in self._shared]
        return types.FunctionType(self._code, self._globals, closure=tuple(cells))

    def fill(self, x: Any, keys: Any, parts: list[Any]) -> None:
        for place, part in zip(self.places(x), parts, strict=True):
            place.set(part)


class Places(tree.Flat):
    """An array or a container that is held in two places is taken apart twice."""

    def __init__(self, to_keep: bool) -> None:
        self._guards, self._to_keep = current_trace().guards, to_keep
        super().__init__(self._guards.is_outside if to_keep else None)

    def add(self, x: Any) -> tree.Structure:
        if id(x) in self.seen:
            return self.seen[id(x)]
        is_outside = self._guards.is_outside(x)
        if self._to_keep and not is_outside and is_rewritten(x):
            self.know([x])
            how = _Closure(x)
            held = {place.key: self.add(place.get()) for place in how.places(x)}
            structure: tree.Structure = tree.Node(how, tuple(held), tuple(held.values()))
        elif self._to_keep and (owner := _collection_of(x)) is not None:
            structure = self.add(functools.partial(getattr(type(owner), x.__name__), owner))
        else:
            if is_outside and not self._to_keep and (kind := container_of(x)) and kind.mutable:
                for place in kind.places(x):
                    self._guards.watch(place)
            structure = super().add(x)
        self.seen.pop(id(x), None)
        return structure


def _collection_of(x: Any) -> Any:
    """The list, dict or set that `x` is a method of."""
    is_method = type(x) is types.BuiltinMethodType and type(x.__self__) in (list, dict, set)
    return x.__self__ if is_method else None


def held_by(structure: tree.Structure, nodes: Sequence[Any]) -> list[Any]:
    """What the mutable nodes that were rebuilt from `structure` hold, but for libraries' caches."""
    kinds = [x.how for _, x in tree.paths(structure) if isinstance(x, tree.Node) and x.how.mutable]
    return [
        x.get()
        for how, node in zip(kinds, nodes, strict=True)
        for x in how.places(node)
        if not (
            is_installed(how.cls.__module__) and str(x.key).startswith("_") and how.cls is not dict
        )
    ]


def hides_traced(*things: Any) -> bool:
    """Whether objects or functions lead to a traced value."""
    rest = [x for x in things if not (is_inert(x) and type(x) is not types.FunctionType)]
    reached = Reach(Guards(), rest).objects.values() if rest else ()
    return any(conversion.is_traced(x) or type(x) in conversion.ARRAY_LIKES for x in reached)


def library_container(x: Any) -> Container | None:
    """How to walk a library's object that traced code has made from traced values."""
    is_atom = container_of(x) is None and not (tree.is_leaf(x) or is_fixed(x))
    how = as_instance(type(x)) if is_atom and not current_trace().guards.is_outside(x) else None  # type: ignore[arg-type]
    return how if how and hides_traced(x) else None
